"""The two sensors that speak to the trainer, and not to the policy: `Rewards:coin,water` and `Dials:water`."""

import re
from typing import NamedTuple

from sparring.base.errors import SparringError, did_you_mean
from sparring.base.text import printable
from sparring_envs import BehaviorSpec, ObservationSpec
from sparring_envs.specs import STACK_PREFIX, describe_sensor

OTHER = "other"
"""The part of a step's reward that the named parts do not account for."""


class NamedSensor(NamedTuple):
    """A vector sensor whose name lists its values."""

    place: int
    names: tuple[str, ...]


class RewardSensors(NamedTuple):
    """A behavior's sensor of its reward's parts, and its sensor of live dials, if it has one."""

    parts: NamedSensor
    dials: NamedSensor | None


def part_name(text: str) -> str:
    """Returns the one spelling of a part's name, in which spaces and letter case do not matter."""
    return printable("".join(text.split()).lower())


def reward_sensors(spec: BehaviorSpec) -> RewardSensors | None:
    """Finds the sensors, and refuses one that is not well formed."""
    parts, dials = _find(spec, "rewards"), _find(spec, "dials")
    if not parts:
        if dials:
            raise SparringError("The agent has a Dials sensor, but no Rewards sensor. See `sparring docs rewards`.")
        return None
    if OTHER in parts.names:
        raise SparringError(
            f"The Rewards sensor names {OTHER!r}, which is what its parts leave over. Rename that part."
        )
    for name in dials.names if dials else ():
        if name not in parts.names:
            hint = did_you_mean(name, parts.names)
            raise SparringError(f"The Dials sensor names {name!r}, but the parts are {list(parts.names)}.{hint}")
    return RewardSensors(parts, dials)


def unseen_sensors(spec: BehaviorSpec) -> list[int]:
    """Returns the places of the sensors that no network is to see, that of the parts first."""
    return [each.place for each in reward_sensors(spec) or () if each]


def read_name(sensor: ObservationSpec) -> tuple[str | None, tuple[str, ...]]:
    """Returns "rewards" or "dials", and the names after that. Any other sensor has neither."""
    match = re.fullmatch("(rewards|dials):(.*)", part_name(STACK_PREFIX.sub("", sensor.name)))
    return (match[1], tuple(match[2].split(","))) if match else (None, ())


def _find(spec: BehaviorSpec, kind: str) -> NamedSensor | None:
    found = None
    for place, sensor in enumerate(spec.observation_specs):
        its_kind, names = read_name(sensor)
        if its_kind != kind:
            continue
        if found:
            problem = f"is a second {kind.title()} sensor. Name all parts in one"
        elif STACK_PREFIX.match(sensor.name):
            problem = "is stacked. Set its Observation Stacks to 1"
        elif not all(names):
            problem = "has an empty name. Write the names after the colon, with one comma between each two"
        elif twice := [name for name in names if names.count(name) > 1]:
            problem = f"names {twice[0]!r} twice. Give each part its own name"
        elif sensor.shape != (len(names),):
            problem = f"names {len(names)} parts, but its size is {sensor.shape[0]}. Set its Observation Size to match"
        else:
            found = NamedSensor(place, names)
            continue
        raise SparringError(f"The agent's {describe_sensor(place, sensor)} {problem}.")
    return found
