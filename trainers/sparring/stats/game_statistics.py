"""What the games report through their `StatsRecorder`."""

import logging
from collections.abc import Iterable, Sequence

import numpy as np

from sparring.base.text import printable
from sparring.stats.window import Stats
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

    def report(
        self, by_game: Iterable[tuple[int, EnvironmentStats]], behaviors: Sequence[Stats]
    ) -> list[tuple[str, np.ndarray]]:
        """Adds the statistics to every behavior's, since they belong to none. Returns each one's name and values."""
        found = []
        for game, stats in by_game:
            for key in filter(self._admit, stats):
                values = np.array([value for value, _ in stats[key]])
                method = stats[key][-1][1]
                found.append((key, values))
                if game == 0 or method is not Method.MOST_RECENT:
                    for each in behaviors:
                        each.add(self._tags[key], values, method)
        return found

    def _admit(self, key: str) -> bool:
        if key not in self._tags and len(self._tags) < MAX_STATISTICS:
            self._tags[key] = printable(key[:_MAX_TAG_LENGTH])
            if len(self._tags) == MAX_STATISTICS:
                logger.warning("The game has reported %d different statistics. More are ignored.", MAX_STATISTICS)
        return key in self._tags
