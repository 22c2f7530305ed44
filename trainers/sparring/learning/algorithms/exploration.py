"""Exploration for games whose rewards are rare. All of it fades as rewards are found, so a dense game has none.

- A bonus for each value that rises above what the episode has shown so far, weighted by how rare that is.
- Random actions that are held for several steps, which `collect/held_noise.py` does. They travel much further.
- The steps that led to a reward are replayed more often.
"""

import math

import numpy as np
from torch import Tensor

from sparring.base.experience import Rows, Table, step_rows, with_rows
from sparring.base.state import Stateful
from sparring.learning.algorithms.action_values import LARGEST_RETURN
from sparring.learning.algorithms.unroll import by_time_step
from sparring.networks.traces import DECAY
from sparring_envs import BehaviorSpec
from sparring_envs.records import as_float

HALF_AT = 50
"""The rewards after which exploration is at half its strength."""
_PENALTIES_AS_A_REWARD = 20
_NEGLIGIBLE = 0.002
_MOST_VALUES = 4096
"""A larger sensor is a camera, in which nearly every pixel is always new."""
_RARE, _FAVOURED = 0.03, 0.25
"""While rewards come on less than the first share of the steps, the second of a minibatch is steps that led to one."""
_BONUS_STEPS = 40
"""The steps of ordinary play whose bonuses add up to the share `bonus` of a return."""
_TRACE_DECAY = 0.2


class Exploration(Stateful):
    """Counts the rewards that have been found, and computes the bonus."""

    saved = ("_found", "_penalties", "_steps", "_cost", "_sums", "_bonus_total", "_bonus_steps")

    def __init__(self, spec: BehaviorSpec, bonus: float) -> None:
        self._bonus = bonus
        sizes = {
            f"obs_{index}": each.shape for index, each in enumerate(spec.observation_specs) if len(each.shape) != 2
        }
        self._columns = [name for name, shape in sizes.items() if math.prod(shape) <= _MOST_VALUES]
        width = sum(math.prod(sizes[name]) for name in self._columns)
        self._found = self._penalties = self._steps = self._bonus_steps = 0
        self._cost = 0.0
        """What an ordinary step pays, if that is below 0."""
        self._sums = np.zeros((3, width))
        """Of each value's powers 0, 1 and 2."""
        self._bonus_total = 0.0
        self._peaks = np.zeros((0, width), np.float32)
        """By slot, what each value has lately reached in this episode."""

    @property
    def strength(self) -> float:
        """Returns a share that falls from 1 to 0."""
        strength = 1 / (1 + ((self._found + self._penalties / _PENALTIES_AS_A_REWARD) / HALF_AT) ** 2)
        return strength if strength > _NEGLIGIBLE else 0

    @property
    def rewards_have_varied(self) -> bool:
        """Until they have, they teach nothing but the critic's noise."""
        return bool(self._found or self._penalties)

    @property
    def favoured_share(self) -> float:
        """Returns the share of a minibatch that is to be steps which led to a reward."""
        return _FAVOURED if self._found < _RARE * self._steps else 0

    @property
    def traces_kept(self) -> float:
        """Returns the share of the traces' weights that outlasts a gradient step.

        Traces identify an episode, so while few have been rewarded, those would be memorised.
        """
        return 1 - _TRACE_DECAY * self.strength

    def with_bonus(self, rewards: Tensor, rows: Rows, streams: list[str]) -> Tensor:
        """Adds the bonus to the first of the rewards (rows, streams), which are in the critic's units."""
        if not self.strength or "novelty" not in rows.table:
            return rewards
        if "extrinsic" in streams and not self.rewards_have_varied:
            rewards[:, streams.index("extrinsic")] = 0
        if self._bonus_total:
            usual = _BONUS_STEPS * self._bonus_total / self._bonus_steps
            rewards[:, 0] += rows["novelty"] * (self._bonus * self.strength * LARGEST_RETURN / usual)
        return rewards

    def observe(self, table: Table) -> np.ndarray:
        """Gives new trajectories the column `novelty`, and returns their rows that lead to a rare reward."""
        steps = step_rows(table)
        reward = (table["reward"] + table["group_reward"])[steps]
        if not self._steps:
            self._cost = min(float(np.median(reward)), 0)
        # An episode's first and last steps may be short, and so cost less. To end the costs is a reward too.
        is_whole = ~table["first"][steps] & ~table["last"][steps + 1]
        is_penalty = reward < 1.01 * self._cost
        saves = (self._cost < 0) & ((is_whole & (reward > 0.99 * self._cost)) | (table["done"][steps] & ~is_penalty))
        found = steps[(reward > 0) | saves]
        self._steps += len(steps)
        self._found += len(found)
        self._penalties += int(is_penalty.sum())
        table["novelty"] = np.zeros(len(table["position"]), np.float32)
        if self.strength and self._columns:
            table["novelty"][steps] = self._novelty(table, steps)
        if not self.favoured_share:
            return steps[:0]
        ahead = np.append(found, len(table["position"]))[found.searchsorted(steps)]
        return steps[ahead < steps + table["remaining"][steps]]

    def _novelty(self, table: Table, steps: np.ndarray) -> np.ndarray:
        """Returns how far each step's next observation rose above its episode's peaks, in deviations."""
        values = np.hstack([as_float(table[name]).reshape(len(table[name]), -1) for name in self._columns])
        self._sums += [
            np.full(values.shape[1], len(values)),
            values.sum(0, float),
            np.square(values, dtype=float).sum(0),
        ]
        count, total, squares = self._sums
        mean = (total / count).astype(np.float32)
        deviation = np.sqrt(np.maximum(squares / count - (total / count) ** 2, 0))
        values = (values - mean) / (deviation + 1e-5 * np.abs(mean) + 1e-15).astype(np.float32)
        self._peaks = peaks = with_rows(self._peaks, table["slot"].max() + 1)
        rises = np.zeros(len(values), np.float32)
        for rows in by_time_step(steps, table["slot"][steps]):
            slots = table["slot"][rows]
            before = np.where(table["first"][rows, None], np.maximum(values[rows], 0), peaks[slots])
            rises[rows] = np.linalg.norm(np.maximum(values[rows + 1] - before, 0), axis=1)
            peaks[slots] = np.maximum(DECAY * before, values[rows + 1])
        self._bonus_total += float(rises.sum())
        self._bonus_steps += len(steps)
        return rises[steps]
