"""Models that act at random: always, as a baseline, or now and then, as a weaker bot."""

from collections.abc import Collection

import numpy as np

from sparring.tools.playing.interface import Decision, Model
from sparring_envs import ActionSpec, ActionTuple, BehaviorSpec
from sparring_envs.records import random_actions
from sparring_envs.wire.decode import Misread


class RandomModel:
    """A `Model` that takes uniformly random actions among those that are allowed. It fits any behavior."""

    memory_size = 0
    description = "random actions"
    uncleared: Collection[int] = ()

    def __init__(self, seed: int | None) -> None:
        self._random = np.random.default_rng(seed)
        self.actions = ActionSpec(0, ())

    def adapt_to(self, spec: BehaviorSpec, package_version: str, misread: Misread | None = None) -> bool:
        self.actions = spec.action_spec
        return True

    def decide(
        self, obs: list[np.ndarray], allowed: np.ndarray | None, memory: np.ndarray | None, deterministic: bool
    ) -> Decision:
        return Decision(_draw(self._random, self.actions, len(obs[0]), allowed), None)


class MistakenModel:
    """A `Model` whose decisions are, with some chance, replaced by random ones, as `export --mistakes` does it."""

    def __init__(self, model: Model, chance: float, seed: int | None) -> None:
        self._model = model
        self._chance = chance
        self._random = np.random.default_rng(None if seed is None else (seed, 1))
        self.actions = model.actions
        self.memory_size = model.memory_size
        self.description = model.description
        self.uncleared = model.uncleared

    def adapt_to(self, spec: BehaviorSpec, package_version: str, misread: Misread | None = None) -> bool:
        fits = self._model.adapt_to(spec, package_version, misread)
        self.actions = spec.action_spec
        self.memory_size = self._model.memory_size
        self.uncleared = self._model.uncleared
        return fits

    def decide(
        self, obs: list[np.ndarray], allowed: np.ndarray | None, memory: np.ndarray | None, deterministic: bool
    ) -> Decision:
        own, memory = self._model.decide(obs, allowed, memory, deterministic)
        if deterministic:
            return Decision(own, memory)
        random = _draw(self._random, self.actions, len(obs[0]), allowed)
        mistaken = self._random.random((len(obs[0]), 1)) < self._chance
        continuous = np.where(mistaken, random.continuous, own.continuous)
        return Decision(ActionTuple(continuous, np.where(mistaken, random.discrete, own.discrete)), memory)


def _draw(random: np.random.Generator, spec: ActionSpec, agents: int, allowed: np.ndarray | None) -> ActionTuple:
    return random_actions(random, spec, np.zeros((agents, 0), bool) if allowed is None else ~allowed)
