"""Practice games that are seen through plain vectors."""

import numpy as np

from sparring_envs.practice.game import Task, World, vector
from sparring_envs.specs import ActionSpec, ActionTuple, BehaviorSpec


class Balance(Task):
    """Tests continuous actions.

    Tilt a plate to keep a ball on it: 0.1 for each of 100 steps, and -1 for a fall. Its spec has 3DBall's sizes.
    """

    spec = BehaviorSpec([vector(8)], ActionSpec.create_continuous(2))
    time_limit = 100

    def __init__(self, world: World, agents: int) -> None:
        super().__init__(world, agents)
        self.state = np.zeros((agents, 8), np.float32)
        # Columns 3 and 6 are the ball's height and its vertical speed.
        self.tilt = self.state[:, :2]
        self.position = self.state[:, 2:5:2]
        self.speed = self.state[:, 5:8:2]
        self.gravity = np.zeros((agents, 1), np.float32)

    def restart(self, rows: np.ndarray) -> None:
        self.state[rows] = self.random.uniform(-1, 1, (len(rows), 8)) * (0.17, 0.17, 1.5, 0, 1.5, 0, 0, 0)
        self.gravity[rows] = self.world.parameter("gravity", 9.81)

    def observe(self) -> list[np.ndarray]:
        return [self.state.copy()]

    def act(self, actions: ActionTuple) -> tuple[np.ndarray, np.ndarray]:
        self.tilt[:] = (self.tilt + 0.17 * actions.continuous.clip(-1, 1)).clip(-0.5, 0.5)
        self.speed += 0.07 * self.gravity * self.tilt
        self.position += 0.1 * self.speed
        drop = self.tilt * self.position
        height = -drop[:, 0] - drop[:, 1]
        self.state[:, 6] = 10 * (height - self.state[:, 3])
        self.state[:, 3] = height
        fell = np.abs(self.position).max(axis=1) > 2.5
        return np.where(fell, -1.0, 0.1), fell

    def expert(self) -> ActionTuple:
        wanted = -0.15 * self.position - 0.3 * self.speed
        return ActionTuple(((wanted - self.tilt) / 0.17).clip(-1, 1))


class Gust(Balance):
    """Tests a game that has changed.

    Balance, under a new name, with a wind that pushes the ball and a sensor for it. Unity sorts sensors by name, so
    the new one comes first.
    """

    spec = BehaviorSpec([vector(2, "Anemometer"), vector(8)], ActionSpec.create_continuous(2))

    def __init__(self, world: World, agents: int) -> None:
        super().__init__(world, agents)
        self.wind = np.zeros((agents, 2), np.float32)

    def restart(self, rows: np.ndarray) -> None:
        super().restart(rows)
        self.wind[rows] = self.random.uniform(-1, 1, (len(rows), 2))

    def observe(self) -> list[np.ndarray]:
        return [self.wind.copy(), *super().observe()]

    def act(self, actions: ActionTuple) -> tuple[np.ndarray, np.ndarray]:
        self.speed += 0.15 * self.wind
        return super().act(actions)

    def expert(self) -> ActionTuple:
        wanted = -0.15 * self.position - 0.3 * self.speed - 0.15 * self.wind / (0.07 * self.gravity)
        return ActionTuple(((wanted - self.tilt) / 0.17).clip(-1, 1))


class Fetch(Task):
    """Tests discrete actions and action masks.

    Walk to a goal on a 7x7 grid, with one branch per axis. Steps off the grid are masked.
    """

    spec = BehaviorSpec([vector(6)], ActionSpec.create_discrete((3, 3)))
    time_limit = 20
    size = 7

    def __init__(self, world: World, agents: int) -> None:
        super().__init__(world, agents)
        self.position, self.goal = np.zeros((2, agents, 2), int)

    def restart(self, rows: np.ndarray) -> None:
        cells = self.size**2
        start = self.random.integers(cells, size=len(rows))
        goal = (start + self.random.integers(1, cells, size=len(rows))) % cells
        self.position[rows] = np.column_stack(np.divmod(start, self.size))
        self.goal[rows] = np.column_stack(np.divmod(goal, self.size))

    def observe(self) -> list[np.ndarray]:
        cells = np.hstack((self.position - 3, self.goal - 3, self.goal - self.position))
        return [(cells / 3).astype(np.float32)]

    def forbidden(self) -> np.ndarray:
        after = self.position[:, :, None] + (-1, 0, 1)
        return ((after < 0) | (after >= self.size)).reshape(self.agents, 6)

    def act(self, actions: ActionTuple) -> tuple[np.ndarray, np.ndarray]:
        self.position += actions.discrete - 1
        off = ((self.position < 0) | (self.position >= self.size)).any(axis=1)
        arrived = (self.position == self.goal).all(axis=1)
        return np.where(off, -2.0, np.where(arrived, 1.0, -0.05)), off | arrived

    def expert(self) -> ActionTuple:
        return ActionTuple(discrete=np.sign(self.goal - self.position) + 1)


class Rover(Task):
    """Tests hybrid actions.

    Steer to a beacon (continuous) in the gear that suits the ground (discrete), or barely move.
    """

    spec = BehaviorSpec([vector(5)], ActionSpec.create_hybrid(2, (3,)))
    time_limit = 20

    def __init__(self, world: World, agents: int) -> None:
        super().__init__(world, agents)
        self.offset = np.zeros((agents, 2))
        self.ground = np.zeros(agents, int)

    def restart(self, rows: np.ndarray) -> None:
        angle = self.random.uniform(0, 2 * np.pi, len(rows))
        self.offset[rows] = 1.2 * np.column_stack((np.cos(angle), np.sin(angle)))
        self.ground[rows] = self.random.integers(3, size=len(rows))

    def observe(self) -> list[np.ndarray]:
        return [np.hstack((self.offset, np.eye(3)[self.ground])).astype(np.float32)]

    def act(self, actions: ActionTuple) -> tuple[np.ndarray, np.ndarray]:
        grip = np.where(actions.discrete[:, 0] == self.ground, 1.0, 0.2)
        before = np.linalg.norm(self.offset, axis=1)
        self.offset -= grip[:, None] * limit_length(0.5 * actions.continuous, 0.25)
        after = np.linalg.norm(self.offset, axis=1)
        self.ground = self.random.integers(3, size=self.agents)
        return before - after - 0.05, after < 0.25

    def expert(self) -> ActionTuple:
        return ActionTuple(limit_length(4 * self.offset, 0.6), self.ground[:, None])


class Corridor(Task):
    """Tests memory.

    See a sign at the start, walk four steps without it, then turn the way it said. Its spec has Hallway's sizes.
    """

    spec = BehaviorSpec([vector(105, "RayPerceptionSensor"), vector(3)], ActionSpec.create_discrete((5,)))
    time_limit = 30
    default_agents = 16
    length = 4
    FORWARD, BACK, LEFT = 1, 2, 3

    def __init__(self, world: World, agents: int) -> None:
        super().__init__(world, agents)
        self.position, self.sign = np.zeros((2, agents), int)

    def restart(self, rows: np.ndarray) -> None:
        self.position[rows] = 0
        self.sign[rows] = self.random.integers(2, size=len(rows))

    def observe(self) -> list[np.ndarray]:
        # There is no clock: an agent without memory could note the sign by how long it waits.
        place = np.eye(self.length + 1, dtype=np.float32)[self.position]
        sign = np.eye(2, dtype=np.float32)[self.sign] * place[:, :1]
        return [np.repeat(np.hstack((place, sign)), 15, axis=1), place[:, [0, 1, -1]]]

    def act(self, actions: ActionTuple) -> tuple[np.ndarray, np.ndarray]:
        action = actions.discrete[:, 0]
        turned = (self.position == self.length) & (action >= self.LEFT)
        self.position += (action == self.FORWARD).astype(int) - (action == self.BACK)
        self.position = self.position.clip(0, self.length)
        return np.where(turned, np.where(action == self.LEFT + self.sign, 1.0, -0.1), -0.01), turned

    def expert(self) -> ActionTuple:
        action = np.where(self.position < self.length, self.FORWARD, self.LEFT + self.sign)
        return ActionTuple(discrete=action[:, None])


class Puppet(Task):
    """Tests large observations and many continuous actions.

    Drive 39 joints to follow a swaying pose. Its spec has Walker's sizes.
    """

    spec = BehaviorSpec([vector(243)], ActionSpec.create_continuous(39))
    time_limit = 100
    default_agents = 10

    def __init__(self, world: World, agents: int) -> None:
        super().__init__(world, agents)
        self.angle, self.speed, self.effort, self.phase = np.zeros((4, agents, 39), np.float32)

    def restart(self, rows: np.ndarray) -> None:
        self.angle[rows] = self.speed[rows] = self.effort[rows] = 0
        self.phase[rows] = self.random.uniform(0, 2 * np.pi, (len(rows), 1)) + np.arange(39)

    def observe(self) -> list[np.ndarray]:
        pose, sway = 0.5 * np.sin(self.phase), np.cos(self.phase)
        return [np.hstack((self.angle, self.speed, self.effort, pose, pose - self.angle, sway, sway[:, :9] ** 2))]

    def act(self, actions: ActionTuple) -> tuple[np.ndarray, np.ndarray]:
        self.effort = actions.continuous.clip(-1, 1)
        self.speed = 0.5 * (self.effort - self.angle)
        self.angle += self.speed
        self.phase += 0.1
        error = np.square(0.5 * np.sin(self.phase) - self.angle).mean(axis=1)
        return 0.1 - 0.5 * error, np.zeros(self.agents, bool)

    def expert(self) -> ActionTuple:
        return ActionTuple((np.sin(self.phase + 0.1) - self.angle).clip(-1, 1))


def limit_length(vectors: np.ndarray, limit: float) -> np.ndarray:
    """Scales down each vector that is longer than `limit`."""
    return vectors * limit / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), limit)
