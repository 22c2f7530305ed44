"""Random Network Distillation (Burda et al., 2018): a reward for observations that are still unfamiliar."""

from torch import Tensor, nn

from sparring.base.experience import Table
from sparring.base.rows import Rows
from sparring.learning.rewards.signal import Features
from sparring.settings.behavior import RewardSettings
from sparring_envs import BehaviorSpec


class RND(nn.Module):
    """Gives an intrinsic reward for a predictor's error in matching a fixed random network."""

    def __init__(self, spec: BehaviorSpec, settings: RewardSettings) -> None:
        super().__init__()
        self.target = Features(spec, settings).requires_grad_(False)
        self.predictor = Features(spec, settings)

    def observe(self, table: Table) -> None:
        self.target.normalizer.update(table)
        self.predictor.normalizer.update(table)

    def forward(self, rows: Rows) -> Tensor:
        return (self.predictor(rows.obs) - self.target(rows.obs)).square().sum(1)

    def loss(self, rows: Rows) -> tuple[Tensor, dict[str, Tensor]]:
        loss = self(rows).mean()
        return loss, {"Losses/RND Loss": loss}
