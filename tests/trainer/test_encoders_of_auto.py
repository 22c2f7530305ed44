"""The encoders that `auto` chooses: `keypoints` for cameras, `polar` for wide grids and `pooling` for lists."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from sparring.networks.entities import POOLED_WIDTH, PoolingEncoder, with_presence, without_spare_padding
from sparring.networks.images import Keypoints
from sparring.networks.normalizer import EntityMoments
from sparring.networks.shrinking import PolarSums
from support.runs import RUN, figures, learn, tool

CAMERA = {"behaviors": {"Odd?team=0": {"shapes": [[[3, 32, 44], "png"], [[2], "goal"]], "branches": [2]}}}


@pytest.mark.parametrize("training", [True, False])
def test_a_keypoint_is_where_its_colour_is(training):
    encoder, image = Keypoints((2, 5, 9)).train(training), torch.zeros(1, 2, 5, 9)
    encoder.colours.weight.detach()[:2] = 30 * torch.eye(2)[:, :, None, None]
    image[0, 0, 0, 6] = image[0, 1, 3, 0] = 1
    assert encoder(image)[0, :4].tolist() == pytest.approx([-2, 1, 1, -2], abs=1e-4)


@given(st.integers(0, 2**32), st.integers(16, 21))
def test_a_grid_that_turns_a_quarter_moves_its_sums_by_three_sectors(seed, side):
    grid = torch.from_numpy(np.random.default_rng(seed).random((2, 3, side, side), "f"))
    sums = PolarSums(grid.shape[1:])
    torch.testing.assert_close(sums(grid.rot90(-1, (2, 3))), sums(grid).roll(3, 3))


def test_the_sums_tell_each_cell_within_the_last_ring_from_every_other():
    cells = torch.eye(400).view(-1, 1, 20, 20)
    radii = torch.cartesian_prod(*[torch.arange(20) - 9.5] * 2).norm(dim=1)
    assert torch.pdist(PolarSums((1, 20, 20))(cells[radii < 10]).flatten(1)).min() > 0.01


@given(st.lists(st.integers(0, 20), min_size=1, max_size=4))
def test_padding_changes_nothing_and_the_order_only_what_is_in_place(counts):
    torch.manual_seed(0)
    encoder, own = PoolingEncoder([(20, 3)], 2), torch.randn(len(counts), 2)
    lists = torch.randn(len(counts), 20, 3) * (torch.arange(20) < torch.tensor(counts)[:, None])[:, :, None]
    whole, short, flipped = (
        encoder([with_presence(each, each + 1)], own) for each in (lists, without_spare_padding(lists), lists.flip(1))
    )
    torch.testing.assert_close(short, whole)
    torch.testing.assert_close(flipped[:, :POOLED_WIDTH], whole[:, :POOLED_WIDTH])
    assert without_spare_padding(lists).shape[1] <= max(2 * max(counts), 4)


def test_a_feature_that_never_changes_counts_only_once_many_episodes_have_had_it():
    moments, random, spreads = EntityMoments(2, prior=False, sparse=False), np.random.default_rng(0), []
    for episodes in (10, 5000):
        first = random.normal(size=(episodes, 1, 2)).astype("f")
        moments.observe(first, 0 * first)
        moments.observe(first * np.float32([1, -1]), first)
        spreads += moments(torch.from_numpy(first)).std((0, 1)).tolist()
    assert spreads == pytest.approx([0.01, 1, 1, 1], rel=0.1)


def test_an_entity_that_appears_beside_another_is_an_example_too():
    lists = np.float32([[[1, 0], [1, 1]], [[1, 0], [1, 0]]] * 2000)
    moments = EntityMoments(2, prior=False, sparse=False)
    moments.observe(lists, lists * np.float32([1, 0])[:, None])
    assert moments(torch.from_numpy(lists))[:, :, 1].std() == pytest.approx(1, abs=0.01)


def test_a_run_that_starts_from_another_gets_an_encoder_for_a_new_kind_of_sensor():
    block = {"trainer_type": "auto", "max_steps": 30}
    for run, shapes, flags in (
        ("first", [[3]], ()),
        ("second", [[3], [4, 2], [3, 40, 40]], ("--initialize-from", "first")),
    ):
        text = learn(
            block, "--run-id", run, *flags, plan={"behaviors": {"Odd?team=0": {"shapes": shapes, "branches": [2]}}}
        )
    assert "entity_encode_type: pooling" in text and "vis_encode_type: keypoints" in text


@pytest.mark.parametrize(
    ("signals", "stored"), [({}, (3, 10, 14)), pytest.param({"rnd": {}}, (3, 32, 44), marks=pytest.mark.slow)]
)
def test_auto_stores_a_camera_shrunk_unless_a_reward_reads_it_and_resumes(signals, stored):
    block = {"trainer_type": "auto", "reward_signals": {"extrinsic": {}} | signals}
    block["hyperparameters"] = {"buffer_init_steps": 20, "batch_size": 8}
    text = learn(block | {"max_steps": 100}, plan=CAMERA) + learn(block | {"max_steps": 150}, "--resume", plan=CAMERA)
    with np.load(RUN / "Odd/replay.npz") as replay:
        assert replay["obs_0"].shape[1:] == stored and len(replay["obs_0"]) > 100
    assert "cannot be read" not in text and "more slowly" not in text


@pytest.mark.slow
@pytest.mark.parametrize(
    ("game", "encoder", "sensors"),
    [("GridWorld", "keypoints", 2), ("FoodCollector", "polar", 1), ("Sorter", "pooling", 3)],
)
def test_each_is_chosen_and_captured_and_is_explained_and_distilled(game, encoder, sensors):
    text = learn({"trainer_type": "auto", "max_steps": 700}, "--env", f"practice:{game}")
    assert f"_encode_type: {encoder}" in text and "more slowly" not in text
    assert (RUN / f"{game}.onnx").stat().st_size < 2 * 2**20
    assert len(figures("explain", "ppo", "--episodes", 3)["sensors"]) == sensors
    assert "The student" in tool("distill", "ppo", "--run-id", "small", "--steps", 300, "--episodes", 3)
