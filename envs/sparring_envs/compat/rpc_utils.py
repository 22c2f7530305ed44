"""Protobuf messages to specs and steps. A message does not tell its Unity package, so shapes are as declared."""

import math
from collections.abc import Iterable, Sequence

import numpy as np

from sparring_envs.exceptions import UnityObservationException
from sparring_envs.records import as_float, split_records
from sparring_envs.specs import (
    BehaviorSpec,
    DimensionProperty,
    ObservationSpec,
    ObservationType,
    describe_sensor,
    is_one_tag_grid,
)
from sparring_envs.steps import DecisionSteps, TerminalSteps
from sparring_envs.wire import schema
from sparring_envs.wire.decode import Proto, build_records, decode_action_spec
from sparring_envs.wire.images import decode_pngs, png_size


def behavior_spec_from_proto(brain_param_proto: Proto, agent_info: Proto) -> BehaviorSpec:
    sensors = [
        ObservationSpec(
            tuple(obs.shape),
            tuple(map(DimensionProperty, obs.dimension_properties or [0] * len(obs.shape))),
            ObservationType(obs.observation_type),
            obs.name,
        )
        for obs in agent_info.observations
    ]
    return BehaviorSpec(sensors, decode_action_spec(brain_param_proto))


def process_pixels(image_bytes: bytes, expected_channels: int, mappings: Sequence[int] | None = None) -> np.ndarray:
    """Decodes PNG data to a (channels, height, width) array of floats in [0, 1]."""
    shape = (expected_channels, *png_size(image_bytes))
    return as_float(decode_pngs(image_bytes, shape, list(mappings or ())))


def observation_to_array(obs: Proto, expected_shape: Iterable[int] | None = None) -> np.ndarray:
    shape = tuple(obs.shape)
    expected = shape if expected_shape is None else tuple(expected_shape)
    if shape != expected:
        raise UnityObservationException(f"An observation has the shape {shape}, but {expected} was expected.")
    if obs.compression_type == schema.PNG and len(shape) == 3:
        red_only = is_one_tag_grid(ObservationSpec(shape, (), ObservationType.DEFAULT, obs.name))
        return as_float(decode_pngs(obs.compressed_data, shape, list(obs.compressed_channel_mapping), red_only))
    if len(obs.float_data.data) != math.prod(shape):
        raise UnityObservationException(f"An observation has {len(obs.float_data.data)} values for shape {shape}.")
    return np.array(obs.float_data.data, np.float32).reshape(shape)


def stack_observations(
    obs_index: int, observation_spec: ObservationSpec, agent_info_list: Sequence[Proto]
) -> np.ndarray:
    """Decodes one sensor's observation from each agent into an (agents, *shape) array."""
    shape = observation_spec.shape
    rows = [observation_to_array(info.observations[obs_index], shape) for info in agent_info_list]
    return np.array(rows, np.float32).reshape(len(rows), *shape)


def stack_finite_observations(
    obs_index: int, observation_spec: ObservationSpec, agent_info_list: Sequence[Proto]
) -> np.ndarray:
    """Stacks observations as `stack_observations` does, and raises a RuntimeError on NaN or infinity."""
    batch = stack_observations(obs_index, observation_spec, agent_info_list)
    _require_finite(batch, describe_sensor(obs_index, observation_spec))
    return batch


def steps_from_proto(
    agent_info_list: Iterable[Proto], behavior_spec: BehaviorSpec
) -> tuple[DecisionSteps, TerminalSteps]:
    infos = list(agent_info_list)
    size = sum(behavior_spec.action_spec.discrete_branches)
    masks = [list(info.action_mask) if len(info.action_mask) == size else [False] * size for info in infos]
    obs = []
    for index, sensor in enumerate(behavior_spec.observation_specs):
        stack = stack_observations if len(sensor.shape) == 3 else stack_finite_observations
        obs.append(stack(index, sensor, infos))
    records = build_records(infos, obs, np.array(masks, bool).reshape(len(infos), size))
    _require_finite(records.reward, "its reward")
    _require_finite(records.group_reward, "its group reward")
    return split_records(records, behavior_spec)


def _require_finite(values: np.ndarray, place: str) -> None:
    if not np.isfinite(values).all():
        raise RuntimeError(f"An agent sent NaN or infinity in {place}. Look for a division by zero in the game.")
