"""Unity's half of the wire: writes records and reads actions as a given package does."""

import io
import struct
from collections.abc import Sequence
from functools import lru_cache

import numpy as np
from PIL import Image

from sparring_envs.records import Records
from sparring_envs.specs import ActionSpec, ActionTuple, BehaviorSpec, ObservationSpec
from sparring_envs.wire import schema
from sparring_envs.wire.decode import Proto
from sparring_envs.wire.encode import field, field_head, varint
from sparring_envs.wire.package import Package, parse_version

# The first package with each communication version, and how many capabilities it has.
_PROTOCOLS = [
    ((1, 9, 0), "1.5.0", 7),
    ((1, 8, 0), "1.4.0", 5),
    ((1, 7, 0), "1.3.0", 4),
    ((1, 5, 0), "1.2.0", 3),
    ((1, 4, 0), "1.1.0", 2),
    ((1, 0, 0), "1.0.0", 1),
    ((0, 0, 0), "0.15.0", 0),
]
_HYBRID_SINCE = (1, 7, 0)
_FLOAT = struct.Struct("<Bf")


def encode_hello(package_version: str) -> bytes:
    """Encodes the handshake that a game with this package version sends."""
    _, version, capabilities = next(row for row in _PROTOCOLS if parse_version(package_version) >= row[0])
    message = schema.messages.UnityMessage(header={"status": schema.OK})
    hello = message.unity_output.rl_initialization_output
    hello.name = "AcademySingleton"
    hello.communication_version = version
    hello.package_version = package_version
    for capability in hello.capabilities.DESCRIPTOR.fields[:capabilities]:
        setattr(hello.capabilities, capability.name, True)
    return message.SerializeToString()


def encode_brain(name: str, spec: ActionSpec, package: Package) -> bytes:
    """Encodes a behavior's name and action spec as a `BrainParameters` message."""
    brain = schema.messages.BrainParameters(brain_name=name, is_training=True)
    if package.number >= _HYBRID_SINCE:
        brain.action_spec.num_continuous_actions = spec.continuous_size
        brain.action_spec.num_discrete_actions = spec.discrete_size
        brain.action_spec.discrete_branch_sizes.extend(spec.discrete_branches)
    elif spec.continuous_size and spec.discrete_size:
        raise ValueError(f"{name} has hybrid actions, which package {package.version} lacks. Use 1.7 or later.")
    else:
        brain.vector_action_size_deprecated.extend(spec.discrete_branches or [spec.continuous_size])
        brain.vector_action_space_type_deprecated = schema.DISCRETE if spec.discrete_size else schema.CONTINUOUS
    return brain.SerializeToString()


def decode_actions(actions: Sequence[Proto], spec: ActionSpec, agents: int, package: Package) -> ActionTuple:
    """Decodes a reply's actions from only the fields that this package reads.

    As in Unity, an empty field silently means zeros.
    """

    def floats(parts: list[bytes], size: int) -> np.ndarray:
        data = b"".join(parts) or bytes(4 * agents * size)
        return np.frombuffer(data, np.float32).reshape(agents, size)

    actions = actions[:agents]
    if package.number < _HYBRID_SINCE:
        size = spec.continuous_size + spec.discrete_size
        values = floats([action.vector_actions_deprecated for action in actions], size)
        return ActionTuple(discrete=values) if spec.discrete_size else ActionTuple(values)
    continuous = floats([action.continuous_actions for action in actions], spec.continuous_size)
    if not spec.discrete_size:
        return ActionTuple(continuous)
    choices = [choice for action in actions for choice in action.discrete_actions]
    shape = agents, spec.discrete_size
    return ActionTuple(continuous, np.reshape(choices, shape) if choices else np.zeros(shape, int))


class RecordWriter:
    """Encodes one behavior's `AgentInfo` messages. It bypasses protobuf, whose cost would distort a benchmark."""

    def __init__(self, spec: BehaviorSpec, package: Package) -> None:
        self._package = package
        self._descriptions = [self._describe(sensor) for sensor in spec.observation_specs]

    def _describe(self, sensor: ObservationSpec) -> bytes:
        number = self._package.number
        shape, properties = sensor.shape, sensor.dimension_property
        if len(shape) == 3 and number < (3, 0, 0):
            shape, properties = (*shape[1:], shape[0]), (*properties[1:], properties[0])
        return schema.messages.Observation(
            shape=shape,
            dimension_properties=properties if number >= (1, 9, 0) else (),
            name=sensor.name if number >= (1, 9, 0) else "",
            observation_type=sensor.observation_type.value if number >= (2, 0, 0) else 0,
        ).SerializeToString()

    def write(self, records: Records) -> list[bytes]:
        """Encodes each record as an `AgentInfo` message. Zeros are left out, as protobuf does.

        A byte such as 0x50 is a field's tag: eight times its number in `schema`, plus its wire type.
        """
        columns = [[b"\x50" + varint(each % 2**64) if each else b"" for each in records.agent_id.tolist()]]
        for tag, values in ((0x3D, records.reward), (0x7D, records.group_reward)):
            if values.any():
                columns.append([_FLOAT.pack(tag, value) if value else b"" for value in values.tolist()])
        for prefix, values in ((b"\x40", records.done), (b"\x48", records.interrupted), (b"\x70", records.group_id)):
            if values.any():
                columns.append([prefix + varint(value) if value else b"" for value in values.tolist()])
        if records.forbidden.any():
            columns.append([field(11, mask.tobytes()) for mask in records.forbidden])
        columns += map(self._observations, self._descriptions, records.obs)
        return list(map(b"".join, zip(*columns, strict=True)))

    def _observations(self, description: bytes, obs: np.ndarray) -> list[bytes]:
        if obs.dtype == np.uint8:
            pngs = [_encode_pngs(image.tobytes(), image.shape) for image in obs]
            return [field(13, description + bytes([0x10, schema.PNG]) + field(3, png)) for png in pngs]
        if obs.ndim == 4 and self._package.raw_image_order == "hwc":
            obs = obs.transpose(0, 2, 3, 1)
        data = obs.astype(np.float32, copy=False).tobytes()
        size = len(data) // len(obs)
        head = field_head(1, size)
        head = description + field_head(4, len(head) + size) + head
        head = field_head(13, len(head) + size) + head
        return [head + data[row * size : (row + 1) * size] for row in range(len(obs))]


@lru_cache(maxsize=1024)
def _encode_pngs(pixels: bytes, shape: tuple[int, ...]) -> bytes:
    planes = np.frombuffer(pixels, np.uint8).reshape(shape)
    if len(planes) == 1:
        planes = planes.repeat(3, axis=0)
    else:
        missing = -len(planes) % 3
        planes = np.pad(planes, ((0, missing), (0, 0), (0, 0)))
    files = io.BytesIO()
    for first in range(0, len(planes), 3):
        Image.fromarray(np.dstack(list(planes[first : first + 3]))).save(files, "PNG")
    return files.getvalue()
