"""A replica of SoccerTwos."""

import numpy as np

from sparring_envs.practice.game import World
from sparring_envs.practice.replicas.physics import TICK, Shape, heading, walls
from sparring_envs.practice.replicas.replica import Replica
from sparring_envs.practice.replicas.sensors import Rays
from sparring_envs.practice.team_scene import Side
from sparring_envs.specs import ActionSpec, BehaviorSpec

_TAGS = "ball", "own goal", "other goal", "wall", "teammate", "opponent"
_COLOURS = "blue", "purple"
_GOAL_LINE = 15.13
_KICK = 2000 * TICK / 3


def _end_of_field(colour: str, sign: int) -> list[Shape]:
    """Returns a goal's three boards, and the two corner walls. Those are thick, so that no ball gets through."""
    shapes = [Shape(f"{colour} goal", 1 + 10j, 17.9 * sign)]
    for side in (-1, 1):
        shapes.append(Shape(f"{colour} goal", 2.4 + 0.4j, 16.7 * sign + 4.35j * side))
        shapes.append(Shape("wall", 2 + 4.8j, 15.16 * sign + 6.73j * side, yaw=-24.35 * sign * side))
    return shapes


class SoccerTwos(Replica):
    """Two against two. A goal ends the match, and is worth more the sooner it comes.

    Unlike in Unity, the ball slides without spin, and the floor slows it by 3.4 m/s each second.
    """

    floor = 34.8 + 15.02j
    shapes = (
        *(Shape(colour, radius=0.5, top=0.5, mass=50, drag=3) for colour in _COLOURS for _ in range(2)),
        # A ball that cannot spin must slip where a real one would roll. Averaged with the others', its friction is 0.1.
        Shape("ball", radius=0.624, top=0.5, mass=3, drag=1, braking=3.4, friction=-0.4, bounce=0.8),
        *_end_of_field("blue", -1),
        *_end_of_field("purple", 1),
        *walls(floor)[2:],
    )
    BALL = 4
    rays = (
        Rays("RayPerceptionSensor", _TAGS, 5, 60, 20, stack=3, lift=0.5),
        Rays("ReverseRayPerceptionSensor", _TAGS, 1, 45, 20, stack=3, lift=0.5, yaw=180),
    )
    stacks = 3, 3
    _SPEC = BehaviorSpec([each.spec for each in rays], ActionSpec.create_discrete((3, 3, 3)))
    sides = (Side("SoccerTwos?team=0", _SPEC, 2), Side("SoccerTwos?team=1", _SPEC, 2))
    time_limit = 1000

    def __init__(self, world: World, arenas: int) -> None:
        super().__init__(world, arenas)
        self._had_ball = np.zeros((arenas, 4), bool)

    def seen_as(self, player: int, tag: str) -> str:
        own, other = _COLOURS[player // 2], _COLOURS[1 - player // 2]
        names = {own: "teammate", other: "opponent", f"{own} goal": "own goal", f"{other} goal": "other goal"}
        return names.get(tag, tag)

    def begin(self, arenas: np.ndarray) -> None:
        mirror = np.array([1, 1, -1, -1])
        x = self.random.uniform(-5, 5, (len(arenas), 4)) - 8.19
        self.things.position[arenas, :4] = (x + 1.2j * np.array([1, -1, 1, -1])) * mirror
        self.things.heading[arenas, :4] = heading(self.random.uniform(80, 100, x.shape)) * mirror
        self.things.position[arenas, self.BALL] = self.uniform(arenas, -2.5 - 2.5j, 2.5 + 2.5j)

    def controls(self, choices: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        run, step, turn = (np.array([0, 1, -1])[choices[..., branch]] for branch in range(3))
        return np.where(step, 0.6 * step, 2j * run), -2 * turn

    def rules(self, touching: np.ndarray, rewards: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        things = self.things
        has_ball = touching[:, :4, self.BALL]
        kicks = has_ball & ~self._had_ball & (self.choices[..., 0] == 1)
        if kicks.any():
            away = things.position[:, self.BALL, None] - things.position[:, :4]
            things.velocity[:, self.BALL] += _KICK * (kicks * away / np.abs(away)).sum(axis=1)
        self._had_ball = has_ball
        scored = things.position[:, self.BALL, None].real * [1, -1] > _GOAL_LINE
        return scored * (1 - self.ticks[:, None] / 5000) - scored[:, ::-1], scored.any(axis=1)
