"""The policy that answers the game: a frozen copy of the actor, run by ONNX Runtime or by torch."""

import copy
import logging
from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from sparring.base.experience import Table
from sparring.base.reward_sensors import reward_sensors
from sparring.base.rows import to_tensor
from sparring.base.state import EXPLORATION, Random, Weights, copy_state
from sparring.networks.actor import Actor
from sparring.networks.layers import join
from sparring.networks.manner import PLAIN, Habits, Manner
from sparring.onnx.acting import LiveModel
from sparring.onnx.graph import Unsupported
from sparring_envs.records import as_float

logger = logging.getLogger(__name__)


class Policy:
    """Chooses the actions of a rollout with its own copy of the actor's weights, which change only through `load`.

    On a CPU it runs the exporter's translation of the actor, since torch's cost for each call is most of a small
    batch's time. `use_torch` turns that off.
    """

    def __init__(
        self,
        actor: Actor,
        device: torch.device,
        random: Random,
        deterministic: bool,
        use_torch: bool = False,
        manner: Manner = PLAIN,
    ) -> None:
        self.actor = copy.deepcopy(actor).to(device).eval().requires_grad_(False)
        self.habits = Habits(manner, self.actor)
        self._parts = len(sensors.parts.names) if (sensors := reward_sensors(actor.spec)) else 0
        self.weights = self.actor.state_dict()
        self.version = 0
        self._device = device
        self.random = random
        self._deterministic = deterministic
        self._samples = not deterministic and manner.choosing != "steady"
        self._model = None if use_torch or device.type != "cpu" else self._translate()
        self._run: Callable[[Table], Table] = self._model.bound_to(self.weights) if self._model else self._run_torch

    def load(self, weights: Weights, version: int) -> None:
        if EXPLORATION in weights:
            self.weights[EXPLORATION] = weights[EXPLORATION].clone()
        for name, tensor in self.weights.items():
            tensor.copy_(weights[name])
        self.version = version

    @property
    def exploration(self) -> float:
        """Returns how strongly its trainer explores, from 0 to 1."""
        return float(self.weights.get(EXPLORATION, 0))

    def with_weights(self, weights: Weights, manner: Manner = PLAIN) -> "Policy":
        """Returns a policy like this one with other weights, such as a self-play opponent's."""
        if not self._model or manner != self.habits.manner:
            other = Policy(self.actor, self._device, self.random, self._deterministic, not self._model, manner)
            other.load(weights, self.version)
            return other
        other = copy.copy(self)
        other.weights = copy_state(weights)
        other._run = self._model.bound_to(other.weights)
        return other

    def act(
        self,
        obs: list[np.ndarray],
        allowed: np.ndarray | None,
        memory: np.ndarray | None,
        noise: Table | None = None,
        habits: np.ndarray | None = None,
        dials: np.ndarray | None = None,
    ) -> Table:
        """Returns the columns of `decide` for a batch of agents, with `noise` or else fresh noise.

        `habits` is the memory of its manner, if that has one. `dials` are their positions, if the reward has parts.
        """
        rows = len(obs[0])
        branches = self.actor.spec.action_spec.discrete_branches
        inputs = {f"obs_{index}": sensor for index, sensor in enumerate(obs)}
        if branches:
            inputs["allowed"] = np.ones((rows, sum(branches)), bool) if allowed is None else allowed
        if memory is not None:
            inputs["memory"] = memory
        if habits is not None:
            inputs["habits"] = habits
        if self._parts:
            inputs["dials"] = np.zeros((rows, self._parts), np.float32) if dials is None else dials
        inputs |= noise or self.noise(rows)
        if self._model:
            inputs = {name: np.ascontiguousarray(as_float(each), np.float32) for name, each in inputs.items()}
        return self._run(inputs)

    def noise(self, rows: int) -> Table:
        """Draws the noise for so many decisions. A deterministic policy has none."""
        size, branches = self.actor.spec.action_spec
        noise = {}
        if size and self._samples:
            noise["normal"] = self.random.numpy.standard_normal((rows, size), np.float32)
        if branches and self._samples:
            noise["gumbel"] = self.random.numpy.gumbel(size=(rows, sum(branches))).astype(np.float32)
        return noise

    @torch.inference_mode()
    def _run_torch(self, inputs: Table) -> Table:
        outputs = decide(
            self.actor, self.habits, {name: to_tensor(each, self._device) for name, each in inputs.items()}
        )
        return {name: tensor.contiguous().numpy(force=True) for name, tensor in outputs.items()}

    def _translate(self) -> LiveModel | None:
        spec = self.actor.spec
        size, choices = spec.action_spec.continuous_size, sum(spec.action_spec.discrete_branches)
        widths = {"allowed": choices, "memory": self.actor.memory_size, "habits": self.habits.memory_size}
        widths["dials"] = self._parts
        if self._samples:
            widths |= {"normal": size, "gumbel": choices}
        shapes = {f"obs_{index}": sensor.shape for index, sensor in enumerate(spec.observation_specs)}
        shapes |= {name: (width,) for name, width in widths.items() if width}
        try:
            return LiveModel(lambda inputs: decide(self.actor, self.habits, inputs), self.actor, shapes)
        except Unsupported as error:
            logger.info("The policy acts through torch, more slowly, because it has %s.", error)
            return None


def decide(actor: Actor, habits: Habits, inputs: dict[str, Tensor]) -> dict[str, Tensor]:
    """Computes one step's actions, and the columns that learning needs of them. Without noise, the manner decides.

    `distribution` has the means and logits, and `memory` and `habits` are as they are after this step.
    """
    obs = [each for name, each in inputs.items() if name.startswith("obs_")]
    features, goal, memory = actor.features(obs, inputs.get("memory"), inputs.get("dials"))
    encoding, memory = actor.body.after_encoder(features, goal, memory, 1)
    distribution, decided, of_manner = habits(features, encoding, inputs.get("allowed"), inputs.get("habits"))
    outputs = {"entropy": distribution.entropy()}
    parameters = []
    sample = choices = None
    if (gaussian := distribution.continuous) and decided.continuous is not None:
        sample = gaussian.sample(inputs["normal"]) if "normal" in inputs else gaussian.mean
        outputs["continuous_action"] = gaussian.to_action(sample) if "normal" in inputs else decided.continuous
        parameters.append(gaussian.mean)
    if (branches := distribution.discrete) and decided.scores:
        choices = branches.sample(inputs["gumbel"]) if "gumbel" in inputs else decided.scores.mode()
        outputs["discrete_action"] = choices
        parameters += branches.logits
    outputs["distribution"] = join(parameters)
    if not actor.head.squashed:
        outputs["log_prob"] = distribution.log_prob(sample, choices)
        if sample is not None:
            outputs["continuous_sample"] = sample
    if memory is not None:
        outputs["memory"] = memory.flatten(1)
    if of_manner is not None:
        outputs["habits"] = of_manner
    return outputs
