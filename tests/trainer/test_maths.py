import math

import numpy as np
import pytest
import torch
from torch import distributions

from sparring.learning.algorithms import maths
from sparring.networks.actions import Branches, Distribution, Gaussian
from sparring.networks.adam import Adam
from sparring.networks.layers import MLP
from sparring.networks.normalizer import RunningMoments
from sparring.training.league import elo_change

RANDOM = np.random.default_rng(0)


def test_returns_equal_the_sum_that_defines_gae():
    remaining = np.array([3, 2, 1, 0, 1, 0, 2, 1, 0, 0])
    rewards, values = RANDOM.normal(size=(2, 10, 2))
    discounts = np.array([0.9, 0.5]) * np.where(np.arange(10) == 2, 0, 1)[:, None]
    errors = rewards + discounts * np.roll(values, -1, axis=0) - values
    expected = [
        sum((0.7 * np.array([0.9, 0.5])) ** j * errors[t + j] for j in range(remaining[t])) + values[t]
        for t in range(10)
    ]
    np.testing.assert_allclose(maths.lambda_returns(rewards, discounts, values, remaining, 0.7), expected)


def test_each_action_component_is_clipped_on_its_own():
    ratios = torch.tensor([[2.0, 0.5], [2.0, 0.5]])
    objective = maths.clipped_objective(ratios.log(), torch.zeros(2, 2), torch.tensor([[1.0], [-1.0]]), 0.2)
    torch.testing.assert_close(objective, torch.tensor([[1.2, 0.5], [-2.0, -0.8]]))


def test_the_baselines_clip_gives_no_credit_beyond_epsilon():
    errors = maths.clipped_squared_error(torch.tensor([0.1, 1.0, -1.0]), torch.zeros(3), torch.ones(3), 0.2)
    torch.testing.assert_close(errors, torch.tensor([0.81, 0.64, 4.0]))


def test_schedules_run_to_end_points_even_upward():
    assert [maths.scheduled("linear", 0.3, 0.1, step, 100) for step in (0, 50, 500)] == pytest.approx([0.3, 0.2, 0.1])
    assert maths.scheduled("linear", 0.0, 1e-5, 100, 100) == 1e-5
    assert maths.scheduled("constant", 0.3, 0.1, 100, 100) == 0.3


def test_distributions_agree_with_torchs_own():
    mean, log_std, sample, *logits = torch.from_numpy(RANDOM.normal(size=(5, 4, 3)))
    choices, normal = torch.tensor([[0, 2]] * 4), distributions.Normal(mean, log_std.exp())
    branches = [distributions.Categorical(logits=each) for each in logits]
    ours = Distribution(Gaussian(mean, log_std, squashed=False), Branches(logits))
    chosen = torch.stack([each.log_prob(choices[:, i]) for i, each in enumerate(branches)], 1)
    torch.testing.assert_close(ours.log_prob(sample, choices), torch.cat((normal.log_prob(sample), chosen), 1))
    torch.testing.assert_close(ours.entropy(), normal.entropy().mean(1) + sum(each.entropy() for each in branches))
    squashed = distributions.TransformedDistribution(normal, distributions.TanhTransform())
    torch.testing.assert_close(Gaussian(mean, log_std, True).log_prob(sample), squashed.log_prob(sample.tanh()))
    assert ours.continuous.to_action(torch.tensor([-9, 1.5])).tolist() == [-1, 0.5]


def test_the_normaliser_follows_the_mean_and_deviation():
    values, moments = RANDOM.normal([5, -50], [2, 10], (20_000, 2)).astype(np.float32), RunningMoments((2,))
    for part in np.split(values, [1, 10, 5000]):
        moments.update(part)
    # It starts from one imagined zero, and a sum of squares of 1.
    seen = np.vstack((values, [0, 0]))
    np.testing.assert_allclose(moments.shift, seen.mean(axis=0), rtol=1e-6)
    np.testing.assert_allclose(moments.deviation, np.sqrt(seen.var(axis=0) + 1 / len(seen)), rtol=1e-6)
    assert moments(torch.tensor([[1e6, -1e6]])).tolist() == [[5, -5]]


def test_the_normaliser_still_moves_past_two_billion_steps():
    moments = RunningMoments((1,))
    moments.count.fill_(2**32)
    moments.mean.fill_(1)
    for _ in range(100):
        moments.update(np.full((64, 1), 2, np.float32))
    assert moments.count == 2**32 + 6400 and float(moments.mean) - 1 == pytest.approx(6400 / (2**32 + 6400))


def test_adam_steps_as_torchs_does_and_skips_what_is_not_finite():
    torch.manual_seed(0)
    ours, theirs, x = torch.nn.Linear(3, 2), torch.nn.Linear(3, 2), torch.randn(5, 3)
    theirs.load_state_dict(ours.state_dict())
    optimizer, reference = Adam({"layer": ours}), torch.optim.Adam(theirs.parameters(), 0.1)
    for scale in (1, math.nan, 2, math.inf, 1e30, 3):
        optimizer.step(scale * ours(x).square().sum(), 0.1)
        if scale < 10:
            reference.zero_grad()
            (scale * theirs(x).square().sum()).backward()
            reference.step()
    torch.testing.assert_close(ours.state_dict(), theirs.state_dict())
    assert optimizer.take_counts() == (6, 3)


def test_elo():
    assert [elo_change(1200, 1200, 1), elo_change(1200, 1600, 1), elo_change(1600, 1200, 0.5)] == pytest.approx(
        [0.5, 10 / 11, 0.5 - 10 / 11]
    )


def test_an_mlp_uses_parameters_that_were_replaced():
    network, x = MLP(3, [4, 2]), torch.ones(1, 3)
    zeros = {name: torch.zeros_like(each) for name, each in network.state_dict().items()}
    assert network(x).any() and not torch.func.functional_call(network, zeros, x).any()
    network.load_state_dict(zeros, assign=True)
    assert not network(x).any()
