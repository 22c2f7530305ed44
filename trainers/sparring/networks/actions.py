"""The distribution over actions, and the layers that give it."""

import math
from itertools import accumulate, pairwise
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from sparring.base.rows import Rows
from sparring.networks.layers import join, kaiming_linear
from sparring_envs import ActionSpec

_LOG_SQRT_2PI = 0.5 * math.log(2 * math.pi)
ACTION_RANGE = 3
"""PPO and POCA clip a sample to this size, and scale that range to [-1, 1]."""


class Gaussian(NamedTuple):
    """Describes independent Gaussian continuous actions. With `squashed` (SAC), the game gets a sample's tanh."""

    mean: Tensor
    """(rows, size)"""
    log_std: Tensor
    """(rows, size), or (1, size) when it does not depend on the observation."""
    squashed: bool

    def sample(self, noise: Tensor) -> Tensor:
        return self.mean + self.log_std.exp() * noise

    def to_action(self, sample: Tensor) -> Tensor:
        """Maps an unbounded sample to the game's range, [-1, 1]."""
        return sample.tanh() if self.squashed else sample.clamp(-ACTION_RANGE, ACTION_RANGE) / ACTION_RANGE

    def log_prob(self, sample: Tensor) -> Tensor:
        """Returns log-probabilities (rows, size).

        If squashed, they are the density of the action rather than of the sample.
        """
        noise = (sample - self.mean) / self.log_std.exp()
        density = torch.addcmul(-_LOG_SQRT_2PI - self.log_std, noise, noise, value=-0.5)
        if self.squashed:
            # log(1 - tanh²), in a form that stays finite.
            return density - 2 * (math.log(2) - sample - functional.softplus(-2 * sample))
        return density

    def entropy(self) -> Tensor:
        """Returns the entropy (rows,) as the mean over the actions, not their sum: users' `beta` is tuned to that."""
        return (self.log_std.mean(1) + (0.5 + _LOG_SQRT_2PI)).expand(len(self.mean))


class Branches(NamedTuple):
    """Describes independent discrete actions, with a categorical distribution for each branch."""

    logits: list[Tensor]
    """(rows, choices) for each branch. A forbidden choice has -1e8, so its probability is exactly 0."""

    def by_branch(self, values: Tensor) -> list[Tensor]:
        """Cuts (rows, all choices) into each branch's part. It slices, since the exporter has no rule for `split`."""
        bounds = accumulate((logits.shape[1] for logits in self.logits), initial=0)
        return [values[:, start:end] for start, end in pairwise(bounds)]

    def masked(self, allowed: Tensor | None) -> "Branches":
        """Returns the distribution under which a choice that is not `allowed` is never drawn. None allows all."""
        if allowed is None:
            return self
        masks = zip(self.logits, self.by_branch(allowed), strict=True)
        return Branches([logits * mask + (mask - 1) * 1e8 for logits, mask in masks])

    def log_probs(self) -> list[Tensor]:
        return [logits.log_softmax(1) for logits in self.logits]

    def sample(self, gumbel: Tensor) -> Tensor:
        """Samples choices (rows, branches) by the Gumbel-max trick, from noise (rows, all choices)."""
        noisy = zip(self.logits, self.by_branch(gumbel), strict=True)
        return join([(logits + noise).argmax(1, keepdim=True) for logits, noise in noisy])

    def mode(self) -> Tensor:
        return join([logits.argmax(1, keepdim=True) for logits in self.logits])

    def log_prob(self, choices: Tensor) -> Tensor:
        """Returns the log-probabilities of `choices`: (rows, branches)."""
        return join([each.gather(1, choices[:, i, None]) for i, each in enumerate(self.log_probs())])

    def entropy(self) -> Tensor:
        """Returns the entropy (rows,), summed over the branches."""
        log_probs = join(self.log_probs())
        return -(log_probs.exp() * log_probs).sum(1)


class Distribution(NamedTuple):
    """Describes the policy's action distribution: its continuous part, its discrete part, or both."""

    continuous: Gaussian | None
    discrete: Branches | None

    def log_prob(self, sample: Tensor | None, choices: Tensor | None) -> Tensor:
        """Returns log-probabilities (rows, continuous size + branches).

        Each component has its own, since PPO clips each on its own.
        """
        parts = []
        if self.continuous and sample is not None:
            parts.append(self.continuous.log_prob(sample))
        if self.discrete and choices is not None:
            parts.append(self.discrete.log_prob(choices))
        return join(parts)

    def entropy(self) -> Tensor:
        first, *others = (part.entropy() for part in (self.continuous, self.discrete) if part)
        return sum(others, first)


class ActionHead(nn.Module):
    """Maps the body's encoding to an action distribution."""

    def __init__(self, inputs: int, spec: ActionSpec, squashed: bool, init_std: float) -> None:
        super().__init__()
        size = spec.continuous_size
        self.squashed = squashed
        self.mean = kaiming_linear(inputs, size, 0.2) if size else None
        self.log_std_layer = kaiming_linear(inputs, size, 0.2) if size and squashed else None
        if size and not squashed:
            self.log_std = nn.Parameter(torch.full((1, size), math.log(init_std)))
        self.branches = nn.ModuleList(kaiming_linear(inputs, choices, 0.1) for choices in spec.discrete_branches)

    def forward(self, encoding: Tensor, allowed: Tensor | None) -> Distribution:
        """Returns the action distribution.

        The action mask `allowed` is (rows, all choices) of 1 and 0, or None to allow everything.
        """
        continuous = None
        if self.mean:
            log_std = self.log_std_layer(encoding).clamp(-20, 2) if self.log_std_layer else self.log_std
            continuous = Gaussian(self.mean(encoding), log_std, self.squashed)
        logits = [branch(encoding) for branch in self.branches]
        return Distribution(continuous, Branches(logits).masked(allowed) if logits else None)


def action_input_size(spec: ActionSpec) -> int:
    return spec.continuous_size + sum(spec.discrete_branches)


def action_input(rows: Rows, spec: ActionSpec, as_sent: bool = False) -> Tensor:
    """Encodes the actions as a network's input: the continuous ones, then each branch one-hot.

    PPO's unbounded sample is used where there is one, unless the action is wanted `as_sent` to the game.
    """
    parts = []
    if spec.continuous_size:
        use_sample = not as_sent and "continuous_sample" in rows.table
        parts.append(rows["continuous_sample" if use_sample else "continuous_action"])
    for branch, choices in enumerate(spec.discrete_branches):
        parts.append(functional.one_hot(rows["discrete_action"][:, branch], choices).float())
    return join(parts)
