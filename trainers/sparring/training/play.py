"""Where a run's turns come from: games on this machine, or on a Ray cluster."""

from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from sparring.collect.collector import Collector
from sparring.collect.env_manager import EnvManager, StepResult, TeamInfo
from sparring.games.interface import GameControls
from sparring.games.open_games import open_games
from sparring.settings.run import RunSettings
from sparring.stats.timers import Timers


@contextmanager
def open_rollouts(
    settings: RunSettings,
    seed: int,
    timers: Timers,
    log_folder: Path | None,
    save: Callable[[], None],
    collector_for: Callable[[TeamInfo], Collector],
) -> Iterator[tuple[GameControls, Callable[[], StepResult]]]:
    """Gives the games, and the function that plays a turn. `save` is called when they may be about to go."""
    if not settings.ray_settings.ray_address:
        with closing(open_games(settings, seed, timers, log_folder, save)) as games:
            yield games, EnvManager(games, collector_for, timers).step
        return
    from sparring.remote.cluster import connected

    with connected(settings.ray_settings, settings.env_settings.num_envs):
        from sparring.remote.remote_games import RemoteGames

        with closing(RemoteGames(settings, seed, timers, log_folder, save, collector_for)) as remote:
            yield remote, remote.step
