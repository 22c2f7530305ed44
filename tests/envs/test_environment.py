import subprocess
import sys
import uuid
from pathlib import Path

import numpy as np
import pytest

from sparring_envs import (
    ActionSpec,
    ActionTuple,
    FloatPropertiesChannel,
    IncomingMessage,
    OutgoingMessage,
    RawBytesChannel,
    UnityActionException,
    UnityEnvironment,
    UnityEnvironmentException,
    UnityTimeOutException,
    UnityWorkerInUseException,
)
from sparring_envs.launch import Launch, find_build
from sparring_envs.side_channels import SideChannelManager
from support import runs


def practice(game, port, *arguments):
    env = UnityEnvironment(f"practice:{game}", base_port=port, additional_args=arguments)
    env.reset()
    return env


@pytest.mark.parametrize("package", ["1.0.0", "1.6.0", "1.7.2", "2.0.1", "3.0.0", "4.0.0"])
def test_every_package_receives_the_real_actions(package, port):
    with practice("Balance", port, "--package", package, "--agents", "2") as env:
        before = env.get_steps("Balance?team=0")[0].obs[0][:, :2]
        env.set_actions("Balance?team=0", np.array([[1, -1], [0.5, 0]]))
        env.step()
        tilt = env.get_steps("Balance?team=0")[0].obs[0][:, :2] - before
    np.testing.assert_allclose(tilt, 0.17 * np.array([[1, -1], [0.5, 0]]), atol=1e-6)


def test_an_unsupported_package_is_refused_with_both_versions(port):
    with pytest.raises(UnityEnvironmentException, match=r"0\.15\.0.*1\.5\.0"):
        practice("Balance", port, "--package", "0.15.1")


def test_wrong_actions_are_refused_and_change_nothing(port, caplog):
    with practice("Rover", port, "--agents", "2") as env:
        name, gears = "Rover?team=0", [[0], [0]]
        wrong = [
            ("Rover", ActionTuple(np.zeros((2, 2)), gears), r"Rover\?team=0.*'Rover'"),
            (name, ActionTuple(np.zeros((3, 2)), gears), r"\(2, 2\).*\(3, 2\)"),
            (name, ActionTuple(np.zeros((2, 2))), r"discrete.*\(2, 1\).*\(2, 0\)"),
            (name, ActionTuple([[0, 0], [np.nan, 0]], gears), "NaN in row 1"),
            (name, np.zeros((2, 2)), "both kinds"),
        ]
        for behavior, action, message in wrong:
            with pytest.raises(UnityActionException, match=message):
                env.set_actions(behavior, action)
        before = env.get_steps(name)[0].obs[0][:, :2]
        for _ in range(2):
            env.set_action_for_agent(name, 1, ActionTuple([[0.4, 0]], [[-1]]))
        env.step()
        np.testing.assert_allclose(before - env.get_steps(name)[0].obs[0][:, :2], [[0, 0], [0.04, 0]], atol=1e-6)
    assert caplog.text.count("outside its branches") == 1


def test_a_nan_names_the_behavior_agent_and_sensor(port):
    runs.arguments(None, [], {"fault": "nan", "victims": [2]})
    env = UnityEnvironment(runs.odd_build(), base_port=port, additional_args=["plan.json"])
    with env, pytest.raises(RuntimeError, match=r"'Odd\?team=0': agent 2 .* sensor 0 \('sensor0'\)"):
        env.reset()
    assert runs.players_are_gone()


def test_a_taken_port_and_a_silent_editor(port):
    with practice("Balance", port), pytest.raises(UnityWorkerInUseException):
        UnityEnvironment(base_port=port)
    with pytest.raises(UnityTimeOutException, match="Press Play"):
        UnityEnvironment(base_port=port, timeout_wait=0.2)


def test_a_script_that_never_closes_still_exits_and_needs_no_torch(port):
    script = (
        f"import sys, sparring_envs; env = sparring_envs.UnityEnvironment('practice:Fetch', base_port={port}); "
        "env.reset()"
    )
    subprocess.run([sys.executable, "-c", f"{script}; assert 'torch' not in sys.modules"], check=True, timeout=60)


@pytest.mark.parametrize("missing", [None, [], np.zeros((0, 5)), np.zeros((3, 0)), np.zeros((0, 1, 2))])
def test_an_empty_part_counts_as_missing(missing):
    action = ActionTuple(missing, [[1.0, 2.0]] * 3)
    assert (action.continuous.shape, action.continuous.dtype) == ((3, 0), np.float32)
    assert (action.discrete.tolist(), action.discrete.dtype) == ([[1, 2]] * 3, np.int32)


def test_random_and_empty_actions():
    np.random.seed(0)
    spec = ActionSpec.create_hybrid(2, (2, 5))
    drawn = spec.random_action(500)
    assert (drawn.discrete.min(axis=0).tolist(), drawn.discrete.max(axis=0).tolist()) == ([0, 0], [1, 4])
    assert -1 <= drawn.continuous.min() < -0.9 and 0.9 < drawn.continuous.max() <= 1
    assert ActionSpec.create_continuous(3).empty_action(2).continuous.tolist() == [[0] * 3] * 2


def test_messages_and_two_way_channels():
    message = OutgoingMessage()
    message.write_string("ab")
    message.write_bool(True)
    message.write_float32_list([1.0])
    assert message.buffer.hex() == "020000006162" + "01" + "010000000000803f"
    read = IncomingMessage(message.buffer)
    assert (read.read_string(), read.read_bool(), read.read_float32_list(), read.read_int32(7)) == (
        "ab",
        True,
        [1.0],
        7,
    )
    here, there = ([FloatPropertiesChannel(), RawBytesChannel(uuid.UUID(int=5))] for _ in range(2))
    here[0].set_property("wind", 0.5)
    here[1].send_raw_data(b"\0\1")
    SideChannelManager(there).process_side_channel_message(SideChannelManager(here).generate_side_channel_messages())
    assert (there[0].get_property("wind"), there[1].get_and_clear_received_messages()) == (0.5, [b"\0\1"])


def test_a_reply_too_large_for_unity_gives_its_size(port):
    channel = RawBytesChannel(uuid.UUID(int=5))
    channel.send_raw_data(bytes(5_000_000))
    env = UnityEnvironment("practice:Balance", base_port=port, side_channels=[channel])
    with env, pytest.raises(UnityActionException, match=r"5,000,0\d\d bytes.*4,194,304"):
        env.reset()


@pytest.mark.parametrize(
    ("platform", "file", "given"),
    [
        ("linux", "My.Game.x86_64", "My.Game"),
        ("win32", "build/Game.exe", "build"),
        ("win32", "Game.exe", "Game.x86_64"),
        ("darwin", "Game.app/Contents/MacOS/Product Name", "Game.app"),
    ],
)
def test_builds_are_found_on_each_system(platform, file, given):
    Path(file).parent.mkdir(parents=True, exist_ok=True)
    Path(file).touch(0o755)
    Path(file).with_name("UnityCrashHandler64.exe").touch()
    assert find_build(given, platform) == [str(Path(file).resolve())]


def test_a_build_gets_unitys_arguments():
    log = Path("Player-0.log").resolve()
    expected = ["-nographics", "-batchmode", "--mlagents-port", "5", "-logFile", str(log), "a b"]
    assert Launch(["game"], True, log, ["a b"]).arguments(5) == expected
    assert Launch(["game"], False, log, ["-logfile", "-"]).arguments(5) == ["--mlagents-port", "5", "-logfile", "-"]
