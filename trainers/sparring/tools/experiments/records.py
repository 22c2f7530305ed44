"""What stored runs say about themselves: their settings, and their curves of returns."""

import logging
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from sparring.base.errors import SparringError
from sparring.base.stored_run import CONFIGURATION, curve_folders, seed_folders
from sparring.settings.yaml_file import read_plain
from sparring.stats.console import GROUP_REWARD, LESSON, REWARD
from sparring.stats.tensorboard import read_curves, read_seconds

logger = logging.getLogger(__name__)

_GAME = ("env_path", "env_args")


class ScoreCurve(NamedTuple):
    """One behavior's mean return at each summary of one run."""

    steps: np.ndarray
    scores: np.ndarray
    seconds: np.ndarray
    lessons: np.ndarray
    """How many lessons had been passed, summed over the parameters."""

    def ranked(self) -> "ScoreCurve":
        """Returns the curve with ranks in place of its scores."""
        return self._replace(scores=rank(self.lessons, self.scores))


def rank(lessons: Any, scores: Any) -> Any:
    """Returns numbers that order scores of different lessons: a later lesson first, and in one the higher score."""
    return lessons + 0.5 + np.arctan(np.arcsinh(scores)) / np.pi


def from_rank(value: float) -> tuple[int, float]:
    """Returns the lesson and the score that `rank` took."""
    return int(value), float(np.sinh(np.tan((value % 1 - 0.5) * np.pi)))


def score_curves(run: Path) -> dict[str, ScoreCurve]:
    """Reads each behavior's returns, the group's reward included, by its folder's name."""
    found = {}
    for folder in curve_folders(run):
        curves = read_curves(folder)
        if own := {step: each for step, each in curves.get(REWARD, {}).items() if np.isfinite(each)}:
            scores = np.array(list(own.values()))
            if group := curves.get(GROUP_REWARD):
                scores += np.interp(list(own), list(group), list(group.values()))
            seconds = read_seconds(folder)
            by_parameter = [each for tag, each in curves.items() if tag.startswith(LESSON)]
            lessons = np.array([sum(each.get(step, 0) for each in by_parameter) for step in own], int)
            times = np.array([seconds[step] for step in own])
            found[folder.name] = ScoreCurve(np.array(list(own)), scores, times, lessons)
    return found


def stored_settings(run: Path) -> dict[str, Any]:
    """Returns the settings that shape a run's learning, by dotted key. A run that does not say has none."""
    with suppress(OSError, KeyError, TypeError, AttributeError):
        seeds = seed_folders(run)
        config = _configuration((seeds[0] if seeds else run) / CONFIGURATION)
        kept = {"behaviors": config["behaviors"], "environment_parameters": config.get("environment_parameters")}
        if "env_settings" in config:  # A pulled run does not name its game.
            kept["env_settings"] = {key: config["env_settings"].get(key) for key in (*_GAME, "num_envs", "seed")}
            kept["checkpoint_settings"] = {"initialize_from": config["checkpoint_settings"].get("initialize_from")}
        return dict(_flattened(kept))
    return {}


def _configuration(path: Path) -> dict[str, Any]:
    """Reads a run's file, if it has one. A refusal is only a warning, since other runs are listed beside it."""
    try:
        return read_plain(path) if path.is_file() else {}
    except SparringError as error:
        logger.warning("%s", error)
        return {}


def game_of(settings: Mapping[str, Any]) -> dict[str, Any]:
    """Returns those of a run's settings that say which game it played."""
    keys = ("environment_parameters", *(f"env_settings.{key}" for key in _GAME))
    game = {key: value for key, value in settings.items() if key.startswith(keys) and not key.endswith(".seed")}
    return {key: value for key, value in game.items() if value not in (None, [])}


def without_seeds(settings: Mapping[str, Any]) -> str:
    """Returns a key that is the same for runs whose settings differ only in their seeds, a sampler's included."""
    return re.sub(r"seed': -?\d+", "", repr(settings))


def _flattened(value: Any, key: str = "") -> Iterator[tuple[str, Any]]:
    if not isinstance(value, dict) or not value:
        yield key, value
        return
    if key.endswith("reward_signals"):
        yield key, sorted(value)
    for name, each in value.items():
        yield from _flattened(each, f"{key}.{name}" if key else str(name))
