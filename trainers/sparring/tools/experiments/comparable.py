"""Reads the runs that are to be compared, and checks that they can be."""

import logging
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from sparring.base.errors import SparringError
from sparring.base.files import safe_name
from sparring.base.stored_run import NO_CURVES
from sparring.tools.experiments.records import ScoreCurve, game_of, score_curves, stored_settings, without_seeds

logger = logging.getLogger(__name__)


def comparable_curves(
    experiments: Mapping[str, Sequence[Path]], behavior: str | None, any_game: bool
) -> dict[str, list[ScoreCurve]]:
    """Returns one behavior's curve in each seed of each experiment. Seeds without returns are left out."""
    every = [seed for seeds in experiments.values() for seed in seeds]
    if twice := [seed for seed in every if every.count(seed) > 1]:
        raise SparringError(f"{twice[0]} is in two of {list(experiments)}. Name each run once.")
    curves = {seed: score_curves(seed) for seed in every}
    for seed in every:
        if not curves[seed]:
            logger.warning("%s has no returns yet, and is left out. %s", seed, NO_CURVES)
    experiments = {name: [seed for seed in seeds if curves[seed]] for name, seeds in experiments.items()}
    if empty := [name for name, seeds in experiments.items() if not seeds]:
        raise SparringError(f"{empty[0]!r} has no returns to compare. Train it further.")
    curves = {seed: each for seed, each in curves.items() if each}
    behaviors = _behaviors(curves, behavior, any_game)
    _check_settings(experiments, any_game)
    return {name: [curves[seed][behaviors[seed]] for seed in seeds] for name, seeds in experiments.items()}


def any_self_play(experiments: Mapping[str, Sequence[Path]]) -> bool:
    keys = (key for seeds in experiments.values() for seed in seeds for key in stored_settings(seed))
    return any(key.endswith(".self_play.window") for key in keys)


def _behaviors(curves: Mapping[Path, Mapping[str, Any]], behavior: str | None, any_game: bool) -> dict[Path, str]:
    """Returns the behavior to compare in each run."""
    names = {seed: sorted(each) for seed, each in curves.items()}
    shared = set.intersection(*map(set, names.values()))
    if behavior is not None:
        shared &= {safe_name(behavior)}
    if len(shared) == 1:
        return dict.fromkeys(names, shared.pop())
    if any_game and behavior is None and all(len(each) == 1 for each in names.values()):
        return {seed: each[0] for seed, each in names.items()}
    lists = " or ".join(dict.fromkeys(map(str, names.values())))
    problem = f"The runs have the behaviors {lists}."
    if shared or behavior:
        raise SparringError(f"{problem} Choose one that all have with --behavior.")
    raise SparringError(f"{problem} They are of different games. --any-game compares them all the same.")


def _check_settings(experiments: Mapping[str, Sequence[Path]], any_game: bool) -> None:
    """Refuses runs of different games, and warns of runs that are not the independent seeds that they are taken for."""
    settings = {seed: stored_settings(seed) for seeds in experiments.values() for seed in seeds}
    games = {seed: game_of(each) for seed, each in settings.items() if "env_settings.env_path" in each}
    if games and not any_game:
        _require_one_game(games)
    for name, seeds in experiments.items():
        numbers = [settings[seed].get("env_settings.seed", -1) for seed in seeds]
        if len({without_seeds(settings[seed]) for seed in seeds}) > 1:
            logger.warning("The runs of %r differ in more than their seed. `sparring runs` shows how.", name)
        elif any(number >= 0 and numbers.count(number) > 1 for number in numbers):
            logger.warning("Some runs of %r have the same seed, so its intervals are too narrow.", name)


def _require_one_game(games: Mapping[Path, Mapping[str, Any]]) -> None:
    (first, game), *others = games.items()
    for seed, other in others:
        if differing := [key for key in game.keys() | other.keys() if game.get(key) != other.get(key)]:
            key = min(differing)
            found = f"{key} is {game.get(key)} in {first}, and {other.get(key)} in {seed}"
            raise SparringError(f"The runs are of different games: {found}. --any-game compares them all the same.")
