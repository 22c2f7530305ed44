"""Which episodes count, and what their returns say."""

import statistics
from collections.abc import Hashable, Sequence
from typing import Any

from sparring.stats.intervals import interval_95


class EpisodeQuota:
    """Chooses the episodes that count as they begin, and each is then played to its end.

    Taking the first ones that end would favour short episodes, and so would letting a quick agent play more than its
    share. So each agent has a seat with an equal quota. Unity gives a respawned agent a new id, and that one takes
    the seat that was left.
    """

    def __init__(self, wanted: int) -> None:
        self._wanted = wanted
        self._counts: list[int] = []
        self._seated: dict[Hashable, int] = {}
        self._left: dict[Hashable, int] = {}
        self._counted: set[Hashable] = set()

    @property
    def done(self) -> bool:
        """Says whether all the wanted episodes have been played to their end."""
        return sum(self._counts) >= self._wanted and not self._counted

    def begin(self, agents: Sequence[Hashable]) -> None:
        """Seats the agents that begin an episode in one exchange, and decides whose episodes count."""
        for agent in sorted(agents, key=lambda agent: agent not in self._left):
            if not self._left:
                self._left[agent] = len(self._counts)
                self._counts.append(0)
            last_holder = agent if agent in self._left else next(iter(self._left))
            self._seated[agent] = self._left.pop(last_holder)
        for agent in sorted(agents, key=lambda agent: self._counts[self._seated[agent]]):
            # A seat may stay empty for good, so the others go on once nobody below the quota is playing.
            caught_up = not self._counted and not any(map(self._is_short, self._seated.values()))
            if (self._is_short(self._seated[agent]) or caught_up) and sum(self._counts) < self._wanted:
                self._counts[self._seated[agent]] += 1
                self._counted.add(agent)

    def end(self, agent: Hashable, whole: bool = True) -> bool:
        """Ends an agent's episode, and returns whether it counts.

        One that is not `whole` was lost, and is played again.
        """
        seat = self._seated.pop(agent)
        self._left[agent] = seat
        if agent not in self._counted:
            return False
        self._counted.remove(agent)
        if not whole:
            self._counts[seat] -= 1
        return whole

    def _is_short(self, seat: int) -> bool:
        """Says whether a seat is below its quota.

        The episodes that do not divide go to the first seats, and not to the quickest.
        """
        each, spare = divmod(self._wanted, len(self._counts))
        quota = each + 1 if seat < spare else each
        return self._counts[seat] < quota


def describe_returns(matches: Sequence[Sequence[float]]) -> dict[str, Any]:
    """Returns the count, mean, confidence interval, deviation and range of the episodes' returns.

    The interval is Student's, at 95%. Groupmates share their luck, so each match is one sample, and a single match has
    no interval.
    """
    returns = [each for match in matches for each in match]
    mean = statistics.fmean(returns)
    return {
        "episodes": len(returns),
        "mean": mean,
        "interval_95": interval_95([statistics.fmean(match) for match in matches], mean),
        "std": statistics.stdev(returns) if len(returns) > 1 else None,
        "min": min(returns),
        "max": max(returns),
    }
