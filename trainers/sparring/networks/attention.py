"""Attention over a varying number of things: entities for the actor, groupmates for POCA's critic."""

import math
from collections.abc import Sequence

from torch import Tensor, nn
from torch.nn import functional

from sparring.networks.layers import join, layer_norm, normal_linear

ENTITY_WIDTH = 128


def embedding(inputs: int, width: int) -> nn.Linear:
    """Builds a linear layer with the small initial weights that attention uses."""
    return normal_linear(inputs, width, math.sqrt(0.125 / width))


class PooledAttention(nn.Module):
    """Applies one layer of residual self-attention, then takes the mean over the tokens that are present."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.heads = math.gcd(width, 4)
        self.query, self.key, self.value, self.output = (embedding(width, width) for _ in range(4))

    def forward(self, tokens: Tensor, absent: Tensor) -> Tensor:
        """Maps tokens (rows, tokens, width) and a 0/1 mask (rows, tokens) to (rows, width)."""
        _, count, width = tokens.shape
        tokens = layer_norm(tokens)
        query, key, value = (
            layer(tokens).reshape(-1, count, self.heads, width // self.heads)
            for layer in (self.query, self.key, self.value)
        )
        # Scaled by the whole width, not a head's: ML-Agents' weights were trained so.
        scores = query.permute(0, 2, 1, 3) @ key.permute(0, 2, 3, 1) / math.sqrt(width)
        weights = (scores + absent.reshape(-1, 1, 1, count) * -1e6).softmax(3)
        mixed = (weights @ value.permute(0, 2, 1, 3)).permute(0, 2, 1, 3).reshape(-1, count, width)
        present = 1 - absent
        outputs = layer_norm(self.output(mixed) + tokens) * present.reshape(-1, count, 1)
        return outputs.sum(1) / (present.sum(1, keepdim=True) + 1e-7)


class EntityEncoder(nn.Module):
    """Encodes all entity lists together by attention, each entity seen beside the agent's other observations."""

    size = ENTITY_WIDTH

    def __init__(self, shapes: Sequence[tuple[int, ...]], own_size: int) -> None:
        super().__init__()
        self.own = embedding(own_size, ENTITY_WIDTH) if own_size else None
        own_width = ENTITY_WIDTH if own_size else 0
        self.lists = nn.ModuleList(embedding(own_width + size, ENTITY_WIDTH) for _, size in shapes)
        self.attention = PooledAttention(ENTITY_WIDTH)

    def forward(self, lists: Sequence[Tensor], own: Tensor | None) -> Tensor:
        """Encodes lists that are each (rows, entities, features). A row of nearly zeros is padding."""
        own = functional.silu(self.own(own)) if self.own else None
        tokens = [_embed(layer, entities, own) for layer, entities in zip(self.lists, lists, strict=True)]
        absent = [((entities * entities).sum(2) < 0.01).float() for entities in lists]
        return self.attention(functional.silu(join(tokens)), join(absent))


def _embed(layer: nn.Module, entities: Tensor, own: Tensor | None) -> Tensor:
    """Computes `layer([own, entity])`, without repeating the first half for every entity."""
    if own is None:
        return layer(entities)
    weight, bias = layer.get_parameter("weight"), layer.get_parameter("bias")
    shared = functional.linear(own, weight[:, :ENTITY_WIDTH], bias).reshape(-1, 1, ENTITY_WIDTH)
    return functional.linear(entities, weight[:, ENTITY_WIDTH:]) + shared
