"""A torch policy that was trained elsewhere, wrapped in Unity's contract."""

import copy
import os
from collections.abc import Sequence
from itertools import accumulate, pairwise
from pathlib import Path
from typing import get_args

import torch
from torch import Tensor, nn

from sparring.base.errors import SparringError
from sparring.base.files import write_for_user
from sparring.networks.actions import ACTION_RANGE, Branches, Distribution, Gaussian
from sparring.networks.layers import join
from sparring.networks.manner import likeliest
from sparring.onnx.graph import Unsupported
from sparring.onnx.unity.dummy_row import kept_empty
from sparring.onnx.unity.engines import choose_engine
from sparring.onnx.unity.model import Exportable, Outputs, write_model
from sparring.settings.run import Engine
from sparring_envs import ActionSpec, BehaviorSpec


def export_policy(
    module: nn.Module,
    spec: BehaviorSpec,
    path: str | os.PathLike[str],
    *,
    engine: Engine = "auto",
    deviation: float | Sequence[float] = 0.0,
    memory_size: int = 0,
) -> None:
    """Writes any torch policy as an `.onnx` file that Unity's agents can play.

    `module` is called with a batch from each sensor, and then the memory (batch, memory_size) if it has one. It returns
    the continuous actions, then the logits of each branch, then the new memory: as one tensor, or as a tuple of them.
    The model adds noise of `deviation` to the sampled continuous actions, clips them to [-1, 1], and applies the masks.
    """
    if not isinstance(module, nn.Module) or not isinstance(spec, BehaviorSpec):
        kinds = f"{type(module).__name__} and a {type(spec).__name__}"
        raise SparringError(f"export_policy takes a torch.nn.Module and a BehaviorSpec, but got a {kinds}.")
    if engine not in get_args(Engine):
        raise SparringError(f"engine is {engine!r}, but must be one of {', '.join(get_args(Engine))}.")
    if Path(path).suffix.lower() != ".onnx":
        raise SparringError(f"The path is {path}, but must end in .onnx.")
    if not all(each.isfinite().all() for each in module.parameters()):
        raise SparringError("The policy's weights hold NaN or infinity. Export an earlier one.")
    deviation = 0 if deviation is None else deviation
    deviations = torch.as_tensor(deviation, dtype=torch.float32).detach().cpu().reshape(1, -1)
    if deviations.shape[1] not in (1, spec.action_spec.continuous_size) or not (deviations >= 0).all():
        raise SparringError(
            f"deviation is {deviation}. Give one number of 0 or more, or one for each continuous action."
        )
    policy = _exportable(module, spec, deviations, memory_size)
    write_for_user(Path(path).expanduser(), write_model(policy, choose_engine(engine, ""), {}))


def _exportable(module: nn.Module, spec: BehaviorSpec, deviations: Tensor, memory_size: int) -> Exportable:
    """Returns a copy of the module whose outputs are split into an action distribution and a memory."""
    try:
        module = copy.deepcopy(module).cpu().float().eval()
    except (RuntimeError, TypeError) as error:
        problem = f"{str(error)[:200]} Give only the layers that act, as in a torch.nn.Sequential."
        raise SparringError(f"The policy cannot be copied: {problem}") from error
    log_std = (ACTION_RANGE * deviations).log()
    size, branches = spec.action_spec
    bounds = list(accumulate(branches, initial=size))

    def act(obs: list[Tensor], allowed: Tensor | None, memory: Tensor | None) -> Outputs:
        output = _run(module, obs if memory is None else [*obs, memory], spec.action_spec, memory_size)
        gaussian = Gaussian(output[:, :size] * ACTION_RANGE, log_std, squashed=False) if size else None
        logits = [output[:, start:end] for start, end in pairwise(bounds)]
        others = {} if memory is None else {"recurrent_out": kept_empty(obs, memory, output[:, bounds[-1] :])}
        policy = Distribution(gaussian, Branches(logits).masked(allowed) if logits else None)
        return policy, likeliest(policy), others

    return Exportable(act, spec, memory_size, "The policy")


def _run(module: nn.Module, inputs: list[Tensor], actions: ActionSpec, memory_size: int) -> Tensor:
    """Calls the module, and returns all of its outputs side by side."""
    shapes = [("batch", *each.shape[1:]) for each in inputs]
    try:
        result = module(*inputs)
    except Unsupported:
        raise
    except Exception as error:
        raise SparringError(
            f"The policy failed: {type(error).__name__}: {error}. It is called with tensors of the shapes {shapes}."
        ) from error
    parts = list(result) if isinstance(result, tuple | list) else [result]
    size, branches = actions
    found = [tuple(each.shape) if isinstance(each, Tensor) else (type(each).__name__,) for each in parts]
    wanted = size + sum(branches) + memory_size
    if any(len(each) != 2 for each in found) or sum(part.shape[1] for part in parts) != wanted:
        raise SparringError(
            f"The policy gave {found} for a batch of {len(inputs[0])}. It must give {wanted} numbers for each "
            f"agent: {size} continuous actions, the logits of the branches {list(branches)}, and "
            f"{memory_size} of memory."
        )
    return join(parts)
