"""Turns one behavior's batches into better weights. It knows nothing of games or files."""

import logging
import zlib
from contextlib import suppress
from functools import cache, partial
from typing import Any, NamedTuple

import torch
from torch import nn

from sparring.base.errors import SparringError
from sparring.base.experience import PendingTrajectories, Table, join_tables, step_rows, without_copies
from sparring.base.state import Random, Stateful, Weights, copy_state
from sparring.learning.algorithms.interface import Algorithm, Kit
from sparring.learning.algorithms.replay import ReplayBuffer
from sparring.learning.rewards.cloning import Cloning
from sparring.learning.rewards.expert import load_expert
from sparring.learning.rewards.streams import RewardStreams
from sparring.networks.actor import build_actor
from sparring.networks.adam import Adam, CutShort
from sparring.networks.custom import layers_idle_in_eval_mode
from sparring.networks.devices import ONE_CORE, LearnerThreads, Placement
from sparring.networks.layers import reduce_precision
from sparring.networks.normalizer import ObservationMeans
from sparring.settings.algorithms import algorithm_of
from sparring.settings.behavior import BehaviorSettings
from sparring.stats.window import Entry, Metrics
from sparring_envs import BehaviorSpec
from sparring_envs.wire.package import ImageOrder

logger = logging.getLogger(__name__)

_ALGORITHM_PARTS = ("learned", "due", "add", "update", "state_dict", "load_state_dict")
MAX_BROKEN_UPDATES = 5
MAX_WARNINGS = 10


class Update(NamedTuple):
    """Holds the outcome of one update: a copy of the actor's weights, their version, and the update's metrics."""

    weights: Weights
    version: int
    metrics: list[Entry]


class Learner(Stateful):
    """Owns one behavior's actor, reward signals and algorithm, and runs its updates.

    `learned` holds every network and optimizer, and `state_dict` the rest.
    """

    saved = {
        "version": "version",
        "algorithm": "algorithm",
        "rewards": "rewards",
        "waiting": "pending",
        "random": "_random",
        "means": "observation_means",
    }

    def __init__(
        self,
        name: str,
        spec: BehaviorSpec,
        settings: BehaviorSettings,
        seed: int,
        placement: Placement = ONE_CORE,
        image_order: ImageOrder = "auto",
    ) -> None:
        self._name = name
        self._metrics = stats = Metrics()
        device = placement.device
        self._random = random = Random(seed, zlib.crc32(name.encode()))
        expert = cache(partial(load_expert, spec=spec, image_order=image_order))
        # Layers draw their first weights from torch's global generator.
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(int(random.numpy.integers(2**63)))
            self.actor = build_actor(spec, settings).to(device)
            self.rewards = RewardStreams(spec, settings, expert, stats, random, device)
            self.algorithm: Algorithm = algorithm_of(settings.trainer_type)(
                Kit(settings, self.actor, self.rewards, stats, random, device, placement.cuda_graphs, placement, expert)
            )
        if idle := layers_idle_in_eval_mode(self.actor):
            message = "Behavior %r: an encoder's %s do nothing, since encoders always run in eval mode. Use LayerNorm."
            logger.warning(message, name, idle)
        if missing := [name for name in _ALGORITHM_PARTS if not hasattr(self.algorithm, name)]:
            raise SparringError(f"The trainer {settings.trainer_type!r} lacks {missing}. See `sparring docs plug-ins`.")
        self.learned = nn.ModuleDict({"actor": self.actor, **self.algorithm.learned, **self.rewards.learned})
        self.cloning = None
        if cloning := settings.behavioral_cloning:
            self.cloning = Cloning(self.actor, settings, cloning, expert(cloning.demo_path), random)
            self.learned["cloning_optimizer"] = self.cloning.optimizer
        self.pending = PendingTrajectories(settings.network_settings.sequence_length)
        self.observation_means = ObservationMeans(spec, self.actor.normalizer)
        replay = getattr(self.algorithm, "replay", None)
        self.replay = replay if isinstance(replay, ReplayBuffer) else None
        keeps_replay = getattr(settings.hyperparameters, "save_replay_buffer", True)
        self.saved_replay = self.replay if keeps_replay else None
        """The replay buffer, if it is to be saved with each checkpoint."""
        self.version = 0
        """The number of updates so far."""
        self._optimizers = [part for part in self.learned.values() if isinstance(part, Adam)]
        self._broken_updates = self._warnings = 0
        self._threads = LearnerThreads(placement)
        self._actor_weights = self.actor.state_dict()
        if placement.bfloat16:
            reduce_precision(nn.ModuleList([self.actor, self.algorithm.learned]))

    def due(self) -> bool:
        """Returns whether the pending trajectories are enough for an update."""
        return self.algorithm.due(self.pending.rows)

    def actor_weights(self) -> Weights:
        """Returns a copy of the weights that are to play, which later updates do not change."""
        for_acting = getattr(self.algorithm, "for_acting", None)
        replacements = for_acting() if for_acting else {}
        weights: Weights = copy_state(self._actor_weights | replacements)
        return weights

    def forget_experience(self) -> None:
        """Tells the algorithm that the game's rules have changed, if it wants to know. Any thread may call it."""
        if forget := getattr(self.algorithm, "forget_experience", None):
            forget()

    def go_on_from(self, state: dict[str, Any] | None) -> None:
        """Tells the algorithm that it has another run's weights, if it wants to know."""
        if go_on := getattr(self.algorithm, "go_on_from", None):
            go_on(state)

    def begin_self_play(self) -> None:
        """Tells the algorithm that it plays against itself from now on, if it wants to know."""
        if begin := getattr(self.algorithm, "begin_self_play", None):
            begin()

    def ingest(self, tables: list[Table]) -> list[Entry]:
        """Gives trajectories to the algorithm without an update, and returns their metrics."""
        with self._threads.for_update(), suppress(CutShort):
            self._add(tables)
        return self._metrics.take()

    def update(self, tables: list[Table], step: int) -> Update:
        """Gives trajectories to the algorithm, and lets it take its gradient steps."""
        with self._threads.for_update():
            with suppress(CutShort):
                self._add(tables)
                for _ in self.algorithm.update(step):
                    if self.cloning:
                        self._metrics.add_means(self.cloning.learn(step))
            self.version += 1
            for name, optimizer in self.algorithm.learned.items():
                if isinstance(optimizer, Adam) and (norm := optimizer.take_gradient_norm()) is not None:
                    part = "Critic " if name.startswith("critic") else ""
                    self._metrics.add(f"Policy/{part}Gradient Norm", norm)
            self._check_health()
            return Update(self.actor_weights(), self.version, self._metrics.take())

    def cut_short(self) -> None:
        """Makes the running update, and any later one, return before its next gradient step. Any thread may call it."""
        for optimizer in self._optimizers:
            optimizer.stopped = True

    def _add(self, tables: list[Table]) -> None:
        """Scores trajectories with the reward signals, and adds them. It empties `tables`, to free their memory."""
        if tables:
            table = join_tables(tables)
            tables.clear()
            if "serial" in table:
                table |= without_copies(table)
                del table["serial"]
            self._metrics.add("Policy/Lag", self.version - float(table["version"][step_rows(table)].mean()))
            self.observation_means.update(table)
            table["rewards"] = self.rewards.score(table)
            self.algorithm.add(table)

    def _check_health(self) -> None:
        counts = [optimizer.take_counts() for optimizer in self._optimizers]
        mostly_skipped = any(2 * skipped > taken for taken, skipped in counts)
        self._broken_updates = self._broken_updates + 1 if mostly_skipped else 0
        skipped = max((skipped for _, skipped in counts), default=0)
        if not skipped:
            return
        self._metrics.add("Losses/Skipped Steps", skipped)
        self._warnings += 1
        if self._warnings <= MAX_WARNINGS:
            message = "Behavior %r: %d gradient steps were skipped, because their loss or gradient was not finite."
            logger.warning(message, self._name, skipped)
        if self._broken_updates >= MAX_BROKEN_UPDATES:
            raise SparringError(
                f"Behavior {self._name!r}: the loss has been NaN or infinite for {self._broken_updates} updates, so "
                "training stops at its last good weights. Look for huge rewards or observations, set normalize: "
                "true or lower learning_rate, then go on with --resume."
            )
