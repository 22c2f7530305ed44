"""What a collector knows of each agent, as columns indexed by the agent's slot."""

from typing import NamedTuple

import numpy as np

from sparring.collect.silence import allowed_silence
from sparring_envs.records import Records

_FREE = -1
MOST_SILENT_AGENTS = 1000
"""Silent agents are remembered, in case they return, up to this many or four for each that reports."""


class SlottedRecords(NamedTuple):
    """Pairs records with the slot and team of each one's agent."""

    records: Records
    slots: np.ndarray
    teams: np.ndarray

    def select(self, rows: np.ndarray) -> "SlottedRecords":
        if rows.all():
            return self
        return SlottedRecords(self.records.select(rows), self.slots[rows], self.teams[rows])


class AgentTable:
    """Gives each (game, agent id) a slot, and takes it back when the agent goes.

    It alone decides whether an episode counts towards a score, such as a lesson's or the best model's.
    """

    def __init__(self, memory_size: int, parts: int = 0) -> None:
        self.key = np.full(1, _FREE, np.int64)
        self.playing = np.zeros(1, bool)
        """In the middle of an episode."""
        self.frozen = np.zeros(1, int)
        """The frozen policy that plays this episode, or 0 for the one that learns."""
        self.is_trial = np.zeros(1, bool)
        self.horizon = np.zeros(1, int)
        """Whether that policy is on trial, and the steps after which its episode is cut, or 0."""
        self.team = np.zeros(1, int)
        self.dropped = np.zeros(1, int)
        """After a bad value, the clean steps that must follow before the agent is trained again in this episode."""
        self._unscored = np.zeros(1, bool)
        self._set_aside = np.zeros(1, bool)
        self.seen_at = np.zeros(1, int)
        """The exchange of its game in which it last reported."""
        self.opened_at = np.zeros(1, int)
        self.first_version = np.zeros(1, int)
        """The exchange, in any game, and the policy's version when its episode, or this piece of it, began."""
        self.memory = np.zeros((1, memory_size), np.float32)
        self.habits = np.zeros((1, 0), np.float32)
        """The memory of its policy's manner."""
        self.rows = np.zeros((1, 1), np.int32)
        """The pool's rows of the open trajectory. The first `length` of them count."""
        self.length = np.zeros(1, int)
        self.totals = np.zeros((1, 4 + 2 * parts))
        """The episode's steps, its own and its group's rewards, the cubes of their sum, and its `Episodes.parts`."""
        self.counted = np.zeros((1, 4 + 2 * parts))
        """The part of those that has been counted in pieces."""
        self.of_leavers = np.zeros((1, 2))
        """The groupmates that have left their reward to this agent: their number, and its sum."""
        self.highest_reward = np.zeros(1)
        """Of one step in this episode, with the group's, or 0 if none was positive."""
        self.played_by = np.zeros(1, int)
        """`frozen`, as it was when the open trajectory's episode began."""
        self.group = np.zeros(1, np.int64)
        self.mates_reward = np.zeros(1, np.float32)
        """What groupmates have earned since this agent's last record."""
        self.mates_parts = np.zeros((1, 2, parts), np.float32)
        self.dials = np.zeros((1, max(parts - 1, 0)), np.float32)
        self.weights = np.ones((1, parts), np.float32)
        """Of the reward's parts, as the dials were when the open trajectory's episode began."""
        self._columns = list(vars(self))
        self._exchanges = np.zeros(1, int)
        """By game, those in which this behavior reported."""
        self.longest_silence = 0
        """The most exchanges after which an agent has gone on with its episode."""
        self._sort()

    def slots(self, games: np.ndarray, agent_ids: np.ndarray) -> np.ndarray:
        """Returns the slots of one exchange's agents, and gives one to each agent that is new."""
        keys = games << 32 | agent_ids.view(np.uint32)
        slots = self._order.take(self._sorted_keys.searchsorted(keys), mode="clip")
        unknown = self.key[slots] != keys
        if unknown.any():
            new_keys, places = np.unique(keys[unknown], return_inverse=True)
            slots[unknown] = self._admit(new_keys)[places]
            self._exchanges = np.pad(self._exchanges, (0, max(games.max() + 1 - len(self._exchanges), 0)))
        self._exchanges[games] = now = self._exchanges[games] + 1
        silence = ((now - self.seen_at[slots]) * self.playing[slots]).max(initial=0)
        self.longest_silence = max(self.longest_silence, int(silence))
        self.seen_at[slots] = now
        return slots

    def silent(self, limit: int) -> np.ndarray:
        """Marks the slots whose agents have been silent for longer than `limit` allows."""
        return (self.key != _FREE) & (self._silences() > allowed_silence(limit, self.longest_silence))

    def set_aside(self, marked: np.ndarray, limit: int) -> None:
        """Stops any score from waiting for the agents that `silent(limit)` marked. An episode that ends still counts.

        If they are too many to remember, the longest silent are released.
        """
        self._set_aside[:] = marked
        silent = np.flatnonzero(marked)
        silences = self._silences()
        reporting = int(np.count_nonzero(self.playing & (silences <= limit)))
        surplus = len(silent) - max(MOST_SILENT_AGENTS, 4 * reporting)
        if surplus > 0:
            longest_first = (-silences[silent]).argsort(kind="stable")
            self.release(silent[longest_first[:surplus]])

    def is_scored(self, slots: np.ndarray) -> np.ndarray:
        return ~self._unscored[slots]

    def stop_scoring(self, slots: np.ndarray) -> None:
        """Leaves these open episodes out of every score: their lesson or opponent changed, or a part was missed."""
        self._unscored[slots] = True

    def awaited(self) -> np.ndarray:
        """Marks the slots whose open episodes a score has to wait for."""
        return (self.length > 0) & ~self._unscored & ~self._set_aside

    def end_episodes(self, slots: np.ndarray) -> None:
        """Lets these agents' next episodes count, and releases those that have not begun one."""
        self._unscored[slots] = False
        gone = slots[~self.playing[slots]]
        if len(gone):
            self.release(gone)

    def release(self, slots: np.ndarray) -> None:
        for name in self._columns:
            getattr(self, name)[slots] = _FREE if name == "key" else 0
        self._sort()

    def slots_of_game(self, game: int) -> np.ndarray:
        return np.flatnonzero(self.key >> 32 == game)

    def _silences(self) -> np.ndarray:
        return self._exchanges.take(self.key >> 32, mode="clip") - self.seen_at

    def _admit(self, keys: np.ndarray) -> np.ndarray:
        size = len(self.key)
        missing = len(keys) - int(np.count_nonzero(self.key == _FREE))
        if missing > 0:
            for name in self._columns:
                column = getattr(self, name)
                setattr(self, name, np.concatenate((column, np.zeros((missing, *column.shape[1:]), column.dtype))))
            self.key[size:] = _FREE
        slots = np.flatnonzero(self.key == _FREE)[: len(keys)]
        self.key[slots] = keys
        self._sort()
        return slots

    def _sort(self) -> None:
        self._order = self.key.argsort()
        self._sorted_keys = self.key[self._order]
