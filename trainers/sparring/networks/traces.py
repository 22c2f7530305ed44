"""A memory with no weights: the middle of each vector value's recent range, and a short vector's last change.

A rise lifts that middle as far as a dip lowers it, wherever the value usually lies. The networks read these as further
sensors. Nothing in them is learned, so a stored memory never goes stale, and a replay can sample single steps. Zeros in
give zeros out, so Unity's dummy row leaves the memory empty.
"""

from collections.abc import Sequence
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
        self.parts = [Trace("range", *each) for each in sizes.items()]
        self.parts += [Trace("change", index, size) for index, size in sizes.items() if size <= _SHORT]
        self.size = sum(each.size for each in self.parts)
        self.memory_size = self.size + (0 if rising else sum(sizes.values()))
        """A range has two ends."""
        derived = [sensors[each.sensor]._replace(name=f"{each.kind} of {each.sensor}") for each in self.parts]
        self.spec = spec._replace(observation_specs=[*sensors, *derived]) if derived else spec
        """The behavior as the networks see it."""

    def __call__(self, obs: Sequence[Tensor], memory: Tensor) -> tuple[list[Tensor], Tensor]:
        """Returns raw observations with the derived ones after them, and the next memory (rows, memory_size)."""
        has_begun = is_positive(memory.abs().sum(1, keepdim=True))
        derived: list[Tensor] = []
        kept: list[Tensor] = []

        def recall(size: int) -> Tensor:
            start = sum(each.shape[1] for each in kept)
            return memory[:, start : start + size]

        for kind, sensor, size in self.parts:
            now = obs[sensor]
            if kind == "change":
                before = recall(size)
                derived.append((now - before) * is_positive(before.abs().sum(1, keepdim=True)))
                kept.append(now)
            elif self._rising:
                derived.append(now + (recall(size) * DECAY - now).relu())
                kept.append(derived[-1])
            else:
                kept.append(now + (recall(size) - now).relu() * (has_begun * DECAY))
                kept.append(now - (now - recall(size)).relu() * (has_begun * DECAY))
                derived.append(kept[-2] + kept[-1])
        return [*obs, *derived], join(kept)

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
