"""DAC's critic for groups: its targets when a member leaves, groups that form late, and that it learns."""

import numpy as np
import pytest
import torch

from sparring.base.rows import Minibatch, Rows
from sparring.learning.dac.reward_scale import LARGEST_RETURN
from sparring.learning.learner import Learner
from sparring.networks.devices import CPU
from support.odd_player import make_spec
from support.offline import Offline, behavior_settings
from support.runs import RUN, checkpoint, evaluate, learn, tiny, tool
from support.scripted_game import Record, ScriptedGame

GAMMA = 0.9


def one_leaves(game):
    """Agent a sees 10 a + the time. Agent 0 leaves after two steps. The group is paid 1 after four, and ends."""
    time = (game.time - 1) % 5
    return [
        Record(agent, 10 * agent + time, 0.5 * (agent == 1 and time == 2), time == (4 if agent else 2), 1, time == 4)
        for agent in range(time > 2, 3)
    ]


def test_the_last_step_of_a_member_that_leaves_is_valued_by_those_who_play_on():
    numbers = {"exploration": 0, "n_step": 1, "buffer_init_steps": 10**6}
    block = tiny("dac", hyperparameters=numbers, reward_signals={"extrinsic": {"gamma": GAMMA}})
    run = Offline(None, block, games=ScriptedGame(one_leaves))
    run.play(60, learn=False)
    learner = Learner("A", run.team.spec, behavior_settings(block), 0)
    learner.ingest([each.table for each in run.batches])
    dac, table = learner.algorithm, learner.replay.table
    unit = LARGEST_RETURN / float(dac.scale.largest)

    def value(seen):
        features, _ = dac._encode(Minibatch({"obs_0": torch.tensor([[float(seen)]])}), "")
        return float(dac.target(features)[0, 0, 0])

    rows = [np.flatnonzero((table["obs_0"][:, 0] == seen) & (table["remaining"] > 0))[-1] for seen in (0, 1, 21, 23)]
    batch = dac.minibatch(Rows(table, np.array(rows), CPU))
    with torch.no_grad():
        after_leaving = 0.5 * unit + GAMMA * (value(12) + value(22))
        expected = [GAMMA * (value(1) + value(11) + value(21)), after_leaving, after_leaving, unit]
        assert dac.critic_target(batch, None, None)[:, 0].tolist() == pytest.approx(expected, abs=1e-4)
    assert batch["present"].sum(1).tolist() == [3, 3, 3, 2]


@pytest.mark.slow
@pytest.mark.parametrize("continuous", [0, 2])
def test_groups_may_form_late_grow_and_be_resumed(continuous, monkeypatch):
    def script(game):
        group = (lambda agent: 0) if game.time < 150 else (lambda agent: 1 + agent // (2 if game.time < 200 else 3))
        ended = [Record(each, done=True, group=group(each), group_reward=1) for each in range(6) if game.time % 7 == 0]
        return ended + [Record(each, game.time % 7, group=group(each)) for each in range(6)]

    for steps, flags in ((1500, []), (3000, ["--resume"])):
        game = ScriptedGame(script).plug_in(monkeypatch)
        game.spec = make_spec([(1,)], continuous, (2,))
        block = {"trainer_type": "auto", "max_steps": steps, "hyperparameters": {"steps_per_update": 40}}
        text = learn(block, *flags)
        assert "values each group as a whole" in text and "cannot be captured" not in text
        assert text.count("WARNING") == 1 and "joined groups only after" in text
    assert checkpoint("A").progress["learner"]["algorithm"]["members"] == 3
    assert "values a whole group" in tool("export", "ppo", "--with", "value", code=1)


@pytest.mark.slow
def test_one_member_learns_to_leave_so_that_the_other_can_win():
    learn({"trainer_type": "auto", "max_steps": 3000, "threaded": False}, "--env", "practice:Gate")
    assert evaluate(RUN / "Gate.onnx", "--episodes", 60)["Gate"]["mean"] > 0.8
