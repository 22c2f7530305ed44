"""The checkpoints that a run starts from: its own, or another run's. It only reads."""

import logging
from collections.abc import Mapping, Set
from pathlib import Path
from typing import Any

from sparring.base.errors import SparringError
from sparring.base.files import safe_name
from sparring.base.stored_run import find_run, why_no_checkpoint
from sparring.saving.behavior_folder import BehaviorFolder, behavior_folders
from sparring.saving.checkpoint import AnyCheckpoint, Checkpoint, read_checkpoint
from sparring.saving.choose import best_seed
from sparring.settings.run import RunSettings

logger = logging.getLogger(__name__)


class Sources:
    """Holds the checkpoints that a run's behaviors start from, until the game shows each of them."""

    def __init__(self, settings: RunSettings) -> None:
        self._settings = settings
        self._start = settings.checkpoint_settings
        self._results = Path(self._start.results_dir).expanduser()
        self.resumed: dict[str, AnyCheckpoint] = {}
        """The run's own, by behavior."""
        self._initial: dict[str, AnyCheckpoint] = {}
        self._initial_snapshots: dict[str, list[Checkpoint]] = {}

    @property
    def shared(self) -> dict[str, Any] | None:
        """Returns the newest state that the run's own checkpoints share, or None if none is Sparring's."""
        states = [each.shared for each in self.resumed.values() if isinstance(each, Checkpoint)]
        return max(states, key=lambda each: each["serial"], default=None)

    def read_own(self, folders: list[BehaviorFolder]) -> dict[str, AnyCheckpoint]:
        """Reads the newest checkpoint in each of the run's own folders, and returns them by the folder's name."""
        by_folder = {folder.path.name: folder.load() for folder in folders}
        self.resumed = _by_behavior(by_folder)
        listed = self._settings.behaviors
        if self.resumed and not (self._settings.default_settings or self.resumed.keys() & listed.keys()):
            raise SparringError(
                f"The run {self._start.folder} has the behaviors {list(self.resumed)}, but the configuration has only "
                f"{list(listed)}. Check --run-id. If a Behavior Name has changed, start a new run: give another "
                "--run-id, and this run's as --initialize-from."
            )
        return by_folder

    def read_initial(self) -> None:
        """Reads what `--initialize-from` and each `init_path` name."""
        init_paths = {name: each.init_path for name, each in self._settings.behaviors.items() if each.init_path}
        if self._start.initialize_from:
            source = best_seed(find_run(self._results, self._start.initialize_from, "--initialize-from"))
            self._initial = _by_behavior({each.path.name: each.load() for each in behavior_folders(source)})
            if not self._initial:
                raise SparringError(f"--initialize-from needs a checkpoint. {why_no_checkpoint(source)}")
            for name in self._initial.keys() - init_paths.keys():
                self._initial_snapshots[name] = BehaviorFolder(source / safe_name(name)).read_snapshots()
        for name, path in init_paths.items():
            self._initial[name] = read_checkpoint(self._find_init_path(name, path))

    def initial_checkpoint(self, behavior: str, init_path: str | None, shown: Set[str]) -> AnyCheckpoint | None:
        """Returns the checkpoint that a behavior starts from when it is not resumed, or None for a fresh start.

        `shown` has the game's behaviors. If one is new and one of the other run's is gone, that one was renamed.
        """
        if init_path:
            return self._initial.get(behavior) or read_checkpoint(self._find_init_path(behavior, init_path))
        source = self._start.initialize_from
        if not source or behavior in self._initial:
            return self._initial.get(behavior)
        new = sorted({behavior, *shown} - self._initial.keys())
        gone = sorted(self._initial.keys() - shown - self._settings.behaviors.keys())
        if len(new) == len(gone) == 1:
            logger.info("The run %r has no behavior %r, so that is taken to be its %r, renamed.", source, *new, *gone)
            return self._initial[gone[0]]
        example = self._results / source / safe_name((gone or ["NAME"])[0]) / "checkpoint.pt"
        fix = f"To start a behavior from one of them, add a line such as `init_path: {example}` to its block."
        if len(gone) == len(self._initial):
            raise SparringError(f"The game has the behaviors {new}, but the run {source!r} has {gone}. {fix}")
        message = "The run %r has no behavior %r, which starts fresh. It has %s. %s"
        logger.warning(message, source, behavior, sorted(self._initial), fix)
        return None

    def initial_snapshots(self, checkpoint: Checkpoint) -> list[Checkpoint]:
        """Returns the snapshots of the behavior that `--initialize-from` takes this checkpoint from."""
        return self._initial_snapshots.get(checkpoint.behavior, [])

    def _find_init_path(self, behavior: str, init_path: str) -> Path:
        path = Path(init_path).expanduser()
        if not path.exists():
            path = Path(init_path.replace("\\", "/"))
        if self._start.initialize_from and len(path.parts) == 1:
            return self._results / self._start.initialize_from / safe_name(behavior) / path
        return path


def _by_behavior(by_folder: Mapping[str, AnyCheckpoint]) -> dict[str, AnyCheckpoint]:
    """Picks each behavior's checkpoint. Sparring's beats ML-Agents', and its own folder's beats a copy's."""

    def rank(folder: str) -> tuple[bool, bool]:
        checkpoint = by_folder[folder]
        return isinstance(checkpoint, Checkpoint), folder == safe_name(checkpoint.behavior)

    return {by_folder[folder].behavior: by_folder[folder] for folder in sorted(by_folder, key=rank)}
