"""Where and how updates are computed. None of it may change what they compute."""

import itertools
import os
import subprocess
import sys
import threading
from types import SimpleNamespace

import numpy as np
import pytest
import torch

from sparring.base.experience import join_tables, step_rows
from sparring.base.rows import DeviceTable, Rows
from sparring.base.state import Random
from sparring.learning.algorithms.replay import ReplayBuffer
from sparring.learning.learner import Learner
from sparring.networks import devices
from sparring.networks.devices import CPU, Placement, place
from sparring.settings.run import TorchSettings
from sparring.stats.timers import PARTS, explain_time
from support.marks import slow
from support.odd_player import NoiseScene, make_spec
from support.offline import Offline, behavior_settings, run_settings
from support.runs import learn, scalars, tiny

GAME = {"shapes": [[3], [[3, 20, 20], "png"], [4, 2]], "continuous": 1, "branches": [3], "grouped": True}
CUDA = torch.device("cuda")
needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no CUDA device")


def updated(block, placement):
    """A learner after one update on the same experience, and that experience."""
    run = Offline(NoiseScene({"B?team=0": GAME}, np.random.default_rng(0)), block)
    run.play(100, learn=False)
    learner = Learner("B", run.team.spec, behavior_settings(block), 0, placement)
    learner.update([table := join_tables([batch.table for batch in run.batches])], 100)
    return learner, Rows(table, step_rows(table), CPU)


def outputs(learner, rows):
    actor = learner.actor.cpu().eval()
    (gaussian, branches), _ = actor(rows.obs, None)
    return torch.cat((gaussian.mean, *branches.logits), 1)


def check_moves_alike(trainer, placement):
    """The policy moves nearly as it does in float32 on the CPU."""
    start = outputs(*updated(tiny(trainer, hyperparameters={"learning_rate": 0}), Placement()))
    plain, other = (outputs(*updated(tiny(trainer), each)) - start for each in (Placement(), placement))
    assert (other - plain).norm() < 0.15 * plain.norm()


@pytest.mark.parametrize("trainer", ["ppo", "dac", *slow("sac", "poca")])
def test_bfloat16_moves_the_policy_as_float32_does(trainer):
    check_moves_alike(trainer, Placement(bfloat16=True))


@needs_gpu
@pytest.mark.parametrize(("trainer", "graphs"), list(itertools.product(["ppo", "sac", "poca", "dac"], [False, True])))
def test_a_gpu_moves_the_policy_as_the_cpu_does(trainer, graphs, caplog):
    check_moves_alike(trainer, Placement(CUDA, CUDA, capture=graphs))
    assert "cannot be captured" not in caplog.text


@needs_gpu
@pytest.mark.parametrize("trainer", ["ppo", "sac", "poca", "dac"])
def test_a_threaded_gpu_run_resumes_on_the_cpu(trainer):
    config = tiny(trainer, threaded=True, network_settings={"normalize": True, "memory": {"sequence_length": 4}})
    plan = {"behaviors": {"Odd?team=0": GAME}}
    learn(config, "--torch-device", "cuda", plan=plan)
    learn(config | {"max_steps": 600}, "--resume", plan=plan)
    assert 600 in scalars()["Policy/Entropy"]


@pytest.mark.parametrize("trainer", ["ppo", "dac", *slow("sac", "poca")])
def test_a_buffer_on_the_device_changes_nothing(trainer, monkeypatch):
    plain = updated(tiny(trainer), Placement())[0].learned.state_dict()
    asked = []
    for module in ("on_policy", "replay"):
        monkeypatch.setattr(
            f"sparring.learning.algorithms.{module}.fits_on_gpu", lambda *given: asked.append(given) or True
        )
    torch.testing.assert_close(updated(tiny(trainer), Placement())[0].learned.state_dict(), plain)
    assert asked


def test_a_replay_on_the_device_follows_its_ring(monkeypatch):
    monkeypatch.setattr("sparring.learning.algorithms.replay.fits_on_gpu", lambda size, device: True)
    replay = ReplayBuffer(5, 1)
    for pixels in (np.array([51, 102], np.uint8), np.array([153, 204], np.uint8), np.array([0.3, 0.7], np.float32)):
        replay.add({"obs_0": pixels, "position": np.array([0, 1]), "remaining": np.array([1, 0])})
        rows = replay.sample(50, Random(0), CPU)
    pairs = torch.stack((rows["obs_0"], rows.next["obs_0"]), 1).unique(dim=0)
    assert isinstance(rows.table, DeviceTable)
    torch.testing.assert_close(pairs, torch.tensor([[0.3, 0.7], [0.6, 0.8]]))


def test_small_networks_stay_on_one_core_and_vectors_act_on_the_cpu(monkeypatch):
    monkeypatch.setattr(devices, "usable_cores", lambda: 4)
    monkeypatch.setattr(devices, "_has_bfloat16", lambda: True)
    small, large = (behavior_settings({"hyperparameters": {"batch_size": size}}) for size in (64, 8192))
    vectors, camera, free = make_spec([(8,)], 2), make_spec([(3, 84, 84)], 2), TorchSettings()
    assert place(CUDA, free, vectors, small) == Placement(capture=True)
    assert (
        place(CUDA, TorchSettings(device="cuda"), vectors, small)
        == place(CUDA, free, vectors, large)
        == Placement(CUDA)
    )
    assert place(CUDA, free, camera, small) == Placement(CUDA, CUDA)
    assert place(CPU, free, vectors, large) == Placement(threads=4, bfloat16=True)
    assert place(CPU, TorchSettings(precision="float32"), vectors, large) == Placement(threads=4)


@pytest.mark.parametrize(
    ("largest", "build", "advice"),
    [
        ("waiting", "Game", "try --num-envs 4"),
        ("waiting", None, "train with a build"),
        ("learning", None, "a GPU"),
        ("acting", None, "more agents"),
    ],
)
def test_the_advice_follows_the_largest_share(largest, build, advice):
    shares = {part: 0.75 if part == largest else 0.05 for part in PARTS}
    text = explain_time(shares, run_settings({"default_settings": {}, "env_settings": {"env_path": build}}))
    assert f"75% {largest}" in text and advice in text


@pytest.mark.parametrize("steps_per_update", [None, 4])
def test_a_higher_steps_per_update_is_advised_only_if_there_is_one(steps_per_update):
    block = {"trainer_type": "dac", "hyperparameters": {"steps_per_update": steps_per_update}}
    text = explain_time(dict.fromkeys(PARTS, 0.05) | {"learning": 0.75}, run_settings({"behaviors": {"A": block}}))
    assert "Learning is the limit" in text and ("steps_per_update" in text) == bool(steps_per_update)


def test_a_run_says_where_its_time_went():
    assert "% waiting for the game, " in learn(tiny(), plan={})
    assert sum(curve[200] for tag, curve in scalars().items() if tag.startswith("Time/")) == pytest.approx(1)


@pytest.mark.skipif(torch.__version__ < (2, 6), reason="older releases have no such probe")
def test_torch_still_has_the_probe_for_bfloat16():
    """It is private, and without it large networks would silently stay in float32."""
    assert torch.cpu._is_avx512_bf16_supported() == devices._has_bfloat16()


@pytest.mark.parametrize(
    ("cores", "seeded", "expected"), [(0.9, False, [4, *[1] * 10, 4]), (3, False, [4] * 12), (0.9, True, [4] * 12)]
)
def test_a_learner_whose_threads_are_starved_uses_one_unless_the_run_must_repeat(cores, seeded, expected, monkeypatch):
    clock = SimpleNamespace(now=0, perf_counter=lambda: clock.now, process_time=lambda: cores * clock.now)
    monkeypatch.setattr(devices, "time", clock)
    threads, counts = devices.LearnerThreads(devices.Placement(threads=4, repeatable=seeded)), []
    for _ in range(12):
        with threads.for_update():
            counts.append(torch.get_num_threads())
            clock.now += 1
    assert counts == expected


@pytest.mark.parametrize(("device", "expected"), [("mps", ["first", "second"]), ("cpu", ["second", "first"])])
def test_behaviors_take_turns_on_mps_only(device, expected):
    placement, ended = devices.Placement(torch.device(device)), []

    def second():
        with devices.LearnerThreads(placement).for_update():
            ended.append("second")

    other = threading.Thread(target=second)
    with devices.LearnerThreads(placement).for_update():
        other.start()
        other.join(0.2 if device == "mps" else None)
        ended.append("first")
    other.join()
    assert ended == expected


def test_torchs_threads_are_told_to_sleep_while_they_wait_before_it_loads():
    code = "import os, sys, sparring; print(os.environ['OMP_WAIT_POLICY'], 'torch' in sys.modules)"
    variables = {name: value for name, value in os.environ.items() if name != "OMP_WAIT_POLICY"}
    assert subprocess.check_output([sys.executable, "-c", code], env=variables, text=True).split() == [
        "PASSIVE",
        "False",
    ]
