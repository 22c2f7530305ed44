"""Games that misbehave, as real processes."""

import json
import re
import socket
import sys
import threading
from pathlib import Path

import numpy as np
import onnx
import pytest

from sparring import SparringError
from sparring_envs.practice.player import PracticePlayer
from support import recordings, runs
from support.marks import slow
from support.odd_player import NoiseScene
from support.runs import RUN, checkpoint, learn, learning, scalars, tiny, wait_for_output, wait_until
from support.wine import UNDER_WINE, wine_lacks

one_or_several = pytest.mark.parametrize("games", [3, *slow(1)])
# Long enough that games start on a busy machine.
TIMEOUT = ("--timeout-wait", 25 if UNDER_WINE else 6)


@one_or_several
@pytest.mark.parametrize(
    ("fault", "said"),
    [("crash", "exited with code 139.*libphysics"), ("quit", "quit"), *slow(("hang", "has not answered"))],
)
def test_a_failed_game_is_restarted_and_training_goes_on(fault, said, games):
    config = tiny(max_steps=10**9, summary_freq=1000, hyperparameters={"buffer_size": 10_000})
    with learning(config, "--num-envs", games, *TIMEOUT, plan={"fault": fault, "at": 20, "once": True}):
        wait_for_output("Restarting")
        assert re.search(said, Path("output").read_text(), re.DOTALL)
        wait_for_output("Connected to Unity", games + 1)
        wait_for_output("Step: ", Path("output").read_text().count("Step: ") + 1)
        if fault == "hang" and games > 1:
            assert "Step: 1000." in Path("output").read_text().partition("Restarting")[0]
    assert len(runs.players()) == games + 1
    wait_until(runs.players_are_gone)


@one_or_several
@pytest.mark.parametrize(
    ("flags", "limit"), [((), "--restarts-rate-limit-n"), (("--max-lifetime-restarts", 0), "--max-lifetime-restarts")]
)
def test_a_game_that_keeps_crashing_ends_the_run_saved(flags, limit, games):
    text = learn(tiny(max_steps=10**9), "--num-envs", games, *flags, plan={"fault": "crash", "at": 20}, code=1)
    assert f"not restarted because {limit}" in text and checkpoint().step > 50 and runs.players_are_gone()


@one_or_several
@pytest.mark.parametrize(
    ("fault", "said"),
    [
        ("garbage", "no ML-Agents message"),
        ("side_channel", "side-channel data is broken"),
        ("png", "'Odd.team=0', agent .*, sensor 0.*PNG"),
    ],
)
def test_a_malformed_message_ends_the_run_saved(fault, said, games):
    plan = {"fault": fault, "at": 10, "behaviors": {"Odd?team=0": {"shapes": [[[3, 20, 20], "png"]], "continuous": 1}}}
    assert re.search(said, learn(tiny(max_steps=10**9), "--num-envs", games, plan=plan, code=1))
    assert checkpoint().step > 10 and runs.players_are_gone()


@one_or_several
@pytest.mark.parametrize(
    ("fault", "at", "said"),
    [
        ("crash", "launch", "exited with code 139 before it connected.\n  . Segmentation fault"),
        ("hang", "handshake", "no agent asked for a decision.*Decision Requester.*Behavior Type"),
        *slow(("hang", "launch", "started but did not connect")),
    ],
)
def test_each_failure_to_start_has_its_own_message(fault, at, said, games):
    assert re.search(said, learn(tiny(), "--num-envs", games, *TIMEOUT, plan={"fault": fault, "at": at}, code=1))
    # None is restarted. A crash can end the run before the others have started.
    assert len(runs.players()) in (range(1, games + 1) if fault == "crash" else [games]) and runs.players_are_gone()


def test_failures_before_any_game_runs(port):
    assert re.search(r"no build at 'Game'\. Tried: .*Game", learn(tiny(), "--env", "Game", code=1))
    if sys.platform != "win32":
        Path("Game").touch()
        assert "chmod +x" in learn(tiny(), "--env", "Game", code=1)
    with socket.create_server(("127.0.0.1", port)):
        assert f"Port {port}, which the Editor dials, is taken" in learn(tiny(), "--editor-port", port, code=1)
    assert "Press Play" in learn(tiny(), "--editor-port", port, "--timeout-wait", 1, code=1)
    # None of these attempts makes the next one need --force.
    text = learn({"behaviors": {"odd": tiny(), "Other": tiny()}}, plan={}, code=1)
    assert "behavior 'Odd', but the configuration has only ['odd', 'Other']. Did you mean 'odd'?" in text


@one_or_several
def test_builds_move_to_free_ports(port, games):
    with socket.create_server(("127.0.0.1", port)):
        assert f"Port {port} is taken or reserved, so game 0 uses" in learn(
            tiny(), "--base-port", port, "--num-envs", games, plan={}
        )


@one_or_several
def test_no_game_outlives_a_killed_trainer_or_a_finished_one(games):
    with learning(tiny(max_steps=10**9), "--num-envs", games, plan={"fault": "hang", "at": 5}):
        wait_for_output("Connected to Unity", games)
    wait_until(runs.players_are_gone)
    learn(tiny(), "--num-envs", games, "--resume", *TIMEOUT, plan={"fault": "linger"})
    assert runs.players_are_gone()


def play_in_editor(port, exchanges, pause=None, package="4.0.0"):
    wait_for_output("Listening on port")
    player = PracticePlayer(port, package)
    world = player.connect()
    for exchange, _ in zip(
        range(exchanges), player.play(NoiseScene({"Odd?team=0": {"continuous": 2}}, world.random), world), strict=False
    ):
        if pause and exchange == 10:
            pause()
    return player


def test_in_the_editor_stop_saves_and_waits_and_a_pause_is_no_timeout(port):
    with learning(tiny(max_steps=1000), "--editor-port", port, "--timeout-wait", 2) as process:
        play_in_editor(port, 50, pause=lambda: wait_for_output("paused or has crashed. The run is saved")).quit()
        wait_for_output("The Editor stopped, and the run is saved")
        assert 150 < checkpoint().step < 200 and (RUN / "Odd.onnx").exists()
        runs.time.sleep(2.5)
        play_in_editor(port, 50)  # This one crashes, without a goodbye.
        play_in_editor(port, 1000, package="2.0.1")
        assert process.wait(60) == 0
    assert list(scalars()["Policy/Entropy"]) == list(range(100, 1001, 100))
    assert "version_number" in [each.name for each in onnx.load(RUN / "Odd.onnx").graph.initializer]


@one_or_several
@pytest.mark.parametrize(
    ("fault", "value", "place"),
    [("nan", np.nan, r"sensor 1 \('sensor1'\)"), *slow(("nan_reward", np.inf, "its reward"))],
)
def test_a_nan_drops_one_episode_and_is_counted_once(fault, value, place, games):
    behaviors = {"Odd?team=0": {"shapes": [[2], [3]], "continuous": 2}}
    # Agent 0's second episode runs from exchange 7 to 14.
    plan = {"fault": fault, "value": value, "victims": [0], "at": 9, "until": 12, "behaviors": behaviors}
    text = learn(tiny(max_steps=4000 if games > 1 else 200), "--num-envs", games, plan=plan)
    others = re.findall(rf"Behavior 'Odd': agent 0 sent NaN or infinity in {place}.* dropped(?:, and (\d+))?", text)
    named = sum(1 + int(each or 0) for each in others)
    assert named == sum(scalars()["Environment/Dropped Episodes"].values()) <= games
    assert all(np.isfinite(list(curve.values())).all() for curve in scalars().values())
    if games == 1:
        sent = [json.loads(line) for line in Path("actions.jsonl").read_text().splitlines()]
        assert [time for time, actions in sent if actions[0] == [0, 0]] == [9, 10, 11, 12, 13]


@one_or_several
def test_mostly_dropped_episodes_stop_the_run_saved(games):
    text = learn(
        tiny(max_steps=10**9), "--num-envs", games, plan={"fault": "nan", "victims": [0, 1, 2], "at": 30}, code=1
    )
    assert "more than half of its last 100 episodes were dropped" in text and checkpoint().step > 100


@pytest.mark.parametrize("threaded", [False, True])
def test_a_loss_that_stays_infinite_stops_at_the_last_good_weights(threaded):
    plan = {"fault": "nan_reward", "value": 1e30, "victims": [0, 1, 2, 3], "at": 60}
    text = learn(tiny(max_steps=10**9, threaded=threaded), plan=plan, code=1)
    assert "gradient steps were skipped" in text and "stops at its last good weights" in text
    assert all(tensor.isfinite().all() for tensor in checkpoint().learned.values())


def test_two_updates_that_fail_in_the_background_do_not_cost_the_save(monkeypatch):
    both_are_updating = threading.Barrier(2, timeout=60)

    def fail(learner, tables, step):
        both_are_updating.wait()
        raise SparringError("It broke.")

    monkeypatch.setattr("sparring.learning.learner.Learner.update", fail)
    plan = {"behaviors": {f"{name}?team=0": {"continuous": 1} for name in "AB"}}
    assert "It broke." in learn(tiny(threaded=True), plan=plan, code=1)
    assert min(checkpoint(name).step for name in "AB") > 64


@wine_lacks("sends that finish whole however large they are, which gRPC counts on")
@pytest.mark.slow
@pytest.mark.parametrize("games", [1, 2])
def test_a_step_of_256_megabytes(games):
    plan = {"behaviors": {"Odd?team=0": {"shapes": [[2**20]], "continuous": 1, "agents": 64}}, "fault": "quit", "at": 1}
    config = tiny(time_horizon=1, max_steps=10, network_settings={"hidden_units": 1})
    learn(config, "--num-envs", games, "--max-lifetime-restarts", 0, plan=plan)
    assert checkpoint().step >= 64


@one_or_several
def test_a_step_above_the_limit_gives_its_size(games, monkeypatch):
    monkeypatch.setattr("sparring_envs.connection.MAX_STEP_BYTES", 100_000)
    plan = {"behaviors": {"Odd?team=0": {"shapes": [[10_000]], "continuous": 1}}}
    text = learn(tiny(), "--num-envs", games, plan=plan, code=1)
    assert re.search(r"a step of 160,\d{3} bytes, over the limit of 100,000", text) and runs.players_are_gone()


@one_or_several
def test_names_from_the_game_stay_text(games):
    plan = {"behaviors": {"../../\x1b[2J\nx?team=0": {"continuous": 1}}, "fault": "statistic", "at": 1}
    text = learn(tiny(), "--num-envs", games, plan=plan)
    assert "\x1b" not in text and "[INFO] ../../\\x1b[2J\\nx. Step: 100." in text
    (model,) = Path().rglob("*x.onnx")
    assert model.parent == RUN and "../../\\x1b[2Jescape" in scalars(model.stem)


@pytest.mark.parametrize(
    ("network", "plan", "said"),
    [
        (
            {},
            {"shapes": [[3, 8, 30]]},
            r"sensor 0 \('sensor0'\) is 8x30, but vis_encode_type simple needs at least 20x20. Use "
            r"vis_encode_type: match3",
        ),
        ({"encoders": {"0": "nowhere:Net"}}, {}, "cannot import 'nowhere:Net': ModuleNotFoundError"),
        ({"encoders": {"sensr0": "nowhere:Net"}}, {}, "Did you mean 'sensor0'"),
        ({"memory": {"sequence_length": 4}}, {}, r"memory or `traces`, but Barracuda \(Unity package 1.x\)"),
    ],
)
def test_networks_that_cannot_work_are_refused_before_training(network, plan, said):
    plan = {"behaviors": {"Odd?team=0": {"continuous": 1, **plan}}, "package": "1.9.0"}
    assert re.search(said, learn(tiny(network_settings=network), plan=plan, code=1)) and not (RUN / "Odd").exists()


def test_black_cameras_and_a_replay_beyond_the_memory_draw_warnings(monkeypatch):
    monkeypatch.setattr("sparring.learning.algorithms.replay.memory_bytes", lambda: 10**9)
    plan = {"behaviors": {"Odd?team=0": {"shapes": [[[3, 20, 20], "png"], [[3, 20, 20], "black"]], "continuous": 1}}}
    text = learn(
        tiny("sac", hyperparameters={"buffer_size": 10**6, "buffer_init_steps": 290}), "--no-graphics", plan=plan
    )
    assert re.findall(r"sensor . \('(\w+)'\) sends only blank frames", text) == ["black1"]
    assert "buffer_size 1000000 will grow to 2.4 GB, and this machine has 1.0 GB" in text.partition("Step: 200")[0]


def test_an_old_trainer_version_is_announced_to_package_1_0(port):
    from sparring_envs.wire.schema import messages

    game = recordings.in_background(
        recordings.send_all, port, [row["request"] for row in recordings.load("1.0.8-reach")]
    )
    learn(tiny(max_steps=20), "--editor-port", port)
    assert (
        messages.UnityMessage.FromString(game.result()[0]).unity_input.rl_initialization_input.package_version
        == "0.20.0"
    )
