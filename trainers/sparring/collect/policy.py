"""A frozen copy of the actor that answers the game."""

import copy

import numpy as np
import torch

from sparring.experience import Table, to_tensor
from sparring.networks.actor import Actor
from sparring.state import Random, Weights


class Policy:
    def __init__(self, actor: Actor, device: torch.device, random: Random, deterministic: bool) -> None:
        self.actor = copy.deepcopy(actor).to(device).eval().requires_grad_(False)
        self.version = 0
        self._device, self._random, self._deterministic = device, random, deterministic
        self._tensors = self.actor.state_dict()

    def load(self, weights: Weights, version: int) -> None:
        for name, tensor in self._tensors.items():
            tensor.copy_(weights[name])
        self.version = version

    def with_weights(self, weights: Weights) -> "Policy":
        other = Policy(self.actor, self._device, self._random, self._deterministic)
        other.load(weights, self.version)
        return other

    @torch.inference_mode()
    def act(self, obs: list[np.ndarray], allowed: np.ndarray | None, memory: np.ndarray | None) -> Table:
        """The columns of `experience` that acting gives, and `memory` as it is after this step."""
        device, output = self._device, {}
        distribution, next_memory = self.actor(
            self.actor.normalizer([to_tensor(sensor, device) for sensor in obs]),
            None if allowed is None else to_tensor(allowed, device),
            None if memory is None else to_tensor(memory, device),
        )
        sample = choices = None
        if gaussian := distribution.continuous:
            sample = gaussian.mean if self._deterministic else gaussian.sample(self._random.normal(gaussian.mean))
            output["continuous_action"] = gaussian.to_action(sample)
        if branches := distribution.discrete:
            choices = branches.likeliest() if self._deterministic else branches.sample(self._random)
            output["discrete_action"] = choices
        if not self.actor.head.squashed:
            output["log_prob"] = distribution.log_prob(sample, choices)
            if sample is not None:
                output["continuous_sample"] = sample
        output["entropy"] = distribution.entropy()
        if next_memory is not None:
            output["memory"] = next_memory[:, 0]
        return {name: tensor.cpu().numpy() for name, tensor in output.items()}
