"""The ways in which people write one game differently."""

from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from scripts.measure.generated.game import Axis, Gamble, Rules, Sensor

SPELLINGS = ("success +1", "success +1 and failure -1", "success 0 among penalties")
COSTS = ("no step cost", "fixed step cost", "varying step cost")
GAMBLES = ("rare penalty", "rare jackpot")


def spelled(rules: Rules, spelling: str) -> Rules:
    """Pays for success and failure. Among penalties, running out of time costs as much as failing."""
    penalties = np.where(rules.failure, 1, ~rules.success / rules.limit)
    pay = (1.0 * rules.success, 1.0 * rules.success - rules.failure, -penalties)[SPELLINGS.index(spelling)]
    return rules._replace(reward=rules.reward + pay)


def with_step_cost(random: Generator, rules: Rules, kind: str) -> Rules:
    """Charges each step but a success. The longest episode pays from a hundredth to a half of what success is worth."""
    cost = ~rules.success * 10 ** random.uniform(-2, -0.3) / rules.limit
    return (rules, rules._replace(reward=rules.reward - cost), rules._replace(cost=cost))[COSTS.index(kind)]


def masked(random: Generator, rules: Rules) -> Rules:
    """Forbids one choice in about half of the views. A mask goes by the view, so it gives nothing hidden away."""
    views, view = np.unique(rules.view, axis=0, return_inverse=True)
    choices = rules.axes[0].size
    forbidden = random.integers(2 * choices, size=len(views))
    forbidden[random.integers(len(views))] %= choices
    return rules._replace(allowed=forbidden[view.reshape(-1, 1)] != np.arange(choices))


def gamble(random: Generator, kind: str, continuous: bool, stake: float, budget: int) -> Gamble:
    """Returns a gamble in which the side that usually pays `stake` more is worth `stake` less.

    The better side is worth nothing, so it never pays to stay for more. Random play meets the rare event 64 to 128
    times in the budget, which puts the two sides at least four standard errors apart.
    """
    chance = 2 * random.uniform(64, 128) / budget
    usual, rare = (((0, 1), (0, -2 / chance)), ((-1, -2), (0, 2 / chance)))[GAMBLES.index(kind)]
    order = random.permutation(2)
    return Gamble(Axis(2, continuous), stake * np.array(usual)[order], stake * np.array(rare)[order], chance)


class Look(NamedTuple):
    """Which rewrites the observations get."""

    dips: bool
    shifted: bool
    scaled: bool
    negated: bool
    constant_columns: bool
    noisy_columns: bool

    def words(self) -> list[str]:
        return [name.replace("_", " ") for name, chosen in self._asdict().items() if chosen]


def sensor(random: Generator, view: np.ndarray, look: Look) -> Sensor:
    """Returns the view as the game sends it. Each column gets a shift, a scale, a sign and a place of its own."""
    constant, noisy = random.integers(1, 5, 2) * (look.constant_columns, look.noisy_columns)
    table = np.hstack([1 - view if look.dips else view, np.ones((len(view), constant)), np.zeros((len(view), noisy))])
    width = table.shape[1]
    shift = look.shifted * random.choice([-1, 1], width) * 10 ** random.uniform(-0.5, 2, width)
    scale = 10 ** (look.scaled * random.uniform(-2, 3, width))
    sign = np.where(look.negated & (random.random(width) < 0.75), -1, 1)
    noise = 0.5 * scale * (np.arange(width) >= width - noisy)
    order = random.permutation(width)
    return Sensor(((table + shift) * scale * sign)[:, order], noise[order])
