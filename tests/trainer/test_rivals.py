"""Self-play on all seats: noticing rivals, the results of matches, ratings, and convergence."""

import itertools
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
from sparring.stats.matches import Matchmaker, Seat, match_results, performance_rating
from sparring.training.progress.rivals import Rivalry
from support.marks import slow
from support.odd_player import make_spec
from support.runs import RUN, checkpoint, evaluate, figures, learn, scalars, tiny, tool
from support.scripted_game import Record, ScriptedGame
from support.simulated_run import episodes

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


@pytest.mark.parametrize(("steps", "within"), [(25_000, 0.1), *slow((100_000, 0.06))])
def test_rock_paper_scissors_with_unequal_stakes_converges(steps, within, monkeypatch):
    # Rock against scissors pays 2, so the equilibrium plays paper half of the time.
    payoffs = np.array([[0, -1, 2], [1, 0, -1], [-2, 1, 0]])
    tables(lambda own, others: payoffs[own, others[0]], choices=3, count=16).plug_in(monkeypatch)
    text = learn(
        {"trainer_type": "auto", "max_steps": steps, "threaded": False, "hyperparameters": {"steps_per_update": 8}}
    )
    assert "auto begins self-play." in text and "WARNING" not in text
    assert chances(RUN / "A/A-best.pt") == pytest.approx([0.25, 0.5, 0.25], abs=within)
    assert "Leave Deterministic Inference unticked" in tool("export", "ppo")


@pytest.mark.parametrize(
    "names", [("A?team=0", "A?team=1"), pytest.param(("A?team=0", "B?team=1"), marks=pytest.mark.slow)]
)
def test_rivals_are_noticed_rated_and_resumed(names, monkeypatch):
    game = tables(higher_wins, names=names).plug_in(monkeypatch)
    text = learn(SMALL | {"max_steps": 8000})
    assert "'A' gains what others lose" in text and "WARNING" not in text
    behaviors = {name.partition("?")[0] for name in names}
    steps = sum(checkpoint(name).step for name in behaviors)
    assert 0.01 < 1 - steps / (16 * game.time) < 0.1  # The share of the steps that went to judging.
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


@pytest.mark.parametrize("written", [{}, *slow({"self_play": None})])
def test_teams_that_cooperate_or_are_told_not_to_get_no_self_play(written, monkeypatch):
    tables(higher_wins if written else lambda own, others: own + others[0]).plug_in(monkeypatch)
    text = learn(SMALL | {"max_steps": 3500} | written)
    assert checkpoint("A").settings["self_play"] is None and bool(written) != ("no self-play for now" in text)


def boards(rewards, timed_out=False, members=1):
    """Each board plays one of the matches in `rewards`, again and again. A match has both sides' rewards by step."""

    def script(game):
        records = []
        for (board, match), team, member in itertools.product(enumerate(rewards), range(2), range(members)):
            step = (game.time - 2) % len(match[team])
            # Unity's ids need not follow the boards.
            place = (board if team else len(rewards) - 1 - board) * 2 + team
            who = {"agent": place * members + member, "name": f"A?team={team}", "group": (place + 1) * (members > 1)}
            paid = {"group_reward" if members > 1 else "reward": match[team][step]}
            if game.time > 1 and step == len(match[team]) - 1:
                records += [Record(**who, **paid, done=True, interrupted=timed_out), Record(**who)]
            else:
                records.append(Record(**who, **paid))
        return records

    return ScriptedGame(script)


@pytest.mark.parametrize(("timed_out", "members"), [(False, 1), (True, 3)])
@pytest.mark.parametrize(
    ("rewards", "expected"),
    [
        ([([-0.01, 1, -0.01], [-0.01, -1, -0.01]), ([-0.01] * 3, [-0.01] * 3)], (6, 6, 0)),
        ([([0, 0.1], [0, -1]), ([0, -1], [0, 0.1]), ([0, 0], [0, 0])], (4, 4, 4)),
        ([([5, 5], [5, 5]), ([100, 1], [100, 0]), ([-3, -1], [-3, 0])], (4, 4, 4)),
        ([([1, 1, 1, 0], [0, 0, 1, 1])], (12, 0, 0)),
    ],
    ids=["a step's cost", "unequal stakes", "bonuses and jackpots", "points"],
)
def test_the_side_with_the_higher_return_has_won(rewards, expected, timed_out, members, monkeypatch):
    boards(rewards, timed_out, members).plug_in(monkeypatch)
    teams = evaluate("random", "--against", "random", "--episodes", 12 * members)
    found = [(each["wins"], each["draws"], each["losses"]) for each in teams.values()]
    assert found == [expected, expected[::-1]]


def test_a_cost_for_each_move_does_not_decide_a_drawn_game_of_turns():
    first, second = episodes([-0.05, 0.95], 2, length=5), episodes([-0.04, -1.04], 2, length=4)
    assert match_results(first, second).tolist() == [0.5, 1]


def test_a_side_that_ends_alone_waits_for_its_opponent_and_boards_are_told_apart_by_their_past():
    matchmaker = Matchmaker()
    for team in range(2):
        matchmaker.register(Seat("A", team))

    def end(exchange, returns, sides):
        ended = episodes(returns, len(sides), side=sides, team=np.array(sides) % 2, ended_at=exchange)
        return [match_results(each.own, each.opponents()).tolist() for each in matchmaker.observe({"A": ended})]

    assert end(1, [-1], [0]) == [] and end(5, [1], [1]) == [[0]]
    assert end(7, [0, 0], [0, 1]) == end(9, [0, 0], [2, 3]) == [[0.5]]
    assert end(20, [2, 1, 9, 8], [0, 1, 2, 3]) == [[1, 1]]


@pytest.mark.parametrize("all_seats", [True, *slow(False)])
def test_a_policy_rates_level_with_its_copy_whatever_the_stakes(all_seats, monkeypatch):
    matches = [([-0.1, 0.2], [-0.1, -1]), ([-0.1, -0.1], [-0.1, -0.1]), ([50, 1], [50, -1])]
    boards([*matches, *(each[::-1] for each in matches)]).plug_in(monkeypatch)
    league = {"all_seats": all_seats, "play_against_latest_model_ratio": 0}
    learn(tiny(max_steps=8000, summary_freq=1000, self_play=league, hyperparameters=RARE_UPDATES))
    assert np.mean(list(scalars("A")["Self-play/ELO"].values())) == pytest.approx(1200, abs=15)


@pytest.mark.parametrize(
    ("shared", "own", "shaping", "drift", "rivals"),
    [(-1, 0, 0, 0, True), (-1, 0.5, 0, 0, True), (-1, 0, 5, 0, True), (0, 1, 0, 9, False), (1, 0.3, 0, 0, False)],
)
def test_seats_are_rivals_if_one_gains_what_the_other_loses(shared, own, shaping, drift, rivals):
    rivalry, random = Rivalry(), np.random.default_rng(0)
    for time, (first, second, both) in enumerate(random.normal(size=(1000, 3))):
        large = first + drift * time / 100, shared * first + own * second - drift * time / 200
        rivalry.observe(*(episodes(each, 1, side_return=each + shaping * both) for each in large))
    assert rivalry.is_found == rivals


@pytest.mark.parametrize(
    ("names", "written", "all_seats"),
    [
        (("A?team=0", "B?team=0"), {}, True),
        pytest.param(("A?team=0", "A?team=1", "Referee?team=2"), {}, True, marks=pytest.mark.slow),
        (("A?team=0", "A?team=1"), {"network_settings": {"memory": {"memory_size": 8, "sequence_length": 4}}}, False),
    ],
    ids=["one Team Id", "a referee", "groups with memory"],
)
def test_auto_begins_self_play_by_itself(names, written, all_seats, monkeypatch):
    random, turn = np.random.default_rng(0), itertools.count()

    def pay(own, others):
        return 30 * random.random() if next(turn) % len(names) == 2 else higher_wins(own, others)

    for steps, flags in ((600, ()), (700, ["--resume"])):
        game = tables(pay, names=names, count=4).plug_in(monkeypatch)
        script = game.script
        game.script = lambda game, script=script: [
            x._replace(group=(x.agent + 1) * bool(written)) for x in script(game)
        ]
        assert "WARNING" not in learn({"trainer_type": "auto", "max_steps": steps} | written, *flags)
        assert checkpoint("A").settings["self_play"]["all_seats"] == all_seats
    assert len(names) == 2 or not checkpoint("Referee").settings["self_play"]


@pytest.mark.parametrize(("measure", "threshold"), [("reward", 0.3), pytest.param("elo", 1280, marks=pytest.mark.slow)])
def test_under_autos_self_play_a_lesson_is_passed_and_eval_says_how_strong_it_is(measure, threshold, monkeypatch):
    criteria = {"behavior": "A", "measure": measure, "threshold": threshold, "min_lesson_length": 30}
    lessons = [{"name": "First", "value": 0, "completion_criteria": criteria}, {"name": "Last", "value": 1}]
    tables(higher_wins).plug_in(monkeypatch)
    learn({"behaviors": {"A": SMALL | {"max_steps": 6000}}, "environment_parameters": {"p": {"curriculum": lessons}}})
    assert checkpoint("A").shared["curriculum"]["lessons"]["p"] == [1, "Last"]
    tables(higher_wins).plug_in(monkeypatch)
    strength = figures("eval", "ppo", "--episodes", 200)["against_random"]
    assert [each["mean"] for each in strength.values()] == pytest.approx([0.5, 0.5], abs=0.15)


def test_the_performance_rating_inverts_elos_formula():
    results = np.repeat([1, 0.5, 0], [7000, 1000, 2000])
    rating = performance_rating(np.full(10_000, 1500), results, 1200)
    assert rating.mean == pytest.approx(1500 + 400 * np.log10(3), abs=0.2)
    assert rating.error == pytest.approx(400 / np.log(10) / np.sqrt(10_000 * 0.75 * 0.25), rel=0.01)
    assert 1200 < performance_rating(np.full(30, 1200), np.ones(30), 1200).mean < 2000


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


def test_tic_tac_toe_soon_beats_random_play():
    learn({"trainer_type": "auto", "max_steps": 10_000, "threaded": False}, "--env", "practice:TicTacToe")
    assert evaluate("ppo", "--episodes", 300, "--env-args", "--opponent", "random")["TicTacToe"]["mean"] > 0.4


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
    assert "gains what others lose" in learn(SMALL | {"max_steps": 450})


def test_a_turn_based_game_with_one_table_is_played():
    """A team may then report only an ending, and want no action."""
    learn(tiny(), "--env", "practice:TicTacToe", "--max-lifetime-restarts", 0, "--env-args", "--agents", 2)
    assert checkpoint("TicTacToe").step > 300
