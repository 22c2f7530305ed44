"""Learning and memory over whole runs. They take about half an hour: `pytest -m slow`."""

import json
import re
import statistics
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import onnxruntime
import psutil
import pytest

from sparring.networks.devices import CPU, place
from sparring.settings.run import TorchSettings
from sparring_envs import ActionTuple
from sparring_envs.practice.catalog import GAMES, best_return, random_return, record_expert
from sparring_envs.practice.game import World
from sparring_envs.records import as_float
from support import peer_steps as comparison
from support.offline import behavior_settings
from support.runs import RUN, checkpoint, learn, learning, scalars, tiny
from support.side_by_side import SPARRING
from support.targets import read_config, steps_to_target, target_of

pytestmark = pytest.mark.slow


def changed(case, **changes):
    config = read_config(case)
    (block,) = config["behaviors"].values()
    for key, value in changes.items():
        block[key] = block[key] | value if isinstance(value, dict) else value
    return config


def as_declared(rows, shape):
    return rows.astype(np.float32).reshape(len(rows), *shape[1:])


class Model:
    """Plays an .onnx file as Unity does, sampling, with a memory for each agent."""

    def __init__(self, path):
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        onnxruntime.set_seed(0)
        self.session, self.memories = onnxruntime.InferenceSession(path, options), {}
        self.inputs = {each.name: each.shape for each in self.session.get_inputs()}

    def act(self, records):
        for agent in records.agent_id[records.done]:
            self.memories.pop(agent, None)
        asking = records.select(~records.done)
        feed = {f"obs_{index}": as_float(sensor) for index, sensor in enumerate(asking.obs)}
        feed["action_masks"] = 1 - asking.forbidden
        if "recurrent_in" in self.inputs:
            blank = np.zeros(self.inputs["recurrent_in"][1:])
            feed["recurrent_in"] = np.array([self.memories.get(agent, blank) for agent in asking.agent_id])
        values = self.session.run(None, {name: as_declared(feed[name], self.inputs[name]) for name in self.inputs})
        outputs = dict(zip((each.name for each in self.session.get_outputs()), values, strict=True))
        self.memories.update(zip(asking.agent_id, outputs.get("recurrent_out", ()), strict=False))
        return ActionTuple(outputs.get("continuous_actions"), outputs.get("discrete_actions"))


def play(game, paths, episodes=1000):
    """`paths` has a model for each side."""
    world = World(np.random.default_rng(0))
    scene = GAMES[game](world, None)
    models, records = dict(zip(scene.specs, map(Model, paths), strict=True)), scene.reset()
    while len(world.returns) < episodes:
        records = scene.step({name: models[name].act(each) for name, each in records.items()})
    return world


@pytest.mark.parametrize("case", comparison.CASES)
def test_it_learns_as_well_as_the_peer(case):
    game = comparison.game_of(case)
    target = target_of(game)
    # Every seed that the peer was run with. A game whose runs vary widely has more than three.
    seeds = len(comparison.read_peer_results()[case]["runs"])
    ours = steps_to_target(SPARRING, game, read_config(case), target, range(1, seeds + 1))
    theirs = comparison.peer_runs(case, target, seeds)
    print(f"{case}: Sparring {comparison.median_steps(ours)}, peer {comparison.median_steps(theirs)}")
    assert comparison.learns_as_well(ours, theirs)


@pytest.mark.parametrize(
    ("case", "steps"),
    [
        ("sac/Balance", 20_000),
        ("sac/Fetch", 12_000),
        ("sac/Rover", 8000),
        ("Grid", 8000),
        ("Corridor", 30_000),
        ("Seek", 16_000),
    ],
)
def test_the_exported_model_plays_as_well_as_the_policy(case, steps):
    game, config = comparison.game_of(case), changed(case, max_steps=steps)
    learn(config, "--env", f"practice:{game}")
    flags = [
        "--inference",
        "--max-lifetime-restarts",
        0,
        "--env",
        f"practice:{game}",
        "--env-args",
        "--quit-at-steps",
        steps,
    ]
    policy = statistics.fmean(map(float, re.findall(r"Mean Reward: (\S+)\. ", learn(config, *flags))))
    model = np.mean(play(game, [RUN / f"{game}.onnx"], 500).returns)
    print(f"{case}: policy {policy:.3f}, model {model:.3f}")
    assert model > target_of(game) and model == pytest.approx(
        policy, abs=0.03 * (best_return(game) - random_return(game))
    )


@pytest.mark.parametrize(
    ("case", "numbers"),
    [
        ("Grid", {}),
        ("Puppet", {}),
        ("Gate", {"batch_size": 512, "buffer_size": 2048}),
        ("sac/Rover", {"batch_size": 512}),
    ],
)
def test_bfloat16_learns_as_well_as_float32(case, numbers):
    game = comparison.game_of(case)
    config = changed(case, hyperparameters=numbers, network_settings={"hidden_units": 256} if numbers else {})
    spec = next(iter(GAMES[game](World(np.random.default_rng(0)), None).specs.values()))
    if not place(CPU, TorchSettings(), spec, behavior_settings(config["behaviors"][game])).bfloat16:
        pytest.skip("this processor has no bfloat16")
    # Puppet's last tenth takes hundreds of thousands of steps, so it aims for halfway.
    target = (random_return(game) + best_return(game)) / 2 if game == "Puppet" else target_of(game)
    reduced, full = (
        steps_to_target(SPARRING, game, config | {"torch_settings": {"precision": precision}}, target)
        for precision in ("auto", "float32")
    )
    print(case, "bfloat16", reduced, "float32", full)
    assert comparison.learns_as_well(reduced, full)


def test_the_corridor_is_not_solved_without_memory():
    learn(changed("Corridor", network_settings={"memory": None}), "--env", "practice:Corridor")
    assert 0.3 < max(scalars("Corridor")["Environment/Cumulative Reward"].values()) < 0.5


@pytest.mark.parametrize("with_replay", [False, True])
@pytest.mark.parametrize(("game", "steps"), [("Balance", 20_000), ("Rover", 8000)])
def test_sac_resumes_at_its_previous_reward(game, steps, with_replay):
    for total in (steps, steps + 12_000):
        config = changed(
            f"sac/{game}", max_steps=total, summary_freq=2000, hyperparameters={"save_replay_buffer": with_replay}
        )
        learn(config, "--env", f"practice:{game}", *["--resume"] * (total > steps))
    curves = scalars(game)
    after = [reward for step, reward in curves["Environment/Cumulative Reward"].items() if step > steps]
    print(game, with_replay, curves["Environment/Cumulative Reward"])
    assert min(after) > curves["Environment/Cumulative Reward"][steps] - 0.1 * (best_return(game) - random_return(game))
    assert max(curves["Losses/Q1 Loss"]) == steps + 12_000


def test_poca_beats_ppo_where_one_agent_must_remove_itself():
    scores = {}
    for trainer in ("poca", "ppo"):
        for seed in (1, 2, 3):
            flags = ["--force", "--seed", seed, "--env", "practice:Gate", "--env-args", "--report", "report.json"]
            learn(changed("Gate", trainer_type=trainer, max_steps=20_000), *flags)
            scores.setdefault(trainer, []).append(json.loads(Path("report.json").read_text())["recent_return"])
    print(scores)
    assert min(scores["poca"]) > max(scores["ppo"])


@pytest.mark.parametrize(("game", "sides"), [("Doubles", ["Doubles", "Doubles"]), ("Duel", ["Hunter", "Runner"])])
def test_self_play_beats_its_own_early_snapshot(game, sides):
    config = read_config(game)
    for block in config["behaviors"].values():
        block |= {"checkpoint_interval": 2000, "keep_checkpoints": 0}
    learn(config, "--env", f"practice:{game}")
    early = [min(RUN.glob(f"{side}/*.onnx"), key=lambda path: int(path.stem.split("-")[1])) for side in sides]
    for final in (0, 1):
        wins = play(
            game, [RUN / f"{side}.onnx" if index == final else early[index] for index, side in enumerate(sides)]
        ).wins
        print(game, final, dict(wins))
        assert wins[f"{sides[final]}?team={final}"] >= 0.8 * wins.total() > 200


@pytest.mark.parametrize("case", ["Maze", "maze/Curiosity", "maze/RND", "maze/GAIL", "maze/Curriculum"])
def test_the_maze_needs_more_than_plain_ppo(case):
    record_expert("Maze", Path("demos/Maze.demo"), 20)
    scores = []
    for seed in (1, 2, 3):
        learn(read_config(case), "--force", "--seed", seed, "--env", "practice:Maze")
        # The model plays the whole maze, whatever lesson the run ended in.
        scores.append(round(np.mean(play("Maze", [RUN / "Maze.onnx"], 300).returns), 2))
    print(case, scores)
    assert max(scores) < 0.05 if case == "Maze" else sorted(scores)[1] >= 0.9


def resident_bytes(process):
    """Four times a second, until it ends."""
    sizes = []
    while process.poll() is None:
        sizes.append(psutil.Process(process.pid).memory_info().rss)
        time.sleep(0.25)
    assert process.returncode == 0, Path("output").read_text()
    return sizes


def test_a_full_replay_of_100000_camera_frames_stays_under_3_gb():
    numbers = {
        "batch_size": 128,
        "buffer_size": 100_000,
        "buffer_init_steps": 99_000,
        "steps_per_update": 100,
        "save_replay_buffer": True,
    }
    config = tiny(
        "sac",
        hyperparameters=numbers,
        network_settings={"hidden_units": 128},
        max_steps=105_000,
        time_horizon=64,
        summary_freq=50_000,
    )
    plan = {"behaviors": {"Odd?team=0": {"shapes": [[[3, 84, 84], "black"]], "branches": [5], "agents": 64}}}
    for flags in ([], ["--resume"]):
        with learning(config, *flags, plan=plan, cold=True) as process:
            peak = max(resident_bytes(process))
        print(f"peak {peak / 1e9:.2f} GB")
        assert 100_000 * 3 * 84 * 84 < peak < 3e9
    assert checkpoint().progress["learner"]["algorithm"]["updates"] > 50


def test_memory_stays_level_over_ten_million_steps_of_agents_that_come_and_go():
    numbers = {"batch_size": 2048, "buffer_size": 40_960, "num_epoch": 1}
    config = tiny(hyperparameters=numbers, max_steps=10**7, time_horizon=64, summary_freq=50_000)
    with learning(
        config, plan={"behaviors": {"Odd?team=0": {"continuous": 2, "agents": 512}}, "new_ids": True}, cold=True
    ) as process:
        sizes = resident_bytes(process)
    tenth = len(sizes) // 10
    early, late = max(sizes[tenth : 2 * tenth]), max(sizes[-2 * tenth :])
    print(f"{early / 1e6:.0f} MB, then {late / 1e6:.0f} MB")
    assert late < 1.05 * early


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_it_trains_when_installed_outside_the_checkout(source):
    """The new environment borrows this one's dependencies, but not its link to the checkout."""
    root = comparison.ROOT
    subprocess.run([sys.executable, "-m", "venv", "env"], check=True)
    programs = Path("env", "Scripts" if sys.platform == "win32" else "bin").resolve()
    requirement = f"git+{root.as_uri()}"
    if source == "wheel":
        subprocess.run(["git", "clone", "-q", root, "clone"], check=True)
        subprocess.run([sys.executable, "-m", "build", "-o", "dist", "clone"], check=True)
        (requirement,) = Path("dist").glob("*.whl")
    subprocess.run([programs / "pip", "install", "--no-deps", requirement], check=True)
    (next(Path("env").rglob("site-packages")) / "borrowed.pth").write_text(str(Path(np.__file__).parent.parent))
    rules = "--set", "stop.reward=3", "--set", "max_steps=150000"
    subprocess.run([programs / "learn", "--auto", "--env", "practice:PushBlock", *rules], check=True)
    assert "--skill" in subprocess.check_output([programs / "sparring", "docs", "shipping"], text=True)
    subprocess.run(
        [programs / "python", "-c", "import sparring_envs.compat as c; c.install(); import mlagents_envs"], check=True
    )
    where = subprocess.check_output([programs / "python", "-c", "import sparring; print(sparring.__file__)"], text=True)
    assert checkpoint("PushBlock").score_value > 2.5  # Random play gets under 0.
    assert Path(where.strip()).is_relative_to(Path("env").resolve())
