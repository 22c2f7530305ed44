"""Tells from recorded pixels in which order uncompressed images were stored, since a demo does not name its package."""

import numpy as np

from sparring_envs.wire.package import ImageOrder

_LEAST_SIDE = 20
"""Anything smaller may be a board, whose neighbouring cells need not be alike."""
_LEAST_CHANGES, _MOST_FRAMES = 16, 128


def apparent_order(images: np.ndarray) -> ImageOrder | None:
    """Returns the order of images (frames, channels, height, width) that are as stored, or None if it is not plain.

    A pixel is like its neighbour in the row. That is the next value if channels come first, and `channels` values on
    if they come last. Only what changes between frames counts, since a fixed pattern, such as tiles, can mimic either.
    """
    frames, channels, height, width = images.shape
    if min(height, width) < _LEAST_SIDE or width < 2 * channels:
        return None
    sample = images[:: -(-frames // _MOST_FRAMES)].reshape(-1, channels * height * width)
    half = len(sample) // 2
    if not np.isfinite(sample).all():
        return None
    changes = sample[half : 2 * half].astype(np.float64) - sample[:half]
    if np.count_nonzero(changes.any(axis=1)) < _LEAST_CHANGES:
        return None
    to_pixel = _differences(changes, channels).mean()
    # Gray repeats its value with channels last too, but only within a pixel. So each channel's place counts apart.
    to_value = _differences(changes, 1)[: 1 - channels].reshape(-1, channels).mean(axis=0)
    if to_pixel > 1.5 * to_value.max():
        return "chw"
    # Fine stripes that something passes over mimic channels last, but then whole planes change in the same places.
    changed = np.sign(np.abs(changes))
    planes_agree = _differences(changed, height * width).mean() < _differences(changed, channels).mean()
    to_plane = _differences(changes, height * width).mean()
    return "hwc" if min(to_value.mean(), to_plane) > 2 * to_pixel and not planes_agree else None


def _differences(rows: np.ndarray, distance: int) -> np.ndarray:
    """Returns how far each column of `rows` is, on average, from the one that is `distance` further on."""
    return np.abs(rows[:, distance:] - rows[:, :-distance]).mean(axis=0)
