"""A run's games, played by Ray workers. One that is lost is replaced while the rest go on."""

import logging
import pickle
import time
from collections import Counter
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import cache
from pathlib import Path

import attrs
import ray
from ray.exceptions import RayError

from sparring.base.errors import SparringError
from sparring.base.files import write_atomically
from sparring.collect.collector import Collector
from sparring.collect.env_manager import StepResult, TeamInfo
from sparring.remote.builds import describe_build, pack
from sparring.remote.cluster import group_size, kill, live_nodes, require_room, spread
from sparring.remote.messages import Welcome, WorkerReply
from sparring.remote.worker_handle import UnfitNode, WorkerHandle
from sparring.settings.parameters import Sampler
from sparring.settings.run import RunSettings
from sparring.stats.timers import Timers
from sparring_envs import StatsAggregationMethod as Method
from sparring_envs.clock import ListeningClock
from sparring_envs.connection import POLL_SECONDS

logger = logging.getLogger(__name__)

RECEIVED = "Ray/Bytes Received"
_SECONDS_BETWEEN_CHECKS = 1
_SECONDS_TO_START = 30
"""Beyond `timeout_wait`, for a worker to import torch, or to end."""
_SECONDS_TO_SHIP = 3600
_MOST_FAILED_STARTS = 3


@attrs.define(eq=False, slots=False)
class RemoteGames:
    """Runs a run's games on Ray workers, and gathers their rollouts.

    `collector_for` gives the learner's collector, whose weights and opponents the workers then follow.

    `on_loss` is called when a worker is lost, since the whole cluster may be about to go.
    """

    _settings: RunSettings
    _seed: int
    _timers: Timers
    _log_folder: Path | None
    _on_loss: Callable[[], None]
    _collector_for: Callable[[TeamInfo], Collector]

    def __attrs_post_init__(self) -> None:
        self._env = self._settings.env_settings
        self._patience = self._env.timeout_wait + _SECONDS_TO_START
        require_room(self._settings.ray_settings, self._env.num_envs)
        self._build = describe_build(str(self._env.env_path))
        self._pieces = cache(lambda: pack(self._build, ray.put) if self._build else [])
        self._workers: list[WorkerHandle] = []
        self._failed_starts: Counter[str] = Counter()
        self._parameters: Mapping[str, Sampler] = {}
        self._changes = self._resets = 0
        self._clock = ListeningClock()
        self._checked_at = self._last_seen = 0.0
        self._has_played = self.quit = False
        self._place()

    def set_parameters(self, parameters: Mapping[str, Sampler]) -> None:
        self._parameters = parameters
        self._changes += 1

    def reset(self) -> None:
        self._resets += 1

    def states(self) -> dict[int, str]:
        placed = {game: f"{state} on {each.node.name}" for each in self._workers for game, state in each.states.items()}
        return dict.fromkeys(range(self._env.num_envs), "waiting for a node") | placed

    def step(self) -> StepResult:
        """Returns the rollouts of one worker's reply, or an empty result after a short wait."""
        for worker in self._workers:
            if worker.pending is None:
                worker.send_request(self._parameters, self._changes, self._resets)
        if self._clock.now() - self._checked_at > _SECONDS_BETWEEN_CHECKS:
            self._check()
        self._timers.lap("acting" if self._has_played else "starting")
        # The longest-waiting first, so that none is starved.
        calls = {each.pending: each for each in sorted(self._workers, key=lambda each: each.asked_at)}
        if calls:
            ready, _ = ray.wait(list(calls), timeout=POLL_SECONDS)
        else:
            ready = []
            time.sleep(POLL_SECONDS)
        self._timers.lap("waiting" if self._has_played else "starting")
        result = self._handle_reply(calls[ready[0]]) if ready else None
        self._timers.lap("decoding")
        return result or StepResult({}, [])

    def close(self) -> None:
        """Stops the workers and keeps their games' logs. All are asked to quit at once, as on one machine."""
        try:
            calls = [each.actor.close.remote() for each in self._workers if each.actor]
            deadline = time.monotonic() + self._patience
            for call in calls:
                with suppress(RayError, OSError):
                    self._keep_logs(ray.get(call, timeout=max(deadline - time.monotonic(), 0)))
        finally:
            while self._workers:
                self._workers.pop().release()

    def _handle_reply(self, worker: WorkerHandle) -> StepResult | None:
        try:
            answer = worker.answer()
            if worker.actor is None:
                worker.go_on_setting_up(answer)
                return None
        except UnfitNode as error:
            if not self._has_played:
                raise
            self._failed_starts[worker.node.id] = _MOST_FAILED_STARTS
            self._lose(worker, str(error))
            return None
        except RayError as error:
            self._lose(worker, str(error).strip().splitlines()[-1])
            return None
        worker.pending = None
        result = self._receive(worker, pickle.loads(answer))
        if any(each.batch for each in result.rollouts.values()):
            worker.has_delivered = True
            self._failed_starts[worker.node.id] = 0
        return result._replace(stats=[*result.stats, (0, {RECEIVED: [(len(answer), Method.SUM)]})])

    def _receive(self, worker: WorkerHandle, reply: WorkerReply) -> StepResult:
        self._keep_logs(reply.player_logs)
        for level, line in reply.log_lines:
            logger.log(level, "Node %s: %s", worker.node.name, line)
        if reply.error:
            raise SparringError(f"On the Ray node {worker.node.name}: {reply.error}")
        if team := reply.team:
            collector = worker.collectors[team.behavior] = self._collector_for(team)
            worker.welcome = Welcome(collector.settings, collector.policy.habits.manner, collector.dials)
            self._has_played = True
            self._timers.lap("starting")
        worker.states = reply.states
        self.quit = self.quit or reply.quit
        stale = reply.changes != self._changes
        rollouts = {name: each._replace(stale=stale) for name, each in reply.result.rollouts.items()}
        return StepResult(rollouts, reply.result.stats, stale or reply.result.stale)

    def _lose(self, worker: WorkerHandle, cause: str) -> None:
        self._workers.remove(worker)
        worker.release()
        if not worker.has_delivered:
            self._failed_starts[worker.node.id] += 1
        given_up = self._failed_starts[worker.node.id] >= _MOST_FAILED_STARTS
        if given_up and not self._has_played:
            raise SparringError(f"No worker can start on the Ray node {worker.node.name}: {cause}")
        message = "Lost the games %s on node %s. They start again where there is room%s. (%s)"
        caveat = ", but not on this node" if given_up else ""
        logger.warning(message, worker.games, worker.node.name, caveat, cause[:300])
        self._on_loss()

    def _check(self) -> None:
        """Replaces the workers that no longer answer, and raises if no node has had room for too long."""
        for worker in list(self._workers):
            limit = self._patience if worker.actor or not self._build else _SECONDS_TO_SHIP
            if self._clock.now() - worker.asked_at > limit and not ray.wait([worker.pending], timeout=0)[0]:
                actor = worker.actor
                self._lose(worker, f"It has not answered for {limit:g} s. Other jobs may have taken its CPUs.")
                if actor:
                    kill(actor)
        self._place()
        self._checked_at = self._clock.now()
        if self._workers:
            self._last_seen = self._checked_at
        elif self._checked_at - self._last_seen > self._env.timeout_wait:
            raise SparringError(
                f"No Ray node has had room for a game for {self._env.timeout_wait} s (--timeout-wait). Add nodes, "
                "and go on with --resume."
            )

    def _place(self) -> None:
        """Starts workers for the games that have none, as far as the nodes have room."""
        placed = {game: each.node.id for each in self._workers for game in each.games}
        missing = [game for game in range(self._env.num_envs) if game not in placed]
        if not missing:
            return
        wanted = self._settings.ray_settings
        nodes = [each for each in live_nodes(wanted) if self._failed_starts[each.id] < _MOST_FAILED_STARTS]
        for node, games in spread(missing, nodes, Counter(placed.values()), group_size(wanted)):
            logger.info("Starting the games %s on node %s.", games, node.name)
            worker = WorkerHandle(node, games, self._settings, self._seed, self._build, self._pieces, self._clock)
            self._workers.append(worker)

    def _keep_logs(self, logs: Mapping[str, bytes]) -> None:
        if self._log_folder:
            for name, content in logs.items():
                with suppress(OSError):
                    write_atomically(self._log_folder / Path(name).name, content)
