"""Trains Unity ML-Agents games. docs/python-api.md describes these names."""

from sparring.api import train
from sparring.errors import SparringError
from sparring.evaluation.interface import Decision
from sparring.evaluation.policy import TrainedPolicy, load_policy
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
    "load_policy",
    "train",
]
