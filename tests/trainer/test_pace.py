"""How many gradient steps a learner takes, and when."""

import numpy as np
import pytest

from sparring.base.experience import join_tables, step_rows
from sparring.learning.learner import Learner
from support.odd_player import NoiseScene
from support.offline import Offline, behavior_settings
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
    gather, gathered = learner.algorithm.minibatch, []

    def minibatch(rows):
        gathered.append(rows)
        if len(gathered) == 4:
            learner.cut_short()
        return gather(rows)

    learner.algorithm.minibatch = minibatch
    assert learner.update([table], 0).version == 1
    steps = {int(each) for key, each in learner.learned.state_dict().items() if key.endswith("optimizer.steps")}
    assert steps == {3} and len(gathered) == 4
    if learner.replay:
        resumed.load_state_dict(learner.state_dict())
        vars(resumed.replay).update(vars(learner.replay))
        resumed.update([], 0)
        assert resumed.algorithm.updates == pytest.approx(len(step_rows(table)) / 10, abs=1)
