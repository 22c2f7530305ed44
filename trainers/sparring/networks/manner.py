"""A model's manner: how it turns its policy into actions. It has no weights, and all that it keeps is in the memory.

One memory serves both of Unity's outputs, and cannot know which was used. So it follows the deterministic actions, and
the sampled ones are either the same, or drawn from the policy with no regard to it.

- A continuous action keeps a share of the one before it.
- A choice is the one with the most probability and debt. Each choice's debt grows by its probability, and falls by 1
  when it is made, so all are made about as often as by sampling.
- A smooth manner favours the last choice, and heeds the debt less. To make up for that, a choice falls further in debt
  when the agent sees just what it saw a moment ago, and so is in a loop.
- With a delay, it acts on what it saw so many decisions ago, within the present action mask.
"""

import math
from collections.abc import Callable
from itertools import accumulate, pairwise
from typing import Literal, NamedTuple

import attrs
import torch
from torch import Tensor
from torch.nn import functional

from sparring.networks.actions import Branches, Distribution
from sparring.networks.actor import Actor
from sparring.networks.layers import join

_FAVOUR = 1.5
"""What the last choice gains in probability, for each unit of `smooth`."""
_SMOOTH_DEBT = 0.1
_DEBT_KEPT = 0.999
"""It bounds the debt, which so never outweighs a mask."""
_LONGEST_LOOP = 4
_SAME_VIEW = 1e-3
"""In standard deviations."""
_PROBES_AT_ONCE = 512


@attrs.frozen
class Manner:
    """How a model acts on its policy."""

    choosing: Literal["plain", "mixed", "steady"] = "plain"
    """`plain` samples, or takes the likeliest actions. `mixed` samples, or goes by the debt. `steady` never samples."""
    smooth: float = 0
    delay: float = 0
    """In decisions. A fraction blends two of them."""


PLAIN, MIXED = Manner(), Manner("mixed")


class Actions(NamedTuple):
    """The actions that a manner takes without chance."""

    continuous: Tensor | None
    """(rows, size), from -1 to 1."""
    scores: Branches | None
    """Each branch's highest is its choice."""
    chosen: list[Tensor]
    """The same, one-hot, unless they are simply the likeliest."""


def likeliest(policy: Distribution) -> Actions:
    gaussian, branches = policy
    return Actions(gaussian.to_action(gaussian.mean) if gaussian else None, branches, [])


class Habits:
    """Applies a manner to one actor. An empty memory begins an episode."""

    def __init__(self, manner: Manner, actor: Actor) -> None:
        self.manner, self._actor = manner, actor
        size, branches = actor.spec.action_spec
        choices = sum(branches) * (manner.choosing != "plain")
        smooths = manner.smooth > 0
        sizes = {
            "action": size * smooths,
            "debt": choices,
            "choice": choices * smooths,
            "views": _LONGEST_LOOP * bool(choices and smooths),
            "begun": int(bool((size and smooths) or manner.delay)),
            "queue": math.ceil(manner.delay) * actor.body.size,
        }
        bounds = list(accumulate(sizes.values(), initial=0))
        self._parts = {name: slice(*ends) for name, ends in zip(sizes, pairwise(bounds), strict=True) if sizes[name]}
        self.memory_size = bounds[-1]
        self._projection = _projection(actor)

    def __call__(
        self, features: Tensor, encoding: Tensor, allowed: Tensor | None, memory: Tensor | None
    ) -> tuple[Distribution, Actions, Tensor | None]:
        """Returns the policy, the actions without chance, and the next memory (rows, memory_size).

        `features` are the encoder's, and `encoding` is what the actor's head reads.
        """
        queue: list[Tensor] = []
        if memory is not None and self.manner.delay:
            encoding, *queue = self._delayed(encoding, memory)
            memory = memory[:, : self._parts["queue"].start]
        policy = self._actor.head(encoding, allowed)
        actions, branches = likeliest(policy), policy.discrete
        if memory is None:
            return policy, actions, None
        news: dict[str, Tensor] = {}
        if actions.continuous is not None and "action" in self._parts:
            news["action"] = self._smoothed(actions.continuous, memory)
            actions = actions._replace(continuous=news["action"])
        if branches and "debt" in self._parts:
            chances = [logits.softmax(1) for logits in branches.logits]
            scores = Branches([self._scores(index, branches, chances, memory) for index in range(len(chances))])
            actions = actions._replace(scores=scores, chosen=[each.softmax(1) for each in scores.logits])
            news |= {"chances": join(chances), "choice": join(actions.chosen)}
        if "views" in self._parts:
            news |= {"features": features, "in_loop": news["choice"] * self._repeats(features, memory)}
        return policy, actions, join([_in_one_layer(self._remembered, memory=memory, **news), *queue])

    def _delayed(self, encoding: Tensor, memory: Tensor) -> tuple[Tensor, Tensor]:
        """Returns an earlier encoding, and the next queue. An episode's first one fills that."""
        width, length = encoding.shape[1], math.ceil(self.manner.delay)
        first = encoding * (1 - memory[:, self._parts["begun"]])
        newest_first = join([encoding, memory[:, self._parts["queue"]] + join([first] * length)])
        delayed = newest_first[:, -width:]
        if share := length - self.manner.delay:
            delayed = delayed + (newest_first[:, -2 * width : -width] - delayed) * share
        return delayed, newest_first[:, :-width]

    def _smoothed(self, action: Tensor, memory: Tensor) -> Tensor:
        def blend(action: Tensor, unless_first: Tensor, memory: Tensor) -> Tensor:
            return action + self.manner.smooth * (memory[:, self._parts["action"]] - unless_first)

        return _in_one_layer(blend, action=action, unless_first=action * memory[:, self._parts["begun"]], memory=memory)

    def _scores(self, index: int, branches: Branches, chances: list[Tensor], memory: Tensor) -> Tensor:
        """Returns one branch's scores, so large that their softmax is one-hot."""

        def score(logits: Tensor, chance: Tensor, memory: Tensor) -> Tensor:
            debt = branches.by_branch(memory[:, self._parts["debt"]])[index] + chance
            if smooth := self.manner.smooth:
                last = branches.by_branch(memory[:, self._parts["choice"]])[index]
                debt = chance + _SMOOTH_DEBT * debt + _FAVOUR * smooth * last
            return 1e5 * debt + 100 * logits  # The logits bring the mask.

        return _in_one_layer(score, logits=branches.logits[index], chance=chances[index], memory=memory)

    def _repeats(self, features: Tensor, memory: Tensor) -> Tensor:
        """Counts (rows, 1) the latest views that are like this one."""

        def differences(features: Tensor, memory: Tensor) -> Tensor:
            return memory[:, self._parts["views"]] - features @ self._projection

        gaps = _in_one_layer(differences, features=features, memory=memory)
        return _in_one_layer(lambda differs: (1 - differs).sum(1, keepdim=True), differs=gaps.abs().clamp(0, 1))

    def _remembered(self, memory: Tensor, **news: Tensor) -> Tensor:
        before = {name: memory[:, part] for name, part in self._parts.items()}
        after = news | {"begun": torch.ones(len(memory), 1)}
        if "debt" in before:
            after["debt"] = _DEBT_KEPT * before["debt"] + news["chances"] - news["choice"] - news.get("in_loop", 0)
        if "views" in before:
            after["views"] = join([news["features"] @ self._projection, before["views"][:, :-1]])
        return join([after[name] for name in before if name != "queue"])


def _projection(actor: Actor) -> Tensor:
    """Returns weights (features, 1) that sum up a view in one number. They leave out the traces, which never rest."""
    weights = torch.randn(1, actor.body.encoder.size, generator=torch.Generator().manual_seed(0))
    weights[:, actor.telltale_features.start :][:, : actor.traces.size] = 0
    return (weights / weights.norm() / _SAME_VIEW).T.double()


def _in_one_layer(affine: Callable[..., Tensor], **inputs: Tensor) -> Tensor:
    """Applies an affine function of some tensors (rows, any) as one linear layer, to keep a model's operators few.

    The layer's weights are found by giving the function zeros, and then each unit vector.
    """
    widths = [each.shape[1] for each in inputs.values()]
    columns = torch.arange(sum(widths))
    probes = ((each[:, None] == columns).double() for each in torch.arange(-1, len(columns)).split(_PROBES_AT_ONCE))
    values = torch.cat([affine(**dict(zip(inputs, each.split(widths, 1), strict=True))) for each in probes])
    x = join(list(inputs.values()))
    weight, bias = ((each.float().to(x.device)) for each in ((values[1:] - values[0]).T.contiguous(), values[0]))
    return functional.linear(x, weight, bias)
