"""`sparring export`: writes a run's model, and plays it first if it is to be a changed one."""

import logging
from pathlib import Path
from typing import TYPE_CHECKING, get_args

from sparring.base.errors import SparringError
from sparring.base.files import safe_name, write_for_user
from sparring.base.stored_run import find_trained_run
from sparring.base.terminal import say
from sparring.cli.arguments import Arguments, Parser, at_most
from sparring.onnx.unity.engines import ENGINE_NAMES, choose_engine
from sparring.settings.run import Engine
from sparring_envs import UnityException

if TYPE_CHECKING:
    from sparring.tools.playing.export import Bot, BotMaker

logger = logging.getLogger(__name__)

_EPISODES = 50


def add_export(parser: Parser) -> None:
    add = parser.add_argument
    add("run_id", metavar="RUN_ID", help="The run's name.")
    parser.add_checkpoint()
    text = "Trade score for steadiness, from 0 for the bot as it was trained to 0.95. Try 0.5."
    add("--smooth", type=at_most(0.95, float), metavar="X", help=text)
    add("--delay", type=at_most(100, int), metavar="N", help="A reaction time, in decisions.")
    parser.add_dial()
    text = (
        f"Episodes to score it by. Default: {_EPISODES} for a changed bot, if the run has a build. With 0, no game is "
        "started. Any other number plays in the Editor too."
    )
    add("--episodes", type=at_most(10**6, int), metavar="N", help=text)
    text = (
        "More outputs, with commas between: `value`, the return that it expects, and `probabilities`, of its choices."
    )
    add("--with", dest="outputs", default="", metavar="OUTPUTS", help=text)
    add("--behavior", metavar="NAME", help="Only this behavior.")
    engines = "`auto` follows the package that the run trained with."
    add("--engine", "--export-engine", default="auto", type=str.lower, choices=get_args(Engine), help=engines)
    add("--output", default=".", metavar="PATH", help="An .onnx file, or a folder for `<Behavior>-<step>.onnx`.")
    parser.add_game_arguments()


def run_export(arguments: Arguments) -> None:
    """Write the model of a run's checkpoint. A weaker, smoother or slower one is played too, if its game is at hand."""
    folder = find_trained_run(arguments.results_dir, arguments.run_id, "sparring export")
    weights = arguments.dial_weights()
    if len(weights) < len(arguments.dial):
        raise SparringError("--dial needs a weight, as in --dial water=3.")
    from sparring.saving.choose import best_seed, choose_checkpoints
    from sparring.saving.misread_images import assumed_dimming_warning
    from sparring.tools.playing.export import BotMaker, Changes
    from sparring.tools.playing.shipping import mixed_strategy_warning, shipped_model

    folder = best_seed(folder)
    output = Path(arguments.output)
    is_file = output.suffix.lower() == ".onnx"
    checkpoints = choose_checkpoints(folder, arguments.behavior, arguments.checkpoint)
    if is_file and len(checkpoints) > 1:
        names = [each.behavior for each in checkpoints]
        raise SparringError(
            f"The run has the behaviors {names}. Choose one with --behavior, or give --output a folder."
        )
    outputs = arguments.outputs.lower().replace(",", " ").split()
    changes = Changes(arguments.skill, arguments.smooth, arguments.delay, arguments.mistakes, weights)
    models = []
    for checkpoint in checkpoints:  # All first, so that a refusal leaves nothing half done.
        engine = choose_engine(arguments.engine, checkpoint.package_version)
        maker = BotMaker(checkpoint, folder, engine, changes)
        # Against itself, a bot's return says nothing.
        played = None if checkpoint.settings["self_play"] else _played(maker, arguments)
        bot, report = played or maker.unplayed()
        models.append((bot, engine, report, shipped_model(bot, folder, engine, outputs, changes.mistakes)))
    for bot, engine, report, model in models:
        path = output if is_file else output / f"{safe_name(bot.behavior)}-{bot.step}{changes.suffix}.onnx"
        write_for_user(path.expanduser(), model)
        dials = "".join(f", with {name} at {weight:g}" for name, weight in weights.items())
        heading = f"Exported {path}: {bot.behavior!r} at step {bot.step}{dials}, for {ENGINE_NAMES[engine]}."
        say("\n".join([heading, *report]))
        for warning in filter(None, (mixed_strategy_warning(bot), assumed_dimming_warning(bot))):
            logger.warning("%s", warning)


def _played(maker: "BotMaker", arguments: Arguments) -> "Bot | None":
    """Makes the bot in its game, or returns None if there is no need or no game.

    A game that fails is an error only if the user has asked for it.
    """
    from sparring.tools.playing.setup import set_up

    if arguments.episodes == 0 or not (arguments.episodes or maker.changes.suffix):
        return None
    setup = set_up(maker.run, arguments.game_flags(), dict(arguments.parameter), None, None, 0)
    if not (arguments.episodes or setup.settings.env_settings.env_path):
        return None
    try:
        return maker.played(setup._replace(episodes=arguments.episodes or _EPISODES))
    except (SparringError, UnityException) as error:
        if arguments.episodes or "env_path" in arguments.typed_settings():
            raise
        logger.warning("The bot could not be played. %s", error)
        return None
