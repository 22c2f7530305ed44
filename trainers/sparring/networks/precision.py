"""bfloat16 for the hidden layers of large networks while they learn. Weights, heads and losses stay float32."""

from contextlib import AbstractContextManager, nullcontext

import torch
from torch import nn

_UNCHANGED = nullcontext()


class Precision(nn.Module):
    """Gives the autocast context to compute in.

    Copies that act or are exported are in eval mode, and so use float32.
    """

    def __init__(self) -> None:
        super().__init__()
        self.reduced = False

    def context(self) -> AbstractContextManager:
        return torch.autocast("cpu", torch.bfloat16) if self.reduced and self.training else _UNCHANGED


def reduce_precision(network: nn.Module) -> None:
    """Makes a network's hidden layers compute in bfloat16 while it learns."""
    for module in network.modules():
        if isinstance(module, Precision):
            module.reduced = True
