"""A practice game whose only reward is far away."""

import numpy as np

from sparring_envs.practice.game import Task, World, vector
from sparring_envs.specs import ActionSpec, ActionTuple, BehaviorSpec

LARGEST = 6
_MOVES = np.array([(0, 1), (1, 0), (0, -1), (-1, 0)])
_WAY_OUT = np.concatenate([np.full(leg // 2 + 1, leg % 4) for leg in range(2 * LARGEST)])[: LARGEST**2]
"""The move that leads on from each cell of the spiral."""
_CELLS = np.vstack(((0, 0), _MOVES[_WAY_OUT[:-1]].cumsum(axis=0))) + (LARGEST - 1) // 2


class Maze(Task):
    """Tests exploration with a sparse reward.

    Walk from the middle of a spiral to its end, for the only reward. The parameter `size` is 2 to 6 cells.
    """

    spec = BehaviorSpec([vector(2 * LARGEST)], ActionSpec.create_discrete((4,)))
    time_limit = 60
    default_agents = 32

    def __init__(self, world: World, agents: int) -> None:
        super().__init__(world, agents)
        self.cell, self.end = np.zeros((2, agents), int)

    def restart(self, rows: np.ndarray) -> None:
        self.cell[rows] = 0
        size = np.clip(self.world.parameter("size", LARGEST), 2, LARGEST)
        self.end[rows] = round(size**2) - 1

    def observe(self) -> list[np.ndarray]:
        return [np.eye(LARGEST, dtype=np.float32)[_CELLS[self.cell]].reshape(self.agents, -1)]

    def act(self, actions: ActionTuple) -> tuple[np.ndarray, np.ndarray]:
        move = actions.discrete[:, 0]
        back = (self.cell > 0) & (move == (_WAY_OUT[self.cell - 1] + 2) % 4)
        self.cell += (move == _WAY_OUT[self.cell]).astype(int) - back
        arrived = self.cell == self.end
        return arrived.astype(float), arrived

    def expert(self) -> ActionTuple:
        return ActionTuple(discrete=_WAY_OUT[self.cell, None])
