"""The inputs, outputs and constants that each Unity engine expects of a model."""

import copy
from collections.abc import Callable, Mapping
from itertools import accumulate, pairwise
from typing import Any, NamedTuple

import onnx
from torch import Tensor, nn

from sparring.base.errors import SparringError
from sparring.networks.actions import Distribution
from sparring.networks.actor import Actor
from sparring.networks.layers import join
from sparring.networks.manner import PLAIN, Actions, Habits, Manner
from sparring.onnx.graph import NotForBarracuda, Unsupported
from sparring.onnx.unity.dummy_row import cleared_shape, kept_empty
from sparring.onnx.unity.engines import ENGINE_NAMES, input_names, input_shapes
from sparring.onnx.unity.outputs import PROBABILITIES, VALUE, action_outputs
from sparring.onnx.unity.tracer import trace
from sparring.onnx.unity.workarounds import rules_for
from sparring.settings.run import Engine
from sparring_envs import ActionSpec, BehaviorSpec


class Extras(NamedTuple):
    """What a model may have beyond Unity's contract."""

    mistakes: float = 0.0
    """The chance that a sampled decision is a random one."""
    probabilities: bool = False
    value: nn.Module | None = None
    """Gives the value (rows, 1) and its own new memory, from the normalised observations, the actor's encoding and
    distribution, and that memory. It has a `memory_size`."""


NO_EXTRAS = Extras()
Outputs = tuple[Distribution, Actions, dict[str, Tensor]]
"""The action distribution, the deterministic actions, and the model's other outputs by name."""


class Exportable(NamedTuple):
    """A policy in the form that is traced."""

    act: Callable[[list[Tensor], Tensor | None, Tensor | None], Outputs]
    """It is given the raw observations, the action mask and the memory (rows, size)."""
    spec: BehaviorSpec
    memory_size: int
    culprit: str
    """What a message blames for an operation that cannot be exported."""
    samples: bool = True
    """Whether it acts by chance. If not, the outputs for sampled actions give the deterministic ones."""


def export_model(
    actor: Actor,
    engine: Engine,
    metadata: Mapping[str, str] | None = None,
    extras: Extras = NO_EXTRAS,
    manner: Manner = PLAIN,
    dials: Callable[[list[Tensor]], Tensor] | None = None,
) -> bytes:
    """Exports the actor, with its normaliser, `extras` and `manner`, as the bytes of a model that `engine` can run.

    `dials` gives the positions of its dials, from the raw observations.
    """
    actor = copy.deepcopy(actor).cpu().eval()
    actor.body.hidden.fold_norm()
    habits = Habits(manner_for(engine, manner), actor)
    bounds = list(
        accumulate((actor.memory_size, getattr(extras.value, "memory_size", 0), habits.memory_size), initial=0)
    )

    def act(obs: list[Tensor], allowed: Tensor | None, memory: Tensor | None) -> Outputs:
        own, critics, of_manner = (None if memory is None or a == b else memory[:, a:b] for a, b in pairwise(bounds))
        positions = dials(obs) if dials else None
        prepared, _ = actor.prepare(obs, own, positions)  # It is left out of the model unless the value needs it.
        features, goal, own = actor.features(obs, own, positions)
        encoding, own = actor.body.after_encoder(features, goal, own, 1)
        policy, actions, of_manner = habits(features, encoding, allowed, of_manner)
        outputs = {}
        if extras.probabilities and policy.discrete:
            outputs[PROBABILITIES] = join([logits.softmax(1) for logits in policy.discrete.logits])
        if extras.value:
            outputs[VALUE], critics = extras.value(prepared, encoding, policy, critics)
        if memory is not None:
            after = [each.flatten(1) for each in (own, critics, of_manner) if each is not None]
            traces, others = (after[:1], after[1:]) if actor.traces.size else ([], after)
            outputs["recurrent_out"] = join([*traces, kept_empty(obs, memory, join(others))] if others else traces)
        return policy, actions, outputs

    culprit = "An encoder under network_settings.encoders"
    policy = Exportable(act, actor.spec, bounds[-1], culprit, habits.manner.choosing != "steady")
    return write_model(policy, engine, metadata or {}, extras.mistakes)


def manner_for(engine: Engine, manner: Manner) -> Manner:
    """Returns the manner that a model has in an engine. Package 1.x has no memory to keep one in."""
    return PLAIN if engine == "barracuda1" else manner


def write_model(policy: Exportable, engine: Engine, metadata: Mapping[str, str], mistakes: float = 0) -> bytes:
    """Traces a policy into Unity's contract, and returns the ONNX model's bytes."""
    if policy.memory_size and engine == "barracuda1":
        raise SparringError(
            f"This network has network_settings.memory or `traces`, but {ENGINE_NAMES[engine]} cannot run a model with "
            "memory. Train a new run without them, or update the game's ML-Agents package to 2.0 or later."
        )
    try:
        model = _trace(policy, engine, mistakes)
    except NotForBarracuda as error:
        raise SparringError(
            f"{policy.culprit} uses {error}, which {ENGINE_NAMES[engine]} cannot be relied on to run. Rewrite it, or "
            "update the game's ML-Agents package to 3.0 or later."
        ) from None
    except Unsupported as error:
        raise SparringError(
            f"{policy.culprit} uses {error}, which cannot be exported. Rewrite it with the operations that "
            "`sparring docs networks` lists."
        ) from None
    properties = dict(metadata)
    if mistakes:
        properties["mistakes"] = f"{mistakes:g}"
    onnx.helper.set_model_props(model, properties)
    return model.SerializeToString()


def _trace(policy: Exportable, engine: Engine, mistakes: float) -> onnx.ModelProto:
    spec = policy.spec
    actions = spec.action_spec
    shapes = input_shapes([sensor.shape for sensor in spec.observation_specs], engine)
    if policy.memory_size:
        shapes = {name: cleared_shape(shape, engine) for name, shape in shapes.items()}
    if actions.discrete_size:
        shapes["action_masks"] = (sum(actions.discrete_branches),)
    if policy.memory_size:
        shapes["recurrent_in"] = (1, policy.memory_size)

    def outputs(inputs: dict[str, Tensor]) -> dict[str, Tensor]:
        allowed, memory = inputs.get("action_masks"), inputs.get("recurrent_in")
        obs = _observations(spec, engine, inputs)
        distribution, decided, others = policy.act(obs, allowed, None if memory is None else memory.flatten(1))
        if memory is not None:
            others["recurrent_out"] = others["recurrent_out"].unsqueeze(1)
        sampled = distribution if policy.samples else None
        return action_outputs(sampled, decided, allowed, mistakes, _model_version(engine)) | others

    constants = _constants(actions, policy.memory_size, engine)
    return trace(outputs, shapes, rules_for(engine), constants=constants, for_barracuda=engine.startswith("barracuda"))


def _observations(spec: BehaviorSpec, engine: Engine, inputs: dict[str, Tensor]) -> list[Tensor]:
    obs = []
    start = 0  # In the one vector of package 1.x.
    shapes = [sensor.shape for sensor in spec.observation_specs]
    for name, shape in zip(input_names(shapes, engine), shapes, strict=True):
        obs.append(inputs[name])
        if name == "vector_observation":
            obs[-1] = obs[-1][:, start : start + shape[0]]
            start += shape[0]
        elif len(shape) == 2 and engine.startswith("barracuda"):
            # Unity writes the rows into transposed storage.
            obs[-1] = obs[-1].transpose(1, 2).reshape(-1, *shape)
        elif len(shape) == 1:
            obs[-1] = obs[-1].flatten(1)
    return obs


def _model_version(engine: Engine) -> int:
    return 2 if engine == "barracuda1" else 3


def _constants(actions: ActionSpec, memory_size: int, engine: Engine) -> dict[str, Any]:
    old = engine == "barracuda1"
    choices = sum(actions.discrete_branches)
    constants: dict[str, Any] = {"version_number": [_model_version(engine)], "memory_size": [memory_size]}
    if actions.continuous_size:
        constants["continuous_action_output_shape"] = [actions.continuous_size]
    if choices:
        constants["discrete_action_output_shape"] = [choices if old else actions.discrete_branches]
    if old and not (actions.continuous_size and choices):
        constants["action_output_shape"] = [actions.continuous_size + choices]
        constants["is_continuous_control"] = [actions.continuous_size > 0]
    return constants
