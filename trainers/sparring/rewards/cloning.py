"""Behavioral cloning: moves the actor toward the expert's actions, beside the trainer's own updates."""

from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor

from sparring.experience import Rows, Table, sequence_starts
from sparring.networks.actions import ACTION_RANGE, Gaussian
from sparring.networks.actor import Actor
from sparring.networks.adam import Adam
from sparring.settings.behavior import BehaviorSettings, CloningSettings
from sparring.state import Random

_TAG = "Losses/Pretraining Loss"


class Cloning:
    """Trains the actor on demonstrations by behavioral cloning, with an optimizer of its own."""

    def __init__(
        self, actor: Actor, behavior: BehaviorSettings, settings: CloningSettings, expert: Table, random: Random
    ) -> None:
        self._actor = actor
        self._settings = settings
        self._expert = expert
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
                loss = self.loss(Rows.sequences(self._expert, starts, self._length, self._device))
                self.optimizer.step(loss, rate)
                yield {_TAG: loss}

    def loss(self, rows: Rows) -> Tensor:
        """Returns the squared error of the expert's continuous actions, plus the cross-entropy of the discrete ones."""
        actor = self._actor
        loss = torch.zeros((), device=rows.device)
        sequences = len(rows.index) // rows.length
        memory = torch.zeros(sequences, actor.memory_size, device=rows.device) if actor.memory_size else None
        (gaussian, branches), _ = actor(actor.normalizer(rows.obs), None, memory, rows.length)
        if gaussian:
            loss = loss + rows.mean((self.predicted(gaussian) - rows["continuous_action"].clamp(-1, 1)).square())
        if branches:
            loss = loss - rows.mean(branches.log_prob(rows["discrete_action"]))
        return loss

    def predicted(self, gaussian: Gaussian) -> Tensor:
        """Returns the mean action, on the game's scale.

        It is not clipped, so that one beyond the range is pulled back.
        """
        return gaussian.mean.tanh() if gaussian.squashed else gaussian.mean / ACTION_RANGE
