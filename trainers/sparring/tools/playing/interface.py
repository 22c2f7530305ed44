"""What evaluation needs of a trained model, whether it is a checkpoint or an `.onnx` file."""

from collections.abc import Collection
from typing import NamedTuple, Protocol

import numpy as np

from sparring_envs import ActionSpec, ActionTuple, BehaviorSpec
from sparring_envs.wire.decode import Misread


class _ActionsAndMemory(NamedTuple):
    actions: ActionTuple
    memory: np.ndarray | None
    """(agents, memory size), to pass to the same agents' next decision. None for a policy without memory."""


class Decision(_ActionsAndMemory):
    """A policy's actions for a batch of agents, with their new memory. It unpacks as those two."""

    value: np.ndarray | None = None
    """(agents,): the discounted return that the critic expects, if the model has that output."""
    probabilities: list[np.ndarray] | None = None
    """(agents, choices) for each branch, if the model has that output."""


class Model(Protocol):
    """A trained model that can act: a checkpoint's actor, or an `.onnx` file."""

    actions: ActionSpec
    memory_size: int
    description: str
    uncleared: Collection[int]
    """The sensors whose dummy rows the game's package leaves as they were, which `adapt_to` finds."""

    def adapt_to(self, spec: BehaviorSpec, package_version: str, misread: Misread | None = None) -> bool:
        """Prepares the model to play a game's behavior. Returns whether their shapes fit.

        `misread` has the game's images that earlier trainers decoded wrongly.
        """

    def decide(
        self, obs: list[np.ndarray], allowed: np.ndarray | None, memory: np.ndarray | None, deterministic: bool
    ) -> Decision:
        """Returns the actions and new memory of a batch of agents. `allowed` is the mask of discrete actions."""
