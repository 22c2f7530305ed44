"""What `keypoints` and `polar` read of an image: a fixed summary, so a replay can store it in place of the pixels."""

import math
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from sparring.base.experience import Table
from sparring.networks.custom import encoders_by_index
from sparring.settings.network import NetworkSettings
from sparring_envs import BehaviorSpec
from sparring_envs.records import as_float

_LONGEST_SIDE = 21
"""The most pixels that `keypoints` keeps along an image's longer side."""
RINGS, SECTORS = 4, 12
_FIRST_RING = 1.5
"""Its radius, in cells."""
_ROWS_AT_ONCE = 1024


def polar_weights(height: int, width: int) -> Tensor:
    """Returns how much each cell of a grid counts in each ring and sector around its middle: (rings * sectors, cells).

    The rings widen by one factor, up to the edge. A cell is shared among the four nearest patches, so their sums still
    tell where a lone thing is, short of the corners. Each row has a length of 1, so wide and narrow patches vary alike.
    """
    y, x = torch.cartesian_prod(*(torch.arange(side) - (side - 1) / 2 for side in (height, width))).T
    rings = (x.hypot(y) / _FIRST_RING).log() / math.log(max(height, width) / 2 / _FIRST_RING) * (RINGS - 1)
    by_ring = (1 - (rings.clamp(0, RINGS - 1) - torch.arange(RINGS)[:, None]).abs()).relu()
    turns = (y.atan2(x) / math.tau - torch.arange(SECTORS)[:, None] / SECTORS + 0.5) % 1 - 0.5
    by_sector = torch.where(x.hypot(y) > 0, (1 - SECTORS * turns.abs()).relu(), 1 / SECTORS)
    return functional.normalize((by_ring[:, None] * by_sector).flatten(0, 1))


class PolarSums:
    """Sums each channel of a grid over rings and sectors: finely near the agent, and coarsely far from it."""

    def __init__(self, shape: tuple[int, ...]) -> None:
        self.shape = shape[0], RINGS, SECTORS
        self.weights = polar_weights(*shape[1:])

    def __call__(self, grids: Tensor) -> Tensor:
        sums = functional.linear(grids.reshape(-1, self.weights.shape[1]), self.weights.to(grids.device))
        return sums.reshape(-1, *self.shape)


class SquareMeans:
    """Averages an image over squares."""

    def __init__(self, shape: tuple[int, ...], side: int) -> None:
        self.shape = shape[0], shape[1] // side, shape[2] // side
        self._side = side

    def __call__(self, images: Tensor) -> Tensor:
        # As a convolution, since Unity's own models have no pooling.
        side, same_channel = self._side, torch.eye(self.shape[0], device=images.device)[:, :, None, None]
        return functional.conv2d(images, same_channel.expand(-1, -1, side, side) / side**2, stride=side)


class Shrinker:
    """Shrinks the images that their encoder reads so. Those that are shrunk already pass as they are."""

    def __init__(self, spec: BehaviorSpec, settings: NetworkSettings) -> None:
        self._ways: dict[int, PolarSums | SquareMeans] = {}
        own, sensors = encoders_by_index(spec, settings.encoders), list(spec.observation_specs)
        for index, sensor in enumerate(sensors):
            if index not in own and (way := _way_to_shrink(sensor.shape, settings)):
                self._ways[index], sensors[index] = way, sensor._replace(shape=way.shape)
        self.spec = spec._replace(observation_specs=sensors)
        """The behavior, with its images as they are after shrinking."""

    def __call__(self, obs: Sequence[Tensor]) -> list[Tensor]:
        return [self._ways[index](x) if self._is_whole(index, x.shape) else x for index, x in enumerate(obs)]

    def table(self, table: Table) -> Table:
        shrunk = {}
        for index, way in self._ways.items():
            if self._is_whole(index, (column := table[f"obs_{index}"]).shape):
                parts = np.array_split(column, len(column) // _ROWS_AT_ONCE + 1)
                shrunk[f"obs_{index}"] = torch.cat([way(torch.from_numpy(as_float(each))) for each in parts]).numpy()
        return table | shrunk

    def _is_whole(self, index: int, shape: Sequence[int]) -> bool:
        return index in self._ways and tuple(shape[1:]) != self._ways[index].shape


def _way_to_shrink(shape: tuple[int, ...], settings: NetworkSettings) -> PolarSums | SquareMeans | None:
    if len(shape) != 3 or not all(shape):
        return None
    side = min(math.ceil(max(shape[1:]) / _LONGEST_SIDE), *shape[1:])
    if settings.vis_encode_type == "keypoints" and side > 1:
        return SquareMeans(shape, side)
    return PolarSums(shape) if settings.vis_encode_type == "polar" and math.prod(shape[1:]) > RINGS * SECTORS else None
