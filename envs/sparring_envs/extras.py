"""Imports what only some users need: optional packages, and classes of their own."""

import importlib
import os
import sys
from types import ModuleType

from sparring_envs.exceptions import UnityEnvironmentException


def import_extra(module: str, extra: str) -> ModuleType:
    """Imports an optional dependency, or raises an error that says how to install it.

    `extra` is the name in pyproject.toml that brings `module`.
    """
    package = module.partition(".")[0]
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        if (error.name or "").partition(".")[0] != package:
            raise
        raise UnityEnvironmentException(
            f"This needs {package}, from the extra sparring[{extra}], which is not installed. In Sparring's folder, "
            f'run: pip install ".[{extra}]"'
        ) from None


def import_own(module: str) -> ModuleType:
    """Imports a user's module. Looks in the working folder too, which an installed command does not do by itself."""
    folder = os.getcwd()
    sys.path.insert(0, folder)
    try:
        importlib.invalidate_caches()
        return importlib.import_module(module)
    finally:
        sys.path.remove(folder)
