"""The results of matches, and the Elo ratings that follow from them."""

import math
from typing import Any

import numpy as np

from sparring.stats.intervals import Estimate

ELO_UNIT = 400 / math.log(10)
"""The difference in rating that multiplies the odds of winning by e."""
_PRIOR_DRAWS = 2


def is_point(rewards: Any, stakes: float) -> np.ndarray:
    """Marks the rewards that are like a goal: over half of `stakes`, which is the largest size that one has had."""
    return np.abs(rewards) > stakes / 2


def match_result(last_reward: Any, timed_out: Any, lead: Any, points: Any, steps: Any) -> np.ndarray:
    """Returns 1 for a win, 0.5 for a draw and 0 for a loss, or NaN for a time-out that its rewards do not decide.

    A true ending goes by its last reward. If that is 0, or time ran out, it goes by the `lead`: the points won less
    those lost. Where half of the `steps` or more were `points`, those are only the usual cost or pay of a step.
    """
    by_points = np.sign(lead) * ((points == 1) | (2 * points < steps))
    sign = np.where(np.logical_or(timed_out, last_reward == 0), by_points, np.sign(last_reward))
    return np.where(np.logical_and(timed_out, sign == 0), np.nan, (sign + 1) / 2)


def by_stakes(results: np.ndarray, last_rewards: np.ndarray, stakes: float) -> np.ndarray:
    """Moves each result toward a draw by how far its last reward falls short of `stakes`. None counts as a draw.

    Otherwise a poker player that wins many small pots, and loses a few large ones, would be rated the better.
    """
    results = np.nan_to_num(results, nan=0.5)
    is_by_last = (np.sign(last_rewards) == 2 * results - 1) & (np.abs(last_rewards) > stakes / 100)
    return 0.5 + (results - 0.5) * np.where(is_by_last, np.abs(last_rewards) / (stakes or 1), 1)


def expected_result(rating: Any, opponent: Any) -> Any:
    """Returns the mean result that Elo's model expects of `rating` against `opponent`."""
    return (1 + np.tanh((rating - opponent) / ELO_UNIT / 2)) / 2


def performance_rating(opponents: np.ndarray, results: np.ndarray, prior: float) -> Estimate:
    """Returns the rating under which `results` (matches,) against `opponents` of known ratings are the most likely.

    Two draws against the rating `prior` are added, so that it stays finite if every match was won.
    """
    opponents = np.append(opponents, [prior] * _PRIOR_DRAWS)
    points = results.sum() + _PRIOR_DRAWS / 2
    rating = prior
    for _ in range(50):  # Newton's method.
        expected = expected_result(rating, opponents)
        information = (expected * (1 - expected)).sum()
        rating += ELO_UNIT * float(np.clip((points - expected.sum()) / information, -1, 1))
    size = max(len(results), 1)
    return Estimate(size, rating, float(ELO_UNIT**2 / information * max(size - 1, 1)))
