"""Unity's ray, grid and body sensors on a plane, for many arenas at once."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from sparring_envs.practice.game import vector
from sparring_envs.practice.replicas.physics import Arenas, beyond, heading
from sparring_envs.specs import IMAGE_AXES, ObservationSpec, ObservationType

Chosen = np.ndarray | slice
"""Some of the arenas."""

_SPHERE = 0.5
"""The radius of the sphere that is swept along a ray."""
_EYE = 0.5
"""The height of an agent's centre."""


def ray_distances(start: np.ndarray, direction: np.ndarray, half_size: np.ndarray, radius: np.ndarray) -> np.ndarray:
    """Returns how far rays go until they meet boxes with round corners, or NaN, as for one that begins inside.

    `start` and the unit `direction` are in each box's own frame. The last axis of everything is the box.
    """
    x, z, dx, dz, half_x, half_z, radius = (
        np.ascontiguousarray(each, np.float32)
        for each in (start.real, start.imag, direction.real, direction.imag, half_size.real, half_size.imag, radius)
    )
    with np.errstate(all="ignore"):
        # Where it enters the box with square corners. The core's nearest point is the centre of the rounding there.
        entry = np.fmax(-x / dx - (half_x + radius) / np.abs(dx), -z / dz - (half_z + radius) / np.abs(dz))
        entry = np.fmax(entry, 0)
        to_x = np.minimum(np.maximum(x + entry * dx, -half_x), half_x) - x
        to_z = np.minimum(np.maximum(z + entry * dz, -half_z), half_z) - z
        distance = to_x * dx + to_z * dz - np.sqrt(radius**2 - (to_x * dz - to_z * dx) ** 2)
        return np.where(distance >= 0, distance, np.nan)


class Rays(NamedTuple):
    """Describes a Ray Perception Sensor, in the words of its Inspector."""

    name: str
    tags: Sequence[str]
    per_direction: int
    degrees: float
    length: float
    stack: int = 1
    lift: float = 0
    """How far both ends of a ray are above the agent's centre."""
    rise: float = 0
    """How much higher the far end is than the near one."""
    yaw: float = 0

    @property
    def spec(self) -> ObservationSpec:
        name = f"StackingSensor_size{self.stack}_{self.name}" if self.stack > 1 else self.name
        return vector((2 * self.per_direction + 1) * (len(self.tags) + 2) * self.stack, name)


class RaySensor:
    """Reads `Rays` for the first shapes of every arena. `tags[agent][shape]` is the tag that an agent sees."""

    def __init__(self, rays: Rays, arenas: Arenas, tags: Sequence[Sequence[str]]) -> None:
        self._rays = rays
        self._arenas = arenas
        steps = [0, *(side * step for step in range(1, rays.per_direction + 1) for side in (1, -1))]
        self._directions = 1j * heading(rays.yaw + np.array(steps) * rays.degrees / rays.per_direction)
        miss = len(rays.tags)
        self._kinds = np.array(
            [[rays.tags.index(tag) if tag in rays.tags else miss + 1 for tag in own] for own in tags]
        )
        self._readings = np.eye(miss + 2, dtype=np.float32)
        self._lowest = arenas.column("bottom") - _SPHERE
        self._highest = arenas.column("top") + _SPHERE
        # A level sphere that passes above or below a shape meets it with a smaller circle, or not at all.
        height = _EYE + rays.lift
        clearance = np.maximum(np.maximum(height - arenas.column("top"), arenas.column("bottom") - height), 0)
        squares = (arenas.column("radius") + _SPHERE) ** 2 - (0 if rays.rise else clearance**2)
        self._radii = np.sqrt(np.where(squares > 0, squares, np.nan))

    def read(self, chosen: Chosen) -> np.ndarray:
        """Returns (arenas, agents, values): for each ray its tags, whether it missed, and its distance."""
        rays, arenas = self._rays, self._arenas
        agents = len(self._kinds)
        position, frames = arenas.position[chosen], arenas.heading[chosen].conj()
        start = (position[:, :agents, None] - position[:, None]) * frames[:, None]
        direction = (frames[:, :agents, None].conj() * frames[:, None])[:, :, None] * self._directions[:, None]
        radii = np.where(arenas.present[chosen], self._radii, np.nan)[:, None, None]
        share = ray_distances(start[:, :, None], direction, arenas.half_size, radii) / np.float32(rays.length)
        if rays.rise:
            height = _EYE + rays.lift + rays.rise * share
            share[(height < self._lowest) | (height > self._highest)] = 1
        share = np.fmin(share, 1)
        nearest, distance = share.argmin(3), share.min(3)
        kinds = np.where(distance < 1, self._kinds[np.arange(agents)[:, None], nearest], len(rays.tags))
        readings = self._readings[kinds]
        readings[..., -1] = distance
        return readings.reshape(len(position), agents, -1)


def grid_spec(tags: Sequence[str], cells: int) -> ObservationSpec:
    return ObservationSpec((len(tags), cells, cells), IMAGE_AXES, ObservationType.DEFAULT, "GridSensor-OneHot")


def read_grid(arenas: Arenas, chosen: Chosen, agents: int, tags: Sequence[str], cells: int, ahead: float) -> np.ndarray:
    """Reads a grid of 1 m cells around a point `ahead` of each agent, as pixels (arenas, agents, tags, cells, cells).

    Rows run from right to left, and columns from behind to ahead. Where boxes share a cell, the nearest counts.
    """
    position, frames = arenas.position[chosen], arenas.heading[chosen]
    own = frames[:, :agents, None]
    offset = (position[:, :agents, None] + 1j * ahead * own - position[:, None]) * frames[:, None].conj()
    turn = own * frames[:, None].conj()
    steps = np.arange(cells, dtype=np.float32) - (cells - 1) / 2
    across, along = -steps[:, None], steps
    x, z, cos, sin, half_x, half_z = (
        each.astype(np.float32)[..., None, None]
        for each in (offset.real, offset.imag, turn.real, turn.imag, arenas.half_size.real, arenas.half_size.imag)
    )
    # A cell and a box overlap unless one of their four axes parts them.
    reach = (np.abs(cos) + np.abs(sin)) / 2
    inside = np.abs(x + cos * across - sin * along) < half_x + reach
    inside &= np.abs(z + sin * across + cos * along) < half_z + reach
    inside &= np.abs(x * cos + z * sin + across) < 0.5 + half_x * np.abs(cos) + half_z * np.abs(sin)
    inside &= np.abs(z * cos - x * sin + along) < 0.5 + half_x * np.abs(sin) + half_z * np.abs(cos)
    seen = arenas.present[chosen][:, None] & ~np.eye(agents, position.shape[1], dtype=bool)
    rank = np.abs(beyond(offset, arenas.half_size)).argsort(2).argsort(2)
    codes = np.array([tags.index(shape.tag) for shape in arenas.shapes])
    # The rank goes in the high bits, so that the largest number in a cell is the nearest box's.
    numbers = (((position.shape[1] - rank) * 16 + codes + 1) * seen).astype(np.int16)
    found = (inside * numbers[..., None, None]).max(2) % 16
    return (found[:, :, None] == np.arange(1, len(tags) + 1)[:, None, None]) * np.uint8(255)


def own_velocity(arenas: Arenas, chosen: Chosen, agents: int) -> np.ndarray:
    """Returns the agents' velocities (arenas, agents, 3) in their own frames."""
    own = arenas.velocity[chosen, :agents] * arenas.heading[chosen, :agents].conj()
    return np.stack((own.real, np.zeros(own.shape), own.imag), axis=2)


def read_body(arenas: Arenas, chosen: Chosen, agents: int) -> np.ndarray:
    """Reads a Rigid Body Sensor that measures an agent against itself: its velocity, no offset and no rotation."""
    velocity = own_velocity(arenas, chosen, agents)
    return np.concatenate((velocity, np.broadcast_to(np.eye(7)[-1], (*velocity.shape[:2], 7))), axis=2)
