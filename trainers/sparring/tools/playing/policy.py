"""A trained policy, to be asked for actions."""

import os
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from sparring.base.errors import SparringError
from sparring.tools.playing.interface import Decision
from sparring_envs.records import as_float

if TYPE_CHECKING:
    from sparring.tools.playing.models import CheckpointModel
    from sparring.tools.playing.onnx_model import OnnxModel


class TrainedPolicy:
    """A trained policy that gives actions for observations. `load_policy` makes one."""

    def __init__(self, model: "CheckpointModel | OnnxModel") -> None:
        self._model = model

    def act(
        self,
        obs: Sequence[ArrayLike] | np.ndarray,
        action_mask: Sequence[ArrayLike] | None = None,
        memory: ArrayLike | None = None,
        deterministic: bool = False,
    ) -> Decision:
        """Returns the actions and new memory of a batch of agents.

        `obs` and `action_mask` are as `DecisionSteps` has them. A row of zeros in `memory` begins an episode.
        """
        model = self._model
        given = [obs] if isinstance(obs, np.ndarray) else obs
        sensors = [as_float(np.asarray(each)) for each in given]
        agents = len(sensors[0]) if sensors and sensors[0].ndim else 0
        if not model.takes([each.shape[1:] for each in sensors]) or any(len(each) != agents for each in sensors):
            raise SparringError(
                f"The policy has {model.description}, but got {[each.shape for each in sensors]}. Give a list with "
                "an array for each sensor, and in it a row for each agent."
            )
        choices = sum(model.actions.discrete_branches)
        forbidden = _rows("action_mask", None if action_mask is None else np.hstack(action_mask), agents, choices)
        remembered = _rows("memory", memory, agents, model.memory_size)
        if not agents:
            return Decision(model.actions.empty_action(0), remembered)
        allowed = None if forbidden is None else forbidden == 0
        return model.decide([each.astype(np.float32) for each in sensors], allowed, remembered, deterministic)


def _rows(name: str, values: ArrayLike | None, agents: int, width: int) -> np.ndarray | None:
    rows = np.zeros((agents, width), np.float32) if values is None else np.array(values, np.float32)
    if rows.shape != (agents, width):
        raise SparringError(f"{name} has the shape {rows.shape}, but {agents} agents need {(agents, width)}.")
    return rows if width else None


def load_policy(
    path: str | os.PathLike[str],
    behavior: str | None = None,
    checkpoint: str | int | None = None,
    seed: int | None = None,
    *,
    skill: float | None = None,
    outputs: Collection[str] = (),
) -> TrainedPolicy:
    """Loads a trained policy. `path` is a run's folder, a checkpoint or an `.onnx` file.

    In a folder, `behavior` chooses among several, and the best model is taken. `checkpoint` can be "last" or a step,
    or `skill` takes a weaker bot, from 0 to 1. `outputs` can have "value" and "probabilities", which each
    `Decision` then has. An `.onnx` file gives those that it was exported with.
    """
    # Here, so that importing `sparring` does not import torch.
    from sparring.tools.playing.models import CheckpointModel, find_models
    from sparring.tools.playing.onnx_model import OnnxModel
    from sparring.tools.playing.shipping import shipped_model

    place = Path(path).expanduser()
    which = None if checkpoint is None else str(checkpoint)
    models = find_models(place, behavior, which if skill is None else float(skill), seed)
    if len(models) > 1:
        raise SparringError(f"{path} has the behaviors {list(models)}. Choose one with behavior=.")
    model, _, source = next(iter(models.values()))
    wanted = [outputs] if isinstance(outputs, str) else outputs
    if source and wanted:
        model = OnnxModel(place, seed, shipped_model(source, place, "inference_engine", wanted))
    elif isinstance(model, OnnxModel) and (missing := set(wanted) - model.extra_outputs):
        raise SparringError(f"{path} lacks {sorted(missing)}. Export it again with --with, or load its run.")
    assert isinstance(model, CheckpointModel | OnnxModel)
    return TrainedPolicy(model)
