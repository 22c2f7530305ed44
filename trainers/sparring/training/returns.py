"""Tracks episode returns, to choose the best model and to apply the stop rules.

Episodes are scored in windows of at least `EPISODES` that span at least one update. A window's score goes to the
weights that were playing when it was half full: those at its end may have just been made worse by an update that no
episode has shown yet.

When many agents begin together, the first episodes to end are the short ones, which may all be the lucky ones. So
episodes are a fair sample only if their lengths account for most of the steps that were played meanwhile.

A game may have changed before a resume. So the best model's score stands only if the first window afterwards shows that
the game pays as it did just before. Otherwise that window's weights become the best model.
"""

import math
import statistics
from collections.abc import Mapping
from typing import NamedTuple

import attrs

from sparring.base.experience import Episodes
from sparring.base.state import Stateful
from sparring.saving.checkpoint import Score
from sparring.settings.behavior import BehaviorSettings, StopSettings

EPISODES = 100
_ACCOUNTED = 0.9
_LATEST = 20


class StopReason(NamedTuple):
    """Describes a stop rule that is met: its key in the YAML, and the facts in words."""

    rule: str
    reason: str


class ReturnTracker(Stateful):
    """Tracks one behavior's recent returns, and the score of its best model. It touches no file."""

    saved = {
        "recent": "_recent",
        "total": "_total",
        "count": "_count",
        "surplus": "_coverage",
        "opened_at": "_opened_at",
        "improved_at": "_improved_at",
        "misses": "_windows_since_best",
        "lessons": "_lessons",
        "before_resume": "_before_resume",
    }

    def __init__(self, settings: BehaviorSettings, window: int = EPISODES) -> None:
        self._window = window
        self._rules = settings.stop or StopSettings()
        self._by_group = settings.hyperparameters.uses_groups
        self.measure = "Elo" if settings.self_play else "group reward" if self._by_group else "reward"
        self.best: float | None = None
        self.own_rewards: list[float] = []
        """The latest episodes' returns without the group's reward, across lessons, as training_status.json has them."""
        self._recent: list[list[float]] = []
        """The latest episodes in this lesson: each one's return, with the group's, and its part of the coverage."""
        self._lengths: list[int] = []
        """The lengths of those among them that were played since the games started."""
        self._total = 0.0
        self._count = 0
        self._coverage = 0.0
        """The window's episode lengths, less the steps that they must account for."""
        self._uncovered_steps = 0.0
        self._opened_at = 0
        """The policy's version when the window opened."""
        self._improved_at = 0
        self._windows_since_best = 0
        self._lessons: dict[str, int] | None = None
        self._before_resume: list[float] = []
        """The last returns under which the best score held, until a window has been scored after a resume."""
        self._unconfirmed_best: float | None = None

    @property
    def recent(self) -> list[float]:
        return [value for value, _ in self._recent]

    @property
    def mean_return(self) -> float | None:
        """Returns the mean return of the latest episodes in this lesson, with the group's reward."""
        returns = self.recent or self._before_resume
        return statistics.fmean(returns) if returns else None

    @property
    def mean_own_reward(self) -> float | None:
        return statistics.fmean(self.own_rewards) if self.own_rewards else None

    @property
    def half_full(self) -> bool:
        return 2 * self._count >= self._window

    @property
    def why_no_score(self) -> str:
        """Returns the reason why no window has been scored yet."""
        if self._count < EPISODES:
            return f"ended {self._count} of the {EPISODES} episodes that this takes"
        return "too many episodes that have not ended" if self._coverage < 0 else "had no update"

    def begin_lessons(self, lessons: Mapping[str, int], step: int, version: int) -> bool:
        """Forgets the scores if the lessons have changed, since they do not compare. Returns whether it did."""
        if lessons == self._lessons:
            return False
        self._lessons = dict(lessons)
        self._start_afresh(step, version)
        return True

    def begin_launch(self, best: Score | None, step: int, version: int) -> None:
        """Starts scoring and patience afresh. `best` is the score of the best checkpoint on disk."""
        before = self._before_resume or self.recent
        self._start_afresh(step, version)
        self._before_resume = before
        if best and (best.measure, best.lessons) == (self.measure, self._lessons):
            self._unconfirmed_best = best.value

    def observe(self, episodes: Episodes | None, decisions: int) -> None:
        """Takes the episodes that have ended, and the number of decisions that were made meanwhile."""
        self._uncovered_steps += _ACCOUNTED * decisions
        if episodes is None:
            return
        self.own_rewards = (self.own_rewards + episodes.reward.tolist())[-EPISODES:]
        self._uncovered_steps -= int(episodes.length.sum())
        # An agent that leaves its group early has not seen all that the group earns.
        whole = episodes.group_ended if self._by_group else slice(None)
        if values := (episodes.reward + episodes.group_reward)[whole].tolist():
            self._lengths = (self._lengths + episodes.length[whole].tolist())[-EPISODES:]
            share = -self._uncovered_steps / len(values)
            self._recent = (self._recent + [[value, share] for value in values[-EPISODES:]])[-EPISODES:]
            self._total, self._count = self._total + sum(values), self._count + len(values)
            self._coverage = self._coverage - self._uncovered_steps
            self._uncovered_steps = 0.0

    def window_is_full(self, version: int) -> bool:
        """Returns whether the window has enough episodes, is a fair sample, and spans an update."""
        return self._count >= self._window and self._coverage >= 0 and version > self._opened_at

    def close_window(self, step: int, version: int, rating: float | None) -> Score | None:
        """Scores the window and opens the next. Returns the score if it makes a new best model."""
        value = self._total / self._count if rating is None else rating
        count = self._count
        if self._unconfirmed_best is not None and _pays_alike(self._before_resume, self.recent):
            self.best = self._unconfirmed_best
        self._unconfirmed_best, self._before_resume = None, []
        self._open_window(version)
        self._windows_since_best += 1
        return self._compete(value, count, step)

    def score_latest(self, step: int, rating: float | None) -> Score | None:
        """Scores the newest weights at a run's end, and returns the score if it makes a new best model.

        A run may end while it is still improving. The latest episodes then count, less three standard errors.
        """
        if not (self._recent_is_fair or self._longer_is_better):
            return None
        returns = self.recent
        mean = statistics.fmean(returns[-_LATEST:])
        value = mean - 3 * statistics.stdev(returns) / math.sqrt(_LATEST)
        if self._unconfirmed_best is not None:  # Only a whole window may set the old score aside.
            self.best = self._unconfirmed_best
        score = self._compete(value if rating is None else rating, _LATEST, step)
        return attrs.evolve(score, mean=mean) if score and rating is None else score

    def stop_reason(self, step: int, seconds: float, last_lesson: bool) -> StopReason | None:
        """Returns the first early-stopping rule that is met, if any is."""
        rules = self._rules
        if rules.reward is not None and last_lesson and self._recent_is_fair:
            mean = statistics.fmean(self.recent)
            if mean >= rules.reward:
                return StopReason(
                    "reward", f"its last {EPISODES} episodes average {mean:.3f}, against {rules.reward:g}"
                )
        if rules.minutes is not None and seconds >= 60 * rules.minutes:
            return StopReason("minutes", f"{rules.minutes:g} minutes have passed")
        # With no window scored since the best one, there is no sign yet that learning has stalled.
        if rules.patience is not None and self._windows_since_best and step - self._improved_at >= rules.patience:
            return StopReason("patience", f"it has had no new best model for {step - self._improved_at} steps")
        return None

    def _start_afresh(self, step: int, version: int) -> None:
        self.best = self._unconfirmed_best = None
        self._recent, self._lengths, self._before_resume = [], [], []
        self._windows_since_best = 0
        self._improved_at = step
        self._open_window(version)

    def _open_window(self, version: int) -> None:
        self._total = 0.0
        self._count = 0
        self._coverage = 0.0
        self._opened_at = version

    @property
    def _recent_is_fair(self) -> bool:
        return len(self._recent) == EPISODES and sum(coverage for _, coverage in self._recent) >= 0

    @property
    def _longer_is_better(self) -> bool:
        """Returns whether episode returns rise with length.

        If so, the long episodes still being played could only raise the mean.
        """
        returns = self.recent
        lengths = self._lengths
        varied = len(lengths) == EPISODES and len(set(lengths)) > 1 and len(set(returns)) > 1
        return varied and statistics.correlation(returns, lengths) > 0.5

    def _compete(self, value: float, episodes: int, step: int) -> Score | None:
        if self.best is not None and value <= self.best:
            return None
        self.best = value
        self._improved_at = step
        self._windows_since_best = 0
        return Score(self.measure, value, episodes, self._lessons or {})


def _pays_alike(before: list[float], after: list[float]) -> bool:
    """Returns whether two samples of returns agree, and are steady enough to have shown a change by a quarter."""
    if min(len(before), len(after)) < 2:
        return False
    margin = 3 * math.sqrt(statistics.variance(before) / len(before) + statistics.variance(after) / len(after))
    mean = statistics.fmean(before)
    return abs(statistics.fmean(after) - mean) <= margin < abs(mean) / 4
