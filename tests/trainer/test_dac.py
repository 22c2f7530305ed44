"""DAC's maths against closed forms, and what it promises: no units, a floating replay ratio, and demonstrations."""

import numpy as np
import pytest
import torch

from sparring.base.experience import join_tables, step_rows
from sparring.base.rows import Rows
from sparring.learning.dac.reward_scale import LARGEST_RETURN
from sparring.learning.dac.weight_average import WeightAverage
from sparring.learning.learner import Learner
from sparring.networks.actions import Branches
from sparring.networks.devices import CPU
from sparring_envs.practice.game import Task
from support.odd_player import NoiseScene, make_spec, write_noise_demo
from support.offline import Offline, behavior_settings, solo
from support.runs import tiny

GAMMA = 0.9


class Counter(Task):
    """Observes its age, and is paid 1 more than that. Even agents end at the age of 4, and odd ones are cut at 6."""

    spec = make_spec([(2,)], 1, (2,))
    time_limit = 6

    def __init__(self, world, agents):
        super().__init__(world, agents)
        self.age, self.odd = np.zeros(agents), np.arange(agents) % 2

    def restart(self, rows):
        self.age[rows] = 0

    def observe(self):
        return [np.column_stack([self.age, self.odd]).astype(np.float32)]

    def act(self, actions):
        self.age += 1
        return self.age.copy(), (self.age == 4) & (self.odd == 0)

    def expert(self):
        raise NotImplementedError


def filled(capacity, **changes):
    """Returns DAC with Counter's steps in its replay, and the rows of the replay that are steps."""
    numbers = {"buffer_size": capacity, "n_step": 3, "buffer_init_steps": 10**6, "exploration": 0}
    block = tiny("dac", hyperparameters=numbers, reward_signals={"extrinsic": {"gamma": GAMMA}}, **changes)
    run = Offline(solo(Counter, 2), block)
    run.play(100, learn=False)
    learner = Learner("B", run.team.spec, behavior_settings(block), 0)
    for batch in run.batches:
        learner.ingest([batch.table])
    replay = learner.algorithm.replay
    return learner.algorithm, np.flatnonzero(replay.table["remaining"][: replay.size] > 0)


@pytest.mark.parametrize("capacity", [17, 18, 19, 20, 1000])
def test_n_step_returns_across_endings_time_limits_and_the_rings_seam(capacity):
    dac, index = filled(capacity)
    batch = dac.minibatch(Rows(dac.replay.table, index, CPU))
    unit = float(dac.scale.largest) / LARGEST_RETURN
    for row, (age, odd) in enumerate(batch.obs()[0].int().tolist()):
        newer_rows = (dac.replay._cursor - 1 - index[row]) % capacity
        steps = min(3 if newer_rows < 0.6 * dac.replay.size else 1, (6 if odd else 4) - age)
        assert float(batch["returns"][row]) * unit == pytest.approx(sum(GAMMA**k * (age + 1 + k) for k in range(steps)))
        ended = not odd and age + steps == 4
        assert float(batch["discounts"][row]) == pytest.approx(0 if ended else GAMMA**steps)
        assert batch.obs("next_")[0][row].tolist() == [age + steps, odd]
    assert len(index) >= 13


def test_the_critics_target_bootstraps_from_the_lower_target_network():
    dac, index = filled(1000)
    dac.target.weights[-1].zero_()
    dac.target.biases[-1][:, 0, 0] = torch.tensor([3.0, 1.0])
    batch = dac.minibatch(Rows(dac.replay.table, index, CPU))
    expected = batch["returns"] + batch["discounts"]
    torch.testing.assert_close(dac.critic_target(batch, *dac._encode(batch, "")), expected)


def test_with_memory_each_target_is_further_on_in_the_same_sequence():
    dac, _ = filled(1000, network_settings={"memory": {"sequence_length": 2, "memory_size": 4}})
    batch = dac.minibatch(dac.replay.sample(30, dac._kit.random, CPU, recency=9))
    (obs,) = batch.obs()
    trained = batch["weight"][:, 0] > 0
    age, odd = obs[trained].T
    reached = obs[batch["next_row"][:, 0]][trained]
    assert reached[:, 0].tolist() == torch.minimum(age + 3, 4 + 2 * odd).tolist() and trained.sum() == 60


@pytest.mark.slow
def test_it_finds_the_best_of_hybrid_actions_that_depend_on_each_other_and_obeys_masks():
    class Bandit(Counter):
        spec = make_spec([(2,)], 1, (3, 2))
        time_limit = 1

        def act(self, actions):
            first, second = actions.discrete.T
            assert (first < 2).all()
            return first + (second == self.odd) - 3 * np.square(actions.continuous[:, 0] - 0.5 * first), self.odd < 2

        def forbidden(self):
            return np.tile([False, False, True, False, False], (self.agents, 1))

    numbers = {"batch_size": 64, "steps_per_update": 4, "critic_units": 32, "learning_rate": 0.005}
    trainer = Offline(solo(Bandit), tiny("dac", hyperparameters=numbers, max_steps=9999)).play(2400)
    obs, allowed = np.array([[0, 0], [0, 1]] * 100, np.float32), np.tile([True, True, False, True, True], (200, 1))
    acted = trainer.collector.policy.act([obs], allowed, None)
    assert (acted["discrete_action"] == np.column_stack([np.ones(200), obs[:, 1]])).mean() > 0.9
    assert acted["continuous_action"].mean() == pytest.approx(0.5, abs=0.1)


@pytest.mark.parametrize("trainer", ["dac", "ppo", "poca"])
@pytest.mark.parametrize("factor", [2.0**-10, 2.0**10])
def test_the_units_of_rewards_and_observations_change_no_action(trainer, factor):
    """A power of two rounds no number differently."""
    numbers = {} if trainer == "dac" else {"normalize_rewards": True}
    block = tiny(trainer, hyperparameters=numbers, network_settings={"normalize": True, "normalize_all": True})
    run = Offline(NoiseScene({"B?team=0": {"continuous": 1, "branches": [3]}}, np.random.default_rng(0)), block)
    run.play(100, learn=False)
    found = []
    for unit in (1.0, factor):
        table = join_tables([batch.table for batch in run.batches])
        table |= {name: table[name] * np.float32(unit) for name in ("obs_0", "reward")}
        learner = Learner("B", run.team.spec, behavior_settings(block), 0)
        learner.actor.normalizer.update(table)  # The very first rollout is played before it knows anything.
        found.append({name: each for name, each in learner.update([table], 100).weights.items() if "norm" not in name})
    torch.testing.assert_close(*found)


@pytest.mark.slow
@pytest.mark.parametrize(("slow", "ratio"), [("game", 1), ("learner", 1 / 8)])
def test_the_replay_ratio_floats_between_its_bounds(slow, ratio, monkeypatch):
    scene = NoiseScene({"B?team=0": {"continuous": 1}}, np.random.default_rng(0))
    numbers = {"steps_per_update": None, "exploration": 0}
    block = tiny("dac", threaded=True, max_steps=9999, hyperparameters=numbers)
    run = Offline(scene, block)
    if slow == "game":
        step = scene.step
        scene.step = lambda actions: (run.trainer and run.trainer.checkpoint(), step(actions))[1]
    else:  # No update ends before the games must wait for it.
        monkeypatch.setattr(type(run.play(1).updates), "busy", True)
    trainer = run.play(steps := 600 if slow == "game" else 3000)
    trainer.close()
    assert trainer.learner.algorithm.updates / steps == pytest.approx(ratio, rel=0.15)
    assert trainer.learner.algorithm.pace.recent_ratio == pytest.approx(ratio, rel=0.25)


def test_demonstrations_seed_the_replay():
    game = {"continuous": 1, "branches": [3]}
    write_noise_demo("noise.demo", game, records=21)
    run = Offline(NoiseScene({"B?team=0": game}, np.random.default_rng(0)), tiny("dac"))
    run.play(10, learn=False)
    table = join_tables([batch.table for batch in run.batches])
    learner = Learner(
        "B", run.team.spec, behavior_settings(tiny("dac", hyperparameters={"demo_path": "noise.demo"})), 0
    )
    learner.ingest([table])
    replay = learner.algorithm.replay
    assert (replay.table["remaining"][: replay.size] > 0).sum() == 18 + len(step_rows(table))


def test_the_weight_average_has_its_closed_form_and_training_goes_on_from_the_trained_weights():
    layer = torch.nn.Linear(1, 1, bias=False).requires_grad_(False)
    layer.weight.zero_()
    average = WeightAverage(layer, is_wanted=True)
    for count in range(1, 4):
        with average.training():
            assert float(layer.weight) == (count > 1)
            layer.weight.fill_(1)
            average.follow(8, 49 / 0.3)  # It spans one step and that share of the run.
        assert float(layer.weight) == pytest.approx(1 - 0.98 ** (8 * count)) and float(average.trained["weight"]) == 1
    with average.training():
        average.follow(1, 1 / 0.3)  # Early in a run, it spans two steps.
    assert 1 - float(layer.weight) == pytest.approx(0.98**24 / 2)


def test_the_trained_weights_play_and_their_average_is_saved():
    trainer = Offline(solo(Counter, 2), tiny("dac", max_steps=9999)).play(600)
    playing, saved = trainer.collector.policy.weights, trainer.checkpoint().learned
    assert 0 < (playing["head.mean.weight"] - saved["actor.head.mean.weight"]).abs().max() < 0.05


def test_minibatches_that_are_gathered_together_are_those_of_their_own_rows():
    dac, index = filled(1000)
    rows = Rows(dac.replay.table, index[:24], CPU)
    for part, batch in zip(rows.split(3), dac.minibatch(rows).split(3), strict=True):
        alone = dac.minibatch(part)
        for name in alone.keys() - {"gumbel", "noise"}:
            assert torch.equal(batch[name], alone[name]) and len(batch[name]) == 8


def test_the_critics_advantages_are_centred_under_the_policy():
    dac, _ = filled(1000)
    advantages = torch.tensor([1.0, 5]).expand(1, 2, 2)[..., None]
    policy = Branches([torch.tensor([[0.75, 0.25]] * 2).log()])
    taken = dac._advantage_taken(advantages, torch.tensor([[0], [1]]), policy)
    assert taken.flatten().tolist() == pytest.approx([-1, 3])
