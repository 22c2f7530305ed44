from pathlib import Path

import numpy as np
import pytest

from sparring.cli import tools
from sparring_envs import ActionTuple, DemoException, DemoWriter, read_demo
from support.odd_player import make_spec
from support.runs import ROOT, call
from support.samples import SAMPLES, needs_samples

SPEC = make_spec([(2,), (3, 4, 5), (3, 4, 5)], continuous=1, branches=(9,))
PIXELS = np.arange(60, dtype=np.uint8).reshape(3, 4, 5)


def write(path):
    """Episodes of 3 and 2 steps, then one unfinished. On seeing i, the expert does i."""
    with DemoWriter(path, "Walk?team=0", SPEC) as demo:
        for i, first, done in zip(range(9), [1, 0, 0, 0, 1, 0, 0, 1, 0], [0, 0, 0, 1, 0, 0, 1, 0, 0], strict=True):
            action = None if first else ActionTuple([[(i - 1) / 10]], [[i - 1]])
            demo.add([[i, 0], PIXELS, PIXELS / 2], action, reward=0 if first else i, done=done)
    return Path(path).read_bytes()


def test_each_observation_is_paired_with_the_action_taken_on_it():
    write("a.demo")
    demo = read_demo("a.demo")
    assert (
        demo.obs[0][demo.is_step, 0].tolist() == demo.actions.discrete[demo.is_step, 0].tolist() == [0, 1, 2, 4, 5, 7]
    )
    assert (demo.behavior, demo.spec, demo.returns.tolist(), demo.cut_short) == ("Walk", SPEC, [6, 11], False)
    assert np.array_equal(demo.obs[1][3], PIXELS) and np.array_equal(demo.obs[2][3], PIXELS / 2)


@pytest.mark.parametrize("order", ["auto", "hwc", "chw"])
def test_a_written_image_reads_the_same_whatever_order_the_game_needs(order):
    write("a.demo")
    assert np.array_equal(read_demo("a.demo", order).obs[2][3], PIXELS / 2)
    assert (PIXELS / 2).astype(np.float32).tobytes() in Path("a.demo").read_bytes()


def test_a_file_that_an_earlier_release_wrote_channels_last_reads_the_same():
    demo = read_demo(ROOT / "tests/data/format-2/images.demo")
    assert demo.spec == SPEC and np.array_equal(demo.obs[1][3], PIXELS) and np.array_equal(demo.obs[2][3], PIXELS / 2)


def test_a_recording_cut_short_by_a_crash_keeps_its_whole_records():
    Path("crashed.demo").write_bytes(b"\x02\x08\x01".ljust(33, b"\0") + write("a.demo")[33:-30])
    demo = read_demo("crashed.demo", "chw")
    assert demo.cut_short and demo.obs[0][:, 0].tolist() == list(range(8))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "empty"),
        (b"behaviors:\n" * 20, "not a demo"),
        (b"version https://git-lfs.github.com/spec/v1", "git lfs pull"),
    ],
)
def test_what_is_not_a_demo(content, message):
    Path("a.demo").write_bytes(content)
    with pytest.raises(DemoException, match=f"a.demo.*{message}"):
        read_demo("a.demo")


def test_the_demo_command():
    write("a.demo")
    code, text = call(tools.main, ["demo", "."])
    assert code == 0
    for expected in ("(3, 4, 5)", "branches [9]", "Steps: 6", "2 finished, and one unfinished", "mean 8.500"):
        assert expected in text
    code, text = call(tools.main, ["demo", "b.demo"])
    assert code == 1 and "There is no demo at" in text


@needs_samples
@pytest.mark.parametrize(
    "name",
    [
        "Expert3DBall",
        "Expert3DBallHard",
        "ExpertBasic",
        "ExpertGridWorld",
        "ExpertHallway",
        "testdcvis",
        "testhybridvis",
    ],
)
def test_unitys_demos_load_whole(name):
    demo = read_demo(SAMPLES / "demos" / f"{name}.demo")
    assert not demo.cut_short and demo.is_step.sum() > 20
    assert (demo.actions.continuous.shape[1], demo.actions.discrete.shape[1]) == (
        demo.spec.action_spec.continuous_size,
        demo.spec.action_spec.discrete_size,
    )


@needs_samples
def test_actions_in_unitys_demos_cause_what_follows_them():
    ball = read_demo(SAMPLES / "demos/Expert3DBall.demo")
    assert np.corrcoef(ball.actions.continuous[:-1, 0], np.diff(ball.obs[0][:, 0]))[0, 1] > 0.9
    basic = read_demo(SAMPLES / "demos/ExpertBasic.demo")
    inside = basic.is_step[:-1] & ~basic.done[1:]
    moves = np.diff(basic.obs[0].argmax(axis=1))[inside]
    assert moves.tolist() == np.array([0, -1, 1])[basic.actions.discrete[:-1, 0][inside]].tolist()
    grid = read_demo(SAMPLES / "demos/ExpertGridWorld.demo")
    blue = grid.obs[0][:, 2] - grid.obs[0][:, :2].max(axis=1) > 0.2
    shift = np.diff([np.argwhere(each).mean(axis=0) for each in blue], axis=0)
    inside = grid.is_step[:-1] & ~grid.done[1:]
    directions = np.rint(shift / np.maximum(np.abs(shift).max(axis=1, keepdims=True), 3))[inside]
    actions = grid.actions.discrete[:-1, 0][inside]
    assert len(np.unique(np.column_stack((actions, directions)), axis=0)) == len(np.unique(actions)) > 2
