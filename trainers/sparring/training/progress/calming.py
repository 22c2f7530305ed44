"""Finds the calmest manner that costs a model next to nothing, by playing each against the model as it was trained."""

import math
from collections.abc import Sequence

from sparring.collect.collector import Frozen, Rollout
from sparring.networks.manner import MIXED, PLAIN, Manner
from sparring.saving.checkpoint import Checkpoint
from sparring.training.progress.play_off import ENOUGH_EPISODES, FEWEST_EPISODES, LIKELY, Entrant
from sparring.training.progress.scores import Scores

MANNERS = [Manner("steady", smooth) for smooth in (0.45, 0.3, 0.15, 0)]
"""The calmest first. If all cost too much, the game needs its randomness."""
TOLERANCE = 0.03
"""Of the score, or of what training has gained if that is less."""
_LEFT_FOR_LUCK = 0.7
"""The standard errors by which a manner must be within the tolerance, when its steps are spent."""
FEWEST = FEWEST_EPISODES // 2
"""The episodes of each that a verdict needs."""


class Calming:
    """Gives a model's manners a `share` of the episodes, one after the other, for about `budget` steps in all."""

    def __init__(self, model: Checkpoint, scores: Scores, share: float, budget: float) -> None:
        self.model = model
        self._share, self._budget = share, budget
        self._length = self._least_steps = scores.mean_length
        self._horizon = int(max(budget / FEWEST, 2 * scores.mean_length))
        self._first_score = scores.first.mean if scores.first and scores.is_from_scratch else -math.inf
        self._untried = list(MANNERS)
        self._dials = weighing.at_rest if (weighing := model.weighing) else {}
        self.as_trained = Entrant(model, share / 2, self._horizon, PLAIN, self._dials)
        self.verdict: Manner | None = None
        self.steps = self._decisions = 0
        self._try_next()

    @property
    def has_stalled(self) -> bool:
        """Returns whether a verdict is long overdue, as where no episode begins any more."""
        return (self.steps + self._decisions) * self._share > 2 * self._budget + self._least_steps

    def observe(self, rollout: Rollout) -> None:
        self.steps += rollout.trial_steps
        self._decisions += rollout.decisions
        self._least_steps = len(MANNERS) * (2 * FEWEST + 2 * rollout.agents) * self._length
        has_news = [each.observe(rollout) for each in (self.as_trained, self.calm)]
        episodes = min(len(self.as_trained.returns), len(self.calm.returns))
        if not any(has_news) or episodes < FEWEST:
            return
        usual, calm = self.as_trained.estimate, self.calm.estimate
        tolerance = TOLERANCE * min(abs(usual.mean), max(usual.mean - self._first_score, 0)) + 1e-5 * abs(usual.mean)
        excess, error = usual.mean - calm.mean - tolerance, math.hypot(usual.error, calm.error)
        is_spent = self.steps >= self._deadline or episodes >= ENOUGH_EPISODES
        if is_spent:
            holds = excess + _LEFT_FOR_LUCK * error <= 0
        else:  # A few episodes that all went well may have missed a rare failure.
            holds = excess + LIKELY * error <= 0 and episodes * TOLERANCE >= 1
        if holds:
            self.verdict = self.calm.frozen.manner
        elif is_spent or excess > LIKELY * error:
            self._try_next()

    def _try_next(self) -> None:
        if not self._untried:
            self.verdict = MIXED
            return
        manner = self._untried.pop(0)
        self._deadline = self.steps + (self._budget - self.steps) / (2 if self._untried else 1)
        self.calm = Entrant(self.model, self._share / 2, self._horizon, manner, self._dials)
        self.trials: Sequence[Frozen] = self.as_trained.frozen, self.calm.frozen
