"""A scene as a PettingZoo environment, in which agents act together or take turns."""

from collections.abc import Mapping, Sequence
from typing import Any

import gymnasium
import pettingzoo

from sparring_envs.adapters.agent_registry import AgentRegistry
from sparring_envs.adapters.game import Source
from sparring_envs.adapters.translate import AgentStep
from sparring_envs.exceptions import UnityActionException


class _SceneEnv:
    """Holds what PettingZoo's two APIs share: the agents, their spaces and the game."""

    def __init__(self, game: Source = None, *, uint8_images: bool = False, **options: Any) -> None:
        self.metadata = {"name": "unity", "render_modes": []}
        self.render_mode = None
        self._registry = registry = AgentRegistry(game, uint8_images, options)
        self.possible_agents = registry.possible_agents
        self.observation_spaces, self.action_spaces = registry.observation_spaces, registry.action_spaces
        self.agents: list[str] = []

    def observation_space(self, agent: str) -> gymnasium.Space:
        return self.observation_spaces[agent]

    def action_space(self, agent: str) -> gymnasium.Space:
        return self.action_spaces[agent]

    def render(self) -> None:
        """Does nothing: Unity draws its own window."""

    def close(self) -> None:
        self._registry.close()


class UnityParallelEnv(_SceneEnv, pettingzoo.ParallelEnv):
    """Wraps a Unity game as a PettingZoo parallel environment.

    `game` is a build, None for the Editor, or an open environment. `options` go to `UnityEnvironment`.
    """

    def reset(self, seed: int | None = None, options: dict | None = None) -> tuple[dict, dict]:
        reports = self._registry.reset(seed)
        self.agents = list(reports)
        return {a: each.obs for a, each in reports.items()}, {a: each.info for a, each in reports.items()}

    def step(self, actions: Mapping[str, Any]) -> tuple[dict, dict, dict, dict, dict]:
        if not self.agents:
            raise gymnasium.error.ResetNeeded("No episode is running. Call reset() first.")
        for agent, action in actions.items():
            self._registry.act(agent, action)
        reports = self._registry.step()
        self.agents = [agent for agent, each in reports.items() if not (each.terminated or each.truncated)]
        obs, rewards, terminations, truncations, infos = (
            dict(zip(reports, column, strict=True)) for column in zip(*reports.values(), strict=True)
        )
        return obs, rewards, terminations, truncations, infos


class UnityAECEnv(_SceneEnv, pettingzoo.AECEnv):
    """Wraps a Unity game as a PettingZoo AEC environment.

    Takes the arguments of `UnityParallelEnv`. The agents that asked take a turn each, and then Unity steps.
    """

    _turns: Sequence[str] = ()
    """The agents that have yet to act before Unity steps."""

    def observe(self, agent: str) -> Any:
        return self._observations[agent]

    def reset(self, seed: int | None = None, options: dict | None = None) -> None:
        self._cumulative_rewards: dict[str, float] = {}
        # No action earned what comes with a first observation.
        self._take({agent: each._replace(reward=0.0) for agent, each in self._registry.reset(seed).items()})

    def step(self, action: Any) -> None:
        if not self._turns:
            raise gymnasium.error.ResetNeeded("No episode is running. Call reset() first.")
        agent = self._turns[0]
        if self.terminations[agent] or self.truncations[agent]:
            if action is not None:
                raise UnityActionException(f"{agent!r} has finished, so its action must be None.")
            self.agents.remove(agent)
            for table in (self.rewards, self._cumulative_rewards, self.terminations, self.truncations, self.infos):
                del table[agent]
        else:
            self._registry.act(agent, action)
            self._cumulative_rewards[agent] = 0.0
        self._clear_rewards()
        self._turns = self._turns[1:]
        if self._turns:
            self.agent_selection = self._turns[0]
        elif self.agents:
            self._take(self._registry.step())

    def _take(self, reports: dict[str, AgentStep]) -> None:
        self.agents = list(reports)
        self._observations = {agent: each.obs for agent, each in reports.items()}
        self.rewards = {agent: each.reward for agent, each in reports.items()}
        self.terminations = {agent: each.terminated for agent, each in reports.items()}
        self.truncations = {agent: each.truncated for agent, each in reports.items()}
        self.infos = {agent: each.info for agent, each in reports.items()}
        for agent, reward in self.rewards.items():
            self._cumulative_rewards[agent] = self._cumulative_rewards.get(agent, 0.0) + reward
        finished = [agent for agent, each in reports.items() if each.terminated or each.truncated]
        self._turns = finished + [agent for agent, each in reports.items() if each.info["deciding"]]
        self.agent_selection = self._turns[0]
