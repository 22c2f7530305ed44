"""--set, --seeds, runs, compare, tournament and tune."""

import itertools
import json
import math
import os
import re
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import psutil
import pytest
import torch
import yaml

import sparring
from sparring.plugins import StatsWriter
from sparring.saving.behavior_folder import BehaviorFolder
from sparring.settings.flags import settings_with_flags
from sparring.settings.run import CheckpointSettings
from sparring.stats.intervals import student_quantile, surely_higher
from sparring.stats.plot import smoothed
from sparring.stats.tensorboard import TensorBoardWriter, read_seconds
from sparring.stats.window import Stats
from sparring.tools.experiments import search
from sparring.tools.experiments.comparison import compare
from sparring.tools.experiments.records import ScoreCurve, from_rank, rank
from sparring.tools.experiments.tournament import rating_intervals, ratings
from support.manual import blocks
from support.runs import (
    RUN,
    checkpoint,
    evaluate,
    figures,
    learn,
    learning,
    players_are_gone,
    scalars,
    tiny,
    tool,
    tuned,
    wait_for_output,
    wait_until,
)
from support.scripted_game import ScriptedGame, episodes
from support.side_by_side import free_ports, is_alive

CONFIG = {"default_settings": {"time_horizon": 5}, "behaviors": {"A": {"max_steps": 7}, "A.b": None}}


def test_set_reaches_every_behavior_or_one():
    given = ["max_steps=5e3", "behaviors.A.b.hyperparameters.beta=0.5", "network_settings.hidden_units=[8, 4]"]
    settings = settings_with_flags(CONFIG, {"set": [*given, "env_settings.seed=3", "environment_parameters.g=2"]})
    blocks = [settings.for_behavior(name) for name in ("A", "A.b", "Unlisted")]
    assert [(each.max_steps, each.time_horizon, each.network_settings.widths) for each in blocks] == [
        (5000, 5, (8, 4))
    ] * 3
    assert [each.hyperparameters.beta for each in blocks] == [0.005, 0.5, 0.005]
    assert settings.env_settings.seed == 3 and settings.environment_parameters["g"].curriculum[0].value.value == 2
    assert settings_with_flags(CONFIG, {"set": {"env_settings.seed": 3}, "seed": 4}).env_settings.seed == 4
    auto = settings_with_flags(None, {"auto": True, "set": {"max_steps": 9}}).default_settings
    assert (auto.trainer_type, auto.max_steps) == ("auto", 9)


@pytest.mark.parametrize(
    ("given", "message"),
    [
        (
            "hyperparameters.learning_rat=1",
            "--set: hyperparameters.learning_rat: unknown key. Did you mean 'learning_rate'?",
        ),
        ("network_settings.hiden_units=1", "unknown key. Did you mean 'hidden_units'?"),
        ("hyperparamters.beta=1", "Did you mean 'hyperparameters'?"),
        ("env_setings.seed=1", "Did you mean 'env_settings'?"),
        ("learning_rate=1", "Write hyperparameters.learning_rate."),
        ("max_steps=many", "--set: max_steps: expected a number"),
        ("hyperparameters.batch_size=99999", "is smaller than batch_size 99999"),
        ("behaviors.Walkr.max_steps=1", "Did you mean 'Walker'?"),
        ("Walker.max_steps=1", "Write behaviors.Walker.max_steps"),
        ("max_steps", "is not KEY=VALUE"),
        ("max_steps=[1", "not YAML"),
    ],
)
def test_set_is_checked_as_yaml_is_before_anything_starts(given, message):
    assert message in learn({"behaviors": {"Walker": {}}}, "--set", given, code=1) and not Path("results").exists()
    assert message in tool("check", "config.yaml", "--set", given, code=1)


def test_one_command_starts_a_job_and_resumes_it():
    learn(tiny(), "--run-id", "first", plan={})
    flags = "--resume-if-exists", "--initialize-from", "first"
    assert "starts from the weights" in learn(tiny(), *flags, plan={})
    step = checkpoint().step
    assert f"Resuming 'Odd' from step {step}" in learn(tiny(max_steps=600), *flags, "--force", plan={})
    assert sorted(path.name for path in Path("results").iterdir()) == ["first", "ppo"]
    assert "Using the run's own settings" in learn(None, *flags) and checkpoint().settings["time_horizon"] == 8


def test_seeds_that_never_trained_do_not_claim_the_name():
    (RUN / "seed-1/run_logs").mkdir(parents=True)
    (RUN / "run_logs").mkdir()
    (RUN / "run_logs/seeds.json").write_text("{}")
    learn(tiny(max_steps=20), plan={})
    assert "Resuming 'Odd'" in learn(None, "--resume") and figures("runs")["ppo"]["seeds"] == 1


def test_a_writer_is_given_the_results_however_the_run_ends():
    class Writer(StatsWriter):
        def write_stats(self, category, values, step):
            pass

        def on_run_end(self, results):
            ends.append((results, results.behaviors["Fetch"].model.is_file()))

    ends = []
    options = {"env": "practice:Fetch", "base_port": free_ports(4), "stats_writers": [Writer()], "quiet": True}
    results = sparring.train({"default_settings": tiny()}, set={"max_steps": 100}, **options)
    with pytest.raises(ZeroDivisionError):
        sparring.train({"default_settings": tiny()}, run_id="broken", callbacks=lambda _: 1 / 0, **options)
    assert ends[0] == (results, True) and results.behaviors["Fetch"].step < 300
    assert (ends[1][0].ended_by, ends[1][1]) == ("error", True)


@pytest.mark.slow
def test_seeds_are_ordinary_runs_that_every_tool_understands():
    block = tiny(max_steps=1500)
    text = learn(block, "--seeds", 2, plan={})
    assert "seed-2: Odd. Step: 1500" in text and players_are_gone()
    learn(block, "--run-id", "alone", "--seed", 2, plan={})
    torch.testing.assert_close(
        checkpoint(run=RUN / "seed-2").learned, checkpoint(run=Path("results/alone")).learned, rtol=0, atol=0
    )
    assert "There is already a run" in learn(block, plan={}, code=1)
    assert "was not started with --seeds" in learn(
        block, "--run-id", "alone", "--resume", "--seeds", 2, plan={}, code=1
    )

    found = figures("eval", "ppo", "--episodes", 4)
    assert found["behaviors"]["Odd"]["mean"] == pytest.approx(
        np.mean([each["behaviors"]["Odd"]["mean"] for each in found["seeds"].values()])
    )
    scores = [BehaviorFolder(RUN / f"seed-{seed}/Odd").read_best().score_value for seed in (1, 2)]
    assert f"seed-{1 + np.argmax(scores)} has the best score" in tool("export", "ppo")
    tool("plot", "ppo", "alone", "--smooth", 0.6, "--time", "--output", "plot.svg")
    assert all(f"<!-- {text} -->" in Path("plot.svg").read_text() for text in ("ppo (2 seeds)", "alone", "Seconds"))
    listed = figures("runs")
    assert (listed["ppo"]["state"], listed["ppo"]["seeds"]) == ("finished", 2)
    assert listed["ppo"]["behaviors"]["Odd"]["best_score"] == pytest.approx(np.mean(scores))
    assert figures("compare", "ppo", "alone")["runs"]["ppo"]["seeds"] == 2


@pytest.mark.slow
@pytest.mark.skipif(sys.platform == "win32", reason="Windows cannot send Ctrl-C to one process")
def test_ctrl_c_saves_every_seed_and_a_resume_starts_the_rest_and_outlives_a_failure():
    with learning(tiny(max_steps=10**9), "--seeds", 3, "--jobs", 2, plan={}) as process:
        wait_for_output("seed-1: Odd. Step")
        wait_for_output("seed-2: Odd. Step")
        assert figures("runs")["ppo"]["state"] == "running"
        process.send_signal(signal.SIGINT)
        assert process.wait(60) == 0 and players_are_gone() and not (RUN / "seed-3").exists()
    steps = checkpoint(run=RUN / "seed-1").step
    for path in (RUN / "seed-2/Odd").glob("*.pt"):
        path.write_text("damaged")
    text = learn(None, "--resume", "--set", "max_steps=100", "--jobs", 3, "--seed", 8, code=1)
    assert "The seed 8 is ignored" in text and not (RUN / "seed-8").exists()
    assert "seed-2 failed: Every checkpoint" in text and "Of 3 seeds, seed-2 failed" in text
    assert checkpoint(run=RUN / "seed-1").step >= steps > 0 and checkpoint(run=RUN / "seed-3").step > 100


def test_a_seed_that_dies_without_a_log_record_is_reported_by_what_it_printed(monkeypatch):
    Path("crash.py").write_text("raise ValueError('planted')")
    monkeypatch.setenv("PYTHONPATH", str(Path.cwd()), prepend=os.pathsep)
    monkeypatch.setattr("sparring.tools.experiments.worker.__name__", "crash")
    text = learn(tiny(), "--seeds", 1, plan={}, code=1)
    assert "seed-1 failed: Traceback" in text and "ValueError: planted" in text


@pytest.mark.slow
def test_runs_shows_the_settings_that_differ_and_compare_refuses_other_games():
    learn(tiny(), "--run-id", "a", plan={})
    learn(
        tiny(),
        "--run-id",
        "b",
        "--set",
        "hyperparameters.beta=0.1",
        "--set",
        "network_settings.memory={sequence_length: 2}",
        plan={},
    )
    listed = figures("runs")
    assert [listed[name]["settings"] for name in "ab"] == [
        {"beta": 0.005, "memory": None},
        {"beta": 0.1, "memory": "on"},
    ]
    assert re.search(
        rf"\nb +finished +Odd +{checkpoint(run=Path('results/b')).step} +-?[\d.]+ +beta=0.1 ", tool("runs")
    )
    assert "The seeds cannot tell" in tool("compare", "a", "b")
    assert set(figures("eval", "a", "b:last", "random", "--episodes", 4)["models"]) == {"a", "b:last", "random"}
    learn(tiny(), "--run-id", "c", "--set", "environment_parameters.wind=2", plan={})
    learn(tiny(), "--run-id", "d", "--env", "practice:Fetch")
    assert "different games: environment_parameters.wind" in tool("compare", "a", "c", code=1)
    assert "['Odd'] or ['Fetch']. They are of different games" in tool("compare", "a", "d", code=1)
    assert figures("compare", "a", "d", "--any-game")["better"] is None


def curves(random, seeds, final=10.0, pace=3000, spread=1.0, noise="normal"):
    steps = np.arange(1, 41) * 500
    luck = {
        "normal": random.normal,
        "skewed": random.exponential,
        "split": lambda: 3 * random.integers(2) + 0.1 * random.normal(),
    }[noise]
    rises = [(final + spread * luck()) * (1 - np.exp(-steps / pace / random.lognormal(0, 0.2))) for _ in range(seeds)]
    return [ScoreCurve(steps, each + random.normal(0, 0.3, 40), steps / 100, 0 * steps) for each in rises]


@pytest.mark.slow
@pytest.mark.parametrize("noise", ["normal", "skewed", "split"])
@pytest.mark.parametrize("seeds", [[3, 3], [3, 10], [5, 5, 5]])
def test_compare_seldom_claims_a_difference_that_is_not_there(seeds, noise):
    random = np.random.default_rng(0)
    claims = [
        compare({str(name): curves(random, count, noise=noise) for name, count in enumerate(seeds)})["better"]
        for _ in range(600)
    ]
    assert np.mean([each is not None for each in claims]) <= 0.05


def test_compare_finds_a_higher_score_and_a_quicker_rise():
    random = np.random.default_rng(0)
    higher = [compare({"a": curves(random, 5), "b": curves(random, 5, final=14)}) for _ in range(100)]
    assert np.mean([each["better"] == "b" for each in higher]) > 0.95
    assert (
        np.mean([low < 14 < high for low, high in (each["runs"]["b"]["final_score"]["interval_95"] for each in higher)])
        > 0.88
    )
    sooner = compare({"a": curves(random, 8, pace=1000, spread=0.3), "b": curves(random, 8, spread=0.3)}, target=5)
    assert (sooner["better"], sooner["by"]) == ("a", "learning_speed")
    low, high = sooner["runs"]["b"]["steps_to_target"]["interval_95"]
    assert low < 3000 * math.log(2) + 250 < high and sooner["runs"]["b"]["seconds_to_target"][
        "interval_95"
    ] == pytest.approx([low / 100, high / 100])


def test_the_statistics_agree_with_their_tables():
    assert [student_quantile(*each) for each in ((0.99, 1), (0.98, 4), (0.95, 2.5), (0.95, 1e4))] == pytest.approx(
        [63.657, 3.747, 3.575, 1.960], rel=1e-3
    )
    # Welch's t is 3.674 with 4 degrees of freedom, for which p is 0.0213.
    assert surely_higher([4, 5, 6], [1, 2, 3], 0.022) and not surely_higher([4, 5, 6], [1, 2, 3], 0.021)
    assert smoothed({1: 3, 2: 6, 3: 0}, 0.5) == pytest.approx({1: 3, 2: 5, 3: 15 / 7})


def test_the_time_between_launches_does_not_count(monkeypatch):
    for first, moments in ((0, {0: 1000, 10: 1002, 20: 1005, 30: 1009}), (21, {0: 9000, 30: 9003})):
        for step, now in moments.items():
            monkeypatch.setattr("sparring.stats.tensorboard.time.time", lambda now=now: now)
            if not step:
                writer = TensorBoardWriter(lambda: Path("B"), first, "")
                continue
            (stats := Stats()).add("x", 1.0)
            writer.add(stats.take(), step)
        writer.flush()
        writer.close()
    assert read_seconds(Path("B")) == {10: 2, 20: 5, 30: 8}


def test_ratings_recover_known_strengths():
    random, true = np.random.default_rng(0), np.array([1000, 1250, 1350])
    wins = 1 / (1 + 10 ** ((true - true[:, None]) / 400))
    covered = []
    for _ in range(30):
        won = random.binomial(200, wins)
        results = np.stack([won, 0 * won, 200 - won], -1) * (1 - np.eye(3, dtype=int))[..., None]
        low, high = rating_intervals(results, random).T
        covered += ((low < true) & (true < high)).tolist()
    assert ratings(results) == pytest.approx(true, abs=40) and np.mean(covered) > 0.88 and (high - low).max() < 60
    assert np.isfinite(ratings(np.array([[[0, 0, 0], [9999, 0, 0]], [[0, 0, 9999], [0, 0, 0]]]))).all()


def test_compare_names_no_winner_under_self_play(monkeypatch):
    for name, seed in itertools.product(("low", "high"), range(3)):
        paid = {"reward": (name == "high") + seed / 100}
        ScriptedGame(lambda game, paid=paid: episodes(game.time, range(4), **paid)).plug_in(monkeypatch)
        learn(tiny(max_steps=100, summary_freq=50, self_play={}), "--run-id", f"{name}-{seed}", "--seed", seed)
    assert figures("compare", "low-*", "high-*")["better"] is None and "tournament" in tool(
        "compare", "low-*", "high-*"
    )


def test_a_tournament_plays_both_sides_of_a_game_with_two_behaviors():
    learn(tiny(max_steps=20, self_play={}), "--env", "practice:Duel")
    found = figures("tournament", "random", "ppo", "--episodes", 20)["players"]
    mine, theirs = found["ppo"]["against"]["random"], found["random"]["against"]["ppo"]
    assert sum(mine.values()) == 40 and (mine["wins"], mine["losses"]) == (theirs["losses"], theirs["wins"])
    learn(tiny(max_steps=20), "--run-id", "solo", plan={})
    assert "only one Team Id" in tool("tournament", "random", "solo", "--episodes", 4, code=1)


def write_search(**more):
    Path("config.yaml").write_text(yaml.safe_dump({"behaviors": {"Odd": tiny()}} | more))


@pytest.mark.parametrize(
    ("space", "message"),
    [
        (
            {"hyperparameters.learning_rat": [1]},
            "search_space: hyperparameters.learning_rat: unknown key. Did you mean",
        ),
        ({"network_settings.hiden_units": [8]}, "Did you mean 'hidden_units'?"),
        ({"hyperparameters.lambd": {"low": 0.5, "high": 2}}, "search_space: hyperparameters.lambd"),
        ({"hyperparameters.beta": {"low": 0, "high": 1, "log": True}}, "must be above 0"),
    ],
)
def test_a_search_space_is_checked_before_anything_starts(space, message):
    write_search(search_space=space)
    assert message in tool("tune", "config.yaml", "--run-id", "ppo", plan={}, code=1) and not Path("results").exists()


@pytest.mark.slow
def test_a_search_finds_the_setting_that_learns_and_is_not_repeated(monkeypatch):
    monkeypatch.setattr("sparring.tools.experiments.search.CONFIRMING_SEEDS", 1)
    monkeypatch.setattr("sparring.tools.experiments.search.LEADERS", 1)
    block = tiny(hyperparameters={"learning_rate": 0}, max_steps=1500)
    space = {
        "hyperparameters.learning_rate": {"low": 0.003, "high": 0.01, "log": True},
        "hyperparameters.num_epoch": {"low": 2, "high": 4},
    }
    Path("config.yaml").write_text(yaml.safe_dump({"behaviors": {"Signpost": block}, "search_space": space}))
    command, plan = ("tune", "config.yaml", "--run-id", "ppo", "--trials", 2), {"planted": "signpost"}
    text = tool(*command, plan=plan)
    assert re.search(r"\ntrial-\d +3\.\d+ .*\nunchanged +1\.\d+", text)
    best = yaml.safe_load((RUN / "best.yaml").read_text())["behaviors"]["Signpost"]
    assert best["hyperparameters"]["learning_rate"] >= 0.003 and best["summary_freq"] == 100
    assert "is fine" in tool("check", RUN / "best.yaml") and figures("runs")["ppo"]["state"] == "search, finished"
    assert "scored" not in tool(*command, plan=plan)
    assert "a search with other settings" in tool(*command, "--steps", 99, plan=plan, code=1)
    refusals = learn(None, "--resume", code=1), learn(tiny(), "--resume-if-exists", code=1), tool("plot", "ppo", code=1)
    assert all("is a search" in each for each in refusals)
    assert list(figures("runs", "ppo/trial-*")) == ["ppo/trial-1", "ppo/trial-2"]


@pytest.mark.slow
def test_tune_repairs_a_poor_file_and_survives_a_kill():
    poor = tuned("Balance", max_steps=30_000)
    poor["behaviors"]["Balance"]["hyperparameters"] |= {"learning_rate": 1e-5, "batch_size": 2048}
    Path("poor.yaml").write_text(yaml.safe_dump(poor))
    words = ["tune", "poor.yaml", "--run-id", "search", "--trials", "20", "--env", "practice:Balance"]
    start = [sys.executable, "-c", "from sparring.cli.entry import tools; tools()"]
    with open("output", "w") as output:
        process = subprocess.Popen(
            [*start, *words, "--seed", "7", "--base-port", str(free_ports(8))], stdout=output, stderr=output
        )
    for trials in range(1, 11):
        wait_for_output(", with ", trials)
    wait_until(
        lambda: any("practice" in " ".join(each.cmdline()) for each in psutil.Process(process.pid).children(True))
    )
    children = psutil.Process(process.pid).children(recursive=True)
    process.kill()
    wait_until(lambda: not any(map(is_alive, children)))
    text = Path("output").read_text() + tool(*words)
    print(text)
    ended = re.findall(r"(trial-\d+) (?:scored|was pruned)", text)
    assert sorted(ended) == sorted(f"trial-{number}" for number in range(1, 21)) and "was pruned" in text
    for seed in (101, 102, 103):
        learn(yaml.safe_load(Path("results/search/best.yaml").read_text()), "--run-id", seed, "--seed", seed)
        assert evaluate(seed)["Balance"]["mean"] > 9.1
    assert float(re.search(r"unchanged +([\d.]+)", text)[1]) < 3


@pytest.mark.slow
def test_a_tournament_ranks_random_play_an_early_and_a_late_checkpoint():
    learn(tuned("Doubles", checkpoint_interval=20_000, keep_checkpoints=0), "--env", "practice:Doubles")
    early = f"ppo:{BehaviorFolder(RUN / 'Doubles').steps()[0]}"
    found = figures("tournament", "random", "ppo", early, "--episodes", 400)
    print(json.dumps(found))
    assert found["ranking"] == ["ppo", early, "random"]
    late, middle, weak = (each["interval_95"] for each in found["players"].values())
    assert weak[1] < middle[0] and middle[1] < late[0]


@pytest.mark.parametrize(
    ("returned", "exit_code", "pruned"),
    [("A/checkpoint.pt", 0, ["A/A-1.pt"]), ("A/checkpoint.pt", 1, []), ("run_logs/Player-0.log", 0, [])],
)
def test_only_weights_that_a_ray_task_has_surely_pruned_are_deleted(returned, exit_code, pruned):
    pytest.importorskip("ray")
    from sparring.tools.experiments import ray_job

    sent = ["A/checkpoint.pt", "A/A-1.pt", "A.onnx", "AB/checkpoint.pt"]
    here = [*sent, "A/copied-meanwhile.pt"]
    for name in here:
        (RUN / name).parent.mkdir(parents=True, exist_ok=True)
        (RUN / name).write_text("old")
    ray_job.store_returned(
        CheckpointSettings(), {f"ppo/{each}" for each in sent}, {f"ppo/{returned}": b"new"}, exit_code
    )
    assert [name for name in here if not (RUN / name).exists()] == pruned and (RUN / returned).read_text() == "new"


@pytest.mark.slow
def test_seeds_and_trials_run_as_ray_tasks(monkeypatch):
    pytest.importorskip("ray")
    for name in ("HOME", "USERPROFILE"):  # Ray writes its token there.
        monkeypatch.setenv(name, str(Path.cwd()))
    learn(tiny(), "--seeds", 2, "--ray-address", "local", plan={})
    learn(tiny(), "--run-id", "alone", "--seed", 2, plan={})
    torch.testing.assert_close(checkpoint(run=RUN / "seed-2").learned, checkpoint(run=Path("results/alone")).learned)
    learn(None, "--resume", "--set", "max_steps=600", "--ray-address", "local")
    assert list(scalars(run=RUN / "seed-1")["Policy/Entropy"]) == list(range(100, 700, 100))
    assert evaluate("ppo", "--episodes", 4)["Odd"]["seeds"] == 2
    monkeypatch.setattr("sparring.tools.experiments.search.CONFIRMING_SEEDS", 1)
    tool("tune", "config.yaml", "--run-id", "search", "--trials", 2, "--ray-address", "local", plan={})
    assert Path("results/search/best.yaml").is_file() and players_are_gone()


@pytest.mark.slow
@pytest.mark.parametrize("library", ["mlflow", "wandb"])
def test_the_manuals_writers_work_with_the_real_trackers(library, monkeypatch):
    offline = {"WANDB_MODE": "offline", "WANDB_ERROR_REPORTING": "false", "MLFLOW_DISABLE_TELEMETRY": "true"}
    for name, value in (offline | {"MLFLOW_TRACKING_URI": "sqlite:///mlflow.db"}).items():
        monkeypatch.setenv(name, value)
    module = pytest.importorskip(library)
    (script,) = (each for each in blocks("experiments", "python") if f"import {library}" in each)
    exec(script, defined := {})
    (writer,) = (each for name, each in defined.items() if name.endswith("Writer") and each is not StatsWriter)
    options = {"env": "practice:Fetch", "base_port": free_ports(4), "stats_writers": [writer("first")]}
    results = sparring.train({"default_settings": tiny()}, **options).behaviors["Fetch"]
    curve = results.curves["Policy/Entropy"]
    if library == "mlflow":
        client = module.MlflowClient()
        (run,) = client.search_runs(["0"])
        history = client.get_metric_history(run.info.run_id, "Fetch/Policy/Entropy")
        assert {each.step: each.value for each in history} == pytest.approx(curve) and run.info.status == "FINISHED"
        assert [each.path for each in client.list_artifacts(run.info.run_id)] == ["Fetch.onnx"]
    else:
        (folder,) = Path("wandb").glob("offline-run-*")
        assert next(folder.glob("*.wandb")).read_bytes().count(b"Fetch/Policy/Entropy") >= len(curve)
        assert (folder / "files/Fetch.onnx").read_bytes() == results.model.read_bytes() and module.run is None


def flat_curve(random, score, lesson=0):
    steps = np.arange(1, 21) * 1000
    lessons = lesson * (steps > 5000)
    return ScoreCurve(steps, score * np.minimum(steps / 8000, 1) + random.normal(0, 0.01, 20), steps / 100, lessons)


def test_a_later_lesson_ranks_first_whatever_it_pays():
    random = np.random.default_rng(0)
    runs = {
        name: [flat_curve(random, *each) for _ in range(3)] for name, each in {"a": (0.3, 1), "b": (900, 0)}.items()
    }
    result = compare(runs)
    assert result["better"] == "a" and result["runs"]["a"]["final_score"]["mean"] == pytest.approx(0.3, abs=0.01)
    assert [each["reached"] for each in compare(runs, target=0.2)["runs"].values()] == [3, 0]
    assert from_rank(rank(2, -1234.5)) == pytest.approx((2, -1234.5))


def test_two_seeds_name_no_winner_and_intervals_stay_within_the_run():
    random = np.random.default_rng(0)
    runs = {"a": [flat_curve(random, 9), flat_curve(random, 1)], "b": [flat_curve(random, 0.01) for _ in range(9)]}
    assert not compare({"a": [flat_curve(random, 9), flat_curve(random, 9)], "b": runs["b"]})["better"]
    assert compare(runs, target=0.9)["runs"]["a"]["steps_to_target"]["interval_95"] == [0, 20_000]


@pytest.mark.parametrize("result", [(50, 0, 0), (0, 50, 0), (1, 0, 0), (500, 1, 0), (0, 0, 3)])
def test_a_rating_is_inside_its_interval_even_after_a_clean_sweep(result):
    results = np.zeros((3, 3, 3), int)
    results[np.triu_indices(3, 1)], results[np.tril_indices(3, -1)] = result, result[::-1]
    low, high = rating_intervals(results, np.random.default_rng(0)).T
    assert (low <= ratings(results) + 1e-6).all() and (ratings(results) <= high + 1e-6).all()


@pytest.mark.slow
def test_the_groups_reward_counts_for_every_trainer_and_runs_counts_only_trained_steps(monkeypatch):
    def script(game):
        pair = episodes(game.time, range(2), together=True, reward=0.25, group_reward=1, group=1)
        return pair + episodes(game.time, [2], name="B?team=0")

    for trainer in ("ppo", "poca"):
        ScriptedGame(script).plug_in(monkeypatch)
        blocks = {"A": tiny(trainer, max_steps=400), "B": tiny(max_steps=600)}
        assert ("Mean Group Reward" in learn({"behaviors": blocks}, "--run-id", trainer)) == (trainer == "poca")
    compared = figures("compare", "ppo", "poca", "--behavior", "A")["runs"]
    assert [each["final_score"]["mean"] for each in compared.values()] == [1.25, 1.25]
    for run in figures("runs").values():
        assert run["behaviors"]["A"]["best_score"] == 1.25 and 400 < run["behaviors"]["A"]["steps"] < 420


def test_tune_scores_a_trial_by_its_lesson_first(monkeypatch):
    curves = {"stuck": flat_curve(np.random.default_rng(0), 5, 0), "on": flat_curve(np.random.default_rng(0), 0.3, 1)}
    monkeypatch.setattr(search, "score_curves", lambda folder: {"A": curves[folder.name]})
    criteria = {"behavior": "A", "measure": "reward", "threshold": 1}
    lessons = [{"name": "Easy", "value": 0, "completion_criteria": criteria}, {"name": "Hard", "value": 1}]
    config = {"behaviors": {"A": {"max_steps": 20_000}}, "environment_parameters": {"p": {"curriculum": lessons}}}
    searching = search.Search(None, None, lambda overrides: settings_with_flags(config, {}), None, None, 0)
    stuck, on = map(searching._score, curves)
    assert on > stuck and from_rank(on) == pytest.approx((1, 0.3), abs=0.01)
