"""A training run: a trainer for each behavior that the games show, and the curriculum and league that they share."""

import logging
from collections.abc import Mapping
from contextlib import ExitStack
from functools import partial
from typing import Any

import attrs
import numpy as np
import torch

from sparring.base.errors import SparringError, did_you_mean
from sparring.base.experience import Episodes
from sparring.base.state import Stateful
from sparring.collect.collector import Collector
from sparring.collect.env_manager import StepResult, TeamInfo
from sparring.games.interface import GameControls
from sparring.saving import logs
from sparring.saving.checkpoint import Checkpoint
from sparring.saving.checkpointer import Checkpointer
from sparring.saving.mlagents.folder import read_original_status
from sparring.saving.opponents import read_opponents, write_opponents
from sparring.saving.run_folder import RunFolder
from sparring.saving.saver import Scope, Write, Writes
from sparring.settings.run import RunSettings
from sparring.stats.game_statistics import GameStatistics
from sparring.stats.matches import Meeting, Seat
from sparring.stats.timers import Timers
from sparring.training.awaited import AwaitedBehaviors
from sparring.training.curriculum import BehaviorProgress, Curriculum
from sparring.training.league import League
from sparring.training.progress.rating_matches import RatingMatches
from sparring.training.progress.rivals import Rivals
from sparring.training.reporter import Listeners, Reporter
from sparring.training.starting_point import fitted_to_game, imported, require_same_shapes, starting_point
from sparring.training.trainer import Trainer

logger = logging.getLogger(__name__)


@attrs.define(eq=False, repr=False, slots=False)
class TrainingRun(Stateful):
    """Creates the trainers, hands each its rollouts, and moves the curriculum and the league on."""

    saved = ("serial", "curriculum", "league", "_rating_matches")

    _settings: RunSettings
    _folder: RunFolder
    _seed: int
    _device: torch.device
    _timers: Timers
    _listeners: Listeners

    def __attrs_post_init__(self) -> None:
        self.trainers: dict[str, Trainer] = {}
        self.curriculum = Curriculum(self._settings, self._seed)
        self.league = League(self._seed)
        self._rating_matches = RatingMatches(self._seed)
        self._rivals = Rivals()
        self.serial = 0
        """The number of saves, which tells whose checkpoint has the newest shared state."""
        self.callback_wants_stop = self.folder_changed = False
        self._game_statistics = GameStatistics()
        self._settings_fit = not self._folder.sources.resumed
        """Settings that a resume may yet refuse must not replace the run's own."""
        self._awaited = AwaitedBehaviors(self._settings.env_settings.timeout_wait)
        self._warned_blocks: set[str] = set()
        self._configured: RunSettings | None = None
        """What configuration.yaml was last written with."""
        self._resume()
        self.curriculum.announce(self.curriculum.lessons)

    @property
    def finished(self) -> bool:
        """Returns whether every behavior has stopped learning, or has left the game."""
        if not self.trainers:
            return False
        unfinished = self.unfinished
        return not unfinished or self._awaited.give_up(unfinished)

    @property
    def unfinished(self) -> list[str]:
        """Returns the behaviors that have steps to go, with those of a resumed run that the game has not shown yet."""
        resumed = self._folder.sources.resumed
        blocks = {name: self._settings.find_behavior(name) for name in resumed}
        unseen = [name for name, block in blocks.items() if block and resumed[name].step <= block.max_steps]
        return [name for name, trainer in self.trainers.items() if not trainer.ended_by] + unseen

    @property
    def checkpoint_due(self) -> bool:
        """Returns whether a behavior has reached its checkpoint interval.

        A run that has finished is about to be saved anyway.
        """
        due = any(each.checkpointer.due(each.step) for each in self.trainers.values())
        return due and not self.finished

    @property
    def seconds(self) -> float:
        """Returns how long this launch has lasted."""
        return self._timers.elapsed

    @property
    def busy(self) -> bool:
        """Whether a save would have to wait for an update in the background."""
        return any(trainer.updates.busy for trainer in self.trainers.values())

    @property
    def settings(self) -> RunSettings:
        """Returns the run's settings, with the behaviors that took the defaults listed too."""
        seen = {name: trainer.settings for name, trainer in self.trainers.items()}
        return attrs.evolve(self._settings, behaviors=self._settings.behaviors | seen)

    def collector_for(self, team: TeamInfo) -> Collector:
        """Returns the collector for a team that a game has just shown, and creates its trainer if it is the first."""
        trainer = self.trainers.get(team.behavior) or self._create_trainer(team)
        require_same_shapes(trainer.spec, team)
        # The package can be updated between Stop and Play.
        if team.package_version != trainer.package_version:
            trainer.set_package_version(team.package_version)
        self._rivals.matchmaker.register(Seat(team.behavior, team.number))
        self._seat(trainer, team.number)
        return trainer.collector

    def rating(self, behavior: str) -> float | None:
        """Returns a behavior's Elo rating, or None if it is not in self-play."""
        rating = self.trainers[behavior].scores.rating
        return self.league.rating(behavior) if rating is None else rating

    def receive(self, result: StepResult) -> None:
        """Hands out the games' statistics and each behavior's rollout, and writes the summaries that are due."""
        for key, values in self._game_statistics.report(result.stats, [each.stats for each in self.trainers.values()]):
            self.curriculum.observe_statistic(key, [] if result.stale else values[np.isfinite(values)].tolist())
        self._awaited.observe(result.rollouts)
        self.league.observe_teams(result.rollouts)
        ended = {name: each.ended for name, each in result.rollouts.items() if each.ended}
        matches = self._follow_rivals(ended) if ended else []
        against_random = self._rating_matches.observe(result.rollouts, matches)
        for name, rollout in result.rollouts.items():
            trainer = self.trainers[name]
            ratings = [rating for each in matches if each.seat.behavior == name for rating in self.league.rate(each)]
            self.league.observe(name, rollout)
            rating = self.rating(name)
            trainer.receive(rollout, ratings, rating)
            share = 1 if trainer.stopped_by else trainer.step / max(trainer.settings.max_steps, 1)
            # On all seats, the winners' returns and the losers' cancel out.
            returns = against_random[name] if trainer.settings.plays_all_seats else None
            self.curriculum.observe(name, BehaviorProgress(share, rating), rollout.episodes, returns)
            if trainer.reporter.due:
                self.check_folder()
                self.callback_wants_stop |= trainer.reporter.summarize(self.curriculum.lessons, not trainer.stopped_by)
                self.curriculum.explain(name)
                self._awaited.remind()
                self.warn_of_unused_blocks()

    def warn_of_unused_blocks(self) -> None:
        """Names each listed behavior that may be misspelt, once: it has not come, while another took the defaults."""
        listed = self._settings.behaviors
        if not self.trainers.keys() - listed.keys():
            return
        for name in sorted(listed.keys() - {*self.trainers, *self._folder.sources.resumed, *self._warned_blocks}):
            self._warned_blocks.add(name)
            message = "The game has not shown the behavior %r, so its settings have done nothing.%s"
            logger.warning(message, name, did_you_mean(name, self.trainers))

    def advance(self, games: GameControls) -> None:
        """Goes on to the next lesson or the next learning team, and applies the stop rules."""
        if passed := self.curriculum.advance():
            games.set_parameters(self.curriculum.parameters())
            for trainer in self.trainers.values():
                trainer.begin_lessons(self.curriculum.lessons)
        for trainer in self.trainers.values():
            if trainer.settings.stop and not trainer.ended_by:
                trainer.apply_stop_rules(self.seconds, self.curriculum.is_over)
        changed = self.league.change_teams(lambda name: bool(self.trainers[name].ended_by))
        if changed or any(criteria.require_reset for criteria in passed):
            games.reset()

    def start_background_updates(self) -> None:
        for trainer in self.trainers.values():
            trainer.start_background_update()

    def check_folder(self, soon: bool = True) -> None:
        """Goes on in the run's folder if it has been moved or made anew. That calls for a save."""
        self.folder_changed |= self._folder.reclaim(soon)

    def list_writes(self, scope: Scope) -> Writes:
        """Lists the files of one save."""
        self.check_folder()
        self.folder_changed = False
        self.serial += 1
        checkpoints: list[Write] = [
            partial(write_opponents, self._folder.behavior(name).opponents, pool.weights_by_name())
            for name, pool in self.league.pools.items()
        ]
        leading: list[Write] = []
        others: list[Write] = []
        for trainer in self.trainers.values():
            if scope != "due" or trainer.checkpointer.due(trainer.step):
                writes = trainer.list_writes(scope == "last")
                leading += writes.leading
                checkpoints += writes.checkpoints
                others += writes.others
        path = self._folder.path
        if self._settings_fit and (scope != "due" or self._configured != self.settings):
            self._configured = self.settings
            leading.insert(0, partial(logs.write_configuration, path, self.settings))
        if self.trainers:
            gauges = {key: each for trainer in self.trainers.values() for key, each in trainer.reporter.gauges.items()}
            others.append(lambda: logs.write_status(path, self._status()))
            others.append(lambda: logs.write_timers(path, self._timers.tree(), gauges))
        return Writes(leading, checkpoints, others)

    def cut_updates_short(self) -> None:
        """Ends each update that is running before its next gradient step. Any thread may call it."""
        for trainer in list(self.trainers.values()):
            trainer.learner.cut_short()

    def close(self) -> None:
        """Waits for every update in the background, even if one of them has failed."""
        with ExitStack() as stack:
            for trainer in self.trainers.values():
                stack.callback(trainer.close)

    def close_files(self) -> None:
        for trainer in self.trainers.values():
            trainer.reporter.close()

    def _seat(self, trainer: Trainer, team: int) -> None:
        if trainer.settings.plays_all_seats:
            self._rating_matches.register(trainer, team)
        elif trainer.settings.self_play:
            self.league.register(trainer.name, team, trainer.settings.self_play, trainer.collector)

    def _follow_rivals(self, ended: Mapping[str, Episodes]) -> list[Meeting]:
        """Begins self-play where `auto` has found rivals. Returns the matches that have ended in self-play."""
        rivals = self._rivals
        matches = rivals.observe(ended, {name for name, each in self.trainers.items() if each.settings.self_play})
        for name, trainer in self.trainers.items():
            if trainer.awaits_rivals and rivals.calls_for_self_play(name):
                # Only DAC is regularised for all seats, but snapshots need a second team to play for.
                has_one_team = len({seat.team for seat in rivals.matchmaker.seats}) == 1
                trainer.begin_self_play(all_seats=trainer.settings.trainer_type == "dac" or has_one_team)
                self.curriculum.forget_measures()
                for team in rivals.teams(name):
                    self._seat(trainer, team)
            in_self_play = bool(trainer.settings.self_play)
            trainer.judge.problem = rivals.problem(name, in_self_play, trainer.scores.settled_count)
        return matches

    def _status(self) -> dict[str, Any]:
        """Returns the entries of training_status.json, where behaviors and parameters share one set of keys."""
        entries = {
            name: each.checkpointer.status() | {"step": each.step, "ended_by": each.ended_by}
            for name, each in self.trainers.items()
        }
        for name, pool in self.league.pools.items():  # A resumed league may have behaviors that have no trainer yet.
            if name not in self.trainers:
                entries[name] = {"elo": pool.latest.rating}
        for name in self.trainers:
            if (rating := self.rating(name)) is not None:
                entries[name]["elo"] = rating
        for name, lesson in self.curriculum.lessons.items():
            entries.setdefault(name, {})["lesson_num"] = lesson
        return entries

    def _resume(self) -> None:
        sources = self._folder.sources
        if shared := sources.shared:
            self.load_state_dict(shared)
            self.curriculum.skip_to(logs.edited_lessons(self._folder.path))
            self.league.load_snapshots(lambda name: read_opponents(self._folder.behavior(name).opponents))
        elif sources.resumed:
            self.curriculum.skip_to(read_original_status(self._folder.path, "lesson_num"))
        if not all(isinstance(each, Checkpoint) for each in sources.resumed.values()):
            self.league.imported_ratings = read_original_status(self._folder.path, "elo")

    def _create_trainer(self, team: TeamInfo) -> Trainer:
        """Builds the trainer of a new behavior, with the weights that it starts from."""
        name = team.behavior
        run = self._settings
        self._settings_fit = False
        self._folder.require_own_files(name, self.trainers)
        has_lessons = bool(self.curriculum.describe())
        start = starting_point(
            team, run.for_behavior(name), self._folder.sources, has_lessons, run.checkpoint_settings.export_engine
        )
        settings = start.settings
        if settings.hyperparameters.floating and settings.threaded and run.env_settings.seed >= 0:
            logger.info("Its replay ratio follows the machine's speed. For the seed to repeat, set steps_per_update.")
        logger.info("%s", start.description)
        files = Checkpointer(self._folder.behavior(name), settings, run.checkpoint_settings.export_engine)
        reporter = Reporter(name, settings, self._listeners, self._timers)
        try:
            parts = reporter, files, self.state_dict
            trainer = Trainer(team, settings, run, self._seed, self._device, *parts, plays_off=start.plays_off)
            trainer.set_package_version(team.package_version)
        except SparringError as error:
            raise SparringError(f"Behavior {name!r}: {error}") from error.__cause__
        trainer.awaits_rivals, trainer.calmer.manner = start.awaits_rivals, start.manner
        if start.checkpoint and start.is_own:
            trainer.restore(imported(start.checkpoint, trainer.checkpoint(), resuming=True))
            logger.info("Resuming %r from step %d.", name, trainer.step)
        elif start.checkpoint:
            checkpoint, *snapshots = fitted_to_game(start, trainer.checkpoint())
            fresh = trainer.initialize_from(checkpoint, snapshots)
            note = f" These do not fit, and start fresh: {', '.join(fresh)}." if fresh else ""
            logger.info("Behavior %r starts from the weights of step %d.%s", name, checkpoint.step, note)
        elif run.checkpoint_settings.resume:
            hint = did_you_mean(name, self._folder.sources.resumed)
            logger.warning("Behavior %r has no checkpoint, so it starts from random weights.%s", name, hint)
        trainer.begin(self.curriculum.lessons)
        self.trainers[name] = trainer
        self._settings_fit = True
        return trainer
