"""Trains the runs of an experiment, several at once, under one live view. One that fails does not end the others."""

import logging
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import NamedTuple

import attrs

from sparring.base.errors import SparringError
from sparring.saving.run_folder import RunFolder
from sparring.settings.run import RaySettings, RunSettings
from sparring.stats.live import BehaviorStatus, LiveView, Overview
from sparring.tools.experiments.local_job import Job, JobReport, LocalJob
from sparring.tools.experiments.worker import CUT_SHORT
from sparring.training import reporter
from sparring.training.interrupts import Interrupts
from sparring_envs.standard.make import is_standard
from sparring_envs.system import usable_cores

logger = logging.getLogger(__name__)

_POLL_SECONDS = 0.1


class Ended(NamedTuple):
    name: str
    error: str | None
    cut_short: bool
    """It was stopped before its end."""


@attrs.define
class Running:
    """A job in the pool."""

    job: Job
    place: int
    """Its index among the running jobs, which decides its ports."""
    behaviors: list[BehaviorStatus] = attrs.Factory(list)
    errors: list[str] = attrs.Factory(list)
    stop: bool = False


@attrs.define(eq=False)
class Pool:
    """Runs jobs in folders inside one run's. Ctrl-C and `sparring stop` make them all save and end."""

    _size: int
    _launch: Callable[[RunSettings], Job]
    _folder: RunFolder
    _interrupts: Interrupts
    _view: LiveView
    _warnings: set[str] = attrs.Factory(set)
    running: dict[str, Running] = attrs.Factory(dict)
    stopping: bool = False
    shows_summaries: bool = True

    @property
    def has_room(self) -> bool:
        return len(self.running) < self._size and not self.stopping

    def start(self, name: str, settings: RunSettings, seed: int) -> None:
        """Starts training `settings` with this seed, in the folder `name` inside their run's."""
        place = min(set(range(self._size)) - {each.place for each in self.running.values()})
        env = settings.env_settings
        start = settings.checkpoint_settings
        env = attrs.evolve(env, seed=seed, base_port=min(env.base_port + place * env.num_envs, 65535))
        start = attrs.evolve(start, run_id=f"{start.run_id}/{name}", resume=False, force=False)
        own = attrs.evolve(
            settings, env_settings=env, checkpoint_settings=start, ray_settings=RaySettings(), search_space=None
        )
        self.running[name] = Running(self._launch(own), place)

    def wait(self, note: str) -> list[Ended]:
        """Waits briefly, shows the progress with `note` below it, and returns the jobs that have ended."""
        time.sleep(_POLL_SECONDS)
        if not self.stopping and (self._interrupts.count or self._folder.stop_requested()):
            self.stopping = True
            logger.info("Waiting for %s to save.", ", ".join(self.running) or "nothing")
        ended = []
        for name, each in list(self.running.items()):
            report = each.job.poll(each.stop or self.stopping)
            each.behaviors = report.behaviors or each.behaviors
            for record in report.records:
                self._relay(name, each, record)
            if report.exit_code is not None:
                ended.append(self._end(name, report))
        self._view.show(lambda: Overview(self._statuses(), [note], {}))
        return ended

    def run_all(self, waiting: list[tuple[str, RunSettings, int]], what: str) -> Iterator[Ended]:
        """Starts each of these jobs as there is room, and yields them as they end."""
        while self.running or (waiting and not self.stopping):
            while waiting and self.has_room:
                self.start(*waiting.pop(0))
            yield from self.wait(f"{len(waiting)} more {what} are waiting")

    def close(self) -> None:
        for each in self.running.values():
            each.job.close()

    def _statuses(self) -> list[BehaviorStatus]:
        return [
            status._replace(name=f"{name} {status.name}")
            for name, each in self.running.items()
            for status in each.behaviors
        ]

    def _relay(self, name: str, running: Running, record: logging.LogRecord) -> None:
        """Shows a job's summaries, and each warning once. Errors are kept for its end."""
        text = record.getMessage()
        logger.debug("%s: %s", name, text)
        if record.levelno >= logging.ERROR:
            running.errors.append(text)
        elif record.levelno == logging.WARNING and text not in self._warnings:
            self._warnings.add(text)
            logger.warning("%s: %s", name, text)
        elif self.shows_summaries and record.levelno == logging.INFO and record.name == reporter.logger.name:
            logger.info("%s: %s", name, text)

    def _end(self, name: str, report: JobReport) -> Ended:
        running = self.running.pop(name)
        running.job.close()
        logger.debug("%s has ended. %s", name, report.output)
        if report.exit_code in (0, CUT_SHORT):
            return Ended(name, None, report.exit_code == CUT_SHORT)
        error = "\n".join(running.errors or report.output.splitlines()[-20:])
        error = error or f"Its exit status was {report.exit_code}."
        logger.warning("%s failed: %s", name, error)
        return Ended(name, error, False)


def require_build(settings: RunSettings, what: str) -> None:
    """Refuses settings that several runs cannot share."""
    if settings.env_settings.env_path is None:
        raise SparringError(f"{what} needs a build, since the Editor is one game only. Name one with --env.")
    if settings.checkpoint_settings.inference:
        raise SparringError(f"{what} is for training. Leave out --inference, or use `sparring eval`.")


@contextmanager
def open_pool(settings: RunSettings, folder: RunFolder, size: int | None, jobs: int = sys.maxsize) -> Iterator[Pool]:
    """Gives a pool of `size` jobs at once, or of as many as the cores or the Ray cluster have room for.

    Those on this machine divide its memory, among no more than the `jobs` that there will be.
    """
    env = settings.env_settings
    cluster = settings.ray_settings
    # A trainer and its only game take turns, so they share a core.
    room = max(usable_cores() // (1 if is_standard(env.env_path) else env.num_envs), 1)
    launch: Callable[[RunSettings], Job] = partial(LocalJob, at_once=min(size or room, jobs))
    with ExitStack() as stack:
        interrupts = stack.enter_context(Interrupts())
        if cluster.ray_address:
            from sparring.remote.cluster import connected, live_nodes

            stack.enter_context(connected(cluster, (size or room) * env.num_envs))
            from sparring.tools.experiments.ray_job import RayJobs

            room = sum(node.room // env.num_envs for node in live_nodes(cluster))
            if not room:
                raise SparringError(f"No node of the Ray cluster has room for {env.num_envs} games. Lower --num-envs.")
            launch = RayJobs(settings)
        pool = Pool(size or room, launch, folder, interrupts, stack.enter_context(LiveView()))
        stack.callback(pool.close)
        try:
            yield pool
        except KeyboardInterrupt:  # A second Ctrl-C, which does not wait for the saves.
            pool.stopping = True
