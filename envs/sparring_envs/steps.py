"""What agents reported in one exchange, split into those that want an action and those that ended."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, TypeVar

import numpy as np

from sparring_envs.specs import BehaviorSpec


class DecisionStep(NamedTuple):
    """Holds the step of one agent that is waiting for an action."""

    obs: list[np.ndarray]
    reward: float
    agent_id: int
    action_mask: list[np.ndarray] | None
    group_id: int
    group_reward: float


class TerminalStep(NamedTuple):
    """Holds the last step of one agent's episode."""

    obs: list[np.ndarray]
    reward: float
    interrupted: bool
    agent_id: int
    group_id: int
    group_reward: float


Step = TypeVar("Step")


class _ByAgentId(Mapping[int, Step]):
    """Serves as the base class of a batch of steps that is indexed by agent id."""

    agent_id: np.ndarray

    @cached_property
    def agent_id_to_index(self) -> dict[int, int]:
        return {int(agent): row for row, agent in enumerate(self.agent_id)}

    def __len__(self) -> int:
        return len(self.agent_id)

    def __iter__(self) -> Iterator[int]:
        return iter(self.agent_id)

    def _row(self, agent_id: int) -> int:
        if agent_id not in self.agent_id_to_index:
            raise KeyError(f"agent_id {agent_id} is not in these {type(self).__name__}")
        return self.agent_id_to_index[agent_id]


@dataclass(eq=False, repr=False)
class DecisionSteps(_ByAgentId[DecisionStep]):
    """Holds the steps of agents waiting for an action, one per row. Indexing is by agent id, not by row.

    `action_mask` has one (agents, branch size) array per branch, in which True means forbidden.
    """

    obs: list[np.ndarray]
    reward: np.ndarray
    agent_id: np.ndarray
    action_mask: list[np.ndarray] | None
    group_id: np.ndarray
    group_reward: np.ndarray

    def __getitem__(self, agent_id: int) -> DecisionStep:
        row = self._row(agent_id)
        obs = [sensor[row] for sensor in self.obs]
        mask = None if self.action_mask is None else [branch[row] for branch in self.action_mask]
        return DecisionStep(obs, self.reward[row], agent_id, mask, self.group_id[row], self.group_reward[row])

    @staticmethod
    def empty(spec: BehaviorSpec) -> "DecisionSteps":
        floats, ints = np.zeros(0, np.float32), np.zeros(0, np.int32)
        return DecisionSteps(_no_observations(spec), floats, ints, None, ints, floats)


@dataclass(eq=False, repr=False)
class TerminalSteps(_ByAgentId[TerminalStep]):
    """Holds the last steps of agents whose episode ended.

    `interrupted` tells truncation by a time limit from a true ending.
    """

    obs: list[np.ndarray]
    reward: np.ndarray
    interrupted: np.ndarray
    agent_id: np.ndarray
    group_id: np.ndarray
    group_reward: np.ndarray

    def __getitem__(self, agent_id: int) -> TerminalStep:
        row = self._row(agent_id)
        obs = [sensor[row] for sensor in self.obs]
        return TerminalStep(
            obs, self.reward[row], self.interrupted[row], agent_id, self.group_id[row], self.group_reward[row]
        )

    @staticmethod
    def empty(spec: BehaviorSpec) -> "TerminalSteps":
        floats, ints = np.zeros(0, np.float32), np.zeros(0, np.int32)
        return TerminalSteps(_no_observations(spec), floats, np.zeros(0, bool), ints, ints, floats)


def _no_observations(spec: BehaviorSpec) -> list[np.ndarray]:
    return [np.zeros((0, *sensor.shape), np.float32) for sensor in spec.observation_specs]
