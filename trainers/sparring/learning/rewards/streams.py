"""A behavior's reward signals, side by side. Each is a stream with its own discount and value head."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from sparring.base.experience import Table, step_rows, with_rows
from sparring.base.rows import Rows, to_tensor
from sparring.base.state import Random, Stateful
from sparring.learning.rewards.curiosity import Curiosity
from sparring.learning.rewards.gail import GAIL
from sparring.learning.rewards.limits import Limits
from sparring.learning.rewards.rnd import RND
from sparring.networks.adam import Adam
from sparring.networks.weighing import weighing_of
from sparring.settings.behavior import BehaviorSettings, GAILSettings, LearnedRewardSettings
from sparring.stats.window import Metrics
from sparring_envs import BehaviorSpec

LearnedReward = Curiosity | GAIL | RND
"""Gives the reward (rows,), before `strength`. Its `observe` sees each new trajectory once, and its `loss` gives the
loss for one gradient step on unpadded rows, with the statistics to show."""
_NEVER_END = ("curiosity", "rnd")
"""If these stopped at an episode's end, an agent would avoid finishing, so as to stay curious."""


class RewardStreams(Stateful):
    """Computes all of a behavior's reward signals, and trains those that are learned."""

    saved = ("_episode_totals",)

    def __init__(
        self,
        spec: BehaviorSpec,
        settings: BehaviorSettings,
        load_expert: Callable[[str], Table],
        stats: Metrics,
        random: Random,
        device: torch.device,
    ) -> None:
        # Sorted, so that the order in the YAML does not matter to a checkpoint.
        self.names = sorted(settings.reward_signals)
        signals = [settings.reward_signals[name] for name in self.names]
        self._gammas = np.array([signal.gamma for signal in signals], np.float32)
        self._ends = np.array([name not in _NEVER_END for name in self.names])
        self._strengths = torch.tensor([signal.strength for signal in signals], device=device)
        self.weighing = weighing_of(spec, settings.rewards)
        self.limits = Limits(self.weighing) if self.weighing and self.weighing.limits else None
        self._stats = stats
        self._device = device
        self._episode_totals = np.zeros((0, len(signals)))
        self.learned = nn.ModuleDict()
        self._networks: dict[str, LearnedReward] = {}
        self._optimizers: dict[str, tuple[Adam, float]] = {}
        for name, signal in zip(self.names, signals, strict=True):
            if isinstance(signal, GAILSettings):
                network: LearnedReward = GAIL(spec, signal, load_expert(signal.demo_path), random)
            elif isinstance(signal, LearnedRewardSettings):
                network = RND(spec, signal) if name == "rnd" else Curiosity(spec, signal)
            else:
                continue
            self._networks[name] = network.to(device)
            self._optimizers[name] = Adam({name: network}), signal.learning_rate
            self.learned.update({name: network, f"{name}_optimizer": self._optimizers[name][0]})

    @torch.no_grad()
    def __call__(self, rows: Rows, dials: np.ndarray | None = None) -> Tensor:
        """Returns the rewards (rows, streams), scaled by each signal's strength. Other `dials` reweigh the game's."""
        streams = [
            self._networks[name](rows) if name in self._networks else self._extrinsic(rows, dials)
            for name in self.names
        ]
        return torch.stack(streams, 1) * self._strengths

    def state_dict(self) -> dict[str, Any]:
        return super().state_dict() | ({"limits": self.limits.state_dict()} if self.limits else {})

    def load_state_dict(self, state: dict[str, Any]) -> None:
        super().load_state_dict(state)
        if self.limits and "limits" in state:
            self.limits.load_state_dict(state["limits"])

    def discounts(self, done: np.ndarray) -> np.ndarray:
        """Returns the discounts (rows, streams) with which the next row's value is bootstrapped, from `done` (rows,).

        A termination gives 0, except for curiosity and RND. A truncation keeps gamma.
        """
        return self._gammas * ~(done[:, None] & self._ends)

    def score(self, table: Table) -> np.ndarray:
        """Returns the rewards (rows, streams) of new trajectories. Each must be scored exactly once."""
        for network in self._networks.values():
            network.observe(table)
        rewards = np.zeros((len(table["done"]), len(self.names)), np.float32)
        for rows in Rows.chunks(table, step_rows(table), self._device):
            rewards[rows.index] = self(rows).cpu().numpy()
        self.report("Policy/{} Reward", self._finished_episodes(table, rewards))
        return rewards

    def learn(self, rows: Rows) -> dict[str, Tensor]:
        """Takes one gradient step for each learned signal. Returns their statistics."""
        metrics: dict[str, Tensor] = {}
        for name, (optimizer, rate) in self._optimizers.items():
            loss, more = self._networks[name].loss(rows.unpadded)
            optimizer.step(loss, rate)
            metrics |= {tag: value.detach() for tag, value in more.items()}
        return metrics

    def report(self, tag: str, values: np.ndarray) -> None:
        """Reports a statistic for each stream.

        `values` are (n, streams), and `tag` has a place for the stream's name.
        """
        for name, column in zip(self.names, values.T, strict=True):
            self._stats.add(tag.format(name.capitalize()), column)

    def _finished_episodes(self, table: Table, rewards: np.ndarray) -> np.ndarray:
        """Adds each trajectory to its agent's episode, and returns the totals of those that ended."""
        starts = np.flatnonzero(table["position"] == 0)
        order = table["slot"][starts].argsort(kind="stable")
        sums = np.add.reduceat(rewards, starts, dtype=np.float64)[order]
        starts = starts[order]
        slots = table["slot"][starts]
        first = table["first"][starts]
        carried = with_rows(self._episode_totals, slots.max() + 1)
        # A run of trajectories is one agent's, in one episode.
        runs = np.flatnonzero(first | (np.diff(slots, prepend=-1) != 0))
        totals = np.add.reduceat(sums, runs) + carried[slots[runs]] * ~first[runs, None]
        carried[slots[runs]] = totals
        self._episode_totals = carried
        final = starts[np.append(runs[1:], len(starts)) - 1]
        return totals[table["last"][final + table["remaining"][final]]]

    def _extrinsic(self, rows: Rows, dials: np.ndarray | None) -> Tensor:
        if self.weighing and self.weighing.is_written:
            dials = rows.table["dials"][rows.index] if dials is None else dials
            return to_tensor(self.weighing.reward(rows.table["parts"][rows.index], dials), rows.device)
        reward = rows["reward"] + rows["group_reward"]
        return reward + rows["mates_reward"] if "mates_reward" in rows.table else reward
