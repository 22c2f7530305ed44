"""Matches a changed game's sensors with those that it had, and then their values."""

import re
from collections.abc import Callable, Collection, Hashable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from sparring.base.errors import SparringError, did_you_mean
from sparring.base.reward_sensors import read_name
from sparring.networks.transfer.positions import (
    NEW,
    Positions,
    all_new,
    nested,
    ray_layouts,
    recast,
    recoloured,
    resized,
    restacked,
)
from sparring.settings.transfer import SensorChange
from sparring_envs import ObservationSpec
from sparring_envs.specs import STACK_PREFIX, describe_sensor, stacked_frames

Sensors = Sequence[ObservationSpec]
_BOARDS = re.compile("Grid|OneHot|Match3")
_RAYS = re.compile(r"Ray|(?<![a-z])ray")


class SensorMatch(NamedTuple):
    """Says which old sensor a new one is, and how a vector's values, an image's channels or an entity's map to it."""

    source: int | None
    values: Positions


def value_count(sensor: ObservationSpec) -> int:
    """Returns the size of a vector, the channels of an image, or the features of an entity."""
    return sensor.shape[-1 if len(sensor.shape) == 2 else 0]


def match_sensors(
    old: Sensors, new: Sensors, written: Mapping[str, SensorChange], fixed: Collection[int], are_grids: bool
) -> list[SensorMatch]:
    """Matches each of the `new` sensors. The old ones in `fixed` have encoders that suit only their own shape.

    If the images `are_grids`, their channels are never taken for colours.
    """
    changes = {_find(key, new, "transfer.sensors names", "has"): change for key, change in written.items()}
    sources = _pair(old, new, changes)
    matches = []
    for index, sensor in enumerate(new):
        match = SensorMatch(None, all_new(value_count(sensor)))
        if (source := sources.get(index)) is not None:
            before = old[source]
            same_pixels = len(sensor.shape) < 3 or sensor.shape[1:] == before.shape[1:]
            if sensor.shape == before.shape or (same_pixels and source not in fixed):
                key = f"transfer.sensors.{sensor.name or index}"
                match = SensorMatch(
                    source, _match_values(before, sensor, changes.get(index, SensorChange()), key, are_grids)
                )
            else:
                match = SensorMatch(None, match.values._replace(note="its encoder needs the old shape, so it is new"))
        matches.append(match)
    if not any(match.values.kept for match in matches):
        raise SparringError(
            f"None of the game's sensors {_listed(new)} can be matched with the old ones, {_listed(old)}. Say which "
            "one each was, as transfer.sensors.NAME.was, or train from scratch."
        )
    return matches


def _pair(old: Sensors, new: Sensors, changes: Mapping[int, SensorChange]) -> dict[int, int]:
    """Returns the old number of each sensor that is not new: by the YAML, by name, and then by shape and place."""
    sources: dict[int, int] = {}
    for index, change in changes.items():
        if change.was is not None:
            source = _find(change.was, old, "`was` under transfer.sensors names", "had")
            if source in sources.values() or len(old[source].shape) != len(new[index].shape):
                problem = "which is another kind of sensor, or is taken already"
                raise SparringError(f"transfer.sensors says that sensor {index} was {change.was!r}, {problem}.")
            sources[index] = source
    named = all(sensor.name for sensor in (*old, *new))
    traits: list[Callable[[ObservationSpec], Hashable]] = [lambda sensor: sensor.shape]
    old_kinds, new_kinds = ([read_name(sensor)[0] for sensor in each] for each in (old, new))
    sources |= {index: old_kinds.index(kind) for index, kind in enumerate(new_kinds) if kind and kind in old_kinds}
    if named:
        traits[:0] = [lambda sensor: (sensor.name, sensor.shape), lambda sensor: (_stem(sensor), len(sensor.shape))]
    if not named or len(old) == len(new) == 1:
        traits.append(lambda sensor: len(sensor.shape))
    for trait in traits:
        left = [index for index in range(len(old)) if index not in sources.values() and not old_kinds[index]]
        open_ = [i for i in range(len(new)) if not (i in sources or new_kinds[i] or (i in changes and changes[i].new))]
        for value in dict.fromkeys(trait(new[index]) for index in open_):
            before = [i for i in left if trait(old[i]) == value]
            now = [i for i in open_ if trait(new[i]) == value]
            pairs = dict(zip(now, before, strict=False))
            # Unity sorts sensors by name, so the place of one that has a new name means little.
            in_place = not named and all(index == source for index, source in pairs.items())
            if before and len(before) != len(now) and not in_place:
                raise SparringError(
                    f"The game's {_listed(new, now)} cannot be matched for certain with the old "
                    f"{_listed(old, before)}. Settle it in the behavior's block, for example with "
                    f"`transfer: {{sensors: {{{now[0]}: {{was: {before[0]}}}}}}}`, or `{{new: true}}` for a new sensor."
                )
            sources |= pairs
    return sources


def _match_values(
    old: ObservationSpec, new: ObservationSpec, change: SensorChange, key: str, is_grid: bool
) -> Positions:
    if (parts := read_name(new)[1]) and (old_parts := read_name(old)[1]):
        places = [old_parts.index(name) if name in old_parts else NEW for name in parts]
        return Positions(np.array(places), len(old_parts), "matched by name")
    sizes = value_count(old), value_count(new)
    frames = change.frames or _frames(old, new, key)
    if sizes[0] % frames[0] or sizes[1] % frames[1]:
        raise SparringError(f"{key}: {list(sizes)} values are not {list(frames)} equal frames. Correct its `frames`.")
    before, now = sizes[0] // frames[0], sizes[1] // frames[1]
    tags = change.tags
    placed = change.inserted or change.removed
    if len(new.shape) == 3 and {before, now} == {1, 3} and not placed and not (is_grid or _BOARDS.search(new.name)):
        return recoloured(restacked(frames[0], frames[1]), before, now)
    guessing = not tags and not placed and before != now and len(new.shape) == 1
    if guessing and _RAYS.search(new.name) and _RAYS.search(old.name or new.name):
        if len(layouts := ray_layouts(before, now)) != 1:
            options = " or ".join(f"`tags: {list(each)}`" for each in layouts) or "`tags: [BEFORE, NOW]`"
            raise SparringError(
                f"The ray sensor {new.name!r} had {before} values and has {now}, which does not tell how its rays and "
                f"tags have changed. Under {key} in the behavior's block, say how many tags it had and has: {options}."
            )
        tags = layouts[0]
    if tags:
        values = recast(before, now, tags, change.alternating or (True, True), key)
    else:
        values = resized(before, now, change, key)
    if guessing and not tags and "Vector" not in new.name and ray_layouts(before, now):
        values = values._replace(note=f"{values.note}, but a ray sensor needs `tags`")
    return nested(restacked(frames[0], frames[1]), values)


def _frames(old: ObservationSpec, new: ObservationSpec, key: str) -> tuple[int, int]:
    """Returns how many frames a sensor stacked and stacks. Without an old name, only its size can tell."""
    now = stacked_frames(new)
    if old.name:
        return stacked_frames(old), now
    size = value_count(old)
    if now == 1 or size == value_count(new):
        return now, now
    frame = value_count(new) // now
    possible = []
    if size % frame == 0:  # The frames have kept their size.
        possible.append(size // frame)
    if size % now == 0:  # Their number has not changed.
        possible.append(now)
    if len(possible) > 1:
        options = " or ".join(f"`frames: [{each}, {now}]`" for each in possible)
        raise SparringError(f"The weights do not say how many frames {new.name!r} had. Under {key}, give {options}.")
    before = possible[0] if possible else 1
    return before, now


def _stem(sensor: ObservationSpec) -> str:
    """Returns a sensor's name without the sizes that Unity writes into it."""
    return re.sub(r"_size\d+(?=(_GoalSignal)?$)", "", STACK_PREFIX.sub("", sensor.name))


def _find(key: str, sensors: Sensors, start: str, verb: str) -> int:
    found = [index for index, sensor in enumerate(sensors) if key in (sensor.name, str(index))]
    if len(found) != 1:
        hint = "" if found else did_you_mean(key, [sensor.name for sensor in sensors])
        problem = f"{start} {key!r}, but the game {verb} {_listed(sensors)}."
        raise SparringError(f"{problem}{hint} Use one sensor's name or number.")
    return found[0]


def _listed(sensors: Sensors, only: Sequence[int] = ()) -> str:
    indices = only or range(len(sensors))
    return " and ".join(f"{describe_sensor(index, sensors[index])} of {sensors[index].shape}" for index in indices)
