"""Plays models in games, and scores their episodes."""

import logging
import statistics
from collections.abc import Callable, Hashable
from typing import Any, NamedTuple

import attrs
import numpy as np

from sparring.base.errors import SparringError
from sparring.collect.env_manager import TeamInfo
from sparring.collect.silence import EVALUATION_SILENCE
from sparring.games.episodes import Episode, OpenEpisodes
from sparring.games.interface import Games, GameStep, split_name
from sparring.stats.endings import Outcome, count_endings
from sparring.stats.intervals import Estimate
from sparring.stats.matches import is_point, match_result
from sparring.tools.playing.model_runner import ModelRunner
from sparring.tools.playing.models import LoadedModel
from sparring.tools.playing.quota import EpisodeQuota, describe_returns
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
    """The first of its teams that was seen, and the model."""
    teams: int
    outcomes: list[Outcome]
    model: str
    episodes: int
    mean: float
    interval_95: list[float] | None
    std: float | None
    min: float
    max: float
    mean_length: float
    wins: int
    draws: int
    losses: int
    endings: dict[str, dict[str, float]]
    returns: list[float]

    @property
    def estimate(self) -> Estimate:
        return Estimate.of(self.returns)

    def figures(self, *keys: str) -> dict[str, Any]:
        """Returns these fields, or all, for `--json`."""
        return {key: getattr(self, key) for key in keys or self._fields[3:]}


Scores = dict[str, BehaviorScore]
"""By label: a behavior's name, with its team if there are opponents."""
Keep = Callable[[Episode, TeamInfo], None]


@attrs.define
class _Tally:
    """The counted episodes of the teams that have one label."""

    quota: EpisodeQuota
    played: Assignment
    matches: dict[Hashable, list[tuple[Outcome, float]]] = attrs.Factory(dict)
    """Each agent's outcome and its group's part of that, in the order of their ending."""
    lengths: list[int] = attrs.Factory(list)
    last_episodes: dict[Hashable, tuple[np.ndarray, bool]] = attrs.Factory(dict)
    """The rewards of the one that ended each match, and whether it timed out."""
    teams: set[int] = attrs.Factory(set)
    seen_at: int = 0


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
    _scores: dict[str, _Tally] = attrs.Factory(dict)
    _open: OpenEpisodes = attrs.Factory(OpenEpisodes)
    _seated: dict[Episode, _Tally] = attrs.Factory(dict)
    """The episodes under way that have a seat in a quota."""
    _exchanges: int = 0
    _warned: bool = False

    def play(self, games: Games) -> Scores:
        """Plays until every quota of episodes is met, and returns each label's figures."""
        while not (self._scores and all(each.quota.done or self._is_gone(each) for each in self._scores.values())):
            if games.quit:
                raise SparringError("The game quit before the episodes were played. Ask for fewer with --episodes.")
            for game_step in games.poll():
                self._exchange(games, game_step)
            if self._exchanges > LONG_EPISODE and not self._scores:
                teams = list(self._assignments)
                raise SparringError(f"No model plays any of the game's teams: {teams}. Check --behavior.")
        for label, score in self._scores.items():
            if not score.quota.done:
                logger.warning("%r stopped reporting after %d of its episodes.", label, len(score.lengths))
        if not any(score.lengths for score in self._scores.values()):
            raise SparringError("The agents left the game before any episode had ended. Call EndEpisode() first.")
        return {label: _summarize(score) for label, score in sorted(self._scores.items()) if score.lengths}

    def _exchange(self, games: Games, game_step: GameStep) -> None:
        if game_step.fresh:
            self._runners.pop(game_step.game, None)
            for agent in [each for each in self._open if each.game == game_step.game]:
                self._end(self._open.pop(agent), whole=False)
        games.step(game_step.game, {name: self._answer(game_step, name) for name in game_step.records})
        self._exchanges += 1
        if self._exchanges % 100 == 0:  # One that has fallen silent may yet go on, but no longer counts.
            for episode in list(filter(self._is_gone, self._seated)):
                self._end(episode, whole=False)

    def _is_gone(self, who: Episode | _Tally) -> bool:
        return self._exchanges - who.seen_at > EVALUATION_SILENCE

    def _answer(self, game_step: GameStep, name: str) -> ActionTuple:
        if name not in self._assignments:
            self._assignments[name] = self._assign(name, game_step)
        played = self._assignments[name]
        label = played.label if played else None
        if played and label:
            if label not in self._scores:
                self._scores[label] = _Tally(EpisodeQuota(self._episodes), played)
            self._scores[label].seen_at = self._exchanges
            self._scores[label].teams.add(played.team.number)
        records = game_step.records[name]
        if fault := find_non_finite(records, game_step.specs[name]):
            raise SparringError(f"Behavior {split_name(name)[0]!r}: {fault[1]}. `sparring doctor` looks for more.")
        if not played:
            return game_step.specs[name].action_spec.empty_action(int(np.count_nonzero(~records.done)))
        runners = self._runners.setdefault(game_step.game, {})
        if name not in runners:
            runners[name] = ModelRunner(played.player.model, self._deterministic)
        actions = runners[name].decide(records)
        keep_steps = bool(self._keep and label)
        ended, deciding = self._open.follow(game_step.game, name, records, self._exchanges, keep_steps)
        for episode in ended:
            self._end(episode, whole=True)
        if label and (begun := [episode for episode in deciding if not episode.rewards]):
            self._seated |= dict.fromkeys(begun, self._scores[label])
            self._scores[label].quota.begin([episode.agent for episode in begun])
        if not self._warned and any(len(episode.rewards) == LONG_EPISODE for episode in deciding):
            self._warned = True
            message = "An episode has lasted %d steps. If it never ends, press Ctrl-C and give it a Max Step."
            logger.warning(message, LONG_EPISODE)
        if keep_steps:
            for row, episode in enumerate(deciding):
                episode.actions.append((actions, row))
        return actions

    def _end(self, episode: Episode, whole: bool) -> None:
        """Gives up an episode's seat, and scores it if it counts. One that is not `whole` was lost."""
        if (score := self._seated.pop(episode, None)) and score.quota.end(episode.agent, whole):
            score.matches.setdefault(episode.match, []).append((episode.outcome(), episode.group_return))
            score.lengths.append(len(episode.rewards))
            score.last_episodes[episode.match] = np.array(episode.rewards), episode.interrupted
            if self._keep:
                self._keep(episode, score.played.team)


def _result(rewards: np.ndarray, timed_out: bool, stakes: float) -> float:
    """Returns a match's result as training takes it. One that has none is a draw."""
    points = np.sign(rewards[is_point(rewards, stakes)])
    result = match_result(rewards[-1], timed_out, points.sum(), len(points), len(rewards))
    return float(np.nan_to_num(result, nan=0.5))


def _summarize(tally: _Tally) -> BehaviorScore:
    outcomes = []
    for agents in tally.matches.values():
        # One that left its group early shares in how the group ended, and in all that it earned.
        last, group_return = agents[-1]
        outcomes.append([last._replace(total=own.total - of_group + group_return) for own, of_group in agents])
    matches = [[each.total for each in match] for match in outcomes]
    every = [each for match in outcomes for each in match]
    stakes = max(np.abs(rewards).max() for rewards, _ in tally.last_episodes.values())
    results = [_result(*each, stakes) for each in tally.last_episodes.values()]
    return BehaviorScore(
        played=tally.played,
        teams=len(tally.teams),
        outcomes=every,
        model=tally.played.player.source,
        **describe_returns(matches),
        mean_length=statistics.fmean(tally.lengths),
        wins=results.count(1),
        draws=results.count(0.5),
        losses=results.count(0),
        endings=count_endings(every),
        returns=[each.total for each in every],
    )
