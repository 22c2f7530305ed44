"""Finds users' own code: classes that the YAML names as `module:Class`, and installed plug-ins."""

from importlib.metadata import entry_points
from typing import Any

from sparring.base.errors import SparringError
from sparring_envs.extras import import_own

TRAINER_TYPES = "sparring.trainer_type"
UNTRUSTED = "untrusted "
"""A prefix of the class names in runs that `pull` of Sparring 0.4 stored. It is ignored."""


def import_class(path: str, base: type, key: str) -> Any:
    """Imports the subclass of `base` that `path` names as `module:Class`. `key` is the setting that names it."""
    module, _, name = path.removeprefix(UNTRUSTED).partition(":")
    try:
        cls = getattr(import_own(module), name)
    except Exception as error:
        raise SparringError(
            f"{key}: cannot import {path!r}: {type(error).__name__}: {error}. Write it as module:Class, with "
            f"{module}.py in the working folder or installed."
        ) from error
    if not (isinstance(cls, type) and issubclass(cls, base)):
        raise SparringError(f"{key}: {path!r} must be a subclass of {base.__name__}.")
    return cls


def plug_in_names() -> list[str]:
    """Returns each `trainer_type` that an installed package offers."""
    return sorted(each.name.lower() for each in entry_points(group=TRAINER_TYPES))


def plug_in_trainer(name: str) -> Any:
    """Returns the class that an installed package offers under this `trainer_type`, or None."""
    for entry in entry_points(group=TRAINER_TYPES):
        if entry.name.lower() == name:
            try:
                return entry.load()
            except Exception as error:
                raise SparringError(
                    f"The plug-in for trainer_type {name!r} ({entry.value}) cannot be loaded: "
                    f"{type(error).__name__}: {error}. Repair it, or install it again."
                ) from error
    return None
