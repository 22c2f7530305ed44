"""A scene as a PettingZoo parallel environment."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import gymnasium
import pettingzoo

from sparring_envs.adapters.agent_registry import AgentRegistry
from sparring_envs.adapters.game import Source


class UnityParallelEnv(pettingzoo.ParallelEnv):
    """Wraps a Unity game as a PettingZoo parallel environment.

    `game` is a build, None for the Editor, or an open environment. `options` go to `UnityEnvironment`.
    """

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

    def render(self) -> None:
        """Does nothing: Unity draws its own window."""

    def close(self) -> None:
        self._registry.close()
