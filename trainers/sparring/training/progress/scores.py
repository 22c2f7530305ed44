"""A behavior's score in training: the mean return of a window of episodes, or its Elo under self-play.

It shows how the run is going, but is no one model's: the weights change while they play, and explore. Windows grow with
the run, so that early progress is seen soon, and late differences are measured well. With `self_play.all_seats`, a
window's Elo is fitted to the rating matches that were played during it.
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
from sparring.settings.rewards import describe_weights
from sparring.stats.intervals import Estimate
from sparring.stats.matches import performance_rating

EPISODES = 100
"""The number of the latest episodes whose mean return is shown."""
SMALLEST_WINDOW, LARGEST_WINDOW = 30, 1000
"""Between these, a window is full when it has a tenth as many steps as came before it."""
_FEWEST_LONG_EPISODES, _THEIR_STEPS = 10, 10_000
PROGRESS = 0.1
"""The share of all that has been gained by which a score must rise to count as progress."""
COPY_GROWTH = 1.04
"""How a lesson's steps grow from one stretch of its history, or one copy of the weights, to the next."""


class Window(NamedTuple):
    """Episodes that were scored together."""

    score: Estimate
    version: float
    """The policy's version in the middle of its episodes, on average."""


def last_progress(counts: np.ndarray, sums: np.ndarray, first: float, level: float) -> int:
    """Returns the stretch from which the score has been near `level`. `counts` and `sums` (stretches,) are of returns.

    Before that stretch it fell short, on the whole, by more than a share of its gain since `first`.
    """
    near = level - PROGRESS * abs(level - first)
    return int(np.argmin(np.append(0, np.cumsum(sums - near * counts))))


class Scores(Stateful):
    """Scores one behavior's episodes in the current lesson, and tracks its progress. It touches no file."""

    saved = (
        *("recent", "own_rewards", "lessons", "began_at", "mean_length", "top_return"),
        *("has_learned", "is_from_scratch", "_played", "_history", "_shown_at"),
    )
    first: Estimate | None
    latest: Estimate | None

    def __init__(self, settings: BehaviorSettings) -> None:
        self.measure = "group reward" if settings.hyperparameters.uses_groups else "reward"
        if weights := describe_weights(settings.rewards or {}):  # Returns under other weights do not compare.
            self.measure += f" [{weights}]"
        self.measure = "Elo" if settings.self_play else self.measure
        self.random_rating = settings.self_play.initial_elo if settings.self_play and settings.plays_all_seats else None
        """The Elo of random play, if rating matches give the score."""
        self.own_rewards: list[float] = []
        """The latest episodes' returns without the group's reward, across lessons, as training_status.json has them."""
        self.lessons: dict[str, int] | None = None
        self.mean_length = 0.0
        self.settled: deque[float] = deque(maxlen=LARGEST_WINDOW)
        """The latest returns of this launch."""
        self.settled_count = 0
        self.start_afresh(0)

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

    @property
    def progress_at(self) -> int:
        """Returns the steps of this lesson after which the score last made progress."""
        if not (self.first and self.latest and len(self._history)):
            return self._shown_at
        _, steps, counts, sums = self._history.T
        late = 3 * steps >= 2 * steps[counts > 0].max(initial=0)
        # One unlucky window must not make earlier play look as good as today's.
        level = max(self.latest.mean, sums[late].sum() / counts[late].sum() if counts[late].any() else -np.inf)
        stretch = min(last_progress(counts, sums, self.first.mean, level), len(steps) - 1)
        return max(int(steps[stretch]), self._shown_at)

    def state_dict(self) -> dict[str, Any]:
        return super().state_dict() | {"first": self.first, "latest": self.latest, "random_rating": self.random_rating}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        super().load_state_dict(state)
        self.first, self.latest = (Estimate(*state[key]) if state[key] else None for key in ("first", "latest"))
        if state["random_rating"] != self.random_rating:  # Self-play has been turned on or off.
            self.lessons = None

    def begin_lessons(self, lessons: Mapping[str, int], step: int) -> bool:
        """Forgets the scores if the lessons have changed, since they do not compare. Returns whether it did."""
        if changed := lessons != self.lessons:
            self.lessons = dict(lessons)
            self.start_afresh(step)
        return changed

    def start_afresh(self, step: int) -> None:
        self.began_at = step
        self.recent: list[float] = []
        self.settled.clear()
        self.first = self.latest = None
        self.top_return = -np.inf
        self.has_learned = False
        """A score has been surely above the first."""
        self.is_from_scratch = False
        """The first score is that of untrained weights, and so of random play."""
        self._history = np.zeros((0, 4))
        """For each stretch: its first version and step, and the number and the sum of the scores that began in it."""
        self._played = self._shown_at = 0
        self._open_window()

    def note_version(self, version: int, step: int) -> None:
        """Takes the version of the policy that plays from now on."""
        step -= self.began_at
        if not len(self._history) or (version > self._history[-1, 0] and step > COPY_GROWTH * self._history[-1, 1]):
            self._history = np.vstack((self._history, (version, step, 0, 0)))

    def note_progress(self, step: int) -> None:
        """Takes it that a play-off has shown a gain which the score does not, as in a game that gets harder."""
        self._shown_at, self.has_learned = step - self.began_at, True

    def note_resume(self, step: int) -> None:
        """Measures progress from the latest score on, since the game or the settings may have changed."""
        self.first, self.began_at, self.top_return = self.latest, step, -np.inf
        self._history, self._played, self._shown_at = self._history[:0], 0, 0

    def observe_matches(self, opponents: np.ndarray, results: np.ndarray) -> None:
        """Takes rating matches: their opponents' ratings, and this behavior's results."""
        self._opponents += opponents.tolist()
        self._results += results.tolist()

    def observe(self, episodes: Episodes, rating: float | None) -> list[Window]:
        """Takes episodes in the order in which they began, and returns the windows that they close."""
        self.own_rewards = (self.own_rewards + episodes.reward.tolist())[-EPISODES:]
        if not (sides := episodes.where(episodes.is_side)):
            return []
        returns, versions = sides.side_return.tolist(), sides.first_version
        self.recent = (self.recent + returns)[-EPISODES:]
        self.settled.extend(returns)
        self.settled_count += len(returns)
        if self.measure != "Elo":
            self._remember(versions, sides.side_return)
        windows = []
        for start, end in pairwise([*np.flatnonzero(np.diff(versions, prepend=-1)), len(returns)]):
            self._returns += returns[start:end]
            self._steps += int(sides.length[start:end].sum())
            self._versions += int(versions[start:end].sum() + sides.last_version[start:end].sum())
            if self._window_is_full:
                windows.append(self._close_window(rating))
        if not self.latest and self._returns:
            self.mean_length = self._steps / len(self._returns)
        return windows

    def as_score(self, estimate: Estimate) -> Score:
        """Returns an estimate from training as a score, with a margin for luck.

        That is two standard errors, and what three episodes at the first score would take off: a few episodes that all
        went well have no spread, but prove little.
        """
        gained = max(estimate.mean - self.first.mean, 0) if self.first and self.measure != "Elo" else 0
        margin = 2 * estimate.error + 3 * gained / estimate.size
        return Score(self.measure, estimate.mean, estimate.size, self.lessons or {}, margin=margin)

    def _remember(self, versions: np.ndarray, scores: np.ndarray) -> None:
        if len(self._history):
            stretches = (self._history[:, 0].searchsorted(versions, "right") - 1).clip(0)
            np.add.at(self._history[:, 2:], stretches, np.array((np.ones(len(scores)), scores)).T)

    def _open_window(self) -> None:
        self._returns: list[float] = []
        self._opponents: list[float] = []
        self._results: list[float] = []
        self._steps = self._versions = 0

    @property
    def _window_is_full(self) -> bool:
        count, has_enough_steps = len(self._returns), 10 * self._steps >= self._played
        if self.rating is not None:
            return len(self._results) >= SMALLEST_WINDOW and has_enough_steps
        fewest = _FEWEST_LONG_EPISODES if self._steps >= _THEIR_STEPS else SMALLEST_WINDOW
        return count >= LARGEST_WINDOW or (count >= fewest and has_enough_steps)

    def _close_window(self, rating: float | None) -> Window:
        returns = self._returns
        version = self._versions / 2 / len(returns)
        if self.rating is not None:
            score = performance_rating(np.array(self._opponents), np.array(self._results), self.rating)
        else:
            score = Estimate.of(returns) if rating is None else Estimate(len(returns), rating, 0)
        if self.measure == "Elo":
            self._remember(np.array([version]), np.array([score.mean]))
        # Without its best episode, or one early jackpot would hide all later progress.
        self.first = self.first or (Estimate.of(sorted(returns)[:-1]) if rating is None else score)
        self.has_learned |= score.surely_above(self.first)
        self.top_return = max(self.top_return, *returns)
        self._played += self._steps
        self.latest, self.mean_length = score, self._steps / len(returns)
        self._open_window()
        return Window(score, version)
