"""PNG observations to (channels, height, width) arrays."""

import io
import struct
from collections.abc import Iterator, Sequence

import numpy as np
from PIL import Image

from sparring_envs.exceptions import UnityObservationException

PNG_HEADER = b"\x89PNG\r\n\x1a\n"
_PLAIN_RGB = bytes([8, 2, 0, 0, 0])  # IHDR's depth, colour type, compression, filter and interlacing


def png_size(data: bytes) -> tuple[int, int]:
    """Returns the (height, width) in the first PNG's header."""
    if len(data) < 33 or not data.startswith(PNG_HEADER) or data[12:16] != b"IHDR":
        raise UnityObservationException("its compressed data is not a PNG")
    width, height = struct.unpack_from(">II", data, 16)
    return height, width


def decode_pngs(data: bytes, shape: tuple[int, ...], mapping: Sequence[int], red_only: bool = False) -> np.ndarray:
    """Decodes PNGs that lie back to back, three planes each, to `shape`.

    `mapping` gives each plane's channel, or -1 to drop it. The result is uint8, unless planes are
    averaged: then it is float32 in [0, 1], since the mean is not a whole 255th. With `red_only`, a channel that
    several planes are mapped to is the first of them.
    """
    channels, height, width = shape
    has_mapping = bool(mapping)
    if not has_mapping:
        mapping = (0, 0, 0) if channels == 1 else range(channels)
    images: list[np.ndarray] = []
    for file, pixels in _split(data):
        if 3 * len(images) >= len(mapping):
            if has_mapping:
                raise UnityObservationException(f"it has more planes than its {len(mapping)} mapping entries")
            break
        images.append(_decode(file, pixels, height, width))
    missing = len(mapping) - 3 * len(images)
    if not images or (missing > 0 and not has_mapping):
        raise UnityObservationException(f"its {len(images)} PNGs cannot fill {channels} channels")
    if missing > 0:
        # Before 4.1, a stack's blank frames are one PNG each, however many a real frame needs.
        images.insert(0, np.zeros((missing, height, width), np.uint8))
    planes = images[0] if len(images) == 1 else np.concatenate(images)
    return planes[:channels] if isinstance(mapping, range) else _merge(planes, mapping, channels, red_only)


def _split(data: bytes) -> Iterator[tuple[bytes, bytes]]:
    """Yields each file and its compressed pixels. Walks chunks, as pixels can hold the signature."""
    start = 0
    while start < len(data):
        at = start + len(PNG_HEADER)
        kind = b""
        pixels = []
        while kind != b"IEND":
            if at + 12 > len(data):
                raise UnityObservationException("its PNG is cut short")
            length, kind = struct.unpack_from(">I4s", data, at)
            if kind == b"IDAT":
                pixels.append(data[at + 8 : at + 8 + length])
            at += 12 + length
        yield data[start:at], b"".join(pixels)
        start = at


def _decode(file: bytes, pixels: bytes, height: int, width: int) -> np.ndarray:
    # Checked first, so that a header cannot make us allocate more than the spec allows.
    size = png_size(file)
    if size != (height, width):
        hint = " (a grid sensor must be square to be sent as PNG)" if size == (width, height) else ""
        raise UnityObservationException(f"its PNG is {size[0]}x{size[1]}, not {height}x{width}{hint}")
    try:
        if file[24:29] == _PLAIN_RGB:
            # What Unity's own sensors send. This skips Pillow's chunk parser, which is half of the time.
            image = Image.frombytes("RGB", (width, height), pixels, "zip", "RGB")
        else:
            image = Image.open(io.BytesIO(file), formats=["PNG"]).convert("RGB")
        return np.frombuffer(image.tobytes(), np.uint8).reshape(height, width, 3).transpose(2, 0, 1)
    except (OSError, ValueError, SyntaxError) as error:
        raise UnityObservationException(f"its PNG is damaged ({error})") from None


def _merge(planes: np.ndarray, mapping: Sequence[int], channels: int, red_only: bool) -> np.ndarray:
    if set(mapping) - {-1} != set(range(channels)):
        raise UnityObservationException(f"its channel mapping {mapping} does not give {channels} channels")
    sources: list[list[int]] = [[] for _ in range(channels)]
    for plane, channel in enumerate(mapping):
        if channel >= 0:
            sources[channel].append(plane)
    if red_only or all(len(source) == 1 for source in sources):
        return planes[[source[0] for source in sources]]
    return np.stack([planes[source].mean(axis=0, dtype=np.float32) for source in sources]) / np.float32(255)
