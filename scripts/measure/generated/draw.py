"""From a seed to a fair game. No learner has a say in which games are kept."""

import numpy as np
from numpy.random import Generator

from scripts.measure.generated import rewrites
from scripts.measure.generated.families import FAMILIES, KINDS
from scripts.measure.generated.game import Game, Rules
from scripts.measure.generated.solver import best_policy, expected, mean_reward, plain_policy, random_policy

BUDGETS = {"bandit": 5000, "chain": 8000, "maze": 8000, "search": 6000, "memory": 8000}
RARE_BUDGET = 14000
RARE = 0.01
"""A reward is rare if random play finds it in at most this share of its episodes."""
_AGENTS = (1, 2, 4, 8, 16, 32, 64, 200)
_EPISODES_EACH = 8
"""Each agent has time for so many of the longest episodes, so that a learner can act on what it has learned."""
_TRIES = 1000


def make(seed: int) -> Game:
    random = np.random.default_rng(seed)
    while not (game := _draw(random, seed)):
        pass
    return game


def is_fair(rules: Rules, budget: int, rare: bool) -> bool:
    """Returns whether success can be found within the budget, is worth having, and needs no clock and no dawdling."""
    chance, length = (expected(rules, random_policy(rules), each) for each in (rules.success, 1))
    if (chance <= RARE) != rare or chance * budget / length < (12 if rare else 36):
        return False
    best, reward = best_policy(rules), mean_reward(rules)
    top = expected(rules, best, reward)
    gap = top - expected(rules, random_policy(rules), reward)
    # A bandit offers a success in each round, and other games one in each episode.
    offered = 1 if rules.leads[:, :, -1].any() else rules.limit
    if expected(rules, best, rules.success) < 0.95 * offered or gap < 0.3 * offered:
        return False
    return top - expected(rules, plain_policy(rules), reward) <= 0.01 * gap


def _draw(random: Generator, seed: int) -> Game | None:
    """Chooses the rewrites first and then looks for rules that are fair with them, so that none is crowded out."""
    family, kind, spelling, cost = (
        str(random.choice(each)) for each in (list(FAMILIES), KINDS, rewrites.SPELLINGS, rewrites.COSTS)
    )
    rare = family in ("chain", "maze") and random.random() < 0.5
    masks = kind != "continuous" and random.random() < 0.4
    budget = RARE_BUDGET if rare else BUDGETS[family]
    for _ in range(_TRIES):
        rules = rewrites.with_step_cost(random, rewrites.spelled(FAMILIES[family](random, kind), spelling), cost)
        rules = rewrites.masked(random, rules) if masks else rules
        if is_fair(rules, budget, rare):
            break
    else:
        return None
    words = [family, kind, *["rare reward"] * rare, spelling, cost, *["masks"] * masks]

    gamble = None
    if not rare and random.random() < (0.7 if family == "bandit" else 0.3):  # Its noise would drown a few successes.
        words.append(str(random.choice(rewrites.GAMBLES)))
        continuous = kind == "continuous" or (kind == "both" and random.random() < 0.5)
        gamble = rewrites.gamble(random, words[-1], continuous, random.uniform(0.3, 0.6) * _gap_a_step(rules), budget)

    look = rewrites.Look(*(random.random(len(rewrites.Look._fields)) < 0.4).tolist())
    scale = 10.0 ** random.integers(-4, 7) if random.random() < 0.7 else 1.0
    max_step = random.random() < 0.5
    agents = min(int(random.choice(_AGENTS)), budget // (_EPISODES_EACH * rules.limit))
    ending = f"{'Max Step' if max_step else 'EndEpisode'} at {rules.limit}"
    words += [f"rewards x{scale:g}", *look.words(), ending, f"{agents} agent{'s' * (agents > 1)}"]
    sensor = rewrites.sensor(random, rules.view, look)
    return Game(seed, rules, gamble, sensor, float(scale), max_step, agents, budget, tuple(words))


def _gap_a_step(rules: Rules) -> float:
    """Returns what good play gains over random play, for each step that it takes."""
    good, reward = plain_policy(rules), mean_reward(rules)
    return (expected(rules, good, reward) - expected(rules, random_policy(rules), reward)) / expected(rules, good, 1)
