"""Gathers runs' curves into the panels of a figure. Runs that differ only in their seed share a line."""

import logging
from collections import defaultdict
from itertools import takewhile
from pathlib import Path

from sparring.base.errors import SparringError, did_you_mean, listed
from sparring.base.files import safe_name
from sparring.base.stored_run import NO_CURVES, curve_folders, seed_folders
from sparring.stats.plot import Curve, smoothed
from sparring.stats.tensorboard import read_curves, read_seconds
from sparring.tools.experiments.records import stored_settings, without_seeds

logger = logging.getLogger(__name__)


def panels_of(
    runs: dict[str, Path], wanted: list[str] | None, only: str | None, separate: bool, smooth: float, by_time: bool
) -> tuple[dict[str, dict[str, list[Curve]]], str]:
    """Returns the curves by tag and by line, and the name of their axis. `wanted` has tags, `only` a behavior."""
    folders = {
        (name, "" if each == run else each.name): each for name, run in runs.items() for each in curve_folders(run)
    }
    curves_of = {key: read_curves(folder) for key, folder in folders.items()}
    curves_of = {key: curves for key, curves in curves_of.items() if curves}
    behaviors = sorted({behavior for _, behavior in curves_of})
    if only is not None and safe_name(only) not in behaviors:
        raise SparringError(f"These runs have no curves of the behavior {only!r}. They have {behaviors}.")
    if silent := sorted(runs.keys() - {name for name, _ in curves_of}):
        problem = f"The runs {listed(silent)} have no curves yet. {NO_CURVES}"
        if not curves_of:
            raise SparringError(problem)
        logger.warning("%s They are left out.", problem)
        runs = {name: folder for name, folder in runs.items() if name not in silent}
    if only is not None:
        behaviors = [safe_name(only)]
    curves_of = {key: curves for key, curves in curves_of.items() if key[1] in behaviors}
    tags = sorted({tag for curves in curves_of.values() for tag in curves})
    labels = _labels(runs, separate)
    times = {key: read_seconds(folders[key]) for key in curves_of} if by_time else {}
    longest = max((max(each.values()) for each in times.values()), default=0)
    axis, unit = _time_unit(longest)
    panels: dict[str, dict[str, list[Curve]]] = {}
    usual = [tag for tag in tags if tag.endswith(("Cumulative Reward", "/ELO"))] or tags[:1]
    chosen = [_find_tag(each, tags) for each in wanted or ()]
    for tag in chosen or usual:
        lines = panels[tag] = defaultdict(list)
        for (name, behavior), curves in curves_of.items():
            if tag in curves:
                label = f"{labels[name]}: {behavior}" if behavior and len(behaviors) > 1 else labels[name]
                curve: Curve = curves[tag]
                if times:
                    curve = {times[name, behavior][step] / unit: value for step, value in curves[tag].items()}
                lines[label].append(smoothed(curve, smooth))
    return panels, axis if times else "Steps"


def _time_unit(seconds: float) -> tuple[str, int]:
    """Returns the unit that suits an axis of this length, and the seconds in it."""
    if seconds > 10_000:
        return "Hours", 3600
    if seconds > 180:
        return "Minutes", 60
    return "Seconds", 1


def _labels(runs: dict[str, Path], separate: bool) -> dict[str, str]:
    """Returns the label of each run's line. The seeds of an experiment share one, unless they are to be `separate`."""
    groups = defaultdict(list)
    for name, folder in runs.items():
        groups[name if separate else _experiment(folder)].append(name)
    labels: dict[str, str] = {}
    for names in groups.values():
        label = names[0] if len(names) == 1 else _common_start(names).partition("/seed-")[0].rstrip("-_ .")
        if not label or label in labels.values():
            label = ", ".join(names)
        labels |= dict.fromkeys(names, label)
    return labels


def _common_start(names: list[str]) -> str:
    return "".join(letters[0] for letters in takewhile(lambda each: len(set(each)) == 1, zip(*names, strict=False)))


def _experiment(folder: Path) -> str:
    """Returns a key for what a run trained and on what, whatever the seed. A run that does not say stands alone."""
    if folder in seed_folders(folder.parent):
        return str(folder.parent)
    settings = stored_settings(folder)
    return without_seeds(settings) if settings else str(folder)


def _find_tag(wanted: str, tags: list[str]) -> str:
    exact = [tag for tag in tags if wanted.lower() in (tag.lower(), tag.lower().partition("/")[2])]
    matches = exact or [tag for tag in tags if wanted.lower() in tag.lower()]
    if len(matches) != 1:
        problem = f"matches {matches}. Choose one." if matches else f"is none of {tags}.{did_you_mean(wanted, tags)}"
        raise SparringError(f"--tag {wanted!r} {problem}")
    return matches[0]
