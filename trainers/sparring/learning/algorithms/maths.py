"""Returns, losses and schedules, as pure functions."""

import numpy as np
import torch
from torch import Tensor

from sparring.base.rows import Minibatch
from sparring.settings.algorithms import Schedule
from sparring.settings.behavior import BehaviorSettings


def scheduled(schedule: Schedule, start: float, end: float, step: int, max_steps: int) -> float:
    """Returns a hyperparameter's value at `step`, on a constant or linear schedule.

    `end` is an end point and not a floor, so a smaller `start` rises to it.
    """
    if schedule == "constant":
        return start
    return end + (start - end) * (1 - min(step / max(max_steps, 1), 1))


def learning_rate(settings: BehaviorSettings, step: int) -> float:
    """Returns the scheduled learning rate at `step`."""
    hyper = settings.hyperparameters
    return scheduled(hyper.learning_rate_schedule, hyper.learning_rate, 1e-10, step, settings.max_steps)


def steered(factor: float, kl: float, target_kl: float) -> float:
    """Returns the learning rate's next factor: less after an update that went too far, more after a timid one."""
    if kl > 2 * target_kl:
        factor *= 1 / 1.5
    elif kl < target_kl / 2:
        factor *= 1.5
    return min(max(factor, 0.01), 3)


def lambda_returns(
    rewards: np.ndarray, discounts: np.ndarray, values: np.ndarray, remaining: np.ndarray, lambd: float
) -> np.ndarray:
    """Computes bootstrapped lambda-returns G, from which GAE (generalized advantage estimation) is G - V.

    G[t] = r[t] + discount[t] * ((1 - lambd) * V[t + 1] + lambd * G[t + 1])

    A trajectory that ends by truncation, at a time limit or `time_horizon`, bootstraps from the value of its last
    row. At a termination the discount is 0.

    The first three and the result are (rows, streams), laid out as a table of `experience`. On a row with no
    steps `remaining`, G is V. All trajectories are walked together, back from their ends.
    """
    returns = values.copy()
    order = remaining.argsort(kind="stable")
    for rows in np.split(order, np.bincount(remaining).cumsum()[:-1])[1:]:
        ahead = (1 - lambd) * values[rows + 1] + lambd * returns[rows + 1]
        returns[rows] = rewards[rows] + discounts[rows] * ahead
    return returns


def n_step_returns(rewards: np.ndarray, discounts: np.ndarray, steps: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Sums the discounted rewards of each row's next `steps` (rows,) steps. Those after them are ignored.

    The first two are (rows, n, streams). Returns the sum, and the discount with which the value after those steps is
    bootstrapped, both (rows, streams).
    """
    counted = (np.arange(rewards.shape[1]) < steps[:, None])[:, :, None]
    after = np.where(counted, discounts, 1).cumprod(axis=1)
    return rewards[:, 0] + ((rewards * counted)[:, 1:] * after[:, :-1]).sum(axis=1), after[:, -1]


def group_sums(values: Tensor, present: Tensor) -> Tensor:
    """Sums members' values (twins, groups * members, streams) where they are `present` (groups, members).

    The result is (twins, groups, streams).
    """
    return (values.unflatten(1, present.shape) * present[:, :, None]).sum(2)


def standardized(values: np.ndarray, among: np.ndarray) -> np.ndarray:
    """Standardises `values` (rows,) by the mean and deviation of the rows `among`."""
    sample = values[among].astype(np.float64)
    return ((values - sample.mean()) / (sample.std() + 1e-10)).astype(np.float32)


def clipped_objective(log_prob: Tensor, old_log_prob: Tensor, advantage: Tensor, epsilon: Tensor) -> Tensor:
    """Computes PPO's clipped surrogate objective (rows, components).

    It takes log-probabilities of that shape, and advantages (rows, 1).

    The paper clips the ratio of whole actions. ML-Agents clips each component's, and `epsilon` is tuned to it.
    """
    # min(ratio * A, clip(ratio) * A), in fewer operations: the clip binds only where it caps a gain.
    return ((log_prob - old_log_prob).exp() * advantage).clamp(max=advantage + advantage.abs() * epsilon)


def clipped_squared_error(estimate: Tensor, old_estimate: Tensor, target: Tensor, epsilon: Tensor) -> Tensor:
    """Computes the clipped value loss.

    It gives no credit for moving more than `epsilon` from the old estimate. All tensors have one shape.
    """
    clipped = old_estimate + (estimate - old_estimate).clamp(-epsilon, epsilon)
    return torch.maximum((target - estimate).square(), (target - clipped).square())


def approximate_kl(log_prob: np.ndarray, old_log_prob: np.ndarray, epsilon: float) -> tuple[float, float]:
    """Estimates KL(old, new) and the share of ratios beyond the clip, from log-probabilities (rows, components).

    The estimate is the mean of ratio - 1 - log(ratio), which is never negative. Like the clip, it goes by component.
    """
    log_ratio = (log_prob - old_log_prob).astype(np.float64).clip(max=100)
    change = np.expm1(log_ratio)
    return float((change - log_ratio).mean()), float((np.abs(change) > epsilon).mean())


def explained_variance(errors: np.ndarray, targets: np.ndarray) -> float:
    """Returns the explained variance: 1 for exact estimates, and 0 for ones that are no better than a constant."""
    spread = targets.var(dtype=np.float64)
    return float(1 - errors.var(dtype=np.float64) / spread) if spread > 0 else 0.0


def explained_share(batch: Minibatch, estimates: Tensor, targets: Tensor) -> Tensor:
    """Computes `explained_variance` inside a gradient step, from two tensors (rows,), without the padding."""
    unexplained, spread = (batch.mean((each - batch.mean(each)).square()) for each in (targets - estimates, targets))
    return torch.where(spread > 0, 1 - unexplained / spread, 0.0)
