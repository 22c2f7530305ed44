"""Flags, whether typed after a command or given to a function, laid over a configuration."""

import logging
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import attrs

from sparring.base.errors import SparringError, did_you_mean
from sparring.base.stored_run import CONFIGURATION, has_begun, has_weights, kind_of
from sparring.settings.block import Block, Location, as_blocks
from sparring.settings.load import COMMAND_LINE, load_settings
from sparring.settings.overrides import read_overrides
from sparring.settings.run import FLAG_SECTIONS, RunSettings

logger = logging.getLogger(__name__)

FLAGS = {field.name: (section, field) for section, kind in FLAG_SECTIONS.items() for field in attrs.fields(kind)}
"""The section and field of each setting that is also a flag, by YAML key."""
_NOT_IN_YAML = ("auto", "deterministic", "set", "resume_if_exists")


def flag_of(field: Any) -> str:
    """Returns a setting's command-line flag, such as `--num-envs`."""
    return f"--{field.metadata['flag'] or field.name.replace('_', '-')}"


def settings_with_flags(config: Path | Mapping[str, Any] | None, given: Mapping[str, Any]) -> RunSettings:
    """Loads a configuration with flags laid over it.

    A key of `given` is a YAML key, a flag's name with underscores, one of `_NOT_IN_YAML`, or `debug`.
    """
    typed = _by_key(given)
    auto = typed.pop("auto", False)
    overrides = read_overrides(typed.pop("set", None))
    if typed.pop("deterministic", False):
        overrides["network_settings.deterministic"] = True
    if_exists = typed.pop("resume_if_exists", False)
    if if_exists and config is None and (has_weights(_folder(typed)) or kind_of(_folder(typed)) == "seeds"):
        typed = {key: value for key, value in typed.items() if key not in ("initialize_from", "force")}
        typed["resume"] = True
    resuming = any(typed.get(key) for key in ("resume", "load_model", "inference"))
    if config is None and resuming and "initialize_from" not in typed:
        config = _saved_configuration(typed)
        typed = as_resumed(typed)
        if auto:
            logger.info("A resumed run keeps its own trainer, so --auto chooses nothing anew.")
        auto = False
    elif config is None and not auto:
        logger.warning("No configuration was given, so every behavior uses the default PPO settings. Try --auto.")
    settings = load_settings(config, flag_block(typed), auto, overrides)
    return resumed_if_it_exists(settings) if if_exists else settings


def resumed_if_it_exists(settings: RunSettings) -> RunSettings:
    """Returns settings that resume their run if it has begun, and that otherwise start it as they would."""
    start = settings.checkpoint_settings
    # A run with curves but no weights may have been killed before it saved the weights of `initialize_from`.
    too_early = start.initialize_from and kind_of(start.folder) == "run"
    if has_weights(start.folder) or (has_begun(start.folder) and not too_early):
        start = attrs.evolve(start, resume=True, initialize_from=None, force=False)
    else:
        start = attrs.evolve(start, resume=False, force=True)
    return attrs.evolve(settings, checkpoint_settings=start)


def flag_block(typed: Mapping[str, Any]) -> Block:
    """Returns the typed flags as a block, each under its section of the YAML file."""
    flags = Block(COMMAND_LINE)
    for key, value in typed.items():
        if key in FLAGS:
            section, field = FLAGS[key]
            flags.put(section, flags.get(section) or Block(COMMAND_LINE))
            flags[section].put(key, as_blocks(value, COMMAND_LINE), Location(flag_of(field)))
        elif value:
            flags.put(key, value)
    return flags


def _by_key(given: Mapping[str, Any]) -> dict[str, Any]:
    keys = {name: name for name in (*FLAGS, *_NOT_IN_YAML, "debug")}
    keys |= {flag_of(field)[2:].replace("-", "_"): key for key, (_, field) in FLAGS.items()}
    for name in given:
        if name not in keys:
            hint = did_you_mean(name, keys) or " A behavior's settings belong in the configuration, or in `set`."
            raise SparringError(f"There is no option {name!r}.{hint}")
    return {keys[name]: value for name, value in given.items()}


def as_resumed(typed: dict[str, Any]) -> dict[str, Any]:
    """Returns the flags with which to resume a run from its saved configuration.

    The run's own settings hold, except those that said how and where its last launch was to start.
    """
    start = {"force": False, "initialize_from": None, "load_model": False, "train_model": False, "ray_address": None}
    if "editor_port" in typed and "env_path" not in typed:
        start |= {"env_path": None}
        typed = typed | {"num_envs": 1}
    return start | {"run_id": "ppo", "results_dir": "results"} | typed | {"resume": True}


def _folder(typed: Mapping[str, Any]) -> Path:
    return Path(str(typed.get("results_dir", "results")), str(typed.get("run_id", "ppo"))).expanduser()


def _saved_configuration(typed: Mapping[str, Any]) -> Path | None:
    folder = _folder(typed)
    if not folder.is_dir():
        return None
    if not (folder / CONFIGURATION).is_file():
        raise SparringError(f"{folder} has no configuration.yaml. Give the YAML file that the run was started with.")
    logger.info("Using the run's own settings, from %s.", folder / CONFIGURATION)
    return folder / CONFIGURATION
