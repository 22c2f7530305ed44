"""The collector and the replay, against plain per-agent bookkeeping."""

from collections import Counter

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from sparring.base.experience import join_tables, step_rows, write_rows
from sparring.base.state import Random, copy_state
from sparring.collect.collector import Collector, Frozen
from sparring.collect.groups import groupmates
from sparring.collect.policy import Policy
from sparring.learning.algorithms.replay import ReplayBuffer
from sparring.networks.actor import build_actor
from sparring.networks.devices import CPU
from sparring_envs.records import Records
from support.odd_player import make_spec
from support.offline import behavior_settings
from support.runs import tiny

SPEC = make_spec([(1,)], continuous=1)


def new_collector(trainer="ppo", **changes):
    settings = behavior_settings(tiny(trainer, **changes))
    torch.manual_seed(0)
    return Collector("B", Policy(build_actor(SPEC, settings), CPU, Random(0), deterministic=False), settings)


def send(collector, rows, game=0, rollouts=None):
    """Each row is (agent, observation, reward, ending or None, group, team). Returns the actions and the batch."""
    rollouts = [] if rollouts is None else rollouts
    agent, obs, reward, ending, group, team = map(np.array, zip(*rows, strict=True))
    done, cut = np.array([each is not None for each in ending]), ending == "limit"
    numbers = obs[:, None].astype(np.float32), reward.astype(np.float32), np.zeros((len(rows), 0), bool)
    records = Records(
        [numbers[0]],
        agent.astype(np.int32),
        numbers[1],
        done,
        cut,
        numbers[2],
        group.astype(np.int32),
        np.zeros(len(rows), np.float32),
    )
    output = collector.act(records, np.full(len(rows), game), team)
    rollouts.append(collector.record())
    return output.get("continuous_action", np.zeros((0, 1)))[:, 0].tolist(), rollouts[-1].batch


def steps_of(batches):
    """By observation: the action, the reward, whether it truly ended, and the next observation."""
    table = join_tables([batch.table for batch in batches])
    obs = table["obs_0"][:, 0].tolist()
    steps = [
        (obs[row], (table["continuous_action"][row, 0], table["reward"][row], table["done"][row], obs[row + 1]))
        for row in step_rows(table)
    ]
    assert len(dict(steps)) == len(steps) == sum(batch.steps for batch in batches)
    return dict(steps), table


moves = st.sampled_from([[None], [None], [None], ["end"], ["limit"], ["end", None], ["limit", None]])
messages = st.tuples(st.integers(0, 1), st.dictionaries(st.sampled_from([0, 1, 2, -5, 2**31 - 1]), moves, min_size=1))


@given(st.lists(messages | st.sampled_from([(0, "reset"), (1, "reset")]), max_size=60), st.integers(1, 5))
def test_every_step_is_handed_over_once_whatever_the_agents_do(script, horizon):
    collector, serial, batches = new_collector(time_horizon=horizon), 0, []
    latest, trajectories, totals, expected, returns = {}, {}, Counter(), {}, []
    for game, message in script:
        if message == "reset":
            collector.forget_game(game)
            latest = {key: value for key, value in latest.items() if key[0] != game}
            continue
        rows = [
            (agent, serial := serial + 1, serial % 7, ending, 0, 0)
            for agent, endings in message.items()
            for ending in endings
        ]
        actions, batch = send(collector, rows, game)
        batches += [batch] if batch else []
        for agent, obs, reward, ending, *_ in rows:
            key = game, agent
            if key in latest:
                before, action = latest.pop(key)
                trajectories[key][before] = (action, reward, ending == "end", obs)
                totals[key] += reward
                returns += [totals[key]] if ending else []
                if ending or len(trajectories[key]) == horizon:
                    expected |= trajectories[key]
                    trajectories[key] = {}
            else:
                trajectories[key], totals[key] = {}, 0
            if not ending:
                latest[key] = obs, actions.pop(0)
    assert (steps_of(batches)[0] if batches else {}) == expected
    assert [each for batch in batches if batch.episodes for each in batch.episodes.reward] == returns


@given(st.lists(st.integers(0, 4), max_size=12))
def test_groupmates_are_the_others_with_the_same_key(keys):
    found = [[mate for mate in row if mate >= 0] for row in groupmates(np.array(keys, int)).tolist()]
    assert found == [[j for j, other in enumerate(keys) if other == key and j != i] for i, key in enumerate(keys)]


def test_a_group_whose_members_decide_at_different_rates_leave_and_join():
    collector = new_collector("poca", time_horizon=64)
    script = [
        [(1, 10, 0, None, 7, 0), (2, 20, 0, None, 7, 0), (9, 90, 0, None, 7, 1)],
        [(1, 11, 1, None, 7, 0)],
        [(1, 12, 2, None, 7, 0), (2, 21, 100, "end", 7, 0), (9, 91, 5, "end", 7, 1)],
        [(1, 13, 4, None, 7, 0), (3, 30, 50, None, 7, 0)],
        [(1, 14, 8, "end", 7, 0), (3, 31, 200, "end", 7, 0), (1, 15, 0, None, 7, 0)],
    ]
    batches = [batch for rows in script if (batch := send(collector, rows)[1])]
    steps, table = steps_of(batches)
    obs = table["obs_0"][:, 0]
    own_rows = np.flatnonzero(table["position"] >= 0)
    mates = {obs[row]: [obs[row + each] for each in table["mates"][row] if each] for row in own_rows}
    # Agent 2's last row sees agent 1 as it is then, and agent 9 is on another team.
    assert mates == {
        10: [20],
        11: [20],
        12: [],
        13: [30],
        14: [31],
        20: [10],
        21: [12],
        30: [13],
        31: [14],
        90: [],
        91: [],
    }
    shared = {obs[row]: table["mates_reward"][row] for row in step_rows(table)}
    assert shared == {10: 0, 11: 100, 12: 0, 13: 200, 20: 3, 30: 8, 90: 0}
    # The return of one who leaves early goes on with its group.
    assert [key for key, step in sorted(steps.items()) if step[2]] == [13, 30, 90]


def test_opponents_change_between_episodes_and_are_not_learned_from():
    collector, rollouts = new_collector(), []

    def always(action):
        weights = copy_state(collector.policy.weights)
        return weights | {"head.mean.bias": torch.tensor([100.0 * action])}

    collector.set_opponents([first := Frozen.of(always(1), team=1)])
    played = [send(collector, [(0, 1, 0, None, 0, 0), (1, 2, 0, None, 0, 1)], rollouts=rollouts)[0][1]]
    collector.set_opponents([Frozen.of(always(-1), team=1)])
    played.append(send(collector, [(0, 3, 0, None, 0, 0), (1, 4, 0, None, 0, 1)], rollouts=rollouts)[0][1])
    actions, batch = send(
        collector, [(0, 5, 1, "end", 0, 0), (1, 6, -1, "end", 0, 1), (1, 7, 0, None, 0, 1)], rollouts=rollouts
    )
    assert [*played, *actions] == [1, 1, -1]
    assert (list(steps_of([batch])[0]), sum(each.opponent_steps for each in rollouts)) == ([1, 3], 3)
    assert batch.episodes.reward.tolist() == [1] and rollouts[-1].ended.played_by.tolist() == [0, first.number]


def test_a_nan_costs_only_its_own_episode():
    collector, rollouts = new_collector(time_horizon=64), []
    script = [
        [(0, 1, 0, None, 0, 0)],
        [(0, 2, 1, "end", 0, 0), (0, np.nan, 0, None, 0, 0)],
        [(0, 3, 0, None, 0, 0)],
        [(0, 4, np.inf, "end", 0, 0), (0, 5, 0, None, 0, 0)],
        [(0, 6, 1, None, 0, 0)],
        [(0, np.inf, 1, "end", 0, 0), (0, 7, 0, None, 0, 0)],
        [(0, 8, 1, "end", 0, 0)],
    ]
    results = [send(collector, rows, rollouts=rollouts) for rows in script]
    assert [actions == [0] for actions, _ in results] == [False, True, True, False, False, False, False]
    assert list(steps_of([batch for _, batch in results if batch])[0]) == [1, 7]
    assert sum(each.dropped for each in rollouts) == 2


def test_pixels_stay_8_bit_until_a_float_image_comes():
    storage = {}
    write_rows(storage, 2, np.array([0]), {"obs_0": np.array([[51]], np.uint8)})
    assert storage["obs_0"].dtype == np.uint8
    write_rows(storage, 2, np.array([1]), {"obs_0": np.array([[0.123]], np.float32)})
    assert storage["obs_0"][:, 0].tolist() == pytest.approx([0.2, 0.123])


@given(st.lists(st.integers(1, 12), min_size=1, max_size=12), st.integers(4, 30), st.integers(1, 4), st.integers(4, 30))
def test_a_replay_gives_only_recent_sequences_from_one_trajectory(lengths, capacity, length, new_capacity):
    replay, written = ReplayBuffer(capacity, length), []
    for number, steps in enumerate(lengths):
        position = np.arange(steps + 1)
        written += (100 * number + position).tolist()
        replay.add({"obs_0": np.array(written[-steps - 1 :]), "position": position, "remaining": steps - position})
    with open("replay.npz", "wb") as file:
        np.savez(file, **replay.to_save())
    loaded = ReplayBuffer(new_capacity, length)
    loaded.load("replay.npz", [()])
    for each, held in ((replay, replay.capacity), (loaded, min(replay.capacity, loaded.capacity))):
        rows = each.sample(400, Random(0), CPU)
        starts = [
            value for value in written[-held:] if value % 100 % length == 0 and value % 100 < lengths[value // 100]
        ]
        assert sorted(set(rows["obs_0"][::length].tolist())) == starts
        expected = [
            start + t
            for start in rows["obs_0"][::length].tolist()
            for t in range(length)
            if start % 100 + t < lengths[start // 100]
        ]
        assert rows.unpadded["obs_0"].tolist() == expected == (rows.unpadded.next["obs_0"] - 1).tolist()


def test_in_a_rating_match_a_member_that_respawns_is_played_like_its_groupmates():
    collector, rollouts = new_collector(), []
    frozen = copy_state(collector.policy.weights) | {"head.mean.bias": torch.tensor([100.0])}
    collector.set_trials([trial := Frozen.of(frozen, team=1, share=0.999)])
    send(collector, [(0, 1, 0, None, 1, 1), (1, 2, 0, None, 1, 1)])
    collector.set_trials([])
    actions, batch = send(
        collector, [(1, 3, 0, "end", 1, 1), (0, 4, 0, None, 1, 1), (7, 5, 0, None, 1, 1), (8, 6, 0, None, 2, 1)]
    )
    assert actions[:2] == [1, 1] and actions[2] != 1 and batch is None
    send(collector, [(0, 7, -1, "end", 1, 1), (7, 8, -1, "end", 1, 1)], rollouts=rollouts)
    ended = rollouts[-1].ended
    assert ended.is_side.sum() == 1 and ended.played_by.tolist() == [trial.number] * 2
