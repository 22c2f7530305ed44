"""A replica of Hallway."""

import numpy as np

from sparring_envs.practice.game import vector
from sparring_envs.practice.replicas.physics import Shape, sliding_loss, walls
from sparring_envs.practice.replicas.replica import Replica
from sparring_envs.practice.replicas.sensors import Chosen, Rays
from sparring_envs.practice.team_scene import Side
from sparring_envs.specs import ActionSpec, BehaviorSpec


class Hallway(Replica):
    """See an O or an X in the middle of the hall, and go to the pad with the same sign. It takes memory."""

    floor = 19 + 49.5j
    shapes = (
        Shape("agent", 1 + 1j, mass=25, drag=2, braking=sliding_loss(2)),
        *(Shape(tag, 4 + 1j) for tag in ("O cue", "X cue")),
        *(Shape(tag, 4 + 4j, 22.29j, top=0.05, solid=False) for tag in ("O goal", "X goal")),
        *(Shape(tag, 4.08 + 1.145j, 24.79j) for tag in ("O goal", "X goal")),
        *walls(floor),
    )
    AGENT, CUES, PADS, GOALS = 0, slice(1, 3), slice(3, 5), slice(3, 7)
    rays = (Rays("RayPerceptionSensor", ("O goal", "X goal", "O cue", "X cue", "wall"), 2, 70, 12, stack=3),)
    stacks = 3, 3
    _SENSORS = [rays[0].spec, vector(3, "StackingSensor_size3_VectorSensor_size1")]  # noqa: RUF012
    sides = (Side("Hallway?team=0", BehaviorSpec(_SENSORS, ActionSpec.create_discrete((5,))), 1),)
    period = 6
    acceleration = 1.5
    turn_degrees = 3
    time_limit = 500
    default_arenas = 16

    def begin(self, arenas: np.ndarray) -> None:
        things = self.things
        cue, side = self.random.integers(2, size=(2, len(arenas), 1))
        things.present[arenas, self.CUES] = cue == [0, 1]
        things.position[arenas, self.CUES] = self.uniform(arenas, -3 - 5j, 3 + 5j)[:, None]
        things.position.real[arenas, self.GOALS] = (2 * side - 1) * [7, -7, 7, -7]
        things.position[arenas, self.AGENT] = self.uniform(arenas, -3 - 20j, 3 - 10j)
        self.turn_at_random(arenas, range(1))

    def rules(self, touching: np.ndarray, rewards: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        pads = touching[:, self.AGENT, self.PADS]
        ended = pads.sum(axis=1) > 0
        right = (pads & self.things.present[:, self.CUES]).any(axis=1, keepdims=True)
        return np.where(ended[:, None], np.where(right, 1, -0.1), rewards - 1 / 3000), ended

    def read(self, chosen: Chosen) -> list[np.ndarray]:
        return [*super().read(chosen), self.ticks[chosen, None, None] / 3000]
