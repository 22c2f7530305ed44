"""Where the main loop's time goes."""

import time
from collections import Counter, defaultdict
from typing import Any


class Timers:
    """A stopwatch: each `lap` books the time since the one before, so the parts add up to the whole."""

    def __init__(self) -> None:
        self.seconds: dict[str, float] = defaultdict(float)
        self._counts: Counter[str] = Counter()
        self._last = time.perf_counter()

    def lap(self, name: str) -> None:
        now = time.perf_counter()
        self.seconds[name] += now - self._last
        self._counts[name] += 1
        self._last = now

    def tree(self) -> dict[str, Any]:
        """In the form of ML-Agents' timers.json."""
        children = {
            name: {"total": seconds, "count": self._counts[name], "self": seconds}
            for name, seconds in self.seconds.items()
        }
        return {"total": sum(self.seconds.values()), "count": 1, "self": 0.0, "children": children}
