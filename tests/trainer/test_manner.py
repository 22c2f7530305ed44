"""Calm, slow and weak bots: what a manner does inside the model, how a run finds one, and what the tools say."""

from pathlib import Path

import numpy as np
import onnx
import pytest
import torch

import sparring
from sparring.networks.actor import Actor, build_actor
from sparring.networks.manner import MIXED, PLAIN, Manner
from sparring.onnx.unity.model import Extras, export_model
from sparring.settings.network import MemorySettings, NetworkSettings
from sparring.stats.jitter import Jitter
from sparring.tools.playing.model_runner import ModelRunner
from sparring.tools.playing.onnx_model import OnnxModel
from sparring.training.auto import choose, with_network_settled
from sparring_envs import ActionTuple
from sparring_envs.records import Records
from support.marks import slow
from support.networks import KNOWN_SAFE
from support.odd_player import make_spec
from support.offline import behavior_settings
from support.runs import RUN, checkpoint, evaluate, learn, tiny, tool, tuned
from support.scripted_game import Record, ScriptedGame

PACKAGES = {"2.0.1": "barracuda", "4.0.0": "inference_engine"}
SPEC = make_spec([(3,)], 2, (3, 2))
CALM, SLOW = Manner("steady", 0.4), Manner("steady", 0.3, 1.5)


def new_actor(spec=SPEC, **network):
    torch.manual_seed(0)
    actor = Actor(spec, NetworkSettings(hidden_units=8, layer_norm=True, **network), squashed=True)
    for weights in actor.parameters():
        torch.nn.init.normal_(weights, std=0.5)
    return actor


def with_chances(*chances):
    actor = new_actor(make_spec([(3,)], 0, (len(chances),)))
    actor.head.branches[0].weight.detach().zero_()
    actor.head.branches[0].bias.detach().copy_(torch.tensor(chances).log())
    return actor


def play(actor, manner, views, is_ticked=True, package="4.0.0", ends=(), forbidden=None):
    """One agent's actions, as rows of its continuous actions and then its choices."""
    model = OnnxModel(Path("model"), 0, export_model(actor, PACKAGES[package], manner=manner))
    assert model.adapt_to(actor.spec, package)
    runner, rows, zero = ModelRunner(model, is_ticked), [], np.zeros(1, np.float32)
    for step, view in enumerate(views):
        done = np.array([step in ends])
        mask = np.zeros((1, sum(model.actions.discrete_branches)), bool) if forbidden is None else forbidden[step, None]
        actions = runner.decide(
            Records([np.float32([view])], np.int32([0]), zero, done, done, mask, np.int32([0]), zero)
        )
        rows += np.hstack((actions.continuous, actions.discrete)).tolist()
    return np.array(rows)


def random_views(count):
    return np.random.default_rng(0).normal(size=(count, 3))


def test_a_smooth_action_keeps_its_share_of_the_last_and_is_the_same_with_either_checkbox():
    actor, views = new_actor(), random_views(12)
    expected = play(actor, PLAIN, views)[:, :2]
    for step in range(1, len(views)):
        expected[step] = 0.6 * expected[step] + 0.4 * expected[step - 1]
    ticked, unticked = (play(actor, CALM, views, each) for each in (True, False))
    np.testing.assert_allclose(ticked[:, :2], expected, atol=1e-5)
    np.testing.assert_array_equal(ticked, unticked)


@pytest.mark.parametrize("delay", [1, 3])
def test_a_delayed_bot_acts_on_what_it_saw_then(delay):
    actor, views = new_actor(traces=True), random_views(12)
    expected = play(actor, PLAIN, views)[np.maximum(np.arange(12) - delay, 0)]
    np.testing.assert_allclose(play(actor, Manner(delay=delay), views), expected, atol=1e-5)


def test_the_debt_makes_each_choice_as_often_as_chance_would_and_sampling_stays_random():
    actor, views = with_chances(0.7, 0.2, 0.1), random_views(500)
    ticked, unticked = (play(actor, MIXED, views, each)[:, 0].astype(int) for each in (True, False))
    assert np.bincount(ticked) / 500 == pytest.approx([0.7, 0.2, 0.1], abs=0.005)
    assert np.bincount(unticked) / 500 == pytest.approx([0.7, 0.2, 0.1], abs=0.06) and (ticked != unticked).mean() > 0.3


def test_a_calm_bot_keeps_to_its_choice_unless_it_is_in_a_loop():
    actor = with_chances(0.999, 0.001)
    assert not play(actor, CALM, random_views(40)).any()
    assert play(actor, CALM, np.tile(random_views(2), (20, 1))).any()
    undecided = play(with_chances(0.55, 0.45), CALM, random_views(200))
    assert 0 < (np.diff(undecided[:, 0]) != 0).mean() < 0.1


@pytest.mark.parametrize("manner", [MIXED, CALM, SLOW, Manner(delay=2)])
@pytest.mark.parametrize("is_ticked", [False, True])
def test_no_manner_makes_a_masked_choice(manner, is_ticked):
    forbidden = np.random.default_rng(1).random((300, 3)).argsort() > 0
    forbidden[:200] = True, False, False
    choices = play(with_chances(0.98, 0.01, 0.01), manner, np.ones((300, 3)), is_ticked, forbidden=forbidden)
    assert not forbidden[np.arange(300), choices[:, 0].astype(int)].any()


@pytest.mark.parametrize("package", PACKAGES)
@pytest.mark.parametrize("network", [{}, {"traces": True}, {"memory": MemorySettings(memory_size=8)}], ids=str)
def test_each_episode_begins_afresh_after_the_dummy_row(package, network):
    actor, views = new_actor(**network), random_views(11)
    after_another = play(actor, SLOW, views, package=package, ends=[5])[5:]
    np.testing.assert_allclose(after_another, play(actor, SLOW, views[6:], package=package), atol=1e-5)


def test_a_manner_keeps_to_the_operators_that_every_engine_runs():
    for engine in PACKAGES.values():
        model = onnx.load_from_string(export_model(new_actor(), engine, extras=Extras(0.1, True), manner=SLOW))
        assert {node.op_type for node in model.graph.node} <= KNOWN_SAFE
        model = onnx.load_from_string(export_model(new_actor(), engine, manner=SLOW))
        outputs = {each.name for each in model.graph.output}
        sources = [node.input[0] for node in model.graph.node if node.output[0] in outputs]
        assert len(set(sources)) == len(sources)  # Or Sentis 2.1 would not import it.


def test_jitter_counts_reversals_and_changes_within_episodes():
    jitter, slots = Jitter(), np.array([3])
    steering, choices = [0, 1, 0, 0.1, 1, 0, 1, 0], [0, 0, 1, 1, 1, 0, 1, 1]
    for step in range(8):
        actions = ActionTuple(np.array([[steering[step], 0]]), np.array([[choices[step], 0]]))
        jitter.observe(slots, actions, np.array([step in (0, 6)]), np.array([True]))
    assert jitter.totals.tolist() == [8, 2 / 2, 2]


def game_of(pay, continuous):
    """Episodes of 6 steps. `pay` is given an action, the one before it, and the cue, which is 1 and -1 by turns."""

    class Game(ScriptedGame):
        def step(self, game, actions):
            both = actions["A?team=0"].continuous, actions["A?team=0"].discrete
            self.before, self.taken = self.taken, np.hstack(both)[:, 0]

    def script(game):
        cue, ends = (-1) ** game.time, game.time % 6 == 0
        paid = pay(game.taken, game.before, -cue)
        endings = [Record(agent, cue, paid[agent], done=True) for agent in range(8)] * ends
        return endings + [Record(agent, cue, paid[agent] * (not ends)) for agent in range(8)]

    game = Game(script)
    game.spec, game.taken, game.before = make_spec([(1,)], 1) if continuous else game.spec, np.zeros(8), np.zeros(8)
    return game


@pytest.mark.parametrize(
    ("pay", "smooth"),
    [
        (lambda now, before, cue: 1 - abs(now - 0.3), 0.45),
        *slow((lambda now, before, cue: 1.0 * (now * cue > 0.75), 0)),
    ],
    ids=["needless", "twitching"],
)
def test_auto_smooths_only_as_far_as_the_game_allows(pay, smooth, monkeypatch):
    game_of(pay, continuous=True).plug_in(monkeypatch)
    assert "plays calmly" in learn({"trainer_type": "auto", "max_steps": 4000})
    assert checkpoint("A").manner == Manner("steady", smooth)
    (played,) = evaluate(RUN / "A-best.onnx", "--episodes", 16).values()
    assert played["mean"] > 5 and (played["reversals"] > 0.5 if not smooth else played["reversals"] == 0)


@pytest.mark.slow
def test_auto_keeps_the_randomness_that_wins(monkeypatch):
    seen = []

    def outguess(now, before, cue):
        """The game guesses that each agent does what most did in the episode before, at the same step."""
        seen.append(now.mean())
        return 1.0 * (now != (seen[max(len(seen) - 7, 0)] > 0.5))

    game_of(outguess, continuous=False).plug_in(monkeypatch)
    text = learn({"trainer_type": "auto", "max_steps": 3000, "hyperparameters": {"learning_rate": 0}})
    assert "keeps its randomness" in text and checkpoint("A").manner == MIXED


def test_export_smooths_and_delays_any_run_and_says_what_that_cost():
    learn(tiny(), "--env", "practice:Balance")
    assert checkpoint("Balance").manner == PLAIN and not sparring.load_policy(RUN)._model.memory_size
    text = tool("export", "ppo", "--smooth", 0.8, "--delay", 2, "--episodes", 12, "--output", RUN / "slow.onnx")
    assert "in decisions, is 2." in text and "Unchanged, it scores" in text and "So the change" in text
    usual, slow = (evaluate(each, "--episodes", 12)["Balance"] for each in ("ppo", RUN / "slow.onnx"))
    assert usual["reversals"] > 0.2 and slow["reversals"] == 0 and slow["changed_choices"] is None
    assert "Jitter: a control jerks back in" in tool("eval", "ppo", "--episodes", 1)
    assert "has none" in tool("export", "ppo", "--delay", 1, "--engine", "barracuda1", code=1)
    assert "from 0 to 0.95" in tool("export", "ppo", "--smooth", 1, code=2)
    assert "whole number" in tool("export", "ppo", "--delay", 0.5, code=2)


@pytest.mark.slow
def test_three_skills_of_a_kart_are_calm_and_finish_in_order_near_their_stated_scores():
    learn(tuned("Kart", max_steps=40_000), "--env", "practice:Kart")
    scores = []
    for skill in (0.2, 0.6, 1):
        tool("export", "ppo", "--skill", skill, "--episodes", 24, "--output", RUN / "bot.onnx")
        stated = {each.key: each.value for each in onnx.load(RUN / "bot.onnx").metadata_props}["score"]
        played = evaluate(RUN / "bot.onnx", "--episodes", 48)["Kart"]
        assert played["reversals"] <= 0.05 and played["mean"] == pytest.approx(float(stated), abs=6)
        scores.append(played["mean"])
    assert scores == pytest.approx([14, 33, 54], abs=7)


@pytest.mark.parametrize(
    ("shapes", "branches", "plain_operators"),
    [([(12,)], (3, 2), 75), ([(105,), (105,)], (7,), 62), ([(6, 7, 7)], (7,), 41)],
)
def test_a_calm_model_has_under_a_third_more_operators_than_release_0_4s(shapes, branches, plain_operators):
    spec = make_spec(shapes, 0, branches)
    settings = with_network_settled(
        choose(behavior_settings({"trainer_type": "auto"}), spec, False).settings, spec, None, "sentis"
    )
    model = onnx.load_from_string(export_model(build_actor(spec, settings), "sentis", manner=CALM))
    assert len(model.graph.node) <= 1.3 * plain_operators
