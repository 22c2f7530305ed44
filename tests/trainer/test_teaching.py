"""record, imitate, distill and explain."""

import json
import os
import re
import subprocess
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image

import sparring
from sparring.tools.imitation.fit import split
from sparring_envs import read_demo
from sparring_envs.practice.catalog import best_return, record_expert
from support.odd_player import EPISODE, make_spec, write_noise_demo
from support.runs import RUN, checkpoint, evaluate, figures, learn, snapshot, tiny, tool, tuned
from support.side_by_side import peer_command

TWO = {
    "behaviors": {"A?team=0": {"continuous": 1, "branches": [3], "pays_actions": True}, "B?team=0": {"continuous": 1}}
}


def test_a_recording_pairs_each_action_with_its_reward_for_any_number_of_agents():
    learn(tiny(max_steps=20), plan=TWO)
    assert "Choose one with --behavior" in tool("record", "ppo", "--output", "a.demo", code=1)
    assert not list(Path().glob("a.demo*"))
    text = tool("record", "ppo", "--output", "new/a.demo", "--behavior", "A", "--episodes", 12)
    demo = read_demo("new/a.demo")
    assert demo.behavior == "A" and not demo.cut_short and f"mean return of {demo.returns.mean():.3f}" in text
    assert len(demo.returns) == 12 and set(np.diff(np.flatnonzero(demo.done))[3:]) == {EPISODE + 1}
    paid = (demo.actions.continuous + demo.actions.discrete)[demo.is_step, 0]
    np.testing.assert_allclose(demo.reward[1:][demo.is_step[:-1]], paid, atol=1e-6)
    assert "is left as it is" in tool("record", "ppo", "--output", "new/a.demo", code=1)


def test_whole_episodes_are_held_out_and_stay_so_when_more_come():
    def table(episodes):
        return {"position": np.tile(np.arange(6), episodes), "remaining": np.tile(np.arange(6)[::-1], episodes)}

    training, held_out = split(table(25), 2)
    assert sorted(set(held_out // 6)) == [1, 11, 21] and not set(training // 6) & {1, 11, 21}
    assert set(held_out) < set(split(table(40), 2)[1]) and len(training) + len(held_out) == 25 * 3


def test_imitation_needs_no_game_and_leaves_an_ordinary_run():
    record_expert("Rover", Path("expert.demo"), 100)
    text = tool("imitate", "expert.demo", "--run-id", "ppo", "--set", "network_settings.hidden_units=32")
    assert float(re.search(r"makes ([\d.]+)% of the discrete", text)[1]) > 95
    assert evaluate("ppo", "--env", "practice:Rover")["Rover"]["mean"] > 0.9 * best_return("Rover")
    assert "critic has not been trained" in tool("export", "ppo", "--with", "value", code=1)
    assert "Exported Rover-0.onnx" in tool("export", "ppo")
    assert "from step 0" in learn(None, "--resume", "--env", "practice:Rover", "--set", "max_steps=100")
    assert "There is already a run" in tool("imitate", "expert.demo", "--run-id", "ppo", code=1)


def test_demos_that_cannot_be_learned_from_are_refused_and_leave_the_name_free():
    Path("demos").mkdir()
    write_noise_demo("demos/a.demo", {"continuous": 2})
    write_noise_demo("demos/b.demo", {"shapes": [[4]], "continuous": 2})
    assert re.search(
        r"b.demo has .*\(4,\).*but the demo .*a.demo has", tool("imitate", "demos", "--run-id", "ppo", code=1)
    )
    write_noise_demo("short.demo", {"continuous": 2}, records=3)
    assert "too few steps" in tool("imitate", "short.demo", "--run-id", "ppo", code=1)
    tool("imitate", "demos/a.demo", "--run-id", "ppo", "--behavior", "Mine")
    assert checkpoint("Mine").step == 0


@pytest.mark.slow
def test_a_student_learns_from_a_lone_onnx_file_and_the_teacher_is_untouched():
    record_expert("Fetch", Path("expert.demo"), 200)
    tool("imitate", "expert.demo", "--run-id", "ppo")
    Path("teacher.onnx").write_bytes((RUN / "Fetch.onnx").read_bytes())
    before = snapshot()
    assert (
        "the teacher's own run" in tool("distill", "ppo", "--run-id", "ppo", "--force", code=1) and snapshot() == before
    )
    found = figures(
        "distill",
        "teacher.onnx",
        "--run-id",
        "small",
        "--hidden-units",
        8,
        "--steps",
        1000,
        "--set",
        "trainer_type=sac",
        "--env",
        "practice:Fetch",
    )
    assert found["teacher"]["bytes"] == Path("teacher.onnx").stat().st_size > 10 * found["student"]["bytes"]
    assert evaluate("small")["Fetch"]["mean"] > 0.9 * found["teacher"]["mean"] > 0.7


@pytest.mark.slow
def test_explain_tells_planted_observations_apart():
    learn(tiny(hyperparameters={"learning_rate": 0.01}, max_steps=4000), plan={"planted": "signpost"})
    found = figures("explain", "ppo", "--output", "why.png")
    noise, sign = found["sensors"]
    assert sign["values"][1] > 0.8 and sign["values"][2] is None and sign["dependence"] > 0.8
    assert max(noise["dependence"], *noise["values"], sign["values"][0], sign["values"][3]) < 0.1
    assert found["actions"]["branches"][0] == pytest.approx([0.5, 0.5, 0], abs=0.1)
    text = tool("explain", "ppo")
    assert re.search(r"'Noise' \(3,\): \d%, ignored", text) and re.search(r"decisive values: 1 \(\d+%\)\n", text)
    assert "ignored values: 0, 3\n" in text and "constant values: 2\n" in text and Image.open("why.png").width > 1000


def test_many_values_that_all_matter_are_not_called_ignored():
    layer = torch.nn.Linear(30, 1)
    layer.weight.data[0] = torch.tensor([0.05, -0.05] * 14 + [0, 0])
    sparring.export_policy(layer, make_spec([(30,)], 1), "wide.onnx")
    text = tool("explain", "wide.onnx", plan={"behaviors": {"Odd?team=0": {"shapes": [[30]], "continuous": 1}}})
    assert "ignored values: 28, 29\n" in text


@pytest.mark.slow
def test_explain_follows_a_sign_through_the_memory_and_draws_frames():
    record_expert("Corridor", Path("expert.demo"), 40)
    memory = "network_settings.memory={memory_size: 16, sequence_length: 8}"
    tool(
        "imitate",
        "expert.demo",
        "--run-id",
        "ppo",
        "--set",
        memory,
        "--set",
        "network_settings.hidden_units=16",
        "--env",
        "practice:Corridor",
    )
    found = figures("explain", "ppo", "--episodes", 32)
    assert found["mean"] > 0.85 and found["sensors"][0]["dependence"] > 0.5
    learn(tiny(max_steps=20), "--env", "practice:Grid", "--run-id", "grid")
    tool("explain", "grid", "--episodes", 3, "--output", "grid.svg")
    assert "<image" in Path("grid.svg").read_text()


@pytest.mark.slow
@pytest.mark.parametrize("seed", [1, 2, 3])
@pytest.mark.parametrize(("game", "units", "share"), [("Balance", 16, 0.95), ("Fetch", 12, 0.95), ("Corridor", 4, 0.9)])
def test_a_tenth_of_the_size_and_a_recording_keep_the_return(game, units, share, seed):
    learn(tuned(game, max_steps=40_000), "--env", f"practice:{game}", "--seed", seed)
    found = figures("distill", "ppo", "--run-id", "small", "--hidden-units", units, "--episodes", 400)
    tool("record", "ppo", "--output", "play.demo", "--episodes", 300 if game != "Balance" else 50)
    tool("imitate", "play.demo", "--run-id", "copy", "--config", "config.yaml")
    imitated = evaluate("copy", "--env", f"practice:{game}", "--episodes", 400)[game]["mean"]
    teacher, student = found["teacher"], found["student"]
    print(
        game,
        json.dumps({who: [each["bytes"], round(each["mean"], 3)] for who, each in found.items()}),
        f"imitated {imitated:.3f}",
    )
    assert 10 * student["bytes"] <= teacher["bytes"] and student["mean"] >= share * teacher["mean"]
    assert imitated >= 0.9 * teacher["mean"]


@pytest.mark.slow
@pytest.mark.skipif("MLAGENTS_VENV" not in os.environ, reason="MLAGENTS_VENV names no environment with ML-Agents")
@pytest.mark.parametrize("game", ["Rover", "Grid"])
def test_ml_agents_reads_a_recording(game):
    learn(tiny(max_steps=20), "--env", f"practice:{game}")
    tool("record", "ppo", "--output", "play.demo", "--episodes", 5)
    script = (
        "from mlagents.trainers.demo_loader import demo_to_buffer as d; print(d('play.demo', 1)[1].num_experiences)"
    )
    python = Path(peer_command(os.environ["MLAGENTS_VENV"])[0]).with_name("python")
    assert int(subprocess.check_output([python, "-c", script]).split()[-1]) == len(read_demo("play.demo").done) - 1
