"""Practice games for several agents."""

import numpy as np

from sparring_envs.practice.game import World, vector
from sparring_envs.practice.team_scene import Match, Outcome, Side
from sparring_envs.practice.vector_games import limit_length
from sparring_envs.specs import ActionSpec, BehaviorSpec

_STEP_ON_EACH_AXIS = ActionSpec.create_discrete((3, 3))


class Doubles(Match):
    """Tests self-play between teams.

    Two against two on a 5x5 field. The first pair to have touched both flags wins: more, the sooner.
    """

    sides = tuple(Side(f"Doubles?team={team}", BehaviorSpec([vector(12)], _STEP_ON_EACH_AXIS), 2) for team in (0, 1))
    time_limit = 20
    size = 5

    def __init__(self, world: World, arenas: int) -> None:
        super().__init__(world, arenas)
        self.position = np.zeros((arenas, 2, 2, 2), int)
        self.flags = np.zeros((arenas, 2, 2), int)
        self.taken = np.zeros((arenas, 2, 2), bool)

    def restart(self, arenas: np.ndarray) -> None:
        cells = self.random.random((len(arenas), self.size**2)).argsort(axis=1)[:, :6]
        places = np.stack(np.divmod(cells, self.size), axis=2).reshape(-1, 3, 2, 2)
        self.position[arenas] = places[:, :2]
        self.flags[arenas] = places[:, 2]
        self.taken[arenas] = False

    def _offsets(self, side: int) -> np.ndarray:
        """Returns the offset from each member to each flag that its side lacks: (arenas, members, flags, 2)."""
        return (self.flags[:, None] - self.position[:, side, :, None]) * ~self.taken[:, side, None, :, None]

    def observe(self, side: int) -> list[np.ndarray]:
        offsets = self._offsets(side).reshape(self.arenas, 2, 4) / 2
        taken = self.taken[:, [side, 1 - side]].reshape(self.arenas, 1, 4).repeat(2, axis=1)
        return [np.concatenate((offsets, offsets[:, ::-1], taken), axis=2)]

    def act(self, actions: list[np.ndarray]) -> Outcome:
        self.position = (self.position + np.stack(actions, axis=1) - 1).clip(0, self.size - 1)
        self.taken |= (self.position[:, :, :, None] == self.flags[:, None, None]).all(axis=4).any(axis=2)
        finished = self.taken[:, :, 0] & self.taken[:, :, 1]
        # In a dead heat, a coin decides.
        loser = self.random.integers(2, size=self.arenas)
        finished[np.arange(self.arenas), loser] &= ~finished.all(axis=1)
        prize = 1 - self.age[:, None] / (self.time_limit + 1)
        return Outcome(np.where(finished, prize, -1.0 * finished[:, ::-1]), finished[:, 0] | finished[:, 1])

    def expert(self, side: int) -> np.ndarray:
        offsets = self._offsets(side)
        distance = np.abs(offsets).max(axis=3)
        crossed = distance[:, [0, 1], [1, 0]].max(axis=1) < distance[:, [0, 1], [0, 1]].max(axis=1)
        return np.sign(np.where(crossed[:, None, None], offsets[:, [0, 1], [1, 0]], offsets[:, [0, 1], [0, 1]])) + 1


class Duel(Match):
    """Tests asymmetric self-play. A runner (discrete) must reach the exit before a hunter (continuous) catches it."""

    sides = (
        Side("Hunter?team=0", BehaviorSpec([vector(4)], ActionSpec.create_continuous(2)), 1),
        Side("Runner?team=1", BehaviorSpec([vector(6)], _STEP_ON_EACH_AXIS), 1),
    )
    time_limit = 30
    default_arenas = 12

    def __init__(self, world: World, arenas: int) -> None:
        super().__init__(world, arenas)
        self.hunter, self.runner = np.zeros((2, arenas, 1, 2))

    def restart(self, arenas: np.ndarray) -> None:
        """Places the runner and the hunter on a circle around the exit, which is the origin."""
        angle = self.random.uniform(0, 2 * np.pi, (len(arenas), 1))
        aside = angle + self.random.choice([-1, 1], angle.shape) * self.random.uniform(1.2, 2.0, angle.shape)
        self.runner[arenas] = 0.8 * np.dstack((np.cos(angle), np.sin(angle)))
        self.hunter[arenas] = 0.8 * np.dstack((np.cos(aside), np.sin(aside)))

    def observe(self, side: int) -> list[np.ndarray]:
        seen = [self.runner, self.runner - self.hunter]
        return [np.dstack([*seen, self.hunter] if side else seen)]

    def act(self, actions: list[np.ndarray]) -> Outcome:
        self.hunter = (self.hunter + limit_length(0.5 * actions[0], 0.2)).clip(-1, 1)
        self.runner = (self.runner + limit_length(actions[1] - 1.0, 0.15)).clip(-1, 1)
        caught = np.linalg.norm(self.hunter - self.runner, axis=2)[:, 0] < 0.25
        escaped = ~caught & (np.linalg.norm(self.runner, axis=2)[:, 0] < 0.25)
        prize = 1 - self.age / (2 * self.time_limit)
        return Outcome(np.column_stack((prize * caught - escaped, prize * escaped - caught)), caught | escaped)

    def expert(self, side: int) -> np.ndarray:
        if side:
            return 1 - np.sign(self.runner.round(1)).astype(int)
        return limit_length(4 * (0.8 * self.runner - self.hunter), 1)


class Gate(Match):
    """Tests credit assignment in a group that loses a member.

    A gate at one end of a corridor opens only when one of two agents jumps into the pit at the other. The one that
    jumps is removed, so it never sees the reward for the other's escape.
    """

    sides = (Side("Gate?team=0", BehaviorSpec([vector(4)], ActionSpec.create_discrete((3,))), 2),)
    time_limit = 25
    length = 8

    def __init__(self, world: World, arenas: int) -> None:
        super().__init__(world, arenas)
        self.position = np.zeros((arenas, 2), int)

    def restart(self, arenas: np.ndarray) -> None:
        self.position[arenas] = 2 + self.random.random((len(arenas), self.length - 3)).argsort(axis=1)[:, :2]

    def observe(self, side: int) -> list[np.ndarray]:
        alone = ~self.present[:, ::-1]
        place = 2 * self.position / self.length - 1
        lead = self.position - self.position[:, ::-1]
        return [np.dstack((place, place[:, ::-1], np.sign(lead), alone))]

    def act(self, actions: list[np.ndarray]) -> Outcome:
        is_open = ~self.present.all(axis=1, keepdims=True)
        self.position = (self.position + (actions[0][:, :, 0] - 1) * self.present).clip(0, self.length - 1 + is_open)
        fallen = self.position == 0
        escaped = (self.position == self.length).any(axis=1)
        reward = escaped * (1 - self.age / (2 * self.time_limit))
        return Outcome(reward[:, None], escaped | fallen.all(axis=1), fallen)

    def expert(self, side: int) -> np.ndarray:
        return np.where(self.position < self.position[:, ::-1], 0, 2)[:, :, None]


class Scrum(Match):
    """Tests team play with large observations.

    Two pairs push a ball toward each other's goal. Its spec has SoccerTwos' sizes, filled by repeating four values.
    """

    _SPEC = BehaviorSpec([vector(264), vector(72)], ActionSpec.create_discrete((3, 3, 3)))
    sides = (Side("Scrum?team=0", _SPEC, 2), Side("Scrum?team=1", _SPEC, 2))
    time_limit = 200

    def __init__(self, world: World, arenas: int) -> None:
        super().__init__(world, arenas)
        self.ball = np.zeros(arenas)
        self.grip = np.zeros((arenas, 2, 2, 3), int)

    def restart(self, arenas: np.ndarray) -> None:
        self.ball[arenas] = 0
        self.grip[arenas] = self.random.integers(3, size=(len(arenas), 2, 2, 3))

    def observe(self, side: int) -> list[np.ndarray]:
        seen = np.empty((self.arenas, 2, 4), np.float32)
        seen[:, :, 0] = self.ball[:, None] * (1 - 2 * side)
        seen[:, :, 1:] = self.grip[:, side] - 1
        return [np.tile(seen, 66), np.tile(seen, 18)]

    def act(self, actions: list[np.ndarray]) -> Outcome:
        """Moves the ball by the difference in the sides' pushes.

        Each choice that matches the grip that the player sees is one push.
        """
        pushes = (np.stack(actions, axis=1) == self.grip).sum(axis=(2, 3))
        self.ball += 0.05 * (pushes[:, 0] - pushes[:, 1])
        self.grip = self.random.integers(3, size=self.grip.shape)
        goal = np.trunc(self.ball)
        return Outcome(np.column_stack((goal, -goal)), goal != 0)

    def expert(self, side: int) -> np.ndarray:
        return self.grip[:, side]
