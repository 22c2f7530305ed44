"""Who an agent's groupmates are, and what they earn."""

import logging

import numpy as np

from sparring.collect.agents import AgentTable, SlottedRecords
from sparring.collect.silence import GROUPMATE_SILENCE
from sparring.networks.weighing import Weighing

logger = logging.getLogger(__name__)

NOBODY = -1


def groupmates(groups: np.ndarray) -> np.ndarray:
    """Finds, for each of (n,) group keys, the positions of the others with that key: (n, most mates), padded."""
    order = groups.argsort(kind="stable")
    start, end = (groups[order].searchsorted(groups, side)[:, None] for side in ("left", "right"))
    places = start + np.arange((end - start).max(initial=1) - 1)
    places += places >= order.argsort()[:, None]
    return np.where(places < end, order.take(places, mode="clip"), NOBODY)


def group_keys(agents: AgentTable, slotted: SlottedRecords) -> np.ndarray:
    """Returns one number for each game, team and group id, and 0 for no group."""
    group_id = slotted.records.group_id
    game = agents.key[slotted.slots] >> 32
    return np.where(group_id > 0, game << 47 | (slotted.teams & 0xFFFF) << 31 | group_id, 0)


def side_keys(groups: np.ndarray, own_keys: np.ndarray) -> np.ndarray:
    """Returns one number for each side: its group's key, or a negative one from the key of an agent that has none."""
    return np.where(groups > 0, groups, -1 - own_keys)


class Groups:
    """Looks up each agent's groupmates, and shares rewards among them."""

    def __init__(self, behavior: str, agents: AgentTable) -> None:
        self._behavior = behavior
        self._warned = False
        self._agents = agents
        self._known_for = b""
        self._mates = np.zeros((0, 0), int)

    def mates(self) -> np.ndarray:
        """Returns each slot's groupmates, as slots: (slots, most mates), padded with `NOBODY`."""
        group = self._agents.group
        if group.tobytes() != self._known_for:
            self._known_for = group.tobytes()
            self._mates = groupmates(side_keys(group, np.arange(len(group))))
        return self._mates

    def of_mates(self, slots: np.ndarray | slice, values: np.ndarray, padding: object) -> np.ndarray:
        """Gathers the groupmates' entries of `values`, which has one for each slot, as (len(slots), most mates)."""
        mates = self.mates()[slots]
        return np.where(mates == NOBODY, np.array(padding, values.dtype), values[mates])

    def ends_with(self, slots: np.ndarray) -> np.ndarray:
        """Returns, for agents that end now, whether no groupmate plays on.

        A groupmate that has long been silent does not count. It leaves the group that ends, until it reports again.
        """
        agents = self._agents
        if not self.mates().shape[1]:
            return np.ones(len(slots), bool)
        silent = agents.silent(GROUPMATE_SILENCE)
        out = silent.copy()
        out[slots] = True
        ended = self.of_mates(slots, out, True).min(axis=1, initial=True)
        left = silent & np.isin(agents.group, agents.group[slots[ended]]) & (agents.group > 0)
        if left.any():
            agents.group[left] = 0
            agents.stop_scoring(np.flatnonzero(left))
            if not self._warned:
                self._warned = True
                logger.warning(
                    "Behavior %r: agent %d stopped reporting without ending its episode, so its group goes on without "
                    "it until it is back. Disable or destroy an agent that leaves.",
                    *(self._behavior, agents.key[left][0].astype(np.int32)),
                )
        return ended

    def share_rewards(self, terminals: SlottedRecords, decisions: SlottedRecords, weighing: Weighing | None) -> None:
        """Credits each reward to the groupmates once, however seldom they decide."""
        agents = self._agents
        earned = np.zeros(len(agents.key), np.float32)
        earned[decisions.slots] = decisions.records.reward
        # A reward on the first record of an episode follows no action, so the ending's replaces it.
        earned[terminals.slots] = terminals.records.reward
        agents.mates_reward += self.of_mates(slice(None), earned, 0).sum(axis=1)
        if weighing:
            parts = np.zeros((len(earned) + 1, *agents.mates_parts.shape[1:]), np.float32)  # The last is `NOBODY`'s.
            for records, slots, _ in (decisions, terminals):
                parts[slots] = weighing.split(records.obs, records.reward)
            agents.mates_parts += parts[self.mates()].sum(axis=1)
