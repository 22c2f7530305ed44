"""`sparring push`, `pull` and `compat install`, against a mock Hub."""

import os
import shlex
import shutil
import site
import subprocess
import sys
import venv
from pathlib import Path

import pytest
import torch
import yaml

from sparring.stats.tensorboard import read_seconds
from sparring.tools.hub import model_card, plan_commit
from support import mock_hub
from support.odd_player import write_noise_demo
from support.runs import RUN, checkpoint, figures, learn, scalars, tiny, tool
from support.samples import ROOT
from support.side_by_side import free_ports

ENCODER = """
from pathlib import Path
from torch import nn
Path("imported").touch()
class Mine(nn.Linear):
    def __init__(self, shape, width): super().__init__(shape[0], width)
"""


needs_safe_torch = pytest.mark.skipif(torch.__version__ < "2.10", reason="pull refuses an older torch")


@pytest.fixture
def hub(monkeypatch):
    with mock_hub.serving() as server:
        for name, value in server.variables.items():
            monkeypatch.setenv(name, value)
        yield server


def command(*words, code=0):
    """In a process of its own, since the Hub's client reads its address once."""
    done = subprocess.run(
        list(map(str, words)), stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, timeout=300
    )
    assert done.returncode == code, done.stdout
    return done.stdout


def sparring(*words, code=0):
    return command(sys.executable, "-c", "from sparring.cli.entry import tools; tools()", *words, code=code)


@pytest.mark.slow
@needs_safe_torch
def test_a_run_goes_there_and_back_without_logs_paths_or_code(hub, monkeypatch):
    Path("their_encoder.py").write_text(ENCODER)
    write_noise_demo(demo := Path("take.demo").resolve(), {"continuous": 2})
    block = tiny(
        behavioral_cloning={"demo_path": str(demo)}, network_settings={"encoders": {"0": "their_encoder:Mine"}}
    )
    learn(block, plan={})
    hub.repos["me/agent"] = {"Teacher-best.onnx": b"", "notes.txt": b""}
    sparring("push", "ppo", "me/agent")
    files = hub.repos["me/agent"]
    assert files.pop("notes.txt") == files.pop("Teacher-best.onnx") == b""
    assert not [name for name, data in files.items() if "run_logs" in name or Path.cwd().name.encode() in data]
    card = yaml.safe_load(files["README.md"].split(b"---")[1])
    assert card["library_name"] == "ml-agents" and "ML-Agents-Odd" in card["tags"]

    hostile = {"env_path": "virus", "side_channels": ["their_encoder:Mine"]}
    files["configuration.yaml"] += yaml.safe_dump({"env_settings": hostile}).encode()
    files |= {"their_encoder.py": b"", "Odd/virus": b""}
    Path("imported").unlink()
    monkeypatch.setenv("XDG_STATE_HOME", str(Path("another user").resolve()))
    sparring("pull", "me/agent")
    pulled = Path("results/agent")
    assert {path.suffix for path in pulled.rglob("*.*")} == {".yaml", ".onnx", ".pt", ".sparring"}
    assert "virus" not in (pulled / "configuration.yaml").read_text() and scalars(run=pulled) == scalars()
    assert read_seconds(pulled / "Odd") == pytest.approx(read_seconds(RUN / "Odd"))
    assert [each["state"] for each in figures("runs").values()] == ["finished"] * 2
    torch.testing.assert_close(checkpoint(run=pulled).learned, checkpoint().learned)
    assert "encoders: their_encoder:Mine" in tool("export", "agent", code=1)
    assert "encoders: their_encoder:Mine" in learn(None, "--run-id", "agent", "--resume", plan={}, code=1)
    assert not Path("imported").exists() and (pulled / "Odd.onnx").read_bytes() == (RUN / "Odd.onnx").read_bytes()
    assert "Mean return" in tool("eval", pulled / "Odd.onnx", "--episodes", 4, plan={})


def test_push_never_publishes_what_was_meant_to_be_private(hub):
    RUN.mkdir(parents=True)
    (RUN / "configuration.yaml").write_text("default_settings: {}")
    (RUN / "A.onnx").write_text("model")
    hub.private_by_default = True
    sparring("push", "ppo", "studio/new")
    assert hub.private["studio/new"] and "A.onnx" in hub.repos["studio/new"]
    hub.repos["studio/open"], hub.private["studio/open"] = {}, False
    assert "is public" in sparring("push", "ppo", "studio/open", "--private", code=1)
    assert not hub.repos["studio/open"]


@pytest.mark.slow
def test_a_second_push_removes_and_names_only_what_the_first_wrote(hub):
    for run, models in (("first", ["A", "A-best", "B"]), ("second", ["A"])):
        Path("results", run).mkdir(parents=True)
        Path("results", run, "configuration.yaml").write_text("default_settings: {}")
        for name in models:
            Path("results", run, f"{name}.onnx").write_text(run)
    sparring("push", "first", "me/agent")
    files = hub.repos["me/agent"]
    own = {"B.onnx": b"replaced", "Easy.onnx": b"1", "weights/eye.pt": b"2", "README.md": files["README.md"] + b"Mine"}
    files |= own
    assert "Removed A-best.onnx, which" in sparring("push", "second", "me/agent")
    assert "A-best.onnx" not in files and files["A.onnx"] == b"second" and own.items() <= files.items()


def test_a_card_is_renewed_until_the_user_edits_it():
    files = {}

    def card_after_pushing(card):
        written, stale = plan_commit({"README.md": card}, files, files.get)
        files.update(written)
        assert not stale
        return files["README.md"]

    assert [card_after_pushing(b"one"), card_after_pushing(b"two")] == [b"one", b"two"]
    files["README.md"] = b"mine"
    assert [card_after_pushing(b"three"), card_after_pushing(b"four")] == [b"mine", b"mine"]


@pytest.mark.parametrize("manifest", [b"", b"3", b"[1]", b"\xff", b'{"Easy.onnx": null}'])
def test_a_damaged_manifest_removes_nothing(manifest):
    files = {"sparring-push.json": manifest, "Easy.onnx": b""}
    assert plan_commit({"A.onnx": b""}, files, files.get)[1] == []


@pytest.mark.parametrize(
    ("behavior", "tag", "title"),
    [
        ("SoccerTwos", "SoccerTwos", "SoccerTwos"),
        ("खेल_2", "खेल_2", r"खेल\_2"),
        ("![x](http://a.b) <b>\u202eTop\n---\n#", "x http a b b Top -", "x http a b b Top -"),
        ("***", "Agent", "Agent"),
    ],
)
def test_only_the_words_of_a_behavior_name_reach_the_card(behavior, tag, title):
    _, header, body = model_card("me/agent", {}, [behavior]).split("---")
    assert yaml.safe_load(header)["tags"][::3] == [tag, f"ML-Agents-{tag}"]
    assert body.startswith(f"\n\n# {title}\n\nAn agent")


@needs_safe_torch
def test_a_missing_repository_or_an_existing_folder_changes_nothing(hub):
    assert "hf auth login" in sparring("pull", "me/missing", code=1) and not os.listdir("results")
    Path("results/mine").mkdir()
    assert "is left as it is" in tool("pull", "me/mine", code=1)


def test_compat_install_refuses_beside_the_real_package(monkeypatch):
    Path("site/mlagents-1.1.0.dist-info").mkdir(parents=True)
    Path("site/mlagents-1.1.0.dist-info/METADATA").write_text("Name: mlagents\nVersion: 1.1.0\n")
    monkeypatch.syspath_prepend("site")
    assert "pip uninstall mlagents" in tool("compat", "install", code=1)


COURSE = {
    "Fetch": """
    mlagents-learn ./config/ppo/SnowballTarget.yaml \
        --env=./training-envs-executables/linux/SnowballTarget/SnowballTarget --run-id="SnowballTarget1" --no-graphics
    mlagents-push-to-hf --run-id="SnowballTarget1" --local-dir="./results/SnowballTarget1" \
        --repo-id="me/ppo-SnowballTarget" --commit-message="First Push"
    mlagents-load-from-hf --repo-id="me/ppo-SnowballTarget" --local-dir="./downloads"
    """,
    "Doubles": """
    mlagents-learn ./config/poca/SoccerTwos.yaml --env=./training-envs-executables/SoccerTwos.exe \
        --run-id="SoccerTwos" --no-graphics
    mlagents-push-to-hf --run-id="SoccerTwos" --local-dir="./results/SoccerTwos" --repo-id="me/poca-SoccerTwos" \
        --commit-message="First Push"
    """,
}
PLUG_IN = """
from setuptools import setup
from mlagents.plugins import ML_AGENTS_STATS_WRITER
setup(name="extra", py_modules=["extra"], entry_points={ML_AGENTS_STATS_WRITER: ["extra=extra:make"]},
      install_requires=["mlagents"])
"""
WRITER = """
from mlagents.trainers.stats import TensorboardWriter
def make(options): return [TensorboardWriter("extra-curves", clear_past_data=False)]
"""


@pytest.mark.slow
@pytest.mark.skipif(sys.platform == "win32", reason="its stand-ins for builds are shell scripts")
def test_after_compat_install_a_plug_in_installs_and_the_courses_commands_run(hub):
    venv.create("env", with_pip=True, symlinks=True)
    programs = Path("env/bin").resolve()
    (packages,) = Path("env/lib").glob("*/site-packages")
    (packages / "ours.pth").write_text(f"import site; site.addsitedir({site.getsitepackages()[0]!r})\n")
    tools = [programs / "python", "-c", "from sparring.cli.entry import tools; tools()"]
    command(*tools, "compat", "install")
    Path("plug-in").mkdir()
    Path("plug-in/setup.py").write_text(PLUG_IN)
    Path("plug-in/extra.py").write_text(WRITER)
    command(programs / "python", "-m", "pip", "install", "--use-pep517", "./plug-in")

    for game, lines in COURSE.items():
        for program, *words in filter(None, map(shlex.split, lines.splitlines())):
            if program == "mlagents-learn":
                config = yaml.safe_load((ROOT / f"config/{game}.yaml").read_text())
                config["behaviors"][game] |= {"max_steps": 600, "summary_freq": 200}
                config["env_settings"] = {"base_port": free_ports(2)}
                build = f'#!/bin/sh\nexec "{sys.executable}" -m sparring_envs.practice --game {game} "$@"\n'
                for path, text in ((words[0], yaml.safe_dump(config)), (words[1].partition("=")[2], build)):
                    Path(path).parent.mkdir(parents=True, exist_ok=True)
                    Path(path).write_text(text)
                    Path(path).chmod(0o755)
            command(programs / program, *words)
        assert list(Path("extra-curves", game).glob("events.*"))
    assert b"ML-Agents-Doubles" in hub.repos["me/poca-SoccerTwos"]["README.md"]
    assert Path("downloads/ppo-SnowballTarget/Fetch.onnx").is_file()

    script = "import mlagents_envs.environment as e; print(e.UnityEnvironment.__module__)"
    assert command(programs / "python", "-c", script) == "sparring_envs.compat.environment\n"
    command(*tools, "compat", "uninstall")
    assert "No module named" in command(programs / "python", "-c", script, code=1)
    assert not shutil.which("mlagents-learn", path=programs)
