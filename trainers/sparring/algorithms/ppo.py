"""Proximal Policy Optimization (Schulman et al., 2017), in the form that ML-Agents' settings are tuned to."""

from collections.abc import Iterator
from functools import partial
from typing import cast

from torch import Tensor, nn

from sparring.algorithms import maths
from sparring.algorithms.cuda_graph import GraphedMap
from sparring.algorithms.interface import Kit
from sparring.algorithms.on_policy import OnPolicyBuffer
from sparring.algorithms.unroll import CriticUnroll, trajectory_means
from sparring.experience import Rows, Table
from sparring.networks.adam import Adam
from sparring.networks.body import Body
from sparring.networks.critics import Critic
from sparring.settings.behavior import PPOSettings
from sparring.state import Stateful


class PPO(Stateful):
    """Trains a policy on-policy, with the clipped surrogate objective and GAE."""

    saved = {"buffer": "buffer", "sweep": "_unroll"}

    def __init__(self, kit: Kit) -> None:
        self._kit = kit
        self._hyper = cast(PPOSettings, kit.settings.hyperparameters)
        actor = kit.actor
        body = actor.body if self._hyper.shared_critic else Body(actor.spec, kit.settings.network_settings)
        self.critic = Critic(body, kit.rewards.names).to(kit.device)
        self._optimizer = Adam({"actor": actor, "critic": self.critic})
        self.learned = nn.ModuleDict({"critic": self.critic, "optimizer": self._optimizer})
        self.buffer = OnPolicyBuffer(kit, self._hyper)
        self._unroll = CriticUnroll(actor.memory_size, kit.device)
        # Padding and learned rewards need the host at every step, which a graph cannot hold.
        self._each = GraphedMap() if kit.cuda_graphs and not (actor.memory_size or kit.rewards.learned) else map

    def due(self, waiting_rows: int) -> bool:
        return self.buffer.full(waiting_rows)

    def add(self, table: Table) -> None:
        """Computes the bootstrapped returns and GAE advantages of new trajectories, and buffers them."""
        rewards = self._kit.rewards
        normalize = self._kit.actor.normalizer
        values = self._unroll(table, lambda rows, memory: self.critic(normalize(rows.obs), memory))
        discounts = rewards.discounts(table["done"])
        table["returns"] = maths.lambda_returns(
            table["rewards"], discounts, values, table["remaining"], self._hyper.lambd
        )
        table["advantage"] = (table["returns"] - values).mean(axis=1, keepdims=True)
        rewards.report("Policy/{} Value Estimate", trajectory_means(table, values))
        self.buffer.add(table)

    def update(self, step: int) -> Iterator[None]:
        learning_rate, beta, epsilon = self.buffer.schedules(step)
        learn = partial(self._gradient_step, learning_rate=learning_rate, beta=beta, epsilon=epsilon)
        self._kit.stats.add_means(self._each(learn, self.buffer.minibatches(epsilon)))
        yield

    def losses(self, rows: Rows, epsilon: float) -> tuple[Tensor, Tensor, Tensor]:
        """Returns a minibatch's policy loss, value loss and entropy."""
        actor = self._kit.actor
        obs = actor.normalizer(rows.obs)
        distribution, _ = actor(obs, rows.get("allowed"), rows.memory(), rows.length)
        log_prob = distribution.log_prob(rows.get("continuous_sample"), rows.get("discrete_action"))
        policy_loss = -rows.mean(maths.clipped_objective(log_prob, rows["log_prob"], rows["advantage"], epsilon))
        values, _ = self.critic(obs, rows.memory("critic_memory"), rows.length)
        # Not clipped: ML-Agents' clipping never takes effect, and tuned settings assume that.
        value_loss = rows.mean_squared_error(values, rows["returns"])
        return policy_loss, value_loss, rows.mean(distribution.entropy())

    def _gradient_step(self, rows: Rows, learning_rate: float, beta: float, epsilon: float) -> dict[str, Tensor]:
        policy_loss, value_loss, entropy = self.losses(rows, epsilon)
        self._optimizer.step(policy_loss + 0.5 * value_loss - beta * entropy, learning_rate)
        metrics = {"Losses/Policy Loss": policy_loss.detach().abs(), "Losses/Value Loss": value_loss}
        return metrics | self._kit.rewards.learn(rows)
