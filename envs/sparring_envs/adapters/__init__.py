"""A Unity game as a Gymnasium or PettingZoo environment. Each name imports only the package that it needs."""

import importlib
from typing import TYPE_CHECKING, Any

from sparring_envs.extras import import_extra

if TYPE_CHECKING:
    from sparring_envs.adapters.multi_agent import UnityAECEnv, UnityParallelEnv
    from sparring_envs.adapters.single import UnityGymEnv
    from sparring_envs.adapters.vector import UnityVectorEnv

__all__ = ["UnityAECEnv", "UnityGymEnv", "UnityParallelEnv", "UnityVectorEnv"]

# The module here, the package that it needs, and the extra that brings that.
_SOURCES = {
    "UnityGymEnv": ("single", "gymnasium", "gym"),
    "UnityVectorEnv": ("vector", "gymnasium", "gym"),
    "UnityParallelEnv": ("multi_agent", "pettingzoo", "pettingzoo"),
    "UnityAECEnv": ("multi_agent", "pettingzoo", "pettingzoo"),
}


def __getattr__(name: str) -> Any:
    if name not in _SOURCES:
        raise AttributeError(f"{__name__} has no {name!r}. It has: {', '.join(__all__)}.")
    module, package, extra = _SOURCES[name]
    import_extra(package, extra)
    return getattr(importlib.import_module(f"{__name__}.{module}"), name)
