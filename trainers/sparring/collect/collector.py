"""Acts for one behavior's agents in all games, and collects their rollouts."""

import itertools
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import torch

from sparring.base.experience import Episodes, Table, TrajectoryBatch, widen, write_rows
from sparring.base.rows import to_tensor
from sparring.base.state import Random, Weights
from sparring.collect.agents import AgentTable, SlottedRecords
from sparring.collect.begin_order import BeginOrder
from sparring.collect.faults import BadValueGuard, BlankCameras
from sparring.collect.groups import group_keys, side_keys
from sparring.collect.held_noise import HeldNoise
from sparring.collect.policy import Policy
from sparring.collect.returns import LONGEST_EPISODE
from sparring.collect.silence import AGENT_SILENCE
from sparring.collect.trajectories import Trajectories
from sparring.networks.actor import Actor
from sparring.networks.devices import CPU
from sparring.networks.manner import PLAIN, Manner
from sparring.networks.model_dials import model_dials
from sparring.networks.weighing import Weighing, weighing_of
from sparring.settings.behavior import BehaviorSettings
from sparring.settings.run import RunSettings
from sparring_envs.records import Records

_EXCHANGES_PER_DRAW = 4
"""A team's episodes that begin close together are all on trial or none, since they may be teammates'."""
_numbers = itertools.count(1)


class Frozen(NamedTuple):
    """Weights that play some of a behavior's episodes in place of the policy that learns."""

    number: int
    weights: Weights
    team: int | None
    """The one that it plays for, or None for any."""
    share: float
    """Of the episodes that begin."""
    horizon: int
    """The steps after which an episode of its is cut and counted, or 0."""
    manner: Manner
    dials: Mapping[str, float]
    """The positions of those that are not drawn for each episode."""

    @classmethod
    def of(
        cls,
        weights: Weights,
        team: int | None = None,
        share: float = 1,
        horizon: int = 0,
        manner: Manner = PLAIN,
        dials: Mapping[str, float] = {},
    ) -> "Frozen":
        return cls(next(_numbers), weights, team, share, horizon, manner, dials)


class Rollout(NamedTuple):
    """Holds the experience that one behavior's collector gathered, with its counts."""

    batch: TrajectoryBatch | None
    """The trajectories of the policy that learns which closed, and its episodes which ended."""
    opponent_steps: int = 0
    trial_steps: int = 0
    dropped: int = 0
    """Episodes lost to a NaN, an infinity or an outlier."""
    decisions: int = 0
    """Those of the policy that learns, whether or not their trajectories have closed."""
    ended: Episodes | None = None
    """The episodes that have just ended, whoever played them."""
    settled: Episodes | None = None
    """Scored episodes in the order in which they began, once all that began before them have ended."""
    agents: int = 0
    """The most that have played at once."""
    teams: frozenset[int] = frozenset()
    """Those that reported."""
    stale: bool = False
    """It was played on another machine, before the latest lesson began."""

    @property
    def episodes(self) -> Episodes | None:
        """Returns the settled episodes of the policy that learns. They are the one measure of its return."""
        return self.played_by(0)

    def played_by(self, number: int) -> Episodes | None:
        return self.settled.where(self.settled.played_by == number) if self.settled and not self.stale else None


class Collector:
    """Collects one behavior's rollouts: it runs the policy for all its agents, and records their trajectories.

    `act` does only what the answer needs, because the game is frozen. `record` does the rest after it.
    """

    def __init__(
        self,
        behavior: str,
        policy: Policy,
        settings: BehaviorSettings,
        no_graphics: bool = False,
        dials: Mapping[str, float] | None = None,
    ) -> None:
        spec = policy.actor.spec
        self.policy = policy
        self.settings = settings
        self._weighing = weighing = weighing_of(spec, settings.rewards)
        self.dials = dials
        """A finished model's. With these it sets its dials as it does in Unity, and draws none."""
        self._agents = AgentTable(policy.actor.memory_size, len(weighing.names) if weighing else 0)
        self._guard = BadValueGuard(behavior, spec, self._agents)
        self._cameras = BlankCameras(behavior, spec, no_graphics)
        self._trajectories = Trajectories(behavior, self._agents, settings, weighing)
        self._order = BeginOrder(self._agents)
        self._noise = HeldNoise(policy)
        self._exchanges = 0
        self._lot = 1.0
        self._lot_drawn_at = -_EXCHANGES_PER_DRAW
        self._frozen: dict[int, Policy] = {}
        self.opponents: Sequence[Frozen] = ()
        self.trials: Sequence[Frozen] = ()
        self._latest: tuple[SlottedRecords | None, SlottedRecords, Table]

    def set_opponents(self, opponents: Sequence[Frozen]) -> None:
        """Sets the policies that play whole teams in self-play. They take over each agent from its next episode on.

        A team that now learns does not wait for that. Nor do episodes that may never end.
        """
        agents = self._agents
        numbers = np.zeros_like(agents.frozen)
        for opponent in opponents:
            numbers[agents.team == opponent.team] = opponent.number
        is_endless = agents.totals[:, 0] > LONGEST_EPISODE
        changing = np.flatnonzero((agents.frozen > 0) & ~agents.is_trial & ((numbers == 0) | is_endless))
        self._hand_over(changing, numbers[changing])
        self.opponents = opponents
        self._load_frozen()

    def set_trials(self, trials: Sequence[Frozen]) -> None:
        """Sets the policies that are judged by playing a share of the episodes. Those under way are played out."""
        self.trials = trials
        self._load_frozen()

    def forget_game(self, game: int) -> None:
        """Drops a game's open episodes, after it was reset or restarted."""
        self.stop_scoring(game)
        self._agents.release(self._agents.slots_of_game(game))

    def stop_scoring(self, game: int) -> None:
        """Leaves a game's open episodes out of every score, since its environment parameters have changed."""
        self._agents.stop_scoring(self._agents.slots_of_game(game))
        self._order.forget_game(game)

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

    def record(self, exchange: int | None = None) -> Rollout:
        """Adds the records and actions of the last `act` to the trajectories, and returns the rollout.

        `exchange` is a count that all behaviors share.
        """
        agents = self._agents
        terminals, decisions, outputs = self._latest
        self._cameras.check(decisions.records)
        dropped = agents.dropped[decisions.slots] > 0
        frozen, on_trial = agents.frozen[decisions.slots] > 0, agents.is_trial[decisions.slots]
        if dropped.any():
            # An episode that ended well in this same exchange is still to be closed.
            lost = np.setdiff1d(decisions.slots[dropped], terminals.slots) if terminals else decisions.slots[dropped]
            agents.stop_scoring(lost)
            agents.length[lost] = agents.group[lost] = 0
            agents.dropped[decisions.slots[dropped]] -= 1
            decisions = decisions.select(~dropped)
            outputs = {name: column[~dropped] for name, column in outputs.items()}
        self._exchanges += 1
        silent = agents.silent(AGENT_SILENCE) if self._exchanges % (AGENT_SILENCE // 10) == 0 else None
        now = exchange or self._exchanges
        batch = self._trajectories.add(terminals, decisions, outputs, self.policy.version, now, silent)
        if batch and (ended := batch.episodes):
            self._order.add(ended)
            batch = batch._replace(episodes=ended.where(ended.played_by == 0))
        else:
            ended = None
        if terminals:
            agents.end_episodes(terminals.slots)
        if pieces := self._trajectories.returns.cut(decisions.slots):
            self._order.add(pieces)
            self._hand_over(pieces.slot[agents.is_trial[pieces.slot]], 0)
        if silent is not None:
            agents.set_aside(silent, AGENT_SILENCE)
        return Rollout(
            batch if batch and batch.steps else None,
            opponent_steps=int(np.count_nonzero(frozen & ~on_trial)),
            trial_steps=int(np.count_nonzero(on_trial)),
            dropped=self._guard.take_count(),
            decisions=int(np.count_nonzero(~(dropped | frozen))),
            ended=ended,
            settled=self._order.release() if terminals or pieces or silent is not None else None,
            agents=len(agents.key),
        )

    def _hand_over(self, slots: np.ndarray, numbers: np.ndarray | int) -> None:
        """Gives open episodes to other policies, whose scores they do not count for."""
        agents = self._agents
        agents.frozen[slots] = numbers
        agents.length[slots] = agents.is_trial[slots] = agents.horizon[slots] = 0
        agents.stop_scoring(slots)

    def _load_frozen(self) -> None:
        for each in (*self.opponents, *self.trials):
            if each.number not in self._frozen:
                self._frozen[each.number] = self.policy.with_weights(each.weights, each.manner)
        numbers = {*self._agents.frozen.tolist(), *(each.number for each in (*self.opponents, *self.trials))} - {0}
        self._frozen = {each: self._frozen[each] for each in numbers}

    def _decide(self, decisions: SlottedRecords) -> Table:
        agents = self._agents
        records = decisions.records
        playing = agents.playing[decisions.slots]
        if not playing.all():
            newcomers = decisions._replace(records=records._replace(obs=[])).select(~playing)
            self._begin_episodes(newcomers)
            if self._weighing and self._weighing.has_dials and self.dials is None:
                self._draw_dials(newcomers, self._weighing)
            if (self._frozen or self._weighing) and records.group_id.any():
                self._join_groups(newcomers)
        self._guard.check_records(decisions)
        allowed = ~records.forbidden if records.forbidden.shape[1] else None
        memory = agents.memory[decisions.slots] if agents.memory.shape[1] else None
        if self._weighing and self.dials is not None:
            obs = [to_tensor(each, CPU) for each in records.obs]
            agents.dials[decisions.slots] = model_dials(self._weighing, self.dials, obs).numpy()
        dials = agents.dials[decisions.slots] if self._weighing else None
        noise = self._noise.draw(decisions.slots)
        if self.policy.habits.memory_size or (self._frozen and agents.frozen[decisions.slots].any()):
            outputs = self._act_by_policy(decisions.slots, records.obs, allowed, memory, noise)
        else:
            outputs = self.policy.act(records.obs, allowed, memory, noise, dials=dials)
        if dials is not None:
            outputs["dials"] = dials
        self._guard.check_output(decisions, outputs)
        if memory is not None:
            agents.memory[decisions.slots] = outputs["memory"]
            outputs["memory"] = memory  # A row stores the memory from before its step.
        if allowed is not None:
            outputs["allowed"] = allowed
        return outputs

    def _begin_episodes(self, newcomers: SlottedRecords) -> None:
        agents, (_, slots, teams) = self._agents, newcomers
        agents.playing[slots] = True
        agents.team[slots] = teams
        for column in (agents.dropped, agents.memory, agents.habits, agents.frozen, agents.is_trial, agents.horizon):
            column[slots] = 0
        lots = self._draw_lots(newcomers) if self.trials else np.zeros(0)
        for trial in self.trials:
            chosen = slots[(lots >= 0) & (lots < trial.share) & (trial.team is None or teams == trial.team)]
            agents.frozen[chosen], agents.is_trial[chosen], agents.horizon[chosen] = trial.number, True, trial.horizon
            lots = lots - trial.share
        for opponent in self.opponents:
            chosen = slots[teams == opponent.team]
            agents.frozen[chosen], agents.is_trial[chosen], agents.horizon[chosen] = opponent.number, False, 0

    def _draw_dials(self, newcomers: SlottedRecords, weighing: Weighing) -> None:
        """Sets the dials of episodes that begin. A side has one setting."""
        agents, slots = self._agents, newcomers.slots
        sides, places = np.unique(side_keys(group_keys(agents, newcomers), slots), return_inverse=True)
        agents.dials[slots] = weighing.draw(self.policy.random.numpy, len(sides))[places]
        for trial in self.trials:
            for name, position in trial.dials.items():
                agents.dials[slots[agents.frozen[slots] == trial.number], weighing.names.index(name)] = position

    def _join_groups(self, newcomers: SlottedRecords) -> None:
        """Gives an agent whose group is in the middle of a match, as after a respawn, the policy of its groupmates."""
        agents = self._agents
        members = np.setdiff1d(np.flatnonzero(agents.playing & (agents.group > 0)), newcomers.slots)
        members = members[agents.group[members].argsort()]
        if len(members):
            groups = group_keys(agents, newcomers)
            mates = members.take(agents.group[members].searchsorted(groups), mode="clip")
            joining = agents.group[mates] == groups
            for column in (agents.frozen, agents.is_trial, agents.horizon, agents.dials):
                column[newcomers.slots[joining]] = column[mates[joining]]

    def _draw_lots(self, newcomers: SlottedRecords) -> np.ndarray:
        """Returns the uniform random numbers that decide who is on trial. A side has one, and all are evenly spread."""
        random = self.policy.random.numpy
        if self.trials[0].team is None:
            keys = side_keys(group_keys(self._agents, newcomers), newcomers.slots)
            sides, places = np.unique(keys, return_inverse=True)
            return ((random.permutation(len(sides)) + random.random()) / len(sides))[places]
        if self._exchanges - self._lot_drawn_at >= _EXCHANGES_PER_DRAW:
            self._lot, self._lot_drawn_at = random.random(), self._exchanges
        return np.full(len(newcomers.slots), self._lot)

    def _act_by_policy(
        self,
        slots: np.ndarray,
        obs: list[np.ndarray],
        allowed: np.ndarray | None,
        memory: np.ndarray | None,
        noise: Table | None,
    ) -> Table:
        agents, numbers = self._agents, self._agents.frozen[slots]
        outputs: Table = {}
        for number in np.unique(numbers).tolist():
            rows = np.flatnonzero(numbers == number)
            own_allowed, own_memory = (None if each is None else each[rows] for each in (allowed, memory))
            policy = self._frozen[number] if number else self.policy
            own_noise = {name: each[rows] for name, each in noise.items()} if noise and not number else None
            size = policy.habits.memory_size
            agents.habits = widen(agents.habits, size)
            habits = agents.habits[slots[rows], :size] if size else None
            part = policy.act(
                [sensor[rows] for sensor in obs], own_allowed, own_memory, own_noise, habits, agents.dials[slots[rows]]
            )
            agents.habits[slots[rows], :size] = part.pop("habits", 0)
            write_rows(outputs, len(numbers), rows, part)
        return outputs


def build_collector(
    behavior: str,
    actor: Actor,
    settings: BehaviorSettings,
    run: RunSettings,
    device: torch.device,
    random: Random,
    manner: Manner = PLAIN,
    dials: Mapping[str, float] | None = None,
) -> Collector:
    """Builds a behavior's collector, which acts on `device` with its own copy of `actor`."""
    policy = Policy(actor, device, random, settings.network_settings.deterministic, manner=manner)
    return Collector(behavior, policy, settings, run.engine_settings.renders_nothing, dials)
