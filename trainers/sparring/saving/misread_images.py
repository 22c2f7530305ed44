"""Weights that were trained on wrongly decoded images go on seeing them so, in their exported models too."""

import logging

import attrs

from sparring.networks.transfer.change import GameChange
from sparring.saving.checkpoint import AnyCheckpoint, Checkpoint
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
    if not any(misread) and not settings.network_settings.dimmed_images:
        return settings
    keys = {"scrambled_images": misread.scrambled, "dimmed_images": misread.dimmed}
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
    dimmed = [index for index, source in enumerate(sources) if source in network["dimmed_images"]]
    # An old checkpoint does not say how a grid was sent, and its migration has assumed Unity's default, PNG.
    dimmed = [index for index in dimmed if index in of_game.dimmed or not is_one_tag_grid(sensors[index])]
    return Misread(tuple(scrambled), tuple(dimmed))
