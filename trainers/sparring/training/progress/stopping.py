"""The rules that end a behavior's training before `max_steps`."""

import math
from typing import NamedTuple

from sparring.settings.behavior import AUTO, BehaviorSettings, StopSettings
from sparring.stats.intervals import Estimate
from sparring.training.progress.judge import Judge
from sparring.training.progress.scores import EPISODES, PROGRESS

GROWTH = 3
"""With `patience: auto`, a run goes on to this many times the steps at which it last made progress."""
FEWEST_STEPS = 30_000
_LONGER_SEARCH = 10
_PRECISE_RATING = 35
"""The standard error of Elo down to which rating matches must have come, before they can show that it has stalled."""


class StopReason(NamedTuple):
    """Describes a stop rule that is met: its key in the YAML, and the facts in words."""

    rule: str
    reason: str


class StopRules:
    """Applies a behavior's `stop` block to its scores."""

    def __init__(self, settings: BehaviorSettings, judge: Judge) -> None:
        self._rules = settings.stop or StopSettings()
        self._long_patience = settings.hyperparameters.patience
        self._plays_all_seats = settings.plays_all_seats
        self._judge = judge
        self._scores = judge.scores
        self._checked_count = 0
        self._patience: tuple[Estimate | None, int, str] = None, 0, ""
        self.is_automatic = self._rules.patience == AUTO

    def reason(self, step: int, seconds: float, last_lesson: bool) -> StopReason | None:
        """Returns the first rule that is met, if any is."""
        rules = self._rules
        if (mark := self._mark) is not None and last_lesson and (mean := self._reached(mark)) is not None:
            return StopReason("reward", f"its last {EPISODES} episodes average {mean:.3f}, against {mark:g}")
        if rules.minutes is not None and seconds >= 60 * rules.minutes:
            return StopReason("minutes", f"{rules.minutes:g} minutes have passed")
        # With one window, or none since the best one, there is no sign yet that learning has stalled.
        is_unsure = self._judge.play_off or self._scores.latest is self._scores.first
        if self._steps_left(step) > 0 or is_unsure or not (self.is_automatic or self._judge.kept.windows_since_best):
            return None
        if not self.is_automatic:
            waited = step - self._judge.kept.improved_at
            return StopReason("patience", f"it has had no higher score for {waited} steps")
        _, _, conclusion = self._patience
        return StopReason("patience", conclusion.format(steps=step - self._scores.began_at)) if last_lesson else None

    def seconds_left(self, seconds: float) -> float | None:
        return None if self._rules.minutes is None else max(60 * self._rules.minutes - seconds, 0)

    def outlook(self, step: int) -> str | None:
        """Returns, for the live view, the rules that may end the run at a time that cannot be known."""
        parts = [] if self._mark is None else [f"at reward {self._mark:g}"]
        if (left := self._steps_left(step)) < math.inf:
            parts.append(f"in {left:,.0f} steps unless it improves" if left > 0 else "soon unless it improves")
        elif self._rules.patience and not self._judge.problem:
            parts.append("when it no longer improves")
        return f"stops {', or '.join(parts)}" if parts else None

    @property
    def _mark(self) -> float | None:
        """Returns `stop.reward`, unless the return says nothing of skill, as when the policy plays against itself."""
        return None if self._plays_all_seats or self._judge.problem else self._rules.reward

    def _steps_left(self, step: int) -> float:
        patience, scores = self._rules.patience, self._scores
        if patience is None or self._judge.problem or not scores.latest:
            return math.inf
        if isinstance(patience, int):
            return self._judge.kept.improved_at + patience - step
        if scores.rating is not None and scores.latest.error > _PRECISE_RATING:
            return math.inf
        if self._patience[0] is not scores.latest:
            self._patience = scores.latest, *self._automatic_patience(scores.latest.mean)
        return scores.began_at + self._patience[1] - step

    def _automatic_patience(self, level: float) -> tuple[int, str]:
        """Returns the lesson's steps after which `patience: auto` ends the run, and what it then concludes."""
        scores = self._scores
        top, progress_at = scores.top_return, scores.progress_at
        is_rated = scores.measure == "Elo"
        if scores.is_from_scratch and not scores.has_learned and not is_rated:
            return _LONGER_SEARCH * self._long_patience, "it has found nothing in {steps:,} steps"
        stalled = f"its {scores.measure} has stayed near {level:.4g} since step {scores.began_at + progress_at:,}"
        usual = max(GROWTH * progress_at, FEWEST_STEPS)
        if not is_rated and 0 < top <= level + PROGRESS * scores.gain:  # Even its best episode would be no progress.
            return usual, f"it is done: {stalled}, close to its best episode's {top:.4g}"
        doubt = "" if is_rated else f". Its best episode returned {top:.4g}, so more may be possible"
        return max(usual, progress_at + self._long_patience), stalled + doubt

    def _reached(self, mark: float) -> float | None:
        """Returns the mean of the last episodes if it reaches `mark`, and not by luck.

        Among thousands of episodes, some hundred in a row are lucky. So those, or a longer run of the latest, must also
        be surely above the mark, less a twentieth of the way to it from the first score.
        """
        scores = self._scores
        is_new = scores.settled_count != self._checked_count
        self._checked_count = scores.settled_count
        if not is_new or len(scores.settled) < EPISODES:
            return None
        returns = list(scores.settled)
        last = Estimate.of(returns[-EPISODES:])
        if last.mean < mark:
            return None
        least = mark - abs(mark - scores.first.mean) / 20 if scores.first else mark
        latest = (Estimate.of(returns[-count:]) for count in (EPISODES, 3 * EPISODES, len(returns)))
        return last.mean if any(each.mean - 3 * each.error >= least for each in latest) else None
