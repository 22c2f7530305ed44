"""Demonstration files as a table of experience."""

import logging
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from sparring.base.errors import SparringError
from sparring.base.experience import Table, join_tables
from sparring_envs import BehaviorSpec, Demo
from sparring_envs.demos import read_demos
from sparring_envs.specs import describe_spec
from sparring_envs.wire.package import ImageOrder

logger = logging.getLogger(__name__)


def load_expert(path: str, spec: BehaviorSpec, image_order: ImageOrder) -> Table:
    """Reads the demonstrations at `path` into one table.

    It has the columns of observations and actions, `allowed`, `reward`, `group_reward`, `done`, `position` and
    `remaining`. `image_order` is the game's. An earlier package may have recorded a demo, so its own pixels come first.
    """
    return as_table(usable_demos(path, "auto", image_order), spec, "the game")


def usable_demos(path: str, image_order: ImageOrder, fallback_order: ImageOrder = "auto") -> dict[Path, Demo]:
    """Reads the demonstrations at `path`, and warns of those that cannot be read."""
    demos, problems = read_demos(path, image_order, fallback_order=fallback_order)
    for problem in problems:
        logger.warning("%s It is left out.", problem)
    return demos


def as_table(demos: Mapping[Path, Demo], spec: BehaviorSpec, owner: str) -> Table:
    """Joins demonstrations that must all have `spec`. A message names `owner` as what has that spec."""
    for file, demo in demos.items():
        _require_fit(file, demo, spec, owner)
    return join_tables([_one_table(file, demo, spec) for file, demo in demos.items()])


def _one_table(file: Path, demo: Demo, spec: BehaviorSpec) -> Table:
    rows = np.arange(len(demo.done))
    is_step = demo.is_step
    if demo.cut_short:
        logger.warning("The recording %s was cut short. Its %d whole steps are used.", file, is_step.sum())
    # Old recordings have sensors of size 0 that today's games lack, and the other way round.
    sensors = (obs for obs in demo.obs if obs.size)
    table = {
        f"obs_{index}": next(sensors) if all(sensor.shape) else np.zeros((len(rows), *sensor.shape), np.float32)
        for index, sensor in enumerate(spec.observation_specs)
    }
    if spec.action_spec.continuous_size:
        table["continuous_action"] = demo.actions.continuous
    if branches := spec.action_spec.discrete_branches:
        choices = demo.actions.discrete * is_step[:, None]
        if (outside := (choices < 0) | (choices >= branches)).any():
            raise SparringError(
                f"The demo {file} has the discrete action {choices[outside][0]}, outside the branches "
                f"{list(branches)}. Record it again with a Heuristic that stays inside them."
            )
        table["discrete_action"] = choices.astype(np.int64)
        table["allowed"] = _allowed(demo, table["discrete_action"], branches)
    for name, rewards in (("reward", demo.reward), ("group_reward", demo.group_reward)):
        table[name] = np.append(rewards[1:], 0).astype(np.float32) * is_step
    if not all(np.isfinite(column).all() for column in table.values()):
        raise SparringError(f"The demo {file} holds NaN or infinity. Fix the game, and record it again.")
    ends = np.flatnonzero(~is_step)
    episode = ends.searchsorted(rows)
    table["position"] = rows - np.append(0, ends + 1)[episode]
    table["remaining"] = ends[episode] - rows
    table["done"] = np.append((demo.done & ~demo.interrupted)[1:], False)
    return table


def _allowed(demo: Demo, choices: np.ndarray, branches: tuple[int, ...]) -> np.ndarray:
    """Returns the action mask (rows, all choices).

    Unity does not hold a Heuristic to the mask, so what the expert chose counts as allowed. An episode's last record
    has no mask, and the one before it is the best guess.
    """
    allowed = ~demo.forbidden if demo.forbidden.size else np.ones((len(choices), sum(branches)), bool)
    steps = np.flatnonzero(demo.is_step)
    ends = steps[demo.done[steps + 1]] + 1
    allowed[steps[:, None], choices[steps] + np.cumsum((0, *branches[:-1]))] = True
    allowed[ends] = allowed[ends - 1]
    return allowed


def _require_fit(file: Path, demo: Demo, spec: BehaviorSpec, owner: str) -> None:
    recorded, wanted = ([each.shape for each in one.observation_specs if all(each.shape)] for one in (demo.spec, spec))
    widths = demo.actions.continuous.shape[1], demo.actions.discrete.shape[1]
    # A demo declares only the agent's own branches, which come before those of its actuator components.
    declared = demo.spec.action_spec.discrete_branches
    size, branches = spec.action_spec
    same_branches = declared == branches or len(declared) < len(branches)
    if recorded != wanted or widths != (size, len(branches)) or not same_branches:
        raise SparringError(
            f"The demo {file} has {describe_spec(demo.spec)}, but {owner} has {describe_spec(spec)}. "
            "Record it again with the agent as it is now."
        )
    if branches and demo.forbidden.shape[1] not in (0, sum(branches)):
        raise SparringError(
            f"The demo {file} has masks of {demo.forbidden.shape[1]} choices, but {owner} has the branches "
            f"{list(branches)}. Record it again with the agent as it is now."
        )
