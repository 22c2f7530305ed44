"""Which of a behavior's past weights are kept: the best model, and snapshots of weaker skill."""

from collections.abc import Callable, Mapping

import attrs

from sparring.collect.collector import Rollout
from sparring.saving.checkpoint import Checkpoint
from sparring.settings.behavior import BehaviorSettings
from sparring.training.returns import ReturnTracker
from sparring.training.skills import SkillSnapshots


class ModelSelection:
    """Scores the weights that play by their episodes, and keeps those that are worth shipping. It touches no file."""

    def __init__(self, settings: BehaviorSettings) -> None:
        self.returns = ReturnTracker(settings)
        self.skills = SkillSnapshots(settings)
        self._candidate: Checkpoint | None = None
        """The weights that the open window of episodes will score."""

    def begin_lessons(self, lessons: Mapping[str, int], step: int, version: int) -> bool:
        """Starts afresh if the lessons have changed, and returns whether they have."""
        self.skills.begin_lessons(lessons, step, version)
        if changed := self.returns.begin_lessons(lessons, step, version):
            self._candidate = None
        return changed

    def offer(self, checkpoint: Callable[[], Checkpoint]) -> None:
        """Takes a candidate if one is wanted. Call it whenever the learner is idle and has the weights that play."""
        if not self._candidate and self.returns.half_full:
            self._candidate = checkpoint().without_experience().copy()

    def choose(
        self, rollout: Rollout, rating: float | None, step: int, version: int, playing: Callable[[], Checkpoint]
    ) -> Checkpoint | None:
        """Scores a rollout's episodes, and returns the candidate if they make it the best model."""
        self.skills.observe(rollout.episodes, rollout.scored_decisions, rating, version, playing)
        if not self._candidate or not self.returns.window_is_full(version):
            return None
        candidate, self._candidate = self._candidate, None
        score = self.returns.close_window(step, version, rating) if candidate.is_finite else None
        return attrs.evolve(candidate, score=score) if score else None

    def newest_if_best(self, newest: Checkpoint, rating: float | None) -> Checkpoint | None:
        """At the run's end, returns the newest weights if their latest episodes beat the best model's."""
        score = self.returns.score_latest(newest.step, rating) if newest.is_finite else None
        return attrs.evolve(newest.without_experience().copy(), score=score) if score else None
