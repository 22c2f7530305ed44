"""Finds a bot of a given skill by playing: an earlier snapshot, in the best model's manner, that reacts more slowly."""

import bisect
import logging
from collections.abc import Callable, Sequence

import attrs

from sparring.saving.checkpoint import Checkpoint
from sparring.saving.choose import NEAR_SKILL

logger = logging.getLogger(__name__)

_NEAR = 0.04
"""The search ends this near to the wanted score, as a share of the range from random play to the best."""
_LONGEST_DELAY = 32
_MOST_HALVINGS = 4


def find_weaker(
    snapshots: Sequence[Checkpoint], skill: float, random: float, score: Callable[[Checkpoint], float], can_delay: bool
) -> Checkpoint:
    """Returns the bot that scores nearest to that share of the way from `random` to the last of the `snapshots`.

    It takes the weakest snapshot that scores enough. Its delay is doubled until it scores too little, then bisected.
    """
    tried: dict[tuple[int, float], float] = {}

    def bot(index: int, delay: float) -> Checkpoint:
        manner = attrs.evolve(snapshots[index].manner, delay=delay)
        return attrs.evolve(snapshots[index], manner=manner, manner_score=None)

    def earns(index: int, delay: float = 0) -> float:
        if (index, delay) not in tried:
            tried[index, delay] = score(bot(index, delay))
        return tried[index, delay]

    if skill == 1:
        return snapshots[-1]
    span = earns(len(snapshots) - 1) - random
    wanted = random + skill * span
    index = bisect.bisect_left(range(len(snapshots) - 1), True, key=lambda each: earns(each) >= wanted)
    quick, slow, halvings = 0.0, None, 0
    while min(abs(each - wanted) for each in tried.values()) > _NEAR * span and halvings < _MOST_HALVINGS:
        delay = max(2 * quick, 1) if slow is None else (quick + slow) / 2
        if delay > _LONGEST_DELAY or not can_delay:
            break
        halvings += slow is not None
        quick, slow = (delay, slow) if earns(index, delay) > wanted else (quick, delay)
    nearest = min(tried, key=lambda each: abs(tried[each] - wanted))
    message = "Random play scores %.3f and the best model %.3f, so skill %g is a score of %.3f."
    logger.info(message, random, random + span, skill, wanted)
    if abs(tried[nearest] - wanted) > NEAR_SKILL * abs(span):
        message = "No earlier or slower bot scores near that. The nearest has %.3f. --mistakes weakens any bot."
        logger.warning(message, tried[nearest])
    return bot(*nearest)
