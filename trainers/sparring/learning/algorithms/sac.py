"""Soft Actor-Critic (Haarnoja et al., 2018), in ML-Agents' form: twin Q networks and a V network.

Discrete branches take exact expectations, averaged over the branches, and each has its own temperature.
"""

import copy
import math
from collections.abc import Iterator
from typing import Any, cast

import torch
from torch import Tensor, nn

from sparring.base.experience import Table
from sparring.base.rows import Minibatch, Rows, to_tensor
from sparring.base.state import Stateful
from sparring.learning.algorithms import maths
from sparring.learning.algorithms.interface import Kit
from sparring.learning.algorithms.off_policy import FixedSchedule
from sparring.learning.algorithms.replay import ReplayBuffer
from sparring.learning.algorithms.unroll import CriticUnroll, trajectory_means
from sparring.networks.actions import Distribution
from sparring.networks.adam import Adam, soft_update
from sparring.networks.body import Body
from sparring.networks.critics import Critic, SavedCritic, StateValue
from sparring.networks.layers import join
from sparring.networks.transfer.actions import per_action_kind, rows_of_choices
from sparring.networks.transfer.weights import Transfer
from sparring.onnx.gradients.step import GradientStep
from sparring.settings.algorithms import SACSettings


class SAC(Stateful):
    """Trains a policy off-policy from a replay buffer. `steps_per_update` is the inverse of the replay ratio."""

    saved = {"updates": "updates", "sweep": "_unroll"}

    def __init__(self, kit: Kit) -> None:
        self._kit = kit
        self._hyper = cast(SACSettings, kit.settings.hyperparameters)
        spec = kit.actor.spec
        network = kit.settings.network_settings
        streams = kit.rewards.names
        size, branches = spec.action_spec
        self.q1, self.q2 = (Critic(Body(spec, network, size), streams, max(sum(branches), 1)) for _ in range(2))
        self.value = Critic(Body(spec, network), streams)
        self.target = copy.deepcopy(self.value).requires_grad_(False)
        # One temperature for the continuous actions, if any, then one for each branch.
        entropies = ([-size] if size else []) + [0.2 * math.log(choices) for choices in branches]
        self._target_entropy = torch.tensor(entropies, dtype=torch.float32, device=kit.device)
        weights = ([1.0] if size else []) + [1 / len(branches) for _ in branches]
        self._entropy_weights = torch.tensor(weights, device=kit.device)
        self.log_alpha = nn.ParameterList([torch.full((len(entropies),), math.log(self._hyper.init_entcoef))])
        critics = {"q1": self.q1, "q2": self.q2, "value": self.value}
        self.learned = nn.ModuleDict({**critics, "target": self.target, "log_alpha": self.log_alpha}).to(kit.device)
        actor_optimizer = Adam({"actor": kit.actor, "log_alpha": self.log_alpha})
        critic_optimizer = Adam(critics)
        self.learned.update({"actor_optimizer": actor_optimizer, "critic_optimizer": critic_optimizer})
        self._target_weights: list[Tensor] = list(self.target.parameters())
        self._value_weights: list[Tensor] = list(self.value.parameters())
        self._branch_starts = torch.tensor([sum(branches[:i]) for i in range(len(branches))], device=kit.device)
        self.replay = ReplayBuffer(self._hyper.buffer_size, network.sequence_length)
        self._sequences = max(self._hyper.batch_size // network.sequence_length, 1)
        self._unroll = CriticUnroll(3 * kit.actor.memory_size, kit.device)
        self.schedule = FixedSchedule(self.replay, self._hyper)
        self.updates = 0
        self.gradient_step = GradientStep(self.objective, [actor_optimizer, critic_optimizer], kit.placement)

    def due(self, waiting_rows: int) -> bool:
        return self.schedule.due(waiting_rows)

    def add(self, table: Table) -> None:
        """Stores trajectories in the replay buffer, and counts their steps toward the next gradient steps."""
        if not self.schedule.refilling:
            self._kit.actor.normalizer.update(table)
        values = self._unroll(table, self._value_and_memories)
        self._kit.rewards.report("Policy/{} Value", trajectory_means(table, values))
        self.schedule.add(table, bool(self._kit.rewards.learned))

    def update(self, step: int) -> Iterator[None]:
        """Takes as many gradient steps as the replay ratio allows, and yields after each."""
        kit = self._kit
        if self.schedule.refilling:
            return
        learning_rate = maths.learning_rate(kit.settings, step)
        while self.schedule.owed():
            self.gradient_step(self.minibatch(self._sample()), learning_rate)
            soft_update(self._target_weights, self._value_weights, self._hyper.tau)
            self.schedule.spend()
            self.updates += 1
            yield
        if means := self.gradient_step.take_means():
            kit.stats.add_means([{**means, **self._temperatures(), "Policy/Learning Rate": learning_rate}])
        kit.stats.add_means(kit.rewards.learn(self._sample()) for _ in range(self.schedule.take_reward_steps()))

    def state_dict(self) -> dict[str, Any]:
        return super().state_dict() | self.schedule.state_dict()

    def load_state_dict(self, state: dict[str, Any]) -> None:
        super().load_state_dict(state)
        self.schedule.load_state_dict(state)

    def minibatch(self, rows: Rows) -> Minibatch:
        batch = rows.minibatch("continuous_action", "discrete_action")
        batch.add_obs("next_", rows.next.obs)
        batch["rewards"] = self._kit.rewards(rows)
        batch["discounts"] = to_tensor(self._kit.rewards.discounts(rows.table["done"][rows.index]), rows.device)
        if (memory := rows.next.memory("critic_memory")) is not None:
            batch["next_critic_memory"] = memory
        if "continuous_action" in batch:
            batch["noise"] = self._kit.random.normal(batch["continuous_action"])
        return batch

    def objective(self, batch: Minibatch) -> tuple[list[Tensor], dict[str, Tensor]]:
        """Returns the actor's loss and the critics', and their parts to report.

        The Q target bootstraps from the target V network, also at a truncation.
        """
        actor = self._kit.actor
        length = batch.length
        obs = actor.normalizer(batch.obs())
        value_memory, *q_memories = self._memories(batch.get("critic_memory"))
        distribution, _ = actor(obs, batch.get("allowed"), batch.get("memory"), length)
        action, log_prob, probabilities = self._sample_action(distribution, batch)

        # Q of what was done, and of what the policy would do. Without continuous actions they are one pass.
        twins = list(zip((self.q1, self.q2), q_memories, strict=True))
        q1_taken, q2_taken = (q(obs, memory, length, batch.get("continuous_action"))[0] for q, memory in twins)
        q1_policy = q1_taken if action is None else self.q1(obs, q_memories[0], length, action)[0]
        expected1 = self._expectation(q1_policy.detach() if action is None else q1_policy, probabilities)
        with torch.no_grad():
            q2_policy = q2_taken if action is None else self.q2(obs, q_memories[1], length, action)[0]
            expected2 = self._expectation(q2_policy, probabilities)
            value_target = self.value_target(torch.minimum(expected1, expected2), log_prob)
            next_memory = self._memories(batch.get("next_critic_memory"))[0]
            next_value, _ = self.target(actor.normalizer(batch.obs("next_")), next_memory, length)
            q_target = batch["rewards"] + batch["discounts"] * next_value

        chosen1, chosen2 = self._chosen(q1_taken, batch), self._chosen(q2_taken, batch)
        q1_loss, q2_loss = (0.5 * batch.mean_squared_error(q, q_target) for q in (chosen1, chosen2))
        value_loss = 0.5 * batch.mean_squared_error(self.value(obs, value_memory, length)[0], value_target)
        policy_loss = batch.mean(self.policy_loss(expected1, log_prob))
        entropy_gap = (log_prob.detach() + self._target_entropy) * self._entropy_weights
        temperature_loss = -batch.mean((entropy_gap * self.log_alpha[0]).sum(1))
        losses = {"Policy": policy_loss, "Value": value_loss, "Q1": q1_loss, "Q2": q2_loss}
        metrics = {f"Losses/{name} Loss": loss for name, loss in losses.items()}
        metrics["Policy/Explained Variance"] = maths.explained_share(batch, chosen1.detach().mean(1), q_target.mean(1))
        return [policy_loss + temperature_loss, q1_loss + q2_loss + value_loss], metrics

    def value_target(self, q: Tensor, log_prob: Tensor) -> Tensor:
        """Computes the soft value target: expected Q (rows, streams) plus the entropy bonus.

        The log-probabilities are (rows, temperatures).
        """
        return q - self._entropy_cost(log_prob)[:, None]

    def policy_loss(self, q: Tensor, log_prob: Tensor) -> Tensor:
        """Computes the policy loss (rows,). The actor raises the very quantity that V estimates."""
        return self._entropy_cost(log_prob) - q.mean(1)

    @staticmethod
    def value_for_export(saved: SavedCritic) -> nn.Module:
        return StateValue(saved, "value")

    @staticmethod
    def rearrange(move: Transfer) -> None:
        weights = move.weights
        move.body("q1.body", move.continuous)
        move.body("q2.body", move.continuous)
        for key in [key for key in weights if key.startswith(("q1.heads.", "q2.heads."))]:
            mean = weights[key].mean(0)
            weights[key] = rows_of_choices(weights[key], move.change, mean) if move.change.choices else mean[None]
        if (log_alpha := weights.get("log_alpha.0")) is not None:
            weights["log_alpha.0"] = per_action_kind(log_alpha, move.change, log_alpha.min())

    def _entropy_cost(self, log_prob: Tensor) -> Tensor:
        return (log_prob * (self.log_alpha[0].detach().exp() * self._entropy_weights)).sum(1)

    def _sample_action(
        self, distribution: Distribution, batch: Minibatch
    ) -> tuple[Tensor | None, Tensor, Tensor | None]:
        """Samples a continuous action.

        Returns it with log-probabilities (rows, temperatures) and each discrete choice's probability.
        """
        action = None
        probabilities = None
        log_probs = []
        if gaussian := distribution.continuous:
            sample = gaussian.sample(batch["noise"])
            action = gaussian.to_action(sample)
            log_probs.append(gaussian.log_prob(sample).sum(1, keepdim=True))
        if distribution.discrete:
            branches = [(each.exp(), each) for each in distribution.discrete.log_probs()]
            probabilities = join([each for each, _ in branches])
            log_probs += [(each * log_each).sum(1, keepdim=True) for each, log_each in branches]
        return action, join(log_probs), probabilities

    def _expectation(self, q: Tensor, probabilities: Tensor | None) -> Tensor:
        """Reduces Q's outputs to their expectation (rows, streams) under the policy's discrete choices."""
        if probabilities is None:
            return q
        weighted = q.unflatten(1, (-1, probabilities.shape[1])) * probabilities[:, None]
        return weighted.sum(2) / len(self._branch_starts)

    def _chosen(self, q: Tensor, batch: Minibatch) -> Tensor:
        """Reduces Q's outputs to (rows, streams), for the discrete choices that were made."""
        if not len(self._branch_starts):
            return q
        q = q.unflatten(1, (len(self._kit.rewards.names), -1))
        return q.gather(2, (batch["discrete_action"] + self._branch_starts)[:, None].expand(-1, q.shape[1], -1)).mean(2)

    def _value_and_memories(self, rows: Rows, memory: Tensor | None) -> tuple[Tensor, Tensor | None]:
        """Returns V, and the next memories of V, Q1 and Q2 side by side."""
        obs = self._kit.actor.normalizer(rows.obs)
        value_memory, *q_memories = self._memories(memory)
        value, after = self.value(obs, value_memory)
        if memory is None:
            return value, None
        twins = zip((self.q1, self.q2), q_memories, strict=True)
        return value, torch.cat([after, *(q(obs, each, 1, rows.get("continuous_action"))[1] for q, each in twins)], 2)

    @staticmethod
    def _memories(memory: Tensor | None) -> tuple[Tensor | None, ...]:
        return (None, None, None) if memory is None else memory.chunk(3, dim=1)

    def _sample(self) -> Rows:
        return self.replay.sample(self._sequences, self._kit.random, self._kit.device)

    def _temperatures(self) -> dict[str, float]:
        alpha = self.log_alpha[0].detach().exp().tolist()
        continuous = alpha.pop(0) if self._kit.actor.spec.action_spec.continuous_size else self._hyper.init_entcoef
        discrete = sum(alpha) / len(alpha) if alpha else math.nan
        return {"Policy/Continuous Entropy Coeff": continuous, "Policy/Discrete Entropy Coeff": discrete}
