"""The tools that play a model, and say how it does."""

import json
import logging
import statistics
from pathlib import Path
from typing import TYPE_CHECKING, Any

from sparring.base.errors import SparringError
from sparring.base.files import write_for_user
from sparring.base.terminal import as_table, say
from sparring.cli.arguments import IMAGE_FORMATS, MODEL, Arguments, Parser, image_format, positive
from sparring.stats.endings import describe_endings
from sparring.stats.intervals import interval_95, surely_higher, with_interval
from sparring.stats.jitter import describe_jitter
from sparring.stats.parts import describe_parts

if TYPE_CHECKING:
    from sparring.tools.playing.evaluator import BehaviorScore, Scores
    from sparring.tools.playing.setup import Setup

logger = logging.getLogger(__name__)


def add_eval(parser: Parser) -> None:
    add = parser.add_argument
    text = f"{MODEL} Also RUN:best, RUN:STEP or `random`. Give several to score each."
    add("models", nargs="+", metavar="MODEL", help=text)
    parser.add_checkpoint()
    add("--episodes", type=positive, default=100, metavar="N", help="Episodes to score for each behavior.")
    parser.add_deterministic()
    parser.add_dial(" A name alone gives a table across its range.")
    add("--behavior", metavar="NAME", help="The behavior to score, or that an .onnx file is to play.")
    add("--against", metavar="MODEL", help="A second model, to play the other teams.")
    add("--against-checkpoint", metavar="WHICH", help="Its checkpoint, if it is a run.")
    add("--team", type=int, metavar="ID", help="With --against, the first model's team. Default: the lowest.")
    add("--json", action="store_true", help="Print the figures, and each return, as JSON.")
    parser.add_game_arguments()


def run_eval(arguments: Arguments) -> None:
    """Play runs, checkpoints or .onnx files for some episodes, and report the mean return."""
    places = {name: arguments.locate_with_checkpoint(name) for name in arguments.models}
    opponent = arguments.locate(arguments.against) if arguments.against else None
    from sparring.tools.playing.setup import share_the_game, trained_seeds

    # All are loaded first, so that a mistake in the last does not come after an hour of play.
    setups = {
        name: {each.name if each else "": arguments.load_setup(each, which) for each in trained_seeds(path)}
        for name, (path, which) in places.items()
    }
    share_the_game(setups, [name for name, (path, _) in places.items() if path is None])
    results = {}
    for name, seeds in setups.items():
        played = {seed: _play(setup, opponent, arguments) for seed, setup in seeds.items()}
        results[name] = next(iter(played.values())) if len(played) == 1 else _over_seeds(name, played, arguments)
    if arguments.json:
        say(json.dumps(results[arguments.models[0]] if len(results) == 1 else {"models": results}, indent=2))
    elif len(results) > 1 and not opponent:
        _say_which_is_better(results)


def _play(setup: "Setup", opponent: Path | None, arguments: Arguments) -> dict[str, Any]:
    """Plays one model, says how it did, and returns the same for `--json`."""
    from sparring.tools.playing.models import find_models

    if swept := [name for name, weight in arguments.dial if weight is None]:
        return _across_dial(setup, swept, arguments)
    opponents = find_models(opponent, None, arguments.against_checkpoint, setup.seed + 1) if arguments.against else None
    scores = setup.play(opponents=opponents, team=arguments.team)
    if not arguments.json:
        say("\n".join(_describe(label, score, arguments) for label, score in scores.items()))
    result = {
        "deterministic": arguments.deterministic,
        "seed": setup.seed,
        "behaviors": _figures(scores, bool(opponents)),
    }
    if not opponents and (strength := setup.play_against_random(scores)):
        result["against_random"] = _figures(strength, with_matches=True)
        if not arguments.json:
            say("Against itself, a model's return says nothing. This is how strong it is against random play:")
            say("\n".join(_describe(label, score, arguments) for label, score in strength.items()))
    elif not opponents and any(len(score.teams) > 1 for score in scores.values()):
        logger.info("The model plays every team. If they compete, that return says nothing: give --against.")
    return result


def _across_dial(setup: "Setup", names: list[str], arguments: Arguments) -> dict[str, Any]:
    """Plays a model at some weights across one dial's range."""
    name, *others = names
    if others or len(arguments.models) > 1 or arguments.against:
        raise SparringError("A table is of one dial and one model. Give the other dials a weight, as --dial NAME=1.")
    if not (weighing := setup.checkpoint_to_dial().weighing):
        raise SparringError("The run has no dials. See `sparring docs rewards`.")
    low, high = weighing.range_of(name)
    behavior = setup.only_behavior()
    weights = [low + share * (high - low) for share in (0, 0.125, 0.25, 0.5, 1)]
    with setup.games() as games:
        scores = {each: setup.score(games, behavior, setup.dialled({name: each}).models[behavior]) for each in weights}

    def cell(name: str, part: dict[str, float]) -> str:
        remark = ", over its limit" if weighing.is_over_limit(name, part["count"]) else ""
        return f"{part['mean']:+.3g} ({part['count']:.3g}{remark})"

    rows = [
        (f"{weight:g}", f"{score.mean:.3f}", *(cell(*each) for each in score.rewards.items()))
        for weight, score in scores.items()
    ]
    if not arguments.json:
        say(as_table((f"Weight of {name}", "The game's return", *(f"{each} (times)" for each in weighing.names)), rows))
    table = [{"weight": weight} | score.figures("mean", "interval_95", "rewards") for weight, score in scores.items()]
    return {"deterministic": arguments.deterministic, "seed": setup.seed, "behaviors": {}, "dial": name, "table": table}


def _figures(scores: "Scores", with_matches: bool) -> dict[str, dict[str, Any]]:
    left_out = () if with_matches else ("wins", "draws", "losses")
    return {
        label: {key: each for key, each in score.figures().items() if key not in left_out}
        for label, score in scores.items()
    }


def _say_which_is_better(results: dict[str, dict[str, Any]]) -> None:
    """Compares the two highest returns, if each model has played as one behavior."""
    if all("seeds" not in each and len(each["behaviors"]) == 1 for each in results.values()):
        played = {name: each.get("against_random", each["behaviors"]) for name, each in results.items()}
        returns = {name: [x for each in own.values() for x in each["returns"]] for name, own in played.items()}
        *_, second, first = sorted(returns, key=lambda name: statistics.fmean(returns[name]))
        if surely_higher(returns[first], returns[second], 0.05):
            say(f"{first} plays best.")
        else:
            say(f"These episodes cannot tell {first} from {second}. More --episodes may.")


def _over_seeds(name: str, seeds: dict[str, dict[str, Any]], arguments: Arguments) -> dict[str, Any]:
    """Returns each behavior's mean over a run's seeds. The interval is that of the seeds, not of the episodes."""
    behaviors = {}
    for label in dict.fromkeys(label for each in seeds.values() for label in each["behaviors"]):
        means = [each["behaviors"][label]["mean"] for each in seeds.values() if label in each["behaviors"]]
        mean = statistics.fmean(means)
        interval = interval_95(means)
        behaviors[label] = {"mean": mean, "interval_95": interval, "seeds": len(means)}
        if not arguments.json:
            say(f"{label!r}, over the {len(means)} seeds of {name}\n  Mean return: {with_interval(mean, interval)}")
    return {"deterministic": arguments.deterministic, "behaviors": behaviors, "seeds": seeds}


def _describe(label: str, score: "BehaviorScore", arguments: Arguments) -> str:
    box = "ticked" if arguments.deterministic else "unticked"
    lines = [
        f"{label!r}, played by {score.model}, with Deterministic Inference {box}",
        f"  Mean return: {with_interval(score.mean, score.interval_95)} over {score.episodes} episodes",
        f"  Lowest {score.min:.3f}, highest {score.max:.3f}, mean length {score.mean_length:.1f} steps",
        f"  Jitter: {describe_jitter(score.reversals, score.changed_choices)}",
        f"  Endings: {', '.join(describe_endings(score.endings))}",
    ]
    if score.rewards:
        lines.append(f"  Rewards: {', '.join(describe_parts(score.rewards))}")
    if score.wins + score.draws + score.losses:
        lines.append(f"  Matches: won {score.wins}, drew {score.draws}, lost {score.losses}")
    return "\n".join(lines)


def add_explain(parser: Parser) -> None:
    add = parser.add_argument
    add("model", metavar="MODEL", help=MODEL)
    parser.add_checkpoint()
    add("--episodes", type=positive, default=50, metavar="N", help="Episodes to play.")
    parser.add_deterministic()
    add("--behavior", metavar="NAME", help="The behavior to explain, if the game has several.")
    add("--output", default="explain.png", metavar="FILE", help=f"The figure: {', '.join(IMAGE_FORMATS)}.")
    add("--json", action="store_true", help="Print the figures as JSON.")
    parser.add_game_arguments()


def run_explain(arguments: Arguments) -> None:
    """Show what a model does, which observations it goes by, and its worst episode."""
    output = Path(arguments.output).expanduser()
    file_format = image_format(output)
    setup = arguments.load_setup(arguments.locate(arguments.model))
    from sparring.tools.explanation.explain import explain

    facts, text, image = explain(setup, file_format)
    write_for_user(output, image)
    say(json.dumps(facts, indent=2) if arguments.json else f"{text}\n\nThe figure is in {output}.")
