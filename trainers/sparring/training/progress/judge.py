"""Which model is the best: the newest, unless an earlier one beats it now.

Training's score only says which earlier models are worth a play-off, and when.
"""

from collections.abc import Callable, Mapping, Sequence

import attrs

from sparring.collect.collector import Frozen, Rollout
from sparring.saving.checkpoint import Checkpoint, Score
from sparring.settings.behavior import BehaviorSettings
from sparring.stats.intervals import Estimate
from sparring.training.progress.candidates import Candidates
from sparring.training.progress.play_off import ENOUGH_EPISODES, FEWEST_EPISODES, LIKELY, SURELY, Entrant, PlayOff
from sparring.training.progress.scores import Scores, Window
from sparring.training.progress.skills import SkillSnapshots

SHARE, _IN_TRAINING = 0.095, 0.05
"""Of a run's steps, for all judging, and for that before the end. The episodes under way take a little more."""
_EPISODES_TO_STATE = 50


class Judge:
    """Plays the newest model off against earlier ones, and says which to ship. It touches no file.

    Only if it `plays_in_training` does it take episodes before the last step, since that changes what is learned.
    """

    kept: Candidates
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
        self._has_limits = any(each.limit is not None for each in (settings.rewards or {}).values())
        """The newest model is then the best, since earlier ones score more by breaking the limits."""
        self._earned_at: dict[int, Score | None] = {}
        """What the newest model earned in the last play-off, by its step."""
        self._from_earlier_lesson: Checkpoint | None = None
        """One from which training had fallen when its lesson ended."""
        self._start_afresh(0)

    @property
    def trials(self) -> Sequence[Frozen]:
        return self.play_off.trials if self.play_off else ()

    @property
    def is_in_doubt(self) -> bool:
        """Returns whether the newest model may or may not be the best, and no play-off has told since."""
        latest, judged = self.scores.latest, self._judged_at
        if self._has_limits or (latest and judged and not latest.differs_from(judged)):
            return False
        return bool(self.kept.challengers or self.winner)

    @property
    def earlier(self) -> tuple[Checkpoint | None, Checkpoint | None]:
        """Returns the models that the next launch needs: the leader, and another from which training has fallen."""
        return self.kept.leader, next((each for each in self.kept.challengers if each is not self.kept.leader), None)

    def begin(self, stored: Sequence[Checkpoint | None], lessons: Mapping[str, int], step: int) -> None:
        """Starts a launch. `stored` are the best model and the `earlier` ones, as they are on disk."""
        self.scores.begin_lessons(lessons, step)
        self._start_afresh(step)
        here = self.scores.measure, lessons
        best, leader, before_drop = (
            each if each and each.score and (each.score.measure, each.score.lessons) == here else None
            for each in stored
        )
        self.outdated = [stored[0]] if stored[0] and not best else []
        self.kept.resume(best, leader, before_drop)
        self._has_resumed = bool(self.kept.leader)
        if best and best.step == step:
            self._earned_at = {step: best.score}
        elif best and self.kept.leader and best.step == self.kept.leader.step and not self._has_limits:
            self.winner = best  # Only a winner is shipped in the newest's place.

    def begin_lessons(self, lessons: Mapping[str, int], step: int) -> bool:
        """Starts afresh if the lessons have changed, and returns whether they have."""
        has_fallen = bool(self.kept.challengers or self.winner)
        if changed := self.scores.begin_lessons(lessons, step):
            self._from_earlier_lesson = self.kept.leader if has_fallen else self._from_earlier_lesson
            self.outdated += filter(None, [self.kept.leader])
            self._start_afresh(step)
        return changed

    def offer(self, checkpoint: Callable[[], Checkpoint], step: int, version: int) -> None:
        """Copies the weights, or begins a play-off, if that is due. Call it whenever the learner is idle."""
        self.scores.note_version(version, step)
        if self._wants_play_off and (newest := checkpoint()).is_finite:
            earlier = self.kept.challengers or [each for each in [self.kept.leader] if each]
            self.play_off = PlayOff(newest.without_experience().copy(), earlier, 0.5, self._credit(step, _IN_TRAINING))
            self._wants_play_off = False
        self.kept.offer(checkpoint, step, version)

    def observe(self, rollout: Rollout, rating: float | None, step: int) -> list[Window]:
        """Takes a rollout from before the last step, and returns the windows that it has closed."""
        self.spent += rollout.trial_steps
        if (match := self.play_off) and match.observe(rollout):
            is_spent = match.steps >= match.budget or match.episodes >= ENOUGH_EPISODES
            if match.challenger and (is_spent or match.is_settled(self.kept.tolerance)):
                self._conclude(match, match.challenger, step)
        if not (episodes := rollout.episodes):
            return []
        self.kept.episodes_since_copy += len(episodes.length)
        windows = self.scores.observe(episodes, rating)
        for window in windows if self.kept.copies else ():
            self._take(window, step)
        if windows and self.play_off and self.play_off.has_stalled():
            self.play_off = None
        if windows and self._plays_in_training and not self.play_off and self.is_in_doubt:
            self._wants_play_off = self._credit(step, _IN_TRAINING) >= FEWEST_EPISODES * self.scores.mean_length
        return windows

    def begin_final(self, newest: Checkpoint) -> None:
        """Gives all episodes to a last play-off, if there is a doubt, or the run was long enough to pay for one."""
        length, budget = self.scores.mean_length, self._credit(newest.step, SHARE)
        models = self.kept.leader, self._from_earlier_lesson, *self.kept.challengers, *self.kept.unscored(newest.step)
        earlier = {each.step: each for each in models if each and each.step != newest.step}
        fewest = self.agents if earlier else max(self.agents, FEWEST_EPISODES)
        self.play_off = None
        if self._has_limits:
            return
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
        needs_no_more = has_enough and (
            match.is_settled(self.kept.tolerance) or (match.lead <= 0 and not self.kept.challengers)
        )
        if needs_no_more or match.steps > match.budget or match.episodes >= ENOUGH_EPISODES:
            self.end_final(is_cut_short=False)

    def end_final(self, is_cut_short: bool = True) -> None:
        """Concludes the last play-off. One that `is_cut_short` counts only if it was settled."""
        match, self.play_off = self.play_off, None
        if not (match and match.episodes) or (is_cut_short and not match.is_settled(self.kept.tolerance)):
            return
        self.has_played_final = True
        if self._take_verdict(match):
            self._judged_at = self.scores.latest
        if not self.winner:
            self._earned_at = {match.newest.model.step: self.earned(match.newest)}
            # If both have earned little, the game may be at fault, and the leader stays for the next launch.
            earns_less = self._earns_less(self.kept.leader, match.newest)
            if match.lead <= -SURELY or (self._newest_holds(match) and not earns_less):
                self.outdated += filter(None, [self.kept.leader] * earns_less)
                self.kept.lead_with(match.newest.model)

    def to_ship(self, newest: Checkpoint) -> Checkpoint | None:
        """Returns the best model. Its score is `measured` if those very weights have earned it."""
        if self.winner or not newest.is_finite:
            return self.winner or self.kept.leader
        scores = self.scores
        level = scores.latest if scores.measure == "Elo" else scores.recent and Estimate.of(scores.recent)
        score = self._earned_at.get(newest.step) or (scores.as_score(level) if level else None)
        return attrs.evolve(newest.without_experience().copy(), score=score)

    def rated_opponents(self) -> dict[str, list[Checkpoint]]:
        """Returns the kept weights that were rated in this lesson: the `snapshots`, and the `best`."""
        if not (best := self.kept.leader) or not best.score:
            return {}
        snapshots = [
            each
            for each in self.skills.snapshots
            if each.score and each.score.compares_with(best.score) and not each.score.estimated
        ]
        return {"best": [best]} | ({"snapshots": snapshots} if snapshots else {})

    def _credit(self, step: int, share: float) -> float:
        return share * step - self.spent

    def _start_afresh(self, step: int) -> None:
        self.kept = Candidates(self.scores, self.skills, step)
        self.winner = self.play_off = self._judged_at = None
        self._wants_play_off = self._has_resumed = False

    def _take(self, window: Window, step: int) -> None:
        if self.kept.take(window, step):
            self.winner = self.play_off = self._judged_at = None
        if not self.kept.challengers:
            self._has_resumed = False
        elif self._has_resumed and self.kept.windows_since_best == 1:  # Whatever has changed, it gets time to learn.
            self.scores.note_resume(step)

    def _conclude(self, match: PlayOff, challenger: Entrant, step: int) -> None:
        """Takes the outcome of a play-off in training."""
        self.play_off, self._judged_at = None, self.scores.latest
        if self._has_resumed and self._earns_less(challenger.model, challenger):
            self.game_has_changed, self._has_resumed = True, False
        if not self._take_verdict(match):
            return
        if any(each.model is self.kept.before_drop for each in match.entrants):
            self.kept.before_drop = None
        if self.winner:
            return
        if match.lead <= -SURELY:
            self.scores.note_progress(step)
            self.kept.improved_at = step
        if match.lead > -SURELY or self.game_has_changed:
            self.outdated += filter(None, [self.kept.leader])
        self.kept.lead_with(match.newest.model)

    def _take_verdict(self, match: PlayOff) -> bool:
        """Sets the `winner`, and returns whether the play-off has told. If it has not, an earlier verdict stands."""
        challenger = match.challenger
        if challenger and match.lead >= self._lead_to_win(challenger.model):
            model, leader = challenger.model, self.kept.leader
            if leader and not model.score:  # It has done at least as well as the leader.
                model = attrs.evolve(model, score=leader.score)
            self.kept.leader = model if model.score else leader
            self.winner = attrs.evolve(model, score=self.earned(challenger) or model.score)
            return True
        if holds := self._newest_holds(match):
            self.winner = None
        return holds

    def _lead_to_win(self, earlier: Checkpoint) -> float:
        """Returns the lead that an earlier model needs. A fall in training is evidence too, unless it is in Elo.

        Elo falls as a policy stops exploiting weak opponents, and a sound one gains little from an unsound one.
        """
        if self.scores.measure == "Elo":
            return SURELY
        return LIKELY / 2 if self.kept.has_fallen_from(earlier) else LIKELY

    def _newest_holds(self, match: PlayOff) -> bool:
        """Returns whether the play-off has cleared the newest model. After a fall, a short tie does not."""
        if self.scores.measure == "Elo":
            return match.lead < LIKELY
        allowed_lead = -LIKELY / 2 if self.kept.challengers and match.episodes < FEWEST_EPISODES else 0
        return match.lead <= allowed_lead or match.is_settled(self.kept.tolerance)

    def _earns_less(self, model: Checkpoint | None, entrant: Entrant) -> bool:
        """Returns whether an entrant has earned less than training did in the time of `model`."""
        return bool(model and self.scores.measure != "Elo" and self.kept.has_fallen_from(model, entrant.estimate))

    def earned(self, entrant: Entrant) -> Score | None:
        """Returns an entrant's score, if it is one to state. A return between rivals is not."""
        scores = self.scores
        if scores.measure == "Elo" or self.problem or entrant.was_cut or len(entrant.returns) < FEWEST_EPISODES:
            return None
        size, mean, variance = entrant.estimate
        # These few episodes may have missed a rare penalty or jackpot that training has met.
        earned = Estimate(size, mean, max(variance, Estimate.of(list(scores.settled) or [0]).variance))
        return Score(scores.measure, mean, size, scores.lessons or {}, margin=2 * earned.error, measured=True)
