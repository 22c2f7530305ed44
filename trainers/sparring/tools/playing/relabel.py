"""Asks a model what it would have done in episodes that were played already, perhaps by another."""

import numpy as np

from sparring.base.experience import Table, observations, step_rows
from sparring.tools.playing.interface import Model
from sparring_envs.records import as_float

_BATCH = 512


def relabel(model: Model, table: Table, deterministic: bool) -> Table:
    """Returns the action columns that `model` gives for a table of whole episodes. Its memory follows each episode."""
    actions = {name: np.zeros_like(column) for name, column in table.items() if name.endswith("_action")}
    memory = np.zeros((len(table["position"]), model.memory_size), np.float32)
    steps = step_rows(table)
    if model.memory_size:
        steps = steps[np.argsort(table["position"][steps], kind="stable")]
        batches = np.split(steps, np.flatnonzero(np.diff(table["position"][steps])) + 1)
    else:
        batches = np.split(steps, range(_BATCH, len(steps), _BATCH))
    for rows in batches:
        obs = [as_float(each[rows]) for each in observations(table)]
        allowed = table["allowed"][rows] if "allowed" in table else None
        chosen, after = model.decide(obs, allowed, memory[rows] if model.memory_size else None, deterministic)
        for name, column in actions.items():
            column[rows] = chosen.continuous if name == "continuous_action" else chosen.discrete
        if after is not None:
            memory[rows + 1] = after
    return actions
