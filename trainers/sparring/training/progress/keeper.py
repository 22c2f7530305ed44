"""Steers the limits on a run's named rewards, has the best model keep those, and says how that went."""

import logging
from collections.abc import Callable, Sequence
from typing import NamedTuple

import attrs
import numpy as np

from sparring.collect.collector import Frozen, Rollout
from sparring.learning.rewards.limits import Limits
from sparring.networks.weighing import Weighing
from sparring.saving.checkpoint import Checkpoint, Score
from sparring.stats.window import Stats
from sparring.training.progress.judge import Judge
from sparring.training.progress.keeping import FEWEST_IN_ALL, Keeping

logger = logging.getLogger(__name__)

_AT_THE_END = 0.5
"""Of a run's steps, the most that setting the limits is to take."""


class _Found(NamedTuple):
    """The dials that were found for the model of a step, and how it played with them."""

    step: int
    dials: dict[str, float]
    earned: Score | None
    keeps_limits: bool


class Keeper:
    """Looks after one behavior's limits. `unit` gives the largest return, in which costs are measured."""

    def __init__(self, behavior: str, weighing: Weighing, limits: Limits, unit: Callable[[], float]) -> None:
        self._behavior, self._weighing, self._limits, self._unit = behavior, weighing, limits, unit
        self.search: Keeping | None = None
        self._found: _Found | None = None

    @property
    def trials(self) -> Sequence[Frozen]:
        return self.search.trials if self.search else ()

    def observe(self, rollout: Rollout, judge: Judge, stats: Stats, step: int) -> None:
        """Takes a rollout of training."""
        if not (episodes := rollout.episodes):
            return
        self._limits.observe(episodes, judge.agents)
        if self._limits.is_moving:  # The score may be falling for the limit's sake, and the run must go on.
            judge.scores.note_progress(step)
        for name, cost in self._costs({}).items():
            stats.add(f"Limits/{name} Cost", cost)

    def begin_final(self, model: Checkpoint, judge: Judge) -> None:
        length = judge.scores.mean_length
        if model.is_finite and 0 < FEWEST_IN_ALL * length <= model.step:
            self.search = Keeping(model, self._weighing, self._limits.usual_length, _AT_THE_END * model.step)

    def start_afresh(self) -> None:
        """Takes it that the game pays differently from now on."""
        self._limits.forget_best()

    def observe_final(self, rollout: Rollout, judge: Judge) -> None:
        if not (search := self.search):
            return
        search.observe(rollout)
        if not (played := search.verdict):
            return
        self.search, kept = None, search.is_kept(played)
        self._found = _Found(search.model.step, played.dials, judge.earned(played), bool(kept.all()))
        costs = self._costs(played.dials)
        for name, limit, count, is_kept in zip(costs, search.limits, played.counts, kept, strict=True):
            figures = (
                f"{count:.3g} in an episode, over {len(played.rows)} episodes, with a cost of {costs[name]:.3g} each"
            )
            if is_kept:
                logger.info("The model of %r keeps the limit of %g on %r: %s.", self._behavior, limit, name, figures)
            else:
                how = "only by ending its episodes early, " * bool(count <= limit)
                message = (
                    "The model of %r could NOT keep the limit of %g on %r. It has %s%s. Raise it, or train further."
                )
                logger.warning(message, self._behavior, limit, name, how, figures)

    def stamp(self, checkpoint: Checkpoint) -> Checkpoint:
        """Returns a checkpoint with the dials that were found for it."""
        if not (found := self._found) or found.step != checkpoint.step:
            return checkpoint
        progress = checkpoint.progress | {"keeps_limits": found.keeps_limits}
        return attrs.evolve(checkpoint, dials=found.dials, manner_score=found.earned, progress=progress)

    def warn_if_unchecked(self) -> None:
        for name, limit in {} if self._found else self._weighing.limits.items():
            message = (
                "The model of %r was not played to set its limit of %g on %r, and may not keep it. Training had %.3g. "
                f"A run does that when it ends by itself, after {FEWEST_IN_ALL} episodes or more."
            )
            logger.warning(message, self._behavior, limit, name, self._limits.counts[self._weighing.names.index(name)])

    def _costs(self, dials: dict[str, float]) -> dict[str, float]:
        """Returns what a decision with each limited part costs, in the game's own reward."""
        costs: np.ndarray = self._limits.costs(self._weighing.positions(dials)) * self._unit()
        return {name: float(costs[self._weighing.names.index(name)]) for name in self._weighing.limits}
