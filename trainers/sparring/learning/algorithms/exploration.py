"""Exploration for games whose rewards are rare. All of it fades as rewards are found, so a dense game has none.

- A bonus for observations that are new, as `novelty.py` measures it.
- Random actions that are held for several steps, which `collect/held_noise.py` does. They travel much further.
- The steps that led to a reward are replayed more often.
- The discount is steeper. A value that looks less far ahead needs fewer examples, and tells actions further apart.
- Discrete choices have a higher temperature, so that the policy does not follow the critic's noise.
"""

import math

import numpy as np
from torch import Tensor

from sparring.base.experience import Table, step_rows, with_rows
from sparring.base.rows import Rows
from sparring.base.state import Stateful
from sparring.learning.algorithms.action_values import LARGEST_RETURN
from sparring.learning.algorithms.novelty import Novelty
from sparring.learning.algorithms.unroll import by_time_step
from sparring_envs import BehaviorSpec

HALF_AT = 50
"""The rewards after which exploration is at half its strength."""
_PENALTIES_AS_A_REWARD = 20
"""So many penalties weaken exploration as much as one reward does."""
_NEGLIGIBLE = 0.002
"""A strength below this counts as 0. That takes about 1,100 rewards."""
_RARE, _FAVOURED = 0.03, 0.1
"""While rewards come on less than the first share of the steps, the second of a minibatch is steps that led to one."""
_BONUS_STEPS = 40
"""The steps of ordinary play whose bonuses add up to the share `bonus` of a return."""
_SHORTEST_HORIZON, _FIRST_HORIZON = 10, 40
"""The steps that the discount looks ahead at first: a fifth of the longest episode, between these."""
_FIRST_TEMPERATURE_FACTOR = 16
_FEW_REWARDS, _STEPS_AS_A_REWARD = 150, 500
"""The rewards that make one unit under the root of `_evidence`, and the steps that count as one reward there."""
_TRACE_DECAY = 0.2


def usual_cost(table: Table) -> float:
    """Returns what an ordinary step of these trajectories pays, if that is below 0."""
    return min(float(np.median((table["reward"] + table["group_reward"])[step_rows(table)])), 0)


def gains_and_penalties(table: Table, cost: float) -> tuple[np.ndarray, np.ndarray]:
    """Marks the steps that paid more than the usual `cost`, and those that paid less, each as (steps,)."""
    steps = step_rows(table)
    reward = (table["reward"] + table["group_reward"])[steps]
    # An episode's first and last steps may be short, and so cost less.
    is_whole = ~table["first"][steps] & ~table["last"][steps + 1]
    return (reward > 0) | (is_whole & (reward > 0.99 * cost)), reward < 1.01 * cost


class Exploration(Stateful):
    """Counts the rewards that have been found, and computes the bonus."""

    saved = ("_found", "_penalties", "_steps", "_cost", "_longest", "_novelty", "has_memory_to_keep")

    def __init__(self, spec: BehaviorSpec, bonus: float) -> None:
        self._bonus = bonus
        self._novelty = Novelty(spec)
        self._ages = np.zeros(0, int)
        """By slot, the steps of this episode so far."""
        self.has_memory_to_keep = False
        """The traces' weights were learned elsewhere, or in an earlier lesson."""
        self.start_afresh()

    def start_afresh(self) -> None:
        """Forgets what the game has paid, since its rules have changed."""
        self._found = self._penalties = self._steps = self._longest = 0
        self._cost = 0.0

    @property
    def strength(self) -> float:
        """Returns a share that falls from 1 to 0."""
        rewards = self._found + self._penalties / _PENALTIES_AS_A_REWARD
        strength = 1 / (1 + (rewards / HALF_AT) ** 2)
        return strength if strength > _NEGLIGIBLE else 0

    @property
    def rewards_have_varied(self) -> bool:
        """Returns whether any step has paid other than the usual cost. Until then, rewards teach only noise."""
        return bool(self._found or self._penalties)

    @property
    def favoured_share(self) -> float:
        """Returns the share of a minibatch that is to be steps which led to a reward."""
        return _FAVOURED if self._found < _RARE * self._steps else 0

    @property
    def highest_gamma(self) -> float:
        """Returns a bound on the discount. There is none once it has reached the usual 0.99."""
        horizon = _FIRST_HORIZON * self._evidence
        if self.favoured_share:  # Where rewards are common, episodes may be short only until the agent survives.
            horizon = min(horizon, max(self._longest / 5, _SHORTEST_HORIZON) * math.sqrt(self._evidence))
        gamma = 1 - 1 / horizon
        return gamma if gamma < 0.99 else 1

    @property
    def temperature_factor(self) -> float:
        return max(_FIRST_TEMPERATURE_FACTOR / self._evidence, 1)

    @property
    def _evidence(self) -> float:
        """Returns a factor from 1 up, which grows with the root of the rewards and penalties, as noise shrinks.

        Steps count too, so that a reward which is far away comes into view in the end.
        """
        return math.sqrt(1 + (self._found + self._penalties + self._steps / _STEPS_AS_A_REWARD) / _FEW_REWARDS)

    @property
    def traces_kept(self) -> float:
        """Returns the share of the traces' weights that outlasts a gradient step.

        Traces identify an episode, so while few have been rewarded, those would be memorised.
        """
        return 1 if self.has_memory_to_keep else 1 - _TRACE_DECAY * self.strength

    def with_bonus(self, rewards: Tensor, rows: Rows, streams: list[str]) -> Tensor:
        """Adds the bonus to the first of the rewards (rows, streams), which are in the critic's units."""
        if not self.strength or "novelty" not in rows.table:
            return rewards
        if "extrinsic" in streams and not self.rewards_have_varied:
            rewards[:, streams.index("extrinsic")] = 0
        rewards[:, 0] += rows["novelty"] * (self._bonus * self.strength * LARGEST_RETURN / _BONUS_STEPS)
        return rewards

    def observe(self, table: Table) -> np.ndarray:
        """Gives new trajectories the column `novelty`, and returns their rows that lead to a rare reward."""
        steps = step_rows(table)
        if not self._steps:
            self._cost = usual_cost(table)
        is_gain, is_penalty = gains_and_penalties(table, self._cost)
        ends_early = (table["done"] & self._is_short(table))[steps]
        if self._cost < 0:  # To end the costs is a reward too, unless it was the game's own timer that did.
            is_gain |= ends_early & ~is_penalty
        found = steps[is_gain]
        self._steps += len(steps)
        self._found += len(found)
        self._penalties += int(is_penalty.sum())
        table["novelty"] = np.zeros(len(table["position"]), np.float32)
        if self.strength:
            table["novelty"][steps] = self._novelty(table, steps)
        if not self.favoured_share:
            return steps[:0]
        next_gain = np.append(found, len(table["position"]))[found.searchsorted(steps)]
        return steps[next_gain < steps + table["remaining"][steps]]

    def _is_short(self, table: Table) -> np.ndarray:
        """Marks each trajectory's last step if its episode is then clearly shorter than the longest has been."""
        starts = np.flatnonzero(table["position"] == 0)
        self._ages = with_rows(self._ages, table["slot"].max() + 1)
        ages = np.full(len(table["position"]), np.inf)
        for rows in by_time_step(starts, table["slot"][starts]):
            slots, lengths = table["slot"][rows], table["remaining"][rows]
            self._ages[slots] = np.where(table["first"][rows], 0, self._ages[slots]) + lengths
            ages[rows + lengths - 1] = self._ages[slots]
            self._longest = max(self._longest, int(self._ages.max()))
        return ages < 0.95 * self._longest
