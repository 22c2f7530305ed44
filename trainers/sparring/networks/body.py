"""From observations to one vector for each row: encoders, hidden layers, then memory."""

import math
from collections.abc import Sequence

from torch import Tensor, nn

from sparring.base.errors import SparringError
from sparring.base.reward_sensors import unseen_sensors
from sparring.networks.attention import EntityEncoder
from sparring.networks.custom import custom_encoder, encoders_by_index
from sparring.networks.entities import PoolingEncoder
from sparring.networks.images import SMALLEST_SIDE, Keypoints, image_encoder
from sparring.networks.layers import MLP, HyperLayer, Memory, Precision, join, normal_linear
from sparring.networks.shrinking import Shrinker
from sparring.settings.network import NetworkSettings
from sparring_envs import BehaviorSpec, DimensionProperty, ObservationType
from sparring_envs.specs import describe_sensor

ENTITY_ENCODERS: dict[str, type[EntityEncoder | PoolingEncoder]] = {
    "attention": EntityEncoder,
    "pooling": PoolingEncoder,
}


class ObservationEncoder(nn.Module):
    """Joins the encodings of vectors and images in the sensors' order, then that of the entity lists."""

    def __init__(self, spec: BehaviorSpec, settings: NetworkSettings) -> None:
        super().__init__()
        custom = encoders_by_index(spec, settings.encoders)
        self.sensors = nn.ModuleDict()
        self.lists: list[int] = []
        """The sensors that are entity lists."""
        self.widths = widths = dict[int, int]()
        """The width of each other sensor's encoding."""
        for index, sensor in enumerate(Shrinker(spec, settings).spec.observation_specs):
            name = describe_sensor(index, sensor)
            shape = sensor.shape
            if not all(shape):
                continue
            if index in custom:
                self.sensors[str(index)], widths[index] = custom_encoder(custom[index], name, shape, settings.widths[0])
            elif len(shape) == 1:
                widths[index] = shape[0]
            elif len(shape) == 3 and settings.vis_encode_type == "keypoints":
                self.sensors[str(index)], widths[index] = Keypoints(shape), Keypoints.size
            elif len(shape) == 3 and settings.vis_encode_type == "polar":
                self.sensors[str(index)], widths[index] = nn.Flatten(), math.prod(shape)
            elif len(shape) == 3:
                _require_large_enough(name, shape, settings)
                widths[index] = settings.widths[0]
                self.sensors[str(index)] = image_encoder(settings.vis_encode_type, shape, widths[index])
            elif len(shape) == 2 and sensor.dimension_property[0] == DimensionProperty.VARIABLE_SIZE:
                self.lists.append(index)
            else:
                raise SparringError(
                    f"The shape {shape} of {name} is not a vector, an image or an entity list. Change the sensor, "
                    "or give it your own encoder under network_settings.encoders."
                )
        seen = [index for index in widths if index not in unseen_sensors(spec)]
        self.goals = [i for i in seen if spec.observation_specs[i].observation_type is ObservationType.GOAL_SIGNAL]
        self.goal_size = sum(widths[index] for index in self.goals)
        self.size = sum(widths.values())
        self.scales = nn.ModuleDict()
        """By sensor, what the goal signals multiply its encoding with, less 1."""
        if self.goals and settings.goal_conditioning_type == "scale":
            steered = (index for index in self.sensors if int(index) not in self.goals)
            self.scales.update({index: normal_linear(self.goal_size, widths[int(index)], 0.5) for index in steered})
        self.entities: EntityEncoder | PoolingEncoder | None = None
        if shapes := [spec.observation_specs[index].shape for index in self.lists]:
            self.entities = ENTITY_ENCODERS[settings.entity_encode_type](shapes, self.size)
            self.size += self.entities.size
        if not self.size:
            raise SparringError("The agents observe nothing. Give them a sensor, or a Space Size above 0.")

    def forward(self, obs: Sequence[Tensor]) -> tuple[Tensor, Tensor | None]:
        """Returns everything (rows, size), and the goal signals alone (rows, goal_size)."""
        encoded = list(obs)
        for index, encoder in self.sensors.items():
            encoded[int(index)] = encoder(obs[int(index)])
        goals = join([encoded[index] for index in self.goals]) if self.goals else None
        for index, scale in self.scales.items():
            encoded[int(index)] = encoded[int(index)] * (scale(goals) + 1)
        own = join([encoded[index] for index in self.widths]) if self.widths else None
        parts = [] if own is None else [own]
        if self.entities:
            parts.append(self.entities([obs[index] for index in self.lists], own))
        return join(parts), goals


def _require_large_enough(sensor: str, shape: tuple[int, ...], settings: NetworkSettings) -> None:
    side = min(shape[1:])
    needed = SMALLEST_SIDE[settings.vis_encode_type]
    if side < needed:
        fitting = next(kind for kind, smallest in SMALLEST_SIDE.items() if smallest <= side)
        raise SparringError(
            f"The image of {sensor} is {shape[1]}x{shape[2]}, but vis_encode_type {settings.vis_encode_type} "
            f"needs at least {needed}x{needed}. Use vis_encode_type: {fitting}, or a larger image."
        )


class Body(nn.Module):
    """Encodes observations for an actor or a critic, through encoders, hidden layers and an optional LSTM.

    `extra_size` inputs, such as an action, join the encoded observations.
    """

    def __init__(self, spec: BehaviorSpec, settings: NetworkSettings, extra_size: int = 0) -> None:
        super().__init__()
        self.encoder = ObservationEncoder(spec, settings)
        sizes = (self.encoder.size + extra_size, *settings.widths)
        steered = self.encoder.goal_size > 0 and settings.goal_conditioning_type == "hyper"
        widths = sizes[1:-1] if steered else sizes[1:]
        self.hidden = MLP(sizes[0], widths, settings.activation, normed=settings.layer_norm)
        self.hyper = HyperLayer(sizes[-2], sizes[-1], self.encoder.goal_size) if steered else None
        self.memory = Memory(sizes[-1], settings.memory.memory_size) if settings.memory else None
        self.precision = Precision()
        self.size = self.memory.width if self.memory else sizes[-1]

    def forward(
        self, obs: Sequence[Tensor], memory: Tensor | None = None, length: int = 1, extra: Tensor | None = None
    ) -> tuple[Tensor, Tensor | None]:
        """Encodes normalised observations as (rows, size). Also returns the memory after each sequence of `length`."""
        with self.precision.context():
            x, goal = self.encoder(obs)
        return self.after_encoder(x if extra is None else join([x, extra]), goal, memory, length)

    def after_encoder(
        self, x: Tensor, goal: Tensor | None, memory: Tensor | None, length: int
    ) -> tuple[Tensor, Tensor | None]:
        """Applies the hidden layers and the memory to what the encoder gave."""
        with self.precision.context():
            x = self.hidden(x)
            if self.hyper:
                x = self.hidden.activation(self.hyper(x, goal))
        x = x.float()
        return self.memory(x, memory, length) if self.memory else (x, memory)
