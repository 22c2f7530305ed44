"""The best model, the stop rules, and `sparring stop`."""

import json
from pathlib import Path

import numpy as np
import pytest
import yaml

from sparring.base.experience import Episodes
from sparring.saving.checkpoint import Score, read_checkpoint
from sparring.training.returns import ReturnTracker
from support import runs
from support.offline import run_settings
from support.runs import RUN, checkpoint, evaluate, learn, learning, scalars, tiny, tool, wait_for_output
from support.samples import ROOT
from support.scripted_game import Record, ScriptedGame
from support.scripted_game import episodes as paid


def tracker_of(**block):
    tracker = ReturnTracker(run_settings({"default_settings": block}).default_settings)
    tracker.begin_lessons({"wind": 0}, 0, 0)
    return tracker


def episodes(reward, count=100, group_reward=0.0, group_ended=True):
    return Episodes(*(np.full(count, each) for each in (reward, group_reward, 1, group_ended, np.nan, 0, True)))


def assert_saved(name="Odd"):
    status = json.loads((RUN / "run_logs/training_status.json").read_text())[name]["final_checkpoint"]
    assert status["steps"] == checkpoint(name).step
    assert (RUN / f"{name}.onnx").read_bytes() == (RUN / name / f"{name}-{status['steps']}.onnx").read_bytes()


def test_luck_does_not_win_and_neither_does_an_easier_lesson():
    tracker = tracker_of(stop={"reward": 5})
    tracker.observe(episodes(9.0, count=99), decisions=1)
    assert not tracker.window_is_full(1) and not tracker.stop_reason(0, 0, last_lesson=True)
    tracker.observe(episodes(-91.0, count=1), decisions=1)
    assert not tracker.window_is_full(0) and tracker.close_window(10, 1, None).value == 8
    assert tracker.stop_reason(10, 0, last_lesson=True).rule == "reward" and not tracker.stop_reason(
        10, 0, last_lesson=False
    )
    tracker.observe(episodes(7.0), decisions=1)
    assert tracker.close_window(20, 2, None) is None
    assert tracker.begin_lessons({"wind": 1}, 20, 2) and not tracker.stop_reason(20, 0, last_lesson=True)
    tracker.observe(episodes(1.0), decisions=1)
    assert tracker.close_window(30, 3, None).value == 1


def test_the_first_episodes_to_end_are_not_taken_for_all():
    """256 agents begin together. Each wins with a chance of 1% a step, and has lost after 100 steps."""
    tracker, random, age, scores = tracker_of(stop={"reward": 0.9}), np.random.default_rng(0), np.zeros(256, int), []
    for time in range(1, 3000):
        age += 1
        won = random.random(256) < 0.01
        ended = won | (age == 100)
        tracker.observe(episodes(0, ended.sum())._replace(reward=1.0 * won[ended], length=age[ended]), decisions=256)
        age[ended] = 0
        assert not tracker.stop_reason(time, 0, last_lesson=True)
        if tracker.window_is_full(time):
            scores.append(tracker.close_window(time, time, None))
        assert time >= 100 or not tracker.score_latest(time, None)
    assert len(scores) > 10 and scores[0].value == pytest.approx(1 - 0.99**100, abs=0.05)


def test_groups_are_judged_by_their_reward_and_self_play_by_its_rating():
    tracker = tracker_of(trainer_type="poca")
    tracker.observe(episodes(0.0, group_ended=False), decisions=1)
    tracker.observe(episodes(0.5, group_reward=2.0), decisions=1)
    assert tracker.close_window(1, 1, None) == Score("group reward", 2.5, 100, {"wind": 0})
    tracker = tracker_of(self_play={})
    tracker.observe(episodes(1.0), decisions=1)
    assert tracker.close_window(1, 1, 1250.0) == Score("Elo", 1250, 100, {"wind": 0})


def test_after_a_collapse_the_best_model_plays_well_and_outlives_a_resume():
    config = yaml.safe_load((ROOT / "config/Balance.yaml").read_text())
    block = config["behaviors"]["Balance"]
    block |= {"max_steps": 66_000, "checkpoint_interval": 10_000, "keep_checkpoints": 1}
    block["hyperparameters"]["learning_rate_schedule"] = "constant"
    learn(config, plan={"planted": "collapse", "after": 36_000})
    best = {path: path.read_bytes() for path in RUN.rglob("*-best.*")}
    block["max_steps"] = 66_300  # Too few steps for another model to earn the place.
    learn(config, "--resume", plan={"planted": "collapse", "after": 0})
    assert len(best) == 2 and best == {path: path.read_bytes() for path in best}
    assert read_checkpoint(RUN / "Balance/Balance-best.pt").step <= 36_000
    sound = ("--episodes", 24, "--env", "practice:Balance", "--env-args")
    assert evaluate(RUN / "Balance-best.onnx", *sound)["Balance"]["mean"] > 9
    assert evaluate("ppo", "--checkpoint", "best", *sound)["Balance"]["mean"] > 9
    assert evaluate("ppo", *sound)["Balance"]["mean"] < 3


def test_episodes_count_for_the_lesson_that_they_began_in(monkeypatch):
    level = {}

    def script(game):
        records = []
        for agent in range(128):
            if ends := (game.time + agent) % 20 == 0:
                records.append(Record(agent, reward=1 - level.get(agent, 0), done=True))
            level[agent] = game.parameters["hard"] if ends or agent not in level else level[agent]
            records.append(Record(agent))
        return records

    ScriptedGame(script).plug_in(monkeypatch)
    criteria = {"behavior": "A", "measure": "reward", "threshold": 0.005, "min_lesson_length": 100}
    lessons = [{"name": str(n), "value": min(n, 1), "completion_criteria": criteria} for n in range(3)]
    del lessons[-1]["completion_criteria"]
    block = tiny(max_steps=9000, summary_freq=3000, hyperparameters={"batch_size": 512, "buffer_size": 1024})
    learn({"behaviors": {"A": block}, "environment_parameters": {"hard": {"curriculum": lessons}}})
    score = read_checkpoint(RUN / "A/A-best.pt").score
    assert (score.lessons, score.value) == ({"hard": 1}, 0)


@pytest.mark.parametrize(("pay", "kept"), [(1.0, True), (0.5, False)])
def test_after_a_resume_the_best_model_stands_only_if_the_game_pays_as_before(pay, kept, monkeypatch):
    ScriptedGame(lambda game: paid(game.time, range(8), reward=2 if game.time < 90 else 1)).plug_in(monkeypatch)
    learn(tiny(max_steps=1400, summary_freq=700))
    old = read_checkpoint(RUN / "A/A-best.pt")
    ScriptedGame(lambda game: paid(game.time, range(8), reward=pay)).plug_in(monkeypatch)
    learn(tiny(max_steps=1600), "--resume")  # Too short to score a window.
    text = learn(tiny(max_steps=10**6, summary_freq=700, stop={"patience": 1000}), "--resume")
    assert old.score.value == 2 and read_checkpoint(RUN / "A/A-best.pt").score.value == (2 if kept else pay)
    assert (RUN / f"A/A-best-{old.step}.pt").exists() != kept
    assert "stop.patience" in text and checkpoint("A").step >= 2400


def test_a_run_that_ends_in_mid_climb_keeps_its_newest_weights():
    config = yaml.safe_load((ROOT / "config/gym/CartPole.yaml").read_text())
    config["default_settings"]["max_steps"] = 15_000
    learn(config)
    best, last = (evaluate("ppo", "--checkpoint", each, "--episodes", 5)["CartPole-v1"] for each in ("best", "last"))
    assert best["mean"] == last["mean"] > 100


def test_the_reward_rule_ends_a_run_at_its_mark():
    config = yaml.safe_load((ROOT / "config/Fetch.yaml").read_text())
    config["behaviors"]["Fetch"] |= {"stop": {"reward": 0.5}, "max_steps": 10**9}
    assert "The run was ended by stop.reward." in learn(config, "--env", "practice:Fetch")
    recent = checkpoint("Fetch").progress["recent_rewards"]
    assert len(recent) == 100 and 0.5 <= np.mean(recent) < 0.6
    assert_saved("Fetch")


@pytest.mark.parametrize("rule", [{"minutes": 0.02}, {"patience": 3000}], ids=str)
def test_time_and_patience_end_a_run(rule):
    text = learn(tiny(max_steps=10**9, stop=rule), plan={})
    assert f"The run was ended by stop.{next(iter(rule))}." in text
    assert_saved()
    if "patience" in rule:
        # The best weights are from the middle of their window of about 700 steps.
        assert 3000 < checkpoint().step - read_checkpoint(RUN / "Odd/Odd-best.pt").step < 3500


def test_a_behavior_that_has_stopped_plays_on_for_the_others():
    config = {"behaviors": {"A": tiny(stop={"reward": -100}, max_steps=10**9), "B": tiny(max_steps=2000)}}
    text = learn(config, plan={"behaviors": {f"{name}?team=0": {"continuous": 1} for name in "AB"}})
    assert "ended by max_steps and stop.reward" in text
    assert max(scalars("A")["Losses/Value Loss"]) < 1000 < 1900 <= max(scalars("B")["Losses/Value Loss"])


def test_stop_returns_once_the_run_is_saved_and_does_not_end_the_next_one():
    with learning(tiny(max_steps=10**9), plan={}) as process:
        wait_for_output("Step: 200.")
        assert "has stopped" in tool("stop", "ppo")
        assert_saved()
        assert process.wait(60) == 0 and runs.players_are_gone()
    assert "ended by `sparring stop`" in Path("output").read_text()
    (RUN / "run_logs/stop").touch()
    steps = checkpoint().step + 300
    learn(tiny(max_steps=steps), "--resume", plan={})
    assert checkpoint().step > steps
