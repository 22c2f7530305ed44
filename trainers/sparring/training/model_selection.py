"""Which of a behavior's past weights are kept: the best model, and snapshots of weaker skill.

A window of episodes is scored only once its slowest has ended. So copies of the weights wait, and the window's score
goes to the copy that played in its middle. The best model is the one whose score is highest after a margin for luck.
The next window's episodes count for it too, unless they surely differ, so no model stands on one lucky window.
"""

from collections.abc import Callable, Mapping

import attrs
import numpy as np

from sparring.collect.collector import Rollout
from sparring.saving.checkpoint import Checkpoint
from sparring.settings.behavior import BehaviorSettings
from sparring.stats.intervals import Estimate
from sparring.training.rivals import ScoreCheck
from sparring.training.scores import MOST_EPISODES, Scores, Window
from sparring.training.skills import SkillSnapshots

_MOST_COPIES, _RECENT = 10, 50
_UNSEEN_ELO = 40
"""The Elo that the newest model may lack and still be the best. Safe play gains less from weak opponents."""
_GROWTH = 1.04
"""The factor by which this lesson's steps grow from one copy to the next, so that a window has two or three."""


class ModelSelection:
    """Scores the weights that play by their episodes, and keeps those that are worth shipping. It touches no file."""

    def __init__(self, settings: BehaviorSettings) -> None:
        self.scores = Scores(settings)
        self.skills = SkillSnapshots()
        self._self_play = bool(settings.self_play)
        self.outdated: Checkpoint | None = None
        """A former best model, whose score is of another lesson or game."""
        self._best: Checkpoint | None = None
        self._latest: Checkpoint | None = None
        """The last window's weights, which the next window has yet to confirm."""
        self._episodes_since_copy = 0
        self._start_afresh(0)

    @property
    def problem(self) -> str | None:
        """Returns why the score means nothing, if it does not. It then chooses no model, and ends no run."""
        return self.check.problem

    def begin(self, best: Checkpoint | None, lessons: Mapping[str, int], step: int) -> None:
        """Starts a launch, with the best checkpoint on disk."""
        self.scores.begin_lessons(lessons)
        self._start_afresh(step)
        if best and best.score and (best.score.measure, best.score.lessons) == (self.scores.measure, lessons):
            self._best = best
            self._highest = best.score_value
            self.check = ScoreCheck(self._self_play, has_rated=True)
        else:
            self.outdated = best

    def begin_lessons(self, lessons: Mapping[str, int], step: int) -> bool:
        """Starts afresh if the lessons have changed, and returns whether they have."""
        if changed := self.scores.begin_lessons(lessons):
            self._start_afresh(step)
        return changed

    def offer(self, checkpoint: Callable[[], Checkpoint], step: int, version: int) -> None:
        """Copies the weights if that is due. Call it whenever the learner is idle and has the weights that play."""
        copies = self._copies
        if copies:
            newest = max(copies)
            has_grown = step - self._began_at >= _GROWTH * (copies[newest].step - self._began_at)
            if version == newest or not (has_grown or 2 * self._episodes_since_copy >= MOST_EPISODES):
                return
        copy = checkpoint().without_experience().copy()
        if copy.is_finite:
            copies[version] = copy
            self._episodes_since_copy = 0
        if len(copies) > _MOST_COPIES:
            steps = np.array([each.step for each in copies.values()])
            crowded = 1 + np.argmin(steps[2:] - steps[:-2])  # The one whose neighbours are closest.
            del copies[list(copies)[crowded]]

    def observe(self, rollout: Rollout, rating: float | None, step: int) -> list[Window]:
        """Scores a rollout's episodes, and returns the windows that they have closed."""
        if ended := rollout.episodes:
            self.scores.observe_ended(ended)
            self.check.observe(ended)
            self._episodes_since_copy += len(ended.length)
        if not rollout.settled or rollout.stale:
            return []
        windows = self.scores.observe_settled(rollout.settled, rating)
        if self._copies:
            for window in windows:
                self._compete(window, step)
        return windows

    def to_ship(self, newest: Checkpoint) -> Checkpoint | None:
        """Returns the best model, or None if there is none yet.

        Windows lag behind the weights, so the `newest` stand on the episodes that ended last. They are the best unless
        another model has surely done better. If scores mean nothing, they are the best too.
        """
        leader = self._leader
        if not newest.is_finite:
            return leader
        awaits_matches = not leader and self.scores.rating is not None and bool(self.scores.recent)
        if awaits_matches or (self.problem and self.windows_since_best):
            return newest.without_experience().copy()
        if leader and self._window:
            recent = self._recent(self._window.score)
            doubt = 0 if self.scores.rating is None else 2 * recent.error + _UNSEEN_ELO
            if recent.mean + doubt >= _lower_bound(leader):
                return attrs.evolve(newest.without_experience().copy(), score=self.scores.as_score(recent))
        return leader

    def rated_opponents(self) -> dict[str, list[Checkpoint]]:
        """Returns the kept weights whose ratings were measured in this lesson: the `snapshots`, and the `best`."""
        if not (best := self._leader) or not best.score:
            return {}
        snapshots = [
            each
            for each in self.skills.snapshots
            if each.score and each.score.compares_with(best.score) and not each.score.estimated
        ]
        return {"best": [best]} | ({"snapshots": snapshots} if snapshots else {})

    def _recent(self, last_window: Estimate) -> Estimate:
        """Returns the score of the episodes that ended last, with the last window's unless that differs."""
        if self._self_play:
            return last_window
        recent = Estimate.of(sorted(self.scores.recent[-_RECENT:])[:-1] or [0])  # Without a possible jackpot.
        return recent if recent.differs_from(last_window) else recent.pooled(last_window)

    @property
    def _leader(self) -> Checkpoint | None:
        return max(filter(None, (self._best, self._latest)), key=_lower_bound, default=None)

    def _start_afresh(self, step: int) -> None:
        self._forget_best(step)
        self.check = ScoreCheck(self._self_play)
        self._began_at = step
        self._copies: dict[int, Checkpoint] = {}
        """By version, the oldest first."""

    def _forget_best(self, step: int) -> None:
        self.outdated = self._leader or self.outdated
        self._best = self._latest = None
        self._window: Window | None = None
        self._highest = -np.inf
        self.improved_at = step
        """The step at which a new best model last had a higher score than all before."""
        self.windows_since_best = 0

    def _compete(self, window: Window, step: int) -> None:
        if window.is_changed_game:
            self._forget_best(step)
        self.windows_since_best += 1
        version = min(self._copies, key=lambda each: abs(each - window.version))
        passed = [self._copies.pop(each) for each in list(self._copies) if each < version]
        if self.problem:
            return
        if self._latest and (before := self._window) and not before.score.differs_from(window.score):
            confirmed = self.scores.as_score(before.score.pooled(window.score), before.span)
            self._latest = attrs.evolve(self._latest, score=confirmed)
        self._best = self._leader
        self._latest = attrs.evolve(self._copies[version], score=self.scores.as_score(window.score, window.span))
        self._window = window
        scores = self.scores
        if passed and not self.skills.snapshots and scores.is_from_scratch and scores.random_rating is not None:
            untrained = Estimate(window.score.size, scores.random_rating, 0)
            self.skills.add(attrs.evolve(passed[0], score=scores.as_score(untrained)), [])
        self.skills.add(self._latest, passed)
        if self._leader is self._latest and window.score.mean > self._highest:
            self._highest = window.score.mean
            self.improved_at = step
            self.windows_since_best = 0


def _lower_bound(checkpoint: Checkpoint) -> float:
    """Returns a model's score less its margin for luck."""
    assert checkpoint.score
    return checkpoint.score.value - checkpoint.score.margin
