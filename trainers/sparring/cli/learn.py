"""`learn`: trains a Unity game. It takes the YAML and flags of `mlagents-learn`."""

import argparse
import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import attrs

from sparring.cli.arguments import Parser, add_setting_flags
from sparring.cli.reporting import reporting
from sparring.settings.flags import FLAGS, settings_with_flags
from sparring.settings.run import RunSettings
from sparring.terminal import set_debug
from sparring.training.start import start
from sparring_envs import __version__

logger = logging.getLogger(__name__)

_ADDED = (
    {
        "editor_port",
        "bind_address",
        "raw_image_order",
        "checkpoint_minutes",
        "export_engine",
        "precision",
        "cuda_graphs",
    },
    {"side_channels", "ray_address", "cpus_per_game", "gpus_per_game", "games_per_actor"},
    {"auto", "allow_sleep"},
)
"""Flags that ML-Agents lacks, oldest first. Scripts abbreviate flags, and a newer one must not make that ambiguous."""
_REMOVED = {
    "--save-freq": "Use checkpoint_interval in the YAML.",
    "--keep-checkpoints": "Use keep_checkpoints in the YAML.",
    "--curriculum": "Put its content in the YAML, under `curriculum:` or `environment_parameters:`.",
    "--sampler": "Put its content in the YAML, under `parameter_randomization:` or `environment_parameters:`.",
    "--cpu": "Use --torch-device cpu.",
    "--slow": "Use --time-scale 1.",
    "--lesson": "A resumed run goes on at its saved lesson.",
    "--num-runs": "Run the command once for each run.",
    "--multi-gpu": "Choose one card with --torch-device.",
}


class _Parser(Parser):
    """The parser of `learn`. It keeps ML-Agents' abbreviations working, and explains the flags that were removed."""

    def _get_option_tuples(self, option_string: str) -> list[Any]:
        matches = super()._get_option_tuples(option_string)
        for newest in reversed(_ADDED):
            matches = [match for match in matches if match[0].dest not in newest] or matches
        return matches

    def hint(self, message: str) -> str:
        hints = [f"\n{flag} was removed from ML-Agents. {fix}" for flag, fix in _REMOVED.items() if flag in message]
        return "".join(hints) or super().hint(message)


def build_parser() -> argparse.ArgumentParser:
    parser = _Parser("learn", "learn [config.yaml] [flags]", __doc__, argument_default=argparse.SUPPRESS)
    add = parser.add_argument
    add("config", nargs="?", default=None, help="The YAML file. With --resume it defaults to the run's own.")
    add("--auto", action="store_true", default=False, help="Choose the trainer and its settings. It needs no YAML.")
    add("--deterministic", action="store_true", default=False, help="Always take the most likely action.")
    add("--debug", action="store_true", default=False, help=attrs.fields(RunSettings).debug.metadata["help"])
    add("--version", action="version", version=f"Sparring {__version__}")
    add("--torch", "--tensorflow", action="store_true", dest="framework", help=argparse.SUPPRESS)
    add_setting_flags(parser, FLAGS, "a flag beats the YAML")
    return parser


def read_settings(arguments: argparse.Namespace) -> RunSettings:
    """Loads the settings that the parsed command line gives: its YAML file, with its flags laid over it."""
    typed = dict(vars(arguments))
    if typed.pop("framework", False):
        logger.warning("--torch and --tensorflow have no effect.")
    config = typed.pop("config")
    return settings_with_flags(Path(config).expanduser() if config else None, typed)


def main(argv: Sequence[str] | None = None) -> None:
    arguments = build_parser().parse_args(argv)
    with reporting(arguments.debug):
        settings = read_settings(arguments)
        set_debug(settings.debug)
        start(settings)
