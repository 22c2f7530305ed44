"""`UnityToGymWrapper`, for scripts that use the API of either Gym or Gymnasium.

In the old Gym API, `reset` gives the observation alone, and `step` four values. In Gymnasium's, which ML-Agents has
used since July 2026, they give two and five. The way that they are called shows which the script expects.
"""

import dis
import itertools
import logging
import math
import sys
from collections.abc import Sequence
from functools import lru_cache
from types import CodeType
from typing import Any

import numpy as np

from sparring_envs.compat.old_gym import action_space, gym, unbounded
from sparring_envs.environment import BaseEnv
from sparring_envs.specs import ActionTuple
from sparring_envs.steps import DecisionSteps, TerminalSteps

logger = logging.getLogger(__name__)


class UnityGymException(gym.error.Error):
    """Raised when the game does not fit the Gym wrapper, or the wrapper is misused."""


class ActionFlattener:
    """Flattens discrete action branches into one Discrete space.

    Numbers every combination of the branches' choices. The last branch varies fastest.
    """

    def __init__(self, branched_action_space: Sequence[int]) -> None:
        combinations = itertools.product(*map(range, branched_action_space))
        self.action_lookup = {index: list(choices) for index, choices in enumerate(combinations)}
        self.action_space = gym.spaces.Discrete(len(self.action_lookup))

    def lookup_action(self, action: int) -> list[int]:
        """Returns the choice in each branch that a flat action stands for."""
        return self.action_lookup[int(action)]


class UnityToGymWrapper(gym.Env):
    """Wraps a Unity environment with one agent as an environment of Gym or Gymnasium."""

    metadata = {"render.modes": ["rgb_array"]}  # noqa: RUF012
    reward_range = (-math.inf, math.inf)

    def __init__(
        self,
        unity_env: BaseEnv,
        uint8_visual: bool = False,
        flatten_branched: bool = False,
        allow_multiple_obs: bool = False,
        action_space_seed: int | None = None,
    ) -> None:
        self._env = unity_env
        self.uint8_visual = uint8_visual
        self._allow_multiple_obs = allow_multiple_obs
        self.game_over = False
        self.gymnasium_api = False
        self._warned = False
        self.visual_obs: np.ndarray | None = None
        unity_env.reset()
        if len(unity_env.behavior_specs) != 1:
            raise UnityGymException(
                f"The Gym wrapper needs exactly one behavior, but the game has {list(unity_env.behavior_specs)}. "
                "Use UnityParallelEnv."
            )
        ((self.name, self.group_spec),) = unity_env.behavior_specs.items()
        self._report()
        self.observation_space = self._observation_space()
        actions = self.group_spec.action_spec
        if not (actions.is_continuous() or actions.is_discrete()):
            raise UnityGymException(
                f"The Gym wrapper needs one kind of action, but {self.name!r} has {actions}. "
                "Use sparring_envs.adapters.UnityGymEnv."
            )
        self.action_size = actions.continuous_size + actions.discrete_size
        flatten = flatten_branched and actions.discrete_size > 1
        self._flattener = ActionFlattener(actions.discrete_branches) if flatten else None
        self.action_space = self._flattener.action_space if self._flattener else action_space(actions)
        if action_space_seed is not None:
            self.action_space.seed(action_space_seed)

    def reset(self, **seed_and_options: Any) -> Any:
        """Takes up Gymnasium's API if it is given `seed` or `options`, or is called as in `obs, info = env.reset()`."""
        self._env.reset()
        self.game_over = False
        decisions, _ = self._report()
        observation = self._observe(decisions)
        unpacks_two = _caller_unpacks(2)
        if seed_and_options or (unpacks_two and len(observation) != 2):
            self.gymnasium_api = True
        if unpacks_two and not self.gymnasium_api and not self._warned:
            self._warned = True
            logger.warning("reset() gives the observation's two parts. For (obs, info), set env.gymnasium_api = True.")
        if seed_and_options.get("seed") is not None and hasattr(self, "_np_random"):
            super().reset(seed=seed_and_options["seed"])
        return (observation, {"step": decisions}) if self.gymnasium_api else observation

    def step(self, action: Any) -> tuple[Any, ...]:
        if self.game_over:
            raise UnityGymException("The episode is over. Call reset() before the next step().")
        if self._flattener:
            action = self._flattener.lookup_action(action)
        row = np.reshape(action, (1, -1))
        continuous = self.group_spec.action_spec.is_continuous()
        self._env.set_actions(self.name, ActionTuple(continuous=row) if continuous else ActionTuple(discrete=row))
        self._env.step()
        decisions, endings = self._report()
        self.game_over = len(endings) > 0
        steps = endings if self.game_over else decisions
        if _caller_unpacks(5):
            self.gymnasium_api = True
        if self.gymnasium_api:
            cut = self.game_over and bool(endings.interrupted[0])
            return self._observe(steps), float(steps.reward[0]), self.game_over and not cut, cut, {"step": steps}
        return self._observe(steps), steps.reward[0], self.game_over, {"step": steps}

    def render(self, mode: str = "rgb_array") -> np.ndarray | None:
        """Returns the first image of the latest observation, or None if it has none."""
        return self.visual_obs

    def seed(self, seed: Any = None) -> None:
        """Only logs a warning, since a running game cannot be seeded."""
        logger.warning("A running game cannot be seeded. Give the seed to UnityEnvironment.")

    def close(self) -> None:
        self._env.close()

    def _report(self) -> tuple[DecisionSteps, TerminalSteps]:
        decisions, endings = self._env.get_steps(self.name)
        agents = max(len(decisions), len(endings))
        if agents > 1:
            raise UnityGymException(
                f"The Gym wrapper needs one agent, but the game has {agents}. "
                "Use sparring_envs.adapters.UnityVectorEnv."
            )
        return decisions, endings

    def _observation_space(self) -> Any:
        shapes = [sensor.shape for sensor in self.group_spec.observation_specs]
        high, dtype = (255, np.uint8) if self.uint8_visual else (1, np.float32)
        spaces = [gym.spaces.Box(0, high, shape, dtype) for shape in shapes if len(shape) == 3]
        if size := sum(shape[0] for shape in shapes if len(shape) == 1):
            spaces.append(unbounded((size,)))
        if not spaces:
            raise UnityGymException(
                f"The Gym wrapper needs an image or a vector, but {self.name!r} observes {shapes}. "
                "Use sparring_envs.adapters.UnityGymEnv."
            )
        return gym.spaces.Tuple(spaces) if self._allow_multiple_obs else spaces[0]

    def _observe(self, steps: DecisionSteps | TerminalSteps) -> Any:
        sensors = [sensor[0] for sensor in steps.obs]
        parts = [sensor for sensor in sensors if sensor.ndim == 3]
        if self.uint8_visual:
            parts = [(255 * image).astype(np.uint8) for image in parts]
        self.visual_obs = parts[0] if parts else None
        if vectors := [sensor for sensor in sensors if sensor.ndim == 1 and sensor.size]:
            parts.append(np.concatenate(vectors))
        return parts if self._allow_multiple_obs else parts[0]


def _caller_unpacks(count: int) -> bool:
    """Returns whether the code that called our caller unpacks the result into `count` names."""
    frame = sys._getframe(2)
    return _unpacked_after(frame.f_code, frame.f_lasti) == count


@lru_cache
def _unpacked_after(code: CodeType, offset: int) -> int | None:
    following = next((each for each in dis.get_instructions(code) if each.offset > offset), None)
    return following.arg if following and following.opname == "UNPACK_SEQUENCE" else None
