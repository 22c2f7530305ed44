"""Acts for one behavior's agents in all games, and gathers what happens to them."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from sparring.collect.agents import AgentTable, Arrivals
from sparring.collect.faults import BlankCameras, Faults
from sparring.collect.policy import Policy
from sparring.collect.trajectories import Trajectories
from sparring.experience import Batch, Table, write_rows
from sparring.settings.behavior import BehaviorSettings
from sparring.state import Weights
from sparring_envs.records import Records

Opponents = Mapping[int, tuple[int, Weights]]
"""For each team that does not learn, the number and the weights of a frozen policy."""


class Harvest(NamedTuple):
    """What some play brought."""

    batch: Batch | None
    """The trajectories that closed."""
    opponent_steps: int = 0
    dropped: int = 0
    """Episodes lost to a NaN or an infinity."""
    decisions: int = 0
    """Those of the policy that learns, whether or not their trajectories have closed."""


class Collector:
    """`act` does only what the answer needs, because the game is frozen. `record` does the rest after it."""

    def __init__(self, behavior: str, policy: Policy, settings: BehaviorSettings, no_graphics: bool = False) -> None:
        spec = policy.actor.spec
        self.policy, self.settings = policy, settings
        self._agents = AgentTable(policy.actor.memory_size)
        self._faults = Faults(behavior, spec, self._agents)
        self._cameras = BlankCameras(behavior, spec, no_graphics)
        self._trajectories = Trajectories(self._agents, settings.time_horizon, settings.trainer_type == "poca")
        self._frozen: dict[int, Policy] = {}
        self.opponents: Opponents = {}
        self.rival = 0
        """The opponent that episodes beginning now are rated against."""
        self._turn: tuple[Arrivals | None, Arrivals, Table]

    def set_opponents(self, opponents: Opponents) -> None:
        """They take over each agent from its next episode on."""
        in_play = set(self._agents.opponent.tolist())
        self._frozen = {number: each for number, each in self._frozen.items() if number in in_play}
        for number, weights in opponents.values():
            self._frozen[number] = self.policy.with_weights(weights)
        self.opponents = opponents

    def forget_game(self, game: int) -> None:
        """Drops its open episodes, after it was reset or restarted."""
        self._agents.release(self._agents.slots_of_game(game))

    def act(self, records: Records, games: np.ndarray, teams: np.ndarray) -> Table:
        """Has `continuous_action` and `discrete_action`, or one of them, for the records that are not done."""
        asking, ended = Arrivals(records, self._agents.slots(games, records.agent_id), teams), None
        if records.done.any():
            asking, ended = asking.select(~records.done), asking.select(records.done)
            self._faults.check_endings(ended)
            self._agents.playing[ended.slots] = False
        decisions = self._decide(asking) if len(asking.slots) else {}
        self._turn = ended, asking, decisions
        return decisions

    def record(self) -> Harvest:
        """Of the last `act`."""
        agents, (ended, asking, decisions) = self._agents, self._turn
        self._cameras.check(asking.records)
        spoiled, opposing = agents.spoiled[asking.slots], agents.opponent[asking.slots] > 0
        if (skipped := spoiled | opposing).any():
            # An episode that ended well in this same exchange is still to be closed.
            dropped = np.setdiff1d(asking.slots[spoiled], ended.slots) if ended else asking.slots[spoiled]
            agents.length[dropped] = agents.group[dropped] = 0
            asking = asking.select(~skipped)
            decisions = {name: column[~skipped] for name, column in decisions.items()}
        decisions["version"] = np.full(len(asking.slots), self.policy.version)
        batch = self._trajectories.add(ended, asking, decisions, self.rival)
        if ended and len(gone := ended.slots[~agents.playing[ended.slots]]):
            agents.release(gone)
        if batch:
            self.policy.add_probabilities(batch.table)
        return Harvest(batch, int(np.count_nonzero(opposing)), self._faults.take_count(), len(asking.slots))

    def _decide(self, asking: Arrivals) -> Table:
        agents, records = self._agents, asking.records
        if not (playing := agents.playing[asking.slots]).all():
            self._begin_episodes(asking.slots[~playing], asking.teams[~playing])
        self._faults.check_records(asking)
        allowed = ~records.forbidden if records.forbidden.shape[1] else None
        memory = agents.memory[asking.slots] if agents.memory.shape[1] else None
        if self._frozen:
            decisions = self._act_by_policy(agents.opponent[asking.slots], records.obs, allowed, memory)
        else:
            decisions = self.policy.act(records.obs, allowed, memory)
        self._faults.check_output(asking, decisions)
        if memory is not None:
            agents.memory[asking.slots], decisions["memory"] = decisions["memory"], memory
        if allowed is not None:
            decisions["allowed"] = allowed
        return decisions

    def _begin_episodes(self, slots: np.ndarray, teams: np.ndarray) -> None:
        agents = self._agents
        agents.playing[slots], agents.spoiled[slots], agents.memory[slots], agents.opponent[slots] = (True, False, 0, 0)
        for team, (number, _) in self.opponents.items():
            agents.opponent[slots[teams == team]] = number

    def _act_by_policy(
        self, numbers: np.ndarray, obs: list[np.ndarray], allowed: np.ndarray | None, memory: np.ndarray | None
    ) -> Table:
        decisions: Table = {}
        for number in np.unique(numbers).tolist():
            rows = np.flatnonzero(numbers == number)
            part = (self._frozen[number] if number else self.policy).act(
                [sensor[rows] for sensor in obs], *(None if each is None else each[rows] for each in (allowed, memory))
            )
            write_rows(decisions, len(numbers), rows, part)
        return decisions
