"""Snapshots of the actor along its learning curve, from which weaker bots are exported."""

from collections.abc import Sequence

import attrs
import numpy as np

from sparring.saving.checkpoint import Checkpoint

MOST_SNAPSHOTS = 16
_LEAP = 0.25
"""A rise by this share of the scores' range, within one window, leaves skills in between without a snapshot."""


class SkillSnapshots:
    """Keeps a bounded set of actor-only checkpoints whose scores rise, and are spread as evenly as it can."""

    def __init__(self) -> None:
        self.snapshots: list[Checkpoint] = []
        """In the order of their scores."""

    def inherit(self, snapshots: Sequence[Checkpoint]) -> None:
        """Takes another run's snapshots. They stay if they scored less than this run does at first."""
        self.snapshots = [
            attrs.evolve(each.actor_only(), score=each.score and attrs.evolve(each.score, inherited=True))
            for each in snapshots
        ]

    def add(self, scored: Checkpoint, passed: Sequence[Checkpoint]) -> None:
        """Takes a window's weights. After a leap, those that it has `passed` are kept too, with estimated scores."""
        assert scored.score
        between = []
        if self.snapshots and (top := self.snapshots[-1]).score and top.score.compares_with(scored.score):
            rise = scored.score_value - top.score_value
            if rise > _LEAP * (scored.score_value - self.snapshots[0].score_value) > 0:
                between = [each for each in passed if each.step > top.step]
            for index, each in enumerate(between):
                value = np.interp(each.step, (top.step, scored.step), (top.score_value, scored.score_value))
                between[index] = attrs.evolve(
                    each, score=attrs.evolve(scored.score, value=float(value), estimated=True)
                )
        for each in (*between, scored):
            self.snapshots = thinned(with_snapshot(self.snapshots, each.actor_only()))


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
