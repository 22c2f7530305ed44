"""A checkpoint as the model to ship: with its metadata, and perhaps mistakes, probabilities or its critic's value."""

from collections.abc import Collection, Sequence
from pathlib import Path

import torch
from torch import Tensor, nn
from torch.nn import functional

from sparring.base.errors import SparringError, did_you_mean
from sparring.base.state import weights_under
from sparring.learning.algorithms.dac import BINS, LARGEST_RETURN, bin_centres
from sparring.networks.actions import Distribution
from sparring.networks.actor import Actor
from sparring.networks.body import Body
from sparring.networks.critics import Critic
from sparring.networks.layers import join, layer_norm
from sparring.onnx.unity.model import Extras, export_model
from sparring.saving.checkpoint import Checkpoint
from sparring.saving.restore import load_actor
from sparring.settings.load import load_network_settings
from sparring.settings.run import Engine

OUTPUTS = ("value", "probabilities")


def shipped_model(
    checkpoint: Checkpoint, run: Path, engine: Engine, outputs: Collection[str] = (), mistakes: float = 0
) -> bytes:
    """Exports a checkpoint of `run` with the extra `outputs`."""
    for name in set(outputs) - set(OUTPUTS):
        raise SparringError(
            f"There is no output {name!r}. Choose from {', '.join(OUTPUTS)}.{did_you_mean(name, OUTPUTS)}"
        )
    if "probabilities" in outputs and not checkpoint.spec.action_spec.discrete_size:
        raise SparringError(f"Behavior {checkpoint.behavior!r} has no discrete actions, so leave out `probabilities`.")
    actor = load_actor(checkpoint)
    value = _value_network(checkpoint, actor).eval() if "value" in outputs else None
    return export_model(actor, engine, checkpoint.metadata(run), Extras(mistakes, "probabilities" in outputs, value))


def _value_network(checkpoint: Checkpoint, actor: Actor) -> nn.Module:
    trainer = checkpoint.settings["trainer_type"]
    strength = checkpoint.settings["reward_signals"].get("extrinsic", {}).get("strength")
    if not checkpoint.progress:
        problem = "this is a snapshot, which has only the actor. Use --checkpoint in place of --skill"
    elif not checkpoint.step:
        problem = "its critic has not been trained. Train the run further with `learn`"
    elif trainer == "poca":
        problem = "POCA's critic needs the groupmates' observations, which Unity does not give a model"
    elif trainer not in ("ppo", "sac", "dac"):
        problem = f"the critic of the trainer {trainer!r} is not known"
    elif not strength:
        problem = "it does not learn from the game's own reward"
    else:
        return (
            _DistributionalValue(checkpoint, actor, strength) if trainer == "dac" else _StateValue(checkpoint, strength)
        )
    raise SparringError(f"Behavior {checkpoint.behavior!r} has no value to give: {problem}. Or leave out `value`.")


class _StateValue(nn.Module):
    """The critic of PPO, or SAC's V network, in the units of the game's reward."""

    def __init__(self, checkpoint: Checkpoint, strength: float) -> None:
        super().__init__()
        network = load_network_settings(checkpoint.settings["network_settings"])
        with torch.random.fork_rng(devices=[]):
            self.critic = Critic(Body(checkpoint.spec, network), ["extrinsic"])
        part = "value" if checkpoint.settings["trainer_type"] == "sac" else "critic"
        self.critic.load_state_dict(weights_under(checkpoint.learned, part), strict=False)  # Without the other heads.
        self._unit = float(checkpoint.learned.get("return_scale.largest", torch.ones(1)).sum()) / strength
        self.memory_size = network.memory.memory_size if network.memory else 0

    def forward(
        self, obs: Sequence[Tensor], encoding: Tensor, distribution: Distribution, memory: Tensor | None
    ) -> tuple[Tensor, Tensor | None]:
        value, memory = self.critic(obs, memory)
        return value * self._unit, memory


class _DistributionalValue(nn.Module):
    """The mean of DAC's twin critics, for the most likely continuous actions and the choices' probabilities."""

    def __init__(self, checkpoint: Checkpoint, actor: Actor, strength: float) -> None:
        super().__init__()
        self.encoder = actor.body.encoder
        self._recurrent = bool(actor.memory_size)
        streams = sorted(checkpoint.settings["reward_signals"])
        stream = streams.index("extrinsic")
        critic = weights_under(checkpoint.learned, "critic")
        for name in ("weights.2", "biases.2"):
            critic[name] = critic[name].unflatten(2, (-1, len(streams), BINS))[:, :, :, stream].flatten(2)
        self._twins = [
            [(critic[f"weights.{layer}"][twin].T, critic[f"biases.{layer}"][twin, 0]) for layer in range(3)]
            for twin in range(2)
        ]
        unit = checkpoint.learned["return_scale.largest"][stream] / LARGEST_RETURN / strength
        self._returns = (bin_centres() * unit)[None]

    def forward(
        self, obs: Sequence[Tensor], encoding: Tensor, distribution: Distribution, memory: Tensor | None
    ) -> tuple[Tensor, None]:
        gaussian, branches = distribution
        action = [gaussian.to_action(gaussian.mean)] if gaussian else []
        inputs = join([self.encoder(obs)[0], *[encoding] * self._recurrent, *action])
        values = []
        for twin in self._twins:
            x = inputs
            for layer, (weight, bias) in enumerate(twin):
                x = functional.linear(layer_norm(x).relu() if layer else x, weight, bias)
            logits = x[:, :BINS]
            if branches:
                chances = join([each.softmax(1) for each in branches.logits])
                of_choices = x[:, BINS:].reshape(-1, chances.shape[1], BINS)
                logits = logits + (of_choices * chances.reshape(-1, chances.shape[1], 1)).sum(1)
            values.append(functional.linear(logits.softmax(1), self._returns))
        return (values[0] + values[1]) * 0.5, None
