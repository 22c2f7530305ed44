"""Builds a behavior when the game first shows it, and gives it the weights that it starts from."""

import logging
import textwrap
from collections.abc import Callable
from typing import Any

import attrs
import torch

from sparring.collect.env_manager import TeamInfo
from sparring.errors import SparringError, did_you_mean
from sparring.saving.checkpoint import MLAgentsCheckpoint
from sparring.saving.run_folder import RunFolder
from sparring.settings.behavior import BehaviorSettings, RewardSettings
from sparring.settings.load import to_yaml
from sparring.settings.run import RunSettings
from sparring.training import moving_in
from sparring.training.archive import Archive
from sparring.training.trainer import Trainer
from sparring_envs.specs import describe_spec

logger = logging.getLogger(__name__)


def admit(
    team: TeamInfo,
    run: RunSettings,
    folder: RunFolder,
    seed: int,
    device: torch.device,
    shared: Callable[[], dict[str, Any]],
) -> tuple[Trainer, Archive]:
    """`shared` gives the state that the run's behaviors share."""
    name, settings, start = team.behavior, _settings(team, run), run.checkpoint_settings
    hint = did_you_mean(name, folder.resumed)
    own = folder.resumed.pop(name, None)
    checkpoint, resuming = own or folder.initial_checkpoint(name, settings.init_path), bool(own) and not start.inference
    if checkpoint:
        settings = moving_in.keep_image_order(settings, team, checkpoint)
    try:
        behavior = Trainer(team, settings, run, seed, device)
        archive = Archive(behavior, folder.behavior(name), start.export_engine, shared)
    except SparringError as error:
        raise SparringError(f"Behavior {name!r}: {error}") from error.__cause__
    if isinstance(checkpoint, MLAgentsCheckpoint):
        checkpoint = moving_in.convert(checkpoint, behavior, resuming)
    if checkpoint and resuming:
        archive.resume(checkpoint)
    elif checkpoint:
        fresh = archive.initialize(checkpoint)
        note = f" These do not fit, and start fresh: {', '.join(fresh)}." if fresh and not start.inference else ""
        logger.info("Behavior %r starts from the weights of step %d.%s", name, checkpoint.step, note)
    elif start.inference:
        raise SparringError(f"--inference has no weights for behavior {name!r}.{hint} Train it first.")
    elif start.resume:
        logger.warning("Behavior %r has no checkpoint, so it starts from random weights.%s", name, hint)
    return behavior, archive


def _settings(team: TeamInfo, run: RunSettings) -> BehaviorSettings:
    settings = run.for_behavior(team.behavior)
    logger.info("Connected new behavior %r, with %s.", team.behavior, describe_spec(team.spec))
    if run.checkpoint_settings.inference:
        return attrs.evolve(settings, reward_signals={"extrinsic": RewardSettings()}, behavioral_cloning=None)
    logger.info("Its settings are:\n%s", textwrap.indent(to_yaml(settings).rstrip(), "    "))
    return settings
