"""`trainer_type: auto`: chooses a behavior's trainer and settings from what the game shows, and from the machine.

It never looks at a name. What the user wrote is laid over the choice.
"""

import copy
import logging
from collections.abc import Mapping
from typing import Any, NamedTuple

import attrs

from sparring.base.errors import SparringError
from sparring.networks.images import SMALLEST_SIDE
from sparring.networks.traces import Traces
from sparring.onnx.unity.engines import ENGINE_NAMES
from sparring.settings.algorithms import DACSettings, Hyperparameters, hyperparameters_of
from sparring.settings.auto_block import LEAGUE_KEYS, as_chosen, inner
from sparring.settings.behavior import AUTO, AutoSettings, BehaviorSettings
from sparring.settings.block import Diagnostics, as_blocks
from sparring.settings.run import Engine
from sparring.settings.structure import Structurer
from sparring_envs import BehaviorSpec

logger = logging.getLogger(__name__)

MAX_STEPS = 50_000_000
_SEQUENCE_LENGTH = 16
_SMALLEST_CAMERA = 32
"""Pixels a side. A smaller image is taken for a small grid or a board, in which each cell matters."""
_MOST_TRACED = 1024
"""The most values that the traces may add to the observations."""
_ENCODERS = {2: "entity_encode_type", 3: "vis_encode_type"}
"""By the axes of the sensors that each is for."""
_CHOSEN = ("trainer_type", "hyperparameters", "network_settings", "time_horizon", "threaded")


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
    has_only_grids: bool = False,
) -> Choice:
    """Chooses the settings for agents that have `spec`. `start` has those of the weights that the run starts from."""
    has_lstm = _needs_lstm(auto, spec)
    trainer, reason = choose_trainer(grouped and has_lstm)
    auto = _fitted_to(auto, start["trainer_type"] if start else trainer, has_lstm and not start)
    network = _network(trainer, spec, has_only_grids)
    block = _off_policy(auto, spec, network) if trainer == "dac" else _on_policy(auto, trainer, spec)
    if memory := auto.network_settings.memory:
        numbers = block["hyperparameters"]
        given = "sequence_length" in auto.written["network_settings"]["memory"]
        length = memory.sequence_length if given else min(_SEQUENCE_LENGTH, numbers["batch_size"])
        network["memory"] = {"sequence_length": length}
        block["time_horizon"] = 2 * length
        numbers["batch_size"] = max(numbers["batch_size"], 4 * length)
        numbers["buffer_size"] = max(numbers["buffer_size"], 4 * numbers["batch_size"])
    block["network_settings"] = network
    if start:
        block = _inherited(auto, start)
        encoders = {key: network[key] for key in _ENCODERS.values() if key in network}
        block["network_settings"] = encoders | block["network_settings"]
        differs = f", although it would choose {trainer} since {reason}" if trainer != start["trainer_type"] else ""
        reason = f"its first weights were trained so{differs}"
    if _asks_for_all_seats(auto, block):
        block["self_play"] = {"all_seats": True}
    return _with_written(block | _run_length(auto, block["trainer_type"], has_lessons), auto, reason)


def without_idle_encoders(settings: Mapping[str, Any], spec: BehaviorSpec) -> dict[str, Any]:
    """Returns a run's settings without the encoders of sensors that it lacked, so that those can be chosen anew."""
    idle = {key for axes, key in _ENCODERS.items() if all(len(each.shape) != axes for each in spec.observation_specs)}
    network = {key: each for key, each in settings["network_settings"].items() if key not in idle}
    return {**settings, "network_settings": network}


def choose_trainer(groups_need_lstm: bool) -> tuple[str, str]:
    """Returns the `trainer_type` for a behavior, and the reason."""
    if groups_need_lstm:
        return "poca", "the agents are in groups and have an LSTM, which DAC's group critic cannot"
    return "dac", "it needs the fewest steps"


def chosen_before(auto: AutoSettings, spec: BehaviorSpec, saved: Mapping[str, Any], has_lessons: bool) -> Choice:
    """Returns the choice in the checkpoint that a run resumes, so that no later release chooses anew."""
    auto = _fitted_to(auto, saved["trainer_type"], adds_lstm=False)
    length = _run_length(auto, saved["trainer_type"], has_lessons)
    block = _choice_in(saved) | length
    if saved["self_play"] or _asks_for_all_seats(auto, block):
        block["self_play"] = {"all_seats": bool(saved["self_play"].get("all_seats")) if saved["self_play"] else True}
    return _with_written(block, auto, "the run began with it")


def _fitted_to(auto: AutoSettings, trainer: str, adds_lstm: bool) -> AutoSettings:
    """Puts the user's keys in the words of the chosen trainer. `adds_lstm` settles `memory: auto`."""
    written = as_chosen(auto.written, (hyperparameters_of(trainer) or Hyperparameters).off_policy, adds_lstm)
    memory = auto.network_settings.memory if "memory" in inner(written, "network_settings") else None
    return attrs.evolve(auto, written=written, network_settings=attrs.evolve(auto.network_settings, memory=memory))


def _needs_lstm(auto: AutoSettings, spec: BehaviorSpec) -> bool:
    """Returns whether the network is to have an LSTM. Under `memory: auto` it gives way to traces, if those serve."""
    network = inner(auto.written, "network_settings")
    if network.get("memory") != AUTO:
        return bool(auto.network_settings.memory)
    if "traces" in network:
        return not auto.network_settings.traces
    if all(len(each.shape) == 1 for each in spec.observation_specs) and _has_use_for_traces(spec):
        logger.info("auto leaves out network_settings.memory, since its own memory learns much sooner.")
        return False
    return True


def _asks_for_all_seats(auto: AutoSettings, block: Mapping[str, Any]) -> bool:
    """Returns whether the user's `self_play` is to be on all seats, for which only DAC is regularised."""
    return bool(auto.self_play) and block["trainer_type"] == "dac"


def _choice_in(settings: Mapping[str, Any]) -> dict[str, Any]:
    """Returns the part of a checkpoint's settings that `auto` chooses. The rest is the user's to give each time."""
    block = {key: copy.deepcopy(settings[key]) for key in _CHOSEN}
    del block["network_settings"]["deterministic"]
    return block


def _inherited(auto: AutoSettings, start: Mapping[str, Any]) -> dict[str, Any]:
    """Returns another run's choice, without what belongs to that run's length and files."""
    block = _choice_in(start)
    numbers = block["hyperparameters"]
    numbers |= {key: "constant" for key in numbers if key.endswith("_schedule")}
    if numbers.get("demo_path"):  # Those demonstrations had taken its place.
        numbers["exploration"] = DACSettings().exploration
    if "demo_path" in numbers:
        numbers |= _demonstrations(auto)
    return block


def is_large(spec: BehaviorSpec) -> bool:
    """Returns whether a behavior has as many actions or vector observations as a walking robot."""
    values = sum(each.shape[0] for each in spec.observation_specs if len(each.shape) == 1)
    return _is_robot(spec) or values > 128


def _has_only_choices(spec: BehaviorSpec) -> bool:
    """Returns whether a behavior has only discrete actions, which small networks learn as well."""
    return not spec.action_spec.continuous_size


def _is_robot(spec: BehaviorSpec) -> bool:
    return spec.action_spec.continuous_size > 4


def _has_use_for_traces(spec: BehaviorSpec) -> bool:
    """Returns whether traces would help. A robot is told its own speeds, and would only overfit to them."""
    return not _is_robot(spec) and 0 < Traces(spec, True).size <= _MOST_TRACED


def with_network_settled(
    settings: BehaviorSettings, spec: BehaviorSpec, start: Mapping[str, Any] | None, engine: Engine
) -> BehaviorSettings:
    """Fills in the keys of any trainer's network that were left open: from the weights of `start`, or else the spec."""
    network = settings.network_settings
    if start:
        keys = {key: bool(start["network_settings"][key]) for key in ("traces", "normalize_sparse", "rising_traces")}
        keys["traces"] &= settings.hyperparameters.takes_traces and not network.memory
    else:
        network = attrs.evolve(network, rising_traces=False)
        is_dac = settings.trainer_type == "dac"
        keys = {"normalize_sparse": is_dac, "traces": is_dac and not network.memory and _wants_traces(spec, engine)}
    settled: dict[str, Any] = {key: keys[key] for key in keys if getattr(network, key) is None}
    return attrs.evolve(settings, network_settings=attrs.evolve(network, **settled))


def _wants_traces(spec: BehaviorSpec, engine: Engine) -> bool:
    if not _has_use_for_traces(spec):
        return False
    if engine == "barracuda1":
        logger.info("%s cannot run a model with memory, so this one has none.", ENGINE_NAMES[engine])
    return engine != "barracuda1"


def _sides(spec: BehaviorSpec) -> list[int]:
    return [min(each.shape[1:]) for each in spec.observation_specs if len(each.shape) == 3]


def _has_only_cameras(spec: BehaviorSpec) -> bool:
    """Returns whether a behavior has images, and all are large and gray or coloured, as a grid sensor's seldom are."""
    images = [each.shape for each in spec.observation_specs if len(each.shape) == 3]
    return bool(images) and all(shape[0] in (1, 3) and min(shape[1:]) >= _SMALLEST_CAMERA for shape in images)


def _written_or(auto: AutoSettings, key: str, choice: int) -> int:
    """Returns the user's hyperparameter if there is one, so that the choices which depend on it suit it."""
    return getattr(auto.hyperparameters, key) if key in (auto.written.get("hyperparameters") or ()) else choice


def _demonstrations(auto: AutoSettings) -> dict[str, Any]:
    """Returns DAC's keys for the demonstrations of GAIL or cloning, which start its replay in place of exploration."""
    imitation = auto.reward_signals.get("gail") or auto.behavioral_cloning
    path = getattr(imitation, "demo_path", None)
    return {"demo_path": path, "exploration": 0} if path else {"demo_path": path}


def _off_policy(auto: AutoSettings, spec: BehaviorSpec, network: Mapping[str, Any]) -> dict[str, Any]:
    written = inner(auto.written, "network_settings")
    encoder = written.get("vis_encode_type", network["vis_encode_type"]) if _sides(spec) else None
    is_small = _has_only_choices(spec) or encoder == "polar" or "entity_encode_type" in network
    has_few_features = encoder in (None, "keypoints", "polar")
    batch_size = 128 if is_small else 256
    if encoder != "polar" and max(_sides(spec), default=0) >= _SMALLEST_CAMERA:
        batch_size = 64  # Pixels cost so much for each row that a smaller minibatch learns sooner.
    numbers = {"batch_size": _written_or(auto, "batch_size", batch_size), "buffer_size": DACSettings().buffer_size}
    numbers |= _demonstrations(auto)
    if is_small and has_few_features:
        numbers["critic_units"] = 128
    if not _has_only_choices(spec):
        return {"trainer_type": "dac", "hyperparameters": numbers}
    if has_few_features:
        numbers["n_step"] = 3 if encoder == "keypoints" else 10
    return {"trainer_type": "dac", "hyperparameters": numbers, "time_horizon": 32}


def _network(trainer: str, spec: BehaviorSpec, has_only_grids: bool) -> dict[str, Any]:
    """Returns the chosen `network_settings`, but for an LSTM's."""
    network: dict[str, Any] = {"normalize": True, "normalize_all": True, "layer_norm": True}
    is_dac, sides = trainer == "dac", _sides(spec)
    network["hidden_units"] = 256 if is_large(spec) and not (is_dac and _has_only_choices(spec)) else 128
    if is_dac and any(len(each.shape) == 2 for each in spec.observation_specs):
        network["entity_encode_type"] = "pooling"
    if is_dac and has_only_grids and min(sides, default=0) >= _SMALLEST_CAMERA:
        network["vis_encode_type"] = "polar"
    elif is_dac and _has_only_cameras(spec):
        network["vis_encode_type"] = "keypoints"
    elif sides:
        convolves = max(sides) >= _SMALLEST_CAMERA and min(sides) >= SMALLEST_SIDE["simple"]
        network["vis_encode_type"] = "simple" if convolves else "fully_connected"
    if "entity_encode_type" in network or network.get("vis_encode_type") in ("polar", "keypoints"):
        network["goal_conditioning_type"] = "scale"
    return network


def _on_policy(auto: AutoSettings, trainer: str, spec: BehaviorSpec) -> dict[str, Any]:
    batch_size = _written_or(auto, "batch_size", 512 if is_large(spec) else 128)
    numbers = {"batch_size": batch_size, "buffer_size": 8 * batch_size, "lambd": 0.8}
    numbers |= {"learning_rate": 1e-3, "target_kl": 0.01}
    scale_free = {"normalize_rewards": True, "learning_rate_schedule": "constant"}
    return {"trainer_type": trainer, "hyperparameters": numbers | scale_free, "time_horizon": 32}


def _run_length(auto: AutoSettings, trainer: str, has_lessons: bool) -> dict[str, Any]:
    patience = (hyperparameters_of(trainer) or Hyperparameters).patience
    if has_lessons:  # They may go by the share of max_steps, and patience could end the run in the first of them.
        return {"max_steps": 10 * patience}
    return {} if "max_steps" in auto.written else {"max_steps": MAX_STEPS, "stop": {"patience": AUTO}}


def _with_written(chosen: dict[str, Any], auto: AutoSettings, reason: str) -> Choice:
    """Lays the user's keys over the chosen ones, and refuses any that contradict those."""
    written = auto.written
    chosen = chosen | {"summary_freq": 5000}
    # A block whose lines are all commented out is null, which would replace the choice.
    empty = [key for key in ("hyperparameters", "network_settings") if written.get(key) is None]
    block = written.without("trainer_type", *empty).laid_over(as_blocks(chosen, written.location))
    diagnostics = Diagnostics()
    settings = Structurer(diagnostics).structure(block, BehaviorSettings, written.location)
    diagnostics.warnings.clear()  # They were shown when the file was read.
    try:
        diagnostics.report()
    except SparringError as error:
        why = f"trainer_type: auto chose {chosen['trainer_type']}, because {reason}."
        raise SparringError(f"{error}\n{why} Remove what does not suit it, or name another trainer_type.") from None
    if settings.plays_all_seats and (idle := [key for key in written.get("self_play") or () if key in LEAGUE_KEYS]):
        logger.warning(
            "auto plays all seats, so self_play's %s do nothing. `all_seats: false` keeps them.", ", ".join(idle)
        )
    return Choice(settings, reason)
