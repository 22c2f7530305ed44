"""What the tools that play a model share: their flags, and finding the model with its game."""

import argparse
import logging
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from sparring.base.errors import SparringError, did_you_mean
from sparring.base.stored_run import find_trained_run
from sparring.cli.arguments import GAME_KEYS, add_results_dir, add_setting_flags, chosen_checkpoint, typed_settings
from sparring.games.interface import Games
from sparring.games.open_games import open_games
from sparring.settings import values
from sparring.settings.flags import as_resumed, flag_block
from sparring.settings.load import load_settings
from sparring.settings.parameters import Constant, Sampler
from sparring.settings.run import RunSettings
from sparring.stats.timers import Timers
from sparring.training.start import check_game

if TYPE_CHECKING:
    from sparring.tools.playing.models import LoadedModel

logger = logging.getLogger(__name__)

MODEL = "A run's name or folder, a .pt checkpoint or an .onnx file."


class Setup(NamedTuple):
    """A model, and the game that it is to play."""

    models: dict[str, "LoadedModel"]
    """By behavior."""
    folder: Path | None
    """The run that it belongs to."""
    settings: RunSettings
    seed: int
    parameters: dict[str, Sampler]

    def only_behavior(self, chosen: str | None) -> str:
        """Returns the key of the model that a tool for one behavior is to take."""
        if len(self.models) > 1 and not chosen:
            raise SparringError(f"The run has the behaviors {list(self.models)}. Choose one with --behavior.")
        return chosen if chosen and chosen in self.models else next(iter(self.models))

    @contextmanager
    def games(self) -> Iterator[Games]:
        from sparring.networks.devices import torch_threads

        check_game(self.settings)
        with torch_threads(1), closing(open_games(self.settings, self.seed, Timers())) as games:
            games.set_parameters(self.parameters)
            yield games


def add_game_arguments(parser: argparse.ArgumentParser) -> None:
    text = "Set an environment parameter. The others are those of the model's lesson."
    parser.add_argument("--parameter", action="append", type=_parameter, default=[], metavar="NAME=VALUE", help=text)
    add_results_dir(parser)
    add_setting_flags(parser, GAME_KEYS, "default: the run's own")


def locate(name: str, arguments: argparse.Namespace) -> Path | None:
    """Returns the path of the run, checkpoint or `.onnx` file that `name` means, or None for `random`.

    A run's name comes first, since a folder beside the results may well have the same one.
    """
    path = Path(name).expanduser()
    if not Path(arguments.results_dir, name).expanduser().is_dir():
        if name == "random":
            return None
        if path.suffix.lower() in (".onnx", ".pt", ".nn"):
            return path
    return find_trained_run(arguments.results_dir, name, arguments.parser.prog)


def locate_with_checkpoint(name: str, arguments: argparse.Namespace) -> tuple[Path | None, str | None]:
    """Does as `locate`, and also returns the checkpoint of a name such as RUN:best or RUN:STEP."""
    run, _, which = name.rpartition(":")
    if run and (which.isdecimal() or which in ("best", "last")) and not Path(arguments.results_dir, name).is_dir():
        return locate(run, arguments), which
    path = locate(name, arguments)
    return path, None if path else "last"


def game_flags(arguments: argparse.Namespace) -> dict[str, Any]:
    """Returns the flags that start a run's game anew."""
    typed = {key: value for key, value in typed_settings(arguments).items() if key in GAME_KEYS}
    # As many games as trained would be too many if they were on a cluster, and their seed was seen in training.
    return as_resumed({"seed": -1, "num_envs": 1} | typed)


def set_up(path: Path | None, arguments: argparse.Namespace, which: str | float | None = None) -> Setup:
    """Loads the model at `path`, and the settings of its game with the flags laid over them."""
    from sparring.saving.behavior_folder import best_seed
    from sparring.tools.playing.models import find_models, parameters_for
    from sparring.tools.playing.random_play import MistakenModel

    path = path and best_seed(path)
    nearby = (path, *path.absolute().parents[:3]) if path else ()
    folder = next((each for each in nearby if (each / "configuration.yaml").is_file()), None)
    settings = load_settings(folder and folder / "configuration.yaml", flag_block(game_flags(arguments)))
    seed, behavior = settings.env_settings.draw_seed(), getattr(arguments, "behavior", None)
    models = find_models(path, behavior, chosen_checkpoint(arguments) if which is None else which, seed)
    parameters = parameters_for(settings, seed, folder, [each.checkpoint for each in models.values()])
    if chance := getattr(arguments, "mistakes", 0):
        if getattr(arguments, "deterministic", False):
            raise SparringError("--mistakes changes only the sampled actions. Leave out --deterministic.")
        models = {
            name: each._replace(
                model=MistakenModel(each.model, chance, seed), source=f"{each.source}, {chance:.0%} mistakes"
            )
            for name, each in models.items()
        }
    if behavior and path and path.is_dir():
        # The run's other behaviors play too, or the chosen one would be alone in the game.
        models = find_models(path, None, "last", seed) | models
    for name in sorted(dict(arguments.parameter).keys() - parameters.keys()) if folder else ():
        message = "The run never set the parameter %r, and a game ignores one that it does not read.%s"
        logger.warning(message, name, did_you_mean(name, parameters))
    return Setup(models, folder, settings, seed, parameters | dict(arguments.parameter))


def with_interval(mean: float, interval: list[float] | None, form: str = ".3f") -> str:
    """Returns a mean as text, with its 95% interval if it has one."""
    return f"{mean:{form}}" + (f" (95% interval {interval[0]:{form}} to {interval[1]:{form}})" if interval else "")


def _parameter(text: str) -> tuple[str, Sampler]:
    name, _, value = text.rpartition("=")
    try:
        if not name.strip() or not name.isascii():
            raise values.BadValue("expected NAME=VALUE, with a name in ASCII.")
        return name.strip(), Constant(value=values.to_float(value))
    except values.BadValue as error:
        raise argparse.ArgumentTypeError(f"{text!r}: {error}") from None
