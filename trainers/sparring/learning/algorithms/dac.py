"""DAC, a distributional actor-critic: off-policy learning that needs few steps and no tuning.

It is SAC with the changes that SimbaV2 (Lee et al., 2025) and its like found to matter:

- The twin critics have layer norm, and give a histogram over returns that is trained by cross-entropy.
- Rewards are divided by the largest return so far, so that their units do not matter.
- Targets take n real rewards. They have no entropy bonus, so a value is a plain return and fits the histogram.
- The critics read the actor's own encoder and memory, and only they train those.

Each discrete choice adds logits of its own to the critic's. The actor is fitted to the softmax of the choices' values
plus most of its own log-probabilities, as in mirror descent (Vieillard et al., 2020). So a small advantage that lasts
adds up, while one that is only the critic's noise does not.

With `critic: scalar` the critic gives the values themselves, and only continuous actions need a twin.

With `group_critic`, a group's outputs are the sum of its members', as in value decomposition (Sunehag et al., 2018).
So any number fits, and the last step of one that leaves is bootstrapped from those who play on. Each member's policy
is improved with the others' actions held as they were. `regularisation.py` has what self-play adds, and
`dac_batches.py` builds the minibatches.
"""

import copy
import math
from collections.abc import Callable, Iterator
from typing import Any, cast

import numpy as np
import torch
from torch import Tensor, nn

from sparring.base.experience import Table
from sparring.base.rows import Minibatch, Rows
from sparring.base.state import EXPLORATION, Weights
from sparring.learning.algorithms import dac_batches, maths, regularisation, stored_dac
from sparring.learning.algorithms.action_values import LARGEST_RETURN, Histograms, Scalars, one_hot, weighted
from sparring.learning.algorithms.exploration import Exploration
from sparring.learning.algorithms.interface import Kit
from sparring.learning.algorithms.off_policy import dac_schedule
from sparring.learning.algorithms.replay import ReplayBuffer, row_bytes
from sparring.learning.algorithms.return_scale import RecentReturnScale, ReturnScale
from sparring.learning.algorithms.weight_average import WeightAverage
from sparring.networks.actions import Distribution
from sparring.networks.adam import Adam, soft_update
from sparring.networks.critics import TwinCritic
from sparring.networks.layers import join
from sparring.onnx.gradients.step import GradientStep
from sparring.settings.behavior import DACSettings
from sparring_envs.system import memory_bytes

TARGET_DEVIATION = 0.15
"""The temperature of continuous actions is steered so that they keep the entropy of this deviation."""
POLICY_KEPT, LOWEST_LOG_PROB = 0.9, -4
"""The share of its log-probabilities that a discrete policy keeps. The floor lets a rejected choice come back."""
_RETRY_SHARE, _RETRY_STEPS = 0.2, 400
"""After the rules change, this share of the choices is random, and falls to 0 in so many gradient steps."""
_STEPS_PER_CLONING = 32
"""Behavioral cloning goes by gradient steps, since the updates' sizes follow the game's speed."""
_FEWEST_GROUPS = 32
"""A minibatch has `batch_size` agents, in whole groups, unless that would be fewer groups than this."""
_MOST_SAVED_BYTES = 2**30
_MOST_GATHERED, _GATHERED_BYTES = 8, 2**21
"""Small minibatches are gathered several at a time, which takes hardly longer than one."""


class DAC:
    """Trains a policy off-policy from a replay buffer, beside the games."""

    value_for_export = stored_dac.MeanValue
    rearrange = staticmethod(stored_dac.rearrange)

    def __init__(self, kit: Kit) -> None:
        self._kit = kit
        self._hyper = hyper = cast(DACSettings, kit.settings.hyperparameters)
        actor = kit.actor
        network = kit.settings.network_settings
        size, self._branches = actor.spec.action_spec
        streams = len(kit.rewards.names)
        inputs = actor.body.encoder.size + (actor.body.size if actor.body.memory else 0) + size
        self._values = Scalars() if hyper.critic == "scalar" else Histograms(kit.device)
        self._logits_shape = 1 + sum(self._branches), streams, self._values.width
        twins = 1 if hyper.critic == "scalar" and not size else 2
        self.critic = TwinCritic(inputs, [hyper.critic_units] * 2, math.prod(self._logits_shape), twins)
        self.critic.weights[0].detach()[:, actor.trace_features] = 0  # The traces begin with no weight.
        self.target = copy.deepcopy(self.critic).requires_grad_(False)
        self.log_alpha = nn.ParameterList([torch.tensor([math.log(hyper.temperature)])])
        self.scale = RecentReturnScale(streams) if hyper.recent_scale else ReturnScale(streams)
        self.exploration = Exploration(actor.spec, hyper.exploration) if hyper.exploration else None
        trained: dict[str, nn.Module] = {"critic": self.critic, "log_alpha": self.log_alpha}
        self.learned = nn.ModuleDict({**trained, "target": self.target, "return_scale": self.scale}).to(kit.device)
        self.learned["optimizer"] = optimizer = Adam({"actor": actor, **trained})
        self.gradient_step = GradientStep(self.objective, [optimizer], kit.placement)
        self._average = WeightAverage(actor, 0 if kit.settings.behavioral_cloning else hyper.averaged_steps)
        self._choices = [torch.arange(choices, device=kit.device) for choices in self._branches]
        self._target_entropy = size * math.log(TARGET_DEVIATION * math.sqrt(2 * math.pi * math.e))
        self.replay = ReplayBuffer(hyper.buffer_size, network.sequence_length, memory_bytes() // 8, _MOST_SAVED_BYTES)
        self._sequences = 2 * max(hyper.batch_size // network.sequence_length // 2, 1)
        fitting = _GATHERED_BYTES // (self._sequences * row_bytes(actor.spec, actor.memory_size))
        self._gathered = 1 if network.memory else max(min(fitting, _MOST_GATHERED), 1)
        self._demonstrations = kit.load_expert(hyper.demo_path) if hyper.demo_path else None
        self.schedule = dac_schedule(self.replay, hyper, kit.settings.threaded)
        self.updates = 0
        self._is_rewarded = any(each.strength for each in kit.settings.reward_signals.values())
        self._replay_is_stale = False
        self._retries_until = 0
        self._match_length = regularisation.MatchLength()
        self._plays_itself = False
        if kit.settings.plays_all_seats:
            self.begin_self_play()

    @property
    def steps_ahead(self) -> int:
        return self.schedule.steps_ahead

    @property
    def members(self) -> int:
        """Returns the size of the largest group in the replay."""
        has_groups = self._hyper.group_critic and "mates" in self.replay.table
        return 1 + self.replay.table["mates"].shape[1] if has_groups else 1

    @property
    def _samples(self) -> int:
        """Returns the even number of sequences, or of groups, in a minibatch."""
        return max(2 * (self._sequences // self.members // 2), min(_FEWEST_GROUPS, self._sequences))

    def for_acting(self) -> Weights:
        """Returns what the games are to have in place of the actor's saved weights, and beside them."""
        if not self.exploration:
            return self._average.trained
        return self._average.trained | {EXPLORATION: torch.tensor(self.exploration.strength, dtype=torch.float64)}

    def due(self, waiting_rows: int) -> bool:
        return self.schedule.due(waiting_rows)

    def add(self, table: Table) -> None:
        """Stores trajectories in the replay buffer, and counts their steps toward the next gradient steps."""
        if self._replay_is_stale:
            self._replay_is_stale = False
            self.schedule.start_afresh()
            self._retries_until = self.updates + _RETRY_STEPS
            if self.exploration:
                self.exploration.start_afresh()
                self.exploration.has_memory_to_keep = True
        if self.exploration and not self.updates:  # Untrained networks give the traces no weight.
            self.exploration.has_memory_to_keep |= any(each.any() for each in self._trace_weights())
        if self._demonstrations and not self.replay.size:
            self._store(dac_batches.as_trajectories(self._kit, self._demonstrations, like=table), self.replay.add)
        self._store(table, self.schedule.add)

    def forget_experience(self) -> None:
        """Empties the replay before it is next added to, or it would go on teaching the game's old rules."""
        self._replay_is_stale = True

    def begin_self_play(self) -> None:
        """Regularises the policy from now on, since it plays against itself."""
        self._plays_itself = True
        self._average.widen(regularisation.AVERAGED_SHARE)

    def update(self, step: int) -> Iterator[None]:
        """Takes the gradient steps that the replay ratio requires, or a few more if it allows them."""
        kit = self._kit
        if not (count := self.schedule.owed()):
            return
        learning_rate = maths.learning_rate(kit.settings, step)
        # Cloning follows each of these gradient steps whose number is a multiple of its interval.
        cloning_rounds = len(range(-self.updates % _STEPS_PER_CLONING, count, _STEPS_PER_CLONING))
        of_rewards = []
        with self._average.training():
            for taken in range(0, count, self._gathered):
                of_rewards += self._take_steps(min(self._gathered, count - taken), learning_rate)
        kit.stats.add_means([{"Policy/Learning Rate": learning_rate} | self.gradient_step.take_means()])
        kit.stats.add_means(of_rewards)
        kit.stats.add("Policy/Replay Ratio", self.schedule.take_ratio(count))
        if self.exploration:
            kit.stats.add("Policy/Exploration", self.exploration.strength)
        for _ in range(cloning_rounds):
            yield

    def _take_steps(self, count: int, learning_rate: float) -> list[dict[str, Tensor]]:
        """Takes some gradient steps from one sample of the replay. Returns the learned rewards' statistics."""
        kit = self._kit
        target, online = (cast(list[Tensor], list(each.parameters())) for each in (self.target, self.critic))
        favoured = self.exploration.favoured_share if self.exploration else 0
        recency = regularisation.RECENCY if self._plays_itself else 1
        rows = self.replay.sample(count * self._samples, kit.random, kit.device, favoured, recency)
        of_rewards = []
        for part, batch in zip(rows.split(count), self.minibatch(rows).split(count), strict=True):
            self.gradient_step(batch, learning_rate)
            soft_update(target, online, self._hyper.tau)
            self.updates += 1
            self.schedule.spend()
            of_rewards.append(kit.rewards.learn(part))
        if self.exploration and self.exploration.traces_kept < 1:
            for weights in self._trace_weights():
                weights *= self.exploration.traces_kept**count
        self._average.follow(count, self.updates)
        return of_rewards

    def state_dict(self) -> dict[str, Any]:
        state: dict[str, Any] = {
            "updates": self.updates,
            "running_returns": self.scale.running,
            "members": self.members,
        }
        state |= self.schedule.state_dict() | {"match_length": self._match_length.state_dict()}
        if self.exploration:
            state["exploration"] = self.exploration.state_dict()
        return state

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.updates = state["updates"]
        self.scale.running = state["running_returns"]
        self.schedule.load_state_dict(state)
        if "match_length" in state:
            self._match_length.load_state_dict(state["match_length"])
        if self.exploration and "exploration" in state:
            self.exploration.load_state_dict(state["exploration"])

    def minibatch(self, rows: Rows) -> Minibatch:
        """Returns all that a gradient step reads: the sampled rows, their returns, and the current schedules."""
        return dac_batches.gather(
            self._kit,
            rows,
            n_step=self._hyper.n_step,
            largest_returns=self.scale.largest,
            has_recent_scale=self._hyper.recent_scale,
            exploration=self.exploration,
            in_groups=self.members > 1,
            schedules=self._schedules(),
        )

    def objective(self, batch: Minibatch) -> tuple[list[Tensor], dict[str, Tensor]]:
        """Returns the sum of the critics' and the actor's losses, and its parts to report."""
        features, encoding = self._encode(batch, "")
        logits = self._logits(self.critic, features, batch.get("continuous_action"))
        distribution = self._kit.actor.head(encoding, batch.get("allowed"))
        taken = logits[:, :, 0]
        if policy := distribution.discrete:
            taken = self._values.of_choices(logits, join(one_hot(batch["discrete_action"], self._choices)), policy)
        of_mates = None
        if (present := batch.get("present")) is not None:
            own = taken
            taken = maths.group_sums(own, present)
            of_mates = (taken[:, :, None] - own.unflatten(1, present.shape)).flatten(1, 2).detach()
        with torch.no_grad():
            target = self.critic_target(batch, features, encoding)
            value = self._values.value(taken).mean(0)
        critic_loss = batch.mean(self._values.loss(taken, target))
        losses = self._policy_loss(batch, distribution, features.detach(), logits.detach(), of_mates)
        policy_loss = batch.mean(losses if present is None else losses * present.flatten())
        if not self._is_rewarded:  # It would only pull a cloned policy back toward random play.
            policy_loss = 0 * policy_loss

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
        outputs = self._of_policy(self._logits(self.target, features, action), choices)
        if "next_present" in batch:
            outputs = maths.group_sums(outputs, batch["next_present"])
        values = self._values.value(outputs)
        lowest = torch.minimum(*values) if len(values) == 2 else values[0]
        return batch["returns"] + batch["discounts"] * lowest

    def _trace_weights(self) -> list[Tensor]:
        """Returns views of the weights by which the actor and the critic read the traces."""
        actor = self._kit.actor
        if not actor.traces.size or not actor.body.hidden.layers:
            return []
        layers = actor.body.hidden.get_parameter("layers.0.weight"), self.critic.weights[0]
        return [each.detach()[:, actor.trace_features] for each in layers]

    def _schedules(self) -> dict[str, float]:
        """Returns those numbers of the actor's loss that change during a run, by their names in a minibatch."""
        weight = regularisation.entropy_weight(self._match_length.mean) if self._plays_itself else 0
        numbers = {"entropy_weight": LARGEST_RETURN * weight} if weight and self._target_entropy else {}
        if self._branches:
            numbers["kept"] = kept = regularisation.policy_kept(POLICY_KEPT, weight)
            temperature = self._hyper.temperature * (self.exploration.temperature_factor if self.exploration else 1)
            numbers["temperature"] = max(temperature, LARGEST_RETURN * weight / (1 - kept))
            if (left := self._retries_until - self.updates) > 0:
                numbers["retry"] = _RETRY_SHARE * left / _RETRY_STEPS
        return numbers

    def _policy_loss(
        self, batch: Minibatch, distribution: Distribution, features: Tensor, logits: Tensor, of_mates: Tensor | None
    ) -> Tensor:
        """Returns the actor's loss (rows,).

        `logits` are the critic's, for the continuous actions that were taken, and `of_mates` what groupmates add.
        """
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
            if of_mates is not None:
                half = len(x) // 2
                of_mates = torch.cat((of_mates[:1, :half], of_mates[1:, half:]), 1)
            value = self._total_value(self._of_policy(logits, choices) + (0 if of_mates is None else of_mates))
            log_alpha = self.log_alpha[0]
            alpha = log_alpha.detach().exp()
            if "entropy_weight" in batch:
                alpha = alpha + (batch["entropy_weight"].flatten() - alpha).relu()
            losses.append(alpha * log_prob - value)
            steering = log_alpha * (log_prob.detach() + self._target_entropy)
            losses.append(steering.detach() - steering)  # Only its gradient counts.
        if branches and choices is not None:
            log_probs = branches.log_probs()
            masks = batch["allowed"].split(self._branches, 1)
            with torch.no_grad():
                values = self._values_of_branches(logits, choices, of_mates)
            for value, log_p, mask in zip(values, log_probs, masks, strict=True):
                kept = batch["kept"] * log_p.detach().clamp(min=LOWEST_LOG_PROB)
                wanted = (value / batch["temperature"] + kept + (mask - 1) * 1e8).softmax(1)
                if "retry" in batch:  # Or a choice that was rejected under the old rules would never be tried.
                    wanted = wanted + batch["retry"] * (mask / mask.sum(1, keepdim=True).clamp(min=1) - wanted)
                losses.append(-(wanted * log_p).sum(1))
        return sum(losses[1:], losses[0])

    def _values_of_branches(self, logits: Tensor, choices: Tensor, of_mates: Tensor | None) -> list[Tensor]:
        """Returns the values (rows, choices) of each branch's choices, with the other branches at `choices`."""
        shared, *parts = logits.split([1, *self._branches], 2)
        shared = shared if of_mates is None else shared + of_mates[:, :, None]
        chosen = [weighted(*each).unsqueeze(2) for each in zip(parts, one_hot(choices, self._choices), strict=True)]
        others = (sum(chosen[:index] + chosen[index + 1 :], shared) for index in range(len(parts)))
        return [self._total_value(rest + part) for rest, part in zip(others, parts, strict=True)]

    def _encode(self, batch: Minibatch, prefix: str) -> tuple[Tensor, Tensor]:
        """Returns what the critics read of the observations, and what the actor's head reads."""
        actor = self._kit.actor
        with actor.body.precision.context():
            features, goal = actor.body.encoder(actor.prepare(batch.obs(prefix), batch.get(f"{prefix}memory"))[0])
        if actor.body.memory:
            encoding, _ = actor.body.after_encoder(features, goal, batch["memory"], batch.length)
            return join([features.float(), encoding]), encoding.detach()
        goal = None if goal is None else goal.detach()
        return features.float(), actor.body.after_encoder(features.detach(), goal, None, 1)[0]

    def _logits(self, critic: TwinCritic, features: Tensor, action: Tensor | None) -> Tensor:
        """Returns (2, rows, 1 + all choices, streams, bins): the logits that all choices share, then each one's own."""
        return critic(features if action is None else join([features, action])).unflatten(2, self._logits_shape)

    def _of_policy(self, logits: Tensor, drawn: Tensor | None) -> Tensor:
        """Returns the policy's logits (2, rows, streams, bins), given choices (rows, branches) that it has drawn."""
        return logits[:, :, 0] if drawn is None else self._values.of_policy(logits, join(one_hot(drawn, self._choices)))

    def _total_value(self, logits: Tensor) -> Tensor:
        """Reduces (2, ..., streams, bins) to a value (...): the twins' mean, with streams at their true sizes."""
        return (self._values.value(logits).mean(0) * (self.scale.largest / self.scale.largest.sum())).sum(-1)

    def _store(self, table: Table, add: Callable[[Table], None]) -> None:
        """Readies trajectories for the replay, lets the normaliser and the return scale see them, and adds them."""
        kit = self._kit
        dac_batches.fill_last_rows(table, kit.actor)
        kit.actor.update_normalizer(table)
        if self._plays_itself:
            self._match_length.observe(table)
        self.scale.update(table, kit.rewards.discounts(table["done"]))
        rewarded = self.exploration.observe(table) if self.exploration else np.zeros(0, int)
        self.schedule.rewards_are_few = bool(self.exploration and self.exploration.strength)
        add(table)
        self.replay.favour(len(table["last"]) - rewarded)
