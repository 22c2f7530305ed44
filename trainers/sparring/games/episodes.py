"""Follows each agent's episode through the records that games send, for the tools that play without learning."""

from collections.abc import Hashable
from typing import NamedTuple

import attrs
import numpy as np

from sparring.stats.endings import Outcome, ending_of
from sparring_envs import ActionTuple
from sparring_envs.records import Records, join_observations


class Agent(NamedTuple):
    """Identifies an agent: its game, its behavior's full name, and Unity's id."""

    game: int
    name: str
    id: int


@attrs.define(eq=False)
class Episode:
    """One agent's episode, under way or ended."""

    agent: Agent
    match: Hashable
    """The same for groupmates that began together."""
    seen_at: int
    """The exchange in which it last reported."""
    rewards: list[float] = attrs.Factory(list)
    """What followed each action, with the group's reward. One on the first record follows none, and is left out."""
    group_return: float = 0
    """The part of those that was the group's."""
    interrupted: bool = False
    records: list[tuple[Records, int]] = attrs.Factory(list)
    actions: list[tuple[ActionTuple, int]] = attrs.Factory(list)
    """These two have each step's batch and its row there, if the steps are kept."""

    def outcome(self) -> Outcome:
        """Returns how an episode has ended."""
        *earlier, last = self.rewards
        ending = ending_of(last, max([0, *earlier]), self.interrupted)
        return Outcome(int(ending), len(self.rewards), sum(self.rewards), last)

    def table(self) -> dict[str, np.ndarray]:
        """Returns the kept steps of an episode that has ended, as a table of one trajectory."""
        steps = len(self.rewards)
        sensors = zip(*([obs[row, None] for obs in batch.obs] for batch, row in self.records), strict=True)
        table = {f"obs_{index}": join_observations(rows) for index, rows in enumerate(sensors)}
        actions = [*self.actions, self.actions[-1]]  # The last row is no step, and needs only the shapes.
        continuous = np.stack([batch.continuous[row] for batch, row in actions])
        discrete = np.stack([batch.discrete[row] for batch, row in actions])
        if continuous.size:
            table["continuous_action"] = continuous
        if discrete.size:
            table["discrete_action"] = discrete.astype(np.int64)
            table["allowed"] = ~np.stack([batch.forbidden[row] for batch, row in self.records])
        table["reward"] = np.array([*self.rewards, 0], np.float32)
        table["position"] = position = np.arange(steps + 1)
        table["remaining"] = steps - position
        table["done"] = (position == steps - 1) & (not self.interrupted)
        return table


class Followed(NamedTuple):
    """What one behavior's records in one exchange have shown."""

    ended: list[Episode]
    deciding: list[Episode]
    """In the order of the records that want an action. Those without a reward yet have just begun."""


class OpenEpisodes(dict[Agent, Episode]):
    """Holds the episodes that are under way."""

    def follow(self, game: int, name: str, records: Records, exchange: int, keep_steps: bool = False) -> Followed:
        """Credits the records to their episodes. Endings come first, since the same id can begin again at once."""
        followed = Followed([], [])
        rewards = (records.reward + records.group_reward).tolist()
        for row in np.argsort(~records.done, kind="stable").tolist():
            agent = Agent(game, name, int(records.agent_id[row]))
            done = records.done[row]
            if episode := self.get(agent):
                episode.rewards.append(rewards[row])
                episode.group_return += float(records.group_reward[row])
                episode.seen_at = exchange
            elif done:
                continue
            else:
                group = int(records.group_id[row]) or agent
                episode = self[agent] = Episode(agent, match=(exchange, name, group), seen_at=exchange)
            if keep_steps:
                episode.records.append((records, row))
            if done:
                episode.interrupted = bool(records.interrupted[row])
                del self[agent]
                followed.ended.append(episode)
            else:
                followed.deciding.append(episode)
        return followed
