"""Plays models in games, and scores their episodes.

The episodes that begin first count, and each is played to its end. Taking the first to end would favour short ones.
"""

import logging
import statistics
from collections import defaultdict
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import attrs
import numpy as np

from sparring.base.errors import SparringError
from sparring.base.experience import Episodes, Table, TrajectoryBatch, join_episodes, with_rows
from sparring.collect.env_manager import TeamInfo
from sparring.collect.onlooker import Onlooker
from sparring.collect.silence import EVALUATION_SILENCE
from sparring.games.interface import Games, GameStep, split_name
from sparring.stats.endings import Outcome, count_endings, outcomes_of
from sparring.stats.intervals import Estimate, interval_95
from sparring.stats.matches import Matchmaker, Meeting, Seat, match_results
from sparring.stats.parts import Figures, part_figures
from sparring.tools.playing.model_runner import ModelRunner
from sparring.tools.playing.models import LoadedModel
from sparring_envs import ActionTuple
from sparring_envs.records import find_non_finite

logger = logging.getLogger(__name__)

LONG_EPISODE = 20_000


class Assignment(NamedTuple):
    """The model that plays a team. Teams with one `label` are scored together, and those with none are not scored."""

    team: TeamInfo
    player: LoadedModel
    label: str | None
    is_opponent: bool


class BehaviorScore(NamedTuple):
    """The results of one behavior's episodes. The fields from `model` on are the keys of `--json`."""

    played: Assignment
    """The model that played, and the first of its teams that the game showed."""
    teams: list[int]
    outcomes: list[Outcome]
    model: str
    episodes: int
    mean: float
    interval_95: list[float] | None
    std: float | None
    min: float
    max: float
    mean_length: float
    reversals: float | None
    changed_choices: float | None
    """The jitter: both are shares of the decisions, or None without that kind of action."""
    wins: int
    draws: int
    losses: int
    endings: dict[str, dict[str, float]]
    rewards: Figures
    """By the name of each part, if the game names them."""
    returns: list[float]

    @property
    def estimate(self) -> Estimate:
        return Estimate.of(self.returns)

    def figures(self, *keys: str) -> dict[str, Any]:
        """Returns these fields, or all, for `--json`."""
        return {key: getattr(self, key) for key in keys or self._fields[3:]}


Scores = dict[str, BehaviorScore]
"""By label: a behavior's name, with its team if there are opponents."""
Keep = Callable[[Table, Outcome, TeamInfo], None]
"""A function that is given each episode that counts, as a table of one trajectory."""


@attrs.define
class _Tally:
    """The counted episodes of the teams that have one label."""

    played: Assignment
    onlookers: list[Onlooker] = attrs.Factory(list)
    ended: list[Episodes] = attrs.Factory(list)
    count: int = 0
    begun: dict[Onlooker, np.ndarray] = attrs.Factory(dict)
    """How many episodes that count each agent has begun, by its slot."""
    results: dict[tuple[int, int], float] = attrs.Factory(dict)
    """Each match's result, by the side and the exchange that it ended in. Against several sides it is the worst."""
    seen_at: int = 0
    """The exchange in which one of its teams last reported."""
    has_endless: bool = False
    """An episode was cut. No more then begin to count, since each might take as long."""

    @property
    def under_way(self) -> int:
        return sum(int(np.count_nonzero(each.agents.awaited())) for each in self.onlookers)

    def admit(self, onlooker: Onlooker, wanted: int) -> None:
        """Decides which of the episodes that have just begun count. Each agent has an equal share of those `wanted`.

        An agent may stay away for good, so the others go beyond their shares once none that counts is under way.
        """
        agents = onlooker.agents
        begun = onlooker.begun[agents.group[onlooker.begun].argsort(kind="stable")]  # Groupmates count together.
        under_way = self.under_way - len(begun)
        playing = sum(np.count_nonzero(each.agents.playing) for each in self.onlookers)
        begun_before = self.begun[onlooker] = with_rows(self.begun.get(onlooker, np.zeros(0, int)), len(agents.key))
        is_short = begun_before[begun] < wanted // playing + (begun < wanted % playing)
        counted = (begun[is_short] if under_way or is_short.any() else begun)[: max(wanted - self.count - under_way, 0)]
        begun_before[counted] += 1
        agents.stop_scoring(np.setdiff1d(begun, counted))


@attrs.define(eq=False)
class Evaluator:
    """Plays models in games until enough episodes are scored.

    `assign` is asked once for each team, with the step that first shows it. If it gives None, the agents get zeros.
    """

    _assign: Callable[[str, GameStep], Assignment | None]
    _episodes: int
    _deterministic: bool
    _keep: Keep | None
    _assignments: dict[str, Assignment | None] = attrs.Factory(dict)
    _runners: dict[int, dict[str, ModelRunner]] = attrs.Factory(dict)
    """By game, and then by team."""
    _tallies: dict[str, _Tally] = attrs.Factory(dict)
    _onlookers: dict[str, Onlooker] = attrs.Factory(dict)
    _seats: dict[Seat, Assignment] = attrs.Factory(dict)
    _matchmaker: Matchmaker = attrs.Factory(Matchmaker)
    _exchanges: int = 0
    _warned: bool = False

    def play(self, games: Games) -> Scores:
        """Plays until each label has its episodes, and returns their figures."""
        while not (self._tallies and all(map(self._is_done, self._tallies.values()))):
            if games.quit:
                raise SparringError("The game quit before the episodes were played. Ask for fewer with --episodes.")
            for game_step in games.poll():
                self._exchange(games, game_step)
            if self._exchanges > LONG_EPISODE and not self._tallies:
                teams = list(self._assignments)
                raise SparringError(f"No model plays any of the game's teams: {teams}. Check --behavior.")
        for label, tally in self._tallies.items():
            if tally.has_endless:
                logger.warning("Episodes of %r that had not ended after %d steps were cut there.", label, LONG_EPISODE)
            elif tally.count < self._episodes:
                logger.warning("%r stopped reporting after %d of its episodes.", label, tally.count)
        if not any(tally.count for tally in self._tallies.values()):
            raise SparringError("The agents left the game before any episode had ended. Call EndEpisode() first.")
        return {label: _summarize(tally) for label, tally in sorted(self._tallies.items()) if tally.count}

    def _is_done(self, tally: _Tally) -> bool:
        if tally.has_endless and not tally.under_way:
            return True
        return tally.count >= self._episodes or self._exchanges - tally.seen_at > EVALUATION_SILENCE

    def _exchange(self, games: Games, game_step: GameStep) -> None:
        if game_step.fresh:
            self._runners.pop(game_step.game, None)
            for each in self._onlookers.values():
                each.agents.release(each.agents.slots_of_game(game_step.game))
        actions = {name: self._answer(game_step, name) for name in game_step.records}
        games.step(game_step.game, actions)
        self._exchanges += 1
        ended: dict[str, list[Episodes]] = defaultdict(list)
        for name, played in self._assignments.items():
            if played and played.label and name in actions:
                ended[played.team.behavior] += self._follow(game_step, name, played, actions[name])
        joined = {name: episodes for name, parts in ended.items() if (episodes := join_episodes(parts))}
        for meeting in self._matchmaker.observe(joined):
            if self._seats[meeting.seat].is_opponent != self._seats[meeting.other_seat].is_opponent:
                self._count_results(meeting)
                self._count_results(meeting.reversed())

    def _answer(self, game_step: GameStep, name: str) -> ActionTuple:
        if name not in self._assignments:
            self._assignments[name] = self._assign(name, game_step)
        records = game_step.records[name]
        if fault := find_non_finite(records, game_step.specs[name]):
            raise SparringError(f"Behavior {split_name(name)[0]!r}: {fault[1]}. `sparring doctor` looks for more.")
        if not (played := self._assignments[name]):
            return game_step.specs[name].action_spec.empty_action(int(np.count_nonzero(~records.done)))
        runners = self._runners.setdefault(game_step.game, {})
        if name not in runners:
            runners[name] = ModelRunner(played.player.model, self._deterministic)
        return runners[name].decide(records)

    def _follow(self, game_step: GameStep, name: str, played: Assignment, actions: ActionTuple) -> list[Episodes]:
        """Counts one team's records, and returns the episodes that they end."""
        tally = self._tallies.setdefault(str(played.label), _Tally(played))
        tally.seen_at = self._exchanges
        if name not in self._onlookers:
            seat = Seat(played.team.behavior, played.team.number)
            self._onlookers[name], self._seats[seat] = Onlooker(*seat, played.team.spec, bool(self._keep)), played
            tally.onlookers.append(self._onlookers[name])
            self._matchmaker.register(seat)
        onlooker = self._onlookers[name]
        agents = onlooker.agents
        batch = onlooker.follow(game_step.game, game_step.records[name], actions, self._exchanges)
        ended = [batch.episodes] if batch and batch.episodes else []
        if batch and batch.episodes and (counted := batch.episodes.where(batch.episodes.scored)):
            tally.ended.append(counted)
            tally.count += len(counted.length)
            if self._keep:
                for table, outcome in _scored_trajectories(batch, batch.episodes):
                    self._keep(table, outcome, tally.played.team)
        if len(onlooker.begun):
            tally.admit(onlooker, 0 if tally.has_endless else self._episodes)
        if self._exchanges % 100 == 0:  # One that has fallen silent may yet go on, but no longer counts.
            agents.stop_scoring(np.flatnonzero(agents.silent(EVALUATION_SILENCE)))
            if not self._keep and (cut := onlooker.cut(LONG_EPISODE)):
                tally.ended.append(cut)
                tally.count += len(cut.length)
                tally.has_endless = True
            elif not self._warned and self._keep and agents.totals[:, 0].max() >= LONG_EPISODE:
                self._warned = True
                message = "An episode has lasted %d steps. If it never ends, press Ctrl-C and give it a Max Step."
                logger.warning(message, LONG_EPISODE)
        return ended

    def _count_results(self, meeting: Meeting) -> None:
        own, results = meeting.own, self._tallies[str(self._seats[meeting.seat].label)].results
        keys = zip(own.side.tolist(), own.ended_at.tolist(), strict=True)
        for key, result, counts in zip(keys, match_results(own, meeting.opponents()).tolist(), own.scored, strict=True):
            if counts:
                results[key] = min(results.get(key, 1), result)


def _scored_trajectories(batch: TrajectoryBatch, episodes: Episodes) -> Iterable[tuple[Table, Outcome]]:
    ends = np.cumsum(episodes.length + 1)
    for end, outcome, scored in zip(ends, outcomes_of(episodes), episodes.scored, strict=True):
        if scored:
            yield {name: each[end - outcome.length - 1 : end].copy() for name, each in batch.table.items()}, outcome


def _summarize(tally: _Tally) -> BehaviorScore:
    """Returns a label's figures. Groupmates share their luck, so for the interval each match is one sample."""
    episodes = join_episodes(tally.ended)
    assert episodes
    matches = defaultdict(list)
    for row, key in enumerate(zip(episodes.side.tolist(), episodes.began_at.tolist(), strict=True)):
        matches[key].append(row)
    ends = outcomes_of(episodes)
    # One that left its group early shares in how the group ended, and in all that it earned.
    totals = [(episodes.reward[rows] + episodes.group_reward[rows[-1]]).tolist() for rows in matches.values()]
    outcomes = [
        ends[rows[-1]]._replace(total=each) for rows, own in zip(matches.values(), totals, strict=True) for each in own
    ]
    returns, results = [each.total for each in outcomes], list(tally.results.values())
    decisions, reversals, changes = np.sum([each.jitter.totals for each in tally.onlookers], axis=0)
    actions = tally.played.team.spec.action_spec
    return BehaviorScore(
        played=tally.played,
        teams=sorted(each.team for each in tally.onlookers),
        outcomes=outcomes,
        model=tally.played.player.source,
        episodes=len(returns),
        mean=statistics.fmean(returns),
        interval_95=interval_95(list(map(statistics.fmean, totals)), statistics.fmean(returns)),
        std=statistics.stdev(returns) if len(returns) > 1 else None,
        min=min(returns),
        max=max(returns),
        mean_length=float(episodes.length.mean()),
        reversals=float(reversals / decisions) if actions.continuous_size else None,
        changed_choices=float(changes / decisions) if actions.discrete_size else None,
        wins=results.count(1),
        draws=results.count(0.5),
        losses=results.count(0),
        endings=count_endings(outcomes),
        rewards=part_figures(weighing.names, episodes.parts) if (weighing := tally.onlookers[0].weighing) else {},
        returns=returns,
    )
