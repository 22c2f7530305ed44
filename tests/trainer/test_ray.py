"""Each cluster is real, and is started here."""

import json
import os
import pickle
import re
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest
import yaml

from sparring.networks.actor import build_actor
from sparring.remote import builds
from sparring.remote.cluster import Node, group_size, spread
from sparring.remote.messages import PolicyUpdate, Welcome, WorkerRequest, to_arrays
from sparring.remote.worker import RolloutWorker
from sparring.settings.run import RaySettings
from support import runs
from support.offline import run_settings
from support.ray_cluster import Cluster
from support.runs import RUN, checkpoint, learn, learning, scalars, tiny, tool, wait_for_output, wait_until
from support.samples import ROOT
from support.targets import target_of

needs_cluster = pytest.mark.skipif(sys.platform != "linux", reason="Ray supports clusters only on Linux")
GROUPS = {"branches": [3], "grouped": True}
TEAMS = {"behaviors": {"Odd?team=0": GROUPS, "Odd?team=1": GROUPS}, "note_parameters": True}


def curriculum(behavior, threshold, **criteria):
    criteria = {"behavior": behavior, "threshold": threshold, "require_reset": True, **criteria}
    lessons = [{"name": "First", "value": 1, "completion_criteria": criteria}, {"name": "Second", "value": 2}]
    return {"environment_parameters": {"wind": {"curriculum": lessons}}}


@pytest.fixture
def cluster():
    with Cluster() as found:
        yield found


def on(cluster, config, *flags, plan=None, address=None):
    return learning(config, "--ray-address", address or cluster.address, *flags, plan=plan, prefix=cluster.prefix)


def finish(cluster, config, *flags, code=0, **more):
    with on(cluster, config, *flags, **more) as process:
        assert process.wait(300) == code, Path("output").read_text()
    assert "Traceback" not in Path("output").read_text()
    return Path("output").read_text()


def test_games_are_spread_evenly_within_the_room_that_nodes_have():
    big, small, full = Node("a", "", 12), Node("b", "", 4), Node("c", "", 2)
    found = spread(range(12), [big, small, full], {"c": 2}, most=4)
    assert [(node.id, len(games)) for node, games in found] == [("a", 3), ("a", 3), ("a", 3), ("b", 3)]
    assert sorted(game for _, games in found for game in games) == list(range(12))
    assert [games for _, games in spread([5, 6, 7], [small], {"b": 2}, most=1)] == [[5], [6]]


@pytest.mark.parametrize(("share", "size"), [(0, 4), (1, 1), (0.6, 1), (0.5, 2), (0.2, 1), (0.16, 3), (0.125, 4)])
def test_groups_fill_a_gpu(share, size):
    assert group_size(RaySettings(gpus_per_game=share)) == size


def test_a_build_travels_whole_and_alone(monkeypatch, tmp_path):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setattr(builds, "_CHUNK_BYTES", 5)
    files = {"Game.x86_64": b"\x7fELF and so on", "UnityPlayer.so": b"", "Game_Data/Plugins/grpc.so": b"0123456789"}
    for name, content in (files | {"notes.txt": b"private"}).items():
        Path("Builds", name).parent.mkdir(parents=True, exist_ok=True)
        Path("Builds", name).write_bytes(content)
    build = builds.describe_build("Builds/Game")
    copy = Path(builds.unpack(build, builds.pack(build, bytes), bytes))
    assert build.system == "linux" and os.access(copy, os.X_OK)
    assert {
        path.relative_to(copy.parent).as_posix(): data for path, data in runs.snapshot(copy.parent).items()
    } == files
    Path("Builds/Game.x86_64").chmod(0o755)
    assert builds.find_copy(build) == build.executable
    Path("Builds/Game_Data/Plugins/grpc.so").write_bytes(b"another 10")
    assert builds.find_copy(build) == str(copy)


def test_a_worker_plays_on_between_calls_but_only_its_share_of_an_update():
    config = {"default_settings": tiny(hyperparameters={"buffer_size": 400}, time_horizon=5)}
    settings = run_settings(config | {"env_settings": {"env_path": "gym:CartPole-v1", "num_envs": 4}})
    worker, block = RolloutWorker(settings, 0, [1, 3]), settings.default_settings

    def call(team=None):
        weights = team and to_arrays(build_actor(team.spec, block).state_dict())
        policy_updates = {team.behavior: PolicyUpdate(7, weights, None, None)} if team else {}
        return pickle.loads(
            worker.exchange(pickle.dumps(WorkerRequest(policy_updates, {}, 1, 0, team and Welcome(block))))
        )

    try:
        answered, team = 0, None
        while answered < 2:
            answered += team is not None
            reply = call(team)
            assert not reply.error
            team = reply.team
        wait_until(lambda: worker._queue.steps.total() > 200)
        time.sleep(0.2)
        batch = call().result.rollouts["CartPole-v1"].batch
    finally:
        worker.close()
    assert 200 < batch.steps <= 210 and set(batch.table["slot"] % 4) == {1}
    assert set(batch.table["version"][batch.table["remaining"] > 0]) == {7}


def test_what_is_wrong_before_any_cluster(port, monkeypatch):
    assert "Name a build with --env" in learn(tiny(), "--ray-address", "local", code=1)
    assert "HOST:PORT" in learn(tiny(), "--ray-address", "head node", plan={}, code=1)
    monkeypatch.setitem(sys.modules, "ray", None)
    assert 'pip install ".[ray]"' in learn(tiny(), "--ray-address", "local", plan={}, code=1)
    learn(tiny(), plan={})


@pytest.mark.slow
@needs_cluster
def test_self_play_and_lessons_outlive_a_node_and_go_on_without_ray(cluster):
    play = {"save_steps": 200, "swap_steps": 100, "team_change": 600}
    memory = {"memory": {"sequence_length": 4, "memory_size": 8}}
    block = tiny("poca", max_steps=10**9, self_play=play, network_settings=memory)
    config = {"default_settings": block} | curriculum("Odd", -100, min_lesson_length=50)
    assert "No Ray cluster answers" in finish(cluster, config, plan=TEAMS, code=1)
    cluster.add_node(cpus=1)
    doomed = cluster.add_node(cpus=1)
    assert "room for 2 of 3 games" in finish(cluster, config, "--num-envs", 3, plan=TEAMS, code=1)
    # The players write their notes where the node runs.
    with on(cluster, config, "--num-envs", 2, plan=TEAMS) as process:
        wait_for_output("Connected to Unity", times=2)
        wait_for_output("Team 0 learns now.")
        cluster.remove_node(doomed)
        wait_for_output("Lost the games")
        summaries = Path("output").read_text().count("Step: ")
        wait_for_output("Step: ", times=summaries + 3)
        tool("stop", "ppo")
        assert process.wait(60) == 0
    wait_until(runs.players_are_gone)
    curves, before = scalars(), checkpoint()
    assert {json.loads(line)["wind"] for line in Path("parameters.jsonl").read_text().splitlines()} == {1, 2}
    assert curves["Self-play/ELO"] and 0 < max(curves["Policy/Lag"].values()) < 10
    assert len(before.shared["league"]["pools"]["Odd"]["snapshots"]) > 3
    block["max_steps"] = before.step + 200
    text = learn(config, "--resume", "--num-envs", 3, plan=TEAMS)
    assert f"Resuming 'Odd' from step {before.step}." in text and "'Second'" in text


@pytest.mark.slow
@needs_cluster
def test_lost_games_start_again_on_a_new_node(cluster):
    cluster.add_node(cpus=2)
    doomed = cluster.add_node(cpus=2)
    config = tiny(max_steps=10**9, summary_freq=1500, hyperparameters={"batch_size": 128, "buffer_size": 2048})
    with on(cluster, config, "--num-envs", 4, "--env", "practice:Balance", "--env-args", "--sleep", 50) as process:
        wait_for_output("Connected to Unity", times=4)
        wait_for_output("Step: ")
        cluster.remove_node(doomed)
        wait_for_output("Lost the games")
        wait_for_output("Step: ", times=Path("output").read_text().count("Step: ") + 2)
        assert Path("output").read_text().count("Connected to Unity") == 4
        cluster.add_node(cpus=2)
        wait_for_output("Connected to Unity", times=6)
        wait_for_output("Step: ", times=Path("output").read_text().count("Step: ") + 2)
        tool("stop", "ppo")
        assert process.wait(60) == 0


@pytest.mark.slow
@needs_cluster
def test_two_against_two_learns_with_self_play_and_a_curriculum(cluster):
    cluster.add_node(cpus=1)
    cluster.add_node(cpus=1)
    config = yaml.safe_load((ROOT / "config/Doubles.yaml").read_text()) | curriculum("Doubles", 0.3, measure="progress")
    config["behaviors"]["Doubles"] |= {"checkpoint_interval": 2000, "keep_checkpoints": 0}
    assert "'Second'" in finish(cluster, config, "--num-envs", 2, "--env", "practice:Doubles")
    early = min(int(each.stem.partition("-")[2]) for each in RUN.glob("Doubles/Doubles-[0-9]*.pt"))
    score = runs.evaluate("ppo", "--against", "ppo", "--against-checkpoint", early, "--episodes", 200)[
        "Doubles, team 0"
    ]
    print(f"Against its early self it wins {score['wins']} and loses {score['losses']}")
    assert score["wins"] > 9 * score["losses"]


@pytest.mark.slow
@needs_cluster
def test_auto_finds_rivals_and_groups_on_a_cluster_and_rates_them(cluster):
    cluster.add_node(cpus=2)
    block = {"trainer_type": "auto", "max_steps": 20_000, "hyperparameters": {"steps_per_update": 16}}
    text = finish(cluster, block, "--num-envs", 2, "--env", "practice:Doubles")
    assert "auto begins self-play." in text and "values each group as a whole" in text
    assert scalars("Doubles")["Self-play/Wins Against Random"]
    score = runs.evaluate("ppo", "--against", "random", "--episodes", 200)["Doubles, team 0"]
    assert score["wins"] > 2 * score["losses"]


@pytest.mark.slow
@needs_cluster
def test_a_build_reaches_a_node_that_lacks_it_and_its_log_comes_back(cluster):
    if not cluster.isolated:
        pytest.skip("hiding a folder from one node needs a namespace")
    Path("Builds/Game_Data").mkdir(parents=True)
    Path("Builds/Game_Data/name").write_text("Balance")
    start = f'{sys.executable} -m sparring_envs.practice --game "$(cat "$(dirname "$0")/Game_Data/name")" "$@"'
    Path("Builds/Game.x86_64").write_text(f'#!/bin/sh\necho "$0" >> started\n{start}\necho quit >> ended\n')
    Path("Builds/Game.x86_64").chmod(0o755)
    cache, hidden = (
        str(Path("cache").resolve()),
        ["unshare", "-m", "sh", "-c", 'mount -t tmpfs none Builds; exec "$@"', "-"],
    )
    cluster.add_node(cpus=1, XDG_CACHE_HOME=cache)
    cluster.add_node(cpus=1, before=hidden, XDG_CACHE_HOME=cache)
    finish(
        cluster,
        tiny("dac", max_steps=20_000, hyperparameters={"steps_per_update": 50}),
        "--num-envs",
        2,
        "--env",
        "Builds/Game",
    )
    shared, shipped = sorted(Path("started").read_text().splitlines())
    assert shared == str(Path("Builds/Game.x86_64").resolve()) and shipped.startswith(cache)
    assert Path("ended").read_text().split() == ["quit"] * 2
    Path("Builds/Game.x86_64").write_text('#!/bin/sh\necho "No screen" > "$4"\nexit 3\n')
    text = finish(cluster, tiny(), "--run-id", "broken", "--env", "Builds/Game", code=1)
    assert "exited with code 3" in text and Path("results/broken/run_logs/Player-0.log").read_text() == "No screen\n"
    Path("Builds/Game.x86_64").write_bytes(b"MZ")
    assert "is for Windows, but the Ray node" in finish(
        cluster, tiny(), "--run-id", "broken", "--env", "Builds/Game", code=1
    )


@pytest.mark.slow
@needs_cluster
def test_auto_learns_a_game_that_needs_memory_and_resumes(cluster):
    cluster.add_node(cpus=2)
    for steps, flags in ((5000, ()), (14_000, ("--resume",))):
        block = {"trainer_type": "auto", "max_steps": steps}
        finish(cluster, block, "--env", "practice:Corridor", "--num-envs", 2, *flags)
    assert runs.evaluate(RUN / "Corridor.onnx")["Corridor"]["mean"] > target_of("Corridor")


@pytest.mark.slow
@needs_cluster
def test_a_dial_and_a_limit_are_learned_through_lessons_on_a_cluster(cluster):
    cluster.add_node(cpus=2)
    rewards = {"water": {"dial": [0, 8]}, "time": {"limit": 30}}
    config = {"default_settings": {"trainer_type": "auto", "max_steps": 180_000, "rewards": rewards}}
    config |= curriculum("River", 0.1, measure="progress")
    text = finish(cluster, config, "--env", "practice:River", "--num-envs", 2)
    assert "keeps the limit of 30 on 'time'" in text and "Second" in text
    table = runs.figures("eval", "ppo", "--dial", "water", "--episodes", 300)["table"]
    wades = [row["rewards"]["water"]["count"] for row in table]
    assert wades[-1] < wades[0] / 2 and table[1]["rewards"]["time"]["count"] <= 30 * 1.2
    with on(cluster, None, "--resume", "--inference", "--set", "summary_freq=5000"):
        wait_for_output("Not Training")
    watched = float(re.search(r"Mean Reward: (\S+)\. ", Path("output").read_text())[1])
    assert watched == pytest.approx(runs.evaluate("ppo", "--episodes", 300)["River"]["mean"], abs=0.1)


@pytest.mark.slow
@needs_cluster
def test_only_a_trainer_with_the_clusters_token_may_use_it(cluster):
    cluster.add_node(cpus=1)
    finish(cluster, tiny(), plan={})
    assert checkpoint().step >= 300
    token = cluster.folder / ".ray/auth_token"
    token.write_text("0" * 64)
    assert "do not share a token" in finish(cluster, None, "--resume", code=1)
    token.unlink()
    assert "do not share a token" in finish(cluster, None, "--resume", code=1)


@pytest.mark.slow
@needs_cluster
def test_a_node_with_another_version_is_named(cluster):
    Path("old/sparring_envs").mkdir(parents=True)
    Path("old/sparring_envs/__init__.py").write_text('__version__ = "0.1.0"')
    cluster.add_node(cpus=0)
    cluster.add_node(cpus=1, PYTHONPATH=str(Path("old").resolve()))
    assert "has Sparring 0.1.0, but the trainer has" in finish(cluster, tiny(), "--env", "practice:Balance", code=1)


@pytest.mark.slow
@needs_cluster
def test_an_actor_that_keeps_crashing_ends_the_run(cluster):
    Path("crash.py").write_text("import os, time\n\nif 'ON_NODE' in os.environ:\n    time.sleep(2)\n    os._exit(1)\n")
    cluster.add_node(cpus=1, PYTHONPATH=str(Path.cwd()), ON_NODE="1")
    assert "No worker can start" in finish(cluster, tiny(), "--env", "gym:crash:CartPole-v1", code=1)


@pytest.mark.slow
@needs_cluster
def test_the_run_is_saved_when_the_head_node_goes(cluster):
    head = cluster.add_node(cpus=1)
    with on(cluster, tiny(max_steps=10**9), "--timeout-wait", 10, plan={}) as process:
        wait_for_output("Step: 1000.")
        cluster.remove_node(head)
        assert process.wait(200) == 1, Path("output").read_text()
    assert "--resume" in Path("output").read_text() and checkpoint().step >= 1000


@pytest.mark.slow
@needs_cluster
def test_a_private_ray_has_room_keeps_to_loopback_and_saves_on_a_signal(cluster):
    learn(tiny(), plan={})
    with on(cluster, tiny(max_steps=10**9), "--resume", "--num-envs", 5, plan={}, address="local") as process:
        wait_for_output("Connected to Unity", times=5)
        wait_for_output("Step: 2000.")
        family = psutil.Process(process.pid).children(recursive=True)
        if cluster.isolated:
            tables = (Path(f"/proc/{process.pid}/net/{name}").read_text().splitlines()[1:] for name in ("tcp", "tcp6"))
            listening = {
                row[1].partition(":")[0] for table in tables for row in map(str.split, table) if row[3] == "0A"
            }
            assert listening and all(each.endswith(("0100007F", "01000000")) for each in listening)
        process.terminate()
        assert process.wait(120) == 0
    assert checkpoint().step >= 2000
    wait_until(lambda: not any(map(runs.is_alive, family)))
    assert (
        subprocess.call([sys.executable, "-c", "import sparring.training.loop, sys; sys.exit('ray' in sys.modules)"])
        == 0
    )
