"""Format 1 had no best model, no stop rules and no imported runs."""

from typing import Any


def upgrade(fields: dict[str, Any]) -> None:
    window = {"total": 0.0, "surplus": 0.0, "count": 0, "opened_at": 0, "improved_at": 0, "misses": 0}
    fields["progress"]["judge"] = window | {"recent": [], "lessons": None}
    fields["settings"]["stop"] = None
    for block in (fields["settings"], *fields["settings"]["reward_signals"].values()):
        block["network_settings"]["scrambled_images"] = []
