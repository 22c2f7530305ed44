import re
import socket
from pathlib import Path

import pytest
import yaml

from sparring.tools.doctor import diagnosis, starter, survey
from sparring_envs.practice.catalog import WITH_EXPERT
from support.marks import slow
from support.odd_player import make_spec
from support.runs import evaluate, learn, tool
from support.scripted_game import Record, ScriptedGame
from support.targets import target_of

FLAWS = {
    "constant": "is constant",
    "huge": r"has huge values, up to \S+, in values 2\.",
    "nan": r"sends NaN or infinity, in values 5\.",
    "black": "is black",
    "nan_reward": "A reward is NaN",
    "no_reward": "No reward came",
    "dwarfing": "A reward of size 500 dwarfs the rest, near 0.1",
    "endless": "Episodes never end",
}


def problems(text):
    return re.findall("PROBLEM: (.*)", text)


@pytest.mark.parametrize("flaw", [*(each for each in FLAWS if each != "endless"), *slow("endless")])
def test_each_planted_flaw_is_found_and_nothing_else(flaw, monkeypatch):
    monkeypatch.setattr(survey, "EXCHANGES", 150)
    monkeypatch.setattr("sparring.tools.doctor.diagnosis.LONG_EPISODE", 120)
    (found,) = problems(tool("doctor", "--seconds", 5 if flaw == "endless" else 100, plan={"planted": flaw}, code=1))
    assert re.search(FLAWS[flaw], found)


@pytest.mark.slow
@pytest.mark.parametrize("game", WITH_EXPERT)
def test_it_is_quiet_on_sound_games_and_its_config_fits_them(game):
    text = tool("doctor", "--write-config", "start.yaml", "--env", f"practice:{game}", code=game == "Maze")
    # Maze is made so that random play earns nothing.
    assert [each[:14] for each in problems(text)] == ["No reward came"] * (game == "Maze")
    config = yaml.safe_load(Path("start.yaml").read_text())
    for block in config["behaviors"].values():
        assert block["trainer_type"] == "auto"
        assert "self_play" not in block
    assert "It will choose dac" in Path("start.yaml").read_text()
    assert ("#self_play" in Path("start.yaml").read_text()) == (game in ("Doubles", "Duel", "Scrum"))
    assert "is fine" in tool("check", "start.yaml")
    assert "is left as it is" in tool("doctor", "--write-config", "start.yaml", code=1)


def test_the_facts_are_those_of_the_game(monkeypatch):
    monkeypatch.setattr(survey, "EXCHANGES", 100)
    text = tool("doctor", plan={"behaviors": {"Odd?team=2": {"shapes": [[3]], "branches": [2, 3], "agents": 5}}})
    assert "Agents: 5, in teams [2]" in text and "shape (3,)" in text and "discrete branches [2, 3]" in text
    assert re.search(r"Episodes: \d+, of \d to 7 steps", text)


@pytest.mark.parametrize(
    ("speed", "cores", "minutes", "advice"),
    [(250, 8, 10, "--num-envs 4"), (50, 4, 50, "--num-envs 3"), (250, 2, 10, "more agents"), (9000, 8, 3, "not help")],
)
def test_the_time_estimate_follows_the_games_speed_and_the_cores(speed, cores, minutes, advice, monkeypatch):
    monkeypatch.setattr(starter, "usable_cores", lambda: cores)
    seen = survey.Survey("B", make_spec([(3,)], 2))
    seen.steps = 10 * speed
    time, _, copies = starter.time_estimate(seen, 10, copies=1)
    assert f"about {minutes} minutes, if it takes 150,000 steps" in time and advice in copies


@pytest.mark.parametrize(("shape", "continuous", "is_offered"), [((3,), 2, False), ((3, 20, 20), 0, True)])
def test_the_starting_config_offers_memory_for_a_camera_and_not_for_vectors(shape, continuous, is_offered):
    seen = survey.Survey("B", make_spec([shape], continuous, (2,)))
    assert ("memory: {}" in starter.starting_config([seen])) == is_offered


def test_a_slow_game_is_not_failed_for_what_a_few_steps_cannot_show():
    seen = survey.Survey("B", make_spec([(1,)], 0, (2,)))
    game = ScriptedGame(lambda game: [Record(0)])
    for _ in range(28):
        seen.add(0, 0, game.poll()[0].records["A?team=0"], seen.spec.action_spec.empty_action(1))
    assert not list(diagnosis.problems(seen)) and any("Only 27 steps" in each for each in diagnosis.facts(seen, 20))


def test_the_installation_is_examined_alone(port):
    assert "Found no problem" in tool("doctor", "--torch-device", "cpu", "--env", "gym:CartPole-v1", "--seconds", 1)
    with socket.create_server(("127.0.0.1", port)):
        text = tool("doctor", "--editor-port", port, "--torch-device", "cuda:9", code=1)
    assert "cuda:9" in problems(text)[0] and f"port {port}" in problems(text)[1]


@pytest.mark.slow
@pytest.mark.parametrize("game", ["Balance", "Grid"])
def test_its_starting_config_learns(game):
    tool("doctor", "--write-config", "start.yaml", "--env", f"practice:{game}")
    config = yaml.safe_load(Path("start.yaml").read_text())
    config["behaviors"][game]["stop"] = {"reward": target_of(game)}
    text = learn(config, "--env", f"practice:{game}")
    print(re.search("Behavior .* stops at.*", text)[0], evaluate("ppo")[game]["mean"])
    assert "ended by stop.reward" in text
