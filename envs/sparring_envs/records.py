"""Agent records as columns, in the order in which the game sent them."""

from collections.abc import Sequence
from itertools import starmap
from typing import NamedTuple

import numpy as np

from sparring_envs.specs import ActionSpec, ActionTuple, BehaviorSpec, describe_sensor
from sparring_envs.steps import DecisionSteps, TerminalSteps


class Records(NamedTuple):
    """Holds one behavior's agent records as columns, one record per row.

    Rows that are not `done` wait for an action.
    """

    obs: list[np.ndarray]
    """Per sensor (rows, *shape): float32, or uint8 for pixels that are whole 255ths."""
    agent_id: np.ndarray
    reward: np.ndarray
    done: np.ndarray
    interrupted: np.ndarray
    forbidden: np.ndarray
    """(rows, sum of branch sizes), True where an action is masked."""
    group_id: np.ndarray
    group_reward: np.ndarray

    def select(self, rows: np.ndarray) -> "Records":
        return Records([sensor[rows] for sensor in self.obs], *(column[rows] for column in self[1:]))


def join_records(parts: Sequence[Records]) -> Records:
    if len(parts) == 1:
        return parts[0]
    obs, *columns = zip(*parts, strict=True)
    sensors = [join_observations(sensor) for sensor in zip(*obs, strict=True)]
    return Records(sensors, *(np.concatenate(column) for column in columns))


def as_float(obs: np.ndarray) -> np.ndarray:
    """Returns the observation as the game means it: 8-bit pixels become floats in [0, 1]."""
    return np.divide(obs, 255, dtype=np.float32) if obs.dtype == np.uint8 else obs


def join_observations(parts: Sequence[np.ndarray]) -> np.ndarray:
    """Joins batches of one sensor, staying 8-bit only if all of them are."""
    if len({part.dtype for part in parts}) > 1:
        parts = [as_float(part) for part in parts]
    return np.concatenate(parts)


def find_non_finite(records: Records, spec: BehaviorSpec) -> tuple[np.ndarray, str] | None:
    """Returns which rows hold a NaN or an infinity, and a description of the first; None if none does."""
    columns = (records.reward, records.group_reward, *records.obs)
    faulty = [index for index, each in enumerate(columns) if each.dtype != np.uint8 and not np.isfinite(each).all()]
    if not faulty:
        return None
    rows = [~np.isfinite(columns[index]).reshape(len(records.done), -1).all(axis=1) for index in faulty]
    places = ["its reward", "its group reward", *starmap(describe_sensor, enumerate(spec.observation_specs))]
    agent = records.agent_id[rows[0]][0]
    return np.any(rows, axis=0), f"agent {agent} sent NaN or infinity in {places[faulty[0]]}"


def split_records(records: Records, spec: BehaviorSpec) -> tuple[DecisionSteps, TerminalSteps]:
    """Splits records into the decision steps and terminal steps of the ML-Agents API."""
    asking, ended = records.select(~records.done), records.select(records.done)
    branches = spec.action_spec.discrete_branches
    mask = None
    if branches and len(asking.agent_id):
        mask = np.split(asking.forbidden, np.cumsum(branches)[:-1], axis=1)
    asking_obs = [as_float(sensor) for sensor in asking.obs]
    ended_obs = [as_float(sensor) for sensor in ended.obs]
    return (
        DecisionSteps(asking_obs, asking.reward, asking.agent_id, mask, asking.group_id, asking.group_reward),
        TerminalSteps(ended_obs, ended.reward, ended.interrupted, ended.agent_id, ended.group_id, ended.group_reward),
    )


def random_actions(random: np.random.Generator, spec: ActionSpec, forbidden: np.ndarray) -> ActionTuple:
    """Samples an action for each row of the mask `forbidden`, uniformly over what it allows."""
    scores = np.split(random.random(forbidden.shape) - forbidden, np.cumsum(spec.discrete_branches), axis=1)
    choices = [branch.argmax(axis=1) for branch in scores[:-1]]
    continuous = random.uniform(-1, 1, (len(forbidden), spec.continuous_size))
    return ActionTuple(continuous, np.column_stack(choices) if choices else None)
