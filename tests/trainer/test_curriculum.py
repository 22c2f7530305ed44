import json
import logging
from pathlib import Path

import numpy as np
import pytest

from sparring.training.curriculum import BehaviorProgress, Curriculum
from support.offline import run_settings
from support.runs import checkpoint, learn, scalars, tiny
from support.simulated_run import episodes as ended


def config(block=None, **criteria):
    lessons = [
        {"name": "Low", "value": 1, "completion_criteria": {"behavior": "Odd", **criteria}},
        {"name": "High", "value": 2},
    ]
    return {
        "default_settings": block or tiny(self_play={}),
        "environment_parameters": {"wall": {"curriculum": lessons}},
    }


def episodes_until_passed(criteria, episodes):
    """Each episode is its reward, group reward, statistic, progress and Elo."""
    curriculum = Curriculum(run_settings(config(**criteria)), seed=0)
    for count, (reward, group_reward, statistic, *standing) in enumerate(episodes, start=1):
        curriculum.observe_statistic("Wins", [statistic])
        curriculum.observe("Odd", BehaviorProgress(*standing), ended(reward, 1, group_reward=group_reward))
        if curriculum.advance():
            return count
    return None


@pytest.mark.parametrize(
    ("measure", "column"), [("reward", 0), ("group_reward", 1), ("statistic", 2), ("progress", 3), ("elo", 4)]
)
def test_each_measure_ends_a_lesson_and_no_other_does(measure, column):
    criteria = {"measure": measure, "threshold": 0.5, "min_lesson_length": 4, "signal_smoothing": False}
    criteria |= {"statistic": "Wins"} if measure == "statistic" else {}
    good = np.eye(5)[column]
    # A window of 4 is above a half at the third good episode.
    assert episodes_until_passed(criteria, [1 - good] * 6 + [good] * 6) == (9 if column < 3 else 7)
    assert episodes_until_passed(criteria, [good] * 6) == 4


def test_smoothing_is_by_episode_and_one_lucky_episode_is_not_enough():
    zero, one = np.zeros(5), np.ones(5)
    # From 0, the smoothed value goes 0.75, 0.94, 0.98.
    assert episodes_until_passed({"threshold": 0.95, "min_lesson_length": 1}, [zero] + [one] * 9) == 4
    assert episodes_until_passed({"threshold": 0.5}, [one] + [zero] * 20) is None
    assert episodes_until_passed({"threshold": -0.8, "min_lesson_length": 1}, [-one] * 20) is None


def test_a_lucky_stretch_does_not_pass_a_lesson_but_a_lasting_rise_does():
    wins = np.repeat(1.0 * (np.random.default_rng(0).random((5000, 1)) < 0.5), 5, axis=1)
    criteria = {"threshold": 0.75, "min_lesson_length": 10}
    assert episodes_until_passed(criteria, wins) is None
    assert 5010 < episodes_until_passed(criteria, [*wins, *np.ones((100, 5))]) < 5070


def test_one_report_of_a_rare_statistic_is_not_enough():
    curriculum = Curriculum(run_settings(config(measure="statistic", statistic="Wins", min_lesson_length=3)), seed=0)
    passed = []
    for _ in range(3):
        curriculum.observe_statistic("Wins", [1])
        curriculum.observe("Odd", BehaviorProgress(0, None), ended(1, 50, group_reward=1))
        passed.append(bool(curriculum.advance()))
    assert passed == [False, False, True]


def test_a_resumed_lesson_is_found_by_its_name(caplog):
    whole = config(measure="progress")
    before = Curriculum(run_settings(whole), seed=0)
    before.lessons["wall"] = 1
    lessons, found = whole["environment_parameters"]["wall"]["curriculum"], []
    for _ in range(2):
        lessons.insert(0, lessons[0] | {"name": "New"})
        (after := Curriculum(run_settings(whole), seed=0)).load_state_dict(before.state_dict())
        found.append(after.lessons["wall"])
        lessons[-1]["name"] = "Renamed"
    assert found == [2, 1] and caplog.text.count("which it now lacks") == 1


def test_a_summary_says_what_holds_a_lesson_back(caplog):
    curriculum = Curriculum(run_settings(config(threshold=0.8, min_lesson_length=100)), seed=0)
    curriculum.observe("Odd", BehaviorProgress(0, None), ended(0.25, 37, group_reward=0.25))
    with caplog.at_level(logging.INFO, "sparring"):
        curriculum.explain("Odd")
    assert caplog.messages == [
        "Parameter 'wall' is in lesson 'Low' (1 of 2). Its reward is 0.250 against a threshold of 0.8. "
        "Waiting for the measure to pass the threshold and more episodes (37 of 100, min_lesson_length)."
    ]


def received():
    rows = [json.loads(line) for line in Path("parameters.jsonl").read_text().splitlines()]
    Path("parameters.jsonl").unlink()
    return {name: np.array([row[name] for row in rows]) for name in rows[0]}


def test_the_game_gets_samplers_and_lessons_and_a_resume_starts_at_the_saved_one():
    whole = config(tiny(max_steps=1200), measure="statistic", statistic="Frame", threshold=100, require_reset=True)
    samplers = {
        "uniform": {"min_value": 2, "max_value": 3},
        "gaussian": {"mean": 10, "st_dev": 0.5},
        "multirangeuniform": {"intervals": [[0, 1], [7, 8]]},
    }
    whole["environment_parameters"] |= {
        name: {"sampler_type": name, "sampler_parameters": each} for name, each in samplers.items()
    }
    plan = {"note_parameters": True, "statistics": ["Frame"]}
    assert "Parameter 'wall' is in lesson 'High' and has value 2.0." in learn(whole, plan=plan)
    got = received()
    assert set(got["wall"][:100]) == {1} and set(got["wall"][115:]) == {2}
    assert set(got["uniform"] // 1) == {2} and set(got["multirangeuniform"] // 1) == {0, 7}
    assert (got["gaussian"].mean(), got["gaussian"].std()) == pytest.approx((10, 0.5), abs=0.15)
    assert list(scalars()["Environment/Lesson Number/wall"].values()) == [0] * 4 + [1] * 8
    whole["default_settings"]["max_steps"] = 1300
    learn(whole, "--resume", plan=plan)
    assert set(received()["wall"]) == {2}


@pytest.mark.parametrize(
    ("criteria", "nearest"), [({"behavior": "Od"}, "Odd"), ({"measure": "statistic", "statistic": "wins"}, "Wins")]
)
def test_an_unknown_name_is_not_awaited_for_ever(criteria, nearest):
    text = learn(config(tiny(max_steps=10**9), **criteria), plan={"statistics": ["Wins", "Frame"]}, code=1)
    assert f"Did you mean {nearest!r}? Correct the name" in text and checkpoint().step >= 500
