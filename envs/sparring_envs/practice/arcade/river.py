"""A game with named rewards, whose best play is known exactly for every weight."""

import numpy as np

from sparring_envs.practice.game import Task, World, vector
from sparring_envs.specs import ActionSpec, ActionTuple, BehaviorSpec

SIDE, _RIVER = 9, 4
_TIME, _WATER = -0.03, -0.1
_MOVES = np.array([(1, 0), (-1, 0), (0, 1), (0, -1)])


class River(Task):
    """Fetch a coin from the other bank. Each step takes time, a step in the water costs more, and the bridge is far."""

    spec = BehaviorSpec([vector(3, "Rewards:coin,water,time"), vector(4)], ActionSpec.create_discrete((4,)))
    time_limit = 40

    def __init__(self, world: World, agents: int) -> None:
        super().__init__(world, agents)
        self.position, self.coin = np.zeros((2, agents, 2), int)
        self.parts = np.zeros((agents, 3), np.float32)

    def restart(self, rows: np.ndarray) -> None:
        self.position[rows] = self.random.integers((0, 0), (_RIVER, SIDE), (len(rows), 2))
        self.coin[rows] = self.random.integers((_RIVER + 1, 0), (SIDE, SIDE), (len(rows), 2))
        self.parts[rows] = 0

    def observe(self) -> list[np.ndarray]:
        return [self.parts.copy(), np.hstack((self.position, self.coin - self.position), dtype=np.float32)]

    def act(self, actions: ActionTuple) -> tuple[np.ndarray, np.ndarray]:
        self.position = (self.position + _MOVES[actions.discrete[:, 0]]).clip(0, SIDE - 1)
        has_coin = (self.position == self.coin).all(axis=1)
        wades = (self.position[:, 0] == _RIVER) & (self.position[:, 1] > 0)
        self.parts[:] = np.column_stack((has_coin, _WATER * wades, np.full(self.agents, _TIME)))
        return self.parts.sum(axis=1), has_coin

    def expert(self) -> ActionTuple:
        """Takes the bridge where the detour costs less than wading."""
        (x, y), (to_x, to_y) = self.position.T, (self.coin - self.position).T
        by_bridge = (x < _RIVER) & (2 * np.minimum(y, self.coin[:, 1]) * _TIME > _WATER)
        moves = np.where(by_bridge & (y > 0), 3, np.where(to_x > 0, 0, np.where(to_y > 0, 2, 3)))
        return ActionTuple(discrete=moves[:, None])


def best_play(water: float = 1, time: float = 1) -> tuple[float, float]:
    """Returns the highest mean return under these weights, and the share of its episodes that wade."""
    start, coin = np.meshgrid(np.arange(SIDE), np.arange(SIDE))
    detour = 2 * np.minimum(start, coin) * _TIME * time
    straight = (_RIVER + 1 + np.abs(start - coin)) * _TIME * time
    return float((1 + straight + np.maximum(detour, _WATER * water)).mean()), float((detour < _WATER * water).mean())
