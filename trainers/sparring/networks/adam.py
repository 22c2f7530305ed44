"""Adam, as a module around torch's fused kernel, with its state keyed by parameter name."""

import math
from collections.abc import Mapping, Sequence

import torch
from torch import Tensor, nn

_CONSTANTS = {"beta1": 0.9, "beta2": 0.999, "eps": 1e-8, "weight_decay": 0.0, "amsgrad": False, "maximize": False}


class CutShort(BaseException):
    """Raised in place of a gradient step, to end the update. A plug-in's `except Exception` lets it pass."""


class Adam(nn.Module):
    """Optimizes the parameters of some networks with Adam.

    A step whose loss or gradient is not finite changes nothing, and is counted.

    `torch.optim.Adam` takes seconds to import torch's compiler, and on a small network its bookkeeping takes five
    times as long as the kernel.
    """

    steps: Tensor

    def __init__(self, networks: Mapping[str, nn.Module]) -> None:
        super().__init__()
        named = {name: each for name, each in nn.ModuleDict(networks).named_parameters() if each.requires_grad}
        self._trained: list[Tensor] = list(named.values())
        self._means = [torch.zeros_like(parameter) for parameter in self._trained]
        self._squares = [torch.zeros_like(parameter) for parameter in self._trained]
        for kind, tensors in (("mean", self._means), ("square", self._squares)):
            for name, tensor in zip(named, tensors, strict=True):
                self.register_buffer(f"{name.replace('.', '/')}/{kind}", tensor)
        # As a float32 it stops counting at 2^24, long after the bias correction that it serves has reached 1.
        self.register_buffer("steps", self._trained[0].new_zeros(()))
        self._state: tuple[list[Tensor], ...] = self._means, self._squares, [], [self.steps] * len(named)
        self.gradient_count = len(named) + 1
        """The length of what `gradients` returns."""
        self.stopped = False
        """Once this is set, from any thread, a step raises `CutShort`."""
        self._tried = 0
        self._skipped: Tensor | int = 0
        self._sizes: Tensor | None = None

    def step(self, loss: Tensor, rate: float) -> None:
        """Takes one gradient step on `loss`, with the learning rate `rate`."""
        self.apply_gradients(self.gradients(loss), rate)

    def gradients(self, loss: Tensor, retain_graph: bool = False) -> list[Tensor]:
        """Returns each parameter's gradient, and then a vector of the loss and their norms. It changes nothing."""
        found = torch.autograd.grad(loss, self._trained, retain_graph=retain_graph, materialize_grads=True)
        # The kernel walks raw memory, so a gradient must be laid out as its parameter is.
        gradients = [each.contiguous() for each in found]
        return [*gradients, torch.stack([loss.detach(), *torch._foreach_norm(gradients)])]

    def apply_gradients(self, gradients: Sequence[Tensor], rate: float) -> None:
        """Moves the parameters by what `gradients` returned."""
        if self.stopped:
            raise CutShort
        *gradients, self._sizes = gradients
        broken = None
        self._tried += 1
        if self._sizes.is_cuda:
            # Reading the sizes would wait for the GPU, so the kernel is left to do the skipping.
            broken = (~self._sizes.sum().isfinite()).float()
            self._skipped = self._skipped + broken
            self.steps.add_(1 - broken)
        elif math.isfinite(sum(self._sizes.tolist())):
            self.steps.add_(1)
        else:
            self._skipped += 1
            return
        with torch.no_grad():
            torch._fused_adam_(self._trained, gradients, *self._state, lr=rate, found_inf=broken, **_CONSTANTS)  # type: ignore[call-overload]

    def take_gradient_norm(self) -> float | None:
        """Returns the gradient norm of the latest step, if there was one since the last call."""
        sizes, self._sizes = self._sizes, None
        return None if sizes is None else math.hypot(*sizes.tolist()[1:])

    def take_counts(self) -> tuple[int, int]:
        """Returns how many gradient steps were tried and skipped since the last call."""
        counts = self._tried, int(self._skipped)
        self._tried = self._skipped = 0
        return counts


@torch.no_grad()
def soft_update(target: list[Tensor], source: list[Tensor], tau: float) -> None:
    """Moves a target network's weights the share `tau` of the way to another's (Polyak averaging)."""
    torch._foreach_lerp_(target, source, tau)
