"""Tells who has left the game from who is only waiting for a turn. Every limit is a count of exchanges."""

from collections.abc import Hashable, Iterable

GROUPMATE_SILENCE = 100
"""After this, an agent's group can end without it."""
TEAM_SILENCE = 200
"""After this, self-play no longer waits for a team, and the run gives a behavior its last `timeout_wait`."""
AGENT_SILENCE = 1000
"""After this, an agent's steps are handed over, and no score waits for its episode."""
EVALUATION_SILENCE = 5000
"""After this, an evaluation no longer waits for an agent or a behavior."""


def allowed_silence(limit: int, longest_silence: int) -> int:
    """Returns how long someone may be silent: `limit`, or more in a game where others came back after longer."""
    return max(limit, 2 * longest_silence)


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
        return self._exchanges - self._seen_at.get(who, 0) > allowed_silence(TEAM_SILENCE, self._longest_silence)
