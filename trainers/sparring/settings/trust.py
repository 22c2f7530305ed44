"""The programs, modules and addresses that this user has named, which are the only ones that a stored run may use.

A run's files may come from anyone, so the record lies in the user's home folder. It goes by what was named, and not by
the run's folder: a run can be renamed or copied, and another one put in its place gains nothing.
"""

import hashlib
import json
import logging
import os
import re
import shlex
from collections.abc import Iterable, Iterator, Mapping
from importlib.machinery import PathFinder
from pathlib import Path, PureWindowsPath
from typing import Any, NamedTuple

from sparring.base.errors import SparringError
from sparring.base.extensions import UNTRUSTED
from sparring.base.text import printable
from sparring.settings.flags import FLAGS, flag_of, settings_with_flags
from sparring.settings.overrides import Overrides, read_overrides
from sparring.settings.run import EnvSettings, RunSettings
from sparring.settings.structure import to_plain
from sparring_envs.launch import PRACTICE_PREFIX
from sparring_envs.standard.make import is_standard

logger = logging.getLogger(__name__)

_remembered: set[Path] = set()
"""The records of this process, so that a run also trains where the home folder cannot be written."""


class Named(NamedTuple):
    """A setting that makes Sparring start a program, import a module, or reach the network."""

    key: str
    words: tuple[str, ...]

    def __str__(self) -> str:
        label = flag_of(FLAGS[self.key][1]) if self.key in FLAGS else f"{self.key}:"
        return printable(f"{label} {shlex.join(self.words)}")


def named_in(settings: Any) -> list[Named]:
    """Returns all that settings name, at any depth. They may be plain data, as a checkpoint's are."""
    return list(dict.fromkeys(_walk(to_plain(settings))))


def foreign_in(settings: Any, flags: Iterable[str] = (), overrides: Overrides | None = None) -> list[Named]:
    """Returns what stored settings name that the user never has: not before, and not now in `flags` or `overrides`."""
    keys = {"env_path" if flag == "env" else flag for flag in flags}
    typed = named_in([_nested(key, value) for key, value in (overrides or {}).items()])
    return [each for each in named_in(settings) if not (each.key in keys or each in typed or _is_known(each))]


def refuse_foreign(settings: Any, flags: Iterable[str] = (), overrides: Overrides | None = None) -> None:
    """Raises an error that shows what `foreign_in` finds, if it finds anything."""
    if foreign := foreign_in(settings, flags, overrides):
        lines = "".join(f"\n    {each}" for each in foreign)
        instead = "Name your own with the same flags. Once is enough."
        if any(each.key not in FLAGS for each in foreign):
            instead = (
                "A model's .onnx file plays without it. If the run is your own, give its YAML file to `learn` once, "
                "as in `learn YOUR.yaml --run-id NAME --inference`, which changes nothing in the run."
            )
        raise SparringError(
            f"The run asks for what you have not named on this machine, so that is not started or imported:{lines}\n"
            f"{instead}"
        )


def remember(settings: Any) -> None:
    """Records that the user has named all that is in these settings."""
    for each in named_in(settings):
        if _is_known(each):
            continue
        _remembered.add(record := _record_of(each))
        try:
            record.parent.mkdir(parents=True, exist_ok=True)
            record.write_text(f"{each}\n", "utf-8")
        except OSError as error:
            logger.warning(
                "Cannot write in %s: %s. Later commands will ask for %s", record.parent, error.strerror, each
            )


def settings_to_train(config: Path | Mapping[str, Any] | None, flags: Mapping[str, Any]) -> RunSettings:
    """Loads the settings of `learn`. What a `config` names is trusted, but not what a resumed run's file names."""
    settings = settings_with_flags(config, flags)
    if config is None:
        refuse_foreign(settings, flags, read_overrides(flags.get("set")))
    remember(settings)
    return settings


def _walk(plain: Any) -> Iterator[Named]:
    if isinstance(plain, list):
        for each in plain:
            yield from _walk(each)
    elif isinstance(plain, dict):
        for key, value in plain.items():
            if value:
                yield from _named_by(key, value)
                yield from _walk(value)


def _named_by(key: str, value: Any) -> list[Named]:
    """Returns what one key names. A practice game, the default address and a file on this machine are harmless."""
    words = tuple(map(str, value if isinstance(value, list) else [value]))
    if key == "encoders" and isinstance(value, dict):
        return [Named(key, (str(each).removeprefix(UNTRUSTED),)) for each in value.values()]
    if key == "side_channels":
        return [Named(key, (each,)) for each in words]
    is_named = (
        key == "env_args"
        or (key == "env_path" and not words[0].startswith(PRACTICE_PREFIX))
        or (key == "bind_address" and value != EnvSettings().bind_address)
        or (key in ("demo_path", "init_path") and PureWindowsPath(words[0].strip()).drive.startswith("\\\\"))
    )
    return [Named(key, words)] if is_named else []


def _nested(dotted_key: str, value: Any) -> Any:
    for key in reversed(dotted_key.split(".")):
        value = {key: value}
    return value


def _is_known(named: Named) -> bool:
    record = _record_of(named)
    return record in _remembered or os.path.exists(record)


def _record_of(named: Named) -> Path:
    """Returns the file whose existence is the record. With one for each, trainers never write over each other's."""
    folder = Path(os.environ.get("XDG_STATE_HOME") or Path.home() / ".local" / "state", "sparring", "trusted")
    return folder / hashlib.sha256(json.dumps([named.key, _meaning(named)]).encode()).hexdigest()


def _meaning(named: Named) -> tuple[str, ...]:
    """Returns what the words mean here. In a stranger's folder, `Builds/Game` and `my_module` are other files."""
    text = named.words[0]
    if named.key == "env_path" and not is_standard(text):
        return (os.path.normcase(os.path.abspath(os.path.expanduser(text.strip()))),)
    if named.key in ("env_path", "encoders", "side_channels"):
        module = text.partition(":")[2] if named.key == "env_path" else text
        PathFinder.invalidate_caches()
        is_local = PathFinder.find_spec(re.split("[:.]", module)[0], [os.getcwd()])
        return text, os.path.normcase(os.getcwd()) if is_local else ""
    return named.words
