"""The scene that runs many tables of a turn-based game."""

import math
from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import ClassVar

import numpy as np

from sparring_envs.exceptions import UnityEnvironmentException
from sparring_envs.practice.game import World
from sparring_envs.records import Records, join_records
from sparring_envs.specs import ActionTuple, BehaviorSpec


class Rules(ABC):
    """Defines a zero-sum game for two, as functions of states (tables, size). Seat 0 moves first."""

    spec: ClassVar[BehaviorSpec]
    opponents: ClassVar[tuple[str, ...]]

    @abstractmethod
    def deal(self, tables: int, random: np.random.Generator) -> np.ndarray:
        """Returns the states in which games begin."""

    @abstractmethod
    def observe(self, states: np.ndarray, seats: np.ndarray) -> np.ndarray: ...

    @abstractmethod
    def allowed(self, states: np.ndarray) -> np.ndarray: ...

    @abstractmethod
    def move(self, states: np.ndarray, seats: np.ndarray, choices: np.ndarray) -> tuple[np.ndarray, ...]:
        """Returns the next states, whether each game has ended, and what the seat that moved has won."""

    @abstractmethod
    def preferences(self, opponent: str, states: np.ndarray, seats: np.ndarray) -> np.ndarray:
        """Returns weights (tables, choices) by which one of the `opponents` chooses, unless that is `random`."""


class TurnScene:
    """Runs tables of a game. As in Unity, each side is an agent with its own Team Id, which asks only on its turn.

    A coin decides who moves first. A fixed `opponent` takes the place of team 1, and a score is then team 0's reward.
    """

    def __init__(
        self, rules: type[Rules], world: World, agents: int | None = None, opponent: str | None = None
    ) -> None:
        if opponent not in (None, *rules.opponents):
            raise UnityEnvironmentException(
                f"{rules.__name__} has no opponent {opponent!r}. Choose from: {', '.join(rules.opponents)}."
            )
        self._rules = rules()
        self._world = world
        self._opponent = opponent
        teams = 1 if opponent else 2
        self.specs = {f"{rules.__name__}?team={team}": rules.spec for team in range(teams)}
        self._tables = np.arange(math.ceil(agents / teams) if agents else 16)
        self._states = self._rules.deal(len(self._tables), world.random)
        self._first, self._mover = np.zeros((2, len(self._tables)), int)
        """The team in seat 0, and the one whose turn it is."""

    def reset(self) -> dict[str, Records]:
        self._deal(self._tables)
        return self._report([])

    def step(self, actions: Mapping[str, ActionTuple]) -> dict[str, Records]:
        choices = np.zeros(len(self._tables), int)
        for team, name in enumerate(self.specs):
            if name in actions:
                choices[self._mover == team] = actions[name].discrete.reshape(-1)
        return self._report(self._move(self._tables, choices))

    def _deal(self, tables: np.ndarray) -> None:
        self._states[tables] = self._rules.deal(len(tables), self._world.random)
        self._first[tables] = self._mover[tables] = self._world.random.integers(2, size=len(tables))

    def _move(self, tables: np.ndarray, choices: np.ndarray) -> list[tuple[str, Records]]:
        """Makes the moves, and deals anew where that ends a game. Returns each side's last records of those."""
        mover = self._mover[tables]
        seats = mover ^ self._first[tables]
        self._states[tables], ended, won = self._rules.move(self._states[tables], seats, choices)
        self._mover[tables] = 1 - mover
        if not ended.any():
            return []
        over = tables[ended]
        rewards = (won * (1 - 2 * mover))[ended]  # Team 0's.
        endings = [(name, self._records(over, team, rewards * (1 - 2 * team))) for team, name in enumerate(self.specs)]
        self._world.returns += (rewards if self._opponent else np.abs(rewards)).tolist()
        self._deal(over)
        return endings

    def _report(self, records: list[tuple[str, Records]]) -> dict[str, Records]:
        """Lets a fixed opponent move, and returns `records` followed by the requests of those whose turn it is."""
        while self._opponent and self._mover.any():
            tables = np.flatnonzero(self._mover)
            states = self._states[tables]
            weights = self._rules.allowed(states).astype(float)
            if self._opponent != "random":
                weights *= self._rules.preferences(self._opponent, states, 1 ^ self._first[tables])
            # The largest ratio of weight to exponential noise is a draw in proportion to the weights.
            noise = self._world.random.exponential(size=weights.shape)
            records += self._move(tables, (weights / noise).argmax(axis=1))
        for team, name in enumerate(self.specs):
            tables = np.flatnonzero(self._mover == team)
            if len(tables):
                records.append((name, self._records(tables, team, None)))
        parts = {name: [each for owner, each in records if owner == name] for name in self.specs}
        return {name: join_records(each) for name, each in parts.items() if each}

    def _records(self, tables: np.ndarray, team: int, last_rewards: np.ndarray | None) -> Records:
        states = self._states[tables]
        count = len(tables)
        done = last_rewards is not None
        return Records(
            obs=[self._rules.observe(states, team ^ self._first[tables]).astype(np.float32)],
            agent_id=(2 * tables + team).astype(np.int32),
            reward=np.zeros(count, np.float32) if last_rewards is None else last_rewards.astype(np.float32),
            done=np.full(count, done),
            interrupted=np.zeros(count, bool),
            forbidden=~(self._rules.allowed(states) | done),
            group_id=np.zeros(count, np.int32),
            group_reward=np.zeros(count, np.float32),
        )
