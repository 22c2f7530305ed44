"""What a behavior starts from: its final settings, and its own weights or another run's, perhaps of a changed game."""

import logging
import textwrap
from collections.abc import Sequence
from typing import Any, NamedTuple

import attrs

from sparring.base.errors import SparringError
from sparring.base.stored_run import CONFIGURATION
from sparring.base.terminal import silenced
from sparring.collect.env_manager import TeamInfo
from sparring.networks.manner import MIXED, PLAIN, Manner
from sparring.networks.transfer.change import GameChange, describe_change, find_change
from sparring.onnx.unity.engines import choose_engine
from sparring.onnx.unity.model import manner_for
from sparring.saving.changed_game import for_changed_game
from sparring.saving.checkpoint import AnyCheckpoint, Checkpoint, MLAgentsCheckpoint
from sparring.saving.migrations.histogram import without_histogram
from sparring.saving.misread_images import keep_misread_images, with_dimming
from sparring.saving.mlagents.convert import convert
from sparring.saving.mlagents.folder import original_folder
from sparring.saving.sources import Sources
from sparring.settings.behavior import AutoSettings, BehaviorSettings
from sparring.settings.load import describe_changes, load_settings
from sparring.settings.run import Engine
from sparring.settings.structure import to_plain
from sparring.settings.transfer import TransferSettings
from sparring.settings.trust import refuse_foreign
from sparring.training.auto import choose, chosen_before, with_network_settled, without_idle_encoders
from sparring_envs import BehaviorSpec
from sparring_envs.specs import describe_spec, same_shapes

logger = logging.getLogger(__name__)


class StartingPoint(NamedTuple):
    """Holds a new behavior's settings, with the choices of `auto` made, and the weights that it starts from."""

    settings: BehaviorSettings
    description: str
    checkpoint: AnyCheckpoint | None
    is_own: bool
    """The checkpoint is this run's."""
    snapshots: Sequence[Checkpoint]
    awaits_rivals: bool
    """`auto` may begin self-play, if the teams turn out to compete."""
    plays_off: bool
    """It may give some of its episodes to play-offs."""
    manner: Manner
    """Of its models, until it has found a better. A plain one stays so."""


def starting_point(
    team: TeamInfo, settings: BehaviorSettings, sources: Sources, has_lessons: bool, engine: Engine
) -> StartingPoint:
    """Finds what the behavior of a team that a game has just shown starts from."""
    name = team.behavior
    own = sources.resumed.pop(name, None)
    checkpoint = own or sources.initial_checkpoint(name, settings.init_path, team.shown)
    if isinstance(checkpoint, Checkpoint):
        checkpoint = without_histogram(checkpoint)
    saved = _settings_of(checkpoint) if checkpoint else None
    logger.info("Connected new behavior %r, with %s.", name, describe_spec(team.spec))
    heading = "Its trainer, and the settings that are not the defaults:"
    # A run's own configuration.yaml names the trainer that `auto` chose, so its checkpoint has the last word.
    may_begin_self_play, is_auto = bool(own), isinstance(settings, AutoSettings)
    if isinstance(settings, AutoSettings):
        auto = settings
        if saved and own:
            settings, reason = chosen_before(auto, team.spec, saved, has_lessons)
        else:
            start = (
                without_idle_encoders(saved, checkpoint.spec) if saved and isinstance(checkpoint, Checkpoint) else saved
            )
            settings, reason = choose(auto, team.spec, team.grouped, has_lessons, start, team.has_only_grids)
        refuse_foreign(settings)  # The checkpoint may have given it encoders.
        may_begin_self_play = "self_play" not in auto.written
        heading = f"auto chose {settings.trainer_type}, because {reason}. Beyond that trainer's defaults, it has:"
    engine = choose_engine(engine, team.package_version)
    settings = with_network_settled(settings, team.spec, saved, engine)
    description = f"{heading}\n{textwrap.indent(describe_changes(settings), '    ')}"
    snapshots: Sequence[Checkpoint] = []
    if checkpoint:
        if isinstance(checkpoint, Checkpoint) and not own and not settings.init_path:
            snapshots = sources.initial_snapshots(checkpoint)
        checkpoint = attrs.evolve(checkpoint, behavior=name)  # It may be another behavior's.
        change = _change(checkpoint, team.spec, settings) if isinstance(checkpoint, Checkpoint) and not own else None
        settings = keep_misread_images(settings, checkpoint, team.misread, team.package_version, change)
    awaits_rivals = may_begin_self_play and not settings.self_play
    plays_off = is_auto or settings.trainer_type == "dac"
    manner = own.manner if isinstance(own, Checkpoint) else PLAIN
    if is_auto and (manner == PLAIN or settings.self_play):
        manner = MIXED
    manner = manner_for(engine, manner)
    return StartingPoint(settings, description, checkpoint, bool(own), snapshots, awaits_rivals, plays_off, manner)


def _settings_of(checkpoint: AnyCheckpoint) -> dict[str, Any] | None:
    """Returns the settings that weights were trained with. ML-Agents keeps those in its run's folder."""
    if isinstance(checkpoint, Checkpoint):
        return checkpoint.settings
    path = original_folder(checkpoint.path.absolute().parents[1]) / CONFIGURATION
    with silenced():  # Its obsolete keys are not the user's to mend now.
        block = load_settings(path).find_behavior(checkpoint.behavior) if path.is_file() else None
    return to_plain(block) if block and not isinstance(block, AutoSettings) else None


def imported(checkpoint: AnyCheckpoint, untrained: Checkpoint, resuming: bool) -> Checkpoint:
    """Converts a checkpoint of ML-Agents to the layout of an `untrained` one. Sparring's is returned as it is."""
    if not isinstance(checkpoint, MLAgentsCheckpoint):
        return checkpoint
    converted, lacking = convert(checkpoint, untrained, resuming)
    note = f" These start fresh, as its checkpoints lack them: {', '.join(lacking)}." if lacking else ""
    logger.info("Behavior %r is imported from ML-Agents.%s", untrained.behavior, note)
    return converted


def fitted_to_game(start: StartingPoint, untrained: Checkpoint) -> list[Checkpoint]:
    """Returns the starting checkpoint and then its snapshots, rearranged if the game has changed since."""
    assert start.checkpoint
    checkpoint = imported(start.checkpoint, untrained, resuming=False)
    change = _change(checkpoint, untrained.spec, start.settings)
    if not change.unchanged or change.renamed:
        table = textwrap.indent(describe_change(change), "    ")
        logger.info("Its game has changed. If this is not how, see `sparring docs changing`:\n%s", table)
    if change.unchanged:
        dimmed = start.settings.network_settings.dimmed_images
        return [checkpoint, *(with_dimming(each, dimmed) for each in start.snapshots)]
    snapshots = [attrs.evolve(each, progress=checkpoint.progress) for each in start.snapshots]
    return [for_changed_game(each, untrained.copy(), change) for each in (checkpoint, *snapshots)]


def require_same_shapes(spec: BehaviorSpec, team: TeamInfo) -> None:
    """Refuses a further team of a behavior whose agents differ from those that it began with."""
    if not same_shapes(spec, team.spec):
        raise SparringError(
            f"Behavior {team.behavior!r} has {describe_spec(spec)}, but its team {team.number} now has "
            f"{describe_spec(team.spec)}. Agents that differ need different Behavior Names."
        )


def _change(checkpoint: Checkpoint, spec: BehaviorSpec, settings: BehaviorSettings) -> GameChange:
    """Works out how the game has changed since a checkpoint was written."""
    # A YAML file may still describe the change before the last, which these weights have been through already.
    stale = checkpoint.spec == spec and checkpoint.settings.get("transfer") == to_plain(settings.transfer)
    written = None if stale else _without_done_reorderings(settings.transfer, checkpoint.settings.get("transfer"))
    try:
        return find_change(checkpoint.spec, spec, written, checkpoint.settings["network_settings"])
    except SparringError as error:
        raise SparringError(f"Behavior {checkpoint.behavior!r} has changed. {error}") from None


def _without_done_reorderings(written: TransferSettings | None, done: Any) -> TransferSettings | None:
    """Leaves out each change of the rays' order that the weights have been through. No size would show that."""
    if not written or not done:
        return written
    sensors = dict(written.sensors)
    for key, change in written.sensors.items():
        if change.alternating and done["sensors"].get(key, {}).get("alternating") == list(change.alternating):
            sensors[key] = attrs.evolve(change, alternating=(change.alternating[1],) * 2)
    return attrs.evolve(written, sensors=sensors)
