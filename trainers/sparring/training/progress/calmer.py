"""When a run looks for its model's manner, and what its checkpoints say of that."""

import logging
from collections.abc import Callable, Sequence

import attrs

from sparring.collect.collector import Frozen, Rollout
from sparring.networks.manner import MIXED, PLAIN
from sparring.saving.checkpoint import Checkpoint, Score
from sparring.training.progress.calming import FEWEST, Calming
from sparring.training.progress.judge import Judge

logger = logging.getLogger(__name__)

_AT_THE_END, _IN_TRAINING = 0.4, 0.1
"""Of the steps so far, the most that one search is to take."""
_FIRST_STEP, _GROWTH = 50_000, 3
"""A run that is interrupted has the manner of the latest search in training. Those are this far apart."""


class Calmer:
    """Keeps the `manner` of one behavior's models. One that is plain stays so.

    Between rivals it stays mixed, since no play-off shows what an opponent could learn to exploit.
    """

    def __init__(self, behavior: str) -> None:
        self._behavior = behavior
        self.manner = PLAIN
        self.search: Calming | None = None
        self.searched_at = 0
        self._earned_at: dict[int, Score | None] = {}

    @property
    def trials(self) -> Sequence[Frozen]:
        return self.search.trials if self.search else ()

    def offer(self, checkpoint: Callable[[], Checkpoint], judge: Judge, step: int) -> None:
        """Begins a search in training, if one is due."""
        is_due = step >= max(_FIRST_STEP, _GROWTH * self.searched_at) and judge.scores.has_learned
        if is_due and not (self.search or judge.play_off) and self._can_judge(judge, _IN_TRAINING * step):
            self.searched_at = step
            self._begin(checkpoint().without_experience().copy(), judge, 0.5, _IN_TRAINING * step)

    def begin_final(self, model: Checkpoint, judge: Judge, step: int) -> None:
        """Gives all episodes to a last search, unless the run was too short to pay for one."""
        if self._can_judge(judge, step):
            self._begin(model, judge, 1, _AT_THE_END * step)

    def observe(self, rollout: Rollout, judge: Judge) -> Rollout:
        """Takes a rollout. Returns it for the judge, without the steps that were this search's."""
        if judge.play_off and self.search:  # That comes first, and this one begins again after it.
            self.search, self.searched_at = None, 0
        if not (search := self.search):
            return rollout
        search.observe(rollout)
        if search.verdict:
            self.manner, self._earned_at = search.verdict, {search.model.step: judge.earned(search.calm)}
            logger.info("%s", _describe(self._behavior, search))
        if search.verdict or search.has_stalled:
            self.search = None
        return rollout._replace(trial_steps=0)

    def meet_rivals(self) -> None:
        self.search, self.manner = None, PLAIN if self.manner == PLAIN else MIXED

    def stamp(self, checkpoint: Checkpoint) -> Checkpoint:
        """Returns a checkpoint with the manner, and with what it has earned in that."""
        earned = self._earned_at.get(checkpoint.step) if self.manner.choosing == "steady" else None
        if (checkpoint.manner, checkpoint.manner_score) == (self.manner, earned):
            return checkpoint
        return attrs.evolve(checkpoint, manner=self.manner, manner_score=earned)

    def _can_judge(self, judge: Judge, steps: float) -> bool:
        has_score = judge.scores.measure != "Elo" and not judge.problem
        return self.manner != PLAIN and has_score and 0 < 2 * FEWEST * judge.scores.mean_length <= steps

    def _begin(self, model: Checkpoint, judge: Judge, share: float, budget: float) -> None:
        self.search = Calming(model, judge.scores, share, budget) if model.is_finite else None


def _describe(behavior: str, search: Calming) -> str:
    assert search.verdict
    returns = f"it returns {search.calm.estimate.mean:.3f}, against {search.as_trained.estimate.mean:.3f}"
    if search.verdict.choosing != "steady":
        return f"The model of {behavior!r} keeps its randomness. Without that, {returns}."
    smooth = f" and with a smoothing of {search.verdict.smooth:g}" if search.verdict.smooth else ""
    return f"The model of {behavior!r} plays calmly, with no randomness{smooth}: {returns} as it was trained."
