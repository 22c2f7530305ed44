"""The layers that give or read a changed game's actions."""

import numpy as np
import torch
from torch import Tensor

from sparring.base.state import Weights, weights_under
from sparring.networks.transfer.change import GameChange
from sparring.networks.transfer.layers import Inputs, kept_inputs, move_linear, remove, take
from sparring.networks.transfer.positions import NEW, Positions, chained

UNLIKELY = -4.0
"""How far a new choice's logit starts below the mean of the old ones'."""
_NEW_LOG_STD = -1.0


def action_inputs(change: GameChange) -> tuple[Inputs, Inputs]:
    """Returns the continuous actions as inputs, and the choices. A dropped branch is taken to be uniform."""
    branches = change.old.action_spec.discrete_branches
    shares: list[float] = []
    for index, size in enumerate(branches):
        share = 1 / size if index in change.branches.dropped else 0.0
        shares += [share] * size
    continuous = Inputs(change.continuous, torch.zeros(change.continuous.old_size))
    return continuous, Inputs(change.all_choices, torch.tensor(shares).float())


def move_head(weights: Weights, fresh: Weights, change: GameChange) -> None:
    """Rearranges the actor's outputs. A new continuous action starts at 0, and a new branch at its first choice."""
    old = remove(weights, "actor.head")
    blank = weights_under(fresh, "actor.head")
    for name, untrained in blank.items():
        start = torch.zeros_like(untrained)
        if name.startswith("branches."):
            _, index, kind = name.split(".")
            source, choices = change.branches.sources[int(index)], change.choices[int(index)]
            offset = UNLIKELY if kind == "bias" else 0.0
            if source == NEW:
                start[1:] = offset
            else:
                before = old[f"branches.{source}.{kind}"]
                start = take(before, choices, 0, before.mean(0) + offset)
        else:
            if name == "log_std":
                start = untrained
            elif name == "log_std_layer.bias":
                start = start + _NEW_LOG_STD
            if name in old:
                action_axis = 1 if name == "log_std" else 0
                start = take(old[name], change.continuous, action_axis, start)
        weights[f"actor.head.{name}"] = start


def rows_of_choices(rows: Tensor, change: GameChange, new_branch: Tensor) -> Tensor:
    """Rearranges a critic's outputs (all choices, ...). A new choice is valued as the mean of its branch."""
    old = rows.split(change.old.action_spec.discrete_branches) if change.branches.old_size else ()
    parts = [
        new_branch.expand(len(choices.sources), *new_branch.shape)
        if source == NEW
        else take(old[source], choices, 0, old[source].mean(0))
        for source, choices in zip(change.branches.sources, change.choices, strict=True)
    ]
    return torch.cat([new_branch[None][:0], *parts])


def per_action_kind(values: Tensor, change: GameChange, new: Tensor) -> Tensor:
    """Rearranges a vector that has one entry for the continuous actions, if any, and then one for each branch."""
    had, has = (bool(spec.action_spec.continuous_size) for spec in (change.old, change.new))
    continuous = Positions(np.full(int(has), 0 if had else NEW), old_size=int(had))
    return take(values, chained(continuous, change.branches), 0, new)


def move_curiosity(weights: Weights, actions: Inputs) -> None:
    """Rearranges curiosity's models, which read and give actions."""
    if (model := weights.get("curiosity.forward_model.0.layers.0.weight")) is not None:
        encoding = kept_inputs(model.shape[1] - actions.positions.old_size)
        move_linear(weights, "curiosity.forward_model.0.layers.0", encoding + actions)
        for key in ("curiosity.inverse_model.1.weight", "curiosity.inverse_model.1.bias"):
            weights[key] = take(weights[key], actions.positions, 0)
