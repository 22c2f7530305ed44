"""The agents of one behavior as the sub-environments of a Gymnasium vector environment."""

from typing import Any

import gymnasium
import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space, concatenate, create_empty_array

from sparring_envs.adapters.game import Game, Source
from sparring_envs.adapters.translate import AgentStep, Translator
from sparring_envs.exceptions import UnityEnvironmentException
from sparring_envs.specs import ActionTuple
from sparring_envs.steps import DecisionSteps


class UnityVectorEnv(VectorEnv):
    """Wraps the agents of one behavior as a Gymnasium vector environment.

    Takes the arguments of `UnityGymEnv`. The agents must all ask for decisions at the same time.
    """

    def __init__(
        self, game: Source = None, *, behavior: str | None = None, uint8_images: bool = False, **options: Any
    ) -> None:
        # Unity restarts an agent by itself, and waits for no further step to do so.
        self.metadata = {"autoreset_mode": AutoresetMode.SAME_STEP}
        self._game = Game(game, options)
        with self._game.closing_on_error():
            self._name = self._game.find_behavior(behavior)
        self._translator = Translator(self._name, self._game.env.behavior_specs[self._name], uint8_images)
        self.num_envs = len(self._decisions())
        self.single_observation_space = self._translator.observation_space()
        self.single_action_space = self._translator.action_space()
        self.observation_space = batch_space(self.single_observation_space, self.num_envs)
        self.action_space = batch_space(self.single_action_space, self.num_envs)
        self._slots: dict[int, int] = {}
        """Each agent id's place in a batch, in the order of the places. Empty until a reset."""

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        if not (seed is None or isinstance(seed, int)) or "reset_mask" in (options or {}):
            raise ValueError("All agents share one game, which resets as a whole. Give one seed and no reset_mask.")
        super().reset(seed=seed)
        self._game.reset(seed)
        self._game.find_behavior(self._name)
        self._assign_slots([], self._decisions())
        obs, _, _, _, infos = self._batch({})
        return obs, infos

    def step(self, actions: Any) -> tuple[Any, np.ndarray, np.ndarray, np.ndarray, dict[str, Any]]:
        self._require_reset()
        batch = self._translator.actions(actions, self.num_envs)
        rows = [self._slots[agent] for agent in self._decisions()]
        self._game.env.set_actions(self._name, ActionTuple(batch.continuous[rows], batch.discrete[rows]))
        self._game.step()
        # With a decision period, an ending comes when it happens, and the agent asks again with the others.
        ended: dict[int, AgentStep] = {}
        for _ in self._game.exchanges(repr(self._name)):
            decisions, endings = self._game.env.get_steps(self._name)
            for agent in self._slots.keys() & endings.keys():
                ended.setdefault(self._slots[agent], self._translator.report(endings[agent]))
            if decisions:
                break
        kept = [None if slot in ended and agent not in decisions else agent for agent, slot in self._slots.items()]
        self._assign_slots(kept, decisions)
        return self._batch(ended)

    def action_masks(self) -> np.ndarray:
        """Returns the action masks as (agents, choices): True for each allowed choice, branch after branch."""
        self._require_reset()
        decisions = self._decisions()
        return np.stack([self._translator.flat_mask(decisions[agent]) for agent in self._slots])

    def close_extras(self, **kwargs: Any) -> None:
        self._game.close()

    def _require_reset(self) -> None:
        if not self._slots:
            raise gymnasium.error.ResetNeeded("No episode is running. Call reset() first.")

    def _decisions(self) -> DecisionSteps:
        return self._game.env.get_steps(self._name)[0]

    def _assign_slots(self, kept: list[int | None], decisions: DecisionSteps) -> None:
        """Gives new agent ids the slots that are not `kept`: an agent that is disabled and enabled changes its id."""
        asking = set(decisions.agent_id.tolist())
        staying = {agent for agent in kept if agent is not None}
        self._slots = {}
        if len(asking) != self.num_envs or not staying <= asking:
            raise UnityEnvironmentException(
                f"UnityVectorEnv needs the same {self.num_envs} agents of {self._name!r} to decide together, but "
                f"{len(asking)} asked, and {len(staying - asking)} that are still playing did not. Use "
                "UnityParallelEnv for agents that come, go or decide at different times."
            )
        new = iter(sorted(asking - staying))
        for slot, agent in enumerate(kept or [None] * self.num_envs):
            self._slots[next(new) if agent is None else agent] = slot

    def _batch(self, ended: dict[int, AgentStep]) -> tuple[Any, np.ndarray, np.ndarray, np.ndarray, dict[str, Any]]:
        decisions = self._decisions()
        asking = [self._translator.report(decisions[agent]) for agent in self._slots]
        infos: dict[str, Any] = {}
        for slot, report in enumerate(asking):
            final = {"final_obs": ended[slot].obs, "final_info": ended[slot].info} if slot in ended else {}
            infos = self._add_info(infos, report.info | final, slot)
        empty: Any = create_empty_array(self.single_observation_space, self.num_envs)
        obs = concatenate(self.single_observation_space, [report.obs for report in asking], empty)
        outcomes = [ended.get(slot, report) for slot, report in enumerate(asking)]
        _, rewards, terminated, truncated, _ = zip(*outcomes, strict=True)
        return obs, np.array(rewards), np.array(terminated), np.array(truncated), infos
