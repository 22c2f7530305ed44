"""A game with one agent as a Gymnasium environment."""

from typing import Any

import gymnasium
import numpy as np

from sparring_envs.adapters.game import Game, Source
from sparring_envs.adapters.translate import Translator
from sparring_envs.exceptions import UnityEnvironmentException
from sparring_envs.steps import DecisionStep, TerminalStep


class UnityGymEnv(gymnasium.Env):
    """Wraps a Unity game with one agent as a Gymnasium environment.

    `game` is a build, None for the Editor, or an open environment. `options` go to `UnityEnvironment`.
    """

    def __init__(
        self, game: Source = None, *, behavior: str | None = None, uint8_images: bool = False, **options: Any
    ) -> None:
        self._game = Game(game, options)
        with self._game.closing_on_error():
            name = self._game.find_behavior(behavior)
            self.behavior_spec = self._game.env.behavior_specs[name]
            self._translator = Translator(name, self.behavior_spec, uint8_images)
            self._only_step()
        self.observation_space = self._translator.observation_space()
        self.action_space = self._translator.action_space()
        self._asking: DecisionStep | None = None

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        self._game.reset(seed)
        self._game.find_behavior(self._translator.name)
        self._only_step()
        (self._asking,) = self._game.env.get_steps(self._translator.name)[0].values()
        report = self._translator.report(self._asking)
        return report.obs, report.info

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        self._require_asking()
        self._game.env.set_actions(self._translator.name, self._translator.actions(action))
        self._game.step()
        exchanges = self._game.exchanges(repr(self._translator.name))
        while True:
            next(exchanges)
            step = self._only_step()
            if step is not None:
                break
        self._asking = step if isinstance(step, DecisionStep) else None
        obs, reward, terminated, truncated, info = self._translator.report(step)
        return obs, reward, terminated, truncated, info

    def action_masks(self) -> np.ndarray:
        """Returns the action mask as sb3-contrib's MaskablePPO asks for it.

        It is True for each allowed choice, branch after branch.
        """
        return self._translator.flat_mask(self._require_asking())

    def close(self) -> None:
        self._game.close()

    def _require_asking(self) -> DecisionStep:
        if self._asking is None:
            raise gymnasium.error.ResetNeeded("No episode is running. Call reset() first.")
        return self._asking

    def _only_step(self) -> DecisionStep | TerminalStep | None:
        """Returns the agent's step in this exchange, if any: its terminal step, if it also began a new episode."""
        decisions, endings = self._game.env.get_steps(self._translator.name)
        agents = max(len(decisions), len(endings))
        if agents > 1:
            raise UnityEnvironmentException(
                f"UnityGymEnv needs one agent, but {self._translator.name!r} has {agents}. "
                "Use UnityVectorEnv, or leave one agent in the scene."
            )
        steps: list[DecisionStep | TerminalStep] = [*endings.values(), *decisions.values()]
        return steps[0] if steps else None
