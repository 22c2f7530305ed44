"""ML-Agents' `demo_loader`, with as much of its buffer as scripts need to read a demonstration."""

from collections.abc import Iterable
from enum import Enum
from pathlib import Path
from typing import Any

import numpy as np

from sparring_envs.compat.rpc_utils import behavior_spec_from_proto
from sparring_envs.demos import demo_files, read_demo
from sparring_envs.demos.layout import BRAIN_AT, delimited, split_demo
from sparring_envs.records import as_float
from sparring_envs.specs import BehaviorSpec, describe_spec, same_shapes
from sparring_envs.wire import schema
from sparring_envs.wire.decode import Proto
from sparring_envs.wire.package import ImageOrder


class BufferKey(Enum):
    """The columns of a demonstration's buffer, apart from the observations."""

    ACTION_MASK = "action_mask"
    CONTINUOUS_ACTION = "continuous_action"
    DISCRETE_ACTION = "discrete_action"
    DONE = "done"
    ENVIRONMENT_REWARDS = "environment_rewards"
    GROUP_REWARD = "group_reward"


class ObservationKeyPrefix(Enum):
    OBSERVATION = "obs"


class ObsUtil:
    """Names and reads the observations' columns."""

    @staticmethod
    def get_name_at(index: int) -> tuple[ObservationKeyPrefix, int]:
        return ObservationKeyPrefix.OBSERVATION, index

    @staticmethod
    def from_buffer(batch: "DemoBuffer", num_obs: int) -> list[np.ndarray]:
        return [batch[ObsUtil.get_name_at(index)] for index in range(num_obs)]


class DemoBuffer(dict[Any, np.ndarray]):
    """Holds a demonstration's steps as columns."""

    @property
    def num_experiences(self) -> int:
        return len(self[BufferKey.DONE])


def get_demo_files(path: str) -> list[str]:
    return list(map(str, demo_files(path)))


def load_demonstration(file_path: str) -> tuple[BehaviorSpec, list[Proto], int]:
    """Returns the spec, the records' messages, and their number, of a demonstration file or a folder of them."""
    pairs = []
    for file in demo_files(file_path):
        read_demo(file, "chw", limit=2)  # It explains a file that cannot be used.
        _, brain, messages = split_demo(file.read_bytes())
        pairs += [schema.messages.AgentInfoActionPair.FromString(each.SerializeToString()) for each in messages]
    spec = behavior_spec_from_proto(schema.messages.BrainParameters.FromString(brain), pairs[0].agent_info)
    return spec, pairs, len(pairs)


def demo_to_buffer(
    file_path: str,
    sequence_length: int,
    expected_behavior_spec: BehaviorSpec | None = None,
    raw_image_order: ImageOrder = "auto",
) -> tuple[BehaviorSpec, DemoBuffer]:
    """Returns the spec and the steps. Each episode is padded with zeros to a multiple of `sequence_length`."""
    read = [read_demo(file, raw_image_order) for file in demo_files(file_path)]
    choices = max(max(demo.forbidden.shape[1], sum(demo.spec.action_spec.discrete_branches)) for demo in read)
    parts = []
    for demo in read:
        if expected_behavior_spec and not same_shapes(demo.spec, expected_behavior_spec):
            wanted = describe_spec(expected_behavior_spec)
            raise RuntimeError(f"The demo {file_path} has {describe_spec(demo.spec)}, but {wanted} was expected.")
        columns: dict[Any, np.ndarray] = {ObsUtil.get_name_at(i): as_float(each) for i, each in enumerate(demo.obs)}
        forbidden = np.pad(demo.forbidden, ((0, 0), (0, choices - demo.forbidden.shape[1])))
        columns |= {
            BufferKey.ACTION_MASK: (~forbidden).astype(np.float32),
            BufferKey.GROUP_REWARD: np.roll(demo.group_reward, -1),
            BufferKey.DONE: np.roll(demo.done, -1),
            BufferKey.ENVIRONMENT_REWARDS: np.roll(demo.reward, -1),
            BufferKey.CONTINUOUS_ACTION: demo.actions.continuous,
            BufferKey.DISCRETE_ACTION: demo.actions.discrete,
        }
        steps = np.flatnonzero(demo.is_step)
        episode_starts = np.flatnonzero(np.diff(steps) > 1) + 1
        for rows in np.split(steps, episode_starts):
            padding = (0, -len(rows) % sequence_length)
            parts.append({key: np.pad(x[rows], [padding] + [(0, 0)] * (x.ndim - 1)) for key, x in columns.items()})
    return read[0].spec, DemoBuffer({key: np.concatenate([each[key] for each in parts]) for key in parts[0]})


def write_demo(
    demo_path: str, meta_data_proto: Proto, brain_param_proto: Proto, agent_info_protos: Iterable[Proto]
) -> None:
    messages = (meta_data_proto, brain_param_proto, *agent_info_protos)
    meta, *rest = (delimited(each.SerializeToString()) for each in messages)
    Path(demo_path).write_bytes(meta.ljust(BRAIN_AT, b"\0")[:BRAIN_AT] + b"".join(rest))
