"""Storage for the rows of open trajectories."""

from collections.abc import Callable

import numpy as np

from sparring.base.experience import Table, write_rows


class RowPool:
    """Stores the rows of open trajectories.

    Rows are never freed one by one. When it runs out, it asks which are still in use and reuses the rest.
    """

    def __init__(self, rows_in_use: Callable[[], np.ndarray]) -> None:
        self.columns: Table = {}
        self._rows_in_use = rows_in_use
        self._capacity = 0
        self._free = np.zeros(0, int)

    def reserve(self, count: int) -> None:
        """Makes room for `count` rows. Call it only when `rows_in_use` knows of every row added so far."""
        if count <= len(self._free):
            return
        used = np.unique(self._rows_in_use())
        # Room to spare keeps these scans rare.
        if (len(used) + count) * 1.5 > self._capacity:
            self._capacity = max(self._capacity, 2 * len(used) + 8 * count)
            for name, column in self.columns.items():
                self.columns[name] = np.zeros((self._capacity, *column.shape[1:]), column.dtype)
                self.columns[name][used] = column[used]
        free = np.ones(self._capacity, bool)
        free[used] = False
        self._free = np.flatnonzero(free)

    def add(self, count: int, values: Table) -> np.ndarray:
        """Stores `count` rows in room that `reserve` made, and returns their indices."""
        rows, self._free = self._free[:count], self._free[count:]
        write_rows(self.columns, self._capacity, rows, values)
        return rows
