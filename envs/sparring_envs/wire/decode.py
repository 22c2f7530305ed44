"""Agent records, as parsed by `schema.packed`, to specs and columns."""

import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from sparring_envs.exceptions import UnityEnvironmentException, UnityObservationException
from sparring_envs.records import Records, join_observations
from sparring_envs.specs import (
    ActionSpec,
    BehaviorSpec,
    DimensionProperty,
    ObservationSpec,
    ObservationType,
    describe_sensor,
    is_one_tag_grid,
)
from sparring_envs.wire import schema
from sparring_envs.wire.images import decode_pngs, png_size
from sparring_envs.wire.package import ImageOrder, Package

Proto = Any
"""A message of `schema`. Its classes are built at run time, so they have no static type."""

MAX_VALUES = 2**26
"""The most values in one observation or action. A few bytes could otherwise claim any amount of memory."""
MAX_BATCH_VALUES = 2**31


class Misread(NamedTuple):
    """Holds the indices of the sensors that ML-Agents decodes wrongly. Weights that it trained expect those faults."""

    scrambled: tuple[int, ...] = ()
    """They declare channels first, but send them last."""
    dimmed: tuple[int, ...] = ()
    """Grids with one tag, sent as PNG. Taken for gray, they have a third of their value."""


def decode_action_spec(brain: Proto) -> ActionSpec:
    spec = brain.action_spec
    if spec.num_continuous_actions or spec.num_discrete_actions:
        continuous, branches = spec.num_continuous_actions, tuple(spec.discrete_branch_sizes)
    elif brain.vector_action_space_type_deprecated == schema.CONTINUOUS:
        continuous, branches = sum(brain.vector_action_size_deprecated[:1]), ()
    else:
        continuous, branches = 0, tuple(brain.vector_action_size_deprecated)
    if continuous < 0 or any(size < 1 for size in branches) or continuous + sum(branches) > MAX_VALUES:
        raise UnityEnvironmentException(
            f"Behavior {brain.brain_name!r} has {continuous} continuous actions and discrete branches "
            f"{list(branches)}. Give every branch a size of 1 or more in its Behavior Parameters."
        )
    return ActionSpec(continuous, branches)


def build_records(infos: Sequence[Proto], obs: list[np.ndarray], forbidden: np.ndarray) -> Records:
    return Records(
        obs=obs,
        agent_id=np.array([info.id for info in infos], np.int32),
        reward=np.array([info.reward for info in infos], np.float32),
        done=np.array([info.done for info in infos], bool),
        interrupted=np.array([info.max_step_reached for info in infos], bool),
        forbidden=forbidden,
        group_id=np.array([info.group_id for info in infos], np.int32),
        group_reward=np.array([info.group_reward for info in infos], np.float32),
    )


class BehaviorDecoder:
    """Decodes one behavior's records. Unity declares no sensors, so the first record defines them."""

    def __init__(
        self, name: str, actions: ActionSpec, first: Proto, package: Package, image_order: ImageOrder = "auto"
    ) -> None:
        self.name = name
        self._wire_shapes = [list(obs.shape) for obs in first.observations]
        self._raw_order = package.raw_image_order if image_order == "auto" else image_order
        sensors = []
        for index, obs in enumerate(first.observations):
            try:
                sensors.append(_decode_observation_spec(obs, package))
            except UnityObservationException as error:
                raise UnityObservationException(f"Behavior {name!r}, sensor {index}: {error}.") from None
        self.spec = BehaviorSpec(sensors, actions)
        self._red_only = [is_one_tag_grid(sensor) for sensor in sensors]
        sent = list(enumerate(first.observations))
        declared_first = [i for i, obs in sent if _is_raw_in_colour(obs) and _channels_first(obs, package)]
        self.misread = Misread(
            scrambled=tuple(declared_first) if self._raw_order == "hwc" else (),
            dimmed=tuple(i for i, obs in sent if obs.compression_type == schema.PNG and self._red_only[i]),
        )
        self._mask_size = sum(actions.discrete_branches)
        self._record_size = self._mask_size + sum(math.prod(sensor.shape) for sensor in sensors)

    def decode(self, infos: Sequence[Proto], map_pngs: Callable[..., Iterable[Any]] = map) -> Records:
        """Decodes `AgentInfo` messages to records.

        `map_pngs` can be a thread pool's `map`: Pillow decodes without the interpreter lock.
        """
        infos = list(infos)
        if len(infos) * self._record_size > MAX_BATCH_VALUES:
            raise UnityObservationException(
                f"Behavior {self.name!r} sent {len(infos)} records of {self._record_size} values, over the "
                f"limit of {MAX_BATCH_VALUES} for one step. Use fewer agents or smaller sensors."
            )
        sensors = [info.observations for info in infos]
        expected = len(self._wire_shapes)
        if set(map(len, sensors)) != {expected}:
            info = next(info for info in infos if len(info.observations) != expected)
            raise UnityObservationException(
                f"Behavior {self.name!r}, agent {info.id} has {len(info.observations)} sensors, but the first "
                f"agent had {expected}. All agents of one behavior need the same sensors."
            )
        obs = [self._sensor(i, [each[i] for each in sensors], infos, map_pngs) for i in range(expected)]
        return build_records(infos, obs, self._masks(infos))

    def _masks(self, infos: list[Proto]) -> np.ndarray:
        size = self._mask_size
        if not size:
            return np.zeros((len(infos), 0), bool)
        # A mask is absent until that agent first masks something.
        nothing = bytes(size)
        masks = [mask if len(mask := info.action_mask) == size else nothing for info in infos]
        return np.frombuffer(b"".join(masks), np.uint8).reshape(len(infos), size) != 0

    def _sensor(
        self, index: int, column: list[Proto], infos: list[Proto], map_pngs: Callable[..., Iterable[Any]]
    ) -> np.ndarray:
        shape = self.spec.observation_specs[index].shape
        floats = [obs.float_data.data for obs in column]
        # A vector's length says all about its shape; other ranks could be transposed.
        same_shape = len(shape) == 1 or all(obs.shape == self._wire_shapes[index] for obs in column)
        if same_shape and set(map(len, floats)) == {4 * math.prod(shape)}:
            return self._floats(bytearray().join(floats), len(column), shape)

        def decode_one(obs: Proto, info: Proto) -> np.ndarray:
            try:
                return self._observation(obs, index)
            except UnityObservationException as error:
                sensor = describe_sensor(index, self.spec.observation_specs[index])
                where = f"Behavior {self.name!r}, agent {info.id}, {sensor}"
                raise UnityObservationException(f"{where}: {error}.") from None

        return join_observations(list(map_pngs(decode_one, column, infos)))

    def _observation(self, obs: Proto, index: int) -> np.ndarray:
        shape = self.spec.observation_specs[index].shape
        wire_shape = self._wire_shapes[index]
        if obs.shape != wire_shape:
            raise UnityObservationException(
                f"its shape is {tuple(obs.shape)}, but the behavior's first was {tuple(wire_shape)}"
            )
        if obs.compression_type == schema.PNG and len(shape) == 3:
            mapping = list(obs.compressed_channel_mapping)
            return decode_pngs(obs.compressed_data, shape, mapping, self._red_only[index])[None]
        data = obs.float_data.data
        if len(data) != 4 * math.prod(shape):
            raise UnityObservationException(f"it has {len(data) // 4} values for shape {tuple(wire_shape)}")
        return self._floats(bytearray(data), 1, shape)

    def _floats(self, data: bytearray, rows: int, shape: tuple[int, ...]) -> np.ndarray:
        values = np.frombuffer(data, np.float32)
        if len(shape) == 3 and self._raw_order == "hwc":
            return values.reshape(rows, *shape[1:], shape[0]).transpose(0, 3, 1, 2)
        return values.reshape(rows, *shape)


def _decode_observation_spec(obs: Proto, package: Package) -> ObservationSpec:
    shape = tuple(obs.shape)
    if not 1 <= len(shape) <= 8 or min(shape) < 0 or math.prod(max(1, side) for side in shape) > MAX_VALUES:
        raise UnityObservationException(f"shape {shape[:9]} is invalid or has over {MAX_VALUES} values")
    declared = obs.dimension_properties if len(obs.dimension_properties) == len(shape) else [0] * len(shape)
    properties = tuple(DimensionProperty(value & 7) for value in declared)
    if len(shape) == 3 and not _channels_first(obs, package):
        shape, properties = (shape[2], *shape[:2]), (properties[2], *properties[:2])
    kind = ObservationType.GOAL_SIGNAL if obs.observation_type == 1 else ObservationType.DEFAULT
    return ObservationSpec(shape, properties, kind, obs.name)


def _is_raw_in_colour(obs: Proto) -> bool:
    return len(obs.shape) == 3 and obs.shape[0] > 1 and obs.compression_type == schema.RAW


def _channels_first(obs: Proto, package: Package) -> bool:
    """Returns whether an image's declared shape is (C, H, W). No protocol version marks the change."""
    properties = tuple(obs.dimension_properties)
    if properties in ((1, 2, 2), (2, 2, 1), ()):
        return properties == (1, 2, 2)
    if package.version or obs.compression_type != schema.PNG:
        return package.number >= (3, 0, 0)
    return png_size(obs.compressed_data) == tuple(obs.shape[1:])
