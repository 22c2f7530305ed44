"""Runs an `.onnx` file, fed as Unity feeds it."""

import logging
from collections.abc import Collection, Sequence
from pathlib import Path

import numpy as np
import onnx

from sparring.base.errors import SparringError, listed
from sparring.base.files import require_within
from sparring.onnx.runtime import load_runtime
from sparring.onnx.unity.dummy_row import cleared_shape, is_cleared
from sparring.onnx.unity.engines import Shape, choose_engine, input_names, input_shapes
from sparring.onnx.unity.outputs import PROBABILITIES, VALUE
from sparring.settings.run import Engine
from sparring.tools.playing.interface import Decision
from sparring_envs import ActionSpec, ActionTuple, BehaviorSpec
from sparring_envs.wire.decode import Misread

logger = logging.getLogger(__name__)

_MOST_GIB = 1
_OTHER_INPUTS = ("action_masks", "recurrent_in")


class OnnxModel:
    """A `Model` that runs an `.onnx` file of Sparring's or ML-Agents' in ONNX Runtime."""

    def __init__(self, path: Path, seed: int | None, content: bytes | None = None) -> None:
        """Opens the model in the file at `path`, or the one in `content`, which messages then name so."""
        self._path = path
        self._random = np.random.default_rng(seed)
        onnxruntime = load_runtime()
        if not onnxruntime:
            raise SparringError(f"{path} cannot be played without ONNX Runtime. Name its run or checkpoint instead.")
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        options.log_severity_level = 4
        onnxruntime.set_seed(int(self._random.integers(2**31)))
        if not content:
            require_within(path, path.stat().st_size, _MOST_GIB, "model")
        try:
            data = content or path.read_bytes()
            self._session = onnxruntime.InferenceSession(data, options, providers=["CPUExecutionProvider"])
        except Exception as error:
            raise SparringError(
                f"{path} is not an ONNX model that can be run ({str(error)[:200]}). Export it again."
            ) from error
        self._inputs = {each.name: tuple(each.shape[1:]) for each in self._session.get_inputs()}
        self._outputs = [each.name for each in self._session.get_outputs()]
        if not {"version_number", "memory_size"}.issubset(self._outputs):
            raise SparringError(
                f"{path} is an ONNX model, but not one for Unity's agents: it has the inputs {listed(self._inputs)} "
                f"and the outputs {listed(set(self._outputs))}, with no version_number and memory_size. "
                "Use a model that Sparring or ML-Agents exported."
            )
        try:
            outputs = self._run({name: np.ones((1, *shape), np.float32) for name, shape in self._inputs.items()})
            self.memory_size = int(outputs["memory_size"].item())
            self.is_for_package_1 = outputs["version_number"].item() < 3
            size, branches = (outputs.get(f"{kind}_action_output_shape", ()) for kind in ("continuous", "discrete"))
        except Exception as error:
            raise SparringError(
                f"{path} cannot be run as a model of Sparring's or ML-Agents' ({str(error)[:200]}). Export it again."
            ) from error
        if self.memory_size and not ("recurrent_in" in self._inputs and "recurrent_out" in outputs):
            message = "%s declares a memory of %d, but has no recurrent input and output. It is played without one."
            logger.warning(message, path, self.memory_size)
            self.memory_size = 0
        extras = {"value": VALUE, "probabilities": PROBABILITIES}
        self.extra_outputs = {name for name, key in extras.items() if key in outputs}
        self.actions = ActionSpec(int(np.sum(size)), tuple(int(each) for each in np.ravel(branches) if each))
        self._sensors = {
            name: shape for name, shape in self._inputs.items() if name not in _OTHER_INPUTS and all(shape)
        }
        self._naming: Engine = "sentis" if all(name.startswith("obs_") for name in self._sensors) else "barracuda1"
        self.description = (
            f"observations {list(self._sensors.values())}, {self.actions.continuous_size} continuous actions and "
            f"discrete branches {list(self.actions.discrete_branches)}"
        )
        lists = {name for name, shape in self._sensors.items() if len(shape) == 2}
        nodes = onnx.load_from_string(data).graph.node
        self._transposed = any(node.op_type == "Transpose" and node.input[0] in lists for node in nodes)
        """Barracuda writes an entity list's rows into transposed storage, which a model for it undoes."""
        self.uncleared: Collection[int] = ()

    def takes(self, sensors: Sequence[Shape]) -> bool:
        shapes = input_shapes(sensors, self._naming)
        wanted = {name: cleared_shape(shape, "sentis") for name, shape in shapes.items() if all(shape)}
        return wanted == {name: cleared_shape(shape, "sentis") for name, shape in self._sensors.items()}

    def adapt_to(self, spec: BehaviorSpec, package_version: str, misread: Misread | None = None) -> bool:
        if package_version:
            # It is fed as this game's own engine would feed it, even if it was exported for another.
            engine = choose_engine("auto", package_version)
            self._transposed = engine.startswith("barracuda")
            names = input_names([each.shape for each in spec.observation_specs], self._naming)
            self.uncleared = [at for at, name in enumerate(names) if not is_cleared(self._inputs.get(name, ()), engine)]
        # A model for package 1.x knows only the sum of its branches, and takes them from the game.
        size, branches = spec.action_spec
        own_size, own_branches = self.actions
        if self.is_for_package_1 and size == own_size and sum(branches) == sum(own_branches):
            self.actions = spec.action_spec
        return self.actions == spec.action_spec and self.takes([each.shape for each in spec.observation_specs])

    def decide(
        self, obs: list[np.ndarray], allowed: np.ndarray | None, memory: np.ndarray | None, deterministic: bool
    ) -> Decision:
        inputs = {"action_masks": allowed, "recurrent_in": None if memory is None else memory[:, None]}
        for name, sensor in zip(input_names([each.shape[1:] for each in obs], self._naming), obs, strict=True):
            if sensor.ndim == 3 and self._transposed:
                sensor = sensor.reshape(len(sensor), *sensor.shape[:0:-1]).transpose(0, 2, 1)
            before = inputs.get(name)
            inputs[name] = sensor if before is None else np.hstack((before, sensor))
        fed = {name: np.ascontiguousarray(inputs[name], np.float32) for name in self._inputs}
        outputs = self._run({name: each.reshape(len(each), *self._inputs[name]) for name, each in fed.items()})
        continuous, discrete = (self._output(outputs, kind, deterministic) for kind in ("continuous", "discrete"))
        new_memory = None if memory is None else outputs["recurrent_out"][:, 0]
        decision = Decision(ActionTuple(continuous, discrete), new_memory)
        if VALUE in outputs:
            decision.value = outputs[VALUE].reshape(-1)
        if PROBABILITIES in outputs:
            decision.probabilities = self._by_branch(outputs[PROBABILITIES])
        return decision

    def _by_branch(self, columns: np.ndarray) -> list[np.ndarray]:
        return np.split(columns, np.cumsum(self.actions.discrete_branches)[:-1], axis=1)

    def _output(self, outputs: dict[str, np.ndarray], kind: str, deterministic: bool) -> np.ndarray | None:
        if not (self.actions.continuous_size if kind == "continuous" else self.actions.discrete_size):
            return None
        if kind == "discrete" and self.is_for_package_1:
            # Unity draws these itself, from log-probabilities.
            scores = outputs["discrete_actions"]
            if not deterministic:
                scores = scores + self._random.gumbel(size=scores.shape)
            return np.column_stack([each.argmax(axis=1) for each in self._by_branch(scores)])
        name = f"deterministic_{kind}_actions" if deterministic else f"{kind}_actions"
        if name not in outputs:
            raise SparringError(f"{self._path} has no output {name}. Play it with sampled actions, or play its run.")
        return outputs[name]

    def _run(self, inputs: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
        return dict(zip(self._outputs, self._session.run(None, inputs), strict=True))
