"""Takes a build to the nodes that lack it."""

import hashlib
import os
import shutil
import sys
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from sparring_envs import UnityEnvironmentException
from sparring_envs.launch import PRACTICE_PREFIX, SYSTEMS, find_build, system_of
from sparring_envs.standard.make import is_standard

# What Unity writes beside the executable. The folder may hold anything else, up to a whole home.
_BESIDE = ("*.so", "*.so.*", "*.dll", "MonoBleedingEdge", "D3D12", "UnityCrashHandler*")
_CHUNK_BYTES = 32 * 2**20
_SECONDS_KEPT = 30 * 24 * 3600


class Build(NamedTuple):
    """A Unity build, described so that a node can find its own copy."""

    executable: str
    """Its path on the trainer's machine."""
    inside: str
    """Its path among the build's files."""
    fingerprint: str
    system: str | None
    """None for a script."""


class Piece(NamedTuple):
    """One chunk of one of a build's files, on its way to a node."""

    name: str
    mode: int
    content: Any
    """Up to `_CHUNK_BYTES`, in Ray's object store."""


def describe_build(env_path: str) -> Build | None:
    """Describes the build at `env_path`, or returns None if it names no build that this machine has.

    It may be for any system, since only the nodes run it.
    """
    if env_path.startswith(PRACTICE_PREFIX) or is_standard(env_path):
        return None
    for platform in dict.fromkeys((sys.platform, *SYSTEMS)):
        with suppress(UnityEnvironmentException):
            executable = Path(find_build(env_path, platform, must_run=False)[0])
            inside = executable.relative_to(_root(executable)).as_posix()
            return Build(str(executable), inside, _fingerprint(executable), system_of(executable))
    return None


def find_copy(build: Build) -> str | None:
    """Returns this node's copy of the very same build, at the same path or cached from an earlier transfer."""
    executable = Path(build.executable)
    if os.access(executable, os.X_OK) and _fingerprint(executable) == build.fingerprint:
        return build.executable
    cached = _cache() / build.fingerprint
    if (cached / build.inside).is_file():
        os.utime(cached)
        return str(cached / build.inside)
    return None


def pack(build: Build, put: Callable[[bytes], Any]) -> list[Piece]:
    """Cuts a build's files into pieces, and stores each with `put`."""
    executable = Path(build.executable)
    pieces: list[Piece] = []
    for name, path in _files(executable):
        mode = path.stat().st_mode & 0o777
        if path == executable:
            # Windows keeps no execute permission, so a Linux build that lies there has none.
            mode |= 0o700
        pieces += [Piece(name, mode, put(chunk)) for chunk in _chunks(path)]
    return pieces


def unpack(build: Build, pieces: Iterable[Piece], get: Callable[[Any], bytes]) -> str:
    """Writes a build's pieces to this node's cache, and returns the executable's path.

    The folder appears whole or not at all, so several workers may do this at once.
    """
    _cache().mkdir(parents=True, exist_ok=True)
    for old in _cache().iterdir():
        with suppress(OSError):
            if time.time() - old.stat().st_mtime > _SECONDS_KEPT:
                shutil.rmtree(old)
    with tempfile.TemporaryDirectory(dir=_cache()) as scratch:
        for name, mode, content in pieces:
            path = Path(scratch, "build", name)
            path.parent.mkdir(parents=True, exist_ok=True)
            with path.open("ab") as file:
                file.write(get(content))
            path.chmod(mode | 0o600)
        with suppress(OSError):
            Path(scratch, "build").rename(_cache() / build.fingerprint)
    return str(_cache() / build.fingerprint / build.inside)


def _cache() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "sparring", "builds")


def _root(executable: Path) -> Path:
    return executable.parents[3] if executable.match("*.app/Contents/MacOS/*") else executable.parent


def _files(executable: Path) -> list[tuple[str, Path]]:
    root = _root(executable)
    if root != executable.parent:
        tops = [executable.parents[2]]
    else:
        tops = [executable, root / f"{executable.stem}_Data", *(each for name in _BESIDE for each in root.glob(name))]
    paths = {path for top in tops for path in (top, *top.rglob("*")) if path.is_file()}
    # Unity's own ML-Agents package writes its timers there on every run.
    return sorted((path.relative_to(root).as_posix(), path) for path in paths if path.parent.name != "Timers")


def _chunks(path: Path) -> Iterator[bytes]:
    """Yields a file in chunks. An empty file gives one empty chunk, so that it is copied too."""
    with path.open("rb") as file:
        yield file.read(_CHUNK_BYTES)
        yield from iter(lambda: file.read(_CHUNK_BYTES), b"")


def _fingerprint(executable: Path) -> str:
    digest = hashlib.sha256()
    for name, path in _files(executable):
        digest.update(f"{name!a} {path.stat().st_size}\n".encode())
        for chunk in _chunks(path):
            digest.update(chunk)
    return digest.hexdigest()[:24]
