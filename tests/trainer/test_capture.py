"""Acting through ONNX Runtime, and replayed gradient steps. Each must give what plain torch gives."""

from pathlib import Path

import numpy as np
import pytest
import torch
from torch import nn

from sparring.base.experience import join_tables
from sparring.base.rows import Minibatch
from sparring.base.state import Random, copy_state
from sparring.collect.policy import Policy
from sparring.learning.learner import Learner
from sparring.networks.actor import build_actor
from sparring.networks.adam import Adam
from sparring.networks.devices import CPU, Placement
from sparring.onnx.gradients.operators import DECOMPOSITIONS
from sparring.onnx.gradients.recorder import record
from sparring.onnx.gradients.step import GradientStep
from sparring.onnx.graph import Unsupported
from support.networks import NETWORKS
from support.odd_player import NoiseScene, make_spec
from support.offline import Offline, behavior_settings
from support.runs import tiny


@pytest.mark.parametrize("trainer", ["ppo", "sac"])
@pytest.mark.parametrize("network", NETWORKS)
def test_both_ways_of_acting_agree_also_after_new_weights(trainer, network, monkeypatch):
    shapes, settings = NETWORKS[network]
    spec, random = make_spec(shapes, 2, (3, 2)), np.random.default_rng(0)
    torch.manual_seed(0)
    actor = build_actor(spec, behavior_settings(tiny(trainer, network_settings=settings)))
    plain, fast = (Policy(actor, CPU, Random(0), False, use_torch=each) for each in (True, False))
    monkeypatch.setattr(fast.actor, "forward", None)
    for agents in (1, 40, 5):
        obs = [random.random((agents, *each.shape), np.float32) for each in spec.observation_specs]
        obs = [(255 * each).astype(np.uint8) if each.ndim == 4 else each for each in obs]
        allowed = np.column_stack([random.random(agents) < share for share in (0.5, 1, 0.5, 0, 1)])
        memory = random.random((agents, 8), np.float32) if actor.memory_size else None
        expected, found = (each.act(obs, allowed, memory) for each in (plain, fast))
        torch.testing.assert_close(found, expected, atol=1e-4, rtol=1e-4)
        assert np.take_along_axis(allowed, found["discrete_action"] + [0, 3], 1).all()
        weights = {
            name: (each + 0.05 * torch.rand(each.shape)).to(each.dtype) for name, each in actor.state_dict().items()
        }
        if agents == 1:
            plain.load(weights, 1)
            fast.load(weights, 1)
        else:
            plain, fast = plain.with_weights(weights), fast.with_weights(weights)


def trained_once(trainer, game, **changes):
    """Returns a trainer after some gradient steps, and every minibatch that they were given."""
    run = Offline(NoiseScene({"B?team=0": game}, np.random.default_rng(0)), block := tiny(trainer, **changes))
    run.play(80, learn=False)
    learner = Learner("B", run.team.spec, behavior_settings(block), 0, Placement(capture=True))
    step, minibatches = learner.algorithm.gradient_step, []
    gradients = step.gradients
    step.gradients = lambda minibatch: minibatches.append(minibatch) or gradients(minibatch)
    learner.update([join_tables([batch.table for batch in run.batches])], 80)
    del step.gradients
    return learner, minibatches


ACTIONS = {
    "hybrid": {"continuous": 2, "branches": [3, 2]},
    "continuous": {"continuous": 1},
    "discrete": {"branches": [3]},
}
WITHOUT_IMAGES = [name for name, (_, settings) in NETWORKS.items() if "vis_encode_type" not in settings]
CASES = [(each, "hybrid") for each in WITHOUT_IMAGES] + [("vectors", "continuous"), ("vectors", "discrete")]


@pytest.mark.parametrize("trainer", ["ppo", "sac", "poca", "dac"])
@pytest.mark.parametrize(("network", "actions"), CASES)
def test_replayed_gradients_are_torchs(trainer, network, actions, monkeypatch):
    """The step was captured on the first minibatch and the first weights, and is compared on later ones."""
    shapes, settings = NETWORKS[network]
    game = {"shapes": shapes, "grouped": actions != "discrete", **ACTIONS[actions]}
    learner, minibatches = trained_once(trainer, game, network_settings=settings)
    step = learner.algorithm.gradient_step
    minibatch = minibatches[1:][-1]
    expected = step._compute(minibatch)
    monkeypatch.setattr(step, "_compute", None)  # A replay checks itself through a reference of its own.
    torch.testing.assert_close(step.gradients(minibatch), expected, atol=2e-5, rtol=1e-3)


@pytest.mark.parametrize("trainer", ["ppo", "sac", "poca", "dac"])
@pytest.mark.parametrize("bad", [np.nan, np.inf])
def test_a_replayed_step_that_is_not_finite_is_skipped(trainer, bad):
    learner, minibatches = trained_once(trainer, ACTIONS["hybrid"], network_settings={"normalize": False})
    before = copy_state(learner.learned.state_dict())
    for each in minibatches[0].obs() + minibatches[0].obs("group_"):
        each[3] = bad
    learner.algorithm.gradient_step(minibatches[0], 0.1)
    torch.testing.assert_close(learner.learned.state_dict(), before, rtol=0, atol=0)


def slopes(activation, x):
    """Returns a function that gives the activation's derivative at each of `x`."""
    return lambda: torch.autograd.grad(activation(x * 1).sum(), x)


@pytest.mark.parametrize("inplace", [False, True])
def test_the_replayed_slope_of_an_elu_is_the_closed_form(inplace):
    x = torch.linspace(-3, 3, 8, requires_grad=True)
    (found,) = record(slopes(nn.ELU(0.5, inplace), x), threads=1)()
    torch.testing.assert_close(found, torch.where(x > 0, 1, 0.5 * x.exp()))


def test_a_wrong_decomposition_is_not_replayed(monkeypatch):
    monkeypatch.setitem(DECOMPOSITIONS, "tanh_backward", lambda grad, y: grad - grad * y)
    with pytest.raises(Unsupported, match="another result"):
        record(slopes(torch.tanh, torch.linspace(-3, 3, 8, requires_grad=True)), threads=1)


def test_a_fault_that_the_first_minibatch_hides_is_found_and_torch_takes_over(monkeypatch):
    monkeypatch.setitem(DECOMPOSITIONS, "tanh_backward", lambda grad, y: grad - grad * y)  # It is right only at 0.
    layer = nn.Linear(1, 1, bias=False)
    nn.init.ones_(layer.weight)

    def objective(batch):
        loss = (layer(batch["x"]) - 1).tanh().sum()
        return [loss], {"loss": loss}

    step = GradientStep(objective, [Adam({"layer": layer})], Placement(capture=True))
    for x in (1.0, 2.0, 3.0):
        slope = step.gradients(Minibatch({"x": torch.tensor([[x]])}, 1))[1]
        assert slope.item() == pytest.approx(x / np.cosh(x - 1) ** 2, rel=1e-4)


def test_a_replay_goes_on_being_checked():
    x, factor = torch.ones(1), 1
    replay = record(lambda: [x * factor], threads=1)
    assert all(replay()[0] == 1 for _ in range(2048))
    factor = 2
    with pytest.raises(Unsupported, match="another result"):
        all(replay() for _ in range(1024))


@pytest.mark.parametrize("read", [lambda x: x.tolist(), lambda x: x.numpy(), np.asarray])
def test_values_that_leave_torch_are_not_frozen_into_a_replay(read):
    x = torch.ones(1)
    with pytest.raises(Unsupported):
        record(lambda: [x * float(read(x)[0])], threads=1)


@pytest.mark.parametrize(
    "activation",
    [nn.SELU(), nn.Softplus(beta=2), nn.Softplus(threshold=1), nn.Threshold(1, 0), lambda x: torch.rsub(x, 1, alpha=2)],
)
def test_an_argument_without_a_rule_is_not_ignored(activation):
    with pytest.raises(Unsupported, match=r"with these arguments|^threshold$"):
        record(slopes(activation, torch.linspace(-3, 3, 8, requires_grad=True)), threads=1)


@pytest.mark.parametrize(
    ("features", "cause"),
    [("y[:, ::2].sin()", "sin"), ("nn.functional.conv1d(y[:, None], self.bias[None, None, :2])[:, 0]", "convolution")],
)
def test_an_encoder_that_cannot_be_captured_learns_as_without_capture(features, cause, caplog):
    Path(f"with_{cause}.py").write_text(
        "from torch import nn\n"
        "class Encoder(nn.Linear):\n"
        "    def __init__(self, shape, width): super().__init__(shape[0], 8)\n"
        f"    def forward(self, x): y = super().forward(x); return {features}\n"
    )
    caplog.set_level("INFO", "sparring")
    block = tiny(network_settings={"encoders": {"0": f"with_{cause}:Encoder"}})
    run = Offline(NoiseScene({"B?team=0": ACTIONS["hybrid"]}, np.random.default_rng(0)), block)
    run.play(80, learn=False)
    learners = [Learner("B", run.team.spec, behavior_settings(block), 0, Placement(capture=each)) for each in (0, 1)]
    updates = [each.update([join_tables([batch.table for batch in run.batches])], 80) for each in learners]
    torch.testing.assert_close(*(each.weights for each in updates), rtol=0, atol=0)
    assert caplog.text.count(f"torch computes it, more slowly: {cause}") == 1
    assert caplog.text.count("The policy acts through torch") == 1
