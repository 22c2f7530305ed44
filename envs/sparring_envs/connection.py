"""The conversation with one game: handshake, steps, resets and goodbye. It never blocks on the game."""

import contextlib
import logging
import time
from collections.abc import Iterable, Mapping
from concurrent.futures import Executor
from queue import Empty, SimpleQueue

import attrs
from google.protobuf.message import DecodeError

from sparring_envs.clock import ListeningClock
from sparring_envs.exceptions import (
    UnityActionException,
    UnityCommunicatorStoppedException,
    UnityEnvironmentException,
    UnityTimeOutException,
)
from sparring_envs.launch import Launch, Player
from sparring_envs.records import Records
from sparring_envs.side_channels import SideChannel, SideChannelManager
from sparring_envs.specs import ActionSpec, ActionTuple, BehaviorSpec
from sparring_envs.wire import schema
from sparring_envs.wire.decode import BehaviorDecoder, Misread, Proto, decode_action_spec
from sparring_envs.wire.encode import GOODBYE, encode_handshake, encode_reply
from sparring_envs.wire.package import ImageOrder, Package
from sparring_envs.wire.server import LOOPBACK, Call, Server

logger = logging.getLogger(__name__)

BASE_PORT = 5005
POLL_SECONDS = 0.1
"""How long to block at a time. On Windows, a wait with no timeout ignores Ctrl-C."""
MAX_REPLY_BYTES = 4 * 2**20
"""Unity disconnects on a larger reply."""
MAX_STEP_BYTES = 2**30
"""Decoding holds several copies, and protobuf itself gives out at twice this."""


class GameExited(UnityEnvironmentException):
    """Raised when the game's process ends without a closing message."""


class AnotherGameCalled(UnityEnvironmentException):
    """Raised when a second game sends a handshake on a connection that is in use."""


@attrs.define(eq=False, slots=False)
class Connection:
    """Listens for one game, and launches it unless it is the Editor.

    The owner takes calls from `inbox` and gives each to `receive`. When that returns records, the
    game is frozen until `step` or `reset` answers it.
    """

    _launch: Launch | None
    port: int
    _inbox: SimpleQueue[Call]
    _worker_id: int = 0
    _host: str = LOOPBACK
    _seed: int = 0
    _num_areas: int = 1
    _side_channels: Iterable[SideChannel] | None = None
    _image_order: ImageOrder = "auto"
    _png_threads: Executor | None = None

    def __attrs_post_init__(self) -> None:
        self._channel_manager = SideChannelManager(self._side_channels)
        self.start_over()
        # Unity dials once and never retries, so listen first.
        self.server = Server(self._host, self.port, self._inbox, self._worker_id)
        try:
            self._player = Player(self._launch, self.port) if self._launch else None
        except BaseException:
            self.server.close()
            raise

    def start_over(self) -> None:
        """Clears all that is known of the game, so that the Editor can connect again after Stop."""
        self.package: Package | None = None
        self.capabilities: Proto = None
        self.specs: dict[str, BehaviorSpec] = {}
        self.misread: dict[str, Misread] = {}
        self._action_specs: dict[str, ActionSpec] = {}
        self._decoders: dict[str, BehaviorDecoder] = {}
        self._call: Call | None = None
        self._clock = ListeningClock()
        self._silent_since = 0.0

    def receive(self, call: Call) -> dict[str, Records] | None:
        """Decodes one call from the game.

        Returns the records of each behavior that sent any, or None for a call that it answered.
        """
        self._call = call
        if len(call.request) > MAX_STEP_BYTES:
            raise UnityEnvironmentException(
                f"The game on port {self.port} sent a step of {len(call.request):,} bytes, over the limit of "
                f"{MAX_STEP_BYTES:,}. Use fewer agents in one game, or PNG compression for its images."
            )
        try:
            message = schema.packed.UnityMessage.FromString(call.request)
        except DecodeError:
            raise UnityEnvironmentException(
                f"The game on port {self.port} sent {len(call.request)} bytes that are no ML-Agents message."
            ) from None
        if message.header.status != schema.OK:
            self._answer(GOODBYE)
            raise UnityCommunicatorStoppedException("The game quit, or Stop was pressed in the Editor.")
        output = message.unity_output
        if self.package is None:
            self._handshake(output.rl_initialization_output)
            return None
        if output.HasField("rl_initialization_output"):
            if output.rl_initialization_output.communication_version:
                raise AnotherGameCalled(f"A second game called on port {self.port}, which is in use.")
            for brain in output.rl_initialization_output.brain_parameters:
                self._action_specs[brain.brain_name] = decode_action_spec(brain)
        step = output.rl_output
        if step.side_channel:
            self._channel_manager.process_side_channel_message(step.side_channel)
        # Sorted, because a protobuf map's order changes from run to run.
        lists = [(name, step.agentInfos[name].value) for name in sorted(step.agentInfos)]
        return {name: self._decode(name, infos) for name, infos in lists if infos}

    def _handshake(self, hello: Proto) -> None:
        package = Package(hello.package_version, hello.communication_version)
        package.require_supported()
        self.package = package
        self.capabilities = hello.capabilities
        self._answer(encode_handshake(package, self._seed, self._num_areas))
        logger.info("Connected to Unity environment with package version %s and communication version %s", *package)

    def _decode(self, name: str, infos: Proto) -> Records:
        if name not in self._decoders:
            if name not in self._action_specs or self.package is None:
                raise UnityEnvironmentException(f"The game sent agents of {name!r} but not their actions' sizes.")
            decoder = BehaviorDecoder(name, self._action_specs[name], infos[0], self.package, self._image_order)
            self._decoders[name] = decoder
            self.specs[name] = decoder.spec
            self.misread[name] = decoder.misread
        return self._decoders[name].decode(infos, self._png_threads.map if self._png_threads else map)

    def step(self, actions: Mapping[str, ActionTuple]) -> None:
        """Sends one row of actions for each record that is not done, in their order."""
        self._command(schema.STEP, actions)

    def reset(self) -> None:
        self._command(schema.RESET, {})

    def _command(self, command: int, actions: Mapping[str, ActionTuple]) -> None:
        reply = encode_reply(command, actions, bytes(self._channel_manager.generate_side_channel_messages()))
        if len(reply) > MAX_REPLY_BYTES:
            raise UnityActionException(
                f"This step's actions and side-channel messages take {len(reply):,} bytes, but Unity accepts "
                f"{MAX_REPLY_BYTES:,}. Use fewer agents in one game, or send less at once."
            )
        self._answer(reply)

    def _answer(self, reply: bytes) -> None:
        if self._call is None:
            raise UnityEnvironmentException("The game is not waiting for an answer. Close it and start again.")
        self._call.replies.put(reply)
        # The handler needs Python's interpreter lock to send it. Were we to work on, the game would wait for us.
        with contextlib.suppress(Empty):
            self._call.taken.get(timeout=POLL_SECONDS)
        self._call = None
        self._silent_since = self._clock.now()

    def check_alive(self, timeout: float | None) -> None:
        """Raises if the game exited, or has been silent for `timeout` seconds. Call it with an empty inbox."""
        if self._player and (code := self._player.process.poll()) is not None:
            when = "" if self.package else " before it connected"
            raise GameExited(f"The game on port {self.port} exited with code {code}{when}.{self._player.log_tail()}")
        if timeout is not None and self._call is None and self._clock.now() - self._silent_since > timeout:
            raise UnityTimeOutException(self._explain_timeout(timeout))

    def _explain_timeout(self, timeout: float) -> str:
        longer = "If it is only slow, raise the timeout (--timeout-wait)."
        if self.package is None and self._player is None:
            return f"Nothing connected to port {self.port} in {timeout:g} s. Press Play in the Unity Editor."
        if self.package is None:
            return (
                f"The game started but did not connect to port {self.port} in {timeout:g} s. Check that its "
                f"first scene has an Agent, and that it needs no click to begin. {longer}"
            )
        if not self.specs:
            return (
                f"The game connected, but no agent asked for a decision in {timeout:g} s. Give each agent a "
                "Decision Requester, and set its Behavior Type to Default."
            )
        return f"The game on port {self.port} has not answered for {timeout:g} s. {longer}"

    def close(self, timeout: float) -> None:
        """Asks the game to quit, gives it `timeout` seconds to do so, then kills it."""
        self.server.say_goodbye()
        try:
            # A game that is turned away in the handshake runs on, so waiting for it is no use.
            deadline = self._clock.now() + (timeout if self.specs else min(timeout, 0.5))
            while self._player and self._player.process.poll() is None and self._clock.now() < deadline:
                time.sleep(0.01)
        finally:
            if self._player:
                self._player.kill()
            self.server.close()
