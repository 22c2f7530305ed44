"""Puts finished episodes into the order in which they began.

Episodes end in a biased order: the short ones first, which may be all the wins or all the falls. When one begins does
not depend on how it will go, so in that order any stretch of them is a fair sample.
"""

import math

import numpy as np

from sparring.base.experience import Episodes, join_episodes
from sparring.collect.agents import AgentTable


class BeginOrder:
    """Holds each finished episode back until all that began no later have ended too."""

    def __init__(self, agents: AgentTable) -> None:
        self._agents = agents
        self._held: list[Episodes] = []
        self._earliest = math.inf

    def add(self, episodes: Episodes) -> None:
        self._hold(episodes, episodes.scored)

    def forget_game(self, game: int) -> None:
        """Drops a game's episodes, since the slower ones that began with them will not be scored."""
        if episodes := self._take_all():
            self._hold(episodes, episodes.game != game)

    def release(self) -> Episodes | None:
        """Returns the episodes that no longer wait for another. Those that began together go by their slots."""
        awaited = self._agents.opened_at[self._agents.awaited()]
        oldest_open = awaited.min() if len(awaited) else math.inf
        if self._earliest >= oldest_open or not (episodes := self._take_all()):
            return None
        self._hold(episodes, episodes.began_at >= oldest_open)
        order = np.lexsort((episodes.slot, episodes.began_at))
        return episodes.select(order[episodes.began_at[order] < oldest_open])

    def _hold(self, episodes: Episodes, kept: np.ndarray) -> None:
        if held := episodes.where(kept):
            self._held.append(held)
            self._earliest = min(self._earliest, held.began_at.min())

    def _take_all(self) -> Episodes | None:
        held, self._held = self._held, []
        self._earliest = math.inf
        return join_episodes(held)
