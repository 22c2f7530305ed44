"""Exploration, and rewards of any shape, as `auto` sets DAC up for them."""

import numpy as np
import pytest
import torch

import sparring
from sparring.base.experience import step_rows
from sparring.base.state import EXPLORATION, Random
from sparring.collect.held_noise import HeldNoise
from sparring.collect.policy import Policy
from sparring.learning.dac.exploration import Evidence
from sparring.learning.dac.novelty import Novelty
from sparring.learning.dac.reward_scale import RewardScale
from sparring.networks.actor import Actor
from sparring.networks.devices import CPU
from sparring.networks.normalizer import RunningMoments
from sparring.settings.network import NetworkSettings
from support.marks import slow
from support.odd_player import make_spec
from support.offline import Offline
from support.runs import RUN, learn, tiny, tool
from support.scripted_game import Record, ScriptedGame, one_step_game

SMALL = {"steps_per_update": 8}
AUTO = {"trainer_type": "auto", "threaded": False, "hyperparameters": SMALL, "network_settings": {"hidden_units": 32}}


def episodes(rewards, obs=None):
    """A table of whole episodes, one for each row of `rewards` (episodes, steps). Each is cut by a time limit."""
    count, steps = np.shape(rewards)
    position = np.tile(np.arange(steps + 1), count)
    reward = np.pad(rewards, ((0, 0), (0, 1))).astype(np.float32).ravel()
    table = {"reward": reward, "group_reward": 0 * reward, "rewards": reward[:, None], "done": reward != reward}
    table["obs_0"] = np.zeros((len(reward), 2), np.float32) if obs is None else np.float32(obs)
    places = {"position": position, "remaining": steps - position, "first": position == 0, "last": position == steps}
    return table | places | {"slot": np.arange(count).repeat(steps + 1), "exchange": position}


def test_the_sparse_normaliser_keeps_a_normal_values_deviation_and_does_not_magnify_a_rare_one():
    random, moments = np.random.default_rng(0), RunningMoments((3,), prior=False, sparse=True)
    for _ in range(20):
        moments.update(np.float32([random.normal(5, 3, 1000), random.random(1000) < 0.002, np.ones(1000)]).T)
    assert moments.deviation[:2].tolist() == pytest.approx([3, 0.4], rel=0.1)


def scale_after(scale, rewards, exchange):
    table = episodes(rewards)
    scale.update(table | {"exchange": table["exchange"] + exchange}, np.zeros_like(table["rewards"]))
    return float(scale.largest)


def test_a_glitch_that_strikes_every_agent_leaves_the_scale_and_a_rare_penalty_counts_in_full():
    scale = RewardScale(1)
    assert scale_after(scale, [[1, 1, 1]] * 50, 0) == scale_after(scale, [[1, 1e9, 1]] * 50, 10) == 1
    assert scale.in_critics_units(torch.tensor([[1e9], [1]])).flatten().tolist() == [4, 4]
    assert [scale_after(scale, [[1, -30]], exchange) for exchange in (20, 30)] == [1, 30]
    assert scale.in_critics_units(torch.tensor([[-30], [7.5]])).flatten().tolist() == [-4, 1]


@pytest.mark.parametrize(("reward", "largest"), [(50, 100), (500, 500), (0.25, 1)])
def test_under_new_rules_the_scale_holds_unless_the_rewards_have_other_units(reward, largest):
    scale = RewardScale(1)
    scale_after(scale, [[100] * 3], 0)
    scale.start_afresh()
    assert scale_after(scale, [[reward] * 3], 10) == largest


def finds(*tables, evidence=None):
    evidence = evidence or Evidence()
    for each in tables:
        evidence.observe(episodes(each))
    return evidence.finds


@pytest.mark.parametrize("unit", [1e-4, 1e6])
def test_a_success_is_one_find_however_it_is_spelled(unit):
    spellings = {"+1": (0, 1), "among penalties": (-1, 0), "both": (-1, 1)}
    for failure, success in spellings.values():
        assert finds(unit * np.array([[0, failure]] * 90 + [[0, success]] * 10)) == pytest.approx(10)


def test_costs_are_no_finds_even_if_they_vary():
    assert finds(np.full((500, 20), -0.001)) == 0
    assert finds(-np.random.default_rng(0).uniform(0.0005, 0.0015, (500, 20))) < 5


def test_ending_the_costs_early_is_a_find_and_standing_still_to_avoid_a_death_hardly():
    assert finds(np.full((100, 10), -1), [[-0.001]] * 20) == pytest.approx(20, rel=0.01)
    assert finds([[0, -1]] * 100, np.zeros((20, 100))) == pytest.approx(2)


def test_finds_under_former_rules_count_only_while_finds_still_come():
    def after(rewards):
        finds([[0, 1]] * 1000, evidence=(evidence := Evidence()))
        evidence.start_afresh()
        return finds(rewards, evidence=evidence)

    assert (after([[0, 1]] * 10), after([[0, 0]] * 10)) == (1010, 0)


def test_a_rise_counts_what_is_new_in_the_episode_in_deviations():
    values = np.zeros((100, 2), np.float32)
    values[1::2, 0], values[[50, 60], 1] = 1, 7
    rises = Novelty(make_spec([(2,)], 1)).rises(episodes(np.zeros((1, 99))), np.arange(99), values)
    assert rises[[0, 49, 59, 20]] == pytest.approx([1, 7, 7 * (1 - 0.99**9), 0.01], rel=1e-3)


def test_a_rarity_falls_with_the_root_of_the_visits_and_is_paid_once_in_a_trajectory():
    values = np.float32([[1, 1], [1, 0], [0, -1], [1, 0]] * 2)
    table, novelty = episodes(np.zeros((2, 3))), Novelty(make_spec([(2,)], 1))
    for visits in (1, 2):
        expected = [(4 * visits) ** -0.5, (2 * visits) ** -0.5, 0] * 2
        assert novelty.rarities(table, step_rows(table), values) == pytest.approx(expected)


@pytest.mark.parametrize(("scale", "shift"), [(1, 0), (1000, -500)])
def test_a_thing_that_only_moves_across_a_grid_is_less_new_than_one_of_another_kind(scale, shift):
    obs = np.zeros((9, 2, 1, 9))
    obs[range(9), 0, 0, range(9)] = obs[5, 1, 0, 0] = 1
    table = episodes(np.zeros((1, 8)), scale * obs + shift)
    novelty = Novelty(make_spec([(2, 1, 9)], 1))(table)[:-1]
    assert novelty == pytest.approx([0.5] * 4 + [4.5] + [0.5] * 3, abs=0.3) and novelty.mean() == pytest.approx(1)


def test_a_feature_that_rises_in_any_entity_is_new_and_one_that_an_episode_begins_with_is_not():
    lists = np.zeros((9, 3, 2))
    lists[:, 0, 0] = lists[5, 2, 1] = 1
    table = episodes(np.zeros((1, 8))) | {"obs_0": lists.astype("f")}
    assert np.flatnonzero(Novelty(make_spec([(3, 2)], 1), [0])(table)[1:]).tolist() == [3]


def test_held_noise_is_fair_at_each_step_and_kept_by_half_of_the_agents():
    policy = Policy(Actor(make_spec([(1,)], 0, (4,)), NetworkSettings()), CPU, Random(0), False, use_torch=True)
    held, slots = HeldNoise(policy), np.arange(200)
    assert held.draw(slots) is None
    policy.load(policy.weights | {EXPLORATION: torch.tensor(1.0)}, 1)
    choices = np.array([held.draw(slots)["gumbel"].argmax(1) for _ in range(200)])
    assert np.bincount(choices.ravel()) / choices.size == pytest.approx(0.25, abs=0.02)
    repeats = (choices[1:] == choices[:-1]).reshape(-1, 2).mean(0)
    assert repeats == pytest.approx([1 - 0.75 / 4.5, 0.25], abs=0.02)  # A hold lasts 4.5 steps on average.


def share_of(choice):
    return np.mean(sparring.load_policy(RUN / "A.onnx", seed=0).act([np.ones((1000, 1))]).actions.discrete == choice)


@pytest.mark.slow
def test_the_exported_value_is_that_of_the_policy(monkeypatch):
    one_step_game(lambda choice, game: 30 + 10 * choice).plug_in(monkeypatch)
    learn(AUTO | {"max_steps": 3500})
    tool("export", "ppo", "--with", "value", "--output", "value.onnx")
    assert share_of(1) > 0.95 and sparring.load_policy("value.onnx").act([np.ones((1, 1))]).value == pytest.approx(
        40, abs=1
    )


@pytest.mark.slow
def test_a_reward_a_hundredth_of_a_penalty_is_learned(monkeypatch):
    one_step_game(lambda choice, game: (0, 0.01, -1)[choice], 3).plug_in(monkeypatch)
    learn(AUTO | {"max_steps": 4000})
    assert share_of(1) > 0.9


@pytest.mark.parametrize("seed", slow(*range(1, 6)))
def test_penalties_of_early_play_do_not_count_against_the_choices_before_them(seed, monkeypatch):
    """Episodes have five steps. The choice that matches a cue pays 0.01, and a third choice costs 1."""
    random, cues = np.random.default_rng(seed), {}

    def script(game):
        records = []
        for agent in range(8):
            choice = game.actions.get(agent)
            reward = 0 if choice is None else -1 if choice == 2 else 0.01 * (choice == cues[agent])
            cues[agent] = random.integers(2)
            if choice is not None and (game.time + agent) % 5 == 0:
                records.append(Record(agent, reward=reward, done=True))
                reward = 0
            records.append(Record(agent, cues[agent], reward))
        return records

    ScriptedGame(script).plug_in(monkeypatch).spec = make_spec([(1,)], 0, (3,))
    learn(AUTO | {"max_steps": 7000}, "--seed", seed)
    shown = np.arange(200)[:, None] % 2
    assert (sparring.load_policy(RUN, seed=0).act([shown]).actions.discrete == shown).mean() > 0.9


def test_a_new_lesson_or_a_resume_in_a_changed_game_does_not_go_on_teaching_the_old_rule(monkeypatch):
    criteria = {"behavior": "A", "measure": "progress", "threshold": 0.55}
    lessons = [{"name": "0", "value": 0, "completion_criteria": criteria}, {"name": "1", "value": 1}]
    config = {"behaviors": {"A": AUTO | {"max_steps": 7000}}, "environment_parameters": {"p": {"curriculum": lessons}}}
    one_step_game(lambda choice, game: 0.5 if choice else 1 - game.parameters["p"]).plug_in(monkeypatch)
    learn(config)
    assert share_of(1) > 0.9
    one_step_game(lambda choice, game: 0.2 if choice else 0.4).plug_in(monkeypatch)
    assert "so the game has changed" in learn(config, "--resume", "--set", "max_steps=11000")
    assert share_of(0) > 0.9


def test_a_policy_does_not_drift_while_there_is_nothing_to_learn_from():
    game = ScriptedGame(lambda game: [Record(agent, reward=-0.001) for agent in range(16)])
    run = Offline(None, tiny("dac", max_steps=10**6), games=game)
    run.play(3000)
    assert run.batches[-1].table["entropy"].min() > 0.9 * np.log(2)


def test_a_skilled_agent_in_a_game_that_only_charges_is_not_taken_to_have_found_nothing():
    (evidence := Evidence()).take_as_skilled()
    assert finds(np.full((200, 6), -1), evidence=evidence) == 200
