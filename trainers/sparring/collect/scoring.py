"""Which episodes count towards a score, such as a lesson's or the best model's."""

import numpy as np

from sparring.collect.agents import AgentTable


class Scoring:
    """Decides whether each open episode counts, and counts the decisions that no score should wait for."""

    def __init__(self, agents: AgentTable) -> None:
        self._agents = agents
        self._unscored = 0

    def counts(self, slots: np.ndarray) -> np.ndarray:
        return ~self._agents.unscored[slots]

    def exclude(self, slots: np.ndarray) -> None:
        """Leaves these open episodes out of every score: their lesson or opponent changed, or a part was missed."""
        self._write_off(slots)
        self._agents.unscored[slots] = True

    def set_aside(self, silent: np.ndarray) -> None:
        """Stops waiting for the episodes of the slots that are marked `silent`. One that does end still counts."""
        self._write_off(np.flatnonzero(silent & ~self._agents.set_aside))
        self._agents.set_aside[:] = silent

    def end_episodes(self, slots: np.ndarray) -> None:
        self._agents.unscored[slots] = False

    def take_unscored(self, deciding: np.ndarray) -> int:
        """Returns the decisions written off since the last call, with those of `deciding` that do not count."""
        earlier, self._unscored = self._unscored, 0
        return earlier + int(np.count_nonzero(self._agents.unscored[deciding]))

    def _write_off(self, slots: np.ndarray) -> None:
        self._unscored += int(self._agents.steps[slots] @ ((self._agents.length[slots] > 0) & self.counts(slots)))
