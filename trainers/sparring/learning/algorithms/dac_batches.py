"""DAC's data: trajectories made ready for its replay buffer, and the minibatches that are gathered from that."""

import numpy as np
import torch
from torch import Tensor

from sparring.base.experience import Table, step_rows
from sparring.base.rows import Minibatch, Rows, to_tensor
from sparring.learning.algorithms import maths
from sparring.learning.algorithms.action_values import LARGEST_RETURN
from sparring.learning.algorithms.exploration import Exploration
from sparring.learning.algorithms.interface import Kit
from sparring.networks.actor import Actor

_OUTGROWN = 4
"""A penalty of so many times the recent episodes' scale is one that the policy now avoids.

A return ends before it. Otherwise it would count against the choices before it for good, if those are no longer tried.
"""


def gather(
    kit: Kit,
    rows: Rows,
    n_step: int,
    largest_returns: Tensor,
    has_recent_scale: bool,
    exploration: Exploration | None,
    in_groups: bool,
    schedules: dict[str, float],
) -> Minibatch:
    """Gathers sampled rows with their n-step returns, and what is needed of the rows that those lead to.

    With `in_groups`, each row brings its groupmates, and there is one return for each group. Each of the `schedules`
    becomes a column of one value.
    """
    table, device = rows.table, rows.device
    is_recurrent = bool(kit.actor.body.memory)
    if is_recurrent:
        rows = rows.extended(n_step)
    steps = np.minimum(table["remaining"][rows.index], n_step)
    rewards, discounts = _ahead(kit, rows, steps, n_step, largest_returns, exploration)
    if has_recent_scale:
        steps = maths.steps_before(rewards < -_OUTGROWN * LARGEST_RETURN, steps)
    returns, discounts = maths.n_step_returns(rewards, discounts, steps)
    columns = {"returns": returns, "discounts": discounts}
    following = Rows(table, (rows.index + steps) % len(table["remaining"]), device)
    if in_groups:
        rows, absent = rows.group()
        following, next_absent = following.group()
        columns |= {"present": ~absent, "next_present": ~next_absent}
    batch = rows.minibatch("continuous_action", "discrete_action")
    batch |= {name: to_tensor(each, device) for name, each in columns.items()}
    if is_recurrent:  # They are further on in the same sequence. The rows that only extend it are not trained on.
        next_row = np.minimum(np.arange(len(steps)) + steps, len(steps) - 1)
        batch["next_row"] = to_tensor(next_row[:, None].astype(np.int64), device)
    else:
        batch.add_obs("next_", following.obs)
    if kit.actor.traces.size:
        batch["next_memory"] = following["memory"]
    if kit.actor.spec.action_spec.discrete_branches:
        batch["next_allowed"] = following["allowed"]
        gumbel = kit.random.numpy.gumbel(size=batch["allowed"].shape)
        batch["gumbel"] = to_tensor(gumbel.astype(np.float32), device)
    if "continuous_action" in batch:
        batch["noise"] = kit.random.normal(batch["continuous_action"])
    batch |= {name: torch.full((len(rows.index), 1), each, device=device) for name, each in schedules.items()}
    return batch


def _ahead(
    kit: Kit, rows: Rows, steps: np.ndarray, n_step: int, largest_returns: Tensor, exploration: Exploration | None
) -> tuple[np.ndarray, np.ndarray]:
    """Returns the rewards of each row's next `steps`, and the discounts after each, both (rows, n_step, streams).

    The rewards are in the critic's units, and include the bonus for exploring.
    """
    table = rows.table
    offsets = np.minimum(np.arange(n_step), np.maximum(steps - 1, 0)[:, None])
    index = (rows.index[:, None] + offsets).ravel() % len(table["remaining"])
    ahead = Rows(table, index, rows.device)
    rewards = kit.rewards(ahead) * (LARGEST_RETURN / largest_returns)
    discounts = kit.rewards.discounts(table["done"][index])
    if exploration:
        rewards = exploration.with_bonus(rewards, ahead, kit.rewards.names)
        discounts = discounts.clip(max=exploration.highest_gamma)
    shape = len(steps), n_step, -1
    return rewards.cpu().numpy().reshape(shape), discounts.reshape(shape)


def fill_last_rows(table: Table, actor: Actor) -> None:
    """Gives each episode's last row an action mask and traces, which its record lacks and a target needs."""
    ends = np.flatnonzero(table["last"] & (table["position"] > 0))
    if actor.spec.action_spec.discrete_branches:  # The mask before it is the best guess.
        table["allowed"][ends] = table["allowed"][ends - 1]
    if actor.traces.size:
        table["memory"][ends] = actor.traces.of_rows(table, ends - 1)[1]


def as_trajectories(kit: Kit, demonstrations: Table, like: Table) -> Table:
    """Gives demonstrations the columns of the table `like`. An LSTM is empty, and there are no groupmates."""
    rows = len(demonstrations["done"])
    blank = {name: np.zeros((rows, *each.shape[1:]), each.dtype) for name, each in like.items()}
    filled = blank | kit.actor.traces.with_memory(demonstrations)
    for part in Rows.chunks(filled, step_rows(filled), kit.device):
        filled["rewards"][part.index] = kit.rewards(part).cpu().numpy()
    return filled
