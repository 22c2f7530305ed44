"""`sparring runs`: each run's state and scores, and the settings that set it apart."""

import json
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from sparring.base.files import safe_name
from sparring.base.stored_run import BEST_SETTINGS, SEEDS, is_running, kind_of, seed_folders
from sparring.base.terminal import as_table
from sparring.saving.behavior_folder import behavior_folders
from sparring.saving.logs import read_entries
from sparring.tools.experiments.records import score_curves, stored_settings

_MOST_SETTINGS = 6


def list_runs(folders: Mapping[str, Path]) -> dict[str, dict[str, Any]]:
    """Returns what `--json` says of each run, by its name."""
    differing = _differences([stored_settings(folder) for folder in folders.values()])
    return {name: _summarize(folders[name]) | {"settings": own} for name, own in zip(folders, differing, strict=True)}


def describe(runs: Mapping[str, dict[str, Any]]) -> str:
    """Returns what `list_runs` has found as a table."""
    rows = [row for name, run in runs.items() for row in _rows_of_run(name, run)]
    return as_table(("Run", "State", "Behavior", "Steps", "Best score", "Differs in"), rows)


def _rows_of_run(name: str, run: dict[str, Any]) -> list[tuple[str, ...]]:
    """Returns a row of the table for each behavior. Only the first has the run's name, state and settings."""
    differing = [f"{key}={value}" for key, value in run["settings"].items()]
    settings = " ".join(differing[:_MOST_SETTINGS])
    if len(differing) > _MOST_SETTINGS:
        settings += f" and {len(differing) - _MOST_SETTINGS} more"
    state = run["state"]
    if run["seeds"] > 1:
        state += f", {run['seeds']} seeds"
    if not run["behaviors"]:
        return [(name, state, "", "", "", settings)]
    rows: list[tuple[str, ...]] = []
    for behavior, figures in run["behaviors"].items():
        score = ""
        if figures["best_score"] is not None:
            score = f"{figures['best_score']:.3f}"
            if "measure" in figures:
                score += f" {figures['measure']}"
            if figures.get("lesson"):
                score += f" in lesson {figures['lesson']}"
        steps = f"{figures['steps']:,}" if behavior else ""
        rows.append((name, state, behavior, steps, score, settings))
        name = state = settings = ""
    return rows


def _differences(runs: Sequence[Mapping[str, Any]]) -> list[dict[str, Any]]:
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


def _summarize(run: Path) -> dict[str, Any]:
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
    max_steps = {
        safe_name(key.removeprefix("behaviors.").removesuffix(".max_steps")): settings[key] for key in settings
    }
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
        lesson = int(curve.lessons[-1]) if curve else 0
        if best:
            score = best.score_value
            if best.score:
                lesson = sum(best.score.lessons.values())
        ended = entry.get("ended_by") or steps >= max_steps.get(name, np.inf) or (folder and not steps)
        found[name] = {"steps": int(steps), "best_score": score, "lesson": lesson, "ended": bool(ended)}
        found[name]["is_elo"] = bool(best and best.measure.startswith("Elo"))
    return found
