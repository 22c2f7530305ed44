"""Play runs, checkpoints or .onnx files for some episodes, and report the mean return."""

import argparse
import json
import logging
import statistics
from pathlib import Path
from typing import TYPE_CHECKING, Any

from sparring.base.stored_run import seed_folders
from sparring.base.terminal import say
from sparring.cli.arguments import add_checkpoint, positive
from sparring.cli.playing import MODEL, Setup, add_game_arguments, locate, locate_with_checkpoint, set_up, with_interval
from sparring.stats.intervals import interval_95

if TYPE_CHECKING:
    from sparring.tools.playing.evaluator import BehaviorScore

logger = logging.getLogger(__name__)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "models",
        nargs="+",
        metavar="MODEL",
        help=f"{MODEL} Also RUN:best, RUN:STEP or `random`. Give several to score each.",
    )
    add_checkpoint(parser)
    add("--episodes", type=positive, default=100, metavar="N", help="Episodes to score for each behavior.")
    add("--deterministic", action="store_true", help="Take the most likely actions, and do not sample.")
    add("--behavior", metavar="NAME", help="The behavior to score, or that an .onnx file is to play.")
    add("--against", metavar="MODEL", help="A second model, to play the other teams.")
    add("--against-checkpoint", default="last", metavar="WHICH", help="Its checkpoint, if it is a run.")
    add("--team", type=int, metavar="ID", help="With --against, the first model's team. Default: the lowest.")
    add("--json", action="store_true", help="Print the figures, and each return, as JSON.")
    add_game_arguments(parser)


def run(arguments: argparse.Namespace) -> None:
    places = {name: locate_with_checkpoint(name, arguments) for name in arguments.models}
    opponent = locate(arguments.against, arguments) if arguments.against else None
    # All are loaded first, so that a mistake in the last does not come after an hour of play.
    setups = {
        name: {each.name if each else "": set_up(each, arguments, which) for each in _seeds(path)}
        for name, (path, which) in places.items()
    }
    _share_the_game(setups, [name for name, (path, _) in places.items() if path is None])
    results = {}
    for name, seeds in setups.items():
        played = {seed: _play(setup, opponent, arguments) for seed, setup in seeds.items()}
        results[name] = next(iter(played.values())) if len(played) == 1 else _over_seeds(name, played, arguments)
    if arguments.json:
        say(json.dumps(results[arguments.models[0]] if len(results) == 1 else {"models": results}, indent=2))


def _seeds(path: Path | None) -> list[Path | None]:
    """Returns the seeds of a run that have a checkpoint, or else the model itself."""
    return [*(each for each in (seed_folders(path) if path else ()) if any(each.glob("*/*.pt")))] or [path]


def _share_the_game(setups: dict[str, dict[str, Setup]], random: list[str]) -> None:
    """Lets random play take the first model's game, and warns if the models' own games differ."""
    own = [setup for name, seeds in setups.items() if name not in random for setup in seeds.values()]
    for name in random if own else ():
        setups[name] = {"": own[0]._replace(models=setups[name][""].models)}
    games = {(each.settings.env_settings.env_path, each.settings.env_settings.env_args) for each in own}
    if len(games) > 1:
        logger.warning("The models play different games, so their returns do not compare. Name one with --env.")


def _play(setup: Setup, opponent: Path | None, arguments: argparse.Namespace) -> dict[str, Any]:
    from sparring.tools.playing.models import find_models
    from sparring.tools.playing.play import play

    opponents = find_models(opponent, None, arguments.against_checkpoint, setup.seed + 1) if arguments.against else None
    with setup.games() as games:
        scores = play(
            games,
            setup.models,
            arguments.episodes,
            behavior=arguments.behavior,
            deterministic=arguments.deterministic,
            opponents=opponents,
            team=arguments.team,
        )
    if not arguments.json:
        say("\n".join(_describe(label, score, arguments) for label, score in scores.items()))
    behaviors = {label: score.figures() for label, score in scores.items()}
    if not opponents:
        for each in behaviors.values():
            del each["wins"], each["draws"], each["losses"]
    return {"deterministic": arguments.deterministic, "seed": setup.seed, "behaviors": behaviors}


def _over_seeds(name: str, seeds: dict[str, dict[str, Any]], arguments: argparse.Namespace) -> dict[str, Any]:
    """Returns each behavior's mean over a run's seeds. The interval is that of the seeds, not of the episodes."""
    behaviors = {}
    for label in dict.fromkeys(label for each in seeds.values() for label in each["behaviors"]):
        means = [each["behaviors"][label]["mean"] for each in seeds.values() if label in each["behaviors"]]
        mean, interval = statistics.fmean(means), interval_95(means)
        behaviors[label] = {"mean": mean, "interval_95": interval, "seeds": len(means)}
        if not arguments.json:
            say(f"{label!r}, over the {len(means)} seeds of {name}\n  Mean return: {with_interval(mean, interval)}")
    return {"deterministic": arguments.deterministic, "behaviors": behaviors, "seeds": seeds}


def _describe(label: str, score: "BehaviorScore", arguments: argparse.Namespace) -> str:
    kind = "deterministic" if arguments.deterministic else "sampled"
    lines = [
        f"{label!r}, played by {score.model}, with {kind} actions",
        f"  Mean return: {with_interval(score.mean, score.interval_95)} over {score.episodes} episodes",
        f"  Lowest {score.min:.3f}, highest {score.max:.3f}, mean length {score.mean_length:.1f} steps",
    ]
    if arguments.against:
        lines.append(f"  Matches: won {score.wins}, drew {score.draws}, lost {score.losses}")
    return "\n".join(lines)
