"""What a practice game is, and the scene that runs many copies of a one-agent task."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Mapping
from typing import ClassVar, Protocol

import attrs
import numpy as np

from sparring_envs.records import Records
from sparring_envs.specs import ActionTuple, BehaviorSpec, DimensionProperty, ObservationSpec, ObservationType


@attrs.define
class World:
    """Holds the state that a game shares with its player, as a Unity scene does with the Academy."""

    random: np.random.Generator
    parameters: dict[str, Callable[[], float]] = attrs.Factory(dict)
    stats: list[tuple[str, float]] = attrs.Factory(list)
    """Statistics to send with the next step."""
    returns: list[float] = attrs.Factory(list)
    """The score of each finished episode."""
    wins: Counter[str] = attrs.Factory(Counter)
    """How many episodes each side has won, by its full name. It stays empty in a game with one side."""

    def parameter(self, name: str, default: float) -> float:
        """Samples an environment parameter, or returns `default` if the trainer has not set it."""
        return self.parameters[name]() if name in self.parameters else default


class Scene(Protocol):
    """Defines the interface of a running game.

    Behaviors go by their full names, and uint8 observations travel as PNG.
    """

    specs: dict[str, BehaviorSpec]

    def reset(self) -> dict[str, Records]: ...

    def step(self, actions: Mapping[str, ActionTuple]) -> dict[str, Records]: ...


def vector(size: int, name: str = "", kind: ObservationType = ObservationType.DEFAULT) -> ObservationSpec:
    """Returns the observation spec of a vector sensor."""
    return ObservationSpec((size,), (DimensionProperty.NONE,), kind, name or f"VectorSensor_size{size}")


class Task(ABC):
    """Defines the rules of a game for one agent, applied to all of its copies at once."""

    spec: ClassVar[BehaviorSpec]
    time_limit: ClassVar[int]
    default_agents: ClassVar[int] = 12

    def __init__(self, world: World, agents: int) -> None:
        self.world = world
        self.random = world.random
        self.agents = agents

    @abstractmethod
    def restart(self, rows: np.ndarray) -> None:
        """Starts a new episode for the agents in `rows`."""

    @abstractmethod
    def observe(self) -> list[np.ndarray]: ...

    @abstractmethod
    def act(self, actions: ActionTuple) -> tuple[np.ndarray, np.ndarray]:
        """Applies the actions. Returns each agent's reward, and whether its episode truly ended."""

    @abstractmethod
    def expert(self) -> ActionTuple:
        """Returns the best action for each agent."""

    def forbidden(self) -> np.ndarray:
        """Returns the action masks as (agents, choices), in which True means forbidden."""
        return np.zeros((self.agents, sum(self.spec.action_spec.discrete_branches)), bool)


class SoloScene:
    """Runs a task as Unity would: an ended agent reports, restarts and asks again in one message."""

    def __init__(self, task: type[Task], world: World, agents: int | None = None) -> None:
        agents = agents or task.default_agents
        self._task = task(world, agents)
        self._world = world
        self._name = f"{task.__name__}?team=0"
        self.specs = {self._name: task.spec}
        self._ids = np.arange(agents, dtype=np.int32)
        self._age = np.zeros(agents, int)
        self._score = np.zeros(agents)

    def reset(self) -> dict[str, Records]:
        self._restart(self._ids)
        nobody = np.zeros(len(self._ids), bool)
        return {self._name: self._records(self._ids, self._task.observe(), self._score, nobody, nobody)}

    def step(self, actions: Mapping[str, ActionTuple]) -> dict[str, Records]:
        reward, ended = self._task.act(actions[self._name])
        self._age += 1
        self._score += reward
        done = ended | (self._age >= self._task.time_limit)
        obs = self._task.observe()
        if not done.any():
            return {self._name: self._records(self._ids, obs, reward, done, done)}
        rows = self._ids[done]
        self._world.returns += self._score[rows].tolist()
        self._world.stats += [("Practice/Timed Out", float(not each)) for each in ended[rows]]
        last = [sensor[rows] for sensor in obs]
        self._restart(rows)
        nobody = np.zeros_like(done)
        records = self._records(
            np.concatenate((rows, self._ids)),
            [np.concatenate(pair) for pair in zip(last, self._task.observe(), strict=True)],
            np.concatenate((reward[rows], np.where(done, 0, reward))),
            np.concatenate((done[rows], nobody)),
            np.concatenate((~ended[rows], nobody)),
        )
        return {self._name: records}

    def expert(self) -> dict[str, ActionTuple]:
        return {self._name: self._task.expert()}

    def _restart(self, rows: np.ndarray) -> None:
        self._age[rows] = 0
        self._score[rows] = 0
        self._task.restart(rows)

    def _records(
        self, ids: np.ndarray, obs: list[np.ndarray], reward: np.ndarray, done: np.ndarray, cut: np.ndarray
    ) -> Records:
        no_group = np.zeros(len(ids), np.int32), np.zeros(len(ids), np.float32)
        return Records(obs, ids, reward.astype(np.float32), done, cut, self._task.forbidden()[ids], *no_group)
