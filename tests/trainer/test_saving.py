"""Checkpoints: whole, exact, and proof against a bad disk."""

import errno
import json
import os
import pickle
import shutil
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch
import yaml

import sparring
from scripts.stress import kills
from sparring.base import files
from sparring.base.errors import SparringError
from sparring.learning.algorithms.replay import ReplayBuffer
from sparring.saving.checkpoint import read_checkpoint
from sparring.saving.migrations import FORMAT_VERSION
from support.marks import slow
from support.odd_player import NoiseScene, write_noise_demo
from support.offline import Offline, feed
from support.runs import RUN, checkpoint, learn, learning, scalars, tiny, wait_for_output, wait_until
from support.samples import ROOT
from support.scripted_game import ScriptedGame, episodes

GAME = {"shapes": [[3], [2, 3]], "continuous": 1, "branches": [3], "grouped": True}
SMALL = {"network_settings": {"hidden_units": 8, "normalize": True}}
EVERYTHING = {
    "network_settings": {"normalize": True, "memory": {"sequence_length": 4, "memory_size": 8}},
    "reward_signals": {
        "extrinsic": {},
        "curiosity": SMALL,
        "rnd": SMALL,
        "gail": SMALL | {"demo_path": "noise.demo", "use_actions": True, "use_vail": True},
    },
    "behavioral_cloning": {"demo_path": "noise.demo", "steps": 250, "num_epoch": 1},
}


def save(trainer):
    trainer.checkpointer.write_checkpoint(trainer.checkpoint(), None)
    trainer.checkpointer.write_replay(trainer.learner.saved_replay, last=True)


def restore(trainer):
    trainer.restore(trainer.checkpointer.folder.load())


@pytest.mark.parametrize("trainer", ["ppo", "dac", *slow("sac", "poca")])
@pytest.mark.parametrize("features", [{}, *slow(EVERYTHING)], ids=["plain", "everything"])
def test_a_restored_trainer_ends_with_the_same_bits(trainer, features):
    write_noise_demo("noise.demo", GAME)
    block = tiny(trainer, time_horizon=5, **features)
    block["hyperparameters"] |= {"save_replay_buffer": True, "buffer_size": 100} if trainer in ("sac", "dac") else {}
    if trainer == "dac":  # What a run fills in once it has seen the game.
        block["network_settings"] |= {"traces": not features, "normalize_sparse": True}
    run = Offline(NoiseScene({"B?team=0": GAME}, np.random.default_rng(0)), block)
    run.play(280, learn=False)
    unbroken, restored = run.new_trainer(), run.new_trainer()
    for index, batch in enumerate(run.batches):
        for behavior in (unbroken, restored):
            feed(behavior, batch)
            if index % 9 == 4:
                behavior.stats.take()
        if index % 13 == 6:
            save(restored)
            restored = run.new_trainer(seed=index)
            restore(restored)
    assert unbroken.learner.version >= 3
    torch.testing.assert_close(
        restored.learner.learned.state_dict(), unbroken.learner.learned.state_dict(), rtol=0, atol=0
    )
    assert str(restored.stats.take()) == str(unbroken.stats.take())
    obs = [np.ones((2, 3), np.float32), np.ones((2, 2, 3), np.float32)]
    size = restored.learner.actor.memory_size
    memory = np.zeros((2, size), np.float32) if size else None
    np.testing.assert_equal(*(each.collector.policy.act(obs, None, memory) for each in (restored, unbroken)))


@pytest.mark.slow
def test_sac_without_its_replay_refills_it_and_has_no_burst():
    block = tiny("sac", max_steps=10**6, hyperparameters={"buffer_init_steps": 100})
    run = Offline(NoiseScene({"B?team=0": {"continuous": 1}}, np.random.default_rng(0)), block)
    save(run.play(1500))
    resumed, counts = run.new_trainer(), []
    restore(resumed)
    for batch in run.batches:
        feed(resumed, batch)
        counts.append((resumed.learner.algorithm.replay.size, resumed.learner.algorithm.updates))
    sizes, updates = np.array(counts).T
    assert set(updates[sizes < 40 * 16]) == {run.trainer.learner.algorithm.updates}
    assert np.diff(updates).max() == 1 and updates[-1] > updates[0] + 80


@pytest.mark.slow
@pytest.mark.parametrize("steps_per_update", [2, 50])
def test_sac_resumed_with_another_ratio_neither_pauses_nor_bursts(steps_per_update):
    numbers = {"save_replay_buffer": True}
    scene = NoiseScene({"B?team=0": {"continuous": 1}}, np.random.default_rng(0))
    save(before := Offline(scene, tiny("sac", max_steps=10**6, hyperparameters=numbers)).play(1000))
    run = Offline(scene, tiny("sac", max_steps=10**6, hyperparameters=numbers | {"steps_per_update": steps_per_update}))
    restore(run.play(1, learn=False))
    after = run.play(300)
    updates = after.learner.algorithm.updates - before.learner.algorithm.updates
    assert updates == pytest.approx((after.step - before.step) / steps_per_update, abs=5)


def test_a_model_that_cannot_be_written_holds_up_no_other_file():
    (RUN / "A.onnx" / "in the way").mkdir(parents=True)
    plan = {"behaviors": {f"{name}?team=0": {"continuous": 1} for name in "AB"}}
    text = learn(tiny(checkpoint_interval=100, keep_checkpoints=2), "--resume", plan=plan, code=1)
    assert f"Cannot write {RUN / 'A.onnx'}" in text and "The checkpoint is saved" in text
    assert [len(list(RUN.glob(f"{name}/{name}-[0-9]*"))) for name in "AB"] == [4, 4] and (RUN / "B.onnx").is_file()
    assert min(checkpoint(name).step for name in "AB") > 300


def test_initial_weights_survive_a_kill_before_the_first_interval():
    learn(tiny(), plan={})
    with learning(tiny(max_steps=10**9), "--initialize-from", "ppo", "--run-id", "next", plan={}):
        wait_for_output("Step: 100")
    torch.testing.assert_close(checkpoint(run=Path("results/next")).learned, checkpoint().learned, rtol=0, atol=0)


def test_a_resume_waits_for_an_unfinished_behavior_that_comes_late():
    plan = {"behaviors": {"Odd?team=0": {"continuous": 1}, "Late?team=0": {"continuous": 1, "appears_at": 20}}}
    learn(tiny(), plan=plan)
    learn({"behaviors": {"Odd": tiny(), "Late": tiny(max_steps=600)}}, "--resume", plan=plan)
    assert checkpoint("Late").step > 600


def test_steps_past_two_to_the_31st():
    learn(tiny(), plan={})
    saved = torch.load(RUN / "Odd/checkpoint.pt", weights_only=True)
    saved["step"] = saved["progress"]["step"] = 2**32 * 100 - 50
    torch.save(saved, RUN / "Odd/checkpoint.pt")
    learn(tiny(max_steps=2**32 * 100 + 120), "--resume", plan={})
    assert (
        list(scalars()["Policy/Entropy"])[-2:] == [2**32 * 100, 2**32 * 100 + 100] and checkpoint().step > 2**32 * 100
    )


@pytest.mark.parametrize(
    "damage", [lambda data: data[:-100], lambda data: b"", lambda data: data[:9000] + bytes(300) + data[9300:]]
)
def test_a_damaged_checkpoint_falls_back_to_the_one_before(damage):
    learn(tiny(checkpoint_interval=200), plan={})
    newest = RUN / "Odd/checkpoint.pt"
    newest.write_bytes(broken := damage(newest.read_bytes()))
    before = read_checkpoint(RUN / "Odd/checkpoint-previous.pt").step
    text = learn(tiny(max_steps=400), "--resume", plan={})
    assert "checkpoint.pt is damaged, so the one before it is used" in text and f"from step {before}." in text
    assert newest.with_suffix(".pt.damaged-1").read_bytes() == broken and checkpoint().step > 400
    for path in RUN.glob("Odd/*.pt"):
        path.write_bytes(broken)
    assert "Every checkpoint in" in learn(tiny(), "--resume", plan={}, code=1)


def test_loading_runs_no_code_and_newer_formats_are_refused():
    class Trap:
        def __reduce__(self):
            return os.mkdir, ("ran",)

    torch.save({"format_version": 1, "step": Trap()}, "trap.pt", pickle_module=pickle)
    torch.save({"format_version": 99}, "newer.pt")
    for name, message in (("trap.pt", "no checkpoint"), ("newer.pt", "format 99.*Update")):
        with pytest.raises(SparringError, match=message):
            read_checkpoint(Path(name))
    assert not Path("ran").exists()


def test_a_full_disk_keeps_the_old_files_and_is_tried_again(monkeypatch):
    config = tiny(checkpoint_interval=100, keep_checkpoints=2)
    learn(config, plan={})
    # The best checkpoint is small enough to be written, and may rightly change.
    kept = {path: path.read_bytes() for path in RUN.glob("Odd/*.pt") if "best" not in path.name}
    fsync, refusals = os.fsync, []

    def full_at_first(descriptor):
        if os.fstat(descriptor).st_size > 20_000 and len(refusals) < 3:
            refusals.append({path: path.read_bytes() for path in kept} == kept)
            raise OSError(errno.ENOSPC, "No space left on device")
        fsync(descriptor)

    monkeypatch.setattr(os, "fsync", full_at_first)
    text = learn(config | {"max_steps": 700}, "--resume", plan={})
    assert refusals == [True] * 3 and text.count("No space left on device") == 1 and "Saving works again" in text
    assert checkpoint().step > 700 and not list(RUN.rglob("*.partial"))


def test_a_failed_export_never_costs_the_checkpoint(monkeypatch):
    results = [RuntimeError("broken exporter"), b""]

    def export(*_):
        if isinstance(result := results.pop() if len(results) > 1 else results[0], Exception):
            raise result
        return result

    monkeypatch.setattr("sparring.saving.checkpointer.export_model", export)
    monkeypatch.setattr("sparring.saving.restore.export_model", export)
    assert "is saved, but its export failed: broken exporter" in learn(tiny(), plan={}) and checkpoint().step > 300


def test_nan_weights_are_never_saved_or_exported():
    run = Offline(NoiseScene({"B?team=0": GAME}, np.random.default_rng(0)), tiny())
    run.play(10).learner.actor.head.log_std.detach().fill_(np.nan)
    with pytest.raises(SparringError, match="not saved"):
        save(run.trainer)
    assert not list(Path().iterdir())


def test_a_rename_that_windows_refuses_for_a_moment_is_retried(monkeypatch):
    replace, refusals = os.replace, [PermissionError()] * 2

    def held(*paths):
        if refusals:
            raise refusals.pop()
        replace(*paths)

    monkeypatch.setattr(os, "replace", held)
    files.write_atomically(Path("model.onnx"), b"whole")
    assert [(path.name, path.read_bytes()) for path in Path().iterdir()] == [("model.onnx", b"whole")]


def test_the_timer_saves_everything_that_a_resume_and_a_script_need():
    with learning(tiny(max_steps=10**9), "--checkpoint-minutes", 0.005, plan={}):
        wait_until((RUN / "run_logs/training_status.json").exists)  # It is written after the checkpoint and the model.
    assert (RUN / "Odd.onnx").exists() and not list(RUN.glob("Odd/Odd-[0-9]*"))
    assert "Resuming 'Odd' from step" in learn(tiny(), "--resume", plan={})


def test_an_unreadable_replay_warns_and_is_kept():
    config = tiny("sac", hyperparameters={"save_replay_buffer": True})
    learn(config, plan={})
    (RUN / "Odd/replay.npz").write_bytes(b"half a file")
    assert "The replay cannot be read" in learn(config | {"max_steps": 900}, "--resume", plan={})
    assert (RUN / "Odd/replay.npz.unreadable-1").read_bytes() == b"half a file" and 900 in scalars()["Losses/Q1 Loss"]


@pytest.mark.parametrize("count", slow(6))
def test_kills_at_random_instants(count):
    assert kills.run(kills=count, seed=0) == []


@pytest.mark.parametrize("version", range(1, FORMAT_VERSION + 1))
def test_a_run_stored_in_each_format_goes_on_whole(version):
    shutil.copytree(ROOT / "tests" / "data" / f"format-{version}", Path(), dirs_exist_ok=True)
    config, plan = (yaml.safe_load(Path("stored.yaml").read_text()), json.loads(Path("stored.json").read_text()))
    before = {name: checkpoint(name) for name in config["behaviors"]}
    for block in config["behaviors"].values():
        block["max_steps"] *= 2
    # So short a run cannot always tell whether it has beaten a stored best model. No other may be in doubt.
    doubts = [f"[WARNING] An earlier model of {path.parent.name!r} may play" for path in RUN.glob("*/*-best.pt")]
    text = learn(config, "--resume", plan=plan)
    warnings = [line for line in text.splitlines() if "WARNING" in line and not line.startswith(tuple(doubts))]
    retired = ["critic", "recent_scale"] if version == 4 else []
    assert len(warnings) == len(retired), warnings
    assert all(f".{key}: DAC no longer has this key" in text for key in retired) and "is in lesson 'Second'" in text
    for name, old in before.items():
        assert f"Resuming {name!r} from step {old.step}." in text
        assert checkpoint(name).progress["learner"]["version"] > old.progress["learner"]["version"] > 0


def test_a_stored_best_model_and_csv_are_kept():
    shutil.copytree(ROOT / "tests/data/format-2", Path(), dirs_exist_ok=True)
    rows, best = (RUN / "Sac/statistics.csv").read_text(), read_checkpoint(RUN / "Sac/Sac-best.pt")
    config, plan = (yaml.safe_load(Path("stored.yaml").read_text()), json.loads(Path("stored.json").read_text()))
    config["behaviors"]["Sac"]["max_steps"] = 1500
    assert "Sac-best.onnx, from step" in learn(config, "--resume", plan=plan)
    assert read_checkpoint(RUN / "Sac/Sac-best.pt").score.value >= best.score.value
    assert (RUN / "Sac/statistics.csv").read_text().startswith(rows + "1500,")


@pytest.mark.parametrize(("first_pay", "is_kept"), [(2, True), (0.5, False)])
def test_the_best_model_of_an_earlier_lesson_is_kept_under_its_step_if_it_scored_more(first_pay, is_kept, monkeypatch):
    ScriptedGame(lambda game: episodes(game.time, range(8), reward=game.parameters["pay"])).plug_in(monkeypatch)
    halfway = {"behavior": "A", "measure": "progress", "threshold": 0.5}
    lessons = [{"name": "First", "value": first_pay, "completion_criteria": halfway}, {"name": "Second", "value": 1}]
    learn({"behaviors": {"A": tiny(max_steps=1200)}, "environment_parameters": {"pay": {"curriculum": lessons}}})
    kept = {path.name: read_checkpoint(path) for path in RUN.glob("A/A-best-*.pt")}
    assert read_checkpoint(RUN / "A/A-best.pt").score.value == 1 and len(kept) == is_kept
    for name, former in kept.items():
        assert name == f"A-best-{former.step}.pt" and former.step <= 620 and former.score.value == 2


def key_paths(value, path=()):
    """The path of every key in a checkpoint. What lies under a window of statistics or a step varies with the run."""
    if isinstance(value, list) and path[-1] != "tables":
        return {each for item in value for each in key_paths(item, path)}
    if not isinstance(value, dict) or path[-1:] in (("window",), ("checkpoint_rewards",), ("tables",), ("weights",)):
        return {path}
    return {path}.union(*(key_paths(item, (*path, key)) for key, item in value.items()))


def test_a_checkpoint_has_the_keys_of_its_formats_fixture():
    """A renamed attribute must not become a new format by accident."""
    shutil.copytree(ROOT / "tests" / "data" / f"format-{FORMAT_VERSION}", Path(), dirs_exist_ok=True)
    config, plan = yaml.safe_load(Path("stored.yaml").read_text()), json.loads(Path("stored.json").read_text())
    learn(config, "--run-id", "new", plan=plan)
    for name in config["behaviors"]:
        stored, new = (
            key_paths(torch.load(f"results/{run}/{name}/checkpoint.pt", weights_only=True) | {"settings": None})
            for run in ("ppo", "new")
        )
        assert new == stored


def test_a_checkpoint_is_never_newer_than_the_configuration_and_replay_beside_it(monkeypatch):
    renamed, replace = [], os.replace
    monkeypatch.setattr(
        os, "replace", lambda source, target: (renamed.append(Path(target).name), replace(source, target))
    )
    learn(tiny("dac"), plan={})
    assert [each for each in renamed if each in ("configuration.yaml", "replay.npz", "checkpoint.pt")][-3:] == [
        "configuration.yaml",
        "replay.npz",
        "checkpoint.pt",
    ]


@pytest.mark.parametrize(("added", "saved_rows"), [(30, 99), (130, 99), (130, 20)])
def test_a_saved_replay_keeps_its_newest_rows(added, saved_rows):
    def table(rows):
        return {"reward": np.float32(rows), "position": np.int32(rows * 0), "remaining": np.int32(rows * 0 + 1)}

    replay, loaded = ReplayBuffer(50, most_saved_bytes=12 * saved_rows), ReplayBuffer(50)
    for rows in np.split(np.arange(added), 10):
        replay.add(table(rows))
    np.savez("replay.npz", **replay.to_save())
    loaded.load(Path("replay.npz"), [])
    kept = min(added, 50, saved_rows)
    assert sorted(loaded.table["reward"][: loaded.size]) == list(range(added - kept, added))


def test_a_replay_is_limited_by_the_real_size_of_its_rows():
    replay = ReplayBuffer(1000, most_bytes=7760)
    replay.add({"remaining": np.zeros(3, np.int64), "wide": np.zeros((3, 192), np.float32)})
    assert replay.capacity == 10


@pytest.mark.parametrize(("name", "limit"), [("huge.pt", "4 GiB"), ("huge.onnx", "1 GiB")])
def test_a_huge_model_or_checkpoint_is_refused_unread(name, limit, monkeypatch):
    Path(name).write_bytes(b"PK")
    stat = Path.stat
    huge = SimpleNamespace(st_size=10 * 2**30, st_mode=Path(name).stat().st_mode)
    monkeypatch.setattr(Path, "stat", lambda path, **how: huge if path.name == name else stat(path, **how))
    with pytest.raises(SparringError, match=f"{name} holds 10.0 GiB.* at most {limit}"):
        sparring.load_policy(name)
