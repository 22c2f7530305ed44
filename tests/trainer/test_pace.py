"""How many gradient steps a learner takes, and when."""

import numpy as np
import pytest

from sparring.base.experience import join_tables, step_rows
from sparring.learning.learner import Learner
from support.marks import slow
from support.odd_player import NoiseScene
from support.offline import Offline, behavior_settings, copy_batch
from support.runs import tiny


def noise():
    return NoiseScene({"B?team=0": {"continuous": 1}}, np.random.default_rng(0))


@pytest.mark.parametrize("trainer", ["ppo", "poca", "sac", "dac"])
def test_an_update_that_is_cut_short_returns_and_leaves_its_steps_owed(trainer):
    block = tiny(trainer)
    run = Offline(noise(), block)
    run.play(200, learn=False)
    table = join_tables([batch.table for batch in run.batches])
    learner, resumed = (Learner("B", run.team.spec, behavior_settings(block), 0) for _ in range(2))
    step = learner.algorithm.gradient_step
    compute, computed = step.gradients, []

    def gradients(batch):
        computed.append(batch)
        if len(computed) == 4:
            learner.cut_short()
        return compute(batch)

    step.gradients = gradients
    assert learner.update([table], 0).version == 1
    steps = {int(each) for key, each in learner.learned.state_dict().items() if key.endswith("optimizer.steps")}
    assert steps == {3} and len(computed) == 4
    if learner.replay:
        resumed.load_state_dict(learner.state_dict())
        vars(resumed.replay).update(vars(learner.replay))
        resumed.update([], 0)
        assert resumed.algorithm.updates == pytest.approx(len(step_rows(table)) / 10, abs=1)


class Paced:
    """Gives DAC the same few trajectories again and again, and counts its gradient steps without computing them."""

    def __init__(self, before=None, **numbers):
        numbers = {"steps_per_update": None, "batch_size": 256, "buffer_size": 20_000, "exploration": 0} | numbers
        block = tiny("dac", threaded=True, hyperparameters=numbers)
        run = Offline(noise(), block)
        run.play(20, learn=False)
        self.batch = run.batches[0]
        self.learner = Learner("B", run.team.spec, behavior_settings(block), 0)
        self.dac = self.learner.algorithm
        self.dac.minibatch = lambda rows: rows  # Which can be dealt, as a minibatch can.
        self.dac.gradient_step.gradients = lambda rows: [0]
        self.dac.gradient_step._optimizers = []
        self.dac.gradient_step.take_means = lambda: {"error_variance": 0.0}
        if before:
            self.learner.load_state_dict(before.learner.state_dict())

    def ratio(self, steps, steps_per_round):
        """Returns the replay ratio over about `steps` agent steps, with an update after every `steps_per_round`."""
        copies = max(steps_per_round // self.batch.steps, 1)
        rounds = steps // (copies * self.batch.steps)
        before = self.dac.updates
        for _ in range(rounds):
            self.learner.update([copy_batch(self.batch).table for _ in range(copies)], 0)
        return (self.dac.updates - before) / (rounds * copies * self.batch.steps)


@pytest.mark.parametrize("batch_size", [256, *slow(1024)])
def test_dacs_floor_holds_after_a_slow_game(batch_size):
    paced = Paced(batch_size=batch_size)
    assert paced.ratio(1000, 1) == pytest.approx(1, abs=0.04)
    assert paced.ratio(4096, batch_size) >= 1 / 8 - 1 / 4000
    assert paced.ratio(4096, 2048) == pytest.approx(1 / 8, abs=0.001)


@pytest.mark.slow
def test_dacs_ceiling_holds_after_a_fast_game():
    paced = Paced()
    assert paced.ratio(8192, 1024) == pytest.approx(1 / 8, abs=0.001)
    paced.ratio(2000, 1)  # It makes up for a few hundred steps, and no more.
    assert paced.ratio(1000, 1) == pytest.approx(1, abs=0.01)


@pytest.mark.parametrize("steps_per_update", [2, 50])
def test_dac_resumed_with_another_ratio_neither_pauses_nor_bursts(steps_per_update):
    before = Paced()
    before.ratio(3000, 100)
    after = Paced(before, steps_per_update=steps_per_update)
    vars(after.dac.replay).update(vars(before.dac.replay))
    assert after.ratio(1000, 500) == pytest.approx(1 / steps_per_update, abs=0.002)


def test_dac_without_its_replay_refills_it_and_has_no_burst():
    before = Paced(batch_size=16, steps_per_update=10)
    before.ratio(1500, 100)
    after = Paced(before, batch_size=16, steps_per_update=10)
    while after.dac.replay.size < 40 * 16:
        assert after.dac.updates == before.dac.updates
        after.ratio(after.batch.steps, 1)
    assert after.dac.updates - before.dac.updates <= after.batch.steps / 10 + 1
    assert after.ratio(1000, 100) == pytest.approx(1 / 10, abs=0.002)


def test_dac_uses_the_time_that_a_slow_game_leaves_and_lets_a_fast_one_run():
    paced = Paced()
    assert paced.ratio(2000, 1) == pytest.approx(1, abs=0.02)
    assert paced.ratio(8192, 1024) == pytest.approx(1 / 8, abs=0.005)


def test_dac_loses_no_credit_when_a_slow_games_steps_come_in_bursts():
    paced = Paced()
    for steps in [200] + [1] * 12:
        paced.ratio(max(steps, paced.batch.steps), steps)
    assert paced.dac.updates == pytest.approx(200 + 12 * paced.batch.steps, abs=paced.batch.steps)


def test_the_reported_ratio_is_the_true_one_when_steps_come_in_bursts():
    paced, reported = Paced(), []
    for _ in range(8):
        for tables in ([copy_batch(paced.batch).table for _ in range(6)], *[[]] * 8):
            paced.learner.update(tables, 0)
        reported.append(paced.dac.pace.recent_ratio)
    assert reported == pytest.approx([1] * 8, abs=0.03)
