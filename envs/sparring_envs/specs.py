"""What a behavior observes and how it acts."""

import re
from enum import Enum, IntFlag
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from sparring_envs.exceptions import UnityActionException

STACK_PREFIX = re.compile(r"StackingSensor_size([1-9]\d{0,8})_")


class ActionTuple:
    """Holds the actions of several agents: float32 `continuous` and int32 `discrete`, each (agents, size).

    A part that is not given, or is given as an empty array of any shape, is (agents, 0).
    """

    discrete_dtype = np.int32

    def __init__(self, continuous: ArrayLike | None = None, discrete: ArrayLike | None = None) -> None:
        self._set(_as_part(continuous, np.float32, "continuous"), _as_part(discrete, np.int32, "discrete"))

    @property
    def continuous(self) -> np.ndarray:
        return self._continuous

    @property
    def discrete(self) -> np.ndarray:
        return self._discrete

    def add_continuous(self, continuous: ArrayLike) -> None:
        """Replaces the continuous actions."""
        self._set(_as_part(continuous, np.float32, "continuous"), self._discrete)

    def add_discrete(self, discrete: ArrayLike) -> None:
        """Replaces the discrete actions."""
        self._set(self._continuous, _as_part(discrete, np.int32, "discrete"))

    def _set(self, continuous: np.ndarray, discrete: np.ndarray) -> None:
        if continuous.size or discrete.size:
            agents = len(continuous if continuous.size else discrete)
        else:
            agents = max(len(continuous), len(discrete))
        # A batch of no agents keeps its width, as `empty_action(0)` promises.
        if not continuous.size and (agents or len(continuous)):
            continuous = np.zeros((agents, 0), np.float32)
        if not discrete.size and (agents or len(discrete)):
            discrete = np.zeros((agents, 0), np.int32)
        self._continuous, self._discrete = continuous, discrete

    def __repr__(self) -> str:
        return f"ActionTuple(continuous={self._continuous!r}, discrete={self._discrete!r})"


def _as_part(values: ArrayLike | None, dtype: DTypeLike, kind: str) -> np.ndarray:
    if values is None:
        return np.zeros((0, 0), dtype)
    try:
        array = np.asarray(values)
        # The cast would hide it, by turning it into a huge negative number.
        if kind == "discrete" and array.dtype.kind == "f" and not np.isfinite(array).all():
            raise UnityActionException("Expected whole numbers as discrete actions, but got NaN or infinity.")
        array = array.astype(dtype, copy=False)
    except (TypeError, ValueError) as error:
        raise UnityActionException(f"Expected {kind} actions as a table of numbers: {error}") from None
    if array.ndim == 2:
        return array
    if not array.size:
        return np.zeros((0, 0), dtype)
    raise UnityActionException(
        f"Expected {kind} actions of shape (agents, size), but got shape {array.shape}. "
        "For one agent, use reshape(1, -1)."
    )


class ActionSpec(NamedTuple):
    """Describes an action space: the number of continuous actions, and of choices in each discrete branch."""

    continuous_size: int
    discrete_branches: tuple[int, ...]

    def __str__(self) -> str:
        return f"Continuous: {self.continuous_size}, Discrete: {self.discrete_branches}"

    @property
    def discrete_size(self) -> int:
        """Returns the number of discrete branches."""
        return len(self.discrete_branches)

    def is_continuous(self) -> bool:
        """Returns whether there are continuous actions and no discrete ones."""
        return self.continuous_size > 0 and self.discrete_size == 0

    def is_discrete(self) -> bool:
        """Returns whether there are discrete actions and no continuous ones."""
        return self.discrete_size > 0 and self.continuous_size == 0

    def empty_action(self, n_agents: int) -> ActionTuple:
        """Returns actions of all zeros for `n_agents` agents."""
        return ActionTuple(
            np.zeros((n_agents, self.continuous_size), np.float32), np.zeros((n_agents, self.discrete_size), np.int32)
        )

    def random_action(self, n_agents: int) -> ActionTuple:
        """Samples actions uniformly, in [-1, 1] and over each branch.

        It uses NumPy's global generator, and ignores masks.
        """
        continuous = np.random.uniform(-1.0, 1.0, (n_agents, self.continuous_size))
        branches = [np.random.randint(size, size=n_agents) for size in self.discrete_branches]
        return ActionTuple(continuous, np.column_stack(branches) if branches else None)

    @staticmethod
    def create_continuous(continuous_size: int) -> "ActionSpec":
        return ActionSpec(continuous_size, ())

    @staticmethod
    def create_discrete(discrete_branches: tuple[int, ...]) -> "ActionSpec":
        return ActionSpec(0, tuple(discrete_branches))

    @staticmethod
    def create_hybrid(continuous_size: int, discrete_branches: tuple[int, ...]) -> "ActionSpec":
        return ActionSpec(continuous_size, tuple(discrete_branches))


class DimensionProperty(IntFlag):
    """Says what one axis of an observation means."""

    UNSPECIFIED = 0
    NONE = 1
    TRANSLATIONAL_EQUIVARIANCE = 2
    VARIABLE_SIZE = 4


IMAGE_AXES = (DimensionProperty.NONE, *[DimensionProperty.TRANSLATIONAL_EQUIVARIANCE] * 2)
"""What the axes (channels, height, width) of a camera or a grid mean."""


class ObservationType(Enum):
    """Says whether an observation is an ordinary one or a goal signal."""

    DEFAULT = 0
    GOAL_SIGNAL = 1


class ObservationSpec(NamedTuple):
    """Describes one sensor's observation. An image's shape is (channels, height, width) for every Unity package."""

    shape: tuple[int, ...]
    dimension_property: tuple[DimensionProperty, ...]
    observation_type: ObservationType
    name: str


class BehaviorSpec(NamedTuple):
    """Describes a behavior's observations and actions."""

    observation_specs: list[ObservationSpec]
    action_spec: ActionSpec


def split_action(spec: ActionSpec, action: Any) -> tuple[Any, Any]:
    """Returns the continuous and the discrete part of a Gym action, which is a pair only if `spec` has both kinds."""
    if not spec.discrete_branches:
        return action, ()
    if not spec.continuous_size:
        return (), action
    continuous, discrete = action
    return continuous, discrete


def is_one_tag_grid(sensor: ObservationSpec) -> bool:
    """Returns whether a sensor is a Grid Sensor with one Detectable Tag, which its PNG has in red alone."""
    return len(sensor.shape) == 3 and sensor.name.endswith("-OneHot") and sensor.shape[0] == stacked_frames(sensor)


def stacked_frames(sensor: ObservationSpec) -> int:
    """Returns how many frames a sensor stacks, which Unity writes into its name."""
    match = STACK_PREFIX.match(sensor.name)
    return int(match[1]) if match else 1


def describe_sensor(index: int, sensor: ObservationSpec) -> str:
    """Names a sensor in a message. Old packages send no names, and names need not be unique."""
    return f"sensor {index} ({sensor.name!r})" if sensor.name else f"sensor {index}"


def describe_spec(spec: BehaviorSpec) -> str:
    shapes = [sensor.shape for sensor in spec.observation_specs]
    actions = spec.action_spec
    return (
        f"observations {shapes}, {actions.continuous_size} continuous actions "
        f"and discrete branches {list(actions.discrete_branches)}"
    )


def same_shapes(one: BehaviorSpec, other: BehaviorSpec) -> bool:
    """Returns whether two behaviors have the same observation shapes and the same action spec."""
    shapes = [[sensor.shape for sensor in spec.observation_specs] for spec in (one, other)]
    return shapes[0] == shapes[1] and one.action_spec == other.action_spec
