"""What stored runs say about themselves: their settings, scores and state."""

import json
import logging
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from sparring.base.errors import SparringError
from sparring.base.files import safe_name
from sparring.base.stored_run import (
    BEST_SETTINGS,
    CONFIGURATION,
    SEEDS,
    curve_folders,
    is_running,
    kind_of,
    seed_folders,
)
from sparring.saving.behavior_folder import behavior_folders
from sparring.saving.logs import read_entries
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
    lessons: np.ndarray | None = None
    """How many lessons had been passed, summed over the parameters. None if the run has no environment parameters."""

    @property
    def passed(self) -> np.ndarray:
        return np.zeros(len(self.steps), int) if self.lessons is None else self.lessons

    def ranked(self) -> "ScoreCurve":
        """Returns the curve with ranks in place of its scores."""
        return self._replace(scores=rank(self.passed, self.scores))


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
            numbers = [[each.get(step, 0) for step in own] for tag, each in curves.items() if tag.startswith(LESSON)]
            lessons = np.sum(numbers, axis=0, dtype=int) if numbers else None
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


def differences(runs: Sequence[Mapping[str, Any]]) -> list[dict[str, Any]]:
    """Returns each run's settings in which it differs from another that has the key too. Names are shortened.

    A value that most of the runs have, and at least two, is left out.
    """
    keys = dict.fromkeys(key for run in runs for key in run)
    differing = [key for key in keys if len({repr(run[key]) for run in runs if key in run}) > 1]
    # A block that one run has as null has no keys there to differ from.
    nulls = {key for run in runs for key, value in run.items() if value is None}
    differing += [key for key in keys if key in nulls and any(each.startswith(f"{key}.") for each in keys)]
    found = []
    for run in runs:
        own = {key: run.get(key, "on") for key in differing if key in run or any(k.startswith(f"{key}.") for k in run)}
        own = {key: value for key, value in own.items() if not _is_usual(key, value, runs)}
        last = [key.rpartition(".")[2] for key in own]
        found.append({(name if last.count(name) == 1 else key): own[key] for key, name in zip(own, last, strict=True)})
    return found


def _is_usual(key: str, value: Any, runs: Sequence[Mapping[str, Any]]) -> bool:
    values = [run[key] for run in runs if key in run]
    return values.count(value) > max(len(values) / 2, 1)


def _flattened(value: Any, key: str = "") -> Iterator[tuple[str, Any]]:
    if not isinstance(value, dict) or not value:
        yield key, value
        return
    if key.endswith("reward_signals"):
        yield key, sorted(value)
    for name, each in value.items():
        yield from _flattened(each, f"{key}.{name}" if key else str(name))


def summarize(run: Path) -> dict[str, Any]:
    """Returns a run's state, and each behavior's steps and best score.

    Over seeds those two are means, and the score is of the seeds that reached the latest lesson.
    """
    parts = seed_folders(run) or [run]
    entries = [_behaviors(part) for part in parts]
    behaviors = {}
    for name in dict.fromkeys(name for each in entries for name in each):
        own = [each[name] for each in entries if name in each]
        lesson = max(each["lesson"] for each in own)
        scores = [each["best_score"] for each in own if each["best_score"] is not None and each["lesson"] == lesson]
        steps = round(np.mean([each["steps"] for each in own]))
        behaviors[name] = {"steps": steps, "best_score": float(np.mean(scores)) if scores else None}
        if any(each["is_elo"] for each in own):
            behaviors[name]["measure"] = "Elo"
        if lesson:
            behaviors[name]["lesson"] = lesson
    ended = all(entry and all(each["ended"] for each in entry.values()) for entry in entries)
    with suppress(OSError, ValueError, KeyError, TypeError):  # Seeds that are planned may not have begun.
        ended = ended and len(parts) >= int(json.loads((run / SEEDS).read_bytes())["count"])
    return {"state": _state(run, ended, has_behaviors=bool(behaviors)), "seeds": len(parts), "behaviors": behaviors}


def _state(run: Path, ended: bool, has_behaviors: bool) -> str:
    if kind_of(run) == "search":
        if is_running(run):
            return "search, running"
        return "search, finished" if (run / BEST_SETTINGS).exists() else "search, stopped"
    if is_running(run):
        return "running"
    if ended:
        return "finished"
    return "stopped" if has_behaviors else "empty"


def _behaviors(run: Path) -> dict[str, dict[str, Any]]:
    """Returns each behavior's steps, best score and lesson in one run, and whether its training has ended."""
    status: dict[str, Any] = {}
    with suppress(OSError, ValueError):
        status = {safe_name(name): entry for name, entry in dict(read_entries(run)).items()}
    settings = stored_settings(run)
    limits = {safe_name(key.removeprefix("behaviors.").removesuffix(".max_steps")): settings[key] for key in settings}
    folders = {folder.path.name: folder for folder in behavior_folders(run)}
    curves = score_curves(run)
    found = {}
    for name in sorted(folders.keys() | curves.keys()):
        entry = status.get(name, {})
        folder = folders.get(name)
        curve = curves.get(name)
        saved = folder.steps() if folder else ()
        # A behavior that has ended plays on for the others, and so does its curve.
        played = curve.steps[-1] if curve and not entry.get("ended_by") else 0
        steps = max(entry.get("step", 0), *saved, played)
        best = folder.read_best() if folder else None
        score = float(curve.scores[-1]) if curve else None
        lesson = int(curve.passed[-1]) if curve else 0
        if best:
            score = best.score_value
            if best.score:
                lesson = sum(best.score.lessons.values())
        ended = entry.get("ended_by") or steps >= limits.get(name, np.inf) or (folder and not steps)
        found[name] = {"steps": int(steps), "best_score": score, "lesson": lesson, "ended": bool(ended)}
        found[name]["is_elo"] = bool(best and best.measure.startswith("Elo"))
    return found
