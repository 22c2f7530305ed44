"""How much DAC explores, which follows from one count: the finds, or times that the game has rewarded it.

While finds are few:

- a bonus pays for observations that are new, as `novelty.py` measures it;
- random actions are held for several steps, which `collect/held_noise.py` does. They travel much further;
- the discount is steeper. A value that looks less far ahead needs fewer examples, and tells actions further apart;
- the temperature is higher, so that the policy does not follow the critic's noise;
- small charges hardly count until the first finds. They would only drown the bonus;
- the weights on the traces decay. Traces identify an episode, so the few rewarded ones would be memorised.
"""

import math
from typing import NamedTuple

import numpy as np

from sparring.base.experience import Table, step_rows, with_rows
from sparring.base.state import Stateful
from sparring.learning.algorithms.unroll import by_time_step

HALF_AT = 50
"""The finds after which exploration is at half its strength."""
_FIRST_FINDS = 3
_NEGLIGIBLE = 0.002
"""A strength below this counts as 0."""
_FIRST_HORIZON = 40
"""The steps that the discount looks ahead at first, and over which the bonus adds up to its share of a return."""
_LEAST_HORIZON, _STEPS_TO_SEE = 10, 100_000
"""With pixels, the horizon grows in proportion to the steps from then on."""
_FIRST_TEMPERATURE_FACTOR = 16
_FIRST_TRACE_DECAY = 0.2
_FEW_FINDS, _STEPS_AS_A_FIND = 150, 500
_CHARGES_AS_A_FIND = 10
_USUAL_EPISODES = 100
_LONGEST_EPISODE = 2000
"""A longer one is judged in pieces, since it may never end."""


class Schedule(NamedTuple):
    """All that follows from the evidence so far."""

    strength: float
    """Falls from 1 to 0."""
    bonus: float
    """What a step of usual novelty earns, as a share of the largest return."""
    highest_gamma: float
    temperature_factor: float
    trace_decay: float
    cost_weight: float
    """The least share of a charge that counts. It rises from 0 to 1 with the very first finds."""


def schedule(finds: float, steps: int, traces: int, exploration: float, reads_pixels: bool = False) -> Schedule:
    """Returns how to learn after so many `finds` and `steps`. `exploration` is the bonus, as a share of a return.

    Noise shrinks with the root of the finds, and the horizon and the temperature follow it. Steps count a little there,
    so that a reward which is far away comes into view in the end. More `traces` can memorise more finds. A critic that
    `reads_pixels` is much less exact, so at first it looks less far ahead, unless the finds are far apart.
    """
    if not exploration:
        return Schedule(strength=0, bonus=0, highest_gamma=1, temperature_factor=1, trace_decay=0, cost_weight=1)
    strength = _fading(finds, HALF_AT)
    precision = math.sqrt(1 + (finds + steps / _STEPS_AS_A_FIND) / _FEW_FINDS)
    horizon = _FIRST_HORIZON * precision
    if reads_pixels:
        horizon = min(
            horizon, max(steps / max(finds, 1) / _LEAST_HORIZON, _LEAST_HORIZON) * max(steps / _STEPS_TO_SEE, 1)
        )
    gamma = 1 - 1 / horizon
    return Schedule(
        strength=strength,
        bonus=strength * exploration / _FIRST_HORIZON,
        highest_gamma=gamma if gamma < 0.99 else 1,
        temperature_factor=max(_FIRST_TEMPERATURE_FACTOR / precision, 1),
        trace_decay=_FIRST_TRACE_DECAY * _fading(finds, max(traces / 2, 1)),
        cost_weight=1 - _fading(finds, _FIRST_FINDS),
    )


def _fading(finds: float, half_at: float) -> float:
    share = 1 / (1 + (finds / half_at) ** 2)
    return share if share > _NEGLIGIBLE else 0


def savings(episodes: np.ndarray, usual: np.ndarray, largest_charge: float) -> np.ndarray:
    """Returns the finds that `episodes` are worth for costing less than the poorer `usual` ones.

    Both are (episodes, 2): steps and return. Saving the whole usual cost is one find, or less if the episode took
    longer, since standing still saves a death too. A cost that is spread over many charges is worth more finds. A small
    gain counts by its square, so that costs which only vary by chance add next to nothing.
    """
    poor_return, typical = np.quantile(usual[:, 1], 0.25), np.median(np.abs(usual[:, 1])) + 1e-30
    poor_steps = usual[usual[:, 1] <= poor_return, 0].mean()
    gains = np.maximum(episodes[:, 1] - poor_return, 0)
    whole = np.maximum(gains, typical)
    worth = np.maximum(np.minimum(poor_steps / episodes[:, 0], 1) ** 2, whole / largest_charge / _CHARGES_AS_A_FIND)
    return worth * (gains / whole) ** 2


class Evidence(Stateful):
    """Counts the finds: each step that pays above 0, and the `savings` of each episode that only charges."""

    saved = (
        "_finds",
        "_steps",
        "_former_finds",
        "former_steps",
        "_usual",
        "_largest_charge",
        "_open",
        "_began_skilled",
    )
    _began_skilled = False
    _finds = _former_finds = _largest_charge = 0.0
    _steps = former_steps = 0

    def __init__(self) -> None:
        self._usual = np.zeros((0, 2))
        """The steps and the return of the first episodes, which give the largest charge too."""
        self._open = np.zeros((0, 3))
        """By slot, the episode's steps, its return and its paid steps so far."""

    @property
    def steps(self) -> int:
        return self._steps + self.former_steps

    @property
    def finds(self) -> float:
        """Returns the finds so far. Those under former rules count as far as the present rate bears them out."""
        return self._finds + min(self._former_finds, self._finds * self.former_steps / max(self._steps, 1))

    def start_afresh(self) -> None:
        """Goes on under rules that may be others. Savings are still measured against the first episodes."""
        self._former_finds, self.former_steps = self.finds, self.steps
        self._finds, self._steps, self._open = 0.0, 0, self._open[:0]

    def take_as_skilled(self) -> None:
        """Counts each episode that only charges as a find, if there is no unskilled play to measure it against."""
        self._began_skilled |= not len(self._usual)

    def observe(self, table: Table) -> None:
        steps = step_rows(table)
        rewards = table["reward"] + table["group_reward"]
        self._steps += len(steps)
        self._finds += int(np.count_nonzero(rewards[steps] > 0))
        ended = self._ended(table, rewards)
        if len(self._usual) < _USUAL_EPISODES:
            self._usual = np.vstack((self._usual, ended[:, :2]))[:_USUAL_EPISODES]
            self._largest_charge = max(self._largest_charge, -float(rewards[steps].min()))
        if self._began_skilled:
            self._finds += int(np.count_nonzero((ended[:, 2] == 0) & (ended[:, 1] < 0)))
        elif len(ended) and self._largest_charge:
            self._finds += float(savings(ended[ended[:, 2] == 0, :2], self._usual, self._largest_charge).sum())

    def _ended(self, table: Table, rewards: np.ndarray) -> np.ndarray:
        """Adds each trajectory to its agent's episode, and returns the sums (episodes, 3) of those that have ended."""
        starts = np.flatnonzero(table["position"] == 0)
        is_step = table["remaining"] > 0
        sums = np.add.reduceat(np.column_stack([is_step, rewards, rewards > 0]) * is_step[:, None], starts)
        self._open = with_rows(self._open, table["slot"].max() + 1)
        ended = []
        for each in by_time_step(np.arange(len(starts)), table["slot"][starts]):
            rows = starts[each]
            slots = table["slot"][rows]
            totals = self._open[slots] * ~table["first"][rows, None] + sums[each]
            is_over = table["last"][rows + table["remaining"][rows]] | (totals[:, 0] >= _LONGEST_EPISODE)
            self._open[slots] = totals * ~is_over[:, None]
            ended.append(totals[is_over & (totals[:, 0] > 0)])
        return np.concatenate(ended)
