"""Starts the kind of games that `--env` names."""

from collections.abc import Callable, Sequence
from pathlib import Path

from sparring.games.interface import Games
from sparring.games.standard_games import StandardGames
from sparring.games.unity_games import UnityGames
from sparring.settings.run import RunSettings
from sparring.stats.timers import Timers
from sparring_envs.standard.make import is_standard


def open_games(
    settings: RunSettings,
    seed: int,
    timers: Timers,
    log_folder: Path | None = None,
    on_stop: Callable[[], None] | None = None,
    indices: Sequence[int] | None = None,
) -> Games:
    """Starts the Unity, Gymnasium or PettingZoo games that the settings name.

    `indices` picks some of the run's games. Without `on_stop`, Stop in the Editor counts as quitting.
    """
    indices = range(settings.env_settings.num_envs) if indices is None else indices
    if is_standard(settings.env_settings.env_path):
        return StandardGames(settings.env_settings, seed, indices, timers)
    return UnityGames(settings, seed, indices, log_folder, timers, on_stop)
