"""Which old entry of a list each new entry is: for a vector's values, a ray sensor's, stacked frames and actions."""

from collections.abc import Iterable
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from sparring.base.errors import SparringError
from sparring.settings.transfer import ListChange

NEW = -1


class Positions(NamedTuple):
    """Maps a list to the same list after a change."""

    sources: np.ndarray
    """For each entry now, its place before, or `NEW`."""
    old_size: int
    note: str = ""
    """What was assumed, for the user to check."""
    colours: tuple[int, int] | None = None
    """For a camera that has become gray or coloured, the channels of a frame before and now."""

    @property
    def kept(self) -> int:
        return int(np.count_nonzero(self.sources != NEW))

    @property
    def dropped(self) -> np.ndarray:
        """Returns the old places that no entry has now."""
        return np.setdiff1d(np.arange(self.old_size), self.sources)

    @property
    def unchanged(self) -> bool:
        return np.array_equal(self.sources, np.arange(self.old_size))


def unchanged(size: int) -> Positions:
    return Positions(np.arange(size), size)


def all_new(size: int) -> Positions:
    return Positions(np.full(size, NEW), 0)


def gathered(parts: Iterable[tuple[Positions, int]], old_size: int) -> Positions:
    """Returns the positions of lists that lie one after the other, each given with the place where it began before."""
    sources = [np.where(part.sources == NEW, NEW, part.sources + start) for part, start in parts]
    return Positions(np.concatenate([np.zeros(0, int), *sources]), old_size)


def chained(*parts: Positions) -> Positions:
    """Returns the positions of lists that keep their order."""
    *starts, old_size = accumulate((part.old_size for part in parts), initial=0)
    return gathered(zip(parts, starts, strict=True), old_size)


def nested(outer: Positions, inner: Positions) -> Positions:
    """Returns the positions of a flattened table, from those of its rows and of the entries in a row."""
    rows = outer.sources[:, None]
    sources = np.where((rows == NEW) | (inner.sources == NEW), NEW, rows * inner.old_size + inner.sources)
    note = "; ".join(filter(None, (outer.note, inner.note)))
    return Positions(sources.ravel(), outer.old_size * inner.old_size, note)


def resized(old_size: int, new_size: int, change: ListChange, key: str) -> Positions:
    """Returns the positions that `change` gives. If it gives none, entries come and go at the end.

    `key` is where the YAML describes this list.
    """
    inserted, removed = set(change.inserted), set(change.removed)
    note = "as the YAML says"
    if not inserted and not removed:
        inserted, removed = set(range(old_size, new_size)), set(range(new_size, old_size))
        if inserted:
            note = "taken to be added at the end"
        elif removed:
            note = "taken to be removed at the end"
        else:
            note = ""
    kept = [place for place in range(old_size) if place not in removed]
    places = [place for place in range(new_size) if place not in inserted]
    if len(kept) != len(places) or (len(kept) + len(removed), len(places) + len(inserted)) != (old_size, new_size):
        raise SparringError(
            f"{key} has inserted {sorted(inserted)} and removed {sorted(removed)}, which does not turn {old_size} "
            f"entries into {new_size}. Correct them: places count from 0."
        )
    sources = np.full(new_size, NEW)
    sources[places] = kept
    return Positions(sources, old_size, note)


def restacked(old_frames: int, new_frames: int) -> Positions:
    """Returns the positions of stacked frames. Unity sends the oldest first, so the last ones are kept."""
    sources = np.maximum(np.arange(new_frames) + old_frames - new_frames, NEW)
    note = f"{old_frames} frames become {new_frames}" if old_frames != new_frames else ""
    return Positions(sources, old_frames, note)


def recoloured(frames: Positions, before: int, now: int) -> Positions:
    """Returns the positions of a camera's channels. Each colour comes from gray, and gray takes the place of green."""
    channels = Positions(np.full(now, before // 2), before, "taken to be a change of Grayscale")
    return nested(frames, channels)._replace(colours=(before, now))


def ray_layouts(old_size: int, new_size: int) -> list[tuple[int, int]]:
    """Returns the numbers of tags, before and now, with which only the rays or only the tags have changed.

    A ray sensor has an odd number of rays. Each has a value for each tag, then whether it missed, then its distance.
    """
    common = [each for each in range(2, min(old_size, new_size) + 1) if old_size % each == new_size % each == 0]
    same_tags = [(width - 2, width - 2) for width in common if old_size // width % 2 == new_size // width % 2 == 1]
    same_rays = [(old_size // rays - 2, new_size // rays - 2) for rays in common if rays % 2]
    return same_tags + [tags for tags in same_rays if min(tags) >= 0]


def recast(old_size: int, new_size: int, tags: tuple[int, ...], alternating: tuple[bool, ...], key: str) -> Positions:
    """Returns the positions of a ray sensor's values, given its tags and its order, each before and now.

    Each ray goes to the one at the nearest angle.
    """
    widths = [count + 2 for count in tags]
    if any(size % (2 * width) != width for size, width in zip((old_size, new_size), widths, strict=True)):
        raise SparringError(
            f"{key}.tags is {list(tags)}, which fits no rays of {old_size} and {new_size} values. A ray sensor has "
            "(2 * Rays Per Direction + 1) * (tags + 2) values."
        )
    before, now = old_size // widths[0] // 2, new_size // widths[1] // 2
    rays = np.full(2 * now + 1, NEW)
    fewer = min(before, now)
    for ray in range(-fewer, fewer + 1):
        share = ray / max(fewer, 1)
        rays[_ray_place(share, now, alternating[1])] = _ray_place(share, before, alternating[0])
    of_rays = ""
    if before != now or alternating[0] != alternating[1]:
        orders = dict.fromkeys("alternating" if each else "left to right" for each in alternating)
        of_rays = (
            f"{2 * before + 1} rays become {2 * now + 1}, matched by angle, in the order {' and then '.join(orders)}"
        )
    values = chained(resized(tags[0], tags[1], ListChange(), key), unchanged(2))
    of_tags = f"{tags[0]} tags become {tags[1]}, changed at the end" if tags[0] != tags[1] else ""
    return nested(Positions(rays, 2 * before + 1, of_rays), values._replace(note=of_tags))


def _ray_place(share: float, per_direction: int, alternating: bool) -> int:
    """Returns the place of the ray at this share of the widest angle. Alternating rays are 0, -1, 1, -2 and so on."""
    ray = round(share * per_direction)
    return 2 * abs(ray) - (ray < 0) if alternating else ray + per_direction
