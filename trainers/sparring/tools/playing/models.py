"""Finds the models in a run's folder, a checkpoint or an `.onnx` file."""

from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import attrs
import numpy as np

from sparring.base.errors import SparringError, listed
from sparring.base.rows import to_tensor
from sparring.base.state import Random
from sparring.collect.env_manager import TeamInfo
from sparring.collect.policy import Policy
from sparring.networks.devices import CPU
from sparring.networks.manner import PLAIN
from sparring.networks.model_dials import model_dials
from sparring.onnx.unity.engines import choose_engine
from sparring.onnx.unity.model import manner_for
from sparring.saving.behavior_folder import EARLIER, own_checkpoint
from sparring.saving.checkpoint import Checkpoint
from sparring.saving.choose import Which, best_seed, choose_checkpoints
from sparring.saving.logs import read_status
from sparring.saving.misread_images import as_the_game_shows
from sparring.saving.restore import export_checkpoint, load_actor
from sparring.settings.parameters import Sampler
from sparring.settings.run import RunSettings
from sparring.tools.playing.interface import Decision, Model
from sparring.tools.playing.onnx_model import OnnxModel
from sparring.tools.playing.random_play import MistakenModel, RandomModel
from sparring.training.curriculum import Curriculum
from sparring_envs import ActionTuple, BehaviorSpec
from sparring_envs.specs import describe_spec, same_shapes
from sparring_envs.wire.decode import Misread

ANY_BEHAVIOR = ""
"""The key of a model that plays whatever behavior it meets."""


class LoadedModel(NamedTuple):
    """A model, with where it came from, and its checkpoint unless it is an `.onnx` file."""

    model: Model
    source: str
    checkpoint: Checkpoint | None

    def with_mistakes(self, chance: float, seed: int) -> "LoadedModel":
        if not chance:
            return self
        source = f"{self.source}, {chance:.0%} mistakes"
        return self._replace(model=MistakenModel(self.model, chance, seed), source=source)


class CheckpointModel:
    """A `Model` of a checkpoint. In a game it plays as the model that would be exported for that game's package.

    Without a game, or if it cannot be exported, the actor itself runs on the CPU.
    """

    _exported: OnnxModel | None

    def __init__(self, checkpoint: Checkpoint, seed: int | None) -> None:
        self._spec = checkpoint.spec
        self._seed = int(np.random.default_rng(seed).integers(2**31))
        self._load(checkpoint)
        self.actions = self._spec.action_spec
        self.description = describe_spec(self._spec)
        self.uncleared: Collection[int] = ()

    def takes(self, sensors: Sequence[tuple[int, ...]]) -> bool:
        return list(sensors) == [each.shape for each in self._spec.observation_specs]

    def adapt_to(self, spec: BehaviorSpec, package_version: str, misread: Misread | None = None) -> bool:
        if not same_shapes(self._spec, spec):
            return False
        if misread is not None and (known := as_the_game_shows(self._checkpoint, misread)) is not self._checkpoint:
            self._load(known)
        engine = choose_engine("auto", package_version)
        if (manner := manner_for(engine, self._checkpoint.manner)) != self._checkpoint.manner:
            self._load(attrs.evolve(self._checkpoint, manner=manner))
        with suppress(SparringError):
            if not self._exported:
                content = export_checkpoint(self._checkpoint, self._actor, engine, {})
                self._exported = OnnxModel(Path("The exported model"), self._seed, content)
            self._exported.adapt_to(spec, package_version)
            self.uncleared = self._exported.uncleared
        return True

    def decide(
        self, obs: list[np.ndarray], allowed: np.ndarray | None, memory: np.ndarray | None, deterministic: bool
    ) -> Decision:
        if self._exported and not (deterministic and self._exported.is_for_package_1):
            return self._exported.decide(obs, allowed, memory, deterministic)
        size = self._actor.memory_size
        parts = (None, None) if memory is None else (memory[:, :size], memory[:, size:])
        own, habits = (each if each is not None and each.shape[1] else None for each in parts)
        dials = None
        if self._weighing and self._weighing.has_dials:
            dials = model_dials(self._weighing, self._checkpoint.dials, [to_tensor(each, CPU) for each in obs]).numpy()
        outputs = self._policies[bool(deterministic)].act(obs, allowed, own, habits=habits, dials=dials)
        actions = ActionTuple(outputs.get("continuous_action"), outputs.get("discrete_action"))
        after = [outputs[name] for name in ("memory", "habits") if name in outputs]
        return Decision(actions, np.hstack(after) if after else None)

    def _load(self, checkpoint: Checkpoint) -> None:
        self._checkpoint, self._weighing = checkpoint, checkpoint.weighing
        self._actor = load_actor(checkpoint)
        random = Random(self._seed)
        self._policies = {
            flag: Policy(self._actor, CPU, random, flag, manner=checkpoint.manner) for flag in (False, True)
        }
        self.memory_size = self._actor.memory_size + self._policies[True].habits.memory_size
        self._exported = None


def as_loaded(checkpoint: Checkpoint, source: str, seed: int | None) -> LoadedModel:
    return LoadedModel(CheckpointModel(checkpoint, seed), source, checkpoint)


def random_model(seed: int | None) -> LoadedModel:
    return LoadedModel(RandomModel(seed), "random", None)


def as_trained(loaded: LoadedModel, team: TeamInfo, seed: int) -> Model:
    """Returns a model in the plain manner, whose actions show what its policy makes of one observation."""
    if not loaded.checkpoint or loaded.checkpoint.manner == PLAIN:
        return loaded.model
    model = CheckpointModel(attrs.evolve(loaded.checkpoint, manner=PLAIN), seed)
    model.adapt_to(team.spec, team.package_version)
    return model


def find_models(path: Path | None, behavior: str | None, which: Which, seed: int | None) -> dict[str, LoadedModel]:
    """Loads the models at `path`, by behavior. No path means random play.

    An `.onnx` file does not name its behavior, and goes by `behavior` or by its file's name.
    """
    if path is None:
        return {ANY_BEHAVIOR: random_model(seed)}
    if path.is_dir():
        path = best_seed(path)
        checkpoints = choose_checkpoints(path, behavior, which)
    elif not path.is_file():
        nearby = sorted(each.name for pattern in ("*.onnx", "*.pt") for each in path.parent.glob(pattern))
        found = listed(nearby) if nearby else "no .onnx or .pt file"
        raise SparringError(f"There is no {path}. Its folder has {found}.")
    elif which not in (None, "last"):
        kind = "checkpoint" if isinstance(which, str) else "skill"
        raise SparringError(f"{path} is one model, so it has no {kind} {which!r}. Name its run instead.")
    elif path.suffix.lower() == ".onnx":
        return {behavior or path.stem: LoadedModel(OnnxModel(path, seed), str(path), None)}
    else:
        checkpoints = [own_checkpoint(path)]
    return {behavior or each.behavior: as_loaded(each, f"{path}, step {each.step}", seed) for each in checkpoints}


def behavior_of_file(stem: str) -> str:
    """Returns the behavior of a model whose file's name ends in a step, `-best` or the like."""
    return stem.rsplit("-", 2)[0] if stem.endswith(EARLIER) else stem.rpartition("-")[0]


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
