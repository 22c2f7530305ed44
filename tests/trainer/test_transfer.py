"""--initialize-from across a changed game."""

import copy
import re
import statistics
from pathlib import Path

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import sparring
from sparring.base.errors import SparringError
from sparring.base.rows import Rows
from sparring.learning.learner import Learner
from sparring.networks.normalizer import RunningMoments
from sparring.networks.transfer.change import find_change
from sparring.networks.transfer.positions import NEW, ray_layouts, recast, resized
from sparring.networks.transfer.weights import Transfer
from sparring.settings.structure import to_plain
from sparring.settings.transfer import ListChange
from sparring_envs import ActionSpec, BehaviorSpec, DimensionProperty, ObservationSpec, ObservationType
from support.odd_player import AXES, write_noise_demo
from support.offline import behavior_settings
from support.runs import RUN, checkpoint, learn, scalars, snapshot, tiny, tuned

TRAINERS = ["ppo", "sac", "poca", "dac"]
RAYS, STACK = "RayPerceptionSensor", "StackingSensor_size{}_VectorSensor_size{}"


def spec(sensors, continuous=2, branches=(3, 2)):
    """`sensors` has a size or a shape for each name. A name in lower case stands for none, as in old packages."""
    found = []
    for name, shape in sensors.items():
        shape = (shape,) if isinstance(shape, int) else shape
        axes, kind = tuple(map(DimensionProperty, AXES[len(shape)])), ObservationType(name.startswith("Goal"))
        found.append(ObservationSpec(shape, axes, kind, "" if name.islower() else name))
    return BehaviorSpec(found, ActionSpec(continuous, branches))


def trained(game, block):
    """A learner whose weights and normalisers are all far from their first values."""
    learner = Learner("B", game, behavior_settings(block), seed=1)
    generator = torch.Generator().manual_seed(0)
    for parameter in learner.learned.parameters():
        parameter.data += 0.3 * torch.randn(parameter.shape, generator=generator)
    for moments in (each for each in learner.learned.modules() if isinstance(each, RunningMoments)):
        pixels = (2, 2) * (moments.shift.dim() > 1)
        moments.update(np.random.default_rng(0).normal(0.5, 2, (50, len(moments.mean), *pixels)).astype("f"))
    return learner


def carry_over(old, game, block, means=None):
    settings = behavior_settings(block)
    new = Learner("B", game, settings, seed=2)
    change = find_change(old.actor.spec, game, settings.transfer, to_plain(settings.network_settings))
    blocks = {"actor": settings, **settings.reward_signals}
    networks = {part: (each.network_settings,) * 2 for part, each in blocks.items()}
    before = copy.deepcopy(old.learned.state_dict())
    move = Transfer(old.learned.state_dict(), new.learned.state_dict(), change, networks, means or {})
    new.learned.load_state_dict(move.run(getattr(old.algorithm, "rearrange", None)))
    torch.testing.assert_close(old.learned.state_dict(), before, rtol=0, atol=0)
    return new


def observe(game, seed=0):
    generator = torch.Generator().manual_seed(seed)
    return [torch.randn(16, *each.shape, generator=generator) for each in game.observation_specs]


@torch.no_grad()
def outputs(learner, obs, continuous=None, choices=None):
    """The most likely actions, and what each critic says of some actions."""
    actor, algorithm, (size, branches) = learner.actor, learner.algorithm, learner.actor.spec.action_spec
    seen = actor.normalizer(obs)
    memory = torch.full((16, actor.memory_size), 0.2) if actor.memory_size else None
    encoding, _ = actor.body(seen, memory)
    gaussian, discrete = actor.head(encoding, None)
    found = {"continuous": gaussian.to_action(gaussian.mean)} if gaussian else {}
    found |= {"choices": discrete.mode()} if discrete else {}
    continuous = torch.full((16, size), 0.3) if continuous is None else continuous
    choices = torch.ones(16, len(branches), dtype=torch.long) if choices is None else choices
    name = type(algorithm).__name__
    if name == "PPO":
        found["value"] = algorithm.critic(seen, memory)[0]
    elif name == "SAC":
        found["value"] = algorithm.target(seen, memory)[0]
        q = algorithm.q2(seen, memory, action=continuous)[0]
        found["q"] = q.gather(1, choices[:, :1]) if branches else q
    elif name == "POCA":
        one_hot = [torch.eye(each)[choices[:, index]] for index, each in enumerate(branches)]
        found["value"], found["q"] = algorithm.critic.tokens(seen, torch.cat([continuous, *one_hot], 1), 2)
    else:
        features = torch.cat([actor.body.encoder(seen)[0], *[encoding] * bool(actor.memory_size)], 1)
        outputs = algorithm._outputs(algorithm.target, features, continuous)
        found["value"] = outputs[:, :, 0]
        if branches:
            found["q"] = outputs[:, torch.arange(len(choices)), 1 + choices[:, 0]]
    return found


def block_for(trainer, **more):
    network = {"normalize": True, "vis_encode_type": "match3"} | more.pop("network_settings", {})
    return tiny(trainer, network_settings=network, **more)


def ray_values(rays, width, slots):
    return [ray * width + slot for ray in rays for slot in slots]


# The sensors before and after; for each old one, its new number and the new places of its values; and the YAML.
GAINS = {
    "sensor": ({"B": 3}, {"A": 2, "B": 3}, [(1, range(3))], None),
    "order": ({"A": 3, "B": 3, "C": 2}, {"C": 2, "B": 3, "A": 3}, [(2, range(3)), (1, range(3)), (0, range(2))], None),
    "longer": (
        {"A": 2, "VectorSensor_size3": 3},
        {"A": 2, "VectorSensor_size5": 5},
        [(0, range(2)), (1, range(3))],
        None,
    ),
    "inserted": ({"A": 3}, {"A": 5}, [(0, [1, 2, 4])], {"sensors": {"A": {"inserted": [0, 3]}}}),
    "stacked": ({"VectorSensor_size2": 2}, {STACK.format(3, 2): 6}, [(0, [4, 5])], None),
    "stacked and longer": ({STACK.format(2, 2): 4}, {STACK.format(3, 3): 9}, [(0, [3, 4, 6, 7])], None),
    "rays": ({RAYS: 3 * 4}, {RAYS: 5 * 4}, [(0, ray_values([0, 3, 4], 4, range(4)))], None),
    "tags": ({RAYS: 7 * 5}, {RAYS: 7 * 6}, [(0, ray_values(range(7), 6, [0, 1, 2, 4, 5]))], None),
    "rays and tags": (
        {RAYS: 3 * 3},
        {RAYS: 5 * 4},
        [(0, ray_values([0, 3, 4], 4, [0, 2, 3]))],
        {"sensors": {RAYS: {"tags": [1, 2]}}},
    ),
    "nameless": ({"a": 3, "b": 2}, {"a": 2, "b": 3, "c": 4}, [(1, range(3)), (0, range(2))], None),
    "renamed": ({"A": 3, "B": 2}, {"B": 2, "C": 4}, [(1, range(3)), (0, range(2))], {"sensors": {"C": {"was": "A"}}}),
    "camera": ({"B": (1, 5, 5), "C": 2}, {"A": (2, 6, 6), "B": (1, 5, 5), "C": 2}, [(1, [0]), (2, range(2))], None),
    "frames": ({"Eye": (3, 5, 5)}, {"StackingSensor_size2_Eye": (6, 5, 5)}, [(0, [3, 4, 5])], None),
    "entity list": ({"B": 3}, {"A": (4, 2), "B": 3}, [(1, range(3))], None),
    "features": ({"B": (4, 2), "C": 3}, {"A": 2, "B": (4, 3), "C": 3}, [(1, [0, 1]), (2, range(3))], None),
    "beside entities": ({"B": (4, 2)}, {"A": 2, "B": (4, 2)}, [(1, [0, 1])], None),
    "goal": ({"B": 3, "Goal": 2}, {"A": 1, "B": 3, "Goal": 3}, [(1, range(3)), (2, range(2))], None),
}
NETWORKS = {
    "plain": {"normalize": False, "vis_encode_type": "fully_connected"},
    "pooled": {"normalize_all": True, "vis_encode_type": "polar", "entity_encode_type": "pooling"},
    "deep": {"num_layers": 2, "normalize_all": True, "memory": {"memory_size": 8, "sequence_length": 4}},
}


def embed(obs, places, game):
    """New observations that have the old values in their places, and other noise everywhere else."""
    new = observe(game, seed=1)
    for old, (index, values) in zip(obs, places, strict=True):
        new[index].movedim(-1 if old.dim() == 3 else 1, 0)[list(values)] = old.movedim(-1 if old.dim() == 3 else 1, 0)
    return new


@pytest.mark.parametrize("trainer", TRAINERS)
@pytest.mark.parametrize("kind", GAINS)
def test_new_inputs_have_no_effect_on_the_actor_or_the_critics(kind, trainer):
    before, after, places, written = GAINS[kind]
    for network in NETWORKS.values():
        block = block_for(trainer, network_settings=network)
        old = trained(spec(before), block)
        new = carry_over(old, spec(after), block | {"transfer": written})
        obs = [3 * each.sign() + each if each.dim() == 3 else each for each in observe(spec(before))]  # No padding.
        torch.testing.assert_close(
            outputs(new, embed(obs, places, spec(after))), outputs(old, obs), atol=1e-3, rtol=1e-3
        )


@pytest.mark.parametrize("encoder", ["keypoints", "polar"])
@pytest.mark.parametrize("had_goal", [True, False])
def test_shrunk_images_that_a_goal_scales_are_seen_alike_in_a_game_with_more(had_goal, encoder):
    before = {"Eye": (3, 24, 30)} | ({"Goal": 2} if had_goal else {})
    after = {"A": 2, "StackingSensor_size2_Eye": (6, 24, 30), "Goal": 3}
    network = {"vis_encode_type": encoder, "goal_conditioning_type": "scale", "normalize_all": True}
    block = block_for("dac", network_settings=network)
    old = trained(spec(before), block)
    obs, places = observe(spec(before)), [(1, [3, 4, 5]), (2, range(2))][: len(before)]
    new = carry_over(old, spec(after), block)
    torch.testing.assert_close(outputs(new, embed(obs, places, spec(after))), outputs(old, obs), atol=1e-3, rtol=1e-3)


def test_a_polar_grid_that_loses_tags_takes_them_at_their_means_and_not_for_colours():
    block = block_for("ppo", network_settings={"vis_encode_type": "polar"})
    old, means = trained(spec({"Map": (3, 9, 9)}), block), np.float32([0.5, 0.2, 0.7])
    new = carry_over(old, spec({"Map": (1, 9, 9)}), block, {"obs_0": means})
    (kept,) = observe(spec({"Map": (1, 9, 9)}))
    whole = torch.cat((kept, torch.from_numpy(means[1:]).view(2, 1, 1).expand(16, 2, 9, 9)), 1)
    torch.testing.assert_close(outputs(new, [kept]), outputs(old, [whole]), atol=1e-3, rtol=1e-3)


@pytest.mark.parametrize("trainer", TRAINERS)
@pytest.mark.parametrize("normalize", [True, False])
def test_a_removed_input_is_folded_in_at_its_mean(trainer, normalize):
    block = block_for(trainer, network_settings={"normalize": normalize, "normalize_all": normalize})
    before = spec({"A": 2, "B": 4, "C": (2, 5, 5), "D": (2, 6, 6)})
    old = trained(before, block)
    raw = {"obs_0": np.float32([3, -2]), "obs_1": np.float32([1, 2, 3, 4]), "obs_2": np.float32([0.2, 0.7])}
    raw["obs_3"] = np.float32([0.9, 0.4])
    means = [
        old.actor.state_dict()[f"normalizer.{i}.mean"].float() if normalize else torch.tensor(raw[f"obs_{i}"])
        for i in range(4)
    ]
    written = {"transfer": {"sensors": {"B": {"removed": [1]}}}}
    new = carry_over(old, spec({"B": 3, "D": (1, 6, 6)}), block | written, {} if normalize else raw)
    obs = observe(before)
    obs[0][:], obs[1][:, 1], obs[2][:], obs[3][:, 1] = means[0], means[1][1], means[2].view(2, 1, 1), means[3][1]
    torch.testing.assert_close(
        outputs(new, [obs[1][:, [0, 2, 3]], obs[3][:, :1]]), outputs(old, obs), atol=1e-3, rtol=1e-3
    )


@pytest.mark.parametrize("trainer", TRAINERS)
def test_new_actions_start_neutral_or_unlikely_and_the_old_ones_stay(trainer):
    block, game = block_for(trainer), spec({"A": 3})
    written = {
        "continuous_actions": {"inserted": [0]},
        "branches": {"inserted": [1]},
        "choices": {"2": {"inserted": [0]}},
    }
    old = trained(game, block)
    new = carry_over(old, spec({"A": 3}, 3, (5, 4, 3)), block | {"transfer": written})
    obs = observe(game)
    was, now = outputs(old, obs), outputs(new, obs, choices=torch.tensor([[1, 3, 2]] * 16))
    assert not now["continuous"][:, 0].any() and not now["choices"][:, 1].any()
    now |= {"continuous": now["continuous"][:, 1:], "choices": now["choices"][:, [0, 2]] - torch.tensor([0, 1])}
    torch.testing.assert_close(now, was, atol=1e-4, rtol=1e-4)
    chances = new.actor(new.actor.normalizer(obs), None)[0].discrete.logits[0].softmax(1)
    assert chances[:, 3:].min() > 0 and chances[:, 3:].max() < 0.01


@pytest.mark.parametrize("trainer", TRAINERS)
@pytest.mark.parametrize(
    ("before", "after"),
    [
        ((2, (3, 2)), (1, (2,))),
        ((2, ()), (2, (3,))),
        ((0, (3,)), (2, (3,))),
        ((2, (3,)), (2, ())),
        ((2, (3,)), (0, (2,))),
    ],
)
def test_any_kind_of_action_can_come_or_go(trainer, before, after):
    block = block_for(trainer)
    old = trained(spec({"A": 3}, *before), block)
    new = carry_over(old, spec({"A": 3}, *after), block)
    obs = observe(old.actor.spec)
    was, now = (each.actor(each.actor.normalizer(obs), None)[0] for each in (old, new))
    if before[0] and after[0]:
        torch.testing.assert_close(now.continuous.mean, was.continuous.mean[:, : after[0]])
    if before[1] and after[1]:
        torch.testing.assert_close(now.discrete.logits[0], was.discrete.logits[-1][:, : after[1][0]])


def test_the_learned_rewards_follow():
    def block(name, sensors, continuous):
        write_noise_demo(name, {"shapes": sensors, "continuous": continuous, "branches": [3, 2]})
        small = {"network_settings": {"hidden_units": 8, "normalize": True}}
        return tiny(
            reward_signals={"curiosity": small, "rnd": small, "gail": small | {"demo_path": name, "use_actions": True}}
        )

    old = trained(spec({"B": 3}), block("old.demo", [[3]], 2))
    old.learned["curiosity"].trained.fill_(1)
    new = carry_over(old, spec({"A": 2, "B": 3}, 3), block("new.demo", [[2], [3]], 3))
    random = np.random.default_rng(0)
    extra, obs, actions = (random.normal(size=(9, size)).astype("f") for size in (2, 3, 3))
    rest = {"discrete_action": random.integers(2, size=(9, 2)), "done": np.zeros(9, bool), "remaining": np.ones(9)}
    tables = (
        {"obs_0": obs, "continuous_action": actions[:, :2]},
        {"obs_0": extra, "obs_1": obs, "continuous_action": actions},
    )
    rewards = [
        each.rewards(Rows(table | rest, np.arange(8), "cpu")) for each, table in zip((old, new), tables, strict=True)
    ]
    torch.testing.assert_close(*rewards, atol=1e-3, rtol=1e-3)


def test_a_new_value_is_normalised_by_its_own_data_alone():
    block = tiny("dac")
    old = trained(spec({"A": 1}), block)
    old.actor.state_dict()["normalizer.0.count"].fill_(10**7)
    moments = carry_over(old, spec({"A": 2}), block).actor.normalizer.get_submodule("0")
    moments.update(np.float32([[500, 990], [500, 1010]]))
    assert moments.shift.tolist() == pytest.approx(
        [float(old.actor.state_dict()["normalizer.0.shift"]), 1000], abs=1e-3
    )
    assert float(moments.deviation[1]) == pytest.approx(10)


@given(st.lists(st.sampled_from("kir"), max_size=12))
def test_inserted_and_removed_places_give_back_the_edit(edits):
    old, new = ([index for index, edit in enumerate(edits) if edit != other] for other in "ir")
    change = ListChange(
        inserted=tuple(at for at, each in enumerate(new) if each not in old),
        removed=tuple(at for at, each in enumerate(old) if each not in new),
    )
    assert resized(len(old), len(new), change, "").sources.tolist() == [
        old.index(each) if each in old else NEW for each in new
    ]


@given(st.integers(1, 9), st.integers(1, 9), st.integers(0, 6))
def test_each_ray_goes_to_the_nearest_angle(before, now, tags):
    def angles(count):
        return np.array([0, *(side * ray / count for ray in range(1, count + 1) for side in (-1, 1))])

    sizes = (2 * before + 1) * (tags + 2), (2 * now + 1) * (tags + 2)
    sources = recast(*sizes, (tags, tags), (True, True), "").sources[:: tags + 2]
    kept = sources != NEW
    assert len(set(sources[kept])) == 2 * min(before, now) + 1 and (tags, tags) in ray_layouts(*sizes)
    assert abs(angles(before)[sources[kept] // (tags + 2)] - angles(now)[kept]).max() <= 0.5 / max(before, now) + 1e-9


@pytest.mark.parametrize(
    ("before", "after", "written", "message"),
    [
        (spec({"A": 3}), spec({"B": 3, "C": 3}), None, r"sensor 0 \('B'\).*sensor 1 \('C'\).*for certain.*was: 0"),
        (spec({RAYS: 35}), spec({RAYS: 45}), None, r"`tags: \[3, 3\]` or `tags: \[5, 7\]`"),
        (spec({"a": 24}), spec({STACK.format(3, 12): 36}), None, r"`frames: \[2, 3\]` or `frames: \[3, 3\]`"),
        (spec({"A": 3}, 0, (3,)), spec({"A": 3}, 0, (2, 3, 3)), None, r"were \[3\] and are \[2, 3, 3\].*inserted"),
        (spec({"A": 3}), spec({"A": 5}), {"sensors": {"A": {"inserted": [1]}}}, "does not turn 3 entries into 5"),
        (spec({"A": 3}), spec({"A": 4}), {"sensors": {"A": {"inserted": [4]}}}, "does not turn 3 entries into 4"),
        (spec({"Speed": 3}), spec({"Speed": 4}), {"sensors": {"Sped": {}}}, "Did you mean 'Speed'"),
        (spec({"A": 3}), spec({"A": 3}), {"choices": {"2": {}}}, "names the branch '2'"),
        (spec({"A": 3}), spec({"B": (1, 5, 5)}), None, "None of the game's sensors"),
        (spec({"A": 3}), spec({"A": 3, "Goal": 2}), None, "goal_conditioning_type: none"),
    ],
)
def test_what_is_ambiguous_or_wrong_is_refused_with_the_fix(before, after, written, message):
    with pytest.raises(SparringError, match=message):
        carry_over(
            trained(before, tiny()), after, block_for("ppo", transfer=written, network_settings={"normalize": False})
        )


def plan(name="Odd", shapes=([3],), **actions):
    return {"behaviors": {f"{name}?team=0": {"shapes": shapes, "continuous": 2} | actions}}


@pytest.mark.slow
@pytest.mark.parametrize("trainer", ["ppo", "dac", "sac", "poca"])
def test_a_renamed_and_changed_behavior_keeps_its_policy_and_trains_on(trainer):
    learn(tiny(trainer), plan=plan(shapes=[[3], [2]]))
    changed, before = plan("New", [[4]], branches=[2]), snapshot()
    text = learn(
        tiny(trainer, hyperparameters={"learning_rate": 0}, max_steps=500),  # DAC first refills its replay.
        "--initialize-from",
        "ppo",
        "--run-id",
        "next",
        plan=changed,
    )
    assert "taken to be its 'Odd', renamed" in text and "start fresh" not in text and snapshot() == before
    assert re.search(r"sensor0'\) +3 +1 +0 +taken to be added at the end\n.*old sensor 1.* 0 +0 +2\n", text)
    obs = np.random.default_rng(0).random((5, 4))
    # The game's values are uniform from 0 to 1.
    old = sparring.load_policy(RUN).act([obs[:, :3], np.full((5, 2), 0.5)], deterministic=True)
    new = sparring.load_policy("results/next/New.onnx").act([obs], deterministic=True)
    if trainer != "dac":  # Its normaliser has moved on.
        np.testing.assert_allclose(new.actions.continuous, old.actions.continuous, atol=0.01)
    assert checkpoint("New", Path("results/next")).progress["learner"]["version"] > 0


def test_a_refusal_changes_nothing_and_a_resume_points_here():
    learn(tiny(), plan={"behaviors": plan()["behaviors"] | plan("Other")["behaviors"]})
    before = snapshot()
    assert "as --initialize-from" in learn(tiny(), "--resume", plan=plan(shapes=[[4]]), code=1)
    start = "--initialize-from", "ppo", "--run-id", "next"
    assert re.search(
        r"\['New'\], but the run 'ppo' has \['Odd', 'Other'\].*init_path",
        learn(tiny(), *start, plan=plan("New"), code=1),
    )
    wider = tiny(network_settings={"hidden_units": 8})
    assert "hidden_units was 16 and is now 8" in learn(wider, *start, plan=plan(shapes=[[4]]), code=1)
    assert "Exported" in learn(tiny(), *start, plan=plan(shapes=[[4]]))
    assert {path: data for path, data in snapshot().items() if path.suffix == ".pt"}.items() <= before.items()


def test_a_sensor_that_takes_anothers_place_is_never_matched_silently():
    learn(tiny(max_steps=20), plan=plan(shapes=[[[3], "health"]]))
    text = learn(tiny(max_steps=20), "--initialize-from", "ppo", "--run-id", "b", plan=plan(shapes=[[[3], "compass"]]))
    assert "was sensor 0 ('health0')" in text


def test_the_yaml_of_the_last_change_does_no_harm_in_the_next_run():
    learn(tiny(), plan={})
    block = tiny(transfer={"sensors": {"0": {"inserted": [1]}}})
    assert "as the YAML says" in learn(block, "--initialize-from", "ppo", "--run-id", "b", plan=plan(shapes=[[4]]))
    assert "has changed" not in learn(block, "--initialize-from", "b", "--run-id", "c", plan=plan(shapes=[[4]]))


@pytest.mark.slow
def test_balance_is_soon_back_at_its_target_after_a_removal():
    def steps_to_target(name, seed, *flags):
        config = tuned("Balance", summary_freq=1200, stop={"reward": 9.6})
        config["behaviors"]["Balance"]["transfer"] = {"sensors": {"0": {"removed": [3, 6]}}}
        learn(config, "--run-id", name, "--seed", seed, *flags, plan={"planted": "blind"})
        curve = scalars("Balance", Path("results", name))["Environment/Cumulative Reward"]
        return min(step for step, reward in curve.items() if reward >= 9.1)

    kept, fresh = [], []
    for seed in (1, 2, 3):
        learn(
            tuned("Balance", max_steps=40_000), "--env", "practice:Balance", "--seed", seed, "--run-id", f"whole{seed}"
        )
        kept.append(steps_to_target(f"kept{seed}", seed, "--initialize-from", f"whole{seed}"))
        fresh.append(steps_to_target(f"fresh{seed}", seed))
    print(f"Steps to the target after a removal: {kept}, and from scratch: {fresh}")
    assert 3 * statistics.median(kept) < statistics.median(fresh)


@pytest.mark.parametrize(
    ("alternating", "sizes", "expected"),
    [
        ((True, False), (5, 5), [3, 1, 0, 2, 4]),
        ((False, True), (5, 3), [2, 0, 4]),
        ((False, False), (3, 5), [0, NEW, 1, NEW, 2]),
    ],
)
def test_rays_from_left_to_right_keep_their_angles(alternating, sizes, expected):
    before, now = (spec({RAYS: 2 * rays}) for rays in sizes)
    written = {"transfer": {"sensors": {RAYS: {"tags": [0, 0], "alternating": list(alternating)}}}}
    settings = behavior_settings(written)
    change = find_change(before, now, settings.transfer, to_plain(settings.network_settings))
    assert (change.sensors[0].values.sources[::2] // 2).tolist() == expected


@pytest.mark.parametrize("encoder", ["match3", "fully_connected", "keypoints"])
@pytest.mark.parametrize("frames", [1, 2])
def test_a_camera_that_gains_or_loses_its_colours_sees_the_same_gray(encoder, frames):
    name = f"StackingSensor_size{frames}_Camera"
    gray, colour = (spec({name: (frames * channels, 6, 5)}) for channels in (1, 3))
    block = block_for("ppo", network_settings={"vis_encode_type": encoder})
    (scene,) = observe(colour)
    in_gray = scene.unflatten(1, (frames, 3)).mean(2)
    old = trained(gray, block)
    same = {"rtol": 1e-3, "atol": 1e-3}
    torch.testing.assert_close(outputs(carry_over(old, colour, block), [scene]), outputs(old, [in_gray]), **same)
    old = trained(colour, block)
    expected = outputs(old, [in_gray.repeat_interleave(3, 1)])
    torch.testing.assert_close(outputs(carry_over(old, gray, block), [in_gray]), expected, **same)


def test_a_green_scene_that_becomes_gray_stays_centred():
    block = block_for("ppo", network_settings={"normalize_all": True})
    old = Learner("B", spec({"Camera": (3, 6, 5)}), behavior_settings(block), seed=1)
    scenes = np.random.default_rng(0).random((50, 3, 6, 5), "f") * np.float32([0.1, 0.9, 0.1])[:, None, None]
    old.actor.normalizer.get_submodule("0").update(scenes)
    new = carry_over(old, spec({"Camera": (1, 6, 5)}), block)
    (seen,) = new.actor.normalizer([torch.from_numpy(scenes.mean(1, keepdims=True))])
    assert float(seen.mean()) == pytest.approx(0, abs=1e-4)
