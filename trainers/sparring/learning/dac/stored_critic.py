"""DAC's critic as a checkpoint holds it: carried over to a changed game, or made part of an exported model."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from sparring.base.state import weights_under
from sparring.learning.dac.reward_scale import LARGEST_RETURN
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
            blocks = weights[key].unflatten(2, (1 + move.choices.positions.old_size, -1)).movedim(2, 0)
            shared = blocks[0]
            moved = rows_of_choices(blocks[1:], move.change, torch.zeros_like(shared))
            weights[key] = torch.cat((shared[None], moved)).movedim(0, 2).flatten(2)
    twins = torch.arange(2 if move.change.new.action_spec.continuous_size else 1) % len(weights["critic.biases.0"])
    weights |= {key: each[twins] for key, each in weights.items() if key.startswith(("critic.", "target."))}


class MeanValue(nn.Module):
    """The twins' mean value for export, at the most likely continuous actions.

    A stored critic with `bins` gives a histogram over those returns, to which each choice adds logits of its own.
    """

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
        self._bins = len(bins := critic.get("bins", torch.ones(1)))
        unit = saved.weights["return_scale.largest"][stream] / LARGEST_RETURN / saved.strength
        self._returns = (bins * unit)[None]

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
            if self._bins == 1:
                values.append(functional.linear(x[:, :1], self._returns))
                continue
            logits = x[:, : self._bins]
            if branches:
                chances = join([each.softmax(1) for each in branches.logits])
                of_choices = x[:, self._bins :].reshape(-1, chances.shape[1], self._bins)
                logits = logits + (of_choices * chances.reshape(-1, chances.shape[1], 1)).sum(1)
            values.append(functional.linear(logits.softmax(1), self._returns))
        return (values[0] + values[-1]) * 0.5, None
