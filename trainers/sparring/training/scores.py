"""A behavior's score in training: the mean return of a window of episodes, or its Elo under self-play.

Episodes fill the windows in the order in which they began, so a window waits for its slow ones. Windows grow with the
run, so that early progress is seen soon, and late differences are measured well. With `self_play.all_seats`, a window's
Elo is fitted to the rating matches that were played during it.
"""

from collections import deque
from collections.abc import Mapping
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from sparring.base.experience import Episodes
from sparring.base.state import Stateful
from sparring.saving.checkpoint import Score
from sparring.settings.behavior import BehaviorSettings
from sparring.stats.intervals import Estimate
from sparring.stats.matches import performance_rating

EPISODES = 100
"""The number of the latest episodes whose mean return is shown."""
FEWEST_EPISODES, MOST_EPISODES = 30, 1000
"""Between these, a window is full when it has a tenth as many steps as came before it."""
_PROGRESS = 0.1
"""The share of all that has been gained by which a score must rise to count as progress."""


class Window(NamedTuple):
    """Episodes that were scored together."""

    score: Estimate
    version: float
    """The policy's version in the middle of its episodes, on average."""
    span: float
    """The share of all updates so far that came during one of its episodes, on average."""
    is_changed_game: bool
    """It is the first after a resume, and the game now pays less than it did just before."""


class Scores(Stateful):
    """Scores one behavior's episodes in the current lesson, and tracks its progress. It touches no file."""

    saved = ("recent", "lessons", "played", "progress_at", "top_return", "has_learned", "is_from_scratch")
    _ESTIMATES = "first", "latest", "_at_progress"

    def __init__(self, settings: BehaviorSettings) -> None:
        self._by_group = settings.hyperparameters.uses_groups
        if settings.self_play:
            self.measure = "Elo"
        else:
            self.measure = "group reward" if self._by_group else "reward"
        self.random_rating = settings.self_play.initial_elo if settings.self_play and settings.plays_all_seats else None
        """The Elo of random play, if rating matches give the score."""
        self.own_rewards: list[float] = []
        """The latest episodes' returns without the group's reward, across lessons, as training_status.json has them."""
        self.lessons: dict[str, int] | None = None
        self.recent: list[float] = []
        """The returns of the episodes that ended last."""
        self.settled: deque[float] = deque(maxlen=MOST_EPISODES)
        """The latest returns in the order of their beginning."""
        self.settled_count = 0
        self._before_resume: Estimate | None = None
        self._newest_version = -1
        self._start_afresh()

    @property
    def mean_return(self) -> float | None:
        return float(np.mean(self.recent)) if self.recent else None

    @property
    def mean_own_reward(self) -> float | None:
        return float(np.mean(self.own_rewards)) if self.own_rewards else None

    @property
    def rating(self) -> float | None:
        """Returns the Elo that rating matches have last given, if the score goes by those."""
        return self.latest.mean if self.latest and self.random_rating is not None else self.random_rating

    @property
    def gain(self) -> float:
        """Returns how far the latest score is above the first."""
        return self.latest.mean - self.first.mean if self.first and self.latest else 0

    def state_dict(self) -> dict[str, Any]:
        estimates = {name.lstrip("_"): getattr(self, name) for name in self._ESTIMATES}
        return super().state_dict() | estimates | {"random_rating": self.random_rating}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        super().load_state_dict(state)
        for name in self._ESTIMATES:
            values = state[name.lstrip("_")]
            setattr(self, name, Estimate(*values) if values else None)
        if state["random_rating"] != self.random_rating:  # Self-play has been turned on or off.
            self._start_afresh()
        if self.latest and self.recent:  # The policy may have fallen since the last window.
            before = self.latest, Estimate.of(self.recent[-FEWEST_EPISODES:])
            self._before_resume = min(before, key=lambda each: each.mean - 3 * each.error)

    def begin_lessons(self, lessons: Mapping[str, int]) -> bool:
        """Forgets the scores if the lessons have changed, since they do not compare. Returns whether it did."""
        if changed := lessons != self.lessons:
            self.lessons = dict(lessons)
            self._start_afresh()
        return changed

    def whole(self, episodes: Episodes) -> Episodes:
        """Leaves out the agents that left their group early, and so have not seen all that it earned."""
        self._by_group |= bool(episodes.group_reward.any())
        return episodes.select(episodes.group_ended) if self._by_group else episodes

    def observe_ended(self, episodes: Episodes) -> None:
        """Takes episodes as they end, for the figures that are shown."""
        self.own_rewards = (self.own_rewards + episodes.reward.tolist())[-EPISODES:]
        self.recent = (self.recent + self.whole(episodes).returns.tolist())[-EPISODES:]

    def observe_matches(self, opponents: np.ndarray, results: np.ndarray) -> None:
        """Takes rating matches: their opponents' ratings, and this behavior's results."""
        self._opponents += opponents.tolist()
        self._results += results.tolist()

    def observe_settled(self, episodes: Episodes, rating: float | None) -> list[Window]:
        """Takes episodes in the order in which they began, and returns the windows that they close.

        Those that began under one version stay together, so a window spans an update.
        """
        episodes = self.whole(episodes)
        returns = episodes.returns.tolist()
        versions = episodes.first_version
        self.settled.extend(returns)
        self.settled_count += len(returns)
        windows = []
        for start, end in pairwise([*np.flatnonzero(np.diff(versions, prepend=-1)), len(returns)]):
            if versions[start] > self._newest_version and self._window_is_full:
                windows.append(self._close_window(rating))
            self._newest_version = max(self._newest_version, versions[start])
            self._returns += returns[start:end]
            self._steps += int(episodes.length[start:end].sum())
            self._versions += versions[start:end].sum(), episodes.last_version[start:end].sum()
        return windows

    def as_score(self, estimate: Estimate, span: float = 0) -> Score:
        """Returns an estimate as a model's score, with a margin for luck.

        That is two standard errors, and what three episodes at the first score would take off: a few episodes that all
        went well have no spread, but prove little. Episodes that `span` much of the run prove little of any one model.
        """
        gained = max(estimate.mean - self.first.mean, 0) if self.first and self.measure != "Elo" else 0
        margin = (2 + span * estimate.size**0.5) * estimate.error + 3 * gained / estimate.size
        return Score(self.measure, estimate.mean, estimate.size, self.lessons or {}, margin=margin)

    def _start_afresh(self) -> None:
        self.recent = []
        self.settled.clear()
        self._before_resume = None
        self._open_window()
        self._forget_progress()

    def _forget_progress(self) -> None:
        self.first: Estimate | None = None
        self.latest: Estimate | None = None
        self._at_progress: Estimate | None = None
        self.played = self.progress_at = 0
        """The steps of all scored windows, and of those up to the middle of the last that made progress."""
        self.top_return = -np.inf
        self.has_learned = False
        """A score has been surely above the first."""
        self.is_from_scratch = False
        """The first score is that of untrained weights, and so of random play."""

    def _open_window(self) -> None:
        self._returns: list[float] = []
        self._opponents: list[float] = []
        self._results: list[float] = []
        self._steps = 0
        self._versions = np.zeros(2)
        """The sums of the versions under which its episodes began, and ended."""

    @property
    def _window_is_full(self) -> bool:
        has_enough_steps = 10 * self._steps >= self.played
        if self.rating is not None:
            return bool(self._returns) and len(self._results) >= FEWEST_EPISODES and has_enough_steps
        count = len(self._returns)
        return count >= MOST_EPISODES or (count >= FEWEST_EPISODES and has_enough_steps)

    def _close_window(self, rating: float | None) -> Window:
        returns = self._returns
        if self.rating is not None:
            score = performance_rating(np.array(self._opponents), np.array(self._results), self.rating)
        else:
            score = Estimate.of(returns) if rating is None else Estimate(len(returns), rating, 0)
        changed = rating is None and bool(self._before_resume and self._before_resume.surely_above(score))
        if changed:
            self._forget_progress()
            self.recent = self.recent[-len(returns) :]
        self._before_resume = None
        # Without its best episode, or one early jackpot would hide all later progress.
        self.first = self.first or (Estimate.of(sorted(returns)[:-1]) if rating is None else score)
        before = self._at_progress or self.first
        if score.surely_above(before, 2) and score.mean - before.mean > _PROGRESS * (score.mean - self.first.mean):
            before = score
            self.progress_at = self.played + self._steps // 2
        self._at_progress = before
        self.has_learned |= score.surely_above(self.first)
        self.top_return = max(self.top_return, *returns)
        self.played += self._steps
        self.latest = score
        began, ended = (self._versions / len(returns)).tolist()
        window = Window(score, (began + ended) / 2, (ended - began) / max(ended, 1), changed)
        self._open_window()
        return window
