import re
from pathlib import Path

import numpy as np
import pytest
import torch

from sparring.base.experience import join_tables, step_rows
from sparring.base.rows import Rows
from sparring.learning.learner import Learner
from sparring.learning.rewards.expert import load_expert
from sparring.networks.devices import CPU
from sparring_envs import read_demo
from sparring_envs.practice.catalog import record_expert
from sparring_envs.practice.vector_games import Rover
from support.odd_player import NoiseScene, make_spec, write_noise_demo
from support.offline import Offline, behavior_settings, solo
from support.runs import learn, scalars, tiny
from support.samples import SAMPLES, needs_samples


def clone(path, epochs, trainer="ppo", **network):
    """Clones the first three quarters of a demo's episodes. Returns the policy's answers on the rest."""
    spec = read_demo(path).spec
    table = load_expert(str(path), spec, "auto")
    starts = np.flatnonzero(table["position"] == 0)
    cut = starts[len(starts) * 3 // 4]
    cloning = {"demo_path": "part", "num_epoch": epochs, "batch_size": 64}
    block = tiny(
        trainer,
        network_settings={"hidden_units": 64, "num_layers": 2, **network},
        hyperparameters={"learning_rate": 0.002},
        behavioral_cloning=cloning,
    )
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(
            "sparring.learning.learner.load_expert", lambda *_, **__: {name: each[:cut] for name, each in table.items()}
        )
        learner = Learner("B", spec, behavior_settings(block), seed=0)
    assert list(learner.cloning.learn(0))
    rows = Rows(table, np.setdiff1d(step_rows(table), np.arange(cut)), CPU)
    return learner.actor(rows.obs, None)[0], rows


@pytest.mark.parametrize("trainer", ["ppo", "sac"])
def test_a_clone_acts_at_the_experts_magnitude(trainer):
    record_expert("Rover", Path("rover.demo"), 200)
    (gaussian, branches), rows = clone("rover.demo", 100, trainer)
    sent, expert = gaussian.to_action(gaussian.mean).detach(), rows["continuous_action"]
    assert sent.norm() / expert.norm() == pytest.approx(1, abs=0.05) and (sent - expert).abs().mean() < 0.1
    assert torch.equal(branches.mode(), rows["discrete_action"])
    assert trainer == "sac" or not gaussian.log_std.any()


@needs_samples
def test_a_clone_of_unitys_expert_beats_the_commonest_action():
    (_, branches), rows = clone(SAMPLES / "demos" / "ExpertHallway.demo", 10)
    expert = rows["discrete_action"][:, 0]
    assert (branches.mode()[:, 0] == expert).float().mean() > expert.bincount().max() / len(expert) + 0.05


@pytest.mark.slow
@pytest.mark.parametrize("options", [{}, {"use_vail": True}])
def test_gail_rewards_the_experts_actions_on_the_games_scale(options):
    record_expert("Rover", Path("rover.demo"), 50)
    signals = {"gail": {"demo_path": "rover.demo", "use_actions": True, "learning_rate": 0.003, **options}}
    run = Offline(solo(Rover), tiny(reward_signals=signals, max_steps=10**6, hyperparameters={"learning_rate": 0}))
    rewards = run.play(1500).learner.rewards
    expert, own = (load_expert("rover.demo", Rover.spec, "auto"), join_tables([batch.table for batch in run.batches]))
    higher = rewards(Rows(expert, step_rows(expert), CPU)) > rewards(Rows(own, step_rows(own), CPU)).T
    assert higher.float().mean() > 0.9
    seen = rewards.learned["gail"].inputs(Rows(own, step_rows(own), CPU))[-1]
    assert seen[:, :2].abs().max() <= 1 < np.abs(own["continuous_sample"]).max()


def test_gails_penalty_measures_the_slope_over_every_input():
    plan = {"shapes": [[2], [2, 3, 3]], "continuous": 1}
    write_noise_demo("noise.demo", plan)
    signal = {
        "demo_path": "noise.demo",
        "use_actions": True,
        "network_settings": {"vis_encode_type": "fully_connected"},
    }
    gail = Learner(
        "B",
        make_spec(**plan),
        behavior_settings(tiny(reward_signals={"gail": signal}, network_settings=signal["network_settings"])),
        0,
    ).learned["gail"]
    sizes, point = [2, 18, 2], torch.linspace(0, 1, 22)

    def inputs(points):
        vector, image, action = points.split(sizes, dim=1)
        return [vector, image.reshape(-1, 2, 3, 3), action]

    ahead, behind = (gail._estimate(gail._encode(inputs(point + step * torch.eye(22)))) for step in (0.01, -0.01))
    slope = gail.gradient_norm([each.requires_grad_() for each in inputs(point[None])])
    assert slope.item() == pytest.approx((((ahead - behind) / 0.02).square().sum().item() + 1e-7) ** 0.5, rel=0.02)


@pytest.mark.parametrize("name", ["curiosity", "rnd"])
def test_the_familiar_earns_less_than_the_new(name):
    signals = {
        name: {"learning_rate": 0.003, "strength": 0.01, "network_settings": {"hidden_units": 16, "normalize": True}}
    }
    run = Offline(solo(Rover), tiny(reward_signals=signals, max_steps=10**6))
    learner = run.play(1500).learner
    familiar = join_tables([batch.table for batch in run.batches])
    new = familiar | {"obs_0": np.random.default_rng(0).permuted(familiar["obs_0"], axis=1)}
    assert (
        learner.rewards(Rows(new, step_rows(new), CPU)).mean()
        > 3 * learner.rewards(Rows(familiar, step_rows(familiar), CPU)).mean()
    )
    learner.ingest(learner.pending.take())
    counts = [int(value[0]) for key, value in learner.learned.state_dict().items() if key.endswith("count")]
    assert set(counts) == {1 + run.trainer.step}
    assert learner.rewards.discounts(np.array([True, False])).tolist() == [[np.float32(0.99)]] * 2


def test_curiosity_is_zero_at_first_and_then_capped():
    run = Offline(
        NoiseScene({"B?team=0": {"continuous": 1}}, np.random.default_rng(0)),
        tiny(reward_signals={"curiosity": {"strength": 1e6}}),
    )
    rewards = run.play(10).learner.rewards
    rows = Rows(run.batches[0].table, np.arange(3), CPU)
    assert rewards(rows).tolist() == [[0]] * 3
    run.play(100)
    torch.testing.assert_close(rewards(rows), torch.ones(3, 1))


@pytest.mark.slow
@pytest.mark.parametrize("trainer", ["ppo", "dac", "sac", "poca"])
def test_all_signals_together_with_a_folder_of_demos_shorter_than_a_batch(trainer):
    Path("demos").mkdir()
    for name in "ab":
        write_noise_demo(f"demos/{name}.demo", {"continuous": 2}, records=3)
    signals = {"extrinsic": {}, "curiosity": {}, "rnd": {}, "gail": {"demo_path": ".\\demos", "use_vail": True}}
    numbers = {"steps_per_update": 2} if trainer == "dac" else {}  # It clones after every 32 gradient steps.
    cloning = {"demo_path": "demos", "steps": 150}
    learn(tiny(trainer, hyperparameters=numbers, reward_signals=signals, behavioral_cloning=cloning), plan={})
    curves = scalars()
    losses = ["Curiosity Forward", "Curiosity Inverse", "RND", "GAIL", "GAIL KL"]
    policy = [
        "Curiosity Reward",
        "Rnd Reward",
        "Gail Reward",
        "GAIL Policy Estimate",
        "GAIL Expert Estimate",
        "GAIL Grad Mag Loss",
    ]
    assert all(
        curves[tag][300] > 0
        for tag in [f"Losses/{each} Loss" for each in losses] + [f"Policy/{each}" for each in policy]
    )
    assert curves["Losses/Pretraining Loss"][100] > 0 == curves["Losses/Pretraining Loss"][300]


def test_a_wrong_demo_is_refused_as_early_as_it_can_be_known():
    config = tiny(behavioral_cloning={"demo_path": "a.demo"})
    assert "There is no demo at" in learn(config, plan={}, code=1)
    write_noise_demo("a.demo", {"continuous": 2}, records=0)
    assert "it has no steps" in learn(config, plan={}, code=1) and not Path("pids").exists()
    write_noise_demo("a.demo", {"shapes": [[4]], "branches": [3]})
    both = (
        r"a.demo has observations \[\(4,\)\], 0 continuous .*\[3\], but the game has observations \[\(3,\)\], 2 "
        r"continuous"
    )
    assert re.search(both, learn(config, plan={}, code=1))
