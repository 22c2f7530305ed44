"""The building blocks. Their first weights are drawn as in ML-Agents, because tuned rates rely on that."""

import math
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import partial

import torch
from torch import Tensor, nn
from torch.nn import functional

from sparring.settings.network import Activation

ACTIVATIONS: dict[Activation, Callable[[Tensor], Tensor]] = {
    "swish": functional.silu,
    "relu": functional.relu,
    "leaky_relu": functional.leaky_relu,
    "elu": functional.elu,
    "tanh": torch.tanh,
    # The exact form needs Erf, which not every Unity engine has.
    "gelu": partial(functional.gelu, approximate="tanh"),
}


def normal_linear(inputs: int, outputs: int, std: float) -> nn.Linear:
    layer = nn.Linear(inputs, outputs)
    nn.init.normal_(layer.weight, std=std)
    nn.init.zeros_(layer.bias)
    return layer


def kaiming_linear(inputs: int, outputs: int, gain: float = 1.0) -> nn.Linear:
    return normal_linear(inputs, outputs, gain / math.sqrt(inputs))


def xavier_linear(inputs: int, outputs: int, gain: float = 1.0) -> nn.Linear:
    layer = nn.Linear(inputs, outputs)
    nn.init.xavier_uniform_(layer.weight, gain)
    nn.init.zeros_(layer.bias)
    return layer


def join(parts: Sequence[Tensor], dim: int = 1) -> Tensor:
    """Concatenates tensors. A single one is returned as it is."""
    return parts[0] if len(parts) == 1 else torch.cat(list(parts), dim)


def is_positive(x: Tensor) -> Tensor:
    """Returns 1 or 0, in operators that all of Unity's engines run."""
    return (x * 1e20).clamp(0, 1)


def layer_norm(x: Tensor) -> Tensor:
    return functional.layer_norm(x, x.shape[-1:])


def _rms_norm(x: Tensor) -> Tensor:
    return x / functional.linear(x.square(), torch.full((1, x.shape[1]), 1 / x.shape[1]), torch.tensor([1e-5])).sqrt()


class MLP(nn.Module):
    """Applies fully connected layers, each followed by the activation, and with `normed` by layer norm before it."""

    def __init__(
        self,
        inputs: int,
        widths: Sequence[int],
        activation: Activation = "swish",
        gain: float = 1,
        normed: bool = False,
    ) -> None:
        super().__init__()
        sizes = zip((inputs, *widths), widths, strict=False)
        self.layers = nn.ModuleList(kaiming_linear(before, after, gain) for before, after in sizes)
        self.activation = ACTIVATIONS[activation]
        self._norm = layer_norm if normed else None

    def forward(self, x: Tensor) -> Tensor:
        for layer in self.layers:
            x = self.activation(self._norm(layer(x)) if self._norm else layer(x))
        return x

    def fold_norm(self) -> None:
        """Moves the layer norm's centring into the weights, which spares a model operators. It cannot learn after."""
        if self._norm:
            self._norm = _rms_norm
            for each in self.parameters():
                each.detach().sub_(each.mean(0))


class HyperLayer(nn.Module):
    """Applies a linear layer whose weights a hypernetwork computes from a goal."""

    def __init__(self, inputs: int, outputs: int, goal_size: int) -> None:
        super().__init__()
        self.hidden = MLP(goal_size, (outputs, outputs))
        self.weights = nn.Linear(outputs, inputs * outputs)
        bound = 1 / math.sqrt(inputs * outputs)
        nn.init.uniform_(self.weights.weight, -bound, bound)
        nn.init.zeros_(self.weights.bias)
        self.bias = nn.Parameter(torch.zeros(outputs))

    def forward(self, x: Tensor, goal: Tensor) -> Tensor:
        """Maps inputs (rows, inputs) and goals (rows, goal_size) to (rows, outputs)."""
        inputs, outputs = x.shape[1], len(self.bias)
        weights = self.weights(layer_norm(self.hidden(goal))).reshape(-1, inputs, outputs)
        return (x.reshape(-1, 1, inputs) @ weights).reshape(-1, outputs) + self.bias


class Memory(nn.Module):
    """Runs an LSTM whose hidden and cell state are the two halves of one vector."""

    def __init__(self, inputs: int, memory_size: int) -> None:
        super().__init__()
        self.width = memory_size // 2
        self.lstm = nn.LSTM(inputs, self.width)
        for name, parameter in self.lstm.named_parameters():
            for gate, block in enumerate(parameter.detach().chunk(4)):
                if name.startswith("weight"):
                    nn.init.xavier_uniform_(block)
                else:
                    block.fill_(gate == 1)  # The forget gate starts open.

    def forward(self, x: Tensor, memory: Tensor, length: int) -> tuple[Tensor, Tensor]:
        """Maps (sequences * length, inputs) to (sequences * length, width) and the next memory (sequences, 1, size)."""
        steps = x.reshape(-1, length, x.shape[1]).transpose(0, 1)
        memory = memory.reshape(-1, 1, 2 * self.width)
        halves = memory[:, :, : self.width], memory[:, :, self.width :]
        outputs, state = self.lstm(steps, tuple(half.transpose(0, 1).contiguous() for half in halves))
        return outputs.transpose(0, 1).reshape(-1, self.width), torch.cat(state, 2).transpose(0, 1)


class Precision(nn.Module):
    """Gives the autocast context to compute in: bfloat16 for the hidden layers of large networks while they learn.

    Weights, heads and losses stay float32. Copies that act or are exported are in eval mode, and so use float32.
    """

    reduced = False

    def context(self) -> AbstractContextManager:
        return torch.autocast("cpu", torch.bfloat16) if self.reduced and self.training else nullcontext()


def reduce_precision(network: nn.Module) -> None:
    """Makes a network's hidden layers compute in bfloat16 while it learns."""
    for module in network.modules():
        if isinstance(module, Precision):
            module.reduced = True
