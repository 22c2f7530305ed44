"""Running standardisation of vector observations."""

from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch import Tensor, nn

from sparring.experience import Table, observations, step_rows
from sparring.settings.behavior import NetworkSettings
from sparring_envs import BehaviorSpec

_CHUNK = 4096


class RunningMoments(nn.Module):
    """Standardises one vector sensor by its running mean and variance.

    As in ML-Agents, it starts as if it had seen one value of mean 0 and variance 1.
    """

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
    """Prepares observations for the networks: with `normalize`, it standardises the vector sensors."""

    def __init__(self, spec: BehaviorSpec, settings: NetworkSettings) -> None:
        super().__init__()
        self._scrambled = [
            i
            for i, each in enumerate(spec.observation_specs)
            if i in settings.scrambled_images and len(each.shape) == 3
        ]
        self._moments = {
            index: RunningMoments(sensor.shape[0])
            for index, sensor in enumerate(spec.observation_specs)
            if settings.normalize and len(sensor.shape) == 1
        }
        for index, moments in self._moments.items():
            self.add_module(str(index), moments)

    @property
    def untouched(self) -> bool:
        """Returns whether the normaliser is in use and has seen nothing yet."""
        return any(moments.count == 1 for moments in self._moments.values())

    def forward(self, obs: Sequence[Tensor]) -> list[Tensor]:
        prepared = [self._moments[index](x) if index in self._moments else x for index, x in enumerate(obs)]
        for index in self._scrambled:
            # As ML-Agents read them: values with their channels last, taken for channels first.
            prepared[index] = obs[index].permute(0, 2, 3, 1).reshape(-1, *obs[index].shape[1:])
        return prepared

    def update(self, table: Table) -> None:
        rows = step_rows(table)
        columns = observations(table)
        for index, moments in self._moments.items():
            for start in range(0, len(rows), _CHUNK):
                moments.update(columns[index][rows[start : start + _CHUNK]])
