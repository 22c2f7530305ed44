"""Acting through ONNX Runtime, and replayed gradient steps. Each must give what plain torch gives."""

import numpy as np
import pytest
import torch

from sparring.collect.policy import Policy
from sparring.devices import CPU
from sparring.networks.actor import build_actor
from sparring.state import Random
from support.networks import NETWORKS
from support.odd_player import make_spec
from support.offline import behavior_settings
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
        weights = {name: each + 0.05 * torch.rand(each.shape) for name, each in actor.state_dict().items()}
        if agents == 1:
            plain.load(weights, 1)
            fast.load(weights, 1)
        else:
            plain, fast = plain.with_weights(weights), fast.with_weights(weights)
