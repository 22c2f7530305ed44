"""DAC, a dueling actor-critic: off-policy learning that needs few steps and no tuning.

The critic gives the policy's value, and an advantage for each discrete choice (Wang et al., 2016). It is fitted by
squared error to n real rewards and its own later value, so it learns the mean return however that is spread. Rewards
are divided by the largest return so far, so that their units do not matter. The critic reads the actor's own encoder
and memory, and only the critic trains those.

Continuous actions climb the critic, as in SAC, and a twin critic keeps them from exploiting its errors. A discrete
policy is fitted to the softmax of the advantages plus most of its own log-probabilities, as in mirror descent
(Vieillard et al., 2020). So a small advantage that lasts adds up, while one that is only noise does not.

A group's value is the sum of its members' (Sunehag et al., 2018), and a lone agent is a group of one. So any number
fits, and the last step of one that leaves is bootstrapped from those who play on.
"""

import copy
import math
from collections.abc import Iterator
from functools import partial
from typing import Any, cast

import numpy as np
import torch
from torch import Tensor, nn

from sparring.base.experience import Table
from sparring.base.rows import Minibatch, Rows
from sparring.base.state import EXPLORATION, Stateful, Weights
from sparring.learning.algorithms import maths
from sparring.learning.algorithms.interface import Kit
from sparring.learning.algorithms.replay import ReplayBuffer
from sparring.learning.dac import batches, self_play, stored_critic
from sparring.learning.dac.exploration import Evidence, Schedule, schedule
from sparring.learning.dac.going_on import GoingOn
from sparring.learning.dac.novelty import Novelty
from sparring.learning.dac.pace import Pace
from sparring.learning.dac.randomness import temperatures
from sparring.learning.dac.reward_scale import LARGEST_RETURN, RewardScale
from sparring.learning.dac.weight_average import WeightAverage
from sparring.networks.actions import Branches, Gaussian
from sparring.networks.adam import Adam, soft_update
from sparring.networks.critics import TwinCritic
from sparring.networks.layers import join
from sparring.onnx.gradients.step import GradientStep
from sparring.settings.algorithms import DACSettings
from sparring_envs.system import memory_bytes

TARGET_DEVIATION = 0.15
"""The temperature of continuous actions falls until they have the entropy of this deviation. It never rises above
`temperature` for that, so they are more precise where that pays."""
_FULL_RATE_NOISE, _LEAST_RATE = 0.15, 0.04
"""Below this variance the advantages learn more slowly, down to that share of the rate. Where the critic is so
exact they are far smaller than values, and would be lost in Adam's own jitter."""
LOWEST_LOG_PROB = -4
"""A discrete policy keeps no lower log-probability, so that a rejected choice can come back."""
_NOISE_SPAN = 100
"""The gradient steps over which the variance of the critic's errors is averaged."""
_STEPS_PER_CLONING = 32
"""Behavioral cloning goes by gradient steps, since the updates' sizes follow the game's speed."""
_FEWEST_GROUPS = 32
"""A minibatch has `batch_size` agents, in whole groups, unless that would be fewer groups than this."""
_MOST_GATHERED, _GATHERED_BYTES = 8, 2**21
"""Small minibatches are gathered several at a time, which takes hardly longer than one."""
_MOST_SAVED_BYTES = 2**30


class DAC(Stateful):
    """Trains a policy off-policy from a replay buffer, beside the games."""

    saved = (
        *("updates", "members", "pace", "evidence", "_average", "_match_length", "_noise"),
        *("_replay_is_stale", "_going_on"),
    )
    value_for_export = stored_critic.MeanValue
    rearrange = staticmethod(stored_critic.rearrange)

    def __init__(self, kit: Kit) -> None:
        self._kit = kit
        self._hyper = hyper = cast(DACSettings, kit.settings.hyperparameters)
        actor = kit.actor
        length = kit.settings.network_settings.sequence_length
        size, self._branches = actor.spec.action_spec
        streams = len(kit.rewards.names)
        inputs = actor.body.encoder.size + (actor.body.size if actor.body.memory else 0) + size
        outputs = (1 + sum(self._branches)) * streams
        self.critic = TwinCritic(inputs, [hyper.critic_units] * 2, outputs, count=2 if size else 1)
        self.critic.weights[0].detach()[:, actor.telltale_features] = 0
        self.target = copy.deepcopy(self.critic).requires_grad_(False)
        self.log_alpha = nn.ParameterList([torch.tensor([math.log(hyper.temperature)])])
        self.scale = RewardScale(streams)
        trained: dict[str, nn.Module] = {"critic": self.critic, "log_alpha": self.log_alpha}
        self.learned = nn.ModuleDict({**trained, "target": self.target, "return_scale": self.scale}).to(kit.device)
        self.learned["optimizer"] = optimizer = Adam({"actor": actor, **trained})
        self.gradient_step = GradientStep(self.objective, [optimizer], kit.placement)
        self._average = WeightAverage(actor, is_wanted=not kit.settings.behavioral_cloning)
        self.evidence = Evidence()
        self._reads_pixels = actor.shrunk_spec != actor.spec
        self._novelty = self._new_novelty()
        self._choices = [torch.arange(choices, device=kit.device) for choices in self._branches]
        self._target_entropy = size * math.log(TARGET_DEVIATION * math.sqrt(2 * math.pi * math.e))
        limits = memory_bytes() // 8, _MOST_SAVED_BYTES
        self.replay = ReplayBuffer(hyper.buffer_size, length, *limits, partial(batches.as_kept, kit))
        self._sequences = 2 * max(hyper.batch_size // length // 2, 1)
        self._demonstrations = kit.load_expert(hyper.demo_path) if hyper.demo_path else None
        self.pace = Pace(self.replay, hyper, kit.settings.threaded)
        self._going_on = GoingOn()
        self.updates = 0
        self._noise = 0.0
        """The recent variance of the critic's errors."""
        self.members = 1
        """The size of the largest group so far."""
        self._is_rewarded = any(each.strength for each in kit.settings.reward_signals.values())
        self._replay_is_stale = self._plays_itself = False
        self._match_length = self_play.MatchLength()
        if kit.settings.plays_all_seats:
            self.begin_self_play()

    @property
    def steps_ahead(self) -> int:
        return self.pace.steps_ahead

    @property
    def schedule(self) -> Schedule:
        telltale = self._kit.actor.telltale_features
        traces, evidence = telltale.stop - telltale.start, self.evidence
        now = schedule(evidence.finds, evidence.steps, traces, self._hyper.exploration, self._reads_pixels)
        # What it has learned of costs and of memory must not be undone while it looks for new rewards.
        return now._replace(cost_weight=1, trace_decay=0) if self._going_on.has_learned_before else now

    @property
    def largest_return(self) -> float:
        return float(self.scale.largest.sum())

    def for_acting(self) -> Weights:
        """Returns what the games are to have in place of the actor's saved weights, and beside them."""
        return self._average.trained | {EXPLORATION: torch.tensor(self.schedule.strength, dtype=torch.float64)}

    def due(self, waiting_rows: int) -> bool:
        return self.pace.due(waiting_rows)

    def add(self, table: Table) -> None:
        """Stores trajectories in the replay buffer, and counts their steps toward the next gradient steps."""
        if self._replay_is_stale:
            self._replay_is_stale = False
            self._going_on.under_new_rules(self.updates)
            self.pace.start_afresh()
            self._start_afresh()
        if self._demonstrations and not self.replay.size:
            self.replay.add(self._observe(batches.as_trajectories(self._kit, self._demonstrations, like=table)))
        self.pace.add(self._observe(table), is_exploring=bool(self.schedule.strength))

    def forget_experience(self) -> None:
        """Empties the replay before it is next added to, or it would go on teaching the game's old rules."""
        self._replay_is_stale = True

    def go_on_from(self, state: dict[str, Any] | None) -> None:
        """Takes up another run's weights, with its `state` if it was DAC's.

        It goes on with that run's evidence, and first gathers as many steps as a resume without a replay would. A run's
        usual start would make a good policy random again, and then teach it from a few hundred steps.
        """
        if state:
            self.updates, self._noise = state["updates"], state["noise"]
            self.evidence.load_state_dict(state["evidence"])
            self.pace.await_refill(state["pace"]["peak_size"])
        self.evidence.take_as_skilled()
        self._going_on.from_another_run(self.updates)
        self._start_afresh()

    def state_dict(self) -> dict[str, Any]:
        novelty = self._novelty.state_dict() if self.schedule.strength else None
        return super().state_dict() | {"running_returns": self.scale.running, "novelty": novelty}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        super().load_state_dict(state)
        self.scale.running = state["running_returns"]
        if state["novelty"]:
            self._novelty.load_state_dict(state["novelty"])

    def begin_self_play(self) -> None:
        """Regularises the policy from now on, since it plays against itself."""
        self._plays_itself = True
        self._average.widen()

    def update(self, step: int) -> Iterator[None]:
        """Takes the gradient steps that the replay ratio requires, or a few more if it allows them."""
        kit = self._kit
        if not (count := self.pace.owed()):
            return
        learning_rate = maths.learning_rate(kit.settings, step) * max(self.pace.fullness**2, self.schedule.strength)
        # Cloning follows each of these gradient steps whose number is a multiple of its interval.
        cloning_rounds = len(range(-self.updates % _STEPS_PER_CLONING, count, _STEPS_PER_CLONING))
        fitting = _GATHERED_BYTES // (self._sequences * self.replay.row_bytes)
        gathered = 1 if kit.actor.body.memory else max(min(fitting, _MOST_GATHERED), 1)
        of_rewards = []
        with self._average.training():
            for taken in range(0, count, gathered):
                of_rewards += self._take_steps(min(gathered, count - taken), learning_rate)
        means = self.gradient_step.take_means()
        if (noise := means.pop("error_variance")) < math.inf:
            self._noise += (max(noise, 0) - self._noise) * min(count / _NOISE_SPAN, 1)
        kit.stats.add_means([{"Policy/Learning Rate": learning_rate} | means])
        kit.stats.add_means(of_rewards)
        kit.stats.add("Policy/Replay Ratio", self.pace.recent_ratio)
        kit.stats.add("Policy/Exploration", self.schedule.strength)
        for _ in range(cloning_rounds):
            yield

    def minibatch(self, rows: Rows) -> Minibatch:
        """Returns all that a gradient step reads: the sampled rows, their returns, and the scheduled numbers."""
        now = self.schedule
        return batches.gather(self._kit, rows, self.replay, self.scale, now, self._policy_numbers(now))

    def objective(self, batch: Minibatch) -> tuple[list[Tensor], dict[str, Tensor]]:
        """Returns the sum of the critic's and the actor's losses, and its parts to report."""
        features, encoding = self._encode(batch, "")
        outputs = self._outputs(self.critic, features, batch.get("continuous_action"))
        gaussian, branches = self._kit.actor.head(encoding, batch.get("allowed"))
        own = outputs[:, :, 0]
        if branches:
            advantage = self._advantage_taken(outputs[:, :, 1:], batch["discrete_action"], branches)
            # This adds 0, but leaves an error that all rows share to the value. It would make some choice look better.
            shared = advantage.mean(1, keepdim=True)
            own = own + advantage + (shared.detach() - shared)
        values = maths.group_sums(own, batch["present"])
        with torch.no_grad():
            target = self.critic_target(batch, features, encoding)
        critic_loss = batch.mean((values - target).square().sum(0))

        losses = []
        if gaussian:
            loss, outputs = self._continuous_loss(batch, gaussian, features.detach())
            losses.append(loss)
        if branches:
            losses += self._discrete_losses(batch, branches, self._total(outputs.detach())[:, 1:])
        policy_loss = batch.mean(sum(losses[1:], losses[0]) * (batch["present"].flatten() * batch["learns"].flatten()))

        value = values.detach().mean(0)
        metrics = {"Losses/Policy Loss": policy_loss, "Losses/Value Loss": critic_loss}
        error = (value - target).sum(1)
        metrics["error_variance"] = batch.mean(error.square()) - batch.mean(error).square()
        metrics["Policy/Explained Variance"] = maths.explained_share(batch, value.sum(1), target.sum(1))
        for name, each in zip(self._kit.rewards.names, (value * self.scale.largest).unbind(1), strict=True):
            metrics[f"Policy/{name.capitalize()} Value Estimate"] = batch.mean(each) / LARGEST_RETURN
        if gaussian:
            metrics["Policy/Continuous Entropy Coeff"] = self.log_alpha[0].exp().sum()
        return [critic_loss + policy_loss], metrics

    def critic_target(self, batch: Minibatch, features: Tensor, encoding: Tensor) -> Tensor:
        """Returns each group's n-step return (groups, streams), bootstrapped from the lower target network."""
        if "next_row" in batch:
            features, encoding = (x.gather(0, batch["next_row"].expand(x.shape)) for x in (features, encoding))
        else:
            features, encoding = self._encode(batch, "next_")
        gaussian = self._kit.actor.head(encoding, None).continuous
        action = gaussian.to_action(gaussian.sample(batch["noise"])) if gaussian else None
        values = maths.group_sums(self._outputs(self.target, features, action)[:, :, 0], batch["next_present"])
        return batch["returns"] + batch["discounts"] * torch.minimum(values[0], values[-1])

    def _policy_numbers(self, now: Schedule) -> dict[str, float]:
        """Returns those numbers of the actor's loss that change during a run, by their names in a minibatch."""
        weight = self_play.entropy_weight(self._match_length.mean) if self._plays_itself else 0
        standard_error = math.sqrt(self._noise / max(self.evidence.steps, 1))
        return temperatures(self._hyper.temperature, now, standard_error, weight) | {
            "retry": self._going_on.retry_share(self.updates, now.strength),
            # Without any reward, it would only pull a cloned policy back toward random play.
            "learns": float(self._is_rewarded and self._going_on.has_settled(self.updates)),
        }

    def _start_afresh(self) -> None:
        self.evidence.start_afresh()
        self.scale.start_afresh()
        self._novelty = self._new_novelty()

    def _new_novelty(self) -> Novelty:
        return Novelty(self._kit.actor.shrunk_spec, self._kit.actor.normalizer.pooled_lists)

    def _advantage_taken(self, advantages: Tensor, taken: Tensor, policy: Branches) -> Tensor:
        """Sums `advantages` (twins, rows, choices, streams) over the choices `taken`, less the policy's mean."""
        chosen = join([(taken[:, index, None] == numbers).float() for index, numbers in enumerate(self._choices)])
        chances = join([each.detach().softmax(1) for each in policy.logits])
        return (advantages * (chosen - chances)[:, :, None]).sum(2)

    def _continuous_loss(self, batch: Minibatch, policy: Gaussian, features: Tensor) -> tuple[Tensor, Tensor]:
        """Returns SAC's loss (rows,), and the critic's outputs for the actions that it drew."""
        sample = policy.sample(batch["noise"])
        log_prob = policy.log_prob(sample).sum(1)
        x = join([features, policy.to_action(sample)])
        # Each twin values half of the rows, which costs half as much as the mean of both.
        halves = self.critic(x.unflatten(0, (2, -1)), frozen=True)
        outputs = halves.flatten(0, 1).unflatten(1, (1 + sum(self._branches), -1))[None]
        log_alpha = self.log_alpha[0]
        alpha = torch.maximum(log_alpha.detach().exp(), batch["least_alpha"].flatten())
        steering = log_alpha * (log_prob.detach() + self._target_entropy)
        only_its_gradient = steering.detach() - steering
        return alpha * log_prob - self._total(outputs)[:, 0] + only_its_gradient, outputs

    def _discrete_losses(self, batch: Minibatch, policy: Branches, advantages: Tensor) -> list[Tensor]:
        """Returns each branch's cross-entropy (rows,) with the policy that `advantages` (rows, choices) call for."""
        losses = []
        masks = policy.by_branch(batch["allowed"])
        for advantage, log_p, mask in zip(policy.by_branch(advantages), policy.log_probs(), masks, strict=True):
            kept = batch["kept"] * log_p.detach().clamp(min=LOWEST_LOG_PROB)
            wanted = (advantage / batch["temperature"] + kept + (mask - 1) * 1e8).softmax(1)
            # Or a choice that was rejected under the old rules would never be tried.
            wanted = wanted + batch["retry"] * (mask / mask.sum(1, keepdim=True).clamp(min=1) - wanted)
            losses.append(-(wanted * log_p).sum(1))
        return losses

    def _encode(self, batch: Minibatch, prefix: str) -> tuple[Tensor, Tensor]:
        """Returns what the critic reads of the observations, and what the actor's head reads."""
        actor = self._kit.actor
        with actor.body.precision.context():
            features, goal = actor.body.encoder(actor.normalizer(batch.obs(prefix), batch.get("dials")))
        if actor.body.memory:
            encoding, _ = actor.body.after_encoder(features, goal, batch["memory"], batch.length)
            return join([features.float(), encoding]), encoding.detach()
        goal = None if goal is None else goal.detach()
        return features.float(), actor.body.after_encoder(features.detach(), goal, None, 1)[0]

    def _outputs(self, critic: TwinCritic, features: Tensor, action: Tensor | None) -> Tensor:
        """Returns (twins, rows, 1 + choices, streams): the value, and then each choice's advantage."""
        inputs = features if action is None else join([features, action])
        return critic(inputs).unflatten(2, (1 + sum(self._branches), -1))

    def _total(self, outputs: Tensor) -> Tensor:
        """Reduces (twins, ..., streams) to (...): the twins' mean, with the streams at their true sizes."""
        return (outputs.mean(0) * (self.scale.largest / self.scale.largest.sum())).sum(-1)

    def _take_steps(self, count: int, learning_rate: float) -> list[dict[str, Tensor]]:
        """Takes some gradient steps from one sample of the replay. Returns the learned rewards' statistics."""
        kit = self._kit
        target, online = (cast(list[Tensor], list(each.parameters())) for each in (self.target, self.critic))
        groups = max(2 * (self._sequences // self.members // 2), min(_FEWEST_GROUPS, self._sequences))
        recency = self_play.RECENCY if self._plays_itself else 1
        rows = self.replay.sample(count * groups, kit.random, kit.device, recency)
        last_layer = self.critic.weights[-1], self.critic.biases[-1]
        rate = min(max(self._noise / _FULL_RATE_NOISE, _LEAST_RATE), 1)
        advantages = [each.detach()[:, :, len(kit.rewards.names) :] for each in last_layer if self._branches]
        of_rewards = []
        for part, batch in zip(rows.split(count), self.minibatch(rows).split(count), strict=True):
            before = [each.clone() for each in advantages]
            self.gradient_step(batch, learning_rate)
            if advantages:
                soft_update(advantages, before, 1 - rate)
            soft_update(target, online, self._hyper.tau)
            self.updates += 1
            self.pace.spend()
            of_rewards.append(kit.rewards.learn(part))
        self.log_alpha[0].detach().clamp_(max=math.log(self._hyper.temperature))
        if (decay := self.schedule.trace_decay) and kit.actor.body.hidden.layers:
            for weights in (kit.actor.body.hidden.get_parameter("layers.0.weight"), self.critic.weights[0]):
                weights.detach()[:, kit.actor.telltale_features] *= (1 - decay) ** count
        self._average.follow(count, self.updates)
        return of_rewards

    def _weighed(self, table: Table) -> Table:
        """Returns the columns of the game's reward as the user has weighed it, if at all."""
        if not ((weighing := self._kit.rewards.weighing) and weighing.is_written):
            return {}
        reward = weighing.reward(table["parts"], table["dials"])
        return {"reward": reward, "group_reward": 0 * reward}

    def _observe(self, table: Table) -> Table:
        """Shows new trajectories to all that follows the game, and returns them ready for the replay."""
        kit = self._kit
        batches.fill_last_rows(table, kit.actor)
        shrunk = kit.actor.normalizer.shrink.table(table)
        kit.actor.update_normalizer(shrunk)
        self.members = max(self.members, 1 + table["mates"].shape[1] if "mates" in table else 1)
        if self._plays_itself:
            self._match_length.observe(table)
        self.scale.update(table, kit.rewards.discounts(table["done"]))
        self.evidence.observe(table | self._weighed(table))
        table["novelty"] = self._novelty(shrunk) if self.schedule.strength else np.zeros_like(table["reward"])
        return batches.as_kept(kit, table if kit.rewards.learned else table | shrunk)
