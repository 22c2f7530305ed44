"""Plays a scene against a trainer over gRPC, call for call as a Unity player does."""

import math
import time
from collections.abc import Callable, Iterator

import grpc
import numpy as np

from sparring_envs.practice.game import Scene, World
from sparring_envs.records import Records
from sparring_envs.side_channels.channel import SideChannelManager, read_frames
from sparring_envs.side_channels.messages import IncomingMessage, OutgoingMessage
from sparring_envs.side_channels.standard import EnvironmentParametersChannel, StatsAggregationMethod, StatsSideChannel
from sparring_envs.wire import schema
from sparring_envs.wire.decode import Proto
from sparring_envs.wire.encode import GOODBYE, OK, field
from sparring_envs.wire.package import Package
from sparring_envs.wire.unity_side import RecordWriter, decode_actions, encode_brain, encode_hello

_PARAMETERS = EnvironmentParametersChannel()


class PracticePlayer:
    """Runs a practice scene as the gRPC client of a trainer, as a Unity player does."""

    def __init__(self, port: int, package_version: str = "4.0.0") -> None:
        # Like Unity's, this channel keeps gRPC's 4 MiB limit on replies.
        self._channel = grpc.insecure_channel(f"127.0.0.1:{port}", [("grpc.enable_http_proxy", 0)])
        self.send: Callable[[bytes], bytes] = self._channel.unary_unary(schema.METHOD)
        self._package = Package(package_version)
        self._writers: dict[str, RecordWriter] = {}
        self._stats = StatsSideChannel()
        self._channels = SideChannelManager([self._stats])

    def connect(self) -> World | None:
        """Performs the handshake. Returns the seeded world, or None if the trainer turned this game away."""
        hello = self._call(encode_hello(self._package.version))
        # As in Unity, an empty call follows. Its reply brings the first environment parameters.
        first = self._call(OK) if hello else None
        if not hello or not first:
            return None
        world = World(np.random.default_rng(hello.rl_initialization_input.seed % 2**32))
        _read_parameters(first.rl_input.side_channel, world)
        return world

    def play(self, scene: Scene, world: World, pace: float = math.inf) -> Iterator[int]:
        """Plays the scene until the trainer closes the connection.

        Yields the number of agents that acted after each reply. The game itself takes at least a second for `pace`
        agent steps, and as in Unity the trainer's time comes on top.
        """
        reported = scene.reset()
        while (reply := self._call(self.encode_step(scene, world, reported))) is not None:
            replied = time.perf_counter()
            command = reply.rl_input.command
            _read_parameters(reply.rl_input.side_channel, world)
            if command == schema.QUIT:
                return
            if command == schema.RESET:
                reported = scene.reset()
                continue
            actions = {}
            for name, records in reported.items():
                sent = reply.rl_input.agent_actions[name].value
                waiting = len(records.done) - int(np.count_nonzero(records.done))
                actions[name] = decode_actions(sent, scene.specs[name].action_spec, waiting, self._package)
            reported = scene.step(actions)
            acted = sum(len(each.continuous) for each in actions.values())
            early = replied + acted / pace - time.perf_counter()
            if early > 0:
                time.sleep(early)
            yield acted

    def quit(self) -> None:
        self._call(GOODBYE)

    def encode_step(self, scene: Scene, world: World, reported: dict[str, Records]) -> bytes:
        """Encodes a step's message: the records, the action specs of new behaviors, and queued statistics."""
        step = []
        brains = []
        for name, records in reported.items():
            if name not in self._writers:
                self._writers[name] = RecordWriter(scene.specs[name], self._package)
                brains.append(field(5, encode_brain(name, scene.specs[name].action_spec, self._package)))
            infos = b"".join([field(1, info) for info in self._writers[name].write(records)])
            step.append(field(2, field(1, name.encode()) + field(2, infos)))
        if world.stats:
            step.append(field(3, self._encode_stats(world.stats)))
            world.stats.clear()
        output = field(1, b"".join(step))
        if brains:
            output += field(2, b"".join(brains))
        return OK + field(2, output)

    def _encode_stats(self, stats: list[tuple[str, float]]) -> bytes:
        for key, value in stats:
            message = OutgoingMessage()
            message.write_string(key)
            message.write_float32(value)
            message.write_int32(StatsAggregationMethod.AVERAGE.value)
            self._stats.queue_message_to_send(message)
        return bytes(self._channels.generate_side_channel_messages())

    def _call(self, request: bytes) -> Proto | None:
        try:
            reply = schema.packed.UnityMessage.FromString(self.send(request))
        except grpc.RpcError:
            return None
        return reply.unity_input if reply.header.status == schema.OK else None


def _read_parameters(side_channel: bytes, world: World) -> None:
    for channel, payload in read_frames(side_channel):
        if channel == _PARAMETERS.channel_id:
            message = IncomingMessage(payload)
            name = message.read_string()
            world.parameters[name] = _read_sampler(message)


def _read_sampler(message: IncomingMessage) -> Callable[[], float]:
    if message.read_int32() == _PARAMETERS.EnvironmentDataTypes.FLOAT:
        value = message.read_float32()
        return lambda: value
    random = np.random.default_rng(message.read_int32() % 2**32)
    kind = message.read_int32()
    if kind == _PARAMETERS.SamplerTypes.MULTIRANGEUNIFORM:
        intervals = np.reshape(message.read_float32_list(), (-1, 2))
        widths = intervals[:, 1] - intervals[:, 0] + 1e-12
        return lambda: random.uniform(*random.choice(intervals, p=widths / widths.sum()))
    first, second = message.read_float32(), message.read_float32()
    draw = random.uniform if kind == _PARAMETERS.SamplerTypes.UNIFORM else random.normal
    return lambda: draw(first, second)
