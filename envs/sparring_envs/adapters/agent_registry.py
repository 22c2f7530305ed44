"""A scene's agents under PettingZoo's rules: fixed names, and one life each in an episode.

Unity restarts each agent by itself, but PettingZoo allows no agent to come back. So one that has ended is left
idle until all have, and the next episode resets the scene.
"""

from collections import Counter
from collections.abc import Mapping
from typing import Any

from gymnasium.spaces import Space

from sparring_envs.adapters.game import Game, Source
from sparring_envs.adapters.translate import AgentStep, Translator
from sparring_envs.exceptions import UnityActionException


class AgentRegistry:
    """Maps Unity's agent ids to PettingZoo's agent names, and tracks which agents are still in the episode."""

    def __init__(self, source: Source, uint8_images: bool, options: Mapping[str, Any]) -> None:
        self._game = Game(source, options)
        self._uint8_images = uint8_images
        self._translators: dict[str, Translator] = {}
        self._latest: dict[str, AgentStep] = {}
        # These grow in place, since the adapters show them as their own.
        self.possible_agents: list[str] = []
        self.observation_spaces: dict[str, Space] = {}
        self.action_spaces: dict[str, Space] = {}
        with self._game.closing_on_error():
            self._begin()

    def reset(self, seed: int | None) -> dict[str, AgentStep]:
        self._game.reset(seed)
        return self._begin()

    def act(self, agent: str, action: Any) -> None:
        """Sets an agent's action for the next step. Does nothing for an agent that did not ask for a decision."""
        if agent not in self._live:
            raise UnityActionException(f"{agent!r} is not playing. Give actions only for the names in `agents`.")
        behavior, number = self._live[agent]
        if self._latest[agent].info["deciding"]:
            self._game.env.set_action_for_agent(behavior, number, self._translators[behavior].actions(action))

    def step(self) -> dict[str, AgentStep]:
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

    def close(self) -> None:
        self._game.close()

    def _begin(self) -> dict[str, AgentStep]:
        self._live: dict[str, tuple[str, int]] = {}
        self._joined: Counter[str] = Counter()
        self._anyone_ended = False
        self._latest = self._collect_reports()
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
                for key in sorted({(name, int(n)) for name, both in steps.items() for n in both[0]} - playing):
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
