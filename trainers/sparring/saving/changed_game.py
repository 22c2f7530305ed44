"""A checkpoint, turned into one for a game that has changed since."""

from collections.abc import Mapping
from typing import Any

import attrs

from sparring.networks.transfer.change import GameChange
from sparring.networks.transfer.weights import Transfer
from sparring.saving.checkpoint import Checkpoint
from sparring.saving.restore import require_same_network
from sparring.settings.algorithms import algorithm_of
from sparring.settings.load import load_network_settings

_BY_SENSOR = (
    "encoders",
    "scrambled_images",
    "dimmed_images",
    "vis_encode_type",
    "entity_encode_type",
    "goal_conditioning_type",
)
"""The network's settings that a new sensor may call for."""


def for_changed_game(old: Checkpoint, fresh: Checkpoint, change: GameChange) -> Checkpoint:
    """Returns `old` with the shapes of `fresh`, which is an untrained trainer's for the game as it is now."""
    require_same_network(old, fresh)
    before, now = _networks(old.settings), _networks(fresh.settings)
    networks = {part: (before[part], now[part]) for part in before.keys() & now.keys()}
    means = old.progress.get("learner", {}).get("means", {}).get("by_column", {})
    trainer = fresh.settings["trainer_type"]
    # Another algorithm's critic may have the same name, but it is not laid out alike.
    rearrange = getattr(algorithm_of(trainer), "rearrange", None) if trainer == old.settings["trainer_type"] else None
    untrained = {key: each.cpu() for key, each in fresh.learned.items()}
    learned = Transfer(old.learned, untrained, change, networks, means).run(rearrange)
    by_sensor = {key: fresh.settings["network_settings"][key] for key in _BY_SENSOR}
    settings = old.settings | {"network_settings": old.settings["network_settings"] | by_sensor}
    return attrs.evolve(old, spec=fresh.spec, learned=learned, settings=settings, package_version=fresh.package_version)


def _networks(settings: Mapping[str, Any]) -> dict[str, Any]:
    blocks = {"actor": settings, **settings["reward_signals"]}
    return {part: load_network_settings(block["network_settings"]) for part, block in blocks.items()}
