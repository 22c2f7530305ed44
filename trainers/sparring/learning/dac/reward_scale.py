"""The size of a behavior's returns. Dividing the rewards by it makes DAC indifferent to their units.

A reward sets the scale, and so counts in full, once its like has been paid in three different exchanges. Until then it
counts as one largest return. So a glitch cannot drown all else, even if it strikes every agent at once, while a penalty
that is only rare is weighed truly.
"""

import numpy as np
import torch
from torch import Tensor, nn

from sparring.base.experience import Table
from sparring.learning.algorithms.return_scale import running_returns

LARGEST_RETURN = 4
"""The size of the largest return so far, in the critic's units."""
RECURRENCES = 3
_MOST_EXCESS = 4
"""A scale from other rules holds while it is at most so many times what these reach. A good agent avoids penalties."""


class RewardScale(nn.Module):
    """Tracks, for each reward stream, the largest size that a return of recurring rewards has had."""

    largest: Tensor
    """(streams,), and never 0."""
    reached: Tensor
    former: Tensor
    """The same under the game's present rules alone, and under those before."""
    top_rewards: Tensor
    top_exchanges: Tensor
    """Both (RECURRENCES, streams): the largest sizes of rewards in different exchanges, in falling order, and those."""

    def __init__(self, streams: int) -> None:
        super().__init__()
        for name in ("largest", "reached", "former"):
            self.register_buffer(name, torch.full((streams,), 1e-20))
        self.register_buffer("top_rewards", torch.zeros(RECURRENCES, streams))
        self.register_buffer("top_exchanges", -1 - torch.arange(RECURRENCES)[:, None].repeat(1, streams))
        self.running = np.zeros((0, streams), np.float32)
        """Each slot's discounted return so far."""

    def start_afresh(self) -> None:
        """Lets the scale fall from now on, since the rewards may have other units."""
        self.former.copy_(self.largest)
        self.reached.fill_(1e-20)
        self.top_rewards.zero_()
        self.running = self.running[:0]

    def in_critics_units(self, rewards: Tensor) -> Tensor:
        """Scales rewards (rows, streams). The limit binds only on one that has not recurred."""
        return rewards.clamp(-self.largest, self.largest) / self.largest * LARGEST_RETURN

    def update(self, table: Table, discounts: np.ndarray) -> None:
        """Takes new trajectories, with their `rewards` and the discounts (rows, streams) that follow each."""
        for stream, rewards in enumerate(table["rewards"].T):
            sizes = np.append(self.top_rewards[:, stream].numpy(force=True), np.abs(rewards))
            when = np.append(self.top_exchanges[:, stream].numpy(force=True), table["exchange"])
            top = largest_of_different_exchanges(sizes, when)
            self.top_rewards[:, stream], self.top_exchanges[:, stream] = map(torch.from_numpy, (sizes[top], when[top]))
        recurring = self.top_rewards[-1].numpy(force=True)
        rewards = table["rewards"].clip(-recurring, recurring)
        returns, self.running = running_returns(table, rewards, discounts, self.running)
        self.reached.clamp_(min=torch.from_numpy(np.abs(returns).max(axis=0).clip(recurring)).to(self.reached.device))
        self.largest.copy_(self.former.clamp(self.reached, _MOST_EXCESS * self.reached))


def largest_of_different_exchanges(sizes: np.ndarray, exchanges: np.ndarray) -> np.ndarray:
    """Returns the indices (RECURRENCES,) of the largest `sizes`, in falling order, each from another of `exchanges`."""
    order = np.argsort(-sizes, kind="stable")
    _, firsts = np.unique(exchanges[order], return_index=True)
    return order[np.sort(firsts)[:RECURRENCES]]
