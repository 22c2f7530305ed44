"""What a run tells the program that started it: at each summary, and at its end."""

from collections.abc import Callable
from pathlib import Path

import attrs


@attrs.frozen
class Progress:
    """Holds what a callback is given at each summary."""

    behavior: str
    step: int
    statistics: dict[str, float]
    """By their tags in TensorBoard."""


Callback = Callable[[Progress], bool | None]
"""Returning False ends the run."""


@attrs.frozen
class BehaviorResults:
    """Describes how one behavior's training ended, and where its files are."""

    step: int
    mean_reward: float | None
    """The mean return of the last 100 episodes in the current lesson, with the group's reward."""
    ended_by: str | None
    """`max_steps`, `reward`, `minutes` or `patience`. None if the run ended first."""
    model: Path | None
    best_model: Path | None
    checkpoint: Path | None
    curves: dict[str, dict[int, float]] = attrs.field(repr=False)
    """By tag, then by step."""


@attrs.frozen
class Results:
    """Describes a run that has ended: its folder, what ended it, and each behavior's results."""

    folder: Path
    ended_by: str
    """`finished`, `callback`, `stop`, `signal` or `quit`. A stats writer can also be told of an `error`."""
    behaviors: dict[str, BehaviorResults]
