"""Teaches a new network a trained policy by DAgger (Ross et al., 2011): the teacher labels what the student reaches."""

import logging
import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from sparring.base.errors import SparringError
from sparring.base.experience import Table, join_tables
from sparring.base.stored_run import CONFIGURATION
from sparring.collect.env_manager import TeamInfo
from sparring.games.interface import Games
from sparring.onnx.unity.engines import choose_engine
from sparring.saving.logs import read_status
from sparring.saving.run_folder import RunFolder
from sparring.settings.flags import flag_block
from sparring.settings.load import load_settings
from sparring.settings.run import RunSettings
from sparring.stats.endings import Outcome
from sparring.tools.imitation.imitate import DEFAULTS
from sparring.tools.imitation.student import Student, new_student
from sparring.tools.playing.evaluator import BehaviorScore
from sparring.tools.playing.models import LoadedModel, as_trained
from sparring.tools.playing.play import play
from sparring.tools.playing.relabel import relabel
from sparring.tools.playing.setup import Setup
from sparring.tools.playing.shipping import shipped_model

logger = logging.getLogger(__name__)

ROUNDS = 5


def gather(
    games: Games, models: Mapping[str, LoadedModel], behavior: str | None, episodes: int, steps: int
) -> tuple[BehaviorScore, Table]:
    """Plays `episodes` of one behavior from their start. Returns their score, and enough of them to fill `steps`."""
    tables: list[Table] = []
    room = steps

    def keep(episode: Table, outcome: Outcome, team: TeamInfo) -> None:
        nonlocal room
        if room > 0 or len(tables) < 2:
            tables.append(episode)
            room -= outcome.length

    games.reset()
    (score,) = play(games, models, episodes, behavior=behavior, keep=keep).values()
    return score, join_tables(tables)


def teach(
    games: Games, setup: Setup, first: BehaviorScore, table: Table, student: Student, steps: int
) -> BehaviorScore:
    """Teaches `student` in rounds that gather `steps` in all, and returns its score.

    `first` and `table` are the teacher's own play. The setup's other models go on playing the game's other behaviors.
    """
    score = first
    behavior = score.played.team.behavior
    teacher = score.played.player
    others = {name: each for name, each in setup.models.items() if each is not teacher}
    policy = as_trained(teacher, score.played.team, setup.seed)
    if teacher.checkpoint:
        student.take_manner(teacher.checkpoint.manner)
    tables = []
    for number in range(1, ROUNDS + 1):
        tables.append(table | relabel(policy, table, setup.deterministic))
        outcome = student.learn(join_tables(tables))
        last = number == ROUNDS
        episodes = first.episodes if last else math.ceil(steps / ROUNDS / score.mean_length)
        players = {behavior: student.model()} | others
        score, table = gather(games, players, behavior, episodes, 0 if last else steps // ROUNDS)
        logger.info("Round %d of %d: the student's return is %.3f, and %s.", number, ROUNDS, score.mean, outcome)
    return score


def student_settings(
    setup: Setup, config: Path | None, network: Mapping[str, int], given: dict[str, Any], flags: dict[str, Any]
) -> RunSettings:
    """Returns the teacher's settings, or those in `config`, with the student's `network`, overrides and flags.

    A teacher with no run gives only its memory's size.
    """
    name = setup.only_behavior()
    changes: dict[str, Any] = {"init_path": None, "transfer": None, "rewards": None}
    changes |= {"network_settings.scrambled_images": [], "network_settings.dimmed_images": []}
    changes |= {f"network_settings.{key}": value for key, value in network.items()}
    if any(key.endswith("trainer_type") for key in given):
        changes |= {"hyperparameters": None, "network_settings.traces": None}
    teacher = setup.models[name]
    memory_size = teacher.model.memory_size + teacher.model.memory_size % 2
    if teacher.checkpoint:
        memory_size = (teacher.checkpoint.settings["network_settings"]["memory"] or {}).get("memory_size", 0)
    if memory_size and not config and ("hidden_units" in network or not setup.folder):
        changes["network_settings.memory.memory_size"] = min(memory_size, 2 * network.get("hidden_units", memory_size))
    prefix = f"behaviors.{name}." if name in setup.settings.behaviors and not config else ""
    overrides = {prefix + key: value for key, value in changes.items()} | given
    own = setup.folder / CONFIGURATION if setup.folder else {"default_settings": DEFAULTS}
    env = setup.settings.env_settings
    flags = {"env_path": env.env_path, "env_args": env.env_args} | flags | {"resume": False, "inference": False}
    return load_settings(config or own, flag_block(flags), overrides=overrides)


def distill(setup: Setup, path: Path | None, settings: RunSettings, steps: int) -> dict[str, dict[str, Any]]:
    """Makes a run with `settings` that is taught by the model at `path`. Returns the figures of both."""
    start = settings.checkpoint_settings
    if setup.folder and setup.folder.resolve().is_relative_to(start.folder.resolve()):
        raise SparringError(f"--run-id {start.run_id} is the teacher's own run. Give the student another name.")
    lessons = read_status(setup.folder, "lesson_num") if setup.folder else None
    with RunFolder(settings) as folder, setup.games() as games:
        first, table = gather(games, setup.models, setup.behavior, setup.episodes, steps // ROUNDS)
        with new_student(settings, folder, first.played.team, setup.seed, lessons) as student:
            taught = teach(games, setup, first, table, student, steps)
            student.save()
    if checkpoint := first.played.player.checkpoint:
        engine = choose_engine(start.export_engine, checkpoint.package_version)
        size = len(shipped_model(checkpoint, setup.folder or folder.path, engine))
    else:
        size = path.stat().st_size if path else 0
    if settings.for_behavior(first.played.team.behavior).self_play or (checkpoint and checkpoint.settings["self_play"]):
        logger.warning("Each has played against itself. `sparring tournament` plays them against each other.")
    keys = "model", "mean", "interval_95", "episodes"
    taught = taught._replace(model=str(student.model_path))
    return {
        "teacher": {"bytes": size} | first.figures(*keys),
        "student": {"bytes": student.model_path.stat().st_size} | taught.figures(*keys),
    }
