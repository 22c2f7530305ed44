"""What the replicas share: decisions that last for several ticks, stacked sensors, and Unity's ways of moving."""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from typing import ClassVar

import numpy as np

from sparring_envs.practice.game import World
from sparring_envs.practice.replicas.physics import Arenas, Shape, beyond, heading
from sparring_envs.practice.replicas.sensors import Chosen, Rays, RaySensor
from sparring_envs.practice.team_scene import Match, Outcome

_MOST_DRAWS = 100
_PUSHES = np.array([0, 1j, -1j, 0, 0, -0.75, 0.75])
_TURNS = np.array([0, 0, 0, 1, -1, 0, 0])


class Replica(Match):
    """Defines a game by its shapes, and by what happens in one tick. The players are the first shapes, side by side."""

    shapes: ClassVar[Sequence[Shape]]
    floor: ClassVar[complex]
    """The floor's size."""
    rays: ClassVar[Sequence[Rays]] = ()
    stacks: ClassVar[Sequence[int]]
    """How many readings each sensor stacks."""
    period: ClassVar[int] = 5
    """The ticks from one decision to the next."""
    acceleration: ClassVar[float] = 3
    turn_degrees: ClassVar[float] = 4
    """These two are what a walking player gains in each tick."""

    def __init__(self, world: World, arenas: int) -> None:
        super().__init__(world, arenas)
        self.players = self.present.shape[1]
        self.things = Arenas(self.shapes, arenas, self.floor)
        self.ticks = np.zeros(arenas, int)
        self.on_tick: Callable[[Arenas], None] | None = None
        tags = [[self.seen_as(player, shape.tag) for shape in self.shapes] for player in range(self.players)]
        self._ray_sensors = [RaySensor(each, self.things, tags) for each in self.rays]
        self._obs: list[np.ndarray] = []

    @abstractmethod
    def begin(self, arenas: np.ndarray) -> None:
        """Puts the things of `arenas` in their places for a new episode. They are all present, and at rest."""

    @abstractmethod
    def rules(self, touching: np.ndarray, rewards: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Judges one tick, in which these things were `touching`.

        It takes the rewards (arenas, sides) since the last decision. It returns them updated, and who has ended.
        """

    def controls(self, choices: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Turns choices (arenas, players, branches) into each tick's change of velocity, in its own frame, and yaw.

        Most games have one branch: nothing, forward, back, turn right, turn left, step left, step right.
        """
        return self.acceleration * _PUSHES[choices[..., 0]], self.turn_degrees * _TURNS[choices[..., 0]]

    def seen_as(self, player: int, tag: str) -> str:
        """Returns the tag by which a player's rays know a shape."""
        return tag

    def read(self, chosen: Chosen) -> list[np.ndarray]:
        """Returns each sensor's newest reading (arenas, players, ...), in Unity's order, which is by name."""
        return [sensor.read(chosen) for sensor in self._ray_sensors]

    def restart(self, arenas: np.ndarray) -> None:
        self.ticks[arenas] = 0
        self.things.velocity[arenas] = 0
        self.things.present[arenas] = True
        self.begin(arenas)
        readings = self.read(arenas)
        if not self._obs:
            self._obs = [
                np.zeros((self.arenas, self.players, stack * each.shape[2], *each.shape[3:]), each.dtype)
                for stack, each in zip(self.stacks, readings, strict=True)
            ]
        for obs, reading in zip(self._obs, readings, strict=True):
            obs[arenas] = 0
            obs[arenas, :, -reading.shape[2] :] = reading

    def act(self, actions: list[np.ndarray]) -> Outcome:
        things, players = self.things, self.players
        self.choices = np.concatenate(actions, axis=1)
        push, yaw = self.controls(self.choices)
        turn = heading(yaw)
        rewards = np.zeros((self.arenas, len(self.sides)))
        ended = np.zeros(self.arenas, bool)
        for _ in range(self.period):
            self.ticks += 1
            things.velocity[:, :players] += push * things.heading[:, :players]
            things.heading[:, :players] *= turn
            now, ends = self.rules(things.tick(), rewards)
            rewards = np.where(ended[:, None], rewards, now)
            ended |= ends
            if self.on_tick:
                self.on_tick(things)
        readings = zip(self._obs, self.read(slice(None)), strict=True)
        self._obs = [np.concatenate((obs[:, :, new.shape[2] :], new), axis=2) for obs, new in readings]
        return Outcome(rewards, ended, ~things.present[:, :players] & ~ended[:, None])

    def observe(self, side: int) -> list[np.ndarray]:
        members = self.sides[0].members
        return [obs[:, side * members : (side + 1) * members] for obs in self._obs]

    def uniform(self, arenas: np.ndarray, low: complex, high: complex) -> np.ndarray:
        """Draws a place in a rectangle for each of `arenas`."""
        x, z = (self.random.uniform(part(low), part(high), len(arenas)) for part in (np.real, np.imag))
        return x + 1j * z

    def turn_at_random(self, arenas: np.ndarray, shapes: range) -> None:
        self.things.heading[arenas[:, None], shapes] = heading(self.random.uniform(0, 360, (len(arenas), len(shapes))))

    def scatter(self, arenas: np.ndarray, shape: int, clearance: float, others: Sequence[int]) -> None:
        """Puts a shape within 6.25 of the middle, where a square of the side `clearance` touches none of `others`."""
        things = self.things
        room = things.half_size + clearance / 2 * (1 + 1j)
        for _ in range(_MOST_DRAWS):
            places = self.uniform(arenas, -6.25 - 6.25j, 6.25 + 6.25j)
            taken = (beyond(places[:, None] - things.position[arenas], room)[:, others] == 0).any(axis=1)
            things.position[arenas[~taken], shape] = places[~taken]
            arenas = arenas[taken]
            if not len(arenas):
                return
