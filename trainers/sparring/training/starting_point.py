"""Gives a new trainer the weights that it starts from: its own run's, or another's, perhaps of a changed game."""

import logging
import textwrap
from collections.abc import Sequence

import attrs

from sparring.base.errors import SparringError
from sparring.saving.changed_game import for_changed_game
from sparring.saving.checkpoint import AnyCheckpoint, Checkpoint, MLAgentsCheckpoint
from sparring.saving.mlagents.convert import convert
from sparring.saving.transfer.change import GameChange, describe_change, find_change
from sparring.settings.behavior import BehaviorSettings
from sparring.settings.structure import to_plain
from sparring.training.trainer import Trainer
from sparring_envs import BehaviorSpec

logger = logging.getLogger(__name__)


def change_since(checkpoint: Checkpoint, spec: BehaviorSpec, settings: BehaviorSettings) -> GameChange:
    """Works out how the game has changed since a checkpoint was written."""
    # A YAML file may still describe the change before the last, which these weights have been through already.
    stale = checkpoint.spec == spec and checkpoint.settings.get("transfer") == to_plain(settings.transfer)
    try:
        return find_change(
            checkpoint.spec, spec, None if stale else settings.transfer, checkpoint.settings["network_settings"]
        )
    except SparringError as error:
        raise SparringError(f"Behavior {checkpoint.behavior!r} has changed. {error}") from None


def resume(trainer: Trainer, checkpoint: AnyCheckpoint) -> None:
    """Lets a trainer go on from its run's own checkpoint."""
    trainer.restore(_imported(trainer, checkpoint, resuming=True))
    logger.info("Resuming %r from step %d.", trainer.name, trainer.step)


def initialize(trainer: Trainer, start: AnyCheckpoint, snapshots: Sequence[Checkpoint]) -> None:
    """Gives a trainer another run's networks and snapshots, rearranged if the game has changed."""
    checkpoint = _imported(trainer, start, resuming=False)
    change = change_since(checkpoint, trainer.spec, trainer.settings)
    if not change.unchanged:
        untrained = trainer.checkpoint().copy()
        snapshots = [attrs.evolve(each, progress=checkpoint.progress) for each in snapshots]
        checkpoint, *snapshots = (for_changed_game(each, untrained, change) for each in (checkpoint, *snapshots))
    fresh = trainer.initialize_from(checkpoint, snapshots)
    note = f" These do not fit, and start fresh: {', '.join(fresh)}." if fresh and trainer.learning else ""
    logger.info("Behavior %r starts from the weights of step %d.%s", trainer.name, checkpoint.step, note)
    if not change.unchanged or change.renamed:
        table = textwrap.indent(describe_change(change), "    ")
        logger.info("Its game has changed. If this is not how, see `sparring docs changing`:\n%s", table)


def _imported(trainer: Trainer, checkpoint: AnyCheckpoint, resuming: bool) -> Checkpoint:
    if not isinstance(checkpoint, MLAgentsCheckpoint):
        return checkpoint
    converted, lacking = convert(checkpoint, trainer.checkpoint(), resuming)
    note = f" These start fresh, as its checkpoints lack them: {', '.join(lacking)}." if lacking else ""
    if trainer.learning:
        logger.info("Behavior %r is imported from ML-Agents.%s", trainer.name, note)
    return converted
