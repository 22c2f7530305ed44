"""Users' own stats writers, in the form that ML-Agents gave them."""

import logging
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterable, Mapping
from enum import Enum
from importlib.metadata import entry_points
from typing import Any, NamedTuple

import numpy as np

from sparring.settings.options import RunOptions
from sparring.settings.run import RunSettings
from sparring.stats.window import Summary
from sparring_envs import StatsAggregationMethod as Method
from sparring_envs import compat

logger = logging.getLogger(__name__)

_MOST_FAILURES = 3

GROUP = "sparring.stats_writer"
MLAGENTS_GROUP = "mlagents.stats_writer"


class StatsPropertyType(Enum):
    """The kinds of property that `StatsWriter.add_property` is given."""

    HYPERPARAMETERS = "hyperparameters"
    SELF_PLAY = "selfplay"


class StatsSummary(NamedTuple):
    """One statistic's values since the last summary."""

    full_dist: list[float]
    aggregation_method: Method

    @staticmethod
    def empty() -> "StatsSummary":
        return StatsSummary([], Method.AVERAGE)

    @property
    def mean(self) -> float:
        return float(np.mean(self.full_dist))

    @property
    def std(self) -> float:
        return float(np.std(self.full_dist))

    @property
    def num(self) -> int:
        return len(self.full_dist)

    @property
    def sum(self) -> float:
        return float(np.sum(self.full_dist))

    @property
    def aggregated_value(self) -> float:
        return self.sum if self.aggregation_method is Method.SUM else self.mean


class StatsWriter(ABC):
    """The base class of users' own stats writers. In each method, `category` is a behavior's name."""

    @abstractmethod
    def write_stats(self, category: str, values: dict[str, StatsSummary], step: int) -> None:
        """Receives a behavior's statistics at each summary."""

    def on_add_stat(self, category: str, key: str, value: float, aggregation: Method = Method.AVERAGE) -> None:  # noqa: B027
        """Receives each single value."""

    def add_property(self, category: str, property_type: StatsPropertyType, value: Any) -> None:  # noqa: B027
        """Receives a behavior's properties, such as its hyperparameters, when it first appears."""

    def on_run_end(self, results: Any) -> None:  # noqa: B027
        """Receives the run's `Results` once it is saved, however it has ended."""


def end_writers(writers: Iterable[StatsWriter], results: Any) -> None:
    """Tells the writers that the run has ended. One that was written for ML-Agents may not have that method."""
    for writer in writers:
        try:
            if hasattr(writer, "on_run_end"):
                writer.on_run_end(results)
        except Exception as error:
            _complain(f"The stats writer {type(writer).__name__} failed in on_run_end", error)


def installed_writers(settings: RunSettings) -> list[StatsWriter]:
    """Loads the stats writers of installed plug-ins. One that cannot be loaded is left out, with a warning."""
    writers: list[StatsWriter] = []
    for entry in (*entry_points(group=GROUP), *entry_points(group=MLAGENTS_GROUP)):
        # An installed ML-Agents lists its own TensorBoard and console writers there.
        if entry.module.partition(".")[0] == "mlagents":
            continue
        try:
            if entry.group == MLAGENTS_GROUP:
                compat.install()
            writers += entry.load()(RunOptions.from_settings(settings))
        except Exception as error:
            _complain(f"The stats writer plug-in {entry.name!r} cannot be loaded, and is left out", error)
    return writers


class WriterFeed:
    """Gives one behavior's statistics to the writers. One that keeps failing is dropped, and the run goes on."""

    def __init__(self, category: str, writers: Iterable[StatsWriter]) -> None:
        self._category = category
        self._writers = list(writers)
        self._values: dict[str, list[float]] = {}
        self._failures: Counter[tuple[int, str]] = Counter()
        """The number of failures in a row, by a writer's id and its method."""
        self._said: set[str] = set()

    def introduce(self, settings: Mapping[str, Any]) -> None:
        """Gives the writers the behavior's settings, and tells them if it uses self-play."""
        self._call("add_property", [(StatsPropertyType.HYPERPARAMETERS, settings)])
        if settings["self_play"]:
            self._call("add_property", [(StatsPropertyType.SELF_PLAY, True)])

    def add(self, tag: str, numbers: list[float], method: Method) -> None:
        self._values.setdefault(tag, []).extend(numbers)
        self._call("on_add_stat", [(tag, number, method) for number in numbers])

    def write(self, summaries: Mapping[str, Summary], step: int, training: bool) -> None:
        seen, self._values = self._values, {}
        values = {"Step": StatsSummary([step], Method.MOST_RECENT)}
        values["Is Training"] = StatsSummary([float(training)], Method.AVERAGE)
        for tag, summary in summaries.items():
            # Of the values from before a resume, only their mean is left.
            recent = seen.get(tag, [])
            numbers = [summary.mean] * (summary.size - len(recent)) + recent
            kept = numbers[-1:] if summary.method is Method.MOST_RECENT else numbers
            values[tag] = StatsSummary(kept, summary.method)
        self._call("write_stats", [(values, step)])

    def _call(self, method: str, calls: list[tuple[Any, ...]]) -> None:
        for writer in self._writers:
            try:
                for arguments in calls:
                    getattr(writer, method)(self._category, *arguments)
                self._failures[id(writer), method] = 0
            except Exception as error:
                self._note_failure(writer, method, error)

    def _note_failure(self, writer: StatsWriter, method: str, error: Exception) -> None:
        what = f"The stats writer {type(writer).__name__} failed in {method}"
        self._failures[id(writer), method] += 1
        if self._failures[id(writer), method] == _MOST_FAILURES:
            self._writers = [each for each in self._writers if each is not writer]
            _complain(f"{what} {_MOST_FAILURES} times in a row, and is left out", error)
        elif what not in self._said:
            self._said.add(what)
            _complain(f"{what}, and will be tried again", error)


def _complain(what: str, error: Exception) -> None:
    logger.warning("%s: %s: %s", what, type(error).__name__, error, exc_info=logger.isEnabledFor(logging.DEBUG))
