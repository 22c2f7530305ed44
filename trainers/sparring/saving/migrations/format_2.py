"""Format 2 had no layer norm, no serials in its groups' rows, no observation means, and one count for a vector."""

import re
from typing import Any

import numpy as np


def upgrade(fields: dict[str, Any]) -> None:
    _count_each_value(fields)
    fields["progress"]["learner"]["means"] = {"by_column": {}, "rows": 0}
    fields["progress"]["judge"]["before_resume"] = []
    for table in fields["progress"]["learner"]["waiting"]["tables"]:
        if "mates" in table:
            table["serial"] = -1 - np.arange(len(table["mates"]))
    for block in (fields["settings"], *fields["settings"]["reward_signals"].values()):
        block["network_settings"] |= {"normalize_all": False, "layer_norm": False}


def _count_each_value(state: Any) -> None:
    """Gives each value its own count in every normaliser, those of self-play's snapshots included."""
    if isinstance(state, list):
        for value in state:
            _count_each_value(value)
    elif isinstance(state, dict):
        for key, value in state.items():
            if re.search(r"normalizer\.\d+\.count$", str(key)):
                state[key] = value.repeat(len(state[key.removesuffix("count") + "mean"]))
            _count_each_value(value)
