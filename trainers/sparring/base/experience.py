"""Experience as columns: what a collector hands to a learner, and the views that learning reads.

A table holds whole trajectories, one after the other. Each is its steps, then one row for the observation
that it ended on, which is not trained on. So a step's successor is always the next row.

| Column | Meaning |
|---|---|
| `obs_<i>` | Sensor i. Pixels are uint8 where that loses nothing |
| `allowed` | The action mask, for discrete actions |
| `continuous_action`, `discrete_action` | What the game was sent |
| `continuous_sample`, `log_prob` | The unbounded sample, and each action component's log-probability (not SAC) |
| `entropy`, `memory`, `version` | The acting policy's entropy, its memory before this step, and its update count |
| `reward`, `group_reward`, `done` | What followed the action. `done` is a true ending, never a time limit |
| `position`, `remaining` | Steps before this row in its trajectory, and from it to the end |
| `slot`, `first`, `last` | The agent, and whether this row begins or ends its episode |
| `mates`, `mates_reward` | Groupmates as offsets from this row, 0 for none, and their summed rewards (POCA) |
| `removed` | The last row of an agent whose group plays on (POCA) |
| `serial` | A number that a row shares only with its own copies. It is gone before an algorithm sees the table (POCA) |

A groupmate from outside the table's trajectories is an extra row, with `position` -1.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import attrs
import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from sparring_envs.records import as_float, join_observations

Table = dict[str, np.ndarray]

_CHUNK_BYTES = 4 * 2**20


class Episodes(NamedTuple):
    """Describes finished episodes, one agent's in each row."""

    reward: np.ndarray
    group_reward: np.ndarray
    length: np.ndarray
    group_ended: np.ndarray
    """No groupmate plays on."""
    result: np.ndarray
    """1 for a win, 0.5 for a draw and 0 for a loss, by the last reward. NaN if it decided no match."""
    rated_opponent: np.ndarray
    """Under self-play, the opponent that was playing when the episode began."""
    scored: np.ndarray
    """It was played whole, and began under the current environment parameters."""
    team: np.ndarray
    last_reward: np.ndarray
    ending: np.ndarray
    """Its place in `stats.endings.ENDINGS`."""
    first_version: np.ndarray
    last_version: np.ndarray
    """Of the policy, when the episode began and when it ended."""

    @property
    def returns(self) -> np.ndarray:
        """Returns each episode's total reward, with the group's."""
        return self.reward + self.group_reward

    def select(self, rows: np.ndarray | slice) -> Episodes:
        return Episodes(*(column[rows] for column in self))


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
    joined = {}
    for name in tables[0]:
        parts = [table[name] for table in tables]
        if name == "mates":
            width = max(part.shape[1] for part in parts)
            parts = [widen(part, width) for part in parts]
        joined[name] = join_observations(parts)
    return joined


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
        self._stored, self._new_extras = len(self.tables[0]["position"]), 0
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
    """Returns an array by slot, with zeros added so that it has at least so many rows."""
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


def to_tensor(array: np.ndarray, device: torch.device) -> Tensor:
    """Converts a column to a tensor of floats, with pixels in [0, 1]. Whole numbers stay whole."""
    if str(device) == "cpu":  # NumPy converts bytes twenty times as fast as torch.
        return torch.from_numpy(array.astype(np.float32) if array.dtype == bool else as_float(array))
    return _as_numbers(torch.from_numpy(array).to(device))


def _as_numbers(tensor: Tensor) -> Tensor:
    if tensor.dtype == torch.uint8:
        return tensor.float().div_(255)
    return tensor.float() if tensor.dtype == torch.bool else tensor


class DeviceTable(dict[str, np.ndarray]):
    """Keeps a copy of a table on a device, so that minibatches are gathered there."""

    def __init__(self, table: Table, device: torch.device) -> None:
        super().__init__(table)
        self.tensors = {name: torch.from_numpy(column).to(device, copy=True) for name, column in table.items()}

    def refresh(self, rows: np.ndarray) -> None:
        """Copies rows that have changed, or a whole column if it has become wider or its pixels floats."""
        for name, tensor in self.tensors.items():
            changed = torch.from_numpy(self[name][rows]).to(tensor.device)
            if changed.dtype == tensor.dtype and changed.shape[1:] == tensor.shape[1:]:
                tensor[torch.from_numpy(rows)] = changed
            else:
                self.tensors[name] = torch.from_numpy(self[name]).to(tensor.device, copy=True)


@attrs.define(eq=False, repr=False, slots=False)
class Rows:
    """Presents some rows of a table, such as a minibatch, as tensors that are gathered when first asked for.

    They form sequences of `length`, one after the other. `real` lists those that are not padding.
    """

    table: Table
    index: np.ndarray
    device: torch.device
    length: int = 1
    _real: np.ndarray | None = None
    _columns: dict[str, Tensor] = attrs.field(init=False, factory=dict)

    @classmethod
    def sequences(cls, table: Table, starts: np.ndarray, length: int, device: torch.device) -> Rows:
        """Selects the sequences that begin at `starts`.

        A sequence that its trajectory cannot fill repeats its last step.
        """
        if length == 1:
            return cls(table, starts, device)
        time = np.arange(length)
        remaining = table["remaining"][starts, None]
        index = (starts[:, None] + np.minimum(time, remaining - 1)) % len(table["remaining"])
        return cls(table, index.ravel(), device, length, np.flatnonzero(time < remaining))

    def extended(self, steps: int) -> Rows:
        """Returns these sequences with `steps` more rows each, which count as padding.

        They go on up to the observation that the trajectory ended on, and then repeat it.
        """
        starts = self.index[:: self.length, None]
        time = np.arange(self.length + steps)
        remaining = self.table["remaining"][starts]
        index = (starts + np.minimum(time, remaining)) % len(self.table["remaining"])
        real = np.flatnonzero(time < np.minimum(remaining, self.length))
        return Rows(self.table, index.ravel(), self.device, len(time), real)

    @classmethod
    def chunks(cls, table: Table, index: np.ndarray, device: torch.device) -> Iterator[Rows]:
        """Splits `index` into pieces that are small enough to run a network on."""
        size = np.clip(_CHUNK_BYTES // max(sum(obs[0].nbytes for obs in observations(table)), 1), 1, 2048)
        return (cls(table, index[start : start + size], device) for start in range(0, len(index), size))

    def split(self, parts: int) -> list[Rows]:
        """Splits single rows into so many equal parts."""
        return [self] if parts == 1 else [Rows(self.table, each, self.device) for each in np.split(self.index, parts)]

    def __getitem__(self, name: str) -> Tensor:
        if name not in self._columns:
            if isinstance(self.table, DeviceTable):
                self._columns[name] = _as_numbers(self.table.tensors[name][self.device_index])
            else:
                self._columns[name] = to_tensor(self.table[name].take(self.index, axis=0), self.device)
        return self._columns[name]

    @cached_property
    def device_index(self) -> Tensor:
        return torch.from_numpy(self.index).to(self.device)

    def get(self, name: str) -> Tensor | None:
        return self[name] if name in self.table else None

    def memory(self, name: str = "memory") -> Tensor | None:
        """Returns the memory at the start of each sequence, or None for a network that has none."""
        if name not in self.table:
            return None
        return to_tensor(self.table[name][self.index[:: self.length]], self.device)

    @cached_property
    def obs(self) -> list[Tensor]:
        return [self[name] for name in self.table if name.startswith("obs_")]

    def minibatch(self, *columns: str) -> Minibatch:
        """Gathers the observations, the action mask, the memories, and those of `columns` that the table has."""
        names = [name for name in self.table if name.startswith("obs_") or name == "allowed" or name in columns]
        batch = Minibatch({name: self[name] for name in names}, self.length)
        batch |= {name: each for name in ("memory", "critic_memory") if (each := self.memory(name)) is not None}
        if self._real is not None:
            weight = np.zeros((len(self.index), 1), np.float32)
            weight[self._real] = len(weight) / len(self._real)
            batch["weight"] = to_tensor(weight, self.device)
        return batch

    @cached_property
    def next(self) -> Rows:
        """Returns the successor of each row, which holds the next observation."""
        # A replay is a ring.
        index = (self.index + 1) % len(self.table["remaining"])
        return Rows(self.table, index, self.device, self.length, self._real)

    def group(self) -> tuple[Rows, np.ndarray]:
        """Returns each row followed by its groupmates' rows, and which of those (rows, members) are only padding."""
        offsets = np.pad(self.table["mates"][self.index], ((0, 0), (1, 0)))
        members = (self.index[:, None] + offsets) % len(self.table["remaining"])
        padding = offsets == 0
        padding[:, 0] = False
        return Rows(self.table, members.ravel(), self.device), padding

    @property
    def unpadded(self) -> Rows:
        return self if self._real is None else Rows(self.table, self.index[self._real], self.device)

    def without_padding(self, values: Tensor) -> Tensor:
        return values if self._real is None else values[torch.from_numpy(self._real)]

    def mean(self, values: Tensor) -> Tensor:
        """Averages `values` over the rows that are not padding."""
        return self.without_padding(values).mean()

    def mean_squared_error(self, estimates: Tensor, targets: Tensor) -> Tensor:
        return functional.mse_loss(self.without_padding(estimates), self.without_padding(targets))


class Minibatch(dict[str, Tensor]):
    """Holds all the tensors that one gradient step reads. Their shapes are fixed, so that the step can be captured.

    Rows form sequences of `length`. Padding stays in them, and has a `weight` of 0.
    """

    def __init__(self, tensors: Mapping[str, Tensor], length: int = 1) -> None:
        super().__init__(tensors)
        self.length = length

    def obs(self, prefix: str = "") -> list[Tensor]:
        """Returns each sensor's observations: the rows' own, or those that were added with `prefix`."""
        return [each for name, each in self.items() if name.startswith(f"{prefix}obs_")]

    def add_obs(self, prefix: str, obs: Sequence[Tensor]) -> None:
        self.update({f"{prefix}obs_{index}": each for index, each in enumerate(obs)})

    def mean(self, values: Tensor) -> Tensor:
        """Averages `values` (rows, ...) over the rows that are not padding."""
        return (values.reshape(len(values), -1) * self["weight"] if "weight" in self else values).mean()

    def mean_squared_error(self, estimates: Tensor, targets: Tensor) -> Tensor:
        return self.mean((estimates - targets).square())

    def split(self, parts: int) -> list[Minibatch]:
        """Splits single rows into so many equal minibatches."""
        pieces = zip(*(each.chunk(parts) for each in self.values()), strict=True)
        return [Minibatch(dict(zip(self, each, strict=True)), self.length) for each in pieces]

    def clone(self) -> Minibatch:
        tensors = {name: each.clone(memory_format=torch.contiguous_format) for name, each in self.items()}
        return Minibatch(tensors, self.length)
