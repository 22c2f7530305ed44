"""A run's folder when it is moved, full or held, when names change, and when its own settings are used again."""

import errno
import os
import shutil
import signal
import sys
import threading
from contextlib import nullcontext
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

import pytest
import yaml

from sparring import compat
from sparring.base.files import safe_name
from sparring.base.stored_run import is_running
from sparring.saving import run_folder
from sparring.saving.checkpoint import read_checkpoint
from sparring.training import interrupts
from sparring_envs import clock
from support.runs import RUN, checkpoint, learn, learning, scalars, snapshot, tiny, tool, wait_for_output
from support.scripted_game import ScriptedGame, episodes

posix = pytest.mark.skipif(sys.platform == "win32", reason="Windows cannot move an open folder, and lacks these")


def plain(name="A"):
    return lambda game: episodes(game.time, range(8), name=f"{name}?team=0")


def csv_steps(path=RUN / "A/statistics.csv"):
    return sorted({int(line.partition(",")[0]) for line in path.read_text().splitlines()[1:]})


@posix
@pytest.mark.parametrize("away", [lambda: RUN.rename("moved"), lambda: shutil.rmtree(RUN)], ids=["moved", "deleted"])
def test_a_folder_that_goes_is_made_anew_locked_and_whole(away, monkeypatch):
    monkeypatch.setattr(run_folder, "_POLL_SECONDS", 0)
    seen = []

    def script(game):
        if game.time == 110:
            away()
        elif game.time == 112:
            seen.extend([is_running(RUN), (RUN / "A-best.onnx").exists(), (RUN / "A/checkpoint.pt").exists()])
        return episodes(game.time, range(8), reward=game.time < 110)

    ScriptedGame(script).plug_in(monkeypatch)
    text = learn(tiny(max_steps=1500, checkpoint_interval=800))
    assert text.count("was moved or deleted") == 1 and seen == [True] * 3
    assert read_checkpoint(RUN / "A/A-earlier-best.pt").score.value == 1
    assert csv_steps() == list(scalars("A")["Environment/Cumulative Reward"]) == list(range(100, 1501, 100))


@posix
def test_a_run_follows_its_folder_when_that_is_renamed(monkeypatch):
    renamed = Path("results/best-so-far")
    ScriptedGame(lambda game: (game.time == 20 and not RUN.rename(renamed)) or plain()(game)).plug_in(monkeypatch)
    assert learn(tiny(checkpoint_interval=100)).count("WARNING") == 1 and not RUN.exists()
    assert checkpoint("A", renamed).step > 300 and len(list(renamed.glob("A/A-[0-9]*.pt"))) == 3
    assert csv_steps(renamed / "A/statistics.csv") == list(scalars("A", renamed)["Policy/Entropy"]) == [100, 200, 300]


@pytest.mark.parametrize("held", ["until the last save", "for good"])
def test_summaries_that_were_held_back_are_written_before_the_run_exits(held, monkeypatch):
    game, real_open = ScriptedGame(plain()).plug_in(monkeypatch), Path.open

    def refusing_open(path, mode="r", *arguments, **options):
        ended = (RUN / "A/checkpoint.pt").exists()
        if mode == "ab" and path.parent.name == "A" and 20 < game.time < 999 and (not ended or locked(path)):
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC), str(path))
        return real_open(path, mode, *arguments, **options)

    def locked(path):
        return held == "for good" and path.suffix == ".csv"

    monkeypatch.setattr(Path, "open", refusing_open)
    learn(tiny(max_steps=500))
    whole = RUN / "A" / ("statistics-500.csv" if held == "for good" else "statistics.csv")
    assert csv_steps(whole) == list(scalars("A")["Policy/Entropy"]) == [100, 200, 300, 400, 500]
    game.time = 1000
    learn(tiny(max_steps=600), "--resume")
    assert csv_steps() == [100, 200, 300, 400, 500, 600]


@pytest.mark.parametrize(("old", "new", "folder"), [("Walker", "walker", ""), ("\xe9", "e\u0301", ""), ("A", "B", "B")])
def test_no_resume_writes_fresh_weights_over_trained_ones(old, new, folder, monkeypatch):
    ScriptedGame(plain(old)).plug_in(monkeypatch)
    learn(tiny(max_steps=50))
    (RUN / old).rename(RUN / (folder or old))
    before = {path: data for path, data in snapshot().items() if path.suffix in (".pt", ".onnx")}
    ScriptedGame(plain(new)).plug_in(monkeypatch)
    assert f"behavior {new!r}, but its files in {RUN} belong to {old!r}" in learn(tiny(), "--resume", code=1)
    assert before == {path: data for path, data in snapshot().items() if path.suffix in (".pt", ".onnx")}


def test_a_copy_of_a_behaviors_folder_is_not_what_it_resumes_from(monkeypatch):
    for steps in (50, 200):
        ScriptedGame(plain()).plug_in(monkeypatch)
        learn(tiny(max_steps=steps), "--resume" if steps > 50 else "--force")
        if steps == 50:
            shutil.copytree(RUN / "A", RUN / "A - Copy")
    step = checkpoint("A").step
    assert f"Resuming 'A' from step {step}." in learn(tiny(), "--resume")


@pytest.mark.parametrize("flag", ["force", "resume", "inference"])
def test_a_stored_flag_is_not_obeyed_again(flag, monkeypatch):
    ScriptedGame(plain()).plug_in(monkeypatch)
    learn(tiny(max_steps=50))
    saved, before = yaml.safe_load((RUN / "configuration.yaml").read_text()), snapshot()
    saved["checkpoint_settings"][flag] = True
    text = learn(saved, code=1)
    assert f"{flag}: it is ignored" in text and "already a run" in text and snapshot() == before


@pytest.mark.parametrize(
    "behaviors",
    ["{}", "!!python/object/apply:mlagents.trainers.settings.DefaultTrainerDict\n  args: []"],
    ids=["empty", "tagged"],
)
def test_the_file_of_a_run_that_had_no_yaml_resumes_it(behaviors, monkeypatch):
    ScriptedGame(plain(), exchanges=5).plug_in(monkeypatch)
    learn(None)
    saved = yaml.safe_load((RUN / "configuration.yaml").read_text())
    rest = {key: saved[key] for key in ("checkpoint_settings", "debug")}
    (RUN / "configuration.yaml").write_text(f"default_settings: null\nbehaviors: {behaviors}\n{yaml.safe_dump(rest)}")
    ScriptedGame(plain(), exchanges=5).plug_in(monkeypatch)
    assert "Resuming 'A'" in learn(None, "--resume")


def test_a_run_reads_its_own_settings_however_large(monkeypatch):
    monkeypatch.setattr("sparring.settings.yaml_file.MAX_BYTES", 1000)
    monkeypatch.setattr("sparring.settings.yaml_file.MAX_VALUES", 50)
    ScriptedGame(plain()).plug_in(monkeypatch)
    learn(tiny(max_steps=50))
    assert (RUN / "configuration.yaml").stat().st_size > 2000 and "Resuming 'A'" in learn(None, "--resume")


def test_the_trainers_own_pause_is_not_on_the_listening_clock(monkeypatch):
    times = iter([0, 0.5, 1, 3601, 3601.5])
    monkeypatch.setattr(clock, "time", type("Time", (), {"monotonic": lambda: next(times)}))
    listening = clock.ListeningClock()
    assert [listening.now() for _ in range(4)] == pytest.approx([0.5, 1, 1.1, 1.6])


@posix
@pytest.mark.parametrize("name", ["SIGTERM", "SIGHUP", "SIGUSR1", "SIGUSR2", "SIGXCPU"])
def test_a_signal_saves_and_is_named(name, monkeypatch):
    def script(game):
        if game.time == 20:
            signal.raise_signal(getattr(signal, name))
        return episodes(game.time, range(8))

    before = signal.signal(getattr(signal, name), signal.SIG_DFL)
    try:
        ScriptedGame(script).plug_in(monkeypatch)
        assert f"ended by the signal {name}." in learn(tiny(max_steps=10**6)) and checkpoint("A").step > 100
    finally:
        signal.signal(getattr(signal, name), before)


@posix
def test_ctrl_c_during_the_imports_shows_no_traceback(monkeypatch):
    Path("yaml.py").write_text("import signal, time\nprint('importing', flush=True)\ntime.sleep(60)\n")
    with learning(None, cold=True) as process:
        wait_for_output("importing")
        process.send_signal(signal.SIGINT)
        assert process.wait(30) == 130 and Path("output").read_text() == "importing\n"


@pytest.mark.slow
@posix
def test_a_run_outlives_its_terminal():
    import pty

    ours, theirs = pty.openpty()
    redirect = ["env", "TERM=xterm", "sh", "-c", f'exec "$@" >{os.ttyname(theirs)}', "-"]
    with learning(tiny(max_steps=2000), plan={}, prefix=redirect) as process:
        seen = b""
        while b"Step:" not in seen:
            seen += os.read(ours, 9999)
        os.close(ours)
        os.close(theirs)
        assert process.wait(90) == 0 and not Path("output").read_text() and checkpoint().step > 2000


def test_plot_leaves_out_an_empty_run_and_finds_nested_ones(monkeypatch):
    for run_id, steps in (("opt/good", 200), ("opt/aborted", 10)):
        ScriptedGame(plain()).plug_in(monkeypatch)
        learn(tiny(max_steps=steps), "--run-id", run_id)
    assert "['opt/aborted'] have no curves yet" in tool("plot", "opt/*") and Path("plot.png").exists()
    for number in range(25):
        Path("results", f"run-{number}").mkdir()
    assert "and 7 more" in tool("plot", "missing", code=1)


def test_an_old_model_that_is_held_open_is_pruned_later_and_fails_no_save(monkeypatch):
    game, unlink = ScriptedGame(plain()).plug_in(monkeypatch), Path.unlink

    def refusing_unlink(path, **options):
        if path.suffix == ".onnx" and game.time < 45:
            raise PermissionError(errno.EACCES, "in use", str(path))
        unlink(path, **options)

    monkeypatch.setattr(Path, "unlink", refusing_unlink)
    text = learn(tiny(max_steps=450, checkpoint_interval=100, keep_checkpoints=1))
    assert "WARNING" not in text and text.count(str(RUN / "A.onnx")) == 5 and len(list(RUN.glob("A/A-[0-9]*"))) == 2


def test_closing_the_console_returns_only_once_the_run_is_saved(monkeypatch):
    handlers, saved = [], []
    monkeypatch.setattr(interrupts, "console_kept_running", lambda on_close: nullcontext(handlers.append(on_close)))
    windows = threading.Thread(target=lambda: (handlers[0](), saved.append(checkpoint("A").step)))
    ScriptedGame(lambda game: (game.time == 20 and windows.start()) or plain()(game)).plug_in(monkeypatch)
    assert "ended by closing its window" in learn(tiny(max_steps=10**9))
    windows.join()
    assert saved == [checkpoint("A").step] and saved[0] > 100


@pytest.mark.parametrize("run_id", ["lr:0.1", "what?", "nul", "opt/COM1.x", "last."])
def test_a_run_id_that_windows_forbids_is_refused_there(run_id, monkeypatch):
    monkeypatch.setattr("sparring.settings.run.sys", SimpleNamespace(platform="win32"))
    assert "cannot be a folder's name on Windows" in learn(tiny(), "--run-id", run_id, code=1)


def test_a_behavior_named_as_a_device_gets_another_folder():
    assert [safe_name(each) for each in ("CONIN$", "nul .x", "Control")] == ["%43ONIN$", "%6Eul .x", "Control"]


@pytest.mark.parametrize(
    "error",
    [
        RuntimeError("DefaultCPUAllocator: not enough memory: you tried to allocate 9 bytes."),
        RuntimeError("bad allocation"),
        OSError("[WinError 1455] The paging file is too small"),
    ],
)
def test_running_out_of_memory_on_windows_is_explained(error, monkeypatch):
    ScriptedGame(mock.Mock(side_effect=error)).plug_in(monkeypatch)
    assert "Out of memory. Lower" in learn(tiny(), code=1)


def test_a_run_that_is_put_in_the_place_of_a_live_one_is_not_written_over(monkeypatch):
    if sys.platform == "win32":
        pytest.skip("Windows cannot move an open folder")
    ScriptedGame(plain()).plug_in(monkeypatch)
    learn(tiny(max_steps=50), "--run-id", "backup")
    before = checkpoint("A", Path("results/backup")).step

    def script(game):
        if game.time == 5:
            RUN.rename("moved")
            Path("results/backup").rename(RUN)
        return plain()(game)

    ScriptedGame(script).plug_in(monkeypatch)
    learn(tiny(summary_freq=1000))
    assert checkpoint("A", Path("results/ppo.other-1")).step == before < 300 < checkpoint("A").step


def test_an_old_scripts_options_are_obeyed_although_they_have_every_key(monkeypatch):
    ScriptedGame(plain()).plug_in(monkeypatch)
    learn(tiny(max_steps=50))
    compat.run_cli(compat.parse_command_line(["config.yaml", "--force"]))
    assert Path("results/ppo.old-1").is_dir()


@pytest.mark.parametrize(
    "kept", ["seed-1/A/checkpoint.pt", "seed-2/A.onnx", "trial-3/A/snapshots/s.pt", "seed-1/A/checkpoint.pt.damaged-1"]
)
def test_an_experiment_that_has_lost_its_curves_keeps_its_weights(kept):
    (RUN / kept).parent.mkdir(parents=True)
    (RUN / Path(kept).parts[0] / "run_logs").mkdir()
    (RUN / kept).write_text("weights")
    assert "There is already a run" in learn(tiny(), plan={}, code=1)
    assert (RUN / kept).read_text() == "weights"
    learn(tiny(max_steps=20), "--force", plan={})
    assert Path(f"{RUN}.old-1", kept).read_text() == "weights"
