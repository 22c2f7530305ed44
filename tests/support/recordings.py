"""Sends the recorded bytes of Unity's C# package to a port, over real gRPC."""

import base64
import json
import lzma
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import grpc

FOLDER = Path(__file__).parent.parent / "data" / "recordings"
NAMES = sorted(path.name.removesuffix(".jsonl.xz") for path in FOLDER.glob("*.xz"))
METHOD = "/communicator_objects.UnityToExternalProto/Exchange"
_OPTIONS = [
    ("grpc.enable_http_proxy", 0),
    ("grpc.max_reconnect_backoff_ms", 100),
    ("grpc.min_reconnect_backoff_ms", 100),
    ("grpc.initial_reconnect_backoff_ms", 100),
    ("grpc.use_local_subchannel_pool", 1),
]


def load(name):
    rows = [json.loads(line) for line in lzma.decompress((FOLDER / f"{name}.jsonl.xz").read_bytes()).splitlines()]
    return [row | {key: base64.b64decode(row[key]) for key in ("request", "reply")} for row in rows]


def in_background(function, *arguments):
    pool = ThreadPoolExecutor(1)
    future = pool.submit(function, *arguments)
    pool.shutdown(wait=False)
    return future


def send_all(port, requests):
    """Waits for the port to open. Returns the replies, up to the first call that fails."""
    replies = []
    with grpc.insecure_channel(f"127.0.0.1:{port}", _OPTIONS) as channel:
        call = channel.unary_unary(METHOD)
        for request in requests:
            try:
                replies.append(call(request, timeout=60, wait_for_ready=not replies))
            except grpc.RpcError:
                break
    return replies
