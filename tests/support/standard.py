"""Gymnasium and PettingZoo environments whose answers are known."""

import gymnasium
import numpy as np
from gymnasium import spaces
from pettingzoo import ParallelEnv

ONE = np.ones(1, np.float32)


class Aim(gymnasium.Env):
    observation_space, action_space = spaces.Box(0, 2), spaces.Box(10, 20)

    def reset(self, seed=None, options=None):
        return ONE.copy(), {}

    def step(self, action):
        assert action in self.action_space
        return ONE.copy(), -abs(float(action[0]) - 17), True, False, {}


class Steady(Aim):
    def __init__(self, ending):
        self.ending = ending

    def step(self, action):
        return ONE.copy(), 1.0, self.ending == "terminated", self.ending == "truncated", {}


class Echo(ParallelEnv):
    """For three turns, copiers earn 1 for repeating a bit, and the contrary one for not. A third choice is masked."""

    possible_agents, metadata, render_mode = ("copier_0", "copier_1", "contrary_0"), {}, None

    def observation_space(self, agent):
        return spaces.Dict(observation=spaces.Discrete(2), action_mask=spaces.MultiBinary(3))

    def action_space(self, agent):
        return spaces.Discrete(3)

    def reset(self, seed=None, options=None):
        self.agents, self.turn = list(self.possible_agents), 0
        self.random = self.random if seed is None else np.random.default_rng(seed)
        return self.show(), {agent: {} for agent in self.agents}

    def show(self):
        self.bit = int(self.random.integers(2))
        return {agent: {"observation": self.bit, "action_mask": np.int8([1, 1, 0])} for agent in self.agents}

    def step(self, actions):
        assert set(actions) == set(self.agents) and 2 not in actions.values()
        rewards = {agent: float((each == self.bit) == ("copier" in agent)) for agent, each in actions.items()}
        seen, self.turn = self.show(), self.turn + 1
        self.agents = self.agents * (self.turn < 3)
        ended, cut = dict.fromkeys(seen, not self.agents), dict.fromkeys(seen, False)
        return seen, rewards, ended, cut, {agent: {} for agent in seen}


parallel_env = Echo
gymnasium.register("Aim-v0", Aim)
gymnasium.register("Steady-v0", Steady)
