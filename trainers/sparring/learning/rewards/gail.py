"""GAIL (Ho and Ermon, 2016): a reward for passing as the expert. VAIL (Peng et al., 2018) adds a bottleneck."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from sparring.base.experience import Table, step_rows
from sparring.base.rows import Rows
from sparring.base.state import Random
from sparring.learning.rewards.signal import Features
from sparring.networks.actions import action_input, action_input_size
from sparring.networks.layers import kaiming_linear, xavier_linear
from sparring.settings.behavior import GAILSettings
from sparring_envs import BehaviorSpec

_EPSILON = 1e-7
_PENALTY_WEIGHT = 10
_CODE_SIZE = 128
_ALLOWED_KL = 0.5
_BETA_RATE = 0.0005


class Bottleneck(nn.Module):
    """Limits the information that reaches the discriminator, as VAIL's variational bottleneck."""

    beta: Tensor

    def __init__(self, inputs: int) -> None:
        super().__init__()
        self.mean = kaiming_linear(inputs, _CODE_SIZE, 0.1)
        self.std = nn.Parameter(torch.ones(_CODE_SIZE))
        self.register_buffer("beta", torch.tensor(0.0))

    def penalty(self, expert: Tensor, policy: Tensor) -> tuple[Tensor, dict[str, Tensor]]:
        """Computes the KL penalty from the expert's and the policy's codes, before noise.

        It also moves `beta`, toward holding the KL at its limit.
        """
        variance = self.std.square()
        kl = (variance + 0.5 * (expert.square() + policy.square()) - 1 - variance.log()).sum(1).mean()
        loss = self.beta.clone() * (kl - _ALLOWED_KL)
        self.beta.add_(_BETA_RATE * (kl.detach() - _ALLOWED_KL).nan_to_num(0, 0, 0)).clamp_(min=0)
        return loss, {"Policy/GAIL Beta": self.beta.clone(), "Losses/GAIL KL Loss": kl}


class GAIL(nn.Module):
    """Trains a discriminator to tell the expert's steps from the policy's, and rewards steps that look expert."""

    def __init__(self, spec: BehaviorSpec, settings: GAILSettings, expert: Table, random: Random) -> None:
        super().__init__()
        self._actions = spec.action_spec
        self._use_actions = settings.use_actions
        self._random = random
        self._expert = expert
        self._expert_steps = step_rows(expert)
        action_and_done = action_input_size(spec.action_spec) + 1 if settings.use_actions else 0
        self.features = Features(spec, settings, action_and_done)
        self.features.normalizer.update(expert)
        self.bottleneck = Bottleneck(self.features.size) if settings.use_vail else None
        # The discriminator's last layer. A module's name is a key of the checkpoint, so this one keeps its name.
        self.judge = xavier_linear(_CODE_SIZE if settings.use_vail else self.features.size, 1, 0.2)

    def observe(self, table: Table) -> None:
        """Does nothing, because the discriminator's normaliser knows only the expert."""

    def forward(self, rows: Rows) -> Tensor:
        return -(1 - self._estimate(self._encode(self.inputs(rows)), noisy=False) * (1 - _EPSILON)).log()

    def loss(self, rows: Rows) -> tuple[Tensor, dict[str, Tensor]]:
        """Returns the discriminator's loss on a minibatch, with the gradient penalty, and its statistics."""
        drawn = Rows(self._expert, self._random.numpy.choice(self._expert_steps, len(rows.index)), rows.device)
        inputs = self.inputs(drawn), self.inputs(rows)
        codes = [self._encode(each) for each in inputs]
        expert, policy = (self._estimate(code) for code in codes)
        loss = -((expert + _EPSILON).log() + (1 - policy + _EPSILON).log()).mean()
        penalty = _PENALTY_WEIGHT * (self.gradient_norm(self._interpolate(*inputs)) - 1).square().mean()
        metrics = {"Losses/GAIL Loss": loss, "Policy/GAIL Grad Mag Loss": penalty}
        metrics |= {"Policy/GAIL Expert Estimate": expert.mean(), "Policy/GAIL Policy Estimate": policy.mean()}
        if self.bottleneck:
            kl_loss, more = self.bottleneck.penalty(*codes)
            return loss + penalty + kl_loss, metrics | more
        return loss + penalty, metrics

    def inputs(self, rows: Rows) -> list[Tensor]:
        """Returns the discriminator's inputs: the observations, and with `use_actions` the action and `done`."""
        if not self._use_actions:
            return rows.obs
        # As sent to the game, since that is the scale of the expert's.
        action = action_input(rows, self._actions, as_sent=True)
        return [*rows.obs, torch.cat((action, rows["done"][:, None]), 1)]

    def gradient_norm(self, inputs: Sequence[Tensor]) -> Tensor:
        """Returns the norm (rows,) of the discriminator's gradient over all of its inputs, for the gradient penalty."""
        estimate = self._estimate(self._encode(inputs)).sum()
        gradients = torch.autograd.grad(estimate, inputs, create_graph=True, materialize_grads=True)
        return (torch.cat([each.flatten(1) for each in gradients], 1).square().sum(1) + _EPSILON).sqrt()

    def _interpolate(self, expert: Sequence[Tensor], policy: Sequence[Tensor]) -> list[Tensor]:
        return [a.lerp(b, self._random.uniform(a)).requires_grad_() for a, b in zip(expert, policy, strict=True)]

    def _encode(self, inputs: Sequence[Tensor]) -> Tensor:
        features = self.features(inputs[:-1], inputs[-1]) if self._use_actions else self.features(inputs)
        return self.bottleneck.mean(features) if self.bottleneck else features

    def _estimate(self, code: Tensor, noisy: bool = True) -> Tensor:
        """Returns the discriminator's probability (rows,) that a row is the expert's."""
        if self.bottleneck and noisy:
            code = code + self.bottleneck.std * self._random.normal(code)
        return self.judge(code)[:, 0].sigmoid()
