"""Collects rollouts. Each step takes every game that is ready, runs each policy once, answers, then records."""

from collections import defaultdict
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from sparring.collect.collector import Collector, Rollout
from sparring.games.interface import Games, GameStep, split_name
from sparring.stats.timers import Timers
from sparring_envs import ActionTuple, BehaviorSpec
from sparring_envs.records import Records, as_float, join_records
from sparring_envs.side_channels.standard import EnvironmentStats
from sparring_envs.wire.decode import Misread


class TeamInfo(NamedTuple):
    """Describes one team of a behavior, as a game first shows it."""

    behavior: str
    number: int
    spec: BehaviorSpec
    package_version: str
    misread: Misread = Misread()
    grouped: bool = False
    """Whether any of the first agents that it showed is in a group."""
    shown: frozenset[str] = frozenset()
    """All the behaviors that its game has shown so far."""
    has_only_grids: bool = False
    """Whether its first images had ones and zeros alone, as a grid sensor's have. A black one may be a camera's."""


class StepResult(NamedTuple):
    """Holds the rollouts and statistics of one step of the env manager."""

    rollouts: dict[str, Rollout]
    """For each behavior that reported."""
    stats: list[tuple[int, EnvironmentStats]]
    """The games' own statistics, by game."""
    stale: bool = False
    """Some of it was played before the latest lesson began, so its statistics say nothing about that lesson."""


class _Part(NamedTuple):
    """Holds one team's records from one game."""

    game: int
    full_name: str
    team: int
    records: Records


class EnvManager:
    """Steps the games, and collects a rollout for each behavior.

    `collector_for` is called when a game first shows a team, and gives its behavior's collector.
    """

    def __init__(self, games: Games, collector_for: Callable[[TeamInfo], Collector], timers: Timers) -> None:
        self._games = games
        self._collector_for = collector_for
        self._timers = timers
        self._collectors: dict[str, Collector] = {}
        self._teams: dict[int, dict[str, TeamInfo]] = defaultdict(dict)
        self._changes_sent: dict[int, int] = {}
        """By game, the changes of the environment parameters that it has been sent."""
        self._exchanges = 0

    def step(self) -> StepResult:
        """Sends actions to every game that is ready, and returns the rollouts that were collected."""
        game_steps = self._games.poll()
        parts = self._by_behavior(game_steps)
        replies: dict[int, dict[str, ActionTuple]] = {game_step.game: {} for game_step in game_steps}
        # New parameters go with this reply, so the episodes that end or begin in this exchange had the old ones.
        changes = self._games.parameter_changes
        running = (each.game for each in game_steps if not each.fresh)
        outdated = [game for game in running if self._changes_sent.get(game, changes) != changes]
        self._changes_sent |= dict.fromkeys(replies, changes)
        self._stop_scoring(outdated)
        for behavior, its_parts in parts.items():
            self._act(self._collectors[behavior], its_parts, replies)
        for game, actions in replies.items():
            self._games.step(game, actions)
        self._timers.lap("acting")
        self._exchanges += bool(parts)  # A poll that timed out must not change a seeded run.
        rollouts = {}
        for behavior, its_parts in parts.items():
            teams = frozenset(part.team for part in its_parts)
            rollouts[behavior] = self._collectors[behavior].record(self._exchanges)._replace(teams=teams)
        self._stop_scoring(outdated)
        self._timers.lap("recording")
        stats = [(game_step.game, game_step.stats) for game_step in game_steps if game_step.stats]
        # A game reports most statistics as an episode ends.
        ended = (each.batch.episodes for each in rollouts.values() if each.batch and each.batch.episodes)
        stale = bool(stats) and (bool(outdated) or not all(each.scored.all() for each in ended))
        return StepResult(rollouts, stats, stale)

    def _stop_scoring(self, games: list[int]) -> None:
        for game in games:
            for collector in self._collectors.values():
                collector.stop_scoring(game)

    def _by_behavior(self, game_steps: list[GameStep]) -> dict[str, list[_Part]]:
        parts = defaultdict(list)
        for game_step in game_steps:
            teams = self._teams[game_step.game]
            if game_step.fresh:
                teams.clear()
                for collector in self._collectors.values():
                    collector.forget_game(game_step.game)
            for name, records in game_step.records.items():
                if name not in teams:
                    teams[name] = _team_info(game_step, name)
                    self._collectors[teams[name].behavior] = self._collector_for(teams[name])
                    self._timers.lap("starting")
                parts[teams[name].behavior].append(_Part(game_step.game, name, teams[name].number, records))
        return parts

    @staticmethod
    def _act(collector: Collector, parts: list[_Part], replies: dict[int, dict[str, ActionTuple]]) -> None:
        sizes = [len(part.records.done) for part in parts]
        games, teams = np.array([(part.game, part.team) for part in parts], np.int64).repeat(sizes, axis=0).T
        output = collector.act(join_records([part.records for part in parts]), games, teams)
        start = 0
        for part, size in zip(parts, sizes, strict=True):
            deciding = size - int(np.count_nonzero(part.records.done))
            rows = slice(start, start + deciding)
            start += deciding
            actions = (output[key][rows] if key in output else None for key in ("continuous_action", "discrete_action"))
            replies[part.game][part.full_name] = ActionTuple(*actions)


def _team_info(game_step: GameStep, full_name: str) -> TeamInfo:
    behavior, number = split_name(full_name)
    images = [as_float(each) for each in game_step.records[full_name].obs if each.ndim == 4]
    return TeamInfo(
        behavior,
        number,
        spec=game_step.specs[full_name],
        package_version=game_step.package_version,
        misread=game_step.misread.get(full_name, Misread()),
        grouped=bool(game_step.records[full_name].group_id.any()),
        shown=frozenset(split_name(each)[0] for each in game_step.specs),
        has_only_grids=all(each.any() and np.isin(each, (0, 1)).all() for each in images),
    )
