"""The settings classes as a JSON Schema, with which editors complete and check a YAML file."""

from types import NoneType, UnionType
from typing import Any, Literal, Union, get_args, get_origin

import attrs

from sparring.settings.algorithms import HYPERPARAMETERS
from sparring.settings.behavior import AUTO, REWARD_SIGNALS, BehaviorSettings, RewardSettings
from sparring.settings.parameters import SAMPLERS, ParameterSettings, Sampler
from sparring.settings.rewards import PartSettings
from sparring.settings.run import RunSettings, SearchRange

Schema = dict[str, Any]

# To YAML 1.1, 5e5 and 3e-4 are text.
_NUMBER = {"type": ["number", "string"], "pattern": r"^[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?$"}
_SCALARS: dict[Any, Schema] = {
    int: _NUMBER | {"type": ["integer", "string"]},
    float: _NUMBER,
    bool: {"type": "boolean"},
    str: {"type": ["string", "number"]},
    NoneType: {"type": "null"},
}
_LIMITS = {"least": "minimum", "above": "exclusiveMinimum", "most": "maximum"}
_BEHAVIOR = {"$ref": "#/definitions/behavior"}
_SAMPLER = {"$ref": "#/definitions/sampler"}


def config_schema() -> Schema:
    """Returns the JSON Schema of a whole configuration file."""
    head = {"$schema": "http://json-schema.org/draft-07/schema#", "title": "A Sparring configuration"}
    return head | _section(RunSettings) | {"definitions": {"behavior": _behavior(), "sampler": _sampler()}}


def _section(cls: Any) -> Schema:
    properties = {}
    for field in attrs.fields(cls):
        limits = {word: field.metadata[key] for key, word in _LIMITS.items() if field.metadata[key] is not None}
        default = {"default": field.default} if isinstance(field.default, int | float | str) else {}
        properties[field.name] = {"description": field.metadata["help"], **_of(field.type), **limits, **default}
    required = [field.name for field in attrs.fields(cls) if field.default is attrs.NOTHING]
    # Where ML-Agents ignores an unknown key, it is still a mistake that an editor should show.
    schema = {"type": ["object", "null"], "properties": properties, "additionalProperties": False}
    return schema | ({"required": required} if required else {})


def _of(kind: Any) -> Schema:
    origin, arguments = get_origin(kind), get_args(kind)
    if kind == dict[str, RewardSettings]:
        signals = {name: _section(each) for name, each in REWARD_SIGNALS.items()}
        return {"type": "object", "properties": signals, "additionalProperties": False}
    if kind in (BehaviorSettings, Sampler):
        return {"allOf": [_BEHAVIOR if kind is BehaviorSettings else _SAMPLER]}
    if kind is ParameterSettings:
        return {"anyOf": [_SAMPLER, _section(kind)]}
    if kind is PartSettings:
        return {"anyOf": [_NUMBER, _section(kind)]}
    if kind is SearchRange:
        return {"anyOf": [{"type": "array"}, _section(kind)]}
    if origin in (UnionType, Union):
        return {"anyOf": [_of(each) for each in arguments]}
    if origin is Literal:
        return {"enum": list(arguments)}
    if origin is tuple:
        return {"type": ["array", "string"] if arguments[0] is str else "array", "items": _of(arguments[0])}
    if origin is dict:
        return {"type": ["object", "null"], "additionalProperties": _of(arguments[1])}
    return _SCALARS.get(kind) or _section(kind)


def _behavior() -> Schema:
    """Returns the schema of a behavior's block.

    Without `trainer_type`, the block may inherit any trainer, so it may have the keys of any.
    """
    schema = _section(BehaviorSettings)
    kinds = {name: _section(each) for name, each in HYPERPARAMETERS.items()}
    properties = schema["properties"]
    properties["trainer_type"]["examples"] = [AUTO, *kinds]
    properties["hyperparameters"] = {"description": properties["hyperparameters"]["description"]}
    properties["network_settings"]["properties"]["memory"]["anyOf"].append({"const": AUTO})
    unknown = {
        "if": {"required": ["trainer_type"]},
        "else": {"properties": {"hyperparameters": {"anyOf": list(kinds.values())}}},
    }
    return schema | {"allOf": [*_depending("trainer_type", "hyperparameters", kinds), unknown]}


def _sampler() -> Schema:
    kinds = {name: _section(each) for name, each in SAMPLERS.items()}
    properties = {"sampler_type": {"enum": list(kinds)}, "sampler_parameters": {}}
    block = {"type": "object", "properties": properties, "required": list(properties), "additionalProperties": False}
    return {"anyOf": [_NUMBER, block | {"allOf": _depending("sampler_type", "sampler_parameters", kinds)}]}


def _depending(switch: str, key: str, kinds: dict[str, Schema]) -> list[Schema]:
    """Returns the rules by which the value of `switch` chooses the schema of `key`."""
    return [
        {"if": {"properties": {switch: {"const": name}}, "required": [switch]}, "then": {"properties": {key: schema}}}
        for name, schema in kinds.items()
    ]
