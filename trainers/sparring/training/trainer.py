"""The trainer of one behavior: its rollouts go to the learner, and new weights go back to the policy."""

import logging
import zlib
from collections.abc import Callable, Sequence
from concurrent.futures import Executor, ThreadPoolExecutor
from functools import partial
from typing import Any

import attrs
import numpy as np
import torch

from sparring.base.experience import Table
from sparring.base.state import Random, Stateful
from sparring.collect.collector import Frozen, Rollout, build_collector
from sparring.collect.env_manager import TeamInfo
from sparring.learning.learner import Learner, Update
from sparring.networks.devices import place
from sparring.saving.checkpoint import Checkpoint
from sparring.saving.checkpointer import Checkpointer
from sparring.saving.misread_images import correct_dimming
from sparring.saving.restore import restore_everything, restore_what_fits
from sparring.saving.saver import Writes
from sparring.settings.behavior import BehaviorSettings, SelfPlaySettings
from sparring.settings.run import RunSettings
from sparring.settings.structure import to_plain
from sparring.stats.console import ELO
from sparring.stats.endings import count_endings, describe_endings
from sparring.stats.live import BehaviorStatus
from sparring.training.auto import MAX_STEPS
from sparring.training.progress.calmer import Calmer
from sparring.training.progress.findings import Findings
from sparring.training.progress.health import LearningHealth
from sparring.training.progress.judge import Judge
from sparring.training.progress.keeper import Keeper
from sparring.training.progress.parts_check import PartsCheck
from sparring.training.progress.stopping import StopRules
from sparring.training.reporter import Reporter
from sparring.training.update_runner import UpdateRunner
from sparring_envs.wire.package import Package

logger = logging.getLogger(__name__)

_MOST_PENDING_BYTES = 32 * 2**20


class Trainer(Stateful):
    """Owns one behavior's collector, learner, judge, reporter and checkpointer.

    `shared` gives the state that the run's behaviors share, which each checkpoint holds too. A run of `auto` or
    DAC `plays_off` in training, while any other must learn the same weights as it would without a judge.
    """

    saved = {
        "step": "step",
        "learner": "learner",
        "stats": "stats",
        "acting_random": "_acting_random",
        "scores": "scores",
    }

    def __init__(
        self,
        team: TeamInfo,
        settings: BehaviorSettings,
        run: RunSettings,
        seed: int,
        device: torch.device,
        reporter: Reporter,
        checkpointer: Checkpointer,
        shared: Callable[[], dict[str, Any]] = dict,
        executor: Executor | None = None,
        plays_off: bool = False,
    ) -> None:
        self.name = team.behavior
        self.spec = team.spec
        self.settings = settings
        self.package_version = team.package_version
        self.reporter = reporter
        self.stats = reporter.stats
        self.checkpointer = checkpointer
        self.step = 0
        """The steps that were trained. Its agents may play on for the sake of other behaviors."""
        self._plays_off = plays_off
        self._score_with(settings)
        self.calmer = Calmer(self.name)
        self.stopped_by: str | None = None
        """The stop rule that was met."""
        self.awaits_rivals = False
        """Whether `auto` is to begin self-play if it finds that the teams compete."""
        self._has_groups = False
        self._began_in_groups = team.grouped
        self._shared = shared
        self._has_weights = False
        """Whether it began with a checkpoint's weights, and not with random ones."""
        order = run.env_settings.raw_image_order
        if order == "auto":
            order = Package(team.package_version).raw_image_order
        placement = place(device, run.torch_settings, self.spec, settings)
        placement = placement._replace(repeatable=run.env_settings.seed >= 0)
        if placement.device != device:
            message = "Behavior %r is small, so it stays on the CPU. --torch-device %s overrides that."
            logger.info(message, self.name, device)
        if placement.bfloat16:
            logger.info("Behavior %r learns in bfloat16, for speed. --precision float32 turns that off.", self.name)
        self._plain_settings = to_plain(settings)
        self.learner = Learner(self.name, self.spec, settings, seed, placement, order)
        self.updates = UpdateRunner(
            self.learner, settings.hyperparameters, executor or ThreadPoolExecutor(1, "learner")
        )
        rewards, self.keeper = self.learner.rewards, None
        self._parts_check = rewards.weighing and PartsCheck(self.name, rewards.weighing)
        reporter.parts = rewards.weighing.names if rewards.weighing else []
        if rewards.weighing and rewards.limits:
            unit = partial(getattr, self.learner.algorithm, "largest_return")
            self.keeper = Keeper(self.name, rewards.weighing, rewards.limits, unit)
        self._acting_random = Random(seed, zlib.crc32(self.name.encode()), 1)
        device = placement.acting_device
        self.collector = build_collector(self.name, self.learner.actor, settings, run, device, self._acting_random)
        self.sync_policy()

    @property
    def ended_by(self) -> str | None:
        """Returns the stop rule that ended this behavior's learning, or `max_steps`, or None."""
        return self.stopped_by or ("max_steps" if self.step > self.settings.max_steps else None)

    @property
    def trials(self) -> Sequence[Frozen]:
        """Returns the policies that are being tried: in a play-off, for their manner, or for their limits."""
        return self.judge.trials or self.calmer.trials or (self.keeper.trials if self.keeper else ())

    def begin(self, lessons: dict[str, int]) -> None:
        """Starts reporting and scoring, once the trainer has the weights that it starts from."""
        self.reporter.begin(self.step, lambda: self.checkpointer.folder.path)
        if self.scores.lessons not in (None, lessons):  # The user has moved a resumed run to another lesson.
            self.learner.forget_experience()
        self.judge.begin(self.checkpointer.read_best(), lessons, self.step)
        self.scores.is_from_scratch |= not self._has_weights

    def begin_lessons(self, lessons: dict[str, int]) -> None:
        if self.judge.begin_lessons(lessons, self.step):
            self.calmer.search = None
            self.collector.set_trials(())
            self._health.start_afresh()
            self.findings.start_afresh()
            if self.keeper:
                self.keeper.start_afresh()
            self.learner.forget_experience()

    def begin_self_play(self, all_seats: bool) -> None:
        """Goes on in self-play. Its scores so far were returns, which say nothing between rivals."""
        before = self.judge
        self.awaits_rivals = False
        self.settings = attrs.evolve(self.settings, self_play=SelfPlaySettings(all_seats=all_seats))
        self.calmer.meet_rivals()
        self.collector.set_trials(())
        self._plain_settings = to_plain(self.settings)
        self._score_with(self.settings)
        self.judge.begin([None] * 3, before.scores.lessons or {}, self.step)
        self.judge.spent = before.spent
        self.judge.skills.snapshots = [each for each in before.skills.snapshots if each.measure.startswith("Elo")]
        self.scores.is_from_scratch = before.scores.is_from_scratch
        self.reporter.introduce(self.settings)
        self.updates.wait()
        self.learner.begin_self_play()

    def receive_matches(self, kind: str, opponents: np.ndarray, results: np.ndarray) -> None:
        """Takes the `results` of rating matches against one `kind` of opponent, with those opponents' ratings."""
        self.reporter.observe_matches(kind, results)
        self.scores.observe_matches(opponents, results)

    def set_package_version(self, version: str) -> None:
        """Takes the version of the game's ML-Agents package, which decides the engine to export for."""
        self.package_version = version
        self.checkpointer.choose_engine(self.name, self.learner.actor, version)

    def receive(self, rollout: Rollout, ratings: list[float], rating: float | None) -> None:
        """Counts a rollout and learns from it.

        Under self-play, `ratings` has the Elo after each match against a snapshot, and `rating` is the Elo now.
        """
        self.reporter.observe(rollout)
        if self.scores.rating is not None and rollout.episodes:
            ratings = [self.scores.rating]
        self.stats.add(ELO, np.array(ratings))
        self._adopt(self.updates.poll(rollout.decisions))
        self.judge.agents = max(rollout.agents, 1)
        if self.ended_by:
            return
        judge, calmer, trials = self.judge, self.calmer, self.trials
        # Before the update that this rollout may bring, whose weights have not played yet.
        if not self.updates.in_flight:
            judge.offer(self.checkpoint_with_shared, self.step, self.collector.policy.version)
            calmer.offer(self.checkpoint, judge, self.step)
        rollout = calmer.observe(rollout, judge)
        if episodes := rollout.episodes:
            self.findings.observe(episodes)
        if judge.observe(rollout, rating, self.step):
            self.findings.check(self.step, self.judge.problem)
        if self.trials is not trials:
            self.collector.set_trials(self.trials)
        if judge.game_has_changed:
            judge.game_has_changed = False
            logger.info("An earlier model of %r earns less than before the resume, so the game has changed.", self.name)
            self.learner.forget_experience()
        if self.keeper:
            self.keeper.observe(rollout, judge, self.stats, self.step)
        if batch := rollout.batch:
            self.step += batch.steps
            if self._parts_check:
                self._parts_check.observe(batch.table)
            if not self.ended_by:
                self._health.observe(batch)
                self._learn(batch.table)
            else:
                self.findings.check(self.step, self.judge.problem, self.ended_by)

    def start_background_update(self) -> None:
        """With `threaded`, starts an update if one is due and none is in flight."""
        is_free = not (self.updates.in_flight or self.ended_by)
        if self.settings.threaded and is_free and self.learner.due():
            self.updates.submit(self.step)

    def apply_stop_rules(self, seconds: float, last_lesson: bool) -> None:
        if reason := self.stop_rules.reason(self.step, seconds, last_lesson):
            self.stopped_by = reason.rule
            logger.info("Behavior %r stops at step %d by the rule stop.%s: %s.", self.name, self.step, *reason)
            self.findings.check(self.step, self.judge.problem, self.ended_by)

    def status(self, rating: float | None, seconds: float) -> BehaviorStatus:
        """Returns the behavior's progress, for the live view."""
        rules = self.stop_rules
        return BehaviorStatus(
            name=self.name,
            step=self.step,
            max_steps=self.settings.max_steps,
            reward=self.scores.mean_return,
            elo=rating,
            wins=self.reporter.recent_wins(),
            ended_by=self.ended_by,
            lesson=sum((self.scores.lessons or {}).values()),
            endings=describe_endings(count_endings(self.findings.recent)) + self.reporter.recent_parts(),
            outlook=rules.outlook(self.step),
            seconds_left=rules.seconds_left(seconds),
            is_open_ended=rules.is_automatic and self.settings.max_steps == MAX_STEPS,
        )

    def checkpoint(self) -> Checkpoint:
        """Returns the trainer's state as a checkpoint. It shares the live tensors, so write or copy it at once."""
        self.updates.wait()
        progress = self.state_dict() | {"judged_steps": self.judge.spent}
        progress |= {"awaits_rivals": self.awaits_rivals, "entropy": self._health.entropy}
        checkpoint = Checkpoint(
            behavior=self.name,
            spec=self.spec,
            settings=self._plain_settings,
            package_version=self.package_version,
            step=self.step,
            learned=self.learner.learned.state_dict(),
            progress=progress,
        )
        return self._stamp(checkpoint)

    def checkpoint_with_shared(self) -> Checkpoint:
        return attrs.evolve(self.checkpoint(), shared=self._shared())

    def list_writes(self, last: bool) -> Writes:
        """Lists this behavior's files in one save."""
        files = self.checkpointer
        checkpoint = self.checkpoint_with_shared()
        if self.step and (best := self.judge.to_ship(checkpoint)):
            earlier = [each and self.calmer.stamp(each) for each in self.judge.earlier]
            files.set_best(self._stamp(best), earlier, self.judge.outdated)
            self.judge.outdated = [] if best.score else self.judge.outdated
            checkpoint = attrs.evolve(checkpoint, score=best.score if best.step == self.step else None)
        return Writes(
            [partial(files.write_replay, self.learner.saved_replay, last)],
            [partial(files.write_checkpoint, checkpoint, self.scores.mean_own_reward, last)],
            [
                partial(files.write_models, self.learner.actor),
                partial(files.write_best, last and (self.judge.is_in_doubt or self.judge.has_played_final)),
                partial(files.write_snapshots, self.judge.skills.snapshots),
                partial(self.reporter.flush, last),
            ],
        )

    def restore(self, checkpoint: Checkpoint) -> None:
        """Resumes from a checkpoint. All of it must fit."""
        restore_everything(checkpoint, self.learner.learned, self.spec, self.settings)
        self.load_state_dict(checkpoint.progress)
        if checkpoint.settings.get("rewards") != self._plain_settings["rewards"]:
            logger.info("The rewards of %r have other weights now, so its scores begin afresh.", self.name)
            self.scores.lessons = None
            if self.keeper:
                self.keeper.start_afresh()
        self._has_weights = True
        self.awaits_rivals &= checkpoint.progress["awaits_rivals"]
        self.judge.spent = checkpoint.progress["judged_steps"]
        self.calmer.searched_at = checkpoint.step * (checkpoint.manner.choosing == "steady")
        self.sync_policy()
        correct_dimming(self.checkpointer.folder, checkpoint, self.settings.network_settings.dimmed_images)
        self.checkpointer.resume(checkpoint, self.learner.saved_replay)
        self.judge.skills.snapshots = self.checkpointer.folder.read_snapshots()

    def initialize_from(self, checkpoint: Checkpoint, snapshots: Sequence[Checkpoint] = ()) -> list[str]:
        """Takes the networks of another run's checkpoint. Returns the parts that do not fit, and start fresh."""
        fresh = restore_what_fits(checkpoint, self.learner.learned, self.settings)
        has_state = checkpoint.progress and checkpoint.settings["trainer_type"] == self.settings.trainer_type
        self.learner.go_on_from(checkpoint.progress["learner"]["algorithm"] if has_state else None)
        self.judge.skills.inherit([attrs.evolve(each, behavior=self.name) for each in snapshots])
        self.sync_policy()
        self.checkpointer.unsaved_initial_weights = self._has_weights = True
        return fresh

    def sync_policy(self) -> None:
        """Gives the learner's weights to the policy that plays."""
        self.collector.policy.load(self.learner.actor_weights(), self.learner.version)

    def close(self) -> None:
        self._adopt(self.updates.close())

    def _stamp(self, checkpoint: Checkpoint) -> Checkpoint:
        """Returns a checkpoint with all that was found out by playing: its manner, and its limits' dials."""
        checkpoint = self.calmer.stamp(checkpoint)
        return self.keeper.stamp(checkpoint) if self.keeper else checkpoint

    def _score_with(self, settings: BehaviorSettings) -> None:
        self.judge = Judge(settings, self._plays_off)
        self.scores = self.judge.scores
        self.stop_rules = StopRules(settings, self.judge)
        self.findings = Findings(self.name, settings, self.scores)
        self._health = LearningHealth(self.name, self.spec.action_spec, settings)

    def _learn(self, table: Table) -> None:
        if not self._has_groups and "mates" in table and self.settings.awaits_groups:
            self._announce_groups()
        self.learner.pending.add(table)
        if self.updates.in_flight:
            return
        learner = self.learner
        if not learner.due():
            # Scoring copies what is pending, so a long warm-up of images must not pile up. A replay gets its first rows
            # at once, since they tell whether it will fit in memory.
            if learner.pending.obs_bytes > _MOST_PENDING_BYTES or (learner.replay and not learner.replay.size):
                self.stats.extend(learner.ingest(learner.pending.take()))
        elif not self.settings.threaded:
            self._adopt(learner.update(learner.pending.take(), self.step))

    def _announce_groups(self) -> None:
        self._has_groups = True
        logger.info("Behavior %r has agents in groups, so its critic values each group as a whole.", self.name)
        if not self._began_in_groups:
            logger.warning(
                "Behavior %r: its agents joined groups only after their first steps, in which each was valued alone. "
                "If that is not meant, call RegisterAgent in Start.",
                self.name,
            )

    def _adopt(self, update: Update | None) -> None:
        if update:
            self.collector.policy.load(update.weights, update.version)
            self.stats.extend(update.metrics)
            self._health.observe_metrics(update.metrics)
