"""Blocks to settings classes and back, through cattrs. A mistake is noted, and reading goes on."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any, Literal, TypeVar, get_args, get_origin

import attrs
import cattrs
from attrs import fields_dict

from sparring.base.errors import did_you_mean
from sparring.base.extensions import plug_in_names
from sparring.base.reward_sensors import part_name
from sparring.settings import values
from sparring.settings.algorithms import HYPERPARAMETERS, Hyperparameters, hyperparameters_of
from sparring.settings.auto_block import as_chosen, inner, trainer_type, trainer_with
from sparring.settings.behavior import AUTO, REWARD_SIGNALS, AutoSettings, BehaviorSettings, Patience, RewardSettings
from sparring.settings.block import Block, Diagnostics, Location, as_blocks, plain_block
from sparring.settings.fields import Section
from sparring.settings.legacy import with_encoding_size_converted
from sparring.settings.parameters import SAMPLERS, Constant, Lesson, ParameterSettings, Sampler
from sparring.settings.retired import RETIRED_KEYS
from sparring.settings.rewards import PartSettings
from sparring.settings.run import RunSettings, SearchRange
from sparring.settings.values import BadValue

S = TypeVar("S", bound=Section)

_RENAMED = {
    "trainer": "trainer_type",
    "reward_signal_num_update": "reward_signal_steps_per_update",
    "play_against_current_self_ratio": "play_against_latest_model_ratio",
}


class _AlreadyNoted(Exception):
    """Raised when a block cannot be built, and the diagnostics already say why."""


class Structurer:
    """Builds settings classes from blocks, and notes each mistake in the diagnostics."""

    def __init__(self, diagnostics: Diagnostics, compare_keys: bool = True) -> None:
        self._compare_keys = compare_keys
        self._diagnostics = diagnostics
        self._converter = converter = cattrs.Converter(detailed_validation=False)
        scalars: dict[Any, Callable[[Any], Any]] = {
            int: values.to_int,
            float: values.to_float,
            bool: values.to_bool,
            str: values.to_text,
            int | tuple[int, ...]: values.to_widths,
            Patience: values.to_patience,
        }
        hooks: list[tuple[Callable[[Any], bool], Callable[[Any, Any], Any]]] = [  # Later ones win.
            (attrs.has, self._section),
            (lambda kind: get_origin(kind) is dict, self._named),
            (lambda kind: get_origin(kind) is tuple, self._list),
            (lambda kind: kind == tuple[str, ...], lambda value, kind: values.to_arguments(value)),
            (lambda kind: get_origin(kind) is Literal, lambda text, kind: values.to_choice(text, get_args(kind))),
            (lambda kind: kind is BehaviorSettings, self._behavior),
            (lambda kind: kind == dict[str, RewardSettings], self._reward_signals),
            (lambda kind: kind == dict[str, PartSettings], self._reward_parts),
            (lambda kind: kind is ParameterSettings, self._parameter),
            (lambda kind: kind is SearchRange, self._search_range),
            (lambda kind: kind is Sampler, self._sampler),
        ]
        for applies, hook in hooks:
            converter.register_structure_hook_func(applies, hook)
        for kind in scalars:
            converter.register_structure_hook(kind, lambda value, kind: scalars[kind](value))

    def structure(self, value: Any, kind: Any, location: Location, limits: Mapping[str, Any] | None = None) -> Any:
        """Converts a value to the type `kind`, and checks its range. Returns `attrs.NOTHING` if it is of no use."""
        if value is None and (attrs.has(kind) or get_origin(kind) is dict):
            value = Block(location)
        try:
            result = self._converter.structure(value, kind)
            if limits:
                values.check_range(result, limits)
            return result
        except BadValue as error:
            self._diagnostics.error(location, str(error))
        except _AlreadyNoted:
            pass
        return attrs.NOTHING

    def _section(self, block: Any, cls: type[S], kinds: Mapping[str, Any] | None = None) -> S:
        """Builds one settings class from a block. `kinds` narrows the types of fields that depend on a neighbour."""
        block = _require_block(block)
        fields = fields_dict(cls)
        errors = len(self._diagnostics.errors)
        given = {}
        for key, value in block.items():
            if key in fields:
                kind = (kinds or {}).get(key, fields[key].type)
                given[key] = self.structure(value, kind, block.location_of(key), fields[key].metadata)
            else:
                report = self._diagnostics.warn if cls.lenient else self._diagnostics.error
                report(block.location_of(key), _explain_unknown(key, cls))
        for key, field in fields.items():
            if field.default is attrs.NOTHING and key not in block:
                self._diagnostics.error(block.location, f"`{key}` is missing. Add it: {field.metadata['help']}")
                given[key] = attrs.NOTHING
        if any(value is attrs.NOTHING for value in given.values()):
            raise _AlreadyNoted
        section = cls(**given)
        # An unknown key may be a misspelling of one of those compared.
        if len(self._diagnostics.errors) == errors:
            if self._compare_keys:
                for key, message in section.mistakes():
                    self._diagnostics.error(block.location_of(key), message)
            for key, message in section.doubts():
                self._diagnostics.warn(block.location_of(key), message)
        return section

    def _named(self, block: Any, kind: Any, kinds: Mapping[str, Any] | None = None) -> dict[str, Any]:
        block = _require_block(block)
        entries = {
            name: self.structure(value, (kinds or {}).get(name, get_args(kind)[1]), block.location_of(name))
            for name, value in block.items()
        }
        if any(value is attrs.NOTHING for value in entries.values()):
            raise _AlreadyNoted
        return entries

    def _list(self, items: Any, kind: Any) -> tuple[Any, ...]:
        if not isinstance(items, list):
            raise BadValue(f"expected a list, but found {values.show(items)}.")
        item_kind = get_args(kind)[0]
        structured = tuple(
            self.structure(item, item_kind, item.location)
            if isinstance(item, Block)
            else self._converter.structure(item, item_kind)
            for item in items
        )
        if any(item is attrs.NOTHING for item in structured):
            raise _AlreadyNoted
        return structured

    def _behavior(self, block: Any, cls: type[BehaviorSettings]) -> BehaviorSettings:
        if not isinstance(block, Block):
            raise BadValue(
                f"expected a behavior's block, but found {values.show(block)}. Indent this under a Behavior Name."
            )
        if "framework" in block:
            self._diagnostics.warn(block.location_of("framework"), "it is obsolete, and ignored.")
        block = block.without("framework")
        name = trainer_type(block)
        if name == AUTO:
            return self._auto(block)
        if kind := hyperparameters_of(name):
            block = block.laid_over(as_blocks(kind.behavior_defaults, block.location))
            block.put("trainer_type", name, block.location_of("trainer_type"))
            return self._section(block, cls, {"hyperparameters": kind})
        choices = (AUTO, *HYPERPARAMETERS, *plug_in_names())
        problem = f"expected one of {', '.join(choices)}, but found {values.show(block['trainer_type'])}."
        plug_in = " A trainer plug-in of ML-Agents must be rewritten: `sparring docs plug-ins`."
        self._diagnostics.error(block.location_of("trainer_type"), problem + (did_you_mean(name, choices) or plug_in))
        # Nothing can be said about an unknown trainer's numbers.
        return self._section(block.without("trainer_type", "hyperparameters"), cls)

    def _auto(self, block: Block) -> AutoSettings:
        """Checks an `auto` block against the trainer that its keys suggest. The real choice needs the game's spec."""
        trial = as_chosen(block, has_replay=True, has_lstm=True)
        trial["trainer_type"] = trainer_with(set(inner(trial, "hyperparameters")))
        trial.setdefault("max_steps", 10**15)  # Until it is chosen, no run counts as having reached it.
        # Keys are compared with each other only once the rest have been chosen.
        checker = Structurer(self._diagnostics, compare_keys=False)
        checked = attrs.asdict(checker._behavior(trial, BehaviorSettings), recurse=False)
        checked["trainer_type"] = AUTO
        return AutoSettings(**checked, written=block)

    def _reward_signals(self, block: Any, kind: Any) -> dict[str, Any]:
        signals = Block(_require_block(block).location)
        for name, signal in block.items():
            if name.lower() not in REWARD_SIGNALS:
                hint = did_you_mean(name, REWARD_SIGNALS) or f" Indent it under one of {', '.join(REWARD_SIGNALS)}."
                self._diagnostics.error(block.location_of(name), f"it is not a reward signal.{hint}")
                continue
            if converted := with_encoding_size_converted(signal):
                problem = "it is obsolete. Write network_settings: {hidden_units: ...}."
                self._diagnostics.warn(signal.location_of("encoding_size"), problem)
            signals.put(name.lower(), converted or signal, block.location_of(name))
        return self._named(signals, kind, REWARD_SIGNALS)

    def _reward_parts(self, block: Any, kind: Any) -> dict[str, Any]:
        parts = Block(_require_block(block).location)
        for name, part in block.items():
            location = block.location_of(name)
            if part_name(name) in parts:
                self._diagnostics.error(location, f"the part {part_name(name)!r} is named twice. Remove one.")
            parts.put(
                part_name(name), part if isinstance(part, Block) else as_blocks({"weight": part}, location), location
            )
        # Under `auto` too, a part's keys are compared at once.
        return Structurer(self._diagnostics)._named(parts, kind)

    def _parameter(self, value: Any, cls: type[ParameterSettings]) -> ParameterSettings:
        if isinstance(value, Block) and not {"sampler_type", "sampler_parameters"} & set(value):
            return self._section(value, cls)
        # Its one lesson is named after the parameter, once the name is known.
        return cls(curriculum=(Lesson(name="", value=self._sampler(value, Sampler)),))

    def _search_range(self, value: Any, cls: type[SearchRange]) -> SearchRange:
        """Builds a search range from a block, or from a plain list, which stands for `choices`."""
        if value and isinstance(value, list):
            return cls(choices=values.to_arguments(value))
        return self._section(value, cls)

    def _sampler(self, value: Any, cls: type[Sampler]) -> Sampler:
        if not isinstance(value, Block):
            return Constant(value=values.to_float(value))
        if not {"sampler_type", "sampler_parameters"} <= set(value):
            raise BadValue("expected a number, or both `sampler_type` and `sampler_parameters`.")
        for key in value.without("sampler_type", "sampler_parameters"):
            self._diagnostics.warn(value.location_of(key), "it is ignored. Should it be under sampler_parameters?")
        kind = SAMPLERS[values.to_choice(value["sampler_type"], tuple(SAMPLERS))]
        return self._section(value["sampler_parameters"] or Block(value.location), kind)


def _require_block(value: Any) -> Block:
    if not isinstance(value, Block):
        raise BadValue(f"expected indented `key: value` lines, but found {values.show(value)}.")
    return value


def sections(path: str = "", cls: Any = RunSettings) -> Iterator[tuple[str, type[Section]]]:
    """Yields the path and the settings class of a block, and of every block inside it."""
    yield path, cls
    for key, field in fields_dict(cls).items():
        below = f"{path}.{key}".lstrip(".")
        if key == "hyperparameters":
            yield from ((f"{below} ({name})", kind) for name, kind in HYPERPARAMETERS.items())
        elif key == "reward_signals":
            yield from ((f"{below}.{name}", kind) for name, kind in REWARD_SIGNALS.items())
        elif key == "value":
            yield from ((f"{below}.sampler_parameters ({name})", kind) for name, kind in SAMPLERS.items())
        elif key != "default_settings":
            kinds = [field.type]
            while kinds:
                kind = kinds.pop(0)
                if get_origin(kind) is dict:
                    below += ".NAME"
                kinds += get_args(kind)
                if isinstance(kind, type) and attrs.has(kind):
                    yield from sections(below, kind)


_SECTIONS = list(sections())


def _explain_unknown(key: str, cls: type[Section]) -> str:
    start = "unknown key, which is ignored." if cls.lenient else "unknown key."
    if key in RETIRED_KEYS and issubclass(cls, Hyperparameters):
        return f"{start} DAC no longer has it. Remove it."
    if _RENAMED.get(key) in fields_dict(cls):
        return f"{start} It is now called {_RENAMED[key]!r}."
    homes = [path or "the top level" for path, kind in _SECTIONS if key in fields_dict(kind)]
    for block in ("hyperparameters", "network_settings"):
        if cls is BehaviorSettings and any(home.split()[0].endswith(f"NAME.{block}") for home in homes):
            return f"{start} It belongs under {block}. Move it there."
    others = [name for name, kind in HYPERPARAMETERS.items() if key in fields_dict(kind)]
    if others and issubclass(cls, Hyperparameters):
        return f"{start} It belongs under the hyperparameters of {' or '.join(others)}, and this trainer lacks it."
    if homes:
        return f"{start} It belongs under {' or '.join(homes[:3])}. Move or remove it."
    hint = did_you_mean(key, fields_dict(cls))
    if not hint and cls is RunSettings:
        return f"{start} If it is a behavior, indent it under `behaviors:`."
    return start + (hint or f" The keys here are {', '.join(fields_dict(cls))}.")


def to_plain(settings: Any) -> Any:
    """Returns settings as dicts, lists and scalars that read back the same."""
    converter = cattrs.Converter(unstruct_collection_overrides={tuple: list})

    def section(value: Any) -> Any:
        if isinstance(value, AutoSettings):
            return plain_block(value.written)
        plain = {key: converter.unstructure(getattr(value, key)) for key in fields_dict(type(value))}
        names = [name for name, kind in SAMPLERS.items() if kind is type(value)]
        return {"sampler_type": names[0], "sampler_parameters": plain} if names else plain

    converter.register_unstructure_hook_func(attrs.has, section)
    converter.register_unstructure_hook(tuple, lambda items: [converter.unstructure(item) for item in items])
    return converter.unstructure(settings)
