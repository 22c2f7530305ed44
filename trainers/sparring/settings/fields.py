"""How a setting is declared: its default, its meaning and its range, in one place."""

from collections.abc import Iterator
from typing import Any, ClassVar

import attrs

REQUIRED = attrs.NOTHING
MAX_INT32 = 2**31 - 1
MAX_FLOAT32 = 3e38


def setting(
    default: Any,
    help: str,
    *,
    least: float | None = None,
    above: float | None = None,
    most: float | None = None,
    flag: str | None = None,
    shapes: bool = False,
) -> Any:
    """Declares a setting with its default, help text and range.

    `flag` is needed only where the command-line flag is not the key with hyphens. `shapes` says that it changes
    which weights a checkpoint has, so that a resume which does not fit can name it.
    """
    metadata = {"help": help, "least": least, "above": above, "most": most, "flag": flag, "shapes": shapes}
    return attrs.field(default=default, metadata=metadata)


class Section:
    """The base of the settings classes, each of which is a block of the YAML file."""

    __attrs_attrs__: ClassVar[Any]
    lenient: ClassVar[bool] = False
    """ML-Agents ignores unknown keys in some blocks, and working files have them, so there they only warn."""

    def mistakes(self) -> Iterator[tuple[str, str]]:
        """Yields (key, message) for values that contradict each other."""
        return iter(())

    def doubts(self) -> Iterator[tuple[str, str]]:
        """Yields (key, message) for values that work, but are seldom what was meant."""
        return iter(())
