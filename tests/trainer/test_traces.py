"""The memory with no weights."""

import numpy as np
import pytest
import torch

import sparring
from sparring.base.state import Random
from sparring.collect.policy import Policy
from sparring.networks.actor import Actor
from sparring.networks.devices import CPU
from sparring.networks.traces import Traces
from sparring.onnx.unity.model import export_model
from sparring.settings.network import NetworkSettings
from support.odd_player import make_spec
from support.runs import RUN, checkpoint, evaluate, learn, tiny, tool
from support.scripted_game import Record, ScriptedGame

SPEC = make_spec([(2,), (40,)], 2, (3,))
AUTO = {"trainer_type": "auto", "threaded": False}


def traced(values, **how):
    """Returns the range's trace and the change, for one episode of `values` (steps, size)."""
    steps = np.arange(len(values))
    table = {"obs_0": np.float32(values), "position": steps, "remaining": steps[::-1]}
    traces = Traces(make_spec([table["obs_0"].shape[1:]], 1), True, **how)
    seen = traces.with_sensors(traces.with_memory(table))
    return seen["obs_1"], seen["obs_2"]


def test_a_range_closes_on_the_present_value_and_a_change_begins_with_the_second_step():
    ends, change = traced([[1, 3], [0, 2], [0, 7]])
    np.testing.assert_allclose(ends, [[1 + 1, 3 + 3], [0.99 + 0, 2.99 + 2], [0.9801 + 0, 7 + 2.05]], rtol=1e-6)
    assert change.tolist() == [[0, 0], [-1, -1], [0, 5]]


@pytest.mark.parametrize(("scale", "shift"), [(-1, 0), (-1, 1), (1000, -7000)])
def test_a_dip_is_remembered_as_a_rise_is_wherever_the_value_lies(scale, shift):
    values = np.random.default_rng(0).normal(size=(40, 3))
    moved = (traced(scale * values + shift)[0] - 2 * shift) / scale
    np.testing.assert_allclose(moved, traced(values)[0], atol=1e-4)


def test_weights_of_format_4_still_see_each_values_fading_peak():
    peaks, _ = traced([[1, 3], [0, 2], [0, 7]], rising=True)
    np.testing.assert_allclose(peaks, [[1, 3], [0.99, 2.97], [0.9801, 7]], rtol=1e-6)


@pytest.mark.parametrize("engine", ["barracuda", "sentis", "inference_engine"])
def test_an_exported_model_matches_the_policy_over_a_whole_episode_after_unitys_dummy_step(engine, tmp_path):
    torch.manual_seed(0)
    actor = Actor(SPEC, NetworkSettings(traces=True, hidden_units=8), squashed=True)
    torch.nn.init.normal_(actor.body.hidden.layers[0].weight, std=0.2)
    (tmp_path / "a.onnx").write_bytes(export_model(actor, engine))
    model, policy = sparring.load_policy(tmp_path / "a.onnx"), Policy(actor, CPU, Random(0), True, use_torch=True)
    _, memory = model.act([np.zeros((5, 2)), np.zeros((5, 40))])
    assert memory.shape == (5, 86) and not memory.any()
    own, random = np.zeros((5, 86), np.float32), np.random.default_rng(0)
    for _ in range(50):
        obs = [random.normal(size=(5, size)).astype(np.float32) for size in (2, 40)]
        actions, memory = model.act(obs, memory=memory, deterministic=True)
        expected = policy.act(obs, None, own)
        own = expected["memory"]
        np.testing.assert_allclose(actions.continuous, expected["continuous_action"], atol=1e-5)
        np.testing.assert_array_equal(actions.discrete, expected["discrete_action"])


def test_a_package_that_cannot_run_a_memory_is_told_and_goes_without():
    text = learn(AUTO | {"max_steps": 20}, "--env", "practice:Fetch", "--env-args", "--package", "1.0.8")
    assert "cannot run a model with memory, so this one has none" in text and (RUN / "Fetch.onnx").exists()


def test_only_dac_without_an_lstm_takes_them():
    for block in (tiny("ppo"), tiny("dac", network_settings={"memory": {"sequence_length": 4}})):
        block["network_settings"]["traces"] = True
        assert "`traces` is only for" in learn(block, code=1)


def cue_game(width=1):
    """Half of the episodes show a cue in their first step. The fifth action is paid for saying whether it came."""
    random, cues = np.random.default_rng(0), {}

    def script(game):
        records = []
        for agent in range(16):
            if (game.time + agent) % 5 == 0 or agent not in cues:
                if agent in cues:
                    records.append(Record(agent, reward=float(game.actions[agent] == cues[agent]), done=True))
                cues[agent] = random.integers(2)
                records.append(Record(agent, obs=cues[agent]))
            else:
                records.append(Record(agent))
        return records

    return ScriptedGame(script, width=width)


@pytest.mark.slow
def test_auto_remembers_unasked_and_so_do_a_resumed_run_a_changed_game_and_a_student(monkeypatch):
    def score(run, width=1):
        cue_game(width).plug_in(monkeypatch)
        return evaluate(run, "--episodes", 160)["A"]["mean"]

    block = AUTO | {"hyperparameters": {"critic_units": 32}, "network_settings": {"hidden_units": 32}}
    for steps, flags in ((2500, ()), (4500, ("--resume",))):
        cue_game().plug_in(monkeypatch)
        learn(block | {"max_steps": steps}, *flags)
    assert checkpoint("A").settings["network_settings"]["traces"] and score(RUN / "A.onnx") > 0.9
    cue_game(width=3).plug_in(monkeypatch)
    assert "start fresh" not in learn(AUTO | {"max_steps": 0}, "--run-id", "wider", "--initialize-from", "ppo")
    assert score("wider", width=3) > 0.9
    cue_game(width=3).plug_in(monkeypatch)
    learn(AUTO | {"max_steps": 900}, "--run-id", "further", "--initialize-from", "wider")
    assert score("further", width=3) > 0.9  # Exploration begins anew, but must not erase the memory.
    cue_game().plug_in(monkeypatch)
    tool("distill", "ppo", "--run-id", "small", "--hidden-units", 8, "--steps", 400, "--episodes", 16)
    assert score("small") > 0.9


def test_dac_explores_with_a_goal_signal_in_place_of_its_only_layer():
    learn(tiny("dac"), plan={"behaviors": {"Odd?team=0": {"shapes": [[3], [[2], "goal"]], "branches": [2]}}})
    assert checkpoint().learned["optimizer.steps"] > 0 and "actor.body.hyper.bias" in checkpoint().learned
