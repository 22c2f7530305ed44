"""When a run is saved, and what happens if the disk refuses."""

import logging
import math
import time
from collections.abc import Callable, Iterable
from contextlib import ExitStack
from functools import partial

from sparring.errors import SparringError
from sparring.saving import logs
from sparring.saving.run_folder import RunFolder
from sparring.settings.run import CheckpointSettings
from sparring.stats.timers import Timers
from sparring.training.interrupts import Interrupts
from sparring.training.run import TrainingRun

logger = logging.getLogger(__name__)

RETRY_SECONDS = 30
LAST_SAVE_PATIENCE_SECONDS = 3600


class Saver:
    """Saves every behavior together, so that their checkpoints agree. No file's failure holds up another."""

    def __init__(self, run: TrainingRun, folder: RunFolder, settings: CheckpointSettings, timers: Timers) -> None:
        self._roster, self._folder, self._timers = run, folder, timers
        self._enabled = not settings.inference
        self._interval = 60 * settings.checkpoint_minutes or math.inf
        self._next_at = time.monotonic() + self._interval
        self._failures: list[str] = []
        self._checkpoints_failed = False
        self.save()

    def save_if_due(self) -> None:
        due = any(member.archive.due for member in self._roster.members.values())
        # A run that has finished is about to be saved anyway.
        if time.monotonic() >= self._next_at or (due and not self._checkpoints_failed and not self._roster.finished):
            self.save()

    def save(self, last: bool = False) -> None:
        """A refusal only warns, and is tried again."""
        if not self._enabled:
            return
        run, folder = self._roster, self._folder.path
        archives = [member.archive for member in run.members.values()]
        for name, member in run.members.items():
            member.behavior.finish_update()
            if last:
                member.archive.best.consider_newest(run.league.rating(name))
        run.serial += 1
        failures = _try_each(partial(archive.save_checkpoint, last) for archive in archives)
        self._checkpoints_failed = bool(failures)
        others = [
            write for archive in archives for write in (archive.save_models, archive.save_best, archive.save_replay)
        ]
        # Settings that a resume may yet refuse must not replace the run's own.
        if run.settings_fit:
            others.append(lambda: logs.write_configuration(folder, run.settings))
        if archives:
            others.append(lambda: logs.write_status(folder, run.status()))
            others.append(lambda: logs.write_timers(folder, self._timers.tree(), run.listeners.gauges))
        failures += _try_each(others)
        for failure in dict.fromkeys(failures):
            if failure not in self._failures:
                logger.warning("%s The older files are kept, and it is tried again.", failure)
        if self._failures and not failures:
            logger.info("Saving works again.")
        self._failures = failures
        self._next_at = time.monotonic() + min(RETRY_SECONDS if failures else math.inf, self._interval)
        self._timers.lap("saving")

    def save_last(self, interrupts: Interrupts) -> None:
        """If a checkpoint cannot be written, it waits for the disk to be cleared: the work is lost otherwise."""
        with interrupts.shielded():
            # Whichever updates in the background have failed, the save comes, and last.
            with ExitStack() as stack:
                stack.callback(self.save, last=True)
                for member in self._roster.members.values():
                    stack.callback(member.behavior.close)
            deadline, count = time.monotonic() + LAST_SAVE_PATIENCE_SECONDS, interrupts.count
            if self._checkpoints_failed:
                logger.warning("Waiting to save. Free some space, or press Ctrl-C to give up.")
            while self._checkpoints_failed and interrupts.count == count and time.monotonic() < deadline:
                time.sleep(1)
                self.save(last=True)
        if self._checkpoints_failed:
            raise SparringError(f"{self._failures[0]} --resume goes on from the last checkpoint that was saved.")
        if self._failures:
            raise SparringError(f"{self._failures[0]} The checkpoint is saved: put that right, and --resume writes it.")


def _try_each(writes: Iterable[Callable[[], None]]) -> list[str]:
    """Returns what the disk refused. Any other error is raised, but only once the rest are written."""
    failures: list[str] = []
    with ExitStack() as stack:
        for write in reversed(list(writes)):
            stack.callback(_try, write, failures)
    return failures


def _try(write: Callable[[], None], failures: list[str]) -> None:
    try:
        write()
    except OSError as error:
        failures.append(f"Cannot write {error.filename2 or error.filename}: {error.strerror or error}.")
