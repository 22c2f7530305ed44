"""Proximal Policy Optimization (Schulman et al., 2017), in the form that ML-Agents' settings are tuned to."""

from typing import cast

from torch import Tensor, nn

from sparring.base.experience import Table
from sparring.base.rows import Minibatch, Rows
from sparring.learning.algorithms import maths
from sparring.learning.algorithms.interface import Kit
from sparring.learning.algorithms.on_policy import POLICY_COLUMNS, OnPolicy
from sparring.learning.algorithms.unroll import trajectory_means
from sparring.networks.body import Body
from sparring.networks.critics import Critic, SavedCritic, StateValue
from sparring.settings.algorithms import PPOSettings


class PPO(OnPolicy):
    """Trains a policy on-policy, with the clipped surrogate objective and GAE."""

    def __init__(self, kit: Kit) -> None:
        hyper = cast(PPOSettings, kit.settings.hyperparameters)
        actor = kit.actor
        body = actor.body if hyper.shared_critic else Body(actor.spec, kit.settings.network_settings)
        self.critic = Critic(body, kit.rewards.names).to(kit.device)
        super().__init__(kit, self.critic, actor.memory_size)

    def add(self, table: Table) -> None:
        """Computes the bootstrapped returns and GAE advantages of new trajectories, and buffers them."""
        rewards = self._kit.rewards
        normalize = self._kit.actor.normalizer
        values = self._unroll(table, lambda rows, memory: self.critic(normalize(rows.obs), memory))
        table["returns"] = self.buffer.returns(table, values)
        table["advantage"] = (table["returns"] - values).mean(axis=1, keepdims=True)
        rewards.report("Policy/{} Value Estimate", trajectory_means(table, values) * self.buffer.unit)
        self.buffer.add(table)

    def minibatch(self, rows: Rows) -> Minibatch:
        return rows.minibatch(*POLICY_COLUMNS, "returns")

    def objective(self, batch: Minibatch) -> tuple[list[Tensor], dict[str, Tensor]]:
        """Returns a minibatch's loss, and its parts to report."""
        actor = self._kit.actor
        obs = actor.normalizer(batch.obs())
        distribution, _ = actor(obs, batch.get("allowed"), batch.get("memory"), batch.length)
        log_prob = distribution.log_prob(batch.get("continuous_sample"), batch.get("discrete_action"))
        clipped = maths.clipped_objective(log_prob, batch["log_prob"], batch["advantage"], batch["epsilon"])
        policy_loss = -batch.mean(clipped)
        values, _ = self.critic(obs, batch.get("critic_memory"), batch.length)
        # Not clipped: ML-Agents' clipping takes no effect up to 1.1.0, and tuned settings assume that.
        value_loss = batch.mean_squared_error(values, batch["returns"])
        loss = policy_loss + 0.5 * value_loss - batch["beta"] * batch.mean(distribution.entropy())
        return [loss], {"Losses/Policy Loss": policy_loss.abs(), "Losses/Value Loss": value_loss}

    @staticmethod
    def value_for_export(saved: SavedCritic) -> nn.Module:
        largest = saved.weights.get("return_scale.largest")
        return StateValue(saved, "critic", 1 if largest is None else float(largest.sum()))
