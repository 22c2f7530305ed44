"""The plug-ins are those that the manual shows, laid out as pip leaves them."""

import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import yaml

import sparring
from sparring.plugins import StatsWriter
from sparring.settings.run import SearchRange
from sparring.tools.experiments.space import SearchSpace
from sparring.training.auto import chosen_before
from support import runs
from support.manual import blocks
from support.offline import behavior_settings, run_settings
from support.runs import RUN, checkpoint, learn, scalars, tiny, tool
from support.targets import target_of

OLD_WRITER = """from mlagents.trainers.settings import RunOptions
from mlagents.trainers.stats import StatsPropertyType, StatsWriter

class Old(StatsWriter):
    def add_property(self, category, property_type, value):
        if property_type == StatsPropertyType.HYPERPARAMETERS:
            print("old:", category, value["hyperparameters"]["batch_size"])

    def write_stats(self, category, values, step):
        print("old:", step, round(values["Environment/Cumulative Reward"].aggregated_value, 3))

def get(run_options: RunOptions):
    print("old:", run_options.checkpoint_settings.write_path)
    return [Old()]
"""
OLD_SCRIPT = """import sys
from mlagents.trainers.learn import parse_command_line, run_cli
from mlagents.trainers.stats import StatsReporter
from old_writer import Old

options = parse_command_line(sys.argv[1:])
options.checkpoint_settings.run_id = "changed"
options.default_settings.hyperparameters.batch_size = 8
StatsReporter.add_writer(Old())
run_cli(options)
"""


def install(entry_points):
    Path("my_plugins-1.dist-info").mkdir()
    Path("my_plugins-1.dist-info/METADATA").write_text("Metadata-Version: 2.1\nName: my-plugins\nVersion: 1\n")
    Path("my_plugins-1.dist-info/entry_points.txt").write_text(entry_points)


@pytest.fixture
def examples(monkeypatch, tmp_path):
    Path("my_plugins").mkdir()
    for text in blocks("plug-ins", "python"):
        Path(re.match(r"# ([\w/.]+)", text)[1]).write_text(text)
    declared = blocks("plug-ins", "toml")[0].split("\n\n", 1)[1]
    install(declared.replace("project.entry-points.", "").replace('"', ""))
    monkeypatch.syspath_prepend(tmp_path)
    yield
    for name in [name for name in sys.modules if name.startswith(("my_plugins", "my_channels"))]:
        del sys.modules[name]


def test_the_example_trainer_learns_resumes_and_exports_and_the_writer_hears_of_it(examples):
    config = yaml.safe_load(blocks("plug-ins", "yaml")[0])
    learn(config, "--env", "practice:Fetch")
    curve, before = scalars("Fetch")["Environment/Cumulative Reward"], checkpoint("Fetch")
    assert curve[30000] > target_of("Fetch") > curve[5000]
    lines = [line.split() for line in Path("ppo.txt").read_text().splitlines()]
    assert {int(step): float(mean) for _, step, mean, _ in lines} == pytest.approx(curve)
    config["behaviors"]["Fetch"]["max_steps"] += 1000
    assert "Resuming" in learn(config, "--env", "practice:Fetch", "--resume")
    assert checkpoint("Fetch").learned["optimizer.steps"] > before.learned["optimizer.steps"]
    assert runs.evaluate(RUN / "Fetch.onnx")["Fetch"]["mean"] > target_of("Fetch")
    config["behaviors"]["Fetch"]["hyperparameters"]["entropy_bonus"] = -1
    assert "entropy_bonus" in learn(config, code=1)
    assert "reinforce" in learn(tiny("reinforced"), code=1)


def test_a_side_channel_in_the_yaml_hears_the_game(examples):
    config = yaml.safe_load(blocks("plug-ins", "yaml")[1]) | {"default_settings": tiny()}
    assert learn(config, plan={"fault": "greeting", "at": 3}).count("The game says: hello") == 1
    config["env_settings"]["side_channels"] = ["my_channels:Gamelog"]
    assert "cannot import 'my_channels:Gamelog'" in learn(config, "--run-id", "other", plan={}, code=1)
    assert not Path("results/other").exists()


def test_plug_ins_that_are_broken_say_so(monkeypatch, tmp_path, port):
    class Failing(StatsWriter):
        def write_stats(self, category, values, step):
            raise KeyError("no such tag")

    install("[sparring.trainer_type]\ngone = nowhere:Trainer\n[sparring.stats_writer]\nlost = nowhere:get\n")
    monkeypatch.syspath_prepend(tmp_path)
    Path("gone.yaml").write_text("behaviors: {A: {trainer_type: gone}}")
    assert "'gone' (nowhere:Trainer) cannot be loaded" in tool("check", "gone.yaml", code=1)
    config = {"default_settings": tiny()}
    text = runs.call(lambda _: sparring.train(config, env="gym:CartPole-v1", stats_writers=[Failing()]), []).text
    assert "plug-in 'lost' cannot be loaded" in text and text.count("Failing failed in write_stats") == 2
    assert text.index("will be tried again") < text.index("3 times in a row, and is left out")
    assert checkpoint("CartPole-v1").step > 300


def test_old_scripts_and_writers_run_unchanged(monkeypatch, tmp_path):
    Path("old_writer.py").write_text(OLD_WRITER)
    Path("script.py").write_text(OLD_SCRIPT)
    install("[mlagents.stats_writer]\nold = old_writer:get\n")
    command = [sys.executable, "-m", "sparring_envs.compat", "script.py", *runs.arguments(tiny(), [], {})]
    text = subprocess.check_output(command, text=True, timeout=120)
    curve = scalars(run=Path("results/changed"))["Environment/Cumulative Reward"]
    heard = [str(Path("results/changed")), *["Odd 8"] * 2]
    heard += [f"{step} {round(value, 3)}" for step, value in curve.items() for _ in range(2)]
    assert re.findall(r"old: (.*)", text) == heard
    command = [sys.executable, "-m", "sparring_envs.compat", "-m", "mlagents.trainers.learn", "--version"]
    assert sparring.__version__ in subprocess.check_output(command, text=True, timeout=120)


OFF_POLICY = """import attrs
from torch import nn

from sparring.plugins import Adam, Hyperparameters, ReplayBuffer, Stateful


@attrs.frozen(kw_only=True)
class Numbers(Hyperparameters):
    squashed = True
    off_policy = True


class Saturate(Stateful):
    hyperparameters = Numbers

    def __init__(self, kit):
        self.kit, self.replay = kit, ReplayBuffer(10_000)
        self.learned = nn.ModuleDict({"optimizer": Adam({"actor": kit.actor})})

    def due(self, waiting_rows):
        return True

    def add(self, table):
        self.replay.add(table)

    def update(self, step):
        rows = self.replay.sample(16, self.kit.random, self.kit.device)
        mean = self.kit.actor(rows.obs, None)[0].continuous.mean
        self.learned["optimizer"].step((mean - 1).square().mean(), 0.02)
        self.kit.stats.add("Replay Size", self.replay.size)
        yield
"""


def test_a_plug_in_can_have_a_tanh_head_and_a_saved_replay(monkeypatch, tmp_path):
    Path("saturate.py").write_text(OFF_POLICY)
    install("[sparring.trainer_type]\nsaturate = saturate:Saturate\n")
    with monkeypatch.context() as installed:
        installed.syspath_prepend(tmp_path)
        learn(tiny("saturate", max_steps=2000), plan={})
        learn(tiny("saturate", max_steps=2200), "--resume", plan={})
    assert scalars()["Replay Size"][2100] > 2000
    # It has learned a mean of 1, which PPO's head would send as 1/3. The plug-in is not installed any more.
    for path in (RUN, RUN / "Odd.onnx"):
        obs = [np.zeros((1, *each.shape)) for each in checkpoint().spec.observation_specs]
        actions = sparring.load_policy(path).act(obs, deterministic=True).actions
        assert actions.continuous == pytest.approx(np.tanh(1), abs=0.05)


WITH_CRITIC = """import attrs
from torch import nn

from sparring.plugins import Adam, Hyperparameters, Rows, Stateful, setting, step_rows


@attrs.frozen(kw_only=True)
class Numbers(Hyperparameters):
    patience = 12345
    exploration_key = "daring"
    soft_values = True
    search_space = {"daring": {"low": 0.25, "high": 0.5}}

    daring: float = setting(0.1, "Does nothing.")
    width: int = setting(4, "The critic's width.", shapes=True)


class Value(nn.Module):
    def __init__(self, actor, width):
        super().__init__()
        self.encode = lambda obs: actor.body.encoder(obs)[0]
        self.first, self.last = nn.Linear(actor.body.encoder.size, width), nn.Linear(width, 1)

    def forward(self, obs, encoding=None, distribution=None, memory=None):
        return self.last(self.first(self.encode(obs))), None


class Critical(Stateful):
    hyperparameters = Numbers

    def __init__(self, kit):
        self.kit, critic = kit, Value(kit.actor, kit.settings.hyperparameters.width)
        self.learned = nn.ModuleDict({"critic": critic, "optimizer": Adam({"critic": critic})})

    def due(self, waiting_rows):
        return True

    def add(self, table):
        self.rows = Rows(table, step_rows(table), self.kit.device)

    def update(self, step):
        value, _ = self.learned["critic"](self.rows.obs)
        self.learned["optimizer"].step((value - 5).square().mean(), self.kit.settings.hyperparameters.learning_rate)
        self.kit.stats.add("Policy/Extrinsic Value Estimate", 1e9)
        yield

    @staticmethod
    def value_for_export(saved):
        value = Value(saved.actor, len(saved.weights["critic.first.bias"]))
        value.load_state_dict({key: saved.weights[f"critic.{key}"] for key in value.state_dict()})
        return value

    @staticmethod
    def rearrange(move):
        move.linear("critic.first", move.features)
"""


def test_one_file_and_one_entry_point_make_a_trainer_that_every_tool_serves(monkeypatch, tmp_path):
    Path("critical.py").write_text(WITH_CRITIC)
    install("[sparring.trainer_type]\ncritical = critical:Critical\n")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr("sparring.training.progress.health.STEPS_BETWEEN_CHECKS", 50)
    block = tiny("critical", hyperparameters={"learning_rate": 0.1})
    old, new = ({"behaviors": {"Odd?team=0": {"shapes": [[size]], "continuous": 1}}} for size in (3, 5))
    assert "Lower learning_rate or gamma, or daring." in learn(block, plan=old)
    trained = checkpoint()
    assert "width was 4 and is now 6" in learn(block, "--resume", "--set", "hyperparameters.width=6", plan=old, code=1)

    obs = np.random.default_rng(0).normal(size=(4, 5)).astype("f")
    weights = {key.removeprefix("critic."): each.numpy() for key, each in trained.learned.items()}
    hidden = obs[:, :3] @ weights["first.weight"].T + weights["first.bias"]
    expected = (hidden @ weights["last.weight"].T + weights["last.bias"]).ravel()
    tool("export", "ppo", "--with", "value", "--output", "value.onnx")
    assert sparring.load_policy("value.onnx").act([obs[:, :3]]).value.ravel() == pytest.approx(expected, abs=1e-4)

    auto = {"trainer_type": "auto", "hyperparameters": {"learning_rate": 0, "daring": 0.2}, "max_steps": 50}
    start = "--run-id", "changed", "--initialize-from", "ppo", "--set", "hyperparameters.daring=0.3"
    assert "start fresh" not in learn(auto, *start, plan=new)
    changed = checkpoint(run=Path("results/changed")).settings
    assert (changed["trainer_type"], changed["hyperparameters"]["daring"]) == ("critical", 0.3)
    value = sparring.load_policy("results/changed", outputs=["value"]).act([obs]).value
    assert value.ravel() == pytest.approx(expected, abs=1e-4)

    written = behavior_settings({"trainer_type": "auto", "hyperparameters": {"daring": 0.4}})
    resumed = chosen_before(written, None, changed, False)
    assert (resumed.settings.hyperparameters.daring, resumed.settings.stop.patience) == (0.4, "auto")
    assert resumed.settings.hyperparameters.patience == 12345
    assert resumed.settings.hyperparameters.exploration_advice() == "Raise daring, or lower learning_rate"

    space = SearchSpace(run_settings({"default_settings": block}), check=lambda overrides: None)
    assert list(space.ranges) == [f"hyperparameters.{key}" for key in ("learning_rate", "batch_size", "daring")]
    assert space.ranges["hyperparameters.daring"] == SearchRange(low=0.25, high=0.5)
