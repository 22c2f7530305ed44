"""Brings stored checkpoints up to today's format.

Each module's `upgrade` turns the fields of its format into those of the next, in place. What needs more than
the checkpoint comes later: `misread_images.py` needs the game, and `League.load_snapshots` the file of opponents.
"""

from typing import Any

from sparring.saving.migrations import format_1, format_2, format_3, format_4

_UPGRADES = format_1.upgrade, format_2.upgrade, format_3.upgrade, format_4.upgrade
FORMAT_VERSION = len(_UPGRADES) + 1


def migrate(fields: dict[str, Any], version: int) -> None:
    for upgrade in _UPGRADES[version - 1 :]:
        upgrade(fields)
