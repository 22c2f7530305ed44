"""Plays models in games, and scores their episodes."""

import logging
import statistics
from collections.abc import Callable, Hashable
from typing import Any, NamedTuple

import attrs
import numpy as np

from sparring.errors import SparringError
from sparring.evaluation.models import LoadedModel
from sparring.evaluation.quota import EpisodeQuota, describe_returns
from sparring.games.interface import Games, GameStep, split_name
from sparring_envs import ActionTuple
from sparring_envs.records import Records, as_float, find_non_finite

logger = logging.getLogger(__name__)

LONG_EPISODE = 20_000
SILENT_EXCHANGES = 5000
"""After this many exchanges without a word from an agent or a whole behavior, it is no longer waited for."""


class Assignment(NamedTuple):
    """The model that plays a team. Teams with one `label` are scored together, and those with none are not scored."""

    found: LoadedModel | None
    label: str | None


@attrs.define
class _Episode:
    """One agent's episode under way: its memory, and its return and length so far."""

    memory: np.ndarray
    label: str | None
    match: Hashable
    """The same for groupmates that began together."""
    total: float = 0.0
    length: int = 0
    seen_at: int = 0


@attrs.define
class _Score:
    """The counted episodes of the teams that have one label."""

    quota: EpisodeQuota
    source: str
    returns: dict[Hashable, list[float]] = attrs.Factory(dict)
    """By match."""
    lengths: list[int] = attrs.Factory(list)
    signs: dict[Hashable, float] = attrs.Factory(dict)
    """Of each match's last reward, or 0 if it was cut short."""
    seen_at: int = 0


class Evaluator:
    """Plays models in games until enough episodes are scored.

    `assign` is asked once for each team, with the step that first shows it. With no model, agents get zeros.
    """

    def __init__(self, assign: Callable[[str, GameStep], Assignment], episodes: int, deterministic: bool) -> None:
        self._assign = assign
        self._episodes = episodes
        self._deterministic = deterministic
        self._assignments: dict[str, Assignment] = {}
        self._scores: dict[str, _Score] = {}
        self._open: dict[tuple[int, str, int], _Episode] = {}
        self._exchanges = 0
        self._warned = False

    def play(self, games: Games) -> dict[str, dict[str, Any]]:
        """Plays until every quota of episodes is met, and returns each label's figures."""
        while not (self._scores and all(each.quota.done or self._is_gone(each) for each in self._scores.values())):
            if games.quit:
                raise SparringError("The game quit before the episodes were played. Ask for fewer with --episodes.")
            for game_step in games.poll():
                for key in [key for key in self._open if key[0] == game_step.game] if game_step.fresh else ():
                    self._end(key, None)
                games.step(game_step.game, {name: self._answer(game_step, name) for name in game_step.records})
                self._exchanges += 1
                if self._exchanges % 100 == 0:
                    for key in [key for key, episode in self._open.items() if episode.label and self._is_gone(episode)]:
                        episode = self._open[key]
                        self._end(key, None)
                        self._open[key] = attrs.evolve(episode, label=None)  # It may yet go on, but no longer counts.
            if self._exchanges > LONG_EPISODE and not self._scores:
                raise SparringError(
                    f"No model plays any of the game's teams: {list(self._assignments)}. Check --behavior."
                )
        for label, score in self._scores.items():
            if not score.quota.done:
                logger.warning("%r stopped reporting after %d of its episodes.", label, len(score.lengths))
        if not any(score.lengths for score in self._scores.values()):
            raise SparringError("The agents left the game before any episode had ended. Call EndEpisode() first.")
        return {label: _figures(score) for label, score in sorted(self._scores.items()) if score.lengths}

    def _is_gone(self, who: _Episode | _Score) -> bool:
        return self._exchanges - who.seen_at > SILENT_EXCHANGES

    def _answer(self, game_step: GameStep, name: str) -> ActionTuple:
        if name not in self._assignments:
            loaded, label = self._assignments[name] = self._assign(name, game_step)
            if loaded and label:
                self._scores.setdefault(label, _Score(EpisodeQuota(self._episodes), loaded.source))
        loaded, label = self._assignments[name]
        if label in self._scores:
            self._scores[label].seen_at = self._exchanges
        records = game_step.records[name]
        if fault := find_non_finite(records, game_step.specs[name]):
            raise SparringError(f"Behavior {split_name(name)[0]!r}: {fault[1]}. `sparring doctor` looks for more.")
        decisions = records.select(~records.done)
        if not loaded or not len(records.done):
            return game_step.specs[name].action_spec.empty_action(len(decisions.done))
        self._credit(game_step.game, name, records.select(records.done))
        self._credit(game_step.game, name, decisions)
        keys = [(game_step.game, name, agent) for agent in decisions.agent_id.tolist()]
        if not keys:
            return loaded.model.actions.empty_action(0)
        if new := [key for key in keys if key not in self._open]:
            groups = dict(zip(keys, decisions.group_id.tolist(), strict=True))
            for key in new:
                match = self._exchanges, name, groups[key] or key
                self._open[key] = _Episode(
                    np.zeros(loaded.model.memory_size, np.float32), label, match, seen_at=self._exchanges
                )
            if label:
                self._scores[label].quota.begin(new)
        memory = np.stack([self._open[key].memory for key in keys]) if loaded.model.memory_size else None
        allowed = ~decisions.forbidden if decisions.forbidden.shape[1] else None
        actions, memory = loaded.model.decide(
            [as_float(each) for each in decisions.obs], allowed, memory, self._deterministic
        )
        for key, row in zip(keys, () if memory is None else memory, strict=False):
            self._open[key].memory = row
        return actions

    def _credit(self, game: int, name: str, records: Records) -> None:
        """Adds the records' rewards to the open episodes, and ends those that are done.

        A reward on an episode's first record follows no action, and counts as little as it does in training.
        """
        rewards = (records.reward + records.group_reward).tolist()
        for row, agent in enumerate(records.agent_id.tolist()):
            if episode := self._open.get((game, name, agent)):
                episode.total += rewards[row]
                episode.length += 1
                episode.seen_at = self._exchanges
                if records.done[row]:
                    self._end((game, name, agent), 0 if records.interrupted[row] else np.sign(rewards[row]))
                elif episode.length == LONG_EPISODE and not self._warned:
                    self._warned = True
                    message = "An episode has lasted %d steps. If it never ends, press Ctrl-C and give it a Max Step."
                    logger.warning(message, LONG_EPISODE)

    def _end(self, key: tuple[int, str, int], sign: float | None) -> None:
        episode = self._open.pop(key)
        if episode.label and (score := self._scores[episode.label]).quota.end(key, whole=sign is not None):
            score.returns.setdefault(episode.match, []).append(episode.total)
            score.lengths.append(episode.length)
            score.signs[episode.match] = sign or 0


def _figures(score: _Score) -> dict[str, Any]:
    matches = list(score.returns.values())
    signs = list(score.signs.values())
    results = {name: signs.count(sign) for name, sign in (("wins", 1), ("draws", 0), ("losses", -1))}
    figures = {"model": score.source, **describe_returns(matches), "mean_length": statistics.fmean(score.lengths)}
    return figures | results | {"returns": [each for match in matches for each in match]}
