"""Exact values, by dynamic programming over the steps of an episode.

The optimum is the highest expected undiscounted return of an episode. It is over all policies, with any memory and
with a clock, but in a blind search. There it is over those that go by the present observation alone, so an agent that
remembers which doors it has tried can score a little above 1.

A policy is the chance of each move, as (states, moves), or as (steps, states, moves) if it has a clock.
"""

import numpy as np

from scripts.measure.generated.game import Game, Rules

_DISCOUNT, _SWEEPS = 0.99, 500


def mean_reward(rules: Rules) -> np.ndarray:
    return rules.reward - rules.cost


def expected(rules: Rules, policy: np.ndarray, each_step: np.ndarray | float) -> float:
    """Returns the expected sum over an episode of `each_step`, which is one number or (states, moves)."""
    total, here = 0.0, rules.start
    for chances in np.broadcast_to(policy, (rules.limit, *rules.reward.shape)):
        taken = here[:, None] * chances
        total += float((taken * each_step).sum())
        here = np.einsum("sm,smn->n", taken, rules.leads)[:-1]
    return total


def random_policy(rules: Rules) -> np.ndarray:
    return _normalised(rules.allowed_moves)


def best_policy(rules: Rules) -> np.ndarray:
    """Returns a policy, with a clock, that reaches the optimum."""
    return np.array(_backwards(rules, rules.limit, 1.0)[::-1])


def plain_policy(rules: Rules) -> np.ndarray:
    """Returns the best policy for an agent that has no clock and discounts by 0.99, as learners do."""
    return _backwards(rules, _SWEEPS, _DISCOUNT)[-1]


def optimum(game: Game) -> float:
    side = game.gamble.means.max() if game.gamble else 0
    return game.scale * expected(game.rules, best_policy(game.rules), mean_reward(game.rules) + side)


def random_value(game: Game) -> float:
    """Returns the expected return of actions that are uniform over all that is allowed."""
    side = game.gamble.means.mean() if game.gamble else 0
    return game.scale * expected(game.rules, random_policy(game.rules), mean_reward(game.rules) + side)


def _backwards(rules: Rules, steps: int, discount: float) -> list[np.ndarray]:
    """Returns the best policy with one step left, with two, and so on."""
    allowed, reward, leads = rules.allowed_moves, mean_reward(rules), rules.leads[:, :, :-1]
    guess = rules.guess * allowed
    must_guess = guess.any(axis=1, keepdims=True)
    value, policies = np.zeros(len(reward)), []
    for _ in range(steps):
        worth = reward + discount * (leads @ value)
        open_worth = np.where(allowed, worth, -np.inf)
        policies.append(_normalised(np.where(must_guess, guess, open_worth == open_worth.max(axis=1, keepdims=True))))
        value = (policies[-1] * worth).sum(axis=1)
    return policies


def _normalised(weights: np.ndarray) -> np.ndarray:
    return weights / weights.sum(axis=1, keepdims=True)
