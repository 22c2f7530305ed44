"""Learning beside the games, with `threaded: true`."""

import threading
import time
from pathlib import Path

import pytest
import torch

import sparring
from sparring.learning.learner import Learner
from support.runs import checkpoint, learn, tiny


@pytest.mark.parametrize("trainer", ["ppo", "sac", "poca", "dac"])
def test_a_seeded_run_repeats_however_long_updates_take_and_whenever_it_is_saved(trainer, monkeypatch):
    config, update = tiny(trainer, threaded=True, max_steps=900, self_play={"save_steps": 100}), Learner.update
    plan = {"behaviors": {f"Odd?team={team}": {"continuous": 1, "branches": [3]} for team in (0, 1)}}
    learn(config, "--run-id", "quick", plan=plan)
    monkeypatch.setattr(Learner, "update", lambda *arguments: time.sleep(0.02) or update(*arguments))
    learn(config | {"summary_freq": 7}, "--run-id", "slow", "--checkpoint-minutes", 0.002, plan=plan)
    quick, slow = (checkpoint(run=Path("results", each)) for each in ("quick", "slow"))
    assert quick.progress["learner"]["version"] > 5
    torch.testing.assert_close(quick.learned, slow.learned, rtol=0, atol=0)
    learn(config | {"max_steps": 1200}, "--run-id", "slow", "--resume", plan=plan)
    assert checkpoint(run=Path("results/slow")).progress["learner"]["version"] > slow.progress["learner"]["version"]


def test_summaries_saves_and_the_best_model_do_not_wait_for_an_update(monkeypatch):
    """The first update ends only once the games have played past a summary, a checkpoint and 50 episodes."""
    played_on, update, waits = threading.Event(), Learner.update, []
    monkeypatch.setattr(Learner, "update", lambda *arguments: waits.append(played_on.wait(30)) or update(*arguments))
    block = tiny(threaded=True, max_steps=2600, checkpoint_interval=1100, hyperparameters={"buffer_size": 1000})

    def watch(progress):
        if progress.step == 1400:
            played_on.set()

    sparring.train({"default_settings": block}, env="gym:CartPole-v1", seed=1, callbacks=watch, quiet=True)
    steps = sorted(int(path.stem.rpartition("-")[2]) for path in Path().rglob("CartPole-v1-[0-9]*.pt"))
    assert waits == [True, True] and 1400 <= steps[0] < 1600
