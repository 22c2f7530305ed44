"""One behavior in a run: the seam where its collector's batches meet its learner, and weights go back."""

import logging
import statistics
import zlib
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

import torch

from sparring.collect.collector import Collector
from sparring.collect.env_manager import TeamInfo
from sparring.collect.policy import Policy
from sparring.devices import place
from sparring.experience import Episodes, Table, TrajectoryBatch, step_rows
from sparring.learner import Learner
from sparring.settings.behavior import BehaviorSettings
from sparring.settings.run import RunSettings
from sparring.state import Random, Stateful
from sparring.stats.console import GROUP_REWARD, REWARD
from sparring.stats.window import Stats, Summary
from sparring.training.returns import EPISODES, ReturnTracker
from sparring_envs import StatsAggregationMethod as Method
from sparring_envs.wire.package import Package

logger = logging.getLogger(__name__)

_MOST_WAITING_BYTES = 32 * 2**20


class Trainer(Stateful):
    saved = ("step", "learner", "stats", "_acting_random", "_recent_rewards", "judge")

    def __init__(
        self, team: TeamInfo, settings: BehaviorSettings, run: RunSettings, seed: int, device: torch.device
    ) -> None:
        self.name, self.spec, self.settings = team.behavior, team.spec, settings
        self.package_version = team.package_version
        self.step = 0
        self.stats = Stats()
        self.may_learn = not run.checkpoint_settings.inference
        order = run.env_settings.raw_image_order
        order = Package(team.package_version).raw_image_order if order == "auto" else order
        placement = place(device, run.torch_settings, self.spec, settings)
        self.learner = Learner(self.name, self.spec, settings, self.stats, seed, placement, order)
        if placement.device != device:
            logger.info(
                "Behavior %r is small, so it stays on the CPU. --torch-device %s overrides that.", self.name, device
            )
        if placement.bfloat16 and self.may_learn:
            logger.info("Behavior %r learns in bfloat16, for speed. --precision float32 turns that off.", self.name)
        self._acting_random = Random(seed, zlib.crc32(self.name.encode()), 1)
        deterministic, engine = settings.network_settings.deterministic, run.engine_settings
        policy = Policy(self.learner.actor, placement.acting_device, self._acting_random, deterministic)
        self.collector = Collector(self.name, policy, settings, engine.no_graphics or engine.no_graphics_monitor)
        self._live_weights = self.learner.actor.state_dict()
        self._recent_rewards: list[float] = []
        """For training_status.json. Unlike the judge's, they span lessons, and leave the group's reward out."""
        self.judge = ReturnTracker(settings)
        self.stopped_by: str | None = None
        """The stop rule that was met."""
        self._warned_of_groups = False
        self._thread = ThreadPoolExecutor(1, "learner") if settings.threaded else None
        self._update: Future[None] | None = None

    @property
    def learning(self) -> bool:
        return self.may_learn and not self.ended_by

    @property
    def ended_by(self) -> str | None:
        return self.stopped_by or ("max_steps" if self.step > self.settings.max_steps else None)

    @property
    def recent_reward(self) -> float | None:
        return statistics.fmean(self._recent_rewards) if self._recent_rewards else None

    def receive(self, batch: TrajectoryBatch | None) -> None:
        if self._update and self._update.done():
            self.finish_update()
        if batch:
            self.step += batch.steps
            self.stats.add("Policy/Entropy", batch.table["entropy"][step_rows(batch.table)])
            if batch.episodes:
                self._count(batch.episodes)
            if self.learning:
                self._learn(batch.table)

    def apply_stop_rules(self, seconds: float, last_lesson: bool) -> None:
        if ending := self.judge.stop_reason(self.step, seconds, last_lesson):
            self.stopped_by = ending.rule
            logger.info("Behavior %r stops at step %d by the rule stop.%s: %s.", self.name, self.step, *ending)

    def state_without_experience(self) -> dict[str, Any]:
        """Images can make the buffer hundreds of megabytes, so only the newest checkpoints hold it."""
        return self.state_dict() | {"learner": self.learner.state_without_experience()}

    def take_summaries(self) -> dict[str, Summary]:
        self.finish_update()
        self.learner.ingest(self.learner.pending.take())
        return self.stats.take()

    def finish_update(self) -> None:
        """Waits for the update in the background, if there is one, and raises what it raised."""
        if self._update:
            self._update.exception()
            update, self._update = self._update, None
            update.result()
            self.sync_policy()

    def sync_policy(self) -> None:
        self.collector.policy.load(self._live_weights, self.learner.version)

    def close(self) -> None:
        if self._thread:
            self._thread.shutdown()
        self.finish_update()

    def _learn(self, table: Table) -> None:
        learner = self.learner
        learner.pending.add(table)
        # This bounds the lag: the games wait when they are a whole update ahead.
        if learner.pending.rows > self.settings.hyperparameters.steps_ahead:
            self.finish_update()
        if self._update:
            return
        if not learner.due():
            # Scoring copies what waits, so a long warm-up of images must not pile up.
            if learner.pending.obs_bytes > _MOST_WAITING_BYTES:
                learner.ingest(learner.pending.take())
        elif self._thread:
            self._update = self._thread.submit(learner.update, learner.pending.take(), self.step)
        else:
            learner.update(learner.pending.take(), self.step)
            self.sync_policy()

    def _count(self, episodes: Episodes) -> None:
        self.stats.add(REWARD, episodes.reward, Method.HISTOGRAM)
        # One short, as in ML-Agents, so that old curves compare.
        self.stats.add("Environment/Episode Length", episodes.length - 1)
        self._recent_rewards = (self._recent_rewards + episodes.reward.tolist())[-EPISODES:]
        if self.settings.trainer_type == "poca":
            self.stats.add(GROUP_REWARD, episodes.group_reward[episodes.group_ended], Method.HISTOGRAM)
        elif not self._warned_of_groups and episodes.group_reward.any():
            self._warned_of_groups = True
            message = "Behavior %r gets group rewards, which are added to its own. trainer_type: poca suits groups."
            logger.warning(message, self.name)
