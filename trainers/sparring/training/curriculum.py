"""Environment parameters, and when each goes on to its next lesson."""

import logging
import statistics
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, NamedTuple

import attrs

from sparring.base.errors import SparringError, did_you_mean, listed
from sparring.base.experience import Episodes
from sparring.base.seeds import nth_seed
from sparring.base.state import Stateful
from sparring.settings.parameters import CompletionCriteria, Constant, Sampler
from sparring.settings.run import RunSettings
from sparring.stats.intervals import Estimate

logger = logging.getLogger(__name__)

FEWEST_EPISODES = 10
"""Stands in for a `min_lesson_length` of 0, with which one lucky episode would end a lesson."""
SUMMARIES_TO_WAIT = 5
"""The summaries after which a behavior or statistic that a lesson names, and that has not come, is a mistake."""
_CHECKED = 100
"""The latest returns that must not be clearly below a threshold. Among many, some few in a row are lucky."""
_RETURNS = ("reward", "group_reward")
_AVERAGED = (*_RETURNS, "statistic")


class BehaviorProgress(NamedTuple):
    """How far a behavior has come: its share of `max_steps`, and its Elo rating."""

    progress: float
    elo: float | None


class Curriculum(Stateful):
    """Tracks each environment parameter's lesson, and advances it when its completion criteria are met."""

    saved = ("_episodes", "_windows", "_smoothed")

    def __init__(self, settings: RunSettings, seed: int) -> None:
        self._curricula = {name: each.curriculum for name, each in (settings.environment_parameters or {}).items()}
        self._listed = set(settings.behaviors)
        self._seed = seed
        self.lessons = dict.fromkeys(self._curricula, 0)
        self._episodes: dict[str, int] = {}
        """Each behavior's episodes since any lesson last changed. The windows begin then too."""
        self._windows: dict[str, list[float]] = {}
        self._smoothed: dict[str, float] = {}
        self._sizes: dict[str, int] = {}
        for lessons in self._curricula.values():
            for lesson in lessons[:-1]:
                if criteria := lesson.completion_criteria:
                    self._sizes[criteria.behavior] = max(self._sizes.get(criteria.behavior, 1), _needed(criteria))
        self._progress: dict[str, BehaviorProgress] = {}
        self._statistics: set[str] = set()
        self._summaries_unheard: dict[tuple[str, str], int] = {}

    def state_dict(self) -> dict[str, Any]:
        lessons = {name: [index, self._curricula[name][index].name] for name, index in self.lessons.items()}
        return super().state_dict() | {"lessons": lessons, "values": self._values()}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """Restores the curriculum from a checkpoint.

        A lesson is found by its name, since others may have been added or removed.
        """
        super().load_state_dict(state)
        for name in self._curricula.keys() & state["lessons"].keys():
            index, title = state["lessons"][name]
            titles = [lesson.name for lesson in self._curricula[name]]
            namesakes = [at for at, each in enumerate(titles) if each == title]
            self.lessons[name] = min(namesakes or range(len(titles)), key=lambda at: abs(at - index))
            if not namesakes:
                message = "Parameter %r was in lesson %r, which it now lacks. It goes on in %r."
                logger.warning(message, name, title, titles[self.lessons[name]])
        if state["values"] not in (None, self._values()):
            self.forget_measures()

    def skip_to(self, lessons: Mapping[str, float]) -> None:
        """Goes to lessons by their numbers, which is all that ML-Agents saves."""
        before = dict(self.lessons)
        for name in self._curricula.keys() & lessons.keys():
            self.lessons[name] = min(max(int(lessons[name]), 0), len(self._curricula[name]) - 1)
        if self.lessons != before:
            self.forget_measures()

    @property
    def is_over(self) -> bool:
        """Says whether each parameter is in its last lesson."""
        return not any(self._open())

    def describe(self) -> list[str]:
        """Returns a line for the live view on each parameter that has several lessons."""
        return [
            f"{name}: lesson {self.lessons[name] + 1} of {len(lessons)}, {lessons[self.lessons[name]].name}"
            for name, lessons in self._curricula.items()
            if len(lessons) > 1
        ]

    def parameters(self) -> dict[str, Sampler]:
        """Returns each parameter's current sampler, to send to the games.

        Samplers without a seed get theirs from the run's, and their place in the file.
        """
        samplers = {}
        place = 0
        for name, lessons in self._curricula.items():
            for index, lesson in enumerate(lessons):
                value = lesson.value
                if value.seed == -1:
                    value = attrs.evolve(value, seed=nth_seed(self._seed, -place % 2**32) % 2**31)
                    place += 1
                if index == self.lessons[name]:
                    samplers[name] = value
        return samplers

    def announce(self, names: Iterable[str]) -> None:
        """Logs the lesson and value of each of these parameters."""
        for name in names:
            lesson = self._curricula[name][self.lessons[name]]
            value = lesson.value.value if isinstance(lesson.value, Constant) else lesson.value
            logger.info("Parameter %r is in lesson %r and has value %s.", name, lesson.name, value)

    def observe_statistic(self, key: str, values: list[float]) -> None:
        """Records the values of a game's statistic, for the lessons that watch it."""
        self._statistics.add(key)
        for window in {_window(each) for _, each in self._open() if each.statistic == key}:
            self._remember(window, values)
        self._smooth(len(values), lambda criteria: criteria.statistic == key)

    def observe(
        self, behavior: str, progress: BehaviorProgress, episodes: Episodes | None, returns: list[float] | None = None
    ) -> None:
        """Records a behavior's progress and settled episodes. `returns`, if given, stand in for their rewards."""
        self._progress[behavior] = progress
        if behavior not in self._sizes:
            return
        own = of_groups = returns or []
        if episodes:
            self._episodes[behavior] = self._episodes.get(behavior, 0) + len(episodes.reward)
            if returns is None:
                own, of_groups = episodes.reward.tolist(), episodes.group_reward[episodes.is_side].tolist()
        self._remember(f"reward of {behavior}", own)
        self._remember(f"group_reward of {behavior}", of_groups)
        self._smooth(len(own), lambda criteria: criteria.behavior == behavior and criteria.statistic is None)

    def advance(self) -> list[CompletionCriteria]:
        """Ends the lessons that are passed, and returns their criteria."""
        passed = {name: criteria for name, criteria in self._open() if not self._unmet(name, criteria)}
        if passed:
            self.forget_measures()
            self.lessons |= {name: self.lessons[name] + 1 for name in passed}
            self.announce(passed)
        return list(passed.values())

    def explain(self, behavior: str) -> None:
        """Logs where each lesson stands and what holds it back, at a summary of `behavior`."""
        for name, criteria in self._open():
            self._check_names(name, criteria, behavior)
            if criteria.behavior == behavior:
                lessons = self._curricula[name]
                index = self.lessons[name]
                measure = self._measure(name, criteria)
                logger.info(
                    "Parameter %r is in lesson %r (%d of %d). Its %s is %s against a threshold of %g. Waiting for %s.",
                    *(name, lessons[index].name, index + 1, len(lessons), criteria.statistic or criteria.measure),
                    "unknown" if measure is None else f"{measure:.3f}",
                    criteria.threshold,
                    " and ".join(self._unmet(name, criteria)) or "nothing",
                )

    def _open(self) -> Iterator[tuple[str, CompletionCriteria]]:
        for name, index in self.lessons.items():
            lessons = self._curricula[name]
            if index < len(lessons) - 1 and (criteria := lessons[index].completion_criteria):
                yield name, criteria

    def _values(self) -> dict[str, str]:
        """Describes each parameter's value, so that a resume can tell if one was edited."""
        return {name: repr(self._curricula[name][index].value) for name, index in self.lessons.items()}

    def forget_measures(self) -> None:
        self._episodes = {}
        self._windows = {}
        self._smoothed = {}

    def _smooth(self, count: int, applies: Callable[[CompletionCriteria], bool]) -> None:
        """Updates the measures whose windows have `count` new values. Each keeps a quarter of the smoothed value."""
        for name, criteria in self._open():
            if count and applies(criteria) and (window := self._windows.get(_window(criteria))):
                mean = statistics.fmean(window[-self._sizes[criteria.behavior] :])
                kept = 0.25**count if criteria.signal_smoothing else 0.0
                self._smoothed[name] = kept * self._smoothed.get(name, mean) + (1 - kept) * mean

    def _remember(self, window: str, values: list[float]) -> None:
        if values:
            self._windows[window] = (self._windows.get(window, []) + values)[-max(_CHECKED, *self._sizes.values()) :]

    def _measure(self, name: str, criteria: CompletionCriteria) -> float | None:
        if criteria.measure in _AVERAGED:
            return self._smoothed.get(name)
        progress = self._progress.get(criteria.behavior)
        if progress is None:
            return None
        return progress.elo if criteria.measure == "elo" else progress.progress

    def _unmet(self, name: str, criteria: CompletionCriteria) -> list[str]:
        measure = self._measure(name, criteria)
        count = self._episodes.get(criteria.behavior, 0)
        if criteria.measure in _AVERAGED:
            count = len(self._windows.get(_window(criteria), ()))
        unmet = [] if measure is not None and measure > criteria.threshold else ["the measure to pass the threshold"]
        if count < _needed(criteria):
            kind = "values" if criteria.statistic else "episodes"
            unmet.append(f"more {kind} ({count} of {_needed(criteria)}, min_lesson_length)")
        elif not unmet and criteria.measure in _RETURNS and count > _needed(criteria):
            longer = Estimate.of(self._windows[_window(criteria)][-max(_CHECKED, _needed(criteria)) :])
            if longer.mean + longer.error < criteria.threshold:
                unmet.append(f"that to last, since the latest {longer.size} average {longer.mean:.3f}")
        return unmet

    def _check_names(self, name: str, criteria: CompletionCriteria, summarized: str) -> None:
        known: Mapping[str, object] | set[str]
        if criteria.behavior not in self._progress:
            kind, wanted, known = "behavior", criteria.behavior, self._progress
            fix = "If it only appears late, list it under `behaviors`."
        elif criteria.statistic is not None and criteria.statistic not in self._statistics:
            kind, wanted, known = "statistic", criteria.statistic, self._statistics
            fix = "If it is only rare, have the game report it in every episode, even as 0."
        else:
            return
        message = (
            f"Parameter {name!r} waits for the {kind} {wanted!r}, but the game has shown only {listed(known)}."
            f"{did_you_mean(wanted, known)}"
        )
        waited = self._summaries_unheard.get((name, summarized), 0) + 1
        self._summaries_unheard[name, summarized] = waited
        if waited >= SUMMARIES_TO_WAIT and (kind == "statistic" or wanted not in self._listed):
            raise SparringError(f"{message} Correct the name, and go on with --resume. {fix}")
        logger.warning("%s", message)


def _needed(criteria: CompletionCriteria) -> int:
    return criteria.min_lesson_length or (FEWEST_EPISODES if criteria.measure in _AVERAGED else 0)


def _window(criteria: CompletionCriteria) -> str:
    return f"{criteria.measure} of {criteria.behavior}" + (f": {criteria.statistic}" if criteria.statistic else "")
