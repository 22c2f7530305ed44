"""A Gymnasium task as a practice game, so that any trainer for Unity can be run on it."""

from collections.abc import Mapping

import numpy as np

from sparring_envs.practice.game import World
from sparring_envs.records import Records, join_records
from sparring_envs.specs import ActionTuple
from sparring_envs.standard.make import make_scene


class GymCopies:
    """Runs copies of a Gymnasium environment as the agents of one behavior, and scores their episodes.

    With `as_group`, each copy has several agents, which form a group.
    """

    def __init__(self, env_path: str, world: World, copies: int, as_group: bool = False) -> None:
        arguments = ["as_group=true"] if as_group else []
        self._copies = [make_scene(env_path, arguments, int(world.random.integers(2**31))) for _ in range(copies)]
        self._world = world
        self.specs = self._copies[0].specs
        self._scores = np.zeros(copies)
        self._members = 1

    def reset(self) -> dict[str, Records]:
        self._scores[:] = 0
        parts = [records for each in self._copies for records in each.reset().values()]
        self._members = len(parts[0].done)
        return self._joined(parts)

    def step(self, actions: Mapping[str, ActionTuple]) -> dict[str, Records]:
        (name,) = self.specs
        continuous, discrete = actions[name].continuous, actions[name].discrete
        parts = []
        for copy, each in enumerate(self._copies):
            rows = slice(copy * self._members, (copy + 1) * self._members)
            records = each.step({name: ActionTuple(continuous[rows], discrete[rows])})[name]
            parts.append(records)
            self._scores[copy] += records.reward[0] + records.group_reward[0]
            if records.done[0]:
                self._world.returns.append(float(self._scores[copy]))
                self._scores[copy] = 0
        return self._joined(parts)

    def _joined(self, parts: list[Records]) -> dict[str, Records]:
        (name,) = self.specs
        records = join_records(parts)
        copies = np.repeat(np.arange(len(parts), dtype=np.int32), [len(each.done) for each in parts])
        agent_id = copies * self._members + records.agent_id
        group_id = (copies + 1) * records.group_id
        return {name: records._replace(agent_id=agent_id, group_id=group_id)}
