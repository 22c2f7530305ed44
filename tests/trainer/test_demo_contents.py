"""All that a recording holds reaches those that learn from it: masks, group rewards, and images in their order."""

from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sparring.base.errors import SparringError
from sparring.base.experience import join_tables
from sparring.cli import tools
from sparring.collect.onlooker import Onlooker
from sparring.learning.learner import Learner
from sparring.learning.rewards.expert import load_expert
from sparring.tools.imitation.imitate import _spec_of
from sparring.tools.imitation.record import Recorder
from sparring_envs import ActionTuple, DemoException, DemoWriter, UnityActionException, read_demo
from sparring_envs.compat.demo_loader import BufferKey, demo_to_buffer
from sparring_envs.demos import read_demos
from sparring_envs.records import Records
from sparring_envs.wire.image_order import apparent_order
from support.odd_player import NoiseScene, make_spec
from support.offline import Offline, behavior_settings
from support.runs import call, tiny
from support.samples import SAMPLES, needs_samples

TEAM = {"shapes": [[1]], "branches": [2, 3]}
SPEC = make_spec(**TEAM)
ALLOWED = [[1, 1, 1, 1, 1], [1, 0, 1, 1, 0], [1, 1, 0, 1, 1], [1, 1, 0, 1, 1]]


def write_team_demo(path="a.demo"):
    """Three steps. In the last, the expert makes the second choice of the first branch although it is masked."""
    with DemoWriter(path, "B?team=0", SPEC) as demo:
        demo.add([[0]], group_id=7)
        demo.add([[1]], ActionTuple(discrete=[[1, 2]]), 0.5, action_mask=[[0, 1], [0, 0, 1]], group_id=7)
        demo.add([[2]], ActionTuple(discrete=[[0, 1]]), action_mask=[[0, 1], [1, 0, 0]], group_reward=2, group_id=7)
        demo.add([[3]], ActionTuple(discrete=[[1, 1]]), done=True, action_mask=[[1, 1], [1, 1, 1]], group_reward=4)


def test_masks_and_group_rewards_go_with_their_steps():
    write_team_demo()
    demo, table = read_demo("a.demo"), load_expert("a.demo", SPEC, "auto")
    assert demo.returns.tolist() == [6.5] and demo.group_id.tolist() == [7, 7, 7, 0]
    assert table["allowed"].tolist() == ALLOWED
    assert (table["reward"].tolist(), table["group_reward"].tolist()) == ([0.5, 0, 0, 0], [0, 2, 4, 0])
    buffer = demo_to_buffer("a.demo", 1)[1]
    assert buffer[BufferKey.GROUP_REWARD].tolist() == [0, 2, 4]
    assert buffer[BufferKey.ACTION_MASK].tolist() == [*ALLOWED[:2], [1, 0, 0, 1, 1]]
    with DemoWriter("b.demo", "B", SPEC) as writer, pytest.raises(UnityActionException, match="mask for each branch"):
        writer.add([[0]], action_mask=[[0, 0, 0], [0, 0]])


@pytest.mark.parametrize("grouped", [False, True])
def test_the_replay_has_a_demos_masks_and_group_rewards(grouped):
    write_team_demo()
    game = NoiseScene({"B?team=0": TEAM | {"grouped": grouped}}, np.random.default_rng(0))
    run = Offline(game, tiny("dac"))
    run.play(30, learn=False)
    learner = Learner("B", SPEC, behavior_settings(tiny("dac", hyperparameters={"demo_path": "a.demo"})), 0)
    learner.ingest([join_tables([batch.table for batch in run.batches])])
    table = learner.replay.table
    assert table["allowed"][:4].tolist() == ALLOWED and table["group_reward"][:4].tolist() == [0, 2, 4, 0]


def test_a_clone_fires_at_every_chance_that_the_mask_gives():
    spec = make_spec([[1]], branches=[2])
    with DemoWriter("a.demo", "B", spec) as demo:
        for step in range(101):
            demo.add([[0]], ActionTuple(discrete=[[int(step % 5 == 1)]]), action_mask=[[False, step % 5 != 0]])
    cloning = {"demo_path": "a.demo", "num_epoch": 40, "batch_size": 100}
    block = tiny(hyperparameters={"learning_rate": 0.1}, behavioral_cloning=cloning)
    learner = Learner("B", spec, behavior_settings(block), 0)
    assert list(learner.cloning.learn(0))
    branches = learner.actor([learner.actor.head.branches[0].bias.new_zeros(1, 1)], None)[0].discrete
    assert branches.log_probs()[0][0, 1].exp() > 0.9


def test_record_keeps_masks_and_the_groups_reward_apart():
    onlooker, forbidden = (
        Onlooker("B", 0, SPEC, keeps_steps=True),
        np.array([[0, 1, 1, 0, 0], [1, 0, 0, 0, 1], [0, 0, 0, 0, 0]], bool),
    )
    for step in range(3):
        one, done = np.ones(1, "f"), np.array([step == 2])
        obs, ids = [np.full((1, 1), step, "f")], np.array([5], np.int32)
        records = Records(obs, ids, step * one, done, done & False, forbidden[step, None], ids + 1, 10 * step * one)
        batch = onlooker.follow(0, records, ActionTuple(discrete=np.array([[step, 1]])[~done]), step)
    with Recorder(Path("a.demo")) as recorder:
        recorder.add(batch.table, None, SimpleNamespace(behavior="B", spec=SPEC))
    demo = read_demo("a.demo")
    assert demo.forbidden.tolist() == forbidden.tolist() and demo.actions.discrete[:2].tolist() == [[0, 1], [1, 1]]
    assert [each.tolist() for each in (demo.reward, demo.group_reward, demo.group_id)] == [
        [0, 1, 2],
        [0, 10, 20],
        [6] * 3,
    ]


def test_masks_cover_the_branches_of_actuator_components_and_show_their_size():
    write_team_demo()
    whole = read_demo("a.demo")
    demo = whole._replace(spec=make_spec([[1]], branches=[2]), actions=ActionTuple(discrete=whole.actions.discrete % 2))
    assert _spec_of({"a": demo}) == SPEC
    with pytest.raises(SparringError, match="sizes cannot be told"):
        _spec_of({"a": demo._replace(spec=make_spec([[1]]))})


@needs_samples
def test_unitys_expert_keeps_to_the_masks_that_it_recorded():
    demo = read_demo(SAMPLES / "demos/ExpertGridWorld.demo")
    steps = np.flatnonzero(demo.is_step)
    assert demo.forbidden[steps].any() and not demo.forbidden[steps, demo.actions.discrete[steps, 0]].any()


def boxes(random, channels=3, width=24, size=7, gray=False, floor="shaded"):
    """Returns 40 frames (channels, 20, width) of a box that moves over a floor."""
    y, x = np.indices((20, width))
    ground = {"shaded": y / 40, "tiled": (x + y) % 2, "striped": x % channels == 0, "empty": 0 * x}[floor]
    images = np.tile(ground, (40, channels, 1, 1)).astype(np.float32)
    for image, top, left in zip(images, *random.integers(20 - size, size=(2, 40)), strict=True):
        image[:, top : top + size, left : left + size] = random.random(1 if gray else channels)[:, None, None]
    return images


def stored(images, order):
    return images if order == "chw" else images.transpose(0, 2, 3, 1).reshape(images.shape)


def write_as_unity(path, images):
    with DemoWriter(path, "B", make_spec([images.shape[1:]], branches=[2])) as demo:
        for image in images:
            demo.add([image])
    Path(path).write_bytes(Path(path).read_bytes().replace(b"Sparring CHW", b"Expert Video", 1))


@pytest.mark.parametrize("order", ["chw", "hwc"])
def test_a_cameras_pixels_show_their_order_whatever_the_games_is(order):
    images = boxes(np.random.default_rng(0))
    write_as_unity("a.demo", stored(images, order))
    assert np.array_equal(read_demo("a.demo").obs[0], images)
    for of_game in ("chw", "hwc"):
        assert np.array_equal(load_expert("a.demo", read_demo("a.demo").spec, of_game)["obs_0"], images)


@pytest.mark.parametrize("order", ["chw", "hwc"])
def test_an_order_that_the_pixels_do_not_show_is_the_games_or_is_asked_for(order):
    Path("demos").mkdir()
    images = np.random.default_rng(0).random((40, 3, 20, 24), np.float32)
    write_as_unity("demos/noise.demo", stored(images, order))
    write_as_unity("demos/plain.demo", boxes(np.random.default_rng(0)))
    code, text = call(tools.main, ["imitate", "demos", "--run-id", "copy"])
    assert code == 1 and "noise.demo" in text and "--raw-image-order" in text and not Path("results/copy").exists()
    assert call(tools.main, ["demo", "demos"])[0] == 0
    demo = read_demo("demos/noise.demo", order)
    assert np.array_equal(demo.obs[0], images)
    assert np.array_equal(load_expert("demos/noise.demo", demo.spec, order)["obs_0"], images)


@settings(max_examples=60, derandomize=True, deadline=None)
@given(
    st.integers(0, 99),
    st.sampled_from([2, 3, 4, 6, 9]),
    st.integers(20, 25),
    st.integers(1, 15),
    st.booleans(),
    st.sampled_from(["shaded", "tiled", "striped", "empty"]),
)
def test_no_picture_is_taken_for_the_other_order(seed, channels, width, size, gray, floor):
    images = boxes(np.random.default_rng(seed), channels, width, size, gray, floor)
    for order in ("chw", "hwc"):
        assert apparent_order(stored(images, order)) in (order, None)


@needs_samples
@pytest.mark.parametrize("name", ["ExpertGridWorld", "testdcvis"])
@pytest.mark.parametrize("order", ["chw", "hwc"])
def test_the_order_of_unitys_own_pictures_is_found(name, order):
    images = read_demo(SAMPLES / "demos" / f"{name}.demo").obs[0].astype(np.float32)
    assert apparent_order(stored(images, order)) == order


def test_too_much_is_refused_by_name_as_a_file_and_in_a_folder(monkeypatch):
    Path("demos").mkdir()
    write_team_demo("demos/a.demo")
    size = Path("demos/a.demo").stat().st_size
    Path("demos/b.demo").write_bytes(Path("demos/a.demo").read_bytes() + b"\0")
    monkeypatch.setattr("sparring_envs.demos.MAX_BYTES", size)
    assert len(read_demo("demos/a.demo").done) == 4
    for read, path in ((read_demo, "demos/b.demo"), (read_demos, "demos/b.demo"), (read_demos, "demos")):
        with pytest.raises(DemoException, match=r"^The demo demos.b\.demo has .* The limit is"):
            read(path)
    monkeypatch.setattr("sparring_envs.demos.MAX_BYTES", size + 1)
    with pytest.raises(DemoException, match=r"demos in demos have .* b\.demo is the largest"):
        read_demos("demos")
