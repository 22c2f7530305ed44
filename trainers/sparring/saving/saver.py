"""When a run is saved, and what happens if the disk refuses."""

import logging
import math
import time
from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack
from typing import Literal, NamedTuple

from sparring.base.errors import SparringError

logger = logging.getLogger(__name__)

RETRY_SECONDS = 30
LONGEST_DELAY_SECONDS = 30
"""How long a save waits for busy learners. Several may never be between two updates at the same moment."""
LAST_SAVE_PATIENCE_SECONDS = 3600

Write = Callable[[], None]
Scope = Literal["due", "all", "last"]
"""A save is of the behaviors that have reached their checkpoint interval, of all, or of all at the run's end."""


class Writes(NamedTuple):
    """The files of one save, each as a function that writes it."""

    leading: Sequence[Write]
    """The configuration and replay buffers. A checkpoint must not be newer than these, whenever the run is killed."""
    checkpoints: Sequence[Write]
    others: Sequence[Write]
    """Models and logs. A resume can do without them."""


class Saver:
    """Saves a run on a timer and on request, and retries what the disk refuses. No file's failure holds up another.

    `list_writes` gives the writes of one save.
    """

    def __init__(self, list_writes: Callable[[Scope], Writes], minutes: float) -> None:
        self._list_writes = list_writes
        self._interval = 60 * minutes if minutes else math.inf
        self._next_at = time.monotonic() + self._interval
        self._wanted_since = math.inf
        self._failures: list[str] = []
        self._checkpoints_failed = False

    def due(self, requested: bool, busy: bool) -> bool:
        """Says whether it is time to save. After a failure, a request waits for the next retry.

        While a learner is `busy` the save is put off, since the games would have to wait for its update.
        """
        now = time.monotonic()
        if now < self._next_at and (not requested or self._checkpoints_failed):
            return False
        self._wanted_since = min(self._wanted_since, now)
        return not busy or now - self._wanted_since > LONGEST_DELAY_SECONDS

    def save_what_is_due(self) -> None:
        """Saves every behavior if the timer has run out, and otherwise those that asked."""
        self.save("all" if time.monotonic() >= self._next_at or self._failures else "due")

    def save(self, scope: Scope = "all") -> None:
        """Writes every file. One that the disk refuses only draws a warning, and is tried again."""
        writes = self._list_writes(scope)
        self._wanted_since = math.inf
        # On a full disk, the checkpoints get what room there is.
        leading, trailing = ([], writes.leading) if self._checkpoints_failed else (writes.leading, [])
        try:
            failures = _try_each(leading)
        finally:  # No error in those may cost the checkpoints.
            refused = _try_each(writes.checkpoints)
            self._checkpoints_failed = bool(refused)
        failures = refused + failures + _try_each(writes.others if refused else [*trailing, *writes.others])
        for failure in dict.fromkeys(failures):
            if failure not in self._failures:
                logger.warning("%s The older files are kept, and it is tried again.", failure)
        if self._failures and not failures:
            logger.info("Saving works again.")
        self._failures = failures
        if scope != "due" or failures:
            self._next_at = time.monotonic() + min(RETRY_SECONDS if failures else math.inf, self._interval)

    def save_last(self, count_signals: Callable[[], int]) -> None:
        """Saves at the run's end. If a checkpoint is refused, it waits for the disk, or the work would be lost."""
        self.save("last")
        signals = count_signals()  # Only one that comes after the warning below gives up.
        deadline = time.monotonic() + LAST_SAVE_PATIENCE_SECONDS
        if self._checkpoints_failed:
            logger.warning("Waiting to save. Free some space, or press Ctrl-C to give up.")
        while self._checkpoints_failed and count_signals() == signals and time.monotonic() < deadline:
            time.sleep(1)
            self.save("last")
        if self._checkpoints_failed:
            raise SparringError(f"{self._failures[0]} --resume goes on from the last checkpoint that was saved.")
        if self._failures:
            raise SparringError(f"{self._failures[0]} The checkpoint is saved: put that right, and --resume writes it.")


def _try_each(writes: Iterable[Write]) -> list[str]:
    """Runs the writes, and returns what the disk refused. Any other error is raised once the rest are written."""
    failures: list[str] = []
    with ExitStack() as stack:
        for write in reversed(list(writes)):
            stack.callback(_try, write, failures)
    return failures


def _try(write: Write, failures: list[str]) -> None:
    try:
        write()
    except OSError as error:
        failures.append(f"Cannot write {error.filename2 or error.filename}: {error.strerror or error}.")
