"""One behavior in Gymnasium's terms: its spaces, its agents' reports, and their actions."""

from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces

from sparring_envs.exceptions import UnityActionException
from sparring_envs.specs import ActionTuple, BehaviorSpec, split_action
from sparring_envs.steps import DecisionStep, TerminalStep


class AgentStep(NamedTuple):
    """Holds one agent's step, in the form that `gymnasium.Env.step` returns."""

    obs: Any
    reward: float
    terminated: bool
    truncated: bool
    info: dict[str, Any]


class Translator:
    """Converts one behavior's spec, steps and actions between Unity's form and Gymnasium's."""

    def __init__(self, name: str, spec: BehaviorSpec, uint8_images: bool) -> None:
        self.name = name
        self._actions = spec.action_spec
        self._shapes = [sensor.shape for sensor in spec.observation_specs]
        self._as_bytes = [uint8_images and len(shape) == 3 for shape in self._shapes]
        names = [sensor.name for sensor in spec.observation_specs]
        # Old packages send no names, and torch refuses a dot in the name of a module.
        usable = all(names) and len(set(names)) == len(names) and "." not in "".join(names)
        self._keys = names if usable else [f"sensor_{index}" for index in range(len(names))]

    def observation_space(self) -> spaces.Space:
        """Returns a Box for one sensor, or a Dict of them for several.

        Floats are unbounded even in an image: only PNG sensors keep to [0, 1], and the spec does not tell them.
        """
        boxes: list[spaces.Space] = [
            spaces.Box(0, 255, shape, np.uint8) if as_bytes else spaces.Box(-np.inf, np.inf, shape, np.float32)
            for shape, as_bytes in zip(self._shapes, self._as_bytes, strict=True)
        ]
        return boxes[0] if len(boxes) == 1 else spaces.Dict(list(zip(self._keys, boxes, strict=True)))

    def action_space(self) -> spaces.Space:
        size, branches = self._actions
        box = spaces.Box(-1, 1, (size,), np.float32)
        if not branches:
            return box
        choices = spaces.Discrete(branches[0]) if len(branches) == 1 else spaces.MultiDiscrete(list(branches))
        return spaces.Tuple((box, choices)) if size else choices

    def report(self, step: DecisionStep | TerminalStep) -> AgentStep:
        """Converts a Unity step to Gymnasium's form. Its reward includes the group reward."""
        sensors = [
            (255 * sensor.clip(0, 1)).round().astype(np.uint8) if as_bytes else sensor.copy()
            for sensor, as_bytes in zip(step.obs, self._as_bytes, strict=True)
        ]
        obs = sensors[0] if len(sensors) == 1 else dict(zip(self._keys, sensors, strict=True))
        info: dict[str, Any] = {"group_id": int(step.group_id), "group_reward": float(step.group_reward)}
        if self._actions.discrete_size:
            masks = [branch.astype(np.int8) for branch in self._allowed(step)]
            mask = masks[0] if len(masks) == 1 else tuple(masks)
            info["action_mask"] = (None, mask) if self._actions.continuous_size else mask
        truncated = isinstance(step, TerminalStep) and bool(step.interrupted)
        terminated = isinstance(step, TerminalStep) and not truncated
        # A standard learner reads one reward, and a cooperative game often pays only the group.
        return AgentStep(obs, float(step.reward) + float(step.group_reward), terminated, truncated, info)

    def flat_mask(self, step: DecisionStep) -> np.ndarray:
        """Returns the action masks of all branches as one array, in which True means allowed."""
        return np.concatenate([np.zeros(0, bool), *self._allowed(step)])

    def actions(self, action: Any, agents: int | None = None) -> ActionTuple:
        """Checks one action of the space, or with `agents` a batch of them, and converts it to an `ActionTuple`."""
        size, branches = self._actions
        try:
            continuous, discrete = split_action(self._actions, action)
            continuous = _rows(continuous, agents, size)
            discrete = _rows(discrete, agents, len(branches))
            fits = ((discrete >= 0) & (discrete < branches) & (discrete == discrete.round())).all()
        except (TypeError, ValueError):
            fits = False
        if not fits:
            count = "an action" if agents is None else f"a batch of {agents} actions"
            raise UnityActionException(
                f"Behavior {self.name!r} expected {count} from {self.action_space()}, but got {action!r}."
            )
        return ActionTuple(continuous, discrete)

    def _allowed(self, step: DecisionStep | TerminalStep) -> list[np.ndarray]:
        if isinstance(step, TerminalStep) or step.action_mask is None:
            return [np.ones(size, bool) for size in self._actions.discrete_branches]
        return [~forbidden for forbidden in step.action_mask]


def _rows(values: Any, agents: int | None, size: int) -> np.ndarray:
    array = np.asarray(values, np.float64)
    if agents and size and array.shape[:1] != (agents,):
        raise ValueError("A transposed batch would pass the reshape.")
    return array.reshape(agents or 1, size)
