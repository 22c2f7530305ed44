"""The networks and optimizers of an ML-Agents checkpoint, as `Learner.learned` holds them."""

from collections.abc import Mapping
from typing import Any

import torch

from sparring.base.state import Weights
from sparring.saving.mlagents.names import PARTS, rename_module


def convert_weights(modules: Mapping[str, Any], like: Weights) -> Weights:
    """Converts an ML-Agents checkpoint's networks and optimizers to Sparring's weights.

    `like` is a fresh learner's. What the checkpoint has no counterpart for is left out.
    """
    renamed = {name: rename_module(part, modules[name]) for name, part in PARTS.items() if name in modules}
    converted = {}
    if any(key.startswith("critic.") for key in renamed.get("Policy", ())):
        # A shared critic is saved as a second copy of the policy.
        shared = {key.replace("actor.", "critic.", 1): each for key, each in renamed["Policy"].items()}
        converted = {key: each for key, each in shared.items() if key.startswith("critic.body.")}
        renamed.pop("Optimizer:critic", None)
    for weights in renamed.values():
        converted |= {key: each for key, each in weights.items() if _is_used(key)}
    _complete(converted)
    for optimizer, (ours, networks) in _optimizers(modules).items():
        order = [key for name in networks for key in renamed.get(name, ()) if ".normalizer." not in key]
        converted |= _moments(modules[optimizer]["state"], order, ours, like)
    return {key: each.to(like[key].dtype) if key in like else each for key, each in converted.items()}


def _is_used(key: str) -> bool:
    """Says whether a tensor is used.

    The actor's constants are not, nor the critics' normalisers, which equal the actor's.
    """
    part, inside, *_ = [*key.split("."), ""]
    return inside in ("body", "head", "normalizer") if part == "actor" else inside != "normalizer"


def _complete(weights: Weights) -> None:
    """Adds what is derived here, or is laid out in another way."""
    for start in [key.removesuffix("squares") for key in weights if key.endswith(".squares")]:
        weights[f"{start}count"] = weights[f"{start}count"].repeat(len(weights[f"{start}mean"]))
        weights[f"{start}shift"] = weights[f"{start}mean"]
        weights[f"{start}deviation"] = (weights[f"{start}squares"] / weights[f"{start}count"]).sqrt()
    if "critic.largest_group" in weights:
        weights["critic.largest_group"] = weights["critic.largest_group"].reshape(()).clamp(min=1)
    for kind in ("weight", "bias"):
        heads = [f"curiosity.{actions}_action_prediction.{kind}" for actions in ("continuous", "discrete")]
        # Each is a lone layer, or the first of a sequence.
        heads = [key for head in heads for key in (head, head.replace(f".{kind}", f".0.{kind}")) if key in weights]
        if heads:
            weights[f"curiosity.inverse_model.1.{kind}"] = torch.cat([weights.pop(key) for key in heads])
            weights["curiosity.trained"] = torch.tensor(1.0)


def _optimizers(modules: Mapping[str, Any]) -> dict[str, tuple[str, list[str]]]:
    """Returns each optimizer's name here, and the modules whose parameters it numbers."""
    if "Optimizer:policy_optimizer" in modules:
        return {
            "Optimizer:policy_optimizer": ("actor_optimizer", ["Policy"]),
            "Optimizer:value_optimizer": ("critic_optimizer", ["Optimizer:q_network", "Optimizer:value_network"]),
        }
    names = [name for name in ("Optimizer:value_optimizer", "Optimizer:adam") if name in modules]
    return dict.fromkeys(names, ("optimizer", ["Policy", "Optimizer:critic"]))


def _moments(state: Mapping[int, Any], order: list[str], optimizer: str, like: Weights) -> Weights:
    """Converts Adam's state, which is keyed by position. Returns nothing unless all of it fits."""
    moments = {key: torch.zeros_like(each) for key, each in like.items() if key.startswith(f"{optimizer}.")}
    for position, entry in state.items():
        start = f"{optimizer}.{order[position].replace('.', '/')}" if position < len(order) else ""
        if f"{start}/mean" not in moments or moments[f"{start}/mean"].shape != entry["exp_avg"].shape:
            return {}
        moments |= {f"{start}/mean": entry["exp_avg"], f"{start}/square": entry["exp_avg_sq"]}
        moments[f"{optimizer}.steps"] = torch.as_tensor(entry["step"]).reshape(())
    return moments
