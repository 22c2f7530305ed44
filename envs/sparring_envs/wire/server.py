"""The gRPC server that a game dials. Its handler only passes bytes to a queue and waits for the answer."""

import errno
import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from queue import SimpleQueue
from typing import NamedTuple

import grpc

from sparring_envs.exceptions import UnityEnvironmentException, UnityWorkerInUseException
from sparring_envs.wire import schema
from sparring_envs.wire.encode import GOODBYE

LOOPBACK = "localhost"

_WSAEACCES = 10013
OPTIONS = {
    "grpc.so_reuseport": 0,  # Or a second trainer would silently share the port.
    "grpc.max_receive_message_length": -1,
    # Unity acknowledges SETTINGS only with its next call, which cannot come while we hold this one.
    "grpc.http2.settings_timeout": 2**31 - 1,
    "grpc.http2.ping_timeout_ms": 2**31 - 1,
}


class PortReserved(UnityWorkerInUseException):
    """Raised when the operating system has reserved the port, though no program uses it."""

    def __str__(self) -> str:
        return (
            f"Port {self.port} is reserved by the system. On Windows, Hyper-V and WSL do that, and `netsh interface "
            "ipv4 show excludedportrange protocol=tcp` lists their ports. Choose another."
        )


class Call(NamedTuple):
    """Holds one gRPC request from a game. The game is frozen until its reply is put on `replies`."""

    server: "Server"
    request: bytes
    replies: SimpleQueue[bytes]
    taken: SimpleQueue[None]
    """Gets an entry when the handler has the reply."""


class Server:
    """Serves one game on one port. Several servers can share an inbox, so that one loop waits for all."""

    def __init__(self, host: str, port: int, inbox: SimpleQueue[Call], worker_id: int = 0) -> None:
        self._inbox = inbox
        self._lock = threading.Lock()
        self._waiting: set[SimpleQueue[bytes]] = set()
        self._closing = False
        addresses = _free_addresses(host, port, worker_id)
        service, method = schema.METHOD[1:].split("/")
        handlers = {method: grpc.unary_unary_rpc_method_handler(self._exchange)}
        self._threads = ThreadPoolExecutor(2, thread_name_prefix=f"game-{port}")
        self._server = grpc.server(
            self._threads,
            handlers=[grpc.method_handlers_generic_handler(service, handlers)],
            options=list(OPTIONS.items()),
        )
        try:
            for address in addresses:
                self._server.add_insecure_port(address)
        except RuntimeError:
            raise UnityWorkerInUseException(worker_id, port) from None
        self._server.start()

    def _exchange(self, request: bytes, context: object) -> bytes:
        replies: SimpleQueue[bytes] = SimpleQueue()
        with self._lock:
            if self._closing:
                return GOODBYE
            self._waiting.add(replies)
        call = Call(self, request, replies, SimpleQueue())
        self._inbox.put(call)
        reply = replies.get()
        with self._lock:
            self._waiting.discard(replies)
        call.taken.put(None)
        return reply

    def say_goodbye(self) -> None:
        """Tells the game to quit, in answer to its waiting call and to any later one."""
        with self._lock:
            self._closing = True
            for replies in self._waiting:
                replies.put(GOODBYE)

    def close(self) -> None:
        self.say_goodbye()
        self._server.stop(grace=1).wait()
        self._threads.shutdown()


def _free_addresses(host: str, port: int, worker_id: int) -> list[str]:
    """Returns the addresses to listen on, or raises if the port is taken.

    It tries the port first, because gRPC does not say why a bind failed and prints its own errors.
    """
    # Unity dials "localhost", which can mean either.
    hosts = ["127.0.0.1", "::1"] if host == LOOPBACK else [host.strip("[]")]
    addresses = []
    for each in hosts:
        ipv6 = ":" in each
        try:
            with socket.create_server((each, port), family=socket.AF_INET6 if ipv6 else socket.AF_INET):
                addresses.append(f"[{each}]:{port}" if ipv6 else f"{each}:{port}")
        except (OSError, OverflowError) as error:
            code = getattr(error, "errno", None)
            if code in (errno.EACCES, _WSAEACCES):
                raise PortReserved(worker_id, port) from None
            if code == errno.EADDRINUSE:
                raise UnityWorkerInUseException(worker_id, port) from None
            if not addresses:  # A machine without IPv6 is fine.
                raise UnityEnvironmentException(f"Cannot listen on {each}, port {port}: {error}") from None
    return addresses
