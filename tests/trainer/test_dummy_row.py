"""The row that Unity runs after an episode: exported models ignore it, and the playing tools run it."""

from pathlib import Path

import numpy as np
import onnx
import pytest
import torch
from onnx import helper

import sparring
from sparring.networks.actor import Actor
from sparring.onnx.unity.model import export_model
from sparring.settings.network import MemorySettings, NetworkSettings
from sparring.tools.playing.model_runner import ModelRunner
from sparring.tools.playing.onnx_model import OnnxModel
from sparring_envs.records import Records
from support.odd_player import make_spec
from support.runs import evaluate, learn, tool
from support.scripted_game import Record, ScriptedGame
from support.waiting_bot import share_lost

PACKAGES = {"2.0.1": "barracuda", "3.0.0": "sentis", "4.0.0": "inference_engine"}


def runner(path, spec, package):
    model = OnnxModel(Path(path), 0)
    assert model.adapt_to(spec, package)
    return ModelRunner(model, deterministic=True)


def records(obs, done, agents=(0,)):
    ids, zeros, done = np.int32(agents), np.zeros(len(agents), np.float32), np.array(done).reshape(-1)
    obs = [np.float32(each).reshape(len(ids), *np.shape(each)[1:]) for each in obs]
    return Records(obs, ids, zeros, done, done & False, np.zeros((len(ids), 0), bool), ids * 0, zeros)


def echo(shape=(1,)):
    """Writes a model whose action is its memory, and whose next memory is what it sees."""

    def declared(name, *row):
        return helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, ["batch", *row])

    constants = {"version_number": 3, "memory_size": 1, "continuous_action_output_shape": 1}
    nodes = [helper.make_node("Constant", [], [name], value_floats=[float(each)]) for name, each in constants.items()]
    nodes.append(helper.make_node("Constant", [], ["rows"], value_ints=[-1, 1, 1]))
    nodes.append(helper.make_node("Reshape", ["obs_0", "rows"], ["recurrent_out"]))
    actions = ["continuous_actions", "deterministic_continuous_actions"]
    nodes += [helper.make_node("Flatten", ["recurrent_in"], [name]) for name in actions]
    outputs = [declared("recurrent_out", 1, 1), *(declared(name, 1) for name in actions)]
    outputs += [helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, [1]) for name in constants]
    graph = helper.make_graph(nodes, "echo", [declared("obs_0", *shape), declared("recurrent_in", 1, 1)], outputs)
    onnx.save(helper.make_model(graph, ir_version=7, opset_imports=[helper.make_opsetid("", 13)]), "A.onnx")
    return "A.onnx"


@pytest.mark.parametrize(
    ("package", "shape", "begins_with"), [("2.0.1", (1,), 0), ("3.0.0", (1,), 7), ("4.0.0", (1, 1, 1), 0)]
)
def test_the_next_episode_begins_as_it_did_in_unitys_engines(package, shape, begins_with):
    bot = runner(echo(shape), make_spec([(1,)], 1), package)
    bot.decide(records([[[7]]], False))
    assert not bot.decide(records([[[8]]], True)).continuous.size
    assert bot.decide(records([[[9]]], False)).continuous.item() == begins_with
    assert bot.decide(records([[[0]]], False)).continuous.item() == 9


def test_a_resized_batch_is_clear_and_a_decision_beside_its_ending_has_no_memory():
    bot = runner(echo(), make_spec([(1,)], 1), "3.0.0")
    bot.decide(records([[[7], [6]]], [False, False], agents=(0, 1)))
    bot.decide(records([[[8]]], True))
    found = bot.decide(records([[[1], [2], [3]]], [False, True, False], agents=(0, 1, 1)))
    assert found.continuous.ravel().tolist() == [0, 0]
    assert bot.decide(records([[[0], [0]]], [False, False], agents=(0, 1))).continuous.ravel().tolist() == [1, 3]


def test_eval_shows_a_model_that_begins_with_the_last_episodes_view(monkeypatch):
    class PaysTheAction(ScriptedGame):
        def step(self, game, actions):
            self.paid = actions["A?team=0"].continuous.sum()

    game = PaysTheAction(lambda game: [Record(0, 0.5) if game.time % 2 else Record(0, reward=game.paid, done=True)])
    game.spec = make_spec([(1,)], 1)
    game.plug_in(monkeypatch)
    assert evaluate(echo(), "--episodes", 4)["A"]["returns"] == [0, 0.5, 0.5, 0.5]


class Sum(torch.nn.Module):
    def forward(self, vector, image, entities, memory):
        return torch.cat([memory * 0.01, memory + vector[:, :1] + 1], 1)


@pytest.mark.parametrize("package", PACKAGES)
@pytest.mark.parametrize("memory", ["traces", "lstm", "foreign"])
def test_a_lone_bot_that_waits_plays_each_episode_as_from_an_empty_memory(package, memory):
    torch.manual_seed(0)
    spec, random = make_spec([(3,), (1, 2, 2), (2, 2)], 1), np.random.default_rng(0)
    if memory == "foreign":
        sparring.export_policy(Sum(), spec, "a.onnx", engine=PACKAGES[package], memory_size=1)
    else:
        kind = {"traces": True} if memory == "traces" else {"memory": MemorySettings(sequence_length=4, memory_size=8)}
        actor = Actor(spec, NetworkSettings(hidden_units=8, vis_encode_type="fully_connected", **kind))
        for weights in actor.parameters():
            torch.nn.init.normal_(weights, std=0.3)
        Path("a.onnx").write_bytes(export_model(actor, PACKAGES[package]))
    waiting = runner("a.onnx", spec, package)
    for _ in range(3):
        fresh = runner("a.onnx", spec, package)
        for done in (False, False, False, True):
            seen = records([random.normal(size=(1, *each.shape)) for each in spec.observation_specs], done)
            np.testing.assert_allclose(waiting.decide(seen).continuous, fresh.decide(seen).continuous, atol=1e-6)


def test_a_bot_that_sees_nothing_can_still_count_its_steps():
    spec = make_spec([(3,), (1, 2, 2), (2, 2)], 1)
    sparring.export_policy(Sum(), spec, "a.onnx", memory_size=1)
    bot, nothing = runner("a.onnx", spec, "4.0.0"), [np.zeros((1, *each.shape)) for each in spec.observation_specs]
    bot.decide(records(nothing, True))
    assert [bot.decide(records(nothing, False)).continuous.item() for _ in range(3)] == pytest.approx([0, 0.01, 0.02])


@pytest.mark.slow
def test_a_tic_tac_toe_bot_that_waits_between_games_loses_as_seldom_as_with_an_empty_memory():
    learn({"trainer_type": "auto", "max_steps": 130_000}, "--env", "practice:TicTacToe")
    for package in ("2.0.1", "3.0.0"):
        tool("export", "ppo", "--engine", PACKAGES[package], "--output", "bot.onnx")
        with_empty_memory = share_lost(Path("bot.onnx"), 4000)
        assert with_empty_memory < 0.2
        assert share_lost(Path("bot.onnx"), 4000, package) == pytest.approx(with_empty_memory, abs=0.02)
