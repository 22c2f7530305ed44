"""The practice player with a Gymnasium task."""

import numpy as np

from sparring_envs import ActionTuple
from sparring_envs.practice.game import World
from sparring_envs.practice.gym_copies import GymCopies


def test_each_copy_is_an_agent_whose_episodes_are_scored():
    world = World(np.random.default_rng(0))
    scene = GymCopies("gym:CartPole-v1", world, 3)
    (first,) = scene.reset().values()
    ended_at = []
    for time in range(1, 13):
        (records,) = scene.step({"CartPole-v1?team=0": ActionTuple(discrete=np.ones((3, 1)))}).values()
        ended_at += [time] * records.done.sum()
        assert records.agent_id[~records.done].tolist() == [0, 1, 2]
    # CartPole pays 1 for each step.
    assert world.returns == ended_at and len(ended_at) == 3 and len(np.unique(first.obs[0], axis=0)) == 3
