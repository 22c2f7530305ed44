"""`sparring eval` and `sparring export`."""

import json
import math
import shutil
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sparring.tools.playing.models import find_models
from sparring.tools.playing.play import play
from sparring.tools.playing.setup import set_up
from support.runs import RUN, checkpoint, evaluate, learn, snapshot, tiny, tool
from support.scripted_game import Record, ScriptedGame

WIND = {"environment_parameters": {"wind": 3, "rain": 4}}
EVERYTHING = {"shapes": [[3], [4, 5], [3, 20, 20]], "continuous": 2, "branches": [2, 3]}


def play_seats(wanted, lengths, new_ids):
    """Agent i's episodes all last `lengths[i]` steps. Returns the lengths of those that counted."""

    def script(game):
        records = []
        for agent, length in enumerate(lengths):
            number, age = divmod(game.time - 1, length)
            if number and not age:
                records.append(Record(agent + 10 * (number - 1) * new_ids, reward=length, done=True))
            records.append(Record(agent + 10 * number * new_ids))
        return records

    return play_at_random(script, wanted).returns


def play_at_random(script, episodes):
    return play(ScriptedGame(script), find_models(None, None, "last", 0), episodes)["A"]


@given(st.lists(st.integers(1, 9), min_size=1, max_size=6), st.integers(1, 30))
def test_a_quick_agent_counts_no_more_than_a_slow_one(lengths, wanted):
    assert sorted(play_seats(wanted, lengths, new_ids=False)) == sorted((lengths * wanted)[:wanted])


@given(st.lists(st.integers(1, 9), min_size=1, max_size=6), st.integers(1, 20), st.booleans())
def test_exactly_the_wanted_episodes_count(lengths, wanted, new_ids):
    assert len(play_seats(wanted, lengths, new_ids)) == wanted


@pytest.mark.parametrize(("count", "quantile"), [(2, 12.706), (8, 2.365), (10, 2.262), (30, 2.045), (100, 1.984)])
def test_the_interval_is_that_of_students_table(count, quantile):
    returns = np.random.default_rng(0).normal(size=count)

    def interval(members):
        def script(game):
            begun = [Record(agent, group=1) for agent in range(members)]
            return [each._replace(group_reward=returns[game.time - 2], done=True) for each in begun] + begun

        return play_at_random(script, count * members).interval_95

    low, high = interval(1)
    assert (high - low) / 2 == pytest.approx(quantile * returns.std(ddof=1) / math.sqrt(count), rel=1e-3)
    assert (high + low) / 2 == pytest.approx(returns.mean())
    assert interval(3) == pytest.approx([low, high])


@pytest.mark.parametrize("package", ["1.0.8", "2.0.1", "4.0.0"])
def test_a_model_for_each_engine_plays_as_its_checkpoint_does(package):
    memory = {} if package < "2" else {"memory": {"sequence_length": 4, "memory_size": 8}}
    shapes = EVERYTHING if package > "2" else {"shapes": [[3], [2]], "branches": [2, 3]}
    plan = {"package": package, "behaviors": {"Odd?team=0": shapes | {"pays_actions": True}}}
    learn(tiny(network_settings=memory, max_steps=100), plan=plan)
    before = snapshot()
    run, model = (evaluate(each, "--deterministic", "--episodes", 8)["Odd"] for each in ("ppo", RUN / "Odd.onnx"))
    assert run["returns"] == pytest.approx(model["returns"], abs=1e-3) and snapshot() == before
    assert evaluate("ppo", "--episodes", 8)["Odd"]["returns"] != pytest.approx(run["returns"], abs=1e-3)


def test_parameters_are_the_runs_unless_they_are_given():
    learn({"default_settings": tiny()} | WIND, plan={"note_parameters": True})
    text = tool("eval", "ppo", "--parameter", "wind=1.5", "--episodes", 3)
    assert json.loads(Path("parameters.jsonl").read_text().splitlines()[-1]) == {"wind": 1.5, "rain": 4}
    assert "95% interval" in text and "over 3 episodes" in text and "WARNING" not in text
    assert "Did you mean 'wind'?" in tool("eval", "ppo", "--parameter", "wnd=1", "--episodes", 1)
    assert "needs a second Team Id" in tool("eval", "ppo", "--against", "ppo", "--episodes", 1, code=1)


def test_two_models_play_each_other():
    for run_id, seed in (("a", 1), ("b", 2)):
        learn(tiny("poca", self_play={}), "--env", "practice:Doubles", "--run-id", run_id, "--seed", seed)
    scores = evaluate("a", "--against", "results/b/Doubles.onnx", "--episodes", 32, "--team", 1)
    ours, theirs = scores["Doubles, team 1"], scores["Doubles, team 0"]
    assert str(Path("results/a")) in ours["model"] and theirs["model"].endswith("Doubles.onnx")
    assert (ours["wins"], ours["losses"]) == (theirs["losses"], theirs["wins"]) and ours["wins"] + ours["losses"]
    assert ours["wins"] + ours["draws"] + ours["losses"] == 32 / 2
    assert "one of [0, 1]" in tool("eval", "a", "--against", "b", "--team", 7, "--episodes", 2, code=1)


def test_export_gives_the_runs_own_models_with_no_game():
    learn(tiny(checkpoint_interval=100, max_steps=2000, keep_checkpoints=30), plan={})
    before, early = snapshot(), sorted(RUN.glob("Odd/Odd-1??.onnx"))[0]
    for which, made in (("last", RUN / "Odd.onnx"), ("best", RUN / "Odd-best.onnx"), (early.stem[4:], early)):
        tool("export", "ppo", "--checkpoint", which, "--output", "out/model.onnx")
        assert Path("out/model.onnx").read_bytes() == made.read_bytes()
    assert "Barracuda" in tool("export", "ppo", "--engine", "barracuda1")
    assert b"vector_observation" in Path(f"Odd-{checkpoint().step}.onnx").read_bytes() and snapshot() == before


def test_bad_input_lists_what_exists_and_changes_nothing():
    learn(tiny(), plan={})
    shutil.copy(RUN / "configuration.yaml", "broken.onnx")
    before = snapshot(Path())
    for command in ("eval", "export", "plot", "stop"):
        assert "has ['ppo']" in tool(command, "ppo2", code=1)
    for command in ("eval", "export", "plot"):
        assert "['Odd']" in tool(command, "ppo", "--behavior", "Even", code=1)
    for command in ("eval", "export"):
        assert f"It has: last, best, {checkpoint().step}." in tool(command, "ppo", "--checkpoint", 5, code=1)
    for model in ("ppo", RUN / "Odd.onnx"):
        text = tool("eval", model, "--env", "practice:Balance", "--env-args", code=1)
        assert "observations [(3,)]" in text and "observations [(8,)]" in text
    assert "['Odd-best.onnx', 'Odd.onnx']" in tool("eval", RUN / "Even.onnx", code=1)
    assert "is not an ONNX model that can be run" in tool("eval", "broken.onnx", code=1)
    assert "NAME=VALUE" in tool("eval", "ppo", "--parameter", "wind", code=2)
    assert "is not running" in tool("stop", "ppo", code=1)
    assert snapshot(Path()) == before


def test_one_behaviors_file_plays_among_the_runs_other_models():
    plan = {"behaviors": {"Hider?team=0": {"continuous": 1}, "Seeker?team=1": {"continuous": 2}}}
    learn(tiny(max_steps=20), plan=plan)
    for file, other in (("Hider.onnx", "Seeker-best.onnx"), ("Hider/checkpoint.pt", "step")):
        setup = set_up(RUN / file, {}, {}, None, "last", 0)
        assert setup.behavior == "Hider" and setup.models["Hider"].source.startswith(str(RUN / file))
        assert other in setup.models["Seeker"].source and setup.models["Seeker"].model.actions.continuous_size == 2
    said = tool("eval", RUN / "Seeker.onnx", "--against", RUN / "Hider.onnx", "--episodes", 4)
    assert "zeros" not in said and "Seeker.onnx" in said and "Hider.onnx" in said
    said = tool("eval", RUN / "Hider.onnx", "--episodes", 4)
    assert "zeros" not in said and "'Hider'" in said and "Seeker" not in said.partition("'Hider'")[2]


def test_episodes_that_never_end_are_cut_and_counted(monkeypatch, caplog):
    monkeypatch.setattr("sparring.tools.playing.evaluator.LONG_EPISODE", 150)
    score = play_at_random(lambda game: [Record(agent, reward=1) for agent in range(3)], 100)
    assert score.returns == [score.mean_length] * 3 and 150 <= score.mean_length < 250 and "cut there" in caplog.text
