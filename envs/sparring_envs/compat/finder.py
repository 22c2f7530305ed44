"""Serves the table of aliases to Python's import system.

Every module and name that ML-Agents 1.1.0 has can be imported. One that has no alias raises only when it is used.
"""

import importlib
import json
import pkgutil
from collections.abc import Sequence
from functools import cache
from importlib import resources
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec
from types import CodeType, ModuleType
from typing import Any, NoReturn

from sparring_envs.compat.table import MODULES, ROOTS, explain_missing


@cache
def _homes() -> dict[str, dict[str, str]]:
    """Returns, for each of ML-Agents' modules, the module that each of its names comes from.

    A name that is itself a module has `=` before that. `scripts/generate/old_names.py` writes the file.
    """
    recorded = json.loads(resources.files(__package__).joinpath("names.json").read_bytes())
    return {
        module: {name: home for home, names in homes.items() for name in names.split()}
        for module, homes in recorded.items()
    }


def _is_module(name: str) -> bool:
    return name in MODULES or name in _homes()


class _Unsupported(type):
    """The type of a name that has no alias. It can be imported, subclassed and put in an annotation."""

    old_name: str

    def _refuse(cls, *arguments: Any, **options: Any) -> NoReturn:
        raise NotImplementedError(explain_missing(cls.old_name))

    __call__ = __getitem__ = __iter__ = __contains__ = _refuse

    def __getattr__(cls, name: str) -> NoReturn:
        if name.startswith("_"):
            raise AttributeError(name)
        cls._refuse()


class AliasModule(ModuleType):
    """Provides the names of one ML-Agents module.

    It imports each name when it is first used, so that no script loads torch or Gym unless it asks.
    """

    def __getattr__(self, name: str) -> Any:
        if name == "__all__":
            return [alias for alias in MODULES.get(self.__name__, ()) if not alias.startswith("_")]
        value = self._resolve(name)
        setattr(self, name, value)
        return value

    def __dir__(self) -> list[str]:
        return sorted({*super().__dir__(), *MODULES.get(self.__name__, ())})

    def _resolve(self, name: str) -> Any:
        full_name = f"{self.__name__}.{name}"
        if alias := MODULES.get(self.__name__, {}).get(name):
            return pkgutil.resolve_name(alias)
        if name.startswith("__"):
            raise AttributeError(explain_missing(full_name))
        if _is_module(full_name):
            return importlib.import_module(full_name)
        home = _homes().get(self.__name__, {}).get(name)
        if not home:
            raise AttributeError(explain_missing(full_name))
        if home != self.__name__:
            try:
                module = importlib.import_module(home.removeprefix("="))
                return module if home.startswith("=") else getattr(module, name)
            except (ImportError, AttributeError):
                pass  # It came from a package that Sparring does not need.
        bases = (Exception,) if name.endswith(("Error", "Exception")) else ()
        return _Unsupported(name, bases, {"old_name": full_name})


class AliasFinder(MetaPathFinder, Loader):
    """Finds and loads ML-Agents' import paths as alias modules."""

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        if name.partition(".")[0] not in ROOTS:
            return None
        if not _is_module(name):
            # `from module import name` would swallow a ModuleNotFoundError, and the advice with it.
            raise ImportError(explain_missing(name), name=name)
        # `from package import name` asks this finder about a name that is missing. But a package cannot be run.
        return ModuleSpec(name, self, is_package="main" not in MODULES.get(name, ()))

    def get_code(self, name: str) -> CodeType:
        """Returns what `python -m` runs."""
        return compile(f"from {name} import main; main()", name, "exec")

    def create_module(self, spec: ModuleSpec) -> ModuleType:
        return AliasModule(spec.name)

    def exec_module(self, module: ModuleType) -> None:
        """Does nothing: names are looked up on use."""
