"""`--set KEY=VALUE`: single settings laid over a configuration, before it is checked."""

from collections.abc import Iterable, Mapping
from typing import Any

import attrs

from sparring.base.errors import SparringError, did_you_mean
from sparring.settings.algorithms import HYPERPARAMETERS
from sparring.settings.behavior import BehaviorSettings
from sparring.settings.block import Block, Diagnostics, Location, as_blocks
from sparring.settings.network import NetworkSettings
from sparring.settings.run import FLAG_SECTIONS, RunSettings
from sparring.settings.yaml_file import parse_yaml

SET = "--set"
_BLOCKS: list[tuple[str, Any]] = [("hyperparameters", kind) for kind in HYPERPARAMETERS.values()]
_BLOCKS += [("network_settings", NetworkSettings), *FLAG_SECTIONS.items()]
Overrides = Mapping[str, Any]
"""Values by dotted key. Text is read as it would be in a YAML file."""


def read_overrides(given: Overrides | Iterable[str] | None) -> dict[str, Any]:
    """Returns the overrides that are given as a mapping, or as texts of the form KEY=VALUE."""
    if isinstance(given, Mapping):
        return {str(key): value for key, value in given.items()}
    overrides: dict[str, Any] = {}
    texts = [given] if isinstance(given, str) else given
    for text in texts or ():
        key, equals, value = (part.strip() for part in str(text).partition("="))
        if not (key and equals and value):
            raise SparringError(f"{SET} {text!r} is not KEY=VALUE. Write it without spaces, as in max_steps=50000.")
        diagnostics = Diagnostics()
        parsed = parse_yaml(f"value: {value}", f"{SET} {key}", diagnostics)
        diagnostics.report()
        overrides.pop(key, None)
        overrides[key] = parsed["value"]
    return overrides


def with_overrides(block: Block, overrides: Overrides, source: str, diagnostics: Diagnostics) -> Block:
    """Returns a configuration with the overrides in it. A behavior's key goes into every behavior's block."""
    for key, value in overrides.items():
        location = Location(source, key=key)
        for path in _paths(block, key, location, diagnostics):
            block = _with_value(block, path, as_blocks(value, location), location)
    return block


def refuse_unknown(source: str, diagnostics: Diagnostics) -> None:
    """Makes an error of each unknown key from `source`. Only a file has to be forgiven what ML-Agents ignores."""
    for location, message in list(diagnostics.warnings):
        if location.source.startswith(source) and message.startswith("unknown key"):
            diagnostics.warnings.remove((location, message))
            diagnostics.error(location, message.replace(", which is ignored", ""))


def _paths(block: Block, key: str, location: Location, diagnostics: Diagnostics) -> list[list[str]]:
    """Returns the places in the configuration that a dotted key means, each as a list of keys."""
    first, _, rest = key.partition(".")
    behaviors = block.get("behaviors")
    names = list(behaviors) if isinstance(behaviors, Block) else []
    has_defaults = block.get("default_settings") is not None or not names
    run_keys = attrs.fields_dict(RunSettings)
    if first not in run_keys:
        own = attrs.fields_dict(BehaviorSettings)
        homes = [name for name, kind in _BLOCKS if first in attrs.fields_dict(kind)]
        if first in names:
            homes.insert(0, "behaviors")
        if homes and first not in own:
            diagnostics.error(location, f"this key needs its block. Write {homes[0]}.{key}.")
            return []
        hint = did_you_mean(first, run_keys)
        if hint and hint == did_you_mean(first, [*own, *run_keys]):
            return [key.split(".")]  # It is refused there, with that hint.
        blocks = [["behaviors", name] for name in names]
        if has_defaults:
            blocks.append(["default_settings"])
        return [[*path, *key.split(".")] for path in blocks]
    if first == "behaviors" and rest:
        # A Behavior Name can have dots of its own.
        for name in sorted(names, key=len, reverse=True):
            if f"{rest}.".startswith(f"{name}."):
                return [[first, name, *filter(None, rest.removeprefix(name).split("."))]]
        hint = did_you_mean(rest.partition(".")[0], names)
        if hint or not has_defaults:
            diagnostics.error(location, f"the configuration has no such behavior, only {names}.{hint}")
            return []
    return [key.split(".")]


def _with_value(block: Any, path: list[str], value: Any, location: Location) -> Any:
    if not path:
        return value.laid_over(block) if isinstance(value, Block) and isinstance(block, Block) else value
    changed = block.without() if isinstance(block, Block) else Block(location)
    changed.complete = getattr(block, "complete", False)
    key, *rest = path
    place = changed.location_of(key) if rest and key in changed else location
    changed.put(key, _with_value(changed.get(key), rest, value, location), place)
    return changed
