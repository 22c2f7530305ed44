"""The tools that watch and judge a run."""

import json
import logging
import statistics
from pathlib import Path
from typing import TYPE_CHECKING, Any

from sparring.base.errors import SparringError
from sparring.base.files import write_for_user
from sparring.base.stored_run import find_run, is_running, matching_runs, matching_seeds, run_ids, stop_run
from sparring.base.terminal import as_table, say
from sparring.cli.arguments import IMAGE_FORMATS, MODEL, Arguments, Parser, image_format, positive, share, with_interval
from sparring.stats.endings import describe_endings
from sparring.stats.intervals import interval_95, surely_higher
from sparring.stats.jitter import describe_jitter
from sparring.stats.parts import describe_parts

if TYPE_CHECKING:
    from sparring.tools.playing.evaluator import BehaviorScore, Scores
    from sparring.tools.playing.setup import Setup

logger = logging.getLogger(__name__)

_MOST_SETTINGS = 6


def add_runs(parser: Parser) -> None:
    parser.add_argument("run_ids", nargs="*", metavar="RUN_ID", help="Only these. `*` stands for any letters.")
    parser.add_argument("--json", action="store_true", help="Print them as JSON, with every setting that differs.")
    parser.add_results_dir()


def run_runs(arguments: Arguments) -> None:
    """List the runs, with their state, steps, best score, and the settings in which they differ."""
    results = Path(arguments.results_dir).expanduser()
    names = [name for each in arguments.run_ids for name in matching_runs(results, each)] or run_ids(results)
    folders = {name: find_run(results, name, "sparring runs") for name in names}
    from sparring.tools.experiments.records import differences, stored_settings, summarize

    runs = {name: summarize(folder) for name, folder in folders.items()}
    differing = differences([stored_settings(folder) for folder in folders.values()])
    for run, own in zip(runs.values(), differing, strict=True):
        run["settings"] = own
    if arguments.json:
        say(json.dumps(runs, indent=2, default=str))
        return
    rows = [row for name, run in runs.items() for row in _rows_of_run(name, run)]
    heading = "Run", "State", "Behavior", "Steps", "Best score", "Differs in"
    say(as_table(heading, rows) if rows else f"{results} has no runs. Train one, or give --results-dir.")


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


def add_plot(parser: Parser) -> None:
    add = parser.add_argument
    add("run_ids", nargs="+", metavar="RUN_ID", help="The runs' names. `*` stands for any letters.")
    add("--tag", action="append", metavar="TAG", help="A curve, or part of its name. Repeat it for more panels.")
    add("--behavior", metavar="NAME", help="Only this behavior.")
    add("--separate", action="store_true", help="Draw a line for each run, even for seeds of one experiment.")
    add("--smooth", type=share, default=0.0, metavar="W", help="Smooth the curves, from 0 to 1, as TensorBoard does.")
    add("--time", action="store_true", help="Draw them against the time that was trained, and not against steps.")
    add("--output", default="plot.png", metavar="FILE", help=f"The image: {', '.join(IMAGE_FORMATS)}.")
    parser.add_results_dir()


def run_plot(arguments: Arguments) -> None:
    """Draw runs' curves to an image. Runs that differ only in their seed make one line, with a band."""
    output = Path(arguments.output).expanduser()
    file_format = image_format(output)
    found = (matching_seeds(arguments.results_dir, each, "sparring plot") for each in arguments.run_ids)
    runs = {name: folder for each in found for name, folder in each.items()}
    from sparring.stats.plot import draw
    from sparring.tools.experiments.plot import panels_of

    panels, axis = panels_of(
        runs, arguments.tag, arguments.behavior, arguments.separate, arguments.smooth, arguments.time
    )
    write_for_user(output, draw(panels, file_format, axis))
    say(f"Drew {', '.join(panels)} to {output}.")


def add_stop(parser: Parser) -> None:
    parser.add_argument("run_id", metavar="RUN_ID", help="The run's name.")
    parser.add_results_dir()


def run_stop(arguments: Arguments) -> None:
    """End a running trainer, and wait until it has saved."""
    folder = find_run(arguments.results_dir, arguments.run_id, "sparring stop")
    try:
        if not is_running(folder):
            running = [each.name for each in sorted(folder.parent.iterdir()) if is_running(each)]
            raise SparringError(f"The run {arguments.run_id!r} is not running. Running now: {running or 'none'}.")
        logger.info("Waiting for the trainer to finish its update and save.")
        stop_run(folder)
    except OSError as error:
        problem = f"Cannot write {error.filename}: {error.strerror}."
        raise SparringError(f"{problem} Use the trainer's own account.") from None
    say(f"The run {arguments.run_id!r} has stopped.")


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
    add("--against-checkpoint", default="last", metavar="WHICH", help="Its checkpoint, if it is a run.")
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
    if not arguments.json and len(results) > 1 and not opponent:
        _say_which_is_better(results)
    if arguments.json:
        say(json.dumps(results[arguments.models[0]] if len(results) == 1 else {"models": results}, indent=2))


def _play(setup: "Setup", opponent: Path | None, arguments: Arguments) -> dict[str, Any]:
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
    if not (weighing := setup.only_checkpoint().weighing):
        raise SparringError("The run has no dials. See `sparring docs rewards`.")
    low, high = weighing.range_of(name)
    setup = setup._replace(behavior=setup.behavior or setup.only_behavior())
    weights = [low + share * (high - low) for share in (0, 0.125, 0.25, 0.5, 1)]
    scores = {each: next(iter(setup.dialled({name: each}).play().values())) for each in weights}

    def cell(name: str, part: dict[str, float]) -> str:
        remark = ", over its limit" * weighing.is_over_limit(name, part["count"])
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
