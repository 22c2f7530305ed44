"""How new an observation is, with nothing learned. It is the sum of two measures, each divided by its own mean.

- How far its values rise above what the episode has shown, in deviations. That pays for seeing a rare thing.
- How seldom one like it has been seen, by a hash (Tang et al., 2017). That pays for a new arrangement of common things.

The first alone found too little in a maze with a key, and the second in a large scene, where nearly every view is new.
"""

import math
from collections.abc import Sequence

import numpy as np

from sparring.base.experience import Table, step_rows, with_rows
from sparring.base.reward_sensors import unseen_sensors
from sparring.base.state import Stateful
from sparring.learning.algorithms.unroll import by_time_step
from sparring.networks.traces import DECAY
from sparring_envs import BehaviorSpec
from sparring_envs.records import as_float

_MOST_VALUES = 4096
"""A larger sensor is a camera, in which nearly every pixel is always new."""
_BITS = 18


class Spread(Stateful):
    """Tracks how each of `width` values is spread about its mean."""

    saved = ("_moments", "reach")

    def __init__(self, width: int) -> None:
        self.width = width
        self._moments = np.zeros((3, width))
        """The sums of each value's powers 0, 1 and 2."""
        self.deviation = self.reach = np.zeros(width, np.float32)
        """The standard deviation, and the furthest distance from the mean. Neither magnifies a constant's rounding."""

    def centre(self, values: np.ndarray) -> np.ndarray:
        """Takes new values (rows, width), and returns them less their mean."""
        self._moments[0] += len(values)
        self._moments[1:] += values.sum(0, float), np.square(values, dtype=float).sum(0)
        _, mean, square = self._moments / self._moments[0]
        centred = values - mean.astype(np.float32)
        rounding = 1e-5 * np.abs(mean) + 1e-15
        self.deviation = (np.sqrt(np.maximum(square - mean**2, 0)) + rounding).astype(np.float32)
        self.reach = np.maximum(self.reach, np.abs(centred).max(0) + rounding.astype(np.float32))
        return centred


class Novelty(Stateful):
    """Measures the novelty of each step's next observation, from its vectors and small images.

    Entity `lists` count only for their rises. Each episode may have other entities, and so would always be rare.
    """

    saved = {"things": "_highs"} | {name: f"_{name}" for name in ("values", "peaks", "visits", "totals", "steps")}

    def __init__(self, spec: BehaviorSpec, lists: Sequence[int] = ()) -> None:
        shapes = {
            f"obs_{index}": each.shape
            for index, each in enumerate(spec.observation_specs)
            if index not in unseen_sensors(spec)
        }
        self._columns = [name for name, shape in shapes.items() if _is_measured(shape)]
        self._lists = [f"obs_{index}" for index in lists]
        self._highs = Spread(sum(shapes[x][0] for x in self._columns) + sum(shapes[x][1] for x in self._lists))
        """Of each vector's values, and of the highest value in each channel of an image, or feature of a list."""
        self._values = Spread(sum(math.prod(shapes[name]) for name in self._columns))
        self._peaks = np.zeros((0, self._highs.width), np.float32)
        """By slot, what each of those has lately reached in this episode."""
        self._planes = np.random.default_rng(0).standard_normal((self._values.width, _BITS), np.float32)
        self._visits = np.zeros(2**_BITS, np.uint8)
        self._totals = np.zeros(2)
        self._steps = 0

    def __call__(self, table: Table) -> np.ndarray:
        """Takes new trajectories, and returns each row's novelty. That of the run's steps so far averages 1."""
        novelty, steps = np.zeros_like(table["reward"]), step_rows(table)
        if not self._highs.width:
            return novelty
        sensors = [as_float(table[name]).reshape(*table[name].shape[:2], -1) for name in self._columns]
        highs = np.hstack([each.max(2) for each in sensors] + [table[name].max(1) for name in self._lists])
        values = np.hstack([highs[:, :0]] + [each.reshape(len(each), -1) for each in sensors])
        rises = self.rises(table, steps, self._highs.centre(highs) / self._highs.deviation)
        rarities = self.rarities(table, steps, self._values.centre(values) / self._values.reach)
        self._totals += rises.sum(), rarities.sum()
        self._steps += len(steps)
        means = np.maximum(self._totals / self._steps, 1e-9)
        novelty[steps] = (rises / means[0] + rarities / means[1]) / 2
        return novelty

    def rises(self, table: Table, steps: np.ndarray, values: np.ndarray) -> np.ndarray:
        """Returns how far each step's next `values` (rows, width) rose above its episode's peaks, which fade."""
        self._peaks = peaks = with_rows(self._peaks, table["slot"].max() + 1)
        rises = np.zeros(len(values), np.float32)
        for rows in by_time_step(steps, table["slot"][steps]):
            slots = table["slot"][rows]
            before = np.where(table["first"][rows, None], np.maximum(values[rows], 0), peaks[slots])
            rises[rows] = np.linalg.norm(np.maximum(values[rows + 1] - before, 0), axis=1)
            peaks[slots] = np.maximum(DECAY * before, values[rows + 1])
        return rises[steps]

    def rarities(self, table: Table, steps: np.ndarray, values: np.ndarray) -> np.ndarray:
        """Returns 1 / sqrt(visits) for the hash of each step's next `values`, or 0 if its trajectory has had that."""
        hashes = (values[steps + 1] @ self._planes > 0) @ (1 << np.arange(_BITS))
        seen, times = np.unique(hashes, return_counts=True)
        self._visits[seen] = np.minimum(self._visits[seen] + times, 255)
        trajectory = (table["position"] == 0).cumsum()[steps]
        _, firsts = np.unique(trajectory << _BITS | hashes, return_index=True)
        rarities = np.zeros(len(steps))
        rarities[firsts] = self._visits[hashes[firsts]].astype(float) ** -0.5
        return rarities


def _is_measured(shape: tuple[int, ...]) -> bool:
    is_list = len(shape) == 2
    return not is_list and 0 < math.prod(shape) <= _MOST_VALUES
