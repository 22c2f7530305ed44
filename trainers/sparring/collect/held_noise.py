"""Noise for choosing actions, which each agent keeps for several steps while its trainer explores.

At any one step the noise is as usual, so a policy that is sure acts as it would. One that is not keeps to a direction.
That travels further, but spoils a sequence of different actions. So only half of the agents hold at a time.
"""

import numpy as np

from sparring.base.experience import Table
from sparring.collect.policy import Policy

LONGEST_HOLD = 8
_TURN = 500
"""The exchanges after which the other half of the agents hold theirs."""


class HeldNoise:
    """Holds each slot's noise for a random number of steps, which shrinks to 1 as exploration fades."""

    def __init__(self, policy: Policy) -> None:
        self._policy = policy
        self._noise: Table = {}
        self._steps_left = np.zeros(0, int)
        self._exchanges = 0

    def draw(self, slots: np.ndarray) -> Table | None:
        """Returns the noise for these agents' decisions, or None if none is held."""
        longest = round(LONGEST_HOLD * self._policy.exploration)
        if longest < 2:
            return None
        if slots.max() >= len(self._steps_left):
            self._steps_left = np.zeros(slots.max() + 1, int)
            self._noise = self._policy.noise(len(self._steps_left))
        due = slots[self._steps_left[slots] <= 0]
        for name, fresh in self._policy.noise(len(due)).items():
            self._noise[name][due] = fresh
        self._exchanges += 1
        holds = (due + self._exchanges // _TURN) % 2 == 0
        self._steps_left[due] = self._policy.random.numpy.integers(1, 1 + np.where(holds, longest, 1))
        self._steps_left[slots] -= 1
        return {name: each[slots] for name, each in self._noise.items()}
