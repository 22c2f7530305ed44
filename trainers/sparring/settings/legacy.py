"""Converts the formats of ML-Agents before 0.19 to today's, keeping each key's location in the file."""

import logging
from collections.abc import Iterator
from typing import Any

import attrs

from sparring.base.errors import listed
from sparring.settings import values
from sparring.settings.algorithms import HYPERPARAMETERS
from sparring.settings.behavior import BehaviorSettings
from sparring.settings.block import Block, Diagnostics, Location, as_blocks
from sparring.settings.run import RunSettings
from sparring.settings.values import BadValue

logger = logging.getLogger(__name__)

_NETWORK = ("normalize", "hidden_units", "num_layers", "vis_encode_type")
_MEMORY = ("sequence_length", "memory_size")
_CURIOSITY = {"curiosity_strength": "strength", "curiosity_enc_size": "encoding_size"}
_CONSUMED = ("trainer", "use_recurrent", "gamma", "use_curiosity", "train_interval", "num_update", *_CURIOSITY)
_SWITCHES = ("use_recurrent", "use_curiosity")
_TO_SEE = "`sparring check --yaml` prints it in today's form."


def convert_legacy(written: Block, diagnostics: Diagnostics) -> Block:
    """Converts a configuration of an old format. One of today's format is returned as it is."""
    blocks = written.without("curriculum", "parameter_randomization", *attrs.fields_dict(RunSettings))
    file = written.location
    behaviors = written.get("behaviors")
    converted = written.without()
    if "behaviors" not in written:
        _refuse_companion_file(blocks, diagnostics)
    if "behaviors" not in written and any(map(_is_flat, blocks.values())):
        note = "Up to 0.13, max_steps and summary_freq counted scene steps: multiply those by the number of agents."
        logger.info("%s: it has the format of ML-Agents 0.16 or older, and is converted. %s %s", file, _TO_SEE, note)
        converted = _flat_file(blocks, diagnostics).laid_over(written.without(*blocks))
    elif isinstance(behaviors, Block) and any(map(_is_flat, behaviors.values())):
        logger.info("%s: its behaviors have the keys of ML-Agents 0.16, and are converted. %s", file, _TO_SEE)
        converted["behaviors"] = behaviors.without()
        for name, block in behaviors.items():
            converted["behaviors"][name] = _flat_behavior(block, diagnostics) if _is_flat(block) else block
    converted = _old_parameters(converted, diagnostics)
    _report_unused(written, converted, diagnostics)
    return converted


def _refuse_companion_file(blocks: Block, diagnostics: Diagnostics) -> None:
    """Recognises the files that were once given as --curriculum and --sampler."""
    keys = {key for block in (blocks, *blocks.values()) if isinstance(block, Block) for key in block}
    if keys >= {"thresholds", "parameters"}:
        where = "`curriculum:` and the Behavior Name" if "thresholds" in blocks else "`curriculum:`"
        kind = f"curriculum file. Paste its content into the trainer's YAML, indented under {where}"
    elif keys & {"sampler-type", "resampling-interval"}:
        kind = "sampler file. Paste its content into the trainer's YAML, indented under `parameter_randomization:`"
    else:
        return
    diagnostics.error(blocks.location, f"it is not a trainer's configuration, but an old {kind}.")
    diagnostics.report()


def _report_unused(written: Block, converted: Block, diagnostics: Diagnostics) -> None:
    """Names each written value that the conversion left out, unless something has been said of it already."""
    known = {location for location, _ in (*diagnostics.errors, *diagnostics.warnings, *_entries_below(converted))}
    unused = [
        location.key
        for location, value in _entries_below(written)
        if location not in known
        if value is not None and not isinstance(value, Block) and not location.key.endswith(_SWITCHES)
    ]
    if unused:
        problem = "as in ML-Agents, these have no effect with their trainer and the keys beside them"
        diagnostics.warn(written.location, f"{problem}: {listed(set(unused), 12)}.")


def _entries_below(value: Any) -> Iterator[tuple[Location, Any]]:
    """Yields the location and the value of every key, at any depth."""
    if isinstance(value, list):
        for item in value:
            yield from _entries_below(item)
    elif isinstance(value, Block):
        for key, item in value.items():
            yield value.location_of(key), item
            yield from _entries_below(item)


def _is_flat(block: Any) -> bool:
    return isinstance(block, Block) and "trainer" in block and not {"hyperparameters", "network_settings"} & set(block)


def _flat_file(blocks: Block, diagnostics: Diagnostics) -> Block:
    converted = Block(blocks.location)
    behaviors = Block(blocks.location)
    default = blocks.get("default") if isinstance(blocks.get("default"), Block) else None
    for name, own in blocks.items():
        if own is not None and not isinstance(own, Block):
            diagnostics.error(blocks.location_of(name), "expected a behavior's block here. Indent this key under one.")
            continue
        # Unlike today's defaults, the old ones were laid under a behavior one level deep.
        merged = Block(blocks.location_of(name))
        for layer in filter(None, (default, own)):
            for key, value in layer.items():
                merged.put(key, value, layer.location_of(key))
        behavior = _flat_behavior(merged, diagnostics)
        if name == "default":
            converted.put("default_settings", behavior, merged.location)
        else:
            behaviors.put(name, behavior, merged.location)
    behaviors.complete = True
    converted.put("behaviors", behaviors)
    return converted


def _flat_behavior(old: Block, diagnostics: Diagnostics) -> Block:
    trainer_key = "trainer_type" if "trainer_type" in old else "trainer"
    trainer = str(old.get(trainer_key, "ppo")).lower().strip()
    hyperparameters = attrs.fields_dict(HYPERPARAMETERS.get(trainer, HYPERPARAMETERS["ppo"]))
    hyperparameter_keys = {key for kind in HYPERPARAMETERS.values() for key in attrs.fields_dict(kind)}
    new = old.only(*attrs.fields_dict(BehaviorSettings))
    for key in old.without(*new, *hyperparameter_keys, *_NETWORK, *_MEMORY, *_CONSUMED):
        diagnostics.warn(old.location_of(key), "unknown key, which is ignored, as it was by ML-Agents.")
    new.put("trainer_type", trainer, old.location_of(trainer_key))
    new.put("hyperparameters", old.only(*hyperparameters))
    new.put("network_settings", old.only(*_NETWORK))
    if _is_on(old, "use_recurrent", diagnostics):
        new["network_settings"].put("memory", old.only(*_MEMORY))
    for key in {"hyperparameters", "network_settings"} & set(old):  # Today's blocks, pasted into an old file.
        new.put(key, old[key].laid_over(new[key]) if isinstance(old[key], Block) else old[key], old.location_of(key))
    if trainer == "sac" and {"train_interval", "num_update"} & set(old) and "steps_per_update" not in old:
        fix = "Write steps_per_update: the number of agents, times train_interval, divided by num_update."
        diagnostics.warn(old.location_of("train_interval"), f"it counted scene steps, and cannot be converted. {fix}")
    signals = new.get("reward_signals", as_blocks({"extrinsic": old.only("gamma")}, old.location))
    if isinstance(signals, Block):
        new.put("reward_signals", _with_curiosity(signals, old, diagnostics), old.location_of("reward_signals"))
    play = new.get("self_play")
    if isinstance(play, Block):
        new["self_play"] = play.renamed({"play_against_current_self_ratio": "play_against_latest_model_ratio"})
    return new


def _with_curiosity(signals: Block, old: Block, diagnostics: Diagnostics) -> Block:
    signals = signals.without()
    if _is_on(old, "use_curiosity", diagnostics) and "curiosity" not in signals:
        extrinsic = signals.get("extrinsic")
        gamma = extrinsic.only("gamma") if isinstance(extrinsic, Block) else Block(old.location)
        # These were the defaults then, and today's strength is 100 times theirs.
        defaults = as_blocks({"strength": 0.01, "encoding_size": 128}, old.location)
        curiosity = old.only(*_CURIOSITY).renamed(_CURIOSITY)
        signals.put("curiosity", curiosity.laid_over(gamma).laid_over(defaults))
    for name, signal in signals.items():
        if converted := with_encoding_size_converted(signal):
            signals[name] = converted.without("encoding_size")
    return signals


def with_encoding_size_converted(signal: object) -> Block | None:
    """Returns a reward signal's block with the `network_settings` that its `encoding_size` stands for, if any."""
    if not isinstance(signal, Block) or not signal.get("encoding_size") or "network_settings" in signal:
        return None
    converted = signal.without()
    converted.put("network_settings", signal.only("encoding_size").renamed({"encoding_size": "hidden_units"}))
    return converted


def _is_on(block: Block, key: str, diagnostics: Diagnostics) -> bool:
    try:
        return values.to_bool(block.get(key, False))
    except BadValue as error:
        diagnostics.error(block.location_of(key), str(error))
        return False


def _old_parameters(written: Block, diagnostics: Diagnostics) -> Block:
    """Converts the `curriculum` and `parameter_randomization` sections, which 0.17 and 0.18 also wrote as null."""
    converted = written.without("curriculum", "parameter_randomization")
    parameters = Block(written.location)
    for behavior, block in _entries(written, "curriculum", diagnostics):
        for name, steps in _entries(block, "parameters", diagnostics, list):
            location = block["parameters"].location_of(name)
            parameters.put(name, _lessons(behavior, block, steps, location, diagnostics), location)
    # A parameter with both keeps the sampler.
    for name, block in _entries(written, "parameter_randomization", diagnostics):
        block = block.renamed({"sampler-type": "sampler_type"})
        sampler = block.only("sampler_type")
        sampler.put("sampler_parameters", block.get("sampler_parameters", block.without("sampler_type")))
        parameters.put(name, sampler, block.location)
    if parameters:
        logger.info("%s: its old curricula and samplers become environment_parameters. %s", written.location, _TO_SEE)
        own = written.get("environment_parameters")
        converted.put("environment_parameters", own.laid_over(parameters) if isinstance(own, Block) else parameters)
    return converted


def _entries(parent: Block, key: str, diagnostics: Diagnostics, kind: type = Block) -> list[tuple[str, Any]]:
    """Returns the names and values in an old section. Unless every value is a `kind`, it notes an error."""
    section = parent.get(key) or Block(parent.location)
    if isinstance(section, Block):
        section = section.without("resampling-interval")
        if all(isinstance(value, kind) for value in section.values()):
            return list(section.items())
    wanted = "a list of values" if kind is list else "an indented block"
    problem = f"expected names, each with {wanted}. Today's key is environment_parameters."
    diagnostics.error(parent.location_of(key), problem)
    return []


def _lessons(behavior: str, old: Block, steps: list[Any], location: Location, diagnostics: Diagnostics) -> Block:
    thresholds = old.get("thresholds")
    if not isinstance(thresholds, list) or len(steps) != len(thresholds) + 1:
        diagnostics.error(location, f"it has {len(steps)} values, so `thresholds` must be a list of one fewer.")
        thresholds = [0] * (len(steps) - 1)
    defaults = as_blocks({"behavior": behavior, "min_lesson_length": 1, "signal_smoothing": False}, old.location)
    common = old.without("thresholds", "parameters").laid_over(defaults)
    lessons = [{"name": f"Lesson{index}", "value": value} for index, value in enumerate(steps)]
    for lesson, threshold in zip(lessons, thresholds, strict=False):
        own = as_blocks({"threshold": threshold}, old.location_of("thresholds"))
        lesson["completion_criteria"] = own.laid_over(common)
    return as_blocks({"curriculum": lessons}, location)
