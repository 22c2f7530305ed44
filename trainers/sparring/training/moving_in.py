"""Turns a checkpoint of ML-Agents into one of Sparring's, once the game has shown the behavior's shapes."""

import logging
import math
from typing import Any

import attrs
import torch

from sparring.collect.env_manager import TeamInfo
from sparring.errors import SparringError
from sparring.saving.checkpoint import Checkpoint, MLAgentsCheckpoint
from sparring.saving.mlagents.weights import convert_weights
from sparring.saving.restore import misfits, parts
from sparring.settings.behavior import BehaviorSettings, SACSettings
from sparring.settings.structure import to_plain
from sparring.state import Weights
from sparring.stats.tensorboard import read_curves
from sparring.training.trainer import Trainer

logger = logging.getLogger(__name__)


def keep_image_order(
    settings: BehaviorSettings, team: TeamInfo, start: Checkpoint | MLAgentsCheckpoint
) -> BehaviorSettings:
    """Weights that were trained on scrambled images must go on seeing them so."""
    sensors = team.misdeclared
    if isinstance(start, Checkpoint):
        sensors = tuple(start.settings["network_settings"]["scrambled_images"])
    elif sensors:
        logger.warning(
            "Behavior %r was trained on scrambled images: package %s sends uncompressed sensors %s in another order "
            "than it declares, and ML-Agents did not correct that. The policy keeps seeing them so, in its exported "
            "model too. A new run sees true images, and will probably learn better.",
            *(team.behavior, team.package_version, list(sensors)),
        )
    if not sensors:
        return settings
    signals = {
        name: attrs.evolve(each, network_settings=attrs.evolve(each.network_settings, scrambled_images=sensors))
        for name, each in settings.reward_signals.items()
    }
    network = attrs.evolve(settings.network_settings, scrambled_images=sensors)
    return attrs.evolve(settings, network_settings=network, reward_signals=signals)


def convert(source: MLAgentsCheckpoint, behavior: Trainer, resuming: bool) -> Checkpoint:
    """What ML-Agents never saved is taken from `behavior`, which is fresh."""
    current, numbers = behavior.learner.learned.state_dict(), behavior.settings.hyperparameters
    try:
        learned = convert_weights(source.modules, current)
    except (KeyError, TypeError, AttributeError, ValueError, RuntimeError) as error:
        raise SparringError(f"{source.path} is not laid out as ML-Agents 1.x writes it. Use another one.") from error
    if "log_alpha.0" in current:
        learned |= _temperatures(source, behavior)
    never_saved = {key: each for key, each in current.items() if key not in learned and _is_optional(key)}
    _require_fit(source, behavior, learned | never_saved, current, resuming)
    progress: dict[str, Any] = behavior.state_dict() | {"step": source.step, "checkpoint_rewards": {}}
    if isinstance(numbers, SACSettings):
        # So that it refills its replay, and does not warm up again.
        progress["learner"]["algorithm"] |= {"steps_seen": source.step, "rows_held": source.step}
    if behavior.may_learn:
        fresh = [part.replace("log_alpha", "SAC's temperature") for part in parts(never_saved)]
        fresh += ["the replay" if isinstance(numbers, SACSettings) else "the buffer"] * resuming
        fresh += ["the opponents' snapshots"] * (resuming and behavior.settings.self_play is not None)
        note = f" These start fresh, as its checkpoints lack them: {', '.join(fresh)}." if fresh else ""
        logger.info("Behavior %r is imported from ML-Agents.%s", behavior.name, note)
    settings = to_plain(behavior.settings)
    settings["network_settings"]["activation"] = "swish"
    return Checkpoint(
        behavior=behavior.name,
        spec=behavior.spec,
        settings=settings,
        package_version=behavior.package_version,
        step=source.step,
        learned=learned | never_saved,
        progress=progress,
        shared={},
    )


def _is_optional(key: str) -> bool:
    return key.partition(".")[0].endswith(("optimizer", "log_alpha"))


def _temperatures(source: MLAgentsCheckpoint, behavior: Trainer) -> Weights:
    """ML-Agents does not save them, and a policy would suffer from `init_entcoef` again. Its curves have them."""
    curves, (size, branches) = read_curves(source.path.parent), behavior.spec.action_spec
    values = []
    for kind in ["Continuous"] * bool(size) + ["Discrete"] * len(branches):
        curve = curves.get(f"Policy/{kind} Entropy Coeff", {})
        values.append(curve[max(steps)] if (steps := [step for step in curve if step <= source.step]) else math.nan)
    return {"log_alpha.0": torch.tensor(values).log()} if all(0 < each < math.inf for each in values) else {}


def _require_fit(source: MLAgentsCheckpoint, behavior: Trainer, saved: Weights, current: Weights, whole: bool) -> None:
    if keys := sorted(key for key in misfits(saved, current) if whole or key.startswith("actor.")):
        was, now = (tuple(each[keys[0]].shape) if keys[0] in each else "absent" for each in (saved, current))
        raise SparringError(
            f"The ML-Agents checkpoint {source.path} does not fit the {', '.join(parts(keys))} of behavior "
            f"{behavior.name!r}: {keys[0]} was {was}, and is now {now}. Use the game that it was trained on, and the "
            f"settings in {source.path.parent.with_name('configuration.yaml')}."
        )
