"""Shows one behavior's summaries: in the console, in files, and to users' own code."""

import logging
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from sparring.base.experience import step_rows
from sparring.collect.collector import Rollout
from sparring.settings.behavior import BehaviorSettings
from sparring.settings.load import to_yaml
from sparring.settings.structure import to_plain
from sparring.stats.console import GROUP_REWARD, LESSON, REWARD, summary_line
from sparring.stats.csv_writer import CsvWriter
from sparring.stats.endings import ENDINGS, Outcome, count_endings, outcomes_of
from sparring.stats.gauges import Gauges
from sparring.stats.live import Watch
from sparring.stats.parts import describe_parts, part_figures
from sparring.stats.tensorboard import TensorBoardWriter
from sparring.stats.timers import Timers
from sparring.stats.window import Stats
from sparring.stats.writers import StatsWriter, WriterFeed
from sparring.training.results import Callback, Progress
from sparring_envs import StatsAggregationMethod as Method

logger = logging.getLogger(__name__)

_RECENT_MATCHES = 100


class Listeners(NamedTuple):
    """Holds users' own callbacks and writers, which are told of every behavior's summaries."""

    callbacks: Sequence[Callback] = ()
    writers: Sequence[StatsWriter] = ()
    watch: Watch | None = None
    """Takes the place of the live view."""


class Reporter:
    """Turns one behavior's rollouts and statistics into a summary every `summary_freq` steps."""

    def __init__(self, name: str, settings: BehaviorSettings, listeners: Listeners, timers: Timers) -> None:
        self._name = name
        self._settings = settings
        self._listeners = listeners
        self._timers = timers
        self._seconds_before = dict(timers.seconds)
        self._played = self._reported_at = 0
        self._shows_groups = settings.hyperparameters.uses_groups
        self._outcomes: list[Outcome] = []
        self._won: dict[str, deque[bool]] = {}
        """Whether each of the latest rating matches was won, by the kind of opponent."""
        self._curves: TensorBoardWriter | None = None
        self._csv: CsvWriter | None = None
        self._files: list[TensorBoardWriter | CsvWriter] = []
        self._feed = WriterFeed(name, listeners.writers)
        self.stats = Stats(self._feed.add if listeners.writers else None)
        self.gauges = Gauges()
        self.parts: Sequence[str] = ()
        """The names of the reward's parts."""
        self._recent_parts: deque[np.ndarray] = deque(maxlen=_RECENT_MATCHES)

    def begin(self, step: int, folder: Callable[[], Path] | None) -> None:
        """Starts reporting from `step`. With no `folder`, nothing is written to disk."""
        self._played = self._reported_at = step
        if folder:
            # The curves come first, since a CSV file that has gone is rebuilt from them.
            self._curves = TensorBoardWriter(folder, step + 1 if step else 0, to_yaml(self._settings))
            self._csv = CsvWriter(folder, step)
            self._files = [self._curves, self._csv]
            self._try_to_flush()
        self.introduce(self._settings)

    def introduce(self, settings: BehaviorSettings) -> None:
        """Tells users' writers the behavior's settings, at the start or when they have changed."""
        self._feed.introduce(to_plain(settings))

    def observe(self, rollout: Rollout) -> None:
        """Counts a rollout's steps and episodes."""
        stats = self.stats
        if rollout.dropped:
            stats.add("Environment/Dropped Episodes", rollout.dropped, Method.SUM)
        if batch := rollout.batch:
            self._played += batch.steps
            stats.add("Policy/Entropy", batch.table["entropy"][step_rows(batch.table)])
        if not (episodes := rollout.episodes):
            return
        stats.add(REWARD, episodes.reward, Method.HISTOGRAM)
        # One short, as in ML-Agents, so that old curves compare.
        stats.add("Environment/Episode Length", episodes.length - 1)
        for index, name in enumerate(self.parts):
            stats.add(f"Rewards/{name}", episodes.parts[:, 0, index])
            stats.add(f"Reward Counts/{name}", episodes.parts[:, 1, index])
        self._recent_parts.extend(episodes.parts if self.parts else ())
        if not self._shows_groups and episodes.group_reward.any():
            self._shows_groups = True
            if not self._settings.awaits_groups:
                message = "Behavior %r gets group rewards, which are added to its own. trainer_type: poca suits groups."
                logger.warning(message, self._name)
        if self._shows_groups:
            episodes = episodes.select(episodes.is_side)
            stats.add(GROUP_REWARD, episodes.group_reward, Method.HISTOGRAM)
        self._outcomes += outcomes_of(episodes)

    def observe_matches(self, kind: str, results: np.ndarray) -> None:
        """Counts the results of rating matches against one kind of opponent."""
        self.stats.add(f"Self-play/Wins Against {kind.title()}", 1.0 * (results > 0.5))
        self.stats.add(f"Self-play/Losses Against {kind.title()}", 1.0 * (results < 0.5))
        self._won.setdefault(kind, deque(maxlen=_RECENT_MATCHES)).extend((results > 0.5).tolist())

    def recent_parts(self) -> list[str]:
        """Returns a phrase for each part of the latest episodes' reward."""
        return describe_parts(part_figures(self.parts, np.array(self._recent_parts))) if self._recent_parts else []

    def recent_wins(self) -> dict[str, float]:
        """Returns the share of the latest rating matches that were won, by the kind of opponent."""
        return {kind: sum(won) / len(won) for kind, won in self._won.items()}

    @property
    def due(self) -> bool:
        """Whether the steps played have reached the next multiple of `summary_freq`."""
        return self._played // self._settings.summary_freq > self._reported_at // self._settings.summary_freq

    def summarize(self, lessons: Mapping[str, int], training: bool) -> bool:
        """Reports at the last multiple of `summary_freq`. Returns whether a callback asks the run to end."""
        stats = self.stats
        self._reported_at = step = self._played - self._played % self._settings.summary_freq
        training = training and step <= self._settings.max_steps
        for name, lesson in lessons.items():
            stats.add(LESSON + name, lesson, Method.MOST_RECENT)
        for part, share in self._timers.shares(self._seconds_before).items():
            stats.add(f"Time/{part.capitalize()}", share)
        self._seconds_before = dict(self._timers.seconds)
        self._add_endings()
        summaries = stats.take()
        for file in self._files:
            file.add(summaries, step)
        self._try_to_flush()
        self.gauges.write(self._name, summaries, step, training)
        numbers = self._settings.hyperparameters
        uses_groups = numbers.uses_groups or (self._settings.awaits_groups and self._shows_groups)
        logger.info("%s", summary_line(self._name, step, self._timers.elapsed, summaries, training, uses_groups))
        if self._listeners.writers:
            self._feed.write(summaries, step, training)
        values = {tag: each.value for tag, each in summaries.items()}
        answers = [callback(Progress(self._name, step, dict(values))) for callback in self._listeners.callbacks]
        return any(answer is not None and not answer for answer in answers)

    def flush(self, last: bool) -> None:
        """Writes the summaries that a full disk or another program has held up. It raises if the curves still are."""
        if self._curves and self._csv:
            self._curves.flush()
            try:
                self._csv.flush()
            except OSError:
                if last:
                    self._csv.flush_beside()

    def close(self) -> None:
        if self._curves:
            self._curves.close()

    def _add_endings(self) -> None:
        endings = count_endings(self._outcomes)
        self._outcomes = []
        if not endings:
            return
        for name in ENDINGS:
            for figure, value in endings.get(name, {"share": 0}).items():
                self.stats.add(f"Endings/{name.title()} {figure.title()}", value)

    def _try_to_flush(self) -> None:
        for file in self._files:
            try:
                file.flush()
            except OSError as error:
                logger.warning("Cannot write %s: %s. It is tried again.", error.filename, error.strerror)
