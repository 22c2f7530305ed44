"""How the outputs of DAC's critic stand for values: as histograms over returns, or as the returns themselves.

The outputs are (twins, rows, 1 + all choices, streams, bins): a part that all choices share, then each one's own.
"""

from collections.abc import Sequence

import torch
from torch import Tensor

from sparring.learning.algorithms import maths
from sparring.networks.actions import Branches
from sparring.networks.layers import join

BINS = 51
LARGEST_RETURN = 4
"""The size of the largest return so far, in the critic's units. The bins reach a quarter further."""


def bin_centres() -> Tensor:
    """Returns the return (bins,) that each bin of a histogram stands for, in the critic's units."""
    return 1.25 * LARGEST_RETURN * torch.linspace(-1, 1, BINS)


def one_hot(choices: Tensor, branches: Sequence[Tensor]) -> list[Tensor]:
    """Marks `choices` (rows, branches) among each branch's numbers, as (rows, choices) for each."""
    return [(choices[:, index, None] == numbers).float() for index, numbers in enumerate(branches)]


def weighted(parts: Tensor, weights: Tensor) -> Tensor:
    """Sums choices' own outputs by `weights` (rows, choices), which gives (twins, rows, streams, bins)."""
    twins, rows, choices, *rest = parts.shape
    return (parts.reshape(twins, rows, choices, -1) * weights[:, :, None]).sum(2).reshape(twins, rows, *rest)


class Histograms:
    """Values as logits of a histogram, trained by cross-entropy. Each choice adds its own to the shared ones."""

    width = BINS

    def __init__(self, device: torch.device) -> None:
        self._centres = bin_centres().to(device)

    def value(self, outputs: Tensor) -> Tensor:
        """Reduces (..., bins) to (...)."""
        return (outputs.softmax(-1) * self._centres).sum(-1)

    def loss(self, outputs: Tensor, target: Tensor) -> Tensor:
        """Returns the loss (rows, streams) of outputs (twins, rows, streams, bins)."""
        return -(outputs.log_softmax(-1) * maths.histogram_target(target, self._centres)).sum((0, 3))

    def of_choices(self, outputs: Tensor, chosen: Tensor, policy: Branches) -> Tensor:
        """Returns the outputs (twins, rows, streams, bins) for the choices that `chosen` (rows, all choices) marks."""
        return outputs[:, :, 0] + weighted(outputs[:, :, 1:], chosen)

    def of_policy(self, outputs: Tensor, drawn: Tensor) -> Tensor:
        """Returns the same for the policy, from choices that were `drawn` from it."""
        return outputs[:, :, 0] + weighted(outputs[:, :, 1:], drawn)


class Scalars:
    """Values as plain numbers, trained by their squared error. It has the methods of `Histograms`.

    The shared output is the policy's value, and a choice's own is its advantage, which is centred under the policy.
    """

    width = 1
    _LARGEST_TARGET = 10 * LARGEST_RETURN

    def value(self, outputs: Tensor) -> Tensor:
        return outputs.squeeze(-1)

    def loss(self, outputs: Tensor, target: Tensor) -> Tensor:
        return (self.value(outputs) - target.clamp(-self._LARGEST_TARGET, self._LARGEST_TARGET)).square().sum(0)

    def of_choices(self, outputs: Tensor, chosen: Tensor, policy: Branches) -> Tensor:
        chances = join([each.detach().softmax(1) for each in policy.logits])
        return outputs[:, :, 0] + weighted(outputs[:, :, 1:], chosen - chances)

    def of_policy(self, outputs: Tensor, drawn: Tensor) -> Tensor:
        return outputs[:, :, 0]
