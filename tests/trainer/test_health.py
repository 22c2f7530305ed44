"""The warnings that learning has gone wrong."""

import numpy as np
import pytest

from sparring.stats.window import Metrics
from sparring.training.progress import health
from support.odd_player import NoiseScene
from support.offline import Offline, copy_batch
from support.runs import tiny


def warnings_after(caplog, monkeypatch, value, last_entropy, last_return):
    """Shows the checks a run whose entropy and returns move evenly from the first values to the given ones."""
    monkeypatch.setattr(health, "STEPS_BETWEEN_CHECKS", 100)
    run = Offline(NoiseScene({"B?team=0": {"branches": [4]}}, np.random.default_rng(0)), tiny())
    run.play(1000, learn=False)
    checks = health.LearningHealth("B", run.team.spec.action_spec, run.trainer.settings)
    for share, batch in zip(np.linspace(0, 1, len(run.batches)), map(copy_batch, run.batches), strict=True):
        batch.table["entropy"][:] = np.log(4) + min(2 * share, 1) * (last_entropy - np.log(4))
        batch.episodes.reward[:] = share * last_return
        (metrics := Metrics()).add("Policy/Extrinsic Value Estimate", value)
        checks.observe_metrics(metrics.take())
        checks.observe(batch)
    return caplog.messages


@pytest.mark.parametrize(
    ("value", "entropy", "reward", "expected"),
    [
        (1, 1.0, 0, []),
        (1, 0.01, 5, []),
        (1, 0.01, 0, ["Raise beta"]),
        (-5000, 1.0, 5, ["Lower learning_rate or gamma"]),
    ],
)
def test_each_sign_draws_one_warning_with_its_fix(value, entropy, reward, expected, caplog, monkeypatch):
    found = warnings_after(caplog, monkeypatch, value, entropy, reward)
    assert len(found) == len(expected) and all(fix in each for fix, each in zip(expected, found, strict=True))
