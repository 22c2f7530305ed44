"""The stored run was made by ML-Agents 1.1.0. The slow tests make more, given its folder in MLAGENTS_VENV."""

import copy
import json
import os
import re
import shutil
import sys
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
import torch
import yaml

import sparring
from support.peer_runs import CONFIG, FOLDER, PLAN, peer_learn
from support.runs import RUN, checkpoint, learn, scalars, snapshot, tiny, tool
from support.samples import ROOT

PEER = os.environ.get("MLAGENTS_VENV")
KEPT = RUN / "mlagents-original"
# Where ML-Agents' tensors belong, by how "module.key" starts. Within a place, both sides have the same order.
PLACES = {
    "Policy.value_heads.": "critic.",
    "Policy.": "actor.",
    "Optimizer:critic.": "critic.",
    "Optimizer:q_network.q1_network.": "q1.",
    "Optimizer:q_network.q2_network.": "q2.",
    "Optimizer:value_network.": "value.",
    "Optimizer:target_network.": "target.",
    "Module:RND-pred.": "rnd.predictor.",
    "Module:RND-target.": "rnd.target.",
    "Module:GAIL.encoder.": "gail.features.",
    "Module:GAIL._estimator.": "gail.judge.",
    "Module:GAIL.": "gail.bottleneck.",
    "Module:Curiosity._state_encoder.": "curiosity.features.",
    "Module:Curiosity.forward_model": "curiosity.forward_model.",
    "Module:Curiosity.inverse_model": "curiosity.inverse_model.0.",
}


def with_steps(config, steps):
    return config | {"behaviors": {name: block | {"max_steps": steps} for name, block in config["behaviors"].items()}}


def their_modules(name):
    return torch.load(KEPT / name / "checkpoint.pt", weights_only=True)


def their_parameters(modules, *names):
    """By "module.key", in torch's order. Normalisers are buffers, and a body's `processors` are second names."""
    return {
        f"{name}.{key}": tensor
        for name in names
        for key, tensor in modules[name].items()
        if ".normalizer." not in key and ".processors." not in key.replace("observation_encoder.processors", "")
    }


def pair_up(theirs, learned):
    """Our key for each of their parameters. It goes by place and order, so it shares nothing with the importer."""
    places = {}
    for key in theirs:
        place = next(place for start, place in PLACES.items() if key.startswith(start))
        signal = re.search(r"value_heads\.value_heads\.(\w+)", key)
        places.setdefault(f"{place}heads.{signal[1]}." if signal else place, []).append(key)
    pairs = {}
    for place, keys in places.items():
        inside = [key for key in learned if key.startswith(place)]
        ours = [key for key in inside if not re.search(r"\b(normalizer|heads)\.", key.removeprefix(place))]
        assert len(ours) == len(keys), place
        pairs |= zip(keys, ours, strict=True)
    return pairs


def assert_each_tensor_is_in_its_place(modules, learned):
    theirs = their_parameters(modules, *(name for name, state in modules.items() if "param_groups" not in state))
    # An actor's own values are constants for the exported model. A shared critic is saved as a copy of the actor.
    shared = any(key.startswith("Policy.value_heads.") for key in theirs)
    unused = r"Policy\.\w+$" + r"|Optimizer:critic\.(?!network_body)" * shared
    theirs = {key: tensor for key, tensor in theirs.items() if not re.match(unused, key)}
    for kind in ("weight", "bias") if "Module:Curiosity" in modules else ():
        # Their two layers that predict actions are one here.
        rows = [theirs.pop(f"Module:Curiosity.{each}_action_prediction.{kind}") for each in ("continuous", "discrete")]
        assert learned[f"curiosity.inverse_model.1.{kind}"].equal(torch.cat(rows))
    pairs = pair_up(theirs, learned)
    for key, ours in pairs.items():
        assert learned[ours].squeeze().equal(theirs[key].squeeze()), (key, ours)
    if "Optimizer:q_network" in modules:
        optimizers = {
            "actor_optimizer": ("Optimizer:policy_optimizer", "Policy"),
            "critic_optimizer": ("Optimizer:value_optimizer", "Optimizer:q_network", "Optimizer:value_network"),
        }
    else:
        (name,) = modules.keys() & {"Optimizer:adam", "Optimizer:value_optimizer"}
        optimizers = {"optimizer": (name, "Policy") if shared else (name, "Policy", "Optimizer:critic")}
    for optimizer, (name, *networks) in optimizers.items():
        order, (group,) = list(their_parameters(modules, *networks)), modules[name]["param_groups"]
        assert len(order) == len(group["params"]) and modules[name]["state"]
        for position, state in modules[name]["state"].items():
            start = f"{optimizer}.{pairs[order[position]].replace('.', '/')}"
            assert learned[f"{start}/mean"].equal(state["exp_avg"]), start
            assert learned[f"{start}/square"].equal(state["exp_avg_sq"]), start
            assert learned[f"{optimizer}.steps"] == state["step"]


def assert_same_actions(name, squashed=False, scramble=False):
    """Over three steps, so that memory counts. ML-Agents' SAC leaves the tanh out."""
    theirs, ours = onnxruntime.InferenceSession(KEPT / f"{name}.onnx"), sparring.load_policy(RUN, name)
    exported, spec, random = sparring.load_policy(RUN / f"{name}.onnx"), checkpoint(name).spec, np.random.default_rng(0)
    inputs = {each.name: np.zeros((50, *each.shape[1:]), np.float32) for each in theirs.get_inputs()}
    memory = None
    for _ in range(3):
        obs = [random.random((50, *each.shape), np.float32) for each in spec.observation_specs]
        seen = [each.transpose(0, 2, 3, 1).reshape(each.shape) if scramble else each for each in obs]
        inputs |= {f"obs_{index}": each for index, each in enumerate(seen)}
        inputs |= {key: np.ones_like(inputs[key]) for key in inputs.keys() & {"action_masks"}}
        wanted = dict(zip((each.name for each in theirs.get_outputs()), theirs.run(None, inputs), strict=True))
        for policy in (ours, exported):
            actions, after = policy.act(obs, memory=memory, deterministic=True)
            if spec.action_spec.continuous_size:
                continuous = wanted["deterministic_continuous_actions"]
                np.testing.assert_allclose(
                    actions.continuous, np.tanh(continuous) if squashed else continuous, atol=1e-4
                )
            if spec.action_spec.discrete_size:
                np.testing.assert_array_equal(actions.discrete, wanted["deterministic_discrete_actions"])
        if (memory := after) is not None:
            np.testing.assert_allclose(memory, wanted["recurrent_out"][:, 0], atol=1e-4)
            inputs["recurrent_in"] = wanted["recurrent_out"]


@pytest.fixture
def stored():
    shutil.copytree(FOLDER, Path(), dirs_exist_ok=True)
    return snapshot()


@pytest.mark.slow
def test_a_run_of_mlagents_imports_whole_and_goes_on(stored):
    status = json.loads((RUN / "run_logs/training_status.json").read_text())
    text = learn(with_steps(CONFIG, 1), "--resume", plan=PLAN)
    assert "WARNING" not in text.replace("[WARNING] Behavior 'Poca' gets", "") and "is in lesson 'Second'" in text
    assert "start fresh, as its checkpoints lack them: gail_optimizer, rnd_optimizer, the buffer." in text
    assert {path: (KEPT / path.relative_to(RUN)).read_bytes() for path in stored if "events" not in path.name} == {
        path: data for path, data in stored.items() if "events" not in path.name
    }
    for name in CONFIG["behaviors"]:
        assert_same_actions(name, squashed=name == "Sac")
        theirs, ours = their_modules(name), checkpoint(name)
        assert f"Resuming {name!r} from step {int(*theirs.pop('global_step').values())}." in text
        assert_each_tensor_is_in_its_place(theirs, ours.learned)
    assert checkpoint("Poca").shared["league"]["pools"]["Poca"]["latest"]["rating"] == pytest.approx(
        status["Poca"]["elo"], abs=5
    )
    assert status["Poca"]["elo"] != 1200
    alpha = scalars("Sac")["Policy/Continuous Entropy Coeff"]
    assert checkpoint("Sac").learned["log_alpha.0"][0].exp() == pytest.approx(alpha[max(alpha)], rel=1e-5) != 1
    before = {name: checkpoint(name).learned for name in CONFIG["behaviors"]}
    text = learn(with_steps(CONFIG, 1500), "--resume", plan=PLAN)
    assert "ML-Agents" not in text and [each.name for each in RUN.glob("mlagents-*")] == [KEPT.name]
    for name, old in before.items():
        steps = "critic_optimizer.steps" if name == "Sac" else "optimizer.steps"
        assert checkpoint(name).learned[steps] > old[steps] > 0


def test_it_can_start_a_new_run_and_be_watched_and_is_left_alone(stored):
    text = learn(with_steps(CONFIG, 1), "--initialize-from", "ppo", "--run-id", "new", plan=PLAN)
    assert text.count("starts from the weights of step") == 4 and "do not fit" not in text
    theirs = torch.load(RUN / "Shared/checkpoint.pt", weights_only=True)["Policy"]
    ours = checkpoint("Shared", Path("results/new"))
    assert ours.step < 100 and ours.learned["actor.head.mean.weight"].equal(
        theirs["action_model._continuous_distribution.mu.weight"]
    )
    assert "Use the run's .onnx" in tool("export", "ppo", code=1)
    assert snapshot() == stored


def test_it_can_start_a_run_in_a_changed_game(stored):
    names = "Shared", "Sac", "Poca"
    frozen = {name: CONFIG["behaviors"][name] | {"max_steps": 1} for name in names}
    start = "--initialize-from", "ppo", "--set", "hyperparameters.learning_rate=0"
    same = {team: each for team, each in PLAN["behaviors"].items() if team.startswith(names)}
    longer = {"Shared": [[[3, 4, 5], "png"], [4]], "Sac": [[5], [[2], "goal"]], "Poca": [[3], [1]]}
    changed = {team: each | {"shapes": longer[team[:-7]], "continuous": 3} for team, each in same.items()}
    for run, behaviors in (("same", same), ("changed", changed)):
        text = learn({"behaviors": frozen}, *start, "--run-id", run, plan={"behaviors": behaviors})
    assert text.count("Its game has changed") == 3 and "do not fit" not in text and snapshot() == stored
    random = np.random.default_rng(0)
    for name in names:
        old, new = (checkpoint(name, Path("results", run)).spec.observation_specs for run in ("same", "changed"))
        obs = [random.random((4, *each.shape)) for each in new]
        before = [each[:, : sensor.shape[0]] for each, sensor in zip(obs, old, strict=False)]
        was = sparring.load_policy("results/same", name).act(before, deterministic=True).actions.continuous
        now = sparring.load_policy("results/changed", name).act(obs, deterministic=True).actions.continuous
        np.testing.assert_allclose(now[:, : was.shape[1]], was, atol=0.02)


def test_other_settings_are_refused_and_cost_nothing(stored):
    config = copy.deepcopy(CONFIG)
    config["behaviors"]["Poca"]["network_settings"]["hidden_units"] = 12
    text = learn(config, "--resume", plan=PLAN, code=1)
    assert "does not fit the actor" in text and "was (8,), and is now (12,)" in text
    assert stored.items() <= snapshot().items()


def practice(case, steps, **numbers):
    config = yaml.safe_load((ROOT / "config" / f"{case}.yaml").read_text())
    for block in config["behaviors"].values():
        block["hyperparameters"] |= {"learning_rate_schedule": "constant", **numbers}
        block["summary_freq"] = steps // 8
    player = shutil.which("sparring-practice", path=str(Path(sys.executable).parent))
    return with_steps(config, steps), ["--env", player, "--env-args", "--game", Path(case).name], None


def camera(encoder, side, **more):
    # The default learning rate. At 0.001 this game's reward drops now and then, even when ML-Agents resumes it.
    numbers = {"batch_size": 64, "buffer_size": 256, "learning_rate_schedule": "constant"}
    network = {"vis_encode_type": encoder, "hidden_units": 64}
    block = tiny(hyperparameters=numbers, network_settings=network, max_steps=4000, summary_freq=500)
    return {"behaviors": {"Glimpse": block}}, [], {"side": side, **more}


CASES = {
    # At its file's rate of 0.001, Balance dips in about half of the seeds, even when ML-Agents resumes its own run.
    "ppo": lambda: practice("Balance", 24_000, learning_rate=3e-4),
    "sac": lambda: practice("sac/Rover", 4800),
    "poca": lambda: practice("Gate", 12_000),
    "entities and goal": lambda: practice("Seek", 12_000),
    "memory": lambda: practice("Corridor", 24_000),
    "simple": lambda: camera("simple", 20),
    "nature_cnn": lambda: camera("nature_cnn", 36),
    "resnet": lambda: camera("resnet", 16),
    "match3": lambda: camera("match3", 6),
    "fully_connected": lambda: camera("fully_connected", 4),
    "scrambled": lambda: camera("simple", 20, raw=True),
}


@pytest.mark.slow
@pytest.mark.skipif(not PEER, reason="MLAGENTS_VENV does not name an environment with ML-Agents 1.1.0")
@pytest.mark.parametrize("case", CASES)
def test_a_trained_run_acts_the_same_and_goes_on_without_a_drop(case):
    config, flags, plan = CASES[case]()
    ((name, block),) = config["behaviors"].items()
    peer_learn(PEER, config, *flags, plan=plan)
    tag, steps = f"Environment/{'Group ' * (case == 'poca')}Cumulative Reward", block["max_steps"]
    theirs = list(scalars(name)[tag].values())
    text = learn(with_steps(config, 1), "--resume", *flags, plan=plan)
    assert ("scrambled images" in text) == (case == "scrambled") and "optimizer" not in text.partition("imported")[2]
    assert_same_actions(name, squashed=case == "sac", scramble=case == "scrambled")
    learn(with_steps(config, 2 * steps), "--resume", *flags, plan=plan)
    ours = [value for step, value in scalars(name)[tag].items() if step > steps]
    print(f"{case}: ML-Agents went from {theirs[0]:.3f} to {theirs[-1]:.3f}, then {np.round(ours, 3).tolist()}")
    assert theirs[-1] > theirs[0] and min(ours) > theirs[-1] - 0.1 * (theirs[-1] - theirs[0])
