"""The size of a behavior's returns. Dividing the rewards by it makes learning indifferent to their units."""

import numpy as np
import torch
from torch import Tensor, nn

from sparring.base.experience import Table, step_rows, with_rows
from sparring.learning.algorithms.unroll import by_time_step


class ReturnScale(nn.Module):
    """Tracks, for each reward stream, the largest size that an agent's running discounted return has had.

    The sum runs on past a time limit, as a bootstrapped value does. A reward counts as at most ten times the third
    largest so far, so that one outlier does not make all others look like 0.
    """

    largest: Tensor
    """(streams,), and never 0."""
    top_rewards: Tensor
    """(3, streams): the largest sizes of single rewards, in rising order."""

    def __init__(self, streams: int) -> None:
        super().__init__()
        self.register_buffer("largest", torch.full((streams,), 1e-20))
        self.register_buffer("top_rewards", torch.zeros(3, streams))
        self.running = np.zeros((0, streams), np.float32)
        """Each slot's discounted return so far."""

    def update(self, table: Table, discounts: np.ndarray) -> None:
        """Takes new trajectories, with their `rewards` and the discounts (rows, streams) that follow each."""
        top = np.sort(np.concatenate((self.top_rewards.cpu().numpy(), np.abs(table["rewards"]))), axis=0)[-3:]
        self.top_rewards.copy_(torch.from_numpy(top))
        limit = np.where(top[0] > 0, 10 * top[0], np.inf)
        returns, self.running = running_returns(table, table["rewards"].clip(-limit, limit), discounts, self.running)
        self.largest.clamp_(min=torch.from_numpy(np.abs(returns).max(axis=0)).to(self.largest.device))


def running_returns(
    table: Table, rewards: np.ndarray, discounts: np.ndarray, running: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Returns each row's discounted return so far (rows, streams), and each slot's `running` one after the table."""
    index = step_rows(table)
    running = with_rows(running, table["slot"].max() + 1)
    returns = np.zeros_like(discounts)
    for rows in by_time_step(index, table["slot"][index]):
        slots = table["slot"][rows]
        returns[rows] = running[slots] + rewards[rows]
        running[slots] = returns[rows] * discounts[rows]
    return returns, running
