"""Learning beside the games, with `threaded: true`."""

import signal
import threading
import time
from pathlib import Path

import numpy as np
import pytest
import torch

import sparring
from sparring.learning.learner import Learner
from support.clock import SimulatedLearnerThread
from support.odd_player import NoiseScene
from support.offline import Offline
from support.runs import checkpoint, learn, tiny
from support.scripted_game import ScriptedGame, episodes


@pytest.mark.slow
@pytest.mark.parametrize("trainer", ["dac", "ppo", "sac", "poca"])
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


@pytest.mark.slow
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


@pytest.mark.slow
@pytest.mark.parametrize(("step_cost", "ratio"), [(5, 1 / 5), (30, 1 / 8), (1, 1), (6.5, 1 / 6.5)])
def test_a_floating_ratio_fills_the_games_time_and_a_best_model_is_chosen_at_any(step_cost, ratio):
    """An agent's step takes 1, and a gradient step takes `step_cost`. The batch size is the default."""
    clock = SimulatedLearnerThread(step_cost)
    scene = NoiseScene({"B?team=0": {"continuous": 1}}, np.random.default_rng(0))
    numbers = {"steps_per_update": None, "batch_size": 256, "exploration": 0}
    block = tiny("dac", threaded=True, max_steps=9999, hyperparameters=numbers, stop={"patience": 1})
    run = Offline(scene, block, executor=clock)
    step = scene.step

    def timed_step(actions):
        clock.now += len(actions["B?team=0"].continuous)
        return step(actions)

    scene.step = timed_step
    trainer = run.play(5000)
    assert trainer.learner.algorithm.updates / trainer.step == pytest.approx(ratio, rel=0.1)
    assert (clock.waited > 0.05 * clock.now) == (step_cost > 8)
    assert trainer.judge.to_ship(trainer.checkpoint()).progress["learner"]["version"] > 0
    trainer.apply_stop_rules(0, last_lesson=True)
    assert trainer.stopped_by == "patience"


@pytest.mark.parametrize("threaded", [True, False])
def test_one_signal_cuts_a_long_update_short_and_the_run_is_saved(threaded, monkeypatch):
    """The update would take over a million gradient steps."""
    update = Learner.update
    monkeypatch.setattr("sparring.training.interrupts._SECONDS_TO_END_A_STEP", 0.3)
    monkeypatch.setattr(Learner, "update", lambda *arguments: signal.raise_signal(signal.SIGINT) or update(*arguments))
    ScriptedGame(lambda game: episodes(game.time, range(8))).plug_in(monkeypatch)
    block = tiny("dac", threaded=threaded, max_steps=10**6, hyperparameters={"steps_per_update": 1e-6})
    assert "ended by Ctrl-C" in learn(block)
    assert checkpoint("A").progress["learner"]["algorithm"]["pace"]["required"] > 10**6


@pytest.mark.slow
@pytest.mark.parametrize(
    ("agents", "step_cost", "ratio"), [(4, 0.5, 1), (4, 3, 1 / 3), (4, 30, 1 / 8), (128, 300, 5 / 128)]
)
def test_dac_uses_a_slow_games_steps_often_and_lets_a_crowded_one_run(agents, step_cost, ratio):
    clock = SimulatedLearnerThread(step_cost)

    def script(game):
        clock.now += agents
        return episodes(game.time, range(agents))

    numbers = {"steps_per_update": None, "exploration": 0, "batch_size": 64}
    block = tiny("dac", threaded=True, max_steps=10**6, hyperparameters=numbers)
    trainer = Offline(None, block, executor=clock, games=ScriptedGame(script)).play(500 / ratio)
    assert trainer.learner.algorithm.updates / trainer.step == pytest.approx(ratio, rel=0.15)
