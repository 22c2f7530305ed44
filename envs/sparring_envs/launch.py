"""Finding a build and starting it."""

import os
import sys
import tempfile
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import IO, Any

import attrs

from sparring_envs.exceptions import UnityEnvironmentException
from sparring_envs.system import ChildProcess, python_module

PRACTICE_PREFIX = "practice:"
_SUFFIXES = (".app", ".exe", ".x86_64", ".x86")
SYSTEMS: dict[Any, str] = {"win32": "Windows", "darwin": "macOS", "linux": "Linux"}
_SIGNATURES = {"win32": (b"MZ",), "darwin": (b"\xcf\xfa\xed\xfe", b"\xca\xfe\xba\xbe"), "linux": (b"\x7fELF",)}


def find_build(file_name: str, platform: str = sys.platform, must_run: bool = True) -> list[str]:
    """Returns the command that starts a build, given with or without its suffix, or a practice game."""
    if file_name.startswith(PRACTICE_PREFIX):
        from sparring_envs.practice.catalog import require_game

        game = require_game(file_name.removeprefix(PRACTICE_PREFIX))
        return [*python_module("sparring_envs.practice"), "--game", game]
    path = Path(os.path.abspath(os.path.expanduser(file_name.strip())))
    stem = path
    while stem.suffix.lower() in _SUFFIXES:
        stem = stem.with_suffix("")
    candidates = _candidates(stem, platform)
    if path.is_file():
        candidates.insert(0, path)
    for candidate in candidates:
        if candidate.is_file():
            if must_run:
                _require_program(candidate, platform)
            return [str(candidate)]
    raise UnityEnvironmentException(
        f"There is no build at {file_name!r}. Tried: {', '.join(map(str, candidates))}. "
        "Give the path of a build made for this system."
    )


def system_of(program: Path) -> str | None:
    """Returns the system that a program is built for, as `sys.platform` names it. A script has none."""
    with suppress(OSError), program.open("rb") as file:
        start = file.read(4)
        return next((name for name, signs in _SIGNATURES.items() if start.startswith(signs)), None)
    return None


def _require_program(path: Path, platform: str) -> None:
    """Refuses a file that this system cannot start, and says what it is."""
    system = system_of(path)
    if platform == "win32" and system in (None, platform) and path.suffix.lower() in (".exe", ".bat", ".cmd", ".com"):
        return
    if platform != "win32" and os.access(path, os.X_OK):
        return  # Even another system's program may run, through an emulator.
    if platform != "win32" and (system == platform or path.suffix in (".x86_64", ".x86", ".sh", "")):
        raise UnityEnvironmentException(f"The build {path} is not executable. Run: chmod +x '{path}'")
    what = f"a build for {SYSTEMS[system]}" if system not in (None, platform) else "not a program"
    wanted = {"win32": "its .exe", "darwin": "its .app"}.get(platform, "its .x86_64 file")
    raise UnityEnvironmentException(f"{path} is {what}. Build the game for this system, and give {wanted}.")


def _candidates(stem: Path, platform: str) -> list[Path]:
    if platform == "win32":
        inside = [exe for exe in sorted(stem.glob("*.exe")) if not exe.name.startswith("UnityCrashHandler")]
        return [Path(f"{stem}.exe"), *inside]
    if platform == "darwin":
        folder = Path(f"{stem}.app", "Contents", "MacOS")
        return [folder / stem.name, *sorted(folder.glob("[!.]*"))]
    return [Path(f"{stem}.x86_64"), Path(f"{stem}.x86"), stem, *sorted(stem.glob("*.x86_64"))]


@attrs.frozen
class Launch:
    """Describes how to start one copy of a game."""

    command: Sequence[str]
    no_graphics: bool = False
    log_file: Path | None = None
    additional_args: Sequence[str] = ()
    show_output: bool = False

    def arguments(self, port: int) -> list[str]:
        arguments = ["-nographics", "-batchmode"] if self.no_graphics else []
        arguments += ["--mlagents-port", str(port)]
        if self.log_file and "-logfile" not in map(str.lower, self.additional_args):
            arguments += ["-logFile", os.path.abspath(self.log_file)]
        return [*arguments, *self.additional_args]


class Player:
    """Starts a build as a child process, and keeps track of its log and console output."""

    def __init__(self, launch: Launch, port: int) -> None:
        arguments = launch.arguments(port)
        lowered = [argument.lower() for argument in arguments[:-1]]
        self._log_file = Path(arguments[lowered.index("-logfile") + 1]) if "-logfile" in lowered else None
        # A build that cannot start, for lack of a library say, tells only its console.
        self._console = None if launch.show_output else tempfile.TemporaryFile()  # noqa: SIM115
        env = dict(os.environ)
        # Unity's gRPC would send even "localhost" to a configured proxy.
        env["no_proxy"] = ",".join(filter(None, [env.get("no_proxy"), "localhost", "127.0.0.1"]))
        try:
            self.process = ChildProcess([*launch.command, *arguments], env, self._console)
        except OSError as error:
            if self._console:
                self._console.close()
            raise UnityEnvironmentException(
                f"Cannot start {launch.command[0]}: {error.strerror}. Is it a build for this system?"
            ) from None

    def log_tail(self) -> str:
        """Returns the last ten lines of the player's log and console, to add to an error message."""
        text = b""
        if self._log_file and self._log_file.is_file():
            with self._log_file.open("rb") as log:
                text += _read_end(log)
        if self._console and not self._console.closed:
            text += _read_end(self._console)
        tail = text.decode(errors="replace").strip().splitlines()[-10:]
        return "".join(f"\n  | {line}" for line in tail)

    def kill(self) -> None:
        self.process.kill()
        if self._console:
            self._console.close()


def _read_end(file: IO[bytes]) -> bytes:
    size = file.seek(0, os.SEEK_END)
    file.seek(max(0, size - 4096))
    return file.read()
