"""Takes one behavior to its files, and back."""

import logging
from collections.abc import Callable
from pathlib import Path
from typing import Any

import attrs

from sparring.algorithms.replay import ReplayBuffer
from sparring.algorithms.sac import SAC
from sparring.errors import SparringError
from sparring.export.engines import ENGINE_NAMES, choose_engine
from sparring.export.model import export_model
from sparring.files import rename, unused_name, write_atomically
from sparring.saving.behavior_folder import BehaviorFolder
from sparring.saving.checkpoint import Checkpoint
from sparring.saving.logs import checkpoint_status
from sparring.saving.restore import restore_everything, restore_what_fits
from sparring.settings.run import Engine
from sparring.settings.structure import to_plain
from sparring.state import copy_state
from sparring.training.best import BestModel
from sparring.training.trainer import Trainer

logger = logging.getLogger(__name__)


class Archive:
    def __init__(
        self, behavior: Trainer, folder: BehaviorFolder, engine: Engine, shared: Callable[[], dict[str, Any]] = dict
    ) -> None:
        """`shared` gives the state that the run's behaviors share."""
        self._behavior, self.folder, self._shared = behavior, folder, shared
        self.best = BestModel(behavior, folder, self._capture)
        self._wanted_engine, self._plain_settings = engine, to_plain(behavior.settings)
        self._tried_engine: Engine | None = None
        self._rewards: dict[int, float | None] = {}
        self._numbered_at = 0
        self._borrowed = self._saved = False
        algorithm = behavior.learner.algorithm
        keeps_replay = getattr(behavior.settings.hyperparameters, "save_replay_buffer", False)
        self._replay = algorithm.replay if isinstance(algorithm, SAC) and keeps_replay else None
        self.follow_package(behavior.package_version)

    @property
    def due(self) -> bool:
        """Weights taken from elsewhere are saved at once, or a resume after a kill would start from nothing."""
        return self._borrowed or self._numbered_due

    @property
    def _numbered_due(self) -> bool:
        interval = self._behavior.settings.steps_between_checkpoints
        return self._behavior.step // interval > self._numbered_at // interval

    @property
    def _engine(self) -> Engine:
        return choose_engine(self._wanted_engine, self._behavior.package_version)

    def follow_package(self, version: str) -> None:
        """It tries an export at once, so that exporting cannot first fail after hours."""
        self._behavior.package_version = version
        if self._behavior.may_learn and self._engine != self._tried_engine:
            export_model(self._behavior.learner.actor, self._engine)
            logger.info("Models of %r are exported for %s.", self._behavior.name, ENGINE_NAMES[self._engine])
            self._tried_engine = self._engine

    def resume(self, checkpoint: Checkpoint) -> None:
        behavior = self._behavior
        restore_everything(checkpoint, behavior.learner.learned, behavior.spec, behavior.settings)
        behavior.load_state_dict(checkpoint.progress)
        behavior.sync_policy()
        self._rewards, self._numbered_at = checkpoint.progress["checkpoint_rewards"], behavior.step
        if self._replay and self.folder.replay.exists():
            self._load_replay(self._replay, self.folder.replay)
        logger.info("Resuming %r from step %d.", behavior.name, behavior.step)

    def initialize(self, checkpoint: Checkpoint) -> list[str]:
        """Returns the parts that start fresh."""
        behavior = self._behavior
        fresh = restore_what_fits(checkpoint, behavior.learner.learned, behavior.spec, behavior.settings)
        behavior.sync_policy()
        self._borrowed = True
        return fresh

    def save_checkpoint(self, last: bool = False) -> None:
        """Pruning comes last, so that a failure on the way costs nothing."""
        behavior, folder, step = self._behavior, self.folder, self._behavior.step
        numbered, self._saved = last or self._numbered_due, False
        if numbered:
            self._rewards = {each: self._rewards.get(each) for each in folder.steps()} | {step: behavior.recent_reward}
        folder.write_newest(self._checkpoint(behavior.state_dict()).to_bytes())
        self._borrowed, self._saved = False, True
        if numbered:
            write_atomically(
                folder.numbered(step, ".pt"), self._checkpoint(behavior.state_without_experience()).to_bytes()
            )
            self._numbered_at = step
            folder.prune(behavior.settings.keep_checkpoints, step)

    def save_models(self) -> None:
        """Of the checkpoint that was just saved."""
        if not self._saved:
            return
        try:
            model = export_model(self._behavior.learner.actor, self._engine)
        except Exception as error:
            message = "The checkpoint of %r is saved, but its export failed: %s"
            logger.warning(message, self._behavior.name, error, exc_info=logger.isEnabledFor(logging.DEBUG))
            return
        numbered = self.folder.numbered(self._behavior.step, ".pt")
        for path in [numbered.with_suffix(".onnx")] * numbered.exists() + [self.folder.model]:
            write_atomically(path, model)
            logger.info("Exported %s", path)

    def save_best(self) -> None:
        self.best.save(self._engine)

    def save_replay(self) -> None:
        if self._saved and self._replay and self._replay.size:
            write_atomically(self.folder.replay, self._replay.save)

    def status(self) -> dict[str, Any]:
        return checkpoint_status(self.folder, self._rewards)

    def _capture(self) -> Checkpoint:
        found = self._checkpoint(self._behavior.state_without_experience())
        return attrs.evolve(
            found, **{key: copy_state(getattr(found, key)) for key in ("learned", "progress", "shared")}
        )

    def _checkpoint(self, progress: dict[str, Any]) -> Checkpoint:
        behavior = self._behavior
        learned = behavior.learner.learned.state_dict()
        if not all(tensor.isfinite().all() for tensor in learned.values()):
            raise SparringError(
                f"The weights of behavior {behavior.name!r} have become NaN or infinite, so they are not saved. "
                "Lower learning_rate, and go on from the last checkpoint with --resume."
            )
        return Checkpoint(
            behavior=behavior.name,
            spec=behavior.spec,
            settings=self._plain_settings,
            package_version=behavior.package_version,
            step=behavior.step,
            learned=learned,
            progress=progress | {"checkpoint_rewards": self._rewards},
            shared=self._shared(),
        )

    def _load_replay(self, replay: ReplayBuffer, path: Path) -> None:
        shapes = {f"obs_{index}": sensor.shape for index, sensor in enumerate(self._behavior.spec.observation_specs)}
        try:
            replay.load(path, shapes)
        except MemoryError:
            raise
        except Exception as error:
            rename(path, kept := unused_name(path, "unreadable"))
            logger.warning("The replay cannot be read (%s), and is kept as %s. It will be refilled.", error, kept)
