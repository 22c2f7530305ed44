"""Experience as columns: what a collector hands to a learner.

A table holds whole trajectories, one after the other. Each is its steps, then one row for the observation
that it ended on, which is not trained on. So a step's successor is always the next row.

| Column | Meaning |
|---|---|
| `obs_<i>` | Sensor i. Pixels are uint8 where that loses nothing |
| `allowed` | The action mask, for discrete actions |
| `continuous_action`, `discrete_action` | What the game was sent |
| `continuous_sample`, `log_prob` | The unbounded sample, and each action component's log-probability (not SAC) |
| `entropy`, `memory`, `version` | The acting policy's entropy, its memory before this step, and its update count |
| `exchange` | The number of the exchange in which the action was chosen |
| `reward`, `group_reward`, `done` | What followed the action. `done` is a true ending, never a time limit |
| `parts` | With named rewards: the reward that followed, groupmates' included, as `Weighing.split` divides it |
| `won` | With named rewards: whether the action won the episode |
| `age`, `dials` | With named rewards: the episode's steps so far, this one included, and the dials' positions |
| `position`, `remaining` | Steps before this row in its trajectory, and from it to the end |
| `slot`, `first`, `last` | The agent, and whether this row begins or ends its episode |
| `mates`, `mates_reward` | Groupmates as offsets from this row, 0 for none, and their summed rewards |
| `removed` | The last row of an agent whose group plays on |
| `serial` | A number that a row shares only with its own copies. It is gone before an algorithm sees the table |

Only an algorithm for groups gets the last four. A groupmate from outside the table's trajectories is an extra row,
with `position` -1.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from sparring_envs.records import as_float, join_observations

Table = dict[str, np.ndarray]


class Episodes(NamedTuple):
    """Describes finished episodes, one agent's in each row. A side is a group, or an agent that has none."""

    reward: np.ndarray
    group_reward: np.ndarray
    length: np.ndarray
    side: np.ndarray
    side_return: np.ndarray
    """The group's reward plus the mean of all its members' own. It is NaN in all rows of a side but one."""
    cubes: np.ndarray
    """The sum of each reward cubed. A large reward, such as a goal's, then outweighs many small shaping ones."""
    parts: np.ndarray
    """(episodes, 2, parts): what each part of the reward has added, unweighted, and in how many decisions."""
    played_by: np.ndarray
    """The frozen policy that played it, or 0 for the one that learns."""
    scored: np.ndarray
    """It was played whole, and began under the current environment parameters."""
    is_piece: np.ndarray
    """It is a stretch of an episode that has not ended."""
    game: np.ndarray
    team: np.ndarray
    slot: np.ndarray
    last_reward: np.ndarray
    highest_reward: np.ndarray
    """The highest reward before the last step, or 0 if none was positive."""
    ending: np.ndarray
    """Its place in `stats.endings.ENDINGS`."""
    began_at: np.ndarray
    ended_at: np.ndarray
    """The numbers of the exchanges in which it began and ended. All behaviors share that count."""
    first_version: np.ndarray
    last_version: np.ndarray
    """The policy's version when the episode began, and when it ended."""

    @property
    def returns(self) -> np.ndarray:
        """Returns each episode's total reward, with the group's."""
        return self.reward + self.group_reward

    @property
    def is_side(self) -> np.ndarray:
        """Marks the row that stands for each side. Groupmates share their luck, so they count once."""
        return ~np.isnan(self.side_return)

    def select(self, rows: np.ndarray | slice) -> Episodes:
        return Episodes(*(column[rows] for column in self))

    def where(self, marked: np.ndarray) -> Episodes | None:
        """Returns the marked episodes, if there are any."""
        count = np.count_nonzero(marked)
        if not count:
            return None
        return self if count == len(marked) else self.select(marked)


def join_episodes(parts: Sequence[Episodes]) -> Episodes | None:
    if len(parts) < 2:
        return parts[0] if parts else None
    return Episodes(*map(np.concatenate, zip(*parts, strict=True)))


class TrajectoryBatch(NamedTuple):
    """Holds the trajectories that a rollout closed, their number of steps, and the episodes that ended."""

    table: Table
    steps: int
    episodes: Episodes | None


def join_tables(tables: Sequence[Table]) -> Table:
    if len(tables) == 1:
        return tables[0]
    if any("mates" in table for table in tables):
        width = max(table["mates"].shape[1] for table in tables if "mates" in table)
        tables = [with_groups(table, width) for table in tables]
    return {name: join_observations([table[name] for table in tables]) for name in tables[0]}


def with_groups(table: Table, mates: int) -> Table:
    """Returns the table with room for at least `mates` groupmates. Missing columns for groups are added, as zeros."""
    if "mates" not in table:
        rows = len(table["position"])
        kinds = {"mates_reward": np.float32, "removed": bool, "serial": np.int64}
        table = table | {name: np.zeros(rows, kind) for name, kind in kinds.items()}
        table["mates"] = np.zeros((rows, 0), np.int32)
    return table | {"mates": widen(table["mates"], mates)}


def without_copies(table: Table) -> Table:
    """Drops the groupmates' extra rows that the table has elsewhere too, and points `mates` at the rows that stay."""
    extra = table["position"] < 0
    order = np.lexsort((extra, table["serial"]))
    original = order[table["serial"][order].searchsorted(table["serial"])]
    rows = np.arange(len(extra))
    kept = np.flatnonzero(~extra | (original == rows))
    offsets = table["mates"][kept]
    targets = kept.searchsorted(original[kept[:, None] + offsets])
    mates = np.where(offsets, targets - rows[: len(kept), None], 0).astype(offsets.dtype)
    return {name: mates if name == "mates" else column[kept] for name, column in table.items()}


class PendingTrajectories:
    """Holds trajectories that are not scored yet. One pass over many is far quicker than a pass over each.

    It keeps each step once, however many groupmates' trajectories show it.
    """

    def __init__(self, sequence_length: int) -> None:
        self._length = sequence_length
        self.tables: list[Table] = []
        self._stored = self._new_extras = 0
        self.rows = 0
        """Steps, and the padding that their sequences need."""
        self.obs_bytes = 0
        """The size of the steps' own observations."""

    def add(self, table: Table) -> None:
        self.tables.append(table)
        own = int(np.count_nonzero(table["position"] >= 0))
        self.rows += len(sequence_starts(table, self._length)) * self._length
        self.obs_bytes += own * sum(column[0].nbytes for column in observations(table))
        if "serial" in table:
            self._stored += len(table["serial"])
            self._new_extras += len(table["serial"]) - own
            # Joining copies every row, so it waits until that could halve them.
            if 2 * self._new_extras > self._stored:
                self.join()

    def join(self) -> Table:
        """Makes the tables one, and returns it."""
        table = join_tables(self.tables)
        self.tables = [without_copies(table) if self._new_extras else table]
        self._stored = len(self.tables[0]["position"])
        self._new_extras = 0
        return self.tables[0]

    def take(self) -> list[Table]:
        """Removes and returns the pending tables."""
        taken, self.tables = self.tables, []
        self.rows = self.obs_bytes = self._stored = self._new_extras = 0
        return taken

    def state_dict(self) -> dict[str, Any]:
        return {"tables": [self.join()] if self.tables else []}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.take()
        for table in state["tables"]:
            self.add(table)


def write_rows(storage: Table, capacity: int, rows: np.ndarray, values: Table) -> None:
    """Writes `values` into `rows` of a table of fixed capacity.

    Columns are made when first written. 8-bit pixels become floats only once a float image comes.
    """
    for name, value in values.items():
        if name not in storage:
            storage[name] = np.zeros((capacity, *value.shape[1:]), value.dtype)
        elif storage[name].dtype != value.dtype:
            storage[name], value = as_float(storage[name]), as_float(value)
        storage[name][rows] = value


def widen(matrix: np.ndarray, width: int, fill: int = 0) -> np.ndarray:
    """Pads a matrix on the right to at least `width` columns."""
    missing = width - matrix.shape[1]
    return np.pad(matrix, ((0, 0), (0, missing)), constant_values=fill) if missing > 0 else matrix


def with_rows(array: np.ndarray, rows: int) -> np.ndarray:
    """Pads an array with zeros to at least `rows` rows."""
    missing = rows - len(array)
    return np.concatenate((array, np.zeros((missing, *array.shape[1:]), array.dtype))) if missing > 0 else array


def observations(table: Table) -> list[np.ndarray]:
    return [column for name, column in table.items() if name.startswith("obs_")]


def step_rows(table: Table) -> np.ndarray:
    """Returns the indices of the rows that are steps, and so are trained on."""
    return np.flatnonzero(table["remaining"])


def begins_sequence(position: np.ndarray, remaining: np.ndarray, length: int) -> np.ndarray:
    """Returns which rows begin a sequence. Trajectories are cut from their start into sequences of `length`."""
    return (remaining > 0) & (position % length == 0)


def sequence_starts(table: Table, length: int) -> np.ndarray:
    """Returns the indices of the rows that begin a sequence of `length`."""
    return np.flatnonzero(begins_sequence(table["position"], table["remaining"], length))
