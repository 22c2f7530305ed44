"""A policy's outputs, under the names that Unity reads, with the optional chance of a mistake."""

from itertools import accumulate, pairwise
from statistics import NormalDist

import torch
from torch import Tensor
from torch.nn import functional

from sparring.networks.actions import Distribution
from sparring.networks.layers import join
from sparring.networks.manner import Actions

VALUE = "value_estimate"
PROBABILITIES = "action_probabilities"
_SPARE_DRAWS = 4


def action_outputs(
    distribution: Distribution | None, decided: Actions, allowed: Tensor | None, mistakes: float, version: int
) -> dict[str, Tensor]:
    """Returns the action outputs of model `version` 2 or 3. Without a `distribution`, both kinds are the `decided`.

    With the chance `mistakes`, an agent's sampled actions are uniformly random among those that are `allowed`.
    Version 2 is for package 1.x, which draws discrete actions itself, and up to 1.6 reads only `action`.
    """
    gaussian, branches = distribution or (None, None)
    numbers, scores, chosen = decided
    size = 0 if numbers is None else numbers.shape[1]
    any_output = gaussian.mean if gaussian else numbers if numbers is not None else scores.logits[0]  # type: ignore[union-attr]
    widths = [size, size, 1] if mistakes else [size, 0, 0]
    for_sample, for_mistake, for_coin = _normal_noise(any_output, widths, is_single=version > 2)
    mistaken = _coin(for_coin, mistakes) if mistakes else None
    outputs = {}
    if numbers is not None:
        # Sentis 2.1 needs a node of its own for each output.
        sampled = gaussian.to_action(gaussian.sample(for_sample)) if gaussian else numbers.clamp(-1, 1)
        if mistaken is not None:
            sampled = _mix(sampled, _uniform(for_mistake), mistaken)
        outputs["continuous_actions"] = sampled
        if version > 2:
            outputs["deterministic_continuous_actions"] = numbers
    if scores and allowed is not None:
        chances = [logits.softmax(1) for logits in branches.logits] if branches else chosen
        if mistaken is not None:
            evenly = [mask / (mask.sum(1, keepdim=True) + 1e-7) for mask in scores.by_branch(allowed)]
            chances = [_mix(usual, random, mistaken) for usual, random in zip(chances, evenly, strict=True)]
        if version > 2:
            drawn = [each.multinomial(1) if branches or mistakes else each.argmax(1, keepdim=True) for each in chances]
            outputs["discrete_actions"] = join(drawn)
            outputs["deterministic_discrete_actions"] = scores.mode()
        else:
            outputs["discrete_actions"] = join([(each + 1e-30).log() for each in chances])
    if version == 2 and len(outputs) == 1:
        (outputs["action"],) = outputs.values()
    return outputs


def _normal_noise(like: Tensor, widths: list[int], is_single: bool) -> list[Tensor]:
    """Returns normal noise (rows, width) for each of `widths`. That is the only kind in Unity's own models.

    A single draw, with spare columns first, avoids two faults. Barracuda 2.2 to 3.0 biases the first values of each
    draw, and Sentis 1.2 merges two draws of one input. Barracuda 1 has neither.
    """
    if not is_single:
        return [torch.randn_like(like[:, :width]) for width in widths]
    edges = list(accumulate(widths, initial=_SPARE_DRAWS))
    draw = torch.randn_like(functional.linear(like, torch.zeros(edges[-1], like.shape[1])))
    return [draw[:, start:end] for start, end in pairwise(edges)]


def _coin(noise: Tensor, chance: float) -> Tensor:
    """Turns normal noise into 1 with this chance, and otherwise 0."""
    return (noise < NormalDist().inv_cdf(min(chance, 1 - 1e-12))).float()


def _uniform(noise: Tensor) -> Tensor:
    """Makes normal noise uniform in [-1, 1]. The logistic curve is within 0.01 of the normal's distribution."""
    return (noise * 1.702).sigmoid() * 2 - 1


def _mix(usual: Tensor, random: Tensor, mistaken: Tensor) -> Tensor:
    return usual * (1 - mistaken) + random * mistaken
