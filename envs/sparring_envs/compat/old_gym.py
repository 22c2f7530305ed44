"""The Gym that the old wrappers build on, and the action space that they share."""

import importlib
import importlib.util
from typing import Any

import numpy as np

from sparring_envs.extras import import_extra
from sparring_envs.specs import ActionSpec

# Where the old package is installed, scripts check spaces and errors against its classes.
gym: Any = importlib.import_module("gym") if importlib.util.find_spec("gym") else import_extra("gymnasium", "gym")


def action_space(spec: ActionSpec) -> Any:
    continuous = gym.spaces.Box(-1, 1, (spec.continuous_size,), np.float32)
    if not spec.discrete_size:
        return continuous
    if spec.continuous_size:
        return gym.spaces.Tuple((continuous, gym.spaces.MultiDiscrete(spec.discrete_branches)))
    if spec.discrete_size == 1:
        return gym.spaces.Discrete(spec.discrete_branches[0])
    return gym.spaces.MultiDiscrete(spec.discrete_branches)


def unbounded(shape: tuple[int, ...]) -> Any:
    """Returns a float32 Box space with no bounds."""
    return gym.spaces.Box(-np.inf, np.inf, shape, np.float32)
