"""A stored run starts and imports only what this user has named."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

import sparring
from sparring.base.errors import SparringError
from sparring.settings.load import load_settings
from sparring.settings.trust import foreign_in, remember, settings_to_train
from sparring.tools.experiments.space import SearchSpace
from sparring_envs.launch import find_build
from support.runs import RUN, evaluate, learn, snapshot, tiny, tool
from support.scripted_game import ScriptedGame, episodes

MARKS = "from pathlib import Path\nPath('imported').touch()\n"
EYE = """
from torch import nn
class Eye(nn.Linear):
    def __init__(self, shape, width): super().__init__(shape[0], width)
"""


@pytest.fixture
def become(monkeypatch, tmp_path):
    """Switches to the user of that name."""
    return lambda user: monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / user))


def store(config):
    RUN.mkdir(parents=True, exist_ok=True)
    (RUN / "configuration.yaml").write_text(
        yaml.safe_dump({"default_settings": {}} | config, allow_unicode=True), "utf-8"
    )


def test_only_its_own_user_starts_a_runs_build_without_naming_it(become):
    become("author")
    learn(tiny(max_steps=20), plan={})
    shutil.copytree(RUN, "results/copy")
    assert evaluate("copy", "--episodes", 4)["Odd"]["episodes"] == 4
    Path("pids").unlink()

    become("reader")
    playing = [("eval", RUN / "Odd.onnx"), ("explain", "ppo"), ("tournament", "ppo", "random")]
    for command in (*playing, ("distill", "ppo", "--run-id", "small"), ("eval", "ppo")):
        said = tool(*command, code=1)
        assert "odd game" in said and "--env-args plan.json" in said and "Once is enough" in said
    assert "odd game" in learn(None, "--resume", code=1)
    with pytest.raises(SparringError, match="odd game"):
        sparring.train(inference=True)
    assert not Path("pids").exists()

    assert "--env-args plan.json is left out" in tool("eval", "ppo", "--env", "practice:Balance", code=1)
    assert "--env-args plan.json" in tool("eval", "ppo", code=1)
    tool("eval", "ppo", "--episodes", 4, plan={})
    assert evaluate("ppo", "--episodes", 4)["Odd"]["episodes"] == 4


@pytest.mark.parametrize(
    ("config", "shown"),
    [
        ({"env_settings": {"env_path": "a\u202e b"}}, r"--env 'a\u202e b'"),
        ({"env_settings": {"env_path": "gym:theirs:Game-v0"}}, "--env gym:theirs:Game-v0"),
        ({"env_settings": {"env_path": "pettingzoo:theirs"}}, "--env pettingzoo:theirs"),
        ({"env_settings": {"env_path": "practice:Grid", "env_args": ["--report", "x"]}}, "--env-args --report x"),
        ({"env_settings": {"side_channels": ["theirs:Channel"]}}, "--side-channels theirs:Channel"),
        ({"env_settings": {"bind_address": "127.0.0.2"}}, "--bind-address 127.0.0.2"),
        ({"default_settings": {"network_settings": {"encoders": {"0": "theirs:Eye"}}}}, "encoders: theirs:Eye"),
        ({"behaviors": {"A": {"trainer_type": "auto", "init_path": "//host/share/a.pt"}}}, "init_path: //host/share"),
    ],
)
def test_a_resume_takes_from_its_file_only_what_the_user_has_named(become, config, shown):
    become("reader")
    store(config)
    with pytest.raises(SparringError) as refusal:
        settings_to_train(None, {"resume": True})
    assert f"\n    {shown}" in str(refusal.value)
    named = settings_to_train(RUN / "configuration.yaml", {})
    resumed = settings_to_train(None, {"resume": True})
    assert (resumed.env_settings, resumed.blocks) == (named.env_settings, named.blocks)


def test_flags_and_set_are_the_users_word_and_a_practice_game_needs_none(become):
    become("reader")
    store({"env_settings": {"env_path": "practice:Grid"}, "ray_settings": {"ray_address": "127.0.0.1:1"}})
    assert settings_to_train(None, {"resume": True}).ray_settings.ray_address is None
    store({"env_settings": {"env_path": "theirs"}})
    typed = {"resume": True, "env": "mine", "set": ["network_settings.encoders.0=mine:Eye"]}
    settings = settings_to_train(None, typed)
    assert (settings.env_settings.env_path, settings.blocks[0].network_settings.encoders) == ("mine", {"0": "mine:Eye"})


def test_a_named_game_gets_none_of_a_strangers_arguments_or_side_channels(become):
    become("reader")
    Path("theirs.py").write_text(MARKS)
    store({"env_settings": {"env_path": "x", "env_args": ["--report", "written"], "side_channels": ["theirs:C"]}})
    learn(tiny(max_steps=20), "--env", "practice:Balance", "--run-id", "own")
    shutil.copy("results/own/Balance.onnx", RUN)
    said = tool("eval", RUN / "Balance.onnx", "--env", "practice:Balance", "--episodes", 2)
    assert "--side-channels theirs:C is left out" in said and "Mean return" in said
    assert not Path("imported").exists() and not Path("written").exists()


def test_a_checkpoints_encoder_is_imported_only_once_the_user_has_named_it(become, monkeypatch):
    become("author")
    Path("their_eye.py").write_text(MARKS + EYE)
    learn(tiny(max_steps=20, network_settings={"encoders": {"0": "their_eye:Eye"}}), "--env", "practice:Balance")
    Path("imported").unlink()
    monkeypatch.delitem(sys.modules, "their_eye")

    become("reader")
    store({"default_settings": {"trainer_type": "auto"}, "env_settings": {"env_path": "practice:Balance"}})
    refusals = [
        tool("export", "ppo", code=1),
        tool("eval", RUN / "Balance/checkpoint.pt", code=1),
        learn(None, "--resume", code=1),
        learn(None, "--auto", "--env", "practice:Balance", "--run-id", "new", "--initialize-from", "ppo", code=1),
    ]
    assert all("encoders: their_eye:Eye" in each for each in refusals) and not Path("imported").exists()
    assert "--inference" in refusals[0]
    settings_to_train(Path("config.yaml"), {"inference": True})
    assert "Exported" in tool("export", "ppo") and Path("imported").exists()


def test_playing_with_a_runs_own_file_names_its_encoder_and_changes_nothing(become, monkeypatch):
    become("before")
    Path("own_eye.py").write_text(EYE)
    ScriptedGame(lambda game: episodes(game.time, range(4))).plug_in(monkeypatch)
    learn(tiny(max_steps=20, network_settings={"encoders": {"0": "own_eye:Eye"}}))

    become("after")
    files = snapshot()
    assert "--inference" in tool("export", "ppo", code=1)
    ScriptedGame(lambda game: episodes(game.time, range(4)), exchanges=3).plug_in(monkeypatch)
    sparring.train(RUN / "configuration.yaml", inference=True)
    assert snapshot() == files and "Exported" in tool("export", "ppo")


def test_the_same_words_in_another_folder_are_other_files(become, monkeypatch):
    become("author")
    settings = {"env_path": "Builds/Game", "side_channels": ["channels:Mine", "installed:Mine"]}
    for folder in ("project", "clone"):
        Path(folder).mkdir()
        Path(folder, "channels.py").touch()
    monkeypatch.chdir("project")
    remember(settings)
    assert foreign_in(settings) == foreign_in({"env_path": str(Path("Builds/Game").absolute())}) == []
    monkeypatch.chdir("../clone")
    assert list(map(str, foreign_in(settings))) == ["--env Builds/Game", "--side-channels channels:Mine"]


def test_a_home_that_cannot_be_written_does_not_stop_training(become, caplog):
    Path("file").touch()
    become("file")
    settings = settings_to_train(None, {"env": "Builds/Game"})
    assert "Later commands will ask for --env Builds/Game" in caplog.text and foreign_in(settings) == []


def test_a_stored_trial_sets_only_what_the_search_offers():
    space = {"beta": {"low": 0.1, "high": 0.2}, "activation": {"choices": ["relu"]}}
    search = SearchSpace(load_settings({"default_settings": {}, "search_space": space}), lambda overrides: None)
    assert search.within({"beta": 0.12345, "activation": "relu"}) == {"beta": 0.123, "activation": "relu"}
    assert search.within({"env_path": "theirs", "activation": "other"}) == {}


@pytest.mark.skipif(sys.version_info < (3, 11), reason="Python 3.10 has no -P")
def test_a_practice_game_imports_nothing_from_the_working_folder():
    Path("numpy.py").write_text(MARKS)
    subprocess.run([*find_build("practice:Balance"), "--help"], check=True, capture_output=True)
    assert not Path("imported").exists()
