"""Serves the table of aliases to Python's import system."""

from __future__ import annotations

import pkgutil
from collections.abc import Sequence
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

from sparring_envs.compat.table import MODULES, ROOTS, explain_missing


class AliasModule(ModuleType):
    """Provides the names of one ML-Agents module.

    It imports each name when it is first used, so that no script loads torch or Gym unless it asks.
    """

    def __getattr__(self, name: str) -> Any:
        aliases = MODULES[self.__name__]
        if name == "__all__":
            return [alias for alias in aliases if not alias.startswith("_")]
        if name not in aliases:
            raise AttributeError(explain_missing(f"{self.__name__}.{name}"))
        value = pkgutil.resolve_name(aliases[name])
        setattr(self, name, value)
        return value

    def __dir__(self) -> list[str]:
        return sorted({*super().__dir__(), *MODULES[self.__name__]})


class AliasFinder(MetaPathFinder, Loader):
    """Finds and loads ML-Agents' import paths as alias modules."""

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        if name.partition(".")[0] not in ROOTS:
            return None
        if name not in MODULES:
            # `from module import name` would swallow a ModuleNotFoundError, and the advice with it.
            raise ImportError(explain_missing(name), name=name)
        # All are packages: `from module import name` then asks this finder about a name that is missing.
        return ModuleSpec(name, self, is_package=True)

    def create_module(self, spec: ModuleSpec) -> ModuleType:
        return AliasModule(spec.name)

    def exec_module(self, module: ModuleType) -> None:
        """Does nothing: names are looked up on use."""
