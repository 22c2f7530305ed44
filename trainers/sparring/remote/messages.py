"""What passes between the learner and a worker. Each call takes a request there, and brings a reply back."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import torch

from sparring.base.state import Weights
from sparring.collect.collector import Frozen
from sparring.collect.env_manager import StepResult, TeamInfo
from sparring.networks.manner import PLAIN, Manner
from sparring.settings.behavior import BehaviorSettings
from sparring.settings.parameters import Sampler

Arrays = dict[str, np.ndarray]
"""Weights on their way. Arrays pickle many times as fast as tensors."""
Sent = list[tuple[Frozen, Arrays]]
"""Frozen policies on their way, each beside its weights as arrays."""


class PolicyUpdate(NamedTuple):
    """Tells a worker which weights and frozen policies play one behavior. What has not changed is None."""

    version: int
    weights: Arrays | None
    opponents: Sent | None
    trials: Sent | None


class Welcome(NamedTuple):
    """Tells a worker how to build the collector of the team that its last reply announced."""

    settings: BehaviorSettings
    manner: Manner = PLAIN
    dials: Mapping[str, float] | None = None


class WorkerRequest(NamedTuple):
    """What the learner sends a worker in each call: policy updates, environment parameters and resets."""

    policy_updates: dict[str, PolicyUpdate]
    parameters: Mapping[str, Sampler]
    changes: int
    """How often the parameters have changed."""
    resets: int
    welcome: Welcome | None


class WorkerReply(NamedTuple):
    """What a worker sends back: its rollouts and statistics since the last reply, its games' states and its logs."""

    result: StepResult
    changes: int
    """How often the parameters had changed when the oldest step of `result` was played."""
    team: TeamInfo | None
    """A new team, whose game waits until a request brings its `welcome`."""
    states: dict[int, str]
    quit: bool
    log_lines: list[tuple[int, str]]
    player_logs: dict[str, bytes]
    error: str | None


def to_arrays(weights: Weights) -> Arrays:
    return {name: tensor.numpy(force=True) for name, tensor in weights.items()}


def to_weights(arrays: Arrays) -> Weights:
    return {name: torch.from_numpy(array) for name, array in arrays.items()}


def to_sent(policies: Sequence[Frozen]) -> Sent:
    return [(each._replace(weights={}), to_arrays(each.weights)) for each in policies]


def to_frozen(sent: Sent) -> list[Frozen]:
    return [each._replace(weights=to_weights(arrays)) for each, arrays in sent]
