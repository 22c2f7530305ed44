"""`learn` from end to end, against real player processes."""

import json
import re
import signal
import subprocess
import sys
import urllib.parse
import urllib.request
from pathlib import Path

import numpy as np
import onnx
import pytest
import torch
import yaml

from sparring.base.errors import SparringError
from sparring.networks import devices
from support import recordings, runs
from support.marks import slow
from support.runs import RUN, checkpoint, learn, learning, scalars, snapshot, tiny, wait_for_output, wait_until
from support.samples import ROOT

posix_only = pytest.mark.skipif(sys.platform == "win32", reason="it needs POSIX signals or terminals")
ENDLESS = tiny(max_steps=10**9)


def weights(part="actor", **where):
    return {key: value for key, value in checkpoint(**where).learned.items() if key.startswith(part)}


def test_balance_is_learned():
    config = yaml.safe_load((ROOT / "config" / "Balance.yaml").read_text())
    config["behaviors"]["Balance"]["max_steps"] = 40_000
    learn(config, "--env", "practice:Balance", "--env-args", "--agents", "32")
    assert scalars("Balance")["Environment/Cumulative Reward"][40_000] > 9.5


def test_the_results_folder_console_and_tags_are_those_of_ml_agents():
    config = {
        "default_settings": tiny(checkpoint_interval=100, keep_checkpoints=2),
        "environment_parameters": {"wind": 2},
    }
    text = learn(config, plan={"statistics": ["Game/Frame"]})
    assert "[INFO] Computing on cpu." in text
    line = (
        r"^\[INFO\] Odd\. Step: (\d+)\. Time Elapsed: \d+\.\d{3} s\. Mean Reward: (-?\d+\.\d{3})\. Std of Reward: "
        r"\d+\.\d{3}\. Training\.$"
    )
    shown, curves = {int(step): float(mean) for step, mean in re.findall(line, text, re.MULTILINE)}, scalars()
    assert list(shown) == [100, 200, 300] and curves["Environment/Cumulative Reward"] == pytest.approx(shown, abs=6e-4)
    policy = ["Entropy", "Extrinsic Reward", "Extrinsic Value Estimate", "Learning Rate", "Epsilon", "Beta", "Lag"]
    policy += ["Gradient Norm", "Explained Variance", "Clipped Share", "Approximate KL"]
    assert {tag for tag in curves if not tag.startswith("Endings/")} == {
        *(f"Environment/{name}" for name in ("Cumulative Reward", "Episode Length", "Lesson Number/wind")),
        *(f"Policy/{name}" for name in policy),
        *(f"Time/{name}" for name in ("Waiting", "Decoding", "Acting", "Recording", "Learning", "Saving")),
        *("Losses/Policy Loss", "Losses/Value Loss", "Game/Frame"),
    }
    histogram = runs.events().Histograms("Environment/Cumulative Reward_hist")[-1].histogram_value
    assert histogram.sum / sum(histogram.bucket) == pytest.approx(shown[300], abs=6e-4)
    status = json.loads((RUN / "run_logs/training_status.json").read_text())
    kept = status["Odd"]["checkpoints"]
    assert len(kept) == 2 and kept[-1]["steps"] == checkpoint().step > 300 and status["wind"] == {"lesson_num": 0}
    numbered = {Path(path) for each in kept for path in (each["file_path"], *each["auxillary_file_paths"])}
    assert set(RUN.glob("Odd/Odd-[0-9]*")) == numbered
    assert (RUN / "Odd.onnx").read_bytes() == Path(kept[-1]["file_path"]).read_bytes()
    gauge = json.loads((RUN / "run_logs/timers.json").read_text())["gauges"]["Odd.Environment.CumulativeReward.mean"]
    assert (gauge["value"], gauge["count"]) == pytest.approx((shown[300], 3), abs=6e-4)
    assert yaml.safe_load((RUN / "configuration.yaml").read_text())["behaviors"]["Odd"]["time_horizon"] == 8


def test_several_games_behaviors_and_teams_one_of_them_late():
    late = {"shapes": [[2], [4]], "branches": [3], "appears_at": 10}
    behaviors = {"Odd?team=0": {"continuous": 2}, "Odd?team=1": {"continuous": 2}, "Late?team=0": late}
    learn(
        {"behaviors": {"Odd": tiny(max_steps=900), "Late": tiny("sac")}}, "--num-envs", 3, plan={"behaviors": behaviors}
    )
    assert checkpoint("Late").step > 300 and len(runs.players()) == 3 and runs.players_are_gone()
    # Two teams without self-play share one policy, and the model is the trained one.
    bias = checkpoint().learned["actor.head.mean.bias"].numpy()
    stored = map(onnx.numpy_helper.to_array, onnx.load(RUN / "Odd.onnx").graph.initializer)
    assert bias.any() and any(np.array_equal(bias, each) for each in stored)


def test_force_sets_the_old_run_aside():
    learn(tiny(), plan={})
    before = snapshot()
    assert "--resume" in learn(tiny(), plan={}, code=1) and snapshot() == before
    assert "old run is back" in learn({"behaviors": {"Other": tiny()}}, "--force", plan={}, code=1)
    assert "has the behaviors ['Odd'], but" in learn({"behaviors": {"Other": tiny()}}, "--resume", plan={}, code=1)
    assert snapshot() == before
    learn(tiny(max_steps=100), "--force", plan={})
    assert sorted(snapshot(Path("results/ppo.old-1")).values()) == sorted(before.values())
    assert list(scalars()["Policy/Entropy"]) == [100]


def test_resume_takes_the_runs_own_settings_and_refuses_what_does_not_fit():
    learn(tiny(), "--force", plan={})
    step = checkpoint().step
    assert f"Resuming 'Odd' from step {step}." in learn(None, "--resume")
    assert checkpoint().settings["time_horizon"] == 8 and not Path("results/ppo.old-1").exists()
    before = (RUN / "Odd/checkpoint.pt").read_bytes(), (RUN / "configuration.yaml").read_bytes()
    refused = [
        (tiny(network_settings={"hidden_units": 8}), {}, "hidden_units was 16 and is now 8"),
        (tiny(network_settings={"activation": "relu"}), {}, "activation was swish and is now relu"),
        (
            tiny(reward_signals={"extrinsic": {}, "rnd": {}}),
            {},
            r"critic, optimizer, rnd.* would not fit.*--initialize-from",
        ),
        (
            tiny(),
            {"behaviors": {"Odd?team=0": {"shapes": [[5]], "continuous": 2}}},
            r"\[\(3,\)\].*game has .*\[\(5,\)\]",
        ),
    ]
    for config, plan, message in refused:
        assert re.search(message, learn(config, "--resume", plan=plan, code=1))
        assert ((RUN / "Odd/checkpoint.pt").read_bytes(), (RUN / "configuration.yaml").read_bytes()) == before
    assert "Did you mean 'ppo'?" in learn(tiny(), "--resume", "--run-id", "pppo", plan={}, code=1)


def test_initialize_from_loads_what_it_has_and_names_the_rest():
    learn(tiny(), plan={})
    frozen = tiny(hyperparameters={"learning_rate": 0}, max_steps=20, reward_signals={"extrinsic": {}, "rnd": {}})
    plan = {"behaviors": {"Odd?team=0": {"continuous": 2}, "New?team=0": {"continuous": 1}}}
    text = learn(frozen, "--initialize-from", "ppo", "--run-id", "next", plan=plan)
    assert "has no behavior 'New', which starts fresh" in text and "start fresh: critic, optimizer, rnd" in text
    torch.testing.assert_close(weights(run=Path("results/next")), weights(), rtol=0, atol=0)
    assert checkpoint(run=Path("results/next")).step < 50
    learn(frozen | {"init_path": "results\\ppo\\Odd\\checkpoint.pt"}, "--run-id", "third", plan={})
    torch.testing.assert_close(weights(run=Path("results/third")), weights(), rtol=0, atol=0)


def test_inference_needs_weights_and_changes_no_file():
    assert "--inference needs the run" in learn(tiny(), "--inference", plan={}, code=1) and not RUN.exists()
    learn(tiny(checkpoint_interval=50), plan={})
    before = snapshot()
    text = learn(
        tiny(checkpoint_interval=50),
        "--inference",
        "--resume",
        "--max-lifetime-restarts",
        0,
        plan={"fault": "quit", "at": 150},
    )
    assert "Step: 500" in text and "Not Training." in text and snapshot() == before


@pytest.mark.parametrize("trainer", ["ppo", "dac", *slow("sac", "poca")])
def test_the_same_seed_gives_the_same_weights(trainer):
    plan = {"behaviors": {f"Odd?team={team}": {"continuous": 1, "branches": [3], "grouped": True} for team in (0, 1)}}
    config = tiny(
        trainer,
        self_play={"save_steps": 50, "swap_steps": 20, "team_change": 120},
        reward_signals={"extrinsic": {}, "rnd": {}},
    )
    for name, seed in (("a", 1), ("b", 1), ("c", 2)):
        learn(config, "--run-id", name, "--seed", seed, plan=plan)
    first, second, other = (weights("", run=Path("results", name)) for name in "abc")
    torch.testing.assert_close(first, second, rtol=0, atol=0)
    assert not torch.equal(first["actor.head.mean.weight"], other["actor.head.mean.weight"])


@posix_only
@pytest.mark.parametrize(("name", "times", "games"), [("SIGINT", 3, 1), *slow(("SIGTERM", 1, 2), ("SIGINT", 1, 1))])
def test_a_signal_saves_exports_and_leaves_no_game(name, times, games):
    with learning(ENDLESS | {"threaded": games > 1}, "--num-envs", games, plan={}, cold=True) as process:
        wait_for_output("Step: 300")
        assert "Another trainer is writing" in learn(None, "--resume", code=1)
        for _ in range(times):
            process.send_signal(getattr(signal, name))
        assert process.wait(60) == 0
    assert checkpoint().step >= 300 and (RUN / "Odd.onnx").exists() and runs.players_are_gone()


@pytest.mark.slow
def test_a_killed_and_resumed_run_is_one_curve_in_a_real_tensorboard(port):
    with learning(ENDLESS | {"checkpoint_interval": 10_000, "summary_freq": 500}, plan={"fault": "linger"}):
        wait_for_output("Step: 11500")
    wait_until(runs.players_are_gone)
    assert checkpoint().step < 10_500 < max(scalars()["Policy/Entropy"])
    learn(tiny(max_steps=12_000, summary_freq=500), "--resume", plan={})

    def steps():
        run = urllib.parse.quote(str(Path("ppo/Odd")))
        try:
            url = f"http://127.0.0.1:{port}/data/plugin/scalars/scalars?run={run}&tag=Environment/Cumulative+Reward"
            return [
                step for _, step, _ in json.load(urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url))
            ]
        except OSError:
            return []

    # TensorBoard has two loaders, and which one runs depends on the system.
    for offset, fast in enumerate(("auto", "false")):
        port += offset
        flags = [
            "--logdir",
            "results",
            "--host",
            "127.0.0.1",
            "--port",
            str(port),
            "--load_fast",
            fast,
        ]
        with subprocess.Popen([sys.executable, "-m", "tensorboard.main", *flags], stdin=subprocess.PIPE) as server:
            try:
                wait_until(lambda: steps()[-1:] == [12_000])
                assert steps() == list(range(500, 12_001, 500))
            finally:
                server.terminate()


def drive_with_recording(name, config, port):
    """The game cannot hear our commands, so the rows around its own reset are just more steps."""
    requests = [row["request"] for row in recordings.load(name)]
    game = recordings.in_background(recordings.send_all, port, [*requests, b"\x0a\x03\x08\x90\x03"])
    learn(config, "--editor-port", port, "--max-lifetime-restarts", 0)
    assert len(game.result()) > len(requests)


@pytest.mark.parametrize("name", [name for name in recordings.NAMES if name.endswith(("hybrid", "visual"))])
def test_recordings_of_every_sensor_drive_an_update_and_an_export(name, port):
    numbers, behavior = {"batch_size": 8, "buffer_size": 16}, name.rpartition("-")[2].capitalize()
    drive_with_recording(
        name, tiny(hyperparameters=numbers, network_settings={"vis_encode_type": "fully_connected"}), port
    )
    assert checkpoint(behavior).progress["learner"]["version"] >= 1
    graph = onnx.load(RUN / f"{behavior}.onnx").graph
    assert ("vector_observation" in [each.name for each in graph.input]) == (name < "2")
    assert ("version_number" in [each.name for each in graph.initializer]) == (name < "3")


@pytest.mark.parametrize("name", ["2.0.1-teams", "3.0.0-exp.1-teams"])
def test_the_teams_recordings_drive_poca_with_their_groups(name, port, monkeypatch):
    from sparring.training.trainer import Trainer

    batches, receive = [], Trainer.receive
    monkeypatch.setattr(
        Trainer,
        "receive",
        lambda self, rollout, *elo: batches.append((self.name, rollout.batch)) or receive(self, rollout, *elo),
    )
    drive_with_recording(name, tiny("poca", time_horizon=1, max_steps=10**6), port)
    assert checkpoint("Player").progress["learner"]["version"] >= 1
    earned, playing, pairs = [], set(), set()
    for row in recordings.load(name)[2:]:
        for team in ("Player?team=0", "Player?team=1"):
            for kind in ("terminal", "decision"):
                steps = row["decoded"]["behaviors"][team][kind]
                earned += [
                    reward
                    for agent, reward in zip(steps["agent_id"], steps["group_reward"], strict=True)
                    if agent in playing
                ]
                playing = playing | set(steps["agent_id"]) if kind == "decision" else playing - set(steps["agent_id"])
    tables = [batch.table for behavior, batch in batches if batch and behavior == "Player"]
    assert any(earned) and sorted(earned) == pytest.approx(
        sorted(np.concatenate([each["group_reward"][each["remaining"] > 0] for each in tables]))
    )
    for table in tables:
        # A player's first observation is its place in the scene.
        rows, columns = table["mates"].nonzero()
        pairs |= set(
            zip(
                table["obs_0"][rows, 0].tolist(),
                table["obs_0"][rows + table["mates"][rows, columns], 0].tolist(),
                strict=True,
            )
        )
    assert pairs == {(0, 1), (1, 0), (2, 3), (3, 2)}


def test_the_games_statistics_keep_their_aggregation(port):
    drive_with_recording("2.0.1-teams", tiny("poca", max_steps=10**6, summary_freq=10**5), port)
    sent = [row["decoded"].get("stats", {}) for row in recordings.load("2.0.1-teams")[2:]]
    window = checkpoint("Player").progress["stats"]["window"]
    for key, code in {"Match/Length": 0, "Match/Round": 1, "Match/Goals": 2, "Match/Spread": 3}.items():
        values = [value for stats in sent for value, _ in stats.get(key, [])]
        assert window[key] == [code, len(values), sum(values), values[-1], values if code == 3 else []]


def test_devices_that_are_not_there(monkeypatch, caplog):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.setattr(devices.shutil, "which", lambda name: name)
    assert devices.choose_device(None).type == "cpu" and "NVIDIA driver, but torch" in caplog.text
    with pytest.raises(SparringError, match="finds no CUDA"):
        devices.choose_device("cuda:0")
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
    with pytest.raises(SparringError, match="the last GPU is cuda:1"):
        devices.choose_device("cuda:2")
