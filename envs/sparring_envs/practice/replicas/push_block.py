"""Replicas of PushBlock, and of its cooperative form."""

import numpy as np

from sparring_envs.practice.game import vector
from sparring_envs.practice.replicas.physics import TICK, Shape, sliding_loss, walls
from sparring_envs.practice.replicas.replica import Replica
from sparring_envs.practice.replicas.sensors import Chosen, Rays, grid_spec, read_body, read_grid
from sparring_envs.practice.team_scene import Side
from sparring_envs.specs import ActionSpec, BehaviorSpec

_FLOOR = 25 + 25j
_GOAL = Shape("goal", 25 + 4.15j, -10.425j, top=1.495)
_ACTIONS = ActionSpec.create_discrete((7,))


class PushBlock(Replica):
    """Push a block into the goal, for a reward of 5. Random play does that once in many thousand decisions.

    The agent faces the goal at first, and keeps its heading from one episode to the next.
    """

    _BRAKING = sliding_loss(2.5, 0.3)
    shapes = (
        Shape("agent", 1 + 1j, yaw=180, top=1, mass=10, drag=4, braking=_BRAKING),
        Shape("block", 2 + 2j, top=0.75, mass=10, drag=0.5, braking=_BRAKING),
        _GOAL,
        *walls(_FLOOR, top=1.501),  # The lifted rays just graze them.
    )
    AGENT, BLOCK, GOAL = range(3)
    floor = _FLOOR
    rays = (
        Rays("OffsetRayPerceptionSensor", ("block", "goal", "wall"), 3, 90, 12, stack=3, lift=1.5),
        Rays("RayPerceptionSensor", ("block", "goal", "wall"), 3, 90, 12, stack=3),
    )
    stacks = 3, 3
    sides = (Side("PushBlock?team=0", BehaviorSpec([each.spec for each in rays], _ACTIONS), 1),)
    time_limit = 1000
    default_arenas = 32
    falling_ticks = 12
    """An episode begins in the air, where there is no friction and the lifted rays pass over the walls."""

    def begin(self, arenas: np.ndarray) -> None:
        for shape in (self.BLOCK, self.AGENT):
            self.scatter(arenas, shape, 5, range(3))
        self.things.braking[arenas, self.AGENT] = 0

    def rules(self, touching: np.ndarray, rewards: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        self.things.braking[:, self.AGENT] = TICK * self._BRAKING * (self.ticks >= self.falling_ticks)
        scored = touching[:, self.BLOCK, self.GOAL]
        return rewards + (5 * scored - 1 / 5000)[:, None], scored

    def read(self, chosen: Chosen) -> list[np.ndarray]:
        lifted, level = super().read(chosen)
        lifted[self.ticks[chosen] < self.falling_ticks] = np.tile([0, 0, 0, 1, 1], 7)
        return [lifted, level]


class CooperativePushBlock(Replica):
    """Three agents push six blocks into the goal. A block is worth as many agents as it takes to move it.

    Unlike in Unity, the blocks keep the yaw that they start with.
    """

    _BRAKING = sliding_loss(1.5)
    _TAGS = "wall", "agent", "goal", "small block", "large block", "very large block"
    shapes = (
        *[Shape("agent", 1 + 1j, mass=10, drag=4, braking=_BRAKING)] * 3,
        *[Shape("small block", 1 + 1j, mass=10, drag=0.5, braking=_BRAKING)] * 2,
        *[Shape("large block", 2 + 2j, mass=100, drag=0.5, braking=_BRAKING)] * 2,
        *[Shape("very large block", 3 + 3j, mass=150, drag=0.5, braking=_BRAKING)] * 2,
        _GOAL._replace(solid=False),
        *walls(_FLOOR),
    )
    BLOCKS, GOAL = slice(3, 9), 9
    WORTH = np.array([1, 1, 2, 2, 3, 3])
    floor = _FLOOR
    stacks = 1, 1
    sides = (Side("PushBlockCollab?team=0", BehaviorSpec([grid_spec(_TAGS, 20), vector(10, "RBSensor")], _ACTIONS), 3),)
    time_limit = 1000
    default_arenas = 4

    def begin(self, arenas: np.ndarray) -> None:
        for shape in range(self.GOAL):
            self.scatter(arenas, shape, 3, [*range(shape), self.GOAL])
        self.turn_at_random(arenas, range(self.GOAL))

    def rules(self, touching: np.ndarray, rewards: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        scored = touching[:, self.BLOCKS, self.GOAL]
        left = self.things.present[:, self.BLOCKS]
        left &= ~scored
        return rewards + (scored @ self.WORTH - 0.0001)[:, None], left.sum(axis=1) == 0

    def read(self, chosen: Chosen) -> list[np.ndarray]:
        return [read_grid(self.things, chosen, 3, self._TAGS, 20, ahead=10), read_body(self.things, chosen, 3)]
