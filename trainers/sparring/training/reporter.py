"""Shows one behavior's summaries: in the console, in TensorBoard and as gauges."""

import logging
from collections.abc import Mapping
from pathlib import Path

from sparring.settings.load import to_yaml
from sparring.stats.console import summary_line
from sparring.stats.gauges import Gauges
from sparring.stats.tensorboard import TensorBoardWriter
from sparring.stats.timers import Timers
from sparring.training.behavior import Behavior
from sparring_envs import StatsAggregationMethod as Method

logger = logging.getLogger(__name__)


class Reporter:
    """With no `folder`, nothing is written to disk."""

    def __init__(self, behavior: Behavior, folder: Path | None, gauges: Gauges, timers: Timers) -> None:
        self._behavior, self._gauges, self._timers = behavior, gauges, timers
        self._seconds_before = dict(timers.seconds)
        self._reported_at = behavior.step
        self._tensorboard = None
        if folder:
            first_step = behavior.step + 1 if behavior.step else 0
            self._tensorboard = TensorBoardWriter(folder, first_step, to_yaml(behavior.settings))
            self._tensorboard.flush()

    @property
    def summary_due(self) -> bool:
        every = self._behavior.settings.summary_freq
        return self._behavior.step // every > self._reported_at // every

    def summarize(self, lessons: Mapping[str, int]) -> None:
        """At the last multiple of `summary_freq` that the behavior has reached."""
        behavior = self._behavior
        self._reported_at = step = behavior.step - behavior.step % behavior.settings.summary_freq
        training = behavior.may_learn and step <= behavior.settings.max_steps
        for name, lesson in lessons.items():
            behavior.stats.add(f"Environment/Lesson Number/{name}", lesson, Method.MOST_RECENT)
        for part, share in self._timers.shares(self._seconds_before).items():
            behavior.stats.add(f"Time/{part.capitalize()}", share)
        self._seconds_before = dict(self._timers.seconds)
        summaries = behavior.take_summaries()
        if self._tensorboard:
            self._tensorboard.write(summaries, step)
        self._gauges.write(behavior.name, summaries, step, training)
        logger.info("%s", summary_line(behavior.name, step, self._timers.elapsed, summaries, training))
