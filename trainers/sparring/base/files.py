"""Writing files so that a kill or a full disk never leaves half of one, and naming them safely."""

import contextlib
import hashlib
import itertools
import os
import re
import time
from collections.abc import Callable
from pathlib import Path
from typing import BinaryIO

from sparring.base.errors import SparringError

PARTIAL = ".partial"
_RENAME_DELAYS = (0.05, 0.1, 0.2, 0.4, 0.8, 1.6)
_UNSAFE = re.compile(r'[\x00-\x1f\x7f-\x9f<>:"/\\|?*%]|^[. ]|[. ]$')
_DEVICES = r"(con|conin\$|conout\$|prn|aux|nul|com[\d¹²³]|lpt[\d¹²³]) *"
_RESERVED = re.compile(rf"({_DEVICES}|run_logs|configuration)(\..*)?", re.IGNORECASE)
NOT_ON_WINDOWS = re.compile(rf'[<>:"|?*]|[^.][. ]+$|^{_DEVICES}(\.|$)', re.IGNORECASE)
"""Finds what Windows does not allow in the name of a file or folder."""


def write_atomically(path: Path, content: bytes | Callable[[BinaryIO], None], keep_old_as: Path | None = None) -> None:
    """Writes a file so that it appears whole or not at all. The file that it replaces can be kept as `keep_old_as`."""
    partial = path.with_name(path.name + PARTIAL)
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with partial.open("wb") as file:
            if isinstance(content, bytes):
                file.write(content)
            else:
                content(file)
            file.flush()
            os.fsync(file.fileno())
        if keep_old_as and path.exists():
            rename(path, keep_old_as)
        rename(partial, path)
    except BaseException as error:
        with contextlib.suppress(OSError):
            partial.unlink()
        if isinstance(error, OSError):
            raise OSError(error.errno, error.strerror, str(path)) from error
        raise


def rename(source: Path, target: Path) -> None:
    """Renames a file or folder, with retries.

    On Windows it fails while Unity, a virus scanner or a sync client holds either file.
    """
    for delay in _RENAME_DELAYS:
        try:
            return os.replace(source, target)
        except PermissionError:
            time.sleep(delay)
    os.replace(source, target)


def unused_name(path: Path, suffix: str) -> Path:
    """Returns `path` with `.suffix-1`, or with the first higher number that is free."""
    candidates = (path.with_name(f"{path.name}.{suffix}-{number}") for number in itertools.count(1))
    return next(each for each in candidates if not each.exists())


def safe_name(behavior: str) -> str:
    """Returns a behavior's file name for any system.

    Ordinary names stay as they are, and no two names give the same one.
    """
    name = _UNSAFE.sub(lambda match: f"%{ord(match[0]):02X}", behavior) or "%"
    if _RESERVED.fullmatch(name):
        name = f"%{ord(name[0]):02X}{name[1:]}"
    if len(name.encode()) > 150:
        name = f"{name[:30]}%{hashlib.sha256(behavior.encode()).hexdigest()[:16]}"
    return name


def write_for_user(path: Path, content: bytes) -> None:
    """Writes a file that a command was asked for, and turns a failure into a `SparringError`."""
    try:
        write_atomically(path, content)
    except (OSError, ValueError) as error:
        raise SparringError(
            f"Cannot write {path}: {getattr(error, 'strerror', error)}. Choose another place."
        ) from None


def require_within(path: Path, size: int, most_gib: int, kind: str) -> None:
    """Refuses a file whose `size` in bytes is far beyond any real one of its `kind`, before it fills the memory."""
    if size > most_gib * 2**30:
        raise SparringError(
            f"{path} holds {size / 2**30:.1f} GiB, but a {kind} may hold at most {most_gib} GiB. Check that it is "
            "the right file."
        )
