"""The inputs, outputs and constants that each Unity engine expects of a model."""

import copy
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import onnx
from torch import Tensor, nn

from sparring.base.errors import SparringError
from sparring.networks.actions import Distribution
from sparring.networks.actor import Actor
from sparring.networks.layers import join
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


PLAIN = Extras()
Outputs = tuple[Distribution, dict[str, Tensor]]
"""The action distribution, and the model's other outputs by name."""


class Exportable(NamedTuple):
    """A policy in the form that is traced."""

    act: Callable[[list[Tensor], Tensor | None, Tensor | None], Outputs]
    """It is given the raw observations, the action mask and the memory."""
    spec: BehaviorSpec
    memory_size: int
    culprit: str
    """What a message blames for an operation that cannot be exported."""


def export_model(
    actor: Actor, engine: Engine, metadata: Mapping[str, str] | None = None, extras: Extras = PLAIN
) -> bytes:
    """Exports the actor, with its normaliser and `extras`, as the bytes of an ONNX model that `engine` can run."""
    actor = copy.deepcopy(actor).cpu().eval()
    size = actor.memory_size
    memory_size = size + getattr(extras.value, "memory_size", 0)  # A critic's memory travels after the actor's.

    def act(obs: list[Tensor], allowed: Tensor | None, memory: Tensor | None) -> Outputs:
        own, critics = (None, None) if memory is None else (memory[:, :, :size], memory[:, :, size:])
        prepared, own = actor.prepare(obs, own)
        encoding, own = actor.body(prepared, own)
        distribution = actor.head(encoding, allowed)
        outputs = {}
        if extras.probabilities:
            outputs[PROBABILITIES] = join([logits.softmax(1) for logits in distribution.discrete.logits])
        if extras.value:
            outputs[VALUE], critics = extras.value(prepared, encoding, distribution, critics)
        if memory is not None and own is not None:
            after = own if size == memory_size else join([own, critics], 2)  # type: ignore[list-item]
            outputs["recurrent_out"] = after if actor.traces.size else kept_empty(obs, memory, after)
        return distribution, outputs

    policy = Exportable(act, actor.spec, memory_size, "An encoder under network_settings.encoders")
    return write_model(policy, engine, metadata or {}, extras.mistakes)


def write_model(policy: Exportable, engine: Engine, metadata: Mapping[str, str], mistakes: float = 0) -> bytes:
    """Traces a policy into Unity's contract, and returns the ONNX model's bytes."""
    if policy.memory_size and engine == "barracuda1":
        raise SparringError(
            f"network_settings.memory is set, but {ENGINE_NAMES[engine]} cannot run a model with memory. "
            "Remove it, and `traces`, or update the game's ML-Agents package to 2.0 or later."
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
        allowed = inputs.get("action_masks")
        distribution, others = policy.act(_observations(spec, engine, inputs), allowed, inputs.get("recurrent_in"))
        return action_outputs(distribution, allowed, mistakes, _model_version(engine)) | others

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
