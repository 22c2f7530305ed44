"""A moving average of a network's weights, which is what is saved and exported.

Each gradient step moves a policy by more noise than progress, and the average has the progress without the noise. The
trained weights still play in training, where that noise gets agents out of the places in which they are stuck.
"""

from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import Tensor, nn

from sparring.base.state import Stateful
from sparring.networks.adam import soft_update

_SPAN, _SHARE_OF_RUN = 300, 0.3
"""The average spans so many gradient steps, but at most this share of those so far, to keep up with early learning."""


class WeightAverage(Stateful):
    """Keeps a network at the average of its recent weights if that `is_wanted`, except while it is `training`."""

    saved = {"trained": "_other"}

    def __init__(self, network: nn.Module, is_wanted: bool) -> None:
        named = dict(network.named_parameters()) if is_wanted else {}
        self._names = list(named)
        self._weights = [each.detach() for each in named.values()]
        self._span: float = _SPAN
        self._other: list[Tensor] = []
        """The weights that the network does not have at the moment."""

    @property
    def trained(self) -> dict[str, Tensor]:
        """Returns the latest trained weights by name, between updates. Before the first there are none."""
        return dict(zip(self._names, self._other, strict=False))

    @contextmanager
    def training(self) -> Iterator[None]:
        self._other = self._other or [each.clone() for each in self._weights]
        self._swap()
        try:
            yield
        finally:
            self._swap()

    def widen(self) -> None:
        """Lets the average span its share of the run from now on, however long that becomes."""
        self._span = float("inf")

    def follow(self, steps: int, steps_so_far: int) -> None:
        """Moves the average toward the trained weights, after so many gradient `steps`."""
        if self._weights:
            span = min(self._span, 1 + _SHARE_OF_RUN * steps_so_far)
            soft_update(self._other, self._weights, 1 - (1 - 1 / span) ** steps)

    def _swap(self) -> None:
        if self._weights:
            held = [each.clone() for each in self._weights]
            torch._foreach_copy_(self._weights, self._other)
            self._other = held
