"""One run of an experiment, as a process on this machine."""

import json
import logging
import os
import tempfile
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple, Protocol

from sparring.base.stored_run import STOP
from sparring.settings.run import RunSettings
from sparring.settings.structure import to_plain
from sparring.stats.live import BehaviorStatus
from sparring.tools.experiments import worker
from sparring_envs.system import JOBS_AT_ONCE, ChildProcess, python_module


class JobReport(NamedTuple):
    """What a job has done since it was last asked."""

    records: list[logging.LogRecord]
    behaviors: list[BehaviorStatus]
    """Each behavior's progress. Empty if there is no new report of it."""
    exit_code: int | None
    output: str = ""
    """Once it has ended: what it printed beside its records, such as the traceback of a crash."""


class Job(Protocol):
    """A run that is training, here or on a cluster. It resumes its folder if that has a checkpoint."""

    def poll(self, stop: bool) -> JobReport:
        """Returns what has happened since the last poll. With `stop`, it asks the run to save and end."""

    def close(self) -> None:
        """Kills the run and its games, if they are still there."""


class LocalJob:
    """A `Job` in a child process. Ctrl-C does not reach it, and it dies with this one.

    It divides the machine's memory among the jobs that run `at_once`.
    """

    def __init__(self, settings: RunSettings, at_once: int) -> None:
        self._folder = settings.checkpoint_settings.folder
        self._scratch = tempfile.TemporaryDirectory(ignore_cleanup_errors=True)
        self._shared = Path(self._scratch.name)
        (self._shared / worker.SETTINGS).write_text(json.dumps(to_plain(settings)))
        self._records = (self._shared / worker.RECORDS).open("w+b")
        command = [*python_module(worker.__name__), str(self._shared)]
        with (self._shared / "output").open("wb") as output:
            variables = {"PYTHONIOENCODING": "utf-8", JOBS_AT_ONCE: str(at_once)}
            self._process = ChildProcess(command, os.environ | variables, output)
        self._unfinished = b""

    def poll(self, stop: bool) -> JobReport:
        exit_code = self._process.poll()
        if stop and exit_code is None:
            with suppress(OSError):  # Asked at each poll, since a trainer that is just starting clears old requests.
                (self._folder / STOP).touch()
        *lines, self._unfinished = (self._unfinished + self._records.read()).split(b"\n")
        behaviors = []
        with suppress(OSError, ValueError):
            behaviors = [BehaviorStatus(*each) for each in json.loads((self._shared / worker.PROGRESS).read_bytes())]
        output = "" if exit_code is None else (self._shared / "output").read_text("utf-8", errors="replace")
        return JobReport([logging.makeLogRecord(json.loads(line)) for line in lines], behaviors, exit_code, output)

    def close(self) -> None:
        self._process.kill()
        self._records.close()
        self._scratch.cleanup()
        with suppress(OSError):
            (self._folder / STOP).unlink(missing_ok=True)
