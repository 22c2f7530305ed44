"""What the commands' parsers share."""

import argparse
import re
from collections.abc import Collection
from typing import Any

from sparring.errors import did_you_mean
from sparring.settings.flags import FLAGS, flag_of
from sparring.text import printable

_HIDDEN = ("load_model", "train_model")
GAME_KEYS = [key for key, (section, _) in FLAGS.items() if section in ("env_settings", "engine_settings")]


class Parser(argparse.ArgumentParser):
    """An argument parser with short errors, which suggest the nearest flag."""

    def error(self, message: str) -> Any:
        self.exit(2, f"{self.prog}: {printable(message)}{self.hint(message)}\nSee {self.prog} --help.\n")

    def hint(self, message: str) -> str:
        """Returns the advice to add to an error message, or an empty string."""
        unknown = re.match(r"unrecognized arguments: (--[\w-]+)", message)
        return did_you_mean(unknown[1], self._option_string_actions).replace(" ", "\n", 1) if unknown else ""


def add_setting_flags(parser: argparse.ArgumentParser, keys: Collection[str], note: str) -> None:
    """Adds a flag for each of these settings.

    A flag that is not typed leaves no trace, so that the YAML's value holds.
    """
    groups: dict[str, Any] = {}
    for key in keys:
        section, field = FLAGS[key]
        if section not in groups:
            groups[section] = parser.add_argument_group(f"{section} ({note})")
        options: dict[str, Any] = {"action": "store_true"} if field.type is bool else {"metavar": "X"}
        if key == "env_args":
            options["nargs"] = argparse.REMAINDER
        default = "" if field.default is None or field.type is bool else f" Default: {field.default}."
        text = argparse.SUPPRESS if key in _HIDDEN else field.metadata["help"] + default
        groups[section].add_argument(flag_of(field), dest=key, help=text, default=argparse.SUPPRESS, **options)


def typed_settings(arguments: argparse.Namespace) -> dict[str, Any]:
    """Returns the settings that were typed as flags, by YAML key."""
    return {key: value for key, value in vars(arguments).items() if key in FLAGS}


def add_results_dir(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--results-dir", default="results", metavar="DIR", help="The folder that holds the runs.")


def positive(text: str) -> int:
    """Parses an argument as a whole number above 0."""
    if not text.isdecimal() or not int(text):
        raise argparse.ArgumentTypeError(f"expected a whole number above 0, but found {text!r}")
    return int(text)
