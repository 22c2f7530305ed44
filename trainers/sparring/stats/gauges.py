"""The latest, lowest and highest of each statistic, which tuning scripts read from timers.json."""

import math
from collections.abc import Mapping

from sparring.stats.window import Summary


class Gauges(dict[str, dict[str, float]]):
    """The gauges of timers.json: each statistic's latest, lowest and highest value, and its count."""

    def write(self, behavior: str, summaries: Mapping[str, Summary], step: int, training: bool) -> None:
        values = {tag: (summary.mean, summary.total) for tag, summary in summaries.items()}
        for tag, (mean, total) in (values | {"Step": (step, step), "Is Training": (training, training)}).items():
            name = f"{behavior}.{tag}".replace("/", ".").replace(" ", "")
            self._set(f"{name}.mean", float(mean))
            self._set(f"{name}.sum", float(total))

    def _set(self, name: str, value: float) -> None:
        if math.isfinite(value):
            old = self.get(name, {"min": value, "max": value, "count": 0})
            bounds = {"min": min(old["min"], value), "max": max(old["max"], value)}
            self[name] = {"value": value, **bounds, "count": old["count"] + 1}
