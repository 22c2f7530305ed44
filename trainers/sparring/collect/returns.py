"""Adds up what each agent earns, and describes its episode when that ends. Every score is made of these."""

import numpy as np

from sparring.base.experience import Episodes
from sparring.collect.agents import AgentTable
from sparring.collect.groups import NOBODY, Groups, side_keys
from sparring.networks.weighing import Weighing
from sparring.stats.endings import ending_of
from sparring_envs.records import Records

LONGEST_EPISODE = 5000
"""In steps. An episode beyond this, and beyond twice the longest that has ended, may never end. It counts in pieces."""


class Returns:
    """Keeps the sums of each open episode in the agent table."""

    def __init__(self, agents: AgentTable, groups: Groups, weighing: Weighing | None) -> None:
        self._agents = agents
        self._groups = groups
        self._weighing = weighing
        self._piece = LONGEST_EPISODE
        self._step_pay = 0.0
        """What the latest longer episodes were paid before their end. An episode of one step is measured against it."""
        self.waits_for_groups = False
        """Whether an agent that leaves its group early counts only with those who play to the end."""
        self.exchange = self.version = 0

    def begin(self, slots: np.ndarray) -> None:
        agents = self._agents
        for column in (agents.totals, agents.counted, agents.of_leavers, agents.highest_reward):
            column[slots] = 0
        agents.played_by[slots] = agents.frozen[slots]
        if self._weighing:
            agents.weights[slots] = self._weighing.weights(agents.dials[slots])
        self._open(slots)

    def add(self, slots: np.ndarray, records: Records) -> None:
        """Counts one step of each of these agents, with the rewards that followed it."""
        reward = records.reward.astype(float) + records.group_reward
        sums = np.array((np.ones(len(slots)), records.reward, records.group_reward, reward**3)).T
        if self._weighing:
            parts, weights = self._weighing.split(records.obs, reward), self._agents.weights[slots]
            sums[:, 2] *= weights[:, -1]
            sums[:, 1] = (parts[:, 0] * weights).sum(axis=1) - sums[:, 2]
            sums = np.hstack((sums, parts.reshape(len(slots), 2 * weights.shape[1])))
        self._agents.totals[slots] += sums
        self._agents.highest_reward[slots] = np.maximum(self._agents.highest_reward[slots], reward * ~records.done)

    def end(self, slots: np.ndarray, records: Records, group_ended: np.ndarray) -> Episodes:
        """Describes the episodes that have ended with `records`."""
        totals = self._agents.totals[slots]
        self._piece = max(self._piece, 2 * totals[:, 0].max())
        highest, is_longer = self._agents.highest_reward, totals[:, 0] > 1
        if is_longer.any():
            self._step_pay = highest[slots[is_longer]].min()
        highest[slots[~is_longer]] = self._step_pay
        self.waits_for_groups |= bool(totals[:, 2].any())
        waits = ~group_ended & self.waits_for_groups
        if waits.any():
            self._leave_to_groupmates(slots, waits)
        last_reward = records.reward + records.group_reward
        return self._describe(slots, totals, ~waits, last_reward, records.interrupted)

    def cut(self, slots: np.ndarray, at_once: bool = False) -> Episodes | None:
        """Describes the pieces that are due of these agents' open episodes, as if time had run out."""
        agents = self._agents
        steps = agents.totals[slots, 0] - agents.counted[slots, 0]
        slots = slots[at_once | (steps > self._piece) | (steps == agents.horizon[slots]) & (steps > 0)]
        if not len(slots):
            return None
        every = np.ones(len(slots), bool)
        pieces = self._describe(slots, agents.totals[slots] - agents.counted[slots], every, 0.0 * every, every)
        agents.counted[slots] = agents.totals[slots]
        self._open(slots)
        return pieces._replace(is_piece=every)

    def _open(self, slots: np.ndarray) -> None:
        self._agents.opened_at[slots] = self.exchange
        self._agents.first_version[slots] = self.version

    def _leave_to_groupmates(self, slots: np.ndarray, waits: np.ndarray) -> None:
        """Gives each early leaver's own reward to a groupmate that plays on, who counts it when the group ends."""
        agents, leavers = self._agents, slots[waits]
        mates = self._groups.mates()[leavers]
        heirs = mates[np.arange(len(leavers)), ((mates != NOBODY) & ~np.isin(mates, slots)).argmax(axis=1)]
        own = np.column_stack((np.ones(len(leavers)), agents.totals[leavers, 1]))
        np.add.at(agents.of_leavers, heirs, agents.of_leavers[leavers] + own)

    def _describe(
        self,
        slots: np.ndarray,
        totals: np.ndarray,
        counts: np.ndarray,
        last_reward: np.ndarray,
        timed_out: np.ndarray,
    ) -> Episodes:
        agents = self._agents
        steps, reward, group_reward, cubes = totals[:, :4].T
        side = side_keys(agents.group[slots], agents.key[slots])
        side_return = reward + group_reward
        if (side > 0).any():
            leavers, left = agents.of_leavers[slots].T
            side_return = np.where(counts, side_returns(side, steps, 1 + leavers, reward + left, group_reward), np.nan)
        return Episodes(
            reward=reward,
            group_reward=group_reward,
            length=steps.astype(int),
            side=side,
            side_return=side_return,
            cubes=cubes,
            parts=totals[:, 4:].reshape(len(slots), 2, agents.weights.shape[1]),
            played_by=agents.played_by[slots],
            scored=agents.is_scored(slots),
            is_piece=np.zeros(len(slots), bool),
            game=agents.key[slots] >> 32,
            team=agents.team[slots],
            slot=slots,
            last_reward=last_reward,
            highest_reward=agents.highest_reward[slots],
            ending=ending_of(last_reward, agents.highest_reward[slots], timed_out),
            began_at=agents.opened_at[slots],
            ended_at=np.full(len(slots), self.exchange),
            first_version=agents.first_version[slots],
            last_version=np.full(len(slots), self.version),
        )


def side_returns(
    side: np.ndarray, steps: np.ndarray, members: np.ndarray, own_rewards: np.ndarray, group_reward: np.ndarray
) -> np.ndarray:
    """Returns each side's return in the row of its member that has played longest, and NaN in the others'.

    All are (agents,). An agent stands for so many `members`, which have earned `own_rewards` between them.
    """
    order = np.argsort(-steps, kind="stable")
    _, firsts, places = np.unique(side[order], return_index=True, return_inverse=True)
    returns = np.full(len(side), np.nan)
    mean_own = np.bincount(places, own_rewards[order]) / np.bincount(places, members[order])
    returns[order[firsts]] = mean_own + group_reward[order[firsts]]
    return returns
