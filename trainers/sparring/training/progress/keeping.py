"""Sets a model's limit dials by playing it: each as low as keeps its limit, since a higher cost gives up score."""

from collections.abc import Sequence

import numpy as np

from sparring.collect.collector import Frozen, Rollout
from sparring.networks.weighing import SLACK, Weighing
from sparring.saving.checkpoint import Checkpoint
from sparring.stats.endings import WON
from sparring.training.progress.play_off import FEWEST_EPISODES, SURELY, Entrant

_HALVINGS, _CHECKS, _MOST_EPISODES = 5, 3, 1000
FEWEST_IN_ALL = (_HALVINGS + 1) * FEWEST_EPISODES
_AIM = 1.03
"""The count to search for, as a share of the limit. The rest of the slack is for luck."""


class Round(Entrant):
    """The model at one setting of the dials, and the counts of its limited parts."""

    def __init__(self, model: Checkpoint, weighing: Weighing, positions: np.ndarray) -> None:
        self.dials = dict(zip(weighing.limits, positions.tolist(), strict=True))
        super().__init__(model, 1, 0, model.manner, weighing.at_rest | self.dials)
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
    """Bisects all limits' dials at once, in about `budget` steps, and then checks them on fresh episodes.

    A check that fails is tried again with higher costs. The `verdict` is the last one.
    """

    def __init__(self, model: Checkpoint, weighing: Weighing, usual_length: float, budget: float) -> None:
        self.model, self._weighing, self._usual_length = model, weighing, usual_length
        self._steps_of_round = budget / (_HALVINGS + 1)
        self.limits = np.array(list(weighing.limits.values()))
        self._low, self._high = -np.ones(len(self.limits)), np.ones(len(self.limits))
        self.verdict: Round | None = None
        self._rounds = 0
        self._begin_round()

    def observe(self, rollout: Rollout) -> None:
        self._steps += rollout.trial_steps
        now, is_check = self._round, self._rounds > _HALVINGS
        if not now.observe(rollout) or len(now.rows) < FEWEST_EPISODES:
            return
        errors = np.sqrt(np.maximum(now.rows[:, 2:].var(axis=0), np.minimum(self.limits, 1) / 4) / len(now.rows))
        is_clear = not is_check and (np.abs(now.counts - _AIM * self.limits) > SURELY * errors).all()
        if not (is_clear or len(now.rows) >= _MOST_EPISODES or self._steps >= self._steps_of_round):
            return
        positions = np.array(list(now.dials.values()))
        if not is_check:
            is_over = now.counts > _AIM * self.limits
            self._low, self._high = np.where(is_over, positions, self._low), np.where(is_over, self._high, positions)
        elif (can_rise := ~self.is_kept(now) & (positions < 1)).any() and self._rounds < _HALVINGS + _CHECKS:
            self._high = np.minimum(positions + can_rise * 0.15 * 3 ** (self._rounds - _HALVINGS - 1), 1)
        else:
            self.verdict = now
            return
        self._begin_round()

    def is_kept(self, played: Round) -> np.ndarray:
        return played.counts_in(self._usual_length) <= SLACK * self.limits

    def _begin_round(self) -> None:
        positions = (self._low + self._high) / 2 if self._rounds < _HALVINGS else self._high
        self._round = Round(self.model, self._weighing, positions)
        self._rounds, self._steps = self._rounds + 1, 0
        self.trials: Sequence[Frozen] = (self._round.frozen,)
