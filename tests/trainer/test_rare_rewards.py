"""Exploration, and rewards of any shape, as `auto` sets DAC up for them."""

import numpy as np
import pytest
import torch

import sparring
from sparring.base.experience import step_rows
from sparring.base.state import EXPLORATION, Random
from sparring.collect.held_noise import HeldNoise
from sparring.collect.policy import Policy
from sparring.learning.algorithms.exploration import Exploration
from sparring.learning.algorithms.novelty import Novelty
from sparring.learning.algorithms.replay import ReplayBuffer
from sparring.learning.algorithms.return_scale import RecentReturnScale
from sparring.networks.actor import Actor
from sparring.networks.devices import CPU
from sparring.networks.normalizer import RunningMoments
from sparring.settings.behavior import NetworkSettings
from sparring.training import auto
from support.marks import slow
from support.odd_player import make_spec
from support.offline import Offline, behavior_settings
from support.runs import RUN, checkpoint, learn, tiny, tool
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
    return table | places | {"slot": np.arange(count).repeat(steps + 1)}


def test_the_sparse_normaliser_keeps_a_normal_values_deviation_and_does_not_magnify_a_rare_one():
    random, moments = np.random.default_rng(0), RunningMoments((3,), prior=False, sparse=True)
    for _ in range(20):
        moments.update(np.float32([random.normal(5, 3, 1000), random.random(1000) < 0.002, np.ones(1000)]).T)
    assert moments.deviation[:2].tolist() == pytest.approx([3, 0.4], rel=0.1)


def test_the_recent_scale_takes_a_rare_reward_at_once_shrugs_off_outliers_and_falls():
    def after(rewards):
        scale.update(table := episodes(rewards), np.zeros_like(table["rewards"]))
        return float(scale.largest)

    scale = RecentReturnScale(1)
    assert after([[-0.001, -0.001]] * 99) == pytest.approx(0.001)
    assert after([[-0.001, 5]]) == after([[-0.001, -0.001]] * 200) == 5
    assert after([[0, 4]] * 50) == 5
    assert after([[900, 0], [-900, 0], [900, 0]]) == 2 * 4
    assert after([[0, -100]] * 100) == 100
    assert after([[0, 1]] * 100) == 1
    assert after([[0, -100]] * 100) == 100
    assert after([[0, 0]] * 100) == 1


def test_exploration_fades_with_rewards_but_not_with_a_cost_for_each_step():
    exploration = Exploration(make_spec([(2,)], 1), 0.1)
    assert not len(exploration.observe(episodes([[-0.0004, -0.001, -0.001, -0.001, -0.0002]] * 100)))
    assert exploration.strength == 1 and not exploration.rewards_have_varied
    assert exploration.observe(episodes([[-0.001, 1, -0.001]] * 2)).tolist() == [0, 1, 4, 5]
    assert not len(exploration.observe(episodes([[-0.001, 1, -0.001]] * 48)))  # They are no longer rare.
    assert exploration.strength == 0.5
    exploration.observe(episodes(np.ones((20, 100))))
    assert exploration.strength == 0


def test_an_ending_that_saves_costs_is_a_reward_unless_a_timer_made_it():
    exploration = Exploration(make_spec([(2,), (0,)], 1), 0.1)
    for steps, strength in ((20, 1), (12, 0.5)):
        table = episodes(np.full((50, steps), -0.01))
        exploration.observe(table | {"done": table["remaining"] == 1, "obs_1": table["obs_0"][:, :0]})
        assert exploration.strength == strength


def test_after_a_change_of_rules_another_cost_is_no_reward():
    exploration = Exploration(make_spec([(2,)], 1), 0.1)
    for cost in (-0.01, -0.001):
        exploration.start_afresh()
        exploration.observe(episodes(np.full((20, 100), cost)))
        assert exploration.strength == 1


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
    novelty = Novelty(make_spec([(2, 1, 9)], 1))(table, step_rows(table))
    assert novelty == pytest.approx([0.5] * 4 + [4.5] + [0.5] * 3, abs=0.3) and novelty.mean() == pytest.approx(1)


def test_the_horizon_grows_and_the_temperature_falls_with_the_root_of_the_rewards():
    exploration = Exploration(make_spec([(2,)], 1), 0.1)
    assert (exploration.highest_gamma, exploration.temperature_factor) == (1 - 1 / 40, 16)
    exploration.observe(episodes(np.ones((9, 50))))
    assert (exploration.highest_gamma, exploration.temperature_factor) == pytest.approx((1 - 1 / 80, 8), rel=1e-3)
    exploration.observe(episodes(np.ones((50, 1000))))
    assert exploration.highest_gamma == 1 and exploration.temperature_factor == 1


@pytest.mark.parametrize(
    ("rewards", "critic"),
    [
        ([0] * 99 + [5], "scalar"),
        ([-0.0004] + [-0.001] * 98 + [5], "scalar"),
        (list(np.linspace(-3, -2, 20)), "histogram"),
        ([0] * 19 + [1], "histogram"),
        ([0] * 19 + [-1], "histogram"),
        ([0.1] * 20, "histogram"),
    ],
)
@pytest.mark.parametrize("unit", [0.001, 1000])
def test_the_critic_follows_how_common_rewards_are(rewards, critic, unit):
    settings = auto.choose(behavior_settings({"trainer_type": "auto"}), make_spec([(2,)], 0, (3,)), False).settings
    assert auto.revised(settings, episodes(unit * np.array([rewards] * 5)), 0).hyperparameters.critic == critic


@pytest.mark.parametrize(("written", "critic"), [({}, "histogram"), ({"critic": "scalar"}, "scalar")])
def test_a_revised_choice_is_saved_and_resumed_and_a_written_one_stands(written, critic, monkeypatch):
    block = AUTO | {"hyperparameters": SMALL | written, "checkpoint_interval": 100, "max_steps": 700}
    one_step_game(lambda choice, game: choice).plug_in(monkeypatch)
    learn(block | {"max_steps": 200})  # It ends before auto has seen enough.
    for config, flags in ((block, ()), (None, ("--set", "max_steps=900"))):
        one_step_game(lambda choice, game: choice).plug_in(monkeypatch)
        learn(config, "--resume", *flags)
        assert checkpoint("A").settings["hyperparameters"]["critic"] == critic
    assert int(checkpoint("A").learned["optimizer.steps"]) > 30


def test_held_noise_is_fair_at_each_step_and_kept_by_half_of_the_agents():
    policy = Policy(Actor(make_spec([(1,)], 0, (4,)), NetworkSettings()), CPU, Random(0), False, use_torch=True)
    held, slots = HeldNoise(policy), np.arange(200)
    assert held.draw(slots) is None
    policy.load(policy.weights | {EXPLORATION: torch.tensor(1.0)}, 1)
    choices = np.array([held.draw(slots)["gumbel"].argmax(1) for _ in range(200)])
    assert np.bincount(choices.ravel()) / choices.size == pytest.approx(0.25, abs=0.02)
    repeats = (choices[1:] == choices[:-1]).reshape(-1, 2).mean(0)
    assert repeats == pytest.approx([1 - 0.75 / 4.5, 0.25], abs=0.02)  # A hold lasts 4.5 steps on average.


def test_a_replay_draws_its_share_from_the_favoured_rows_even_across_its_end():
    replay = ReplayBuffer(1000)
    for rewards in (np.zeros((1, 949)), np.ones((1, 99))):
        replay.add(episodes(rewards))
    replay.favour(np.arange(2, 101))
    shares = [float(replay.sample(64, Random(seed), CPU, 0.25)["reward"].mean()) for seed in range(100)]
    assert np.mean(shares) == pytest.approx(0.25 + 0.75 * 0.1, abs=0.02)


def share_of(choice):
    return np.mean(sparring.load_policy(RUN / "A.onnx", seed=0).act([np.ones((1000, 1))]).actions.discrete == choice)


def test_the_scalar_critics_exported_value_is_that_of_the_policy(monkeypatch):
    one_step_game(lambda choice, game: 30 + 10 * choice).plug_in(monkeypatch)
    learn(AUTO | {"max_steps": 3500, "hyperparameters": SMALL | {"critic": "scalar"}})
    tool("export", "ppo", "--with", "value", "--output", "value.onnx")
    assert share_of(1) > 0.95 and sparring.load_policy("value.onnx").act([np.ones((1, 1))]).value == pytest.approx(
        40, abs=1
    )


def test_a_reward_a_hundredth_of_a_penalty_is_learned(monkeypatch):
    one_step_game(lambda choice, game: (0, 0.01, -1)[choice], 3).plug_in(monkeypatch)
    learn(AUTO | {"max_steps": 4000})
    assert share_of(1) > 0.9


@pytest.mark.parametrize("seed", [1, *slow(*range(2, 6))])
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
    assert (sparring.load_policy(RUN).act([shown]).actions.discrete == shown).mean() > 0.9


@pytest.mark.slow
def test_a_new_lesson_or_a_resume_in_a_changed_game_does_not_go_on_teaching_the_old_rule(monkeypatch):
    criteria = {"behavior": "A", "measure": "progress", "threshold": 0.55}
    lessons = [{"name": "0", "value": 0, "completion_criteria": criteria}, {"name": "1", "value": 1}]
    config = {"behaviors": {"A": AUTO | {"max_steps": 7000}}, "environment_parameters": {"p": {"curriculum": lessons}}}
    one_step_game(lambda choice, game: 0.5 if choice else 1 - game.parameters["p"]).plug_in(monkeypatch)
    learn(config)
    assert share_of(1) > 0.9
    one_step_game(lambda choice, game: 0.2 if choice else 0.4).plug_in(monkeypatch)
    assert "its game is taken to have changed" in learn(config, "--resume", "--set", "max_steps=11000")
    assert share_of(0) > 0.9


def test_a_policy_does_not_drift_while_there_is_nothing_to_learn_from():
    game = ScriptedGame(lambda game: [Record(agent, reward=-0.001) for agent in range(16)])
    numbers = {"critic": "scalar", "exploration": 0.1, "recent_scale": True}
    run = Offline(None, tiny("dac", hyperparameters=numbers, max_steps=10**6), games=game)
    run.play(3000)
    assert run.batches[-1].table["entropy"].min() > 0.9 * np.log(2)
