"""The latest, lowest and highest of each statistic, which tuning scripts read from timers.json."""

import math
from collections.abc import Mapping

from sparring.stats.window import Summary


def gauge_name(behavior: str, tag: str) -> str:
    """Returns the name that ML-Agents gives a statistic's gauges, before `.mean` or `.sum`."""
    return f"{behavior}.{tag}".replace("/", ".").replace(" ", "")


class Gauges(dict[str, dict[str, float]]):
    """The gauges of timers.json: each statistic's latest, lowest and highest value, and its count."""

    def write(self, behavior: str, summaries: Mapping[str, Summary], step: int, training: bool) -> None:
        values = {tag: (summary.mean, summary.total) for tag, summary in summaries.items()}
        values["Step"] = (step, step)
        values["Is Training"] = (training, training)
        for tag, (mean, total) in values.items():
            name = gauge_name(behavior, tag)
            self._set(f"{name}.mean", float(mean))
            self._set(f"{name}.sum", float(total))

    def _set(self, name: str, value: float) -> None:
        if math.isfinite(value):
            old = self.get(name, {"min": value, "max": value, "count": 0})
            bounds = {"min": min(old["min"], value), "max": max(old["max"], value)}
            self[name] = {"value": value, **bounds, "count": old["count"] + 1}
