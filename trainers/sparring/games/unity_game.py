"""One Unity game for the length of a run: its connection, its side channels and its restarts."""

import logging
import time
from collections.abc import Mapping
from concurrent.futures import Executor
from pathlib import Path
from queue import SimpleQueue

import attrs

from sparring.base.errors import SparringError
from sparring.base.extensions import import_class
from sparring.base.seeds import nth_seed
from sparring.games.interface import GameStep
from sparring.settings.parameters import Constant, Gaussian, MultiRangeUniform, Sampler, Uniform
from sparring.settings.run import EnvSettings, RunSettings
from sparring_envs import (
    EngineConfig,
    EngineConfigurationChannel,
    EnvironmentParametersChannel,
    SideChannel,
    StatsSideChannel,
    UnityWorkerInUseException,
)
from sparring_envs.connection import Connection
from sparring_envs.launch import Launch, find_build
from sparring_envs.wire.server import Call, PortReserved

logger = logging.getLogger(__name__)

_PORTS_TO_TRY = 200
_CHANGE_EDITOR_PORT = "change both --editor-port and the Editor Port in Unity's Project Settings > ML-Agents."


def _own_side_channels(env: EnvSettings) -> list[SideChannel]:
    """Builds the user's own side channels, which the setting `side_channels` names."""
    channels = []
    for path in env.side_channels or ():
        kind = import_class(path, SideChannel, "side_channels")
        try:
            channels.append(kind())
        except Exception as error:
            raise SparringError(
                f"side_channels: {path!r} failed: {type(error).__name__}: {error}. It is built with no arguments."
            ) from error
    return channels


@attrs.define(eq=False, slots=False)
class UnityGame:
    """One Unity build or the Editor, with its connection, side channels and restarts."""

    index: int
    _settings: RunSettings
    _run_seed: int
    _log_folder: Path | None
    _inbox: SimpleQueue[Call]
    _png_threads: Executor | None

    def __attrs_post_init__(self) -> None:
        env = self._settings.env_settings
        engine = self._settings.engine_settings
        self.is_editor = env.env_path is None
        self._launch = None
        if env.env_path is not None:
            self._launch = Launch(
                find_build(env.env_path),
                no_graphics=engine.no_graphics or (engine.no_graphics_monitor and self.index > 0),
                log_file=self._log_folder / f"Player-{self.index}.log" if self._log_folder else None,
                additional_args=env.env_args or (),
                show_output=self._settings.debug,
            )
        self._engine = EngineConfigurationChannel()
        self._stats = StatsSideChannel()
        self._parameters = EnvironmentParametersChannel()
        self._own_channels = _own_side_channels(env)
        self._restarts: list[float] = []
        self.has_played = False
        self.needs_reset = self._fresh = self._needs_settings = True
        self.connection = self._connect(env.editor_port if self.is_editor else env.base_port + self.index)

    def receive(self, call: Call, parameters: Mapping[str, Sampler]) -> GameStep | None:
        """Decodes a call from the game. One that needs no actions is answered here, and gives None."""
        connection = self.connection
        records = connection.receive(call)
        if records is None or connection.package is None:
            return None
        if self._needs_settings:
            engine = self._settings.engine_settings
            self._engine.set_configuration(EngineConfig(*(getattr(engine, key) for key in EngineConfig._fields)))
            self.send_parameters(parameters)
            self._needs_settings = False
        if self.needs_reset:
            self.needs_reset = False
            self._fresh = True
            connection.reset()
            return None
        fresh = self._fresh
        self._fresh = False
        self.has_played = self.has_played or bool(records)
        stats = self._stats.get_and_reset_stats()
        return GameStep(
            self.index, records, connection.specs, connection.package.version, stats, fresh, connection.misread
        )

    def send_parameters(self, parameters: Mapping[str, Sampler]) -> None:
        """Queues the environment parameters for the game's next answer, in place of any that still wait."""
        channel = self._parameters
        channel.message_queue.clear()
        for name, value in parameters.items():
            seed = nth_seed(value.seed, self.index)
            if isinstance(value, Constant):
                channel.set_float_parameter(name, value.value)
            elif isinstance(value, Uniform):
                channel.set_uniform_sampler_parameters(name, value.min_value, value.max_value, seed)
            elif isinstance(value, Gaussian):
                channel.set_gaussian_sampler_parameters(name, value.mean, value.st_dev, seed)
            elif isinstance(value, MultiRangeUniform):
                channel.set_multirangeuniform_sampler_parameters(name, value.intervals, seed)

    @property
    def state(self) -> str:
        if self.connection.specs:
            return f"playing, restarted {len(self._restarts)}x" if self._restarts else "playing"
        if self.is_editor:
            return "waiting for Play"
        return "restarting" if self._restarts else "starting"

    def spent_limit(self) -> str | None:
        """Describes the restart setting that forbids another restart, or returns None if none does."""
        env = self._settings.env_settings
        if 0 <= env.max_lifetime_restarts <= len(self._restarts):
            return f"--max-lifetime-restarts is {env.max_lifetime_restarts}"
        period = env.restarts_rate_limit_period_s
        recent = sum(time.monotonic() - at < period for at in self._restarts)
        if 0 <= env.restarts_rate_limit_n <= recent:
            return f"--restarts-rate-limit-n allows {env.restarts_rate_limit_n} in {period} s"
        return None

    def restart(self, seconds_to_quit: float = 0) -> None:
        """Launches the build again. The Editor is only waited for."""
        if self.is_editor:
            self.connection.start_over()
        else:
            self._restarts.append(time.monotonic())
            self.connection.close(seconds_to_quit)
            self.connection = self._connect(self.connection.port)
        self.needs_reset = self._needs_settings = True

    def _connect(self, port: int) -> Connection:
        env = self._settings.env_settings
        # Spare ports lie above those that the run's other games want.
        first_spare = env.base_port + env.num_envs
        spare = () if self.is_editor else range(first_spare, min(first_spare + env.num_envs + _PORTS_TO_TRY, 2**16))
        for each in (port, *spare):
            try:
                connection = Connection(
                    self._launch,
                    each,
                    self._inbox,
                    worker_id=self.index,
                    host=env.bind_address,
                    seed=nth_seed(self._run_seed, self.index),
                    num_areas=env.num_areas,
                    side_channels=[self._engine, self._parameters, self._stats, *self._own_channels],
                    image_order=env.raw_image_order,
                    png_threads=self._png_threads,
                )
            except UnityWorkerInUseException as error:
                if self.is_editor and isinstance(error, PortReserved):
                    raise SparringError(f"{error} To do that, {_CHANGE_EDITOR_PORT}") from None
                continue
            if each != port:
                logger.info("Port %d is taken or reserved, so game %d uses port %d.", port, self.index, each)
            return connection
        if self.is_editor:
            raise SparringError(
                f"Port {port}, which the Editor dials, is taken, probably by another trainer. Close that one, or "
                f"{_CHANGE_EDITOR_PORT}"
            )
        raise SparringError(f"Port {port} and those after it are taken or reserved. Choose others with --base-port.")
