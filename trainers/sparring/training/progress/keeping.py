"""Sets a model's limit dials by playing it: each as low as keeps its limit, since a higher cost gives up score."""

from collections.abc import Sequence

import numpy as np

from sparring.collect.collector import Frozen, Rollout
from sparring.learning.rewards.limits import SLACK
from sparring.networks.weighing import Weighing
from sparring.saving.checkpoint import Checkpoint
from sparring.stats.endings import WON
from sparring.training.progress.play_off import FEWEST_EPISODES, SURELY, Entrant

_ROUNDS, _MOST_EPISODES = 6, 1000
_AIM = 1.05
"""The count to search for, as a share of the limit. The rest of the slack is for luck."""


class Round(Entrant):
    """The model at one setting of the dials, and the counts of its limited parts."""

    def __init__(self, model: Checkpoint, weighing: Weighing, positions: np.ndarray, horizon: int) -> None:
        self.dials = dict(zip(weighing.limits, positions.tolist(), strict=True))
        super().__init__(model, 1, horizon, model.manner, dict.fromkeys(weighing.ranges, 0.0) | self.dials)
        self._places = [weighing.names.index(name) for name in weighing.limits]
        self.rows = np.zeros((0, 2 + len(self._places)))
        """Each episode's length, whether it was won, and its counts."""

    def observe(self, rollout: Rollout) -> bool:
        if episodes := rollout.played_by(self.frozen.number):
            news = np.column_stack((episodes.length, episodes.ending == WON, episodes.parts[:, 1, self._places]))
            self.rows = np.vstack((self.rows, news))
        return super().observe(rollout)

    @property
    def counts(self) -> np.ndarray:
        return self.rows[:, 2:].mean(axis=0)

    def counts_in(self, usual_length: float) -> np.ndarray:
        """Returns the counts as if the episodes had lasted so long, unless they are short because they are won."""
        length, won = self.rows[:, :2].mean(axis=0)
        return self.counts * (1 if won > 0.5 else max(usual_length / SLACK / length, 1))


class Keeping:
    """Bisects all limits' dials at once, in about `budget` steps. The `verdict` is the round to ship."""

    def __init__(self, model: Checkpoint, weighing: Weighing, usual_length: float, budget: float, horizon: int) -> None:
        self.model, self._weighing, self._usual_length = model, weighing, usual_length
        self._budget, self._horizon = budget, horizon
        self.limits = np.array(list(weighing.limits.values()))
        self._ends = np.array([-1.0, 1.0])[:, None].repeat(len(self.limits), 1)
        self._rounds: list[Round] = []
        self.verdict: Round | None = None
        self._steps = 0
        self._begin_round(self._ends.mean(axis=0))

    def observe(self, rollout: Rollout) -> None:
        self._steps += rollout.trial_steps
        now = self._rounds[-1]
        if not now.observe(rollout) or len(now.rows) < FEWEST_EPISODES:
            return
        errors = np.sqrt(np.maximum(now.rows[:, 2:].var(axis=0), np.minimum(self.limits, 1) / 4) / len(now.rows))
        is_clear = (np.abs(now.counts - _AIM * self.limits) > SURELY * errors).all()
        if not (
            is_clear or len(now.rows) >= _MOST_EPISODES or self._steps * _ROUNDS >= self._budget * len(self._rounds)
        ):
            return
        is_over = now.counts > _AIM * self.limits
        self._ends[1 - is_over, np.arange(len(is_over))] = list(now.dials.values())
        if len(self._rounds) < _ROUNDS:
            self._begin_round(self._ends.mean(axis=0))
        else:
            self.verdict = max(self._rounds, key=self._merit)

    def is_kept(self, played: Round) -> np.ndarray:
        return played.counts_in(self._usual_length) <= SLACK * self.limits

    def _merit(self, played: Round) -> tuple[float, float]:
        """Ranks the rounds by the limits that they keep, and then by their return."""
        counts = played.counts_in(self._usual_length)
        return (counts <= _AIM * self.limits).sum() + self.is_kept(played).sum(), played.estimate.mean

    def _begin_round(self, positions: np.ndarray) -> None:
        self._rounds.append(Round(self.model, self._weighing, positions, self._horizon))
        self.trials: Sequence[Frozen] = (self._rounds[-1].frozen,)
