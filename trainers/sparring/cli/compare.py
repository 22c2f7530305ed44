"""Compare runs over their seeds, and say which is better, or that the seeds cannot tell."""

import argparse
import json
import logging
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from sparring.base.errors import SparringError
from sparring.base.files import safe_name
from sparring.base.stored_run import matching_seeds
from sparring.base.terminal import as_table, say
from sparring.cli.arguments import add_results_dir
from sparring.settings import values

logger = logging.getLogger(__name__)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "run_ids",
        nargs="+",
        metavar="RUN_ID",
        help="A run with seeds, or a pattern such as `ppo-*` whose runs are seeds.",
    )
    add(
        "--target",
        type=_score,
        metavar="X",
        help="The score to time. Default: 90%% of the way to the lowest final one.",
    )
    add("--behavior", metavar="NAME", help="The behavior to compare, if the runs have several.")
    add("--any-game", action="store_true", help="Compare them although their games differ.")
    add("--json", action="store_true", help="Print the figures as JSON, with the verdict under `better`.")
    add_results_dir(parser)


def run(arguments: argparse.Namespace) -> None:
    experiments = {
        pattern: list(matching_seeds(arguments.results_dir, pattern, "sparring compare").values())
        for pattern in arguments.run_ids
    }
    every = [seed for seeds in experiments.values() for seed in seeds]
    if twice := [seed for seed in every if every.count(seed) > 1]:
        raise SparringError(f"{twice[0]} is in two of {list(experiments)}. Name each run once.")
    from sparring.tools.experiments.comparison import compare
    from sparring.tools.experiments.records import score_curves

    curves = {seed: score_curves(seed) for seed in every}
    for seed in [seed for seed in every if not curves[seed]]:
        logger.warning("%s has no returns yet, and is left out. The first come after summary_freq steps.", seed)
    experiments = {name: [seed for seed in seeds if curves[seed]] for name, seeds in experiments.items()}
    if empty := [name for name, seeds in experiments.items() if not seeds]:
        raise SparringError(f"{empty[0]!r} has no returns to compare. Train it further.")
    curves = {seed: each for seed, each in curves.items() if each}
    behaviors = _behaviors(curves, arguments)
    _check_settings(experiments, arguments.any_game)
    found = {name: [curves[seed][behaviors[seed]] for seed in seeds] for name, seeds in experiments.items()}
    result = compare(found, arguments.target)
    say(json.dumps(result, indent=2) if arguments.json else _describe(result))


def _score(text: str) -> float:
    try:
        return values.to_float(text)
    except values.BadValue as error:
        raise argparse.ArgumentTypeError(str(error)) from None


def _behaviors(curves: Mapping[Path, Mapping[str, Any]], arguments: argparse.Namespace) -> dict[Path, str]:
    """Returns the behavior to compare in each run."""
    names = {seed: sorted(each) for seed, each in curves.items()}
    shared = set.intersection(*map(set, names.values()))
    shared &= shared if arguments.behavior is None else {safe_name(arguments.behavior)}
    if len(shared) == 1:
        return dict.fromkeys(names, shared.pop())
    if arguments.any_game and all(len(each) == 1 for each in names.values()):
        return {seed: each[0] for seed, each in names.items()}
    lists = " or ".join(map(str, dict.fromkeys(map(str, names.values()))))
    fix = (
        "Choose one that all have with --behavior."
        if shared or arguments.behavior
        else "They are of different games. --any-game compares them all the same."
    )
    raise SparringError(f"The runs have the behaviors {lists}. {fix}")


def _check_settings(experiments: Mapping[str, Sequence[Path]], any_game: bool) -> None:
    """Refuses runs of different games, and warns of runs that are not the independent seeds that they are taken for."""
    from sparring.tools.experiments.records import game_of, stored_settings, without_seeds

    settings = {seed: stored_settings(seed) for seeds in experiments.values() for seed in seeds}
    (first, game), *others = [(seed, game_of(each)) for seed, each in settings.items() if each] or [(Path(), {})]
    for seed, other in () if any_game else others:
        for key in sorted(key for key in game.keys() | other.keys() if game.get(key) != other.get(key)):
            raise SparringError(
                f"The runs are of different games: {key} is {game.get(key)} in {first}, and {other.get(key)} in "
                f"{seed}. --any-game compares them all the same."
            )
    if any(key.endswith(".self_play.window") for each in settings.values() for key in each):
        logger.warning(
            "Under self-play, a return says little, since the opponent improves too. Use `sparring tournament`."
        )
    for name, seeds in experiments.items():
        numbers = [settings[seed].get("env_settings.seed", -1) for seed in seeds]
        if len({without_seeds(settings[seed]) for seed in seeds}) > 1:
            logger.warning("The runs of %r differ in more than their seed. `sparring runs` shows how.", name)
        elif any(number >= 0 and numbers.count(number) > 1 for number in numbers):
            logger.warning("Some runs of %r have the same seed, so its intervals are too narrow.", name)


def _describe(result: Mapping[str, Any]) -> str:
    def cell(summary: Mapping[str, Any] | None, form: str, least: float = 0) -> str:
        if not summary:
            return "never"
        low, high = summary["interval_95"] or (None, None)
        return f"{summary['mean']:{form}}" + ("" if low is None else f" ({max(low, least):{form}} to {high:{form}})")

    runs = result["runs"]
    rows = [
        (
            *(name, each["seeds"], f"{each['steps']['mean']:,.0f}", cell(each["final_score"], ".3f", -float("inf"))),
            *(
                f"{each['reached']} of {each['seeds']}",
                cell(each["steps_to_target"], ",.0f"),
                cell(each["seconds_to_target"], ",.0f"),
            ),
        )
        for name, each in runs.items()
    ]
    heading = (
        "Run",
        "Seeds",
        "Steps",
        "Final score",
        f"Reach {result['target']:.3g}",
        "Steps to that",
        "Seconds to that",
    )
    lines = [as_table(heading, rows), "In brackets are 95% intervals over the seeds."]
    lengths = [steps for each in runs.values() for steps in each["steps"]["values"]]
    if max(lengths) > 1.1 * min(lengths):
        lines.append("The runs or their seeds differ in length, and each final score is taken at its own end.")
    if result["by"] == "final_score":
        lines.append(f"{result['better']} is better: its final score is higher.")
    elif result["better"]:
        lines.append(f"{result['better']} is better: it learns sooner. The seeds cannot tell all final scores apart.")
    elif len(runs) > 1:
        few = min(each["seeds"] for each in runs.values()) < 3
        lines.append(
            "The seeds cannot tell which is better. "
            + ("Train at least 3 of each, with --seeds." if few else "More seeds may.")
        )
    return "\n".join(lines)
