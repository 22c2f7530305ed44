"""Teaches a new network a trained policy by DAgger (Ross et al., 2011): the teacher labels what the student reaches."""

import logging
import math
from collections.abc import Mapping
from typing import Any, NamedTuple

from sparring.base.experience import Table, join_tables
from sparring.collect.env_manager import TeamInfo
from sparring.games.episodes import Episode
from sparring.games.interface import Games
from sparring.tools.imitation.student import Student
from sparring.tools.playing.assignment import ModelAssignment
from sparring.tools.playing.evaluator import Evaluator
from sparring.tools.playing.models import LoadedModel
from sparring.tools.playing.relabel import relabel

logger = logging.getLogger(__name__)

ROUNDS = 5


class Played(NamedTuple):
    """Holds a behavior's figures, the first of its episodes as a table, its team, and who played it."""

    figures: dict[str, Any]
    table: Table
    team: TeamInfo
    player: LoadedModel


def play(games: Games, models: Mapping[str, LoadedModel], behavior: str | None, episodes: int, steps: int) -> Played:
    """Plays `episodes` of one behavior from their start, and keeps them until they have `steps` steps."""
    tables: list[Table] = []
    room = steps

    def keep(episode: Episode) -> None:
        nonlocal room
        if room > 0 or len(tables) < 2:
            tables.append(episode.table())
            room -= len(episode.rewards)

    games.reset()
    assignment = ModelAssignment(models, None, None, behavior, only_one=True)
    ((label, figures),) = Evaluator(assignment, episodes, False, keep).play(games).items()
    return Played(figures, join_tables(tables), *assignment.scored[label])


def distill(
    games: Games, models: Mapping[str, LoadedModel], first: Played, student: Student, steps: int, deterministic: bool
) -> dict[str, Any]:
    """Teaches `student` in rounds that gather `steps` in all, and returns its figures.

    `first` is the teacher's own play. Of the `models`, the others go on playing the game's other behaviors.
    """
    behavior, teacher = first.team.behavior, first.player
    others = {name: each for name, each in models.items() if each is not teacher}
    played, tables = first, []
    for number in range(1, ROUNDS + 1):
        tables.append(played.table | relabel(teacher.model, played.table, deterministic))
        outcome = student.learn(join_tables(tables))
        last = number == ROUNDS
        episodes = first.figures["episodes"] if last else math.ceil(steps / ROUNDS / played.figures["mean_length"])
        played = play(games, {behavior: student.model()} | others, behavior, episodes, 0 if last else steps // ROUNDS)
        logger.info(
            "Round %d of %d: the student's return is %.3f, and %s.", number, ROUNDS, played.figures["mean"], outcome
        )
    return played.figures
