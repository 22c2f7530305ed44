"""Finds a model together with the game that it was trained in."""

import logging
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import unquote

import attrs

from sparring.base.errors import SparringError, did_you_mean
from sparring.base.files import safe_name
from sparring.base.stored_run import CONFIGURATION, seed_folders
from sparring.games.interface import Games
from sparring.games.open_games import open_games
from sparring.networks.devices import torch_threads
from sparring.saving.behavior_folder import BehaviorFolder, behavior_folders
from sparring.saving.checkpoint import Checkpoint
from sparring.saving.choose import Which, best_seed
from sparring.settings.flags import flag_block
from sparring.settings.load import load_settings
from sparring.settings.parameters import Sampler
from sparring.settings.run import EnvSettings, RunSettings
from sparring.settings.trust import foreign_in, refuse_foreign, remember
from sparring.stats.timers import Timers
from sparring.tools.playing.evaluator import Assignment, BehaviorScore, Scores
from sparring.tools.playing.models import (
    ANY_BEHAVIOR,
    LoadedModel,
    as_loaded,
    behavior_of_file,
    find_models,
    parameters_for,
    random_model,
)
from sparring.tools.playing.play import play
from sparring.tools.playing.random_play import MistakenModel
from sparring.tools.playing.shipping import dialled
from sparring.training.start import check_game

logger = logging.getLogger(__name__)


class Setup(NamedTuple):
    """A model, the game that it is to play, and how."""

    models: dict[str, LoadedModel]
    """By behavior."""
    folder: Path | None
    """The run that it belongs to."""
    settings: RunSettings
    seed: int
    parameters: dict[str, Sampler]
    behavior: str | None
    """The one to score, if the user has chosen one, or has named its file."""
    typed: frozenset[str]
    """The settings that the user gave as flags. The others are the run's own."""
    episodes: int = 100
    deterministic: bool = False

    def only_behavior(self) -> str:
        """Returns the key of the model that a tool for one behavior is to take."""
        if len(self.models) > 1 and not self.behavior:
            raise SparringError(f"The run has the behaviors {list(self.models)}. Choose one with --behavior.")
        return self.behavior if self.behavior and self.behavior in self.models else next(iter(self.models))

    def dialled(self, weights: Mapping[str, float]) -> "Setup":
        """Returns the setup with the dials of the one behavior's model fixed at `weights`."""
        if not weights:
            return self
        name, checkpoint = self.only_behavior(), self.checkpoint_to_dial()
        source = ", ".join([self.models[name].source, *(f"{part} at {weight:g}" for part, weight in weights.items())])
        return self._replace(models=self.models | {name: as_loaded(dialled(checkpoint, weights), source, self.seed)})

    def checkpoint_to_dial(self) -> Checkpoint:
        loaded = self.models[self.only_behavior()]
        if not loaded.checkpoint or isinstance(loaded.model, MistakenModel):
            raise SparringError("--dial needs a run or a checkpoint, and no --mistakes. Export it with --dial first.")
        return loaded.checkpoint

    @contextmanager
    def games(self) -> Iterator[Games]:
        """Starts the game with its parameters, unless a stranger's run has named it."""
        refuse_foreign(self.settings.env_settings, self.typed)
        check_game(self.settings)
        with torch_threads(1), closing(open_games(self.settings, self.seed, Timers())) as games:
            games.set_parameters(self.parameters)
            yield games

    def play(self, **options: Any) -> Scores:
        """Starts the game, and scores the models in it. It takes the other `options` of `play`."""
        options.update(behavior=self.behavior, deterministic=self.deterministic)
        with self.games() as games:
            return play(games, self.models, self.episodes, **options)

    def score(self, games: Games, behavior: str, model: LoadedModel, share: float = 1) -> BehaviorScore:
        """Resets the game, and scores `model` as one behavior beside the others, for a share of the episodes."""
        games.reset()
        models, episodes = self.models | {behavior: model}, max(round(share * self.episodes), 1)
        (score,) = play(games, models, episodes, behavior=behavior, deterministic=self.deterministic).values()
        return score

    def play_against_random(self, own: Scores) -> Scores:
        """Plays each side that was trained by self-play against random play. `own` is how all played each other."""
        rivals = [label for label, each in own.items() if self._is_in_self_play(each.played)]
        teams = sorted({team for label in rivals for team in own[label].teams})
        if not rivals or (len(teams) == 1 and len(self.models) == 1):  # The game has an opponent of its own.
            return {}
        with self.games() as games:
            if len(teams) == 1:  # Then each behavior is a side.
                others = self._replace(models={name: random_model(self.seed + 1) for name in self.models})
                return {name: others.score(games, name, own[name].played.player) for name in rivals}
            random = {ANY_BEHAVIOR: random_model(self.seed + 1)}
            scores: Scores = {}
            for team in teams:
                games.reset()
                found = play(
                    games, self.models, self.episodes, deterministic=self.deterministic, opponents=random, team=team
                )
                scores |= {label: each for label, each in found.items() if not each.played.is_opponent}
            return scores

    def _is_in_self_play(self, played: Assignment) -> bool:
        if checkpoint := played.player.checkpoint:
            return bool(checkpoint.settings["self_play"])
        block = self.settings.behaviors.get(played.team.behavior)
        return bool(block and block.self_play and played.player.source != "random")


def set_up(
    path: Path | None,
    flags: Mapping[str, Any],
    given: Mapping[str, Sampler],
    behavior: str | None,
    which: Which,
    mistakes: float,
) -> Setup:
    """Loads the model at `path`, and its game's settings with `flags` and the `given` parameters laid over them."""
    path = path and best_seed(path)
    nearby = (path, *path.absolute().parents[:3]) if path else ()
    folder = next((each for each in nearby if (each / CONFIGURATION).is_file()), None)
    settings = load_settings(folder and folder / CONFIGURATION, flag_block(flags))
    remember({key: value for key, value in attrs.asdict(settings.env_settings).items() if key in flags})
    if "env_path" in flags:
        settings = attrs.evolve(settings, env_settings=_without_foreign(settings.env_settings, flags))
    seed = settings.env_settings.draw_seed()
    models = find_models(path, behavior, which, seed)
    parameters = parameters_for(settings, seed, folder, [each.checkpoint for each in models.values()])
    models = {name: each.with_mistakes(mistakes, seed) for name, each in models.items()}
    # The run's other behaviors play too, or the chosen one would be alone in the game.
    if behavior and path and path.is_dir():
        models = find_models(path, None, None, seed) | models
    elif folder and path and path.is_file():
        ((name, model),) = models.items()
        own, others = _among_behaviors(name, folder, settings)
        if own and others:
            models = {each: _model_of(folder, each, path.suffix, seed) for each in others} | {own: model}
            behavior = own
    if folder:
        for name in sorted(given.keys() - parameters.keys()):
            message = "The run never set the parameter %r, and a game ignores one that it does not read.%s"
            logger.warning(message, name, did_you_mean(name, parameters))
    return Setup(models, folder, settings, seed, {**parameters, **given}, behavior, frozenset(flags))


def _without_foreign(env: EnvSettings, flags: Mapping[str, Any]) -> EnvSettings:
    """Leaves out what a stranger's run would add to the game that the user has named."""
    foreign = foreign_in(env, flags)
    for each in foreign:
        logger.warning(
            "The run's %s is left out, since you have not named it. If it is yours, give that flag once.", each
        )
    return attrs.evolve(env, **{each.key: getattr(EnvSettings(), each.key) for each in foreign})


def _among_behaviors(name: str, run: Path, settings: RunSettings) -> tuple[str | None, list[str]]:
    """Returns which of a run's behaviors a file's model is for, and the others that have a model."""
    by_file = {each.path.name: unquote(each.path.name) for each in behavior_folders(run)}
    by_file |= {safe_name(each): each for each in settings.behaviors if (run / f"{safe_name(each)}.onnx").is_file()}
    own = by_file.get(safe_name(name)) or by_file.get(name) or by_file.get(behavior_of_file(name))
    return own, [each for each in by_file.values() if each != own]


def _model_of(run: Path, behavior: str, suffix: str, seed: int) -> LoadedModel:
    """Loads a behavior's model. Beside an `.onnx` file it is such a file too, since any trainer's can be played."""
    files = BehaviorFolder(run / safe_name(behavior))
    exported = files.best_model if files.best_model.is_file() else files.model
    is_exported = exported.is_file() and (suffix.lower() == ".onnx" or not files.checkpoints())
    return find_models(exported if is_exported else run, behavior, None, seed)[behavior]


def trained_seeds(path: Path | None) -> list[Path | None]:
    """Returns the seeds of a run that have a checkpoint, or else the model itself."""
    seeds = seed_folders(path) if path else []
    return [each for each in seeds if any(each.glob("*/*.pt"))] or [path]


def share_the_game(setups: dict[str, dict[str, Setup]], random: list[str]) -> None:
    """Lets random play take the first model's game, and warns if the models' own games differ."""
    own = [setup for name, seeds in setups.items() if name not in random for setup in seeds.values()]
    if not own:
        return
    for name in random:
        setups[name] = {"": own[0]._replace(models=setups[name][""].models)}
    games = {(each.settings.env_settings.env_path, each.settings.env_settings.env_args) for each in own}
    if len(games) > 1:
        logger.warning("The models play different games, so their returns do not compare. Name one with --env.")
