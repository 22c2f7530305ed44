"""The `pooling` encoder of entity lists. Its cost grows with the entities, where attention's grows with their pairs.

It reads each list twice. The first few entities are given in place, since games often put the nearest or the next one
first. And all go through shared layers, each beside the agent's other observations, and are pooled.
"""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from sparring.networks.layers import is_positive, join, kaiming_linear

IN_PLACE, POOLED_WIDTH = 4, 32


def with_presence(entities: Tensor, values: Tensor) -> Tensor:
    """Returns `values` with a 1 after each entity's, and zeros for the padding of `entities`.

    Both are (rows, entities, features).
    """
    _, count, size = entities.shape
    present = is_positive(entities.reshape(-1, size).abs().sum(1, keepdim=True))
    return torch.cat((values.reshape(-1, size) * present, present), 1).reshape(-1, count, size + 1)


def without_spare_padding(entities: Tensor) -> Tensor:
    """Drops the places of (rows, entities, features) that no row fills. Few sizes result, so each can be captured."""
    filled = entities.any(0).any(1).nonzero()
    return entities[:, : max(1 << int(filled[-1]).bit_length() if len(filled) else 0, IN_PLACE)]


class PoolingEncoder(nn.Module):
    """Encodes lists of these `shapes`, as `with_presence` gives them: first the pooled part, then those in place."""

    def __init__(self, shapes: Sequence[tuple[int, ...]], own_size: int) -> None:
        super().__init__()
        self.own = kaiming_linear(own_size, POOLED_WIDTH, 0.5) if own_size else None
        self.lists = nn.ModuleList(kaiming_linear(size + 1, POOLED_WIDTH) for _, size in shapes)
        self.shared = kaiming_linear(POOLED_WIDTH, POOLED_WIDTH)
        self.in_place = [min(count, IN_PLACE) for count, _ in shapes]
        self.size = POOLED_WIDTH + sum(
            count * (size + 1) for count, (_, size) in zip(self.in_place, shapes, strict=True)
        )

    def forward(self, lists: Sequence[Tensor], own: Tensor | None) -> Tensor:
        beside = self.own(own).reshape(-1, 1, POOLED_WIDTH) if self.own else None
        squares, firsts = [], []
        for layer, entities, in_place in zip(self.lists, lists, self.in_place, strict=True):
            _, count, size = entities.shape
            each = entities.reshape(-1, size)
            x = layer(each)
            if beside is not None:
                x = (x.reshape(-1, count, POOLED_WIDTH) + beside).reshape(-1, POOLED_WIDTH)
            x = self.shared(functional.relu(x)).relu() * each[:, -1:]
            squares.append(x.square().reshape(-1, count, POOLED_WIDTH).sum(1))
            firsts.append(entities.reshape(-1, count * size)[:, : in_place * size])
        # A length goes mostly by the largest, as a maximum does, but counts the others too.
        return join([(sum(squares[1:], squares[0]) + 1e-4).sqrt(), *firsts])
