"""Statistics that pile up between two summaries."""

import math
from collections.abc import Callable, Iterable, Mapping
from typing import NamedTuple

import numpy as np
from torch import Tensor

from sparring.base.state import Stateful
from sparring_envs import StatsAggregationMethod as Method

Entry = tuple[str, np.ndarray, Method]
Listener = Callable[[str, list[float], Method], None]
"""A function that is given every value, with its tag."""


class Summary(NamedTuple):
    """One tag's values in one window. Only a histogram keeps the `values` themselves."""

    method: Method
    size: int
    total: float
    latest: float
    values: list[float]

    @property
    def mean(self) -> float:
        return self.latest if self.method is Method.MOST_RECENT else self.total / self.size

    @property
    def value(self) -> float:
        """Returns the value that the curve shows: the total of a summed statistic, and otherwise the mean."""
        return self.total if self.method is Method.SUM else self.mean


class Stats(Stateful):
    """Accumulates one behavior's statistics since its last summary."""

    saved = ("_window",)

    def __init__(self, listener: Listener | None = None) -> None:
        self._window: dict[str, list] = {}
        self._listener = listener

    def add(self, tag: str, values: float | np.ndarray, method: Method = Method.AVERAGE) -> None:
        numbers = values.tolist() if isinstance(values, np.ndarray) else [float(values)]
        if not numbers:
            return
        if self._listener:
            self._listener(tag, numbers, method)
        _, size, total, _, kept = self._window.get(tag) or (0, 0, 0.0, 0.0, list[float]())
        if method is Method.HISTOGRAM:
            kept.extend(filter(math.isfinite, numbers))
        self._window[tag] = [method.value, size + len(numbers), total + sum(numbers), numbers[-1], kept]

    def extend(self, entries: Iterable[Entry]) -> None:
        for entry in entries:
            self.add(*entry)

    def take(self) -> dict[str, Summary]:
        """Returns each tag's summary, and begins a new window."""
        window, self._window = self._window, {}
        return {tag: Summary(Method(method), *rest) for tag, (method, *rest) in window.items()}


class Metrics:
    """The statistics that a learner gathers. They are handed over as a value, since it may run in another thread."""

    def __init__(self) -> None:
        self._entries: list[Entry] = []

    def add(self, tag: str, values: float | np.ndarray, method: Method = Method.AVERAGE) -> None:
        numbers = values.copy() if isinstance(values, np.ndarray) else np.array([float(values)])
        self._entries.append((tag, numbers, method))

    def add_means(self, steps: Iterable[Mapping[str, Tensor | float]]) -> None:
        """Adds one value for each tag: its mean over gradient steps. The device is read only at the end."""
        totals: dict[str, Tensor | float] = {}
        count = 0
        for values in steps:
            count += 1
            for tag, value in values.items():
                totals[tag] = totals.get(tag, 0.0) + (value.detach() if isinstance(value, Tensor) else value)
        for tag, total in totals.items():
            self.add(tag, float(total) / count)

    def take(self) -> list[Entry]:
        """Returns the entries so far, and forgets them."""
        entries, self._entries = self._entries, []
        return entries
