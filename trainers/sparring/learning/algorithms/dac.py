"""DAC, a distributional actor-critic: off-policy learning that needs few steps and no tuning.

It is SAC with the changes that SimbaV2 (Lee et al., 2025) and its like found to matter:

- The twin critics have layer norm, and give a histogram over returns that is trained by cross-entropy.
- Rewards are divided by the largest return so far, so that their units do not matter.
- Targets take n real rewards. They have no entropy bonus, so a value is a plain return and fits the histogram.
- The critics read the actor's own encoder and memory, and only they train those.

Each discrete choice adds logits of its own to the critic's. The actor is fitted to the softmax of the choices' values
plus most of its own log-probabilities, as in mirror descent (Vieillard et al., 2020). So a small advantage that lasts
adds up, while one that is only the critic's noise does not.
"""

import copy
import logging
import math
from collections.abc import Iterator, Sequence
from typing import Any, cast

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from sparring.base.experience import Minibatch, Rows, Table, step_rows, to_tensor
from sparring.base.state import weights_under
from sparring.learning.algorithms import maths
from sparring.learning.algorithms.interface import Kit
from sparring.learning.algorithms.off_policy import FloatingSchedule
from sparring.learning.algorithms.replay import ReplayBuffer, rows_that_fit
from sparring.learning.algorithms.return_scale import ReturnScale
from sparring.networks.actions import Distribution
from sparring.networks.adam import Adam, soft_update
from sparring.networks.critics import SavedCritic, TwinCritic
from sparring.networks.layers import join, layer_norm
from sparring.networks.transfer.actions import rows_of_choices
from sparring.networks.transfer.layers import kept_inputs, move_inputs
from sparring.networks.transfer.weights import Transfer
from sparring.onnx.gradients.step import GradientStep
from sparring.settings.behavior import DACSettings

logger = logging.getLogger(__name__)

BINS = 51
LARGEST_RETURN = 4
"""The size of the largest return so far, in the critic's units. The bins reach a quarter further."""
TARGET_DEVIATION = 0.15
"""The temperature of continuous actions is steered so that they keep the entropy of this deviation."""
POLICY_KEPT, LOWEST_LOG_PROB = 0.9, -4
"""The share of its log-probabilities that a discrete policy keeps. The floor lets a rejected choice come back."""
_STEPS_PER_CLONING = 32
"""Behavioral cloning goes by gradient steps, since the updates' sizes follow the game's speed."""


def bin_centres() -> Tensor:
    """Returns the return (bins,) that each bin of the critic's histogram stands for, in the critic's units."""
    return 1.25 * LARGEST_RETURN * torch.linspace(-1, 1, BINS)


class DAC:
    """Trains a policy off-policy from a replay buffer, beside the games."""

    def __init__(self, kit: Kit) -> None:
        self._kit = kit
        self._hyper = hyper = cast(DACSettings, kit.settings.hyperparameters)
        actor, network = kit.actor, kit.settings.network_settings
        size, self._branches = actor.spec.action_spec
        streams = len(kit.rewards.names)
        inputs = actor.body.encoder.size + (actor.body.size if actor.memory_size else 0) + size
        self._logits_shape = 1 + sum(self._branches), streams, BINS
        self.critic = TwinCritic(inputs, [hyper.critic_units] * 2, math.prod(self._logits_shape))
        self.target = copy.deepcopy(self.critic).requires_grad_(False)
        self.log_alpha = nn.ParameterList([torch.tensor([math.log(hyper.temperature)])])
        self.scale = ReturnScale(streams)
        trained: dict[str, nn.Module] = {"critic": self.critic, "log_alpha": self.log_alpha}
        self.learned = nn.ModuleDict({**trained, "target": self.target, "return_scale": self.scale}).to(kit.device)
        self.learned["optimizer"] = optimizer = Adam({"actor": actor, **trained})
        self.gradient_step = GradientStep(self.objective, [optimizer], kit.placement)
        self._bins = bin_centres().to(kit.device)
        self._choices = [torch.arange(choices, device=kit.device) for choices in self._branches]
        self._target_entropy = size * math.log(TARGET_DEVIATION * math.sqrt(2 * math.pi * math.e))
        capacity = min(hyper.buffer_size, max(rows_that_fit(actor.spec, actor.memory_size), hyper.batch_size))
        if capacity < hyper.buffer_size:
            logger.info("The replay holds %d observations, not buffer_size, so that it fits in memory.", capacity)
        self.replay = ReplayBuffer(capacity, network.sequence_length)
        self._sequences = 2 * max(hyper.batch_size // network.sequence_length // 2, 1)
        self._demonstrations = kit.load_expert(hyper.demo_path) if hyper.demo_path else None
        self.schedule = FloatingSchedule(self.replay, hyper, kit.settings.threaded)
        self.updates = 0

    def due(self, waiting_rows: int) -> bool:
        return self.schedule.due(waiting_rows)

    def add(self, table: Table) -> None:
        """Stores trajectories in the replay buffer, and counts their steps toward the next gradient steps."""
        if self._demonstrations and not self.replay.size:
            self.replay.add(self._prepared(self._like(table, self._demonstrations)))
        self.schedule.add(self._prepared(table))

    def update(self, step: int) -> Iterator[None]:
        """Takes the gradient steps that the replay ratio requires, or a few more if it allows them."""
        kit = self._kit
        if not (count := self.schedule.owed()):
            return
        learning_rate = maths.learning_rate(kit.settings, step)
        target, online = list(self.target.parameters()), list(self.critic.parameters())
        cloning_rounds = len(range(-self.updates % _STEPS_PER_CLONING, count, _STEPS_PER_CLONING))
        of_rewards = []
        for _ in range(count):
            rows = self.replay.sample(self._sequences, kit.random, kit.device)
            self.gradient_step(self.minibatch(rows), learning_rate)
            soft_update(cast(list[Tensor], target), cast(list[Tensor], online), self._hyper.tau)
            self.updates += 1
            self.schedule.spend()
            of_rewards.append(kit.rewards.learn(rows))
        kit.stats.add_means([{"Policy/Learning Rate": learning_rate} | self.gradient_step.take_means()])
        kit.stats.add_means(of_rewards)
        kit.stats.add("Policy/Replay Ratio", self.schedule.take_ratio(count))
        yield from [None] * cloning_rounds

    def state_dict(self) -> dict[str, Any]:
        return {"updates": self.updates, "running_returns": self.scale.running, **self.schedule.state_dict()}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.updates = state["updates"]
        self.scale.running = state["running_returns"]
        self.schedule.load_state_dict(state)

    def minibatch(self, rows: Rows) -> Minibatch:
        """Gathers sampled rows with their n-step returns, and what is needed of the rows that those lead to."""
        kit, table, n = self._kit, rows.table, self._hyper.n_step
        capacity = len(table["remaining"])
        if recurrent := bool(kit.actor.memory_size):
            rows = rows.extended(n)
        steps = np.minimum(table["remaining"][rows.index], n)
        ahead = (rows.index[:, None] + np.minimum(np.arange(n), np.maximum(steps - 1, 0)[:, None])) % capacity
        rewards = kit.rewards(Rows(table, ahead.ravel(), rows.device)) * (LARGEST_RETURN / self.scale.largest)
        discounts = kit.rewards.discounts(table["done"][ahead.ravel()])
        shape = len(steps), n, -1
        sums = maths.n_step_returns(rewards.cpu().numpy().reshape(shape), discounts.reshape(shape), steps)
        batch = rows.minibatch("continuous_action", "discrete_action")
        batch["returns"], batch["discounts"] = (to_tensor(each, rows.device) for each in sums)
        following = Rows(table, (rows.index + steps) % capacity, rows.device)
        if recurrent:  # They are further on in the same sequence. The rows that only extend it are not trained on.
            next_row = np.minimum(np.arange(len(steps)) + steps, len(steps) - 1)
            batch["next_row"] = to_tensor(next_row[:, None], rows.device)
        else:
            batch.add_obs("next_", following.obs)
        if self._branches:
            batch["next_allowed"] = following["allowed"]
            batch["gumbel"] = to_tensor(kit.random.numpy.gumbel(size=batch["allowed"].shape).astype("f"), rows.device)
        if "continuous_action" in batch:
            batch["noise"] = kit.random.normal(batch["continuous_action"])
        return batch

    def objective(self, batch: Minibatch) -> tuple[list[Tensor], dict[str, Tensor]]:
        """Returns the sum of the critics' and the actor's losses, and its parts to report."""
        features, encoding = self._encode(batch, "")
        logits = self._logits(self.critic, features, batch.get("continuous_action"))
        taken = self._of_choices(logits, batch.get("discrete_action"))
        with torch.no_grad():
            target = self.critic_target(batch, features, encoding)
            histogram = maths.histogram_target(target, self._bins)
            value = self._value(taken).mean(0)
        critic_loss = -batch.mean((taken.log_softmax(-1) * histogram).sum((0, 3)))
        distribution = self._kit.actor.head(encoding, batch.get("allowed"))
        policy_loss = batch.mean(self._policy_loss(batch, distribution, features.detach(), logits.detach()))

        metrics = {"Losses/Policy Loss": policy_loss, "Losses/Value Loss": critic_loss}
        metrics["Policy/Explained Variance"] = maths.explained_share(batch, value.sum(1), target.sum(1))
        for name, each in zip(self._kit.rewards.names, (value * self.scale.largest).unbind(1), strict=True):
            metrics[f"Policy/{name.capitalize()} Value Estimate"] = batch.mean(each) / LARGEST_RETURN
        if distribution.continuous:
            metrics["Policy/Continuous Entropy Coeff"] = self.log_alpha[0].exp().sum()
        return [critic_loss + policy_loss], metrics

    def critic_target(self, batch: Minibatch, features: Tensor, encoding: Tensor) -> Tensor:
        """Returns the n-step return (rows, streams), bootstrapped from the lower of the two target networks."""
        if "next_row" in batch:
            features, encoding = (x.gather(0, batch["next_row"].expand(x.shape)) for x in (features, encoding))
        else:
            features, encoding = self._encode(batch, "next_")
        gaussian, branches = self._kit.actor.head(encoding, batch.get("next_allowed"))
        action = gaussian.to_action(gaussian.sample(batch["noise"])) if gaussian else None
        choices = branches.sample(batch["gumbel"]) if branches else None
        first, second = self._value(self._of_choices(self._logits(self.target, features, action), choices))
        return batch["returns"] + batch["discounts"] * torch.minimum(first, second)

    @staticmethod
    def value_for_export(saved: SavedCritic) -> nn.Module:
        return MeanValue(saved)

    @staticmethod
    def rearrange(move: Transfer) -> None:
        weights = move.weights
        memory = weights["critic.weights.0"].shape[1] - (move.features + move.continuous).positions.old_size
        inputs = move.features + kept_inputs(memory) + move.continuous
        for critic in ("critic", "target"):
            move_inputs(weights, f"{critic}.weights.0", f"{critic}.biases.0", inputs)
            for key in (f"{critic}.weights.2", f"{critic}.biases.2"):
                # Each branch's logits are added to those that all share, so a dropped branch's mean goes there.
                blocks = weights[key].unflatten(2, (1 + move.choices.positions.old_size, -1)).movedim(2, 0)
                shared = blocks[0] + torch.tensordot(move.choices.means, blocks[1:], 1)
                moved = rows_of_choices(blocks[1:], move.change, torch.zeros_like(shared))
                weights[key] = torch.cat((shared[None], moved)).movedim(0, 2).flatten(2)

    def _policy_loss(self, batch: Minibatch, distribution: Distribution, features: Tensor, logits: Tensor) -> Tensor:
        """Returns the actor's loss (rows,). `logits` are the critic's, for the continuous actions that were taken."""
        gaussian, branches = distribution
        losses = []
        choices = branches.sample(batch["gumbel"]) if branches else None
        if gaussian:
            sample = gaussian.sample(batch["noise"])
            log_prob = gaussian.log_prob(sample).sum(1)
            x = join([features, gaussian.to_action(sample)])
            # Each twin values half of the rows, which costs half as much as the mean of both.
            halves = self.critic(x.unflatten(0, (2, -1)), frozen=True)
            logits = halves.flatten(0, 1).unflatten(1, self._logits_shape)[None]
            log_alpha = self.log_alpha[0]
            losses.append(log_alpha.detach().exp() * log_prob - self._total_value(self._of_choices(logits, choices)))
            steering = log_alpha * (log_prob.detach() + self._target_entropy)
            losses.append(steering.detach() - steering)  # Only its gradient counts.
        if branches and choices is not None:
            log_probs = branches.log_probs()
            masks = batch["allowed"].split(self._branches, 1)
            with torch.no_grad():
                values = self._values_of_branches(logits, choices)
            for value, log_p, mask in zip(values, log_probs, masks, strict=True):
                kept = POLICY_KEPT * log_p.detach().clamp(min=LOWEST_LOG_PROB)
                wanted = (value / self._hyper.temperature + kept + (mask - 1) * 1e8).softmax(1)
                losses.append(-(wanted * log_p).sum(1))
        return sum(losses[1:], losses[0])

    def _values_of_branches(self, logits: Tensor, choices: Tensor) -> list[Tensor]:
        """Returns the values (rows, choices) of each branch's choices, with the other branches at `choices`."""
        together = self._of_choices(logits, choices)
        _, *parts = logits.split([1, *self._branches], 2)
        values = []
        for index, part in enumerate(parts):
            chosen = (choices[:, index, None] == self._choices[index]).float()[:, :, None, None]
            others = together - (part * chosen).sum(2)
            values.append(self._total_value(others.unsqueeze(2) + part))
        return values

    def _encode(self, batch: Minibatch, prefix: str) -> tuple[Tensor, Tensor]:
        """Returns what the critics read of the observations, and what the actor's head reads."""
        actor = self._kit.actor
        with actor.body.precision.context():
            features, goal = actor.body.encoder(actor.normalizer(batch.obs(prefix)))
        if actor.memory_size:
            encoding, _ = actor.body.after_encoder(features, goal, batch["memory"], batch.length)
            return join([features.float(), encoding]), encoding.detach()
        goal = None if goal is None else goal.detach()
        return features.float(), actor.body.after_encoder(features.detach(), goal, None, 1)[0]

    def _logits(self, critic: TwinCritic, features: Tensor, action: Tensor | None) -> Tensor:
        """Returns (2, rows, 1 + all choices, streams, bins): the logits that all choices share, then each one's own."""
        return critic(features if action is None else join([features, action])).unflatten(2, self._logits_shape)

    def _of_choices(self, logits: Tensor, choices: Tensor | None) -> Tensor:
        """Adds up the logits that apply to `choices` (rows, branches), which gives (2, rows, streams, bins)."""
        if choices is None:
            return logits[:, :, 0]
        chosen = [(choices[:, index, None] == each).float() for index, each in enumerate(self._choices)]
        return (logits * join([torch.ones_like(chosen[0][:, :1]), *chosen])[:, :, None, None]).sum(2)

    def _value(self, logits: Tensor) -> Tensor:
        """Returns the mean (...) of histograms (..., bins)."""
        return (logits.softmax(-1) * self._bins).sum(-1)

    def _total_value(self, logits: Tensor) -> Tensor:
        """Reduces (2, ..., streams, bins) to a value (...): the twins' mean, with streams at their true sizes."""
        return (self._value(logits).mean(0) * (self.scale.largest / self.scale.largest.sum())).sum(-1)

    def _prepared(self, table: Table) -> Table:
        """Readies trajectories for the replay, and lets the normaliser and the return scale see them."""
        kit = self._kit
        if self._branches:
            # An episode's last record has no mask, and the one before it is the best guess.
            ends = np.flatnonzero(table["last"])
            table["allowed"][ends] = table["allowed"][ends - 1]
        kit.actor.normalizer.update(table)
        self.scale.update(table, kit.rewards.discounts(table["done"]))
        return table

    def _like(self, table: Table, demonstrations: Table) -> Table:
        """Gives the demonstrations the columns that `table` has. Every choice is allowed, and the memory is empty."""
        rows = len(demonstrations["done"])
        blank = {name: np.full((rows, *each.shape[1:]), name == "allowed", each.dtype) for name, each in table.items()}
        filled = blank | demonstrations
        for part in Rows.chunks(filled, step_rows(filled), self._kit.device):
            filled["rewards"][part.index] = self._kit.rewards(part).cpu().numpy()
        return filled


class MeanValue(nn.Module):
    """The mean of the twin critics for export, at the most likely continuous actions and the choices' probabilities."""

    def __init__(self, saved: SavedCritic) -> None:
        super().__init__()
        self.encoder = saved.actor.body.encoder
        self._recurrent = bool(saved.actor.memory_size)
        stream = saved.streams.index("extrinsic")
        critic = weights_under(saved.weights, "critic")
        for name in ("weights.2", "biases.2"):
            critic[name] = critic[name].unflatten(2, (-1, len(saved.streams), BINS))[:, :, :, stream].flatten(2)
        self._twins = [
            [(critic[f"weights.{layer}"][twin].T, critic[f"biases.{layer}"][twin, 0]) for layer in range(3)]
            for twin in range(2)
        ]
        unit = saved.weights["return_scale.largest"][stream] / LARGEST_RETURN / saved.strength
        self._returns = (bin_centres() * unit)[None]

    def forward(
        self, obs: Sequence[Tensor], encoding: Tensor, distribution: Distribution, memory: Tensor | None
    ) -> tuple[Tensor, None]:
        gaussian, branches = distribution
        action = [gaussian.to_action(gaussian.mean)] if gaussian else []
        inputs = join([self.encoder(obs)[0], *[encoding] * self._recurrent, *action])
        values = []
        for twin in self._twins:
            x = inputs
            for layer, (weight, bias) in enumerate(twin):
                x = functional.linear(layer_norm(x).relu() if layer else x, weight, bias)
            logits = x[:, :BINS]
            if branches:
                chances = join([each.softmax(1) for each in branches.logits])
                of_choices = x[:, BINS:].reshape(-1, chances.shape[1], BINS)
                logits = logits + (of_choices * chances.reshape(-1, chances.shape[1], 1)).sum(1)
            values.append(functional.linear(logits.softmax(1), self._returns))
        return (values[0] + values[1]) * 0.5, None
