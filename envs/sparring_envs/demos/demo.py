"""A demonstration as columns."""

from typing import NamedTuple

import numpy as np

from sparring_envs.specs import ActionTuple, BehaviorSpec


class Demo(NamedTuple):
    """Holds a demonstration: one agent's recorded play, with a row for each record."""

    behavior: str
    spec: BehaviorSpec
    obs: list[np.ndarray]
    """For each sensor (rows, *shape): float32, or uint8 pixels."""
    actions: ActionTuple
    """What was done on seeing each row. It means nothing where `is_step` is false."""
    reward: np.ndarray
    """What came with each row, for the action before it."""
    done: np.ndarray
    interrupted: np.ndarray
    cut_short: bool
    """Whether the recorder never closed the file, as after a crash."""
    forbidden: np.ndarray
    """(rows, sum of branch sizes), True where an action was masked. It has no columns if nothing ever was."""
    group_reward: np.ndarray
    """The group's reward, which came beside `reward`."""
    group_id: np.ndarray
    """The agent's group at each row, or 0 for none."""

    @property
    def is_step(self) -> np.ndarray:
        """Marks the rows that have an action and a successor."""
        return np.append(~self.done[:-1], False)

    @property
    def returns(self) -> np.ndarray:
        """Gives the return of each episode that finished, with the group's reward."""
        earned = np.append(0, (self.reward + self.group_reward)[1:] * self.is_step[:-1]).cumsum(dtype=np.float64)
        return np.diff(earned[self.done], prepend=0)
