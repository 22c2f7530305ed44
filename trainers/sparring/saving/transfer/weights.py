"""Old weights rearranged for a changed game, so that each network computes what it did on the inputs that remain.

A new input gets weights of zero. A dropped one is taken to stay at its mean, which goes into the next layer's bias.
"""

import re
from collections.abc import Mapping

import numpy as np
import torch

from sparring.base.errors import SparringError
from sparring.base.state import Weights
from sparring.saving.transfer.actions import action_inputs, move_action_models, move_head
from sparring.saving.transfer.change import GameChange
from sparring.saving.transfer.layers import Inputs, kept_inputs, move_linear, take
from sparring.saving.transfer.observations import move_encoder, move_normalizer, raw_mean
from sparring.saving.transfer.positions import nested, unchanged
from sparring.settings.behavior import NetworkSettings

Networks = Mapping[str, tuple[NetworkSettings, NetworkSettings]]
"""The old and the new settings of the networks of `actor`, which the critics share, and of each reward signal."""


def transfer(
    old: Weights, fresh: Weights, change: GameChange, networks: Networks, means: Mapping[str, np.ndarray]
) -> Weights:
    """Returns the `old` weights for the changed game. Neither argument is altered.

    `fresh` has an untrained learner's, from which new encoders and the optimizers are taken. `means` are those of the
    old observations that were not normalised, by column. A part that is missing from the result starts fresh.
    """
    parts = {key.partition(".")[0] for key in old} & {key.partition(".")[0] for key in fresh}
    parts -= {name for name, (before, now) in networks.items() if before.widths != now.widths}
    parts = {part for part in parts if not part.endswith("optimizer")}
    weights = {key: each for key, each in old.items() if key.partition(".")[0] in parts}
    weights |= {key: each for key, each in fresh.items() if key.partition(".")[0].endswith("optimizer")}
    raw = [raw_mean(old, means, index, each.shape) for index, each in enumerate(change.old.observation_specs)]
    by_part = {part: networks.get(part, networks["actor"]) for part in parts}
    features = {}
    for body in sorted({match[0] for key in weights if (match := re.match(r".*\.body|critic(?=\.observing)", key))}):
        part = body.partition(".")[0]
        owner = body.removesuffix(".body") if part in networks else "actor"
        normalized = [x * (f"{owner}.normalizer.{i}.mean" not in old) for i, x in enumerate(raw)]
        with torch.random.fork_rng(devices=[]), torch.no_grad():
            features[body], goals = move_encoder(weights, fresh, body, change, by_part[part], normalized)
        _move_first_layer(weights, fresh, body, features[body], goals, change)
        if part in networks:
            move_normalizer(weights, fresh, f"{owner}.normalizer", change)
    move_head(weights, fresh, change)
    move_action_models(weights, change, features["actor.body"])
    return weights


def _move_first_layer(
    weights: Weights, fresh: Weights, body: str, features: Inputs, goals: Inputs, change: GameChange
) -> None:
    """Rearranges the layers that read a body's encoded observations, with any actions that follow them."""
    continuous, choices = action_inputs(change)
    if body == "critic":  # POCA's.
        move_linear(weights, "critic.observing", features)
        move_linear(weights, "critic.acting", features + continuous + choices)
        return
    steered = f"{body}.hyper.bias" in weights
    if body == "actor.body" and steered != (f"{body}.hyper.bias" in fresh):
        fix = "Keep a goal signal" if steered else "Set network_settings.goal_conditioning_type: none"
        raise SparringError(f"A network is laid out differently with and without goal signals. {fix}, or start afresh.")
    first = weights.get(f"{body}.hidden.layers.0.weight")
    outputs = len(weights[f"{body}.hyper.bias"]) if first is None else 0
    width = len(weights[f"{body}.hyper.weights.bias"]) // outputs if first is None else first.shape[1]
    inputs = features + continuous if body.startswith(("q1", "q2")) else features
    if width > inputs.positions.old_size:  # The discriminator's, with `use_actions`.
        inputs = features + continuous + choices + kept_inputs(1)
    if first is not None:
        move_linear(weights, f"{body}.hidden.layers.0", inputs)
    else:  # The only layer is the one whose weights the goal gives.
        for key in (f"{body}.hyper.weights.weight", f"{body}.hyper.weights.bias"):
            weights[key] = take(weights[key], nested(inputs.positions, unchanged(outputs)), 0)
    if steered:
        move_linear(weights, f"{body}.hyper.hidden.layers.0", goals)
