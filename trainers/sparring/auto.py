"""`trainer_type: auto`: chooses a behavior's trainer and settings from what the game shows, and from the machine.

It never looks at a name. What the user wrote is laid over the choice.
"""

from collections.abc import Mapping
from typing import Any, NamedTuple

from sparring.algorithms.replay import row_bytes, rows_that_fit
from sparring.errors import SparringError
from sparring.settings.behavior import AutoSettings, BehaviorSettings, DACSettings, GAILSettings
from sparring.settings.block import Diagnostics, as_blocks
from sparring.settings.structure import Structurer
from sparring_envs import BehaviorSpec

MAX_STEPS = 50_000_000
PATIENCE = {"dac": 200_000, "ppo": 2_000_000, "poca": 2_000_000}
"""The steps without a new best model after which a run stops by itself."""
_SEQUENCE_LENGTH = 16
_SMALLEST_CAMERA = 32
"""Pixels a side. A smaller image is taken for a grid sensor or a board, in which each cell matters."""
_LARGEST_SAVED_REPLAY = 2**30
_FITS_THE_WEIGHTS = ("trainer_type", "hyperparameters", "network_settings", "time_horizon", "threaded")


class Choice(NamedTuple):
    """Holds a behavior's settings, and why its trainer was chosen."""

    settings: BehaviorSettings
    reason: str


def choose(
    auto: AutoSettings,
    spec: BehaviorSpec,
    grouped: bool,
    has_lessons: bool = False,
    start: Mapping[str, Any] | None = None,
) -> Choice:
    """Chooses the settings for agents that have `spec`. `start` has those of the weights that the run starts from."""
    sides = [min(each.shape[1:]) for each in spec.observation_specs if len(each.shape) == 3]
    camera = bool(sides) and min(sides) >= _SMALLEST_CAMERA
    trainer, reason = choose_trainer(grouped, bool(auto.self_play))
    block = _off_policy(auto, spec, camera) if trainer == "dac" else _on_policy(trainer, spec)
    network: dict[str, Any] = {"normalize": True, "normalize_all": True, "layer_norm": True}
    network["hidden_units"] = 256 if is_large(spec) else 128
    if sides:
        network["vis_encode_type"] = "simple" if camera else "fully_connected"
    if memory := auto.network_settings.memory:
        given = "sequence_length" in auto.written["network_settings"]["memory"]
        length = memory.sequence_length if given else _SEQUENCE_LENGTH
        network["memory"] = {"sequence_length": length}
        block["time_horizon"] = 2 * length
        block["hyperparameters"]["batch_size"] = max(block["hyperparameters"]["batch_size"], 4 * length)
    block |= {"network_settings": network, "summary_freq": 5000}
    # Lessons may go by the share of max_steps, and patience could end the run in the first of them.
    if not auto.written.keys() & {"max_steps", "stop"} and not has_lessons:
        block["stop"] = {"patience": PATIENCE[trainer]}
    if not has_lessons:
        block["max_steps"] = MAX_STEPS
    if start:
        block, reason = block | {key: start[key] for key in _FITS_THE_WEIGHTS}, "its first weights were trained so"
    return _with_written(block, auto, reason)


def choose_trainer(grouped: bool, self_play: bool) -> tuple[str, str]:
    """Returns the `trainer_type` for a behavior, and the reason."""
    if grouped:
        return "poca", "the agents are in groups"
    return ("ppo", "the opponents of self-play keep changing") if self_play else ("dac", "it needs the fewest steps")


def chosen_before(auto: AutoSettings, saved: Mapping[str, Any]) -> Choice:
    """Returns the settings of the checkpoint that a run resumes, so that no later release chooses anew."""
    return _with_written(saved, auto, "the run began with it")


def is_large(spec: BehaviorSpec) -> bool:
    """Returns whether a behavior has as many actions or vector observations as a walking robot."""
    values = sum(each.shape[0] for each in spec.observation_specs if len(each.shape) == 1)
    return spec.action_spec.continuous_size > 4 or values > 128


def _off_policy(auto: AutoSettings, spec: BehaviorSpec, camera: bool) -> dict[str, Any]:
    memory_size = memory.memory_size if (memory := auto.network_settings.memory) else 0
    # Convolutions and attention cost so much for each row that a smaller minibatch learns sooner.
    costly = camera or any(len(each.shape) == 2 for each in spec.observation_specs)
    batch_size = 64 if costly else DACSettings().batch_size
    rows = max(min(DACSettings().buffer_size, rows_that_fit(spec, memory_size)), 4 * batch_size)
    numbers: dict[str, Any] = {"batch_size": batch_size, "buffer_size": rows}
    numbers["save_replay_buffer"] = rows * row_bytes(spec, memory_size) < _LARGEST_SAVED_REPLAY
    if isinstance(imitation := auto.reward_signals.get("gail"), GAILSettings):
        numbers["demo_path"] = imitation.demo_path
    elif auto.behavioral_cloning:
        numbers["demo_path"] = auto.behavioral_cloning.demo_path
    return {"trainer_type": "dac", "hyperparameters": numbers}


def _on_policy(trainer: str, spec: BehaviorSpec) -> dict[str, Any]:
    batch_size = 512 if is_large(spec) else 128
    numbers = {"batch_size": batch_size, "buffer_size": 8 * batch_size, "lambd": 0.8}
    numbers |= {"learning_rate": 1e-3, "target_kl": 0.01}
    scale_free = {"normalize_rewards": True, "learning_rate_schedule": "constant"}
    return {"trainer_type": trainer, "hyperparameters": numbers | scale_free, "time_horizon": 32}


def _with_written(chosen: Mapping[str, Any], auto: AutoSettings, reason: str) -> Choice:
    """Lays the user's keys over the chosen ones, and refuses any that the chosen trainer does not have."""
    written = auto.written
    block = written.without("trainer_type").laid_over(as_blocks(chosen, written.location))
    diagnostics = Diagnostics()
    settings = Structurer(diagnostics).structure(block, BehaviorSettings, written.location)
    diagnostics.warnings.clear()  # They were shown when the file was read.
    try:
        diagnostics.report()
    except SparringError as error:
        why = f"trainer_type: auto chose {chosen['trainer_type']}, because {reason}."
        raise SparringError(f"{error}\n{why} Remove what does not suit it, or name another trainer_type.") from None
    return Choice(settings, reason)
