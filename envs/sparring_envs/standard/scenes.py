"""The three ways in which a standard environment steps. As in Unity, an episode that ends begins again at once."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

from sparring_envs.records import Records, join_records
from sparring_envs.specs import ActionTuple, BehaviorSpec, same_shapes
from sparring_envs.standard.spaces import AgentSpaces


class GymScene:
    """Runs a Gymnasium environment as a scene with one agent."""

    def __init__(self, name: str, env: Any, seed: int | None) -> None:
        self.env = env
        self._seed = seed
        self._name = f"{name}?team=0"
        self._spaces = AgentSpaces(env.observation_space, env.action_space)
        self.specs = {self._name: self._spaces.spec}

    def reset(self) -> dict[str, Records]:
        seed, self._seed = self._seed, None
        return {self._name: self._spaces.record(0, *self.env.reset(seed=seed))}

    def step(self, actions: Mapping[str, ActionTuple]) -> dict[str, Records]:
        action = self._spaces.action(actions[self._name].continuous[0], actions[self._name].discrete[0])
        observation, reward, terminated, truncated, info = self.env.step(action)
        record = self._spaces.record(0, observation, info, reward, terminated, truncated)
        if terminated or truncated:
            record = join_records([record, self.reset()[self._name]])
        return {self._name: record}


class _AgentMap:
    """Maps PettingZoo's agents to behaviors, agent ids and spaces.

    `red_0` and `red_1` share the behavior `red`, and each is a team, for self-play. With `as_group`, all are one
    team and one group, whose reward is the sum of theirs.
    """

    def __init__(self, env: Any, as_group: bool = False) -> None:
        self._env = env
        self._as_group = as_group
        self._rows: dict[Any, int] = {}
        """Each waiting agent's row in its behavior's actions."""
        self.specs: dict[str, BehaviorSpec] = {}
        self._parts: dict[Any, tuple[str, int, AgentSpaces]] = {}
        self._behaviors: dict[str, BehaviorSpec] = {}

    def records(self, rows: Sequence[tuple[Any, ...]]) -> dict[str, Records]:
        """Converts rows to records, by behavior.

        A row is (agent, observation, info, reward, terminated, truncated). An episode's first has only three of those.
        """
        found: dict[str, list[Records]] = defaultdict(list)
        shared = sum(float(row[3]) for row in rows if len(row) > 3)
        for agent, *outcome in rows:
            name, number, spaces = self._part(agent)
            record = spaces.record(number, *outcome)
            if self._as_group:
                record.group_id[0] = 1
                record.reward[0] = 0
                record.group_reward[0] = shared if len(outcome) > 2 else 0  # An episode's first row has no reward.
            self._rows[agent] = sum(not each.done[0] for each in found[name])
            found[name].append(record)
        return {name: join_records(parts) for name, parts in found.items()}

    def action(self, agent: Any, actions: Mapping[str, ActionTuple]) -> Any:
        """Returns one agent's action, in its own action space."""
        name, _, spaces = self._part(agent)
        row = self._rows[agent]
        return spaces.action(actions[name].continuous[row], actions[name].discrete[row])

    def _part(self, agent: Any) -> tuple[str, int, AgentSpaces]:
        if agent not in self._parts:
            spaces = AgentSpaces(self._env.observation_space(agent), self._env.action_space(agent))
            behavior = re.sub(r"_?\d+$", "", str(agent)) or "agent"
            first_spec = self._behaviors.setdefault(behavior, spaces.spec)
            if not same_shapes(first_spec, spaces.spec):
                behavior = str(agent)
            number = len(self._parts)
            team = 0 if self._as_group else number
            name = f"{behavior}?team={team}"
            self._parts[agent] = (name, number, spaces)
            self.specs[name] = spaces.spec
        return self._parts[agent]


class ParallelScene:
    """Runs a PettingZoo parallel environment, in which all agents decide together, as a scene."""

    def __init__(self, env: Any, seed: int | None, as_group: bool = False) -> None:
        self.env = env
        self._seed = seed
        self._agent_map = _AgentMap(env, as_group)
        self.specs = self._agent_map.specs

    def reset(self) -> dict[str, Records]:
        return self._agent_map.records(self._begin())

    def step(self, actions: Mapping[str, ActionTuple]) -> dict[str, Records]:
        by_agent = {agent: self._agent_map.action(agent, actions) for agent in self.env.agents}
        seen, rewards, terminated, truncated, infos = self.env.step(by_agent)
        rows = [
            (a, seen[a], infos.get(a), rewards.get(a, 0), terminated.get(a, False), truncated.get(a, False))
            for a in seen
        ]
        if not self.env.agents:
            rows += self._begin()
        return self._agent_map.records(rows)

    def _begin(self) -> list[Any]:
        seed, self._seed = self._seed, None
        seen, infos = self.env.reset(seed=seed)
        return [(agent, seen[agent], infos.get(agent)) for agent in self.env.agents]


class TupleAsParallel:
    """Presents a Gymnasium environment with a tuple of spaces and rewards, one for each agent, as a parallel one."""

    def __init__(self, env: Any) -> None:
        self._env = env
        self._names = [f"agent_{index}" for index in range(len(env.action_space))]
        self.observation_space = self._by_agent(env.observation_space).get
        self.action_space = self._by_agent(env.action_space).get
        self.close = env.close
        self.agents: list[str] = []

    def reset(self, seed: int | None) -> tuple[dict[str, Any], dict[str, Any]]:
        self.agents = self._names
        return self._by_agent(self._env.reset(seed=seed)[0]), {}

    def step(self, actions: Mapping[str, Any]) -> tuple[dict[str, Any], ...]:
        seen, rewards, terminated, truncated, _ = self._env.step(tuple(actions.values()))
        self.agents = [] if terminated or truncated else self._names
        flags = (dict.fromkeys(self._names, each) for each in (terminated, truncated))
        return self._by_agent(seen), self._by_agent(rewards), *flags, {}

    def _by_agent(self, values: Sequence[Any]) -> dict[str, Any]:
        return dict(zip(self._names, values, strict=True))


class AECScene:
    """Runs a PettingZoo AEC environment, in which one agent decides at a time, as a scene."""

    def __init__(self, env: Any, seed: int | None) -> None:
        self.env = env
        self._seed = seed
        self._agent_map = _AgentMap(env)
        self.specs = self._agent_map.specs

    def reset(self) -> dict[str, Records]:
        seed, self._seed = self._seed, None
        self.env.reset(seed=seed)
        return self._next_turn()

    def step(self, actions: Mapping[str, ActionTuple]) -> dict[str, Records]:
        self.env.step(self._agent_map.action(self.env.agent_selection, actions))
        return self._next_turn()

    def _next_turn(self) -> dict[str, Records]:
        rows = []
        while True:
            if not self.env.agents:
                self.env.reset()
            observation, reward, terminated, truncated, info = self.env.last()
            rows.append((self.env.agent_selection, observation, info, reward, terminated, truncated))
            if not (terminated or truncated):
                return self._agent_map.records(rows)
            self.env.step(None)
