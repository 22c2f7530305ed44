"""DAC's data: trajectories made ready for its replay buffer, and the minibatches that are gathered from that."""

from typing import cast

import numpy as np
import torch
from torch import Tensor

from sparring.base.experience import Table, observations, step_rows
from sparring.base.rows import Minibatch, Rows, to_tensor
from sparring.learning.algorithms import maths
from sparring.learning.algorithms.interface import Kit
from sparring.learning.algorithms.replay import ReplayBuffer
from sparring.learning.dac.exploration import Schedule
from sparring.learning.dac.reward_scale import LARGEST_RETURN, RewardScale
from sparring.networks.actor import Actor
from sparring.networks.entities import without_spare_padding
from sparring.settings.algorithms import DACSettings

OUTGROWN_AGE, _WITHOUT_CHOICES = 0.6, 0.75
"""Older rows have returns of one step. Their later steps are mistakes that the policy no longer makes, and would count
for good against a choice that it has not tried since. Continuous actions go on trying their neighbours."""
_KEEP_THEIR_DIALS = 0.7


def gather(
    kit: Kit, rows: Rows, replay: ReplayBuffer, scale: RewardScale, schedule: Schedule, numbers: dict[str, float]
) -> Minibatch:
    """Gathers sampled rows with their groupmates, each group's n-step return, and the rows that those steps lead to.

    Each of the `numbers` becomes a column of one value.
    """
    table, device = rows.table, rows.device
    n_step = cast(DACSettings, kit.settings.hyperparameters).n_step
    is_recurrent = bool(kit.actor.body.memory)
    if is_recurrent:
        rows = rows.extended(n_step)
    outgrown = OUTGROWN_AGE if kit.actor.spec.action_spec.discrete_size else _WITHOUT_CHOICES
    steps = np.minimum(table["remaining"][rows.index], np.where(replay.ages(rows.index) < outgrown, n_step, 1))
    dials, steps = _dials(kit, rows, steps)
    returns, discounts = maths.n_step_returns(*_ahead(kit, rows, steps, n_step, scale, schedule, dials), steps)
    following, next_present = _with_groupmates(Rows(table, (rows.index + steps) % len(table["remaining"]), device))
    rows, present = _with_groupmates(rows)
    columns = {"returns": returns, "discounts": discounts, "present": present, "next_present": next_present}
    if dials is not None:
        columns["dials"] = dials.repeat(present.shape[1], axis=0)
    batch = rows.minibatch("continuous_action", "discrete_action")
    batch.add_obs("", _as_seen(kit.actor, rows))
    batch |= {name: to_tensor(each, device) for name, each in columns.items()}
    if is_recurrent:  # They are further on in the same sequence. The rows that only extend it are not trained on.
        next_row = np.minimum(np.arange(len(steps)) + steps, len(steps) - 1)
        batch["next_row"] = to_tensor(next_row[:, None].astype(np.int64), device)
    else:
        batch.add_obs("next_", _as_seen(kit.actor, following))
    if "continuous_action" in batch:
        batch["noise"] = kit.random.normal(batch["continuous_action"])
    batch |= {name: torch.full((len(rows.index), 1), each, device=device) for name, each in numbers.items()}
    return batch


def _dials(kit: Kit, rows: Rows, steps: np.ndarray) -> tuple[np.ndarray | None, np.ndarray]:
    """Returns the dials under which to replay some rows, and the steps of their returns.

    Most get new dials, and so a return of one step: their later steps were chosen under other weights. The rest keep
    theirs, since longer returns learn sooner.
    """
    if not ((weighing := kit.rewards.weighing) and weighing.has_dials):
        return None, steps
    random, sequences = kit.random.numpy, len(steps) // rows.length
    keeps = (random.random(sequences) < _KEEP_THEIR_DIALS).repeat(rows.length) & (steps[:: rows.length] > 1).repeat(
        rows.length
    )
    played = weighing.within_range(rows.table["dials"][rows.index])
    dials = np.where(keeps[:, None], played, weighing.draw(random, sequences).repeat(rows.length, axis=0))
    return dials, np.where(keeps, steps, steps.clip(max=1))


def _as_seen(actor: Actor, rows: Rows) -> list[Tensor]:
    """Returns all that the normaliser reads of some rows of the replay: the observations, and then the traces."""
    obs = actor.normalizer.shrink(rows.obs)
    for index in actor.normalizer.pooled_lists:
        obs[index] = without_spare_padding(obs[index])
    return obs + [rows[f"trace_{index}"] for index in range(len(actor.traces.parts))]


def _with_groupmates(rows: Rows) -> tuple[Rows, np.ndarray]:
    """Returns each row followed by its groupmates' rows, and which of those (rows, members) are present."""
    if "mates" not in rows.table:
        return rows, np.ones((len(rows.index), 1), bool)
    members, absent = rows.group()
    return members, ~absent


def _ahead(
    kit: Kit,
    rows: Rows,
    steps: np.ndarray,
    n_step: int,
    scale: RewardScale,
    schedule: Schedule,
    dials: np.ndarray | None,
) -> tuple[np.ndarray, np.ndarray]:
    """Returns the rewards of each row's next `steps`, and the discounts after each, both (rows, n_step, streams).

    The rewards are in the critic's units. Each stream has the bonus, since their weights add up to 1.
    """
    table = rows.table
    offsets = np.minimum(np.arange(n_step), np.maximum(steps - 1, 0)[:, None])
    index = (rows.index[:, None] + offsets).ravel() % len(table["remaining"])
    ahead = Rows(table, index, rows.device)
    dials = None if dials is None else dials.repeat(n_step, axis=0)
    rewards = scale.in_critics_units(kit.rewards(ahead, dials))
    if dials is not None and kit.rewards.limits:
        gamma = min(float(kit.rewards.discounts(np.zeros(1, bool)).max()), schedule.highest_gamma)
        shares = kit.rewards.limits.charges(table, index, dials, gamma).astype(np.float32)
        rewards = rewards - LARGEST_RETURN * to_tensor(shares[:, None], rows.device)
    if schedule.strength:
        charges = rewards.clamp(max=0)
        rewards = rewards - charges + charges * (-charges / LARGEST_RETURN).clamp(min=schedule.cost_weight)
        rewards = rewards + ahead["novelty"][:, None] * (LARGEST_RETURN * schedule.bonus)
    discounts = kit.rewards.discounts(table["done"][index]).clip(max=schedule.highest_gamma)
    shape = len(steps), n_step, -1
    return rewards.cpu().numpy().reshape(shape), discounts.reshape(shape)


def as_kept(kit: Kit, table: Table) -> Table:
    """Returns a table as the replay keeps it, with the work done that would else be repeated in each gradient step.

    Traces take the place of their memory. Images are shrunk, unless curiosity or the like reads all their pixels.
    """
    table = dict(table) if kit.rewards.learned else kit.actor.normalizer.shrink.table(table)
    if kit.actor.traces.size and "memory" in table:
        traces, _ = kit.actor.traces.of_rows(table, np.arange(len(table["memory"])))
        del table["memory"]
        table |= {f"trace_{index}": each for index, each in enumerate(traces)}
    return table


def fill_last_rows(table: Table, actor: Actor) -> None:
    """Gives each episode's last row an action mask and traces, which its record lacks."""
    ends = np.flatnonzero(table["last"] & (table["position"] > 0))
    if actor.spec.action_spec.discrete_branches:  # The mask before it is the best guess.
        table["allowed"][ends] = table["allowed"][ends - 1]
    if actor.traces.size:
        table["memory"][ends] = actor.traces.of_rows(table, ends - 1)[1]


def as_trajectories(kit: Kit, demonstrations: Table, like: Table) -> Table:
    """Gives demonstrations the columns of the table `like`. An LSTM is empty, and there are no groupmates."""
    rows = len(demonstrations["done"])
    blank = {name: np.zeros((rows, *each.shape[1:]), each.dtype) for name, each in like.items()}
    filled = blank | {"exchange": -1 - np.arange(rows)} | kit.actor.traces.with_memory(demonstrations)
    if weighing := kit.rewards.weighing:
        following = [np.roll(each, -1, axis=0) for each in observations(filled)]
        filled["parts"] = weighing.split(following, filled["reward"] + filled["group_reward"])
    for part in Rows.chunks(filled, step_rows(filled), kit.device):
        filled["rewards"][part.index] = kit.rewards(part).cpu().numpy()
    return filled
