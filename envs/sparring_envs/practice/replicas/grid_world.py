"""A replica of GridWorld."""

import numpy as np

from sparring_envs.practice.game import Task, World, vector
from sparring_envs.specs import IMAGE_AXES, ActionSpec, ActionTuple, BehaviorSpec, ObservationSpec, ObservationType

_SIDE, _HEIGHT, _WIDTH = 5, 64, 84
_FLOOR, _WALL = (70, 74, 78), (137, 139, 143)
_COLOURS = np.array([(141, 238, 150), (238, 94, 74), (62, 195, 254)], np.uint8)
_CAMERA = ObservationSpec((3, _HEIGHT, _WIDTH), IMAGE_AXES, ObservationType.DEFAULT, "RenderTextureSensor")


def _shapes() -> np.ndarray:
    """Returns the pixels (3, cells, height, width) of the plus, the cross and the agent in each cell."""
    cell = _HEIGHT / _SIDE
    z, x = np.divmod(np.arange(_SIDE**2)[:, None, None], _SIDE)
    down = np.abs((np.arange(_HEIGHT)[:, None] + 0.5) / cell - (_SIDE - 0.5 - z))
    across = np.abs((np.arange(_WIDTH) + 0.5 - (_WIDTH - _HEIGHT) / 2) / cell - (x + 0.5))
    nearer, further = np.minimum(down, across), np.maximum(down, across)
    plus = (nearer < 0.1) & (further < 0.48)
    cross = (further - nearer < 0.15) & (further + nearer < 0.7)
    return np.stack((plus, cross, (further > 0.3) & (further < 0.5)))


class GridWorld(Task):
    """Walk to the plus or to the cross, as a goal signal says, seen through a camera. The other one costs 1.

    Unlike in Unity, the shapes are flat, and have no shadows.
    """

    spec = BehaviorSpec([_CAMERA, vector(2, "VectorSensor", ObservationType.GOAL_SIGNAL)], ActionSpec(0, (5,)))
    time_limit = 100
    default_agents = 9
    _MOVES = np.array([0, _SIDE, -_SIDE, -1, 1])

    def __init__(self, world: World, agents: int) -> None:
        super().__init__(world, agents)
        self.cells = np.zeros((agents, 3), int)
        """Of the plus, the cross and the agent, counted along x and then z."""
        self.wanted = np.zeros(agents, int)
        self._shapes = _shapes()
        self._board = np.empty((3, _HEIGHT, _WIDTH), np.uint8)
        is_wall = np.abs(np.arange(_WIDTH) + 0.5 - _WIDTH / 2) > _HEIGHT / 2
        self._board[:] = np.where(is_wall, *np.array([_WALL, _FLOOR])[:, :, None, None])

    def restart(self, rows: np.ndarray) -> None:
        self.cells[rows] = self.random.random((len(rows), _SIDE**2)).argsort(axis=1)[:, :3]
        self.wanted[rows] = self.random.integers(2, size=len(rows))

    def observe(self) -> list[np.ndarray]:
        pictures = np.tile(self._board, (self.agents, 1, 1, 1))
        for shapes, cells, colour in zip(self._shapes, self.cells.T, _COLOURS, strict=True):
            np.copyto(pictures, colour[:, None, None], where=shapes[cells][:, None])
        return [pictures, np.eye(2, dtype=np.float32)[self.wanted]]

    def forbidden(self) -> np.ndarray:
        z, x = np.divmod(self.cells[:, 2], _SIDE)
        return np.column_stack((z < 0, z == _SIDE - 1, z == 0, x == 0, x == _SIDE - 1))

    def act(self, actions: ActionTuple) -> tuple[np.ndarray, np.ndarray]:
        choices, rows = actions.discrete[:, 0], np.arange(self.agents)
        self.cells[:, 2] += self._MOVES[choices] * ~self.forbidden()[rows, choices]
        reached = self.cells[:, :2] == self.cells[:, 2:]
        ended = reached.any(axis=1)
        return np.where(ended, np.where(reached[rows, self.wanted], 1, -1), -0.01), ended

    def expert(self) -> ActionTuple:
        """Takes the step that comes nearest to the wanted mark, and goes round the other."""
        rows = np.arange(self.agents)
        after = self.cells[:, 2:] + self._MOVES
        goal, other = self.cells[rows, self.wanted, None], self.cells[rows, 1 - self.wanted, None]
        distance = np.abs(np.subtract(np.divmod(after, _SIDE), np.divmod(goal, _SIDE))).sum(axis=0)
        is_bad = self.forbidden() | (after == other) | (self._MOVES == 0)
        return ActionTuple(discrete=(distance + 99 * is_bad + self.random.random(after.shape)).argmin(axis=1)[:, None])
