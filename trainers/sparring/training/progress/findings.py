"""Says, once each, what a running behavior's episodes show to be wrong with its game."""

import logging
from collections import deque
from itertools import chain

from sparring.base.experience import Episodes
from sparring.base.terminal import SayOnce
from sparring.settings.behavior import BehaviorSettings
from sparring.stats.endings import ENDINGS, Outcome, outcomes_of, reward_flaws
from sparring.training.progress.scores import EPISODES, Scores

logger = logging.getLogger(__name__)

_SHORT_RUN = 50_000
"""A run that ends by `max_steps` before this was only a trial, and need not have learned anything."""


class Findings:
    """Watches how a behavior's episodes end, and whether its score means anything and rises."""

    def __init__(self, name: str, settings: BehaviorSettings, scores: Scores) -> None:
        self._name = name
        self._settings = settings
        self._scores = scores
        self._said = SayOnce(logger.warning)
        self.start_afresh()

    def start_afresh(self) -> None:
        """Forgets the episodes, as when a new lesson begins."""
        self.recent: deque[Outcome] = deque(maxlen=EPISODES)
        self._by_ending: list[deque[Outcome]] = [deque(maxlen=EPISODES) for _ in ENDINGS]
        """The latest of each kind, since an agent that exploits a flaw soon stops winning."""

    def observe(self, episodes: Episodes) -> None:
        for outcome in outcomes_of(episodes.select(episodes.is_side & ~episodes.is_piece)):
            self.recent.append(outcome)
            self._by_ending[outcome.ending].append(outcome)

    def check(self, step: int, problem: str | None, ended_by: str | None = None) -> None:
        """Warns of whatever is new. `problem` is why the score says nothing, if it does not."""
        for kind, message in reward_flaws(chain(*self._by_ending)).items():
            self._say(kind, message)
        if problem:
            self._say("score", f"Its score says nothing: {problem}. Until then, no stop rule goes by it.")
        if self._settings.plays_all_seats and self._settings.stop and self._settings.stop.reward is not None:
            cause = "its opponents learn as it does, so its return does not show its skill"
            self._say("stop", f"stop.reward does not apply: {cause}. Use stop.patience or stop.minutes.")
        long_enough = _SHORT_RUN if ended_by else self._settings.hyperparameters.typical_steps
        if not problem and (ended_by == "patience" or (step >= long_enough and ended_by != "reward")):
            self._check_learning(step)

    def _check_learning(self, step: int) -> None:
        scores = self._scores
        is_judged = scores.is_from_scratch and not self._settings.self_play
        if not is_judged or scores.has_learned or not scores.first or not scores.latest:
            return
        if scores.top_return <= 0 and not scores.latest.variance > 1e-6 * scores.latest.mean**2:
            fact = f"It has never been rewarded in {step:,} steps: every episode returns {scores.latest.mean:.3g}"
        else:
            returns = f"its episodes return {scores.latest.mean:.3g}, and the first ones {scores.first.mean:.3g}"
            fact = f"After {step:,} steps its return has not risen above that of random play: {returns}"
        fix = "If success is rare, reward progress too, or add a curriculum or demonstrations."
        self._say("learning", f"{fact}. {fix} `sparring doctor` checks the game's sensors and rewards.")

    def _say(self, kind: str, message: str) -> None:
        self._said(kind, f"Behavior {self._name!r}: {message}")
