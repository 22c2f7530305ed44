"""Cooperative PettingZoo and Gymnasium tasks, played as one group."""

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces

from sparring_envs import ActionTuple
from sparring_envs.exceptions import UnityEnvironmentException
from sparring_envs.standard.make import make_scene


class Pair(gymnasium.Env):
    """Has a tuple for each agent, as lbforaging does. They earn their choice, and ten times their choice."""

    observation_space = spaces.Tuple([spaces.Box(0, 1)] * 2)
    action_space = spaces.Tuple([spaces.Discrete(3)] * 2)

    def reset(self, seed=None, options=None):
        return (np.float32([0]), np.float32([1])), {}

    def step(self, actions):
        return self.reset()[0], [actions[0], 10 * actions[1]], True, False, {}


gymnasium.register("Pair-v0", Pair)


def test_a_parallel_environments_agents_are_one_group_that_earns_their_sum():
    scene = make_scene("pettingzoo:support.standard", ["as_group=true"], 0)
    first = scene.reset()
    bit = first["copier?team=0"].obs[0][0].argmax()
    choices = {"copier?team=0": [[bit], [1 - bit]], "contrary?team=0": [[1 - bit]]}
    after = scene.step({name: ActionTuple(discrete=np.array(each)) for name, each in choices.items()})
    assert after.keys() == choices.keys()
    for records in after.values():
        assert set(records.group_id) == {1} and set(records.group_reward) == {2} and not records.reward.any()


def test_a_gymnasium_environment_of_tuples_is_one_group():
    scene = make_scene("gym:Pair-v0", ["as_group=true"], 0)
    assert scene.reset()["agent?team=0"].obs[0].tolist() == [[0], [1]]
    (records,) = scene.step({"agent?team=0": ActionTuple(discrete=np.array([[1], [2]]))}).values()
    assert records.done.tolist() == [True, True, False, False] and records.group_reward.tolist() == [21, 21, 0, 0]


def test_a_task_for_one_agent_is_no_group():
    with pytest.raises(UnityEnvironmentException, match="as_group needs several agents"):
        make_scene("gym:CartPole-v1", ["as_group=true"], 0)
