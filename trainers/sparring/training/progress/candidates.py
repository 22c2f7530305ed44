"""The earlier models that are worth a play-off, by their scores in training.

That score lags behind the weights, so copies of them wait, and a window's score goes to the copy that played in its
middle.
"""

from collections.abc import Callable

import attrs
import numpy as np

from sparring.saving.checkpoint import Checkpoint
from sparring.stats.intervals import Estimate
from sparring.training.progress.play_off import LIKELY
from sparring.training.progress.scores import COPY_GROWTH, LARGEST_WINDOW, Scores, Window
from sparring.training.progress.skills import SkillSnapshots

_TOLERANCE = 0.04
"""The share of all that a run has gained by which two models may differ and count as equal."""
_MOST_COPIES = 10
_SPACING = 0.2
"""The least share of a lesson's steps between models that enter the last play-off without a score."""


class Candidates:
    """Keeps the earlier models of one lesson, from `step` on. It hands those that it is done with to `skills`."""

    def __init__(self, scores: Scores, skills: SkillSnapshots, step: int) -> None:
        self._scores = scores
        self._skills = skills
        self.leader: Checkpoint | None = None
        """The model whose score in training is the highest, after a margin for luck."""
        self.before_drop: Checkpoint | None = None
        """The model before the steepest drop. In a game that gets harder, that is no leader."""
        self.improved_at = step
        """The step at which a new leader last had a higher score than all before."""
        self.windows_since_best = 0
        self.episodes_since_copy = 0
        self.copies: dict[int, Checkpoint] = {}
        """Those that wait for a score, by version, the oldest first."""
        self._previous: Checkpoint | None = None
        self._highest, self._drop = -np.inf, 0.0

    @property
    def challengers(self) -> list[Checkpoint]:
        """Returns the models from whose scores training has fallen."""
        models = {each.step: each for each in (self.before_drop, self.leader) if each and self.has_fallen_from(each)}
        return list(models.values())

    @property
    def tolerance(self) -> float:
        """Returns the difference in the score that does not matter."""
        first, leader = self._scores.first, self.leader
        return _TOLERANCE * max(leader.score_value - first.mean, 0) if first and leader else 0

    def resume(self, best: Checkpoint | None, leader: Checkpoint | None, before_drop: Checkpoint | None) -> None:
        self._previous, self.leader, self.before_drop = best, leader or best, before_drop
        self._highest = self.leader.score_value if self.leader else -np.inf

    def has_fallen_from(self, model: Checkpoint, to: Estimate | None = None) -> bool:
        if not ((now := to or self._scores.latest) and model.score):
            return False
        gap = model.score_value - now.mean
        return gap > max(model.score.margin + LIKELY * now.error, self.tolerance, 1e-5 * abs(now.mean))

    def offer(self, checkpoint: Callable[[], Checkpoint], step: int, version: int) -> None:
        """Copies the weights, if that is due."""
        copies, began_at = self.copies, self._scores.began_at
        if copies:
            last = max(copies)
            has_grown = step - began_at >= COPY_GROWTH * (copies[last].step - began_at)
            if version == last or not (has_grown or 2 * self.episodes_since_copy >= LARGEST_WINDOW):
                return
        if (copy := checkpoint().without_experience().copy()).is_finite:
            copies[version] = copy
            self.episodes_since_copy = 0
        if len(copies) > _MOST_COPIES:
            steps = np.array([each.step for each in copies.values()])
            del copies[list(copies)[1 + np.argmin(steps[2:] - steps[:-2])]]  # The one whose neighbours are closest.

    def unscored(self, step: int) -> list[Checkpoint]:
        """Returns copies from the stretch that no window has scored.

        It is long where scores are few, as between rivals, and may hide both a rise and a fall.
        """
        spacing, chosen = _SPACING * (step - self._scores.began_at), []
        last = self._previous.step if self._previous else self._scores.began_at
        for each in self.copies.values():
            if last + spacing <= each.step <= step - spacing / 2:
                chosen.append(each)
                last = each.step
        return chosen

    def take(self, window: Window, step: int) -> bool:
        """Gives a window's score to the copy that played in its middle. Returns whether that is the leader now."""
        scores = self._scores
        version = min(self.copies, key=lambda each: abs(each - window.version))
        passed = [self.copies.pop(each) for each in list(self.copies) if each < version]
        scored = attrs.evolve(self.copies[version], score=scores.as_score(window.score))
        if passed and not self._skills.snapshots and scores.is_from_scratch and scores.random_rating is not None:
            untrained = Estimate(window.score.size, scores.random_rating, 0)
            self._skills.add(attrs.evolve(passed[0], score=scores.as_score(untrained)), [])
        self._skills.add(scored, passed)
        self.windows_since_best += 1
        if not (self.before_drop and self.has_fallen_from(self.before_drop)):
            self.before_drop, self._drop = None, 0
        if self._previous and (drop := self._previous.score_value - window.score.mean) > self._drop:
            self.before_drop, self._drop = self._previous, drop
        self._previous = scored
        if self.leader and _lower_bound(scored) < _lower_bound(self.leader):
            return False
        self.leader = scored
        if window.score.mean > self._highest:
            self._highest, self.improved_at, self.windows_since_best = window.score.mean, step, 0
        return True

    def lead_with(self, model: Checkpoint) -> None:
        """Makes a model the leader, with training's latest score."""
        if latest := self._scores.latest:
            self.leader = attrs.evolve(model, score=self._scores.as_score(latest))
            self._highest = latest.mean


def _lower_bound(checkpoint: Checkpoint) -> float:
    """Returns a model's score less its margin for luck."""
    assert checkpoint.score
    return checkpoint.score.value - checkpoint.score.margin
