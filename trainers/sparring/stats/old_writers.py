"""ML-Agents' built-in stats writers, for users' own writers to build on. Sparring's own output does not use them."""

import logging
import os
from collections.abc import Sequence
from typing import Any

from sparring.base.files import safe_name
from sparring.stats.gauges import gauge_name
from sparring.stats.writers import StatsSummary, StatsWriter
from sparring_envs.compat.timers import set_gauge

logger = logging.getLogger(__name__)


class TensorboardWriter(StatsWriter):
    """Writes each behavior's statistics under `base_dir`, through a `SummaryWriter` in `summary_writers`.

    `clear_past_data` has no effect: the folder may be the run's, whose curves Sparring is writing.
    """

    def __init__(self, base_dir: str, clear_past_data: bool = False, hidden_keys: Sequence[str] | None = None) -> None:
        self.base_dir = base_dir
        self.hidden_keys = list(hidden_keys or ())
        self.summary_writers: dict[str, Any] = {}

    def write_stats(self, category: str, values: dict[str, StatsSummary], step: int) -> None:
        self._maybe_create_summary_writer(category)
        for key in values.keys() - self.hidden_keys:
            self.summary_writers[category].add_scalar(key, values[key].aggregated_value, step)
        self.summary_writers[category].flush()

    def _maybe_create_summary_writer(self, category: str) -> None:
        from torch.utils.tensorboard import SummaryWriter

        if category not in self.summary_writers:
            self.summary_writers[category] = SummaryWriter(os.path.join(self.base_dir, safe_name(category)))


class ConsoleWriter(StatsWriter):
    """Prints nothing, since Sparring has printed the summary's line already."""

    def write_stats(self, category: str, values: dict[str, StatsSummary], step: int) -> None:
        logger.debug("%s has a summary at step %d.", category, step)


class GaugeWriter(StatsWriter):
    """Sets a gauge of `mlagents_envs.timers` to each statistic's mean and sum."""

    def write_stats(self, category: str, values: dict[str, StatsSummary], step: int) -> None:
        for key, summary in values.items():
            name = gauge_name(category, key)
            set_gauge(f"{name}.mean", summary.mean)
            set_gauge(f"{name}.sum", summary.sum)
