"""Locks a run's folder, and keeps one run or behavior from writing over another's files."""

import contextlib
import logging
import os
import time
import unicodedata
from collections.abc import Iterable
from pathlib import Path
from typing import BinaryIO
from urllib.parse import unquote

from sparring.base.errors import SparringError
from sparring.base.files import PARTIAL, rename, safe_name, unused_name
from sparring.base.stored_run import (
    LOCK,
    LOGS,
    SEEDS,
    STOP,
    STUDY,
    delete_unless_trained,
    find_run,
    has_begun,
    is_running,
    run_ids,
    seed_folders,
)
from sparring.saving.behavior_folder import SNAPSHOTS, BehaviorFolder, behavior_folders
from sparring.saving.checkpoint import MLAgentsCheckpoint
from sparring.saving.mlagents.folder import keep_original
from sparring.saving.sources import Sources
from sparring.settings.run import RunSettings
from sparring.settings.trust import remember
from sparring_envs.system import try_lock

logger = logging.getLogger(__name__)

_POLL_SECONDS = 0.2


class RunFolder(contextlib.AbstractContextManager["RunFolder"]):
    """A context manager that locks a run's folder, and reads the `sources` that the run starts from."""

    def __init__(self, settings: RunSettings) -> None:
        remember(settings)  # Whichever command makes a run, it is this user's own.
        self._start = start = settings.checkpoint_settings
        self._results = Path(start.results_dir).expanduser()
        self.path = start.folder
        self.logs = self.path / LOGS
        self._behaviors: dict[str, BehaviorFolder] = {}
        self._lock: BinaryIO | None = None
        self._identity: os.stat_result
        self._aside: Path | None = None
        self.sources = Sources(settings)
        self._owners: dict[str, str] = {}
        """The behavior whose checkpoints each folder holds, by the folder's name as Windows and macOS see it."""
        self._looked_at = self._checked_at = 0.0
        try:
            self._open()
        except OSError as error:
            self.close()
            raise SparringError(
                f"Cannot use {error.filename or self.path} for the results: {error.strerror}. Close what has it open, "
                "or choose another --results-dir or --run-id."
            ) from None
        except BaseException:
            self.close()
            raise

    def __exit__(self, *error: object) -> None:
        self.close()

    def close(self) -> None:
        if self._lock:
            self._lock.close()
        # A forced start that came to nothing puts the old run back.
        if self._aside and not has_begun(self.path) and delete_unless_trained(self.path):
            with contextlib.suppress(OSError):
                rename(self._aside, self.path)
                logger.info("Nothing was trained, so the old run is back in %s.", self.path)

    def discard_if_untrained(self) -> None:
        """Deletes the empty curves of behaviors that got no checkpoint, so that the run's name can be used again."""
        for folder in self._behaviors.values():
            delete_unless_trained(folder.path)

    def stop_requested(self) -> bool:
        """Says whether `sparring stop` has asked the run to end. It is cheap to ask on every step of the loop."""
        if not self._lock or time.monotonic() - self._looked_at < _POLL_SECONDS:
            return False
        self._looked_at = time.monotonic()
        return os.path.exists(self.path / STOP)

    def reclaim(self, soon: bool = True) -> bool:
        """Makes sure that the run has a locked folder, and returns whether its old one had been moved or deleted.

        It follows a folder that was renamed within the results, and otherwise makes it anew. With `soon=False` it
        looks only now and then, and so is cheap to call on every step of the loop.
        """
        if not (old := self._lock) or (not soon and time.monotonic() - self._checked_at < _POLL_SECONDS):
            return False
        self._checked_at = time.monotonic()
        if _holds_lock(self.path, old):
            return False
        self._aside = None
        runs = (self._results / name for name in run_ids(self._results))
        if renamed := next((each for each in runs if _holds_lock(each, old)), None):
            logger.warning("%s was renamed, so the run goes on in %s.", self.path, renamed)
            self.path = renamed
            for name, folder in self._behaviors.items():
                folder.path = renamed / name
            return True
        try:
            if next(self.path.glob("*/*.pt"), None) and not os.path.samestat(self._identity, self.path.stat()):
                self._set_newcomer_aside()
            self._take_lock()
        except OSError:  # The disk has gone. Saving says so, and is tried again.
            return False
        old.close()
        logger.warning(
            "%s was moved or deleted, so it is made anew, with the newest and the best model and this launch's curves. "
            "End a run before you move it.",
            self.path,
        )
        return True

    def require_own_files(self, behavior: str, training: Iterable[str]) -> None:
        """Refuses a new behavior that would write over the files of another, on this system or on any other."""
        if behavior in self.sources.resumed:
            return
        if twin := next((each for each in training if _folded(each) == _folded(behavior)), None):
            raise SparringError(
                f"The behaviors {twin!r} and {behavior!r} would share a folder on Windows and macOS. Rename one."
            )
        folder = self.behavior(behavior)
        owners = {_folded(name): name for name in self.sources.resumed} | self._owners
        if owner := owners.get(_folded(behavior)):
            raise SparringError(
                f"The game has the behavior {behavior!r}, but its files in {self.path} belong to {owner!r}. Put the "
                f"Behavior Name back, or start a new run whose init_path is the checkpoint.pt of {owner!r}."
            )
        if self._start.resume and (trained := [path for path in (folder.model, folder.best) if path.is_file()]):
            raise SparringError(
                f"Behavior {behavior!r} has no checkpoint to resume, and its random weights would replace "
                f"{trained[0]}. Restore {folder.newest}, or move that file away."
            )

    def behavior(self, name: str) -> BehaviorFolder:
        return self._behaviors.setdefault(safe_name(name), BehaviorFolder(self.path / safe_name(name)))

    def _open(self) -> None:
        if not self._start.resume:
            self.sources.read_initial()  # First, since --force may be about to move them.
            self._claim(resume=False)
            return
        find_run(self._results, self._start.run_id, "--resume")
        self._claim(resume=True)
        self._behaviors = {each.path.name: each for each in behavior_folders(self.path)}
        by_folder = self.sources.read_own(list(self._behaviors.values()))
        self._owners = {_folded(unquote(name)): each.behavior for name, each in by_folder.items()}
        if imported := [each.path for each in self.sources.resumed.values() if isinstance(each, MLAgentsCheckpoint)]:
            keep_original(self.path, imported)

    def _claim(self, resume: bool) -> None:
        self._take_lock()
        if has_begun(self.path) and not resume:
            if not self._start.force:
                raise SparringError(
                    f"There is already a run at {self.path}. Continue it with --resume, start again with --force, or "
                    "choose another --run-id."
                )
            aside = unused_name(self.path, "old")
            self.close()  # Windows cannot move a folder with an open file.
            rename(self.path, aside)
            logger.info("The old run is now in %s.", aside)
            self._take_lock()
            self._aside = aside
        elif not resume:  # An experiment that never began to train must not claim this run.
            for leftover in seed_folders(self.path):
                delete_unless_trained(leftover)
            for name in (SEEDS, STUDY):
                (self.path / name).unlink(missing_ok=True)
        for pattern in (f"*{PARTIAL}", f"*/*{PARTIAL}", f"*/{SNAPSHOTS}/*{PARTIAL}"):
            for leftover in self.path.glob(pattern):
                with contextlib.suppress(OSError):
                    leftover.unlink()

    def _set_newcomer_aside(self) -> None:
        """Moves away another run that has been put in this one's place, unless it is training."""
        if not is_running(self.path):
            aside = unused_name(self.path, "other")
            rename(self.path, aside)
            logger.warning("Another run was put in the place of this one, which is training. It is now in %s.", aside)

    def _take_lock(self) -> None:
        self.logs.mkdir(parents=True, exist_ok=True)
        lock = (self.path / LOCK).open("ab")
        if not try_lock(lock):
            lock.close()
            raise SparringError(f"Another trainer is writing {self.path}. Stop it, or choose another --run-id.")
        self._identity = self.path.stat()
        self._lock = lock
        (self.path / STOP).unlink(missing_ok=True)


def _holds_lock(run: Path, lock: BinaryIO) -> bool:
    try:
        return os.path.samestat(os.fstat(lock.fileno()), os.stat(run / LOCK))
    except OSError:
        return False


def _folded(name: str) -> str:
    """Returns a name as file systems compare it that ignore letter case and the encoding of accents."""
    return unicodedata.normalize("NFC", name).casefold()
