"""Shows one behavior's summaries: in the console, in files, and to users' own code."""

import logging
from collections.abc import Mapping, Sequence
from pathlib import Path

import attrs

from sparring.settings.load import to_yaml
from sparring.settings.structure import to_plain
from sparring.stats.console import summary_line
from sparring.stats.csv_writer import CsvWriter
from sparring.stats.gauges import Gauges
from sparring.stats.tensorboard import TensorBoardWriter
from sparring.stats.timers import Timers
from sparring.stats.writers import StatsWriter, WriterFeed
from sparring.training.results import Callback, Progress
from sparring.training.trainer import Trainer
from sparring_envs import StatsAggregationMethod as Method

logger = logging.getLogger(__name__)


@attrs.define
class Listeners:
    """Those who hear of every behavior."""

    callbacks: Sequence[Callback] = ()
    writers: Sequence[StatsWriter] = ()
    gauges: Gauges = attrs.Factory(Gauges)
    wants_stop: bool = False


class Reporter:
    """With no `folder`, nothing is written to disk."""

    def __init__(self, behavior: Trainer, folder: Path | None, listeners: Listeners, timers: Timers) -> None:
        self._behavior, self._audience, self._timers = behavior, listeners, timers
        self._seconds_before = dict(timers.seconds)
        self._reported_at = behavior.step
        self._files: list[CsvWriter | TensorBoardWriter] = []
        if folder:
            first_step = behavior.step + 1 if behavior.step else 0
            self._files.append(CsvWriter(folder, behavior.step))
            self._files.append(TensorBoardWriter(folder, first_step, to_yaml(behavior.settings)))
        self._feed = WriterFeed(behavior.name, listeners.writers)
        if listeners.writers:
            self._feed.introduce(to_plain(behavior.settings))
            behavior.stats.listener = self._feed.add

    @property
    def summary_due(self) -> bool:
        every = self._behavior.settings.summary_freq
        return self._behavior.step // every > self._reported_at // every

    def summarize(self, lessons: Mapping[str, int]) -> None:
        """At the last multiple of `summary_freq` that the behavior has reached."""
        behavior, listeners = self._behavior, self._audience
        self._reported_at = step = behavior.step - behavior.step % behavior.settings.summary_freq
        training = behavior.may_learn and step <= behavior.settings.max_steps and not behavior.stopped_by
        for name, lesson in lessons.items():
            behavior.stats.add(f"Environment/Lesson Number/{name}", lesson, Method.MOST_RECENT)
        for part, share in self._timers.shares(self._seconds_before).items():
            behavior.stats.add(f"Time/{part.capitalize()}", share)
        self._seconds_before = dict(self._timers.seconds)
        summaries = behavior.take_summaries()
        for file in self._files:
            file.write(summaries, step)
        listeners.gauges.write(behavior.name, summaries, step, training)
        logger.info("%s", summary_line(behavior.name, step, self._timers.elapsed, summaries, training))
        if listeners.writers:
            self._feed.write(summaries, step, training)
        for callback in listeners.callbacks:
            answer = callback(Progress(behavior.name, step, {tag: each.value for tag, each in summaries.items()}))
            listeners.wants_stop |= answer is not None and not answer
