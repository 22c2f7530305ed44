"""A run's behaviors, as the games bring them, and what they share: lessons and opponents."""

import logging
import textwrap
from collections.abc import Iterator
from typing import Any, NamedTuple

import attrs
import numpy as np
import torch

from sparring.collect.collector import Collector
from sparring.collect.env_manager import Team, Turn
from sparring.curriculum import Curriculum, Standing
from sparring.errors import SparringError, did_you_mean
from sparring.runs.run_folder import RunFolder
from sparring.self_play import League
from sparring.settings.behavior import RewardSettings
from sparring.settings.load import to_yaml
from sparring.settings.run import RunSettings
from sparring.state import Stateful
from sparring.stats.console import ELO
from sparring.stats.gauges import Gauges
from sparring.stats.timers import Timers
from sparring.text import printable
from sparring.training.archive import Archive
from sparring.training.behavior import Behavior
from sparring.training.reporter import Reporter
from sparring_envs import StatsAggregationMethod as Method
from sparring_envs.side_channels.standard import EnvironmentStats
from sparring_envs.specs import describe_spec, same_shapes

logger = logging.getLogger(__name__)

MAX_STATISTICS = 2000
_MAX_TAG_LENGTH = 300


class Member(NamedTuple):
    behavior: Behavior
    archive: Archive
    reporter: Reporter


class Roster(Stateful):
    saved = ("serial", "curriculum", "league")

    def __init__(
        self, settings: RunSettings, folder: RunFolder, seed: int, device: torch.device, timers: Timers
    ) -> None:
        self._settings, self._folder, self._seed, self._device = settings, folder, seed, device
        self._inference, self._timers = settings.checkpoint_settings.inference, timers
        self.members: dict[str, Member] = {}
        self.curriculum, self.league, self.gauges = Curriculum(settings, seed), League(seed), Gauges()
        self.serial = 0
        """Counts saves, which tells whose checkpoint has the newest shared state."""
        self._tags: dict[str, str] = {}
        self.settings_fit, self._admitted_at = not folder.resumed, 0.0
        if folder.resumed:
            self.load_state_dict(
                max((each.shared for each in folder.resumed.values()), key=lambda each: each["serial"])
            )
        self.curriculum.announce(self.curriculum.lessons)

    @property
    def finished(self) -> bool:
        if self._inference or not self.members or any(each.behavior.learning for each in self.members.values()):
            return False
        # A resumed behavior that has steps to go may ask for its first decision a little later than the others.
        blocks = (
            (each.step, self._settings.behaviors.get(name, self._settings.default_settings))
            for name, each in self._folder.resumed.items()
        )
        awaited = any(block and step <= block.max_steps for step, block in blocks)
        return not awaited or self._timers.elapsed - self._admitted_at > self._settings.env_settings.timeout_wait

    @property
    def settings(self) -> RunSettings:
        """With the behaviors that took the defaults listed too."""
        seen = {name: member.behavior.settings for name, member in self.members.items()}
        return attrs.evolve(self._settings, behaviors=self._settings.behaviors | seen)

    def welcome(self, team: Team) -> Collector:
        if team.behavior not in self.members:
            self.settings_fit = False
            self.members[team.behavior] = self._admit(team)
            self.settings_fit, self._admitted_at = True, self._timers.elapsed
        behavior, archive, _ = self.members[team.behavior]
        if not same_shapes(behavior.spec, team.spec):
            raise SparringError(
                f"Behavior {team.behavior!r} has {describe_spec(behavior.spec)}, but its team {team.number} now has "
                f"{describe_spec(team.spec)}. Agents that differ need different Behavior Names."
            )
        if not self._inference:
            # The package can be updated between Stop and Play.
            behavior.package_version = team.package_version
            archive.try_export()
        if behavior.settings.self_play and not self._inference:
            self.league.welcome(team.behavior, team.number, behavior.settings.self_play, behavior.collector)
        return behavior.collector

    def receive(self, turn: Turn) -> None:
        for game, stats in turn.stats:
            self._take_statistics(game, stats)
        for name, batch in turn.batches.items():
            behavior, _, reporter = self.members[name]
            behavior.receive(batch)
            if ratings := self.league.observe(name, batch):
                behavior.stats.add(ELO, np.array(ratings))
            standing = Standing(behavior.step / max(behavior.settings.max_steps, 1), self.league.rating(name))
            self.curriculum.observe(name, standing, batch.episodes if batch else None)
            if reporter.summary_due:
                reporter.summarize(self.curriculum.lessons)
                if not self._inference:
                    self.curriculum.explain(name)

    def change_teams(self) -> bool:
        return self.league.change_teams({name for name, each in self.members.items() if not each.behavior.learning})

    def progress(self) -> Iterator[tuple[str, int, int]]:
        return ((name, each.behavior.step, each.behavior.settings.max_steps) for name, each in self.members.items())

    def status(self) -> dict[str, Any]:
        """The entries of training_status.json, where behaviors and parameters share one set of keys."""
        entries: dict[str, Any] = {name: member.archive.status() for name, member in self.members.items()}
        for name, pool in self.league.pools.items():
            entries.setdefault(name, {})["elo"] = pool.latest.rating
        for name, lesson in self.curriculum.lessons.items():
            entries.setdefault(name, {})["lesson_num"] = lesson
        return entries

    def _admit(self, team: Team) -> Member:
        name, settings = team.behavior, self._settings.for_behavior(team.behavior)
        if twin := next((other for other in self.members if other.casefold() == name.casefold()), None):
            raise SparringError(
                f"The behaviors {twin!r} and {name!r} would share a folder on Windows and macOS. Rename one."
            )
        logger.info("Connected new behavior %r, with %s.", name, describe_spec(team.spec))
        if self._inference:
            settings = attrs.evolve(settings, reward_signals={"extrinsic": RewardSettings()}, behavioral_cloning=None)
        else:
            logger.info("Its settings are:\n%s", textwrap.indent(to_yaml(settings).rstrip(), "    "))
        try:
            behavior = Behavior(team, settings, self._settings, self._seed, self._device)
            archive = Archive(behavior, self._folder.behavior(name), self._settings.checkpoint_settings.export_engine)
            if not self._inference:
                archive.try_export()
        except SparringError as error:
            raise SparringError(f"Behavior {name!r}: {error}") from error.__cause__
        self._restore(behavior, archive)
        folder = None if self._inference else archive.folder.path
        return Member(behavior, archive, Reporter(behavior, folder, self.gauges, self._timers))

    def _restore(self, behavior: Behavior, archive: Archive) -> None:
        name, saved = behavior.name, list(self._folder.resumed)
        if (checkpoint := self._folder.resumed.pop(name, None)) and not self._inference:
            archive.resume(checkpoint)
        elif checkpoint := checkpoint or self._folder.initial_checkpoint(name, behavior.settings.init_path):
            fresh = archive.initialize(checkpoint)
            note = f" These do not fit, and start fresh: {', '.join(fresh)}." if fresh and not self._inference else ""
            logger.info("Behavior %r starts from the weights of step %d.%s", name, checkpoint.step, note)
        elif self._inference:
            raise SparringError(
                f"--inference has no weights for behavior {name!r}.{did_you_mean(name, saved)} Train it first."
            )
        elif self._settings.checkpoint_settings.resume:
            logger.warning(
                "Behavior %r has no checkpoint, so it starts from random weights.%s", name, did_you_mean(name, saved)
            )

    def _take_statistics(self, game: int, stats: EnvironmentStats) -> None:
        """They belong to no behavior, so each one shows them."""
        for key, entries in stats.items():
            if key not in self._tags:
                if len(self._tags) >= MAX_STATISTICS:
                    continue
                self._tags[key] = printable(key[:_MAX_TAG_LENGTH])
                if len(self._tags) == MAX_STATISTICS:
                    logger.warning("The game has reported %d different statistics. More are ignored.", MAX_STATISTICS)
            values, method = np.array([value for value, _ in entries]), entries[-1][1]
            self.curriculum.observe_statistic(key, values[np.isfinite(values)].tolist())
            if game == 0 or method is not Method.MOST_RECENT:
                for member in self.members.values():
                    member.behavior.stats.add(self._tags[key], values, method)
