"""Runs and searches of `auto` and `dac` as releases stored them, with what those releases' models gave."""

import json
import tarfile
from pathlib import Path

import numpy as np
import pytest
import torch

import sparring
from sparring.base.errors import SparringError
from sparring.saving import migrations
from sparring.saving.checkpoint import DamagedCheckpoint, read_checkpoint
from sparring.saving.migrations.histogram import without_histogram
from sparring.settings.load import load_settings
from sparring.training import auto
from support.marks import slow
from support.odd_player import make_spec
from support.runs import learn, scalars, tool
from support.samples import ROOT


@pytest.fixture(autouse=True)
def stored():
    unpack("format-4-auto")


def unpack(name):
    with tarfile.open(ROOT / f"tests/data/{name}.tar.xz") as archive:
        for member in filter(tarfile.TarInfo.isfile, archive):
            Path(member.name).parent.mkdir(parents=True, exist_ok=True)
            Path(member.name).write_bytes(archive.extractfile(member).read())


def path_of(run):
    return next(Path("results", run).glob("*/checkpoint.pt"))


@pytest.mark.parametrize("run", ["rare", "common", "hybrid", "hybrid-scalar", "groups", "rivals"])
def test_its_model_gives_what_it_gave(run):
    expected = json.loads(Path("answers.json").read_text())[run]
    outputs = [name for name in ("probabilities", "value") if np.size(expected.get(name) or [])]
    policy = sparring.load_policy(Path("results", run), outputs=outputs)
    random, memory = np.random.default_rng(0), None
    for _ in range(3):
        obs = [random.uniform(-1, 1, (2, *each.shape)) for each in read_checkpoint(path_of(run)).spec.observation_specs]
        given = policy.act(obs, memory=memory, deterministic=True)
        memory = given.memory
    np.testing.assert_allclose(given.actions.continuous, expected["continuous"], atol=1e-5)
    for name in outputs:
        np.testing.assert_allclose(np.ravel(getattr(given, name)), np.ravel(expected[name]), atol=1e-5)


@pytest.mark.parametrize("run", ["hybrid", "rivals", *slow("rare", "common", "hybrid-scalar", "groups")])
def test_it_resumes_from_its_own_configuration(run):
    before = read_checkpoint(path_of(run))
    named = ("--env-args", "--opponent", "random") if run == "common" else ()  # As the upgrade step says.
    text = learn(None, "--run-id", run, "--resume", "--set", f"max_steps={before.step + 500}", *named)
    after = read_checkpoint(path_of(run))
    assert "WARNING" not in text and after.learned["optimizer.steps"] > before.learned["optimizer.steps"]
    assert after.settings["network_settings"]["rising_traces"] and "critic.bins" not in after.learned


def test_the_policy_waits_while_the_critic_that_replaces_a_histogram_settles():
    before = read_checkpoint(path_of("hybrid"))
    assert "critic.bins" in before.learned
    keys = f"max_steps={before.step + 300}", "summary_freq=50", "hyperparameters.steps_per_update=10"
    learn(None, "--run-id", "hybrid", "--resume", *(word for key in keys for word in ("--set", key)))
    curves = scalars(before.behavior, Path("results/hybrid"))
    last = max(curves["Losses/Value Loss"])
    assert curves["Losses/Value Loss"][last] > 0 == curves["Losses/Policy Loss"][last]


def test_auto_starts_from_its_weights_with_the_only_encoder_of_entities_that_it_had():
    settings = load_settings(None, auto=True).default_settings
    spec, start = make_spec([(3,), (4, 2)], 1), read_checkpoint(path_of("hybrid")).settings
    assert auto.choose(settings, spec, False).settings.network_settings.entity_encode_type == "pooling"
    assert auto.choose(settings, spec, False, start=start).settings.network_settings.entity_encode_type == "attention"


def test_a_histogram_becomes_the_value_that_it_stood_for():
    checkpoint = read_checkpoint(path_of("common"))
    checkpoint.learned["critic.weights.2"].zero_()
    shared, _, second = checkpoint.learned["critic.biases.2"].zero_()[0, 0].split(51)
    shared[[30, 40]], second[40] = 30, 2 * np.log(3)  # The returns 1 and 3, which the second choice favours 9 to 1.
    learned = without_histogram(checkpoint).learned
    outputs = torch.randn(1000, learned["critic.weights.0"].shape[1], generator=torch.Generator().manual_seed(1))
    for layer in range(3):
        inputs = torch.layer_norm(outputs, outputs.shape[1:]).relu() if layer else outputs
        outputs = inputs @ learned[f"critic.weights.{layer}"][0] + learned[f"critic.biases.{layer}"][0]
    assert outputs.mean(0).tolist() == pytest.approx([2.5, 2 - 2.5, 2.8 - 2.5], abs=0.01)


def test_a_file_of_the_users_with_a_retired_key_loads_and_names_it():
    Path("mine.yaml").write_text(Path("results/dac-search/best.yaml").read_text() + "debug: false\n")
    text = tool("check", "mine.yaml")
    assert "hyperparameters.recent_scale: DAC no longer has this key" in text


@pytest.mark.parametrize(("run", "config"), [("search", "stored.yaml"), ("dac-search", "dac.yaml")])
def test_a_search_goes_on(run, config):
    pytest.importorskip("optuna")
    text = tool("tune", config, "--env", "practice:Balance", "--run-id", run, "--trials", 1, "--seed", -1)
    assert "goes on" in text and "trial-1" in text


def test_a_fault_in_a_migration_is_not_taken_for_damage(monkeypatch):
    monkeypatch.setattr(migrations.format_4, "_dac_state", None)
    with pytest.raises(SparringError, match="is whole, but") as raised:
        read_checkpoint(path_of("rare"))
    assert not isinstance(raised.value, DamagedCheckpoint)


def test_its_memory_of_rises_cannot_be_typed_away():
    text = learn(
        None,
        "--run-id",
        "rare",
        "--resume",
        "--set",
        "network_settings.rising_traces=false",
        "--set",
        "max_steps=99999",
        code=1,
    )
    assert "rising_traces was True and is now False" in text


@pytest.mark.slow
def test_a_run_of_format_5_with_a_dial_and_a_limit_plays_as_it_did_and_resumes():
    unpack("format-5-auto")
    obs, expected = json.loads(Path("dials.json").read_text())
    best = read_checkpoint(Path("results/dials/Kart/Kart-best.pt"))
    policy, memory = sparring.load_policy("results/dials"), None
    for _ in range(3):
        decision = policy.act(obs, memory=memory, deterministic=True)
        memory = decision.memory
    np.testing.assert_allclose(decision.actions.continuous, expected, atol=1e-5)
    assert best.dials == {"gate": 1}
    game = "--env", "practice:Kart", "--env-args"
    text = learn(None, "--run-id", "dials", "--resume", "--set", f"max_steps={best.step + 900}", *game)
    assert "Resuming 'Kart'" in text and "replay" not in text.partition("Resuming")[2]
