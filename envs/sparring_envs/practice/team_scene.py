"""The scene that runs many arenas of a game for several agents."""

import math
from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import ClassVar, NamedTuple

import numpy as np

from sparring_envs.exceptions import UnityEnvironmentException
from sparring_envs.practice.game import World
from sparring_envs.records import Records, join_records
from sparring_envs.specs import ActionTuple, BehaviorSpec


class Side(NamedTuple):
    """Describes one team of an arena. With more than one member it is a group, and its reward is a group reward."""

    name: str
    spec: BehaviorSpec
    members: int


class Outcome(NamedTuple):
    """Holds the result of one step in every arena: the rewards, the endings and the removed players."""

    rewards: np.ndarray
    """(arenas, sides)"""
    ended: np.ndarray
    removed: np.ndarray | None = None
    """(arenas, players): those who leave the arena until its next episode."""


class Match(ABC):
    """Defines the rules of an arena, applied to all arenas at once. Its players are the sides' members, in order."""

    sides: ClassVar[tuple[Side, ...]]
    time_limit: ClassVar[int]
    default_arenas: ClassVar[int] = 8

    def __init__(self, world: World, arenas: int) -> None:
        self.random = world.random
        self.arenas = arenas
        self.age = np.zeros(arenas, int)
        self.present = np.ones((arenas, sum(side.members for side in self.sides)), bool)

    @abstractmethod
    def restart(self, arenas: np.ndarray) -> None:
        """Starts a new episode in each of `arenas`."""

    @abstractmethod
    def observe(self, side: int) -> list[np.ndarray]:
        """Returns each sensor's observations of a side, as (arenas, members, ...)."""

    @abstractmethod
    def act(self, actions: list[np.ndarray]) -> Outcome:
        """Applies the actions in every arena.

        `actions` are (arenas, members, size) for each side, and zeros for those who are not present.
        """

    def expert(self, side: int) -> np.ndarray:
        """Returns a side's best actions as (arenas, members, size)."""
        raise UnityEnvironmentException(f"{type(self).__name__} has no expert of its own.")


class TeamScene:
    """Runs many arenas of a match as one scene.

    As in Unity, a removed agent ends its episode, misses later group rewards, and comes back with a new id. An
    episode's score is the best of the sides' returns.
    """

    def __init__(self, match: type[Match], world: World, agents: int | None = None) -> None:
        players = sum(side.members for side in match.sides)
        arenas = math.ceil(agents / players) if agents else match.default_arenas
        self.match = match(world, arenas)
        self._world = world
        self.specs = {side.name: side.spec for side in match.sides}
        ends = np.cumsum([side.members for side in match.sides])
        self._columns = [slice(end - side.members, end) for side, end in zip(match.sides, ends, strict=True)]
        self._returns = np.zeros((arenas, len(match.sides)))
        self._ids = np.arange(arenas * players, dtype=np.int32).reshape(arenas, players)

    def reset(self) -> dict[str, Records]:
        self._restart(np.arange(self.match.arenas))
        return self._report(self.match.present, np.zeros(self._ids.shape))

    def step(self, actions: Mapping[str, ActionTuple]) -> dict[str, Records]:
        match = self.match
        match.age += 1
        outcome = match.act([self._spread(index, actions) for index in range(len(match.sides))])
        removed = match.present & (False if outcome.removed is None else outcome.removed)
        match.present &= ~removed
        over = outcome.ended | (match.age >= match.time_limit)
        last = match.present & over[:, None]
        rewards = np.repeat(outcome.rewards, [side.members for side in match.sides], axis=1) * match.present
        self._returns += outcome.rewards
        endings = self._report(last | removed, rewards, interrupted=last & ~outcome.ended[:, None])
        if over.any():
            self._world.returns += self._returns[over].max(axis=1).tolist()
            if len(match.sides) > 1:
                _, winners = (outcome.rewards[over] > 0).nonzero()
                self._world.wins.update(match.sides[side].name for side in winners)
            self._restart(np.flatnonzero(over))
        asking = self._report(match.present, rewards * ~last)
        return {name: join_records([endings[name], part]) if name in endings else part for name, part in asking.items()}

    def expert(self) -> dict[str, ActionTuple]:
        actions = {}
        for index, side in enumerate(self.match.sides):
            best = self.match.expert(index)[self.match.present[:, self._columns[index]]]
            actions[side.name] = (
                ActionTuple(discrete=best) if side.spec.action_spec.discrete_size else ActionTuple(best)
            )
        return actions

    def _restart(self, arenas: np.ndarray) -> None:
        match = self.match
        returning = ~match.present & np.isin(np.arange(match.arenas), arenas)[:, None]
        self._ids[returning] = self._ids.max() + 1 + np.arange(np.count_nonzero(returning))
        self._returns[arenas] = 0
        match.age[arenas] = 0
        match.present[arenas] = True
        match.restart(arenas)

    def _spread(self, index: int, actions: Mapping[str, ActionTuple]) -> np.ndarray:
        side = self.match.sides[index]
        present = self.match.present[:, self._columns[index]]
        given = actions[side.name].discrete if side.spec.action_spec.discrete_size else actions[side.name].continuous
        spread = np.zeros((*present.shape, given.shape[1]), given.dtype)
        spread[present] = given
        return spread

    def _report(
        self, players: np.ndarray, rewards: np.ndarray, interrupted: np.ndarray | None = None
    ) -> dict[str, Records]:
        """Returns the records of the chosen (arenas, players): endings if `interrupted` is given, or else requests."""
        reported = {}
        for index, (side, columns) in enumerate(zip(self.match.sides, self._columns, strict=True)):
            chosen = players[:, columns]
            count = int(np.count_nonzero(chosen))
            if not count:
                continue
            nothing = np.zeros(count, np.float32)
            grouped = side.members > 1
            reward = rewards[:, columns][chosen].astype(np.float32)
            obs = [sensor[chosen] for sensor in self.match.observe(index)]
            if grouped:
                arenas = chosen.nonzero()[0]
                group_id = (arenas * len(self._columns) + index + 1).astype(np.int32)
            else:
                group_id = np.zeros(count, np.int32)
            reported[side.name] = Records(
                obs=[each if each.dtype == np.uint8 else each.astype(np.float32, copy=False) for each in obs],
                agent_id=self._ids[:, columns][chosen],
                reward=nothing if grouped else reward,
                done=np.full(count, interrupted is not None),
                interrupted=np.zeros(count, bool) if interrupted is None else interrupted[:, columns][chosen],
                forbidden=np.zeros((count, sum(side.spec.action_spec.discrete_branches)), bool),
                group_id=group_id,
                group_reward=reward if grouped else nothing,
            )
        return reported
