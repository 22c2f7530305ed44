"""Snapshots of the actor along its learning curve, from which weaker bots are exported."""

from collections.abc import Callable, Mapping, Sequence

import attrs

from sparring.experience import Episodes
from sparring.saving.checkpoint import Checkpoint
from sparring.settings.behavior import BehaviorSettings
from sparring.training.returns import ReturnTracker

MOST_SNAPSHOTS = 16
_EPISODES = 30
"""Fewer than for the best model, since most of the skill can come within a few hundred episodes."""


class SkillSnapshots:
    """Keeps a bounded set of actor-only checkpoints whose scores rise, and are spread as evenly as it can.

    A window of episodes with a new highest score adds the actor that was playing in its middle.
    """

    def __init__(self, settings: BehaviorSettings) -> None:
        self.snapshots: list[Checkpoint] = []
        """In the order of their scores."""
        self._returns = ReturnTracker(settings, _EPISODES)
        self._candidate: Checkpoint | None = None

    def inherit(self, snapshots: Sequence[Checkpoint]) -> None:
        """Takes another run's snapshots. They stay if they scored less than this run does at first."""
        self.snapshots = [
            attrs.evolve(each.actor_only(), score=(each.score or {}) | {"inherited": True}) for each in snapshots
        ]

    def begin_lessons(self, lessons: Mapping[str, int], step: int, version: int) -> None:
        if self._returns.begin_lessons(lessons, step, version):
            self._candidate = None

    def observe(
        self,
        episodes: Episodes | None,
        decisions: int,
        rating: float | None,
        version: int,
        playing: Callable[[], Checkpoint],
    ) -> None:
        """Scores the episodes that have ended. `playing` copies the actor that plays, which is of `version`."""
        returns = self._returns
        returns.observe(episodes, decisions)
        if not self._candidate and returns.half_full:
            self._candidate = playing()
        if self._candidate and returns.window_is_full(version):
            candidate, self._candidate = self._candidate, None
            if (score := returns.close_window(candidate.step, version, rating)) and candidate.is_finite:
                self.snapshots = thinned(with_snapshot(self.snapshots, attrs.evolve(candidate, score=score)))


def with_snapshot(snapshots: Sequence[Checkpoint], new: Checkpoint) -> list[Checkpoint]:
    """Adds a snapshot if it has the highest score of its lesson and run. Higher ones of others no longer count."""

    def rivals(old: Checkpoint) -> bool:
        assert old.score and new.score
        return "inherited" not in old.score and all(old.score[key] == new.score[key] for key in ("measure", "lessons"))

    higher = [each for each in snapshots if each.score_value >= new.score_value]
    if any(map(rivals, higher)):
        return list(snapshots)
    return [*snapshots[: len(snapshots) - len(higher)], new]


def thinned(snapshots: list[Checkpoint]) -> list[Checkpoint]:
    """If there are too many snapshots, drops the one whose neighbours' scores are closest."""
    if len(snapshots) <= MOST_SNAPSHOTS:
        return snapshots
    scores = [each.score_value for each in snapshots]
    crowded = min(range(1, len(scores) - 1), key=lambda index: scores[index + 1] - scores[index - 1])
    return snapshots[:crowded] + snapshots[crowded + 1 :]
