"""`play`: the one way in which the tools play fixed models, and which model plays which of a game's teams."""

import copy
import logging
from collections.abc import Mapping

import attrs

from sparring.base.errors import SparringError
from sparring.collect.env_manager import TeamInfo
from sparring.games.interface import Games, GameStep, split_name
from sparring.tools.playing.evaluator import Assignment, Evaluator, Keep, Scores
from sparring.tools.playing.models import ANY_BEHAVIOR, LoadedModel, behavior_of_file
from sparring_envs.specs import describe_spec

logger = logging.getLogger(__name__)


@attrs.define(eq=False)
class ModelAssignment:
    """Chooses the model that plays each team, as `play` describes. With `only_one`, it refuses to score several."""

    _models: Mapping[str, LoadedModel]
    _opponents: Mapping[str, LoadedModel] | None
    _team: int | None
    _behavior: str | None
    _only_one: bool
    _teams_seen: set[int] = attrs.Factory(set)
    _labels: set[str] = attrs.Factory(set)

    def __call__(self, name: str, game_step: GameStep) -> Assignment | None:
        behavior, team = split_name(name)
        spec = game_step.specs[name]
        self._teams_seen.add(team)
        shown = [split_name(each) for each in game_step.specs]
        behaviors = sorted({each for each, _ in shown})
        if self._team is None:
            playable = [number for each, number in shown if self._pick(self._models, each, behaviors)]
            chosen = [number for each, number in shown if each == self._behavior]
            self._team = min(chosen or playable, default=team)
        is_opponent = self._opponents is not None and team != self._team
        models = (self._opponents or {}) if is_opponent else self._models
        loaded = self._pick(models, behavior, behaviors)
        if not loaded:
            if not any(self._pick(self._models, each, behaviors) for each in behaviors) and not self._behavior:
                raise SparringError(
                    f"The game has the behaviors {behaviors}, but the models are for {list(self._models)}. Choose "
                    "one with --behavior."
                )
            logger.warning("No model plays %r of team %d, so its actions are zeros.", behavior, team)
            return None
        if not loaded.model.adapt_to(spec, game_step.package_version, game_step.misread.get(name)):
            raise SparringError(
                f"The model {loaded.source} has {loaded.model.description}, but the game's behavior {behavior!r} has "
                f"{describe_spec(spec)}. Use the game that it was trained on."
            )
        label = behavior if self._opponents is None else f"{behavior}, team {team}"
        info = TeamInfo(behavior, team, spec, game_step.package_version)
        if self._behavior not in (None, behavior) and not is_opponent:
            return Assignment(info, loaded, None, is_opponent)
        self._labels.add(label)
        if self._only_one and len(self._labels) > 1:
            raise SparringError(f"The game has the behaviors {sorted(self._labels)}. Choose one with --behavior.")
        return Assignment(info, loaded, label, is_opponent)

    def check_teams(self) -> None:
        """Raises an error if the game lacks the teams for opponents. Call it after play: a team can appear late."""
        if self._opponents is None:
            return
        if self._team not in self._teams_seen:
            raise SparringError(f"The game has no team {self._team}. Give --team one of {sorted(self._teams_seen)}.")
        if len(self._teams_seen) == 1:
            raise SparringError(
                f"The game has only one Team Id, {self._team}, but an opponent needs a second Team Id. Use "
                "`sparring eval` without --against."
            )

    def _pick(self, models: Mapping[str, LoadedModel], behavior: str, behaviors: list[str]) -> LoadedModel | None:
        """Returns the model for a behavior, or None.

        A lone model also plays a lone behavior of another name.
        """
        if loaded := models.get(ANY_BEHAVIOR):
            return loaded._replace(model=copy.copy(loaded.model))
        for name, loaded in models.items():
            if name == behavior or (not loaded.checkpoint and behavior_of_file(name) == behavior):
                return loaded
        if self._behavior and self._behavior not in behaviors and len(behaviors) == 1 and models is self._models:
            raise SparringError(f"The game has no behavior {self._behavior!r}. It has {behaviors}.")
        return next(iter(models.values())) if len(models) == len(behaviors) == 1 else None


def play(
    games: Games,
    models: Mapping[str, LoadedModel],
    episodes: int,
    *,
    behavior: str | None = None,
    deterministic: bool = False,
    opponents: Mapping[str, LoadedModel] | None = None,
    team: int | None = None,
    keep: Keep | None = None,
) -> Scores:
    """Plays until `episodes` are scored for each behavior, or for `behavior` alone.

    With `opponents`, the `models` play only `team`, which defaults to the lowest, and each team is scored apart.
    `keep` is given each episode that counts, with its steps. Only one behavior can then be scored.
    """
    assignment = ModelAssignment(models, opponents, team, behavior, only_one=keep is not None)
    scores = Evaluator(assignment, episodes, deterministic, keep).play(games)
    assignment.check_teams()
    return scores
