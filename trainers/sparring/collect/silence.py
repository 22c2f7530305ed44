"""Tells a team or behavior that has left the game from one that is only waiting for its turn."""

from collections.abc import Hashable, Iterable

PATIENCE = 200
"""The exchanges of silence after which someone counts as gone, unless longer silences are usual in this game."""


class Presence:
    """Tracks the exchange in which each team, or each behavior, last reported."""

    def __init__(self) -> None:
        self._exchanges = self._longest_silence = 0
        self._seen_at: dict[Hashable, int] = {}

    def observe(self, reported: Iterable[Hashable]) -> None:
        """Takes those who reported in one exchange."""
        self._exchanges += 1
        for each in reported:
            silence = self._exchanges - self._seen_at.get(each, self._exchanges)
            self._longest_silence = max(self._longest_silence, silence)
            self._seen_at[each] = self._exchanges

    def is_gone(self, who: Hashable) -> bool:
        """Returns whether someone has been silent for too long. One who was never seen has been silent all along."""
        return self._exchanges - self._seen_at.get(who, 0) > max(PATIENCE, 2 * self._longest_silence)
