"""The trainer's replies. Actions are written as one NumPy table, with no work per agent.

The numbers of the fields that are encoded by hand are those that `schema` declares.
"""

from collections.abc import Mapping

import numpy as np

from sparring_envs.specs import ActionTuple
from sparring_envs.wire import schema
from sparring_envs.wire.package import API_VERSION, Package

GOODBYE: bytes = schema.messages.UnityMessage(header={"status": schema.GOODBYE}).SerializeToString()
OK: bytes = schema.messages.UnityMessage(header={"status": schema.OK}).SerializeToString()
"""Messages that have only a header. Further fields can be appended to their bytes."""


def varint(value: int) -> bytes:
    """Encodes a whole number that is not negative as a protobuf varint."""
    groups = bytearray()
    while value > 0x7F:
        groups.append(value & 0x7F | 0x80)
        value >>= 7
    groups.append(value)
    return bytes(groups)


def field_head(number: int, length: int) -> bytes:
    """Encodes the tag and length that begin a length-delimited protobuf field."""
    return varint(number << 3 | 2) + varint(length)


def field(number: int, payload: bytes) -> bytes:
    """Encodes a length-delimited protobuf field."""
    return field_head(number, len(payload)) + payload


def encode_handshake(package: Package, seed: int, num_areas: int) -> bytes:
    reply = schema.messages.UnityMessage(header={"status": schema.OK})
    answer = reply.unity_input.rl_initialization_input
    answer.seed = (seed + 2**31) % 2**32 - 2**31
    answer.num_areas = num_areas
    answer.communication_version = API_VERSION
    # 1.0.x warns about, or refuses, trainers newer than 0.20.
    answer.package_version = "0.20.0" if package.number < (1, 1, 0) else "sparring"
    for capability in answer.capabilities.DESCRIPTOR.fields:
        setattr(answer.capabilities, capability.name, capability.name != "trainingAnalytics")
    return reply.SerializeToString()


def encode_reply(command: int, actions: Mapping[str, ActionTuple], side_channel: bytes) -> bytes:
    """Encodes the answer to a step: a command, each behavior's actions, and side-channel data."""
    parts = [
        field(1, field(1, name.encode()) + field(2, encode_actions(action)))
        for name, action in actions.items()
        # Naming a behavior that has sent no agent yet wedges the game, even with an empty list.
        if len(action.continuous)
    ]
    if command != schema.STEP:
        parts.append(bytes([4 << 3, command]))
    if side_channel:
        parts.append(field(5, side_channel))
    # `rl_input` is there even when it is empty: without it, Unity never clears its waiting agents.
    return OK + field(3, field(1, b"".join(parts)))


def encode_actions(actions: ActionTuple) -> bytes:
    """Encodes an `AgentActionList` in both forms: packages to 1.6 read only field 1, later ones only 6 and 7."""
    continuous, discrete = actions.continuous, actions.discrete
    joined = np.concatenate((continuous, discrete), axis=1, dtype=np.float32)
    floats = np.ascontiguousarray(joined).view(np.uint8)
    columns: list[bytes | np.ndarray] = []
    for number, part in ((1, floats), (6, floats[:, : 4 * continuous.shape[1]])):
        if part.shape[1]:
            columns += [field_head(number, part.shape[1]), part]
    if discrete.size:
        if discrete.view(np.uint32).max() > 0x7F:
            return _ragged_rows(_table(columns, len(discrete)), discrete)
        columns += [field_head(7, discrete.shape[1]), discrete]
    return _table([field_head(1, sum(map(_width, columns))), *columns], len(floats)).tobytes()


def _width(column: bytes | np.ndarray) -> int:
    return len(column) if isinstance(column, bytes) else column.shape[1]


def _table(columns: list[bytes | np.ndarray], rows: int) -> np.ndarray:
    """Lays byte columns side by side. Plain bytes are repeated in every row."""
    table = np.empty((rows, sum(map(_width, columns))), np.uint8)
    at = 0
    for column in columns:
        end = at + _width(column)
        table[:, at:end] = np.frombuffer(column, np.uint8) if isinstance(column, bytes) else column
        at = end
    return table


def _ragged_rows(floats: np.ndarray, discrete: np.ndarray) -> bytes:
    """Encodes action rows of unequal length, as when a discrete action needs several bytes.

    Each byte is a cell of a table. Unused cells are -1, and are dropped.
    """
    rows = np.hstack((floats.astype(np.int16), _ragged_field(7, _varint_cells(discrete))))
    rows = _ragged_field(1, rows)
    return rows[rows >= 0].astype(np.uint8).tobytes()


def _ragged_field(number: int, cells: np.ndarray) -> np.ndarray:
    tag = np.full((len(cells), 1), number << 3 | 2, np.int16)
    lengths = (cells >= 0).sum(axis=1, keepdims=True)
    return np.hstack((tag, _varint_cells(lengths), cells))


def _varint_cells(values: np.ndarray) -> np.ndarray:
    """Encodes (rows, n) integers as varints in (rows, 10 n) cells. A negative number takes all ten."""
    shifted = values.astype(np.int64).view(np.uint64)[..., None] >> np.arange(0, 70, 7, dtype=np.uint64)
    cells = (shifted & np.uint64(0x7F)).astype(np.int16) | (shifted > 0x7F).astype(np.int16) << 7
    cells[..., 1:][shifted[..., 1:] == 0] = -1
    return cells.reshape(len(values), -1)
