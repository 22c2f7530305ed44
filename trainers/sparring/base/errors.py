"""The error for whatever a user can put right."""

import difflib
from collections.abc import Iterable


class SparringError(Exception):
    """An error that a user can put right.

    Its message names the cause, the place and the fix, and is shown without a traceback.
    """


def did_you_mean(name: str, choices: Iterable[str]) -> str:
    """Returns a sentence that suggests the nearest choice, with a leading space. It is empty if none is near."""
    by_lower = {choice.lower(): choice for choice in choices}
    nearest = difflib.get_close_matches(name.lower()[:100], by_lower, n=1)
    return f" Did you mean {by_lower[nearest[0]]!r}?" if nearest else ""


def listed(names: Iterable[str], most: int = 20) -> str:
    """Returns names for a message, in order. If there are too many, it says how many are left out."""
    ordered = sorted(names)
    if len(ordered) <= most:
        return str(ordered)
    return f"{ordered[:most]} and {len(ordered) - most} more"
