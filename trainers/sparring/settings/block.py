"""Settings as they were written: plain data that remembers where each key stands."""

import logging
from collections.abc import Mapping
from types import SimpleNamespace
from typing import Any, NamedTuple

from sparring.base.errors import SparringError

logger = logging.getLogger(__name__)

_MAX_SHOWN = 30


class Location(NamedTuple):
    """Where a setting was written: its file or flag, its line and its dotted key."""

    source: str
    line: int = 0
    key: str = ""

    def inside(self, key: str, line: int = 0) -> "Location":
        """Returns the location of a key that is nested in this one."""
        return Location(self.source, line or self.line, f"{self.key}.{key}" if self.key else key)

    def __str__(self) -> str:
        where = f"{self.source}, line {self.line}" if self.line else self.source
        return f"{where}: {self.key}" if self.key else where


class Block(dict[str, Any]):
    """A YAML mapping that remembers the location of each key."""

    complete = False
    """For a block of behaviors: they take nothing from `default_settings`."""

    def __init__(self, location: Location) -> None:
        self.location = location
        self._locations: dict[str, Location] = {}

    def put(self, key: str, value: Any, location: Location | None = None) -> None:
        self[key] = value
        self._locations[key] = location or self.location.inside(key)

    def location_of(self, key: str) -> Location:
        return self._locations.get(key) or self.location.inside(key)

    def without(self, *keys: str) -> "Block":
        """Returns a shallow copy that lacks `keys`. With no keys, it is a plain copy."""
        block = Block(self.location)
        for key, value in self.items():
            if key not in keys:
                block.put(key, value, self.location_of(key))
        return block

    def only(self, *keys: str) -> "Block":
        return self.without(*self.keys() - keys)

    def renamed(self, names: Mapping[str, str]) -> "Block":
        block = Block(self.location)
        for key, value in self.items():
            block.put(names.get(key, key), value, self.location_of(key))
        return block

    def laid_over(self, base: "Block") -> "Block":
        """Returns this block merged over `base`.

        Mappings merge by key. Anything else, null included, replaces what was there.
        """
        merged = base.without()
        merged.location = self.location
        for key, value in self.items():
            if isinstance(value, Block) and isinstance(base.get(key), Block):
                value = value.laid_over(base[key])
            merged.put(key, value, self.location_of(key))
        return merged


def as_blocks(value: Any, location: Location) -> Any:
    """Returns plain data with each mapping made a block at `location`."""
    if isinstance(value, Mapping) and not isinstance(value, Block):
        block = Block(location)
        for key, item in value.items():
            block.put(str(key), as_blocks(item, location.inside(str(key))))
        return block
    return [as_blocks(item, location) for item in value] if isinstance(value, list | tuple) else value


def plain_block(value: Any) -> Any:
    """Returns blocks and trees of attributes as plain dicts. It is the inverse of `as_blocks`."""
    if isinstance(value, SimpleNamespace):
        return plain_block(vars(value))
    if isinstance(value, dict):
        return {key: plain_block(item) for key, item in value.items()}
    return [plain_block(item) for item in value] if isinstance(value, list) else value


class Diagnostics:
    """Gathers the errors and warnings in the settings, so that one run shows all of them."""

    def __init__(self) -> None:
        self.errors: list[tuple[Location, str]] = []
        self.warnings: list[tuple[Location, str]] = []

    def error(self, location: Location, message: str) -> None:
        self.errors.append((location, message))

    def warn(self, location: Location, message: str) -> None:
        self.warnings.append((location, message))

    def report(self) -> None:
        """Logs the warnings, and raises one `SparringError` for all the errors, if there are any."""
        for line in _lines(self.warnings):
            logger.warning("%s", line)
        lines = _lines(self.errors)
        if len(lines) > 1:
            raise SparringError("\n  ".join(["The settings have several mistakes:", *lines]))
        if lines:
            raise SparringError(lines[0])


def _lines(diagnostics: list[tuple[Location, str]]) -> list[str]:
    lines = [f"{location}: {message}"[:600] for location, message in sorted(set(diagnostics))]
    return lines if len(lines) <= _MAX_SHOWN else [*lines[:_MAX_SHOWN], f"and {len(lines) - _MAX_SHOWN} more."]
