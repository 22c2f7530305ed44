"""torch's fused Adam, as a module whose state is keyed by parameter name."""

from collections.abc import Mapping

import torch
from torch import Tensor, nn
from torch.optim.adam import adam


class Adam(nn.Module):
    """A step whose gradient is not finite changes nothing, and is counted in `skipped`.

    `torch.optim.Adam` is not used because it imports torch's compiler, which takes seconds.
    """

    def __init__(self, networks: Mapping[str, nn.Module]) -> None:
        super().__init__()
        named = {name: each for name, each in nn.ModuleDict(networks).named_parameters() if each.requires_grad}
        self._trained: list[Tensor] = list(named.values())
        self._means = [torch.zeros_like(parameter) for parameter in self._trained]
        self._squares = [torch.zeros_like(parameter) for parameter in self._trained]
        self._steps = [parameter.new_zeros(()) for parameter in self._trained]
        for kind, tensors in (("mean", self._means), ("square", self._squares), ("step", self._steps)):
            for name, tensor in zip(named, tensors, strict=True):
                self.register_buffer(f"{name.replace('.', '/')}/{kind}", tensor)
        self.taken = 0
        self.skipped = self._trained[0].new_zeros(())

    def step(self, loss: Tensor, rate: float) -> None:
        gradients = torch.autograd.grad(loss, self._trained, materialize_grads=True)
        # The fused kernel walks raw memory, so a gradient must be laid out as its parameter is.
        laid_out = [
            gradient if gradient.stride() == parameter.stride() else torch.empty_like(parameter).copy_(gradient)
            for gradient, parameter in zip(gradients, self._trained, strict=True)
        ]
        with torch.no_grad():
            broken = (~torch.stack([loss, *torch._foreach_norm(laid_out)]).sum().isfinite()).float()
            self.taken += 1
            self.skipped += broken
            # The fused kernel skips by itself, with no wait for the device. Apple's GPUs lack that.
            fused = loss.device.type != "mps"
            if fused or not broken:
                adam(
                    *(self._trained, laid_out, self._means, self._squares, [], self._steps),
                    fused=fused,
                    found_inf=broken if fused else None,
                    amsgrad=False,
                    beta1=0.9,
                    beta2=0.999,
                    lr=rate,
                    weight_decay=0,
                    eps=1e-8,
                    maximize=False,
                )

    def take_counts(self) -> tuple[int, int]:
        """How many steps were tried and skipped since the last call."""
        counts = self.taken, int(self.skipped)
        self.taken = 0
        self.skipped.zero_()
        return counts
