"""What an algorithm is given, and what it must do."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, Protocol

import torch
from torch import nn

from sparring.base.experience import Table
from sparring.base.state import Random
from sparring.learning.rewards.streams import RewardStreams
from sparring.networks.actor import Actor
from sparring.networks.devices import Placement
from sparring.settings.behavior import BehaviorSettings
from sparring.stats.window import Metrics


class Kit(NamedTuple):
    """Holds the parts that every algorithm works with."""

    settings: BehaviorSettings
    actor: Actor
    rewards: RewardStreams
    stats: Metrics
    random: Random
    device: torch.device
    cuda_graphs: bool
    placement: Placement
    load_expert: Callable[[str], Table]
    """Reads the demonstrations at a path."""


class Algorithm(Protocol):
    """Defines what a learning algorithm must do.

    If it has a `ReplayBuffer` under the name `replay`, that is saved with the checkpoints. These are optional:

    - `for_acting()` gives weights that are to play in place of the actor's.
    - `go_on_from(state)` is called once it has another run's weights, with that run's state if it had this algorithm.
    - `forget_experience()` is called when the game's rules have changed.
    - The static `value_for_export(SavedCritic)` gives `export --with value` its network.
    - The static `rearrange(Transfer)` carries the critic over to a changed game.
    """

    learned: nn.ModuleDict
    """Its own networks and optimizers."""

    def due(self, waiting_rows: int) -> bool:
        """Returns whether `update` has work, once the pending rows have been added."""

    def add(self, table: Table) -> None:
        """Takes trajectories, with a column `rewards` (rows, streams)."""

    def update(self, step: int) -> Iterator[None]:
        """Takes the gradient steps of one update, and yields wherever behavioral cloning should follow."""

    def state_dict(self) -> dict[str, Any]:
        """Returns all the state for a checkpoint that is not in `learned`."""

    def load_state_dict(self, state: dict[str, Any]) -> None: ...
