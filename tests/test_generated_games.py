"""The yardstick itself: the solver agrees with closed forms, and with play in the simulator that training uses."""

import functools

import numpy as np
import pytest
from onnx import TensorProto, helper, save

from scripts.measure.generated import families, judging, rewrites
from scripts.measure.generated.as_unity import AsUnity
from scripts.measure.generated.command import seed_list, summary
from scripts.measure.generated.draw import make
from scripts.measure.generated.game import Axis, Game, Sensor
from scripts.measure.generated.scoring import play, score, score_model
from scripts.measure.generated.simulator import Simulator, action_spec
from scripts.measure.generated.solver import best_policy, expected, optimum, plain_policy, random_policy, random_value
from scripts.measure.generated.training import train_and_score
from sparring_envs import ActionTuple
from sparring_envs.records import random_actions
from support.marks import slow

SEEDS = range(60)
made = functools.cache(make)


def plain(rules, scale=1.0, max_step=True, agents=1):
    sensor = Sensor(rules.view, np.zeros(rules.view.shape[1]))
    return Game(0, rules, None, sensor, scale, max_step, agents, 1000, ())


def at_random(simulator, random):
    return random_actions(random, action_spec(simulator.game), simulator.forbidden())


def following(game, policy, pick_side=np.argmax):
    """A player that sees the true state, and aims anywhere within a continuous choice's part."""
    random = np.random.default_rng(0)
    policy = np.broadcast_to(policy, (game.rules.limit, *game.rules.reward.shape)).cumsum(axis=2)

    def player(simulator):
        chances = policy[np.minimum(simulator.age, game.rules.limit - 1), simulator.state]
        move = (chances > random.random((len(chances), 1))).argmax(axis=1)
        choices = list(np.unravel_index(move, [axis.size for axis in game.rules.axes]))
        if game.gamble:
            choices.append(np.full(len(move), pick_side(game.gamble.means)))
        pairs = list(zip(game.axes, choices, strict=True))
        within = random.uniform(0.001, 0.999, len(move))
        numbers = [2 * (each + within) / axis.size - 1 for axis, each in pairs if axis.continuous]
        branches = [each for axis, each in pairs if not axis.continuous]
        return ActionTuple(*(np.column_stack(each) if each else None for each in (numbers, branches)))

    return player


def assert_mean(samples, value, scale):
    assert abs(samples.mean() - value) <= 4.5 * samples.std() / len(samples) ** 0.5 + 0.01 * scale


@pytest.mark.parametrize("seed", range(5))
def test_closed_forms(seed):
    random = np.random.default_rng(seed)
    rules = rewrites.spelled(families.bandit(random, "discrete"), "success 0 among penalties")
    assert optimum(plain(rules)) == 0
    assert random_value(plain(rules, 10)) == pytest.approx(-10 * rules.limit * (1 - 1 / rules.axes[0].size))

    rules = rewrites.spelled(families.chain(random, "both"), "success +1")
    rooms, doors = rules.reward.shape
    hurried = plain(rules._replace(limit=rooms, cost=rules.success * 0.25))
    assert (optimum(hurried), random_value(hurried)) == pytest.approx((0.75, 0.75 / doors**rooms))
    assert optimum(plain(rules._replace(limit=rooms - 1))) == 0

    rules = rewrites.spelled(families.search(random, "discrete"), "success +1")
    moves, doors, tries = rules.reward.shape[1], len(rules.start) // 3, rules.limit - 1
    assert optimum(plain(rules)) == pytest.approx(1 - (1 - 1 / doors) ** tries)
    assert random_value(plain(rules)) == pytest.approx((1 - (1 - 1 / moves) ** tries) / moves)

    rules = rewrites.spelled(families.memory(random, "continuous"), "success +1")
    moves, cues = rules.reward.shape[1], np.count_nonzero(rules.start)
    tries = rules.limit - len(rules.start) // cues + 1
    assert optimum(plain(rules)) == pytest.approx(1)
    assert random_value(plain(rules)) == pytest.approx((1 - (1 - cues / moves) ** tries) / cues)


def test_no_policy_without_memory_beats_a_searchs_optimum():
    random = np.random.default_rng(0)
    for game in (each for each in map(made, SEEDS) if each.words[0] == "search"):
        rules, best = game.rules, plain_policy(game.rules)
        inside = rules.guess.any(axis=1, keepdims=True)
        for share in np.geomspace(0.01, 1, 10):
            other = random.dirichlet(np.full(best.shape[1], 0.3)) * rules.allowed_moves
            other = (1 - share) * best + share * other / other.sum(axis=1, keepdims=True)
            value = expected(rules, np.where(inside, other, best), rules.reward - rules.cost)
            assert game.scale * value < optimum(game)


@pytest.mark.parametrize("seed", SEEDS[:40])
def test_play_agrees_with_the_solver(seed):
    game, random = made(seed), np.random.default_rng(seed)
    gap = optimum(game) - random_value(game)
    assert gap >= 0.3 * game.scale
    assert_mean(play(Simulator(game, 1000, random), lambda each: at_random(each, random)), random_value(game), gap)
    assert_mean(play(Simulator(game, 1000, random), following(game, best_policy(game.rules))), optimum(game), gap)
    assert score(game, lambda: following(game, plain_policy(game.rules))) == pytest.approx(1, abs=0.04)
    if game.gamble:
        assert game.gamble.usual.argmax() == game.gamble.means.argmin()
        assert score(game, lambda: following(game, plain_policy(game.rules), np.argmin)) < 0.87


@pytest.mark.parametrize("seed", SEEDS[:20])
def test_the_trainer_is_paid_what_the_solver_expects(seed):
    game, random = made(seed)._replace(agents=2000), np.random.default_rng(seed)
    games, returns, playing = AsUnity(game), np.zeros(game.agents), np.ones(game.agents, bool)
    for age in range(game.rules.limit + 1):
        ((name, records),) = games.poll()[0].records.items()
        ended, asking = records.select(records.done), records.select(~records.done)
        assert asking.agent_id.tolist() == list(range(game.agents))
        assert not asking.reward[ended.agent_id].any() and records.done[: len(ended.done)].all()
        assert not ended.interrupted.any() or (game.max_step and age == game.rules.limit)
        np.add.at(returns, records.agent_id, records.reward * playing[records.agent_id])
        playing[ended.agent_id] = False
        games.step(0, {name: random_actions(random, action_spec(game), asking.forbidden)})
    assert not playing.any()
    assert_mean(returns, random_value(game), game.scale)


@pytest.mark.parametrize("max_step", [False, True])
def test_only_max_step_interrupts(max_step):
    games = AsUnity(plain(families.bandit(np.random.default_rng(0), "discrete")._replace(limit=1), max_step=max_step))
    (name,) = games.poll()[0].records
    games.step(0, {name: ActionTuple(discrete=[[0]])})
    records = games.poll()[0].records[name]
    assert (records.done.tolist(), records.interrupted.tolist()) == ([True, False], [max_step, False])


def test_the_seeds_cover_every_family_and_rewrite():
    games = list(map(made, SEEDS))
    wanted = {*families.FAMILIES, *families.KINDS, *rewrites.SPELLINGS, *rewrites.COSTS, *rewrites.GAMBLES}
    wanted |= {"masks", "rare reward", *rewrites.Look(*[True] * 6).words()}
    assert wanted <= {word for game in games for word in game.words}
    for game in games:
        found = expected(game.rules, random_policy(game.rules), game.rules.success)
        assert (found <= 0.01) == ("rare reward" in game.words)
        states = len(np.unique(game.rules.view, axis=0))
        assert len(np.unique(game.sensor.table.astype("f"), axis=0)) == states
    np.testing.assert_equal(make(7), make(7))


def test_a_models_memory_is_carried(tmp_path):
    """The model acts on the sum of all that it has seen, which is right only if it keeps the first step's cue."""
    after = np.array([[2, 2], [3, 3], [-1, -1], [-1, -1]])
    success = np.array([[0, 0], [0, 0], [1, 0], [0, 1]], bool)
    view = np.array([[-1.0], [1], [0], [0]])
    rules = families._rules((Axis(2, True),), np.array([1, 1, 0, 0]), after, view, success, success & False, 2)
    sizes = {"obs_0": ["batch", 1, 1, 1], "recurrent_in": ["batch", 1, 1]}
    inputs = [helper.make_tensor_value_info(name, TensorProto.FLOAT, shape) for name, shape in sizes.items()]
    names = ("recurrent_out", "continuous_actions")
    outputs = [helper.make_tensor_value_info(name, TensorProto.FLOAT, None) for name in names]
    nodes = [helper.make_node("Flatten", [name], [f"flat_{name}"]) for name in sizes]
    nodes += [helper.make_node("Add", [f"flat_{each}" for each in sizes], [name]) for name in names]
    graph = helper.make_graph(nodes, "sum", inputs, outputs)
    save(helper.make_model(graph, ir_version=4, opset_imports=[helper.make_opsetid("", 9)]), tmp_path / "sum.onnx")
    assert score_model(plain(rewrites.spelled(rules, "success +1")), tmp_path / "sum.onnx") == 1


def test_the_command_reads_seeds_and_sums_up():
    assert seed_list("4,7,20:23") == [4, 7, 20, 21, 22]
    records = [{"seed": seed, "score": each, "cpu_seconds": 2} for seed, each in enumerate([0.9, 0.3, None])]
    assert summary(records).startswith("1 of 3 reach 0.9. The mean is 0.60. The lowest is 0.30, on seed 1. Training f")


@pytest.mark.parametrize("seed", [20, *slow(54, 30, 0)])
def test_auto_learns_generated_games_on_its_defaults(seed):
    """Two with a cue to remember, one with a rare reward, and one with a rare penalty."""
    assert train_and_score(seed) >= 0.9


@pytest.mark.slow
def test_auto_ships_its_best_model_through_a_collapse_and_resumes():
    record = judging.measure(11)
    assert "collapse" in record["description"] and "resume" in record["description"]
    assert record["score"] >= 0.95 and record["agrees"] and record["judging"] < 0.1
