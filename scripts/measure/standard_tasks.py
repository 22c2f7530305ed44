"""The public tasks that `auto.py` trains on, as Gymnasium environments that record every episode's return.

They need: pip install "gymnasium[mujoco,box2d]" minatar minigrid
Train on one with: learn --auto --env gym:scripts.measure.standard_tasks:Sparring/Breakout --num-envs 10
"""

from typing import ClassVar

import gymnasium
import numpy as np
from gymnasium import spaces


class Recorded(gymnasium.Wrapper):
    """Counts the steps of all copies in this process, and notes the count and the return as each episode ends."""

    steps = 0
    episodes: ClassVar[list[tuple[int, float]]] = []

    def reset(self, **options):
        self._return = 0.0
        return self.env.reset(**options)

    def step(self, action):
        observation, reward, ended, cut, info = self.env.step(action)
        Recorded.steps += 1
        self._return += float(reward)
        if ended or cut:
            Recorded.episodes.append((Recorded.steps, self._return))
        return observation, reward, ended, cut, info


def as_grid_sensor(env, one_hot):
    """Shows a task as Unity's grid sensor would: an image with one channel for each kind of thing."""
    shape = one_hot(env.reset(seed=0)[0]).shape
    space = spaces.Box(0, 255, shape, np.uint8)
    return gymnasium.wrappers.TransformObservation(env, lambda seen: one_hot(seen).astype(np.uint8) * 255, space)


def breakout():
    from minatar.gym import BaseEnv

    return as_grid_sensor(BaseEnv("breakout", use_minimal_action_set=True), lambda grid: grid)


def door_key():
    import minigrid  # noqa: F401 - registers its tasks

    # The agent's own 7 x 7 view. A cell holds a wall, an open door, a shut door, a key, the goal, or is not seen.
    def one_hot(seen):
        kind, _, state = np.moveaxis(seen["image"], 2, 0)
        door = kind == 4
        return np.stack([kind == 2, door & (state == 0), door & (state > 0), kind == 5, kind == 8, kind == 0], 2)

    return as_grid_sensor(gymnasium.make("MiniGrid-DoorKey-6x6-v0"), one_hot)


MAKERS = {
    "Walker2d": lambda: gymnasium.make("Walker2d-v4"),
    "Ant": lambda: gymnasium.make("Ant-v4"),
    "LunarLander": lambda: gymnasium.make("LunarLander-v3"),
    "Breakout": breakout,
    "DoorKey": door_key,
}
for name, make in MAKERS.items():
    gymnasium.register(f"Sparring/{name}", lambda make=make: Recorded(make()), disable_env_checker=True)
