"""The trajectory buffer: keeps each agent's steps until its episode ends or `time_horizon` cuts it."""

import secrets
from typing import NamedTuple

import numpy as np

from sparring.base.experience import Episodes, Table, TrajectoryBatch, widen
from sparring.collect.agents import AgentTable, SlottedRecords
from sparring.collect.groups import NOBODY, Groups, group_keys
from sparring.collect.returns import Returns
from sparring.collect.row_pool import RowPool
from sparring.networks.weighing import Weighing
from sparring.settings.behavior import BehaviorSettings
from sparring.stats.endings import WON

_OUTCOMES = ("reward", "group_reward", "done", "mates_reward", "parts", "age", "won")
"""These arrive with a step's next record, so in the pool they are one row late."""


class _Closed(NamedTuple):
    """Lists closed trajectories, one after the other, with an entry for each of their rows."""

    rows: np.ndarray
    position: np.ndarray
    remaining: np.ndarray
    slot: np.ndarray


class Trajectories:
    """Builds each agent's trajectory, and closes it at a termination or a truncation.

    A truncation, by a time limit or `time_horizon`, leaves `done` false, so that the return is bootstrapped. For an
    algorithm that uses groups, rows name their groupmates, and an agent's return goes on until its group's ends.
    """

    def __init__(
        self, behavior: str, agents: AgentTable, settings: BehaviorSettings, weighing: Weighing | None = None
    ) -> None:
        self._weighing = weighing
        self._agents = agents
        self._horizon = settings.time_horizon
        self._with_mates = settings.hyperparameters.uses_groups
        self._awaits_groups = settings.awaits_groups
        self._pool = RowPool(self._rows_in_use)
        self._groups = Groups(behavior, agents)
        self.returns = Returns(agents, self._groups, weighing)
        self.returns.waits_for_groups = self._with_mates
        self._serial = secrets.randbits(62)  # Other workers, and earlier launches, must not use the same numbers.

    def add(
        self,
        terminals: SlottedRecords | None,
        decisions: SlottedRecords,
        outputs: Table,
        version: int,
        exchange: int,
        silent: np.ndarray | None = None,
    ) -> TrajectoryBatch | None:
        """Adds one exchange's records, and returns the trajectories that closed.

        An agent can be in both `terminals` and `decisions`: it ended, then began again. The trajectories of the slots
        that are marked `silent` are truncated, since their agents may never report again.
        """
        agents = self._agents
        closed = []
        episodes = None
        self._pool.reserve(len(decisions.slots) + (len(terminals.slots) if terminals else 0))
        self.returns.exchange, self.returns.version = exchange, version
        if self._awaits_groups and not self._with_mates:
            self._with_mates = self.returns.waits_for_groups = bool(decisions.records.group_id.any())
        count = len(decisions.slots)
        when = {"version": np.full(count, version), "exchange": np.full(count, exchange)}
        rows = self._store(decisions, outputs | when)
        if terminals:
            terminals = terminals.select(agents.length[terminals.slots] > 0)
        if self._with_mates:
            self._groups.share_rewards(terminals or decisions, decisions, self._weighing)
        if terminals and len(terminals.slots):
            episodes = self._end_episodes(terminals, decisions.slots, rows)
            closed.append(self._close(terminals.slots))
        self._continue_episodes(decisions, rows)
        slots = decisions.slots[agents.length[decisions.slots] > self._horizon]
        if silent is not None:
            slots = np.append(slots, np.flatnonzero(silent & (agents.length > 1)))
        if len(slots):
            latest = agents.rows[slots, agents.length[slots] - 1]
            closed.append(self._close(slots))
            agents.rows[slots, 0] = latest
            agents.length[slots] = 1
        return self._take(closed, episodes) if closed else None

    def _store(self, slotted: SlottedRecords, outputs: Table) -> np.ndarray:
        records = slotted.records
        columns = {f"obs_{index}": obs for index, obs in enumerate(records.obs)}
        columns.update(outputs, reward=records.reward, group_reward=records.group_reward)
        columns.update(first=np.zeros_like(records.done), last=records.done, done=records.done)
        if self._weighing:
            columns["parts"] = self._weighing.split(records.obs, records.reward + records.group_reward)
            columns["won"] = np.zeros_like(records.done)
            columns["age"] = self._agents.totals[slotted.slots, 0].astype(np.float32) + 1
        if self._with_mates:
            columns.update(mates_reward=np.zeros_like(records.reward), removed=np.zeros_like(records.done))
            columns["serial"] = self._serial + np.arange(len(records.done), dtype=np.int64)
            self._serial += len(records.done)
        return self._pool.add(len(slotted.slots), columns)

    def _end_episodes(
        self, terminals: SlottedRecords, decision_slots: np.ndarray, decision_rows: np.ndarray
    ) -> Episodes:
        agents = self._agents
        slots = terminals.slots
        records = terminals.records
        rows = self._store(terminals, {})
        self._append(terminals, rows)
        group_ended = self._groups.ends_with(slots)
        final = group_ended & ~records.interrupted
        self._pool.columns["done"][rows] = final if self._with_mates else ~records.interrupted
        if self._with_mates:
            # Those who play on are seen as they are now, and those who end too, as they ended.
            latest = self._latest_rows()
            latest[decision_slots] = decision_rows
            latest[slots] = rows
            self._link_mates(slots, rows, latest)
            self._pool.columns["removed"][rows] = ~group_ended & ~records.interrupted
        episodes = self.returns.end(slots, records, group_ended)
        if self._weighing:
            self._pool.columns["won"][rows] = episodes.ending == WON
        agents.group[slots] = 0
        return episodes

    def _continue_episodes(self, decisions: SlottedRecords, rows: np.ndarray) -> None:
        agents = self._agents
        slots = decisions.slots
        first = agents.length[slots] == 0
        self._append(decisions, rows)
        if first.any():
            self._pool.columns["first"][rows[first]] = True
            self.returns.begin(slots[first])
        agents.group[slots] = group_keys(agents, decisions) if decisions.records.group_id.any() else 0
        if self._with_mates:
            self._link_mates(slots, rows, self._latest_rows())

    def _append(self, slotted: SlottedRecords, rows: np.ndarray) -> None:
        agents = self._agents
        slots = slotted.slots
        length = agents.length[slots]
        if length.max(initial=0) >= agents.rows.shape[1]:
            agents.rows = widen(agents.rows, 2 * agents.rows.shape[1])
        agents.rows[slots, length] = rows
        agents.length[slots] = length + 1
        self.returns.add(slots, slotted.records)

    def _latest_rows(self) -> np.ndarray:
        return self._agents.rows[np.arange(len(self._agents.key)), self._agents.length - 1]

    def _link_mates(self, slots: np.ndarray, rows: np.ndarray, latest: np.ndarray) -> None:
        agents = self._agents
        columns = self._pool.columns
        mates = self._groups.of_mates(slots, latest, NOBODY)
        stored = columns.get("mates", np.zeros((len(columns["done"]), 0), np.int32))
        columns["mates"] = widen(stored, mates.shape[1], NOBODY)
        columns["mates"][rows] = widen(mates, stored.shape[1], NOBODY)
        columns["mates_reward"][rows] = agents.mates_reward[slots]
        if self._weighing:
            columns["parts"][rows] += agents.mates_parts[slots]
        agents.mates_reward[slots] = agents.mates_parts[slots] = 0

    def _close(self, slots: np.ndarray) -> _Closed:
        """Ends these slots' trajectories, and lists those of the policy that learns."""
        agents = self._agents
        lengths = agents.length[slots] * (agents.played_by[slots] == 0)
        slot = slots.repeat(lengths)
        position = np.arange(len(slot)) - (lengths.cumsum() - lengths).repeat(lengths)
        closed = _Closed(agents.rows[slot, position], position, agents.length[slot] - 1 - position, slot)
        agents.length[slots] = 0
        return closed

    def _take(self, parts: list[_Closed], episodes: Episodes | None) -> TrajectoryBatch:
        closed = _Closed(*map(np.concatenate, zip(*parts, strict=True)))
        columns = self._pool.columns
        if self._with_mates:
            closed, offsets = _with_outside_mates(closed, columns["mates"][closed.rows])
        table = {name: column.take(closed.rows, axis=0) for name, column in columns.items()}
        is_step = closed.remaining > 0
        for name in _OUTCOMES:
            if name in table:
                table[name][:-1] = table[name][1:]
                table[name][~is_step] = 0
        table.update(position=closed.position, remaining=closed.remaining, slot=closed.slot)
        if self._with_mates:
            table["mates"] = offsets
        return TrajectoryBatch(table, int(np.count_nonzero(is_step)), episodes)

    def _rows_in_use(self) -> np.ndarray:
        agents = self._agents
        rows = agents.rows[np.arange(agents.rows.shape[1]) < agents.length[:, None]]
        if "mates" not in self._pool.columns:
            return rows
        mates = self._pool.columns["mates"][rows]
        return np.concatenate((rows, mates[mates != NOBODY]))


def _with_outside_mates(closed: _Closed, mates: np.ndarray) -> tuple[_Closed, np.ndarray]:
    """Appends the groupmates' rows that `closed` lacks, and turns the pool's rows `mates` into offsets."""
    outside = np.setdiff1d(mates[mates != NOBODY], closed.rows)
    extra = _Closed(outside, *(np.full(len(outside), value) for value in (-1, 0, 0)))
    joined = _Closed(*map(np.concatenate, zip(closed, extra, strict=True)))
    order = joined.rows.argsort()
    places = order[joined.rows[order].searchsorted(mates)]
    offsets = np.zeros((len(order), mates.shape[1]), np.int32)
    offsets[: len(mates)] = np.where(mates == NOBODY, 0, places - np.arange(len(mates))[:, None])
    return joined, offsets
