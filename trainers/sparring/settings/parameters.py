"""Environment parameters: constants, samplers and curricula."""

from collections.abc import Iterator
from typing import Literal

import attrs

from sparring.settings.fields import MAX_INT32, REQUIRED, Section, setting


@attrs.frozen(kw_only=True)
class Sampler(Section):
    """The base of the distributions from which a game draws an environment parameter."""

    seed: int = setting(-1, "The random seed. -1 derives it from the run's.", least=-MAX_INT32, most=MAX_INT32)


@attrs.frozen(kw_only=True)
class Constant(Sampler):
    """A sampler that always gives one value."""

    value: float = setting(0.0, "The value.")


@attrs.frozen(kw_only=True)
class Uniform(Sampler):
    """A sampler that draws uniformly from one interval."""

    min_value: float = setting(0.0, "The lowest value.")
    max_value: float = setting(1.0, "The highest value.")

    def mistakes(self) -> Iterator[tuple[str, str]]:
        if self.min_value > self.max_value:
            yield "min_value", f"{self.min_value} is above max_value {self.max_value}. Swap them."


@attrs.frozen(kw_only=True)
class Gaussian(Sampler):
    """A sampler that draws from a normal distribution."""

    mean: float = setting(1.0, "The mean.")
    st_dev: float = setting(1.0, "The standard deviation.", least=0)


@attrs.frozen(kw_only=True)
class MultiRangeUniform(Sampler):
    """A sampler that draws uniformly from several intervals."""

    intervals: tuple[tuple[float, ...], ...] = setting(((0.0, 1.0),), "Pairs of lowest and highest value.")

    def mistakes(self) -> Iterator[tuple[str, str]]:
        if not self.intervals or any(len(pair) != 2 or pair[0] > pair[1] for pair in self.intervals):
            yield "intervals", "write pairs with the lower value first, such as [[1, 2], [5, 8]]."


SAMPLERS: dict[str, type[Sampler]] = {
    "constant": Constant,
    "uniform": Uniform,
    "gaussian": Gaussian,
    "multirangeuniform": MultiRangeUniform,
}


@attrs.frozen(kw_only=True)
class CompletionCriteria(Section):
    """The condition on which a curriculum's lesson ends."""

    lenient = True

    behavior: str = setting(REQUIRED, "The behavior whose results count.")
    measure: Literal["reward", "progress", "group_reward", "elo", "statistic"] = setting(
        "reward", "What is compared with the threshold."
    )
    statistic: str | None = setting(None, "With `measure: statistic`, the name that the game reports it under.")
    min_lesson_length: int = setting(0, "Episodes that must finish first.", least=0)
    signal_smoothing: bool = setting(True, "Smooth the measure from episode to episode.")
    threshold: float = setting(0.0, "The lesson ends when the measure is above this.")
    require_reset: bool = setting(False, "Reset the games when the lesson ends.")

    def mistakes(self) -> Iterator[tuple[str, str]]:
        if self.measure == "progress" and not 0 <= self.threshold <= 1:
            yield ("threshold", f"progress runs from 0 to 1, so {self.threshold} is no use. Give a share of max_steps.")
        if (self.measure == "statistic") != (self.statistic is not None):
            yield "measure", "`measure: statistic` and `statistic: NAME` go together. Write both, or neither."


@attrs.frozen(kw_only=True)
class Lesson(Section):
    """One stage of a curriculum: a parameter's value, and when to go on."""

    value: Sampler = setting(REQUIRED, "A number or a sampler.")
    name: str = setting(REQUIRED, "Shown in the console.")
    completion_criteria: CompletionCriteria | None = setting(None, "When to go on. The last lesson has none.")


@attrs.frozen(kw_only=True)
class ParameterSettings(Section):
    """An environment parameter's curriculum. A plain number or sampler is a curriculum of one lesson."""

    curriculum: tuple[Lesson, ...] = setting(REQUIRED, "The lessons, in order.")

    def mistakes(self) -> Iterator[tuple[str, str]]:
        if not self.curriculum:
            yield "curriculum", "it has no lessons. Add one, with a name and a value."
        for lesson in self.curriculum[:-1]:
            if lesson.completion_criteria is None:
                yield "curriculum", f"lesson {lesson.name!r} would never end. Give it completion_criteria."
