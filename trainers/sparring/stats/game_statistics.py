"""What the games report through their `StatsRecorder`."""

import logging
from collections.abc import Iterator

import numpy as np

from sparring.base.text import printable
from sparring_envs import StatsAggregationMethod as Method
from sparring_envs.side_channels.standard import EnvironmentStats

logger = logging.getLogger(__name__)

MAX_STATISTICS = 2000
_MAX_TAG_LENGTH = 300


class GameStatistics:
    """Reads the games' statistics, and gives each a tag that is safe to show.

    Their number is limited, since a game may make up names without end.
    """

    def __init__(self) -> None:
        self._tags: dict[str, str] = {}

    def read(self, stats: EnvironmentStats) -> Iterator[tuple[str, str, np.ndarray, Method]]:
        """Yields each statistic's name, tag, values and aggregation method."""
        for key, entries in stats.items():
            if key not in self._tags:
                if len(self._tags) >= MAX_STATISTICS:
                    continue
                self._tags[key] = printable(key[:_MAX_TAG_LENGTH])
                if len(self._tags) == MAX_STATISTICS:
                    logger.warning("The game has reported %d different statistics. More are ignored.", MAX_STATISTICS)
            yield key, self._tags[key], np.array([value for value, _ in entries]), entries[-1][1]
