"""A top-down shooter."""

import numpy as np

from sparring_envs.practice.game import Task, World, vector
from sparring_envs.specs import ActionSpec, ActionTuple, BehaviorSpec

_ENEMIES, _RELOAD = 3, 3
_SPEED, _ENEMY_SPEED, _TURN = 0.05, 0.025, 0.5
_SIZE, _SPREAD = 0.1, 0.15
"""An enemy's radius, and the deviation of a shot's direction."""


class Shooter(Task):
    """Move, turn and shoot the enemies that close in. A hit pays 1, a shot costs 0.1, and a touch is fatal.

    Shots scatter, so a far enemy takes more of them than a near one.
    """

    spec = BehaviorSpec([vector(3, "Rewards:hit,shot,death"), vector(3 + 3 * _ENEMIES)], ActionSpec(3, (2,)))
    time_limit = 200

    def __init__(self, world: World, agents: int) -> None:
        super().__init__(world, agents)
        self.position, self.heading = np.ones((2, agents), complex)
        self.enemies = np.ones((agents, _ENEMIES), complex)
        self.reload = np.zeros(agents, int)
        self.parts = np.zeros((agents, 3))

    def restart(self, rows: np.ndarray) -> None:
        self.position[rows] = self.reload[rows] = self.parts[rows] = 0
        self.enemies[rows] = self._far_off((len(rows), _ENEMIES))

    def observe(self) -> list[np.ndarray]:
        enemies, middle = self._nearest_first(), -self.position * self.heading.conj()
        values = enemies.real, enemies.imag, np.abs(enemies), middle.real, middle.imag, self.reload
        return [self.parts.astype(np.float32), np.column_stack(values).astype(np.float32)]

    def act(self, actions: ActionTuple) -> tuple[np.ndarray, np.ndarray]:
        forward, left, turn = actions.continuous.clip(-1, 1).T
        self.position += _SPEED * (forward + 1j * left) * self.heading
        self.position /= np.maximum(np.abs(self.position), 1)
        self.heading *= np.exp(1j * _TURN * turn)
        fires = (actions.discrete[:, 0] > 0) & (self.reload == 0)
        self.reload = np.where(fires, _RELOAD, np.maximum(self.reload - 1, 0))
        shot = self.heading * np.exp(1j * self.random.normal(0, _SPREAD, self.agents))
        along = (self.enemies - self.position[:, None]) * shot.conj()[:, None]
        reach = np.where((along.real > 0) & (np.abs(along.imag) < _SIZE), along.real, np.inf)
        hits = fires & np.isfinite(reach.min(axis=1))
        self.enemies[hits, reach.argmin(axis=1)[hits]] = self.position[hits] + self._far_off((int(hits.sum()),))
        ways = self.position[:, None] - self.enemies
        self.enemies += _ENEMY_SPEED * ways / np.abs(ways)
        is_dead = np.abs(ways).min(axis=1) < _SIZE
        self.parts = np.column_stack((hits, -0.1 * fires, -2 * is_dead))
        return self.parts.sum(axis=1), is_dead

    def expert(self) -> ActionTuple:
        """Turns to the nearest enemy, backs away if that is close, and fires once it is in line."""
        nearest = self._nearest_first()[:, 0]
        bearing = np.angle(nearest)
        away = -nearest / np.abs(nearest) * np.clip(2 - 4 * np.abs(nearest), 0, 1)
        moves = np.column_stack((away.real, away.imag, bearing / _TURN)).clip(-1, 1)
        return ActionTuple(moves, (np.abs(bearing) < _TURN)[:, None].astype(int))

    def _nearest_first(self) -> np.ndarray:
        """Returns the enemies' places (agents, enemies) in each agent's own frame."""
        seen = (self.enemies - self.position[:, None]) * self.heading.conj()[:, None]
        return np.take_along_axis(seen, np.abs(seen).argsort(axis=1), 1)

    def _far_off(self, shape: tuple[int, ...]) -> np.ndarray:
        return self.random.uniform(0.8, 1.3, shape) * np.exp(2j * np.pi * self.random.random(shape))
