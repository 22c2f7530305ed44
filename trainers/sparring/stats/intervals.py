"""Confidence intervals and tests: for many episodes, and for a few seeds from Student's t distribution."""

import math
import statistics
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

_ANGLES = np.linspace(0, math.pi / 2, 5001)

FEWEST_SEEDS = 3
"""The seeds that a comparison needs. With two, equal settings differ too often: a seed may solve its game or not."""


class Estimate(NamedTuple):
    """The mean of many samples, such as episodes' returns, with what is needed to know its error."""

    size: int
    mean: float
    variance: float

    @classmethod
    def of(cls, samples: Sequence[float]) -> "Estimate":
        return cls(len(samples), float(np.mean(samples)), float(np.var(samples)))

    @property
    def error(self) -> float:
        """Returns the standard error of the mean."""
        return math.sqrt(self.variance / max(self.size - 1, 1))

    def surely_above(self, other: "Estimate", errors: float = 3) -> bool:
        """Returns whether the mean is the higher by that many standard errors, and by more than rounding."""
        return self.mean - other.mean > errors * math.hypot(self.error, other.error) + 1e-5 * abs(self.mean)

    def differs_from(self, other: "Estimate") -> bool:
        return self.surely_above(other) or other.surely_above(self)

    def pooled(self, other: "Estimate") -> "Estimate":
        """Returns the estimate from both sets of samples."""
        size = self.size + other.size
        mean = (self.size * self.mean + other.size * other.mean) / size
        squares = sum(each.size * (each.variance + (each.mean - mean) ** 2) for each in (self, other))
        return Estimate(size, mean, squares / size)


@lru_cache(64)
def student_quantile(confidence: float, freedom: float) -> float:
    """Returns the t for which the interval from -t to t has this probability.

    With t = sqrt(freedom) * tan(angle), the density of the angle is a power of its cosine, which is easily summed.
    """
    density = np.cos(_ANGLES) ** (freedom - 1)
    area = np.append(0, np.cumsum(density[1:] + density[:-1]))
    return math.sqrt(freedom) * math.tan(np.interp(confidence * area[-1], area, _ANGLES))


def interval_95(samples: Sequence[float], centre: float | None = None) -> list[float] | None:
    """Returns the 95% interval of the samples' mean, or that width around `centre`. A single sample has none."""
    if len(samples) < 2:
        return None
    centre = statistics.fmean(samples) if centre is None else centre
    margin = student_quantile(0.95, len(samples) - 1) * statistics.stdev(samples) / math.sqrt(len(samples))
    return [centre - margin, centre + margin]


def with_interval(mean: float, interval: list[float] | None) -> str:
    """Returns a mean as text, with its 95% interval if it has one."""
    if not interval:
        return f"{mean:.3f}"
    return f"{mean:.3f} (95% interval {interval[0]:.3f} to {interval[1]:.3f})"


def surely_higher(one: Sequence[float], other: Sequence[float], error_rate: float) -> bool:
    """Returns whether the mean of `one` is the higher by Welch's two-sided test."""
    if min(len(one), len(other)) < FEWEST_SEEDS:
        return False
    gap = statistics.fmean(one) - statistics.fmean(other)
    variances = [statistics.variance(each) / len(each) for each in (one, other)]
    total = sum(variances)
    if not total:
        return gap > 0 and min(len(one), len(other)) > 3  # With fewer, a score of all or nothing can fall so by luck.
    freedom = 1 / sum((part / total) ** 2 / (len(each) - 1) for part, each in zip(variances, (one, other), strict=True))
    # A few samples can lie close together by luck, so the pooled variance holds if it gives the wider margin.
    pooled = sum((len(each) - 1) * statistics.variance(each) for each in (one, other)) / (len(one) + len(other) - 2)
    standard_error = math.sqrt(max(total, pooled * (1 / len(one) + 1 / len(other))))
    return gap > student_quantile(1 - error_rate, freedom) * standard_error
