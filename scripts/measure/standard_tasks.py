"""Public tasks in the form that the learning benchmark plays them.

They need: pip install minatar minigrid popgym lbforaging
Train on one with: learn --auto --env gym:scripts.measure.standard_tasks:Sparring/Breakout --num-envs 10
"""

import gymnasium
import numpy as np
from gymnasium import spaces


def as_grid_sensor(env, one_hot):
    """Shows a task as Unity's grid sensor would: an image with one channel for each kind of thing."""
    shape = one_hot(env.reset(seed=0)[0]).shape
    space = spaces.Box(0, 255, shape, np.uint8)
    return gymnasium.wrappers.TransformObservation(env, lambda seen: one_hot(seen).astype(np.uint8) * 255, space)


def breakout():
    from minatar.gym import BaseEnv

    return as_grid_sensor(BaseEnv("breakout", use_minimal_action_set=True), lambda grid: grid)


def door_key(size):
    import minigrid  # noqa: F401 - registers its tasks

    # The agent's own 7 x 7 view. A cell holds a wall, an open door, a shut door, a key, the goal, or is not seen.
    def one_hot(seen):
        kind, _, state = np.moveaxis(seen["image"], 2, 0)
        door = kind == 4
        return np.stack([kind == 2, door & (state == 0), door & (state > 0), kind == 5, kind == 8, kind == 0], 2)

    return as_grid_sensor(gymnasium.make(f"MiniGrid-DoorKey-{size}x{size}-v0"), one_hot)


def position_only_cart_pole():
    from popgym.envs import PositionOnlyCartPoleEasy

    return PositionOnlyCartPoleEasy()


gymnasium.register("Sparring/Breakout", breakout, disable_env_checker=True)
gymnasium.register("Sparring/DoorKey-6x6", door_key, disable_env_checker=True, kwargs={"size": 6})
gymnasium.register("Sparring/DoorKey-8x8", door_key, disable_env_checker=True, kwargs={"size": 8})
gymnasium.register("Sparring/PositionOnlyCartPole", position_only_cart_pole, disable_env_checker=True)
