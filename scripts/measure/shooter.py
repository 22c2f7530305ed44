"""A top-down shooter with both kinds of action, and with deaths.

Train on it with: learn --auto --env gym:scripts.measure.shooter:Sparring/Shooter --num-envs 10
"""

import gymnasium
import numpy as np
from gymnasium import spaces

ENEMIES, TIME_LIMIT, RELOAD = 3, 200, 6
SPEED, ENEMY_SPEED, RANGE, TOUCH = 0.06, 0.035, 0.45, 0.1


class Shooter(gymnasium.Env):
    """A shot kills the nearest enemy in range for 1, a miss costs 0.2, and a touch is fatal."""

    observation_space = spaces.Box(-np.inf, np.inf, (3 + 3 * ENEMIES,))
    action_space = spaces.Tuple((spaces.Box(-1, 1, (2,)), spaces.Discrete(2)))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self._place, self._reload = np.zeros(2), 0
        self._enemies = np.array([self._far_place() for _ in range(ENEMIES)])
        return self._view(), {}

    def step(self, action):
        run, fires = action
        self._place = np.clip(self._place + SPEED * run, -1, 1)
        offsets, distances = self._offsets()
        reward, self._reload = 0.0, max(self._reload - 1, 0)
        if fires and not self._reload:
            self._reload, reward = RELOAD, -0.2
            if distances.min() < RANGE:
                self._enemies[distances.argmin()], reward = self._far_place(), 1.0
                offsets, distances = self._offsets()
        self._enemies -= ENEMY_SPEED * offsets / distances[:, None]
        is_dead = bool(distances.min() < TOUCH)
        return self._view(), reward - 2 * is_dead, is_dead, False, {}

    def _far_place(self):
        angle = self.np_random.uniform(0, 2 * np.pi)
        return self._place + self.np_random.uniform(0.8, 1.3) * np.array([np.cos(angle), np.sin(angle)])

    def _offsets(self):
        offsets = self._enemies - self._place
        return offsets, np.linalg.norm(offsets, axis=1) + 1e-9

    def _view(self):
        offsets, distances = self._offsets()
        nearest_first = np.column_stack([offsets, distances])[distances.argsort()]
        return np.float32([*self._place, self._reload, *nearest_first.ravel()])


gymnasium.register("Sparring/Shooter", Shooter, max_episode_steps=TIME_LIMIT, disable_env_checker=True)
