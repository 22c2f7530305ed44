"""How a game has changed: which old sensor, value and action each of today's is."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import combinations, islice
from typing import Any, NamedTuple

import numpy as np

from sparring.base.errors import SparringError
from sparring.base.terminal import as_table
from sparring.networks.custom import encoders_by_index
from sparring.networks.traces import Traces
from sparring.networks.transfer.positions import NEW, Positions, all_new, gathered, resized
from sparring.networks.transfer.sensors import SensorMatch, match_sensors, value_count
from sparring.settings.transfer import ListChange, TransferSettings
from sparring_envs import BehaviorSpec
from sparring_envs.specs import describe_sensor, same_shapes

_MOST_SUBSETS = 100_000


class GameChange(NamedTuple):
    """Maps a behavior's sensors and actions to those that it had before."""

    old: BehaviorSpec
    new: BehaviorSpec
    sensors: list[SensorMatch]
    continuous: Positions
    branches: Positions
    choices: list[Positions]
    """For each branch that it has now."""

    @property
    def unchanged(self) -> bool:
        lists = self.continuous, self.branches, *self.choices, *(match.values for match in self.sensors)
        in_place = all(match.source == index for index, match in enumerate(self.sensors))
        return same_shapes(self.old, self.new) and in_place and all(each.unchanged for each in lists)

    @property
    def renamed(self) -> bool:
        """Returns whether a sensor was matched with one of another name."""
        old, new = self.old.observation_specs, self.new.observation_specs
        sources = ((match.source, sensor) for match, sensor in zip(self.sensors, new, strict=True))
        return any(source is not None and old[source].name not in ("", now.name) for source, now in sources)

    @property
    def all_choices(self) -> Positions:
        """Returns the positions of all branches' choices, side by side."""
        starts = np.cumsum([0, *self.old.action_spec.discrete_branches])
        return gathered(zip(self.choices, starts[self.branches.sources], strict=True), int(starts[-1]))


def find_change(
    old: BehaviorSpec, new: BehaviorSpec, written: TransferSettings | None, old_network: Mapping[str, Any]
) -> GameChange:
    """Works out how a behavior has changed. What the shapes and `written` leave ambiguous raises an error."""
    written = written or TransferSettings()
    fixed = {*encoders_by_index(old, old_network["encoders"]), *old_network["scrambled_images"]}
    sensors = match_sensors(
        old.observation_specs, new.observation_specs, written.sensors, fixed, old_network["vis_encode_type"] == "polar"
    )
    old_size, before = old.action_spec
    new_size, now = new.action_spec
    continuous = resized(old_size, new_size, written.continuous_actions, "transfer.continuous_actions")
    branches = _match_branches(before, now, written.branches)
    if unknown := written.choices.keys() - {str(index) for index in range(len(now))}:
        key = min(unknown)
        raise SparringError(f"transfer.choices names the branch {key!r}, but the game has {len(now)}, counted from 0.")
    choices = [
        all_new(size)
        if source == NEW
        else resized(before[source], size, written.choices.get(str(index), ListChange()), f"transfer.choices.{index}")
        for index, (source, size) in enumerate(zip(branches.sources, now, strict=True))
    ]
    return GameChange(old, new, sensors, continuous, branches, choices)


def with_traces(change: GameChange, wanted: bool) -> GameChange:
    """Returns the change as the networks see it, in which each trace moves as its sensor does."""
    old, new = Traces(change.old, wanted), Traces(change.new, wanted)
    places = {each[:2]: place for place, each in enumerate(old.parts, len(change.old.observation_specs))}
    sensors = list(change.sensors)
    for kind, sensor, size in new.parts:
        source, values = change.sensors[sensor]
        place = None if source is None else places.get((kind, source))
        sensors.append(SensorMatch(place, all_new(size) if place is None else values))
    return change._replace(old=old.spec, new=new.spec, sensors=sensors)


def _match_branches(before: Sequence[int], now: Sequence[int], written: ListChange) -> Positions:
    """Matches branches by the YAML, by their sizes where those show a move, and otherwise by place."""
    short, long = sorted((list(before), list(now)), key=len)
    if written == ListChange() and short != long[: len(short)]:
        if sorted(before) == sorted(now) and len(set(now)) == len(now):
            return Positions(np.array([before.index(size) for size in now]), len(before), "matched by size")
        subsets = islice(combinations(range(len(long)), len(short)), _MOST_SUBSETS)
        fitting = [kept for kept in subsets if [long[place] for place in kept] == short]
        if len(fitting) > 1 or sorted(before) == sorted(now):
            raise SparringError(
                f"The discrete branches were {list(before)} and are {list(now)}, which does not tell which is which. "
                "In the behavior's block, give the places that are `inserted` and `removed`, as in "
                "`transfer: {branches: {inserted: [0]}}`."
            )
        if fitting:
            others = tuple(place for place in range(len(long)) if place not in fitting[0])
            found = ListChange(inserted=others) if len(now) > len(before) else ListChange(removed=others)
            return resized(len(before), len(now), found, "")._replace(note="matched by size")
    return resized(len(before), len(now), written, "transfer.branches")


def describe_change(change: GameChange) -> str:
    """Returns a table of the values and actions that are kept, added and dropped."""
    rows = []
    for name, each, was in _parts(change):
        if len(each.sources) or each.old_size:
            added = len(each.sources) - each.kept
            notes = "; ".join(filter(None, (was, each.note)))
            rows.append((name, each.kept, added, len(each.dropped), notes))
    return as_table(("", "Kept", "Added", "Dropped", ""), rows)


def _parts(change: GameChange) -> Iterator[tuple[str, Positions, str]]:
    """Yields each sensor and action with its positions, and with what it was called if that has changed."""
    old = [describe_sensor(index, sensor) for index, sensor in enumerate(change.old.observation_specs)]
    for index, (source, values) in enumerate(change.sensors):
        name = describe_sensor(index, change.new.observation_specs[index])
        yield name, values, "" if source is None or old[source] == name else f"was {old[source]}"
    for index, sensor in enumerate(change.old.observation_specs):
        if all(match.source != index for match in change.sensors):
            yield f"old {old[index]}", Positions(np.zeros(0, int), value_count(sensor)), ""
    yield "continuous actions", change.continuous, ""
    for index, source in enumerate(change.branches.sources):
        was = "" if source in (NEW, index) else f"was branch {source}"
        yield f"choices of branch {index}", change.choices[index], change.branches.note if source == NEW else was
    for index in change.branches.dropped:
        size = change.old.action_spec.discrete_branches[index]
        yield f"choices of old branch {index}", Positions(np.zeros(0, int), size), change.branches.note
