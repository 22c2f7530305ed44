"""Finds the models in a run's folder, a checkpoint or an `.onnx` file."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from sparring.base.errors import SparringError, listed
from sparring.base.state import Random
from sparring.collect.policy import Policy
from sparring.networks.devices import CPU
from sparring.saving.behavior_folder import best_seed, choose_checkpoints, own_checkpoint
from sparring.saving.checkpoint import Checkpoint
from sparring.saving.logs import read_status
from sparring.saving.restore import load_actor
from sparring.settings.parameters import Sampler
from sparring.settings.run import RunSettings
from sparring.tools.playing.interface import Decision, Model
from sparring.tools.playing.random_play import RandomModel
from sparring.training.curriculum import Curriculum
from sparring_envs import ActionTuple, BehaviorSpec
from sparring_envs.specs import describe_spec, same_shapes

ANY_BEHAVIOR = ""
"""The key of a model that plays whatever behavior it meets."""


class LoadedModel(NamedTuple):
    """A model, with where it came from, and its checkpoint unless it is an `.onnx` file."""

    model: Model
    source: str
    checkpoint: Checkpoint | None


class CheckpointModel:
    """A `Model` that runs a checkpoint's actor on the CPU."""

    def __init__(self, checkpoint: Checkpoint, seed: int | None) -> None:
        actor = load_actor(checkpoint)
        self._spec = checkpoint.spec
        random = Random(int(np.random.default_rng(seed).integers(2**31)))
        self._policies = {flag: Policy(actor, CPU, random, flag) for flag in (False, True)}
        self.actions = self._spec.action_spec
        self.memory_size = actor.memory_size
        self.description = describe_spec(self._spec)

    def takes(self, sensors: Sequence[tuple[int, ...]]) -> bool:
        return list(sensors) == [each.shape for each in self._spec.observation_specs]

    def adapt_to(self, spec: BehaviorSpec, package_version: str) -> bool:
        return same_shapes(self._spec, spec)

    def decide(
        self, obs: list[np.ndarray], allowed: np.ndarray | None, memory: np.ndarray | None, deterministic: bool
    ) -> Decision:
        outputs = self._policies[bool(deterministic)].act(obs, allowed, memory)
        actions = ActionTuple(outputs.get("continuous_action"), outputs.get("discrete_action"))
        return Decision(actions, outputs.get("memory"))


def find_models(
    path: Path | None, behavior: str | None, which: str | float, seed: int | None
) -> dict[str, LoadedModel]:
    """Loads the models at `path`, by behavior. No path means random play.

    An `.onnx` file does not name its behavior, and goes by `behavior` or by its file's name.
    """
    if path is None:
        return {ANY_BEHAVIOR: LoadedModel(RandomModel(seed), "random", None)}
    if path.is_dir():
        path = best_seed(path)
        checkpoints = choose_checkpoints(path, behavior, which)
    elif not path.is_file():
        nearby = sorted(each.name for pattern in ("*.onnx", "*.pt") for each in path.parent.glob(pattern))
        found = listed(nearby) if nearby else "no .onnx or .pt file"
        raise SparringError(f"There is no {path}. Its folder has {found}.")
    elif which != "last":
        kind = "checkpoint" if isinstance(which, str) else "skill"
        raise SparringError(f"{path} is one model, so it has no {kind} {which!r}. Name its run instead.")
    elif path.suffix.lower() == ".onnx":
        from sparring.tools.playing.onnx_model import OnnxModel

        return {behavior or path.stem: LoadedModel(OnnxModel(path, seed), str(path), None)}
    else:
        checkpoints = [own_checkpoint(path)]
    return {
        behavior or each.behavior: LoadedModel(CheckpointModel(each, seed), f"{path}, step {each.step}", each)
        for each in checkpoints
    }


def parameters_for(
    settings: RunSettings, seed: int, run: Path | None, checkpoints: Iterable[Checkpoint | None]
) -> dict[str, Sampler]:
    """Returns the environment parameters of the checkpoints' lessons.

    An `.onnx` file or a snapshot has no lessons, and gets the latest of the run that it lies in.
    """
    curriculum = Curriculum(settings, seed)
    shared = [each.shared for each in checkpoints if each and each.shared]
    if shared:
        curriculum.load_state_dict(shared[0]["curriculum"])
    elif run:
        curriculum.skip_to(read_status(run, "lesson_num") or {})
    curriculum.announce(name for name, each in (settings.environment_parameters or {}).items() if each.curriculum[1:])
    return curriculum.parameters()
