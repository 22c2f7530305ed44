"""Keeps a behavior's best checkpoint and model. They wait in memory, and are written with the run's next save."""

import logging
from collections.abc import Callable
from typing import Any

import attrs

from sparring.errors import SparringError
from sparring.export.model import export_model
from sparring.files import rename, unused_name, write_atomically
from sparring.saving.behavior_folder import BehaviorFolder
from sparring.saving.checkpoint import Checkpoint, read_checkpoint
from sparring.saving.restore import load_actor
from sparring.settings.run import Engine
from sparring.training.trainer import Trainer

logger = logging.getLogger(__name__)


class BestModel:
    """`capture` gives a copy of the behavior as it is now."""

    def __init__(self, behavior: Trainer, folder: BehaviorFolder, capture: Callable[[], Checkpoint]) -> None:
        self._behavior, self._folder, self._capture = behavior, folder, capture
        self._candidate: Checkpoint | None = None
        self._best: Checkpoint | None = None
        self._written = True
        self._exported_for: Engine | None = None

    def recall(self) -> None:
        """On a resume. The file has its own score, which holds even if it is newer than the last checkpoint."""
        if not self._folder.best.exists():
            return
        try:
            found = read_checkpoint(self._folder.best)
        except SparringError as error:
            rename(self._folder.best, kept := unused_name(self._folder.best, "damaged"))
            logger.warning("%s It is kept as %s, and the best model is judged afresh.", error, kept.name)
            return
        if isinstance(found, Checkpoint) and found.score:
            self._best = found
            self._behavior.judge.restore_best(found.score)

    def forget_candidate(self) -> None:
        self._candidate = None

    def consider(self, rating: float | None) -> None:
        behavior, judge = self._behavior, self._behavior.judge
        if not self._candidate and judge.half_full:
            behavior.finish_update()
            self._candidate = self._capture()
        if self._candidate and judge.window_is_full(behavior.learner.version):
            if score := judge.close_window(behavior.step, behavior.learner.version, rating):
                self._keep(self._candidate, score)
            self._candidate = None

    def consider_newest(self, rating: float | None) -> None:
        if score := self._behavior.judge.score_latest(self._behavior.step, rating):
            self._keep(self._capture(), score)

    def save(self, engine: Engine) -> None:
        if self._best and not self._written:
            write_atomically(self._folder.best, self._best.to_bytes())
            self._written = True
        if self._best and self._exported_for != engine:
            try:
                model = export_model(load_actor(self._best), engine)
            except Exception as error:
                logger.warning(
                    "The best checkpoint of %r is saved, but its export failed: %s", self._best.behavior, error
                )
                return
            write_atomically(self._folder.best_model, model)
            self._exported_for = engine
            logger.info("Exported %s, from %s.", self._folder.best_model, describe_best(self._best))

    @property
    def score(self) -> dict[str, Any] | None:
        return self._best.score if self._best else None

    def _keep(self, checkpoint: Checkpoint, score: dict[str, Any]) -> None:
        self._best, self._written, self._exported_for = attrs.evolve(checkpoint, score=score), False, None


def describe_best(checkpoint: Checkpoint) -> str:
    score = checkpoint.score or {}
    return f"step {checkpoint.step} ({score['measure']} {score['value']:.3f} over {score['episodes']} episodes)"
