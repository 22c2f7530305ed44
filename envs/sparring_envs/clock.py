"""A clock for time-outs, which leaves out the time in which this process was suspended or busy."""

import time

LONGEST_GAP = 1.5
"""A longer gap between two readings, in seconds, counts as only 0.1."""


class ListeningClock:
    """Counts seconds while it is being read. It all but stops during Ctrl-Z, a laptop's sleep or a long update.

    Read it at least once a second while waiting.
    """

    def __init__(self) -> None:
        self._read_at = time.monotonic()
        self._seconds = 0.0

    def now(self) -> float:
        before = self._read_at
        self._read_at = time.monotonic()
        gap = self._read_at - before
        self._seconds += gap if gap <= LONGEST_GAP else 0.1
        return self._seconds
