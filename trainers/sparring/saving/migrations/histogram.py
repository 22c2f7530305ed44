"""Turns a DAC critic that gives histograms over returns, as in formats 3 and 4, into one that gives the values."""

import attrs
import torch
from torch import Tensor

from sparring.base.state import copy_state
from sparring.networks.layers import layer_norm
from sparring.saving.checkpoint import Checkpoint

_SAMPLES, _RIDGE = 4096, 1.0
_SETTLING_STEPS = 1000


def without_histogram(checkpoint: Checkpoint) -> Checkpoint:
    """Returns the checkpoint with a last layer that is fitted to the histograms' means, on random inputs.

    The fit is not exact, so the policy does not learn until the critic has had some gradient steps to settle.
    """
    if "critic.bins" not in checkpoint.learned:
        return checkpoint
    learned, progress = dict(checkpoint.learned), copy_state(checkpoint.progress)
    bins, actions = learned.pop("critic.bins"), checkpoint.spec.action_spec
    for key in learned:
        if key.startswith(("critic.", "target.", "optimizer.critic/")) and not actions.continuous_size:
            learned[key] = learned[key][:1]  # Only continuous actions need a twin.
    twins, inputs, _ = learned["critic.weights.0"].shape
    x = torch.randn(twins, _SAMPLES, inputs, generator=torch.Generator().manual_seed(0))
    for layer in range(2):
        x = layer_norm(x @ learned[f"critic.weights.{layer}"] + learned[f"critic.biases.{layer}"]).relu()
    logits = x @ learned["critic.weights.2"] + learned["critic.biases.2"]
    wanted = _values(
        logits.unflatten(2, (1 + sum(actions.discrete_branches), -1, len(bins))), bins, actions.discrete_branches
    )
    x = torch.cat((x, torch.ones(twins, _SAMPLES, 1)), 2)
    fitted = torch.linalg.solve(x.mT @ x + _RIDGE * torch.eye(x.shape[2]), x.mT @ wanted)
    for kind, part in (("weights", fitted[:, :-1]), ("biases", fitted[:, -1:])):
        learned |= {f"{critic}.{kind}.2": part.clone() for critic in ("critic", "target")}
        moments = f"optimizer.critic/{kind}/2"
        learned[f"{moments}/mean"] = torch.zeros_like(part)
        learned[f"{moments}/square"] = torch.full_like(part, learned[f"{moments}/square"].max().item())
    state = progress["learner"]["algorithm"]
    state["going_on"]["settled_at"] = state["updates"] + _SETTLING_STEPS
    return attrs.evolve(checkpoint, learned=learned, progress=progress)


def _values(logits: Tensor, bins: Tensor, branches: tuple[int, ...]) -> Tensor:
    """Reduces (twins, rows, 1 + choices, streams, bins) to each stream's value and then its choices' advantages."""
    shared, *parts = logits.split([1, *branches], 2)
    usual = sum((each.mean(2, keepdim=True) for each in parts), shared)
    value = usual.softmax(-1) @ bins
    chosen = [(usual - each.mean(2, keepdim=True) + each).softmax(-1) @ bins for each in parts]
    return torch.cat([value, *(each - value for each in chosen)], 2).flatten(2)
