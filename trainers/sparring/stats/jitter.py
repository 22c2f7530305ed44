"""How restless a bot looks: how often its actions reverse, and its choices change."""

import numpy as np

from sparring.base.experience import with_rows
from sparring_envs import ActionTuple

SWING = 0.2
"""A reversal is a change of a continuous action by more than this, straight after such a one the other way."""


class Jitter:
    """Counts one team's reversals and changes of choice. Each episode begins afresh."""

    def __init__(self) -> None:
        self.totals = np.zeros(3)
        """The decisions, the reversals as a mean over the actions, and the decisions in which any choice changed."""
        self._before: list[np.ndarray] = []
        """By slot: the last continuous actions, the last choices, and the last change of the continuous actions."""

    def observe(self, slots: np.ndarray, actions: ActionTuple, is_first: np.ndarray, counts: np.ndarray) -> None:
        """Takes the actions of the agents in `slots`. Only those that `counts` marks are counted."""
        now = actions.continuous, actions.discrete
        self._before = self._before or [each[:0] for each in (*now, now[0])]
        numbers, choices, changes = self._before = [with_rows(each, slots.max() + 1) for each in self._before]
        change = (actions.continuous - numbers[slots]) * ~is_first[:, None]
        reverses = (change * changes[slots] < 0) & (np.minimum(abs(change), abs(changes[slots])) > SWING)
        switches = (actions.discrete != choices[slots]).any(axis=1) & ~is_first
        self.totals += counts.sum(), reverses[counts].sum() / max(change.shape[1], 1), switches[counts].sum()
        numbers[slots], choices[slots], changes[slots] = *now, change


def describe_jitter(reversals: float | None, changes: float | None) -> str:
    """Returns the shares of the decisions in words. None is for a kind of action that the agent lacks."""
    parts = [] if reversals is None else [f"a control jerks back in {reversals:.1%} of the decisions"]
    parts += [] if changes is None else [f"it changes its choice in {changes:.1%} of the decisions"]
    return ", and ".join(parts)
