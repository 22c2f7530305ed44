"""Self-play: one team learns, and the others are played by frozen snapshots. It wraps any trainer."""

import logging
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import attrs

from sparring.base.state import Random, Stateful, Weights, copy_state
from sparring.collect.collector import Collector, Frozen, Rollout
from sparring.collect.silence import Presence
from sparring.saving.opponents import name_of
from sparring.settings.behavior import SelfPlaySettings
from sparring.stats.matches import Meeting, expected_result, match_results

logger = logging.getLogger(__name__)

_OPPONENTS_REMEMBERED = 1000


def elo_change(rating: float, opponent: float, result: float) -> float:
    """Returns the change of an Elo rating after one result.

    K is 1: ML-Agents' curves are drawn to that scale.
    """
    return result - float(expected_result(rating, opponent))


@attrs.define
class RatedPolicy:
    """A policy's Elo rating, with its weights if it is a snapshot."""

    rating: float
    weights: Weights = attrs.Factory(dict)
    name: str = ""
    """The name of those weights in their file. Up to format 3, a checkpoint held them itself."""


@attrs.define
class Pool:
    """One behavior's rating and past snapshots. The counters are steps since each thing last happened."""

    latest: RatedPolicy
    snapshots: list[RatedPolicy] = attrs.Factory(list)
    since_snapshot: int = 0
    since_team_change: int = 0
    since_swap: int = 0

    def weights_by_name(self) -> dict[str, Weights]:
        return {each.name: each.weights for each in self.snapshots}


class _Registration(NamedTuple):
    """A behavior in self-play: its settings, its collector and the teams that it plays in."""

    settings: SelfPlaySettings
    collector: Collector
    teams: list[int]


class League(Stateful):
    """Runs self-play: it chooses the team that learns, takes snapshots, draws opponents and keeps Elo ratings."""

    saved = ("teams", "_random")

    def __init__(self, seed: int) -> None:
        self.teams: list[int] = []
        """A queue, with the team that learns at its head."""
        self.pools: dict[str, Pool] = {}
        self.imported_ratings: dict[str, float] = {}
        """From a run of ML-Agents. They stand in for `initial_elo`."""
        self._random = Random(seed)
        self._members: dict[str, _Registration] = {}
        self._sampled_opponents: dict[int, RatedPolicy] = {}
        self._presence = Presence()
        self._reported_gone: set[int] = set()

    def state_dict(self) -> dict[str, Any]:
        without_weights = attrs.filters.exclude("weights")
        pools = {name: attrs.asdict(pool, filter=without_weights) for name, pool in self.pools.items()}
        return super().state_dict() | {"pools": pools}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        super().load_state_dict(state)
        for name, pool in state["pools"].items():
            snapshots = [RatedPolicy(**each) for each in pool["snapshots"]]
            self.pools[name] = Pool(**pool | {"latest": RatedPolicy(**pool["latest"]), "snapshots": snapshots})

    def load_snapshots(self, read: Callable[[str], Mapping[str, Weights]]) -> None:
        """Gives a resumed league its weights, which `read` finds for a behavior. Those that are gone are dropped."""
        for behavior, pool in self.pools.items():
            stored = read(behavior) if any(each.name for each in pool.snapshots) else {}
            for each in pool.snapshots:
                each.weights = each.weights or stored.get(each.name, {})
                each.name = name_of(each.weights)
            pool.snapshots = [each for each in pool.snapshots if each.weights]

    def rating(self, behavior: str) -> float | None:
        """Returns a behavior's Elo rating, or None if it is not in self-play."""
        return self.pools[behavior].latest.rating if behavior in self._members else None

    def register(self, behavior: str, team: int, settings: SelfPlaySettings, collector: Collector) -> None:
        """Enters one team of a behavior in self-play. A new behavior gets a pool, with a first snapshot."""
        member = self._members.setdefault(behavior, _Registration(settings, collector, []))
        if behavior not in self.pools:
            self.pools[behavior] = Pool(RatedPolicy(self.imported_ratings.get(behavior, settings.initial_elo)))
        if not self.pools[behavior].snapshots:
            self._snapshot(behavior)
        if team not in self.teams:
            self.teams.append(team)
        if team not in member.teams:
            member.teams.append(team)
            self._swap(behavior)

    def rate(self, meeting: Meeting) -> list[float]:
        """Rates the matches that a learning side has played against snapshots. Returns its rating after each."""
        own, ratings = meeting.own, []
        if meeting.seat.behavior in self._members and meeting.seat.team != meeting.other_seat.team:
            learner, other = self.pools[meeting.seat.behavior].latest, meeting.opponents()
            counts = (own.played_by == 0) & own.scored & other.scored
            for result, number in zip(match_results(own, other)[counts], other.played_by[counts], strict=True):
                if opponent := self._sampled_opponents.get(number):
                    change = elo_change(learner.rating, opponent.rating, float(result))
                    learner.rating += change
                    opponent.rating -= change
                    ratings.append(learner.rating)
        return ratings

    def observe(self, behavior: str, rollout: Rollout) -> None:
        """Counts a behavior's steps, and takes a snapshot or changes its opponents if that is due."""
        if behavior not in self._members:
            return
        settings = self._members[behavior].settings
        pool = self.pools[behavior]
        batch = rollout.batch
        if batch:
            pool.since_snapshot += batch.steps
            pool.since_team_change += batch.steps
        pool.since_swap += rollout.opponent_steps
        if pool.since_snapshot > settings.save_steps:
            self._snapshot(behavior)
        if pool.since_swap > settings.swap_steps:
            self._swap(behavior)

    def observe_teams(self, rollouts: Mapping[str, Rollout]) -> None:
        """Notes which teams reported in one exchange."""
        if teams := [team for name in rollouts.keys() & self._members for team in rollouts[name].teams]:
            self._presence.observe(teams)

    def change_teams(self, is_finished: Callable[[str], bool]) -> bool:
        """Lets the next team learn if it is time, or this one `is_finished` or has gone.

        Returns whether the games must be reset. They are not for a team that has gone, which may only be waiting.
        """
        if len(self.teams) < 2 or not self._members:
            return False
        learning = [name for name, member in self._members.items() if self.teams[0] in member.teams]
        due = any(self.pools[name].since_team_change > self._members[name].settings.team_change for name in learning)
        due |= bool(learning) and all(map(is_finished, learning)) and not all(map(is_finished, self._members))
        if not (due or self._presence.is_gone(self.teams[0])):
            return False
        gone = [team for team in self.teams if self._presence.is_gone(team)]
        for team in set(gone) - self._reported_gone:
            logger.warning("Team %d has stopped reporting, so it is passed over until it is back.", team)
        self._reported_gone.update(gone)
        candidates = [team for team in self.teams[1:] if team not in gone]
        if not candidates:
            return False
        turns = self.teams.index(candidates[0])
        self.teams = self.teams[turns:] + self.teams[:turns]
        logger.info("Team %d learns now.", self.teams[0])
        for name in self._members:
            self.pools[name].since_team_change = 0
            self._swap(name)
        return due

    def _snapshot(self, behavior: str) -> None:
        settings, collector, _ = self._members[behavior]
        pool = self.pools[behavior]
        weights = copy_state(collector.policy.weights)
        pool.snapshots.append(RatedPolicy(pool.latest.rating, weights, name_of(weights)))
        pool.since_snapshot = 0
        while len(pool.snapshots) > settings.window:
            pool.snapshots.pop(0).weights = {}  # Only its rating can still be needed.

    def _swap(self, behavior: str) -> None:
        """Draws an opponent for each of a behavior's teams that does not learn. Episodes under way keep theirs."""
        settings, collector, teams = self._members[behavior]
        pool = self.pools[behavior]
        random = self._random.numpy
        opponents = []
        pool.since_swap = 0
        for team in teams:
            if team == self.teams[0]:
                continue
            latest = random.random() < settings.play_against_latest_model_ratio
            drawn = pool.latest if latest else pool.snapshots[random.integers(len(pool.snapshots))]
            opponents.append(Frozen.of(copy_state(collector.policy.weights) if latest else drawn.weights, team))
            self._sampled_opponents[opponents[-1].number] = drawn
        for number in list(self._sampled_opponents)[:-_OPPONENTS_REMEMBERED]:
            del self._sampled_opponents[number]
        collector.set_opponents(opponents)
