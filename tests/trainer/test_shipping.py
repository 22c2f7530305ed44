"""Skills, mistakes, extra outputs, metadata, and policies that were trained elsewhere."""

import math
import re
import shutil
from itertools import pairwise
from pathlib import Path

import attrs
import numpy as np
import onnx
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch import nn

import sparring
from sparring.networks.manner import Manner
from sparring.saving.behavior_folder import BehaviorFolder
from sparring.saving.checkpoint import Checkpoint, Score
from sparring.training.progress.skills import MOST_SNAPSHOTS, thinned, with_snapshot
from sparring_envs.practice.vector_games import Balance
from support.odd_player import make_spec
from support.runs import RUN, checkpoint, evaluate, learn, tiny, tool, tuned
from support.samples import ROOT
from support.scripted_game import one_step_game

HYBRID = {"behaviors": {"Odd?team=0": {"continuous": 2, "branches": [4, 2]}}}
MEMORY = {"memory": {"memory_size": 8, "sequence_length": 4}}


def metadata(path):
    return {each.key: each.value for each in onnx.load(path).metadata_props}


def scored(value, lesson=0):
    score = Score("reward", value, 30, {"p": lesson})
    blank = {"settings": {}, "learned": {}, "progress": {}, "shared": {}}
    return Checkpoint(behavior="B", spec=None, package_version="", step=0, score=score, **blank)


@given(st.lists(st.floats(-100, 100), min_size=1, max_size=80))
def test_snapshots_are_bounded_and_rise_from_the_first_score_to_the_highest(scores):
    kept = []
    for score in scores:
        kept = thinned(with_snapshot(kept, scored(score)))
    values = [each.score_value for each in kept]
    assert len(values) <= MOST_SNAPSHOTS and (values[0], values[-1]) == (scores[0], max(scores))
    assert all(low < high for low, high in pairwise(values))


def test_thinning_spreads_them_and_a_new_lesson_keeps_only_weaker_ones():
    kept = []
    for score in range(300):
        kept = thinned(with_snapshot(kept, scored(score)))
    assert max(np.diff([each.score_value for each in kept])) < 2 * 300 / (MOST_SNAPSHOTS - 1)
    assert [each.score_value for each in with_snapshot([scored(1), scored(5), scored(9)], scored(4, lesson=1))] == [
        1,
        4,
    ]


@pytest.mark.slow
def test_skills_rise_and_survive_a_resume_and_a_change_of_the_game():
    learn(
        tuned("Balance", max_steps=9000),
        "--env",
        "practice:Balance",
        "--set",
        "hyperparameters.learning_rate_schedule=constant",
    )
    early = set(BehaviorFolder(RUN / "Balance").snapshot_paths())
    learn(None, "--resume", "--set", "max_steps=18000")
    folder = BehaviorFolder(RUN / "Balance")
    assert early < set(folder.snapshot_paths()) and {key[:6] for key in folder.read_snapshots()[0].learned} == {
        "actor."
    }
    scores, unplayed = [], ("export", "--episodes", 0)
    for skill in (0, 0.5, 1):
        text = tool(*unplayed, "ppo", "--skill", skill, "--output", f"{skill}.onnx")
        stated = metadata(f"{skill}.onnx")
        scores.append(float(stated.get("score") or stated["training_score"]))
        assert f"{'Its score is' if 'score' in stated else 'training had'} {scores[-1]:.3f}" in text
    assert scores[0] < scores[1] < scores[2] == pytest.approx(folder.read_best().score_value, rel=1e-5)
    learn(tuned("Gust", max_steps=5000), "--env", "practice:Gust", "--run-id", "gust", "--initialize-from", "ppo")
    assert "`sparring skills` measures" in tool(*unplayed, "gust", "--skill", 0, "--output", "old.onnx")
    assert metadata("old.onnx")["measure"] == "reward in the run that this one started from"
    measured = re.findall(r"^\d+ +[\d.-]+ +([\d.-]+) ", tool("skills", "gust", "--episodes", 12), re.MULTILINE)
    weakest = BehaviorFolder(Path("results/gust/Gust")).read_snapshots()[0]
    lowest = min(measured, key=float)
    assert weakest.step in [each.step for each in folder.read_snapshots()[:3]]  # The first run's, before it learned.
    assert f"Its score is {lowest} (reward)" in tool(*unplayed, "gust", "--skill", 0)
    for path in folder.snapshot_paths():
        if f"score{scores[0]:.6g}" not in path.name:
            path.unlink()
    assert "No snapshot scored near that" in tool(*unplayed, "ppo", "--skill", 0.5, "--output", "far.onnx")
    assert "No snapshot" not in tool(*unplayed, "ppo", "--skill", 0.9, "--output", "near.onnx")
    weak, strong = (evaluate("gust", "--skill", skill, "--episodes", 24)["Gust"] for skill in (0, 1))
    assert weak["interval_95"][1] < strong["interval_95"][0]


def test_what_cannot_be_shipped_is_refused_and_nothing_is_written():
    shutil.copytree(ROOT / "tests/data/format-2/results", "results")
    for flags, message in {
        ("--skill", 0.5): "has no snapshots",
        ("--with", "value"): "POCA's critic needs the groupmates'",
        ("--with", "valeu"): "Did you mean 'value'?",
    }.items():
        assert message in tool("export", "ppo", *flags, code=1)
    assert "from 0 to 1" in tool("export", "ppo", "--mistakes", 30, code=2)
    assert "Leave out --deterministic" in tool("eval", "ppo", "--mistakes", 0.1, "--deterministic", code=1)
    assert not list(Path().glob("*.onnx"))


@pytest.mark.parametrize("engine", ["sentis", "barracuda1"])
def test_mistakes_are_random_allowed_actions_at_the_given_rate(engine):
    learn(tiny(hyperparameters={"init_std": 0.001}, max_steps=20), plan=HYBRID)
    saved = torch.load(RUN / "Odd/Odd-best.pt", weights_only=True)
    saved["learned"]["actor.head.branches.0.bias"][0] = 50
    torch.save(saved, RUN / "Odd/Odd-best.pt")
    tool("export", "ppo", "--mistakes", 0.3, "--engine", engine, "--episodes", 0, "--output", "weak.onnx")
    policy, obs = sparring.load_policy("weak.onnx", seed=0), [np.zeros((20_000, 3))]
    policy._model.adapt_to(checkpoint().spec, "")
    mask = [np.tile([False, False, True, False], (20_000, 1)), np.zeros((20_000, 2), bool)]
    actions, usual = policy.act(obs, mask).actions, sparring.load_policy(RUN).act(obs, mask, deterministic=True).actions
    assert np.bincount(actions.discrete[:, 0]) / 20_000 == pytest.approx([0.8, 0.1, 0, 0.1], abs=0.01)
    mistaken = abs(actions.continuous - usual.continuous).max(1) > 0.005
    assert mistaken.mean() == pytest.approx(0.3, abs=0.01) and not actions.discrete[~mistaken, 0].any()
    assert np.percentile(actions.continuous[mistaken], [10, 50, 75]) == pytest.approx([-0.8, 0, 0.5], abs=0.04)
    assert metadata("weak.onnx")["mistakes"] == "0.3"
    added = {node.op_type for node in onnx.load("weak.onnx").graph.node}
    added -= {node.op_type for node in onnx.load(RUN / "Odd.onnx").graph.node}
    assert added <= {"Less", "Cast", "ReduceSum", "Reshape", "Slice", "Sub"}  # Unity's own models have these.


def test_a_bot_with_mistakes_states_only_a_score_that_it_earned_with_them(monkeypatch):
    """The first of two choices pays 1, and the model always makes it. So every second mistake costs 1."""
    game = one_step_game(lambda choice, game: 1 - choice).plug_in(monkeypatch)
    learn(tiny(max_steps=20), "--env", "practice:Fetch")
    perfect = attrs.evolve(checkpoint("A"), score=Score("reward", 1, 30, {}, measured=True))
    perfect.learned["actor.head.branches.0.bias"][0] = 50
    (RUN / "A/A-best.pt").write_bytes(perfect.to_bytes())
    game.actions = {}
    assert "Unchanged, it scores 1.000" in tool("export", "ppo", "--mistakes", 1, "--output", "played.onnx")
    assert float(metadata("played.onnx")["score"]) == pytest.approx(0.5, abs=0.25)
    tool("export", "ppo", "--mistakes", 1, "--episodes", 0, "--output", "unplayed.onnx")
    assert "score" not in metadata("unplayed.onnx")


def test_the_tools_take_the_best_model_unless_told_to_take_the_last(monkeypatch):
    one_step_game(lambda choice, game: 1 - choice).plug_in(monkeypatch)
    learn(tiny(max_steps=20))
    for name, choice in (("A-best.pt", 0), ("checkpoint.pt", 1)):
        model = checkpoint("A")
        model.learned["actor.head.branches.0.bias"][choice] = 50
        (RUN / "A" / name).write_bytes(attrs.evolve(model, package_version=f"{2 + choice}.0.0").to_bytes())
    assert "for Sentis" in tool("export", "ppo", "--output", "shipped.onnx")
    for path in ("shipped.onnx", RUN):
        assert not sparring.load_policy(path).act([np.zeros((9, 1))]).actions.discrete.any()
    assert evaluate("ppo:last", "--episodes", 160)["A"]["mean"] < 0.2
    (RUN / "A/A-best.pt").unlink()
    assert sparring.load_policy(RUN).act([np.zeros((9, 1))]).actions.discrete.all()


def test_export_finds_a_skill_by_playing_and_eval_then_means_the_same_bot(monkeypatch):
    """Random play earns 0.5, and the best model 1."""
    one_step_game(lambda choice, game: 1 - choice).plug_in(monkeypatch)
    learn(tiny(max_steps=900, hyperparameters={"learning_rate": 0.002}))
    assert "It was not played" in tool("export", "ppo", "--skill", 0.5, "--output", "unplayed.onnx")
    assert "over 400 episodes" in tool("export", "ppo", "--skill", 0.5, "--episodes", 400, "--output", "half.onnx")
    played = evaluate("ppo", "--skill", 0.5, "--episodes", 400)["A"]
    assert played["model"].endswith(f"step {metadata('half.onnx')['step']}")
    assert 0.55 < played["mean"] < 0.95


def test_a_calm_bot_makes_mistakes_in_a_package_without_memory():
    learn(tiny(max_steps=20), plan={"package": "1.0.8"})
    Path("calm.pt").write_bytes(attrs.evolve(checkpoint(), manner=Manner("steady", 0.4)).to_bytes())
    assert "over 4 episodes" in tool("eval", "calm.pt", "--mistakes", 0.5, "--episodes", 4, plan={"package": "1.0.8"})


@pytest.mark.slow
def test_mistakes_cost_as_much_in_eval_as_in_the_exported_model():
    learn(tuned("Fetch", max_steps=8000), "--env", "practice:Fetch")
    tool("export", "ppo", "--mistakes", 0.6, "--output", RUN / "weak.onnx")
    flagged, baked, whole = (
        evaluate(*model, "--episodes", 400)["Fetch"]
        for model in (["ppo", "--mistakes", 0.6], [RUN / "weak.onnx"], ["ppo"])
    )
    assert flagged["mean"] == pytest.approx(baked["mean"], abs=0.15) and flagged["mean"] < whole["mean"] - 0.25
    assert flagged["min"] > -1.5  # A masked step costs 2.


def test_every_model_names_its_run_step_and_score():
    learn(tiny(), "--run-id", "my run", plan={})
    saved = checkpoint(run=Path("results/my run"))
    found = metadata("results/my run/Odd.onnx")
    assert (found["run"], found["behavior"], found["step"]) == ("my run", "Odd", str(saved.step))
    assert "score" not in found  # These weights have not played.
    assert float(found["training_score"]) == pytest.approx(np.mean(saved.progress["scores"]["own_rewards"]), abs=1e-4)


@pytest.mark.slow
@pytest.mark.parametrize("trainer", ["dac", "ppo", "sac"])
def test_the_value_is_the_return_that_follows(trainer):
    """Each episode of this game is one step that pays 1 for the right choice, so a value is the chance of that."""
    numbers = {"learning_rate": 0.003, "learning_rate_schedule": "constant"}
    numbers |= {"ppo": {"normalize_rewards": True}, "sac": {"init_entcoef": 0.01, "tau": 0.1}, "dac": {}}[trainer]
    signals = {"extrinsic": {"strength": 3}}
    network = {"vis_encode_type": "fully_connected"}
    learn(
        tiny(trainer, hyperparameters=numbers, reward_signals=signals, network_settings=network, max_steps=4000),
        plan={"side": 2},
    )
    tool("export", "ppo", "--with", "value,probabilities", "--output", "more.onnx")
    images = np.zeros((4, 3, 2, 2), np.float32)
    for corner, (row, column) in enumerate([(0, 0), (0, 1), (1, 0), (1, 1)]):
        images[corner, (row + 2 * column) % 3, row, column] = 1
    decision = sparring.load_policy("more.onnx").act([images])
    np.testing.assert_allclose(decision.value, decision.probabilities[0].diagonal(), atol=0.25)
    assert decision.value.mean() > 0.7
    np.testing.assert_allclose(sparring.load_policy(RUN, outputs=["value"]).act([images]).value, decision.value)


@pytest.mark.slow
@pytest.mark.parametrize("trainer", ["ppo", "dac"])
def test_extra_outputs_change_no_action_and_a_critics_memory_travels_along(trainer):
    learn(tiny(trainer, network_settings=MEMORY), plan=HYBRID)
    plain, more = sparring.load_policy(RUN), sparring.load_policy(RUN, outputs=("value", "probabilities"))
    obs, memories, values = [np.ones((2, 3))], [None, None], []
    for _ in range(3):
        one, other = (each.act(obs, None, memory, True) for each, memory in zip((plain, more), memories, strict=True))
        (actions, memories[0]), (_, memories[1]) = one, other
        np.testing.assert_allclose(other.actions.continuous, actions.continuous, atol=1e-5)
        assert [each.argmax(1).tolist() for each in other.probabilities] == actions.discrete.T.tolist()
        values.append(other.value[0])
    assert one.value is None and len(set(values)) == 3
    with pytest.raises(sparring.SparringError, match=r"lacks \['value'\]"):
        sparring.load_policy(RUN / "Odd.onnx", outputs=["value"])


class Expert(nn.Module):
    """Balance's own controller, as one linear layer."""

    def forward(self, obs):
        return (
            obs[:, :2] * -1
            - 0.15 * torch.cat((obs[:, 2:3], obs[:, 4:5]), 1)
            - 0.3 * torch.cat((obs[:, 5:6], obs[:, 7:]), 1)
        ) / 0.17


@pytest.mark.parametrize("package", ["1.0.8", "4.0.0"])
def test_a_foreign_policy_plays_in_the_game(package):
    sparring.export_policy(Expert(), Balance.spec, "expert.onnx", engine="barracuda1" if package < "2" else "auto")
    game = "--env", "practice:Balance", "--env-args", "--package", package
    assert evaluate("expert.onnx", "--episodes", 12, *game)["Balance"]["mean"] == pytest.approx(10)


class Counter(nn.Module):
    def __init__(self):
        super().__init__()
        self.layer = nn.Linear(3 + 4, 1 + 5)

    def forward(self, vector, image, memory):
        output = self.layer(torch.cat((vector, image.flatten(1)), 1))
        return output[:, :1], output[:, 1:4], output[:, 4:], memory + 1


def test_a_foreign_policy_gets_masks_noise_and_memory():
    torch.manual_seed(0)
    module, spec = Counter(), make_spec([(3,), (1, 2, 2)], 1, (3, 2))
    sparring.export_policy(module, spec, "model.onnx", deviation=0.05, memory_size=2)
    obs = [torch.rand(4000, 3), torch.rand(4000, 1, 2, 2)]
    continuous, first, second, _ = (each.detach() for each in module(*obs, torch.zeros(4000, 2)))
    policy, mask = sparring.load_policy("model.onnx", seed=0), [np.eye(3)[first.argmax(1)], np.zeros((4000, 2))]
    actions, memory = policy.act(obs, mask, np.full((4000, 2), 2), deterministic=True)
    np.testing.assert_allclose(actions.continuous, continuous.clamp(-1, 1), atol=1e-5)
    assert (
        actions.discrete.T.tolist() == [first.argsort(1)[:, 1].tolist(), second.argmax(1).tolist()]
        and (memory == 3).all()
    )
    assert (policy.act(obs).actions.continuous - actions.continuous).std() == pytest.approx(0.05, rel=0.1)


class Sine(nn.Module):
    def forward(self, obs):
        return obs[:, :2].sin()


@pytest.mark.parametrize(
    ("module", "message"),
    [
        (nn.Linear(8, 3), r"gave \[\(7, 3\)\].*must give 2 numbers"),
        (nn.Linear(5, 2), r"The policy failed: RuntimeError.*shapes \[\('batch', 8\)\]"),
        (Sine(), "The policy uses sin, which cannot be exported"),
        (math.sin, "takes a torch.nn.Module"),
    ],
)
def test_a_foreign_policy_that_does_not_fit_is_refused(module, message):
    with pytest.raises(sparring.SparringError, match=message):
        sparring.export_policy(module, Balance.spec, "model.onnx")
    assert not list(Path().iterdir())


@pytest.mark.slow
@pytest.mark.parametrize("seed", [1, 2, 3])
@pytest.mark.parametrize("trainer", ["ppo", "auto"])
def test_three_skills_score_in_order_and_apart(trainer, seed):
    config = tuned("Balance", max_steps=40_000) if trainer == "ppo" else {"trainer_type": "auto", "max_steps": 12_000}
    learn(config, "--env", "practice:Balance", "--seed", seed)
    for skill in (0.2, 0.6):
        tool("export", "ppo", "--skill", skill)
    scores = [evaluate("ppo", "--skill", skill, "--episodes", 200)["Balance"] for skill in (0.2, 0.6, 1)]
    print(f"Skills 0.2, 0.6 and 1 with {trainer}:", [np.round(each["interval_95"], 2).tolist() for each in scores])
    assert all(weaker["interval_95"][1] < stronger["interval_95"][0] for weaker, stronger in pairwise(scores))
