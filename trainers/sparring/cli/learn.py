"""`learn`: trains a Unity game. It takes the YAML and flags of `mlagents-learn`."""

import argparse
import logging
from collections.abc import Sequence
from pathlib import Path

import attrs

from sparring.base.exits import reporting
from sparring.base.stored_run import kind_of
from sparring.base.terminal import set_debug
from sparring.cli.arguments import Parser, positive
from sparring.settings.flags import FLAGS
from sparring.settings.run import RunSettings
from sparring.settings.trust import settings_to_train
from sparring.training.start import start
from sparring_envs import __version__

logger = logging.getLogger(__name__)

_REMOVED = {
    "--save-freq": "Use checkpoint_interval in the YAML.",
    "--keep-checkpoints": "Use keep_checkpoints in the YAML.",
    "--curriculum": "Put its content in the YAML, under `curriculum:` or `environment_parameters:`.",
    "--sampler": "Put its content in the YAML, under `parameter_randomization:` or `environment_parameters:`.",
    "--cpu": "Use --torch-device cpu.",
    "--slow": "Use --time-scale 1.",
    "--lesson": "A resumed run goes on at its saved lesson.",
    "--num-runs": "Use --seeds.",
    "--multi-gpu": "Choose one card with --torch-device.",
}


class _Parser(Parser):
    """The parser of `learn`. It explains the flags that were removed."""

    def hint(self, message: str) -> str:
        hints = [f"\n{flag} was removed from ML-Agents. {fix}" for flag, fix in _REMOVED.items() if flag in message]
        return "".join(hints) or super().hint(message)


def build_parser() -> argparse.ArgumentParser:
    parser = _Parser("learn", "learn [config.yaml] [flags]", __doc__, argument_default=argparse.SUPPRESS)
    add = parser.add_argument
    add("config", nargs="?", default=None, help="The YAML file. With --resume it defaults to the run's own.")
    add("--auto", action="store_true", default=False, help="Choose the trainer and its settings. It needs no YAML.")
    parser.add_set()
    add("--seeds", type=positive, default=None, metavar="N", help="Train N seeds under this run id, several at once.")
    parser.add_jobs()
    add("--resume-if-exists", action="store_true", help="Resume the run if it has begun, and otherwise start it.")
    add("--deterministic", action="store_true", default=False, help="Always take the most likely action.")
    add("--debug", action="store_true", default=False, help=attrs.fields(RunSettings).debug.metadata["help"])
    add("--version", action="version", version=f"Sparring {__version__}")
    add("--torch", "--tensorflow", action="store_true", dest="framework", help=argparse.SUPPRESS)
    parser.add_setting_flags(FLAGS, "a flag beats the YAML")
    return parser


def read_settings(arguments: argparse.Namespace) -> RunSettings:
    """Loads the settings that the parsed command line gives: its YAML file, with its flags laid over it."""
    typed = dict(vars(arguments))
    if typed.pop("framework", False):
        logger.warning("--torch and --tensorflow have no effect.")
    config = typed.pop("config")
    del typed["seeds"], typed["jobs"]
    return settings_to_train(Path(config).expanduser() if config else None, typed)


def main(argv: Sequence[str] | None = None) -> None:
    arguments = build_parser().parse_args(argv)
    with reporting(arguments.debug):
        settings = read_settings(arguments)
        set_debug(settings.debug)
        run = settings.checkpoint_settings
        if arguments.seeds or (run.resume and not run.inference and kind_of(run.folder) == "seeds"):
            from sparring.tools.experiments.seeds import train_seeds

            train_seeds(settings, arguments.seeds, arguments.jobs)
        else:
            if arguments.jobs:
                logger.warning("--jobs has no effect without --seeds. For more copies of the game, use --num-envs.")
            start(settings)
