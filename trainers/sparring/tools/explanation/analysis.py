"""The figures that explain a policy, from episodes that it has played."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from sparring.base.experience import Table, join_tables, step_rows
from sparring.base.reward_sensors import unseen_sensors
from sparring.collect.env_manager import TeamInfo
from sparring.stats.endings import WON, Outcome
from sparring.tools.playing.interface import Model
from sparring.tools.playing.relabel import relabel
from sparring_envs import ActionSpec, BehaviorSpec

SATURATED = 0.98
# Bounds on a dependence, as shares of the largest that a single value has.
IGNORED = 0.1
DECISIVE = 0.5
_STEPS = 2000
_LONGEST_WITH_MEMORY = 100
_MOST_BYTES = 64 * 2**20


class Sample:
    """Gathers what is needed of the episodes as they end: all actions, the worst episode, and some whole ones."""

    def __init__(self) -> None:
        self.actions: list[Table] = []
        self.episodes: list[Table] = []
        self.worst: Table = {}
        self._lowest_rank = True, np.inf
        self._steps = 0
        self._bytes = 0

    def add(self, episode: Table, outcome: Outcome, team: TeamInfo) -> None:
        table = episode | {"reward": episode["reward"] + episode["group_reward"]}
        self.actions.append({name: column[:-1] for name, column in table.items() if name.endswith("_action")})
        # A win ranks above any other ending, since a flawed reward may pay least for it.
        rank = outcome.ending == WON, outcome.total
        if rank < self._lowest_rank:
            self.worst = table
            self._lowest_rank = rank
        if not self.episodes or (self._steps < 10 * _STEPS and self._bytes < _MOST_BYTES):
            self.episodes.append(table)
            self._steps += outcome.length
            self._bytes += sum(column.nbytes for column in table.values())


def action_use(actions: Table, spec: ActionSpec) -> dict[str, Any]:
    """Returns how each continuous action is spread, and the share of the steps in which each choice was made."""
    continuous = [
        {"mean": float(each.mean()), "std": float(each.std()), "saturated": float((abs(each) > SATURATED).mean())}
        for each in (actions["continuous_action"].T if spec.continuous_size else ())
    ]
    choices = zip(actions["discrete_action"].T if spec.discrete_size else (), spec.discrete_branches, strict=True)
    branches = [(np.bincount(each, minlength=size) / len(each)).tolist() for each, size in choices]
    return {"continuous": continuous, "branches": branches}


def dependence(
    model: Model, episodes: list[Table], spec: BehaviorSpec, random: np.random.Generator
) -> list[dict[str, Any]]:
    """Returns how much the actions depend on each sensor, and on each of its values: its permutation importance.

    An input is shuffled among the steps, and the change of the most likely actions is measured. 1 is the change when
    all inputs are shuffled. A value is a number of a vector, a channel of an image or a feature of an entity list, and
    one that never varies has None.
    """
    table = _some_steps(episodes, bool(model.memory_size), random)
    rows = step_rows(table)
    order = np.arange(len(table["position"]))
    order[rows] = random.permutation(rows)
    usual = relabel(model, table, deterministic=True)

    def change(columns: Table) -> float:
        return _distance(usual, relabel(model, table | columns, deterministic=True), rows)

    shuffled = {name: column[order] for name, column in table.items() if name.startswith("obs_")}
    whole = change(shuffled) or 1.0
    sensors = []
    for index, sensor in enumerate(spec.observation_specs):
        name = f"obs_{index}"
        axis = 2 if len(sensor.shape) == 2 else 1
        values: list[float | None] = []
        for value in range(table[name].shape[axis]):
            place = (slice(None),) * axis + (value,)
            column = table[name].copy()
            column[place] = shuffled[name][place]
            values.append(None if np.array_equal(column, table[name]) else change({name: column}) / whole)
        varies = any(each is not None for each in values)
        total = change({name: shuffled[name]}) / whole if varies else None
        sensors.append({"name": sensor.name, "shape": sensor.shape, "dependence": total, "values": values})
        sensors[-1]["is_for_the_trainer"] = index in unseen_sensors(spec)
    return sensors


def bounds(sensors: Sequence[Mapping[str, Any]]) -> tuple[float, float]:
    """Returns the dependence below which an input is ignored, and that from which it is decisive.

    They are relative, since each of many values that all matter has only a small share.
    """
    largest = max((share or 0 for sensor in sensors for share in sensor["values"]), default=0) or 1e-6
    return IGNORED * largest, DECISIVE * largest


def _some_steps(episodes: list[Table], recurrent: bool, random: np.random.Generator) -> Table:
    """Returns about `_STEPS` steps. A policy with memory needs episodes from their start, and others any steps."""
    if recurrent:
        starts = [{name: column[: _LONGEST_WITH_MEMORY + 1] for name, column in each.items()} for each in episodes]
        starts = [each | {"remaining": each["position"][::-1]} for each in starts]
        lengths = [len(each["position"]) for each in starts]
        count = np.cumsum(lengths).searchsorted(_STEPS) + 1
        return join_tables(starts[:count])
    table = join_tables(episodes)
    rows = random.permutation(step_rows(table))[:_STEPS]
    return {name: column[rows] for name, column in table.items()}


def _distance(one: Table, other: Table, rows: np.ndarray) -> float:
    """Returns the mean squared change of the actions. A different choice counts as a change of 1."""
    gaps = {name: one[name][rows] - other[name][rows] for name in one}
    changes = [np.square(gap) if name == "continuous_action" else gap != 0 for name, gap in gaps.items()]
    return float(np.hstack(changes).mean())
