"""What PPO and POCA share: the buffer, the schedules, and the signs of an update's health."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import cast

import numpy as np
import torch
from torch import Tensor, nn

from sparring.base.experience import Table, join_tables, sequence_starts, step_rows
from sparring.base.rows import DeviceTable, Minibatch, Rows
from sparring.base.state import Stateful
from sparring.learning.algorithms import maths
from sparring.learning.algorithms.interface import Kit
from sparring.learning.algorithms.return_scale import ReturnScale
from sparring.learning.algorithms.unroll import CriticUnroll
from sparring.networks.adam import Adam
from sparring.networks.devices import fits_on_gpu
from sparring.onnx.gradients.step import GradientStep
from sparring.settings.algorithms import OnPolicySettings

POLICY_COLUMNS = ("continuous_sample", "discrete_action", "log_prob", "advantage")
"""The columns that the clipped objective reads."""


class OnPolicy(Stateful, ABC):
    """Trains the actor and a critic with one optimizer, whenever the buffer is full."""

    saved = {"buffer": "buffer", "sweep": "_unroll"}

    def __init__(self, kit: Kit, critic: nn.Module, critic_memory_size: int) -> None:
        self._kit = kit
        optimizer = Adam({"actor": kit.actor, "critic": critic})
        self._hyper = cast(OnPolicySettings, kit.settings.hyperparameters)
        self.buffer = OnPolicyBuffer(kit, self._hyper)
        self.learned = nn.ModuleDict({"critic": critic, "optimizer": optimizer, **self.buffer.learned})
        self._unroll = CriticUnroll(critic_memory_size, kit.device)
        self.gradient_step = GradientStep(self.objective, [optimizer], kit.placement)

    def due(self, waiting_rows: int) -> bool:
        return self.buffer.full(waiting_rows)

    def update(self, step: int) -> Iterator[None]:
        """Runs every epoch of one update, with the schedules as they are at `step`."""
        kit = self._kit
        learning_rate = maths.learning_rate(kit.settings, step) * float(self.buffer.rate_factor)
        beta = maths.scheduled(self._hyper.beta_schedule, self._hyper.beta, 1e-5, step, kit.settings.max_steps)
        epsilon = maths.scheduled(self._hyper.epsilon_schedule, self._hyper.epsilon, 0.1, step, kit.settings.max_steps)
        rates = {"beta": torch.tensor(beta, device=kit.device), "epsilon": torch.tensor(epsilon, device=kit.device)}
        of_rewards = []
        for rows in self.buffer.minibatches(epsilon):
            minibatch = self.minibatch(rows)
            minibatch |= rates
            self.gradient_step(minibatch, learning_rate)
            of_rewards.append(kit.rewards.learn(rows))
        schedules = {"Policy/Learning Rate": learning_rate, "Policy/Beta": beta, "Policy/Epsilon": epsilon}
        kit.stats.add_means([schedules | self.gradient_step.take_means()])
        kit.stats.add_means(of_rewards)
        yield

    @abstractmethod
    def minibatch(self, rows: Rows) -> Minibatch: ...

    @abstractmethod
    def objective(self, batch: Minibatch) -> tuple[list[Tensor], dict[str, Tensor]]: ...


class OnPolicyBuffer(Stateful):
    """Holds the rollouts of PPO and POCA until the next update.

    It fills past `buffer_size`, is learned from whole, and is then emptied. Padding counts toward its size.
    """

    saved = ("_tables",)

    def __init__(self, kit: Kit, hyperparameters: OnPolicySettings) -> None:
        self._kit = kit
        self._hyper = hyperparameters
        self._length = kit.settings.network_settings.sequence_length
        self._tables: list[Table] = []
        self._sizes: list[int] = []
        self._scale = ReturnScale(len(kit.rewards.names)).to(kit.device) if hyperparameters.normalize_rewards else None
        self.rate_factor = torch.ones(())
        self.learned = nn.ModuleDict({"return_scale": self._scale} if self._scale else {})
        """The state of those options that are on."""
        if hyperparameters.target_kl:
            self.learned["learning_rate"] = nn.Module()
            self.learned["learning_rate"].register_buffer("factor", self.rate_factor)

    def returns(self, table: Table, values: np.ndarray) -> np.ndarray:
        """Returns the lambda-returns (rows, streams) of new trajectories, in the critic's units."""
        discounts = self._kit.rewards.discounts(table["done"])
        rewards = table["rewards"]
        if self._scale:
            self._scale.update(table, discounts)
            rewards = (rewards / self.unit).clip(-2, 2)  # Only an outlier is beyond that.
        return maths.lambda_returns(rewards, discounts, values, table["remaining"], self._hyper.lambd)

    @property
    def unit(self) -> float:
        """Returns the reward that is 1 to the critic. All streams share it, so that their strengths hold."""
        return float(self._scale.largest.sum()) if self._scale else 1.0

    def full(self, waiting_rows: int) -> bool:
        """Returns whether the buffer would exceed `buffer_size` once the pending rows were added."""
        self._sizes += [len(sequence_starts(each, self._length)) for each in self._tables[len(self._sizes) :]]
        return sum(self._sizes) * self._length + waiting_rows > self._hyper.buffer_size

    def add(self, table: Table) -> None:
        """Adds trajectories, which need the columns `returns` (rows, streams) and `advantage` (rows, 1)."""
        self._tables.append(table)

    def minibatches(self, epsilon: float) -> Iterator[Rows]:
        """Empties the buffer and yields every epoch's minibatches, with the advantages standardised over all of it.

        The normaliser moves only afterwards, so that probability ratios start at 1.
        """
        kit = self._kit
        length = self._length
        normalizer = self._kit.actor.normalizer
        table = join_tables(self._tables)
        self._tables = []
        self._sizes = []
        steps = step_rows(table)
        explained = maths.explained_variance(table["advantage"][steps], table["returns"][steps].mean(axis=1))
        kit.stats.add("Policy/Explained Variance", explained)
        table["advantage"] = maths.standardized(table["advantage"], steps)
        starts = sequence_starts(table, length)
        size = max(self._hyper.batch_size // length, 1)
        if first_update := normalizer.untouched:
            # Otherwise this update would be spent on raw observations.
            normalizer.update(table)
            for part in np.array_split(starts, max(len(starts) // size, 1)):
                rows = Rows.sequences(table, part, length, kit.device)
                table["log_prob"][rows.unpadded.index] = self._log_probs(rows)
        if fits_on_gpu(sum(column.nbytes for column in table.values()), kit.device):
            table = DeviceTable(table, kit.device)
        for _ in range(self._hyper.num_epoch):
            shuffled = kit.random.numpy.permutation(starts)
            for first in range(0, len(shuffled) - size + 1, size):
                yield Rows.sequences(table, shuffled[first : first + size], length, kit.device)
        # One minibatch from all over the buffer is enough to tell how far the update went.
        rows = Rows.sequences(table, starts[:: max(len(starts) // size, 1)][:size], length, kit.device)
        kl, clipped = maths.approximate_kl(self._log_probs(rows), table["log_prob"][rows.unpadded.index], epsilon)
        kit.stats.add_means([{"Policy/Approximate KL": kl, "Policy/Clipped Share": clipped}])
        if self._hyper.target_kl:
            self.rate_factor.fill_(maths.steered(float(self.rate_factor), kl, self._hyper.target_kl))
        if not first_update:
            normalizer.update(table)

    @torch.no_grad()
    def _log_probs(self, rows: Rows) -> np.ndarray:
        """Returns the current policy's log-probabilities of the actions that were taken. Padding is left out."""
        actor = self._kit.actor
        distribution, _ = actor(actor.normalizer(rows.obs), rows.get("allowed"), rows.memory(), rows.length)
        log_prob = distribution.log_prob(rows.get("continuous_sample"), rows.get("discrete_action"))
        return rows.without_padding(log_prob).cpu().numpy()
