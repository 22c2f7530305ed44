"""The replay buffer of off-policy algorithms: a ring of the latest rows."""

import logging
import sys
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
import torch

from sparring.base.errors import SparringError
from sparring.base.experience import Table, begins_sequence, sequence_starts, widen, with_groups, write_rows
from sparring.base.rows import DeviceTable, Rows
from sparring.base.state import Random
from sparring.networks.devices import fits_on_gpu
from sparring_envs.system import memory_bytes

logger = logging.getLogger(__name__)

_UNUSED = ("entropy", "version", "exchange", "slot", "first", "last", "rewards", "serial")


def _row_bytes(table: Table) -> int:
    return sum(each[:1].nbytes for each in table.values())


class ReplayBuffer:
    """Stores the latest rows in a ring, for off-policy learning.

    Its capacity counts observations, so the one that each trajectory ends on takes a row too. `as_kept` gives a file's
    table the form in which rows are added.
    """

    def __init__(
        self,
        capacity: int,
        sequence_length: int = 1,
        most_bytes: int = sys.maxsize,
        most_saved_bytes: int = sys.maxsize,
        as_kept: Callable[[Table], Table] = dict,
    ) -> None:
        self._as_kept = as_kept
        # However small, it must hold the start of one sequence.
        self.capacity = max(capacity, sequence_length + 2)
        self._length = sequence_length
        self._most_bytes = most_bytes
        self._most_saved_bytes = most_saved_bytes
        self.table: Table = {}
        self.size = self._cursor = 0
        self._placed = False
        self._reach = 0
        """How many rows behind its own a groupmate has ever been."""

    @property
    def row_bytes(self) -> int:
        return _row_bytes(self.table)

    def add(self, table: Table) -> None:
        if "mates" in self.table:
            table = with_groups(table, self.table["mates"].shape[1])
        kept = {name: column for name, column in table.items() if name not in _UNUSED}
        if not self.table:
            self._fit_in_memory(kept)
        self._write(kept)
        overflowed = "mates" in kept and len(kept["mates"]) > self.capacity
        if overflowed and not len(sequence_starts(self.table, self._length)):
            raise SparringError(f"A replay of {self.capacity} rows cannot hold a group's steps. Raise buffer_size.")

    def ages(self, index: np.ndarray) -> np.ndarray:
        """Returns how old some rows are, from 0 for the newest to 1 for the oldest."""
        return (self._cursor - 1 - index) % self.capacity / self.size

    def clear(self) -> None:
        self.size = self._cursor = 0

    def sample(self, sequences: int, random: Random, device: torch.device, recency: float = 1) -> Rows:
        """Samples a minibatch, uniformly over the starts of sequences and with replacement.

        With a `recency` above 1, a row's chance grows with its place from the oldest on, to the power `recency` - 1.
        """
        if not self._placed:
            self._placed = True
            if fits_on_gpu(sum(column.nbytes for column in self.table.values()), device):
                self.table = DeviceTable(self.table, device)
        starts = np.zeros(0, int)
        while len(starts) < sequences:
            rows = self._draw(2 * sequences * self._length, random, recency)
            usable = begins_sequence(self.table["position"][rows], self.table["remaining"][rows], self._length)
            starts = np.concatenate((starts, rows[usable]))
        return Rows.sequences(self.table, starts[:sequences], self._length, device)

    def to_save(self) -> dict[str, np.ndarray]:
        """Returns what the replay's file holds: the newest rows, up to `most_saved_bytes`. They may be views."""
        count = min(self.size, self._most_saved_bytes // self.row_bytes)
        rows: slice | np.ndarray = slice(count)
        cursor = self._cursor
        if count < self.size:
            rows, cursor = (cursor - count + np.arange(count)) % self.capacity, 0
        return {name: column[rows] for name, column in self.table.items()} | {"cursor": np.array(cursor)}

    def load(self, path: Path, shapes: Sequence[tuple[int, ...]]) -> None:
        """Fills the replay buffer from a file.

        It raises, and changes nothing, unless the file is whole and fits sensors of these `shapes`.
        """
        with np.load(path, allow_pickle=False) as file:
            table = {name: file[name] for name in file.files}
        cursor, size = int(table.pop("cursor")), len(table["remaining"])
        table = self._as_kept(table)
        blank = self._as_kept({f"obs_{index}": np.zeros((1, *shape), np.float32) for index, shape in enumerate(shapes)})
        if any(table[name].shape != (size, *each.shape[1:]) for name, each in blank.items()):
            raise ValueError("its shapes are not this behavior's")
        self._fit_in_memory(table)
        if size == self.capacity:
            self.table = table
            self.size = size
            self._cursor = cursor
            self._retire_rows_without_mates(table)
        else:
            self._write({name: column[cursor:] for name, column in table.items()})
            self._write({name: column[:cursor] for name, column in table.items()})

    def _fit_in_memory(self, first: Table) -> None:
        """Limits the capacity by the real size of the `first` rows."""
        fitting = max(self._most_bytes // _row_bytes(first), self._length + 2)
        if fitting < self.capacity:
            logger.info("The replay holds %d observations, not buffer_size, so that it fits in memory.", fitting)
            self.capacity = fitting
        needed = self.capacity * _row_bytes(first)
        if needed > 0.8 * memory_bytes():
            message = "A replay of buffer_size %d will grow to %.1f GB, and this machine has %.1f GB. Lower it."
            logger.warning(message, self.capacity, needed / 1e9, memory_bytes() / 1e9)

    def _draw(self, count: int, random: Random, recency: float) -> np.ndarray:
        if recency == 1:
            return random.numpy.integers(self.size, size=count)
        places = (self.size * random.numpy.power(recency, count)).astype(int).clip(max=self.size - 1)
        return (self._cursor - self.size + places) % self.capacity

    def _write(self, table: Table) -> None:
        # The oldest rows go first, so no step outlives its successor.
        count = min(len(table["remaining"]), self.capacity)
        if count:
            if "mates" in self.table:
                self.table["mates"] = widen(self.table["mates"], table["mates"].shape[1])
            rows = (self._cursor + np.arange(count)) % self.capacity
            write_rows(self.table, self.capacity, rows, {name: column[-count:] for name, column in table.items()})
            self._refresh(rows)
            self._cursor = (self._cursor + count) % self.capacity
            self.size = min(self.size + count, self.capacity)
            self._retire_rows_without_mates(table)

    def _retire_rows_without_mates(self, added: Table) -> None:
        """Ends the sampling of the oldest rows, up to the last whose groupmate has been overwritten.

        They keep their other columns, and so still serve as newer rows' groupmates.
        """
        if "mates" not in added:
            return
        self._reach = max(self._reach, -int(added["mates"].min(initial=0)))
        places = np.arange(min(self._reach, self.size))
        oldest = (self._cursor - self.size + places) % self.capacity
        lost = places + self.table["mates"][oldest].min(axis=1, initial=0) < 0
        retired = oldest[: places[lost].max(initial=-1) + 1]
        self.table["remaining"][retired] = 0
        self._refresh(retired)

    def _refresh(self, rows: np.ndarray) -> None:
        if isinstance(self.table, DeviceTable):
            self.table.refresh(rows)
