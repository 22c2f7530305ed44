"""The base of all side channels, and the framing that lets them share one field."""

import logging
import struct
import uuid
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator

from sparring_envs.exceptions import UnityEnvironmentException
from sparring_envs.side_channels.messages import IncomingMessage, OutgoingMessage

logger = logging.getLogger(__name__)

_FRAME_HEAD = struct.Struct("<16si")
_MAX_WARNINGS = 20


class SideChannel(ABC):
    """Serves as the base class of side channels.

    Subclass it for a custom channel, with the same id as its C# counterpart.
    """

    def __init__(self, channel_id: uuid.UUID) -> None:
        self._channel_id = channel_id
        self.message_queue: list[bytearray] = []

    @property
    def channel_id(self) -> uuid.UUID:
        return self._channel_id

    def queue_message_to_send(self, msg: OutgoingMessage) -> None:
        """Queues a message, which is sent with the next step or reset."""
        self.message_queue.append(msg.buffer)

    @abstractmethod
    def on_message_received(self, msg: IncomingMessage) -> None:
        """Handles a message from the game. It is called once per message, before the step or reset returns."""


def read_frames(data: bytes) -> Iterator[tuple[uuid.UUID, bytes]]:
    """Yields the channel id and payload of each frame in a step's side-channel data."""
    at = 0
    while at < len(data):
        start = at + _FRAME_HEAD.size
        channel, length = _FRAME_HEAD.unpack_from(data, at) if start <= len(data) else (b"", -1)
        if not 0 <= length <= len(data) - start:
            raise UnityEnvironmentException(
                f"The game's side-channel data is broken at byte {at} of {len(data)}: a frame is cut short. "
                "Check the game's custom side channels."
            )
        at = start + length
        yield uuid.UUID(bytes_le=channel), data[start:at]


class SideChannelManager:
    """Packs the side channels' outgoing messages into frames, and routes incoming ones by channel id."""

    def __init__(self, side_channels: Iterable[SideChannel] | None = None) -> None:
        # Wrappers written for ML-Agents read it under this name.
        self._side_channels_dict: dict[uuid.UUID, SideChannel] = {}
        self._unknown: set[uuid.UUID] = set()
        for channel in side_channels or ():
            if channel.channel_id in self._side_channels_dict:
                raise UnityEnvironmentException(f"Two side channels have the id {channel.channel_id}.")
            self._side_channels_dict[channel.channel_id] = channel

    def generate_side_channel_messages(self) -> bytearray:
        """Empties every channel's queue into frames."""
        frames = bytearray()
        for channel_id, channel in self._side_channels_dict.items():
            for payload in channel.message_queue:
                frames += _FRAME_HEAD.pack(channel_id.bytes_le, len(payload)) + payload
            channel.message_queue.clear()
        return frames

    def process_side_channel_message(self, data: bytes) -> None:
        """Gives each frame in `data` to its channel. Frames for unknown channels are skipped."""
        for channel_id, payload in read_frames(bytes(data)):
            if channel_id in self._side_channels_dict:
                self._side_channels_dict[channel_id].on_message_received(IncomingMessage(payload))
            elif channel_id not in self._unknown and len(self._unknown) < _MAX_WARNINGS:
                self._unknown.add(channel_id)
                message = "The game's side channel %s is not among side_channels, so its messages are skipped."
                logger.warning(message, channel_id)
