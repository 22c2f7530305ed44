"""Unity's own trained models judge the replicas: they play well only with the right observations and controls."""

import numpy as np
import pytest
import yaml

import sparring
from sparring_envs.practice.game import World
from sparring_envs.practice.replicas.grid_world import GridWorld
from support.runs import evaluate, learn
from support.samples import SAMPLES, UNITY_CONFIGS, needs_samples

pytestmark = needs_samples
FILES = {"CooperativePushBlock": "PushBlockCollab"}


def scores(game, episodes, *flags, model=None):
    model = model or SAMPLES / "examples" / f"{FILES.get(game, game)}.onnx"
    flags = *flags, "--episodes", episodes, "--env", f"practice:{game}"
    return list(evaluate(model, *flags).values())


def test_unitys_model_pushes_the_block_as_quickly_as_in_unity():
    (score,) = scores("PushBlock", 96)
    assert score["mean"] >= 4.9 and score["mean_length"] <= 25


@pytest.mark.slow
@pytest.mark.parametrize(
    ("game", "episodes", "least"),
    [
        ("Hallway", 96, 0.85),
        ("Pyramids", 16, 0.8 * 1.75),
        ("CooperativePushBlock", 24, 0.8 * 11),
    ],
)
def test_unitys_model_reaches_its_mark(game, episodes, least):
    assert scores(game, episodes)[0]["mean"] >= least


def test_unitys_model_sorts_two_tiles():
    (score,) = scores("Sorter", 24, "--parameter", "num_tiles=2", model=SAMPLES / "models/Sorter.onnx")
    assert score["min"] > 0.8


def test_unitys_model_walks_to_the_plus():
    """It has no goal signal, and always wants the plus."""
    policy = sparring.load_policy(SAMPLES / "models/GridWorldColab.onnx", seed=0)
    game, reached = GridWorld(World(np.random.default_rng(0)), 100), np.zeros(100)
    game.restart(np.arange(100))
    game.wanted[:] = 0
    for _ in range(12):
        reward, ended = game.act(policy.act(game.observe()[:1], [game.forbidden()]).actions)
        reached += reward * ended * (reached == 0)
    assert reached.mean() > 0.9


@pytest.mark.slow
def test_unitys_model_collects_food():
    assert scores("FoodCollector", 20, model=SAMPLES / "examples/GridFoodCollector.onnx")[0]["mean"] > 50


def test_unitys_model_escapes_the_dungeon():
    """The one that dies with the dragon is credited with the group's reward too."""
    assert scores("DungeonEscape", 108)[0]["mean"] >= 0.8


@pytest.mark.slow
def test_unitys_model_beats_random_play_at_soccer():
    own, _ = scores("SoccerTwos", 100, "--against", "random")
    assert own["wins"] >= 0.9 * (own["wins"] + own["draws"] + own["losses"])


@pytest.mark.slow
@pytest.mark.parametrize(
    ("game", "most"),
    [("PushBlock", 0.5), ("Hallway", -0.8), ("Pyramids", -0.8), ("CooperativePushBlock", 2)],
)
def test_random_play_is_far_below(game, most):
    assert scores(game, 48, model="random")[0]["mean"] <= most


@pytest.mark.slow
def test_random_play_escapes_the_dungeon_in_under_half_of_its_tries():
    """A group's three episodes share one outcome, so this takes more of them."""
    assert scores("DungeonEscape", 360, model="random")[0]["mean"] < 0.5


@pytest.mark.slow
@pytest.mark.parametrize(
    "name",
    ["ppo/PushBlock", "ppo/Hallway", "ppo/Pyramids", "poca/SoccerTwos", "poca/DungeonEscape", "poca/PushBlockCollab"],
)
def test_unitys_file_names_the_replicas_behavior(name):
    config = yaml.safe_load(UNITY_CONFIGS[name].read_text())
    ((behavior, block),) = config["behaviors"].items()
    block["max_steps"] = 50
    game = {file: game for game, file in FILES.items()}.get(behavior, behavior)
    assert f"{behavior}.onnx" in learn(config, "--env", f"practice:{game}")
