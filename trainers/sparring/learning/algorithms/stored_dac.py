"""DAC's critic as a checkpoint holds it: carried over to a changed game, or made part of an exported model."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from sparring.base.state import weights_under
from sparring.learning.algorithms.action_values import BINS, LARGEST_RETURN, bin_centres
from sparring.networks.actions import Distribution
from sparring.networks.critics import SavedCritic
from sparring.networks.layers import join, layer_norm
from sparring.networks.transfer.actions import rows_of_choices
from sparring.networks.transfer.layers import kept_inputs, move_inputs
from sparring.networks.transfer.weights import Transfer


def rearrange(move: Transfer) -> None:
    """Moves the critics' inputs and choices to where a changed game has them."""
    weights = move.weights
    memory = weights["critic.weights.0"].shape[1] - (move.features + move.continuous).positions.old_size
    inputs = move.features + kept_inputs(memory) + move.continuous
    for critic in ("critic", "target"):
        move_inputs(weights, f"{critic}.weights.0", f"{critic}.biases.0", inputs)
        for key in (f"{critic}.weights.2", f"{critic}.biases.2"):
            # Each branch's logits are added to those that all share, so a dropped branch's mean goes there.
            blocks = weights[key].unflatten(2, (1 + move.choices.positions.old_size, -1)).movedim(2, 0)
            is_histogram = blocks.shape[-1] >= BINS
            shared = blocks[0]
            if is_histogram:
                shared = shared + torch.tensordot(move.choices.means, blocks[1:], 1)
            moved = rows_of_choices(blocks[1:], move.change, torch.zeros_like(shared))
            weights[key] = torch.cat((shared[None], moved)).movedim(0, 2).flatten(2)


class MeanValue(nn.Module):
    """The mean of the twin critics for export, at the most likely continuous actions and the choices' probabilities."""

    def __init__(self, saved: SavedCritic) -> None:
        super().__init__()
        self.encoder = saved.actor.body.encoder
        self._recurrent = bool(saved.actor.body.memory)
        stream = saved.streams.index("extrinsic")
        critic = weights_under(saved.weights, "critic")
        parts = 1 + sum(saved.actor.spec.action_spec.discrete_branches)
        for name in ("weights.2", "biases.2"):
            critic[name] = critic[name].unflatten(2, (parts, len(saved.streams), -1))[:, :, :, stream].flatten(2)
        self._twins = [
            [(critic[f"weights.{layer}"][twin].T, critic[f"biases.{layer}"][twin, 0]) for layer in range(3)]
            for twin in range(len(critic["weights.0"]))
        ]
        self._is_scalar = critic["biases.2"].shape[2] == parts
        unit = saved.weights["return_scale.largest"][stream] / LARGEST_RETURN / saved.strength
        self._returns = ((torch.ones(1) if self._is_scalar else bin_centres()) * unit)[None]

    def forward(
        self, obs: Sequence[Tensor], encoding: Tensor, distribution: Distribution, memory: Tensor | None
    ) -> tuple[Tensor, None]:
        gaussian, branches = distribution
        action = [gaussian.to_action(gaussian.mean)] if gaussian else []
        remembered = [encoding] if self._recurrent else []
        inputs = join([self.encoder(obs)[0], *remembered, *action])
        values = []
        for twin in self._twins:
            x = inputs
            for layer, (weight, bias) in enumerate(twin):
                x = functional.linear(layer_norm(x).relu() if layer else x, weight, bias)
            if self._is_scalar:
                values.append(functional.linear(x[:, :1], self._returns))
                continue
            logits = x[:, :BINS]
            if branches:
                chances = join([each.softmax(1) for each in branches.logits])
                of_choices = x[:, BINS:].reshape(-1, chances.shape[1], BINS)
                logits = logits + (of_choices * chances.reshape(-1, chances.shape[1], 1)).sum(1)
            values.append(functional.linear(logits.softmax(1), self._returns))
        return (values[0] + values[-1]) * 0.5, None
