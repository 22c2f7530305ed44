"""The best model, the stop rules, and `sparring stop`."""

import json
import re
from pathlib import Path

import numpy as np
import pytest
import torch
import yaml

from sparring.saving.checkpoint import read_checkpoint
from support import runs
from support.marks import slow
from support.runs import RUN, checkpoint, evaluate, learn, learning, scalars, tiny, tool, wait_for_output
from support.samples import ROOT
from support.scripted_game import Record, ScriptedGame
from support.scripted_game import episodes as paid


def assert_saved(name="Odd"):
    status = json.loads((RUN / "run_logs/training_status.json").read_text())[name]["final_checkpoint"]
    assert status["steps"] == checkpoint(name).step
    assert (RUN / f"{name}.onnx").read_bytes() == (RUN / name / f"{name}-{status['steps']}.onnx").read_bytes()


def test_quick_wins_are_not_taken_for_all_episodes(monkeypatch):
    """Of 300 agents that begin together, four in five win after 4 steps. The rest have lost after 40."""

    def script(game):
        records = []
        for agent in range(300):
            length = 4 if luck[agent] < 0.8 else 40
            age[agent] += 1
            if age[agent] > length:
                records.append(Record(agent, reward=length == 4, done=True))
                age[agent] = 1
                luck[agent] = random.random()
            records.append(Record(agent))
        return records

    random = np.random.default_rng(0)
    age, luck = np.zeros(300, int), random.random(300)
    ScriptedGame(script).plug_in(monkeypatch)
    numbers = {"batch_size": 2000, "buffer_size": 2000, "num_epoch": 1}
    text = learn(tiny(max_steps=36_000, summary_freq=10**5, stop={"reward": 0.95}, hyperparameters=numbers))
    assert "reached max_steps" in text and read_checkpoint(RUN / "A/A-best.pt").score.value == pytest.approx(0.8, 0.05)


def duel(last_reward, timed_out=False):
    """Two teams at four tables, whose matches last 5 steps. `last_reward` is given the team and the winner."""

    def script(game):
        records = []
        for table, team in np.ndindex(4, 2):
            who = {"agent": 2 * table + team, "name": f"A?team={team}"}
            if (game.time + table) % 5 == 0:
                reward = last_reward(team, (game.time // 5 + table) % 2)
                records.append(Record(**who, reward=reward, done=True, interrupted=timed_out))
            records.append(Record(**who))
        return records

    return ScriptedGame(script)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("game", "self_play", "cause"),
    [
        (duel(lambda team, winner: 0, timed_out=True), {}, "in every match both sides have earned the same"),
        (ScriptedGame(lambda game: paid(game.time, range(8))), {}, "it has met no other side with self_play"),
        (duel(lambda team, winner: team == winner), None, "what it gains, another side loses"),
    ],
    ids=["draws", "one team", "constant sum"],
)
def test_a_score_that_says_nothing_ends_no_run(game, self_play, cause, monkeypatch):
    game.plug_in(monkeypatch)
    text = learn(tiny(max_steps=1500, summary_freq=500, self_play=self_play, stop={"patience": 1100}))
    assert text.count("WARNING") == 1 and cause in text and "reached max_steps" in text
    best = read_checkpoint(RUN / "A/A-best.pt")
    assert best.step == checkpoint("A").step and (RUN / "A-best.onnx").exists()


@pytest.mark.parametrize("timed_out", [False, True])
def test_a_sound_match_is_scored_by_its_rating(timed_out, monkeypatch):
    duel(lambda team, winner: 1 if team == winner else -1, timed_out).plug_in(monkeypatch)
    assert "WARNING" not in learn(tiny(max_steps=900, self_play={}))
    score = read_checkpoint(RUN / "A/A-best.pt").score
    assert score.measure == "Elo" and score.value == pytest.approx(1200, abs=10)


@pytest.mark.slow
def test_when_the_game_comes_to_pay_for_something_else_the_former_best_model_is_kept_across_a_resume():
    config = yaml.safe_load((ROOT / "config/Balance.yaml").read_text())
    block = config["behaviors"]["Balance"]
    block |= {"max_steps": 66_000, "checkpoint_interval": 10_000, "keep_checkpoints": 1}
    block["hyperparameters"]["learning_rate_schedule"] = "constant"
    learn(config, plan={"planted": "collapse", "after": 36_000})
    block["max_steps"] = 66_300
    learn(config, "--resume", plan={"planted": "collapse", "after": 0})
    former = max(RUN.glob("Balance/*best*.pt"), key=lambda each: read_checkpoint(each).score_value)
    sound = ("--episodes", 24, "--env", "practice:Balance", "--env-args")
    assert read_checkpoint(former).step <= 36_000 and evaluate(former, *sound)["Balance"]["mean"] > 9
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


def cues(pay=1):
    """The action that matches the observation earns `pay`, in episodes of one step."""

    def script(game):
        shown = [(agent + game.time // 2) % 2 for agent in range(16)]
        right = {agent: action == (agent + (game.time - 1) // 2) % 2 for agent, action in game.actions.items()}
        endings = [Record(agent, reward=pay * each, done=True) for agent, each in right.items()]
        return endings + [Record(agent, obs=each) for agent, each in enumerate(shown)]

    return ScriptedGame(script)


def ppo(steps, beta=0.0):
    numbers = {"learning_rate": 0.02, "beta": beta, "learning_rate_schedule": "constant", "beta_schedule": "constant"}
    return tiny(max_steps=steps, summary_freq=10**4, hyperparameters=numbers | {"batch_size": 64, "buffer_size": 128})


def played(path, monkeypatch):
    cues().plug_in(monkeypatch)
    return evaluate(path, "--episodes", 400)["A"]["mean"]


def test_a_resume_that_ruins_the_policy_keeps_the_best_model_with_the_score_that_it_earns(monkeypatch):
    for config, flags in ((ppo(2500), ()), (ppo(4500, beta=20), ["--resume"])):
        cues().plug_in(monkeypatch)
        text = learn(config, *flags)
    stated = read_checkpoint(RUN / "A/A-best.pt").score
    assert played(RUN / "A.onnx", monkeypatch) < 0.7 and "sparring eval" not in text and stated.measured
    assert played(RUN / "A-best.onnx", monkeypatch) == pytest.approx(stated.value, abs=0.05) and stated.value > 0.95


def test_a_run_that_is_stopped_in_doubt_keeps_both_models_and_gives_the_command_that_tells(monkeypatch):
    cues().plug_in(monkeypatch)
    learn(ppo(2500))
    cues().plug_in(monkeypatch).exchanges = 120
    command = learn(ppo(10**6, beta=20), "--resume").splitlines()[-1].split()
    assert command[:2] == ["sparring", "eval"] and Path(command[3]) == RUN / "A/A-earlier-best.onnx"
    cues().plug_in(monkeypatch)
    assert f"{command[3]} plays best." in tool(*command[1:4])
    for _ in range(2):  # A resume with no steps left settles it too, and another keeps the score.
        cues().plug_in(monkeypatch)
        learn(ppo(2500), "--resume")
        assert read_checkpoint(RUN / "A/A-best.pt").score.measured and played(RUN / "A-best.onnx", monkeypatch) > 0.95


@pytest.mark.slow
@pytest.mark.parametrize(("pay", "has_changed"), [(1, False), (0.3, True)])
def test_an_earlier_model_shows_whether_the_game_has_changed_over_a_resume(pay, has_changed, monkeypatch):
    numbers = {"learning_rate": 0.01, "steps_per_update": 16}
    for steps, game, flags in ((2500, cues(), ()), (6000, cues(pay), ["--resume"])):
        game.plug_in(monkeypatch)
        text = learn(tiny("dac", max_steps=steps, summary_freq=10**4, hyperparameters=numbers), *flags)
    assert ("the game has changed" in text) == has_changed
    assert read_checkpoint(RUN / "A/A-best.pt").score.value == pytest.approx(pay, abs=0.06)


def test_the_last_play_off_changes_nothing_that_a_resume_learns(monkeypatch):
    for run in ("with", "without"):
        for steps, flags in ((1500, ()), (3000, ["--resume"])):
            cues().plug_in(monkeypatch)
            assert ("to judge the models" in learn(ppo(steps), "--run-id", run, *flags)) == (run == "with")
        monkeypatch.setattr("sparring.training.progress.judge.SHARE", 0)
    weights = (checkpoint("A", Path("results", run)).learned for run in ("with", "without"))
    torch.testing.assert_close(*weights, rtol=0, atol=0)


def test_quick_wins_flatter_no_curve_and_pass_no_lesson(monkeypatch):
    """Of 60 agents that begin together, three in ten win after 2 steps. The rest have nothing after 20."""

    def script(game):
        age = (game.time - 1) % 20
        records = [Record(x, reward=x % 10 < 3, done=True) for x in range(60) if age == (2 if x % 10 < 3 else 0)]
        return records + [Record(agent) for agent in range(60) if age < 2 or agent % 10 >= 3]

    ScriptedGame(script).plug_in(monkeypatch)
    criteria = {"behavior": "A", "measure": "reward", "threshold": 0.6, "min_lesson_length": 10}
    lessons = [{"name": "First", "value": 0, "completion_criteria": criteria}, {"name": "Last", "value": 1}]
    block = tiny(max_steps=3000, hyperparameters={"batch_size": 2000, "buffer_size": 2000})
    learn({"behaviors": {"A": block}, "environment_parameters": {"p": {"curriculum": lessons}}})
    curves = scalars("A")
    assert list(curves["Environment/Cumulative Reward"].values()) == pytest.approx([0.3] * 3)
    assert set(curves["Environment/Lesson Number/p"].values()) == {0}


def test_a_run_that_ends_in_mid_climb_keeps_its_newest_weights():
    config = yaml.safe_load((ROOT / "config/gym/CartPole.yaml").read_text())
    config["default_settings"]["max_steps"] = 15_000
    learn(config)
    best, last = (evaluate("ppo", "--checkpoint", each, "--episodes", 5)["CartPole-v1"] for each in ("best", "last"))
    assert best["mean"] == last["mean"] > 100


@pytest.mark.slow
def test_the_reward_rule_ends_a_run_at_its_mark():
    config = yaml.safe_load((ROOT / "config/Fetch.yaml").read_text())
    config["behaviors"]["Fetch"] |= {"stop": {"reward": 0.5}, "max_steps": 10**9}
    assert "The run was ended by stop.reward." in learn(config, "--env", "practice:Fetch")
    recent = checkpoint("Fetch").progress["scores"]["own_rewards"]
    assert len(recent) == 100 and 0.5 <= np.mean(recent) < 0.65
    assert_saved("Fetch")


@pytest.mark.parametrize("rule", [{"minutes": 0.02}, *slow({"patience": 3000})], ids=str)
def test_time_and_patience_end_a_run(rule):
    text = learn(tiny(max_steps=10**9, stop=rule), plan={})
    assert f"The run was ended by stop.{next(iter(rule))}." in text
    assert ("--resume trains for as long again" in text) == ("minutes" in rule)
    assert_saved()
    if "patience" in rule:
        waited = int(re.search(r"no higher score for (\d+) steps", text)[1])
        assert 3000 <= waited < 3100 and checkpoint().step > waited
        best = read_checkpoint(RUN / "Odd/Odd-best.pt")  # On a plateau, no earlier model is surely better.
        assert best.step == checkpoint().step and best.score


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
