"""`trainer_type: auto`: what it chooses, what it keeps, what it refuses, and that it learns."""

import math
import shutil
import statistics
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch
import yaml

from sparring.collect.env_manager import _team_info
from sparring.games.interface import GameStep
from sparring.settings.structure import to_plain
from sparring.training import auto
from sparring_envs.practice.catalog import GAMES
from sparring_envs.practice.game import World
from support import peer_runs
from support.marks import slow
from support.odd_player import make_spec
from support.offline import Offline, behavior_settings
from support.runs import RUN, checkpoint, learn, tiny, tool
from support.scripted_game import one_step_game
from support.targets import target_of

SHORT = {"trainer_type": "auto", "max_steps": 100}
LSTM = {"network_settings": {"memory": {}}}


def chosen(spec=None, grouped=False, **written):
    return auto.choose(behavior_settings({"trainer_type": "auto", **written}), spec or make_spec(continuous=2), grouped)


@pytest.mark.parametrize(
    ("grouped", "written", "trainer"),
    [
        (False, {}, "dac"),
        (True, {}, "dac"),
        (True, {"self_play": {}}, "dac"),
        (False, LSTM, "dac"),
        (True, LSTM | {"self_play": {}}, "poca"),
    ],
)
def test_the_trainer_follows_groups_and_memory(grouped, written, trainer):
    settings = chosen(grouped=grouped, **written).settings
    assert settings.trainer_type == trainer
    assert settings.plays_all_seats == ("self_play" in written and trainer == "dac")
    assert settings.awaits_groups == ("network_settings" not in written)


@pytest.mark.parametrize(
    ("shape", "shown", "encoder"),
    [
        ((3, 84, 84), 0.4, "keypoints"),
        ((3, 84, 84), 0, "keypoints"),
        ((4, 84, 84), 0.4, "simple"),
        ((3, 40, 40), 1, "polar"),
        ((5, 20, 20), 1, "fully_connected"),
        ((6, 84, 84), 0, "simple"),
        ((5, 40, 40), 0.4, "simple"),
        ((5, 7, 7), 1, "fully_connected"),
    ],
)
def test_the_encoder_follows_the_image_and_what_it_first_shows(shape, shown, encoder):
    spec, image = make_spec([shape], 1), np.zeros((1, *shape), "f")
    image[0, 0, 0, 0] = shown
    records = SimpleNamespace(obs=[image], group_id=np.zeros(1))
    team = _team_info(GameStep(0, {"A?team=0": records}, {"A?team=0": spec}, "4.0.0", {}, False), "A?team=0")
    choice = auto.choose(behavior_settings({"trainer_type": "auto"}), spec, False, has_only_grids=team.has_only_grids)
    assert choice.settings.network_settings.vis_encode_type == encoder


def test_the_users_keys_win():
    settings = chosen(hyperparameters={"batch_size": 7}, network_settings={"normalize": False}, max_steps=9).settings
    assert (settings.hyperparameters.batch_size, settings.network_settings.normalize) == (7, False)
    assert (settings.max_steps, settings.stop, settings.network_settings.layer_norm) == (9, None, True)


@pytest.mark.parametrize(
    ("written", "expected"),
    [
        (LSTM | {"hyperparameters": None}, (128, 1024, 16)),
        (LSTM | {"hyperparameters": {"batch_size": 2048}}, (2048, 16_384, 16)),
        (LSTM | {"hyperparameters": {"batch_size": 8}}, (8, 128, 8)),
        ({"network_settings": {"memory": {"sequence_length": 512}}}, (2048, 8192, 512)),
    ],
)
def test_its_choices_suit_the_users_keys(written, expected):
    settings = chosen(grouped=True, **written).settings
    numbers, network = settings.hyperparameters, settings.network_settings
    assert (numbers.batch_size, numbers.buffer_size, network.sequence_length) == expected
    assert numbers.normalize_rewards and network.layer_norm


def test_a_resume_forgets_what_the_user_has_removed():
    learn(SHORT | {"stop": {"minutes": 9}}, "--deterministic", plan={})
    learn(SHORT | {"max_steps": 200}, "--resume", plan={})
    assert checkpoint().settings["stop"] is None and not checkpoint().settings["network_settings"]["deterministic"]


@pytest.mark.parametrize(
    ("block", "key"),
    [
        (SHORT | {"hyperparameters": {"init_entcoef": 0.1, "epsilon": 0.1}}, "init_entcoef"),
        ({"trainer_type": "dac", "hyperparameters": {"reward_signal_steps_per_update": 2}}, "reward_signal_steps"),
    ],
)
def test_a_key_that_cannot_be_honoured_is_refused_by_name(block, key):
    assert key in learn(block, plan={}, code=1) and not list(RUN.rglob("*.pt"))


def test_a_ppo_file_that_says_auto_trains_and_one_warning_names_what_is_left_out():
    block = tiny("auto", hyperparameters={"beta": 0.01}, network_settings={"memory": {}, "activation": "relu"})
    keys = "leaves out batch_size, buffer_size, beta, time_horizon, hidden_units, num_layers."
    plan = {"behaviors": {"Odd?team=0": {"branches": [3]}}}
    text = learn(block, plan=plan)
    assert text.count("WARNING") == 1 and keys in text and keys in tool("check", "config.yaml")
    assert "Resuming" in learn(block | {"max_steps": 400}, "--resume", plan=plan)
    numbers, network = (checkpoint().settings[key] for key in ("hyperparameters", "network_settings"))
    assert numbers["buffer_size"] > 10**5 and (network["traces"], network["activation"]) == (True, "relu")


def test_it_takes_the_settings_of_a_run_of_mlagents_that_it_starts_from():
    shutil.copytree(peer_runs.FOLDER, ".", dirs_exist_ok=True)
    text = learn(SHORT, "--run-id", "next", "--initialize-from", "ppo", plan=peer_runs.PLAN)
    for name, block in peer_runs.CONFIG["behaviors"].items():
        assert f"Behavior {name!r} starts from the weights" in text
        assert checkpoint(name, Path("results/next")).settings["trainer_type"] == block["trainer_type"]


def test_dac_by_name_learns_as_auto_does_but_for_its_sizes():
    for name in ("dac", "auto"):
        learn(SHORT | {"trainer_type": name}, "--run-id", name, plan={"behaviors": {"Odd?team=0": {"continuous": 1}}})
    named, chosen = (checkpoint(run=Path("results", name)).settings for name in ("dac", "auto"))
    assert named["network_settings"]["traces"]
    assert all(named[key] == chosen[key] for key in ("hyperparameters", "network_settings", "threaded"))


def test_the_flag_refuses_a_file_that_names_a_trainer():
    assert "--auto chooses the trainer" in learn({"trainer_type": "ppo"}, "--auto", plan={}, code=1)


def test_the_flag_needs_no_file_and_the_run_stops_by_itself(monkeypatch):
    monkeypatch.setattr("sparring.training.progress.stopping.FEWEST_STEPS", 1)
    one_step_game(lambda choice, game: choice).plug_in(monkeypatch)
    text = learn(None, "--auto")
    assert "auto chose dac, because" in text and "stop.patience: it is done" in text and "WARNING" not in text
    written = yaml.safe_load((RUN / "configuration.yaml").read_text())["behaviors"]["A"]
    assert written == checkpoint("A").settings and written["trainer_type"] == "dac"


@pytest.mark.slow
@pytest.mark.parametrize("with_file", [False, True])
def test_a_resume_never_chooses_again(with_file, monkeypatch):
    learn(SHORT, plan={})
    before = checkpoint().settings
    monkeypatch.setattr(auto, "is_large", lambda spec: True)
    own = RUN / "configuration.yaml"
    own.write_text(own.read_text().replace("max_steps: 100\n", "max_steps: 200\n"))
    learn(SHORT | {"max_steps": 200} if with_file else None, "--resume", plan={})
    assert checkpoint().settings == before | {"max_steps": 200} and checkpoint().step > 200


def test_it_takes_the_trainer_of_the_weights_that_it_starts_from():
    learn({"trainer_type": "ppo", "max_steps": 50, "network_settings": {"hidden_units": 9}}, plan={})
    text = learn(SHORT, "--run-id", "next", "--initialize-from", "ppo", plan={})
    settings = checkpoint(run=Path("results/next")).settings
    assert (settings["trainer_type"], settings["network_settings"]["hidden_units"]) == ("ppo", 9)
    assert "start fresh" not in text


def in_other_units(game, seed, change):
    """Returns a run on `auto`'s defaults whose records go through `change`, and the game's own returns."""
    world = World(np.random.default_rng(seed))
    scene = GAMES[game](world, None)
    for name in ("reset", "step"):
        method = getattr(scene, name)
        setattr(scene, name, lambda *given, method=method: {key: change(each) for key, each in method(*given).items()})
    settings = chosen(next(iter(scene.specs.values())), grouped=game == "Gate").settings
    settings = auto.with_network_settled(settings, next(iter(scene.specs.values())), None, "sentis")
    return Offline(scene, to_plain(settings) | {"threaded": False}, seed), world.returns


def steps_to_target(game, seed, change):
    run, returns = in_other_units(game, seed, change)
    target = target_of(game)
    while len(returns) < 50 or statistics.fmean(returns[-50:]) < target:
        steps = run.play(1).step
        run.batches.clear()
        if steps > 40_000:
            return math.inf  # The median of the seeds decides.
    return steps


@pytest.mark.parametrize("steps", [1000, *slow(20_000)])
def test_with_rare_rewards_in_another_unit_it_learns_the_very_same_weights(steps):
    """A power of two changes no rounding."""

    def learned(unit):
        run, _ = in_other_units("PushBlock", 1, lambda each: each._replace(reward=each.reward * unit))
        learner = run.play(steps).learner
        assert learner.algorithm.updates > 100
        return learner.actor.state_dict()

    torch.testing.assert_close(learned(1 / 1024), learned(64), rtol=0, atol=0)


UNITS = {
    "as it is": lambda each: each,
    "rewards x 1000": lambda each: each._replace(reward=each.reward * 1000, group_reward=each.group_reward * 1000),
    "rewards / 1000": lambda each: each._replace(reward=each.reward / 1000, group_reward=each.group_reward / 1000),
    "observations x 100 + 500": lambda each: each._replace(obs=[100 * obs + 500 for obs in each.obs]),
    "observations / 1000 - 1": lambda each: each._replace(obs=[obs / 1000 - 1 for obs in each.obs]),
}


@pytest.mark.slow
@pytest.mark.parametrize("game", ["Balance", "Fetch", "Gate"])
def test_other_units_change_the_steps_to_the_target_by_less_than_half(game):
    steps = {name: statistics.median(steps_to_target(game, seed, UNITS[name]) for seed in (1, 2, 3)) for name in UNITS}
    print(game, steps)
    assert all(abs(each / steps["as it is"] - 1) < 0.5 for each in steps.values())
