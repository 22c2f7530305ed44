"""How the parts of a run save their state in a checkpoint, and load it."""

from collections.abc import Mapping
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor

Weights = dict[str, Tensor]
EXPLORATION = "exploration"
"""The key under which the strength of exploration travels to the games, with the actor's weights."""


class Stateful:
    """Gives a part of a run the `state_dict` and `load_state_dict` that put its state into checkpoints.

    `saved` names the attributes to keep: plain data, arrays, or parts with a `state_dict` of their own. As a mapping
    from checkpoint key to attribute, it lets an attribute be renamed without a change of format. As a tuple of
    attributes, each key is the attribute's name without leading underscores.
    """

    saved: ClassVar[tuple[str, ...] | Mapping[str, str]] = ()

    def state_dict(self) -> dict[str, Any]:
        values = {key: getattr(self, name) for key, name in self._attributes_by_key().items()}
        return {key: part.state_dict() if hasattr(part, "state_dict") else part for key, part in values.items()}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        for key, name in self._attributes_by_key().items():
            part = getattr(self, name)
            if hasattr(part, "state_dict"):
                part.load_state_dict(state[key])
            else:
                setattr(self, name, state[key])

    def _attributes_by_key(self) -> Mapping[str, str]:
        return self.saved if isinstance(self.saved, Mapping) else {name.lstrip("_"): name for name in self.saved}


class Random(Stateful):
    """Generates random numbers for one owner, so that nothing else in the process can disturb a seeded run."""

    def __init__(self, *seed: int) -> None:
        self.numpy = np.random.default_rng(seed)

    def normal(self, like: Tensor) -> Tensor:
        return torch.from_numpy(self.numpy.standard_normal(like.shape, np.float32)).to(like.device)

    def uniform(self, like: Tensor) -> Tensor:
        return torch.from_numpy(self.numpy.random(like.shape, np.float32)).to(like.device)

    def state_dict(self) -> dict[str, Any]:
        return dict(self.numpy.bit_generator.state)

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.numpy.bit_generator.state = state


def weights_under(weights: Weights, prefix: str) -> Weights:
    """Returns one module's weights, under the names that they have inside it."""
    return {key.removeprefix(f"{prefix}."): each for key, each in weights.items() if key.startswith(f"{prefix}.")}


def copy_state(state: Any) -> Any:
    """Returns a copy on the CPU that later learning cannot change. It is far quicker than `copy.deepcopy`."""
    if isinstance(state, dict):
        return {key: copy_state(value) for key, value in state.items()}
    if isinstance(state, list | tuple):
        return [copy_state(value) for value in state]
    if isinstance(state, Tensor):
        return state.detach().to("cpu", copy=True)
    return state.copy() if isinstance(state, np.ndarray) else state
