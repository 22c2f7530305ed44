"""A call that is held for longer than gRPC waits for a client to acknowledge its SETTINGS, as Unity's may not."""

import socket
import time
from queue import SimpleQueue

import pytest

from sparring_envs.wire import schema
from sparring_envs.wire.server import LOOPBACK, Server

DATA, HEADERS, SETTINGS = 0, 1, 4
END_STREAM, END_HEADERS = 1, 4


def frame(kind, flags, stream, payload=b""):
    return len(payload).to_bytes(3, "big") + bytes([kind, flags]) + stream.to_bytes(4, "big") + payload


@pytest.mark.slow
def test_a_call_survives_70_seconds_without_settings_being_acknowledged(port):
    server = Server(LOOPBACK, port, inbox := SimpleQueue())
    fields = {":method": "POST", ":scheme": "http", ":path": schema.METHOD, ":authority": "localhost"}
    fields |= {"content-type": "application/grpc", "te": "trailers"}
    headers = b"".join(bytes([0, len(k)]) + k.encode() + bytes([len(v)]) + v.encode() for k, v in fields.items())
    try:
        with socket.create_connection(("127.0.0.1", port), 90) as client, client.makefile("rb") as incoming:
            client.sendall(b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n" + frame(SETTINGS, 0, 0))
            client.sendall(frame(HEADERS, END_HEADERS, 1, headers) + frame(DATA, END_STREAM, 1, b"\0\0\0\0\2hi"))
            call = inbox.get(timeout=10)
            time.sleep(70)
            call.replies.put(b"actions")
            received = []
            while (head := incoming.read(9)) and (DATA not in received):
                received.append(head[3])
                payload = incoming.read(int.from_bytes(head[:3], "big"))
            assert call.request == b"hi" and SETTINGS in received and payload.endswith(b"actions")
    finally:
        server.close()
