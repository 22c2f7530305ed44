"""A kart on a winding circuit."""

import numpy as np

from sparring_envs.practice.game import Task, World, vector
from sparring_envs.specs import ActionSpec, ActionTuple, BehaviorSpec

_SECONDS = 0.1
_RADIUS, _GATES = 30, 48
_HALF_WIDTH, _KERB = 3.5, 1.75
_WAVES, _WAVE_SIZES = np.array([2, 3, 5]), np.array([0.1, 0.12, 0.07])
_PUSH, _DRAG, _GRIP, _TIGHTEST_TURN = 9, 0.45, 9, 4
_RAYS = np.exp(1j * np.radians([0, 12, -12, 30, -30, 55, -55, 90, -90]))
_ALONG_RAY = np.linspace(0, 24, 17)


class Kart(Task):
    """Steer and accelerate through as many gates as possible, by rays. A scrape over the kerb costs a little.

    Each episode has a new circuit. The tyres' grip is limited, so a kart that is too fast runs wide. The sensor
    `Dials:scrape` shows the environment parameter `scrape`, by which a trained bot is told how much a scrape matters.
    """

    spec = BehaviorSpec(
        [vector(1, "Dials:scrape"), vector(len(_RAYS), "Rays"), vector(2, "Rewards:gate,scrape"), vector(1)],
        ActionSpec.create_continuous(2),
    )
    time_limit = 200

    def __init__(self, world: World, agents: int) -> None:
        super().__init__(world, agents)
        self.position, self.heading = np.ones((2, agents), complex)
        self.speed, self.laps, self.gates = np.zeros((3, agents))
        self.parts = np.zeros((agents, 2))
        self._phases = np.zeros((agents, 1, len(_WAVES)))

    def restart(self, rows: np.ndarray) -> None:
        self._phases[rows] = self.random.uniform(0, 2 * np.pi, self._phases[rows].shape)
        middle, forward = self._road(np.zeros((self.agents, 1)))
        self.position[rows], self.heading[rows] = middle[rows, 0], forward[rows, 0]
        self.speed[rows] = self.laps[rows] = self.gates[rows] = self.parts[rows] = 0

    def observe(self) -> list[np.ndarray]:
        places = self.position[:, None, None] + (self.heading[:, None] * _RAYS)[..., None] * _ALONG_RAY
        outside = np.abs(self._offset(places.reshape(self.agents, -1))[0]).reshape(places.shape) - _HALF_WIDTH
        outside[..., 0], outside[..., -1] = outside[..., 0].clip(max=-1e-6), outside[..., -1].clip(min=1e-6)
        first = (outside > 0).argmax(axis=2)[..., None]
        before, after = (np.take_along_axis(outside, each, 2) for each in (first - 1, first))
        distances = (first - after / (after - before))[..., 0] / (len(_ALONG_RAY) - 1)
        dial = np.full((self.agents, 1), self.world.parameter("scrape", 1))
        return [each.astype(np.float32) for each in (dial, distances, self.parts, self.speed[:, None] * _DRAG / _PUSH)]

    def act(self, actions: ActionTuple) -> tuple[np.ndarray, np.ndarray]:
        steering, throttle = actions.continuous.clip(-1, 1).T
        self.speed = np.maximum(self.speed + _SECONDS * (_PUSH * throttle - _DRAG * self.speed), 0)
        turning = np.minimum(self.speed / _TIGHTEST_TURN, _GRIP / (self.speed + 1e-9))
        self.heading *= np.exp(-1j * _SECONDS * steering * turning)
        before = self.position
        self.position = before + _SECONDS * self.speed * self.heading
        offset, forward = (each[:, 0] for each in self._offset(self.position[:, None]))
        scrapes, hits_wall = np.abs(offset) > _KERB, np.abs(offset) > _HALF_WIDTH
        self.position -= 1j * forward * (offset - offset.clip(-_HALF_WIDTH, _HALF_WIDTH))
        self.speed *= np.where(hits_wall, 0.9 * (self.heading * forward.conj()).real.clip(0), 1)
        self.heading = np.where(hits_wall, forward, self.heading)
        self.laps += np.angle(self.position / before) / (2 * np.pi)
        passed = np.maximum(np.floor(self.laps * _GATES) - self.gates, 0)
        self.gates += passed
        self.parts = np.column_stack((passed, -0.1 * scrapes))
        return self.parts.sum(axis=1), np.zeros(self.agents, bool)

    def expert(self) -> ActionTuple:
        """Steers for the middle of the road ahead, and slows down for the bends."""
        middle, forward = self._road(np.angle(self.position)[:, None] + np.array([0.2, 0.4]))
        bearing = np.angle((middle[:, 0] - self.position) * self.heading.conj())
        bend = np.abs(np.angle(forward[:, 1] * self.heading.conj()))
        return ActionTuple(np.column_stack((-3 * bearing, (19 - 7 * bend - self.speed) / 2)).clip(-1, 1))

    def _road(self, angles: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Returns the middle of the road and its direction, at `angles` (agents, n) around the circuit."""
        waves = angles[..., None] * _WAVES + self._phases
        outward = _RADIUS * np.exp(1j * angles)
        radius = 1 + np.cos(waves) @ _WAVE_SIZES
        forward = outward * (1j * radius - np.sin(waves) @ (_WAVE_SIZES * _WAVES))
        return outward * radius, forward / np.abs(forward)

    def _offset(self, places: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Returns how far `places` (agents, n) lie to the left of the road's middle, and the road's direction."""
        middle, forward = self._road(np.angle(places))
        return ((places - middle) * forward.conj()).imag, forward
