"""A Gymnasium task as a practice game, so that any trainer for Unity can be run on it."""

from collections.abc import Mapping

import numpy as np

from sparring_envs.practice.game import World
from sparring_envs.records import Records, join_records
from sparring_envs.specs import ActionTuple
from sparring_envs.standard.make import make_scene


class GymTask:
    """Runs copies of a Gymnasium environment as the agents of one behavior, and scores their episodes."""

    def __init__(self, env_path: str, world: World, agents: int) -> None:
        self._copies = [make_scene(env_path, (), int(world.random.integers(2**31))) for _ in range(agents)]
        self._world = world
        self.specs = self._copies[0].specs
        (self._name,) = self.specs
        self._scores = np.zeros(agents)

    def reset(self) -> dict[str, Records]:
        self._scores[:] = 0
        return self._joined([each.reset()[self._name] for each in self._copies])

    def step(self, actions: Mapping[str, ActionTuple]) -> dict[str, Records]:
        continuous, discrete = actions[self._name].continuous, actions[self._name].discrete
        parts = []
        for agent, each in enumerate(self._copies):
            own = ActionTuple(continuous[agent, None], discrete[agent, None])
            parts.append(records := each.step({self._name: own})[self._name])
            self._scores[agent] += records.reward[0]
            if records.done[0]:
                self._world.returns.append(float(self._scores[agent]))
                self._scores[agent] = 0
        return self._joined(parts)

    def _joined(self, parts: list[Records]) -> dict[str, Records]:
        agents = np.repeat(np.arange(len(parts), dtype=np.int32), [len(each.done) for each in parts])
        return {self._name: join_records(parts)._replace(agent_id=agents)}
