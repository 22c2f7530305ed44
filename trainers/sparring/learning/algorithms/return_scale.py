"""The size of a behavior's returns. Dividing the rewards by it makes learning indifferent to their units."""

import numpy as np
import torch
from torch import Tensor, nn

from sparring.base.experience import Table, step_rows, with_rows
from sparring.learning.algorithms.unroll import by_time_step

_EPISODES = 100
"""The latest, which a recent scale goes by."""
_FALL = 4
"""A recent scale falls only once it is this many times too large."""
_OUTLIER = 2
"""A return counts as at most this many times what a tenth of the episodes reach."""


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
        returns = self._running_returns(table, table["rewards"].clip(-limit, limit), discounts)
        self.largest.clamp_(min=torch.from_numpy(np.abs(returns).max(axis=0)).to(self.largest.device))

    def _running_returns(self, table: Table, rewards: np.ndarray, discounts: np.ndarray) -> np.ndarray:
        index = step_rows(table)
        self.running = running = with_rows(self.running, table["slot"].max() + 1)
        returns = np.zeros_like(discounts)
        for rows in by_time_step(index, table["slot"][index]):
            slots = table["slot"][rows]
            returns[rows] = running[slots] + rewards[rows]
            running[slots] = returns[rows] * discounts[rows]
        return returns


class RecentReturnScale(ReturnScale):
    """Follows the largest running return of the recent episodes, up to twice what a tenth of them reach.

    So a few outliers do not count, and it falls once a large penalty is avoided. Episodes that were rewarded also count
    by themselves, so a rare reward sets the scale at once. It falls only in large steps, which the critic
    must follow.
    """

    peaks: Tensor
    """(2, episodes, streams): the largest size of the latest episodes, and the highest of those that were rewarded."""

    def __init__(self, streams: int) -> None:
        super().__init__(streams)
        self.register_buffer("peaks", torch.zeros(2, _EPISODES, streams))
        self._open = np.zeros((0, 2, streams), np.float32)
        """The same of each slot's episode so far."""

    def update(self, table: Table, discounts: np.ndarray) -> None:
        returns = self._running_returns(table, table["rewards"], discounts)
        starts = np.flatnonzero(table["position"] == 0)
        slots = table["slot"][starts]
        ended = table["last"][starts + table["remaining"][starts]]
        sizes = np.stack((np.abs(returns), returns * (table["rewards"] > 0)), axis=1)
        self._open = with_rows(self._open, slots.max() + 1)
        own = np.maximum.reduceat(sizes, starts)
        finished = np.maximum(own, self._open[slots])[ended]
        self._open[slots[ended]] = 0
        np.maximum.at(self._open, slots[~ended], own[~ended])
        peaks = self.peaks.cpu().numpy()
        wanted = np.zeros(peaks.shape[2], np.float32)
        for kind, stream in np.ndindex(2, len(wanted)):
            new = finished[:, kind, stream]
            # Episodes that paid nothing show that a penalty is avoided, but only a reward can then give the scale.
            keeps_zeros = kind == 0 and peaks[1, :, stream].any()
            if not keeps_zeros:
                new = new[new > 0]
            peaks[kind, :, stream] = np.append(peaks[kind, :, stream], new)[-_EPISODES:]
            for sample in (peaks[kind, :, stream], self._open[:, kind, stream]):
                wanted[stream] = max(float(wanted[stream]), _largest_but_outliers(sample[sample > 0]))
        self.peaks.copy_(torch.from_numpy(peaks))
        now = self.largest.cpu().numpy()
        falls = (wanted > 0) & (_FALL * wanted < now)
        self.largest.copy_(torch.from_numpy(np.where(falls, wanted, np.maximum(now, wanted))))


def _largest_but_outliers(sizes: np.ndarray) -> float:
    ordered = np.sort(sizes)
    return min(ordered[-1], _OUTLIER * ordered[int(0.9 * len(ordered))]) if len(ordered) else 0
