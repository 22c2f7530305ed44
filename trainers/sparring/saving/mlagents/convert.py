"""Turns a checkpoint of ML-Agents into one of Sparring's, once the game has shown the behavior's shapes."""

import logging
import math
from typing import Any

import attrs
import torch

from sparring.base.errors import SparringError
from sparring.base.state import Weights
from sparring.saving.checkpoint import Checkpoint, MLAgentsCheckpoint
from sparring.saving.mlagents.shapes import infer_spec
from sparring.saving.mlagents.weights import convert_weights
from sparring.saving.restore import misfits, parts
from sparring.stats.tensorboard import read_curves
from sparring_envs import ActionSpec
from sparring_envs.specs import same_shapes

logger = logging.getLogger(__name__)


def convert(source: MLAgentsCheckpoint, fresh: Checkpoint, resuming: bool) -> tuple[Checkpoint, list[str]]:
    """Converts a checkpoint of ML-Agents, and names what it lacks. That is taken from `fresh`, a new trainer's.

    Unless it is resumed, it may be of a game that has changed since. The result then has the old game's spec.
    """
    current = fresh.learned
    is_sac = fresh.settings["trainer_type"] == "sac"
    try:
        learned = convert_weights(source.modules, current)
    except (KeyError, TypeError, AttributeError, ValueError, RuntimeError) as error:
        raise SparringError(f"{source.path} is not laid out as ML-Agents 1.x writes it. Use another one.") from error
    spec = fresh.spec
    if not resuming and "actor" in parts(misfits(learned, current)):
        spec = infer_spec(learned, current, spec) or spec
    if is_sac:
        learned |= _temperatures(source, spec.action_spec)
    optional = [key for key in current if key.partition(".")[0].endswith(("optimizer", "log_alpha"))]
    never_saved = {key: current[key] for key in optional if key not in learned}
    if same_shapes(spec, fresh.spec):
        _require_fit(source, learned | never_saved, current, resuming)
    else:
        never_saved = {}
    progress: dict[str, Any] = fresh.progress | {"step": source.step, "checkpoint_rewards": {}}
    if is_sac:
        # So that it refills its replay buffer, and does not warm up again.
        progress["learner"]["algorithm"] |= {"steps_seen": source.step, "rows_held": source.step}
    lacking = [part.replace("log_alpha", "SAC's temperature") for part in parts(never_saved)]
    if resuming:
        lacking.append("the replay" if is_sac else "the buffer")
    if resuming and fresh.settings["self_play"] is not None:
        lacking.append("the opponents' snapshots")
    settings = fresh.settings | {"network_settings": fresh.settings["network_settings"] | {"activation": "swish"}}
    if not resuming:
        settings["transfer"] = None
    learned |= never_saved
    converted = attrs.evolve(fresh, spec=spec, settings=settings, step=source.step, learned=learned, progress=progress)
    return converted, lacking


def _temperatures(source: MLAgentsCheckpoint, actions: ActionSpec) -> Weights:
    """Reads SAC's temperatures from the curves. ML-Agents does not save them, and `init_entcoef` would do harm."""
    curves = read_curves(source.path.parent)
    size, branches = actions
    kinds = ["Continuous"] if size else []
    kinds += ["Discrete"] * len(branches)
    values = []
    for kind in kinds:
        curve = curves.get(f"Policy/{kind} Entropy Coeff", {})
        steps = [step for step in curve if step <= source.step]
        values.append(curve[max(steps)] if steps else math.nan)
    return {"log_alpha.0": torch.tensor(values).log()} if all(0 < each < math.inf for each in values) else {}


def _require_fit(source: MLAgentsCheckpoint, saved: Weights, current: Weights, whole: bool) -> None:
    if keys := sorted(key for key in misfits(saved, current) if whole or key.startswith("actor.")):
        was, now = (tuple(each[keys[0]].shape) if keys[0] in each else "absent" for each in (saved, current))
        changed = (
            " If the game has changed, --initialize-from keeps the agent, provided that the weights tell the old "
            "shapes. Where they do not, first --resume the run for a moment in the old game."
        )
        raise SparringError(
            f"The ML-Agents checkpoint {source.path} does not fit the {', '.join(parts(keys))} of behavior "
            f"{source.behavior!r}: {keys[0]} was {was}, and is now {now}. Use the game that it was trained on, and the "
            f"settings in {source.path.parent.with_name('configuration.yaml')}.{changed}"
        )
