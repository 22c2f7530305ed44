"""Searches for settings with Optuna, and confirms the leaders on fresh seeds."""

import logging
import sqlite3
import statistics
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import attrs

from sparring.base.errors import SparringError
from sparring.base.files import safe_name
from sparring.base.stored_run import STUDY
from sparring.settings.overrides import Overrides
from sparring.settings.run import RunSettings
from sparring.tools.experiments.comparison import mean_score
from sparring.tools.experiments.pool import Ended, Pool
from sparring.tools.experiments.records import ScoreCurve, from_rank, rank, score_curves
from sparring.tools.experiments.space import SearchSpace, rounded
from sparring_envs.extras import import_extra

logger = logging.getLogger(__name__)

LEADERS = 3
CONFIRMING_SEEDS = 3
UNCHANGED = "unchanged"
NO_SELF_PLAY = (
    "Under self-play a return does not tell how good a policy is, so there is nothing to search by. Train a few "
    "variants with --set, and play them against each other with `sparring tournament`."
)
_STAGES = 10
"""The equal parts of a trial's steps. It may be pruned between two of them."""
_STAGES_UNPRUNED = 3
_TRIALS_UNPRUNED = 5
_MOST_REFUSED = 100
_MOST_FAILED_AT_FIRST = 5


class Candidate(NamedTuple):
    """Some settings, with their scores on the confirming seeds."""

    name: str
    overrides: Overrides
    scores: list[float]


@contextmanager
def open_study(folder: Path, fingerprints: Sequence[str], seed: int) -> Iterator[Any]:
    """Opens the study in a run's folder, or creates it. One that searched something else is refused.

    It must have one of the `fingerprints`, and gets the first.
    """
    optuna = import_extra("optuna", "tune")
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    # The path is not put into the URL, where some of its characters would have a meaning.
    options = {"creator": lambda: sqlite3.connect(folder / STUDY, check_same_thread=False)}
    storage = optuna.storages.RDBStorage("sqlite://", engine_kwargs=options)
    try:
        study = optuna.create_study(storage=storage, study_name="search", direction="maximize", load_if_exists=True)
        sampler_seed = (seed + len(study.trials)) % 2**32
        study.sampler = optuna.samplers.TPESampler(n_startup_trials=8, seed=sampler_seed, constant_liar=True)
        if study.user_attrs.get("fingerprint", fingerprints[0]) not in fingerprints:
            raise SparringError(
                f"{folder} is a search with other settings. Put them back, start again with --force, or choose "
                "another --run-id."
            )
        study.set_user_attr("fingerprint", fingerprints[0])
        yield study
    finally:
        storage.remove_session()
        storage.engine.dispose()


@attrs.define(eq=False, slots=False)
class Search:
    """Runs a study's trials in a pool. A trial's score is its mean return over the second half of its steps.

    With a curriculum it is the `rank` of that, so that a later lesson comes first. A trial that fails or is refused
    is told as pruned. Optuna's sampler never sees a failed one, and would keep coming back to its settings.

    `load` gives the configuration with some overrides, and raises if they contradict each other.
    """

    _study: Any
    _space: SearchSpace
    _load: Callable[[Overrides], RunSettings]
    _pool: Pool
    _behavior: str | None
    _seed: int
    _states: Any = attrs.Factory(lambda: import_extra("optuna", "tune").trial.TrialState)
    _trials: dict[str, Any] = attrs.Factory(dict)
    _stages: Counter[str] = attrs.Factory(Counter)

    @cached_property
    def has_lessons(self) -> bool:
        return any(each.curriculum[1:] for each in (self._load({}).environment_parameters or {}).values())

    def explore(self, count: int) -> None:
        """Runs trials until the study has `count` that have ended. Those that a kill left open go on first."""
        for trial in self._study.get_trials(states=[self._states.RUNNING]):
            if "name" in trial.user_attrs:
                self._study.enqueue_trial(trial.params, {"name": trial.user_attrs["name"]})
            self._study.tell(trial.number, state=self._states.FAIL)
        pool = self._pool
        ended = len(self._ended())
        while pool.running or (ended < count and not pool.stopping):
            while pool.has_room and ended + len(pool.running) < count:
                self._start_trial()
            for each in pool.wait(f"{ended} of {count} trials have ended"):
                if self._end_trial(each):
                    ended += 1
            self._prune()

    def confirm(self) -> list[Candidate]:
        """Trains the leading trials and the file's own settings on fresh seeds, and returns them, the best first."""
        scored = sorted(self._study.get_trials(states=[self._states.COMPLETE]), key=self._value, reverse=True)
        if not scored:
            raise SparringError(
                "No trial has a score. Put right what their messages say, and start again with --force."
            )
        candidates = [
            Candidate(trial.user_attrs["name"], self._space.within(trial.params), []) for trial in scored[:LEADERS]
        ]
        candidates.insert(0, Candidate(UNCHANGED, {}, []))  # So it wins a tie.
        jobs = {
            f"confirm-{each.name}/seed-{seed}": (each, seed)
            for each in candidates
            for seed in range(self._seed + 1, self._seed + 1 + CONFIRMING_SEEDS)
        }
        key = "confirmed ranks" if self.has_lessons else "confirmed"
        known = self._study.user_attrs.get(key, {})
        logger.info("Confirming %s on %d fresh seeds.", ", ".join(each.name for each in candidates), CONFIRMING_SEEDS)
        waiting = [(name, self._load(each.overrides), seed) for name, (each, seed) in jobs.items() if name not in known]
        for name, error, cut_short in self._pool.run_all(waiting, "confirming runs"):
            if not error and not cut_short and (score := self._score(name)) is not None:
                known[name] = score
                self._study.set_user_attr(key, known)
        for name in jobs.keys() & known.keys():
            jobs[name][0].scores.append(known[name])
        # One that failed on a seed is behind those that did not.
        return sorted(candidates, key=lambda each: (-len(each.scores), -statistics.fmean(each.scores or [0])))

    def _value(self, trial: Any) -> float:
        """Returns a trial's score. Under a curriculum it is read again, since a stored study may have no ranks."""
        if self.has_lessons:
            return self._score(trial.user_attrs["name"]) or 0
        return trial.value

    def _ended(self) -> list[Any]:
        trials = self._study.get_trials(deepcopy=False)
        return [trial for trial in trials if trial.user_attrs.get("ended") and trial.state.is_finished()]

    def _start_trial(self) -> None:
        for _ in range(_MOST_REFUSED):
            trial = self._study.ask()
            try:
                settings = self._load(self._space.suggest(trial))
            except SparringError as error:
                refusal = error
                self._study.tell(trial, state=self._states.PRUNED)
                continue
            taken = {each.user_attrs.get("name") for each in self._study.get_trials(deepcopy=False)} - {None}
            name = trial.user_attrs.get("name", f"trial-{len(taken) + 1}")
            trial.set_user_attr("name", name)
            self._trials[name] = trial
            self._pool.start(name, settings, self._seed)
            return
        raise SparringError(f"The search space gives only settings that are refused, such as: {refusal}")

    def _prune(self) -> None:
        """Stops each trial whose return is below the median of those before it, at the same share of its steps."""
        for name, running in self._pool.running.items():
            own = [each for each in running.behaviors if self._behavior in (None, each.name)]
            if any(each.elo is not None for each in own):  # `auto` has found rivals.
                raise SparringError(NO_SELF_PLAY)
            scored = [(each.lesson, each.reward) for each in own if each.reward is not None]
            rewards = [rank(lesson, reward) if self.has_lessons else reward for lesson, reward in scored]
            stage = min((_STAGES * each.step // max(each.max_steps, 1) for each in own), default=0)
            if rewards and self._stages[name] < stage < _STAGES and not running.stop:
                self._stages[name] = stage
                self._trials[name].report(statistics.fmean(rewards), stage)
                running.stop = self._is_behind(self._trials[name].number, stage)

    def _is_behind(self, number: int, stage: int) -> bool:
        """Returns whether a trial's last two reports are below the median of the completed trials' at this stage.

        Optuna's `MedianPruner` goes by a trial's best report, and so keeps one that has collapsed.
        """
        trials = self._study.get_trials(deepcopy=False)
        completed = [each.intermediate_values for each in trials if each.state == self._states.COMPLETE]
        others = [reports[stage] for reports in completed if stage in reports]
        if stage < _STAGES_UNPRUNED or len(completed) < _TRIALS_UNPRUNED or not others:
            return False
        own = trials[number].intermediate_values
        return bool(max(own[each] for each in sorted(own)[-2:]) < statistics.median(others))

    def _end_trial(self, ended: Ended) -> bool:
        """Tells the study how a trial has ended. Returns False for one that was interrupted, and will go on."""
        name, error, cut_short = ended
        trial = self._trials.pop(name)
        if cut_short and self._pool.stopping:
            return False
        score = None if error or cut_short else self._score(name)
        state = self._states.PRUNED if score is None else self._states.COMPLETE
        if score is not None:
            outcome = f"scored {describe_score(score, self.has_lessons)}"
        elif cut_short:
            outcome = "was pruned"
        else:
            outcome = "failed" if error else "ended no episode"
            trial.set_user_attr("failed", True)
        trial.set_user_attr("ended", True)
        self._study.tell(trial, score, state)
        logger.info("%s %s, with %s.", name, outcome, describe_overrides(rounded(trial.params)))
        so_far = self._ended()
        if len(so_far) >= _MOST_FAILED_AT_FIRST and all(each.user_attrs.get("failed") for each in so_far):
            problem = f"The first {len(so_far)} trials have no score."
            raise SparringError(f"{problem} Put that right, and start again with --force.")
        return True

    def _score(self, name: str) -> float | None:
        settings = self._load({})
        curves = score_curves(settings.checkpoint_settings.folder / name)
        wanted = [curves[key] for key in curves if self._behavior is None or key == safe_name(self._behavior)]
        # A stop rule may end a good trial early, and its last score then holds.
        steps = max(block.max_steps for block in settings.blocks)
        scores = [
            _late_rank(each, steps) if self.has_lessons else mean_score(each, steps / 2, steps) for each in wanted
        ]
        return statistics.fmean(scores) if scores else None


def _late_rank(curve: ScoreCurve, steps: int) -> float:
    """Returns the rank of the last lesson's mean return in the second half of `steps`."""
    own = curve.lessons == curve.lessons[-1]
    last = ScoreCurve(*(column[own] for column in curve))
    return float(rank(curve.lessons[-1], mean_score(last, max(steps / 2, last.steps[0]), steps)))


def describe_score(value: float, is_rank: bool) -> str:
    if not is_rank:
        return f"{value:.3f}"
    lesson, score = from_rank(value)
    return f"{score:.3f} in lesson {lesson}"


def describe_overrides(overrides: Overrides) -> str:
    return " ".join(f"{key.removeprefix('hyperparameters.')}={value}" for key, value in overrides.items())
