"""Runs a critic over a whole table, carrying each agent's memory from one trajectory to its next."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from sparring.base.experience import Table, with_rows, write_rows
from sparring.base.rows import Rows, to_tensor
from sparring.base.state import Stateful

Evaluate = Callable[[Rows, Tensor | None], tuple[Tensor, Tensor | None]]
"""Rows and their memories (rows, size) to outputs (rows, n) and the next memories."""


class CriticUnroll(Stateful):
    """Evaluates a critic along trajectories, and keeps each agent's recurrent state between them."""

    saved = ("_carried",)

    def __init__(self, memory_size: int, device: torch.device) -> None:
        self._carried = np.zeros((0, memory_size), np.float32)
        self._device = device

    @torch.no_grad()
    def __call__(self, table: Table, evaluate: Evaluate) -> np.ndarray:
        """Returns the critic's outputs for every row. With memory, it also writes the column `critic_memory`."""
        index = np.flatnonzero(table["position"] >= 0)
        size = len(table["position"])
        found = Table()
        if not self._carried.shape[1]:
            for rows in Rows.chunks(table, index, self._device):
                write_rows(found, size, rows.index, {"output": evaluate(rows, None)[0].cpu().numpy()})
            return found["output"]
        self._carried = with_rows(self._carried, table["slot"].max() + 1)
        for now in by_time_step(index, table["slot"][index]):
            slots = table["slot"][now]
            is_step = table["remaining"][now] > 0
            before = np.where(table["first"][now, None], 0, self._carried[slots])
            output, after = evaluate(Rows(table, now, self._device), to_tensor(before, self._device))
            write_rows(found, size, now, {"output": output.cpu().numpy(), "critic_memory": before})
            assert after is not None
            # A trajectory's last row comes again, as the first of the next.
            self._carried[slots[is_step]] = after.reshape(before.shape).cpu().numpy()[is_step]
        table["critic_memory"] = found["critic_memory"]
        return found["output"]


def by_time_step(index: np.ndarray, slots: np.ndarray) -> list[np.ndarray]:
    """Groups rows by time step: every slot's first row, then every slot's second, and so on."""
    order = slots.argsort(kind="stable")
    rank = np.arange(len(order)) - slots[order].searchsorted(slots[order])
    return np.split(index[order[rank.argsort(kind="stable")]], np.bincount(rank).cumsum()[:-1])


def trajectory_means(table: Table, values: np.ndarray) -> np.ndarray:
    """Averages `values` (rows, n) over each trajectory's steps, which gives (trajectories, n)."""
    starts = np.flatnonzero(table["position"] == 0)
    totals = np.add.reduceat(values * (table["remaining"] > 0)[:, None], starts)
    return totals / table["remaining"][starts, None]
