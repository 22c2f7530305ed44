"""One run of an experiment, as a process on this machine."""

import json
import os
import sys
import tempfile
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple, Protocol

from sparring.base.stored_run import STOP
from sparring.settings.run import RunSettings
from sparring.settings.structure import to_plain
from sparring.stats.live import BehaviorStatus
from sparring_envs.system import ChildProcess


class JobReport(NamedTuple):
    """What a job has done since it was last asked."""

    lines: list[str]
    """Those that it has logged."""
    behaviors: list[BehaviorStatus]
    """Empty if there is no news."""
    exit_code: int | None


class Job(Protocol):
    """A run that is training, here or on a cluster. It resumes its folder if that has a checkpoint."""

    def poll(self, stop: bool) -> JobReport:
        """Returns the news. With `stop`, it asks the run to save and end."""

    def close(self) -> None:
        """Kills the run and its games, if they are still there."""


class LocalJob:
    """A `Job` in a child process. Ctrl-C does not reach it, and it dies with this one."""

    def __init__(self, settings: RunSettings) -> None:
        self._folder = settings.checkpoint_settings.folder
        self._scratch = tempfile.TemporaryDirectory(ignore_cleanup_errors=True)
        job, self._progress, log = (Path(self._scratch.name, name) for name in ("job.json", "progress.json", "log"))
        job.write_text(json.dumps(to_plain(settings)))
        command = [sys.executable, "-m", "sparring.tools.experiments.worker", str(job), str(self._progress)]
        with log.open("wb") as output:
            self._process = ChildProcess(command, os.environ | {"PYTHONIOENCODING": "utf-8"}, output)
        self._log = log.open("rb")
        self._unfinished = b""

    def poll(self, stop: bool) -> JobReport:
        exit_code = self._process.poll()
        if stop and exit_code is None:
            with suppress(OSError):  # Asked at each poll, since a trainer that is just starting clears old requests.
                (self._folder / STOP).touch()
        *lines, self._unfinished = (self._unfinished + self._log.read()).split(b"\n")
        behaviors = []
        with suppress(OSError, ValueError):
            behaviors = [BehaviorStatus(*each) for each in json.loads(self._progress.read_bytes())]
        return JobReport([line.decode(errors="replace").rstrip() for line in lines], behaviors, exit_code)

    def close(self) -> None:
        self._process.kill()
        self._log.close()
        self._scratch.cleanup()
        with suppress(OSError):
            (self._folder / STOP).unlink(missing_ok=True)
