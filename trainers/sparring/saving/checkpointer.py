"""Writes one behavior's checkpoints, models and replay buffer, and reads back what a resume needs of them."""

import logging
from collections.abc import Iterable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any, Protocol

import attrs
import numpy as np

from sparring.base.errors import SparringError
from sparring.base.files import rename, unused_name, write_atomically
from sparring.networks.actor import Actor
from sparring.onnx.unity.engines import ENGINE_NAMES, choose_engine
from sparring.onnx.unity.model import export_model
from sparring.saving.behavior_folder import REPLAY, BehaviorFolder
from sparring.saving.checkpoint import Checkpoint, read_checkpoint
from sparring.saving.logs import checkpoint_status
from sparring.saving.restore import export_checkpoint, load_actor
from sparring.settings.behavior import BehaviorSettings
from sparring.settings.run import Engine

logger = logging.getLogger(__name__)

_REPLAY_WAIT_SECONDS = 1
"""How long the games wait for a replay to be written. The rest goes on beside them."""
_MOST_COPIED_BYTES = 2**30
"""That takes a copy. The games wait for a larger replay, which might not fit in memory twice."""


class SavedReplay(Protocol):
    """A replay buffer. It has a file of its own, since it can be gigabytes."""

    size: int

    def to_save(self) -> dict[str, np.ndarray]: ...

    def load(self, path: Path, shapes: Sequence[tuple[int, ...]]) -> None: ...


class Checkpointer:
    """Turns `Checkpoint` values into one behavior's files. Each `write_` method can fail without harming another."""

    def __init__(self, folder: BehaviorFolder, settings: BehaviorSettings, engine: Engine) -> None:
        self.folder = folder
        self._settings = settings
        self._wanted_engine = engine
        self._engine: Engine | None = None
        self._rewards: dict[int, float | None] = {}
        """The mean reward at each numbered checkpoint, for training_status.json."""
        self._numbered_at = 0
        self._written: Checkpoint | None = None
        """The checkpoint of the latest save, unless it could not be written."""
        self.unsaved_initial_weights = False
        """Weights taken from another run are saved at once, or a resume after a kill would start from nothing."""
        self.best: Checkpoint | None = None
        self._earlier: Sequence[Checkpoint | None] = None, None
        self._written_earlier: dict[Path, Checkpoint | None] = {}
        self._former_bests: list[Checkpoint] = []
        self._best_is_written = True
        self._best_exported_for: Engine | None = None
        self._exported: tuple[object, bytes] = None, b""
        """The latest model, with what it was made of. The newest one is usually the best too."""
        self._replay_writer = ThreadPoolExecutor(1, "replay")
        self._replay_write: Future[None] | None = None

    def due(self, step: int) -> bool:
        """Says whether this behavior needs a checkpoint at `step`."""
        return self.unsaved_initial_weights or self._numbered_due(step)

    def choose_engine(self, behavior: str, actor: Actor, package_version: str) -> None:
        """Chooses the export engine, which follows the game's package.

        It tries an export at once, so that exporting cannot first fail after hours.
        """
        engine = choose_engine(self._wanted_engine, package_version)
        if engine != self._engine:
            export_model(actor, engine)
            logger.info("Models of %r are exported for %s.", behavior, ENGINE_NAMES[engine])
            self._engine = engine

    def set_best(
        self, checkpoint: Checkpoint, earlier: Sequence[Checkpoint | None], outdated: Iterable[Checkpoint]
    ) -> None:
        """Takes the best checkpoint for this save, and the `earlier` ones that the next play-off is to have.

        An `outdated` one, of another lesson or game, is kept under its step if its score was higher.
        """
        self._earlier = earlier
        others = (each for each in outdated if each.step != checkpoint.step)
        self._former_bests += [each for each in others if each.score_value > checkpoint.score_value]
        if checkpoint is self.best:
            return
        self.best = checkpoint
        self._best_is_written = False
        self._best_exported_for = None

    def resume(self, checkpoint: Checkpoint, replay: SavedReplay | None) -> None:
        """Goes on from `checkpoint`, and fills `replay` from its file if there is one."""
        self._rewards = checkpoint.progress["checkpoint_rewards"]
        self._numbered_at = checkpoint.step
        path = self.folder.path / REPLAY
        if not replay or not path.exists():
            return
        try:
            replay.load(path, [each.shape for each in checkpoint.spec.observation_specs])
        except MemoryError:
            raise
        except Exception as error:
            kept = unused_name(path, "unreadable")
            rename(path, kept)
            logger.warning("The replay cannot be read (%s), and is kept as %s. It will be refilled.", error, kept)

    def read_best(self) -> list[Checkpoint | None]:
        """Reads the best checkpoint and the earlier ones. They count even if they are newer than checkpoint.pt."""
        self.best, *self._earlier = map(_read_if_whole, (self.folder.best, *self.folder.earlier))
        return [self.best, *self._earlier]

    def write_checkpoint(self, checkpoint: Checkpoint, mean_reward: float | None, last: bool = False) -> None:
        """Writes checkpoint.pt, and a numbered one if that is due. Pruning comes last, so a failure costs nothing."""
        folder = self.folder
        step = checkpoint.step
        self._written = None
        if not checkpoint.is_finite:
            raise SparringError(
                f"The weights of behavior {checkpoint.behavior!r} have become NaN or infinite, so they are not saved. "
                "Lower learning_rate, and go on from the last checkpoint with --resume."
            )
        numbered = last or self._numbered_due(step)
        if numbered:
            self._rewards = {each: self._rewards.get(each) for each in folder.steps()} | {step: mean_reward}
        checkpoint = self._with_rewards(checkpoint)
        folder.write_newest(checkpoint.to_bytes())
        self._written = checkpoint.without_experience()
        self.unsaved_initial_weights = False
        if numbered:
            write_atomically(folder.numbered(step, ".pt"), self._written.to_bytes())
            self._numbered_at = step
            folder.prune(self._settings.keep_checkpoints, step)

    def write_models(self, actor: Actor) -> None:
        """Exports the actor whose checkpoint was just written, as the newest model and beside its numbered file."""
        if not self._written or not (model := self._export(self._written, "checkpoint", actor)):
            return
        numbered = self.folder.numbered(self._written.step, ".pt")
        paths = [numbered.with_suffix(".onnx")] if numbered.exists() else []
        for path in (*paths, self.folder.model):
            write_atomically(path, model)
            logger.info("Exported %s", path)

    def write_best(self, exports_earlier: bool = False) -> None:
        """Writes the best checkpoint, its model and the earlier ones, unless they are on disk already."""
        if not (best := self.best):
            return
        for earlier, path in zip(self._earlier, self.folder.earlier, strict=True):
            self._write_earlier(earlier, path, exports_earlier and bool(earlier and earlier.step != best.step))
        while self._former_bests:
            former = self._former_bests[0]
            path = self.folder.best.with_stem(f"{self.folder.best.stem}-{former.step}")
            write_atomically(path, self._with_rewards(former).to_bytes())
            logger.info("The former best model's score no longer holds. Its checkpoint is kept as %s.", path)
            del self._former_bests[0]
        if not self.folder.best.exists():
            self._best_is_written = False
            self._best_exported_for = None
        if not self._best_is_written:
            write_atomically(self.folder.best, self._with_rewards(best).to_bytes())
            self._best_is_written = True
        if self._best_exported_for != self._engine and (model := self._export(best, "best checkpoint")):
            write_atomically(self.folder.best_model, model)
            self._best_exported_for = self._engine
            logger.info("Exported %s, from step %d (%s).", self.folder.best_model, best.step, _how_it_played(best))

    def write_snapshots(self, snapshots: Iterable[Checkpoint]) -> None:
        """Writes the snapshots that are not on disk yet, and then deletes those that are no longer kept."""
        kept = {self.folder.snapshot_path(each): each for each in snapshots}
        for path, snapshot in kept.items():
            if not path.exists():
                write_atomically(path, snapshot.to_bytes())
        for path in set(self.folder.snapshot_paths()) - kept.keys():
            with suppress(OSError):
                path.unlink()

    def write_replay(self, replay: SavedReplay | None, last: bool = False) -> None:
        """Writes the replay buffer, unless it is empty. A failure after the wait is raised by the next save."""
        if not replay or not replay.size:
            return
        if not last:
            self._finish_replay(None)
        path, columns = self.folder.path / REPLAY, replay.to_save()
        waits = last or sum(each.nbytes for each in columns.values()) > _MOST_COPIED_BYTES
        if not waits:
            columns = {name: np.require(each, requirements="O") for name, each in columns.items()}
        write = partial(np.savez, **columns)  # type: ignore[arg-type]
        self._replay_write = self._replay_writer.submit(write_atomically, path, write)
        self._finish_replay(None if waits else _REPLAY_WAIT_SECONDS)

    def status(self) -> dict[str, Any]:
        """Returns this behavior's entry in training_status.json."""
        return checkpoint_status(self.folder, self._rewards)

    def _write_earlier(self, earlier: Checkpoint | None, path: Path, with_model: bool) -> None:
        if earlier is not self._written_earlier.get(path) or bool(earlier) != path.exists():
            for stale in (path.with_suffix(".onnx"), *([] if earlier else [path])):
                with suppress(OSError):
                    stale.unlink()
            if earlier:
                write_atomically(path, self._with_rewards(earlier).to_bytes())
            self._written_earlier[path] = earlier
        if earlier and with_model and (model := self._export(earlier, "earlier best checkpoint")):
            write_atomically(path.with_suffix(".onnx"), model)

    def _finish_replay(self, timeout: float | None) -> None:
        if (write := self._replay_write) and wait([write], timeout).done:
            self._replay_write = None
            write.result()

    def _numbered_due(self, step: int) -> bool:
        interval = self._settings.steps_between_checkpoints
        return step // interval > self._numbered_at // interval

    def _with_rewards(self, checkpoint: Checkpoint) -> Checkpoint:
        return attrs.evolve(checkpoint, progress=checkpoint.progress | {"checkpoint_rewards": self._rewards})

    def _export(self, checkpoint: Checkpoint, kind: str, actor: Actor | None = None) -> bytes | None:
        engine = self._engine or choose_engine(self._wanted_engine, checkpoint.package_version)
        metadata = checkpoint.metadata(self.folder.path.parent)
        try:
            if actor or self._exported[0] != (engine, metadata, checkpoint.dials):
                model = export_checkpoint(checkpoint, actor or load_actor(checkpoint), engine, metadata)
                self._exported = (engine, metadata, checkpoint.dials), model
            return self._exported[1]
        except Exception as error:
            message = "The %s of %r is saved, but its export failed: %s"
            logger.warning(message, kind, checkpoint.behavior, error, exc_info=logger.isEnabledFor(logging.DEBUG))
            return None


def _read_if_whole(path: Path) -> Checkpoint | None:
    try:
        checkpoint = read_checkpoint(path) if path.exists() else None
    except SparringError as error:
        rename(path, kept := unused_name(path, "damaged"))
        logger.warning("%s It is kept as %s, and the best model is chosen afresh.", error, kept.name)
        return None
    return checkpoint if isinstance(checkpoint, Checkpoint) else None


def _how_it_played(model: Checkpoint) -> str:
    if not (score := model.earned or model.score):
        return "the newest"
    figures = f"{score.measure} {score.value:.3f} over {score.episodes} episodes"
    return figures if model.earned else f"around then, training had {figures}"
