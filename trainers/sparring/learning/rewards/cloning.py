"""Behavioral cloning: moves the actor toward the expert's actions, beside the trainer's own updates."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from sparring.base.experience import Table, sequence_starts
from sparring.base.rows import Rows
from sparring.base.state import Random
from sparring.networks.actions import ACTION_RANGE, Distribution, Gaussian
from sparring.networks.actor import Actor
from sparring.networks.adam import Adam
from sparring.settings.behavior import BehaviorSettings, CloningSettings

_TAG = "Losses/Pretraining Loss"


class Cloning:
    """Trains the actor on demonstrations by behavioral cloning, with an optimizer of its own."""

    def __init__(
        self, actor: Actor, behavior: BehaviorSettings, settings: CloningSettings, expert: Table, random: Random
    ) -> None:
        self._actor = actor
        self._settings = settings
        self._expert = actor.traces.with_memory(expert)
        self._random = random
        self._device = next(actor.parameters()).device
        self._rate = settings.strength * behavior.hyperparameters.learning_rate
        self._length = behavior.network_settings.sequence_length
        self._starts = sequence_starts(expert, self._length)
        batch_size = settings.batch_size or behavior.hyperparameters.batch_size
        self._sequences = int(np.clip(batch_size // self._length, 1, len(self._starts)))
        self.optimizer = Adam({"actor": actor})

    def learn(self, step: int) -> Iterator[dict[str, Tensor | float]]:
        """Takes the gradient steps of one cloning update, and yields each one's statistics."""
        settings = self._settings
        size = self._sequences
        if 0 < settings.steps <= step:
            yield {_TAG: 0.0}
            return
        rate = self._rate * (1 - step / settings.steps if settings.steps else 1)
        minibatches = len(self._starts) // size
        if settings.samples_per_update:
            minibatches = min(minibatches, max(settings.samples_per_update // (size * self._length), 1))
        for _ in range(settings.num_epoch or 3):
            for starts in self._random.numpy.permutation(self._starts)[: minibatches * size].reshape(-1, size):
                rows = Rows.sequences(self._expert, starts, self._length, self._device)
                loss = cloning_loss(predict(self._actor, rows).distribution, rows)
                self.optimizer.step(loss, rate)
                yield {_TAG: loss}


def cloning_loss(distribution: Distribution, rows: Rows) -> Tensor:
    """Returns the squared error of the expert's continuous actions, plus the cross-entropy of the discrete ones."""
    loss = torch.zeros((), device=rows.device)
    gaussian, branches = distribution
    if gaussian:
        loss = loss + rows.mean((mean_action(gaussian) - rows["continuous_action"].clamp(-1, 1)).square())
    if branches:
        loss = loss - rows.mean(branches.log_prob(rows["discrete_action"]))
    return loss


class Prediction(NamedTuple):
    """Holds what an actor makes of some sequences."""

    distribution: Distribution
    encoding: Tensor
    memory: Tensor | None
    """After each sequence."""


def predict(actor: Actor, rows: Rows) -> Prediction:
    """Runs the actor over sequences. Where the table has no memory, as a demonstration's has not, it starts empty."""
    memory = rows.memory()
    if memory is None and actor.memory_size:
        memory = torch.zeros(len(rows.index) // rows.length, actor.memory_size, device=rows.device)
    encoding, memory = actor.body(*actor.prepare(rows.obs, memory), rows.length)
    return Prediction(actor.head(encoding, rows.get("allowed")), encoding, memory)


def mean_action(gaussian: Gaussian) -> Tensor:
    """Returns the mean action, on the game's scale. It is not clipped, so that one beyond the range is pulled back."""
    return gaussian.mean.tanh() if gaussian.squashed else gaussian.mean / ACTION_RANGE
