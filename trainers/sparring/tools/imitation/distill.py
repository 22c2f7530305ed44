"""Teaches a new network a trained policy by DAgger (Ross et al., 2011): the teacher labels what the student reaches."""

import logging
import math
from collections.abc import Mapping

from sparring.base.experience import Table, join_tables
from sparring.collect.env_manager import TeamInfo
from sparring.games.episodes import Episode
from sparring.games.interface import Games
from sparring.tools.imitation.student import Student
from sparring.tools.playing.evaluator import BehaviorScore
from sparring.tools.playing.models import LoadedModel
from sparring.tools.playing.play import play
from sparring.tools.playing.relabel import relabel

logger = logging.getLogger(__name__)

ROUNDS = 5


def gather(
    games: Games, models: Mapping[str, LoadedModel], behavior: str | None, episodes: int, steps: int
) -> tuple[BehaviorScore, Table]:
    """Plays `episodes` of one behavior from their start. Returns their score, and as many as have `steps` steps."""
    tables: list[Table] = []
    room = steps

    def keep(episode: Episode, team: TeamInfo) -> None:
        nonlocal room
        if room > 0 or len(tables) < 2:
            tables.append(episode.table())
            room -= len(episode.rewards)

    games.reset()
    (score,) = play(games, models, episodes, behavior=behavior, keep=keep).values()
    return score, join_tables(tables)


def teach(
    games: Games,
    models: Mapping[str, LoadedModel],
    first: tuple[BehaviorScore, Table],
    student: Student,
    steps: int,
    deterministic: bool,
) -> BehaviorScore:
    """Teaches `student` in rounds that gather `steps` in all, and returns its score.

    `first` is the teacher's own play. Of the `models`, the others go on playing the game's other behaviors.
    """
    score, table = first
    behavior = score.played.team.behavior
    teacher = score.played.player
    others = {name: each for name, each in models.items() if each is not teacher}
    tables = []
    for number in range(1, ROUNDS + 1):
        tables.append(table | relabel(teacher.model, table, deterministic))
        outcome = student.learn(join_tables(tables))
        last = number == ROUNDS
        episodes = first[0].episodes if last else math.ceil(steps / ROUNDS / score.mean_length)
        players = {behavior: student.model()} | others
        score, table = gather(games, players, behavior, episodes, 0 if last else steps // ROUNDS)
        logger.info("Round %d of %d: the student's return is %.3f, and %s.", number, ROUNDS, score.mean, outcome)
    return score
