"""Acts for one behavior's agents in all games, and collects their rollouts."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import torch

from sparring.base.experience import Episodes, Table, TrajectoryBatch, write_rows
from sparring.base.state import Random, Weights
from sparring.collect.agents import AgentTable, SlottedRecords
from sparring.collect.faults import BadValueGuard, BlankCameras
from sparring.collect.groups import group_keys
from sparring.collect.held_noise import HeldNoise
from sparring.collect.policy import Policy
from sparring.collect.silence import AGENT_SILENCE
from sparring.collect.trajectories import Trajectories
from sparring.networks.actor import Actor
from sparring.settings.behavior import BehaviorSettings
from sparring.settings.run import RunSettings
from sparring_envs.records import Records


class Opponent(NamedTuple):
    """A frozen policy that plays a team."""

    number: int
    weights: Weights
    share: float = 1
    """Of the team's episodes. Below 1 they are rating matches, and the policy that learns plays the rest."""


Opponents = Mapping[int, Opponent]
"""By team."""

_EXCHANGES_PER_DRAW = 4
"""Episodes that begin close together are all rating matches or none, since they may be teammates'."""
LONGEST_MATCH = 5000
"""In an episode of this many exchanges, the next opponent does not wait for the end."""


class Rollout(NamedTuple):
    """Holds the experience that one behavior's collector gathered, with its counts."""

    batch: TrajectoryBatch | None
    """The trajectories that closed."""
    opponent_steps: int = 0
    dropped: int = 0
    """Episodes lost to a NaN, an infinity or an outlier."""
    decisions: int = 0
    """Those of the policy that learns, whether or not their trajectories have closed."""
    settled: Episodes | None = None
    """Scored episodes in the order in which they began, once all that began before them have ended."""
    teams: frozenset[int] = frozenset()
    """Those that reported."""
    rated: Episodes | None = None
    """The frozen policies' episodes in rating matches."""
    stale: bool = False
    """It was played on another machine, before the latest lesson began."""

    @property
    def episodes(self) -> Episodes | None:
        """Returns the finished episodes that count for the current lesson."""
        episodes = self.batch.episodes if self.batch and not self.stale else None
        if episodes is None or episodes.scored.all():
            return episodes
        return episodes.select(episodes.scored) if episodes.scored.any() else None


class Collector:
    """Collects one behavior's rollouts: it runs the policy for all its agents, and records their trajectories.

    `act` does only what the answer needs, because the game is frozen. `record` does the rest after it.
    """

    def __init__(self, behavior: str, policy: Policy, settings: BehaviorSettings, no_graphics: bool = False) -> None:
        spec = policy.actor.spec
        self.policy = policy
        self.settings = settings
        self._agents = AgentTable(policy.actor.memory_size)
        self._guard = BadValueGuard(behavior, spec, self._agents)
        self._cameras = BlankCameras(behavior, spec, no_graphics)
        self._trajectories = Trajectories(behavior, self._agents, settings)
        self._noise = HeldNoise(policy)
        self._exchanges = 0
        self._lot = 1.0
        self._lot_drawn_at = -_EXCHANGES_PER_DRAW
        self._frozen: dict[int, Policy] = {}
        self.opponents: Opponents = {}
        self.rated_opponent = 0
        """The opponent that episodes beginning now are rated against."""
        self._latest: tuple[SlottedRecords | None, SlottedRecords, Table]

    def set_opponents(self, opponents: Opponents) -> None:
        """Sets the frozen policies of self-play. They take over each agent from its next episode on.

        A team that now learns does not wait for that, except in a rating match. Nor do episodes that may never end.
        """
        agents = self._agents
        numbers = np.zeros_like(agents.opponent)
        for team, opponent in opponents.items():
            numbers[agents.team == team] = opponent.number
        numbers[agents.is_rating] = 0
        is_endless = agents.seen_at - agents.began_at > LONGEST_MATCH
        changing = (agents.opponent > 0) & (((numbers == 0) & ~agents.is_rating) | is_endless)
        agents.opponent[changing] = numbers[changing]
        agents.length[changing] = agents.is_rating[changing] = 0
        agents.stop_scoring(np.flatnonzero(changing))
        in_play = set(self._agents.opponent.tolist())
        self._frozen = {number: each for number, each in self._frozen.items() if number in in_play}
        for number, weights, _ in opponents.values():
            self._frozen[number] = self.policy.with_weights(weights)
        self.opponents = opponents

    def forget_game(self, game: int) -> None:
        """Drops a game's open episodes, after it was reset or restarted."""
        self.stop_scoring(game)
        self._agents.release(self._agents.slots_of_game(game))

    def stop_scoring(self, game: int) -> None:
        """Leaves a game's open episodes out of every score, since its environment parameters have changed."""
        self._agents.stop_scoring(self._agents.slots_of_game(game))
        self._trajectories.begin_order.forget_game(game)

    def act(self, records: Records, games: np.ndarray, teams: np.ndarray) -> Table:
        """Chooses actions for the records that are not done.

        The result has `continuous_action` and `discrete_action`, or one of them.
        """
        decisions = SlottedRecords(records, self._agents.slots(games, records.agent_id), teams)
        terminals = None
        if records.done.any():
            decisions, terminals = decisions.select(~records.done), decisions.select(records.done)
            self._guard.check_endings(terminals)
            self._agents.playing[terminals.slots] = False
        outputs = self._decide(decisions) if len(decisions.slots) else {}
        self._latest = terminals, decisions, outputs
        return outputs

    def record(self) -> Rollout:
        """Adds the records and actions of the last `act` to the trajectories, and returns the rollout."""
        agents = self._agents
        terminals, decisions, outputs = self._latest
        self._cameras.check(decisions.records)
        dropped = agents.dropped[decisions.slots] > 0
        opposing = agents.opponent[decisions.slots] > 0
        own_decisions = int(np.count_nonzero(~(dropped | opposing)))
        skipped = dropped | (opposing & ~agents.is_rating[decisions.slots])
        if skipped.any():
            # An episode that ended well in this same exchange is still to be closed.
            lost = np.setdiff1d(decisions.slots[dropped], terminals.slots) if terminals else decisions.slots[dropped]
            agents.stop_scoring(lost)
            agents.length[lost] = agents.group[lost] = 0
            agents.dropped[decisions.slots[dropped]] -= 1
            decisions = decisions.select(~skipped)
            outputs = {name: column[~skipped] for name, column in outputs.items()}
        self._exchanges += 1
        silent = agents.silent(AGENT_SILENCE) if self._exchanges % (AGENT_SILENCE // 10) == 0 else None
        batch = self._trajectories.add(terminals, decisions, outputs, self.policy.version, self.rated_opponent, silent)
        if terminals:
            agents.end_episodes(terminals.slots)
        if silent is not None:
            agents.set_aside(silent, AGENT_SILENCE)
        settled = self._trajectories.begin_order.release() if terminals or silent is not None else None
        batch, rated = _without_rating_matches(batch) if batch else (None, None)
        return Rollout(
            batch,
            opponent_steps=int(np.count_nonzero(opposing)),
            dropped=self._guard.take_count(),
            decisions=own_decisions,
            settled=settled,
            rated=rated,
        )

    def _decide(self, decisions: SlottedRecords) -> Table:
        agents = self._agents
        records = decisions.records
        playing = agents.playing[decisions.slots]
        if not playing.all():
            self._begin_episodes(decisions.slots[~playing], decisions.teams[~playing])
            if self._frozen and records.group_id.any():
                self._join_groups(decisions.select(~playing))
        self._guard.check_records(decisions)
        allowed = ~records.forbidden if records.forbidden.shape[1] else None
        memory = agents.memory[decisions.slots] if agents.memory.shape[1] else None
        noise = self._noise.draw(decisions.slots)
        if self._frozen and (numbers := agents.opponent[decisions.slots]).any():
            outputs = self._act_by_policy(numbers, records.obs, allowed, memory, noise)
        else:
            outputs = self.policy.act(records.obs, allowed, memory, noise)
        self._guard.check_output(decisions, outputs)
        if memory is not None:
            agents.memory[decisions.slots] = outputs["memory"]
            outputs["memory"] = memory  # A row stores the memory from before its step.
        if allowed is not None:
            outputs["allowed"] = allowed
        return outputs

    def _begin_episodes(self, slots: np.ndarray, teams: np.ndarray) -> None:
        agents = self._agents
        agents.playing[slots] = True
        agents.dropped[slots] = 0
        agents.team[slots] = teams
        agents.began_at[slots] = agents.seen_at[slots]
        agents.memory[slots] = 0
        agents.opponent[slots] = agents.is_rating[slots] = 0
        for team, (number, _, share) in self.opponents.items():
            if share == 1 or self._draw_lot() < share:
                agents.opponent[slots[teams == team]] = number
                agents.is_rating[slots[teams == team]] = share < 1

    def _join_groups(self, newcomers: SlottedRecords) -> None:
        """Gives an agent whose group is in the middle of a match, as after a respawn, the policy of its groupmates."""
        agents = self._agents
        members = np.setdiff1d(np.flatnonzero(agents.playing & (agents.group > 0)), newcomers.slots)
        members = members[agents.group[members].argsort()]
        if len(members):
            groups = group_keys(agents, newcomers)
            mates = members.take(agents.group[members].searchsorted(groups), mode="clip")
            joining = agents.group[mates] == groups
            for column in (agents.opponent, agents.is_rating, agents.began_at):
                column[newcomers.slots[joining]] = column[mates[joining]]

    def _draw_lot(self) -> float:
        """Returns the uniform random number that decides on rating matches. It is kept for a few exchanges."""
        if self._exchanges - self._lot_drawn_at >= _EXCHANGES_PER_DRAW:
            self._lot = self.policy.random.numpy.random()
            self._lot_drawn_at = self._exchanges
        return self._lot

    def _act_by_policy(
        self,
        numbers: np.ndarray,
        obs: list[np.ndarray],
        allowed: np.ndarray | None,
        memory: np.ndarray | None,
        noise: Table | None,
    ) -> Table:
        outputs: Table = {}
        for number in np.unique(numbers).tolist():
            rows = np.flatnonzero(numbers == number)
            own_allowed, own_memory = (None if each is None else each[rows] for each in (allowed, memory))
            policy = self._frozen[number] if number else self.policy
            own_noise = {name: each[rows] for name, each in noise.items()} if noise and not number else None
            part = policy.act([sensor[rows] for sensor in obs], own_allowed, own_memory, own_noise)
            write_rows(outputs, len(numbers), rows, part)
        return outputs


def _without_rating_matches(batch: TrajectoryBatch) -> tuple[TrajectoryBatch | None, Episodes | None]:
    """Returns what the policy that learns has played, and apart from that the frozen policies' episodes."""
    rated = None
    if (episodes := batch.episodes) and (frozen := episodes.played_by > 0).any():
        rated = episodes.select(frozen)
        batch = batch._replace(episodes=None if frozen.all() else episodes.select(~frozen))
    return (batch if batch.steps else None), rated


def build_collector(
    behavior: str, actor: Actor, settings: BehaviorSettings, run: RunSettings, device: torch.device, random: Random
) -> Collector:
    """Builds a behavior's collector, which acts on `device` with its own copy of `actor`."""
    policy = Policy(actor, device, random, settings.network_settings.deterministic)
    return Collector(behavior, policy, settings, run.engine_settings.renders_nothing)
