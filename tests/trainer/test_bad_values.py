"""One NaN or one outlier costs its episodes, and nothing more."""

import numpy as np
import pytest
import torch

from sparring.learning.algorithms.return_scale import ReturnScale
from support.runs import checkpoint, learn, scalars, tiny
from support.scripted_game import Record, ScriptedGame, episodes


def test_a_frame_that_every_agent_shares_costs_only_those_episodes(monkeypatch):
    ScriptedGame(lambda game: episodes(game.time, range(200), obs=np.nan if game.time == 12 else 0)).plug_in(
        monkeypatch
    )
    learn(tiny(max_steps=5000, summary_freq=1000, hyperparameters={"batch_size": 512, "buffer_size": 2048}))
    # A fifth of the agents lose both the episode that the frame ends and the one that it begins.
    assert sum(scalars("A")["Environment/Dropped Episodes"].values()) == 240


@pytest.mark.parametrize(("place", "named"), [("obs", "sensor 0"), ("reward", "its reward")])
@pytest.mark.parametrize(("size", "time"), [(1e4, 30), (-1e30, 30), (1e9, 1)])
def test_one_outlier_is_named_and_reaches_neither_the_normaliser_nor_the_returns(place, named, size, time, monkeypatch):
    def script(game):
        records = episodes(game.time, range(8), obs=game.time % 2 * 2 - 1)
        return [each._replace(**{place: size}) if (game.time, each.agent) == (time, 1) else each for each in records]

    ScriptedGame(script).plug_in(monkeypatch)
    text = learn(tiny(max_steps=600, network_settings={"normalize": True}))
    assert text.count("WARNING") == 1 and f"agent 1 sent an outlier of size {abs(size):.3g} in {named}" in text
    assert float(checkpoint("A").learned["actor.normalizer.0.deviation"]) == pytest.approx(1, abs=0.02)
    assert set(scalars("A")["Environment/Cumulative Reward"].values()) == {1}


def test_large_values_that_keep_coming_are_the_games_scale(monkeypatch):
    ScriptedGame(lambda game: episodes(game.time, [0], obs=7e5, reward=5000)).plug_in(monkeypatch)
    learn(tiny())
    curves = scalars("A")
    assert list(curves["Environment/Dropped Episodes"].values()) == [1]
    assert set(curves["Environment/Cumulative Reward"].values()) == {5000}


def test_one_large_reward_does_not_shrink_all_others():
    scale, rewards = ReturnScale(1), np.array([1, -1, 1, 900, 1], np.float32)[:, None]
    scale.update({"remaining": np.ones(5), "slot": np.arange(5), "rewards": rewards}, 0 * rewards)
    torch.testing.assert_close(scale.largest, torch.tensor([10.0]))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("obs", "lost", "deviation"),
    [
        (lambda time: 20_000 * (time > 1) + time % 2, 220, None),
        (lambda time: np.nan if time % 300 == 0 else time % 2, 7 * 200, 0.5),
        (lambda time: 1e12 if time == 1 else time % 2, 200, 0.5),
        (lambda time: 9000 if time % 1150 == 0 else time % 2, 200 + 90, 0.5),
    ],
    ids=["a new scale", "rare NaN frames", "in the first frame", "a rare glitch"],
)
def test_episodes_that_never_end_train_on(obs, lost, deviation, monkeypatch):
    ScriptedGame(lambda game: [Record(k, obs(game.time)) for k in range(10)], exchanges=2390).plug_in(monkeypatch)
    numbers = {"batch_size": 2000, "buffer_size": 2000}
    learn(tiny(max_steps=10**6, summary_freq=10**6, hyperparameters=numbers, network_settings={"normalize": True}))
    saved = checkpoint("A")
    assert saved.step / 10 == pytest.approx(2390 - lost, abs=100)
    assert not deviation or float(saved.learned["actor.normalizer.0.deviation"]) == pytest.approx(deviation, abs=0.02)


@pytest.mark.parametrize(("size", "cost"), [(1e9, 0), (-1e12, 0), (1e12, -0.01)])
@pytest.mark.parametrize("place", ["reward", "group_reward"])
def test_rewards_in_a_large_unit_cost_two_exchanges_and_a_glitch_is_still_caught(size, cost, place, monkeypatch):
    def script(game):
        paid = {"reward": 0, place: size * (1e6 if game.time == 15 else 1)}
        records = episodes(game.time, range(100), **paid)
        return [each if each.done else each._replace(**{place: cost}) for each in records]

    ScriptedGame(script).plug_in(monkeypatch)
    text = learn(tiny(max_steps=2500, summary_freq=500, hyperparameters={"batch_size": 512, "buffer_size": 1024}))
    # A fifth of the agents end in each exchange.
    assert sum(scalars("A")["Environment/Dropped Episodes"].values()) == 3 * 20
    assert f"outlier of size {abs(size) * 1e6:.3g}" in text


def test_an_explosion_that_lasts_some_steps_does_not_become_the_unit(monkeypatch):
    def script(game):
        records = episodes(game.time, [0], length=10)
        return [each._replace(reward=1e9) if game.time in (31, 32, 33, 34, 35, 62) else each for each in records]

    ScriptedGame(script).plug_in(monkeypatch)
    learn(tiny(max_steps=100, summary_freq=50))
    assert set(scalars("A")["Environment/Cumulative Reward"].values()) == {1}
