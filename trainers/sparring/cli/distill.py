"""Teach a smaller or different network what a model does, in that model's game."""

import argparse
import json
import logging
from pathlib import Path
from typing import Any

from sparring.base.errors import SparringError
from sparring.base.terminal import say
from sparring.cli.arguments import add_checkpoint, add_new_run, add_set, add_setting_flags, positive, typed_settings
from sparring.cli.imitate import DEFAULTS
from sparring.cli.playing import MODEL, Setup, add_game_arguments, game_flags, locate, set_up, with_interval
from sparring.settings.flags import flag_block
from sparring.settings.load import load_settings
from sparring.settings.overrides import read_overrides
from sparring.settings.run import RunSettings

logger = logging.getLogger(__name__)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("model", metavar="TEACHER", help=MODEL)
    add_new_run(parser)
    add("--hidden-units", type=positive, metavar="N", help="The student's width. Its memory is at most twice that.")
    add(
        "--num-layers", type=positive, metavar="N", help="Its hidden layers. Whatever is not given is as the teacher's."
    )
    add("--config", metavar="FILE", help="A YAML file to take the student's settings from, in place of the teacher's.")
    add_set(parser)
    add_checkpoint(parser, skills=False)
    add("--steps", type=positive, default=40_000, metavar="N", help="Steps for the teacher to label.")
    add("--episodes", type=positive, default=100, metavar="N", help="Episodes to score the two by.")
    add("--deterministic", action="store_true", help="Teach the most likely actions, and not the teacher's randomness.")
    add("--behavior", metavar="NAME", help="The behavior to teach, if the game has several.")
    add("--json", action="store_true", help="Print the figures as JSON.")
    add_game_arguments(parser)
    add_setting_flags(parser, ["export_engine"], "default: the run's own")


def run(arguments: argparse.Namespace) -> None:
    path = locate(arguments.model, arguments)
    setup = set_up(path, arguments)
    settings = _student_settings(setup, arguments)
    if setup.folder and setup.folder.resolve().is_relative_to(settings.checkpoint_settings.folder.resolve()):
        raise SparringError(f"--run-id {arguments.run_id} is the teacher's own run. Give the student another name.")
    from sparring.onnx.unity.engines import choose_engine
    from sparring.saving.logs import read_status
    from sparring.saving.run_folder import RunFolder
    from sparring.tools.imitation.distill import ROUNDS, gather, teach
    from sparring.tools.imitation.student import new_student
    from sparring.tools.playing.shipping import shipped_model

    lessons = read_status(setup.folder, "lesson_num") if setup.folder else None
    with RunFolder(settings) as folder, setup.games() as games:
        first, table = gather(games, setup.models, arguments.behavior, arguments.episodes, arguments.steps // ROUNDS)
        with new_student(settings, folder, first.played.team, setup.seed, lessons) as student:
            taught = teach(games, setup.models, (first, table), student, arguments.steps, arguments.deterministic)
            student.save()
    if checkpoint := first.played.player.checkpoint:
        engine = choose_engine(settings.checkpoint_settings.export_engine, checkpoint.package_version)
        size = len(shipped_model(checkpoint, setup.folder or folder.path, engine))
    else:
        size = path.stat().st_size if path else 0
    if settings.for_behavior(first.played.team.behavior).self_play:
        logger.warning("Each has played against itself. `sparring tournament` plays them against each other.")
    keys = "model", "mean", "interval_95", "episodes"
    taught = taught._replace(model=str(student.model_path))
    figures = {
        "teacher": {"bytes": size} | first.figures(*keys),
        "student": {"bytes": student.model_path.stat().st_size} | taught.figures(*keys),
    }
    if arguments.json:
        say(json.dumps(figures, indent=2))
        return
    for who, each in figures.items():
        returns = with_interval(each["mean"], each["interval_95"])
        say(f"The {who}, {each['model']}: {each['bytes'] / 1000:,.1f} KB, with a mean return of {returns}")


def _student_settings(setup: Setup, arguments: argparse.Namespace) -> RunSettings:
    """Returns the teacher's settings with the student's network. A teacher with no run gives only its memory's size."""
    name, given = setup.only_behavior(arguments.behavior), read_overrides(arguments.set)
    changes: dict[str, Any] = {"init_path": None, "transfer": None, "network_settings.scrambled_images": []}
    changes |= {
        f"network_settings.{key}": value for key in ("hidden_units", "num_layers") if (value := getattr(arguments, key))
    }
    if any(key.endswith("trainer_type") for key in given):
        changes["hyperparameters"] = None
    memory_size = setup.models[name].model.memory_size
    if memory_size and not arguments.config and (arguments.hidden_units or not setup.folder):
        changes["network_settings.memory.memory_size"] = min(memory_size, 2 * (arguments.hidden_units or memory_size))
    prefix = f"behaviors.{name}." if name in setup.settings.behaviors and not arguments.config else ""
    overrides = {prefix + key: value for key, value in changes.items()} | given
    config = setup.folder / "configuration.yaml" if setup.folder else {"default_settings": DEFAULTS}
    env = setup.settings.env_settings
    flags = {"env_path": env.env_path, "env_args": env.env_args} | game_flags(arguments) | typed_settings(arguments)
    flags |= {"resume": False, "inference": False}
    return load_settings(
        Path(arguments.config).expanduser() if arguments.config else config, flag_block(flags), overrides=overrides
    )
