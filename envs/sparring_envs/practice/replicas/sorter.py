"""A replica of Sorter."""

import numpy as np

from sparring_envs.practice.game import Task, World, vector
from sparring_envs.practice.replicas.physics import TICK, heading, sliding_loss
from sparring_envs.specs import ActionSpec, ActionTuple, BehaviorSpec, ObservationSpec, ObservationType
from sparring_envs.specs import DimensionProperty as Axis

_SLOTS = 20
_WALL, _TILE_FACE, _TILE_MIDDLE, _HALF_TILE = 19.98, 19.74, 20.5, 1.75
_TILES = ObservationSpec((_SLOTS, 23), (Axis.VARIABLE_SIZE, Axis.NONE), ObservationType.DEFAULT, "BufferSensor")


class Sorter(Task):
    """Touch the numbered tiles on a round wall in rising order. The parameter `num_tiles` is the most that it has.

    Unlike in Unity, the agent is a disc, which slides along the wall.
    """

    _SENSORS = _TILES, vector(10, "RBSensor"), vector(8, "StackingSensor_size2_VectorSensor_size4")
    spec = BehaviorSpec(list(_SENSORS), ActionSpec(0, (3, 3, 3)))
    time_limit = 1000
    default_agents = 8

    def __init__(self, world: World, agents: int) -> None:
        super().__init__(world, agents)
        self.position, self.velocity = np.zeros((2, agents), complex)
        self.heading = np.ones(agents, complex)
        self.tiles = np.zeros((agents, _SLOTS), complex)
        """Their directions from the middle, in the order of their numbers."""
        self.numbers = np.zeros((agents, _SLOTS), int)
        self.count, self.visited = np.zeros((2, agents), int)
        self._stack = np.zeros((agents, 8), np.float32)

    def restart(self, rows: np.ndarray) -> None:
        for row in rows:
            most = int(np.clip(self.world.parameter("num_tiles", _SLOTS), 1, _SLOTS))
            self.count[row] = count = self.random.integers(1, most + 1)
            self.numbers[row, :count] = np.sort(self.random.permutation(_SLOTS)[:count]) + 1
            self.tiles[row] = 1j * heading(360 / _SLOTS * self.random.permutation(_SLOTS))
        self.position[rows] = self.velocity[rows] = self.visited[rows] = self._stack[rows] = 0
        self._stack[rows, 4:] = self._place()[rows]

    def observe(self) -> list[np.ndarray]:
        order = np.arange(_SLOTS)
        tiles = (self.numbers[:, :, None] == np.arange(23)).astype(np.float32)
        offsets = (_TILE_MIDDLE * self.tiles - self.position[:, None]) / 20
        tiles[:, :, 20], tiles[:, :, 21], tiles[:, :, 22] = offsets.real, offsets.imag, order < self.visited[:, None]
        tiles[order >= self.count[:, None]] = 0
        body, own = np.zeros((self.agents, 10), np.float32), self.velocity * self.heading.conj()
        body[:, 6], body[:, 7], body[:, 9] = 1, own.real, own.imag
        return [tiles, body, self._stack.copy()]

    def act(self, actions: ActionTuple) -> tuple[np.ndarray, np.ndarray]:
        run, sidestep, turn = actions.discrete.T
        push = 2 * np.where(sidestep > 0, np.array([0, 1, -1])[sidestep], np.array([0, 1j, -1j])[run])
        turning = heading(np.array([0, -4, 4])[turn])
        reward, ended = np.full(self.agents, -0.001), np.zeros(self.agents, bool)
        for _ in range(5):
            self.velocity = (self.velocity + push * self.heading) * (1 - 4 * TICK)
            self.velocity *= np.maximum(1 - TICK * sliding_loss(2.5) / (np.abs(self.velocity) + 1e-9), 0)
            self.heading *= turning
            self.position += TICK * self.velocity
            if (np.abs(self.position) > _TILE_FACE - 0.5).any():
                self._meet_wall(reward, ended)
        self._stack = np.hstack((self._stack[:, 4:], self._place()))
        return reward, ended

    def expert(self) -> ActionTuple:
        """Turns toward the next tile, and runs once it faces that."""
        tile = self.tiles[np.arange(self.agents), self.visited]
        way = (_TILE_MIDDLE * tile - self.position) * self.heading.conj()
        degrees = np.degrees(np.arctan2(way.real, way.imag))
        turn = np.where(np.abs(degrees) < 10, 0, 1 + (degrees > 0))
        return ActionTuple(discrete=np.column_stack((np.abs(degrees) < 30, 0 * turn, turn)))

    def _meet_wall(self, reward: np.ndarray, ended: np.ndarray) -> None:
        seen, order = self.position[:, None] * self.tiles.conj(), np.arange(_SLOTS)
        touched = (seen.real > _TILE_FACE - 0.5) & (np.abs(seen.imag) < _HALF_TILE + 0.5) & ~ended[:, None]
        touched &= (order >= self.visited[:, None]) & (order < self.count[:, None])
        is_right = (touched & (order == self.visited[:, None])).any(axis=1)
        is_wrong = touched.any(axis=1) & ~is_right
        reward += 1.0 * is_right - is_wrong
        self.visited += is_right
        ended |= is_wrong | (self.visited == self.count)
        outward = self.position / (np.abs(self.position) + 1e-9)
        is_beyond = np.abs(self.position) > _WALL - 0.5
        self.position = np.where(is_beyond, outward * (_WALL - 0.5), self.position)
        self.velocity -= is_beyond * outward * np.maximum((self.velocity * outward.conj()).real, 0)

    def _place(self) -> np.ndarray:
        forward = 1j * self.heading
        return np.array((self.position.real / 20, self.position.imag / 20, forward.real, forward.imag), np.float32).T
