"""The network that acts, and that is exported."""

from collections.abc import Sequence

from torch import Tensor, nn

from sparring.base.errors import SparringError
from sparring.networks.actions import ActionHead, Distribution
from sparring.networks.body import Body
from sparring.networks.normalizer import Normalizer
from sparring.settings.behavior import BehaviorSettings, NetworkSettings
from sparring_envs import BehaviorSpec


class Actor(nn.Module):
    """Maps observations to an action distribution, as the policy network.

    Its normaliser serves the critics too, so callers normalise once and pass the result to both.
    """

    def __init__(
        self, spec: BehaviorSpec, network: NetworkSettings, squashed: bool = False, init_std: float = 1
    ) -> None:
        super().__init__()
        if not spec.action_spec.continuous_size and not spec.action_spec.discrete_size:
            raise SparringError("The agents have no actions. Give them some in their Behavior Parameters.")
        self.spec = spec
        self.memory_size = network.memory.memory_size if network.memory else 0
        self.normalizer = Normalizer(spec, network)
        self.body = Body(spec, network)
        self.head = ActionHead(self.body.size, spec.action_spec, squashed, init_std)

    def forward(
        self, obs: Sequence[Tensor], allowed: Tensor | None, memory: Tensor | None = None, length: int = 1
    ) -> tuple[Distribution, Tensor | None]:
        """Returns the action distribution for normalised `obs`, and the memory after each sequence of `length`."""
        encoding, memory = self.body(obs, memory, length)
        return self.head(encoding, allowed), memory


def build_actor(spec: BehaviorSpec, settings: BehaviorSettings) -> Actor:
    """Builds the actor that a behavior's algorithm needs."""
    hyperparameters = settings.hyperparameters
    return Actor(spec, settings.network_settings, hyperparameters.squashed, getattr(hyperparameters, "init_std", 1))
