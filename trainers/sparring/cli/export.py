"""`sparring export`: writes a run's model, and plays it first if it is to be a changed one."""

import logging
from pathlib import Path
from typing import TYPE_CHECKING, get_args

import attrs

from sparring.base.errors import SparringError
from sparring.base.files import safe_name, write_for_user
from sparring.base.stored_run import find_trained_run
from sparring.base.terminal import say
from sparring.cli.arguments import Arguments, Parser, at_most, with_interval
from sparring.onnx.unity.engines import ENGINE_NAMES, choose_engine
from sparring.settings.run import Engine
from sparring.stats.jitter import describe_jitter
from sparring.stats.parts import describe_parts
from sparring_envs import UnityException

if TYPE_CHECKING:
    from sparring.saving.checkpoint import Checkpoint
    from sparring.tools.playing.evaluator import BehaviorScore

logger = logging.getLogger(__name__)

_EPISODES = 50
_CHANGES = "skill", "smooth", "delay"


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
    from sparring.saving.behavior_folder import best_seed, choose_checkpoints
    from sparring.saving.misread_images import assumed_dimming_warning
    from sparring.tools.playing.shipping import dialled, mixed_strategy_warning, restyled, shipped_model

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
    changes = "".join(f"-{key}{value:g}" for key in _CHANGES if (value := getattr(arguments, key)) is not None)
    changes += f"-mistakes{arguments.mistakes:g}" if arguments.mistakes else ""
    weights = arguments.dial_weights()
    if len(weights) < len(arguments.dial):
        raise SparringError("--dial needs a weight, as in --dial water=3.")
    changes += "".join(f"-{safe_name(name)}{weight:g}" for name, weight in weights.items())
    models = []
    for checkpoint in checkpoints:  # All first, so that a refusal leaves nothing half done.
        engine = choose_engine(arguments.engine, checkpoint.package_version)
        if engine == "barracuda1" and (arguments.smooth or arguments.delay):
            raise SparringError(
                f"--smooth and --delay travel in a model's memory, and {ENGINE_NAMES[engine]} has none. Leave them "
                "out, or update the game's ML-Agents package to 2.0 or later."
            )
        dialled(checkpoint, weights)
        bot, report = _rehearsed(checkpoint, folder, engine, arguments) or (None, [])
        if not bot:
            (bot,) = choose_checkpoints(folder, checkpoint.behavior, arguments.chosen_checkpoint())
            bot = _for_engine(restyled(dialled(bot, weights), arguments.smooth, arguments.delay), engine)
            report = _known_score(bot, arguments)
            if changes and bot.weighing and bot.weighing.limits:
                logger.warning("This bot was not played, and may break its limits. Give --episodes to check.")
        models.append((bot, engine, report, shipped_model(bot, folder, engine, outputs, arguments.mistakes)))
    for bot, engine, report, model in models:
        path = output if is_file else output / f"{safe_name(bot.behavior)}-{bot.step}{changes}.onnx"
        write_for_user(path.expanduser(), model)
        say("\n".join([f"Exported {path}: {bot.behavior!r} at step {bot.step}, for {ENGINE_NAMES[engine]}.", *report]))
        for warning in filter(None, (mixed_strategy_warning(bot), assumed_dimming_warning(bot))):
            logger.warning("%s", warning)


def _rehearsed(
    checkpoint: "Checkpoint", folder: Path, engine: Engine, arguments: Arguments
) -> tuple["Checkpoint", list[str]] | None:
    """Returns the bot that was asked for, and how it plays. It gives None if there is no need, or no game."""
    from sparring.tools.playing.export import Rehearsal, warn_of_broken_limits, with_score
    from sparring.tools.playing.setup import set_up
    from sparring.tools.playing.shipping import dialled, restyled

    is_changed = any(getattr(arguments, key) is not None for key in _CHANGES) or arguments.dial
    # Against itself, a bot's return says nothing.
    if not (is_changed or arguments.episodes) or arguments.episodes == 0 or checkpoint.settings["self_play"]:
        return None
    setup = set_up(folder, arguments.game_flags(), dict(arguments.parameter), None, "last", 0)
    if not (arguments.episodes or setup.settings.env_settings.env_path):
        return None
    setup = setup._replace(episodes=arguments.episodes or _EPISODES)
    try:
        with setup.games() as games:
            rehearsal = Rehearsal(setup, games, checkpoint.behavior)
            if arguments.skill is not None:
                checkpoint = rehearsal.of_skill(
                    folder, arguments.skill, arguments.dial_weights(), can_delay=engine != "barracuda1"
                )
            checkpoint = _for_engine(dialled(checkpoint, arguments.dial_weights()), engine)
            bot = restyled(checkpoint, arguments.smooth, arguments.delay)
            played = rehearsal.play(bot, arguments.mistakes)
            report = [f"Its reaction time, in decisions, is {bot.manner.delay:g}."] * bool(bot.manner.delay)
            report.append(f"It {_how_it_played(played)}.")
            if played.rewards:
                report.append(f"Its rewards are {', '.join(describe_parts(played.rewards))}.")
                warn_of_broken_limits(bot, played)
            if bot is not checkpoint:
                before = rehearsal.play(checkpoint, arguments.mistakes)
                gain = played.mean - before.mean
                report.append(f"Unchanged, it {_how_it_played(before)}.")
                report.append(f"So the change {'gains' if gain > 0 else 'costs'} about {abs(gain):.3f}.")
            return with_score(bot, played), report
    except (SparringError, UnityException) as error:
        if arguments.episodes or "env_path" in arguments.typed_settings():
            raise
        logger.warning("The bot could not be played. %s", error)
        return None


def _for_engine(checkpoint: "Checkpoint", engine: Engine) -> "Checkpoint":
    from sparring.onnx.unity.model import manner_for

    if (manner := manner_for(engine, checkpoint.manner)) == checkpoint.manner:
        return checkpoint
    if not any(checkpoint.settings["network_settings"][key] for key in ("traces", "memory")):  # Those are refused.
        logger.warning("%s has no memory, so this model plays as it was trained, and not calmly.", ENGINE_NAMES[engine])
    return attrs.evolve(checkpoint, manner=manner, manner_score=None)


def _how_it_played(score: "BehaviorScore") -> str:
    jitter = describe_jitter(score.reversals, score.changed_choices)
    return f"scores {with_interval(score.mean, score.interval_95)} over {score.episodes} episodes, and {jitter}"


def _known_score(bot: "Checkpoint", arguments: Arguments) -> list[str]:
    if bot.earned:
        without = ", without the mistakes" if arguments.mistakes else ""
        return [f"Its score is {bot.earned.value:.3f} ({bot.earned.measure}){without}."]
    if bot.score and not arguments.dial:
        return [f"It was not played. Around that step, training had {bot.score_value:.3f} ({bot.measure})."]
    return []
