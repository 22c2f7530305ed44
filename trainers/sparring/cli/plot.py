"""Draw runs' curves to an image. Runs that differ only in their seed make one line, with a band."""

import argparse
import fnmatch
import logging
import re
from collections import defaultdict
from itertools import takewhile
from pathlib import Path

import yaml

from sparring.cli.arguments import add_results_dir
from sparring.errors import SparringError, did_you_mean, listed
from sparring.files import safe_name, write_for_user
from sparring.saving.control import find_run, run_ids
from sparring.terminal import say

logger = logging.getLogger(__name__)

_FORMATS = ("png", "svg", "pdf", "jpg")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("run_ids", nargs="+", metavar="RUN_ID", help="The runs' names. `*` stands for any letters.")
    add("--tag", action="append", metavar="TAG", help="A curve, or part of its name. Repeat it for more panels.")
    add("--behavior", metavar="NAME", help="Only this behavior.")
    add("--separate", action="store_true", help="Draw a line for each run, even for seeds of one experiment.")
    add("--output", default="plot.png", metavar="FILE", help=f"The image: {', '.join(_FORMATS)}.")
    add_results_dir(parser)


def run(arguments: argparse.Namespace) -> None:
    output = Path(arguments.output).expanduser()
    if (file_format := output.suffix[1:].lower()) not in _FORMATS:
        raise SparringError(f"--output is {output}, but must end in one of .{', .'.join(_FORMATS)}.")
    runs = {name: find_run(arguments.results_dir, name, "sparring plot") for name in _expand(arguments)}
    from sparring.stats.plot import draw
    from sparring.stats.tensorboard import read_curves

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
    panels: dict[str, dict[str, list[dict[int, float]]]] = {}
    for tag in [_find_tag(each, tags) for each in arguments.tag] if arguments.tag else _default_tags(tags):
        lines = panels[tag] = defaultdict(list)
        for (name, behavior), curves in curves_of.items():
            if tag in curves:
                label = f"{labels[name]}: {behavior}" if len(behaviors) > 1 else labels[name]
                lines[label].append(curves[tag])
    write_for_user(output, draw(panels, file_format))
    say(f"Drew {', '.join(panels)} to {output}.")


def _expand(arguments: argparse.Namespace) -> list[str]:
    """Expands `*` in the runs' names. The shell looks for patterns in the wrong folder, and on Windows not at all."""
    names = run_ids(Path(arguments.results_dir).expanduser())
    # The runs that --force has set aside are drawn only by their own names.
    names = [name for name in names if not re.search(r"\.old-\d+$", name)]
    return [name for each in arguments.run_ids for name in ("*" in each and fnmatch.filter(names, each)) or [each]]


def _labels(runs: dict[str, Path], separate: bool) -> dict[str, str]:
    groups = defaultdict(list)
    for name, folder in runs.items():
        groups[name if separate else _experiment(folder)].append(name)
    labels: dict[str, str] = {}
    for names in groups.values():
        label = names[0] if len(names) == 1 else _common_start(names).rstrip("-_ .")
        labels |= dict.fromkeys(names, label if label and label not in labels.values() else ", ".join(names))
    return labels


def _common_start(names: list[str]) -> str:
    return "".join(letters[0] for letters in takewhile(lambda each: len(set(each)) == 1, zip(*names, strict=False)))


def _experiment(folder: Path) -> str:
    """Returns a key for what a run trained and on what, whatever the seed. A run that does not say stands alone."""
    try:
        config = yaml.load((folder / "configuration.yaml").read_bytes(), yaml.BaseLoader)
        game = [config["env_settings"].get(key) for key in ("env_path", "env_args", "num_envs")]
        start = config["checkpoint_settings"].get("initialize_from")
        return re.sub(
            r"'seed': '-?\d+'", "", repr([config["behaviors"], config["environment_parameters"], game, start])
        )
    except (OSError, yaml.YAMLError, KeyError, TypeError, AttributeError):
        return str(folder)


def _default_tags(tags: list[str]) -> list[str]:
    return [tag for tag in tags if tag.endswith(("Cumulative Reward", "/ELO"))] or tags[:1]


def _find_tag(wanted: str, tags: list[str]) -> str:
    exact = [tag for tag in tags if wanted.lower() in (tag.lower(), tag.lower().partition("/")[2])]
    matches = exact or [tag for tag in tags if wanted.lower() in tag.lower()]
    if len(matches) != 1:
        problem = f"matches {matches}. Choose one." if matches else f"is none of {tags}.{did_you_mean(wanted, tags)}"
        raise SparringError(f"--tag {wanted!r} {problem}")
    return matches[0]
