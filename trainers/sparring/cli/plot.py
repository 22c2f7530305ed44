"""Draw runs' curves to an image. Runs that differ only in their seed make one line, with a band."""

import argparse
import logging
from collections import defaultdict
from itertools import takewhile
from pathlib import Path

from sparring.base.errors import SparringError, did_you_mean, listed
from sparring.base.files import safe_name, write_for_user
from sparring.base.stored_run import matching_seeds, seed_folders
from sparring.base.terminal import say
from sparring.cli.arguments import IMAGE_FORMATS, add_results_dir, image_format, share

logger = logging.getLogger(__name__)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("run_ids", nargs="+", metavar="RUN_ID", help="The runs' names. `*` stands for any letters.")
    add("--tag", action="append", metavar="TAG", help="A curve, or part of its name. Repeat it for more panels.")
    add("--behavior", metavar="NAME", help="Only this behavior.")
    add("--separate", action="store_true", help="Draw a line for each run, even for seeds of one experiment.")
    add("--smooth", type=share, default=0.0, metavar="W", help="Smooth the curves, from 0 to 1, as TensorBoard does.")
    add("--time", action="store_true", help="Draw them against the time that was trained, and not against steps.")
    add("--output", default="plot.png", metavar="FILE", help=f"The image: {', '.join(IMAGE_FORMATS)}.")
    add_results_dir(parser)


def run(arguments: argparse.Namespace) -> None:
    output = Path(arguments.output).expanduser()
    file_format = image_format(output)
    found = (matching_seeds(arguments.results_dir, each, "sparring plot") for each in arguments.run_ids)
    runs = {name: folder for each in found for name, folder in each.items()}
    from sparring.stats.plot import Curve, draw, smoothed
    from sparring.stats.tensorboard import read_curves, read_seconds

    curves_of = {(name, each.name): read_curves(each) for name, run in runs.items() for each in sorted(run.iterdir())}
    curves_of = {key: curves for key, curves in curves_of.items() if curves}
    behaviors = sorted({behavior for _, behavior in curves_of})
    if arguments.behavior is not None and safe_name(arguments.behavior) not in behaviors:
        raise SparringError(f"These runs have no curves of the behavior {arguments.behavior!r}. They have {behaviors}.")
    if silent := sorted(runs.keys() - {name for name, _ in curves_of}):
        problem = f"The runs {listed(silent)} have no curves yet. The first point comes after summary_freq steps."
        if not curves_of:
            raise SparringError(problem)
        logger.warning("%s They are left out.", problem)
        runs = {name: folder for name, folder in runs.items() if name not in silent}
    behaviors = behaviors if arguments.behavior is None else [safe_name(arguments.behavior)]
    curves_of = {key: curves for key, curves in curves_of.items() if key[1] in behaviors}
    tags = sorted({tag for curves in curves_of.values() for tag in curves})
    labels = _labels(runs, arguments.separate)
    times = {key: read_seconds(runs[key[0]] / key[1]) for key in curves_of} if arguments.time else {}
    longest = max((max(each.values()) for each in times.values()), default=0)
    axis, unit = ("Hours", 3600) if longest > 10_000 else ("Minutes", 60) if longest > 180 else ("Seconds", 1)
    panels: dict[str, dict[str, list[Curve]]] = {}
    for tag in [_find_tag(each, tags) for each in arguments.tag] if arguments.tag else _default_tags(tags):
        lines = panels[tag] = defaultdict(list)
        for (name, behavior), curves in curves_of.items():
            if tag in curves:
                label = f"{labels[name]}: {behavior}" if len(behaviors) > 1 else labels[name]
                curve = _by_time(curves[tag], times[name, behavior], unit) if times else curves[tag]
                lines[label].append(smoothed(curve, arguments.smooth))
    write_for_user(output, draw(panels, file_format, axis if times else "Steps"))
    say(f"Drew {', '.join(panels)} to {output}.")


def _by_time(curve: dict[int, float], seconds: dict[int, float], unit: float) -> dict[float, float]:
    return {seconds[step] / unit: value for step, value in curve.items()}


def _labels(runs: dict[str, Path], separate: bool) -> dict[str, str]:
    groups = defaultdict(list)
    for name, folder in runs.items():
        groups[name if separate else _experiment(folder)].append(name)
    labels: dict[str, str] = {}
    for names in groups.values():
        label = names[0] if len(names) == 1 else _common_start(names).partition("/seed-")[0].rstrip("-_ .")
        labels |= dict.fromkeys(names, label if label and label not in labels.values() else ", ".join(names))
    return labels


def _common_start(names: list[str]) -> str:
    return "".join(letters[0] for letters in takewhile(lambda each: len(set(each)) == 1, zip(*names, strict=False)))


def _experiment(folder: Path) -> str:
    """Returns a key for what a run trained and on what, whatever the seed. A run that does not say stands alone."""
    from sparring.tools.experiments.records import stored_settings, without_seeds

    if folder in seed_folders(folder.parent):
        return str(folder.parent)
    return without_seeds(settings) if (settings := stored_settings(folder)) else str(folder)


def _default_tags(tags: list[str]) -> list[str]:
    return [tag for tag in tags if tag.endswith(("Cumulative Reward", "/ELO"))] or tags[:1]


def _find_tag(wanted: str, tags: list[str]) -> str:
    exact = [tag for tag in tags if wanted.lower() in (tag.lower(), tag.lower().partition("/")[2])]
    matches = exact or [tag for tag in tags if wanted.lower() in tag.lower()]
    if len(matches) != 1:
        problem = f"matches {matches}. Choose one." if matches else f"is none of {tags}.{did_you_mean(wanted, tags)}"
        raise SparringError(f"--tag {wanted!r} {problem}")
    return matches[0]
