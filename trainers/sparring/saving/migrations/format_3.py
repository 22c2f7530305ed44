"""Format 3 had no traces, and kept the latest returns but not the progress.

It saw a grid with one tag at a third of its value if the grid came as PNG. The checkpoint does not say so, but PNG is
the default, and only a square grid can be sent that way. `misread_images.py` corrects that once it has seen the game.
"""

from typing import Any

import numpy as np

from sparring_envs.specs import is_one_tag_grid

DIMMING_IS_ASSUMED = "dimming_is_assumed"
"""A key of `progress`: this migration has set `dimmed_images`, and no game has confirmed it yet."""


def upgrade(fields: dict[str, Any]) -> None:
    sensors = enumerate(fields["spec"].observation_specs)
    dimmed = [index for index, each in sensors if is_one_tag_grid(each) and each.shape[1] == each.shape[2]]
    for block in (fields["settings"], *fields["settings"]["reward_signals"].values()):
        block["network_settings"] |= {"traces": False, "normalize_sparse": False, "dimmed_images": dimmed}
    if dimmed and fields["progress"]:
        fields["progress"][DIMMING_IS_ASSUMED] = True
    if fields["shared"]:
        fields["shared"]["rating_matches"] = {"first_results": {}, "stakes": 0.0}
    if old := fields["progress"].pop("judge", None):  # A snapshot has none.
        recent = [value for value, _ in old["recent"]] or old["before_resume"]
        is_fair = len(recent) == 100 and sum(coverage for _, coverage in old["recent"]) >= 0
        latest = [len(recent), float(np.mean(recent)), float(np.var(recent))] if is_fair else None
        progress = {"played": 0, "progress_at": 0, "top_return": max(recent, default=-np.inf)}
        unknown = {"first": None, "at_progress": None, "has_learned": False, "is_from_scratch": False}
        fields["progress"]["scores"] = (
            {"recent": recent, "lessons": old["lessons"], "latest": latest} | progress | unknown
        )
    if fields["settings"]["trainer_type"] == "dac":
        fields["settings"]["hyperparameters"] |= {"critic": "histogram", "exploration": 0.0}
