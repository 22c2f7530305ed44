"""`learn`: trains a Unity game. It takes the YAML and flags of `mlagents-learn`."""

import argparse
import gc
import logging
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import attrs

from sparring import __version__
from sparring.cli.terminal import reporting, set_debug
from sparring.errors import SparringError, did_you_mean
from sparring.settings.block import Block, Place
from sparring.settings.load import COMMAND_LINE, load_settings, to_yaml
from sparring.settings.run import FLAG_SECTIONS, RunSettings
from sparring.text import printable
from sparring.training.checks import check_files
from sparring_envs.system import keep_freed_memory

logger = logging.getLogger(__name__)

_HIDDEN = ("load_model", "train_model")
_ADDED = (
    "editor_port",
    "bind_address",
    "raw_image_order",
    "checkpoint_minutes",
    "export_engine",
    "precision",
    "cuda_graphs",
)
"""Flags that ML-Agents lacks. Its scripts abbreviate flags, and these must not make those ambiguous."""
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


def flag_of(field: Any) -> str:
    return f"--{field.metadata['flag'] or field.name.replace('_', '-')}"


class _Parser(argparse.ArgumentParser):
    def _get_option_tuples(self, option_string: str) -> list[Any]:
        matches = super()._get_option_tuples(option_string)
        return [match for match in matches if match[0].dest not in _ADDED] or matches

    def error(self, message: str) -> Any:
        hints = [f"\n{flag} was removed from ML-Agents. {fix}" for flag, fix in _REMOVED.items() if flag in message]
        if not hints and (unknown := re.match(r"unrecognized arguments: (--[\w-]+)", message)):
            hints = [did_you_mean(unknown[1], self._option_string_actions).replace(" ", "\n", 1)]
        self.exit(2, f"learn: {printable(message)}{''.join(hints)}\nSee learn --help.\n")


def build_parser() -> argparse.ArgumentParser:
    parser = _Parser("learn", "learn [config.yaml] [flags]", __doc__, argument_default=argparse.SUPPRESS)
    add = parser.add_argument
    add("config", nargs="?", default=None, help="The YAML file. With --resume it defaults to the run's own.")
    add("--deterministic", action="store_true", default=False, help="Always take the most likely action.")
    add("--debug", action="store_true", default=False, help=attrs.fields(RunSettings).debug.metadata["help"])
    add("--version", action="version", version=f"Sparring {__version__}")
    add("--torch", "--tensorflow", action="store_true", dest="framework", help=argparse.SUPPRESS)
    for section, kind in FLAG_SECTIONS.items():
        group = parser.add_argument_group(f"{section} (a flag beats the YAML)")
        for field in attrs.fields(kind):  # type: ignore[arg-type]
            options: dict[str, Any] = {"action": "store_true"} if field.type is bool else {"metavar": "X"}
            if field.name == "env_args":
                options["nargs"] = argparse.REMAINDER
            default = "" if field.default is None or field.type is bool else f" Default: {field.default}."
            text = argparse.SUPPRESS if field.name in _HIDDEN else field.metadata["help"] + default
            group.add_argument(flag_of(field), dest=field.name, help=text, **options)
    return parser


def read_settings(arguments: argparse.Namespace) -> RunSettings:
    typed, flags = vars(arguments), Block(COMMAND_LINE)
    for section, kind in FLAG_SECTIONS.items():
        block = Block(COMMAND_LINE)
        for field in attrs.fields(kind):  # type: ignore[arg-type]
            if field.name in typed:
                block.put(field.name, typed[field.name], Place(flag_of(field)))
        if block:
            flags.put(section, block)
    if arguments.debug:
        flags.put("debug", True)
    if "framework" in typed:
        logger.warning("--torch and --tensorflow have no effect.")
    path = Path(arguments.config).expanduser() if arguments.config else None
    if path is None and typed.keys() & {"resume", "load_model", "inference"} and "initialize_from" not in typed:
        path = _saved_configuration(flags["checkpoint_settings"])
        if "editor_port" in typed and "env_path" not in typed:
            flags["env_settings"].put("env_path", None)
            flags["env_settings"].put("num_envs", 1)
    elif path is None:
        logger.warning("No configuration was given, so every behavior uses the default PPO settings.")
    return load_settings(path, flags, arguments.deterministic)


def _saved_configuration(start: Block) -> Path | None:
    """The run's own settings, except those that said how its last launch was to start."""
    for key, value in (("force", False), ("initialize_from", None), ("load_model", False), ("train_model", False)):
        start.put(key, start.get(key, value))
    start.put("resume", True)
    start.put("run_id", start.get("run_id", "ppo"))
    start.put("results_dir", start.get("results_dir", "results"))
    folder = Path(start["results_dir"], start["run_id"]).expanduser()
    if not folder.is_dir():
        return None
    if not (folder / "configuration.yaml").is_file():
        raise SparringError(f"{folder} has no configuration.yaml. Give the YAML file that the run was started with.")
    logger.info("Using the run's own settings, from %s.", folder / "configuration.yaml")
    return folder / "configuration.yaml"


def main(argv: Sequence[str] | None = None) -> None:
    arguments = build_parser().parse_args(argv)
    with reporting(arguments.debug):
        settings = read_settings(arguments)
        set_debug(settings.debug)
        logger.debug("The settings are:\n%s", to_yaml(settings))
        check_files(settings)
        # Last, because torch takes seconds to import, a quarter of them in looking for garbage that is not there.
        gc.disable()
        import torch

        from sparring.training.loop import train

        gc.enable()
        logger.info("Sparring %s, with torch %s.", __version__, torch.__version__)
        keep_freed_memory()
        train(settings)
