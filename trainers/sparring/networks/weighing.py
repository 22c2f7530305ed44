"""How a reward's named parts are weighed, and the dials by which a policy is told their weights.

Each named part has a dial, which the networks read in the place of the Rewards sensor. A dial's position is 0 at the
part's default weight, and stays there unless the part has a `dial` or a `limit`. Under a limit it runs from -1 to 1,
and scales the limit's cost. Arrays of parts have `other` last, and arrays of positions lack it.
"""

from collections.abc import Mapping

import numpy as np

from sparring.base.errors import SparringError, did_you_mean
from sparring.base.reward_sensors import OTHER, part_name, reward_sensors
from sparring.settings.rewards import PartSettings
from sparring_envs import BehaviorSpec

SPAN = 3
"""The positions that a dial's range covers, which gives them about the spread of a normalised value."""
SLACK = 1.2
"""A limit counts as kept up to this factor."""
_AT_THE_ENDS = 0.1
"""A draw goes so far beyond each end of a range, and is clipped. The ends have neighbours on one side only."""


class Weighing:
    """The parts of one behavior's reward, with their weights, dials and limits. `weighing_of` makes one."""

    def __init__(self, spec: BehaviorSpec, written: Mapping[str, PartSettings]) -> None:
        sensors = reward_sensors(spec)
        assert sensors
        self.sensor, self.live_sensor = sensors.parts.place, sensors.dials
        self.names = [*sensors.parts.names, OTHER]
        for name in written:
            self._require(name)
        parts = [written.get(name, PartSettings()) for name in self.names]
        self.ranges = {name: part.dial for name, part in zip(self.names, parts, strict=True) if part.dial}
        self.limits = {name: each.limit for name, each in zip(self.names, parts, strict=True) if each.limit is not None}
        self.at_rest = dict.fromkeys(self.names[:-1], 0.0)
        """Each dial's position at its part's default weight."""
        self.is_written = bool(written)
        self.has_dials = bool(self.ranges or self.limits)
        self._defaults = np.array([part.default for part in parts], np.float32)
        self._steps = np.array([np.ptp(part.dial or 0) / SPAN for part in parts[:-1]], np.float32)
        """The weight that each unit of a position adds."""
        ends = [
            [self.position(name, end) for end in part.dial] if part.dial else [-1, 1] if name in self.limits else [0, 0]
            for name, part in zip(self.names[:-1], parts, strict=False)
        ]
        self._lowest, self._highest = np.array(ends, np.float32).T

    def position(self, name: str, weight: float) -> float:
        index = self.names.index(name)
        return float((weight - self._defaults[index]) / self._steps[index])

    def set_to(self, weights: Mapping[str, float]) -> dict[str, float]:
        """Returns the positions for the weights that a user has asked for, or refuses them."""
        for name, weight in weights.items():
            low, high = self.range_of(name)
            if not low <= weight <= high:
                raise SparringError(
                    f"The dial {name!r} was trained from {low:g} to {high:g}, so {weight:g} is outside."
                )
        return {name: self.position(name, weight) for name, weight in weights.items()}

    def range_of(self, name: str) -> tuple[float, ...]:
        if self._require(name) not in self.ranges:
            raise SparringError(f"{name!r} has no dial. Train with `rewards: {{{name}: {{dial: [LOW, HIGH]}}}}`.")
        return self.ranges[name]

    def positions(self, fixed: Mapping[str, float]) -> np.ndarray:
        return np.array([fixed.get(name, 0) for name in self.names[:-1]], np.float32)

    def draw(self, random: np.random.Generator, count: int) -> np.ndarray:
        """Draws positions (count, named parts)."""
        shares = random.uniform(-_AT_THE_ENDS, 1 + _AT_THE_ENDS, (count, len(self._steps))).clip(0, 1)
        return (self._lowest + shares * (self._highest - self._lowest)).astype(np.float32)

    def within_range(self, positions: np.ndarray) -> np.ndarray:
        return positions.clip(self._lowest, self._highest)

    def weights(self, positions: np.ndarray) -> np.ndarray:
        """Returns the weights (rows, parts) at `positions` (rows, named parts)."""
        return self._defaults + np.pad(positions * self._steps, ((0, 0), (0, 1)))

    def reward(self, parts: np.ndarray, positions: np.ndarray) -> np.ndarray:
        """Returns the weighted reward (rows,) of `parts`, as `split` gives them."""
        return (parts[:, 0] * self.weights(positions)).sum(axis=1)

    def is_over_limit(self, name: str, count: float) -> bool:
        return count > SLACK * self.limits.get(name, np.inf)

    def split(self, obs: list[np.ndarray], reward: np.ndarray) -> np.ndarray:
        """Returns (rows, 2, parts) for records: what each part has added, and whether that is anything."""
        named = obs[self.sensor]
        amounts = np.column_stack((named, reward - named.sum(axis=1)))
        amounts[:, -1] *= np.abs(amounts[:, -1]) > 1e-5 * np.abs(named).sum(axis=1)  # Rounding is no reward.
        return np.stack((amounts, amounts != 0), axis=1).astype(np.float32)

    def live(self, fixed: Mapping[str, float]) -> list[str]:
        """Returns the dials that a model reads from the game."""
        return [
            name
            for name in (self.live_sensor.names if self.live_sensor else ())
            if name in self.ranges and name not in fixed
        ]

    def _require(self, name: str) -> str:
        if part_name(name) not in self.names:
            hint = did_you_mean(name, self.names) or f" It has {', '.join(self.names)}."
            raise SparringError(f"The game's Rewards sensor has no part {name!r}.{hint}")
        return name


def weighing_of(spec: BehaviorSpec, written: Mapping[str, PartSettings] | None) -> Weighing | None:
    """Returns the weighing of a behavior, if its game names its rewards."""
    if reward_sensors(spec):
        return Weighing(spec, written or {})
    if written:
        raise SparringError(
            f"`rewards` names {list(written)}, but the agent has no sensor called Rewards:{','.join(written)}. Add one "
            "as `sparring docs rewards` shows, or remove `rewards`."
        )
    return None
