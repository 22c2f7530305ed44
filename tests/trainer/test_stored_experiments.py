"""A search and a run with seeds, as release 0.3.0 stored them. The digests here are that release's too."""

import os
import shutil
import subprocess
import sys
import tarfile
from pathlib import Path

import pytest

import sparring
from sparring.settings.load import load_settings
from sparring.tools.experiments.fingerprint import fingerprint
from sparring.tools.experiments.space import SearchSpace
from support.runs import checkpoint, figures, learn
from support.samples import ROOT

DATA = ROOT / "tests/data/experiments"


@pytest.fixture
def stored():
    with tarfile.open(DATA / "format-3.tar.xz") as archive:
        for member in archive:
            Path(member.name).parent.mkdir(parents=True, exist_ok=True)
            Path(member.name).write_bytes(archive.extractfile(member).read())


def test_every_section_keeps_its_digest():
    settings = load_settings(DATA / "every_section.yaml")
    digest = "6e362b44691692ebe5c01dfa4bc9c40f2add34f9595b72bbb9faea9479e902af"
    assert fingerprint(settings, settings.search_space, "Ppo") == digest


@pytest.mark.parametrize(
    ("trainer", "digest"),
    [
        ("ppo", "8714f8c703d0c7cc"),
        ("poca", "ddc6a3ca9af4ddc1"),
        ("sac", "124777765ce06b87"),
        ("dac", "a4df9a15ba8aeb4f"),
        ("auto", "9bf82e3767ba4fb9"),
    ],
)
def test_each_trainers_default_search_keeps_its_digest(trainer, digest):
    settings = load_settings({"behaviors": {"A": {"trainer_type": trainer}}})
    assert fingerprint(settings, SearchSpace(settings, lambda _: None).ranges, None).startswith(digest)


@pytest.mark.slow
def test_a_stored_search_goes_on_in_a_release_with_new_settings(stored):
    pytest.importorskip("optuna")
    shutil.copytree(Path(sparring.__file__).parent, "next/sparring")
    for file, old in (("algorithms", "learning_rate"), ("network", "normalize"), ("parameters", "min_value")):
        path = Path(f"next/sparring/settings/{file}.py")
        new = f'    new_{old}: int = setting(3, "A new setting.")\n'
        path.write_text(path.read_text().replace(f"    {old}: ", f"{new}    {old}: ", 1))
    script = """from sparring.cli.tools import main
words = "tune stored.yaml --env practice:Balance --run-id search --trials 1 --set".split()
for change in ["hyperparameters.new_learning_rate=3", "network_settings.new_normalize=4", "time_horizon=17"]:
    try:
        main([*words, change])
    except SystemExit:
        print("refused", change)"""
    paths = os.pathsep.join(["next", str(ROOT / "envs")])
    done = subprocess.run(
        [sys.executable, "-c", script], env=os.environ | {"PYTHONPATH": paths}, capture_output=True, text=True
    )
    assert "\ntrial-1    0.506" in done.stdout and "scored" not in done.stderr, done.stderr
    assert done.stdout.endswith("NAME\nrefused network_settings.new_normalize=4\nrefused time_horizon=17\n")
    assert done.stderr.count("is a search with other settings") == 2


def test_a_stored_run_with_seeds_goes_on(stored):
    assert figures("runs")["seeds"]["seeds"] == 2
    text = learn(None, "--run-id", "seeds", "--resume", "--set", "max_steps=400")
    for seed in ("seed-1", "seed-2"):
        assert f"{seed}: Balance. Step: 400" in text and f"{seed}: Balance. Step: 100" not in text
        assert checkpoint("Balance", run=Path("results/seeds", seed)).step >= 400
