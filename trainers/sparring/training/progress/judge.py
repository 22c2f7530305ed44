"""Which model is the best: the newest, unless an earlier one beats it now.

Training's score only says which earlier model is worth a play-off, and when. It lags behind the weights, so copies of
them wait, and a window's score goes to the copy that played in its middle.
"""

from collections.abc import Callable, Mapping, Sequence

import attrs
import numpy as np

from sparring.collect.collector import Frozen, Rollout
from sparring.saving.checkpoint import Checkpoint, Score
from sparring.settings.behavior import BehaviorSettings
from sparring.stats.intervals import Estimate
from sparring.training.progress.play_off import ENOUGH_EPISODES, FEWEST_EPISODES, LIKELY, SURELY, Entrant, PlayOff
from sparring.training.progress.scores import COPY_GROWTH, LARGEST_WINDOW, Scores, Window
from sparring.training.progress.skills import SkillSnapshots

SHARE, _IN_TRAINING = 0.095, 0.05
"""Of a run's steps, for all judging, and for that before the end. The episodes under way take a little more."""
_TOLERANCE = 0.04
"""The share of all that a run has gained by which two models may differ and count as equal."""
_EPISODES_TO_STATE = 50
_MOST_COPIES = 10


class Judge:
    """Keeps the models that may be the best, and plays them off. It touches no file.

    Only if it `plays_in_training` does it take episodes before the last step, since that changes what is learned.
    """

    leader: Checkpoint | None
    """The model whose score in training is the highest, after a margin for luck."""
    _previous: Checkpoint | None
    _before_drop: Checkpoint | None
    """The last window's model, and the one before the steepest drop. In a game that gets harder, that is no leader."""
    winner: Checkpoint | None
    """An earlier model that has beaten the newest, while that stands."""
    play_off: PlayOff | None
    _judged_at: Estimate | None
    """Training's score at the last play-off."""
    _wants_play_off: bool

    def __init__(self, settings: BehaviorSettings, plays_in_training: bool = False) -> None:
        self.scores = Scores(settings)
        self.skills = SkillSnapshots()
        self.spent = 0
        """The steps of all the run's play-offs and rating matches."""
        self.outdated: list[Checkpoint] = []
        """Former best models, whose scores are of another lesson or game, until they have been saved."""
        self.problem: str | None = None
        """Why the score says nothing, if it does not. It then ends no run, and is not stated."""
        self.agents = 1
        self.has_played_final = False
        self.game_has_changed = False
        """A play-off has shown that the game pays less than before the resume."""
        self._plays_in_training = plays_in_training
        self._episodes_since_copy = 0
        self._earned_at: dict[int, Score | None] = {}
        """What the newest model earned in the last play-off, by its step."""
        self._from_earlier_lesson: Checkpoint | None = None
        """One from which training had fallen when its lesson ended."""
        self._start_afresh(0)

    @property
    def trials(self) -> Sequence[Frozen]:
        return [each.frozen for each in self.play_off.entrants] if self.play_off else ()

    @property
    def challengers(self) -> list[Checkpoint]:
        """Returns the earlier models from whose scores training has fallen."""
        models = {each.step: each for each in (self._before_drop, self.leader) if each and self._has_fallen_from(each)}
        return list(models.values())

    @property
    def is_in_doubt(self) -> bool:
        """Returns whether the newest model may or may not be the best, and no play-off has told since."""
        latest, judged = self.scores.latest, self._judged_at
        if latest and judged and not latest.differs_from(judged):
            return False
        return bool(self.challengers or self.winner)

    @property
    def earlier(self) -> tuple[Checkpoint | None, Checkpoint | None]:
        """Returns the models that the next launch needs: the leader, and another from which training has fallen."""
        return self.leader, next((each for each in self.challengers if each is not self.leader), None)

    def begin(self, stored: Sequence[Checkpoint | None], lessons: Mapping[str, int], step: int) -> None:
        """Starts a launch. `stored` are the best model and the `earlier` ones, as they are on disk."""
        self.scores.begin_lessons(lessons, step)
        self._start_afresh(step)
        here = self.scores.measure, lessons
        best, leader, self._before_drop = (
            each if each and each.score and (each.score.measure, each.score.lessons) == here else None
            for each in stored
        )
        self.outdated = [stored[0]] if stored[0] and not best else []
        self._previous, self.leader = best, leader or best
        if self.leader:
            self._highest, self._has_resumed = self.leader.score_value, True
        if best and best.step == step:
            self._earned_at = {step: best.score}
        elif best and self.leader and best.step == self.leader.step:  # Only a winner is shipped in the newest's place.
            self.winner = best

    def begin_lessons(self, lessons: Mapping[str, int], step: int) -> bool:
        """Starts afresh if the lessons have changed, and returns whether they have."""
        has_fallen = bool(self.challengers or self.winner)
        if changed := self.scores.begin_lessons(lessons, step):
            self._from_earlier_lesson = self.leader if has_fallen else self._from_earlier_lesson
            self.outdated += filter(None, [self.leader])
            self._start_afresh(step)
        return changed

    def offer(self, checkpoint: Callable[[], Checkpoint], step: int, version: int) -> None:
        """Copies the weights, or begins a play-off, if that is due. Call it whenever the learner is idle."""
        self.scores.note_version(version, step)
        if self._wants_play_off and (newest := checkpoint()).is_finite:
            earlier = self.challengers or [each for each in [self.leader] if each]
            self.play_off = PlayOff(newest.without_experience().copy(), earlier, 0.5, self._credit(step, _IN_TRAINING))
            self._wants_play_off = False
        copies, began_at = self._copies, self.scores.began_at
        if copies:
            last = max(copies)
            has_grown = step - began_at >= COPY_GROWTH * (copies[last].step - began_at)
            if version == last or not (has_grown or 2 * self._episodes_since_copy >= LARGEST_WINDOW):
                return
        if (copy := checkpoint().without_experience().copy()).is_finite:
            copies[version] = copy
            self._episodes_since_copy = 0
        if len(copies) > _MOST_COPIES:
            steps = np.array([each.step for each in copies.values()])
            del copies[list(copies)[1 + np.argmin(steps[2:] - steps[:-2])]]  # The one whose neighbours are closest.

    def observe(self, rollout: Rollout, rating: float | None, step: int) -> list[Window]:
        """Takes a rollout from before the last step, and returns the windows that it has closed."""
        self.spent += rollout.trial_steps
        if (match := self.play_off) and match.observe(rollout):
            is_spent = match.steps >= match.budget or match.episodes >= ENOUGH_EPISODES
            if match.challenger and (is_spent or match.is_settled(self._tolerance)):
                self._conclude(match, match.challenger, step)
        if not (episodes := rollout.episodes):
            return []
        self._episodes_since_copy += len(episodes.length)
        windows = self.scores.observe(episodes, rating)
        for window in windows if self._copies else ():
            self._take(window, step)
        if windows and self._plays_in_training and not self.play_off and self.is_in_doubt:
            self._wants_play_off = self._credit(step, _IN_TRAINING) >= FEWEST_EPISODES * self.scores.mean_length
        return windows

    def begin_final(self, newest: Checkpoint) -> None:
        """Gives all episodes to a last play-off, if there is a doubt, or the run was long enough to pay for one."""
        length, budget = self.scores.mean_length, self._credit(newest.step, SHARE)
        models = self.leader, self._from_earlier_lesson, *self.challengers
        earlier = {each.step: each for each in models if each and each.step != newest.step}
        fewest = self.agents if earlier else max(self.agents, FEWEST_EPISODES)
        self.play_off = None
        if self.is_in_doubt or self._from_earlier_lesson:
            budget = max(budget, 2 * length * max(self.agents, FEWEST_EPISODES))
        if 0 < fewest * length <= budget and newest.is_finite:
            # An episode that may never end is cut, for all entrants alike.
            horizon = max(budget / max(self.agents, FEWEST_EPISODES), min(2 * length, budget / self.agents))
            self.play_off = PlayOff(newest.without_experience().copy(), [*earlier.values()], 1, budget, int(horizon))

    def observe_final(self, rollout: Rollout) -> None:
        if not (match := self.play_off):
            return
        self.spent += rollout.trial_steps
        match.steps += rollout.decisions
        has_enough = match.observe(rollout) and match.episodes >= _EPISODES_TO_STATE
        needs_no_more = has_enough and (match.is_settled(self._tolerance) or (match.lead <= 0 and not self.challengers))
        if needs_no_more or match.steps > match.budget or match.episodes >= ENOUGH_EPISODES:
            self.end_final(is_cut_short=False)

    def end_final(self, is_cut_short: bool = True) -> None:
        """Concludes the last play-off. One that `is_cut_short` counts only if it was settled."""
        match, self.play_off = self.play_off, None
        if not (match and match.episodes) or (is_cut_short and not match.is_settled(self._tolerance)):
            return
        self.has_played_final = True
        if self._take_verdict(match):
            self._judged_at = self.scores.latest
        if not self.winner:
            self._earned_at = {match.newest.model.step: self._earned(match.newest)}
            # If both have earned little, the game may be at fault, and the leader stays for the next launch.
            earns_less = self._earns_less(self.leader, match.newest)
            if match.lead <= -SURELY or (self._newest_holds(match) and not earns_less):
                self.outdated += filter(None, [self.leader] * earns_less)
                self._lead_with(match.newest.model)

    def to_ship(self, newest: Checkpoint) -> Checkpoint | None:
        """Returns the best model. Its score is `measured` if those very weights have earned it."""
        if self.winner or not newest.is_finite:
            return self.winner or self.leader
        scores = self.scores
        level = scores.latest if scores.measure == "Elo" else scores.recent and Estimate.of(scores.recent)
        score = self._earned_at.get(newest.step) or (scores.as_score(level) if level else None)
        return attrs.evolve(newest.without_experience().copy(), score=score)

    def rated_opponents(self) -> dict[str, list[Checkpoint]]:
        """Returns the kept weights that were rated in this lesson: the `snapshots`, and the `best`."""
        if not (best := self.leader) or not best.score:
            return {}
        snapshots = [
            each
            for each in self.skills.snapshots
            if each.score and each.score.compares_with(best.score) and not each.score.estimated
        ]
        return {"best": [best]} | ({"snapshots": snapshots} if snapshots else {})

    @property
    def _tolerance(self) -> float:
        """Returns the difference in the score that does not matter."""
        first, leader = self.scores.first, self.leader
        return _TOLERANCE * max(leader.score_value - first.mean, 0) if first and leader else 0

    def _credit(self, step: int, share: float) -> float:
        return share * step - self.spent

    def _has_fallen_from(self, model: Checkpoint, to: Estimate | None = None) -> bool:
        if not ((now := to or self.scores.latest) and model.score):
            return False
        gap = model.score_value - now.mean
        return gap > max(model.score.margin + LIKELY * now.error, self._tolerance, 1e-5 * abs(now.mean))

    def _start_afresh(self, step: int) -> None:
        self._drop = 0.0
        self.leader = self._previous = self._before_drop = self.winner = self.play_off = self._judged_at = None
        self._wants_play_off = self._has_resumed = False
        self._highest = -np.inf
        self.improved_at = step
        """The step at which a new leader last had a higher score than all before."""
        self.windows_since_best = 0
        self._copies: dict[int, Checkpoint] = {}
        """By version, the oldest first."""

    def _take(self, window: Window, step: int) -> None:
        """Gives a window's score to the copy that played in its middle."""
        scores = self.scores
        version = min(self._copies, key=lambda each: abs(each - window.version))
        passed = [self._copies.pop(each) for each in list(self._copies) if each < version]
        scored = attrs.evolve(self._copies[version], score=scores.as_score(window.score))
        if passed and not self.skills.snapshots and scores.is_from_scratch and scores.random_rating is not None:
            untrained = Estimate(window.score.size, scores.random_rating, 0)
            self.skills.add(attrs.evolve(passed[0], score=scores.as_score(untrained)), [])
        self.skills.add(scored, passed)
        self.windows_since_best += 1
        if not (self._before_drop and self._has_fallen_from(self._before_drop)):
            self._before_drop, self._drop = None, 0
        if self._previous and (drop := self._previous.score_value - window.score.mean) > self._drop:
            self._before_drop, self._drop = self._previous, drop
        self._previous = scored
        if not self.challengers:
            self._has_resumed = False
        elif self._has_resumed and self.windows_since_best == 1:  # Whatever has changed, it gets time to learn anew.
            scores.note_resume(step)
        if not self.leader or _lower_bound(scored) >= _lower_bound(self.leader):
            self.leader = scored
            self.winner = self.play_off = self._judged_at = None
            if window.score.mean > self._highest:
                self._highest, self.improved_at, self.windows_since_best = window.score.mean, step, 0

    def _conclude(self, match: PlayOff, challenger: Entrant, step: int) -> None:
        """Takes the outcome of a play-off in training."""
        self.play_off, self._judged_at = None, self.scores.latest
        if self._has_resumed and self._earns_less(challenger.model, challenger):
            self.game_has_changed, self._has_resumed = True, False
        if not self._take_verdict(match):
            return
        if any(each.model is self._before_drop for each in match.entrants):
            self._before_drop = None
        if self.winner:
            return
        if match.lead <= -SURELY:
            self.scores.note_progress(step)
            self.improved_at = step
        if match.lead > -SURELY or self.game_has_changed:
            self.outdated += filter(None, [self.leader])
        self._lead_with(match.newest.model)

    def _take_verdict(self, match: PlayOff) -> bool:
        """Sets the `winner`, and returns whether the play-off has told. If it has not, an earlier verdict stands."""
        challenger = match.challenger
        # A fall in training is evidence too.
        if challenger and match.lead >= (LIKELY / 2 if self._has_fallen_from(challenger.model) else LIKELY):
            self.leader = challenger.model
            self.winner = attrs.evolve(challenger.model, score=self._earned(challenger) or challenger.model.score)
            return True
        if holds := self._newest_holds(match):
            self.winner = None
        return holds

    def _newest_holds(self, match: PlayOff) -> bool:
        """Returns whether the play-off has cleared the newest model. After a fall, a short tie does not."""
        allowed_lead = -LIKELY / 2 if self.challengers and match.episodes < FEWEST_EPISODES else 0
        return match.lead <= allowed_lead or match.is_settled(0 if self.scores.measure == "Elo" else self._tolerance)

    def _earns_less(self, model: Checkpoint | None, entrant: Entrant) -> bool:
        """Returns whether an entrant has earned less than training did in the time of `model`."""
        return bool(model and self.scores.measure != "Elo" and self._has_fallen_from(model, entrant.estimate))

    def _lead_with(self, model: Checkpoint) -> None:
        if latest := self.scores.latest:
            self.leader = attrs.evolve(model, score=self.scores.as_score(latest))
            self._highest = latest.mean

    def _earned(self, entrant: Entrant) -> Score | None:
        """Returns an entrant's score, if it is one to state. A return between rivals is not."""
        scores = self.scores
        if scores.measure == "Elo" or self.problem or entrant.was_cut or len(entrant.returns) < FEWEST_EPISODES:
            return None
        size, mean, _ = earned = entrant.estimate
        return Score(scores.measure, mean, size, scores.lessons or {}, margin=2 * earned.error, measured=True)


def _lower_bound(checkpoint: Checkpoint) -> float:
    """Returns a model's score less its margin for luck."""
    assert checkpoint.score
    return checkpoint.score.value - checkpoint.score.margin
