"""Which old entry of a list each new entry is: for a vector's values, a ray sensor's, stacked frames and actions."""

from collections.abc import Iterable
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from sparring.base.errors import SparringError
from sparring.settings.behavior import ListChange

NEW = -1


class Positions(NamedTuple):
    """Maps a list to the same list after a change."""

    sources: np.ndarray
    """For each entry now, its place before, or `NEW`."""
    old_size: int
    note: str = ""
    """What was assumed, for the user to check."""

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
        note = f"taken to be {'added' if inserted else 'removed'} at the end" if inserted or removed else ""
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
    return Positions(sources, old_frames, f"{old_frames} frames become {new_frames}" * (old_frames != new_frames))


def ray_layouts(old_size: int, new_size: int) -> list[tuple[int, int]]:
    """Returns the numbers of tags, before and now, with which only the rays or only the tags have changed.

    A ray sensor has an odd number of rays. Each has a value for each tag, then whether it missed, then its distance.
    """
    common = [each for each in range(2, min(old_size, new_size) + 1) if old_size % each == new_size % each == 0]
    same_tags = [(width - 2, width - 2) for width in common if old_size // width % 2 == new_size // width % 2 == 1]
    same_rays = [(old_size // rays - 2, new_size // rays - 2) for rays in common if rays % 2]
    return same_tags + [tags for tags in same_rays if min(tags) >= 0]


def recast(old_size: int, new_size: int, tags: tuple[int, ...], key: str) -> Positions:
    """Returns the positions of a ray sensor's values, given how many tags it had and has.

    Each ray goes to the one at the nearest angle. Their order is Unity's default: 0, -1, 1, -2, 2 and so on.
    """
    widths = [count + 2 for count in tags]
    if any(size % (2 * width) != width for size, width in zip((old_size, new_size), widths, strict=True)):
        raise SparringError(
            f"{key}.tags is {list(tags)}, which fits no rays of {old_size} and {new_size} values. A ray sensor has "
            "(2 * Rays Per Direction + 1) * (tags + 2) values."
        )
    before, now = old_size // widths[0] // 2, new_size // widths[1] // 2
    rays = np.full(2 * now + 1, NEW)
    rays[0] = 0
    for ray in range(1, (fewer := min(before, now)) + 1):
        old, new = round(ray * before / fewer), round(ray * now / fewer)
        rays[2 * new - 1 : 2 * new + 1] = 2 * old - 1, 2 * old
    of_rays = f"{2 * before + 1} rays become {2 * now + 1}, matched by angle" * (before != now)
    values = chained(resized(tags[0], tags[1], ListChange(), key), unchanged(2))
    of_tags = f"{tags[0]} tags become {tags[1]}, changed at the end" * (tags[0] != tags[1])
    return nested(Positions(rays, 2 * before + 1, of_rays), values._replace(note=of_tags))
