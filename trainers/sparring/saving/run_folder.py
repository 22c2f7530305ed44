"""A run's folder: who may write it, and which checkpoints the run starts from."""

import contextlib
import logging
import os
import time
import unicodedata
from collections.abc import Iterable, Mapping, Set
from pathlib import Path
from typing import BinaryIO
from urllib.parse import unquote

from sparring.base.errors import SparringError
from sparring.base.files import PARTIAL, rename, safe_name, unused_name
from sparring.base.stored_run import (
    LOCK,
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
from sparring.saving.behavior_folder import SNAPSHOTS, BehaviorFolder, behavior_folders, best_seed
from sparring.saving.checkpoint import AnyCheckpoint, Checkpoint, MLAgentsCheckpoint, read_checkpoint
from sparring.saving.mlagents.folder import keep_original
from sparring.settings.run import RunSettings
from sparring_envs.system import try_lock

logger = logging.getLogger(__name__)


_POLL_SECONDS = 0.2


class RunFolder:
    """A context manager that locks a run's folder, and reads the checkpoints that the run starts from.

    Under `--inference` it neither locks nor changes anything.
    """

    def __init__(self, settings: RunSettings) -> None:
        self._start = start = settings.checkpoint_settings
        self._results = Path(start.results_dir).expanduser()
        self.path = start.folder
        self.logs = self.path / "run_logs"
        self._behaviors: dict[str, BehaviorFolder] = {}
        self._lock: BinaryIO | None = None
        self._identity: os.stat_result
        self._aside: Path | None = None
        self.resumed: dict[str, AnyCheckpoint] = {}
        """By behavior, until it takes its own."""
        self._owners: dict[str, str] = {}
        """The behavior whose checkpoints each folder holds, by the folder's name as Windows and macOS see it."""
        self._initial: dict[str, AnyCheckpoint] = {}
        self._initial_snapshots: dict[str, list[Checkpoint]] = {}
        self._listed = set(settings.behaviors)
        self._looked_at = self._checked_at = 0.0
        try:
            self._open(settings)
        except OSError as error:
            self.close()
            raise SparringError(
                f"Cannot use {error.filename or self.path} for the results: {error.strerror}. Close what has it open, "
                "or choose another --results-dir or --run-id."
            ) from None
        except BaseException:
            self.close()
            raise

    def __enter__(self) -> "RunFolder":
        return self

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

        It follows a folder that was renamed within the results, and otherwise makes it anew. Unless that is needed
        `soon`, it looks only now and then, and so is cheap to call on every step of the loop.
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
                folder.move_to(renamed / name)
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
        if behavior in self.resumed:
            return
        if twin := next((each for each in training if _folded(each) == _folded(behavior)), None):
            raise SparringError(
                f"The behaviors {twin!r} and {behavior!r} would share a folder on Windows and macOS. Rename one."
            )
        folder = self.behavior(behavior)
        owners = {_folded(name): name for name in self.resumed} | self._owners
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

    def initial_checkpoint(
        self, behavior: str, init_path: str | None, shown: Set[str] = frozenset()
    ) -> AnyCheckpoint | None:
        """Returns the checkpoint that a behavior starts from when it is not resumed, or None for a fresh start.

        `shown` has the game's behaviors. If one is new and one of the other run's is gone, that one was renamed.
        """
        if init_path:
            return self._initial.get(behavior) or read_checkpoint(self._find_init_path(behavior, init_path))
        source = self._start.initialize_from
        if not source or behavior in self._initial:
            return self._initial.get(behavior)
        new = sorted({behavior, *shown} - self._initial.keys())
        gone = sorted(self._initial.keys() - shown - self._listed)
        if len(new) == len(gone) == 1:
            logger.info("The run %r has no behavior %r, so that is taken to be its %r, renamed.", source, *new, *gone)
            return self._initial[gone[0]]
        example = self._results / source / safe_name((gone or ["NAME"])[0]) / "checkpoint.pt"
        fix = f"To start a behavior from one of them, add a line such as `init_path: {example}` to its block."
        if len(gone) == len(self._initial):
            raise SparringError(f"The game has the behaviors {new}, but the run {source!r} has {gone}. {fix}")
        logger.warning(
            "The run %r has no behavior %r, which starts fresh. It has %s. %s",
            source,
            behavior,
            sorted(self._initial),
            fix,
        )
        return None

    def initial_snapshots(self, checkpoint: Checkpoint) -> list[Checkpoint]:
        """Returns the snapshots of the behavior that `--initialize-from` takes this checkpoint from."""
        return self._initial_snapshots.get(checkpoint.behavior, [])

    def _open(self, settings: RunSettings) -> None:
        start = self._start
        init_paths = {name: each.init_path for name, each in settings.behaviors.items() if each.init_path}
        given_weights = start.initialize_from or init_paths or getattr(settings.default_settings, "init_path", None)
        resume = start.resume or (start.inference and not given_weights)
        if resume:
            find_run(self._results, start.run_id, "--resume" if start.resume else "--inference")
        else:
            # Read first, since --force may be about to move them.
            if start.initialize_from:
                source = best_seed(find_run(self._results, start.initialize_from, "--initialize-from"))
                self._initial = _by_behavior({each.path.name: each.load() for each in behavior_folders(source)})
                if not self._initial:
                    raise SparringError(f"--initialize-from names {source}, which has no checkpoint.")
                for name in self._initial.keys() - init_paths.keys():
                    self._initial_snapshots[name] = BehaviorFolder(source / safe_name(name)).read_snapshots()
            for name, path in init_paths.items():
                self._initial[name] = read_checkpoint(self._find_init_path(name, path))
        if not start.inference:
            self._claim(resume)
        if resume:
            self._behaviors = {each.path.name: each for each in behavior_folders(self.path)}
            by_folder = {name: folder.load() for name, folder in self._behaviors.items()}
            self._owners = {_folded(unquote(name)): each.behavior for name, each in by_folder.items()}
            self.resumed = _by_behavior(by_folder)
            if start.inference and not self.resumed:
                raise SparringError(f"--inference needs weights, but {self.path} has no checkpoint. Train first.")
            if self.resumed and not (settings.default_settings or self.resumed.keys() & settings.behaviors.keys()):
                raise SparringError(
                    f"The run {self.path} has the behaviors {list(self.resumed)}, but the configuration has only "
                    f"{list(settings.behaviors)}. Check --run-id. If a Behavior Name has changed, start a new run: "
                    "give another --run-id, and this run's as --initialize-from."
                )
            imported = [each.path for each in self.resumed.values() if isinstance(each, MLAgentsCheckpoint)]
            if imported and not start.inference:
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
            rename(self.path, aside := unused_name(self.path, "other"))
            logger.warning("Another run was put in the place of this one, which is training. It is now in %s.", aside)

    def _take_lock(self) -> None:
        self.logs.mkdir(parents=True, exist_ok=True)
        lock = (self.path / LOCK).open("ab")
        if not try_lock(lock):
            lock.close()
            raise SparringError(f"Another trainer is writing {self.path}. Stop it, or choose another --run-id.")
        self._lock, self._identity = lock, self.path.stat()
        (self.path / STOP).unlink(missing_ok=True)

    def _find_init_path(self, behavior: str, init_path: str) -> Path:
        path = Path(init_path).expanduser()
        path = path if path.exists() else Path(init_path.replace("\\", "/"))
        if self._start.initialize_from and len(path.parts) == 1:
            return self._results / self._start.initialize_from / safe_name(behavior) / path
        return path


def _holds_lock(run: Path, lock: BinaryIO) -> bool:
    try:
        return os.path.samestat(os.fstat(lock.fileno()), os.stat(run / LOCK))
    except OSError:
        return False


def _by_behavior(by_folder: Mapping[str, AnyCheckpoint]) -> dict[str, AnyCheckpoint]:
    """Picks each behavior's checkpoint. Sparring's beats ML-Agents', and its own folder's beats a copy's."""
    ranked = sorted(
        by_folder.items(), key=lambda at: (isinstance(at[1], Checkpoint), at[0] == safe_name(at[1].behavior))
    )
    return {checkpoint.behavior: checkpoint for _, checkpoint in ranked}


def _folded(name: str) -> str:
    """Returns a name as file systems compare it that ignore letter case and the encoding of accents."""
    return unicodedata.normalize("NFC", name).casefold()
