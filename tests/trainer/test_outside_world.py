"""Where libraries, services and schedulers differ from what one would assume."""

import sys
from pathlib import Path

import numpy as np
import onnx
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from sparring.base.seeds import nth_seed
from sparring.base.state import Random
from sparring.collect.policy import Policy
from sparring.networks.actor import build_actor
from sparring.networks.devices import CPU
from sparring.networks.transfer.sensors import match_sensors
from sparring.onnx import runtime
from sparring.onnx.unity.model import Extras, export_model
from sparring.settings.load import load_settings
from sparring.settings.structure import to_plain
from sparring.stats.writers import StatsWriter, WriterFeed
from sparring.tools.experiments.tournament import rating_intervals, ratings
from sparring_envs import ObservationType
from sparring_envs.practice.game import vector
from support.odd_player import make_spec
from support.offline import behavior_settings
from support.runs import RUN, figures, learn, tiny, tool


def test_training_goes_on_where_onnx_runtime_cannot_load(monkeypatch, request):
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    runtime.load_runtime.cache_clear()
    request.addfinalizer(runtime.load_runtime.cache_clear)
    assert learn(tiny(), plan={}).count("WARNING") == 1
    assert "cannot be played without ONNX Runtime" in tool("eval", RUN / "Odd.onnx", code=1)


class ChannelsLast(torch.nn.Sequential):
    def __init__(self, shape, width):
        super().__init__(torch.nn.Conv2d(3, 8, 3), torch.nn.Flatten(), torch.nn.Linear(8 * 6 * 6, width))
        self.to(memory_format=torch.channels_last)


def test_an_encoder_with_strided_weights_acts_as_it_computes():
    settings = behavior_settings({"network_settings": {"encoders": {"0": f"{__name__}:ChannelsLast"}}})
    actor, images = build_actor(make_spec([(3, 8, 8)], 2), settings), np.random.default_rng(0).random((4, 3, 8, 8), "f")
    acted, true = (Policy(actor, CPU, Random(0), True, each).act([images], None, None) for each in (False, True))
    assert acted["distribution"] == pytest.approx(true["distribution"], abs=1e-5)


def test_no_two_games_of_neighbouring_seeds_share_a_seed():
    seeds = [nth_seed(seed, index) for seed in range(1, 30) for index in range(30)]
    assert len(set(seeds)) == len(seeds) and nth_seed(7, 0) == 7 and max(seeds) < 2**31


def test_a_clean_sweeps_rating_lies_in_its_interval():
    results = np.zeros((2, 2, 3), int)
    results[0, 1, 0] = results[1, 0, 2] = 50
    low, high = rating_intervals(results, np.random.default_rng(0))[0]
    assert 1200 < low < ratings(results)[0] <= high


def test_an_unnamed_goal_sensor_that_grows_keeps_its_values():
    old, new = ([vector(n, f"VectorSensor_size{n}_GoalSignal", ObservationType.GOAL_SIGNAL), vector(8)] for n in (3, 4))
    assert match_sensors(old, new, {}, (), are_grids=False)[0].values.kept == 3


def test_curves_that_lie_straight_in_a_runs_folder_are_plotted():
    learn(tiny(), plan={})
    tool("plot", "Odd", "--results-dir", RUN, "--output", "flat.svg")
    assert "Cumulative Reward" in Path("flat.svg").read_text()
    assert figures("runs", "Odd", "--results-dir", RUN)["Odd"]["behaviors"]["Odd"]["steps"] == 300


BLOCKS = st.fixed_dictionaries(
    {},
    optional={
        "trainer_type": st.sampled_from(["auto", "dac", "ppo", "sac", "poca"]),
        "max_steps": st.just(77),
        "hyperparameters": st.sampled_from([{"batch_size": 32}, {"learning_rate": 0.01}]),
        "network_settings": st.just({"hidden_units": 9}),
        "self_play": st.just({}),
    },
)


@given(st.none() | BLOCKS, BLOCKS)
def test_settings_that_are_written_out_read_back_the_same(defaults, own):
    plain = to_plain(load_settings({"default_settings": defaults, "behaviors": {"A": own}}))
    assert to_plain(load_settings(plain)) == plain


def test_check_allows_for_a_build_that_learn_will_be_given():
    Path("c.yaml").write_text("behaviors: {A: {}}\nenv_settings: {num_envs: 3}\n")
    assert "is fine" in tool("check", "c.yaml") and "one game only" in learn(None, "c.yaml", code=1)


def test_a_misspelt_behavior_beside_the_defaults_is_named():
    text = learn(tiny(), "--set", "behaviors.Od.max_steps=5", plan={})
    assert text.count("has not shown the behavior 'Od'") == 1 and text.index("'Odd'?") < text.index("Step: 200")


@pytest.mark.parametrize("engine", ["barracuda", "sentis"])
def test_a_model_draws_its_noise_once_and_leaves_the_first_values_unused(engine):
    actor = build_actor(make_spec([(3,)], 1), behavior_settings({}))
    nodes = onnx.load_from_string(export_model(actor, engine, extras=Extras(mistakes=0.1))).graph.node
    (draw,) = (each.output[0] for each in nodes if each.op_type == "RandomNormalLike")
    starts = [
        field.ints[0] for each in nodes if draw in each.input for field in each.attribute if field.name == "starts"
    ]
    assert sorted(starts) == [4, 5, 6]


@pytest.mark.slow
def test_a_resume_goes_on_in_the_lesson_that_the_status_file_was_edited_to_without_the_old_replay():
    criteria = {"behavior": "Odd", "measure": "reward", "threshold": 99}
    lessons = [{"name": "Easy", "value": 0, "completion_criteria": criteria}, {"name": "Hard", "value": 1}]
    block = tiny("dac", hyperparameters={"save_replay_buffer": True, "buffer_size": 5000})
    config = {"default_settings": block, "environment_parameters": {"wall": {"curriculum": lessons}}}

    def replayed_rows():
        with np.load(RUN / "Odd/replay.npz") as replay:
            return len(replay["reward"])

    learn(config, plan={})
    after_300 = replayed_rows()
    learn(config, "--resume", "--set", "max_steps=400", plan={})
    assert replayed_rows() > after_300
    status = RUN / "run_logs/training_status.json"
    status.write_text(status.read_text().replace('"lesson_num": 0', '"lesson_num": 1'))
    assert "'Hard'" in learn(config, "--resume", "--set", "max_steps=500", plan={})
    assert replayed_rows() < after_300 / 2


def test_a_writer_that_fails_now_and_then_gets_every_other_summary():
    written = []

    class Choosy(StatsWriter):
        def write_stats(self, category, values, step):
            written.append(1 / (step % 2))

    feed = WriterFeed("A", [Choosy()])
    for step in range(10):
        feed.write({}, step, True)
    assert len(written) == 5


@pytest.mark.parametrize(
    ("file", "what"),
    [
        ("run_logs/study.db", "is a search"),
        ("A.onnx", "only models"),
        ("A.nn", ".nn models"),
        ("events.out.x", "curves"),
    ],
)
def test_a_run_without_a_checkpoint_is_called_what_it_is(file, what):
    (RUN / file).parent.mkdir(parents=True)
    (RUN / file).touch()
    assert what in tool("export", "ppo", code=1) and what in tool("eval", "ppo", plan={}, code=1)
    assert what in learn(tiny(), "--run-id", "next", "--initialize-from", "ppo", plan={}, code=1)
    assert file.startswith("A.") or what in tool("push", "ppo", "me/agent", code=1)


def test_settings_that_check_prints_read_back_in_any_encoding():
    Path("c.yaml").write_text("behaviors: {Café 猫: {}}", "utf-8")
    Path("printed.yaml").write_text(tool("check", "c.yaml", "--yaml"), "cp1252")
    assert list(load_settings(Path("printed.yaml")).behaviors) == ["Café 猫"]
