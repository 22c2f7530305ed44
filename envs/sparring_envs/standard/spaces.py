"""Gymnasium's spaces as sensors and actions."""

import math
from collections.abc import Iterator, Mapping, Sequence
from functools import reduce
from operator import getitem
from typing import Any

import numpy as np
from gymnasium import spaces

from sparring_envs.exceptions import UnityEnvironmentException
from sparring_envs.records import Records
from sparring_envs.specs import (
    IMAGE_AXES,
    ActionSpec,
    BehaviorSpec,
    DimensionProperty,
    ObservationSpec,
    ObservationType,
)

MASK = "action_mask"
"""Under this key of an observation or an info, 1 allows a choice."""
_SIMPLE = (spaces.Box, spaces.Discrete, spaces.MultiDiscrete, spaces.MultiBinary)

Keys = tuple[str | int, ...]


class AgentSpaces:
    """Converts between one agent's Gymnasium spaces and a behavior's sensors and actions.

    Each part of a `Dict` or `Tuple` observation is a sensor of its own.
    """

    def __init__(self, observation_space: spaces.Space, action_space: spaces.Space) -> None:
        self._sensors = [(keys, leaf) for keys, leaf in _leaves(observation_space) if keys[:1] != (MASK,)]
        self._action_space = action_space
        parts = [leaf for _, leaf in _leaves(action_space)]
        size = sum(math.prod(leaf.shape) for leaf in parts if isinstance(leaf, spaces.Box))
        actions = ActionSpec(size, tuple(choices for leaf in parts for choices in _branches(leaf)))
        self.spec = BehaviorSpec([_sensor(keys, leaf) for keys, leaf in self._sensors], actions)

    def record(
        self,
        agent: int,
        observation: Any,
        info: Any,
        reward: float = 0,
        terminated: bool = False,
        truncated: bool = False,
    ) -> Records:
        """Converts one step to a record. An episode that has both flags counts as terminated."""
        obs = [_read(leaf, reduce(getitem, keys, observation))[None] for keys, leaf in self._sensors]
        forbidden = np.zeros((1, sum(self.spec.action_spec.discrete_branches)), bool)
        for holder in (info, observation):
            if isinstance(holder, Mapping) and holder.get(MASK) is not None:
                allowed = np.hstack(holder[MASK]) if isinstance(holder[MASK], tuple) else np.ravel(holder[MASK])
                if allowed.size == forbidden.size:
                    forbidden[0] = allowed == 0
        flags = np.array([[terminated or truncated], [truncated and not terminated]], bool)
        ids = np.array([[agent], [0]], np.int32)
        rewards = np.array([[reward], [0]], np.float32)
        return Records(obs, ids[0], rewards[0], flags[0], flags[1], forbidden, ids[1], rewards[1])

    def action(self, continuous: np.ndarray, discrete: np.ndarray) -> Any:
        """Converts one row of each kind of action to an action of the space.

        Continuous values from -1 to 1 span their bounds.
        """
        return _write(self._action_space, iter(continuous), iter(discrete))


def _leaves(space: spaces.Space, keys: Keys = ()) -> Iterator[tuple[Keys, Any]]:
    if isinstance(space, spaces.Dict | spaces.Tuple):
        parts = space.items() if isinstance(space, spaces.Dict) else enumerate(space)
        for key, part in parts:
            yield from _leaves(part, (*keys, key))
    elif isinstance(space, _SIMPLE):
        yield keys, space
    else:
        raise UnityEnvironmentException(
            f"The environment has the space {space}, which has no fixed size. Wrap it, so that it uses only Box, "
            "Discrete, MultiDiscrete and MultiBinary, alone or in a Dict or Tuple."
        )


def _is_image(leaf: Any) -> bool:
    return isinstance(leaf, spaces.Box) and leaf.dtype == np.uint8 and len(leaf.shape) == 3


def _channels_last(shape: Sequence[int]) -> bool:
    return shape[2] <= shape[0]


def _sensor(keys: Keys, leaf: Any) -> ObservationSpec:
    name = ".".join(map(str, keys)) or "observation"
    if not _is_image(leaf):
        return ObservationSpec((spaces.flatdim(leaf),), (DimensionProperty.NONE,), ObservationType.DEFAULT, name)
    shape = (leaf.shape[2], *leaf.shape[:2]) if _channels_last(leaf.shape) else leaf.shape
    return ObservationSpec(shape, IMAGE_AXES, ObservationType.DEFAULT, name)


def _read(leaf: Any, value: Any) -> np.ndarray:
    """Converts one part of an observation to a sensor's array.

    It is a copy, since environments reuse their arrays. Choices become one-hot.
    """
    if _is_image(leaf):
        return np.array(np.moveaxis(value, 2, 0) if _channels_last(leaf.shape) else value, np.uint8)
    return np.array(value if isinstance(leaf, spaces.Box) else spaces.flatten(leaf, value), np.float32).ravel()


def _branches(leaf: Any) -> list[int]:
    if isinstance(leaf, spaces.Discrete):
        return [int(leaf.n)]
    if isinstance(leaf, spaces.MultiDiscrete):
        return leaf.nvec.ravel().tolist()
    return [2] * math.prod(leaf.shape) if isinstance(leaf, spaces.MultiBinary) else []


def _write(space: Any, continuous: Iterator[float], discrete: Iterator[int]) -> Any:
    if isinstance(space, spaces.Dict):
        return {key: _write(part, continuous, discrete) for key, part in space.items()}
    if isinstance(space, spaces.Tuple):
        return tuple(_write(part, continuous, discrete) for part in space)
    if isinstance(space, spaces.Discrete):
        return int(next(discrete) + space.start)
    if not isinstance(space, spaces.Box):
        choices = np.fromiter(discrete, space.dtype, math.prod(space.shape)).reshape(space.shape)
        return choices + space.start if isinstance(space, spaces.MultiDiscrete) else choices
    values = np.fromiter(continuous, float, math.prod(space.shape)).reshape(space.shape)
    bounded = space.bounded_below & space.bounded_above
    # Without both bounds, the range is -1 to 1, moved as far as it must be to lie in the space.
    low = np.where(bounded, space.low, np.clip(-1.0, space.low, space.high - 2.0))
    high = np.where(bounded, space.high, low + 2)
    values = (low + (values + 1) / 2 * (high - low)).clip(space.low, space.high)
    if not np.issubdtype(space.dtype, np.floating):
        values = values.round()
    return values.astype(space.dtype)
