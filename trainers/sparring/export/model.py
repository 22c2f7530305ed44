"""The inputs, outputs and constants that each Unity engine expects of a model."""

import copy
from typing import Any

import onnx
import torch
from torch import Tensor

from sparring.errors import SparringError
from sparring.export.engines import ENGINE_NAMES, input_names, input_shapes
from sparring.export.graph import Graph, NotForBarracuda, Unsupported
from sparring.export.tracer import Tracer
from sparring.networks.actions import Distribution
from sparring.networks.actor import Actor
from sparring.networks.layers import join
from sparring.settings.run import Engine
from sparring_envs import ActionSpec, BehaviorSpec, __version__


def export_model(actor: Actor, engine: Engine) -> bytes:
    """Exports the actor as the bytes of an ONNX model that `engine` can run."""
    if actor.memory_size and engine == "barracuda1":
        raise SparringError(
            f"network_settings.memory is set, but {ENGINE_NAMES[engine]} cannot run a model with memory. Remove it, or "
            "update the game's ML-Agents package to 2.0 or later."
        )
    frozen = copy.deepcopy(actor).cpu().eval()
    try:
        # Whatever was worked out from the batch size is frozen into the graph, and so shows as a difference.
        model, twin = (_trace(frozen, engine, batch) for batch in (7, 11))
        if model != twin:
            raise Unsupported("a tensor or a reshape that is made from the batch size")
    except NotForBarracuda as error:
        raise SparringError(
            f"An encoder under network_settings.encoders uses {error}, which {ENGINE_NAMES[engine]} cannot be relied "
            "on to run. Rewrite it, or update the game's ML-Agents package to 3.0 or later."
        ) from None
    except Unsupported as error:
        raise SparringError(
            f"An encoder under network_settings.encoders uses {error}, which cannot be exported. Rewrite it with the "
            "operations that `sparring docs networks` lists."
        ) from None
    return model.SerializeToString()


def _trace(actor: Actor, engine: Engine, batch: int) -> onnx.ModelProto:
    graph = Graph(for_barracuda=engine.startswith("barracuda"))
    spec = actor.spec
    tracer = Tracer(graph)
    actions = spec.action_spec
    shapes = input_shapes([sensor.shape for sensor in spec.observation_specs], engine)
    if actions.discrete_size:
        shapes["action_masks"] = (sum(actions.discrete_branches),)
    if actor.memory_size:
        shapes["recurrent_in"] = (1, actor.memory_size)
    inputs = {name: tracer.track(torch.ones(batch, *shape), name) for name, shape in shapes.items()}
    for name, tensor in inputs.items():
        graph.input(name, tensor.shape)
    with torch.no_grad(), torch.random.fork_rng(devices=[]), tracer:
        obs = actor.normalizer(_observations(spec, engine, inputs))
        distribution, memory = actor(obs, inputs.get("action_masks"), inputs.get("recurrent_in"))
        outputs = _version_2_actions(distribution) if engine == "barracuda1" else _actions(distribution)
    if memory is not None:
        outputs["recurrent_out"] = memory
    for name, value in _constants(actions, actor.memory_size, engine).items():
        graph.constant_output(name, value, direct=engine.startswith("barracuda"))
    for name, tensor in outputs.items():
        graph.output(name, tracer.name_of(tensor), tensor.shape, whole=not tensor.is_floating_point())
    return graph.model(__version__)


def _observations(spec: BehaviorSpec, engine: Engine, inputs: dict[str, Tensor]) -> list[Tensor]:
    obs = []
    start = 0
    shapes = [sensor.shape for sensor in spec.observation_specs]
    for name, shape in zip(input_names(shapes, engine), shapes, strict=True):
        obs.append(inputs[name])
        if name == "vector_observation":
            obs[-1] = obs[-1][:, start : (start := start + shape[0])]
        elif len(shape) == 2 and engine.startswith("barracuda"):
            # Unity writes the rows into transposed storage.
            obs[-1] = obs[-1].transpose(1, 2).reshape(-1, *shape)
    return obs


def _actions(distribution: Distribution) -> dict[str, Tensor]:
    outputs = {}
    if gaussian := distribution.continuous:
        outputs["continuous_actions"] = gaussian.to_action(gaussian.sample(torch.randn_like(gaussian.mean)))
        outputs["deterministic_continuous_actions"] = gaussian.to_action(gaussian.mean)
    if branches := distribution.discrete:
        outputs["discrete_actions"] = join([logits.softmax(1).multinomial(1) for logits in branches.logits])
        outputs["deterministic_discrete_actions"] = branches.mode()
    return outputs


def _version_2_actions(distribution: Distribution) -> dict[str, Tensor]:
    """Returns the action outputs of model version 2, for package 1.x.

    Unity draws discrete actions itself, from log-probabilities. Packages up to 1.6 read only `action`.
    """
    outputs = {}
    if gaussian := distribution.continuous:
        outputs["continuous_actions"] = gaussian.to_action(gaussian.sample(torch.randn_like(gaussian.mean)))
    if branches := distribution.discrete:
        outputs["discrete_actions"] = join([(logits.softmax(1) + 1e-30).log() for logits in branches.logits])
    if len(outputs) == 1:
        (outputs["action"],) = outputs.values()
    return outputs


def _constants(actions: ActionSpec, memory_size: int, engine: Engine) -> dict[str, Any]:
    old = engine == "barracuda1"
    choices = sum(actions.discrete_branches)
    constants: dict[str, Any] = {"version_number": [2 if old else 3], "memory_size": [memory_size]}
    if actions.continuous_size:
        constants["continuous_action_output_shape"] = [actions.continuous_size]
    if choices:
        constants["discrete_action_output_shape"] = [choices if old else actions.discrete_branches]
    if old and not (actions.continuous_size and choices):
        constants["action_output_shape"] = [actions.continuous_size + choices]
        constants["is_continuous_control"] = [actions.continuous_size > 0]
    return constants
