"""A replay buffer that holds groups."""

from pathlib import Path
from unittest.mock import patch

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sparring.base.errors import SparringError
from sparring.base.state import Random
from sparring.networks.devices import CPU
from sparring.plugins import ReplayBuffer


def group_table(number, agents, steps):
    """Returns one group's trajectories. An observation is the table's number, the agents, the agent and the time."""
    agent, time = np.divmod(np.arange(agents * (steps + 1)), steps + 1)
    others = (agent[:, None] + np.arange(1, agents)) % agents
    return {
        "obs_0": np.column_stack([np.full_like(agent, number), np.full_like(agent, agents), agent, time]).astype("f"),
        "position": time,
        "remaining": steps - time,
        "removed": np.zeros(len(time), bool),
        "mates": ((others - agent[:, None]) * (steps + 1)).astype(np.int32),
    }


def check_groups(replay):
    rows = replay.sample(100, Random(0), CPU)
    for each in (rows, rows.next):
        group, padding = each.group()
        members = group.obs[0].numpy().reshape(*padding.shape, 4)
        for (number, agents, _, time), found, absent in zip(each.obs[0].int().tolist(), members, padding, strict=True):
            assert sorted(found[~absent].tolist()) == [[number, agents, agent, time] for agent in range(agents)]


@settings(max_examples=40, deadline=None)
@given(
    shapes=st.lists(st.tuples(st.integers(1, 4), st.integers(1, 4)), min_size=1, max_size=8),
    capacity=st.integers(20, 40),
    other_capacity=st.integers(20, 40),
    on_device=st.booleans(),
)
def test_a_sampled_step_has_all_its_groupmates(shapes, capacity, other_capacity, on_device):
    replay = ReplayBuffer(capacity)
    with patch("sparring.learning.algorithms.replay.fits_on_gpu", lambda size, device: on_device):
        for number, (agents, steps) in enumerate(shapes):
            replay.add(group_table(number, agents, steps))
            check_groups(replay)
            newest = replay.table["obs_0"][:, 0] == number
            assert np.count_nonzero(replay.table["remaining"][newest]) == agents * steps
    with open("replay.npz", "wb") as file:
        np.savez(file, **replay.to_save())
    for loaded in (ReplayBuffer(capacity), ReplayBuffer(other_capacity)):
        loaded.load(Path("replay.npz"), [(4,)])
        check_groups(loaded)
        loaded.add(group_table(99, 1, 3))
        check_groups(loaded)


def test_a_replay_too_small_for_one_group_says_so():
    with pytest.raises(SparringError, match="Raise buffer_size"):
        ReplayBuffer(6).add(group_table(0, 3, 4))
