"""Learns a policy from demonstrations, with no game running."""

import logging
from collections.abc import Mapping
from pathlib import Path

from sparring.base.errors import SparringError
from sparring.base.experience import step_rows
from sparring.collect.env_manager import TeamInfo
from sparring.learning.rewards.expert import as_table, usable_demos
from sparring.networks.devices import torch_threads
from sparring.saving.run_folder import RunFolder
from sparring.settings.run import RunSettings
from sparring.tools.imitation.fit import Fit
from sparring.tools.imitation.student import new_student
from sparring_envs import ActionSpec, BehaviorSpec, Demo

logger = logging.getLogger(__name__)

DEFAULTS = {"hyperparameters": {"batch_size": 128, "buffer_size": 2048}, "network_settings": {"normalize": True}}
"""The settings without --config. They are PPO's, which can go on from a cloned policy without first unlearning it."""


def imitate(path: str, settings: RunSettings, behavior: str | None) -> tuple[Path, Fit]:
    """Fits a new run's actor to the demonstrations at `path`. Returns its model's path, and how well it fits."""
    demos = usable_demos(path, settings.env_settings.raw_image_order)
    names = sorted({demo.behavior for demo in demos.values()})
    if behavior in names:
        demos = {file: demo for file, demo in demos.items() if demo.behavior == behavior}
    elif len(names) > 1:
        raise SparringError(f"The demos in {path} are of the behaviors {names}. Choose one with --behavior.")
    elif behavior:
        logger.warning("The demos are of the behavior %r, and the run calls it %r.", names[0], behavior)
    spec = _spec_of(demos)
    table = as_table(demos, spec, f"the demo {next(iter(demos))}")
    episodes = sum(len(demo.returns) + (not demo.done[-1]) for demo in demos.values())
    logger.info("The demonstrations have %d steps, in %d episodes.", len(step_rows(table)), episodes)
    team = TeamInfo(behavior or names[0], 0, spec, "")
    seed = settings.env_settings.draw_seed()
    with torch_threads(1), RunFolder(settings) as folder, new_student(settings, folder, team, seed) as student:
        outcome = student.learn(table)
        student.save()
    return student.model_path, outcome


def _spec_of(demos: Mapping[Path, Demo]) -> BehaviorSpec:
    """Returns the first demo's spec, with the actions of actuator components, which a demo has but does not declare."""
    first = next(iter(demos.values()))
    branches = first.spec.action_spec.discrete_branches
    count = first.actions.discrete.shape[1]
    alike = [demo.actions.discrete for demo in demos.values() if demo.actions.discrete.shape[1] == count]
    seen = tuple(1 + max(int(each[:, branch].max()) for each in alike) for branch in range(len(branches), count))
    # A mask covers every branch, so it shows how many choices the undeclared ones have together.
    undeclared = max(demo.forbidden.shape[1] for demo in demos.values()) - sum(branches)
    if len(seen) == 1 and undeclared >= seen[0]:
        seen = (undeclared,)
    elif seen and undeclared > sum(seen):
        raise SparringError(
            f"The demos do not declare their last {len(seen)} branches, and use only {sum(seen)} of those branches' "
            f"{undeclared} choices, so their sizes cannot be told. Add a demo that uses the last choice of each."
        )
    elif seen:
        logger.warning("The demos do not declare their last branches, which are taken to have %s choices.", list(seen))
    return first.spec._replace(action_spec=ActionSpec(first.actions.continuous.shape[1], branches + seen))
