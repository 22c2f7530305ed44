"""The settings that a search tries: a space for each trainer, or the configuration's own."""

from collections.abc import Callable
from typing import Any

from sparring.base.errors import SparringError
from sparring.settings.algorithms import Hyperparameters, hyperparameters_of
from sparring.settings.overrides import Overrides
from sparring.settings.run import RunSettings, SearchRange

_COMMON = {"learning_rate": {"low": 1e-4, "high": 3e-3, "log": True}, "batch_size": [64, 128, 256, 512, 1024]}
"""What is searched with every trainer."""


class SearchSpace:
    """The keys of a search, with their ranges. Every value at the edge of one is checked before anything starts.

    `check` loads the configuration with some overrides, and raises if one of them is refused.
    """

    def __init__(self, settings: RunSettings, check: Callable[[Overrides], object]) -> None:
        self.ranges = settings.search_space or _default_ranges(settings)
        self._whole = set()
        for key, each in self.ranges.items():
            for value in each.choices or (each.low, each.high):
                check({key: value})
            if each.low is not None and each.high is not None:
                try:
                    check({key: each.low + min(0.5, (each.high - each.low) / 2)})
                except SparringError:
                    self._whole.add(key)

    def suggest(self, trial: Any) -> dict[str, Any]:
        """Returns the overrides of an Optuna trial."""
        overrides = {}
        for key, each in self.ranges.items():
            if each.low is None or each.high is None:
                overrides[key] = trial.suggest_categorical(key, each.choices)
            elif key in self._whole:
                overrides[key] = trial.suggest_int(key, int(each.low), int(each.high), log=each.log)
            else:
                overrides[key] = trial.suggest_float(key, each.low, each.high, log=each.log)
        return rounded(overrides)

    def within(self, stored: Overrides) -> dict[str, Any]:
        """Returns those of a stored trial's values that this space offers. A stranger's study may hold any setting."""
        ranges = {key: each for key, each in self.ranges.items() if key in stored}
        return rounded(
            {key: stored[key] for key, each in ranges.items() if stored[key] in each.choices or not each.choices}
        )


def rounded(overrides: Overrides) -> dict[str, Any]:
    """Rounds to three digits, so that the settings which are tried are those that a person would write."""
    return {key: float(f"{value:.3g}") if isinstance(value, float) else value for key, value in overrides.items()}


def _default_ranges(settings: RunSettings) -> dict[str, SearchRange]:
    trainers = {block.trainer_type for block in (*settings.blocks, settings.default_settings) if block}
    kinds = [hyperparameters_of(trainer) or Hyperparameters for trainer in trainers]
    first, *others = (kind.search_space for kind in kinds)
    shared = {key: each for key, each in first.items() if all(space.get(key) == each for space in others)}
    if isinstance(sizes := shared.get("buffer_size"), list) and not kinds[0].off_policy:
        steps = min(block.max_steps for block in settings.blocks)
        shared["buffer_size"] = [size for size in sizes if size <= max(steps / 4, min(sizes))]  # For several updates.
    return {f"hyperparameters.{key}": _as_range(each) for key, each in (_COMMON | shared).items()}


def _as_range(written: Any) -> SearchRange:
    """Returns the range that a dict of bounds or a list of choices stands for."""
    if isinstance(written, dict):
        return SearchRange(**written)
    return SearchRange(choices=tuple(map(str, written)))
