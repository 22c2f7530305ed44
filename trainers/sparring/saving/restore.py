"""Puts a checkpoint's networks into a learner, or says what does not fit."""

from collections.abc import Iterable, Mapping
from functools import partial
from typing import Any

import attrs
import torch
from torch import nn

from sparring.base.errors import SparringError
from sparring.base.reward_sensors import reward_sensors
from sparring.base.state import Weights, weights_under
from sparring.networks.actor import Actor
from sparring.networks.model_dials import model_dials
from sparring.onnx.unity.model import NO_EXTRAS, Extras, export_model
from sparring.saving.checkpoint import Checkpoint
from sparring.settings.algorithms import Hyperparameters, hyperparameters_of
from sparring.settings.behavior import REWARD_SIGNALS, BehaviorSettings
from sparring.settings.load import load_network_settings
from sparring.settings.run import Engine
from sparring.settings.structure import to_plain
from sparring.settings.trust import refuse_foreign
from sparring_envs import BehaviorSpec
from sparring_envs.specs import describe_spec, same_shapes

_UNSEEN_IN_SHAPES = ("activation", "layer_norm", "traces", "rising_traces", "normalize_sparse")
"""The network's settings that change what weights mean, although the weights' shapes may not show it."""


def load_actor(checkpoint: Checkpoint) -> Actor:
    """Builds a checkpoint's actor with no game at hand. A plug-in's trainer need not be installed."""
    refuse_foreign(checkpoint.settings["network_settings"])
    network = load_network_settings(checkpoint.settings["network_settings"])
    with torch.random.fork_rng(devices=[]):
        actor = Actor(checkpoint.spec, network, _is_squashed(checkpoint.learned))
    weights = weights_under(checkpoint.learned, "actor")
    if misfits(weights, actor.state_dict()):
        raise SparringError(
            f"The checkpoint of behavior {checkpoint.behavior!r} does not fit its own settings. If it has an encoder "
            "of yours, put that back as it was."
        )
    actor.load_state_dict(weights)
    return actor


def export_checkpoint(
    checkpoint: Checkpoint, actor: Actor, engine: Engine, metadata: Mapping[str, str], extras: Extras = NO_EXTRAS
) -> bytes:
    """Exports a checkpoint's `actor`, in the checkpoint's manner and with its dials."""
    weighing = checkpoint.weighing
    dials = partial(model_dials, weighing, checkpoint.dials) if weighing and weighing.has_dials else None
    return export_model(actor, engine, metadata, extras, checkpoint.manner, dials)


def _is_squashed(learned: Weights) -> bool:
    """Returns whether an actor's weights are those of a tanh head, which alone has a layer for its deviation."""
    return "actor.head.log_std_layer.weight" in learned


def restore_everything(
    checkpoint: Checkpoint, learned: nn.Module, spec: BehaviorSpec, settings: BehaviorSettings
) -> None:
    """Loads all of a checkpoint's networks and optimizers, for a resume.

    A part that the settings have gained or lost is a misfit too.
    """
    _require_same_game(checkpoint, spec)
    _require_actor_fits(checkpoint, learned, settings)
    if wrong := misfits(checkpoint.learned, learned.state_dict()):
        raise SparringError(
            f"Behavior {checkpoint.behavior!r} cannot resume, because its {', '.join(parts(wrong))} would not fit"
            f"{_changes(checkpoint, to_plain(settings))}. Put the settings back, or keep what fits in a new run: "
            "give another --run-id, and this run's as --initialize-from."
        )
    learned.load_state_dict(checkpoint.learned)


def restore_what_fits(checkpoint: Checkpoint, learned: nn.ModuleDict, settings: BehaviorSettings) -> list[str]:
    """Loads those of a checkpoint's weights that fit.

    The actor must fit. Returns the parts that start fresh, wholly or in part.
    """
    _require_actor_fits(checkpoint, learned, settings)
    current = learned.state_dict()
    wrong = misfits(checkpoint.learned, current) & set(current)
    # An optimizer's moments are right only together with its step count.
    stale = tuple(part for part in parts(wrong) if part.endswith("optimizer"))
    wrong |= {key for key in current if key.partition(".")[0] in stale}
    # The actor goes last, since a shared critic's weights are the actor's too.
    for key in sorted(set(current) - wrong, key=lambda key: key.startswith("actor.")):
        current[key].copy_(checkpoint.learned[key])
    return parts(wrong)


def require_same_network(old: Checkpoint, fresh: Checkpoint) -> None:
    """Refuses settings that give the actor other layers, whatever the game's shapes."""

    def layers(checkpoint: Checkpoint) -> tuple[object, ...]:
        network = load_network_settings(checkpoint.settings["network_settings"])
        unseen = (getattr(network, key) or False for key in _UNSEEN_IN_SHAPES)
        return network.widths, network.memory and network.memory.memory_size, *unseen

    continuous = old.spec.action_spec.continuous_size and fresh.spec.action_spec.continuous_size
    if layers(old) != layers(fresh) or (continuous and _is_squashed(old.learned) != _is_squashed(fresh.learned)):
        raise _another_network(old, fresh.settings)


def _require_same_game(checkpoint: Checkpoint, spec: BehaviorSpec) -> None:
    before, now = ([sensor.name for sensor in each.observation_specs] for each in (checkpoint.spec, spec))
    if not same_shapes(checkpoint.spec, spec):
        problem = f"has {describe_spec(checkpoint.spec)}, but the game has {describe_spec(spec)}"
    elif before != now and sorted(before) == sorted(now):
        problem = f"has the sensors {before}, but the game has them in the order {now}"
    elif (old := reward_sensors(checkpoint.spec)) != (new := reward_sensors(spec)):
        had, has = ([list(each.names) for each in sensors or () if each] for sensors in (old, new))
        problem = f"has the named rewards and dials {had}, but the game has {has}"
    else:
        return
    raise SparringError(
        f"The checkpoint of behavior {checkpoint.behavior!r} {problem}. To keep what the agent has learned, start a "
        "new run: give another --run-id, and this run's as --initialize-from."
    )


def _require_actor_fits(checkpoint: Checkpoint, learned: nn.Module, settings: BehaviorSettings) -> None:
    network = settings.network_settings
    saved = checkpoint.settings["network_settings"]
    same = all((saved[key] or False) == (getattr(network, key) or False) for key in _UNSEEN_IN_SHAPES)
    if not same or "actor" in parts(misfits(checkpoint.learned, learned.state_dict())):
        raise _another_network(checkpoint, to_plain(settings))


def _another_network(checkpoint: Checkpoint, settings: dict[str, Any]) -> SparringError:
    return SparringError(
        f"The checkpoint of behavior {checkpoint.behavior!r} has another network{_changes(checkpoint, settings)}. Put "
        "the settings back, in the YAML or with --set. To change the network, teach it with `sparring distill`."
    )


def misfits(saved: Weights, current: Weights) -> set[str]:
    """Returns the keys that only one side has, or whose shapes differ."""
    reshaped = {key for key in saved.keys() & current.keys() if saved[key].shape != current[key].shape}
    return (saved.keys() ^ current.keys()) | reshaped


def parts(keys: Iterable[str]) -> list[str]:
    """Returns the parts that these keys belong to, such as `actor`."""
    return sorted({key.partition(".")[0] for key in keys})


def _changes(checkpoint: Checkpoint, settings: dict[str, Any]) -> str:
    """Describes the settings that shape networks and have changed, for a message."""
    before, after = _shaping(checkpoint.settings), _shaping(settings)
    changed = [key for key in before if key in after and after[key] != before[key]]
    changes = [f"{key} was {before[key]} and is now {after[key]}" for key in changed]
    return f": {'; '.join(changes)}" if changes else ""


def _shaping(block: dict[str, Any]) -> dict[str, Any]:
    settings = {"trainer_type": block["trainer_type"], "reward_signals": sorted(block["reward_signals"])}
    settings |= _marked(block["hyperparameters"], hyperparameters_of(block["trainer_type"]) or Hyperparameters)
    settings["behavioral_cloning"] = "on" if block["behavioral_cloning"] else "off"
    settings |= {key: value for key, value in block["network_settings"].items() if key != "deterministic"}
    for name, signal in block["reward_signals"].items():
        shaping = signal["network_settings"] | _marked(signal, REWARD_SIGNALS[name])
        settings |= {f"{name}'s {key}": value for key, value in shaping.items()}
    return settings


def _marked(block: dict[str, Any], kind: Any) -> dict[str, Any]:
    """Returns a block's settings that are declared with `shapes`. An older checkpoint may lack some."""
    return {each.name: block.get(each.name, each.default) for each in attrs.fields(kind) if each.metadata.get("shapes")}
