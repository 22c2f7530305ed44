"""What a generated game is: tables over its states and moves, and the way in which it shows them to a trainer."""

from typing import NamedTuple

import numpy as np


class Axis(NamedTuple):
    """One action: a discrete branch of `size` choices, or a number in [-1, 1] that is cut into `size` equal parts."""

    size: int
    continuous: bool


class Rules(NamedTuple):
    """A finite game. A move is one choice on each axis, and they are numbered as `np.ravel_multi_index` does."""

    axes: tuple[Axis, ...]
    start: np.ndarray
    """(states,): the chance of beginning in each."""
    leads: np.ndarray
    """(states, moves, states + 1): the chance of each next state. The last stands for `EndEpisode`."""
    view: np.ndarray
    """(states, columns), from 0 to 1. The agent cannot tell states with equal rows apart, unless it remembers."""
    success: np.ndarray
    """(states, moves), bool."""
    failure: np.ndarray
    """(states, moves), bool."""
    reward: np.ndarray
    """(states, moves): the part of a step's reward that is certain."""
    cost: np.ndarray
    """(states, moves): the mean of a further cost, which is drawn from half to one and a half times that."""
    allowed: np.ndarray
    """(states, choices of the first axis), bool."""
    guess: np.ndarray
    """(states, moves): the best policy in states where the agent has to guess, and zeros elsewhere."""
    limit: int
    """The most steps in an episode."""

    @property
    def allowed_moves(self) -> np.ndarray:
        return np.repeat(self.allowed, self.reward.shape[1] // self.axes[0].size, axis=1)


class Gamble(NamedTuple):
    """A further action with two sides, which is taken at each step and changes nothing but the reward."""

    axis: Axis
    usual: np.ndarray
    """(2,): what each side always pays."""
    rare: np.ndarray
    """(2,): what it pays besides, with the probability `chance`."""
    chance: float

    @property
    def means(self) -> np.ndarray:
        return self.usual + self.chance * self.rare


class Sensor(NamedTuple):
    """The observation is a state's row of `table`, plus `noise` times a standard normal number in each column."""

    table: np.ndarray
    noise: np.ndarray


class Game(NamedTuple):
    """A game as it is trained and scored."""

    seed: int
    rules: Rules
    gamble: Gamble | None
    sensor: Sensor
    scale: float
    """The factor on every reward."""
    max_step: bool
    """Whether Max Step ends an episode at the limit. Otherwise a timer in the game calls `EndEpisode`."""
    agents: int
    budget: int
    """The steps that a learner may take."""
    words: tuple[str, ...]

    @property
    def axes(self) -> tuple[Axis, ...]:
        return self.rules.axes + ((self.gamble.axis,) if self.gamble else ())

    def describe(self) -> str:
        return ", ".join(self.words)
