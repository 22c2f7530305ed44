"""MA-POCA (Cohen et al., 2022): PPO's policy update, with a critic that sees the whole group.

An agent's advantage is the group's return, less a baseline that knows what its groupmates did but not what it
did. One that is removed early takes the value of the group that it leaves behind.
"""

from collections.abc import Iterator
from typing import cast

import numpy as np
import torch
from torch import Tensor, nn

from sparring.algorithms import maths
from sparring.algorithms.interface import Kit
from sparring.algorithms.on_policy import OnPolicyBuffer
from sparring.algorithms.unroll import CriticUnroll, trajectory_means
from sparring.experience import Rows, Table, to_tensor
from sparring.networks.actions import action_input
from sparring.networks.adam import Adam
from sparring.networks.critics import GroupCritic
from sparring.settings.behavior import OnPolicySettings
from sparring.state import Stateful


class POCA(Stateful):
    """Trains a policy with MA-POCA, using a centralised critic and a counterfactual baseline."""

    saved = {"buffer": "buffer", "sweep": "_unroll"}

    def __init__(self, kit: Kit) -> None:
        self._kit = kit
        self._hyper = cast(OnPolicySettings, kit.settings.hyperparameters)
        self.critic = GroupCritic(kit.actor.spec, kit.settings.network_settings, kit.rewards.names).to(kit.device)
        self._optimizer = Adam({"actor": kit.actor, "critic": self.critic})
        self.learned = nn.ModuleDict({"critic": self.critic, "optimizer": self._optimizer})
        self.buffer = OnPolicyBuffer(kit, self._hyper)
        self._unroll = CriticUnroll(2 * kit.actor.memory_size, kit.device)

    def due(self, waiting_rows: int) -> bool:
        return self.buffer.full(waiting_rows)

    def add(self, table: Table) -> None:
        """Computes the bootstrapped returns, baselines and advantages of new trajectories, and buffers them."""
        rewards = self._kit.rewards
        self.critic.largest_group.clamp_(min=1 + int(np.count_nonzero(table["mates"], axis=1).max()))
        values, table["baseline"] = np.split(self._unroll(table, self._values_and_baselines), 2, axis=1)
        discounts = rewards.discounts(table["done"])
        table["returns"] = maths.lambda_returns(
            table["rewards"], discounts, values, table["remaining"], self._hyper.lambd
        )
        table["advantage"] = (table["returns"] - table["baseline"]).mean(axis=1, keepdims=True)
        rewards.report("Policy/{} Value Estimate", trajectory_means(table, values))
        rewards.report("Policy/{} Baseline Estimate", trajectory_means(table, table["baseline"]))
        self.buffer.add(table)

    def update(self, step: int) -> Iterator[None]:
        learning_rate, beta, epsilon = self.buffer.schedules(step)
        self._kit.stats.add_means(
            self._gradient_step(rows, learning_rate, beta, epsilon) for rows in self.buffer.minibatches(epsilon)
        )
        yield

    def losses(self, rows: Rows, epsilon: float) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """Returns a minibatch's policy loss, value loss, baseline loss and entropy."""
        actor = self._kit.actor
        distribution, _ = actor(actor.normalizer(rows.obs), rows.get("allowed"), rows.memory(), rows.length)
        log_prob = distribution.log_prob(rows.get("continuous_sample"), rows.get("discrete_action"))
        policy_loss = -rows.mean(maths.clipped_objective(log_prob, rows["log_prob"], rows["advantage"], epsilon))
        values, baselines = self._values_and_baselines(rows, rows.memory("critic_memory"))[0].chunk(2, dim=1)
        value_loss = rows.mean_squared_error(values, rows["returns"])
        baseline_loss = rows.mean(maths.clipped_squared_error(baselines, rows["baseline"], rows["returns"], epsilon))
        return policy_loss, value_loss, baseline_loss, rows.mean(distribution.entropy())

    def _gradient_step(self, rows: Rows, learning_rate: float, beta: float, epsilon: float) -> dict[str, Tensor]:
        policy_loss, value_loss, baseline_loss, entropy = self.losses(rows, epsilon)
        self._optimizer.step(policy_loss + 0.5 * (value_loss + 0.5 * baseline_loss) - beta * entropy, learning_rate)
        metrics = {"Losses/Policy Loss": policy_loss.detach().abs(), "Losses/Value Loss": value_loss}
        return metrics | {"Losses/Baseline Loss": baseline_loss} | self._kit.rewards.learn(rows)

    def _values_and_baselines(self, rows: Rows, memory: Tensor | None) -> tuple[Tensor, Tensor | None]:
        """Estimates values, then baselines (rows, 2 * streams). Their two memories lie side by side in the same way."""
        actor = self._kit.actor
        offsets = np.pad(rows.table["mates"][rows.index], ((0, 0), (1, 0)))
        members = rows.index[:, None] + offsets
        absent = offsets == 0
        absent[:, 0] = False
        # The critic never trains on a removed agent's last observation, so it estimates the value of those who remain.
        absent |= rows.table["removed"][members]
        group = Rows(rows.table, members.ravel(), rows.device)
        actions = action_input(group, actor.spec.action_spec)
        tokens = self.critic.tokens(actor.normalizer(group.obs), actions, members=offsets.shape[1])
        # One pass serves both, stacked along the rows.
        outputs, memory = self.critic(
            torch.cat(tokens),
            to_tensor(np.tile(absent, (2, 1)), rows.device),
            None if memory is None else torch.cat(memory.chunk(2, dim=1)),
            rows.length,
        )
        return torch.cat(outputs.chunk(2), 1), None if memory is None else torch.cat(memory.chunk(2), 2)
