"""Joins a Ray cluster or starts a private one, and says where games have room."""

import logging
import math
import os
import signal
import socket
import threading
import time
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import Future
from contextlib import ExitStack, contextmanager, suppress
from typing import Any, NamedTuple
from unittest import mock

from sparring.base.errors import SparringError
from sparring.settings.run import RaySettings
from sparring_envs.extras import import_extra

logger = logging.getLogger(__name__)

_SECONDS_TO_ANSWER = 20
_QUIET = {"logging_level": logging.ERROR, "configure_logging": False, "log_to_driver": False}
# Ray would end this process, and the run unsaved, after a minute without the head node.
_ENVIRONMENT = {"RAY_gcs_rpc_server_reconnect_timeout_s": "86400"}
# With this, on every system, Ray takes the loopback address for its own.
_PRIVATE = {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}


class Node(NamedTuple):
    """One live machine of the Ray cluster."""

    id: str
    name: str
    room: int
    """For how many games it has the CPUs and GPUs."""


@contextmanager
def connected(settings: RaySettings, games: int) -> Iterator[None]:
    """Keeps this process connected to a Ray cluster for the length of the context.

    A Ray that the caller's own program has started is used as it is, and left running.
    """
    private = settings.ray_address == "local"
    variables = _ENVIRONMENT | _PRIVATE if private else _ENVIRONMENT
    with ExitStack() as stack:
        for name, value in variables.items():
            if name in os.environ:
                stack.callback(os.environ.update, {name: os.environ[name]})
            else:
                stack.callback(os.environ.pop, name)
            os.environ[name] = value
        ray = import_extra("ray", "ray")
        if not ray.is_initialized():
            if private:
                # Ray reads that variable as it is imported, which the caller's own script may have done already.
                stack.enter_context(mock.patch("ray._private.ray_constants.ENABLE_RAY_CLUSTER", False))
                _start_private(ray, settings, games)
            else:
                _join(ray, str(settings.ray_address))
            stack.callback(ray.shutdown)
        yield


def live_nodes(settings: RaySettings) -> list[Node]:
    import ray

    try:
        nodes = [each for each in _within_time(ray.nodes) if each["Alive"]]
    except Exception as error:
        raise SparringError(
            "The Ray cluster no longer answers. Start its head node again, and go on with --resume."
        ) from error
    return [Node(each["NodeID"], each["NodeManagerAddress"], _room(each["Resources"], settings)) for each in nodes]


def require_room(settings: RaySettings, games: int) -> None:
    """Raises an error unless the cluster has free CPUs and GPUs for this many games."""
    import ray

    needs = f"{games} games of {settings.cpus_per_game:g} CPUs and {settings.gpus_per_game:g} GPUs each"
    room = sum(node.room for node in live_nodes(settings))
    if room < games:
        total = ray.cluster_resources()
        raise SparringError(
            f"The Ray cluster has {total.get('CPU', 0):g} CPUs and {total.get('GPU', 0):g} GPUs, which is room for "
            f"{room} of {needs}. Add nodes, or lower --num-envs, --cpus-per-game or --gpus-per-game."
        )
    # Ray takes a moment to free the CPUs and GPUs of a run that has just ended.
    deadline = time.monotonic() + _SECONDS_TO_ANSWER / 2
    while (room := _room(ray.available_resources(), settings)) < games:
        if time.monotonic() > deadline:
            raise SparringError(
                f"Other jobs leave the Ray cluster room for {room} of {needs}. Wait for them, or lower --num-envs."
            )
        time.sleep(0.2)


def spread(
    games: Sequence[int], nodes: Sequence[Node], used: Mapping[str, int], most: int
) -> list[tuple[Node, list[int]]]:
    """Divides games into groups of at most `most`, one for each worker, that fill the nodes evenly.

    Games that have no room are left out.
    """
    load = Counter(used)
    shares = {node: list[int]() for node in nodes}
    for game in games:
        if free := [node for node in nodes if load[node.id] < node.room]:
            node = min(free, key=lambda node: (load[node.id] / node.room, node.id))
            shares[node].append(game)
            load[node.id] += 1
    counts = {node: math.ceil(len(share) / most) for node, share in shares.items()}
    return [(node, shares[node][first::count]) for node, count in counts.items() for first in range(count)]


def group_size(settings: RaySettings) -> int:
    """Returns the most games that one worker may run.

    A worker cannot span two GPUs, so groups must fill a GPU with no room left over.
    """
    if not settings.gpus_per_game:
        return settings.games_per_actor
    return max(size for size in range(1, settings.games_per_actor + 1) if _games_per_gpu(settings) % size == 0)


def kill(actor: Any) -> None:
    """Kills a worker's Ray actor, since one that is stuck in a call would keep its CPUs."""
    import ray

    with suppress(Exception):
        _within_time(lambda: ray.kill(actor))


def _games_per_gpu(settings: RaySettings) -> int:
    return int(1 / settings.gpus_per_game + 1e-6)


def _room(resources: Mapping[str, float], settings: RaySettings) -> int:
    """Returns for how many games the resources are enough."""
    needs = {"CPU": settings.cpus_per_game}
    if settings.gpus_per_game:
        needs["GPU"] = 1 / _games_per_gpu(settings)
    return min(int(resources.get(name, 0) / need + 1e-6) for name, need in needs.items())


def _start_private(ray: Any, settings: RaySettings, games: int) -> None:
    """Starts a private cluster on this machine.

    Its CPUs and GPUs are only counted, so it claims as many as the games ask for.
    """
    counts = {
        "num_cpus": math.ceil(games * settings.cpus_per_game),
        "num_gpus": math.ceil(games / _games_per_gpu(settings)) if settings.gpus_per_game else 0,
    }
    handler = signal.getsignal(signal.SIGTERM)
    try:
        ray.init("local", include_dashboard=False, **counts, **_QUIET)
    except Exception as error:
        raise SparringError(f"Ray could not start: {error} Train without --ray-address.") from error
    finally:
        # Ray's own handler would exit without saving.
        if threading.current_thread() is threading.main_thread():
            signal.signal(signal.SIGTERM, handler)


def _join(ray: Any, address: str) -> None:
    """Joins a cluster within a time limit. Left alone, Ray would keep trying for many minutes."""
    host, _, port = address.rpartition(":")
    # It would complain of being started in a thread.
    logging.getLogger("ray").setLevel(logging.ERROR)
    try:
        if address != "auto":
            socket.create_connection((host.strip("[]"), int(port)), _SECONDS_TO_ANSWER / 2).close()
        _within_time(lambda: ray.init(address, **_QUIET))
    except ray.exceptions.AuthenticationError as error:
        raise SparringError(
            f"The Ray cluster at {address} and this machine do not share a token. Copy ~/.ray/auth_token from the head "
            "node, and set RAY_AUTH_MODE=token wherever you run `ray start` or `learn`. See `sparring docs faster`."
        ) from error
    except Exception as error:
        cause = f" ({str(error).strip().rstrip('.')[:300]})" if str(error) else ""
        raise SparringError(
            f"No Ray cluster answers at {address}{cause}. Give the HOST:PORT that `ray start --head` printed, and run "
            "learn on one of its nodes. `--ray-address local` needs no cluster."
        ) from error


def _within_time(call: Any) -> Any:
    """Returns the result of `call`, or raises a time-out after `_SECONDS_TO_ANSWER`."""
    future: Future[Any] = Future()

    def run() -> None:
        try:
            future.set_result(call())
        except Exception as error:
            future.set_exception(error)

    # An executor's thread would be waited for at exit.
    threading.Thread(target=run, daemon=True).start()
    return future.result(_SECONDS_TO_ANSWER)
