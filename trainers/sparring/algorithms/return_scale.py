"""The size of a behavior's returns. Dividing the rewards by it makes learning indifferent to their units."""

import numpy as np
import torch
from torch import Tensor, nn

from sparring.algorithms.unroll import by_time_step
from sparring.experience import Table, step_rows


class ReturnScale(nn.Module):
    """Tracks, for each reward stream, the largest size that an agent's running discounted return has had.

    The sum runs on past a time limit, as a bootstrapped value does.
    """

    largest: Tensor
    """(streams,), and never 0."""

    def __init__(self, streams: int) -> None:
        super().__init__()
        self.register_buffer("largest", torch.full((streams,), 1e-20))
        self._running = np.zeros((0, streams), np.float32)

    def update(self, table: Table, discounts: np.ndarray) -> None:
        """Takes new trajectories, with their `rewards` and the discounts (rows, streams) that follow each."""
        index = step_rows(table)
        missing = max(table["slot"].max() + 1 - len(self._running), 0)
        self._running = running = np.pad(self._running, ((0, missing), (0, 0)))
        returns = np.zeros_like(discounts)
        for rows in by_time_step(index, table["slot"][index]):
            slots = table["slot"][rows]
            returns[rows] = running[slots] + table["rewards"][rows]
            running[slots] = returns[rows] * discounts[rows]
        self.largest.clamp_(min=torch.from_numpy(np.abs(returns).max(axis=0)).to(self.largest.device))
