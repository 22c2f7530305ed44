"""Flat physics for many arenas at once, stepped as Unity steps it.

A place or a direction is the complex number x + zj, in metres, with x to the right and z ahead. A heading is a number
of size 1 that turns a shape's own directions into the arena's. Every shape is a box with round corners, so a disc too.
"""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

TICK = 0.02
_SOLVER_PASSES = 2
_SLOWEST_BOUNCE = 2.0
_TINY = 1e-9


class Shape(NamedTuple):
    """Describes one thing in an arena. Contacts move it if it has a mass, and never turn it."""

    tag: str
    size: complex = 0
    place: complex = 0
    yaw: float = 0
    radius: float = 0
    """The radius of its corners, which is added all round the box."""
    top: float = math.inf
    bottom: float = 0
    """These two heights matter only to rays."""
    solid: bool = True
    mass: float = math.inf
    drag: float = 0
    braking: float = 0
    """The speed that it loses to the floor each second."""
    friction: float = 0.6
    bounce: float = 0


def heading(yaw: Any) -> Any:
    """Returns the heading of a yaw, which is in degrees clockwise from +z."""
    return np.exp(-1j * np.radians(yaw))


def sliding_loss(gravity_multiplier: float, friction: float = 0.6) -> float:
    """Returns the `braking` of a box. Unity's recordings show twice the textbook amount."""
    return 2 * friction * 9.81 * gravity_multiplier


def walls(inside: complex, top: float = math.inf) -> list[Shape]:
    """Returns four walls, 1 thick, around a floor of the size `inside`."""
    x, z = (inside.real + 1) / 2, (inside.imag + 1) / 2
    sides = [Shape("wall", complex(1, 2 * z + 1), sign * x, top=top) for sign in (-1, 1)]
    return sides + [Shape("wall", complex(2 * x + 1, 1), sign * z * 1j, top=top) for sign in (-1, 1)]


def beyond(offsets: np.ndarray, half_sizes: np.ndarray) -> np.ndarray:
    """Returns the vector from the nearest point of each box (shapes,) to `offsets` (..., shapes), in its own frame."""
    values, limits = offsets.view(float), half_sizes.view(float)
    return (values - np.minimum(np.maximum(values, -limits), limits)).view(complex)


class Arenas:
    """Holds the `position`, `heading` and `velocity` (arenas, shapes) of copies of some shapes, and moves them.

    Those with a mass come first, the smaller before the larger. One that is not `present` is neither felt nor seen.
    """

    def __init__(self, shapes: Sequence[Shape], count: int, floor: complex) -> None:
        self.shapes = shapes
        self.position = np.tile(self.column("place").astype(complex), (count, 1))
        self.heading = np.tile(heading(self.column("yaw")), (count, 1))
        self.velocity = np.zeros_like(self.position)
        self.present = np.ones(self.position.shape, bool)
        self.half_size = self.column("size").astype(complex) / 2
        inverse_mass = 1 / self.column("mass")
        self._movers = movers = int(np.count_nonzero(inverse_mass))
        self.braking = np.tile(TICK * self.column("braking")[:movers], (count, 1))
        """(arenas, movers): the speed that the floor takes in a tick."""
        self._damping = 1 - TICK * self.column("drag")[:movers]
        self._limits = np.full(movers, floor / 2, complex)
        # The rest is for each pair of a mover and a later shape.
        self._is_pair = np.arange(movers)[:, None] < np.arange(len(shapes))
        self._radii = self._of_pairs(np.add, "radius")
        self._friction = self._of_pairs(np.add, "friction") / 2
        self._bounce = self._of_pairs(np.maximum, "bounce")
        self._solid = self._of_pairs(np.logical_and, "solid")
        self._share = inverse_mass[:movers, None] / (inverse_mass[:movers, None] + inverse_mass)

    def column(self, field: str) -> np.ndarray:
        return np.array([getattr(shape, field) for shape in self.shapes])

    def tick(self) -> np.ndarray:
        """Applies drag, contacts and the floor's friction, and moves. Returns the contacts (arenas, movers, shapes)."""
        velocity = self.velocity[:, : self._movers]
        velocity *= self._damping
        touching = self._collide()
        velocity *= np.maximum(1 - self.braking / (np.abs(velocity) + _TINY), 0)
        moved = self.position[:, : self._movers] + TICK * velocity
        self.position[:, : self._movers] = moved - beyond(moved, self._limits)  # No crush may push one through a wall.
        return touching

    def _of_pairs(self, combine: np.ufunc, field: str) -> np.ndarray:
        values = self.column(field)
        return combine(values[: self._movers, None], values)

    def _collide(self) -> np.ndarray:
        """Slows each pair so that it just closes its gap within this tick. So nothing passes through a thin wall."""
        movers = self._movers
        frames = self.heading[:, None]
        way = beyond((self.position[:, :movers, None] - self.position[:, None]) * frames.conj(), self.half_size)
        distance = np.abs(way)
        normal = way * frames / (distance + _TINY)
        to_normal = normal.conj()
        own = to_normal * self.heading[:, :movers, None]
        half = self.half_size[:movers, None]
        gap = distance - self._radii - np.abs(own.real) * half.real - np.abs(own.imag) * half.imag
        allowed = np.maximum(gap, gap / 2) / TICK  # An overlap is undone gently.
        pairs = self._is_pair & self.present[:, :movers, None] & self.present[:, None]
        touching = np.zeros_like(pairs)
        for _ in range(_SOLVER_PASSES):
            closing = (self.velocity[:, None] - self.velocity[:, :movers, None]) * to_normal
            contact = pairs & (closing.real > allowed)
            touching |= contact
            hit = contact & self._solid
            if not hit.any():
                break
            bounces = (closing.real > _SLOWEST_BOUNCE) & (self._bounce > 0)
            rebound = (1 + self._bounce) * closing.real * bounces
            push = np.maximum(closing.real - allowed, rebound) * hit
            grip = self._friction * push
            change = (push + 1j * np.minimum(np.maximum(closing.imag, -grip), grip)) * normal
            own_change = change * self._share
            self.velocity[:, :movers] += own_change.sum(2) - (change - own_change)[:, :, :movers].sum(1)
        return touching
