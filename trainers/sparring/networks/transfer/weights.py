"""Old weights rearranged for a changed game, so that each network computes what it did on the inputs that remain.

A new input gets weights of zero. A dropped one is taken to stay at its mean, which goes into the next layer's bias.
"""

import re
from collections.abc import Callable, Mapping

import numpy as np
import torch

from sparring.base.errors import SparringError
from sparring.base.reward_sensors import unseen_sensors
from sparring.base.state import Weights
from sparring.networks.transfer.actions import action_inputs, move_curiosity, move_head
from sparring.networks.transfer.change import GameChange, with_traces
from sparring.networks.transfer.layers import Inputs, kept_inputs, move_linear, take
from sparring.networks.transfer.observations import move_encoder, move_normalizer
from sparring.networks.transfer.positions import nested, unchanged
from sparring.networks.transfer.sensors import value_count
from sparring.settings.network import NetworkSettings

Networks = Mapping[str, tuple[NetworkSettings, NetworkSettings]]
"""The old and the new settings of the networks of `actor`, which the critics share, and of each reward signal."""


class Transfer:
    """Holds `weights` while they are rearranged for a changed game. An algorithm's `rearrange` is given it.

    The actor's body has been moved by then. Any other `body` that the algorithm leaves is moved afterwards.

    `fresh` has an untrained learner's weights, from which new encoders and the optimizers are taken. Neither it nor
    `old` is altered. `means` are those of the old observations that were not normalised, by column.
    """

    def __init__(
        self, old: Weights, fresh: Weights, change: GameChange, networks: Networks, means: Mapping[str, np.ndarray]
    ) -> None:
        self._old = old
        self._fresh = fresh
        self._networks = networks
        self.change = change
        self._with_traces = with_traces(change, bool(networks["actor"][0].traces))
        parts = {_part(key) for key in old} & {_part(key) for key in fresh}
        parts -= {name for name, (before, now) in networks.items() if before.widths != now.widths}
        self.parts = {part for part in parts if not part.endswith("optimizer")}
        self.weights = {key: each for key, each in old.items() if _part(key) in self.parts}
        self.unmoved_bodies = {match[0] for key in self.weights if (match := re.match(r".*\.body", key))}
        self._means = []
        """Of each old sensor's values or channels, or zeros if they are not known."""
        for index, sensor in enumerate(self._with_traces.old.observation_specs):
            known = old.get(f"actor.normalizer.{index}.mean", means.get(f"obs_{index}"))
            is_known = known is not None and index not in unseen_sensors(change.old)
            self._means.append(torch.as_tensor(known).float() if is_known else torch.zeros(value_count(sensor)))
        self.continuous, self.choices = action_inputs(change)
        self.features = self.body("actor.body")
        """What the actor's encoder gives."""

    def linear(self, layer: str, inputs: Inputs) -> None:
        """Rearranges the inputs of a linear layer."""
        move_linear(self.weights, layer, inputs)

    def encoder(self, owner: str) -> tuple[Inputs, Inputs]:
        """Moves the `ObservationEncoder` at `owner.encoder`. Returns its features, and the goal signals'."""
        has_own_normalizer = _part(owner) in self._networks  # The critics use the actor's.
        part = _part(owner) if has_own_normalizer else "actor"
        normalizer = f"{owner.removesuffix('.body')}.normalizer" if has_own_normalizer else "actor.normalizer"
        means = [
            torch.zeros_like(mean) if f"{normalizer}.{index}.mean" in self._old else mean
            for index, mean in enumerate(self._means)
        ]
        change = self._with_traces if part == "actor" else self.change
        if has_own_normalizer:
            move_normalizer(self.weights, self._fresh, normalizer, change)
        with torch.random.fork_rng(devices=[]), torch.no_grad():
            own_means = means[: len(change.old.observation_specs)]
            return move_encoder(self.weights, self._fresh, owner, change, self._networks[part], own_means)

    def body(self, body: str, extra: Inputs | None = None) -> Inputs:
        """Moves a `Body` whose first layer reads `extra` after the observations. Returns that layer's inputs."""
        weights = self.weights
        self.unmoved_bodies.remove(body)
        inputs, goals = self.encoder(body)
        steered = f"{body}.hyper.bias" in weights
        if body == "actor.body" and steered != (f"{body}.hyper.bias" in self._fresh):
            fix = "Keep a goal signal" if steered else "Set network_settings.goal_conditioning_type: none"
            problem = "A network is laid out differently with and without goal signals."
            raise SparringError(f"{problem} {fix}, or start afresh.")
        first = weights.get(f"{body}.hidden.layers.0.weight")
        if first is not None:
            outputs, width = first.shape
        else:
            outputs = len(weights[f"{body}.hyper.bias"])
            width = len(weights[f"{body}.hyper.weights.bias"]) // outputs
        if extra is not None:
            inputs += extra
        elif width > inputs.positions.old_size:  # The discriminator's, with `use_actions`.
            inputs += self.continuous + self.choices + kept_inputs(1)
        if first is not None:
            self.linear(f"{body}.hidden.layers.0", inputs)
        else:  # The only layer is the one whose weights the goal gives.
            for key in (f"{body}.hyper.weights.weight", f"{body}.hyper.weights.bias"):
                weights[key] = take(weights[key], nested(inputs.positions, unchanged(outputs)), 0)
        if steered:
            self.linear(f"{body}.hyper.hidden.layers.0", goals)
        return inputs

    def run(self, rearrange: Callable[["Transfer"], None] | None) -> Weights:
        """Returns the weights for the changed game. A part that is missing from them starts fresh."""
        if rearrange and self.parts - self._networks.keys():  # A snapshot has no critic.
            rearrange(self)
        for body in sorted(self.unmoved_bodies):
            self.body(body)
        move_head(self.weights, self._fresh, self.change)
        move_curiosity(self.weights, self.continuous + self.choices)
        return self.weights | {key: each for key, each in self._fresh.items() if _part(key).endswith("optimizer")}


def _part(key: str) -> str:
    return key.partition(".")[0]
