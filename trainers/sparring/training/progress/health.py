"""Warns, once for each sign, when a behavior's learning goes wrong. It works with any algorithm."""

import logging
import math
import statistics
from collections import deque

import numpy as np

from sparring.base.experience import TrajectoryBatch, step_rows
from sparring.base.terminal import SayOnce
from sparring.settings.behavior import BehaviorSettings
from sparring.stats.window import Entry
from sparring_envs import ActionSpec

logger = logging.getLogger(__name__)

STEPS_BETWEEN_CHECKS = 10_000
FAR_BEYOND = 10
"""A value estimate is too large at this many times the largest return."""
_EPISODES = 30
_VALUE_TAGS = ("Policy/Extrinsic Value Estimate", "Policy/Extrinsic Value")


class LearningHealth:
    """Watches for a value estimate that runs away, and for entropy that collapses while the reward stays flat."""

    def __init__(self, name: str, actions: ActionSpec, settings: BehaviorSettings) -> None:
        self._name = name
        self._settings = settings
        self._signal = settings.reward_signals.get("extrinsic")
        # The entropy lost in a collapse: nine tenths of the choices', and all but a seventh of a continuous deviation.
        self._collapse = 0.9 * sum(map(math.log, actions.discrete_branches))
        if actions.continuous_size:
            self._collapse += 2
        self._only_discrete = not actions.continuous_size
        self._largest_return = 0.0
        self._value = 0.0
        self.entropy: float | None = None
        """Its mean over the steps between the last two checks."""
        self._checks_beyond = 0
        self._said = SayOnce(logger.warning)
        self.start_afresh()

    def start_afresh(self) -> None:
        """Forgets the first entropy and returns, as when a new lesson begins."""
        self._first_entropy: float | None = None
        self._first_returns: list[float] = []
        self._latest_returns: deque[float] = deque(maxlen=_EPISODES)
        self._steps = 0
        self._entropy_total = 0.0

    def observe_metrics(self, metrics: list[Entry]) -> None:
        for tag, values, _ in metrics:
            if tag in _VALUE_TAGS and len(values):
                self._value = float(values.mean())

    def observe(self, batch: TrajectoryBatch) -> None:
        """Takes new trajectories, and checks both signs when it is time."""
        table = batch.table
        entropy = table["entropy"][step_rows(table)]
        if self._first_entropy is None:
            self._first_entropy = float(entropy.mean())
        self._entropy_total += float(entropy.sum())
        self._steps += batch.steps
        returns = batch.episodes.returns.tolist() if batch.episodes else []
        room = _EPISODES - len(self._first_returns)
        self._first_returns += returns[:room]
        self._latest_returns.extend(returns[room:])
        if self._signal:
            largest = max([_largest_return(batch, self._signal.gamma), *map(abs, returns)])
            self._largest_return = max(self._largest_return, largest * abs(self._signal.strength))
        if self._steps >= STEPS_BETWEEN_CHECKS:
            self._check_value()
            self.entropy = self._entropy_total / self._steps
            self._check_entropy(self._first_entropy, self.entropy)
            self._steps = 0
            self._entropy_total = 0.0

    def _check_value(self) -> None:
        beyond = abs(self._value) > FAR_BEYOND * self._largest_return > 0
        self._checks_beyond = self._checks_beyond + 1 if beyond else 0
        if self._checks_beyond >= 3:  # A young critic's first estimates mean nothing.
            numbers = self._settings.hyperparameters
            fix = "Lower learning_rate or gamma" + (f", or {numbers.exploration_key}" if numbers.soft_values else "")
            self._warn(
                "value",
                f"its value estimate is {self._value:.3g}, but no return has been beyond {self._largest_return:.3g}, "
                f"so the critic is not learning the reward. {fix}. If the rewards are tiny, scale them up.",
            )

    def _check_entropy(self, first: float, now: float) -> None:
        # With action masks there is less to lose. A policy that begins nearly certain has nothing left to collapse.
        collapse = min(self._collapse, max(0.9 * first, 0.3)) if self._only_discrete else self._collapse
        # Under self-play the reward is flat by design.
        if first - now <= collapse or len(self._latest_returns) < _EPISODES or self._settings.self_play:
            return
        early, late = self._first_returns, self._latest_returns
        error = math.sqrt((statistics.variance(early) + statistics.variance(late)) / _EPISODES)
        if statistics.fmean(late) - statistics.fmean(early) <= error:
            self._warn(
                "entropy",
                f"its entropy has fallen from {first:.2f} to {now:.2f} while its reward has not risen, so it has "
                f"stopped exploring before it has learned. {self._settings.hyperparameters.exploration_advice()}.",
            )

    def _warn(self, sign: str, message: str) -> None:
        self._said(sign, f"Behavior {self._name!r}: {message}")


def _largest_return(batch: TrajectoryBatch, gamma: float) -> float:
    """Bounds the size of the trajectories' returns. One that has not ended is taken to go on earning as it did."""
    table = batch.table
    starts = np.flatnonzero(table["position"] == 0)
    lengths = table["remaining"][starts]
    totals = np.abs(np.add.reduceat(table["reward"] + table["group_reward"] + table.get("mates_reward", 0), starts))
    going_on = totals / lengths / max(1 - gamma, 1e-6) * ~table["done"][starts + lengths - 1]
    return float(np.maximum(totals, going_on).max())
