"""One layer's weights, rearranged. The functions that move something change the dict, and never a tensor."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from sparring.base.state import Weights, weights_under
from sparring.networks.transfer.positions import NEW, Positions, chained, unchanged


class Inputs(NamedTuple):
    """Describes some inputs of a layer: their positions, and the mean of each old one."""

    positions: Positions
    means: Tensor

    def __add__(self, other: "Inputs") -> "Inputs":  # type: ignore[override]
        return Inputs(chained(self.positions, other.positions), torch.cat((self.means, other.means)))


def take(tensor: Tensor, positions: Positions, dim: int, fill: Tensor | float = 0.0) -> Tensor:
    """Rearranges one axis of a tensor. New entries get `fill`."""
    assert tensor.shape[dim] == positions.old_size, "the weights are not those of the old game"
    shape = list(tensor.shape)
    shape[dim] = len(positions.sources)
    result = torch.zeros(shape, dtype=tensor.dtype).add_(fill)
    (kept,) = np.nonzero(positions.sources != NEW)
    chosen = tensor.index_select(dim, torch.from_numpy(positions.sources[kept]))
    return result.index_copy_(dim, torch.from_numpy(kept), chosen)


def move_inputs(weights: Weights, weight: str, bias: str, inputs: Inputs) -> None:
    """Rearranges the inputs of a layer, which are on its weights' second axis, and folds the dropped ones in."""
    dropped = torch.from_numpy(inputs.positions.dropped)
    columns = weights[weight].index_select(1, dropped).movedim(1, -1)
    lost = columns @ inputs.means[dropped]
    weights[weight] = take(weights[weight], inputs.positions, 1)
    if bias in weights:
        # A convolution has a weight for each place in its kernel, and stacked twins keep an axis for the rows.
        weights[bias] = weights[bias] + (lost.sum((1, 2)) if columns.dim() == 4 else lost.view_as(weights[bias]))


def move_linear(weights: Weights, layer: str, inputs: Inputs) -> None:
    move_inputs(weights, f"{layer}.weight", f"{layer}.bias", inputs)


def kept_inputs(size: int) -> Inputs:
    """Returns inputs that do not change, such as a memory."""
    return Inputs(unchanged(size), torch.zeros(size))


def remove(weights: Weights, prefix: str) -> Weights:
    return {name: weights.pop(f"{prefix}.{name}") for name in weights_under(weights, prefix)}


def put(weights: Weights, prefix: str, module: Weights) -> None:
    weights |= {f"{prefix}.{name}": each for name, each in module.items()}
