"""What playing a model shows to be wrong with it, in plain words."""

from sparring.stats.intervals import Estimate

_FEWEST_EPISODES = 20
_DIFFERENT = 0.25
"""The share of a model's range of skill by which a difference is worth a warning."""


def no_better_than_random(own: Estimate, random: Estimate) -> str | None:
    """Returns a warning if, over enough episodes, a model's return is not surely above that of random play."""
    if own.size < _FEWEST_EPISODES or own.surely_above(random, 2):
        return None
    return (
        f"It does no better than random play: it returns {own.mean:.3g}, and random actions {random.mean:.3g}, in "
        f"{own.size} episodes each. Train it further. If success is rare, reward progress too, or add a curriculum, "
        "curiosity or demonstrations."
    )


def differs_if_deterministic(sampled: Estimate, deterministic: Estimate, lowest: float, highest: float) -> str | None:
    """Returns a warning if a model's return differs much between sampled and deterministic actions.

    `lowest` and `highest` are the returns of the weakest and the strongest play that is known.
    """
    span = max(highest, sampled.mean, deterministic.mean) - min(lowest, sampled.mean, deterministic.mean)
    if not sampled.differs_from(deterministic) or abs(sampled.mean - deterministic.mean) < _DIFFERENT * span:
        return None
    fix = (
        "Leave that box unticked in its Behavior Parameters."
        if deterministic.mean < sampled.mean
        else "Tick that box in its Behavior Parameters for the stronger bot, and leave it for the weaker."
    )
    return (
        f"It plays quite differently with Deterministic Inference: it returns {deterministic.mean:.3g}, against "
        f"{sampled.mean:.3g} without. {fix}"
    )
