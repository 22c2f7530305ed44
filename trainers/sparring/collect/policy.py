"""A frozen copy of the actor that answers the game."""

import copy

import numpy as np
import torch

from sparring.experience import Table, to_tensor
from sparring.networks.actions import Branches, Distribution, Gaussian
from sparring.networks.actor import Actor
from sparring.networks.layers import join
from sparring.state import Random, Weights


class Policy:
    """Chooses the actions of a rollout with its own copy of the actor, which changes only through `load`."""

    def __init__(self, actor: Actor, device: torch.device, random: Random, deterministic: bool) -> None:
        self.actor = copy.deepcopy(actor).to(device).eval().requires_grad_(False)
        self.version = 0
        self._device = device
        self._random = random
        self._deterministic = deterministic
        self.weights = self.actor.state_dict()

    def load(self, weights: Weights, version: int) -> None:
        for name, tensor in self.weights.items():
            tensor.copy_(weights[name])
        self.version = version

    def with_weights(self, weights: Weights) -> "Policy":
        """Returns a copy of this policy with other weights, such as a self-play opponent's."""
        other = Policy(self.actor, self._device, self._random, self._deterministic)
        other.load(weights, self.version)
        return other

    @torch.inference_mode()
    def act(self, obs: list[np.ndarray], allowed: np.ndarray | None, memory: np.ndarray | None) -> Table:
        """Returns the actions, the `distribution` that they came from, and `memory` as it is after this step."""
        device = self._device
        output = {}
        numbers = []
        (gaussian, branches), next_memory = self.actor(
            self.actor.normalizer([to_tensor(sensor, device) for sensor in obs]),
            None if allowed is None else to_tensor(allowed, device),
            None if memory is None else to_tensor(memory, device),
        )
        if gaussian:
            sample = gaussian.mean if self._deterministic else gaussian.sample(self._random.normal(gaussian.mean))
            output["continuous_action"] = gaussian.to_action(sample)
            numbers += [sample, gaussian.mean, gaussian.log_std.expand_as(sample)]
        if branches:
            output["discrete_action"] = branches.mode() if self._deterministic else branches.sample(self._random)
            numbers += branches.logits
        output["distribution"] = join(numbers)
        if next_memory is not None:
            output["memory"] = next_memory[:, 0]
        return {name: tensor.numpy(force=True) for name, tensor in output.items()}

    @torch.inference_mode()
    def add_probabilities(self, table: Table) -> None:
        """Turns `distribution` into the columns that learning needs. The game does not wait for these."""
        size, choices = self.actor.spec.action_spec
        squashed = self.actor.head.squashed
        sample, mean, log_std, *logits = torch.from_numpy(table.pop("distribution")).split([*[size] * 3, *choices], 1)
        distribution = Distribution(
            Gaussian(mean, log_std, squashed) if size else None, Branches(logits) if logits else None
        )
        table["entropy"] = distribution.entropy().numpy()
        if not squashed:
            chosen = torch.from_numpy(table["discrete_action"]) if choices else None
            table["log_prob"] = distribution.log_prob(sample, chosen).numpy()
            if size:
                table["continuous_sample"] = sample.contiguous().numpy()
