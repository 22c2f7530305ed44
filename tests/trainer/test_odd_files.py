"""Files of an older or another kind: each is used as far as it can be, and otherwise said to be what it is."""

import logging
from logging.handlers import BufferingHandler
from pathlib import Path

import numpy as np
import onnx
import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st
from onnx import TensorProto, helper, numpy_helper

import sparring
from sparring.base.errors import SparringError
from sparring.base.terminal import showing_logs
from sparring.settings.load import load_settings, to_yaml
from sparring_envs import read_demo
from sparring_envs.wire import schema
from support.odd_player import write_noise_demo
from support.runs import RUN, checkpoint, learn, tiny, tool

NUMBERS = ["batch_size", "num_epoch", "buffer_init_steps", "hidden_units", "memory_size", "time_horizon"]
NUMBERS += ["curiosity_enc_size", "train_interval", "keep_checkpoints"]
NESTED = ["hyperparameters.batch_size", "network_settings.hidden_units", "reward_signals.extrinsic.strength"]


@given(
    st.sampled_from(["flat", "0.16", "today"]),
    st.sampled_from(["ppo", "sac"]),
    st.lists(st.tuples(st.sampled_from(["default", "B"]), st.sampled_from(NUMBERS + NESTED)), unique=True, max_size=5),
    st.sets(st.sampled_from(["use_recurrent", "use_curiosity"])),
)
def test_no_written_value_is_dropped_silently_in_any_format(form, trainer, keys, switches):
    """Each key gets a number of its own, which must be in the settings, or else its key in a message."""
    blocks = {name: {"trainer_type" if form == "today" else "trainer": trainer} for name in ("default", "B")}
    blocks["B"] |= {} if form == "today" else dict.fromkeys(switches, True)
    for number, (name, key) in enumerate(keys):
        *parents, last = key.split(".")
        block = blocks[name]
        for parent in parents:
            block = block.setdefault(parent, {})
        block[last] = 702 + 2 * number
    Path("c.yaml").write_text(yaml.safe_dump(blocks if form == "flat" else {"behaviors": blocks}))
    try:
        with showing_logs(log := BufferingHandler(1000)):
            used = to_yaml(load_settings(Path("c.yaml")))
    except SparringError:
        return
    said = " ".join(record.getMessage() for record in log.buffer if record.levelno == logging.WARNING)
    for number, (name, key) in enumerate(keys):
        assert f": {702 + 2 * number}" in used or f"{name}.{key}" in said


def test_todays_blocks_in_an_old_flat_file_win():
    Path("c.yaml").write_text("default: {trainer: ppo, batch_size: 64}\nB: {hyperparameters: {batch_size: 512}}\n")
    assert "batch_size: 512" in tool("check", "c.yaml", "--yaml")


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("B: {measure: progress, thresholds: [0.2], parameters: {h: [1, 2]}}", "under `curriculum:`."),
        ('{"measure": "reward", "thresholds": [1], "parameters": {"h": [1, 2]}}', "and the Behavior Name"),
        ("resampling-interval: 5000\nmass: {sampler-type: uniform}", "under `parameter_randomization:`"),
    ],
)
def test_an_old_curriculum_or_sampler_file_is_recognised(text, said):
    Path("c.yaml").write_text(text)
    output = tool("check", "c.yaml", code=1)
    assert said in output and "behaviors" not in output


def test_an_empty_take_in_a_folder_of_demos_is_left_out():
    Path("demos").mkdir()
    write_noise_demo("demos/good.demo", {"continuous": 2})
    write_noise_demo("demos/empty.demo", {"continuous": 2}, records=0)
    text = learn(tiny(behavioral_cloning={"demo_path": "demos"}), plan={})
    assert "empty.demo: it has no steps" in text and checkpoint().learned["cloning_optimizer.steps"] > 0
    assert "Steps: 17" in tool("demo", "demos")


@pytest.mark.parametrize("plan", [{"continuous": 2}, {"branches": [3] * 150}], ids=["short", "long"])
def test_a_demo_whose_summary_overran_is_read_whole(plan):
    write_noise_demo("a.demo", plan)
    whole, data = read_demo("a.demo"), Path("a.demo").read_bytes()
    counts = {"number_steps": 70_000, "number_episodes": 20_000, "mean_reward": 1}
    meta = schema.messages.DemonstrationMeta(api_version=1, demonstration_name="x" * 16, **counts).SerializeToString()
    Path("a.demo").write_bytes(bytes([len(meta)]) + meta + data[34:])
    overrun = read_demo("a.demo")
    assert len(meta) == 33 and (overrun.behavior, overrun.spec) == (whole.behavior, whole.spec)
    np.testing.assert_array_equal(overrun.obs[0], whole.obs[0])


def test_models_of_other_kinds_are_said_to_be_what_they_are(caplog):
    learn(tiny(max_steps=20), plan={})
    Path("old.nn").write_bytes(b"\x10\0\0\0")
    x, y = (helper.make_tensor_value_info(name, TensorProto.FLOAT, [1]) for name in ("pixels", "label"))
    graph = helper.make_graph([helper.make_node("Relu", ["pixels"], ["label"])], "g", [x], [y])
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 9)], ir_version=4), "foreign.onnx")
    assert "TensorFlow trainer" in tool("eval", "old.nn", plan={}, code=1)
    assert "not one for Unity's agents: it has the inputs ['pixels']" in tool("eval", "foreign.onnx", plan={}, code=1)
    block = tiny(init_path=str(RUN / "Odd.onnx"))
    assert "is an exported model" in learn({"behaviors": {"Odd": block}}, "--run-id", "next", plan={}, code=1)

    model = onnx.load(RUN / "Odd.onnx")
    (node,) = (each for each in model.graph.node if "memory_size" in each.output)
    node.CopyFrom(helper.make_node("Constant", [], ["memory_size"], value=numpy_helper.from_array(np.float32([8]))))
    onnx.save(model, "declares.onnx")
    with caplog.at_level(logging.WARNING):
        decision = sparring.load_policy("declares.onnx").act([np.zeros((2, 3))], deterministic=True)
    expected = sparring.load_policy(RUN).act([np.zeros((2, 3))], deterministic=True)
    np.testing.assert_allclose(decision.actions.continuous, expected.actions.continuous, atol=1e-5)
    assert decision.memory is None and "has no recurrent input" in caplog.text
