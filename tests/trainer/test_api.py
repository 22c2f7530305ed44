"""`sparring.train` and `load_policy`, and standard environments, which need no second process."""

import sys
import threading
from pathlib import Path

import gymnasium
import numpy as np
import onnx
import pytest
import torch
from gymnasium import spaces
from hypothesis import given
from hypothesis import strategies as st

import sparring
from sparring.plugins import StatsWriter
from sparring_envs.standard.spaces import AgentSpaces
from support.runs import checkpoint, evaluate, learn, scalars, tiny

REWARD = "Environment/Cumulative Reward"
QUICK = {"hyperparameters": {"batch_size": 64, "buffer_size": 256, "learning_rate": 0.01}, "summary_freq": 1000}


def train(block, env, **more):
    return sparring.train({"default_settings": block}, env=env, seed=1, quiet=True, torch_device="cpu", **more)


def test_it_trains_twice_in_one_process_and_off_the_main_thread(capsys):
    heard, results = [], [train(tiny(), "gym:CartPole-v1", run_id="first")]
    thread = threading.Thread(target=lambda: results.append(train(tiny(), "gym:CartPole-v1", callbacks=heard.append)))
    thread.start()
    thread.join()
    first, second = (each.behaviors["CartPole-v1"] for each in results)
    assert first.curves[REWARD] == second.curves[REWARD] == scalars("CartPole-v1")[REWARD]
    assert {each.step: each.statistics[REWARD] for each in heard} == pytest.approx(first.curves[REWARD])
    assert (results[0].folder, results[0].ended_by, first.ended_by) == (Path("results/first"), "finished", "max_steps")
    assert onnx.load(first.model).graph == onnx.load(second.model).graph and capsys.readouterr().out == ""


def test_a_callback_ends_the_run_and_one_that_fails_costs_nothing():
    results = train(tiny(max_steps=10**9), "gym:CartPole-v1", callbacks=[lambda progress: progress.step < 200])
    assert results.ended_by == "callback" and 200 <= checkpoint("CartPole-v1").step < 300
    with pytest.raises(ZeroDivisionError):
        sparring.train(resume=True, quiet=True, callbacks=[lambda progress: 1 / (progress.step - 500)])
    assert 500 <= checkpoint("CartPole-v1").step < 600


@pytest.mark.parametrize(
    ("config", "flags", "message"),
    [
        ({}, {"runid": "a"}, "Did you mean 'run_id'"),
        ({}, {"num_envs": "many"}, "--num-envs"),
        ({"default_settings": {"max_step": 1}}, {}, "max_steps"),
        ([], {}, "Give a YAML file's path, or a dict"),
        ({}, {"callbacks": [3]}, "must be a function"),
    ],
)
def test_bad_arguments_raise_and_leave_nothing(config, flags, message):
    with pytest.raises(sparring.SparringError, match=message):
        sparring.train(config, **flags)
    assert not list(Path().iterdir())


@pytest.mark.slow
def test_actions_span_their_bounds_and_a_loaded_policy_acts_as_the_model_does():
    """The reward is highest for an action of 17, between bounds of 10 and 20."""
    results = train(tiny(max_steps=4000, **QUICK), "gym:support.standard:Aim-v0")
    obs = np.ones((3, 1))
    for path in (results.folder, results.behaviors["Aim-v0"].model, results.behaviors["Aim-v0"].checkpoint):
        policy = sparring.load_policy(path, seed=0)
        np.testing.assert_allclose(policy.act(obs, deterministic=True).actions.continuous, [[0.4]] * 3, atol=0.05)
        assert len(np.unique(policy.act([obs]).actions.continuous)) == 3
    with pytest.raises(sparring.SparringError, match=r"observations \[\(1,\)\].*got \[\(3, 2\)\]"):
        policy.act(np.ones((3, 2)))


@pytest.mark.slow
@pytest.mark.parametrize(("ending", "value"), [("truncated", 5), ("terminated", 1)])
def test_a_time_limit_is_not_an_ending(ending, value):
    """Each step pays 1, so with gamma 0.8 an endless task is worth 5, however it is cut."""
    block = tiny(max_steps=6000, reward_signals={"extrinsic": {"gamma": 0.8}}, **QUICK)
    results = train(block, "gym:support.standard:Steady-v0", env_args=[f"ending={ending}"])
    assert results.behaviors["Steady-v0"].curves["Policy/Extrinsic Value Estimate"][6000] == pytest.approx(value, 0.05)


@pytest.mark.slow
@pytest.mark.parametrize("module", ["support.standard", "support.standard_turns"], ids=["parallel", "aec"])
def test_pettingzoo_agents_learn_their_own_parts_within_their_masks(module):
    learn(tiny(max_steps=2000, **QUICK), "--env", f"pettingzoo:{module}")
    scores = evaluate("ppo", "--deterministic", "--episodes", 20)
    assert {name: score["mean"] for name, score in scores.items()} == {"copier": 3, "contrary": 3}


@given(st.lists(st.floats(-1, 1), min_size=3, max_size=3), st.integers(0, 2), st.integers(0, 1), st.integers(0, 99))
def test_every_space_is_translated_into_itself(continuous, choice, bit, seed):
    box = spaces.Box(np.float32([0, -np.inf, -4]), np.float32([10, np.inf, 2]))
    actions = spaces.Dict(a=box, b=spaces.Tuple([spaces.Discrete(3, start=5), spaces.MultiBinary(1)]))
    seen = spaces.Dict({"eye": spaces.Box(0, 255, (5, 4, 3), np.uint8), "hand": spaces.Discrete(4)}, seed=seed)
    agent, observation = AgentSpaces(seen, actions), seen.sample()
    action = agent.action(np.array(continuous), np.array([choice, bit]))
    assert action in actions and action["b"] == (5 + choice, bit)
    np.testing.assert_allclose(action["a"], np.array(continuous) * (5, 1, 3) + (5, 0, -1), atol=1e-5)
    eye, hand = agent.record(0, observation, {}).obs
    assert (eye[0] == observation["eye"].transpose(2, 0, 1)).all() and (hand == np.eye(4)[observation["hand"]]).all()


def test_an_action_with_one_bound_has_a_range():
    box = spaces.Box(np.float32([5, -3, -np.inf]), np.float32([np.inf, np.inf, 0]))
    agent = AgentSpaces(spaces.Discrete(2), box)
    assert [agent.action(np.full(3, end), np.zeros(0)).tolist() for end in (-1, 1)] == [[5, -1, -2], [7, 1, 0]]


def test_what_cannot_be_made_says_what_to_do(monkeypatch):
    assert "Cannot make gym:CartPole-v9" in learn(tiny(), "--env", "gym:CartPole-v9", code=1)
    assert "name=value" in learn(tiny(), "--env", "gym:CartPole-v1", "--env-args", "fast", code=1)
    learn(tiny(), "--env", "gym:CartPole-v1")
    with pytest.raises(Exception, match="no fixed size"):
        AgentSpaces(gymnasium.spaces.Text(5), spaces.Discrete(2))
    for package, extra in (("gymnasium", "gym"), ("pettingzoo", "pettingzoo")):
        monkeypatch.setitem(sys.modules, package, None)
        assert f'pip install ".[{extra}]"' in learn(tiny(), "--env", f"{extra}:Anything", "--run-id", "b", code=1)
    assert not Path("results/b").exists()


def test_mean_reward_counts_what_the_group_earns(port):
    """Gate pays only the group."""

    class Returns(StatsWriter):
        def write_stats(self, category, values, step):
            pass

        def on_add_stat(self, category, key, value, aggregation):
            if key == "Environment/Group Cumulative Reward":
                earned.append(value)

    earned, config = [], {"default_settings": tiny("poca", max_steps=3000)}
    results = sparring.train(config, env="practice:Gate", base_port=port, seed=1, stats_writers=[Returns()], quiet=True)
    assert results.behaviors["Gate"].mean_reward == pytest.approx(np.mean(earned[-100:])) and any(earned[-100:])


def test_summary_freq_does_not_change_what_is_learned():
    signals = {"extrinsic": {}, "rnd": {"network_settings": {"normalize": True, "hidden_units": 8}}}
    for every in (50, 100_000):
        config = {"default_settings": tiny(reward_signals=signals, summary_freq=every)}
        sparring.train(config, env="gym:CartPole-v1", seed=1, run_id=str(every), quiet=True)
    often, never = (checkpoint("CartPole-v1", Path("results", each)).learned for each in ("50", "100000"))
    torch.testing.assert_close(often, never, rtol=0, atol=0)


def test_writers_hear_of_a_background_update_on_the_main_thread():
    class Threads(StatsWriter):
        def write_stats(self, category, values, step):
            pass

        def on_add_stat(self, category, key, value, aggregation):
            heard.add((key, threading.current_thread()))

    heard = set()
    sparring.train({"default_settings": tiny(threaded=True)}, env="gym:CartPole-v1", stats_writers=[Threads()])
    assert {thread for _, thread in heard} == {threading.current_thread()} and "Losses/Value Loss" in dict(heard)
