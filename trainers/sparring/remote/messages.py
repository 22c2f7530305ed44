"""What passes between the learner and an actor. Each call takes request there, and brings a reply back."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import torch

from sparring.collect.env_manager import StepResult, TeamInfo
from sparring.settings.behavior import BehaviorSettings
from sparring.settings.parameters import Sampler
from sparring.state import Weights

Arrays = dict[str, np.ndarray]
"""Weights on their way. Arrays pickle many times as fast as tensors."""


class PolicyUpdate(NamedTuple):
    """How to play one behavior. What has not changed is None."""

    version: int
    weights: Arrays | None
    opponents: dict[int, tuple[int, Arrays]] | None
    rated_opponent: int


class WorkerRequest(NamedTuple):
    policy_updates: dict[str, PolicyUpdate]
    parameters: Mapping[str, Sampler]
    changes: int
    """How often the parameters have changed."""
    resets: int
    behavior_settings: BehaviorSettings | None
    """For the team that the last reply announced."""


class WorkerReply(NamedTuple):
    result: StepResult
    changes: int
    """Of the parameters, when the oldest of it was played."""
    team: TeamInfo | None
    """A new one, whose game waits for a collector_for."""
    states: dict[int, str]
    quit: bool
    log_lines: list[tuple[int, str]]
    player_logs: dict[str, bytes]
    error: str | None


def to_arrays(weights: Weights) -> Arrays:
    return {name: tensor.numpy(force=True) for name, tensor in weights.items()}


def to_weights(arrays: Arrays) -> Weights:
    return {name: torch.from_numpy(array) for name, array in arrays.items()}
