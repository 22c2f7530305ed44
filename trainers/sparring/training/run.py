"""A training run: a trainer for each behavior that the games show, and the curriculum and league that they share."""

import logging
import textwrap
from contextlib import ExitStack
from functools import partial
from typing import Any

import attrs
import numpy as np
import torch

from sparring.base.errors import SparringError, did_you_mean
from sparring.base.state import Stateful, copy_state
from sparring.collect.collector import Collector
from sparring.collect.env_manager import StepResult, TeamInfo
from sparring.games.interface import GameControls
from sparring.saving import logs
from sparring.saving.checkpoint import AnyCheckpoint, Checkpoint
from sparring.saving.checkpointer import Checkpointer
from sparring.saving.mlagents.convert import keep_image_order
from sparring.saving.mlagents.folder import read_original_status
from sparring.saving.run_folder import RunFolder
from sparring.saving.saver import Scope, Write, Writes
from sparring.settings.behavior import AutoSettings, BehaviorSettings, RewardSettings
from sparring.settings.load import describe_changes
from sparring.settings.run import RunSettings
from sparring.stats.game_statistics import GameStatistics
from sparring.stats.timers import Timers
from sparring.training.auto import choose, chosen_before
from sparring.training.awaited import AwaitedBehaviors
from sparring.training.curriculum import BehaviorProgress, Curriculum
from sparring.training.league import League
from sparring.training.reporter import Listeners, Reporter
from sparring.training.starting_point import change_since, initialize, resume
from sparring.training.trainer import Trainer
from sparring_envs import StatsAggregationMethod as Method
from sparring_envs.specs import describe_spec, same_shapes

logger = logging.getLogger(__name__)


class TrainingRun(Stateful):
    """Creates the trainers, hands each its rollouts, and moves the curriculum and the league on."""

    saved = ("serial", "curriculum", "league")

    def __init__(
        self,
        settings: RunSettings,
        folder: RunFolder,
        seed: int,
        device: torch.device,
        timers: Timers,
        listeners: Listeners,
    ) -> None:
        self._settings = settings
        self._folder = folder
        self._seed = seed
        self._device = device
        self._timers = timers
        self._listeners = listeners
        self.training = not settings.checkpoint_settings.inference
        self.trainers: dict[str, Trainer] = {}
        self.curriculum = Curriculum(settings, seed)
        self.league = League(seed)
        self.serial = 0
        """The number of saves, which tells whose checkpoint has the newest shared state."""
        self.callback_wants_stop = self.folder_changed = False
        self._game_statistics = GameStatistics()
        self._settings_fit = not folder.resumed
        """Settings that a resume may yet refuse must not replace the run's own."""
        self._awaited = AwaitedBehaviors(settings.env_settings.timeout_wait)
        self._configured = -1
        """The number of trainers when configuration.yaml was last written."""
        self._resume()
        self.curriculum.announce(self.curriculum.lessons)

    @property
    def finished(self) -> bool:
        """Returns whether every behavior has stopped learning, or has left the game."""
        if not self.trainers or not self.training:
            return False
        return not (unfinished := self.unfinished) or self._awaited.give_up(unfinished)

    @property
    def unfinished(self) -> list[str]:
        """Returns the behaviors that have steps to go, with those of a resumed run that the game has not shown yet."""
        blocks = {name: self._settings.find_behavior(name) for name in self._folder.resumed}
        unseen = [
            name for name, block in blocks.items() if block and self._folder.resumed[name].step <= block.max_steps
        ]
        return [name for name, trainer in self.trainers.items() if trainer.learning] + unseen

    @property
    def checkpoint_due(self) -> bool:
        """Returns whether a behavior has reached its checkpoint interval.

        A run that has finished is about to be saved anyway.
        """
        due = any(each.checkpointer and each.checkpointer.due(each.step) for each in self.trainers.values())
        return due and not self.finished

    @property
    def busy(self) -> bool:
        """Whether a save would have to wait for an update in the background."""
        return any(trainer.busy for trainer in self.trainers.values())

    @property
    def settings(self) -> RunSettings:
        """Returns the run's settings, with the behaviors that took the defaults listed too."""
        seen = {name: trainer.settings for name, trainer in self.trainers.items()}
        return attrs.evolve(self._settings, behaviors=self._settings.behaviors | seen)

    def collector_for(self, team: TeamInfo) -> Collector:
        """Returns the collector for a team that a game has just shown, and creates its trainer if it is the first."""
        trainer = self.trainers.get(team.behavior) or self._create_trainer(team)
        if not same_shapes(trainer.spec, team.spec):
            raise SparringError(
                f"Behavior {team.behavior!r} has {describe_spec(trainer.spec)}, but its team {team.number} now has "
                f"{describe_spec(team.spec)}. Agents that differ need different Behavior Names."
            )
        # The package can be updated between Stop and Play.
        if team.package_version != trainer.package_version:
            trainer.set_package_version(team.package_version)
        if trainer.settings.self_play:
            self.league.register(team.behavior, team.number, trainer.settings.self_play, trainer.collector)
        return trainer.collector

    def receive(self, result: StepResult) -> None:
        """Hands out the games' statistics and each behavior's rollout, and writes the summaries that are due."""
        for game, stats in result.stats:
            for key, tag, values, method in self._game_statistics.read(stats):
                self.curriculum.observe_statistic(key, [] if result.stale else values[np.isfinite(values)].tolist())
                # They belong to no behavior, so each one shows them.
                for trainer in self.trainers.values() if game == 0 or method is not Method.MOST_RECENT else ():
                    trainer.stats.add(tag, values, method)
        self._awaited.observe(result.rollouts)
        self.league.observe_teams(result.rollouts)
        for name, rollout in result.rollouts.items():
            trainer = self.trainers[name]
            ratings = self.league.observe(name, rollout)
            rating = self.league.rating(name)
            self._keep_best(trainer, trainer.receive(rollout, ratings, rating))
            share = 1 if trainer.stopped_by else trainer.step / max(trainer.settings.max_steps, 1)
            progress = BehaviorProgress(share, rating)
            self.curriculum.observe(name, progress, rollout.episodes)
            if trainer.reporter.due(trainer.steps_played):
                self.check_folder()
                self.callback_wants_stop |= trainer.summarize(self.curriculum.lessons)
                if self.training:
                    self.curriculum.explain(name)
                    self._awaited.remind()

    def advance(self, games: GameControls) -> None:
        """Goes on to the next lesson or the next learning team, and applies the stop rules."""
        if passed := self.curriculum.advance():
            games.set_parameters(self.curriculum.parameters())
            for trainer in self.trainers.values():
                trainer.begin_lessons(self.curriculum.lessons)
        for trainer in self.trainers.values():
            if trainer.settings.stop and trainer.learning:
                trainer.apply_stop_rules(self._timers.elapsed, self.curriculum.is_over)
        changed = self.league.change_teams(lambda name: not self.trainers[name].learning)
        if changed or any(criteria.require_reset for criteria in passed):
            games.reset()

    def start_background_updates(self) -> None:
        for trainer in self.trainers.values():
            trainer.start_background_update()

    def check_folder(self, soon: bool = True) -> None:
        """Goes on in the run's folder if it has been moved or made anew. That calls for a save."""
        if self._folder.reclaim(soon):
            self.folder_changed = True
            for name, trainer in self.trainers.items():
                trainer.reporter.move_to(self._folder.behavior(name).path)

    def list_writes(self, scope: Scope) -> Writes:
        """Lists the files of one save."""
        self.check_folder()
        self.folder_changed = False
        self.serial += 1
        last = scope == "last"
        checkpoints: list[Write] = []
        others: list[Write] = []
        for name, trainer in self.trainers.items():
            if not (files := trainer.checkpointer) or (scope == "due" and not files.due(trainer.step)):
                continue
            if last:
                self._keep_best(trainer, trainer.newest_if_best(self.league.rating(name)))
            checkpoint = trainer.checkpoint(self.state_dict())
            checkpoints.append(partial(files.write_checkpoint, checkpoint, trainer.returns.mean_own_reward, last))
            others += [partial(files.write_models, trainer.learner.actor), files.write_best]
            others.append(partial(files.write_snapshots, trainer.skills.snapshots))
            others.append(partial(files.write_replay, trainer.learner.saved_replay))
            others.append(partial(trainer.reporter.flush, last))
        path = self._folder.path
        if self._settings_fit and (scope != "due" or self._configured != len(self.trainers)):
            self._configured = len(self.trainers)
            others.append(partial(logs.write_configuration, path, self.settings))
        if self.trainers:
            gauges = {key: each for trainer in self.trainers.values() for key, each in trainer.reporter.gauges.items()}
            others.append(lambda: logs.write_status(path, self._status()))
            others.append(lambda: logs.write_timers(path, self._timers.tree(), gauges))
        return Writes(checkpoints, others)

    def close(self) -> None:
        """Waits for every update in the background, even if one of them has failed."""
        with ExitStack() as stack:
            for trainer in self.trainers.values():
                stack.callback(trainer.close)

    def close_files(self) -> None:
        for trainer in self.trainers.values():
            trainer.reporter.close()

    def _keep_best(self, trainer: Trainer, best: Checkpoint | None) -> None:
        if best and trainer.checkpointer:
            trainer.checkpointer.set_best(attrs.evolve(best, shared=copy_state(self.state_dict())))

    def _status(self) -> dict[str, Any]:
        """Returns the entries of training_status.json, where behaviors and parameters share one set of keys."""
        entries = {
            name: each.checkpointer.status() | {"step": each.step, "ended_by": each.ended_by}
            for name, each in self.trainers.items()
            if each.checkpointer
        }
        for name, pool in self.league.pools.items():
            entries.setdefault(name, {})["elo"] = pool.latest.rating
        for name, lesson in self.curriculum.lessons.items():
            entries.setdefault(name, {})["lesson_num"] = lesson
        return entries

    def _resume(self) -> None:
        shared = [each.shared for each in self._folder.resumed.values() if isinstance(each, Checkpoint)]
        if shared:
            self.load_state_dict(max(shared, key=lambda each: each["serial"]))
        elif self._folder.resumed:
            self.curriculum.skip_to(read_original_status(self._folder.path, "lesson_num"))
        if len(shared) < len(self._folder.resumed):
            self.league.imported_ratings = read_original_status(self._folder.path, "elo")

    def _create_trainer(self, team: TeamInfo) -> Trainer:
        """Builds the trainer of a new behavior, with the weights that it starts from."""
        name = team.behavior
        start = self._settings.checkpoint_settings
        self._settings_fit = False
        self._folder.require_own_files(name, self.trainers)
        settings = self._settings.for_behavior(name)
        hint = did_you_mean(name, self._folder.resumed)
        own = self._folder.resumed.pop(name, None)
        checkpoint = own or self._folder.initial_checkpoint(name, settings.init_path, team.shown)
        settings = self._final_settings(team, settings, checkpoint, bool(own))
        resuming = bool(own) and self.training
        snapshots = []
        if checkpoint:
            change = None
            if isinstance(checkpoint, Checkpoint) and not own:
                snapshots = [] if settings.init_path else self._folder.initial_snapshots(checkpoint)
                change = change_since(attrs.evolve(checkpoint, behavior=name), team.spec, settings)
            checkpoint = attrs.evolve(checkpoint, behavior=name)  # It may be another behavior's.
            settings = keep_image_order(settings, checkpoint, team.misdeclared, team.package_version, change)
        elif not self.training:
            raise SparringError(f"--inference has no weights for behavior {name!r}.{hint} Train it first.")
        elif start.resume:
            logger.warning("Behavior %r has no checkpoint, so it starts from random weights.%s", name, hint)
        files = Checkpointer(self._folder.behavior(name), settings, start.export_engine) if self.training else None
        reporter = Reporter(name, settings, self._listeners, self._timers)
        try:
            trainer = Trainer(team, settings, self._settings, self._seed, self._device, reporter, files)
            trainer.set_package_version(team.package_version)
        except SparringError as error:
            raise SparringError(f"Behavior {name!r}: {error}") from error.__cause__
        if checkpoint and resuming:
            resume(trainer, checkpoint)
        elif checkpoint:
            initialize(trainer, checkpoint, snapshots)
        trainer.begin(self.curriculum.lessons)
        self.trainers[name] = trainer
        self._settings_fit = True
        return trainer

    def _final_settings(
        self, team: TeamInfo, settings: BehaviorSettings, checkpoint: AnyCheckpoint | None, resuming: bool
    ) -> BehaviorSettings:
        """Makes the choices that `auto` leaves open, and says what the behavior trains with."""
        logger.info("Connected new behavior %r, with %s.", team.behavior, describe_spec(team.spec))
        heading = "Its trainer, and the settings that are not the defaults:"
        if isinstance(settings, AutoSettings):
            saved = checkpoint.settings if isinstance(checkpoint, Checkpoint) else None
            has_lessons = bool(self.curriculum.describe())
            if saved and resuming:
                settings, reason = chosen_before(settings, saved, has_lessons)
            else:
                settings, reason = choose(settings, team.spec, team.grouped, has_lessons, saved)
            heading = f"auto chose {settings.trainer_type}, because {reason}. Beyond that trainer's defaults, it has:"
        if not self.training:
            signals = {"extrinsic": RewardSettings()}
            return attrs.evolve(settings, reward_signals=signals, behavioral_cloning=None, self_play=None)
        if settings.hyperparameters.floating and settings.threaded and self._settings.env_settings.seed >= 0:
            logger.info("Its replay ratio follows the machine's speed. For the seed to repeat, set steps_per_update.")
        logger.info("%s\n%s", heading, textwrap.indent(describe_changes(settings), "    "))
        return settings
