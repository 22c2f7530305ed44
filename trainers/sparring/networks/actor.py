"""The network that acts, and that is exported."""

from collections.abc import Sequence

from torch import Tensor, nn

from sparring.errors import SparringError
from sparring.networks.actions import ActionHead, Distribution
from sparring.networks.body import Body
from sparring.networks.normalizer import Normalizer
from sparring.settings.behavior import BehaviorSettings
from sparring_envs import BehaviorSpec


class Actor(nn.Module):
    """Its normaliser serves the critics too, so callers normalise once and pass the result to both."""

    def __init__(self, spec: BehaviorSpec, settings: BehaviorSettings) -> None:
        super().__init__()
        if not spec.action_spec.continuous_size and not spec.action_spec.discrete_size:
            raise SparringError("The agents have no actions. Give them some in their Behavior Parameters.")
        network = settings.network_settings
        self.spec = spec
        self.memory_size = network.memory.memory_size if network.memory else 0
        self.normalizer = Normalizer(spec, network)
        self.body = Body(spec, network)
        init_std = getattr(settings.hyperparameters, "init_std", 1)
        self.head = ActionHead(self.body.size, spec.action_spec, settings.trainer_type == "sac", init_std)

    def forward(
        self, obs: Sequence[Tensor], allowed: Tensor | None, memory: Tensor | None = None, length: int = 1
    ) -> tuple[Distribution, Tensor | None]:
        """`obs` are normalised. Also returns the memory after each sequence of `length`."""
        encoding, memory = self.body(obs, memory, length)
        return self.head(encoding, allowed), memory
