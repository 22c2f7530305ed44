"""What the learned rewards have in common."""

from collections.abc import Sequence
from typing import Protocol

import attrs
from torch import Tensor, nn

from sparring.base.experience import Rows, Table
from sparring.networks.body import Body
from sparring.networks.normalizer import Normalizer
from sparring.settings.behavior import RewardSettings
from sparring_envs import BehaviorSpec


class LearnedReward(Protocol):
    """Defines what a reward signal with a network of its own must do."""

    def observe(self, table: Table) -> None:
        """Sees each new trajectory once."""

    def __call__(self, rows: Rows) -> Tensor:
        """Returns the reward (rows,), before `strength`."""

    def loss(self, rows: Rows) -> tuple[Tensor, dict[str, Tensor]]:
        """Returns the loss for one gradient step on unpadded rows, with the statistics to show."""


class Features(nn.Module):
    """Encodes the observations for a learned reward, with its own normaliser and body. It has no memory."""

    def __init__(self, spec: BehaviorSpec, settings: RewardSettings, extra_size: int = 0) -> None:
        super().__init__()
        self.normalizer = Normalizer(spec, settings.network_settings)
        self.body = Body(spec, attrs.evolve(settings.network_settings, memory=None), extra_size)
        self.size = self.body.size

    def forward(self, obs: Sequence[Tensor], extra: Tensor | None = None) -> Tensor:
        return self.body(self.normalizer(obs), extra=extra)[0]
