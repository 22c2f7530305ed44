"""Weights that were trained on wrongly decoded images go on seeing them so, in their exported models too."""

import copy
import logging
from contextlib import suppress
from typing import Any

import attrs

from sparring.base.errors import SparringError
from sparring.base.files import write_atomically
from sparring.networks.transfer.change import GameChange
from sparring.saving.behavior_folder import BehaviorFolder, own_checkpoint
from sparring.saving.checkpoint import AnyCheckpoint, Checkpoint
from sparring.saving.migrations.format_3 import DIMMING_IS_ASSUMED
from sparring.settings.behavior import BehaviorSettings
from sparring_envs.specs import is_one_tag_grid
from sparring_envs.wire.decode import Misread

logger = logging.getLogger(__name__)


def keep_misread_images(
    settings: BehaviorSettings, start: AnyCheckpoint, of_game: Misread, package: str, change: GameChange | None
) -> BehaviorSettings:
    """Returns the settings with the `scrambled_images` and `dimmed_images` of the weights that a run starts from."""
    misread = _of_checkpoint(start, of_game, change) if isinstance(start, Checkpoint) else of_game
    if misread.scrambled and not isinstance(start, Checkpoint):
        logger.warning(
            "Behavior %r was trained on scrambled images: package %s sends uncompressed sensors %s in another order "
            "than it declares, and ML-Agents did not correct that. The policy keeps seeing them so, in its exported "
            "model too. A new run sees true images, and will probably learn better.",
            *(start.behavior, package, list(misread.scrambled)),
        )
    if misread.dimmed:
        message = "Behavior %r was trained on a third of the value of the grids %s, and keeps seeing them so."
        logger.info(message, start.behavior, list(misread.dimmed))
    keys: dict[str, Any] = {"scrambled_images": misread.scrambled, "dimmed_images": misread.dimmed}
    if not any(keys[key] or getattr(settings.network_settings, key) for key in keys):
        return settings
    signals = {
        name: attrs.evolve(each, network_settings=attrs.evolve(each.network_settings, **keys))
        for name, each in settings.reward_signals.items()
    }
    network = attrs.evolve(settings.network_settings, **keys)
    return attrs.evolve(settings, network_settings=network, reward_signals=signals)


def _of_checkpoint(start: Checkpoint, of_game: Misread, change: GameChange | None) -> Misread:
    """Returns a checkpoint's misread sensors, by their numbers in the game as it is now."""
    network = start.settings["network_settings"]
    sensors = (change.new if change else start.spec).observation_specs
    sources = [match.source for match in change.sensors] if change else range(len(sensors))
    scrambled = [index for index, source in enumerate(sources) if source in network["scrambled_images"]]
    dimmed = [index for index, source in enumerate(sources) if source in _dimmed_in(start)]
    if start.progress.get(DIMMING_IS_ASSUMED):
        dimmed = [index for index in dimmed if index in of_game.dimmed or not is_one_tag_grid(sensors[index])]
    return Misread(tuple(scrambled), tuple(dimmed))


def correct_dimming(folder: BehaviorFolder, resumed: Checkpoint, dimmed: tuple[int, ...]) -> None:
    """Rewrites a resumed behavior's other checkpoints, if the game has shown that their migration assumed wrongly."""
    if not resumed.progress.get(DIMMING_IS_ASSUMED) or dimmed == tuple(_dimmed_in(resumed)):
        return
    for path in (*folder.path.glob("*.pt"), *folder.snapshot_paths()):
        with suppress(SparringError):  # It is damaged, or ML-Agents'.
            write_atomically(path, with_dimming(own_checkpoint(path), dimmed).to_bytes())


def with_dimming(checkpoint: Checkpoint, dimmed: tuple[int, ...]) -> Checkpoint:
    """Returns a checkpoint whose `dimmed_images` are known to be these."""
    settings = copy.deepcopy(checkpoint.settings)
    for block in (settings, *settings["reward_signals"].values()):
        block["network_settings"]["dimmed_images"] = list(dimmed)
    progress = {key: each for key, each in checkpoint.progress.items() if key != DIMMING_IS_ASSUMED}
    return attrs.evolve(checkpoint, settings=settings, progress=progress)


def as_the_game_shows(checkpoint: Checkpoint, of_game: Misread) -> Checkpoint:
    """Returns the checkpoint, with what its migration assumed of its grids replaced by how its game sends them."""
    if not checkpoint.progress.get(DIMMING_IS_ASSUMED):
        return checkpoint
    return with_dimming(checkpoint, _of_checkpoint(checkpoint, of_game, None).dimmed)


def assumed_dimming_warning(checkpoint: Checkpoint) -> str | None:
    """Returns a warning for a checkpoint of release 0.3.0 or before that does not say how its grid was sent."""
    if not checkpoint.progress.get(DIMMING_IS_ASSUMED):
        return None
    return (
        f"The grid sensor of {checkpoint.behavior!r} is taken to have had the Compression Type PNG. If it had None, "
        "this model is wrong: run `learn --resume` for a moment, and export again."
    )


def _dimmed_in(checkpoint: Checkpoint) -> list[int]:
    return checkpoint.settings["network_settings"]["dimmed_images"]
