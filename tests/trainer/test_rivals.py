"""Self-play on all seats: noticing rivals, the results of matches, ratings, and convergence."""

import json
import re

import numpy as np
import pytest
import yaml

import sparring
from sparring.base.state import Random
from sparring.learning.algorithms.replay import ReplayBuffer
from sparring.networks.devices import CPU
from sparring.saving.checkpoint import read_checkpoint
from sparring.stats.matches import by_stakes, performance_rating
from support.odd_player import make_spec
from support.offline import Offline
from support.runs import RUN, checkpoint, evaluate, figures, learn, scalars, tiny, tool
from support.scripted_game import Record, ScriptedGame

SMALL = {
    "trainer_type": "auto",
    "hyperparameters": {"steps_per_update": 25, "batch_size": 32, "critic_units": 32},
    "network_settings": {"hidden_units": 32},
    "threaded": False,
    "summary_freq": 2000,
}
RARE_UPDATES = {"batch_size": 1024, "buffer_size": 1024}


def tables(pay, choices=2, names=("A?team=0", "A?team=1"), count=8):
    """Matches of one step. `pay(own, others)` is a seat's reward, from its choice and the other seats'."""
    seats = len(names)

    def script(game):
        records = []
        for agent in range(count * seats):
            table, seat = divmod(agent, seats)
            if game.actions:
                others = [game.actions[table * seats + each] for each in range(seats) if each != seat]
                records.append(Record(agent, reward=pay(game.actions[agent], others), done=True, name=names[seat]))
            records.append(Record(agent, name=names[seat]))
        return records

    game = ScriptedGame(script)
    game.spec = make_spec([(1,)], 0, (choices,))
    return game


def higher_wins(own, others):
    return np.sign(own - others[0])


def chances(path):
    return sparring.load_policy(path, outputs=["probabilities"]).act([np.zeros((1, 1), "f")]).probabilities[0][0]


@pytest.mark.slow
def test_rock_paper_scissors_with_unequal_stakes_converges(monkeypatch):
    # Rock against scissors pays 2, so the equilibrium plays paper half of the time.
    payoffs = np.array([[0, -1, 2], [1, 0, -1], [-2, 1, 0]])
    tables(lambda own, others: payoffs[own, others[0]], choices=3, count=16).plug_in(monkeypatch)
    text = learn(
        {"trainer_type": "auto", "max_steps": 100_000, "threaded": False, "hyperparameters": {"steps_per_update": 8}}
    )
    assert "auto begins self-play." in text and "WARNING" not in text
    assert chances(RUN / "A/A-best.pt") == pytest.approx([0.25, 0.5, 0.25], abs=0.06)
    assert "Leave Deterministic Inference unticked" in tool("export", "ppo")


@pytest.mark.parametrize(
    "names", [("A?team=0", "A?team=1"), pytest.param(("A?team=0", "B?team=1"), marks=pytest.mark.slow)]
)
def test_rivals_are_noticed_rated_and_resumed(names, monkeypatch):
    game = tables(higher_wins, names=names).plug_in(monkeypatch)
    text = learn(SMALL | {"max_steps": 8000})
    assert "'A' gains what other teams lose" in text and "WARNING" not in text
    behaviors = {name.partition("?")[0] for name in names}
    steps = sum(checkpoint(name).step for name in behaviors)
    assert 0.02 < 2 * (1 - steps / (16 * game.time)) < 0.11  # The share of the matches that were for rating.
    # The best policy wins half of its matches against random play and draws the rest, which is 191 Elo.
    curves = scalars("A")
    assert np.mean(list(curves["Self-play/Wins Against Random"].values())) == pytest.approx(0.5, abs=0.15)
    best = read_checkpoint(RUN / "A/A-best.pt")
    assert best.score.measure == "Elo" and 1300 < best.score.value < 1650 and chances(RUN / "A/A-best.pt")[1] > 0.9
    assert yaml.safe_load((RUN / "configuration.yaml").read_text())["behaviors"]["A"]["self_play"]["all_seats"]
    before = json.loads((RUN / "run_logs/training_status.json").read_text())["A"]["elo"]
    tables(higher_wins, names=names).plug_in(monkeypatch)
    assert "begins self-play" not in learn(SMALL | {"max_steps": 8300}, "--resume")
    assert json.loads((RUN / "run_logs/training_status.json").read_text())["A"]["elo"] == before > 1250


@pytest.mark.slow
def test_among_four_teams_equal_play_is_rated_as_equal(monkeypatch):
    random, turn = np.random.default_rng(0), iter(range(10**9))
    winners = random.integers(4, size=10**5)

    def by_lot(own, others):
        match, seat = divmod(next(turn), 4)
        return 1 if winners[match] == seat else -1

    tables(by_lot, names=[f"A?team={team}" for team in range(4)], count=4).plug_in(monkeypatch)
    learn(
        tiny(
            max_steps=30_000,
            summary_freq=3000,
            self_play={"all_seats": True},
            hyperparameters=RARE_UPDATES,
        )
    )
    assert np.mean(list(scalars("A")["Self-play/ELO"].values())) == pytest.approx(1200, abs=110)


@pytest.mark.parametrize("written", [{}, {"self_play": None}])
def test_teams_that_cooperate_or_are_told_not_to_get_no_self_play(written, monkeypatch):
    tables(higher_wins if written else lambda own, others: own + others[0]).plug_in(monkeypatch)
    text = learn(SMALL | {"max_steps": 3500} | written)
    assert checkpoint("A").settings["self_play"] is None and bool(written) != ("no self-play for now" in text)


@pytest.mark.parametrize(
    ("rewards", "timed_out", "result"),
    [
        ([0, 0, 0, 0, 0, 1], False, 1),
        ([0, 1, 0, 0, 0, 0], False, 1),
        ([0, 0, 0, 0, 0, 0], False, 0.5),
        ([-0.01, 1, -0.01, -0.01, -0.01, -0.01], True, 1),
        ([0, 0, 0, 0, 0, -1], True, 0),
        ([0, 1, 0, -1, 0, 0], True, None),
        ([-0.01] * 6, True, None),
    ],
)
def test_a_match_counts_once_and_goals_decide_it_when_time_runs_out(rewards, timed_out, result, monkeypatch):
    def script(game):
        paid = {"group_reward": [0, *rewards][min(game.time - 1, 6)], "group": 1}
        ended = {"done": True, "interrupted": timed_out} if game.time == 7 else {}
        return [Record(agent, **paid, **ended) for agent in range(3)]

    run = Offline(None, tiny("poca"), games=ScriptedGame(script))
    run.play(18, learn=False)
    results = run.batches[-1].episodes.result
    assert results[~np.isnan(results)].tolist() == ([] if result is None else [result])


def test_the_performance_rating_inverts_elos_formula():
    results = np.repeat([1, 0.5, 0], [7000, 1000, 2000])
    rating = performance_rating(np.full(10_000, 1500), results, 1200)
    assert rating.mean == pytest.approx(1500 + 400 * np.log10(3), abs=0.2)
    assert rating.error == pytest.approx(400 / np.log(10) / np.sqrt(10_000 * 0.75 * 0.25), rel=0.01)
    assert 1200 < performance_rating(np.full(30, 1200), np.ones(30), 1200).mean < 2000


def test_small_pots_count_for_less_than_large_ones():
    results, last_rewards = np.array([1, 1, 0, 1, np.nan]), np.array([1, 1, -2, 0, 0])
    assert by_stakes(results, last_rewards, 2).tolist() == [0.75, 0.75, 0, 1, 0.5]


def test_recency_favours_the_newest_rows_of_a_ring():
    replay = ReplayBuffer(1000)
    replay.add({"age": np.arange(700, 0, -1) + 999, "position": np.zeros(700, int), "remaining": np.ones(700, int)})
    replay.add({"age": np.arange(1000)[::-1], "position": np.zeros(1000, int), "remaining": np.ones(1000, int)})
    ages = replay.sample(20_000, Random(0), CPU, recency=3)["age"].numpy()
    assert [np.mean(ages < edge) for edge in (100, 500)] == pytest.approx([1 - 0.9**3, 1 - 0.5**3], abs=0.01)


@pytest.mark.slow
def test_skills_are_measured_against_the_games_own_opponent():
    learn(SMALL | {"max_steps": 6000}, "--env", "practice:TicTacToe")
    assert "an opponent of its own" in tool("skills", "ppo", "--episodes", 8, code=1)
    tool("skills", "ppo", "--episodes", 40, "--env-args", "--opponent", "random")
    assert re.search(r"Its score is -?0\.\d+ \(reward\)", tool("export", "ppo", "--skill", 1))


@pytest.mark.slow
def test_tic_tac_toe_becomes_hard_to_beat_and_its_skills_finish_in_order():
    learn({"trainer_type": "auto", "max_steps": 150_000}, "--env", "practice:TicTacToe")
    against = "--episodes", 1000, "--env-args", "--opponent", "perfect"
    assert evaluate(RUN / "TicTacToe-best.onnx", *against)["TicTacToe"]["mean"] > -0.1
    for skill in (0.2, 0.6, 1):
        tool("export", "ppo", "--skill", skill, "--output", f"{skill}.onnx")
    table = figures("tournament", "0.2.onnx", "0.6.onnx", "1.onnx", "--env", "practice:TicTacToe")
    assert table["ranking"] == ["1.onnx", "0.6.onnx", "0.2.onnx"]


@pytest.mark.slow
def test_a_side_that_is_harder_to_play_is_not_rated_lower(monkeypatch):
    random, turn = np.random.default_rng(0), iter(range(10**9))
    first_wins = random.random(10**5) < 0.85

    def by_lot(own, others):
        match, seat = divmod(next(turn), 2)
        return 1 if first_wins[match] != seat else -1

    tables(by_lot, names=("A?team=0", "B?team=1")).plug_in(monkeypatch)
    learn(tiny(max_steps=20_000, summary_freq=2000, self_play={"all_seats": True}, hyperparameters=RARE_UPDATES))
    for name in "AB":
        assert np.mean(list(scalars(name)["Self-play/ELO"].values())) == pytest.approx(1200, abs=120)


def test_returns_from_before_self_play_are_not_taken_for_ratings(monkeypatch):
    for steps, more, flags in ((600, {}, []), (700, {"self_play": {"all_seats": True}}, ["--resume"])):
        tables(higher_wins).plug_in(monkeypatch)
        learn(tiny(max_steps=steps, **more), *flags)
    assert list(scalars("A")["Self-play/ELO"].values()) == [1200]


def test_a_side_that_always_loses_is_a_rival_too(monkeypatch):
    turn = iter(range(10**9))
    tables(lambda own, others: (-1) ** next(turn)).plug_in(monkeypatch)
    assert "gains what other teams lose" in learn(SMALL | {"max_steps": 450})


def test_a_turn_based_game_with_one_table_is_played():
    """A team may then report only an ending, and want no action."""
    learn(tiny(), "--env", "practice:TicTacToe", "--max-lifetime-restarts", 0, "--env-args", "--agents", 2)
    assert checkpoint("TicTacToe").step > 300
