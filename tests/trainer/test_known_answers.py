"""Tasks whose answer is known in advance."""

import math

import numpy as np
import pytest
import torch

from sparring.base.errors import SparringError
from sparring.base.experience import join_tables, sequence_starts, step_rows
from sparring.base.rows import Rows
from sparring.learning.learner import Learner
from sparring.networks.devices import CPU
from sparring_envs.practice.game import Task
from support.odd_player import NoiseScene, make_spec
from support.offline import Offline, behavior_settings, solo
from support.runs import tiny

FAST = {"learning_rate": 0.01, "learning_rate_schedule": "constant", "batch_size": 64}
HYBRID = {"B?team=0": {"continuous": 2, "branches": [3, 2], "grouped": True}}


def task(spec, time_limit, act):
    observe = lambda self: [np.ones((self.agents, 1), np.float32)]  # noqa: E731
    rules = {"restart": lambda self, rows: None, "observe": observe, "act": act, "expert": None}
    return type("Task", (Task,), {"spec": spec, "time_limit": time_limit, **rules})


@pytest.mark.parametrize("trainer", ["ppo", "sac", "poca", "dac"])
@pytest.mark.parametrize("limits_are_endings", [False, True])
def test_the_value_of_an_endless_task_cut_by_a_time_limit(trainer, limits_are_endings):
    scene = solo(task(make_spec([(1,)], 1), 4, lambda self, _: (np.ones(self.agents), np.zeros(self.agents, bool))))
    if limits_are_endings:
        step = scene.step
        scene.step = lambda actions: {
            name: each._replace(interrupted=each.done & False) for name, each in step(actions).items()
        }
    numbers = FAST | ({"tau": 0.2, "init_entcoef": 1e-6, "learning_rate": 0.005} if trainer == "sac" else {})
    numbers |= {"tau": 0.2} if trainer == "dac" else {}
    block = tiny(trainer, hyperparameters=numbers, max_steps=10**6, reward_signals={"extrinsic": {"gamma": 0.8}})
    run = Offline(scene, block)
    run.play(4500).stats.take()
    value = run.play(200).stats.take()["Policy/Extrinsic Value" + " Estimate" * (trainer != "sac")].mean
    assert value < 3 if limits_are_endings else value == pytest.approx(1 / (1 - 0.8), rel=0.03)


@pytest.mark.parametrize("trainer", ["ppo", "poca"])
def test_the_first_samples_spread_as_init_std_says(trainer):
    scene = NoiseScene({"B?team=0": {"continuous": 8}}, np.random.default_rng(0))
    run = Offline(scene, tiny(trainer, hyperparameters={"init_std": 2.5}))
    run.play(1000, learn=False)
    table = join_tables([batch.table for batch in run.batches])
    assert table["continuous_sample"][step_rows(table)].std() == pytest.approx(2.5, rel=0.03)


@pytest.mark.slow
@pytest.mark.parametrize(("size", "branches"), [(2, ()), (0, (4, 3)), (1, (4,))])
def test_sacs_entropy_reaches_its_target(size, branches):
    def act(self, actions):
        return (actions.discrete == 1).sum(axis=1) - 5 * np.square(actions.continuous - 0.3).sum(axis=1), np.ones(
            self.agents, bool
        )

    numbers = FAST | {"steps_per_update": 4, "init_entcoef": 0.3, "learning_rate_schedule": "linear"}
    behavior = Offline(
        solo(task(make_spec([(1,)], size, branches), 1, act)), tiny("sac", hyperparameters=numbers, max_steps=4000)
    ).play(4000)
    acted = behavior.collector.policy.act([np.ones((100_000, 1), np.float32)], None, None)
    if size:
        densities = [np.histogram(each, 200, (-1, 1), density=True)[0] for each in acted["continuous_action"].T]
        assert sum(-0.01 * each[each > 0] @ np.log(each[each > 0]) for each in densities) == pytest.approx(
            -size, abs=0.2
        )
        assert acted["continuous_action"].mean() == pytest.approx(0.3, abs=0.05)
    for branch, choices in enumerate(branches):
        shares = np.bincount(acted["discrete_action"][:, branch]) / 100_000
        assert -shares @ np.log(shares) == pytest.approx(0.2 * math.log(choices), abs=0.08) and shares.argmax() == 1


def remembering(trainer, length, **changes):
    network = {"memory": {"sequence_length": length, "memory_size": 8}}
    return tiny(trainer, network_settings=network, hyperparameters={"batch_size": 64}, **changes)


def objective(learner, rows, epsilon):
    minibatch = learner.algorithm.minibatch(rows)
    minibatch |= {"epsilon": torch.tensor(epsilon), "beta": torch.tensor(0.1)}
    return learner.algorithm.objective(minibatch)


def ingested(run, block):
    """A new learner with the run's first weights, and the run's experience as that learner scores it."""
    learner = Learner("B", run.team.spec, behavior_settings(block), run.seed)
    table = join_tables([batch.table for batch in run.batches])
    learner.ingest([table])
    return learner, table


@pytest.mark.parametrize("trainer", ["ppo", "sac", "poca"])
def test_padding_changes_no_loss(trainer, monkeypatch):
    signals = {"extrinsic": {}, "curiosity": {}, "rnd": {}}
    run = Offline(NoiseScene(HYBRID, np.random.default_rng(0)), remembering(trainer, 8, reward_signals=signals))
    run.play(60, learn=False)
    monkeypatch.setattr("sparring.base.state.Random.normal", lambda self, like: torch.full_like(like, 0.5))
    found = []
    for length in (8, 32):
        learner, table = ingested(run, remembering(trainer, length, reward_signals=signals))
        rows = Rows.sequences(table, sequence_starts(table, length), length, CPU)
        losses, metrics = objective(learner, rows, 0.2)
        found.append(torch.stack([*losses, *metrics.values(), *learner.rewards.learn(rows).values()]))
    torch.testing.assert_close(*found)


@pytest.mark.parametrize("trainer", ["ppo", "sac"])
def test_two_agents_memories_never_mix(trainer):
    """Trajectories of 3 steps from four agents interleave. Each episode, run alone, must give the same memories."""
    block = remembering(trainer, 2, time_horizon=3)
    run = Offline(NoiseScene(HYBRID, np.random.default_rng(0)), block)
    run.play(100, learn=False)
    learner = Learner("B", run.team.spec, behavior_settings(block), run.seed)
    tables = [join_tables([batch.table for batch in part]) for part in (run.batches[:9], run.batches[9:])]
    for table in tables:
        learner.ingest([table])
    table, algorithm = join_tables(tables), learner.algorithm
    networks = [learner.actor.body] + [
        each.body
        for each in ([algorithm.critic] if trainer == "ppo" else [algorithm.value, algorithm.q1, algorithm.q2])
    ]
    stored, alone = np.hstack((table["memory"], table["critic_memory"])), {}
    for row in step_rows(table):
        slot, rows = table["slot"][row], Rows(table, np.array([row]), CPU)
        memories = [torch.zeros(1, 8)] * len(networks) if table["first"][row] else alone[slot]
        np.testing.assert_allclose(stored[row], torch.cat([each.flatten() for each in memories]), atol=1e-6)
        with torch.no_grad():
            extras = [None, None, rows["continuous_action"], rows["continuous_action"]]
            alone[slot] = [
                body(rows.obs, memory, 1, extra)[1]
                for body, memory, extra in zip(networks, memories, extras, strict=False)
            ]
    assert len(alone) == 4 and np.abs(stored).max() > 0.1


@pytest.mark.parametrize("shared_critic", [False, True])
def test_ratios_start_at_one_and_the_normaliser_counts_each_step_once(shared_critic):
    block = remembering("ppo", 4)
    block["network_settings"]["normalize"] = True
    block["hyperparameters"] |= {"learning_rate": 0, "shared_critic": shared_critic, "buffer_size": 64}
    run = Offline(NoiseScene(HYBRID, np.random.default_rng(0)), block)
    run.play(100, learn=False)
    learner, table = ingested(run, block)
    for rows in learner.algorithm.buffer.minibatches(10.0):
        torch.testing.assert_close(
            objective(learner, rows, 10.0)[1]["Losses/Policy Loss"], rows.mean(rows["advantage"]).abs()
        )
    real = table["advantage"][step_rows(table)]
    assert (real.mean(), real.std()) == pytest.approx((0, 1), abs=1e-5)
    assert learner.actor.state_dict()["normalizer.0.count"][0] == 1 + len(real)


def test_pocas_baseline_knows_the_mates_actions_but_not_its_own():
    block = tiny("poca")
    run = Offline(NoiseScene(HYBRID, np.random.default_rng(0)), block)
    run.play(20, learn=False)
    _, before = ingested(run, block)
    changed = run.batches[0].table["continuous_sample"]
    changed[0] += 5
    _, after = ingested(run, block)
    differs = (before["baseline"] != after["baseline"])[:, 0]
    assert np.flatnonzero(differs).tolist() == [before["mates"][0, 0]]
    assert np.array_equal(before["returns"], after["returns"])


def test_sac_takes_one_gradient_step_for_each_steps_per_update():
    numbers = {"buffer_init_steps": 100, "steps_per_update": 2.5}
    behavior = Offline(
        NoiseScene(HYBRID, np.random.default_rng(0)), tiny("sac", hyperparameters=numbers, max_steps=999)
    ).play(300)
    steps = behavior.learner.learned.state_dict()["actor_optimizer.steps"]
    assert steps == math.ceil((behavior.step - 100) / 2.5) - 1


def test_episode_totals_of_the_reward_streams():
    signals = {"extrinsic": {"strength": 2}}
    run = Offline(
        NoiseScene({"B?team=0": {"continuous": 1}}, np.random.default_rng(0)),
        tiny(time_horizon=3, reward_signals=signals),
    )
    trainer = run.play(250)
    trainer.stats.extend(trainer.learner.ingest(trainer.learner.pending.take()))
    summaries = trainer.stats.take()
    reward, scaled = summaries["Environment/Cumulative Reward"], summaries["Policy/Extrinsic Reward"]
    assert (scaled.size, scaled.total) == pytest.approx((reward.size, 2 * reward.total), abs=1e-4)
    assert summaries["Environment/Episode Length"].latest == 6 and summaries["Policy/Entropy"].mean == pytest.approx(
        1.419, abs=0.01
    )


def test_learning_in_the_background_keeps_its_lag_bounded():
    run = Offline(NoiseScene(HYBRID, np.random.default_rng(0)), tiny(threaded=True, max_steps=9999))
    behavior = run.play(2000)
    behavior.close()
    assert behavior.learner.version >= 2000 // (64 + 28) - 1 and 0 < behavior.stats.take()["Policy/Lag"].mean <= 2


def test_only_five_mostly_broken_updates_in_a_row_end_a_run():
    learner = Learner("B", make_spec([(1,)], 1), behavior_settings(tiny()), 0)

    def update(broken):
        def steps(step):
            for index in range(3):
                loss = learner.actor.head.log_std.sum() * (math.nan if index < broken else 1)
                learner.learned["optimizer"].step(loss, 0.0)
            yield

        learner.algorithm.update = steps
        learner.update([], 0)

    for broken in (2, 2, 2, 2, 1, 2, 2, 2, 2):
        update(broken)
    with pytest.raises(SparringError, match="for 5 updates"):
        update(2)
