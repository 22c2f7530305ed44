"""A run's behaviors, as the games bring them, and what they share: lessons and opponents."""

import logging
from typing import Any, NamedTuple

import attrs
import numpy as np
import torch

from sparring.collect.collector import Collector, Rollout
from sparring.collect.env_manager import StepResult, TeamInfo
from sparring.curriculum import BehaviorProgress, Curriculum
from sparring.errors import SparringError
from sparring.games.interface import GameControls
from sparring.saving.checkpoint import Checkpoint
from sparring.saving.mlagents.folder import read_original_status
from sparring.saving.run_folder import RunFolder
from sparring.self_play import League
from sparring.settings.run import RunSettings
from sparring.state import Stateful
from sparring.stats.console import ELO
from sparring.stats.game_statistics import GameStatistics
from sparring.stats.timers import Timers
from sparring.training.admission import admit
from sparring.training.archive import Archive
from sparring.training.reporter import Listeners, Reporter
from sparring.training.trainer import Trainer
from sparring_envs import StatsAggregationMethod as Method
from sparring_envs.specs import describe_spec, same_shapes

logger = logging.getLogger(__name__)


class Member(NamedTuple):
    behavior: Trainer
    archive: Archive
    reporter: Reporter


class TrainingRun(Stateful):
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
        self._settings, self._folder, self._seed, self._device = settings, folder, seed, device
        self.training, self._timers, self.listeners = not settings.checkpoint_settings.inference, timers, listeners
        self.members: dict[str, Member] = {}
        self.curriculum, self.league = Curriculum(settings, seed), League(seed)
        self.serial = 0
        """Counts saves, which tells whose checkpoint has the newest shared state."""
        self._game_statistics = GameStatistics()
        self.settings_fit, self._admitted_at = not folder.resumed, 0.0
        self._resume()
        self.curriculum.announce(self.curriculum.lessons)

    @property
    def finished(self) -> bool:
        if not self.training or not self.members or any(each.behavior.learning for each in self.members.values()):
            return False
        # A resumed behavior that has steps to go may ask for its first decision a little later than the others.
        blocks = ((each.step, self._settings.find_behavior(name)) for name, each in self._folder.resumed.items())
        awaited = any(block and step <= block.max_steps for step, block in blocks)
        return not awaited or self._timers.elapsed - self._admitted_at > self._settings.env_settings.timeout_wait

    @property
    def settings(self) -> RunSettings:
        """With the behaviors that took the defaults listed too."""
        seen = {name: member.behavior.settings for name, member in self.members.items()}
        return attrs.evolve(self._settings, behaviors=self._settings.behaviors | seen)

    def collector_for(self, team: TeamInfo) -> Collector:
        behavior, archive, _ = self.members.get(team.behavior) or self._admit(team)
        if not same_shapes(behavior.spec, team.spec):
            raise SparringError(
                f"Behavior {team.behavior!r} has {describe_spec(behavior.spec)}, but its team {team.number} now has "
                f"{describe_spec(team.spec)}. Agents that differ need different Behavior Names."
            )
        # The package can be updated between Stop and Play.
        archive.follow_package(team.package_version)
        if behavior.settings.self_play and self.training:
            self.league.register(team.behavior, team.number, behavior.settings.self_play, behavior.collector)
        return behavior.collector

    def receive(self, turn: StepResult) -> None:
        for game, stats in turn.stats:
            for key, tag, values, method in self._game_statistics.read(stats):
                self.curriculum.observe_statistic(key, [] if turn.stale else values[np.isfinite(values)].tolist())
                # They belong to no behavior, so each one shows them.
                for member in self.members.values() if game == 0 or method is not Method.MOST_RECENT else ():
                    member.behavior.stats.add(tag, values, method)
        for name, rollout in turn.rollouts.items():
            self._receive(self.members[name], rollout, turn.stale)

    def advance(self, games: GameControls) -> None:
        """To the next lesson, the next learning team, or the end of a behavior's training."""
        if not self.training:
            return
        if passed := self.curriculum.advance():
            games.set_parameters(self.curriculum.parameters())
            for member in self.members.values():
                self._begin_lessons(member)
        for behavior, _, _ in self.members.values():
            if behavior.settings.stop and behavior.learning:
                behavior.apply_stop_rules(self._timers.elapsed, self.curriculum.is_over)
        changed = self.league.change_teams(lambda name: not self.members[name].behavior.learning)
        if changed or any(criteria.require_reset for criteria in passed):
            games.reset()

    def status(self) -> dict[str, Any]:
        """The entries of training_status.json, where behaviors and parameters share one set of keys."""
        entries: dict[str, Any] = {name: member.archive.status() for name, member in self.members.items()}
        for name, pool in self.league.pools.items():
            entries.setdefault(name, {})["elo"] = pool.latest.rating
        for name, lesson in self.curriculum.lessons.items():
            entries.setdefault(name, {})["lesson_num"] = lesson
        return entries

    def _receive(self, member: Member, rollout: Rollout, stale: bool) -> None:
        (behavior, archive, reporter), name, batch = member, member.behavior.name, rollout.batch
        if rollout.dropped:
            behavior.stats.add("Environment/Dropped Episodes", rollout.dropped, Method.SUM)
        if ratings := self.league.observe(name, rollout):
            behavior.stats.add(ELO, np.array(ratings))
        episodes, rating = batch.episodes if batch and not stale else None, self.league.rating(name)
        behavior.judge.observe(episodes, 0 if stale else rollout.decisions)
        # Before the update that this batch may bring, whose weights have not played yet.
        if episodes and behavior.learning:
            archive.best.consider(rating)
        behavior.receive(batch)
        self.curriculum.observe(
            name, BehaviorProgress(behavior.step / max(behavior.settings.max_steps, 1), rating), episodes
        )
        if reporter.summary_due:
            reporter.summarize(self.curriculum.lessons)
            if self.training:
                self.curriculum.explain(name)

    def _resume(self) -> None:
        shared = [each.shared for each in self._folder.resumed.values() if isinstance(each, Checkpoint)]
        if shared:
            self.load_state_dict(max(shared, key=lambda each: each["serial"]))
        elif self._folder.resumed:
            self.curriculum.skip_to(read_original_status(self._folder.path, "lesson_num"))
        if len(shared) < len(self._folder.resumed):
            self.league.imported_ratings = read_original_status(self._folder.path, "elo")

    def _admit(self, team: TeamInfo) -> Member:
        name, self.settings_fit = team.behavior, False
        if twin := next((other for other in self.members if other.casefold() == name.casefold()), None):
            raise SparringError(
                f"The behaviors {twin!r} and {name!r} would share a folder on Windows and macOS. Rename one."
            )
        behavior, archive = admit(team, self._settings, self._folder, self._seed, self._device, self.state_dict)
        reporter = Reporter(behavior, archive.folder.path if self.training else None, self.listeners, self._timers)
        member = self.members[name] = Member(behavior, archive, reporter)
        self._begin_lessons(member)
        if self.training:
            archive.best.recall()
        self.settings_fit, self._admitted_at = True, self._timers.elapsed
        return member

    def _begin_lessons(self, member: Member) -> None:
        behavior = member.behavior
        if behavior.judge.begin_lessons(self.curriculum.lessons, behavior.step, behavior.learner.version):
            member.archive.best.forget_candidate()
