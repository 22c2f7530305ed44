"""A replica of FoodCollector."""

import numpy as np

from sparring_envs.practice.game import Task, World
from sparring_envs.practice.replicas.physics import TICK, beyond, heading, sliding_loss
from sparring_envs.practice.replicas.sensors import grid_spec
from sparring_envs.specs import ActionSpec, ActionTuple, BehaviorSpec

_TAGS = "food", "agent", "wall", "bad food", "frozen agent"
FOOD, AGENT, WALL, BAD_FOOD, FROZEN = range(5)
_CELLS, _IN_ARENA, _BALLS = 40, 5, 50
_HALF_FLOOR, _BALL = 50, 0.75
_FROZEN_TICKS, _LASER_LENGTH, _LASER_RADIUS = 200, 25, 2
_AROUND = np.array([row + 1j * column for row in (-1, 0, 1) for column in (-1, 0, 1)])
_HALF_CELLS = np.full(len(_AROUND), 0.5 + 0.5j)


class FoodCollector(Task):
    """Eat the good balls and avoid the bad ones, seen through a grid. A laser freezes another agent for a while.

    Unlike in Unity, agents pass through each other, as balls do. An eaten ball reappears elsewhere, and rolls on until
    it meets a wall.
    """

    spec = BehaviorSpec([grid_spec(_TAGS, _CELLS)], ActionSpec(3, (2,)))
    time_limit = 1000
    default_agents = 20

    def __init__(self, world: World, agents: int) -> None:
        super().__init__(world, agents)
        self.arena = np.arange(agents) // _IN_ARENA
        self.position, self.velocity, self.heading = np.zeros((3, agents), complex)
        self.frozen_for = np.zeros(agents, int)
        self.balls = self._anywhere((self.arena[-1] + 1) * _BALLS).reshape(-1, _BALLS)
        self._rolling = np.zeros_like(self.balls)
        self._is_good = np.arange(_BALLS) < _BALLS // 2
        self._is_other = (self.arena[:, None] == self.arena) & ~np.eye(agents, dtype=bool)
        self._limits = np.full(agents, (_HALF_FLOOR - 0.5) * (1 + 1j))
        steps = np.arange(_CELLS, dtype=np.float32) - (_CELLS - 1) / 2
        self._cells = -steps[:, None] + 1j * steps

    def restart(self, rows: np.ndarray) -> None:
        self.position[rows] = self._anywhere(len(rows))
        self.heading[rows] = heading(self.random.uniform(0, 360, len(rows)))
        self.velocity[rows] = self.frozen_for[rows] = 0

    def observe(self) -> list[np.ndarray]:
        grid = np.zeros((self.agents, len(_TAGS), _CELLS, _CELLS), np.uint8)
        places = self.position[:, None, None].astype("F") + self._cells * self.heading[:, None, None].astype("F")
        reach = 0.5 + (np.abs(self.heading.real) + np.abs(self.heading.imag))[:, None, None] / 2
        outward = np.maximum(np.abs(places.real), np.abs(places.imag))
        grid[:, WALL] = (np.abs(outward - (_HALF_FLOOR + 0.5)) < reach) * np.uint8(255)
        self._draw(grid, self._seen(self.balls[self.arena]), np.where(self._is_good, FOOD, BAD_FOOD), _BALL)
        others = np.where(self._is_other, self._seen(self.position), _CELLS)
        self._draw(grid, others, np.where(self.frozen_for > 0, FROZEN, AGENT), 0.55)
        return [grid]

    def act(self, actions: ActionTuple) -> tuple[np.ndarray, np.ndarray]:
        forward, right, left = (actions.continuous.clip(-1, 1) * (self.frozen_for == 0)[:, None]).T
        fires = (actions.discrete[:, 0] > 0) & (self.frozen_for == 0)
        push, turning = (right + 1j * forward) * np.where(fires, 1, 2), heading(-6 * left)
        reward = np.zeros(self.agents)
        for _ in range(5):
            self.velocity *= np.where(fires, 0.75, 1)
            self.velocity *= np.where(np.abs(self.velocity) > 5, 0.95, 1)
            self.velocity = (self.velocity + push * self.heading) * (1 - 0.5 * TICK)
            self.velocity *= np.maximum(1 - TICK * sliding_loss(1) / (np.abs(self.velocity) + 1e-9), 0)
            self.heading *= turning
            self.velocity -= beyond(self.position + TICK * self.velocity, self._limits) / TICK
            self.position += TICK * self.velocity
            self._roll_and_eat(reward)
        seen = self._seen(self.position)
        is_hit = self._is_other & (np.abs(seen.real) < _LASER_RADIUS + 0.5) & (seen.imag > 0) & fires[:, None]
        is_hit = (is_hit & (seen.imag < _LASER_LENGTH)).any(axis=0)
        self.frozen_for = np.where(is_hit, _FROZEN_TICKS, np.maximum(self.frozen_for - 5, 0))
        return reward, np.zeros(self.agents, bool)

    def expert(self) -> ActionTuple:
        """Steers for the nearest good ball, and pays no heed to the bad ones."""
        good = self._seen(self.balls[self.arena][:, self._is_good])
        way = good[np.arange(self.agents), np.abs(good).argmin(axis=1)]
        push = 20 * way / np.abs(way) - self.velocity * self.heading.conj()
        moves = np.column_stack((push.imag / 5, push.real / 5, 0 * push.real)).clip(-1, 1)
        return ActionTuple(moves, np.zeros((self.agents, 1), int))

    def _roll_and_eat(self, reward: np.ndarray) -> None:
        moved = (self.balls + TICK * self._rolling).view(float)
        self._rolling.view(float)[np.abs(moved) > _HALF_FLOOR - _BALL] = 0
        self.balls += TICK * self._rolling
        ways = self.balls[self.arena] - self.position[:, None]
        eaters, balls = np.nonzero(np.abs(ways) < _BALL + 0.6)
        if len(eaters):
            np.add.at(reward, eaters, np.where(self._is_good[balls], 1, -1))
            eaten, normal = (self.arena[eaters], balls), np.exp(1j * np.angle(ways[eaters, balls]))
            # The agent has twice the ball's mass, and nothing bounces.
            closing = normal * np.maximum(((self.velocity[eaters] - self._rolling[eaten]) * normal.conj()).real, 0)
            self.velocity[eaters] -= closing / 3
            self._rolling[eaten] += 2 * closing / 3
            self.balls[eaten] = self._anywhere(len(balls))

    def _anywhere(self, count: int) -> np.ndarray:
        return self.random.uniform(-45, 45, 2 * count).view(complex)

    def _seen(self, places: np.ndarray) -> np.ndarray:
        """Returns places (agents, things), or (things,) for all, in each agent's own frame."""
        return (places - self.position[:, None]) * self.heading.conj()[:, None]

    def _draw(self, grid: np.ndarray, seen: np.ndarray, tags: np.ndarray, radius: float) -> None:
        """Sets the cells that discs at `seen` (agents, things) overlap. Rows run from right to left."""
        places = -seen.conj() + (_CELLS - 1) / 2 * (1 + 1j)
        cells = places.round()[..., None] + _AROUND
        is_set = np.abs(beyond(cells - places[..., None], _HALF_CELLS)) < radius
        is_set &= (np.minimum(cells.real, cells.imag) >= 0) & (np.maximum(cells.real, cells.imag) < _CELLS)
        agents, things, _ = np.nonzero(is_set)
        grid[agents, tags[things], cells.real[is_set].astype(int), cells.imag[is_set].astype(int)] = 255
