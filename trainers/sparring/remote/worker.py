"""What a Ray worker runs: some of the games, and copies of the policies that act in them."""

import logging
import pickle
import shutil
import tempfile
import threading
import time
import traceback
import zlib
from collections.abc import Callable, Sequence
from contextlib import closing
from pathlib import Path

import torch

from sparring.base.errors import SparringError
from sparring.base.state import Random
from sparring.base.terminal import LOGGERS
from sparring.collect.collector import Collector, build_collector
from sparring.collect.env_manager import EnvManager, TeamInfo
from sparring.games.interface import Games
from sparring.games.open_games import open_games
from sparring.networks.actor import build_actor
from sparring.networks.devices import CPU
from sparring.remote.messages import WorkerReply, WorkerRequest, to_frozen, to_weights
from sparring.remote.rollout_queue import RolloutQueue
from sparring.settings.run import RunSettings
from sparring.stats.timers import Timers
from sparring_envs import UnityException

_LONGEST_WAIT, _SHORTEST_WAIT = 0.2, 0.05
"""Seconds that a call waits for rollouts. The first bounds how late a request comes, the second the traffic."""
_LOG_BYTES = 2**20


class _Closing(Exception):
    """Raised in the playing thread to end it, when the worker is closed."""


class RolloutWorker:
    """Plays some of a run's games on a Ray node, and collects their rollouts for the learner.

    A thread plays on while calls come and go, so that no step waits on the network.

    It pauses only when it holds its share of a whole update's steps, which bounds the policy lag.
    """

    def __init__(self, settings: RunSettings, seed: int, indices: Sequence[int]) -> None:
        self._settings = settings
        self._seed = seed
        self._indices = indices
        self._logs = Path(tempfile.mkdtemp(prefix="sparring-"))
        self._condition = threading.Condition()
        self._queue = RolloutQueue(indices, settings.env_settings.num_envs)
        self._requests: list[WorkerRequest] = []
        self._collectors: dict[str, Collector] = {}
        self._allowances: dict[str, float] = {}
        self._states = dict.fromkeys(indices, "starting")
        self._team: TeamInfo | None = None
        self._error: str | None = None
        self._changes = self._oldest_changes = self._resets = 0
        self._quit = self._closing = False
        for name in LOGGERS:
            logging.getLogger(name).addHandler(self._queue)
            logging.getLogger(name).setLevel(logging.INFO)
        self._thread = threading.Thread(target=self._run, daemon=True)
        self._thread.start()

    def exchange(self, request: bytes) -> bytes:
        """Takes a `WorkerRequest`, and returns a `WorkerReply`.

        Both are pickled here, since Ray would hand over arrays that cannot be written.
        """
        with self._condition:
            self._requests.append(pickle.loads(request))
            self._condition.notify_all()
            if not self._condition.wait_for(self._is_held_up, _SHORTEST_WAIT):
                self._condition.wait_for(lambda: self._is_held_up() or self._queue.steps.total(), _LONGEST_WAIT)
            reply = self._reply()
            self._condition.notify_all()
        return pickle.dumps(reply, pickle.HIGHEST_PROTOCOL)

    def close(self) -> dict[str, bytes]:
        """Asks the games to quit, gives them their time to do so, and returns their logs."""
        with self._condition:
            self._closing = True
            self._condition.notify_all()
        self._thread.join()
        logs = self._read_logs()
        shutil.rmtree(self._logs, ignore_errors=True)
        return logs

    def _is_held_up(self) -> bool:
        return bool(self._team or self._error) or self._is_full()

    def _is_full(self) -> bool:
        return any(steps > self._allowances[name] for name, steps in self._queue.steps.items())

    def _reply(self) -> WorkerReply:
        lines = self._queue.take_lines()
        team = self._team
        changes = self._oldest_changes
        self._team = None
        self._oldest_changes = self._changes
        logs = self._read_logs() if self._error or any(level >= logging.WARNING for level, _ in lines) else {}
        return WorkerReply(self._queue.take(), changes, team, self._states, self._quit, lines, logs, self._error)

    def _read_logs(self) -> dict[str, bytes]:
        logs = {}
        for path in self._logs.iterdir():
            with path.open("rb") as log:
                log.seek(max(path.stat().st_size - _LOG_BYTES, 0))
                logs[path.name] = log.read()
        return logs

    def _run(self) -> None:
        torch.set_num_threads(1)
        try:
            with closing(open_games(self._settings, self._seed, Timers(), self._logs, indices=self._indices)) as games:
                self._play(games)
        except _Closing:
            pass
        except (SparringError, UnityException) as error:
            self._error = str(error)
        except Exception:
            self._error = traceback.format_exc()

    def _play(self, games: Games) -> None:
        manager = EnvManager(games, lambda team: self._collector_for(team, games), Timers())
        looked_at = 0.0
        while True:
            with self._condition:
                self._wait_until(lambda: (self._changes or self._requests) and not self._is_full() and not self._quit)
                self._follow(games)
            result = manager.step()
            with self._condition:
                self._queue.add(result)
                if time.monotonic() - looked_at > _LONGEST_WAIT:
                    self._states = games.states()
                    looked_at = time.monotonic()
                self._quit = games.quit
                if self._queue.steps.total():
                    self._condition.notify_all()

    def _wait_until(self, condition: Callable[[], object]) -> None:
        self._condition.wait_for(lambda: self._closing or condition())
        if self._closing:
            raise _Closing

    def _collector_for(self, team: TeamInfo, games: Games) -> Collector:
        """Returns the collector for a new team.

        The learner decides the settings, the first weights and who plays this team, so the game waits for it.
        """
        with self._condition:
            self._team = team
            self._condition.notify_all()
            self._wait_until(lambda: any(each.welcome for each in self._requests))
            (settings, manner, dials), policy_updates = next(
                (each.welcome, each.policy_updates) for each in self._requests if each.welcome
            )
            name = team.behavior
            if name not in self._collectors:
                share = len(self._indices) / self._settings.env_settings.num_envs
                version = policy_updates[name].version
                random = Random(self._seed, zlib.crc32(name.encode()), self._indices[0], version, 2)
                actor = build_actor(team.spec, settings)
                self._collectors[name] = build_collector(
                    name, actor, settings, self._settings, CPU, random, manner, dials
                )
                self._allowances[name] = share * settings.hyperparameters.steps_ahead
            self._follow(games)
            return self._collectors[name]

    def _follow(self, games: Games) -> None:
        """Applies the learner's waiting requests: weights, opponents, environment parameters and resets."""
        requests, self._requests = self._requests, []
        for request in requests:
            for name, (version, weights, opponents, trials) in request.policy_updates.items():
                collector = self._collectors[name]
                if weights is not None:
                    collector.policy.load(to_weights(weights), version)
                if opponents is not None:
                    collector.set_opponents(to_frozen(opponents))
                if trials is not None:
                    collector.set_trials(to_frozen(trials))
            if request.changes != self._changes:
                games.set_parameters(request.parameters)
            if request.resets != self._resets:
                games.reset()
            self._changes = request.changes
            self._resets = request.resets
            self._oldest_changes = self._oldest_changes or self._changes
