"""Play a run, a checkpoint or an .onnx file for some episodes, and report the mean return."""

import argparse
import json
import logging
from contextlib import closing
from pathlib import Path
from typing import Any

from sparring.cli.arguments import GAME_KEYS, add_results_dir, add_setting_flags, positive, typed_settings
from sparring.errors import did_you_mean
from sparring.games.open_games import open_games
from sparring.saving.control import find_run
from sparring.settings import values
from sparring.settings.flags import as_resumed, flag_block
from sparring.settings.load import load_settings
from sparring.settings.parameters import Constant, Sampler
from sparring.settings.run import RunSettings
from sparring.stats.timers import Timers
from sparring.terminal import say
from sparring.training.start import check_game

logger = logging.getLogger(__name__)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("model", metavar="MODEL", help="A run's name or folder, a .pt checkpoint or an .onnx file.")
    add("--checkpoint", default="last", metavar="WHICH", help="Of a run: `last`, `best`, or a kept checkpoint's step.")
    add("--episodes", type=positive, default=100, metavar="N", help="Episodes to score for each behavior.")
    add("--deterministic", action="store_true", help="Take the most likely actions, and do not sample.")
    text = "Set an environment parameter. The others are those of the model's lesson."
    add("--parameter", action="append", type=_parameter, default=[], metavar="NAME=VALUE", help=text)
    add("--behavior", metavar="NAME", help="The behavior to score, or that an .onnx file is to play.")
    add("--against", metavar="MODEL", help="A second model, to play the other teams.")
    add("--against-checkpoint", default="last", metavar="WHICH", help="Its checkpoint, if it is a run.")
    add("--team", type=int, metavar="ID", help="With --against, the first model's team. Default: the lowest.")
    add("--json", action="store_true", help="Print the figures, and each return, as JSON.")
    add_results_dir(parser)
    add_setting_flags(parser, GAME_KEYS, "default: the run's own")


def run(arguments: argparse.Namespace) -> None:
    path, other = (name and _locate(name, arguments.results_dir) for name in (arguments.model, arguments.against))
    folder = next(
        (each for each in (path, *path.absolute().parents[:2]) if (each / "configuration.yaml").is_file()), None
    )
    settings = _settings(folder, typed_settings(arguments))
    seed = settings.env_settings.draw_seed()
    from sparring.devices import torch_threads
    from sparring.evaluation.assignment import ModelAssignment
    from sparring.evaluation.evaluator import Evaluator
    from sparring.evaluation.models import find_models, parameters_for

    models = find_models(path, arguments.behavior, arguments.checkpoint, seed)
    checkpoints = [each.checkpoint for each in models.values()]
    if arguments.behavior and path.is_dir():
        # The run's other behaviors play too, or the scored one would be alone in the game.
        models = find_models(path, None, "last", seed) | models
    opponents = find_models(other, None, arguments.against_checkpoint, seed + 1) if other else None
    parameters = parameters_for(settings, seed, folder, checkpoints)
    for name in sorted(dict(arguments.parameter).keys() - parameters.keys()) if folder else ():
        message = "The run never set the parameter %r, and a game ignores one that it does not read.%s"
        logger.warning(message, name, did_you_mean(name, parameters))
    check_game(settings)
    assignment = ModelAssignment(models, opponents, arguments.team, arguments.behavior)
    with torch_threads(1), closing(open_games(settings, seed, Timers())) as games:
        games.set_parameters(parameters | dict(arguments.parameter))
        scores = Evaluator(assignment, arguments.episodes, arguments.deterministic).play(games)
    assignment.check_teams()
    for score in () if opponents else scores.values():
        del score["wins"], score["draws"], score["losses"]
    if arguments.json:
        say(json.dumps({"deterministic": arguments.deterministic, "seed": seed, "behaviors": scores}, indent=2))
    else:
        say("\n".join(_describe(label, score, arguments) for label, score in scores.items()))


def _locate(name: str, results_dir: str) -> Path:
    """Returns the path of the run, checkpoint or `.onnx` file that `name` means.

    A run's name comes first, since a folder beside the results may well have the same one.
    """
    path = Path(name).expanduser()
    is_path = path.suffix.lower() in (".onnx", ".pt", ".nn") or (path / "configuration.yaml").is_file()
    return path if is_path and not Path(results_dir, name).is_dir() else find_run(results_dir, name, "sparring eval")


def _settings(folder: Path | None, typed: dict[str, Any]) -> RunSettings:
    config = folder / "configuration.yaml" if folder else None
    # As many games as trained would be too many if they were on a cluster, and their seed was seen in training.
    return load_settings(config, flag_block(as_resumed({"seed": -1, "num_envs": 1} | typed)))


def _parameter(text: str) -> tuple[str, Sampler]:
    name, _, value = text.rpartition("=")
    try:
        if not name.strip() or not name.isascii():
            raise values.BadValue("expected NAME=VALUE, with a name in ASCII.")
        return name.strip(), Constant(value=values.to_float(value))
    except values.BadValue as error:
        raise argparse.ArgumentTypeError(f"{text!r}: {error}") from None


def _describe(label: str, score: dict[str, Any], arguments: argparse.Namespace) -> str:
    interval = " (95% interval {:.3f} to {:.3f})".format(*score["interval_95"]) if score["interval_95"] else ""
    kind = "deterministic" if arguments.deterministic else "sampled"
    lines = [
        f"{label!r}, played by {score['model']}, with {kind} actions",
        f"  Mean return: {score['mean']:.3f}{interval} over {score['episodes']} episodes",
        f"  Lowest {score['min']:.3f}, highest {score['max']:.3f}, mean length {score['mean_length']:.1f} steps",
    ]
    if arguments.against:
        lines.append(f"  Matches: won {score['wins']}, drew {score['draws']}, lost {score['losses']}")
    return "\n".join(lines)
