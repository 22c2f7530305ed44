"""When a run is saved, and what happens if the disk refuses."""

import logging
import time

from sparring.errors import SparringError
from sparring.runs import logs
from sparring.runs.run_folder import RunFolder
from sparring.settings.run import CheckpointSettings
from sparring.stats.timers import Timers
from sparring.training.interrupts import Interrupts
from sparring.training.roster import Roster

logger = logging.getLogger(__name__)

RETRY_SECONDS = 30
LAST_SAVE_PATIENCE_SECONDS = 3600


class Saver:
    def __init__(self, roster: Roster, folder: RunFolder, settings: CheckpointSettings, timers: Timers) -> None:
        self._roster, self._folder, self._timers = roster, folder, timers
        self._enabled, self._interval = (
            not settings.inference,
            60 * settings.checkpoint_minutes or float("inf"),
        )
        self._next_at = time.monotonic() + self._interval
        self._owed: set[str] = set()
        """Behaviors whose numbered checkpoint is still to be written."""
        self._failure: str | None = None
        self.save()

    def save_if_due(self) -> None:
        due = {name for name, member in self._roster.members.items() if member.archive.checkpoint_due}
        self._owed |= due
        if time.monotonic() >= self._next_at or (due and not self._failure):
            self.save()

    def save(self) -> None:
        """Saves every behavior, so that their checkpoints agree. A refusal only warns, and is tried again."""
        if not self._enabled:
            return
        roster = self._roster
        for member in roster.members.values():
            member.behavior.finish_update()
        roster.serial += 1
        try:
            # Settings that a resume may yet refuse must not replace the run's own.
            if roster.settings_fit:
                logs.write_configuration(self._folder, roster.settings)
            for name, member in roster.members.items():
                member.archive.save(roster.state_dict(), numbered=name in self._owed)
                self._owed.discard(name)
            if roster.members:
                logs.write_status(self._folder, roster.status())
                logs.write_timers(self._folder, self._timers.tree(), roster.gauges)
        except OSError as error:
            failure = f"Cannot save in {self._folder.path}: {error.strerror or error}."
            if failure != self._failure:
                logger.warning("%s The older files are kept, and it is tried again until it works.", failure)
            self._failure, self._next_at = failure, time.monotonic() + min(RETRY_SECONDS, self._interval)
        else:
            if self._failure:
                logger.info("Saving works again.")
            self._failure, self._next_at = None, time.monotonic() + self._interval
        self._timers.lap("saving")

    def save_last(self, interrupts: Interrupts) -> None:
        """It waits for a full disk to be cleared, since the work is lost otherwise."""
        with interrupts.shielded():
            try:
                for member in self._roster.members.values():
                    member.behavior.close()
                    member.behavior.finish_update()
            finally:
                self._owed |= set(self._roster.members)
                self.save()
            deadline, count = time.monotonic() + LAST_SAVE_PATIENCE_SECONDS, interrupts.count
            if self._failure:
                logger.warning("Waiting to save. Free some space, or press Ctrl-C to give up.")
            while self._failure and interrupts.count == count and time.monotonic() < deadline:
                time.sleep(1)
                self.save()
        if self._failure:
            raise SparringError(f"{self._failure} --resume goes on from the last checkpoint that was saved.")
