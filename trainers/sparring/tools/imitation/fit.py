"""Behavioral cloning by itself: fits an actor to a table of episodes, with early stopping on some that are held out."""

import logging
import math
from typing import NamedTuple

import numpy as np
import torch
from torch import nn

from sparring.base.errors import SparringError
from sparring.base.experience import Table, sequence_starts
from sparring.base.rows import Rows
from sparring.base.state import copy_state
from sparring.learning.algorithms.maths import lambda_returns
from sparring.learning.rewards.cloning import cloning_loss, mean_action, predict
from sparring.networks.actions import ACTION_RANGE, action_input
from sparring.networks.actor import Actor
from sparring.networks.adam import Adam
from sparring.networks.devices import CPU

logger = logging.getLogger(__name__)

HELD_OUT = 10
"""One episode in so many is held out."""
_BATCH_SIZE = 256
_MOST_HELD_OUT = 4096
_STEPS_PER_CHECK = 50
_MOST_CHECKS = 400
_PATIENCE = 9
_CHECKS_PER_HALVING = 3
_LEAST_DEVIATION = 0.1
"""The least deviation of continuous actions, on the game's scale. With less, later training could not explore."""


class Fit(NamedTuple):
    """Describes how well an actor predicts the held-out steps."""

    gradient_steps: int
    held_out_steps: int
    error: float | None
    """The root mean squared error of the continuous actions."""
    accuracy: float | None
    """The share of the discrete actions that it finds the most likely."""

    def __str__(self) -> str:
        parts = []
        if self.error is not None:
            parts.append(f"differs by {self.error:.3f} in continuous actions, their noise included")
        if self.accuracy is not None:
            parts.append(f"makes {self.accuracy:.1%} of the discrete choices alike")
        return f"on {self.held_out_steps} held-out steps, it {' and '.join(parts)}"


def fit(actor: Actor, table: Table, length: int, random: np.random.Generator) -> Fit:
    """Trains `actor` on sequences of `length` until the held-out loss stops falling, and keeps its best weights."""
    device = next(actor.parameters()).device
    training, held_out = split(table, length)
    held_out = random.permutation(held_out)[: max(_MOST_HELD_OUT // length, 1)]
    size = max(_BATCH_SIZE // length, 1)
    table = table | {"future_actions": future_actions(table, actor)}
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(int(random.integers(2**63)))
        future_head = nn.Linear(actor.body.size, table["future_actions"].shape[1]).to(device)
    optimizer = Adam({"actor": actor, "future_head": future_head})
    rate = 3e-3 if all(len(sensor.shape) == 1 for sensor in actor.spec.observation_specs) else 1e-3
    best = copy_state(actor.state_dict())
    lowest = math.inf
    misses = 0
    decay = 1.0

    def held_out_batches() -> list[Rows]:
        _refresh_memory(actor, table, length, device)
        return [Rows.sequences(table, held_out[i : i + size], length, device) for i in range(0, len(held_out), size)]

    for check in range(_MOST_CHECKS):
        batches = held_out_batches()
        with torch.no_grad():
            losses = [float(cloning_loss(predict(actor, rows).distribution, rows)) for rows in batches]
        loss = float(np.average(losses, weights=[len(rows.index) for rows in batches]))
        misses = 0 if loss < 0.99 * lowest - 2e-4 else misses + 1
        if loss < lowest:
            best = copy_state(actor.state_dict())
            lowest = loss
        if check and check % 40 == 0:
            logger.info("After %d gradient steps, the held-out loss is %.4f.", check * _STEPS_PER_CHECK, lowest)
        if misses == _PATIENCE:
            break
        if misses and misses % _CHECKS_PER_HALVING == 0:
            decay /= 2
        for starts in random.choice(training, (_STEPS_PER_CHECK, size)):
            rows = Rows.sequences(table, starts, length, device)
            distribution, encoding, _ = predict(actor, rows)
            total = cloning_loss(distribution, rows)
            if actor.body.memory:
                total = total + decay * rows.mean_squared_error(future_head(encoding), rows["future_actions"])
            optimizer.step(total, decay * rate)
    actor.load_state_dict(best)
    return _calibrate(actor, held_out_batches(), check * _STEPS_PER_CHECK)


def future_actions(table: Table, actor: Actor) -> np.ndarray:
    """Returns the discounted sum of the actions from each row on, standardised: (rows, continuous size + choices).

    An actor with memory also learns to predict these. That pays it at once for remembering a cue. From the late action
    alone, its LSTM saturates before it has found the cue.
    """
    rows = Rows(table, np.arange(len(table["position"])), CPU)
    actions = action_input(rows, actor.spec.action_spec, as_sent=True).numpy()
    sums = lambda_returns(actions, np.full_like(actions, 0.9), np.zeros_like(actions), table["remaining"], lambd=1)
    return (sums - sums.mean(0)) / (sums.std(0) + 0.01)


def split(table: Table, length: int) -> tuple[np.ndarray, np.ndarray]:
    """Returns the starts of the sequences to train on, and of those that are held out.

    Neighbouring steps are nearly alike, so whole episodes are held out. The same ones stay so if more are appended.
    Of a single episode, its end is held out.
    """
    starts = sequence_starts(table, length)
    episode = np.cumsum(table["position"][starts] == 0) - 1
    is_late = np.arange(len(starts)) >= (1 - 1 / HELD_OUT) * len(starts)
    has_several_episodes = episode[-1] != 0
    held_out = episode % HELD_OUT == 1 if has_several_episodes else is_late
    if not held_out.any():
        raise SparringError("There are too few steps to hold some out. Record more episodes.")
    return starts[~held_out], starts[held_out]


@torch.no_grad()
def _refresh_memory(actor: Actor, table: Table, length: int, device: torch.device) -> None:
    """Stores the memory that the actor, as it is now, has at the start of each sequence."""
    if not actor.body.memory:
        return
    table["memory"] = np.zeros((len(table["position"]), actor.memory_size), np.float32)
    starts = sequence_starts(table, length)
    starts = starts[table["remaining"][starts] > length]
    for position in np.unique(table["position"][starts]):
        level = starts[table["position"][starts] == position]
        for part in np.array_split(level, math.ceil(len(level) * length / _MOST_HELD_OUT)):
            if not len(part):
                continue
            memory = predict(actor, Rows.sequences(table, part, length, device)).memory
            if memory is not None:
                table["memory"][part + length] = memory[:, 0].cpu().numpy()


@torch.no_grad()
def _calibrate(actor: Actor, batches: list[Rows], gradient_steps: int) -> Fit:
    """Gives the continuous actions the deviation of the held-out errors, and returns the held-out figures."""
    errors = []
    hits = []
    for rows in batches:
        gaussian, branches = predict(actor, rows).distribution
        if gaussian:
            difference = mean_action(gaussian).clamp(-1, 1) - rows["continuous_action"].clamp(-1, 1)
            errors.append(rows.without_padding(difference))
        if branches:
            hits.append(rows.without_padding(branches.mode() == rows["discrete_action"]))
    if errors:
        log_std = torch.cat(errors).square().mean(0).sqrt().clamp(min=_LEAST_DEVIATION).log()
        if layer := actor.head.log_std_layer:
            layer.weight.zero_()
            layer.bias.copy_(log_std)
        else:
            actor.head.log_std.copy_(log_std + math.log(ACTION_RANGE))
    error = float(torch.cat(errors).square().mean().sqrt()) if errors else None
    accuracy = float(torch.cat(hits).float().mean()) if hits else None
    return Fit(gradient_steps, sum(map(len, errors or hits)), error, accuracy)
