"""How episodes end, and what `doctor`, `learn`, `explain` and `skills` conclude from it."""

import re

import numpy as np
import pytest

from sparring.stats.endings import ENDINGS, Outcome, ending_of, reward_flaws
from sparring.stats.intervals import Estimate
from sparring.tools.doctor import survey
from sparring.tools.playing.findings import differs_if_deterministic
from support.runs import evaluate, figures, learn, scalars, tiny, tool
from support.scripted_game import Record, ScriptedGame, episodes

QUITTING, FARMING = "Ending early pays better than winning", "Running out the clock pays better than winning"


def walk(step, goal, cliff=None, coin=0.0, limit=12, to_group=False):
    """Action 1 goes toward a goal 3 ahead, and 0 back, perhaps to a `cliff`. A step back earns `coin`."""
    place, age = np.zeros((2, 16), int)

    def script(game):
        records = []
        for agent in range(16):
            reward = 0
            if agent in game.actions and not game.fresh:
                forward = game.actions[agent]
                place[agent] = max(place[agent] + 2 * forward - 1, -1 if cliff is not None else 0)
                age[agent] += 1
                reward = step + coin * (not forward)
                ended = place[agent] in (-1, 3)
                if ended or age[agent] == limit:
                    reward += {3: goal, -1: cliff}.get(place[agent], 0)
                    records.append(Record(agent, place[agent], **paid(agent, reward), done=True, interrupted=not ended))
                    place[agent] = age[agent] = reward = 0
            place[agent], age[agent] = (0, 0) if game.fresh else (place[agent], age[agent])
            records.append(Record(agent, place[agent], **paid(agent, reward)))
        return records

    def paid(agent, reward):
        return {"group_reward": reward, "group": agent + 1} if to_group else {"reward": reward}

    return ScriptedGame(script)


GAMES = {
    "a costly way past a free cliff": (lambda: walk(-0.5, 0.8, cliff=0), QUITTING),
    "a timer that a small penalty stops": (lambda: walk(-30, 50, cliff=-5), QUITTING),
    "a group whose way costs too much": (lambda: walk(-1, 1.5, cliff=1, to_group=True), QUITTING),
    "a coin that comes back": (lambda: walk(0, 1, coin=0.5, limit=8), FARMING),
    "a bonus for staying alive": (lambda: walk(1, 1, limit=12), FARMING),
    "a group that is paid to wait": (lambda: walk(0.1, 0.1, to_group=True), FARMING),
    "sound, with a cliff": (lambda: walk(-0.01, 1, cliff=-1), None),
    "sound, with coins": (lambda: walk(0, 10, coin=0.1), None),
    "survival": (lambda: walk(1, 0, cliff=0, limit=4), None),
    "an end with no reward": (lambda: walk(0, 0, coin=1), None),
}


def found_in(text):
    return re.findall(f"{QUITTING}|{FARMING}", text)


@pytest.mark.parametrize(
    ("last", "highest", "timed_out", "ending"),
    [
        (1, 0, False, "won"),
        (1, 0.1, False, "won"),
        (1, 1, False, "other"),
        (0, 0, False, "other"),
        (-1, 0.1, False, "lost"),
        (1, 0, True, "timed out"),
    ],
)
def test_an_ending_goes_by_the_last_reward_and_the_max_step_flag(last, highest, timed_out, ending):
    assert ENDINGS[ending_of(last, highest, timed_out)] == ending


def test_a_fall_while_taking_a_coin_is_no_win():
    falls, survivals = [Outcome(0, 5, 1.5, 1.1, 0.1)] * 5, [Outcome(2, 40, 6, 0.1, 1.1)] * 20
    assert not reward_flaws(falls + survivals)
    assert reward_flaws(falls + [each._replace(highest_reward=0.1) for each in survivals]).keys() == {"farming"}


def test_a_flaw_shows_its_evidence():
    wins = [Outcome(0, 6, -2, 0.5), *[Outcome(0, 9, -3.5, 0.5)] * 2]
    (message,) = reward_flaws([*wins, *[Outcome(1, 2, -1, -0.5)] * 9]).values()
    assert "9 of 9 such episodes returned -1 in 2 steps, against -3 in 8 steps for 3 wins." in message


@pytest.mark.slow
@pytest.mark.parametrize("name", GAMES)
def test_doctor_learn_and_explain_each_name_a_flawed_reward_once_and_no_sound_one(name, monkeypatch):
    game, flaw = GAMES[name]
    monkeypatch.setattr(survey, "EXCHANGES", 400)
    monkeypatch.setattr("sparring.cli.prepare.examine", lambda settings: [])
    monkeypatch.setattr("sparring.tools.explanation.explain.draw", lambda *arguments: b"")
    expected = [flaw] if flaw else []
    game().plug_in(monkeypatch)
    assert found_in(tool("doctor", "--editor", code=bool(flaw))) == expected
    game().plug_in(monkeypatch)
    numbers = {"batch_size": 256, "buffer_size": 256, "num_epoch": 1}
    assert found_in(learn(tiny(max_steps=3000, summary_freq=3000, hyperparameters=numbers))) == expected
    game().plug_in(monkeypatch)
    assert found_in(tool("explain", "ppo", "--episodes", 100)) == expected


def test_every_tool_shows_each_endings_share_length_and_return(monkeypatch):
    """Of four agents, one wins after 2 steps, one loses after 3, and two are paid 0.1 a step until Max Step, 6."""

    def script(game):
        records = []
        for agent, (length, last) in enumerate([(2, 1), (3, -1), (6, 0.1), (6, 0.1)]):
            if ends := (game.time - 1) % length == 0:
                records.append(Record(agent, reward=last, done=True, interrupted=length == 6))
            records.append(Record(agent, reward=0.1 * (length == 6 and not ends)))
        return records

    ScriptedGame(script).plug_in(monkeypatch)
    learn(tiny(max_steps=500, summary_freq=240))
    curves = {tag.removeprefix("Endings/"): each[480] for tag, each in scalars("A").items() if "Endings/" in tag}
    by_ending = {"Won": (3 / 7, 2, 1), "Lost": (2 / 7, 3, -1), "Timed Out": (2 / 7, 6, 0.6), "Other": (0,)}
    names = "Share", "Length", "Return"
    expected = {f"{key} {name}": each for key, own in by_ending.items() for name, each in zip(names, own, strict=False)}
    assert curves == pytest.approx(expected, abs=0.02)
    ScriptedGame(script).plug_in(monkeypatch)
    line = "won 25% (2 steps, return 1), lost 25% (3 steps, return -1), timed out 50% (6 steps, return 0.6)"
    assert f"Endings: {line}" in tool("eval", "ppo", "--episodes", 8)


def test_the_worst_episode_is_no_win_and_an_untrained_model_is_told_from_a_trained_one(monkeypatch):
    monkeypatch.setattr("sparring.tools.explanation.explain.draw", lambda *arguments: b"")
    walk(1, 1).plug_in(monkeypatch)
    learn(tiny(max_steps=20))
    walk(1, 1).plug_in(monkeypatch)
    text = tool("explain", "ppo")
    assert "The worst episode: 12 steps" in text and "It does no better than random play" in text
    walk(-0.05, 1).plug_in(monkeypatch)
    learn(tiny(max_steps=2500, hyperparameters={"learning_rate": 0.02}), "--force")
    walk(-0.05, 1).plug_in(monkeypatch)
    assert figures("explain", "ppo")["findings"] == []


def test_explain_and_skills_say_that_a_weak_bot_is_perfect_with_deterministic_inference(monkeypatch):
    monkeypatch.setattr("sparring.tools.explanation.explain.draw", lambda *arguments: b"")
    walk(0, 1, cliff=-1).plug_in(monkeypatch)
    learn(tiny(max_steps=900, hyperparameters={"learning_rate": 0.002}))
    for command in ("explain", "skills"):
        walk(0, 1, cliff=-1).plug_in(monkeypatch)
        assert "Deterministic Inference: it returns 1, against" in tool(command, "ppo")


def test_a_small_or_unsure_difference_with_deterministic_inference_is_no_finding():
    sampled = Estimate(100, 4.2, 1)
    assert "Leave that box unticked" in differs_if_deterministic(sampled, Estimate(100, 1.6, 4), -1, 5)
    assert not differs_if_deterministic(sampled, Estimate(100, 4.9, 0), -1, 5)
    assert not differs_if_deterministic(sampled, Estimate(5, 1.6, 9), -1, 5)


def test_a_run_that_was_never_rewarded_says_so_as_does_doctor(monkeypatch):
    monkeypatch.setattr(survey, "EXCHANGES", 100)
    monkeypatch.setattr("sparring.cli.prepare.examine", lambda settings: [])
    walk(-0.01, 0, limit=2).plug_in(monkeypatch)
    text = learn(tiny(max_steps=10**6, stop={"patience": 500}))
    assert text.count("WARNING") == 1 and "It has never been rewarded" in text and "returns -0.02" in text
    walk(-0.01, 0, limit=2).plug_in(monkeypatch)
    assert "No reward came in" in tool("doctor", "--editor", code=1)


def test_eval_gives_one_that_left_its_group_what_the_group_earned_later(monkeypatch):
    def script(game):
        early = [Record(1, done=True, group=1)] if game.time % 6 == 2 else []
        early += [Record(1, group=1)] if game.time % 6 in (0, 1) else []
        return episodes(game.time, [0], length=6, reward=0, group_reward=1, group=1) + early

    ScriptedGame(script).plug_in(monkeypatch)
    learn(tiny("poca", max_steps=30))
    ScriptedGame(script).plug_in(monkeypatch)
    score = evaluate("ppo", "--episodes", 10)["A"]
    assert score["returns"] == [1] * 10 and score["endings"].keys() == {"won"}
