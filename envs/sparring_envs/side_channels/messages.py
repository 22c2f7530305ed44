"""The payload of a side-channel message. Everything is little-endian."""

import logging
import struct
from collections.abc import Sequence
from typing import Any

from sparring_envs.exceptions import UnityEnvironmentException, UnitySideChannelException

logger = logging.getLogger(__name__)


class OutgoingMessage:
    """Builds the payload of a side-channel message to the game."""

    def __init__(self) -> None:
        self.buffer = bytearray()

    def write_bool(self, b: bool) -> None:
        self._write("<?", b)

    def write_int32(self, i: int) -> None:
        self._write("<i", i)

    def write_float32(self, f: float) -> None:
        self._write("<f", f)

    def write_float32_list(self, float_list: Sequence[float]) -> None:
        self._write(f"<i{len(float_list)}f", len(float_list), *float_list)

    def write_string(self, s: str) -> None:
        if not s.isascii():
            raise UnitySideChannelException(f"Unity reads only ASCII on side channels, and {s!r} is not.")
        self._write(f"<i{len(s)}s", len(s), s.encode())

    def set_raw_bytes(self, buffer: bytes | bytearray) -> None:
        if self.buffer:
            logger.warning("set_raw_bytes replaced what was already written to this message.")
        self.buffer = bytearray(buffer)

    def _write(self, layout: str, *values: object) -> None:
        try:
            self.buffer += struct.pack(layout, *values)
        except (struct.error, OverflowError) as error:
            raise UnitySideChannelException(f"Cannot send {values[-1]!r} to Unity: {error}.") from None


class IncomingMessage:
    """Reads the payload of a side-channel message from the game.

    Each reader returns its `default_value` once the data is used up.
    """

    def __init__(self, buffer: bytes | bytearray, offset: int = 0) -> None:
        self.buffer = buffer
        self.offset = offset

    def read_bool(self, default_value: bool = False) -> bool:
        return default_value if self._used_up() else self._read("<?")[0]

    def read_int32(self, default_value: int = 0) -> int:
        return default_value if self._used_up() else self._read("<i")[0]

    def read_float32(self, default_value: float = 0.0) -> float:
        return default_value if self._used_up() else self._read("<f")[0]

    def read_float32_list(self, default_value: list[float] | None = None) -> list[float]:
        if self._used_up():
            return [] if default_value is None else default_value
        return list(self._read(f"<{self.read_int32()}f"))

    def read_string(self, default_value: str = "") -> str:
        if self._used_up():
            return default_value
        return self._read(f"<{self.read_int32()}s")[0].decode("ascii", errors="replace")

    def get_raw_bytes(self) -> bytearray:
        return bytearray(self.buffer)

    def _used_up(self) -> bool:
        return self.offset >= len(self.buffer)

    def _read(self, layout: str) -> tuple[Any, ...]:
        try:
            values = struct.unpack_from(layout, self.buffer, self.offset)
        except struct.error:
            raise UnityEnvironmentException(
                f"A side-channel message of {len(self.buffer)} bytes has no whole value at byte {self.offset}. "
                "Check that both sides use the same fields in the same order."
            ) from None
        self.offset += struct.calcsize(layout)
        return values
