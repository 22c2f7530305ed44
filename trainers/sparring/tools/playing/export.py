"""What `sparring export` finds out by playing: a bot of the wanted skill, and what a changed manner costs."""

import logging
from collections.abc import Mapping
from pathlib import Path

import attrs

from sparring.base.files import safe_name, write_for_user
from sparring.games.interface import Games
from sparring.saving.behavior_folder import BehaviorFolder
from sparring.saving.checkpoint import Checkpoint, Score
from sparring.tools.playing.evaluator import BehaviorScore
from sparring.tools.playing.models import ANY_BEHAVIOR, LoadedModel, as_loaded, find_models
from sparring.tools.playing.play import play
from sparring.tools.playing.random_play import MistakenModel
from sparring.tools.playing.setup import Setup
from sparring.tools.playing.shipping import dialled
from sparring.tools.playing.weaker import find_weaker

logger = logging.getLogger(__name__)

_SEARCH_SHARE = 0.4
"""Of the episodes, for each bot that is only tried."""


@attrs.define
class Rehearsal:
    """Plays versions of one behavior's model in a running game, beside the run's other models."""

    _setup: Setup
    _games: Games
    _behavior: str

    def play(self, checkpoint: Checkpoint, mistakes: float = 0, share: float = 1) -> BehaviorScore:
        loaded = as_loaded(checkpoint, self._behavior, self._setup.seed)
        if mistakes:
            loaded = loaded._replace(model=MistakenModel(loaded.model, mistakes, self._setup.seed))
        return self._play(loaded, share)

    def of_skill(self, run: Path, skill: float, weights: Mapping[str, float], can_delay: bool) -> Checkpoint:
        """Returns a bot of this skill. With no dials' `weights` it is stored, so that every tool means the same one."""
        folder = BehaviorFolder(run / safe_name(self._behavior))
        is_kept = can_delay and not weights and skill < 1
        if is_kept and (stored := folder.read_weaker(skill)):
            return stored
        snapshots = [dialled(each, weights) for each in folder.read_calm_skills()]
        logger.info("Playing earlier and slower versions of %r, to find one of skill %g.", self._behavior, skill)
        random = self._play(find_models(None, None, "last", self._setup.seed)[ANY_BEHAVIOR], _SEARCH_SHARE).mean
        bot = find_weaker(snapshots, skill, random, lambda each: self.play(each, 0, _SEARCH_SHARE).mean, can_delay)
        if is_kept:
            write_for_user(folder.weaker_path(skill), bot.actor_only().to_bytes())
        return bot

    def _play(self, loaded: LoadedModel, share: float) -> BehaviorScore:
        self._games.reset()
        models, episodes = self._setup.models | {self._behavior: loaded}, max(round(share * self._setup.episodes), 1)
        (score,) = play(self._games, models, episodes, behavior=self._behavior).values()
        return score


def with_score(checkpoint: Checkpoint, played: BehaviorScore) -> Checkpoint:
    """Returns a checkpoint with what it has just earned in its manner."""
    lessons = checkpoint.score.lessons if checkpoint.score else {}
    score = Score("reward", played.mean, played.episodes, lessons, margin=2 * played.estimate.error, measured=True)
    return attrs.evolve(checkpoint, manner_score=score)


def warn_of_broken_limits(checkpoint: Checkpoint, played: BehaviorScore) -> None:
    """Warns if a bot that was changed after training no longer keeps a limit."""
    weighing = checkpoint.weighing
    for name, part in played.rewards.items():
        if weighing and weighing.is_over_limit(name, part["count"]):
            message = "This bot had %.3g of %r in an episode, which is over its limit of %g."
            logger.warning(message, part["count"], name, weighing.limits[name])
