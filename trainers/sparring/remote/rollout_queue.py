"""Gathers a worker's rollouts until the learner fetches them."""

import logging
from collections import Counter, defaultdict
from collections.abc import Sequence

from sparring.base.experience import TrajectoryBatch, join_episodes, join_tables, without_copies
from sparring.collect.collector import Rollout
from sparring.collect.env_manager import StepResult
from sparring_envs.side_channels.standard import EnvironmentStats


class RolloutQueue(logging.Handler):
    """Holds a worker's rollouts and statistics until the next reply. It is also where the worker's log lines go."""

    def __init__(self, games: Sequence[int], games_in_run: int) -> None:
        super().__init__()
        self._first_game, self._games = games[0], len(games)
        self._games_in_run = games_in_run
        self._rollouts: dict[str, list[Rollout]] = defaultdict(list)
        self._stats: list[tuple[int, EnvironmentStats]] = []
        self._stale = False
        self._lines: list[tuple[int, str]] = []
        self.steps: Counter[str] = Counter()
        """The steps in the queued trajectories, and those of policies on trial, by behavior."""

    def emit(self, record: logging.LogRecord) -> None:
        self._lines.append((record.levelno, record.getMessage()))

    def add(self, result: StepResult) -> None:
        self._stats += result.stats
        self._stale |= result.stale
        for name, rollout in result.rollouts.items():
            self._rollouts[name].append(rollout)
            self.steps[name] += rollout.trial_steps + (rollout.batch.steps if rollout.batch else 0)

    def take_lines(self) -> list[tuple[int, str]]:
        lines, self._lines = self._lines, []
        return lines

    def take(self) -> StepResult:
        """Empties the queue, and returns one joined rollout for each behavior, with the statistics."""
        result = StepResult({name: self._join(each) for name, each in self._rollouts.items()}, self._stats, self._stale)
        self._stale = False
        self._rollouts = defaultdict(list)
        self._stats = []
        self.steps = Counter()
        return result

    def _join(self, rollouts: Sequence[Rollout]) -> Rollout:
        batches = [each.batch for each in rollouts if each.batch]
        return Rollout(
            batch=self._join_batches(batches) if batches else None,
            opponent_steps=sum(each.opponent_steps for each in rollouts),
            trial_steps=sum(each.trial_steps for each in rollouts),
            dropped=sum(each.dropped for each in rollouts),
            decisions=sum(each.decisions for each in rollouts),
            ended=join_episodes([each.ended for each in rollouts if each.ended]),
            settled=join_episodes([each.settled for each in rollouts if each.settled]),
            agents=rollouts[-1].agents * self._games_in_run // self._games,
            teams=frozenset().union(*(each.teams for each in rollouts)),
        )

    def _join_batches(self, batches: Sequence[TrajectoryBatch]) -> TrajectoryBatch:
        table = join_tables([each.table for each in batches])
        if "serial" in table:
            table = without_copies(table)
        # The learner carries memories and totals by slot, so no two workers may use the same numbers.
        table["slot"] = table["slot"] * self._games_in_run + self._first_game
        episodes = join_episodes([each.episodes for each in batches if each.episodes])
        return TrajectoryBatch(table, sum(each.steps for each in batches), episodes)
