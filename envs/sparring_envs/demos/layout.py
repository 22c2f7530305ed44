"""Where the messages lie in a `.demo` file: its metadata, the behavior's parameters, and then the records.

Each message has its length before it. The metadata has a fixed space, since it is written again when the file closes.
"""

from collections.abc import Iterator
from contextlib import suppress
from itertools import islice

from google.protobuf.message import DecodeError

from sparring_envs.wire import schema
from sparring_envs.wire.decode import Proto, decode_action_spec
from sparring_envs.wire.encode import varint
from sparring_envs.wire.package import Package

BRAIN_AT = 33
"""The offset of the behavior's parameters, which Unity's protocol calls a brain."""
WRITTEN_AS = Package("4.0.1")
"""The package that `DemoWriter` imitates. It declares and stores images channels first, as ML-Agents 1.1.0 expects."""
OWN_NAME = "Sparring CHW"
"""The name in the files that `DemoWriter` writes. It settles their image order, since a demo names no package."""


def delimited(message: bytes) -> bytes:
    """Puts a message's length before it."""
    return varint(len(message)) + message


def split_demo(data: bytes) -> tuple[Proto, bytes, Iterator[Proto]]:
    """Returns a file's metadata, the message with its behavior's parameters, and its records."""
    meta_bytes = next(_messages(data[: BRAIN_AT + 8], 0), b"\xff")
    meta = schema.packed.DemonstrationMeta.FromString(meta_bytes)
    if len(meta_bytes) >= BRAIN_AT:
        brain, messages = _after_overrun(data, 1 + len(meta_bytes))
    else:
        messages = _messages(data, BRAIN_AT)
        brain = next(messages, b"")
    count = meta.number_steps if meta.number_steps > 0 else None
    return meta, brain, _pairs(islice(messages, count))


def _after_overrun(data: bytes, meta_end: int) -> tuple[bytes, Iterator[bytes]]:
    """Finds the behavior's parameters when Unity's metadata has overwritten their length, and perhaps their start.

    That happens to a long recording with a long name. They end where the first record begins.
    """
    for end in range(meta_end, min(meta_end + 4096, len(data))):
        if next(_pairs(_messages(data, end)), None) is None:
            continue
        for start in range(meta_end, end):
            with suppress(DecodeError):
                brain = schema.packed.BrainParameters.FromString(data[start:end])
                if brain.brain_name and any(decode_action_spec(brain)):
                    return data[start:end], _messages(data, end)
    raise ValueError("Unity wrote its summary over its start, so give the next one a shorter Demonstration Name")


def _messages(data: bytes, at: int) -> Iterator[bytes]:
    """Yields length-prefixed messages, up to the first that is cut short."""
    while True:
        length = 0
        for count, byte in enumerate(data[at : at + 5]):
            length |= (byte & 0x7F) << 7 * count
            if byte < 0x80:
                break
        else:
            return
        at += count + 1 + length
        if at > len(data):
            return
        yield data[at - length : at]


def _pairs(messages: Iterator[bytes]) -> Iterator[Proto]:
    """Yields each record with its action, up to the first message that is no record."""
    for message in messages:
        try:
            pair = schema.packed.AgentInfoActionPair.FromString(message)
        except DecodeError:
            return
        if not pair.agent_info.observations:
            return
        yield pair
