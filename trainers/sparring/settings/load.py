"""From a file and flags to `RunSettings`. Flags beat `--set`, then come the file and `default_settings`."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import attrs
import yaml

from sparring.base.errors import did_you_mean
from sparring.settings.algorithms import hyperparameters_of
from sparring.settings.auto_block import USUAL_CHOICE, inner, keys_of, trainer_type, tuned_for, without_leftovers
from sparring.settings.behavior import AUTO, AutoSettings, BehaviorSettings
from sparring.settings.block import Block, Diagnostics, Location, as_blocks
from sparring.settings.legacy import convert_legacy
from sparring.settings.network import NetworkSettings
from sparring.settings.overrides import SET, Overrides, refuse_unknown, with_overrides
from sparring.settings.parameters import ParameterSettings
from sparring.settings.retired import drop_retired
from sparring.settings.run import RunSettings
from sparring.settings.structure import Structurer, to_plain
from sparring.settings.yaml_file import read_yaml

COMMAND_LINE = Location("the command line")
_KEYS_OF_A_WRITTEN_BLOCK = attrs.fields_dict(BehaviorSettings).keys() - {"transfer", "stop", "rewards"}
"""The keys that ML-Agents and every release of Sparring write for a behavior. A new setting is not one of them."""
_ONE_TIME = ("initialize_from", "load_model", "resume", "force", "train_model", "inference")


def load_settings(
    config: Path | Mapping[str, Any] | None,
    flags: Block | None = None,
    auto: bool = False,
    overrides: Overrides | None = None,
    trying: bool = False,
    checking: bool = False,
) -> RunSettings:
    """Loads and checks a run's settings. With no `config`, every behavior gets the built-in defaults.

    With `auto`, every block has `trainer_type: auto`. With `trying`, the `overrides` are values of a search space:
    each is checked by itself, and no warning is shown. With `checking`, what a flag of `learn` could still mend only
    warns. It raises one `SparringError` with every mistake.
    """
    flags = flags or Block(COMMAND_LINE)
    diagnostics = Diagnostics()
    if isinstance(config, Path):
        written = read_yaml(config, diagnostics)
        retired = drop_retired(written)
        if _is_from_a_run(written):
            written = _without_old_launch(written, flags, diagnostics)
        else:
            for location in retired:
                diagnostics.warn(location, "DAC no longer has this key, so it is ignored. Remove it.")
    else:
        written = as_blocks({"default_settings": {}} if config is None else config, Location("the configuration"))
    if not written:
        diagnostics.error(written.location, "it is empty. Add `behaviors:`, or give no file to use the defaults.")
    structurer = Structurer(diagnostics, compare_keys=not trying)
    source = "search_space" if trying else SET
    block = convert_legacy(written, diagnostics)
    block = with_overrides(block, overrides or {}, source, diagnostics)
    block = flags.laid_over(block)
    if auto:
        block = _all_auto(block, diagnostics)
    block = without_leftovers(_inherit_defaults(block, structurer), source, diagnostics)
    settings = structurer.structure(block, RunSettings, written.location)
    if isinstance(settings, RunSettings):
        settings = _settle_start(settings, block, flags, diagnostics)
        settings = _name_lessons(settings, block, diagnostics)
        if settings.env_settings.num_envs > 1 and settings.env_settings.env_path is None:
            problem = "the Editor is one game only. Give `learn` a build with --env, or use 1."
            report = diagnostics.warn if checking else diagnostics.error
            report(block["env_settings"].location_of("num_envs"), problem)
    refuse_unknown(source, diagnostics)
    if trying:
        diagnostics.warnings.clear()
    diagnostics.report()
    return settings


def load_network_settings(plain: Mapping[str, Any]) -> NetworkSettings:
    """Reads the `network_settings` that a checkpoint holds."""
    diagnostics = Diagnostics()
    location = Location("the checkpoint", key="network_settings")
    settings = Structurer(diagnostics).structure(as_blocks(plain, location), NetworkSettings, location)
    diagnostics.report()
    return settings


def to_yaml(settings: Any, is_ascii: bool = False) -> str:
    return yaml.safe_dump(to_plain(settings), sort_keys=False, allow_unicode=not is_ascii, width=10_000)


def describe_changes(settings: BehaviorSettings) -> str:
    """Returns the trainer and the settings that differ from its defaults, as YAML with a line for each block."""
    style: dict[str, Any] = {"default_flow_style": True, "sort_keys": False, "allow_unicode": True, "width": 10_000}
    changes = {"trainer_type": settings.trainer_type} | changed_keys(settings)
    changes = _without(changes, settings.hyperparameters.behavior_defaults)
    return "\n".join(yaml.safe_dump({key: value}, **style).strip()[1:-1] for key, value in changes.items())


def _without(changes: Mapping[str, Any], defaults: Mapping[str, Any]) -> dict[str, Any]:
    """Returns the keys of `changes` that do not have the value in `defaults`."""
    kept = dict(changes)
    for key in changes.keys() & defaults.keys():
        if isinstance(defaults[key], Mapping):
            kept[key] = _without(changes[key], defaults[key])
        if kept[key] in ({}, defaults[key]):
            del kept[key]
    return kept


def changed_keys(value: Any) -> Any:
    """Returns a block's keys that do not have their default, as plain data."""
    if isinstance(value, dict):
        return {key: changed_keys(each) for key, each in value.items()}
    if not attrs.has(type(value)):
        return to_plain(value)
    changed = {}
    for field in attrs.fields(type(value)):
        default: Any = field.default
        if isinstance(default, attrs.Factory):  # type: ignore[arg-type]
            default = default.factory(value) if default.takes_self else default.factory()
        if getattr(value, field.name) != default:
            changed[field.name] = changed_keys(getattr(value, field.name))
    return changed


def _is_from_a_run(written: Block) -> bool:
    """Says whether a file is a run's configuration.yaml, which has every key, as a person's file never does."""
    return written.keys() >= {"debug", "behaviors"} and inner(written, "checkpoint_settings").keys() >= set(_ONE_TIME)


def _without_old_launch(written: Block, flags: Block, diagnostics: Diagnostics) -> Block:
    """Drops from a run's configuration.yaml the flags that said how one launch was to start.

    The file lists no behavior if the run had no YAML, and then they all took the defaults.
    """
    start = written["checkpoint_settings"]
    typed = flags.get("checkpoint_settings", {})
    for key in _ONE_TIME:
        if start[key] and str(start[key]).lower() != "false" and key not in typed and not typed.get("resume"):
            diagnostics.warn(start.location_of(key), "it is ignored in a file that a run wrote. Give it as a flag.")
    written = written.without()
    written["checkpoint_settings"] = start.without(*_ONE_TIME)
    if typed.get("resume") and not written["behaviors"] and written.get("default_settings") is None:
        written.put("default_settings", Block(written.location))
    return written


def _inherit_defaults(block: Block, structurer: Structurer) -> Block:
    """Lays each behavior over `default_settings`.

    As in ML-Agents, the defaults are expanded to every key first, so derived values are inherited too.
    """
    written = block.get("default_settings")
    behaviors = block.get("behaviors")
    if not isinstance(written, Block) or not isinstance(behaviors, Block) or behaviors.complete:
        return block
    default_trainer = trainer_type(written)
    expanded = written
    if not _has_own_defaults(default_trainer):
        defaults = structurer.structure(written, BehaviorSettings, written.location)
        expanded = as_blocks(to_plain(defaults), written.location) if defaults is not attrs.NOTHING else written
    is_expanded = written.keys() >= _KEYS_OF_A_WRITTEN_BLOCK
    merged = Block(behaviors.location)
    for name, own in behaviors.items():
        own = Block(behaviors.location_of(name)) if own is None else own
        if isinstance(own, Block):
            trainer = trainer_type(own, default_trainer)
            base = written if _has_own_defaults(trainer) else expanded
            if is_expanded and trainer == AUTO:  # It has inherited already, and only what the user wrote.
                base = Block(own.location)
            if trainer != default_trainer and hyperparameters_of(trainer):
                base = _for_other_trainer(base, written, trainer)
            if own.keys() >= _KEYS_OF_A_WRITTEN_BLOCK:  # A run wrote it in full, so it inherits nothing more.
                base = base.without(*own)
            own = own.laid_over(base)
        merged.put(name, own, behaviors.location_of(name))
    block = block.without()
    block["behaviors"] = merged
    return block


def _has_own_defaults(trainer: str) -> bool:
    """Says whether a trainer has its own defaults outside `hyperparameters`, which PPO's must not replace."""
    if trainer == AUTO:
        return True
    kind = hyperparameters_of(trainer)
    return bool(kind and kind.behavior_defaults)


def _all_auto(block: Block, diagnostics: Diagnostics) -> Block:
    """Gives every behavior's block `trainer_type: auto`, as `--auto` asks, and refuses one that names another."""

    def with_auto(own: Any, location: Location) -> Any:
        if isinstance(own, Block) and trainer_type(own, AUTO) != AUTO:
            diagnostics.error(own.location_of("trainer_type"), "--auto chooses the trainer. Remove one of the two.")
        auto = as_blocks({"trainer_type": AUTO}, location)
        if own is None:
            return auto
        return own.laid_over(auto) if isinstance(own, Block) else own

    block = block.without()
    behaviors = block.get("behaviors")
    if isinstance(behaviors, Block):
        for name, own in behaviors.items():
            behaviors[name] = with_auto(own, behaviors.location_of(name))
    if block.get("default_settings") is not None or not behaviors:
        block.put("default_settings", with_auto(block.get("default_settings"), block.location_of("default_settings")))
    return block


def _for_other_trainer(expanded: Block, written: Block, trainer: str) -> Block:
    """Returns the defaults for a behavior with another trainer.

    It inherits only the hyperparameters that the user wrote and that it has. DAC never takes PPO's `buffer_size`.
    """
    base = expanded.without("hyperparameters")
    numbers = inner(written, "hyperparameters")
    is_shared = "trainer_type" not in written and numbers.keys() <= keys_of(trainer)
    if trainer == USUAL_CHOICE and tuned_for(set(numbers)) == "ppo" and not is_shared:
        numbers = numbers.without("buffer_size")
    if numbers:
        base.put("hyperparameters", numbers.only(*keys_of(trainer)))
    return base


def _settle_start(settings: RunSettings, block: Block, flags: Block, diagnostics: Diagnostics) -> RunSettings:
    """Decides how the run starts.

    Resuming and initializing exclude each other. A flag wins over the file, and in a tie, resuming wins.
    """
    start = settings.checkpoint_settings
    typed = flags.get("checkpoint_settings", {})
    if start.load_model:
        diagnostics.warn(block["checkpoint_settings"].location_of("load_model"), "this is now called resume.")
        start = attrs.evolve(start, resume=True)
    if start.train_model:
        diagnostics.warn(block["checkpoint_settings"].location_of("train_model"), "training is the default.")
    if start.resume and start.initialize_from is not None:
        if "initialize_from" in typed and "resume" not in typed:
            ignored = "resume"
            start = attrs.evolve(start, resume=False)
        else:
            ignored = "initialize_from"
            start = attrs.evolve(start, initialize_from=None)
        location = block["checkpoint_settings"].location_of(ignored)
        diagnostics.warn(location, "it is ignored: a run either resumes or is initialized from another.")
    return attrs.evolve(settings, checkpoint_settings=start)


def _name_lessons(settings: RunSettings, block: Block, diagnostics: Diagnostics) -> RunSettings:
    """Names the lessons of plain parameters, and checks what lessons say about behaviors."""
    if not settings.environment_parameters:
        return settings
    parameters = {}
    for name, parameter in settings.environment_parameters.items():
        location = block["environment_parameters"].location_of(name)
        if not name.isascii():
            diagnostics.error(location, "Unity reads only ASCII in a parameter's name. Rename it.")
        lessons = [attrs.evolve(lesson, name=lesson.name or name) for lesson in parameter.curriculum]
        if lessons and lessons[-1].completion_criteria:
            diagnostics.warn(location, "the last lesson never ends, so its completion_criteria are ignored.")
        for lesson in lessons[:-1]:
            if not (criteria := lesson.completion_criteria):
                continue
            watched = settings.find_behavior(criteria.behavior)
            start = f"lesson {lesson.name!r} watches the behavior {criteria.behavior!r}, which"
            if watched is None:
                hint = did_you_mean(criteria.behavior, settings.behaviors)
                diagnostics.error(location, f"{start} is not among {list(settings.behaviors)}.{hint}")
            elif criteria.measure == "elo" and watched.self_play is None and not isinstance(watched, AutoSettings):
                diagnostics.error(location, f"{start} has no Elo. Give it self_play, or choose another measure.")
        parameters[name] = ParameterSettings(curriculum=tuple(lessons))
    return attrs.evolve(settings, environment_parameters=parameters)
