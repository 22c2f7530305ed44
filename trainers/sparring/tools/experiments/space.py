"""The settings that a search tries: a space for each trainer, or the configuration's own."""

from collections.abc import Callable
from typing import Any

from sparring.base.errors import SparringError
from sparring.settings.overrides import Overrides
from sparring.settings.run import RunSettings, SearchRange


def _log(low: float, high: float) -> SearchRange:
    return SearchRange(low=low, high=high, log=True)


def _among(*choices: int) -> SearchRange:
    return SearchRange(choices=tuple(map(str, choices)))


_BUFFER_SIZES = 1024, 2048, 4096, 8192, 16384
_COMMON = {"learning_rate": _log(1e-4, 3e-3), "batch_size": _among(64, 128, 256, 512, 1024)}
_ON_POLICY = {
    "buffer_size": _among(*_BUFFER_SIZES),
    "beta": _log(1e-4, 2e-2),
    "lambd": SearchRange(low=0.8, high=0.99),
    "num_epoch": SearchRange(low=3, high=8),
}
SPACES = {
    "ppo": _ON_POLICY,
    "poca": _ON_POLICY,
    "sac": {"tau": _log(0.002, 0.05), "steps_per_update": _log(2, 20), "init_entcoef": _log(0.01, 1)},
    "dac": {"tau": _log(0.01, 0.1), "n_step": SearchRange(low=1, high=10), "temperature": _log(0.001, 0.05)},
}
"""Beyond those that every trainer has."""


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


def rounded(overrides: Overrides) -> dict[str, Any]:
    """Rounds to three digits, so that the settings which are tried are those that a person would write."""
    return {key: float(f"{value:.3g}") if isinstance(value, float) else value for key, value in overrides.items()}


def _default_ranges(settings: RunSettings) -> dict[str, SearchRange]:
    trainers = {block.trainer_type for block in (*settings.blocks, settings.default_settings) if block}
    spaces = [SPACES.get(trainer, {}) for trainer in trainers]
    shared = {key: each for key, each in spaces[0].items() if all(space.get(key) == each for space in spaces)}
    if "buffer_size" in shared:  # A trial needs several updates.
        steps = min(block.max_steps for block in settings.blocks)
        shared["buffer_size"] = _among(*(size for size in _BUFFER_SIZES if size <= max(steps / 4, _BUFFER_SIZES[0])))
    return {f"hyperparameters.{key}": each for key, each in (_COMMON | shared).items()}
