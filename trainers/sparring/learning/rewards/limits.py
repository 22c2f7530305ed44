"""Limits on a reward's parts, kept by a cost for each decision in which the part is not 0: a Lagrange multiplier.

The cost rises while the limit is broken, and falls while there is room. Episodes are played, and rows replayed, at
costs around it, so that the policy can be set to the right one afterwards.

An episode that ends without a win, and sooner than those of the best play so far, is charged for the decisions that it
did not play, as that play would have made them. So ending early saves nothing.
"""

import numpy as np

from sparring.base.experience import Episodes, Table
from sparring.base.state import Stateful
from sparring.networks.weighing import SLACK, Weighing
from sparring.stats.endings import TIMED_OUT

SPREAD = 4.0
"""The factor on the cost at each end of its dial."""
_LEAST, _FIRST, _MOST = 0.01, 0.1, 8.0
"""What an average episode may cost, in largest returns."""
_STEPS_PER_E, _MOST_PER_ROUND = 2000, 0.3
"""The cost's logarithm rises by 1 in the first's steps, but by at most the second while each agent plays an episode."""
_PATIENT_STEPS = 12_000
"""The most that it may cost grows with the square of the steps, in this unit. A beginner breaks every limit, and a
high cost would only keep it from learning the game."""
_REMEMBERED = 50
"""The episodes over which means are taken."""


class Limits(Stateful):
    """Steers the cost of each limit. All arrays are by named part, and those without a limit cost nothing."""

    saved = ("_log_costs", "_means", "_best", "_episodes", "_steps")

    def __init__(self, weighing: Weighing) -> None:
        self._is_limited = np.array([name in weighing.limits for name in weighing.names[:-1]])
        self._limits = weighing.positions(weighing.limits)
        self._log_costs = np.full(len(self._limits), -np.inf)
        self._means = np.zeros(3 + len(self._limits))
        """A recent episode's return, its length, whether it timed out, and its counts."""
        self._best = np.array([-np.inf, 0, 0, *0 * self._limits])
        """The same, when the return was highest."""
        self._episodes = self._steps = 0

    @property
    def counts(self) -> np.ndarray:
        return self._means[3:]

    @property
    def usual_length(self) -> float:
        """Returns how long the episodes of the best play so far have lasted."""
        return float(self._best[1])

    @property
    def is_moving(self) -> bool:
        """Returns whether a limit is broken, and its cost can still rise."""
        can_rise = self._log_costs < self._log_of(_MOST) - 0.5
        return bool((self._is_limited & (self.counts > SLACK * self._limits) & can_rise).any())

    def forget_best(self) -> None:
        self._best = np.append(-np.inf, self._best[1:])

    def costs(self, positions: np.ndarray) -> np.ndarray:
        """Returns what one decision costs at `positions` (..., named parts), as a share of the largest return."""
        return np.exp(self._log_costs) * SPREAD**positions * self._is_limited

    def observe(self, episodes: Episodes, agents: int) -> None:
        counts = episodes.parts[:, 1, :-1]
        self._episodes, self._steps = self._episodes + len(counts), self._steps + int(episodes.length.sum())
        news = np.column_stack((episodes.returns, episodes.length, episodes.ending == TIMED_OUT, counts)).mean(axis=0)
        self._means = self._means + (news - self._means) * min(len(counts) / min(self._episodes, _REMEMBERED), 1)
        if self._episodes <= _REMEMBERED or self._means[0] >= self._best[0]:
            self._best = self._means
        is_steered = self._is_limited & np.isfinite(self._log_costs)
        self._log_costs = np.where(is_steered, self._log_costs, self._log_of(_FIRST))
        rate = min(self._means[1] / _STEPS_PER_E, _MOST_PER_ROUND / agents)
        excess = (counts - self._limits).sum(axis=0) / np.maximum(np.maximum(self.counts, self._limits), 1e-3)
        most = min(_FIRST * (1 + self._steps / _PATIENT_STEPS) ** 2, _MOST)
        self._log_costs = np.clip(self._log_costs + rate * excess, self._log_of(_LEAST), self._log_of(most))

    def charges(self, table: Table, rows: np.ndarray, positions: np.ndarray, gamma: float) -> np.ndarray:
        """Returns what the limits take from some rows' rewards, as a share of the largest return."""
        is_unwon = table["done"][rows] & ~table["won"][rows]
        _, length, times_out, *counts = self._best
        # To the critic, an episode that times out goes on for as far as it looks ahead.
        ahead = times_out / max(1 - gamma, 1e-3) + (1 - times_out) * np.maximum(length - table["age"][rows], 0)
        unplayed = is_unwon * ahead / max(length, 1)
        return ((table["parts"][rows, 1, :-1] + unplayed[:, None] * counts) * self.costs(positions)).sum(axis=1)

    def _log_of(self, share: float) -> np.ndarray:
        """Returns the logarithms of the costs at which an average episode pays this share of the largest return."""
        return np.log(share / np.maximum(self.counts, 1))
