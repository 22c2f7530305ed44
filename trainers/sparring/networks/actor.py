"""The network that acts, and that is exported."""

from collections.abc import Sequence

from torch import Tensor, nn

from sparring.base.errors import SparringError
from sparring.base.experience import Table
from sparring.networks.actions import ActionHead, Distribution
from sparring.networks.body import Body
from sparring.networks.entities import POOLED_WIDTH, PoolingEncoder
from sparring.networks.normalizer import Normalizer
from sparring.networks.shrinking import Shrinker
from sparring.networks.traces import Traces
from sparring.settings.behavior import BehaviorSettings
from sparring.settings.network import NetworkSettings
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
        self.traces = Traces(spec, bool(network.traces), bool(network.rising_traces))
        self.memory_size = network.memory.memory_size if network.memory else self.traces.memory_size
        self.normalizer = Normalizer(self.traces.spec, network)
        self.shrunk_spec = Shrinker(spec, network).spec
        self.body = Body(self.traces.spec, network)
        if self.body.hidden.layers:
            self.body.hidden.get_parameter("layers.0.weight").detach()[:, self.telltale_features] = 0
        self.head = ActionHead(self.body.size, spec.action_spec, squashed, init_std)
        is_plain = all(len(each.shape) == 1 for each in spec.observation_specs) and not self.body.encoder.goals
        self._joins_vectors = bool(self.traces.size and network.normalize and is_plain and not network.encoders)

    @property
    def telltale_features(self) -> slice:
        """Returns those of the encoder's features by which single episodes could be memorised.

        They are the traces and the pooled entities. Their first-layer weights start at 0.
        """
        encoder = self.body.encoder
        end = sum(encoder.widths.values())
        return slice(end - self.traces.size, end + POOLED_WIDTH * isinstance(encoder.entities, PoolingEncoder))

    def prepare(
        self, obs: Sequence[Tensor], memory: Tensor | None, dials: Tensor | None = None
    ) -> tuple[list[Tensor], Tensor | None]:
        """Returns the normalised observations, with the traces after them, and the memory.

        With traces, that is the next memory. An LSTM's is returned as it is, since the body advances it.
        """
        if self.traces.size and memory is not None:
            obs, memory = self.traces(obs, memory.flatten(1))
        return self.normalizer(obs, dials), memory

    def features(
        self, obs: Sequence[Tensor], memory: Tensor | None, dials: Tensor | None
    ) -> tuple[Tensor, Tensor | None, Tensor | None]:
        """Returns what the encoder makes of raw observations, the goal signals, and the memory as `prepare` does."""
        if self._joins_vectors and memory is not None:
            obs, memory = self.traces(obs, memory.flatten(1))
            return self.normalizer.joined(obs, dials), None, memory
        prepared, memory = self.prepare(obs, memory, dials)
        features, goal = self.body.encoder(prepared)
        return features, goal, memory

    def update_normalizer(self, table: Table) -> None:
        self.normalizer.update(self.traces.with_sensors(table))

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
