"""How episodes end, and the flaws of a game's reward that this shows."""

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

if TYPE_CHECKING:
    from sparring.base.experience import Episodes

ENDINGS = "won", "lost", "timed out", "other"
WON, LOST, TIMED_OUT, OTHER = range(4)
_STANDS_OUT = 1.5
_FEWEST_WINS = 3
_FEWEST_OTHERS = 8


class Outcome(NamedTuple):
    """One episode's ending, length, return and last reward, and the highest reward before that."""

    ending: int
    length: int
    total: float
    last_reward: float
    highest_reward: float = 0


def ending_of(last_reward: Any, highest_before: Any, timed_out: Any) -> np.ndarray:
    """Returns how episodes ended, as places in `ENDINGS`. `highest_before` is the highest earlier reward, or else 0.

    A win's last reward stands out from the others. So it is no win to fall in a game that pays for every step.
    """
    finished = np.where(last_reward > _STANDS_OUT * highest_before, WON, np.where(last_reward < 0, LOST, OTHER))
    return np.where(timed_out, TIMED_OUT, finished)


def outcomes_of(episodes: "Episodes") -> list[Outcome]:
    columns = episodes.ending, episodes.length, episodes.returns, episodes.last_reward, episodes.highest_reward
    return list(map(Outcome, *(each.tolist() for each in columns)))


def count_endings(outcomes: Iterable[Outcome]) -> dict[str, dict[str, float]]:
    """Returns the share, mean length and mean return of each ending that occurs."""
    endings, lengths, returns, *_ = _columns(outcomes)
    found = {}
    for index, name in enumerate(ENDINGS):
        own = endings == index
        if own.any():
            found[name] = {
                "share": float(own.mean()),
                "length": float(lengths[own].mean()),
                "return": float(returns[own].mean()),
            }
    return found


def describe_endings(endings: Mapping[str, Mapping[str, float]]) -> list[str]:
    """Returns a phrase for each ending that `count_endings` found."""
    return [
        f"{name} {each['share']:.0%} ({each['length']:.0f} steps, return {each['return']:.3g})"
        for name, each in endings.items()
    ]


def reward_flaws(outcomes: Iterable[Outcome]) -> dict[str, str]:
    """Returns, by a name for it, each way in which not winning pays better than winning, with the evidence and the fix.

    A game without wins has no such flaw.
    """
    endings, lengths, returns, last_rewards, highest = _columns(outcomes)
    # A reward that the game also pays without ending is no win, as when an agent falls while it takes a coin.
    without_ending = np.append(highest, last_rewards[endings == TIMED_OUT]).max(initial=0)
    won = (endings == WON) & (last_rewards > _STANDS_OUT * without_ending)
    if won.sum() < _FEWEST_WINS:
        return {}

    def evidence(own: np.ndarray, beats_winning: np.ndarray) -> str | None:
        better = own & beats_winning
        if own.sum() < _FEWEST_OTHERS or 2 * better.sum() < own.sum():
            return None
        return (
            f"{better.sum()} of {own.sum()} such episodes returned {returns[better].mean():.3g} in "
            f"{lengths[better].mean():.0f} steps, against {returns[won].mean():.3g} in {lengths[won].mean():.0f} steps "
            f"for {won.sum()} wins"
        )

    flaws = {}
    # A clumsy win is slow, and so costs much. Only the best one shows what winning can pay.
    is_early = np.isin(endings, (LOST, OTHER)) & (lengths < lengths[won].mean())
    if found := evidence(is_early, returns > returns[won].max()):
        fix = "Raise the reward for winning, lower the cost of each step, or add a penalty for failing."
        flaws["quitting"] = f"Ending early pays better than winning: {found}. {fix}"
    if found := evidence(endings == TIMED_OUT, returns > np.median(returns[won])):
        fix = "Raise the reward for winning, or pay the other rewards only once, or only for progress."
        flaws["farming"] = f"Running out the clock pays better than winning: {found}. {fix}"
    return flaws


def _columns(outcomes: Iterable[Outcome]) -> np.ndarray:
    return np.array(list(outcomes), float).reshape(-1, len(Outcome._fields)).T
