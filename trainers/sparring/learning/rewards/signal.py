"""What the learned rewards have in common."""

from collections.abc import Sequence

import attrs
from torch import Tensor, nn

from sparring.networks.body import Body
from sparring.networks.normalizer import Normalizer
from sparring.settings.behavior import RewardSettings
from sparring_envs import BehaviorSpec


class Features(nn.Module):
    """Encodes the observations for a learned reward, with its own normaliser and body. It has no memory."""

    def __init__(self, spec: BehaviorSpec, settings: RewardSettings, extra_size: int = 0) -> None:
        super().__init__()
        self.normalizer = Normalizer(spec, settings.network_settings)
        self.body = Body(spec, attrs.evolve(settings.network_settings, memory=None), extra_size)
        self.size = self.body.size

    def forward(self, obs: Sequence[Tensor], extra: Tensor | None = None) -> Tensor:
        return self.body(self.normalizer(obs), extra=extra)[0]
