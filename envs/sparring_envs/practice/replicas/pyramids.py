"""A replica of Pyramids."""

import numpy as np

from sparring_envs.practice.game import vector
from sparring_envs.practice.replicas.physics import Shape, heading, sliding_loss, walls
from sparring_envs.practice.replicas.replica import Replica
from sparring_envs.practice.replicas.sensors import Chosen, Rays, own_velocity
from sparring_envs.practice.team_scene import Side
from sparring_envs.specs import ActionSpec, BehaviorSpec

_LINES = -16.55, 16.55
_ROOMS = 30 * np.array([x + 1j * z for x in (-1, 0, 1) for z in (-1, 0, 1)])
_TAGS = "block", "wall", "goal", "switch off", "switch on", "stone"
_BRICKS = 6
_TOPPLING_SPEED = 5


def _inner_walls() -> list[Shape]:
    """Returns the four crosses, and the eight walls that reach in from the edges."""
    pieces = [(middle, 15) for middle in _LINES] + [(middle, 14.5) for middle in (-42.25, 42.25)]
    across = [Shape("wall", length + 1j, middle + 1j * line, top=4.5) for line in _LINES for middle, length in pieces]
    return across + [each._replace(place=each.place * 1j, yaw=90) for each in across]


class Pyramids(Replica):
    """Find the switch in nine rooms, then knock down the pyramid that it makes appear, and touch the goal on its top.

    Unity's bricks fall in three dimensions. Here the pyramid is one block until it is hit at 5 m/s. Then the goal
    lands 1.5 to 4.5 m from its middle, among six bricks that rays see and the agent can drive through. The stone
    pyramids do not fall. The agent drives through the switch, which in Unity it knocks aside.
    """

    floor = 99 + 99j
    shapes = (
        Shape("agent", 1 + 1j, mass=25, drag=2, braking=sliding_loss(1)),
        *(Shape(tag, 4 + 4j, top=4, solid=False) for tag in ("switch off", "switch on")),
        Shape("block", 4.5 + 4.5j, top=2),
        Shape("goal", 2 + 2j, bottom=2, top=4, solid=False),
        Shape("goal", 2 + 2j, top=2),
        *[Shape("block", 1 + 1j, top=1, solid=False)] * _BRICKS,
        *[Shape("stone", 4.5 + 4.5j, top=4)] * 6,
        *walls(floor, top=4.5),
        *_inner_walls(),
    )
    AGENT, OFF, ON, PYRAMID, ALOFT, GOAL = range(6)
    STANDING = slice(3, 5)
    FALLEN = slice(5, 6 + _BRICKS)
    STONES = range(6 + _BRICKS, 12 + _BRICKS)
    rays = (
        Rays("RayPerceptionSensor", _TAGS, 3, 70, 35),
        Rays("RayPerceptionSensor1", _TAGS, 3, 65, 35, rise=5),
        Rays("RayPerceptionSensor2", _TAGS, 3, 75, 35, rise=10),
    )
    stacks = 1, 1, 1, 1
    _SPEC = BehaviorSpec([*(each.spec for each in rays), vector(4)], ActionSpec.create_discrete((5,)))
    sides = (Side("Pyramids?team=0", _SPEC, 1),)
    acceleration = 2
    time_limit = 1000
    default_arenas = 16

    def begin(self, arenas: np.ndarray) -> None:
        position = self.things.position
        rooms = _ROOMS[self.random.random((len(arenas), 9)).argsort(axis=1)]
        for room, shape in enumerate((self.AGENT, self.OFF, self.PYRAMID, *self.STONES)):
            position[arenas, shape] = rooms[:, room] + self.uniform(arenas, -11.9 - 11.9j, 11.9 + 11.9j)
        position[arenas, self.ON] = position[arenas, self.OFF]
        position[arenas, self.ALOFT] = position[arenas, self.PYRAMID]
        size = len(arenas), 1 + _BRICKS
        strewn = self.random.uniform(1.5, 4.5, size) * heading(self.random.uniform(0, 360, size))
        position[arenas, self.FALLEN] = position[arenas, self.PYRAMID, None] + strewn
        self.things.present[arenas, self.ON : self.FALLEN.stop] = False
        self.turn_at_random(arenas, range(1))

    def controls(self, choices: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        self._is_fast = np.abs(self.things.velocity[:, self.AGENT]) > _TOPPLING_SPEED
        return super().controls(choices)

    def rules(self, touching: np.ndarray, rewards: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        present = self.things.present
        touched = touching[:, self.AGENT]
        switched = touched[:, self.OFF]
        if switched.any():
            present[switched, self.OFF] = False
            present[switched, self.ON : self.STANDING.stop] = True
        toppled = touched[:, self.PYRAMID] & self._is_fast
        if toppled.any():
            present[toppled, self.STANDING] = False
            present[toppled, self.FALLEN] = True
        won = touched[:, self.GOAL]
        return np.where(won[:, None], 2, rewards - 1 / 5000), won

    def read(self, chosen: Chosen) -> list[np.ndarray]:
        switch = self.things.present[chosen, self.ON, None, None]
        return [*super().read(chosen), np.concatenate((switch, own_velocity(self.things, chosen, 1)), axis=2)]
