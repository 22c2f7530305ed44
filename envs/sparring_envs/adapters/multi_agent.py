"""A scene as a PettingZoo environment, in which agents act together or take turns.

Unity restarts each agent by itself, but PettingZoo allows no agent to come back. So one that has ended is left
idle until all have, and the next episode resets the scene.
"""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

import gymnasium
import pettingzoo

from sparring_envs.adapters.game import Game, Source
from sparring_envs.adapters.translate import AgentStep, Translator
from sparring_envs.exceptions import UnityActionException


class _SceneEnv:
    """Holds what PettingZoo's two APIs share: the game, and its agents with fixed names and one life an episode."""

    def __init__(self, game: Source = None, *, uint8_images: bool = False, **options: Any) -> None:
        self.metadata = {"name": "unity", "render_modes": []}
        self.render_mode = None
        self.agents: list[str] = []
        self.possible_agents: list[str] = []
        self.observation_spaces: dict[str, gymnasium.Space] = {}
        self.action_spaces: dict[str, gymnasium.Space] = {}
        self._uint8_images = uint8_images
        self._translators: dict[str, Translator] = {}
        self._game = Game(game, options)
        with self._game.closing_on_error():
            self._begin()

    def observation_space(self, agent: str) -> gymnasium.Space:
        return self.observation_spaces[agent]

    def action_space(self, agent: str) -> gymnasium.Space:
        return self.action_spaces[agent]

    def render(self) -> None:
        """Does nothing: Unity draws its own window."""

    def close(self) -> None:
        self._game.close()

    def _begin(self) -> dict[str, AgentStep]:
        self._live: dict[str, tuple[str, int]] = {}
        self._joined: Counter[str] = Counter()
        self._anyone_ended = False
        self._latest: dict[str, AgentStep] = self._collect_reports()
        return self._latest

    def _act(self, agent: str, action: Any) -> None:
        """Sets an agent's action for the next step. Does nothing for an agent that did not ask for a decision."""
        if agent not in self._live:
            raise UnityActionException(f"{agent!r} is not playing. Give actions only for the names in `agents`.")
        behavior, number = self._live[agent]
        if self._latest[agent].info["deciding"]:
            self._game.env.set_action_for_agent(behavior, number, self._translators[behavior].actions(action))

    def _step_game(self) -> dict[str, AgentStep]:
        """Steps the game until an agent must decide or all have ended.

        Returns a report for each agent that was playing or has joined.
        """
        waiting = {
            agent: AgentStep(last.obs, 0.0, False, False, last.info | {"deciding": False, "group_reward": 0.0})
            for agent, last in self._latest.items()
            if agent in self._live
        }
        self._game.step()
        self._latest = waiting | self._collect_reports()
        return self._latest

    def _collect_reports(self) -> dict[str, AgentStep]:
        reports: dict[str, AgentStep] = {}
        for _ in self._game.exchanges("this episode"):
            steps = {name: self._game.env.get_steps(name) for name in self._game.env.behavior_specs}
            for agent, (behavior, number) in list(self._live.items()):
                if number in steps[behavior][1]:
                    reports[agent] = self._report(behavior, steps[behavior][1][number], deciding=False)
                    self._anyone_ended = True
                    del self._live[agent]
            # After an ending, a new id may be that agent again, and the episode would never be over.
            if not self._anyone_ended:
                playing = set(self._live.values())
                deciding = {(name, int(n)) for name, (decisions, _) in steps.items() for n in decisions}
                for key in sorted(deciding - playing):
                    self._register(*key)
            asking = {
                agent: self._report(behavior, steps[behavior][0][number], deciding=True)
                for agent, (behavior, number) in self._live.items()
                if number in steps[behavior][0]
            }
            if asking or (self._anyone_ended and not self._live):
                break
        return reports | asking

    def _register(self, behavior: str, number: int) -> None:
        """Adds an agent to the episode, with a name and spaces.

        Names go by order of arrival, as Unity's ids need not survive a reset.
        """
        agent = f"{behavior}_{self._joined[behavior]}"
        self._joined[behavior] += 1
        self._live[agent] = behavior, number
        if behavior not in self._translators:
            spec = self._game.env.behavior_specs[behavior]
            self._translators[behavior] = Translator(behavior, spec, self._uint8_images)
        if agent not in self.action_spaces:
            self.possible_agents.append(agent)
            self.observation_spaces[agent] = self._translators[behavior].observation_space()
            self.action_spaces[agent] = self._translators[behavior].action_space()

    def _report(self, behavior: str, step: Any, deciding: bool) -> AgentStep:
        report = self._translators[behavior].report(step)
        return report._replace(info=report.info | {"behavior_name": behavior, "deciding": deciding})


class UnityParallelEnv(_SceneEnv, pettingzoo.ParallelEnv):
    """Wraps a Unity game as a PettingZoo parallel environment.

    `game` is a build, None for the Editor, or an open environment. `options` go to `UnityEnvironment`.
    """

    def reset(self, seed: int | None = None, options: dict | None = None) -> tuple[dict, dict]:
        self._game.reset(seed)
        reports = self._begin()
        self.agents = list(reports)
        return {a: each.obs for a, each in reports.items()}, {a: each.info for a, each in reports.items()}

    def step(self, actions: Mapping[str, Any]) -> tuple[dict, dict, dict, dict, dict]:
        if not self.agents:
            raise gymnasium.error.ResetNeeded("No episode is running. Call reset() first.")
        for agent, action in actions.items():
            self._act(agent, action)
        reports = self._step_game()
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
        self._game.reset(seed)
        self._cumulative_rewards: dict[str, float] = {}
        # No action earned what comes with a first observation.
        self._take({agent: each._replace(reward=0.0) for agent, each in self._begin().items()})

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
            self._act(agent, action)
            self._cumulative_rewards[agent] = 0.0
        self._clear_rewards()
        self._turns = self._turns[1:]
        if self._turns:
            self.agent_selection = self._turns[0]
        elif self.agents:
            self._take(self._step_game())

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
