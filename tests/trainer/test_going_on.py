"""A run that starts from a good agent does not make it worse."""

from pathlib import Path

import numpy as np
import pytest

import sparring
from support.runs import learn
from support.scripted_game import one_step_game

AUTO = {"trainer_type": "auto", "threaded": False, "hyperparameters": {"batch_size": 32, "critic_units": 32}}


def share_of_better_choice(model):
    return np.mean(sparring.load_policy(model, seed=0).act([np.ones((2000, 1))]).actions.discrete == 1)


@pytest.mark.slow
def test_every_checkpoint_keeps_a_small_advantage_that_took_long_to_learn(monkeypatch):
    one_step_game(lambda choice, game: 1 + 0.01 * choice).plug_in(monkeypatch)
    learn(AUTO | {"max_steps": 9000})
    one_step_game(lambda choice, game: 1 + 0.01 * choice).plug_in(monkeypatch)
    block = AUTO | {"max_steps": 5000, "checkpoint_interval": 500, "keep_checkpoints": 0}
    learn(block, "--run-id", "next", "--initialize-from", "ppo")
    first = share_of_better_choice("results/ppo/A.onnx")
    later = [share_of_better_choice(each) for each in Path("results/next/A").glob("A-[0-9]*.onnx")]
    assert first > 0.95 and len(later) >= 10 and min(later) >= 0.97 * first
