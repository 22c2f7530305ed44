"""The game behind an adapter. Unity takes a seed only as it starts, so a new seed means a new process."""

import contextlib
import logging
import os
from collections.abc import Iterator, Mapping
from typing import Any

from sparring_envs.environment import BaseEnv, UnityEnvironment
from sparring_envs.exceptions import UnityEnvironmentException
from sparring_envs.side_channels import (
    EngineConfigurationChannel,
    EnvironmentParametersChannel,
    IncomingMessage,
    SideChannel,
)

logger = logging.getLogger(__name__)

Source = BaseEnv | str | os.PathLike[str] | None
"""An open environment, or `UnityEnvironment`'s `file_name`."""

MAX_SILENT_EXCHANGES = 10_000
"""How many exchanges to wait for a decision. The timeout cannot do that, as other agents keep a game answering."""
MAX_OPENING_EXCHANGES = 500
"""How many exchanges to wait for a first decision. They are few, since a long wait usually means a mistyped name."""


class Game:
    """Owns an adapter's Unity environment, and relaunches it for a new seed.

    It is reset once as it is built, so that its behaviors are known.
    """

    def __init__(self, source: Source, options: Mapping[str, Any]) -> None:
        if isinstance(source, BaseEnv) and options:
            raise TypeError(f"{', '.join(options)} cannot apply to an open environment. Give them to UnityEnvironment.")
        self._build = None if isinstance(source, BaseEnv) else source
        self._options = {"seed": 0, **options}
        self._channels: list[SideChannel] = list(options.get("side_channels") or ())
        # What a new process must be told again: all that was queued for the first, and the latest of each setting.
        self._opening = {channel: list(channel.message_queue) for channel in self._channels}
        self._settings: dict[SideChannel, dict[object, bytearray]] = {channel: {} for channel in self._channels}
        self._warned = False
        self._closed = False
        self.env = source if isinstance(source, BaseEnv) else UnityEnvironment(source, **self._options)
        with self.closing_on_error():
            self._reset()
        # Whether that reset can stand for the caller's first. An open environment's side channels are out of sight, and
        # may get settings in between, which only a new reset delivers.
        self._is_fresh = not isinstance(source, BaseEnv)

    def reset(self, seed: int | None) -> None:
        """Resets the game, unless it is still as its first reset left it. A seed relaunches a build if need be."""
        # The handshake carries an int32, and Gymnasium allows any whole number.
        seed = None if seed is None else int(seed) % 2**31
        if self._closed:
            raise UnityEnvironmentException("This environment is closed.")
        ready = self._is_fresh and not any(channel.message_queue for channel in self._channels)
        self._is_fresh = False
        if seed is not None and self._build is None:
            if not self._warned:
                logger.warning("The seed does not reach a game that is already running. Give the adapter a build.")
            self._warned = True
        elif seed is not None and not (ready and seed == self._options["seed"]):
            self._relaunch(seed)
            ready = False
        if not ready:
            self._reset()

    def step(self) -> None:
        self._note_settings()
        self.env.step()

    def exchanges(self, awaited: str, limit: int = MAX_SILENT_EXCHANGES) -> Iterator[None]:
        """Steps the game for as long as the caller keeps looping, and raises after `limit` steps.

        The first yield is for the current exchange.
        """
        for _ in range(limit):
            yield
            self.step()
        raise UnityEnvironmentException(
            f"No agent of {awaited} asked for a decision in {limit} steps. The game has the "
            f"behaviors {list(self.env.behavior_specs)}."
        )

    def find_behavior(self, wanted: str | None) -> str:
        """Returns the full name of `wanted`, or of the only behavior, once one of its agents asks for a decision."""
        exchanges = self.exchanges(repr(wanted) if wanted else "any behavior", MAX_OPENING_EXCHANGES)
        while True:
            next(exchanges)
            names = [name for name in self.env.behavior_specs if wanted in (None, name, name.partition("?")[0])]
            if len(names) > 1:
                raise UnityEnvironmentException(
                    f"The game has the behaviors {names}. Choose one with behavior=, or use UnityParallelEnv."
                )
            if names and self.env.get_steps(names[0])[0]:
                return names[0]

    @contextlib.contextmanager
    def closing_on_error(self) -> Iterator[None]:
        """Closes the game if the block raises.

        It is for constructors: when one fails, its caller has nothing to close.
        """
        try:
            yield
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        self._closed = True
        with contextlib.suppress(UnityEnvironmentException):  # It is closed already.
            self.env.close()

    def _reset(self) -> None:
        self._note_settings()
        self.env.reset()

    def _relaunch(self, seed: int) -> None:
        self.close()
        for channel in self._channels:
            repeated = list(self._settings[channel].values()) or self._opening[channel]
            channel.message_queue[:0] = repeated
        self._options["seed"] = seed
        self.env = UnityEnvironment(self._build, **self._options)
        self._closed = False

    def _note_settings(self) -> None:
        for channel, settings in self._settings.items():
            for payload in channel.message_queue:
                if isinstance(channel, EngineConfigurationChannel):
                    settings[IncomingMessage(payload).read_int32()] = payload
                elif isinstance(channel, EnvironmentParametersChannel):
                    settings[IncomingMessage(payload).read_string()] = payload
