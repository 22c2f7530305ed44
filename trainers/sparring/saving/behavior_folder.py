"""One behavior's files in a run's folder."""

import logging
import re
from contextlib import suppress
from pathlib import Path

import attrs

from sparring.base.errors import SparringError
from sparring.base.files import rename, unused_name, write_atomically
from sparring.networks.manner import MIXED
from sparring.saving.checkpoint import AnyCheckpoint, Checkpoint, DamagedCheckpoint, read_checkpoint

logger = logging.getLogger(__name__)

SNAPSHOTS = "snapshots"
REPLAY = "replay.npz"
EARLIER = "-earlier-best", "-recent-best"
_PREVIOUS = "checkpoint-previous.pt"


class BehaviorFolder:
    """The folder of one behavior's checkpoints: it names, finds, loads and prunes them."""

    def __init__(self, path: Path) -> None:
        self.path = path
        """It changes if the run's folder is moved, so ask for a file's path each time."""
        self._damaged: list[Path] = []

    @property
    def newest(self) -> Path:
        return self.path / "checkpoint.pt"

    @property
    def best(self) -> Path:
        return self.path / f"{self.path.name}-best.pt"

    @property
    def earlier(self) -> list[Path]:
        """Returns the paths of the earlier models that the next play-off is to have."""
        return [self.path / f"{self.path.name}{suffix}.pt" for suffix in EARLIER]

    @property
    def model(self) -> Path:
        return self.path.with_name(f"{self.path.name}.onnx")

    @property
    def best_model(self) -> Path:
        """Returns the path of the best checkpoint's `.onnx` file."""
        beside = self.path.with_name(f"{self.path.name}-best")
        # Another behavior may have that very name.
        return self.best.with_suffix(".onnx") if beside.is_dir() else Path(f"{beside}.onnx")

    @property
    def opponents(self) -> Path:
        return self.path / "opponents.npz"

    def numbered(self, step: int, suffix: str) -> Path:
        """Returns the path of the numbered checkpoint or model of a step."""
        return self.path / f"{self.path.name}-{step}{suffix}"

    def steps(self) -> list[int]:
        """Returns the steps of the numbered checkpoints, lowest first."""
        pattern = re.compile(rf"{re.escape(self.path.name)}-(0|[1-9]\d*)\.pt")
        return sorted(int(match[1]) for file in self.path.glob("*.pt") if (match := pattern.fullmatch(file.name)))

    def checkpoints(self) -> list[Path]:
        """Returns the checkpoints' paths, in the order in which a resume tries them."""
        numbered = [self.numbered(step, ".pt") for step in reversed(self.steps())]
        return [path for path in (self.newest, self.path / _PREVIOUS, *numbered) if path.exists()]

    def load(self) -> AnyCheckpoint:
        """Loads the newest checkpoint that is whole."""
        for path in self.checkpoints():
            try:
                checkpoint = read_checkpoint(path)
            except DamagedCheckpoint:
                self._damaged.append(path)
                continue
            if self._damaged:
                message = "%s is damaged, so the one before it is used: %s, at step %d."
                logger.warning(message, self._damaged[0], path.name, checkpoint.step)
            return checkpoint
        raise SparringError(
            f"Every checkpoint in {self.path} is damaged. Restore a backup, or start again with --force."
        )

    def snapshot_path(self, snapshot: Checkpoint) -> Path:
        return self.path / SNAPSHOTS / f"step{snapshot.step}_score{snapshot.score_value:.6g}.pt"

    def snapshot_paths(self) -> list[Path]:
        return sorted(self.path.glob(f"{SNAPSHOTS}/step*_score*.pt"))

    def read_snapshots(self) -> list[Checkpoint]:
        """Reads the snapshots along the learning curve, lowest score first. A damaged one is left out."""
        snapshots = []
        for path in self.snapshot_paths():
            try:
                snapshots.append(own_checkpoint(path))
            except DamagedCheckpoint as error:
                logger.warning("%s It is left out.", error)
        return sorted(snapshots, key=lambda each: each.score_value)

    def read_skills(self) -> list[Checkpoint]:
        """Reads the snapshots that scored less than the best checkpoint, and then that one."""
        if not (snapshots := self.read_snapshots()):
            raise SparringError(
                f"{self.path} has no snapshots to take a skill from. `learn` keeps them as the score rises, from "
                "Sparring 0.3 on. An imitated, distilled or pulled run has none. --mistakes can weaken any model."
            )
        best = self.read_best()
        # Without its randomness, an early model may play far better than its score says.
        snapshots = [
            attrs.evolve(each, manner=MIXED) if each.manner.choosing == "steady" and not each.manner_score else each
            for each in snapshots
        ]
        if not best or not best.score:
            return snapshots
        best_was_measured = any(each.step == best.step and each.score and each.score.measured for each in snapshots)
        if best_was_measured:
            return snapshots
        return [*(each for each in snapshots if each.score_value < best.score_value), best]

    def read_calm_skills(self) -> list[Checkpoint]:
        """Reads the skills, and gives each the best checkpoint's manner and dials, in which none has a score yet."""
        skills = self.read_skills()
        best = self.read_best() or skills[-1]
        return [attrs.evolve(each, manner=best.manner, dials=best.dials, manner_score=None) for each in skills]

    def weaker_path(self, skill: float) -> Path:
        """Returns the file of the bot that `export` has found for a skill. It holds while the best model does."""
        best = self.read_best()
        return self.path / SNAPSHOTS / f"skill{skill:g}_of{best.step if best else 0}.pt"

    def read_weaker(self, skill: float) -> Checkpoint | None:
        with suppress(SparringError):
            return own_checkpoint(self.weaker_path(skill))
        return None

    def read_best(self) -> Checkpoint | None:
        """Reads the best checkpoint, if there is a whole one."""
        with suppress(SparringError):
            return own_checkpoint(self.best)
        return None

    def write_newest(self, data: bytes) -> None:
        """Writes checkpoint.pt, and keeps the one before it as checkpoint-previous.pt."""
        # A damaged one must not take the place of the good one before it.
        while self._damaged:
            if self._damaged[-1].exists():
                rename(self._damaged[-1], unused_name(self._damaged[-1], "damaged"))
            self._damaged.pop()
        write_atomically(self.newest, data, keep_old_as=self.path / _PREVIOUS)

    def prune(self, keep: int, step: int) -> None:
        """Deletes all but the newest `keep` numbered checkpoints, with their models.

        Checkpoints from beyond `step` are left alone: the user has gone back to an earlier one. So is one that
        another program holds open, until the next time.
        """
        if keep <= 0:
            return
        for old in [each for each in self.steps() if each <= step][:-keep]:
            with suppress(OSError):
                for suffix in (".onnx", ".pt"):
                    self.numbered(old, suffix).unlink(missing_ok=True)


def behavior_folders(run: Path) -> list[BehaviorFolder]:
    """Returns a run's behavior folders that have a checkpoint."""
    folders = (BehaviorFolder(each) for each in sorted(run.iterdir()) if each.is_dir())
    return [folder for folder in folders if folder.checkpoints()]


def own_checkpoint(path: Path) -> Checkpoint:
    """Reads a checkpoint of Sparring's, and refuses one of ML-Agents."""
    return require_own(read_checkpoint(path))


def require_own(checkpoint: AnyCheckpoint) -> Checkpoint:
    if not isinstance(checkpoint, Checkpoint):
        raise SparringError(
            f"{checkpoint.path} was written by ML-Agents, and does not hold the game's shapes. Use the run's .onnx "
            "file, or first go on with the run for a moment: learn --resume."
        )
    return checkpoint
