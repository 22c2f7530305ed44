"""The `keypoints` encoder of cameras."""

import numpy as np
import pytest
import torch

from sparring.networks.images import Keypoints
from support.runs import RUN, figures, learn, tiny, tool

CAMERA = {"behaviors": {"Odd?team=0": {"shapes": [[[3, 32, 44], "png"], [[2], "goal"]], "branches": [2]}}}


@pytest.mark.parametrize("training", [True, False])
def test_a_keypoint_is_where_its_colour_is(training):
    encoder, image = Keypoints((2, 5, 9)).train(training), torch.zeros(1, 2, 5, 9)
    encoder.colours.weight.detach()[:2] = 30 * torch.eye(2)[:, :, None, None]
    image[0, 0, 0, 6] = image[0, 1, 3, 0] = 1
    assert encoder(image)[0, :4].tolist() == pytest.approx([-2, 1, 1, -2], abs=1e-4)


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
def test_it_is_explained_and_distilled():
    learn(tiny("dac", network_settings={"vis_encode_type": "keypoints"}), "--env", "practice:GridWorld")
    assert len(figures("explain", "ppo", "--episodes", 3)["sensors"]) == 2
    assert "The student" in tool("distill", "ppo", "--run-id", "small", "--steps", 300, "--episodes", 3)
