"""A replica of DungeonEscape."""

import numpy as np

from sparring_envs.practice.game import World, vector
from sparring_envs.practice.replicas.physics import TICK, Shape, sliding_loss, walls
from sparring_envs.practice.replicas.replica import Replica
from sparring_envs.practice.replicas.sensors import Chosen, Rays, read_body
from sparring_envs.practice.team_scene import Side
from sparring_envs.specs import ActionSpec, BehaviorSpec


class DungeonEscape(Replica):
    """Three agents must open the door before the dragon gets away. One has to die with it, which leaves the key."""

    floor = 25 + 25j
    shapes = (
        *[Shape("agent", 1 + 1j, mass=10, drag=4, braking=sliding_loss(1.5))] * 3,
        Shape("dragon", 1.5 + 1.5j, solid=False),
        Shape("key", 1.2 + 0.18j, solid=False),
        Shape("lock", 3 + 1.07j, 12.6j),
        Shape("portal", 4.7 + 1.8j, 11.8 - 11.8j, yaw=-45),
        *(Shape("wall", 0, x + 1j * z, radius=0.86, friction=0) for x in (-4.5, 4.5) for z in (-4, 4)),
        *walls(floor),
    )
    DRAGON, KEY, LOCK, PORTAL = range(3, 7)
    _LAIR = 8j
    _WAY = (shapes[PORTAL].place - _LAIR) / abs(shapes[PORTAL].place - _LAIR)
    _LENGTH = abs(shapes[PORTAL].place - _LAIR) - 1.85
    """How far the dragon walks until it touches the portal."""
    rays = (Rays("RayPerceptionSensor", ("wall", "agent", "dragon", "key", "lock", "portal"), 7, 60, 40, stack=3),)
    stacks = 1, 3, 1
    _SPEC = BehaviorSpec([vector(10, "RBSensor"), rays[0].spec, vector(1)], ActionSpec.create_discrete((7,)))
    sides = (Side("DungeonEscape?team=0", _SPEC, 3),)
    time_limit = 3000
    default_arenas = 12

    def __init__(self, world: World, arenas: int) -> None:
        super().__init__(world, arenas)
        self.has_key = np.zeros((arenas, 3), bool)
        self._pace = np.zeros(arenas)

    def begin(self, arenas: np.ndarray) -> None:
        things = self.things
        things.position[arenas, self.DRAGON] = self._LAIR
        things.heading[arenas, self.DRAGON] = self._WAY / 1j
        things.present[arenas, self.KEY] = False
        self.has_key[arenas] = False
        self._pace[arenas] = self.random.uniform(1, 7, len(arenas))
        for agent in range(3):
            self.scatter(arenas, agent, 3, [*range(agent), self.DRAGON, *range(7, 11)])
        self.turn_at_random(arenas, range(3))

    def rules(self, touching: np.ndarray, rewards: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        present, position = self.things.present, self.things.position
        position[:, self.DRAGON] += TICK * self._WAY * self._pace * present[:, self.DRAGON]
        met = touching[:, :, self.DRAGON : self.KEY + 1]
        if met.any():
            first = met & (met.cumsum(axis=1) == 1)  # Of several in one tick, only one counts.
            slayers, finders = first[:, :, 0], first[:, :, 1]
            slain = slayers.any(axis=1)
            position[slain, self.KEY] = position[slain, self.DRAGON]
            present[:, :3] &= ~slayers
            present[:, self.DRAGON] &= ~slain
            present[:, self.KEY] = slain | (present[:, self.KEY] & ~finders.any(axis=1))
            self.has_key |= finders
        fled = touching[:, :, self.PORTAL]
        present[:, :3] &= ~fled
        won = (touching[:, :, self.LOCK] & self.has_key).any(axis=1)
        escaped = np.abs(position[:, self.DRAGON] - self._LAIR) > self._LENGTH
        lost = escaped | (fled & self.has_key).any(axis=1) | ~present[:, :3].any(axis=1)
        return rewards + won[:, None], won | lost

    def read(self, chosen: Chosen) -> list[np.ndarray]:
        return [read_body(self.things, chosen, 3), *super().read(chosen), self.has_key[chosen, :, None]]
