"""A checkpoint as the model to ship: with its metadata, and perhaps mistakes, probabilities or its critic's value."""

from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Literal

import attrs
import torch
from torch import nn

from sparring.base.errors import SparringError, did_you_mean
from sparring.networks.actor import Actor
from sparring.networks.critics import SavedCritic
from sparring.networks.manner import Manner
from sparring.onnx.unity.engines import ENGINE_NAMES
from sparring.onnx.unity.model import Extras
from sparring.saving.checkpoint import Checkpoint
from sparring.saving.restore import export_checkpoint, load_actor
from sparring.settings.algorithms import algorithm_of
from sparring.settings.load import load_network_settings
from sparring.settings.run import Engine

OUTPUTS = ("value", "probabilities")
_PURE_ENTROPY = 0.05
"""The entropy of a policy that leaves its likeliest choice about once in a hundred steps."""


def shipped_model(
    checkpoint: Checkpoint, run: Path, engine: Engine, outputs: Collection[str] = (), mistakes: float = 0
) -> bytes:
    """Exports a checkpoint of `run` with the extra `outputs`."""
    for name in outputs:
        if name not in OUTPUTS:
            hint = did_you_mean(name, OUTPUTS)
            raise SparringError(f"There is no output {name!r}. Choose from {', '.join(OUTPUTS)}.{hint}")
    if "probabilities" in outputs and not checkpoint.spec.action_spec.discrete_size:
        raise SparringError(f"Behavior {checkpoint.behavior!r} has no discrete actions, so leave out `probabilities`.")
    actor = load_actor(checkpoint)
    value = _value_network(checkpoint, actor, engine).eval() if "value" in outputs else None
    extras = Extras(mistakes, "probabilities" in outputs, value)
    return export_checkpoint(checkpoint, actor, engine, checkpoint.metadata(run), extras)


def restyled(checkpoint: Checkpoint, smooth: float | None, delay: int | None) -> Checkpoint:
    """Returns a checkpoint in the manner that the user has asked for. A `smooth` of 0 gives it its randomness back."""
    manner = checkpoint.manner
    if smooth is not None:
        unsmoothed: Literal["plain", "mixed"] = "plain" if manner.choosing == "plain" else "mixed"
        manner = Manner("steady", smooth, manner.delay) if smooth else Manner(unsmoothed, 0, manner.delay)
    if delay is not None:
        manner = attrs.evolve(manner, delay=delay)
    return checkpoint if manner == checkpoint.manner else attrs.evolve(checkpoint, manner=manner, manner_score=None)


def dialled(checkpoint: Checkpoint, weights: Mapping[str, float]) -> Checkpoint:
    """Returns a checkpoint whose dials are fixed at these weights."""
    if not weights:
        return checkpoint
    if not (weighing := checkpoint.weighing):
        raise SparringError(f"Behavior {checkpoint.behavior!r} has no dials. See `sparring docs rewards`.")
    return attrs.evolve(checkpoint, dials=checkpoint.dials | weighing.set_to(weights), manner_score=None)


def _value_network(checkpoint: Checkpoint, actor: Actor, engine: Engine) -> nn.Module:
    trainer = checkpoint.settings["trainer_type"]
    signals = checkpoint.settings["reward_signals"]
    strength = signals.get("extrinsic", {}).get("strength")
    algorithm = algorithm_of(trainer)
    if not checkpoint.progress:
        problem = "this is a snapshot, which has only the actor. Use --checkpoint in place of --skill"
    elif not checkpoint.step:
        problem = "its critic has not been trained. Train the run further with `learn`"
    elif not algorithm:
        problem = f"the plug-in of its trainer {trainer!r} is not installed"
    elif not hasattr(algorithm, "value_for_export"):
        problem = getattr(algorithm, "no_value", f"the trainer {trainer!r} has no `value_for_export`")
    elif checkpoint.progress["learner"]["algorithm"].get("members", 1) > 1:
        problem = "its critic values a whole group, and Unity does not give a model the groupmates' observations"
    elif engine == "barracuda1" and trainer == "dac" and checkpoint.spec.action_spec.discrete_size:
        problem = f"{ENGINE_NAMES[engine]} cannot run DAC's critic of discrete actions. Update the package to 2.0"
    elif not strength:
        problem = "it does not learn from the game's own reward"
    else:
        network = load_network_settings(checkpoint.settings["network_settings"])
        with torch.random.fork_rng(devices=[]):
            critic = SavedCritic(checkpoint.learned, actor, network, sorted(signals), strength)
            value: nn.Module = algorithm.value_for_export(critic)
        return value
    raise SparringError(f"Behavior {checkpoint.behavior!r} has no value to give: {problem}. Or leave out `value`.")


def mixed_strategy_warning(checkpoint: Checkpoint) -> str | None:
    """Returns a warning for a self-play model that leaves some of its actions to chance, or may do so."""
    entropy = checkpoint.progress.get("entropy")
    is_pure = entropy is not None and entropy < _PURE_ENTROPY and not checkpoint.spec.action_spec.continuous_size
    if is_pure or not checkpoint.settings["self_play"]:
        return None
    advice = "--smooth takes that away" if checkpoint.manner.smooth else "Leave Deterministic Inference unticked"
    return (
        f"{checkpoint.behavior!r} learned by self-play, and mixes its actions. {advice}: "
        "a predictable bot can be exploited, above all where moves are simultaneous or something is hidden."
    )
