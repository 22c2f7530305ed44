"""The trainer of one behavior: its rollouts go to the learner, and new weights go back to the policy."""

import logging
import zlib
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from typing import Any

import attrs
import numpy as np
import torch

from sparring.base.experience import Episodes, Table, step_rows
from sparring.base.state import Random, Stateful
from sparring.collect.collector import Collector, Rollout
from sparring.collect.env_manager import TeamInfo
from sparring.collect.policy import Policy
from sparring.learning.learner import Learner, Update
from sparring.networks.devices import place
from sparring.saving.checkpoint import Checkpoint
from sparring.saving.checkpointer import Checkpointer
from sparring.saving.restore import restore_everything, restore_what_fits
from sparring.settings.behavior import BehaviorSettings
from sparring.settings.run import RunSettings
from sparring.settings.structure import to_plain
from sparring.stats.console import ELO, GROUP_REWARD, REWARD
from sparring.stats.window import Stats
from sparring.training.health import LearningHealth
from sparring.training.reporter import Reporter
from sparring.training.returns import ReturnTracker
from sparring.training.skills import SkillSnapshots
from sparring_envs import StatsAggregationMethod as Method
from sparring_envs.wire.package import Package

logger = logging.getLogger(__name__)

_MOST_PENDING_BYTES = 32 * 2**20


class Trainer(Stateful):
    """Owns one behavior's collector, learner, returns, reporter and checkpointer.

    With no checkpointer, as under `--inference`, it only plays.
    """

    saved = {
        "step": "step",
        "learner": "learner",
        "stats": "stats",
        "acting_random": "_acting_random",
        "judge": "returns",
    }

    def __init__(
        self,
        team: TeamInfo,
        settings: BehaviorSettings,
        run: RunSettings,
        seed: int,
        device: torch.device,
        reporter: Reporter,
        checkpointer: Checkpointer | None,
    ) -> None:
        self.name = team.behavior
        self.spec = team.spec
        self.settings = settings
        self.package_version = team.package_version
        self.reporter = reporter
        self.checkpointer = checkpointer
        self.step = self.steps_played = 0
        """Those that were trained, and those with the ones that its agents have played on for other behaviors."""
        self.stats = Stats(reporter.listener)
        self.returns = ReturnTracker(settings)
        self.skills = SkillSnapshots(settings)
        self._health = LearningHealth(self.name, self.spec.action_spec, settings)
        self.stopped_by: str | None = None
        """The stop rule that was met."""
        order = run.env_settings.raw_image_order
        order = Package(team.package_version).raw_image_order if order == "auto" else order
        placement = place(device, run.torch_settings, self.spec, settings)
        placement = placement._replace(repeatable=run.env_settings.seed >= 0)
        if placement.device != device:
            message = "Behavior %r is small, so it stays on the CPU. --torch-device %s overrides that."
            logger.info(message, self.name, device)
        if placement.bfloat16 and checkpointer:
            logger.info("Behavior %r learns in bfloat16, for speed. --precision float32 turns that off.", self.name)
        self.learner = Learner(self.name, self.spec, settings, seed, placement, order)
        self._acting_random = Random(seed, zlib.crc32(self.name.encode()), 1)
        deterministic = settings.network_settings.deterministic
        policy = Policy(self.learner.actor, placement.acting_device, self._acting_random, deterministic)
        self.collector = Collector(self.name, policy, settings, run.engine_settings.renders_nothing)
        self._plain_settings = to_plain(settings)
        self._candidate: Checkpoint | None = None
        """The weights that the open window of episodes will score."""
        self._warned_of_groups = False
        self._thread = ThreadPoolExecutor(1, "learner") if settings.threaded else None
        self._update: Future[Update] | None = None
        """The update in the background. The learner is not touched until it is done, but for `pending`."""
        self._steps_until_adoption = 0

    @property
    def learning(self) -> bool:
        return bool(self.checkpointer) and not self.ended_by

    @property
    def finished(self) -> bool:
        """Whether this behavior was trained, and has stopped."""
        return bool(self.checkpointer and self.ended_by)

    @property
    def ended_by(self) -> str | None:
        """Returns the stop rule that ended this behavior's learning, or `max_steps`, or None."""
        return self.stopped_by or ("max_steps" if self.step > self.settings.max_steps else None)

    def begin(self, lessons: dict[str, int]) -> None:
        """Starts reporting and scoring, once the trainer has the weights that it starts from."""
        self.steps_played = self.step
        self.reporter.begin(self.step, self.checkpointer.folder.path if self.checkpointer else None)
        self.begin_lessons(lessons)
        best = self.checkpointer.read_best() if self.checkpointer else None
        self.returns.begin_launch(best, self.step, self.collector.policy.version)

    def set_package_version(self, version: str) -> None:
        """Takes the version of the game's ML-Agents package, which decides the engine to export for."""
        self.package_version = version
        if self.checkpointer:
            self.checkpointer.choose_engine(self.name, self.learner.actor, version)

    @property
    def busy(self) -> bool:
        """Whether an update is running in the background, so that a checkpoint would have to wait for it."""
        return bool(self._update and not self._update.done())

    def receive(self, rollout: Rollout, ratings: list[float], rating: float | None) -> Checkpoint | None:
        """Counts a rollout and learns from it. Returns a new best checkpoint, if its episodes have shown one.

        Under self-play, `ratings` has the Elo after each of its matches, and `rating` is the Elo now.
        """
        batch = rollout.batch
        best = None
        if rollout.dropped:
            self.stats.add("Environment/Dropped Episodes", rollout.dropped, Method.SUM)
        self.stats.add(ELO, np.array(ratings))
        if not self.finished:
            self.returns.observe(rollout.episodes, rollout.scored_decisions)
        self._steps_until_adoption -= rollout.decisions
        if self._steps_until_adoption <= 0:
            self._adopt_background_update()
        # Before the update that this rollout may bring, whose weights have not played yet.
        if self.learning:
            best = self._choose_best_model(rating)
            version = self.collector.policy.version
            self.skills.observe(rollout.episodes, rollout.scored_decisions, rating, version, self._playing_actor)
        if batch:
            self.steps_played += batch.steps
            self.step += 0 if self.finished else batch.steps
            self.stats.add("Policy/Entropy", batch.table["entropy"][step_rows(batch.table)])
            if batch.episodes:
                self._count(batch.episodes)
            if self.learning:
                self._health.observe(batch)
                self._learn(batch.table)
        return best

    def summarize(self, lessons: dict[str, int]) -> bool:
        """Reports the statistics since the last summary. Returns whether a callback asks the run to end."""
        training = bool(self.checkpointer) and not self.stopped_by
        return self.reporter.summarize(self.stats, self.steps_played, lessons, training)

    def begin_lessons(self, lessons: dict[str, int]) -> None:
        """Starts the choice of the best model afresh if the lessons have changed."""
        self.skills.begin_lessons(lessons, self.step, self.collector.policy.version)
        if self.returns.begin_lessons(lessons, self.step, self.collector.policy.version):
            self._candidate = None
            self._health.start_afresh()

    def apply_stop_rules(self, seconds: float, last_lesson: bool) -> None:
        if reason := self.returns.stop_reason(self.step, seconds, last_lesson):
            self.stopped_by = reason.rule
            logger.info("Behavior %r stops at step %d by the rule stop.%s: %s.", self.name, self.step, *reason)

    def newest_if_best(self, rating: float | None) -> Checkpoint | None:
        """At the run's end, returns the newest weights if their latest episodes beat the best model's."""
        newest = self.checkpoint().without_experience()
        score = self.returns.score_latest(self.step, rating) if newest.is_finite else None
        return attrs.evolve(newest.copy(), score=score) if score else None

    def checkpoint(self, shared: dict[str, Any] | None = None) -> Checkpoint:
        """Returns the trainer's state as a checkpoint. It shares the live tensors, so write or copy it at once."""
        if self._update:
            wait([self._update])  # It is not adopted here, or the timer's saves would change a seeded run.
        return Checkpoint(
            behavior=self.name,
            spec=self.spec,
            settings=self._plain_settings,
            package_version=self.package_version,
            step=self.step,
            learned=self.learner.learned.state_dict(),
            progress=self.state_dict() | {"recent_rewards": self.returns.own_rewards},
            shared=shared or {},
        )

    def restore(self, checkpoint: Checkpoint) -> None:
        """Resumes from a checkpoint. All of it must fit."""
        restore_everything(checkpoint, self.learner.learned, self.spec, self.settings)
        self.load_state_dict(checkpoint.progress)
        self.returns.own_rewards = checkpoint.progress["recent_rewards"]
        self.sync_policy()
        if self.checkpointer:
            self.checkpointer.resume(checkpoint, self.learner.saved_replay)
            self.skills.snapshots = self.checkpointer.folder.read_snapshots()

    def initialize_from(self, checkpoint: Checkpoint, snapshots: Sequence[Checkpoint] = ()) -> list[str]:
        """Takes the networks of another run's checkpoint. Returns the parts that do not fit, and start fresh."""
        fresh = restore_what_fits(checkpoint, self.learner.learned, self.settings)
        self.skills.inherit([attrs.evolve(each, behavior=self.name) for each in snapshots])
        self.sync_policy()
        if self.checkpointer:
            self.checkpointer.unsaved_initial_weights = True
        return fresh

    def start_background_update(self) -> None:
        """With `threaded`, starts an update if one is due and none is running.

        Its weights reach the games after half as many further steps as it was given, however soon it is done. So a
        seeded run repeats, and the games wait only for an update that takes longer than that. With a floating replay
        ratio they reach the games as soon as it is done, and the games may play somewhat further ahead.
        """
        hyperparameters = self.settings.hyperparameters
        if hyperparameters.floating and not self.busy:
            self._adopt_background_update()
        if self._thread and not self._update and self.learning and self.learner.due():
            given, ahead = self.learner.pending.rows, hyperparameters.steps_ahead
            # Less than it was given, or a slow learner's updates, and the policy's lag, would keep growing.
            self._steps_until_adoption = (
                max(3 * given // 4, ahead) if hyperparameters.floating else max(given, ahead) // 2
            )
            self._update = self._thread.submit(self.learner.update, self.learner.pending.take(), self.step)

    def sync_policy(self) -> None:
        """Gives the learner's weights to the policy that plays."""
        self.collector.policy.load(self.learner.actor_weights(), self.learner.version)

    def close(self) -> None:
        if self._thread:
            self._thread.shutdown()
        self._adopt_background_update()

    def _playing_actor(self) -> Checkpoint:
        """Returns a copy of the weights that are playing, as a checkpoint that has nothing else."""
        return Checkpoint(
            behavior=self.name,
            spec=self.spec,
            settings=self._plain_settings,
            package_version=self.package_version,
            step=self.step,
            learned={f"actor.{key}": each for key, each in self.collector.policy.weights.items()},
            progress={},
            shared={},
        ).copy()

    def _choose_best_model(self, rating: float | None) -> Checkpoint | None:
        """Chooses the best model: returns the candidate checkpoint if its window of episodes has the best score."""
        returns = self.returns
        version = self.collector.policy.version
        self._take_candidate()
        if not self._candidate or not returns.window_is_full(version):
            return None
        candidate, self._candidate = self._candidate, None
        score = returns.close_window(self.step, version, rating) if candidate.is_finite else None
        return attrs.evolve(candidate, score=score) if score else None

    def _take_candidate(self) -> None:
        if not self._candidate and not self._update and self.returns.half_full:
            self._candidate = self.checkpoint().without_experience().copy()

    def _learn(self, table: Table) -> None:
        learner = self.learner
        learner.pending.add(table)
        if self._update:
            return
        if not learner.due():
            # Scoring copies what is pending, so a long warm-up of images must not pile up. A replay gets its first rows
            # at once, since they tell whether it will fit in memory.
            if learner.pending.obs_bytes > _MOST_PENDING_BYTES or (learner.replay and not learner.replay.size):
                self.stats.extend(learner.ingest(learner.pending.take()))
        elif not self._thread:
            self._adopt(learner.update(learner.pending.take(), self.step))

    def _adopt_background_update(self) -> None:
        """Waits for the update in the background, if there is one, and raises what it raised."""
        if self._update:
            wait([self._update])  # First, so that a Ctrl-C meanwhile does not lose track of it.
            update, self._update = self._update, None
            self._adopt(update.result())
            self._take_candidate()  # The next update may start before the next rollout.

    def _adopt(self, update: Update) -> None:
        self.collector.policy.load(update.weights, update.version)
        self.stats.extend(update.metrics)
        self._health.observe_metrics(update.metrics)

    def _count(self, episodes: Episodes) -> None:
        self.stats.add(REWARD, episodes.reward, Method.HISTOGRAM)
        # One short, as in ML-Agents, so that old curves compare.
        self.stats.add("Environment/Episode Length", episodes.length - 1)
        if self.settings.hyperparameters.uses_groups:
            self.stats.add(GROUP_REWARD, episodes.group_reward[episodes.group_ended], Method.HISTOGRAM)
        elif not self._warned_of_groups and episodes.group_reward.any():
            self._warned_of_groups = True
            message = "Behavior %r gets group rewards, which are added to its own. trainer_type: poca suits groups."
            logger.warning(message, self.name)
