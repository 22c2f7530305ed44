"""A side-on platformer."""

import numpy as np

from sparring_envs.practice.game import Task, World, vector
from sparring_envs.specs import ActionSpec, ActionTuple, BehaviorSpec

_STRETCHES, _STRETCH = 5, 8
_FLAG = _STRETCHES * _STRETCH + 2
_PIT = -9
_RUN, _JUMP, _GRAVITY = 0.6, 0.9, 0.25
"""In tiles and decisions."""
_SEEN = np.arange(-1, 7)
LEFT, RIGHT = 1, 2


class Platformer(Task):
    """Run to the flag, over pits and walls. One branch is for standing, left and right, and the other for the jump.

    As in most such games, the button must be let go before it jumps again. The agent is not told whether it is held.
    """

    spec = BehaviorSpec([vector(len(_SEEN) + 4)], ActionSpec.create_discrete((3, 2)))
    time_limit = 200

    def __init__(self, world: World, agents: int) -> None:
        super().__init__(world, agents)
        self.ground = np.zeros((agents, _FLAG + len(_SEEN) + 1))
        self.x, self.y, self.speed, self.climb, self._furthest = np.zeros((5, agents))
        self._is_held = np.zeros(agents, bool)

    def restart(self, rows: np.ndarray) -> None:
        """Lays out levels. Each stretch ends in a pit or a wall, one or two tiles wide."""
        stretches = np.zeros((len(rows), _STRETCHES, _STRETCH))
        stretches[..., -2] = self.random.choice([_PIT, _PIT, 1, 2], stretches.shape[:2])
        stretches[..., -3] = stretches[..., -2] * self.random.integers(2, size=stretches.shape[:2])
        self.ground[rows, 2:_FLAG] = stretches.reshape(len(rows), -1)
        self.ground[rows, 0] = 9
        self.x[rows] = self._furthest[rows] = 1.5
        self.y[rows] = self.speed[rows] = self.climb[rows] = self._is_held[rows] = 0

    def observe(self) -> list[np.ndarray]:
        heights = (self._ground_at(self.x[:, None] + _SEEN) - self.y[:, None]).clip(-3, 3)
        return [np.column_stack((heights, self.x % 1, self.speed, self.climb, self._stands)).astype(np.float32)]

    def act(self, actions: ActionTuple) -> tuple[np.ndarray, np.ndarray]:
        way, presses = actions.discrete[:, 0], actions.discrete[:, 1] > 0
        self.climb = np.where(presses & ~self._is_held & self._stands, _JUMP, self.climb - _GRAVITY)
        self._is_held = presses
        self.speed += (_RUN * ((way == RIGHT).astype(int) - (way == LEFT)) - self.speed) / 2
        self.speed *= self._ground_at(self.x + self.speed) <= self.y
        self.x += self.speed
        self.y = np.maximum(self.y + self.climb, self._ground_at(self.x))
        self.climb *= ~self._stands
        gained = np.maximum(self.x - self._furthest, 0)
        self._furthest += gained
        has_won, has_fallen = self.x >= _FLAG, self.y < -1
        return gained / _FLAG + has_won - has_fallen, has_won | has_fallen

    def expert(self) -> ActionTuple:
        """Runs to the right, and jumps just before a wall or a pit."""
        jumps = (self._ground_at(self.x + 1.3) > self.y) | (self._ground_at(self.x + 0.7) == _PIT)
        presses = jumps & self._stands & ~self._is_held
        return ActionTuple(discrete=np.column_stack((np.full(self.agents, RIGHT), presses)))

    @property
    def _stands(self) -> np.ndarray:
        return self.y <= self._ground_at(self.x)

    def _ground_at(self, x: np.ndarray) -> np.ndarray:
        """Returns the ground's heights at `x`, whose first axis is the agents."""
        return np.take_along_axis(self.ground, x.reshape(self.agents, -1).astype(int), 1).reshape(x.shape)
