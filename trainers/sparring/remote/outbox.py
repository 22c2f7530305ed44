"""Gathers an actor's turns until the learner fetches them."""

import logging
from collections import Counter, defaultdict
from collections.abc import Sequence

import numpy as np

from sparring.collect.collector import Harvest
from sparring.collect.env_manager import Turn
from sparring.experience import Batch, Episodes, join_tables
from sparring_envs.side_channels.standard import EnvironmentStats


class Outbox(logging.Handler):
    """It is also where the actor's log lines go."""

    def __init__(self, first_game: int, games_in_run: int) -> None:
        super().__init__()
        self._first_game, self._games_in_run = first_game, games_in_run
        self._harvests: dict[str, list[Harvest]] = defaultdict(list)
        self._stats: list[tuple[int, EnvironmentStats]] = []
        self._lines: list[tuple[int, str]] = []
        self.steps: Counter[str] = Counter()
        """By behavior, in closed trajectories."""

    def emit(self, record: logging.LogRecord) -> None:
        self._lines.append((record.levelno, record.getMessage()))

    def add(self, turn: Turn) -> None:
        self._stats += turn.stats
        for name, harvest in turn.harvests.items():
            self._harvests[name].append(harvest)
            self.steps[name] += harvest.batch.steps if harvest.batch else 0

    def take_lines(self) -> list[tuple[int, str]]:
        lines, self._lines = self._lines, []
        return lines

    def take_turn(self) -> Turn:
        turn = Turn({name: self._join(each) for name, each in self._harvests.items()}, self._stats)
        self._harvests, self._stats, self.steps = defaultdict(list), [], Counter()
        return turn

    def _join(self, harvests: Sequence[Harvest]) -> Harvest:
        counts = [sum(column) for column in zip(*(each[1:] for each in harvests), strict=True)]
        if not (batches := [each.batch for each in harvests if each.batch]):
            return Harvest(None, *counts)
        table = join_tables([each.table for each in batches])
        # The learner carries memories and totals by slot, so no two actors may use the same numbers.
        table["slot"] = table["slot"] * self._games_in_run + self._first_game
        ended = [each.episodes for each in batches if each.episodes]
        episodes = Episodes(*map(np.concatenate, zip(*ended, strict=True))) if ended else None
        return Harvest(Batch(table, sum(each.steps for each in batches), episodes), *counts)
