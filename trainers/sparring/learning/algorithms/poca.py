"""MA-POCA (Cohen et al., 2022): PPO's policy update, with a critic that sees the whole group.

An agent's advantage is the group's return, less a baseline that knows what its groupmates did but not what it
did. One that is removed early takes the value of the group that it leaves behind.
"""

import numpy as np
import torch
from torch import Tensor

from sparring.base.experience import Table
from sparring.base.rows import Minibatch, Rows, to_tensor
from sparring.learning.algorithms import maths
from sparring.learning.algorithms.interface import Kit
from sparring.learning.algorithms.on_policy import POLICY_COLUMNS, OnPolicy
from sparring.learning.algorithms.unroll import trajectory_means
from sparring.networks.actions import action_input
from sparring.networks.critics import GroupCritic
from sparring.networks.transfer.weights import Transfer


class POCA(OnPolicy):
    """Trains a policy with MA-POCA, using a centralised critic and a counterfactual baseline."""

    no_value = "POCA's critic needs the groupmates' observations, which Unity does not give a model"

    def __init__(self, kit: Kit) -> None:
        self.critic = GroupCritic(kit.actor.spec, kit.settings.network_settings, kit.rewards.names).to(kit.device)
        super().__init__(kit, self.critic, 2 * kit.actor.memory_size)

    def add(self, table: Table) -> None:
        """Computes the bootstrapped returns, baselines and advantages of new trajectories, and buffers them."""
        rewards = self._kit.rewards
        self.critic.largest_group.clamp_(min=1 + int(np.count_nonzero(table["mates"], axis=1).max()))
        outputs = self._unroll(table, lambda rows, memory: self._values_and_baselines(self._group(rows), memory))
        values, table["baseline"] = np.split(outputs, 2, axis=1)
        table["returns"] = self.buffer.returns(table, values)
        table["advantage"] = (table["returns"] - table["baseline"]).mean(axis=1, keepdims=True)
        rewards.report("Policy/{} Value Estimate", trajectory_means(table, values) * self.buffer.unit)
        rewards.report("Policy/{} Baseline Estimate", trajectory_means(table, table["baseline"]) * self.buffer.unit)
        self.buffer.add(table)

    def minibatch(self, rows: Rows) -> Minibatch:
        batch = rows.minibatch(*POLICY_COLUMNS, "returns", "baseline")
        batch |= self._group(rows)
        return batch

    def objective(self, batch: Minibatch) -> tuple[list[Tensor], dict[str, Tensor]]:
        """Returns a minibatch's loss, and its parts to report."""
        actor = self._kit.actor
        epsilon = batch["epsilon"]
        distribution, _ = actor(actor.normalizer(batch.obs()), batch.get("allowed"), batch.get("memory"), batch.length)
        log_prob = distribution.log_prob(batch.get("continuous_sample"), batch.get("discrete_action"))
        policy_loss = -batch.mean(maths.clipped_objective(log_prob, batch["log_prob"], batch["advantage"], epsilon))
        values, baselines = self._values_and_baselines(batch, batch.get("critic_memory"))[0].chunk(2, dim=1)
        value_loss = batch.mean_squared_error(values, batch["returns"])
        baseline_loss = batch.mean(maths.clipped_squared_error(baselines, batch["baseline"], batch["returns"], epsilon))
        entropy = batch.mean(distribution.entropy())
        loss = policy_loss + 0.5 * (value_loss + 0.5 * baseline_loss) - batch["beta"] * entropy
        losses = {"Policy": policy_loss.abs(), "Value": value_loss, "Baseline": baseline_loss}
        return [loss], {f"Losses/{name} Loss": each for name, each in losses.items()}

    @staticmethod
    def rearrange(move: Transfer) -> None:
        features, _ = move.encoder("critic")
        move.linear("critic.observing", features)
        move.linear("critic.acting", features + move.continuous + move.choices)

    def _group(self, rows: Rows) -> Minibatch:
        """Gathers each row's group, with the agent itself first: observations, actions, and who is absent."""
        group, absent = rows.group()
        actions = action_input(group, self._kit.actor.spec.action_spec)
        batch = Minibatch({"group_actions": actions, "absent": to_tensor(absent, rows.device)}, rows.length)
        batch.add_obs("group_", group.obs)
        return batch

    def _values_and_baselines(self, batch: Minibatch, memory: Tensor | None) -> tuple[Tensor, Tensor | None]:
        """Returns values then baselines (rows, 2 * streams). Their two memories lie side by side in the same way."""
        obs = self._kit.actor.normalizer(batch.obs("group_"))
        tokens = self.critic.tokens(obs, batch["group_actions"], members=batch["absent"].shape[1])
        # One pass serves both, stacked along the rows.
        memory = None if memory is None else torch.cat(memory.chunk(2, dim=1))
        outputs, memory = self.critic(torch.cat(tokens), torch.cat([batch["absent"]] * 2), memory, batch.length)
        return torch.cat(outputs.chunk(2), 1), None if memory is None else torch.cat(memory.chunk(2), 2)
