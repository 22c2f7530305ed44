"""What the commands' parsers share."""

import argparse
import re
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from sparring.base.errors import SparringError, did_you_mean
from sparring.base.reward_sensors import part_name
from sparring.base.stored_run import find_trained_run
from sparring.base.text import printable
from sparring.settings import values
from sparring.settings.flags import FLAGS, as_resumed, flag_of
from sparring.settings.parameters import Constant, Sampler

if TYPE_CHECKING:
    from sparring.tools.playing.setup import Setup

MODEL = "A run's name or folder, a .pt checkpoint or an .onnx file."
_HIDDEN = ("load_model", "train_model")
GAME_KEYS = [key for key, (section, _) in FLAGS.items() if section in ("env_settings", "engine_settings")]
_ADDED = (  # noqa: SIM905
    "editor_port bind_address raw_image_order checkpoint_minutes export_engine precision cuda_graphs side_channels "
    "ray_address cpus_per_game gpus_per_game games_per_actor auto allow_sleep set seeds jobs resume_if_exists"
).split()
"""The flags of `learn` that ML-Agents lacks. Its scripts abbreviate flags, and these must not make that ambiguous."""
IMAGE_FORMATS = ("png", "svg", "pdf", "jpg")


class Parser(argparse.ArgumentParser):
    """An argument parser with short errors, which suggest the nearest flag. Abbreviations keep working.

    Its `add_` methods add the flags that several commands share.
    """

    def _get_option_tuples(self, option_string: str) -> list[Any]:
        matches = super()._get_option_tuples(option_string)
        return [match for match in matches if match[0].dest not in _ADDED] or matches

    def error(self, message: str) -> Any:
        self.exit(2, f"{self.prog}: {printable(message)}{self.hint(message)}\nSee {self.prog} --help.\n")

    def hint(self, message: str) -> str:
        """Returns the advice to add to an error message, or an empty string."""
        unknown = re.match(r"unrecognized arguments: (--[\w-]+)", message)
        return did_you_mean(unknown[1], self._option_string_actions).replace(" ", "\n", 1) if unknown else ""

    def add_setting_flags(self, keys: Collection[str], note: str) -> None:
        """Adds a flag for each of these settings.

        A flag that is not typed leaves no trace, so that the YAML's value holds.
        """
        groups: dict[str, Any] = {}
        for key in keys:
            section, field = FLAGS[key]
            if section not in groups:
                groups[section] = self.add_argument_group(f"{section} ({note})")
            options: dict[str, Any] = {"action": "store_true"} if field.type is bool else {"metavar": "X"}
            if key == "env_args":
                options["nargs"] = argparse.REMAINDER
            default = "" if field.default is None or field.type is bool else f" Default: {field.default}."
            text = argparse.SUPPRESS if key in _HIDDEN else field.metadata["help"] + default
            groups[section].add_argument(flag_of(field), dest=key, help=text, default=argparse.SUPPRESS, **options)

    def add_results_dir(self) -> None:
        self.add_argument("--results-dir", default="results", metavar="DIR", help="The folder that holds the runs.")

    def add_set(self) -> None:
        text = "Change one setting. A behavior's key, such as max_steps, applies to all; behaviors.NAME.KEY to one."
        self.add_argument("--set", action="append", default=[], metavar="KEY=VALUE", help=text)

    def add_new_run(self) -> None:
        self.add_argument("--run-id", required=True, metavar="NAME", help="The name of the run to make.")
        self.add_argument("--force", action="store_true", help="Set an old run of this name aside.")

    def add_deterministic(self) -> None:
        text = "Play as with Deterministic Inference ticked in Unity."
        self.add_argument("--deterministic", action="store_true", help=text)

    def add_jobs(self) -> None:
        text = "The most runs to train at once. Default: as many as the cores or the Ray cluster allow."
        self.add_argument("--jobs", type=positive, default=None, metavar="N", help=text)

    def add_checkpoint(self, skills: bool = True) -> None:
        """Adds the flags that choose among a run's checkpoints, which `chosen_checkpoint` reads."""
        group = self.add_mutually_exclusive_group()
        text = "`best`, `last`, or a kept checkpoint's step. Default: the best, if the run has one."
        group.add_argument("--checkpoint", metavar="WHICH", help=text)
        if skills:
            text = "A weaker bot, from 0 for the weakest to 1 for the best. `export` finds it by playing."
            group.add_argument("--skill", type=share, metavar="S", help=text)
            text = "The chance that a sampled decision is a random one among those allowed."
            self.add_argument("--mistakes", type=share, default=0.0, metavar="P", help=text)

    def add_dial(self, more: str = "") -> None:
        text = f"Fix the weight of a reward that was trained with a dial.{more}"
        self.add_argument("--dial", action="append", type=_dial, default=[], metavar="NAME=WEIGHT", help=text)

    def add_game_arguments(self) -> None:
        text = "Set an environment parameter. The others are those of the model's lesson."
        self.add_argument("--parameter", action="append", type=_parameter, default=[], metavar="NAME=VALUE", help=text)
        self.add_results_dir()
        self.add_setting_flags(GAME_KEYS, "default: the run's own")


def positive(text: str) -> int:
    """Parses an argument as a whole number above 0."""
    if not text.isdecimal() or not int(text):
        raise argparse.ArgumentTypeError(f"expected a whole number above 0, but found {text!r}")
    return int(text)


def at_most(highest: float, parse: Callable[[str], float]) -> Callable[[str], float]:
    """Returns a parser of numbers from 0 to `highest`."""

    def parse_within(text: str) -> float:
        with suppress(ValueError):
            if 0 <= (number := parse(text)) <= highest:
                return number
        kind = "whole number" if parse is int else "number"
        raise argparse.ArgumentTypeError(f"expected a {kind} from 0 to {highest:g}, but found {text!r}")

    return parse_within


share = at_most(1, float)


def image_format(output: Path) -> str:
    """Returns the format that the name of `--output` asks for."""
    file_format = output.suffix[1:].lower()
    if file_format not in IMAGE_FORMATS:
        raise SparringError(f"--output is {output}, but must end in one of .{', .'.join(IMAGE_FORMATS)}.")
    return file_format


def _parameter(text: str) -> tuple[str, Sampler]:
    name, _, value = text.rpartition("=")
    try:
        if not name.strip() or not name.isascii():
            raise values.BadValue("expected NAME=VALUE, with a name in ASCII.")
        return name.strip(), Constant(value=values.to_float(value))
    except values.BadValue as error:
        raise argparse.ArgumentTypeError(f"{text!r}: {error}") from None


def _dial(text: str) -> tuple[str, float | None]:
    name, equals, weight = text.rpartition("=")
    try:
        return (part_name(name), values.to_float(weight)) if equals else (part_name(text), None)
    except values.BadValue as error:
        raise argparse.ArgumentTypeError(f"{text!r}: {error}") from None


class Arguments(argparse.Namespace):
    """Holds a tool's parsed flags, and finds what they name. The defaults are for tools that lack those flags."""

    behavior: str | None = None
    checkpoint: str | None = None
    skill: float | None = None
    mistakes = 0.0
    deterministic = False
    dial: Sequence[tuple[str, float | None]] = ()

    def dial_weights(self) -> dict[str, float]:
        """Returns the weights that `--dial` has given."""
        if len(dict(self.dial)) < len(self.dial):
            raise SparringError("--dial names a part twice. Give each one weight.")
        return {name: weight for name, weight in self.dial if weight is not None}

    def typed_settings(self) -> dict[str, Any]:
        """Returns the settings that were typed as flags, by YAML key."""
        return {key: value for key, value in vars(self).items() if key in FLAGS}

    def chosen_checkpoint(self) -> str | float | None:
        return self.checkpoint if self.skill is None else self.skill

    def locate(self, name: str) -> Path | None:
        """Returns the path of the run, checkpoint or `.onnx` file that `name` means, or None for `random`.

        A run's name comes first, since a folder beside the results may well have the same one.
        """
        path = Path(name).expanduser()
        if not Path(self.results_dir, name).expanduser().is_dir():
            if name == "random":
                return None
            if path.suffix.lower() in (".onnx", ".pt", ".nn"):
                return path
        return find_trained_run(self.results_dir, name, self.parser.prog)

    def locate_with_checkpoint(self, name: str) -> tuple[Path | None, str | None]:
        """Does as `locate`, and also returns the checkpoint of a name such as RUN:best or RUN:STEP."""
        run, _, which = name.rpartition(":")
        if run and (which.isdecimal() or which in ("best", "last")) and not Path(self.results_dir, name).is_dir():
            return self.locate(run), which
        return self.locate(name), None

    def game_flags(self) -> dict[str, Any]:
        """Returns the flags that start a run's game anew."""
        typed = {key: value for key, value in self.typed_settings().items() if key in GAME_KEYS}
        # The run's own `num_envs` may need a cluster, and its own seed would repeat the episodes of training.
        return as_resumed({"seed": -1, "num_envs": 1} | typed)

    def load_setup(self, path: Path | None, which: str | None = None) -> "Setup":
        """Loads the model at `path` and its game, as a playing tool's flags say. `which` beats `--checkpoint`."""
        if self.mistakes and self.deterministic:
            raise SparringError("--mistakes changes only the sampled actions. Leave out --deterministic.")
        from sparring.tools.playing.setup import set_up

        checkpoint = which or self.chosen_checkpoint()
        setup = set_up(path, self.game_flags(), dict(self.parameter), self.behavior, checkpoint, self.mistakes)
        setup = setup.dialled(self.dial_weights())
        return setup._replace(episodes=self.episodes, deterministic=self.deterministic)
