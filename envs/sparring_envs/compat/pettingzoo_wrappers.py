"""ML-Agents' PettingZoo wrappers, whose agents are those of the current exchange.

They have the API of PettingZoo 1.15, with one `done`, until `reset` is given `seed` or `options`. Then they have the
current one, with terminations and truncations, as ML-Agents has had since it moved to Gymnasium.
"""

import contextlib
from collections.abc import Collection, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from sparring_envs.compat.old_gym import action_space, gym, unbounded
from sparring_envs.environment import BaseEnv
from sparring_envs.exceptions import UnityActionException, UnityEnvironmentException
from sparring_envs.extras import import_extra
from sparring_envs.side_channels import SideChannel
from sparring_envs.specs import ActionTuple, BehaviorSpec, split_action
from sparring_envs.steps import DecisionStep, TerminalStep

pettingzoo: Any = import_extra("pettingzoo", "pettingzoo")

_SEPARATOR = "?agent_id="
_NOT_GIVEN: Any = object()


class _Turn(NamedTuple):
    """Holds one agent's decision or terminal step, in the form of PettingZoo 1.15."""

    agent: str
    obs: Any
    reward: float
    done: bool
    info: dict[str, Any]


def _turn(behavior: str, spec: BehaviorSpec, step: DecisionStep | TerminalStep) -> _Turn:
    info = {"behavior_name": behavior, "group_id": step.group_id, "group_reward": step.group_reward}
    if isinstance(step, TerminalStep):
        info["interrupted"] = step.interrupted
    obs: Any = step.obs[0] if len(step.obs) == 1 else step.obs
    if branches := spec.action_spec.discrete_branches:
        mask = step.action_mask if isinstance(step, DecisionStep) else None
        obs = {"observation": step.obs, "action_mask": mask or [np.zeros(size, bool) for size in branches]}
    return _Turn(f"{behavior}{_SEPARATOR}{step.agent_id}", obs, step.reward, isinstance(step, TerminalStep), info)


def _observation_space(spec: BehaviorSpec) -> Any:
    sensors = [unbounded(sensor.shape) for sensor in spec.observation_specs]
    if masks := [gym.spaces.MultiBinary(size) for size in spec.action_spec.discrete_branches]:
        return gym.spaces.Dict({"observation": gym.spaces.Tuple(sensors), "action_mask": gym.spaces.Tuple(masks)})
    return sensors[0] if len(sensors) == 1 else gym.spaces.Tuple(sensors)


def _action_row(spec: BehaviorSpec, action: Any) -> ActionTuple:
    """Converts an action to one row. Raises a ValueError or a TypeError if the action is outside its space."""
    size, branches = spec.action_spec
    continuous, discrete = split_action(spec.action_spec, action)
    continuous = np.reshape(continuous, (1, size))
    discrete = np.reshape(discrete, (1, len(branches)))
    if not (abs(continuous) <= 1).all():
        raise ValueError
    if not ((discrete >= 0) & (discrete < branches) & (discrete % 1 == 0)).all():
        raise ValueError
    return ActionTuple(continuous, discrete)


class UnityPettingzooBaseEnv:
    """Holds what both PettingZoo wrappers share: the spaces, the agents' latest steps, and stepping the game."""

    def __init__(self, env: BaseEnv, seed: int | None = None, metadata: dict[str, Any] | None = None) -> None:
        self._env = env
        self._seed = seed
        self.metadata = metadata or {}
        self._spaces: dict[str, tuple[Any, Any]] = {}
        self._seen: set[str] = set()
        self._started = False
        self.gymnasium_api = False
        self._fill_tables([])
        # Scripts ask for spaces before their first reset.
        if not env.behavior_specs:
            env.reset()
        self._seen.update(turn.agent for turn in self._turns())

    @property
    def possible_agents(self) -> list[str]:
        return sorted(self._seen)

    @property
    def truncations(self) -> dict[str, bool]:
        return {agent: bool(info.get("interrupted")) for agent, info in self.infos.items()}

    @property
    def terminations(self) -> dict[str, bool]:
        return {agent: self.dones[agent] and not cut for agent, cut in self.truncations.items()}

    @property
    def observation_spaces(self) -> dict[str, Any]:
        return {agent: self.observation_space(agent) for agent in self.possible_agents}

    @property
    def action_spaces(self) -> dict[str, Any]:
        return {agent: self.action_space(agent) for agent in self.possible_agents}

    @property
    def side_channel(self) -> dict[str, SideChannel]:
        """Returns the environment's side channels by class name."""
        channels = self._env._side_channel_manager._side_channels_dict  # type: ignore[attr-defined]
        return {type(channel).__name__: channel for channel in channels.values()}

    def observation_space(self, agent: str) -> Any:
        return self._spaces_of(agent)[0]

    def action_space(self, agent: str) -> Any:
        return self._spaces_of(agent)[1]

    def seed(self, seed: int | None = None) -> None:
        """Seeds the action spaces. The game's own seed is `UnityEnvironment`'s."""
        self._seed = seed
        for _, actions in self._spaces.values():
            actions.seed(seed)

    def render(self, mode: str = "human") -> None:
        """Does nothing: Unity draws its own window."""

    def state(self) -> None:
        """Returns None: Unity sends no state of the whole scene."""

    def close(self) -> None:
        with contextlib.suppress(UnityEnvironmentException):  # It is closed already.
            self._env.close()

    def _spaces_of(self, agent: str) -> tuple[Any, Any]:
        behavior = agent.partition(_SEPARATOR)[0]
        if behavior not in self._spaces:
            spec = self._env.behavior_specs[behavior]
            self._spaces[behavior] = _observation_space(spec), action_space(spec.action_spec)
            self._spaces[behavior][1].seed(self._seed)
        return self._spaces[behavior]

    def _turns(self) -> list[_Turn]:
        """Returns this exchange's turns, by agent name.

        An agent that ended and restarted has two turns, the ending first.
        """
        turns = [
            _turn(behavior, spec, step)
            for behavior, spec in self._env.behavior_specs.items()
            for steps in self._env.get_steps(behavior)
            for step in steps.values()
        ]
        return sorted(turns, key=lambda turn: (turn.agent, not turn.done))

    def _reset(self, seed: int | None, options: object) -> list[_Turn]:
        if seed is not _NOT_GIVEN or options is not _NOT_GIVEN:
            self.gymnasium_api = True
        if seed not in (_NOT_GIVEN, None):
            self.seed(seed)
        self._env.reset()
        self._seen = set()
        self._started = True
        return self._next_turns()

    def _exchange(self) -> list[_Turn]:
        self._env.step()
        return self._next_turns()

    def _next_turns(self) -> list[_Turn]:
        while not (turns := self._turns()):
            self._env.step()
        self._seen.update(turn.agent for turn in turns)
        self._fill_tables(turns)
        return turns

    def _fill_tables(self, turns: list[_Turn]) -> None:
        """Fills the public tables with each agent's first turn."""
        first: dict[str, _Turn] = {}
        for turn in turns:
            first.setdefault(turn.agent, turn)
        self.agents = list(first)
        self._observations = {agent: turn.obs for agent, turn in first.items()}
        self.rewards = {agent: turn.reward for agent, turn in first.items()}
        self.dones = {agent: turn.done for agent, turn in first.items()}
        self.infos = {agent: turn.info for agent, turn in first.items()}

    def _require_started(self) -> None:
        if not self._started:
            raise gym.error.Error("Call reset() before the first step().")

    def _act(self, agent: str, action: Any) -> None:
        behavior, _, number = agent.partition(_SEPARATOR)
        try:
            row = _action_row(self._env.behavior_specs[behavior], action)
        except (ValueError, TypeError, UnityActionException):
            raise gym.error.Error(f"The action {action!r} of {agent} is outside {self.action_space(agent)}.") from None
        self._env.set_action_for_agent(behavior, int(number), row)


class UnityAECEnv(UnityPettingzooBaseEnv, pettingzoo.AECEnv):
    """Wraps a Unity environment in PettingZoo's AEC API, in which agents take turns."""

    _waiting: Sequence[_Turn] = ()

    @property
    def agent_selection(self) -> str | None:
        return self._waiting[0].agent if self._waiting else None

    def reset(self, seed: int | None = _NOT_GIVEN, options: object = _NOT_GIVEN) -> None:
        self._waiting = self._reset(seed, options)

    def step(self, action: Any) -> None:
        self._require_started()
        turn = self._waiting[0]
        if not turn.done and action is not None:
            self._act(turn.agent, action)
        self._waiting = self._waiting[1:] or self._exchange()
        # This replaces an ending that has been seen with the start of that agent's next episode.
        agent, obs, reward, done, info = self._waiting[0]
        self._observations[agent] = obs
        self.rewards[agent] = reward
        self.dones[agent] = done
        self.infos[agent] = info

    def observe(self, agent_id: str) -> tuple[Any, ...]:
        """Returns an agent's observation, reward, ending and info. In the current API, the ending is two flags."""
        done, info = self.dones[agent_id], self.infos[agent_id]
        cut = bool(info.get("interrupted"))
        ending = (done and not cut, cut) if self.gymnasium_api else (done,)
        return self._observations[agent_id], self.rewards[agent_id], *ending, info

    def last(self, observe: bool = True) -> tuple[Any, ...]:
        self._require_started()
        obs, *rest = self.observe(self._waiting[0].agent)
        return obs if observe else None, *rest


class UnityParallelEnv(UnityPettingzooBaseEnv, pettingzoo.ParallelEnv):
    """Wraps a Unity environment in PettingZoo's parallel API, in which agents act together."""

    _asking: Collection[str] = ()

    def reset(self, seed: int | None = _NOT_GIVEN, options: object = _NOT_GIVEN) -> Any:
        self._update_agents(self._reset(seed, options))
        return (self._observations, self.infos) if self.gymnasium_api else self._observations

    def step(self, actions: Mapping[str, Any]) -> tuple[dict[str, Any], ...]:
        self._require_started()
        for agent, action in actions.items():
            if agent not in self._seen:
                raise gym.error.Error(f"There is no agent {agent!r}. Give actions for the names in `agents`.")
            if agent in self._asking and action is not None:
                self._act(agent, action)
        self._update_agents(self._exchange())
        endings = (self.terminations, self.truncations) if self.gymnasium_api else (self.dones,)
        return self._observations, self.rewards, *endings, self.infos

    def _update_agents(self, turns: list[_Turn]) -> None:
        self._asking = {turn.agent for turn in turns if not turn.done}
        self.agents = [agent for agent in self.agents if not self.dones[agent]]
        for turn in turns:
            if not turn.done and self.dones[turn.agent]:
                self.infos[turn.agent]["first_observation"] = turn.obs
