import itertools
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
import torch

from sparring.base.errors import SparringError
from sparring.base.state import Random
from sparring.collect.policy import Policy
from sparring.learning.learner import Learner
from sparring.networks.actor import build_actor
from sparring.networks.devices import CPU
from sparring.onnx.unity.engines import choose_engine
from sparring.onnx.unity.model import export_model
from support.networks import KNOWN_SAFE
from support.odd_player import make_spec
from support.offline import behavior_settings
from support.runs import tiny
from support.samples import SAMPLES, needs_samples

ENGINES = ["barracuda1", "barracuda", "sentis", "inference_engine"]
ACTIONS = {"continuous": (2, ()), "discrete": (0, (3, 2)), "hybrid": (1, (4,))}
SENSORS = {
    "vectors": ([(3,), (0,), (2,)], {}),
    "simple": ([(3, 20, 22)], {}),
    "nature_cnn": ([(1, 36, 37), (2,)], {"vis_encode_type": "nature_cnn"}),
    "resnet": ([(2, 15, 17)], {"vis_encode_type": "resnet"}),
    "match3": ([(4, 5, 6)], {"vis_encode_type": "match3"}),
    "keypoints": ([(3, 23, 45), ((2,), "goal")], {"vis_encode_type": "keypoints", "goal_conditioning_type": "scale"}),
    "polar": ([(3, 9, 11), ((2,), "goal")], {"vis_encode_type": "polar", "goal_conditioning_type": "scale"}),
    "pooling": ([(6, 3), (2,), (3, 2)], {"entity_encode_type": "pooling"}),
    "entities": ([(4, 3)], {}),
    "everything": (
        [(2, 3, 4), (4, 3), ((2,), "goal"), (2, 5), (1, 2, 2), (3,)],
        {"vis_encode_type": "fully_connected"},
    ),
}


def new_actor(shapes, actions, trainer="ppo", **network):
    """Its weights and normaliser are moved well away from their first values."""
    torch.manual_seed(0)
    settings = behavior_settings(tiny(trainer, network_settings={"normalize": True, "num_layers": 2} | network))
    actor = build_actor(make_spec(shapes, *actions), settings)
    for name, tensor in actor.state_dict().items():
        if tensor.dtype == torch.float32:
            tensor += (
                torch.rand_like(tensor)
                if "deviation" in name or "running_var" in name
                else 0.1 * torch.randn_like(tensor)
            )
    return actor


def session(model):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 3
    onnxruntime.set_seed(0)
    return onnxruntime.InferenceSession(model, options)


def run(model, inputs):
    assert set(inputs) == {each.name for each in model.get_inputs()}
    vectors = [each.name for each in model.get_inputs() if each.shape[1:3] == [1, 1] and inputs[each.name].ndim == 2]
    inputs = inputs | {name: inputs[name][:, None, None] for name in vectors}
    return dict(zip((each.name for each in model.get_outputs()), model.run(None, inputs), strict=True))


def as_unity_feeds(obs, allowed, memory, engine):
    inputs = {}
    for index, sensor in enumerate(obs):
        if sensor.ndim == 3 and engine.startswith("barracuda"):
            sensor = sensor.reshape(len(sensor), sensor.shape[2], sensor.shape[1]).transpose(0, 2, 1)
        if engine != "barracuda1" or sensor.ndim == 3:
            inputs[f"obs_{index}"] = sensor
        elif sensor.ndim == 2:
            inputs["vector_observation"] = np.hstack([each for each in obs if each.ndim == 2])
        else:
            inputs[f"visual_observation_{sum(each.ndim == 4 for each in obs[:index])}"] = sensor
    more = {"action_masks": allowed, "recurrent_in": memory}
    return inputs | {name: value.astype(np.float32) for name, value in more.items() if value is not None}


def check_against_torch(actor, engine, other_operators=()):
    data = export_model(actor, engine)
    onnx.checker.check_model(proto := onnx.load_from_string(data), full_check=True)
    assert {node.op_type for node in proto.graph.node} <= KNOWN_SAFE | set(other_operators)
    assert (proto.ir_version, [(each.domain, each.version) for each in proto.opset_import]) == (4, [("", 9)])
    model, policy, random = (session(data), Policy(actor, CPU, Random(0), deterministic=True), np.random.default_rng(0))
    size, branches = actor.spec.action_spec
    for batch in (1, 5):
        ours = np.zeros((batch, actor.memory_size), np.float32) if actor.memory_size else None
        theirs = None if ours is None else ours[:, None]
        for _ in range(3):
            obs = [
                random.normal(0, 2, (batch, *each.shape)).astype(np.float32) for each in actor.spec.observation_specs
            ]
            obs = [each * (random.random((*each.shape[:2], 1)) < 0.6) if each.ndim == 3 else each for each in obs]
            allowed = (
                np.hstack([random.permuted(np.tile(np.arange(n) > 0, (batch, 1)), axis=1) for n in branches])
                if branches
                else None
            )
            expected, found = (policy.act(obs, allowed, ours), run(model, as_unity_feeds(obs, allowed, theirs, engine)))
            ours, theirs = expected.get("memory"), found.get("recurrent_out")
            if ours is not None:
                np.testing.assert_allclose(theirs, ours[:, None], atol=2e-4)
            if engine == "barracuda1":
                check_version_2(found, expected, actor, obs, allowed)
                continue
            if size:
                np.testing.assert_allclose(
                    found["deterministic_continuous_actions"], expected["continuous_action"], atol=2e-4
                )
            if branches:
                np.testing.assert_array_equal(
                    found["deterministic_discrete_actions"], expected["discrete_action"], strict=True
                )


def check_version_2(found, expected, actor, obs, allowed):
    if allowed is not None:
        distribution, _ = actor(
            actor.normalizer([torch.from_numpy(each) for each in obs]), torch.from_numpy(allowed).float()
        )
        chances = torch.cat(distribution.discrete.log_probs(), 1).exp().detach()
        np.testing.assert_allclose(np.exp(found["discrete_actions"]), chances, atol=2e-4)
    if "continuous_action" in expected:
        np.testing.assert_allclose(found["continuous_actions"], expected["continuous_action"], atol=2e-4)
    assert found["version_number"].tolist() == [2] and ("action" in found) == (
        len({"continuous_actions", "discrete_actions"} & set(found)) == 1
    )


@pytest.mark.parametrize(("actions", "sensors", "memory"), list(itertools.product(ACTIONS, SENSORS, [False, True])))
def test_every_engines_model_gives_torchs_outputs(actions, sensors, memory):
    shapes, network = SENSORS[sensors]
    actor = new_actor(
        shapes, ACTIONS[actions], **network, memory={"memory_size": 6, "sequence_length": 4} if memory else None
    )
    if actor.head.mean:
        actor.head.log_std.detach().fill_(-30)  # Version 2 has only the sampled action.
    for engine in ENGINES[memory:]:
        check_against_torch(actor, engine, ["MaxPool"] * (sensors == "resnet"))


@pytest.mark.parametrize("activation", ["swish", "relu", "leaky_relu", "elu", "tanh", "gelu"])
def test_sac_activations_and_lists_of_widths(activation):
    actor = new_actor([(3,), ((2,), "goal")], ACTIONS["hybrid"], "sac", activation=activation, hidden_units=[12, 7, 5])
    assert [tuple(layer.weight.shape) for layer in actor.body.hidden.layers] == [
        (12, 5),
        (7, 12),
    ] and actor.body.size == 5
    check_against_torch(actor, "sentis")


@pytest.mark.parametrize("memory", [False, True])
def test_dacs_actor_exports_to_every_engine(memory):
    """It has layer norm, and standardises its images."""
    network = {
        "vis_encode_type": "fully_connected",
        "memory": {"memory_size": 6, "sequence_length": 4} if memory else None,
    }
    actor = new_actor([(3,), (2, 4, 5)], (0, (3, 2)), "dac", **network)
    for engine in ENGINES[memory:]:
        check_against_torch(actor, engine)
    check_against_torch(new_actor([(3,)], ACTIONS["hybrid"], "dac"), "sentis")


@pytest.mark.parametrize("trainer", ["ppo", "sac"])
def test_samples_follow_the_policys_distribution(trainer):
    actor, obs, allowed = (
        new_actor([(3,)], (2, (4,)), trainer),
        [np.ones((40_000, 3), np.float32)],
        np.tile([True, False, True, True], (40_000, 1)),
    )
    expected = Policy(actor, CPU, Random(0), deterministic=False).act(obs, allowed, None)
    found = run(session(export_model(actor, "sentis")), as_unity_feeds(obs, allowed, None, "sentis"))
    quantiles = [
        np.quantile(each, [0.05, 0.3, 0.5, 0.7, 0.95], axis=0)
        for each in (found["continuous_actions"], expected["continuous_action"])
    ]
    np.testing.assert_allclose(*quantiles, atol=0.025)
    chances = torch.from_numpy(expected["distribution"][0, 2:]).softmax(0)
    np.testing.assert_allclose(np.bincount(found["discrete_actions"][:, 0]) / 40_000, chances, atol=0.01)


@pytest.mark.slow
def test_a_million_samples_never_pick_a_masked_action():
    actor, obs = new_actor([(1,)], (0, (210,)), hidden_units=2), [np.ones((50_000, 1), np.float32)]
    allowed = np.tile(np.isin(np.arange(210), [3, 100, 208]), (50_000, 1))
    policy, model = Policy(actor, CPU, Random(0), deterministic=False), session(export_model(actor, "sentis"))
    inputs = as_unity_feeds(obs, allowed, None, "sentis")
    for _ in range(20):
        assert np.unique(policy.act(obs, allowed, None)["discrete_action"]).tolist() == [3, 100, 208]
        assert np.unique(run(model, inputs)["discrete_actions"]).tolist() == [3, 100, 208]


def test_the_engine_follows_the_package():
    versions = ["1.0.8", "1.9.1-preview", "2.0.1", "3.0.0-exp.1", "4.0.0"]
    assert [choose_engine("auto", each) for each in versions] == ["barracuda1", *ENGINES]
    assert choose_engine("barracuda", "4.0.0") == "barracuda"


def interface(model):
    stored = {each.name: onnx.numpy_helper.to_array(each).tolist() for each in model.graph.initializer}
    constants = [node for node in model.graph.node if node.op_type == "Constant"]
    stored |= {node.output[0]: onnx.numpy_helper.to_array(node.attribute[0].t).tolist() for node in constants}
    copied = {
        node.output[0]: stored[node.input[0]]
        for node in model.graph.node
        if node.op_type == "Identity" and node.input[0] in stored
    }
    inputs = {
        each.name: (
            each.type.tensor_type.elem_type,
            [dim.dim_param or dim.dim_value for dim in each.type.tensor_type.shape.dim],
        )
        for each in model.graph.input
    }
    return inputs, {
        each.name: (each.type.tensor_type.elem_type, stored.get(each.name), copied.get(each.name))
        for each in model.graph.output
    }


@needs_samples
@pytest.mark.parametrize(
    ("sample", "engine", "shapes", "actions", "memory"),
    [
        ("3DBall", "sentis", [(8,)], (2, ()), None),
        ("Basic", "sentis", [(20,)], (0, (3,)), None),
        ("Hallway", "barracuda", [(105,), (3,)], (0, (5,)), 128),
        ("hybrid0vis8vec_2c_2_3d_v2_0", "barracuda", [(8,)], (2, (2, 3)), 128),
        ("hybrid0vis53vec_3c_2daction_v1_0", "barracuda1", [(53,)], (3, (2,)), None),
    ],
)
def test_names_types_constants_and_operators_match_unitys_own_models(sample, engine, shapes, actions, memory):
    actor = new_actor(shapes, actions, memory=memory and {"memory_size": memory, "sequence_length": 4})
    inputs, outputs = interface(model := onnx.load_from_string(export_model(actor, engine)))
    real_inputs, real_outputs = interface(onnx.load(SAMPLES / "models" / f"{sample}.onnx"))
    assert inputs == real_inputs
    # Models older than package 2.2 lack the deterministic outputs, and version 2 repeats its actions.
    retired = {"action", "action_output_shape", "is_continuous_control"}
    assert {name: outputs[name] for name in outputs if name in real_outputs or "deterministic" not in name} == {
        name: real_outputs[name] for name in real_outputs.keys() - retired
    }
    in_unitys = {node.op_type for path in SAMPLES.glob("models/*.onnx") for node in onnx.load(path).graph.node}
    assert {node.op_type for node in model.graph.node} <= in_unitys == KNOWN_SAFE - {"LeakyRelu"}


ENCODER = """
import torch
from torch import nn
from torch.nn import functional as F

class Mine(nn.Module):
    def __init__(self, shape, width):
        super().__init__()
        first = nn.Conv2d(shape[0], 4, 3, padding="same")
        self.conv = nn.Sequential(first, nn.BatchNorm2d(4), nn.ReLU(True), nn.Dropout())
        self.norm, self.dense = nn.LayerNorm(4), nn.Linear(4, width, bias=False)

    def forward(self, x):
        x = self.conv(x * 2 - 1)
        return {}
"""


def with_encoder(expression, name):
    Path(f"{name}.py").write_text(ENCODER.format(expression))
    return new_actor([(2,), (3, 6, 8)], (2, ()), encoders={"sensor1": f"{name}:Mine"})


@pytest.mark.parametrize(
    "expression",
    (
        [
            "self.dense(self.norm(F.adaptive_avg_pool2d(x, 1).view(x.size(0), -1)))",
            "F.avg_pool2d(F.max_pool2d(x, 2), 2, stride=1).flatten(1).tanh()",
            "torch.cat([x[:, 0, -1], -x[..., 1:3].mean((1, 3)).abs() ** 2, 1 / (1 + x.amax(dim=(2, 3)))], dim=-1)",
            "x.permute(0, 2, 3, 1).reshape(len(x), -1, 4).softmax(-1).sum(1) + (x.sum((2, 3)) > 9).float()",
            "x.mean((2, 3))[:, None].squeeze(1).add_(1).sqrt()",
        ]
    ),
)
def test_a_users_encoder_exports(expression):
    others = ["BatchNormalization", "GlobalAveragePool", "AveragePool", "MaxPool", "ReduceMax"]
    check_against_torch(with_encoder(expression, f"good_encoder_{len(expression)}"), "sentis", others)


@pytest.mark.parametrize(
    ("expression", "message"),
    [
        ("x.flatten(1).cumsum(1)", "uses cumsum"),
        ("F.gelu(x.flatten(1))", "exact gelu"),
        ("x.flatten(1) if x.sum((1, 2, 3))[0] > 0 else -x.flatten(1)", "reads or writes single values"),
        ("x.flatten(1) + torch.ones(len(x), 1)", "made from the batch size"),
        ("x.flatten(1) - x.flatten(1).mean(0)", "over the batch"),
        ("x", r"gave \(2, 4, 6, 8\).*must give \(batch, features\)"),
        ("undefined", "failed: NameError"),
    ],
)
def test_an_encoder_that_cannot_be_exported_is_refused(expression, message):
    with pytest.raises(SparringError, match=message):
        export_model(with_encoder(expression, f"bad_encoder_{len(expression)}"), "sentis")


WRITTEN_ANOTHER_WAY = {
    "F.avg_pool2d(x, 3, 2, padding=1).flatten(1)": "AveragePool",
    "F.softplus(100 * x, beta=2).flatten(1) / 100": "Softplus",
    "(x.flatten(2) + torch.arange(192.0).reshape(4, 48) / 99).flatten(1)": None,
}
NOT_FOR_BARRACUDA = {
    "F.conv2d(x, torch.ones(2, 4, 2, 2), stride=(1, 2)).flatten(1)": "unequal strides",
    "F.max_pool2d(x, (2, 4)).flatten(1)": "unequal sides",
    "(x.flatten(2) @ x.flatten(2).transpose(1, 2)).flatten(1) / 99": "transposed",
    "x.reshape(-1, 2, 2, 6, 8).mean(2).flatten(1)": "five axes",
    "F.conv2d(x, torch.ones(4, 2, 2, 3), padding='same', dilation=3, groups=2).flatten(1)": "groups or dilation",
    "F.group_norm(x, 2, self.norm.weight, self.norm.bias).flatten(1)": "GroupNorm",
}


@pytest.mark.parametrize("expression", WRITTEN_ANOTHER_WAY)
def test_a_form_that_an_engine_gets_wrong_is_written_as_one_that_works(expression):
    actor = with_encoder(expression, f"rewritten_{len(expression)}")
    check_against_torch(actor, "barracuda", ["BatchNormalization"])
    graph = onnx.load_from_string(export_model(actor, "barracuda")).graph
    assert WRITTEN_ANOTHER_WAY[expression] not in {node.op_type for node in graph.node}
    assert [4, 48] not in [list(each.dims) for each in graph.initializer]


def test_tensors_that_are_joined_along_the_batch_export_for_the_first_barracuda():
    actor = with_encoder("torch.cat([x.mean((2, 3)), x.amax((2, 3))], 0).reshape(-1, 8)", "stacked")
    actor.head.log_std.detach().fill_(-30)
    check_against_torch(actor, "barracuda1", ["BatchNormalization", "ReduceMax"])


@pytest.mark.parametrize("expression", NOT_FOR_BARRACUDA)
def test_a_form_that_only_barracuda_cannot_run_is_refused_only_there(expression):
    actor = with_encoder(expression, f"newer_{list(NOT_FOR_BARRACUDA).index(expression)}")
    check_against_torch(actor, "sentis", ["BatchNormalization", "MaxPool"])
    with pytest.raises(SparringError, match=f"{NOT_FOR_BARRACUDA[expression]}.*Barracuda"):
        export_model(actor, "barracuda")


def test_dropout_and_batch_norm_draw_a_warning(caplog):
    actor = with_encoder("x.flatten(1)", "idle_layers")
    Learner("B", actor.spec, behavior_settings(tiny(network_settings={"encoders": {"1": "idle_layers:Mine"}})), 0)
    assert "['BatchNorm2d', 'Dropout'] do nothing" in caplog.text


def inferred_graph(actor, engine):
    """The graph, and the number of axes of each tensor in it."""
    graph = onnx.shape_inference.infer_shapes(onnx.load_from_string(export_model(actor, engine))).graph
    ranks = {each.name: len(each.type.tensor_type.shape.dim) for each in (*graph.value_info, *graph.input)}
    return graph, ranks | {each.name: len(each.dims) for each in graph.initializer}


@pytest.mark.parametrize("engine", ["barracuda1", "barracuda"])
def test_barracuda_gets_no_batched_matrix_product(engine):
    graph, _ = inferred_graph(new_actor([(4, 3), ((2,), "goal")], ACTIONS["continuous"]), engine)
    assert "MatMul" not in {node.op_type for node in graph.node}


def test_the_first_barracuda_gets_no_joined_or_sliced_vector_and_no_row_constant():
    actor = new_actor([(3,), (2, 3, 4), (2,)], ACTIONS["continuous"], vis_encode_type="fully_connected")
    graph, ranks = inferred_graph(actor, "barracuda1")
    assert {ranks[node.output[0]] for node in graph.node if node.op_type in ("Concat", "Slice")} == {4}
    factors = {name for node in graph.node if node.op_type == "Mul" for name in node.input}
    assert [list(each.dims) for each in graph.initializer if each.name in factors and each.dims] == [[2]]


@pytest.mark.parametrize("engine", ["sentis", "inference_engine"])
def test_sentis_cannot_fuse_the_moments_of_a_single_value(engine):
    graph, _ = inferred_graph(new_actor([(1,)], ACTIONS["discrete"]), engine)
    assert [node.op_type for node in graph.node[:3]] == ["Sub", "Clip", "Div"]
