"""The critics, which estimate values. Each has one head for each reward stream."""

import math
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from sparring.base.state import Weights, weights_under
from sparring.networks.actions import action_input_size
from sparring.networks.actor import Actor
from sparring.networks.attention import PooledAttention, embedding
from sparring.networks.body import Body, ObservationEncoder
from sparring.networks.layers import MLP, Memory, Precision, join, layer_norm, xavier_linear
from sparring.settings.network import NetworkSettings
from sparring_envs import BehaviorSpec


class Heads(nn.ModuleDict):
    """Holds one linear value head for each reward stream."""

    def __init__(self, inputs: int, streams: Sequence[str], outputs: int = 1) -> None:
        super().__init__({stream: xavier_linear(inputs, outputs) for stream in streams})

    def forward(self, encoding: Tensor) -> Tensor:
        """Returns every head's estimates side by side: (rows, streams * outputs)."""
        return join([head(encoding) for head in self.values()])


class Critic(nn.Module):
    """Estimates values. With an `action` and several outputs, it is one of SAC's Q networks."""

    def __init__(self, body: Body, streams: Sequence[str], outputs: int = 1) -> None:
        super().__init__()
        self.body = body
        self.heads = Heads(body.size, streams, outputs)

    def forward(
        self, obs: Sequence[Tensor], memory: Tensor | None = None, length: int = 1, action: Tensor | None = None
    ) -> tuple[Tensor, Tensor | None]:
        encoding, memory = self.body(obs, memory, length, action)
        return self.heads(encoding), memory


class SavedCritic(NamedTuple):
    """Holds what an algorithm needs of a checkpoint to rebuild its critic for an exported model."""

    weights: Weights
    actor: Actor
    network: NetworkSettings
    streams: list[str]
    strength: float
    """The strength of the game's own reward signal."""


class StateValue(nn.Module):
    """The `Critic` that a checkpoint has under `part`, for export, in the units of the game's reward."""

    def __init__(self, saved: SavedCritic, part: str, unit: float = 1) -> None:
        super().__init__()
        self.critic = Critic(Body(saved.actor.spec, saved.network), ["extrinsic"])
        self.critic.load_state_dict(weights_under(saved.weights, part), strict=False)  # Without the other heads.
        self._unit = unit / saved.strength
        self.memory_size = saved.actor.memory_size

    def forward(
        self, obs: Sequence[Tensor], encoding: Tensor, distribution: object, memory: Tensor | None
    ) -> tuple[Tensor, Tensor | None]:
        value, memory = self.critic(obs, memory)
        return value * self._unit, memory


class TwinCritic(nn.Module):
    """Two Q networks of one shape, with layer norm. Their weights are stacked, so that one product serves both.

    With a `count` of 1 there is only one, and each 2 in the shapes below is a 1.
    """

    def __init__(self, inputs: int, widths: Sequence[int], outputs: int, count: int = 2) -> None:
        super().__init__()
        sizes = list(pairwise((inputs, *widths, outputs)))
        self.weights = nn.ParameterList(torch.randn(count, *size) / math.sqrt(size[0]) for size in sizes)
        self.biases = nn.ParameterList(torch.zeros(count, 1, after) for _, after in sizes)
        self.weights[-1].detach().mul_(0.01)  # All actions start alike, so that the first policy explores evenly.
        # Observations that never vary are standardised to 0, and would leave every unit off, with no gradient.
        self.biases[0].detach().add_(torch.linspace(-0.1, 0.1, widths[0]))

    def forward(self, x: Tensor, frozen: bool = False) -> Tensor:
        """Maps (rows, inputs), or each twin's own (2, rows, inputs), to (2, rows, outputs).

        If `frozen`, gradients reach only the input.
        """
        x = x.expand(len(self.biases[0]), *x.shape[-2:])
        for index, (weight, bias) in enumerate(zip(self.weights, self.biases, strict=True)):
            if index > 0:
                x = layer_norm(x).relu()
            x = torch.baddbmm(bias.detach(), x, weight.detach()) if frozen else torch.baddbmm(bias, x, weight)
        return x


class GroupCritic(nn.Module):
    """Estimates a group's value or an agent's baseline, as POCA's centralised critic.

    It attends over the group, and its tokens decide which of the two it gives.
    """

    largest_group: Tensor

    def __init__(self, spec: BehaviorSpec, settings: NetworkSettings, streams: Sequence[str]) -> None:
        super().__init__()
        width, last = settings.widths[0], settings.widths[-1]
        self.encoder = ObservationEncoder(spec, settings)
        self.observing = embedding(self.encoder.size, width)
        self.acting = embedding(self.encoder.size + action_input_size(spec.action_spec), width)
        self.attention = PooledAttention(width)
        self.hidden = MLP(width, settings.widths, settings.activation, math.sqrt(0.125 / width), settings.layer_norm)
        self.memory = Memory(last, settings.memory.memory_size) if settings.memory else None
        self.heads = Heads((self.memory.width if self.memory else last) + 1, streams)
        # The group's size starts with zero weight, or the first weights would decide whether agents like to leave.
        for head in self.heads.values():
            head.get_parameter("weight").detach()[:, -1] = 0
        self.precision = Precision()
        self.register_buffer("largest_group", torch.tensor(1.0))

    def tokens(self, obs: Sequence[Tensor], actions: Tensor, members: int) -> tuple[Tensor, Tensor]:
        """Builds the tokens of the value and of the baseline, each (rows, members, width).

        The inputs have rows * members rows, the agent itself being the first member. Only the baseline sees
        actions, and only the groupmates'.
        """
        with self.precision.context():
            encoded = self.encoder(obs)[0].unflatten(0, (-1, members))
            observing = functional.silu(self.observing(encoded))
            mates = torch.cat((encoded[:, 1:], actions.unflatten(0, (-1, members))[:, 1:]), 2)
            acting = functional.silu(self.acting(mates))
        return observing, torch.cat((observing[:, :1], acting), 1)

    def forward(
        self, tokens: Tensor, absent: Tensor, memory: Tensor | None, length: int
    ) -> tuple[Tensor, Tensor | None]:
        with self.precision.context():
            x = self.hidden(self.attention(tokens, absent)).float()
        if self.memory:
            x, memory = self.memory(x, memory, length)
        size = (1 - absent).sum(1, keepdim=True)
        return self.heads(join([x, 2 * size / self.largest_group - 1])), memory
