"""Plays a game for many agents at once. Training and scoring both use it."""

from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from scripts.measure.generated.game import Game
from sparring_envs import ActionSpec, ActionTuple


class Outcome(NamedTuple):
    """What followed one action of each agent."""

    reward: np.ndarray
    mean_reward: np.ndarray
    """The reward's expectation for that state and action, which has none of the luck of a rare event."""
    done: np.ndarray
    interrupted: np.ndarray


def action_spec(game: Game) -> ActionSpec:
    branches = tuple(axis.size for axis in game.axes if not axis.continuous)
    return ActionSpec(len(game.axes) - len(branches), branches)


class Simulator:
    """Holds each agent's state and age. One whose episode has ended shows its last state until `restart`."""

    def __init__(self, game: Game, agents: int, random: Generator) -> None:
        self.game, self._random = game, random
        self._starts, self._leads = game.rules.start.cumsum(), game.rules.leads.cumsum(axis=2)
        self._allowed_moves = game.rules.allowed_moves
        self._forbidden = np.zeros((len(self._starts), sum(action_spec(game).discrete_branches)), bool)
        if not game.axes[0].continuous:
            self._forbidden[:, : game.axes[0].size] = ~game.rules.allowed
        self.state, self.age = np.zeros(agents, int), np.zeros(agents, int)
        self.restart(np.arange(agents))

    def restart(self, agents: np.ndarray) -> None:
        self.state[agents] = self._pick(self._starts, len(agents))
        self.age[agents] = 0

    def observe(self) -> np.ndarray:
        table, noise = self.game.sensor
        return (table[self.state] + noise * self._random.standard_normal((len(self.state), len(noise)))).astype("f")

    def forbidden(self) -> np.ndarray:
        return self._forbidden[self.state]

    def step(self, actions: ActionTuple) -> Outcome:
        game, rules, state, agents = self.game, self.game.rules, self.state, len(self.state)
        choices = self._choices(actions)
        move = np.ravel_multi_index(choices[: len(rules.axes)], [axis.size for axis in rules.axes])
        if not self._allowed_moves[state, move].all():
            raise ValueError("An agent took an action that its mask forbids.")
        certain, cost = rules.reward[state, move], rules.cost[state, move]
        reward, mean = certain - cost * self._random.uniform(0.5, 1.5, agents), certain - cost
        if gamble := game.gamble:
            side = choices[-1]
            reward += gamble.usual[side] + gamble.rare[side] * (self._random.random(agents) < gamble.chance)
            mean += gamble.means[side]
        after = self._pick(self._leads[state, move], agents)
        ended = after == len(rules.start)
        self.state, self.age = np.where(ended, state, after), self.age + 1
        timed_out = ~ended & (self.age >= rules.limit)
        return Outcome(game.scale * reward, game.scale * mean, ended | timed_out, timed_out & game.max_step)

    def _choices(self, actions: ActionTuple) -> list[np.ndarray]:
        """Returns each axis's choices. A number beyond [-1, 1] counts as the nearest that is within."""
        numbers, branches = iter(actions.continuous.T), iter(actions.discrete.T)
        return [
            np.clip((next(numbers) + 1) / 2 * size, 0, size - 1).astype(int) if continuous else next(branches)
            for size, continuous in self.game.axes
        ]

    def _pick(self, cumulative: np.ndarray, agents: int) -> np.ndarray:
        return (cumulative <= self._random.random((agents, 1)) * cumulative[..., -1:]).sum(axis=1)
