"""Trains Unity ML-Agents games. docs/python-api.md describes these names."""

import os
from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from sparring.api import train
    from sparring.base.errors import SparringError
    from sparring.onnx.unity.foreign import export_policy
    from sparring.tools.playing.interface import Decision
    from sparring.tools.playing.policy import TrainedPolicy, load_policy
    from sparring.training.results import BehaviorResults, Progress, Results
    from sparring_envs import __version__

__all__ = [
    "BehaviorResults",
    "Decision",
    "Progress",
    "Results",
    "SparringError",
    "TrainedPolicy",
    "__version__",
    "export_policy",
    "load_policy",
    "train",
]

# Each of these libraries would report on its use, and reads its switch as it is imported. Child processes inherit them.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
# Torch's threads would spin while they wait for each other, which is ten times slower when games need the cores too.
os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")

_HOMES = {
    "BehaviorResults": "sparring.training.results",
    "Decision": "sparring.tools.playing.interface",
    "Progress": "sparring.training.results",
    "Results": "sparring.training.results",
    "SparringError": "sparring.base.errors",
    "TrainedPolicy": "sparring.tools.playing.policy",
    "__version__": "sparring_envs",
    "export_policy": "sparring.onnx.unity.foreign",
    "load_policy": "sparring.tools.playing.policy",
    "train": "sparring.api",
}


def __getattr__(name: str) -> Any:
    """Imports a public name when it is first used. The commands must be able to handle Ctrl-C before that."""
    if name not in _HOMES:
        raise AttributeError(f"module 'sparring' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
