"""Snapshots of the actor along its learning curve, from which weaker bots are exported."""

from collections.abc import Callable, Mapping, Sequence

import attrs

from sparring.base.experience import Episodes
from sparring.saving.checkpoint import Checkpoint
from sparring.settings.behavior import BehaviorSettings
from sparring.training.returns import ReturnTracker

MOST_SNAPSHOTS = 16
_MOST_CANDIDATES = 24
_GROWTH = 1.125
"""How much further into its window each candidate is than the one before."""
_EPISODES = 30
"""Fewer than for the best model, since most of the skill can come within a few hundred episodes."""


class SkillSnapshots:
    """Keeps a bounded set of actor-only checkpoints whose scores rise, and are spread as evenly as it can.

    A window of episodes with a new highest score adds the actor that was playing in the middle of its steps.
    """

    def __init__(self, settings: BehaviorSettings) -> None:
        self.snapshots: list[Checkpoint] = []
        """In the order of their scores."""
        self._returns = ReturnTracker(settings, _EPISODES)
        self._candidates: dict[int, Checkpoint] = {}
        """By the decisions since the window opened. They are closest at its start: a window is long when the agent
        soon stopped failing, and that is when it gained its skill."""
        self._decisions = 0
        self._version = 0

    def inherit(self, snapshots: Sequence[Checkpoint]) -> None:
        """Takes another run's snapshots. They stay if they scored less than this run does at first."""
        self.snapshots = [
            attrs.evolve(each.actor_only(), score=each.score and attrs.evolve(each.score, inherited=True))
            for each in snapshots
        ]

    def begin_lessons(self, lessons: Mapping[str, int], step: int, version: int) -> None:
        if self._returns.begin_lessons(lessons, step, version):
            self._candidates = {}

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
        self._decisions = self._decisions + decisions if self._candidates else 0
        if not self._candidates or (version > self._version and self._decisions >= _GROWTH * max(self._candidates)):
            self._candidates[self._decisions] = playing()
            self._version = version
            if len(self._candidates) > _MOST_CANDIDATES:
                del self._candidates[min(self._candidates)]
        if returns.window_is_full(version):
            candidates, self._candidates = self._candidates, {}
            middle = candidates[min(candidates, key=lambda at: abs(at - self._decisions / 2))]
            if (score := returns.close_window(middle.step, version, rating)) and middle.is_finite:
                self.snapshots = thinned(with_snapshot(self.snapshots, attrs.evolve(middle, score=score)))


def with_snapshot(snapshots: Sequence[Checkpoint], new: Checkpoint) -> list[Checkpoint]:
    """Adds a snapshot if it has the highest score of its lesson and run. Higher ones of others no longer count."""
    higher = [each for each in snapshots if each.score_value >= new.score_value]
    if any(each.score and new.score and each.score.compares_with(new.score) for each in higher):
        return list(snapshots)
    return [*snapshots[: len(snapshots) - len(higher)], new]


def thinned(snapshots: list[Checkpoint]) -> list[Checkpoint]:
    """If there are too many snapshots, drops the one whose neighbours' scores are closest."""
    if len(snapshots) <= MOST_SNAPSHOTS:
        return snapshots
    scores = [each.score_value for each in snapshots]
    crowded = min(range(1, len(scores) - 1), key=lambda index: scores[index + 1] - scores[index - 1])
    return snapshots[:crowded] + snapshots[crowded + 1 :]
