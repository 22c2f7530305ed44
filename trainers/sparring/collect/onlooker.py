"""Follows a team's episodes as a collector does, for the tools that choose the actions themselves."""

import numpy as np

from sparring.base.experience import Episodes, TrajectoryBatch
from sparring.collect.agents import AgentTable, SlottedRecords
from sparring.collect.trajectories import Trajectories
from sparring.networks.weighing import weighing_of
from sparring.settings.behavior import BehaviorSettings
from sparring.stats.jitter import Jitter
from sparring_envs import ActionTuple, BehaviorSpec
from sparring_envs.records import Records


class Onlooker:
    """Turns one team's records into episodes. If it `keeps_steps`, each comes with its steps, as one trajectory."""

    def __init__(self, behavior: str, team: int, spec: BehaviorSpec, keeps_steps: bool = False) -> None:
        self.weighing = weighing = weighing_of(spec, None)
        self.agents = AgentTable(0, len(weighing.names) if weighing else 0)
        self.begun = np.zeros(0, int)
        """The slots whose episodes began with the latest records."""
        self.follows_action = np.zeros(0, bool)
        """Marks those of the latest records that are not the first of an episode."""
        self.team = team
        self.jitter = Jitter()
        self._keeps_steps = keeps_steps
        settings = BehaviorSettings(time_horizon=2**62) if keeps_steps else BehaviorSettings()
        self._trajectories = Trajectories(behavior, self.agents, settings, weighing)

    def follow(self, game: int, records: Records, actions: ActionTuple, exchange: int) -> TrajectoryBatch | None:
        """Takes one exchange's records, and the actions for those that are not done."""
        agents = self.agents
        games, teams = (np.full(len(records.done), each, np.int64) for each in (game, self.team))
        if not self._keeps_steps:
            parts = self.weighing.sensor if self.weighing else -1
            obs = [each if index == parts else each[:, :0] for index, each in enumerate(records.obs[: parts + 1])]
            records = records._replace(obs=obs)
        every = SlottedRecords(records, agents.slots(games, records.agent_id), teams)
        decisions, terminals = every.select(~records.done), every.select(records.done)
        self.follows_action = agents.playing[every.slots]
        agents.playing[terminals.slots] = False
        self.follows_action &= records.done | agents.playing[every.slots]
        self.begun = decisions.slots[~agents.playing[decisions.slots]]
        agents.playing[self.begun], agents.team[self.begun] = True, self.team
        columns = {
            "continuous_action": actions.continuous,
            "discrete_action": actions.discrete.astype(np.int64),
            "allowed": ~decisions.records.forbidden,
            "group_id": decisions.records.group_id,
        }
        outputs = {name: each for name, each in columns.items() if each.size and self._keeps_steps}
        batch = self._trajectories.add(terminals, decisions, outputs, 0, exchange)
        agents.end_episodes(terminals.slots)
        if len(slots := decisions.slots):
            self.jitter.observe(slots, actions, np.isin(slots, self.begun), agents.is_scored(slots))
        return batch

    def cut(self, steps: int) -> Episodes | None:
        """Describes the scored episodes that have lasted so many steps, as if time had run out. They count no more."""
        slots = np.flatnonzero(self.agents.awaited() & (self.agents.totals[:, 0] >= steps))
        pieces = self._trajectories.returns.cut(slots, at_once=True)
        self.agents.stop_scoring(slots)
        return pieces
