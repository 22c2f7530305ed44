"""An environment that reports what it is told to, for timings that no practice game has."""

import numpy as np

from sparring_envs import ActionSpec, BaseEnv, BehaviorSpec, ObservationSpec, ObservationType
from sparring_envs.records import Records, split_records

NAME = "A?team=0"
ONE_FLOAT = ActionSpec.create_continuous(1)


class ScriptedEnv(BaseEnv):
    """Each exchange is words such as "1 2x 3t": agent 1 asks, 2 ends and 3 is interrupted. A reset starts over.

    A record's reward, and each value that it observes, is 10 * exchange + agent, and negative for an ending.
    An agent's last choice is forbidden. `sent` has each step's actions by agent.
    """

    def __init__(self, *exchanges, actions=ONE_FLOAT, shapes=((1,),), scale=1):
        sensors = [ObservationSpec(shape, (), ObservationType.DEFAULT, "") for shape in shapes]
        self.spec, self.exchanges, self.scale = BehaviorSpec(sensors, actions), exchanges, scale
        self.time, self.sent, self.pending, self.closed = 0, [], {}, False

    @property
    def behavior_specs(self):
        return {NAME: self.spec}

    def reset(self):
        self.time, self.pending = 0, {}

    def step(self):
        self.sent.append(self.pending)
        self.time, self.pending = self.time + 1, {}

    def get_steps(self, behavior_name):
        words = self.exchanges[min(self.time, len(self.exchanges) - 1)].split()
        ids = np.array([int(word[0]) for word in words], np.int32)
        done, cut = (np.array([word[-1] in kinds for word in words], bool) for kinds in ("xt", "t"))
        values = ((10 * self.time + ids) * np.where(done, -1, 1)).astype(np.float32)
        obs = [np.multiply.outer(values * self.scale, np.ones(s.shape, "f")) for s in self.spec.observation_specs]
        forbidden = np.zeros((len(ids), sum(self.spec.action_spec.discrete_branches)), bool)
        forbidden[:, -1:] = True
        return split_records(Records(obs, ids, values, done, cut, forbidden, 0 * ids, 0 * values), self.spec)

    def set_actions(self, behavior_name, action):
        for row, agent in enumerate(self.get_steps(behavior_name)[0]):
            self.pending[int(agent)] = [*action.continuous[row].tolist(), *action.discrete[row].tolist()]

    def set_action_for_agent(self, behavior_name, agent_id, action):
        assert agent_id in self.get_steps(behavior_name)[0]
        self.pending[agent_id] = [*action.continuous[0].tolist(), *action.discrete[0].tolist()]

    def close(self):
        self.closed = True
