"""Puts finished episodes into the order in which they began.

Episodes end in a biased order: the short ones first, which may be all the wins or all the falls. When one begins does
not depend on how it will go, so in that order any stretch of them is a fair sample.
"""

import math

import numpy as np

from sparring.base.experience import Episodes, join_episodes
from sparring.collect.agents import AgentTable

LONGEST_WAIT = 5000
"""In steps. An episode beyond this, and beyond twice the longest that has ended, may never end. None waits for it."""


class BeginOrder:
    """Holds each finished episode back until all that began no later have ended too."""

    def __init__(self, agents: AgentTable) -> None:
        self._agents = agents
        self._held: list[Episodes] = []
        self._origins: list[np.ndarray] = []
        """For each part of those, (episodes, 2): the collector's exchange in which one began, and its game."""
        self._earliest = math.inf
        self._longest_wait = LONGEST_WAIT

    def add(self, episodes: Episodes, slots: np.ndarray) -> None:
        """Takes the episodes that have just ended in `slots`, before those begin their next."""
        origins = np.column_stack((self._agents.opened_at[slots], self._agents.key[slots] >> 32))
        self._longest_wait = max(self._longest_wait, 2 * episodes.length.max())
        self._hold(episodes, origins, episodes.scored & (episodes.played_by == 0))

    def forget_game(self, game: int) -> None:
        """Drops a game's episodes, since the slower ones that began with them will not be scored."""
        if held := self._take_all():
            episodes, origins = held
            self._hold(episodes, origins, origins[:, 1] != game)

    def release(self) -> Episodes | None:
        """Returns the episodes that no longer wait for another."""
        agents = self._agents
        awaited = agents.opened_at[agents.awaited() & (agents.steps < self._longest_wait)]
        oldest_open = awaited.min() if len(awaited) else math.inf
        if self._earliest >= oldest_open or not (held := self._take_all()):
            return None
        episodes, origins = held
        self._hold(episodes, origins, origins[:, 0] >= oldest_open)
        order = origins[:, 0].argsort(kind="stable")
        return episodes.select(order[origins[order, 0] < oldest_open])

    def _hold(self, episodes: Episodes, origins: np.ndarray, kept: np.ndarray) -> None:
        if kept.any():
            self._held.append(episodes if kept.all() else episodes.select(kept))
            self._origins.append(origins[kept])
            self._earliest = min(self._earliest, origins[kept, 0].min())

    def _take_all(self) -> tuple[Episodes, np.ndarray] | None:
        episodes, origins = join_episodes(self._held), self._origins
        self._held, self._origins = [], []
        self._earliest = math.inf
        return (episodes, np.concatenate(origins)) if episodes else None
