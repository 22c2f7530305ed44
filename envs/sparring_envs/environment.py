"""`UnityEnvironment`: one game, stepped from your own script."""

import logging
import os
import threading
import weakref
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from queue import Empty, SimpleQueue
from types import MappingProxyType
from typing import get_args

import numpy as np
from numpy.typing import ArrayLike

from sparring_envs.connection import BASE_PORT, POLL_SECONDS, Connection
from sparring_envs.exceptions import UnityActionException, UnityEnvironmentException
from sparring_envs.launch import Launch, find_build
from sparring_envs.records import Records, find_non_finite, split_records
from sparring_envs.side_channels import SideChannel
from sparring_envs.specs import ActionSpec, ActionTuple, BehaviorSpec
from sparring_envs.steps import DecisionSteps, TerminalSteps
from sparring_envs.wire.decode import Proto
from sparring_envs.wire.package import API_VERSION, EDITOR_PORT, ImageOrder
from sparring_envs.wire.server import LOOPBACK, Call

logger = logging.getLogger(__name__)


class BaseEnv(ABC):
    """Defines the interface that scripts and wrappers need from an environment."""

    @property
    @abstractmethod
    def behavior_specs(self) -> Mapping[str, BehaviorSpec]:
        """Maps each behavior's full name, such as `Ball?team=0`, to its spec. It grows as behaviors first report."""

    @abstractmethod
    def reset(self) -> None:
        """Starts a new episode for every agent, and drops actions that were set."""

    @abstractmethod
    def step(self) -> None:
        """Sends the actions, zeros where none were set, and returns when some agent reports."""

    @abstractmethod
    def get_steps(self, behavior_name: str) -> tuple[DecisionSteps, TerminalSteps]:
        """Returns the decision steps and terminal steps of this behavior's agents from the last step or reset."""

    @abstractmethod
    def set_actions(self, behavior_name: str, action: ActionTuple) -> None:
        """Sets a behavior's actions for the next step: one row per agent, in the order of its `DecisionSteps`."""

    @abstractmethod
    def set_action_for_agent(self, behavior_name: str, agent_id: int, action: ActionTuple) -> None:
        """Sets the action, as one row, of one agent that asked for a decision."""

    @abstractmethod
    def close(self) -> None:
        """Ends the game."""


class UnityEnvironment(BaseEnv, AbstractContextManager["UnityEnvironment"]):
    """Launches the build `file_name`, or waits for Play in the Editor, and returns once connected.

    `host` is the address to listen on: there is no authentication, so widen it only on a network that you
    trust. `raw_image_order` overrides the order of uncompressed images, which is otherwise told from the
    game's package version.
    """

    API_VERSION = API_VERSION
    DEFAULT_EDITOR_PORT = EDITOR_PORT
    BASE_ENVIRONMENT_PORT = BASE_PORT

    def __init__(
        self,
        file_name: str | os.PathLike[str] | None = None,
        worker_id: int = 0,
        base_port: int | None = None,
        seed: int = 0,
        no_graphics: bool = False,
        no_graphics_monitor: bool = False,
        timeout_wait: float = 60,
        additional_args: Sequence[str] | None = None,
        side_channels: Sequence[SideChannel] | None = None,
        log_folder: str | os.PathLike[str] | None = None,
        num_areas: int = 1,
        *,
        host: str = LOOPBACK,
        raw_image_order: ImageOrder = "auto",
    ) -> None:
        if raw_image_order not in get_args(ImageOrder):
            raise ValueError(f"raw_image_order is {raw_image_order!r}, not one of {get_args(ImageOrder)}.")
        launch = None
        if file_name is not None:
            launch = Launch(
                find_build(os.fspath(file_name)),
                no_graphics=no_graphics or (no_graphics_monitor and worker_id != 0),
                log_file=Path(log_folder, f"Player-{worker_id}.log") if log_folder else None,
                additional_args=[str(argument) for argument in additional_args or ()],
                show_output=logger.isEnabledFor(logging.DEBUG),
            )
        elif worker_id != 0:
            raise UnityEnvironmentException("There is only one Editor: without file_name, worker_id must be 0.")
        if base_port is None:
            base_port = BASE_PORT if launch else EDITOR_PORT
        port = base_port + worker_id
        self._timeout = timeout_wait
        self._inbox: SimpleQueue[Call] = SimpleQueue()
        self._steps: dict[str, tuple[DecisionSteps, TerminalSteps]] = {}
        self._actions: dict[str, ActionTuple] = {}
        self._warned: set[str] = set()
        self._started = False
        self._connection = Connection(
            launch,
            port,
            self._inbox,
            worker_id=worker_id,
            host=host,
            seed=seed,
            num_areas=num_areas,
            side_channels=side_channels,
            image_order=raw_image_order,
        )
        self._close = weakref.finalize(self, self._connection.close, timeout_wait)
        # `atexit` would be too late: Python first joins the thread that holds the game's waiting call.
        threading._register_atexit(self._close)  # type: ignore[attr-defined]
        if launch is None:
            logger.info("Listening on port %d. Press Play in the Unity Editor.", port)
        try:
            self._wait()
        except BaseException:
            self._close()
            raise

    def __exit__(self, *error: object) -> None:
        self._close()

    @property
    def behavior_specs(self) -> Mapping[str, BehaviorSpec]:
        return MappingProxyType(self._connection.specs)

    @property
    def academy_capabilities(self) -> Proto:
        """Returns the protocol capabilities that the game announced in its handshake."""
        return self._connection.capabilities

    def reset(self) -> None:
        self._require_open()
        self._connection.reset()
        self._started = True
        self._read_steps()

    def step(self) -> None:
        if not self._started:
            return self.reset()
        self._require_open()
        self._connection.step({name: self._pending_actions(name) for name in self._steps})
        self._read_steps()

    def get_steps(self, behavior_name: str) -> tuple[DecisionSteps, TerminalSteps]:
        if behavior_name not in self._steps:
            raise UnityActionException(
                f"Expected one of the behaviors {list(self._steps)}, but got {behavior_name!r}. "
                "Behaviors appear after reset(), under their full name in behavior_specs."
            )
        return self._steps[behavior_name]

    def set_actions(self, behavior_name: str, action: ActionTuple | ArrayLike) -> None:
        agents = len(self.get_steps(behavior_name)[0])
        self._write_actions(behavior_name, slice(None), agents, action)

    def set_action_for_agent(self, behavior_name: str, agent_id: int, action: ActionTuple | ArrayLike) -> None:
        rows = self.get_steps(behavior_name)[0].agent_id_to_index
        if agent_id not in rows:
            raise IndexError(f"Agent {agent_id} of {behavior_name!r} did not ask for a decision in this step.")
        if not isinstance(action, ActionTuple):
            action = np.atleast_2d(action)
        self._write_actions(behavior_name, slice(rows[agent_id], rows[agent_id] + 1), 1, action)

    def close(self) -> None:
        self._require_open()
        self._close()

    def _require_open(self) -> None:
        if not self._close.alive:
            raise UnityEnvironmentException("This environment is closed.")

    def _wait(self) -> dict[str, Records]:
        while True:
            try:
                records = self._connection.receive(self._inbox.get(timeout=POLL_SECONDS))
            except Empty:
                self._connection.check_alive(self._timeout)
                continue
            if records is not None:
                return records

    def _read_steps(self) -> None:
        self._actions.clear()
        reported = self._wait()
        for name, spec in self._connection.specs.items():
            if name in reported:
                self._steps[name] = split_records(reported[name], spec)
            else:
                self._steps[name] = DecisionSteps.empty(spec), TerminalSteps.empty(spec)
        # Raised last, so that a script that catches it can still answer the right agents.
        for name, records in reported.items():
            if fault := find_non_finite(records, self._connection.specs[name]):
                raise RuntimeError(f"Behavior {name!r}: {fault[1]}. Look for a division by zero in the game.")

    def _pending_actions(self, name: str) -> ActionTuple:
        if name not in self._actions:
            self._actions[name] = self._connection.specs[name].action_spec.empty_action(len(self._steps[name][0]))
        return self._actions[name]

    def _write_actions(self, name: str, rows: slice, agents: int, action: ActionTuple | ArrayLike) -> None:
        spec = self._connection.specs[name].action_spec
        checked = _check_actions(name, spec, agents, action)
        if not agents:
            return
        outside = (checked.discrete < 0) | (checked.discrete >= spec.discrete_branches)
        if outside.any() and name not in self._warned:
            self._warned.add(name)
            message = "Behavior %r got the discrete action %d, outside its branches %s. It is sent as given."
            logger.warning(message, name, checked.discrete[outside][0], spec.discrete_branches)
        pending = self._pending_actions(name)
        pending.continuous[rows] = checked.continuous
        pending.discrete[rows] = checked.discrete


def _check_actions(name: str, spec: ActionSpec, agents: int, action: ActionTuple | ArrayLike) -> ActionTuple:
    if not isinstance(action, ActionTuple):
        if spec.continuous_size and spec.discrete_size:
            raise UnityActionException(
                f"Behavior {name!r} has both kinds of action ({spec}), so it expected "
                "ActionTuple(continuous=..., discrete=...), but got a bare array."
            )
        action = ActionTuple(discrete=action) if spec.discrete_size else ActionTuple(continuous=action)
    for kind, values, size in (
        ("continuous", action.continuous, spec.continuous_size),
        ("discrete", action.discrete, spec.discrete_size),
    ):
        rightly_empty = values.size == 0 and agents * size == 0
        if values.shape != (agents, size) and not rightly_empty:
            raise UnityActionException(
                f"Behavior {name!r} expected {kind} actions of shape {(agents, size)}, as (agents, size), "
                f"but got {values.shape}."
            )
    if np.isnan(action.continuous).any():
        row = np.isnan(action.continuous).any(axis=1).argmax()
        raise UnityActionException(
            f"Behavior {name!r} expected numbers as actions, but got NaN in row {row}: {action.continuous[row]}."
        )
    return action if action.continuous.size or action.discrete.size else spec.empty_action(agents)
