"""Practice games that are seen through a camera or an entity list."""

import numpy as np

from sparring_envs.practice.game import Task, World, vector
from sparring_envs.practice.vector_games import limit_length
from sparring_envs.specs import IMAGE_AXES, ActionSpec, ActionTuple, BehaviorSpec, ObservationSpec, ObservationType
from sparring_envs.specs import DimensionProperty as Axis

_CAMERA = ObservationSpec((3, 64, 84), IMAGE_AXES, ObservationType.DEFAULT, "CameraSensor")
_THINGS = ObservationSpec((5, 5), (Axis.VARIABLE_SIZE, Axis.NONE), ObservationType.DEFAULT, "Things")
_GOAL = vector(3, "VectorSensor_goal", ObservationType.GOAL_SIGNAL)


class Grid(Task):
    """Tests visual observations.

    Move the blue square to the green one, seen through a PNG camera. Its spec has GridWorld's sizes.
    """

    spec = BehaviorSpec([_CAMERA], ActionSpec.create_discrete((5,)))
    time_limit = 15
    default_agents = 9
    moves = np.array([(0, 0), (-1, 0), (1, 0), (0, -1), (0, 1)])
    size = (3, 4)

    def __init__(self, world: World, agents: int) -> None:
        super().__init__(world, agents)
        self.position, self.goal = np.zeros((2, agents, 2), int)
        self.squares = np.zeros((*self.size, 64, 84), np.uint8)
        for row, column in np.ndindex(self.size):
            self.squares[row, column, 21 * row + 2 : 21 * row + 20, 21 * column + 2 : 21 * column + 20] = 255

    def restart(self, rows: np.ndarray) -> None:
        cells = self.size[0] * self.size[1]
        start = self.random.integers(cells, size=len(rows))
        goal = (start + self.random.integers(1, cells, size=len(rows))) % cells
        self.position[rows] = np.column_stack(np.divmod(start, self.size[1]))
        self.goal[rows] = np.column_stack(np.divmod(goal, self.size[1]))

    def observe(self) -> list[np.ndarray]:
        green, blue = self.squares[tuple(self.goal.T)], self.squares[tuple(self.position.T)]
        return [np.stack((np.full_like(green, 40), green, blue), axis=1)]

    def forbidden(self) -> np.ndarray:
        after = self.position[:, None] + self.moves
        return ((after < 0) | (after >= self.size)).any(axis=2)

    def act(self, actions: ActionTuple) -> tuple[np.ndarray, np.ndarray]:
        self.position = (self.position + self.moves[actions.discrete[:, 0]]).clip(0, np.subtract(self.size, 1))
        arrived = (self.position == self.goal).all(axis=1)
        return np.where(arrived, 1.0, -0.05), arrived

    def expert(self) -> ActionTuple:
        distance = np.abs(self.position[:, None] + self.moves - self.goal[:, None]).sum(axis=2)
        return ActionTuple(discrete=distance.argmin(axis=1)[:, None])


class Seek(Task):
    """Tests variable-length observations and goal signals.

    Among two or three coloured things in an entity list, go to the one that the goal signal names.
    """

    spec = BehaviorSpec([_THINGS, _GOAL], ActionSpec.create_continuous(2))
    time_limit = 10
    default_agents = 16

    def __init__(self, world: World, agents: int) -> None:
        super().__init__(world, agents)
        self.things = np.zeros((agents, 5, 5), np.float32)
        self.target = np.zeros(agents, int)
        self.rows = np.arange(agents)

    def restart(self, rows: np.ndarray) -> None:
        count = self.random.integers(2, 4, size=len(rows))
        angle = self.random.uniform(0, 2 * np.pi, (len(rows), 3, 1))
        colours = np.eye(3)[self.random.random((len(rows), 3)).argsort(axis=1)]
        present = np.arange(3) < count[:, None]
        self.things[rows, :3] = np.dstack((np.cos(angle), np.sin(angle), colours)) * present[..., None]
        self.target[rows] = self.random.integers(count)

    def observe(self) -> list[np.ndarray]:
        return [self.things.copy(), self.things[self.rows, self.target, 2:]]

    def act(self, actions: ActionTuple) -> tuple[np.ndarray, np.ndarray]:
        before = np.linalg.norm(self.things[self.rows, self.target, :2], axis=1)
        present = self.things[:, :, 2:].sum(axis=2, keepdims=True)
        self.things[:, :, :2] -= present * limit_length(0.6 * actions.continuous, 0.25)[:, None]
        after = np.linalg.norm(self.things[self.rows, self.target, :2], axis=1)
        return before - after - 0.02, after < 0.3

    def expert(self) -> ActionTuple:
        return ActionTuple(limit_length(4 * self.things[self.rows, self.target, :2], 0.6))
