"""The learner's end of one Ray worker: it checks the node, brings it the build, and keeps the worker up to date."""

import pickle
from collections.abc import Callable, Generator, Mapping, Sequence
from typing import Any

import attrs
import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from sparring.base.errors import SparringError
from sparring.collect.collector import Collector, Frozen
from sparring.remote.builds import Build, Piece, unpack
from sparring.remote.cluster import Node
from sparring.remote.messages import PolicyUpdate, Welcome, WorkerRequest, to_arrays, to_sent
from sparring.remote.worker import RolloutWorker
from sparring.settings.parameters import Sampler
from sparring.settings.run import RunSettings
from sparring_envs import __version__
from sparring_envs.clock import ListeningClock
from sparring_envs.launch import SYSTEMS


class UnfitNode(SparringError):
    """Raised for a node that cannot run the games: it lacks this version of Sparring, or runs the wrong system."""


@attrs.define(eq=False, slots=False)
class WorkerHandle:
    """The learner's handle on one rollout worker.

    It has at most one call under way, `pending`. Nothing here waits for it.
    """

    node: Node
    games: list[int]
    _settings: RunSettings
    _seed: int
    _build: Build | None
    _pieces: Callable[[], list[Piece]]
    _clock: ListeningClock

    def __attrs_post_init__(self) -> None:
        self.states = dict.fromkeys(self.games, "starting")
        self.actor: Any = None
        self.has_delivered = False
        self.welcome: Welcome | None = None
        self.collectors: dict[str, Collector] = {}
        """The learner's collectors of the behaviors that this worker plays. It is sent their weights and opponents."""
        self._versions: dict[str, int] = {}
        self._frozen: dict[str, tuple[Sequence[Frozen], Sequence[Frozen]]] = {}
        self._here = NodeAffinitySchedulingStrategy(self.node.id, soft=False)
        self._setup = self._set_up(self._settings, self._build)
        self.go_on_setting_up(None)

    def answer(self) -> Any:
        try:
            return ray.get(self.pending)
        except ray.exceptions.RayError:  # It was raised on another node, and may be an OSError too.
            raise
        except OSError as error:
            raise SparringError("Ray has stopped on this machine. Start it again, and go on with --resume.") from error

    def go_on_setting_up(self, answer: Any) -> None:
        """Takes the answer to the pending call of the set-up, and makes the next call."""
        self.pending = self._setup.send(answer)
        self.asked_at = self._clock.now()

    def release(self) -> None:
        """Drops the worker's Ray actor. An idle one ends with its last handle, and its games with it."""
        self._setup.close()
        self.actor = self.pending = None

    def send_request(self, parameters: Mapping[str, Sampler], changes: int, resets: int) -> None:
        """Sends the worker the parameters, and the weights and opponents that it does not have yet."""
        policy_updates = {name: self._policy_update(name, collector) for name, collector in self.collectors.items()}
        request = WorkerRequest(policy_updates, parameters, changes, resets, self.welcome)
        self.welcome = None
        self.pending = self.actor.exchange.remote(pickle.dumps(request, pickle.HIGHEST_PROTOCOL))
        self.asked_at = self._clock.now()

    def _policy_update(self, name: str, collector: Collector) -> PolicyUpdate:
        policy = collector.policy
        weights = to_arrays(policy.weights) if self._versions.get(name) != policy.version else None
        now = collector.opponents, collector.trials
        before = self._frozen.get(name, (None, None))
        opponents, trials = (None if new is old else to_sent(new) for new, old in zip(now, before, strict=True))
        self._versions[name], self._frozen[name] = policy.version, now
        return PolicyUpdate(policy.version, weights, opponents, trials)

    def _set_up(self, settings: RunSettings, build: Build | None) -> Generator[Any, Any, None]:
        """Checks the node, brings it the build and starts the worker.

        It yields each call, and is sent its answer. It ends by yielding None, with the worker made.
        """
        version, system, copy = yield self._call(_inspector(), __version__, build and tuple(build))
        if version != __version__:
            installed = f"Sparring {version}" if version else "no Sparring"
            raise UnfitNode(
                f"The Ray node {self.node.name} has {installed}, but the trainer has {__version__}. Install the same "
                "version there, in the environment that Ray runs in."
            )
        if build and build.system not in (None, system):
            raise UnfitNode(
                f"The build {build.executable} is for {SYSTEMS[str(build.system)]}, but the Ray node {self.node.name} "
                f"runs {SYSTEMS.get(system, system)}. Build the game for that system."
            )
        if build:
            if not copy:
                copy = yield self._call(unpack, build, self._pieces(), ray.get)
            settings = attrs.evolve(settings, env_settings=attrs.evolve(settings.env_settings, env_path=copy))
        cpus = len(self.games) * settings.ray_settings.cpus_per_game
        gpus = len(self.games) * settings.ray_settings.gpus_per_game
        kind = ray.remote(num_cpus=cpus, num_gpus=gpus, scheduling_strategy=self._here)(RolloutWorker)
        self.actor = kind.remote(settings, self._seed, self.games)
        yield None

    def _call(self, function: Callable[..., Any], *arguments: Any) -> Any:
        return ray.remote(num_cpus=0, max_retries=0, scheduling_strategy=self._here)(function).remote(*arguments)


def _inspector() -> Callable[..., Any]:
    """Returns a function that reports a node's Sparring version, system and copy of the build.

    A nested function travels as code, so it runs whichever Sparring the node has, or none.
    """

    def inspect(wanted: str, build: Any) -> tuple[str | None, str, str | None]:
        import sys

        try:
            from sparring_envs import __version__ as version
        except ImportError:
            return None, sys.platform, None
        if version != wanted or not build:
            return version, sys.platform, None
        from sparring.remote.builds import Build, find_copy

        return version, sys.platform, find_copy(Build(*build))

    return inspect
