"""Running standardisation of vector observations."""

from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch import Tensor, nn

from sparring.experience import Table, observations, step_rows
from sparring_envs import BehaviorSpec

_CHUNK = 4096


class RunningMoments(nn.Module):
    """As in ML-Agents, it starts as if it had seen one value of mean 0 and variance 1."""

    count: Tensor
    mean: Tensor
    squares: Tensor
    shift: Tensor
    deviation: Tensor

    def __init__(self, size: int) -> None:
        super().__init__()
        # In float32, the moments would stop moving after some millions of steps.
        self.register_buffer("count", torch.tensor(1))
        self.register_buffer("mean", torch.zeros(size, dtype=torch.float64))
        self.register_buffer("squares", torch.ones(size, dtype=torch.float64))
        self.register_buffer("shift", torch.zeros(size))
        self.register_buffer("deviation", torch.ones(size))

    def forward(self, x: Tensor) -> Tensor:
        return ((x - self.shift) / self.deviation).clamp(-5, 5)

    def update(self, values: np.ndarray) -> None:
        centred = torch.from_numpy(values) - self.mean
        self.count += len(values)
        move = centred.sum(0) / self.count
        self.mean += move
        self.squares += (centred * (centred - move)).sum(0)
        self.shift.copy_(self.mean.float())
        self.deviation.copy_((self.squares / self.count).sqrt().float())

    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> "RunningMoments":
        # The moments stay on the CPU, since Apple's GPUs have no float64.
        self.shift, self.deviation = fn(self.shift), fn(self.deviation)
        return self


class Normalizer(nn.Module):
    """Standardises the vector sensors if `enabled`, and passes all others through."""

    def __init__(self, spec: BehaviorSpec, enabled: bool) -> None:
        super().__init__()
        self._moments = {
            index: RunningMoments(sensor.shape[0])
            for index, sensor in enumerate(spec.observation_specs)
            if enabled and len(sensor.shape) == 1
        }
        for index, moments in self._moments.items():
            self.add_module(str(index), moments)

    @property
    def untouched(self) -> bool:
        """Whether it is in use and has seen nothing yet."""
        return any(moments.count == 1 for moments in self._moments.values())

    def forward(self, obs: Sequence[Tensor]) -> list[Tensor]:
        return [self._moments[index](x) if index in self._moments else x for index, x in enumerate(obs)]

    def update(self, table: Table) -> None:
        rows, columns = step_rows(table), observations(table)
        for index, moments in self._moments.items():
            for start in range(0, len(rows), _CHUNK):
                moments.update(columns[index][rows[start : start + _CHUNK]])
