"""Replays the real traffic of Unity's C# package through our server."""

import numpy as np
import pytest

from sparring_envs import (
    ActionTuple,
    EngineConfigurationChannel,
    EnvironmentParametersChannel,
    StatsSideChannel,
    UnityCommunicatorStoppedException,
    UnityEnvironment,
)
from sparring_envs.wire.schema import messages
from support import recordings

SCRAMBLED_BY_THE_PEER = ("3.0.0-exp.1", "3.0.0", "4.0.0")


def replay(name, port, channels=()):
    """Makes the recorded script's calls. Returns the rows, what we showed for each, and our replies."""
    rows, shown, stats = recordings.load(name), {}, StatsSideChannel()
    game = recordings.in_background(recordings.send_all, port, [row["request"] for row in rows])
    order = "chw" if name.startswith("4.0.0-dev") else "auto"
    with UnityEnvironment(base_port=port, side_channels=[*channels, stats], raw_image_order=order) as env:
        for index, row in enumerate(rows[1:-1], start=2):
            for behavior, sent in row["sent_actions"].items():
                env.set_actions(behavior, ActionTuple(sent["continuous"], sent["discrete"]))
            if "raised" in (rows[index]["decoded"] or {}):
                with pytest.raises(UnityCommunicatorStoppedException):
                    env.step()
                break
            env.reset() if row["call"] == "reset" else env.step()
            steps = {behavior: env.get_steps(behavior) for behavior in env.behavior_specs}
            shown[index] = steps, dict(env.behavior_specs), stats.get_and_reset_stats()
    return rows, shown, game.result()


def check_true_pixels(image):
    """Each frame of a stack is blank, or follows the formula for some p."""
    colour, row, column = np.indices((3, 4, 5))
    for frame in np.rint(image * 255).reshape(-1, 3, 4, 5):
        assert not frame.any() or np.array_equal(frame, (31 * row + 7 * column + 83 * colour + frame[0, 0, 0]) % 256)


def check_observation(ours, recorded, package, sensor_name):
    if not isinstance(recorded, dict):
        np.testing.assert_array_equal(ours, np.array(recorded, np.float32))
        return
    if len(ours) % 3 == 0:
        check_true_pixels(ours)
    channels_last = ours.transpose(1, 2, 0)
    if package < "3":
        ours = channels_last
    elif package in SCRAMBLED_BY_THE_PEER and "raw_rgb" in sensor_name:
        ours = channels_last.reshape(ours.shape)
    assert list(ours.shape) == recorded["shape"]
    assert ours.sum() == pytest.approx(recorded["sum"], abs=1e-3)
    for *place, value in recorded["probes"]:
        assert ours[tuple(place)] == pytest.approx(value, abs=2e-6)


def check_steps(ours, recorded, spec, package):
    for key in recorded.keys() - {"obs", "action_mask"}:
        np.testing.assert_array_equal(getattr(ours, key), np.array(recorded[key], getattr(ours, key).dtype))
    if recorded.get("action_mask"):
        assert [branch.tolist() for branch in ours.action_mask] == recorded["action_mask"]
    for sensor, our_rows, recorded_rows in zip(spec.observation_specs, ours.obs, recorded["obs"], strict=True):
        assert our_rows.dtype == np.float32 and our_rows.shape[1:] == sensor.shape
        for our_row, recorded_row in zip(our_rows, recorded_rows, strict=True):
            check_observation(our_row, recorded_row, package, sensor.name)


def as_unity_reads(reply, package):
    message = messages.UnityMessage.FromString(reply)
    fields = ["vector_actions_deprecated"] if package < "1.7" else ["continuous_actions", "discrete_actions"]
    step = message.unity_input.rl_input
    actions = {
        name: [[list(getattr(action, field)) for field in fields] for action in each.value]
        for name, each in step.agent_actions.items()
        if each.value
    }
    return message.header.status, message.unity_input.HasField("rl_input"), step.command, actions


def test_all_recordings_are_here():
    assert len(recordings.NAMES) == 18


@pytest.mark.parametrize("name", recordings.NAMES)
def test_values_and_replies_agree_with_the_recording(name, port):
    package = name.rpartition("-")[0]
    rows, shown, replies = replay(name, port)
    assert len(shown) >= len(rows) - 3
    for index, (steps, specs, stats) in shown.items():
        decoded = rows[index]["decoded"]
        assert steps.keys() == decoded["behaviors"].keys()
        for behavior, recorded in decoded["behaviors"].items():
            check_steps(steps[behavior][0], recorded["decision"], specs[behavior], package)
            check_steps(steps[behavior][1], recorded["terminal"], specs[behavior], package)
        for behavior, spec in decoded.get("new_specs", {}).items():
            assert specs[behavior].action_spec == (spec["continuous_size"], tuple(spec["discrete_branches"]))
        assert {key: [[value, how.name] for value, how in each] for key, each in stats.items()} == decoded.get(
            "stats", {}
        )
    assert [as_unity_reads(reply, package) for reply in replies] == [
        as_unity_reads(row["reply"], package) for row in rows
    ]
    hello = messages.UnityMessage.FromString(replies[0]).unity_input.rl_initialization_input
    assert hello.capabilities.baseRLCapabilities and not hello.capabilities.trainingAnalytics


def test_side_channels_send_the_bytes_that_the_game_understood(port):
    engine, parameters = EngineConfigurationChannel(), EnvironmentParametersChannel()
    engine.set_configuration_parameters(84, 64, 5, 20, -1, 60)
    parameters.set_float_parameter("difficulty", 0.25)
    parameters.set_uniform_sampler_parameters("uniform", 2, 3, 11)
    parameters.set_gaussian_sampler_parameters("gaussian", 10, 0.5, 12)
    parameters.set_multirangeuniform_sampler_parameters("multirange", [(1, 2), (7, 9)], 13)
    rows, _, replies = replay("2.0.1-teams", port, [engine, parameters])
    assert messages.UnityMessage.FromString(replies[1]) == messages.UnityMessage.FromString(rows[1]["reply"])
