"""A memory with no weights: the middle of each vector value's recent range, and a short vector's last change.

A rise lifts that middle as far as a dip lowers it, wherever the value usually lies. The networks read these as further
sensors. Nothing in them is learned, so a stored memory never goes stale, and a replay can sample single steps. Zeros in
give zeros out, so Unity's dummy row leaves the memory empty.
"""

from collections.abc import Sequence
from itertools import accumulate, pairwise
from typing import Literal, NamedTuple

import numpy as np
import torch
from torch import Tensor

from sparring.base.experience import Table, observations
from sparring.base.reward_sensors import unseen_sensors
from sparring.networks.layers import is_positive, join
from sparring_envs import BehaviorSpec, ObservationType
from sparring_envs.records import as_float

DECAY = 0.99
"""The factor on a past value's distance from the present one, at each step. It halves a cue in 70 steps."""
_SHORT = 32
"""A vector up to this size is taken for hand-picked values, which may lack their speeds."""


class Trace(NamedTuple):
    """One further sensor, which is derived from the game's `sensor`."""

    kind: Literal["range", "change"]
    sensor: int
    size: int


class Traces:
    """Derives further sensors from a behavior's vectors and its memory. It has none unless it is `wanted`.

    Weights that were trained on traces which are only `rising` keep those.
    """

    def __init__(self, spec: BehaviorSpec, wanted: bool, rising: bool = False) -> None:
        self._rising = rising
        sensors, unseen = spec.observation_specs, unseen_sensors(spec)
        sizes = {
            index: each.shape[0]
            for index, each in enumerate(sensors)
            if wanted and len(each.shape) == 1 and each.shape[0] and each.observation_type is ObservationType.DEFAULT
            if index not in unseen
        }
        self._ranged = list(sizes.items())
        self.parts = [Trace("range", *each) for each in self._ranged]
        self.parts += [Trace("change", index, size) for index, size in sizes.items() if size <= _SHORT]
        self.size = sum(each.size for each in self.parts)
        self.memory_size = self.size + (0 if rising else sum(sizes.values()))
        """A range has two ends."""
        derived = [sensors[each.sensor]._replace(name=f"{each.kind} of {each.sensor}") for each in self.parts]
        self.spec = spec._replace(observation_specs=[*sensors, *derived]) if derived else spec
        """The behavior as the networks see it."""

    def __call__(self, obs: Sequence[Tensor], memory: Tensor) -> tuple[list[Tensor], Tensor]:
        """Returns raw observations with the derived ones after them, and the next memory (rows, memory_size)."""
        derived, kept = self._rises(obs, memory) if self._rising else self._ranges(obs, memory)
        start = sum(each.shape[1] for each in kept)
        for _, sensor, size in self.parts[len(derived) :]:
            before = memory[:, start : start + size]
            derived.append((obs[sensor] - before) * is_positive(before.abs().sum(1, keepdim=True)))
            kept.append(obs[sensor])
            start += size
        return [*obs, *derived], join(kept)

    def _ranges(self, obs: Sequence[Tensor], memory: Tensor) -> tuple[list[Tensor], list[Tensor]]:
        """Returns twice the middle of each sensor's range, and the ends: each sensor's highs, and then its lows."""
        now = join([obs[sensor] for sensor, _ in self._ranged for _ in range(2)])
        signs = torch.cat([torch.full((size,), sign) for _, size in self._ranged for sign in (1.0, -1.0)]).to(
            now.device
        )
        kept_share = is_positive(memory.abs().sum(1, keepdim=True)) * (signs * DECAY)
        ends = now + ((memory[:, : len(signs)] - now) * signs).relu() * kept_share
        bounds = list(accumulate((size for _, size in self._ranged for _ in range(2)), initial=0))
        halves = [ends[:, start:end] for start, end in pairwise(bounds)]
        return [high + low for high, low in zip(halves[::2], halves[1::2], strict=True)], [ends]

    def _rises(self, obs: Sequence[Tensor], memory: Tensor) -> tuple[list[Tensor], list[Tensor]]:
        bounds = pairwise(accumulate((size for _, size in self._ranged), initial=0))
        spans = zip(self._ranged, bounds, strict=True)
        highs = [obs[at] + (memory[:, start:end] * DECAY - obs[at]).relu() for (at, _), (start, end) in spans]
        return highs, list(highs)

    def of_rows(self, table: Table, rows: np.ndarray) -> tuple[list[np.ndarray], np.ndarray]:
        """Returns the derived sensors and the next memory of some rows of a table."""
        obs = [torch.from_numpy(as_float(each[rows]) if each.ndim == 2 else each[:0]) for each in observations(table)]
        seen, memory = self(obs, torch.from_numpy(table["memory"][rows]))
        return [each.numpy() for each in seen[len(obs) :]], memory.numpy()

    def with_memory(self, table: Table) -> Table:
        """Returns a table of whole episodes, such as a demonstration's, with the memory before each row."""
        if not self.size or "memory" in table:
            return table
        table = table | {"memory": np.zeros((len(table["position"]), self.memory_size), np.float32)}
        rows = np.flatnonzero(table["position"] == 0)
        while len(rows := rows[table["remaining"][rows] > 0]):
            table["memory"][rows + 1] = self.of_rows(table, rows)[1]
            rows = rows + 1
        return table

    def with_sensors(self, table: Table) -> Table:
        """Returns a table with a column for each derived sensor too, as the normaliser needs it."""
        if not self.size:
            return table
        derived, _ = self.of_rows(table, np.arange(len(table["position"])))
        return table | {f"obs_{index}": each for index, each in enumerate(derived, len(observations(table)))}
