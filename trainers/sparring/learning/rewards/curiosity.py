"""Curiosity (Pathak et al., 2017): a reward for what a model of the game's dynamics did not foresee."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from sparring.base.experience import Table
from sparring.base.rows import Rows
from sparring.learning.rewards.signal import Features
from sparring.networks.actions import action_input, action_input_size
from sparring.networks.layers import MLP, xavier_linear
from sparring.settings.behavior import RewardSettings
from sparring_envs import BehaviorSpec

_WIDTH = 256


class Curiosity(nn.Module):
    """Gives an intrinsic reward for a forward model's prediction error, on features that an inverse model shapes."""

    trained: Tensor

    def __init__(self, spec: BehaviorSpec, settings: RewardSettings) -> None:
        super().__init__()
        self._actions = spec.action_spec
        self._cap = 1 / settings.strength if settings.strength > 0 else float("inf")
        self.features = Features(spec, settings)
        size = self.features.size
        action_size = action_input_size(spec.action_spec)
        self.forward_model = nn.Sequential(MLP(size + action_size, [_WIDTH]), xavier_linear(_WIDTH, size))
        self.inverse_model = nn.Sequential(MLP(2 * size, [_WIDTH]), xavier_linear(_WIDTH, action_size))
        self.register_buffer("trained", torch.tensor(0.0))

    def observe(self, table: Table) -> None:
        self.features.normalizer.update(table)

    def forward(self, rows: Rows) -> Tensor:
        """Returns the intrinsic reward (rows,).

        It is at most 1 after `strength`, and 0 until the model has learned something.
        """
        now, then = self.features(rows.obs), self.features(rows.next.obs)
        return self._surprise(now, action_input(rows, self._actions), then).clamp(max=self._cap) * self.trained

    def loss(self, rows: Rows) -> tuple[Tensor, dict[str, Tensor]]:
        self.trained.fill_(1)
        now = self.features(rows.obs)
        then = self.features(rows.next.obs)
        action = action_input(rows, self._actions)
        forward_loss = self._surprise(now, action, then).mean()
        size, branches = self._actions
        continuous, *logits = self.inverse_model(torch.cat((now, then), 1)).split([size, *branches], dim=1)
        inverse_loss = (continuous - action[:, :size]).square().sum(1).mean()
        for branch, each in enumerate(logits):
            inverse_loss = inverse_loss + functional.cross_entropy(each, rows["discrete_action"][:, branch])
        metrics = {"Losses/Curiosity Forward Loss": forward_loss, "Losses/Curiosity Inverse Loss": inverse_loss}
        return 10 * (0.2 * forward_loss + 0.8 * inverse_loss), metrics

    def _surprise(self, now: Tensor, action: Tensor, then: Tensor) -> Tensor:
        return 0.5 * (then - self.forward_model(torch.cat((now, action), 1))).square().sum(1)
