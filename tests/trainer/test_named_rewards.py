"""Rewards by name: the sensor, weights, dials and limits."""

import re
from pathlib import Path

import attrs
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import sparring
from sparring.base.errors import SparringError
from sparring.base.reward_sensors import reward_sensors
from sparring.saving.checkpoint import read_checkpoint
from sparring.saving.choose import best_seed
from sparring.settings.load import load_settings
from sparring_envs import ActionSpec, BehaviorSpec
from sparring_envs.practice.arcade.river import best_play
from sparring_envs.practice.catalog import best_return
from sparring_envs.practice.game import vector
from support.marks import slow
from support.runs import RUN, checkpoint, evaluate, figures, learn, scalars, tiny, tool, tuned
from support.scripted_game import Record, ScriptedGame


def spec_with(*sensors):
    return BehaviorSpec([vector(size, name) for name, size in sensors], ActionSpec(0, (2,)))


class Shortcut(ScriptedGame):
    """Episodes of one step. The shortcut pays what the agent sees, and a crash of -0.1. The road pays nothing.

    In a group, each agent has one mate, and the group is paid 0.5.
    """

    def __init__(self, grouped=False, clears=True):
        super().__init__(self._script)
        self.spec = spec_with(("Dials:crash", 1), (" rewards: Prize, Crash", 2), ("View", 1))
        self.random, self.views, self.dial = np.random.default_rng(0), np.zeros(16), 0
        self._grouped, self._clears, self._totals = grouped, clears, np.zeros((16, 2))

    def _script(self, game):
        took = np.array([self.actions.get(agent, 0) for agent in range(16)])
        self._parts = np.column_stack((self.views * took, -0.1 * took))
        self._totals = self._totals * (not self._clears) + self._parts
        self.views = self.random.random(16)
        group = (1 + np.arange(16) // 2) * self._grouped
        ends = self._clears or self.time % 20 == 0
        paid = [Record(a, self.views[a], self._parts[a].sum(), ends, group[a], 0.5 * self._grouped) for a in range(16)]
        return paid + [Record(agent, self.views[agent], group=group[agent]) for agent in range(16)] * ends

    def _columns(self, records):
        columns = super()._columns(records)
        parts = np.pad(self._totals, ((0, len(records) - 16), (0, 0))).astype("f")
        return columns._replace(obs=[np.full((len(records), 1), self.dial, "f"), parts, columns.obs[0]])


def takes_shortcut(path, views, dial=0, parts=0):
    obs = [np.full((len(views), 1), dial), np.full((len(views), 2), parts), np.array(views)[:, None]]
    return sparring.load_policy(path).act(obs, deterministic=True).actions.discrete[:, 0].tolist()


@given(st.lists(st.text("abcé/=", min_size=1, max_size=5), min_size=1, max_size=4, unique=True), st.booleans())
def test_spaces_and_letter_case_do_not_matter(names, shouts):
    written = "Rewards : " + " , ".join(names)
    assert reward_sensors(spec_with((written.upper() if shouts else written, len(names)))).parts.names == tuple(names)


@pytest.mark.parametrize(
    ("sensors", "message"),
    [
        ([("Rewards:a,b", 3)], "names 2 parts, but its size is 3"),
        ([("Rewards:a, A", 2)], "names 'a' twice"),
        ([("Rewards:a,", 2)], "empty name"),
        ([("Rewards:other", 1)], "Rename that part"),
        ([("StackingSensor_size2_Rewards:a", 2)], "Stacks to 1"),
        ([("Rewards:a", 1), ("Rewards:b", 1)], "second Rewards sensor"),
        ([("Dials:water", 1)], "no Rewards sensor"),
        ([("Rewards:water", 1), ("Dials:watre", 1)], "Did you mean 'water'"),
    ],
)
def test_a_wrong_sensor_is_refused_with_the_fix(sensors, message):
    with pytest.raises(SparringError, match=message):
        reward_sensors(spec_with(*sensors))


@pytest.mark.parametrize(
    ("block", "message"),
    [
        ({"trainer_type": "ppo", "rewards": {"a": {"limit": 1}}}, "needs trainer_type: auto or dac"),
        ({"trainer_type": "auto", "rewards": {"a": {"dial": [3, 1]}}}, "lowest weight and then a higher"),
        ({"trainer_type": "auto", "rewards": {"a": {"dial": [0, 1], "limit": 1}}}, "either a limit or a dial"),
        ({"rewards": {"Big coin": 1, "bigcoin": 2}}, "named twice"),
    ],
)
def test_wrong_settings_are_refused_with_the_fix(block, message):
    with pytest.raises(SparringError, match=message):
        load_settings({"default_settings": block})


def test_a_name_that_the_game_lacks_is_refused_before_training(monkeypatch):
    assert "no sensor called Rewards:coin" in learn(tiny(rewards={"coin": 2}), plan={}, code=1)
    Shortcut().plug_in(monkeypatch)
    assert "Did you mean 'crash'?" in learn(tiny(rewards={"crsh": 2}), code=1)


@pytest.mark.parametrize(("trainer", "grouped"), [("ppo", False), ("poca", True), ("dac", True), *slow(("sac", False))])
def test_parts_have_curves_and_weights_count_with_every_trainer(trainer, grouped, monkeypatch):
    Shortcut(grouped).plug_in(monkeypatch)
    learn(tiny(trainer, rewards={"crash": 3, "other": 2}, max_steps=400, summary_freq=400))
    curves = {tag: points[400] for tag, points in scalars("A").items()}
    prize, crash, other = (curves[f"Rewards/{name}"] for name in ("prize", "crash", "other"))
    assert crash == pytest.approx(-0.1 * curves["Reward Counts/crash"]) and crash < 0 < prize
    assert other == pytest.approx(0.5 * grouped, abs=1e-6)
    assert curves["Environment/Cumulative Reward"] == pytest.approx(prize + 3 * crash, abs=1e-5)
    learned = (1 + grouped) * (prize + 3 * crash) + 2 * other
    assert curves["Policy/Extrinsic Reward"] == pytest.approx(learned, abs=0.03)
    played = evaluate("ppo", "--episodes", 64)["A"]
    assert sum(each["mean"] for each in played["rewards"].values()) == pytest.approx(played["mean"], abs=1e-5)
    views = np.linspace(0, 1, 50)
    assert takes_shortcut(RUN / "A.onnx", views, dial=5, parts=9) == takes_shortcut(RUN / "A.onnx", views)


def test_parts_that_only_grow_are_named(monkeypatch):
    Shortcut(clears=False).plug_in(monkeypatch)
    assert "['prize', 'crash'] are never cleared" in learn(tiny(max_steps=600))
    assert "never cleared" in learn(tiny(max_steps=600, rewards={"crash": 2}), "--force", code=1)


@pytest.mark.slow
def test_a_new_weight_weighs_the_replay_again(monkeypatch):
    Shortcut().plug_in(monkeypatch)
    fixed = {"trainer_type": "dac", "hyperparameters": {"steps_per_update": 8, "batch_size": 64, "critic_units": 32}}
    learn(fixed | {"max_steps": 4000})
    assert takes_shortcut(RUN, [0.4, 0.95]) == [1, 1]
    learn(
        None,
        "--resume",
        "--set",
        "max_steps=4300",
        "--set",
        "rewards.crash=7",
        "--set",
        "hyperparameters.steps_per_update=1",
    )
    assert takes_shortcut(RUN, [0.4, 0.95]) == [0, 1]


@pytest.mark.slow
@pytest.mark.parametrize("grouped", [False, True])
def test_one_model_serves_each_weight_of_a_dial_fixed_or_live(grouped, monkeypatch):
    game = Shortcut(grouped).plug_in(monkeypatch)
    text = learn({"trainer_type": "auto", "max_steps": 6000, "rewards": {"crash": {"dial": [2, 8]}}})
    assert "acts through torch" not in text
    views = [0.02, 0.35, 0.65, 0.98]
    for weight, expected in ((2, [0, 1, 1, 1]), (5, [0, 0, 1, 1]), (8, [0, 0, 0, 1])):
        tool("export", "ppo", "--dial", f"Crash={weight}", "--output", "fixed.onnx")
        assert takes_shortcut("fixed.onnx", views, dial=10 - weight) == expected
        assert takes_shortcut(RUN / "A.onnx", views, dial=weight) == takes_shortcut(RUN, views, dial=weight) == expected
    assert takes_shortcut(RUN / "A.onnx", views, dial=50) == [0, 0, 0, 1]
    counts = [
        row["rewards"]["crash"]["count"]
        for row in figures("eval", "ppo", "--dial", "crash", "--episodes", 320)["table"]
    ]
    assert counts == pytest.approx([0.8, 0.725, 0.65, 0.5, 0.2], abs=0.13)
    assert "from 2 to 8, so 9 is outside" in tool("export", "ppo", "--dial", "crash=9", code=1)
    assert "has no dial" in tool("eval", "ppo", "--dial", "prize=1", code=1)
    assert not list(Path().glob("A-*.onnx"))
    game.dial, game.exchanges = 8, game.time + 5
    learn(None, "--resume", "--inference")
    assert not any(game.actions[agent] for agent in np.flatnonzero(game.views < 0.65))


@pytest.mark.slow
def test_the_shipped_model_keeps_a_limit_with_the_best_score_that_it_allows(monkeypatch):
    Shortcut().plug_in(monkeypatch)
    text = learn({"trainer_type": "auto", "max_steps": 18_000, "rewards": {"crash": {"limit": 0.45}}})
    cost = float(re.search(r"keeps the limit of 0.45 on 'crash'.* cost of (\S+) each", text)[1])
    played = evaluate(RUN / "A-best.onnx", "--episodes", 3000)["A"]
    best = 0.45 * (1 - 0.45 / 2 - 0.1)
    assert played["rewards"]["crash"]["count"] <= 0.45 * 1.2 and played["mean"] >= 0.95 * best
    assert cost == pytest.approx(0.45, abs=0.2) and checkpoint("A").dials.keys() == {"crash"}


@pytest.mark.slow
@pytest.mark.parametrize("last_pay", [-0.01, 0.09])
def test_ending_early_does_not_keep_a_limit_that_is_impossible(last_pay, monkeypatch):
    class Rain(ScriptedGame):
        """Each step pays 0.1, and a drop of rain falls in it. The second choice ends the episode."""

        def _columns(self, records):
            columns = super()._columns(records)
            return columns._replace(obs=[np.float32(-0.01 * (columns.reward[:, None] != 0)), columns.obs[0]])

    ages = np.zeros(16, int)

    def script(game):
        ages[:] += 1
        ends = [agent for agent in range(16) if game.actions.get(agent) or ages[agent] == 10]
        records = [Record(agent, 1, last_pay, True, interrupted=ages[agent] == 10) for agent in ends]
        ages[ends] = 0
        return records + [Record(agent, 1, 0.09 * (agent not in ends)) for agent in range(16)]

    game = Rain(script).plug_in(monkeypatch)
    game.spec = spec_with(("Rewards:rain", 1), ("View", 1))
    text = learn({"trainer_type": "auto", "max_steps": 30_000, "rewards": {"rain": {"limit": 4}}})
    assert "could NOT keep the limit of 4 on 'rain'" in text
    assert evaluate(RUN / "A-best.onnx")["A"]["mean_length"] > 9


def test_rivers_optimum_is_what_its_script_returns():
    assert best_return("River") == pytest.approx(best_play()[0], abs=0.01)


@pytest.mark.slow
def test_one_model_is_near_rivers_optimum_at_every_weight():
    learn(tuned("River"), "--env", "practice:River")
    for row in figures("eval", "ppo", "--dial", "water", "--episodes", 600)["table"]:
        weighted = row["mean"] + (row["weight"] - 1) * row["rewards"]["water"]["mean"]
        assert weighted >= 0.9 * best_play(row["weight"])[0]


def test_a_resume_refuses_parts_in_another_order(monkeypatch):
    game = Shortcut().plug_in(monkeypatch)
    learn(tiny())
    game.spec = spec_with(("Dials:crash", 1), ("Rewards:crash,prize", 2), ("View", 1))
    assert "but the game has [['crash', 'prize'], ['crash']]" in learn(None, "--resume", code=1)


def test_a_run_with_a_limit_ends_although_its_episodes_do_not(monkeypatch):
    monkeypatch.setattr("sparring.collect.returns.LONGEST_EPISODE", 4)
    game = Shortcut(clears=False).plug_in(monkeypatch)
    game.script = lambda game: [Record(agent, 0.5) for agent in range(16)]
    assert "keeps the limit of 1 on 'crash'" in learn(tiny("dac", max_steps=700, rewards={"crash": {"limit": 1}}))


@pytest.mark.parametrize(
    "more",
    [
        {"network_settings": {"memory": {"sequence_length": 4, "memory_size": 8}}},
        *slow({"self_play": {"all_seats": True}}),
    ],
    ids=str,
)
def test_dials_and_limits_go_with_other_features_and_into_another_run(more, monkeypatch):
    Shortcut().plug_in(monkeypatch)
    block = tiny("dac", rewards={"prize": {"dial": [0, 2]}, "crash": {"limit": 1}}, **more)
    assert "keeps the limit of 1" in learn(block)
    learn(block | {"max_steps": 0}, "--run-id", "next", "--initialize-from", "ppo")
    first, second = (checkpoint("A", Path("results", name)).learned for name in ("ppo", "next"))
    assert first["actor.body.hidden.layers.0.weight"].equal(second["actor.body.hidden.layers.0.weight"])


def test_another_run_takes_each_dial_by_its_name(monkeypatch):
    game = Shortcut().plug_in(monkeypatch)
    block = tiny("dac", rewards={"crash": {"dial": [0, 2]}, "prize": {"dial": [0, 2]}})
    learn(block)
    game.spec = spec_with(("Dials:crash", 1), ("Rewards:crash,bonus", 2), ("View", 1))
    learn(block | {"max_steps": 0, "rewards": {"crash": 1}}, "--run-id", "next", "--initialize-from", "ppo")
    first, second = (
        checkpoint("A", Path("results", name)).learned["actor.body.hidden.layers.0.weight"] for name in ("ppo", "next")
    )
    assert second[:, [1, 3]].equal(first[:, [2, 3]]) and not second[:, 2].any()


def test_a_live_dial_that_is_not_trained_is_named_and_a_table_marks_a_broken_limit(monkeypatch):
    Shortcut().plug_in(monkeypatch)
    text = learn(tiny("dac", max_steps=100, rewards={"prize": {"dial": [0, 2]}, "crash": {"limit": 0.001}}))
    assert "dial 'crash' will not move the model" in text
    assert "may break its limits" in tool("export", "ppo")
    assert "over its limit" in tool("eval", "ppo", "--dial", "prize", "--episodes", 64)


def test_of_several_seeds_one_that_keeps_its_limit_is_shipped(monkeypatch):
    Shortcut().plug_in(monkeypatch)
    assert "keeps the limit" in learn(tiny("dac", rewards={"crash": {"limit": 1}}), "--run-id", "both/seed-1")
    assert "NOT keep" in learn(tiny("dac", rewards={"crash": {"limit": 0.001}}), "--run-id", "both/seed-2")
    path = Path("results/both/seed-2/A/A-best.pt")
    model = read_checkpoint(path)
    path.write_bytes(attrs.evolve(model, score=attrs.evolve(model.score, value=99)).to_bytes())
    assert best_seed(Path("results/both")).name == "seed-1"
