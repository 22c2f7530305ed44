"""The bytes of a `.demo` file to a `Demo`."""

from collections.abc import Sequence, Sized
from itertools import islice

import numpy as np
from google.protobuf.message import DecodeError

from sparring_envs.demos.demo import Demo
from sparring_envs.demos.layout import OWN_NAME, WRITTEN_AS, split_demo
from sparring_envs.specs import ActionSpec, ActionTuple
from sparring_envs.wire import schema
from sparring_envs.wire.decode import BehaviorDecoder, Proto, decode_action_spec
from sparring_envs.wire.package import Package

_MOST_VALUES = 2**28


def decode_demo(data: bytes, limit: int | None) -> tuple[Demo, list[int]]:
    """Returns a demonstration, and the indices of the images whose axis order the file does not settle.

    Those are left as stored. It reads up to `limit` records.
    """
    if data.startswith(b"version https://git-lfs"):
        raise ValueError("it is only a Git LFS pointer, so run `git lfs pull`")
    if not data:
        raise ValueError("it is empty")
    meta, brain_bytes, all_pairs = split_demo(data)
    brain = schema.packed.BrainParameters.FromString(brain_bytes)
    if meta.api_version not in (0, 1) or not brain.brain_name:
        raise DecodeError
    pairs = list(islice(all_pairs, limit))
    infos = [pair.agent_info for pair in pairs]
    has_step = any(not info.done for info in infos[:-1])
    if not has_step and len(infos) != limit:
        raise ValueError("it has no steps")
    channels_first = any(tuple(obs.dimension_properties) == (1, 2, 2) for obs in infos[0].observations)
    spec = decode_action_spec(brain)
    name = brain.brain_name.partition("?team=")[0]
    is_own = meta.demonstration_name == OWN_NAME
    package = WRITTEN_AS if is_own else Package("")
    decoder = BehaviorDecoder(name, spec, infos[0], package, "chw" if channels_first else "auto")
    records = decoder.decode(infos)
    # Unity stores the action that led to a record. Files converted from before 1.0 store the one that followed,
    # and begin their brain with a field that has since been retired.
    first_field = brain_bytes[0] >> 3
    converted = first_field < 3
    with_actions = pairs[:-1] if converted else pairs[1:]
    actions = _decode_actions([pair.action_info for pair in with_actions], spec)
    cut_short = limit is None and len(pairs) != meta.number_steps
    demo = Demo(
        behavior=name,
        spec=decoder.spec,
        obs=records.obs,
        actions=actions,
        reward=records.reward,
        done=records.done,
        interrupted=records.interrupted,
        cut_short=cut_short,
        forbidden=_decode_masks(infos),
        group_reward=records.group_reward,
        group_id=records.group_id,
    )
    sensors = enumerate(zip(infos[0].observations, records.obs, strict=True))
    ambiguous = [index for index, (sent, obs) in sensors if sent.compression_type == schema.RAW and _has_order(obs)]
    return demo, ambiguous if channels_first and not is_own else []


def _has_order(obs: np.ndarray) -> bool:
    """Returns whether a sensor's rows are images that read differently with channels first and last."""
    return obs.ndim == 4 and obs.shape[1] > 1 and obs.shape[2] * obs.shape[3] > 1


def _decode_masks(infos: Sequence[Proto]) -> np.ndarray:
    """Decodes the masks at their own width, which actuator components can make greater than the declared branches'.

    A mask is absent until the agent first masks something, and means nothing at an episode's end.
    """
    masks = [b"" if info.done else info.action_mask for info in infos]
    width = _common_width(masks, "action masks")
    joined = b"".join(mask or bytes(width) for mask in masks)
    return np.frombuffer(joined, np.uint8).reshape(len(masks), width) != 0


def _decode_actions(actions: list[Proto], spec: ActionSpec) -> ActionTuple:
    """Decodes recorded actions, and adds a last row of zeros. Actuator components can make them wider than `spec`."""
    continuous = [np.frombuffer(each.continuous_actions, np.float32) for each in actions]
    discrete = [list(each.discrete_actions) for each in actions]
    if any(map(len, continuous)) or any(discrete):
        return ActionTuple(_stack(continuous), _stack(discrete))
    old = _stack([np.frombuffer(each.vector_actions_deprecated, np.float32) for each in actions])
    if not old.size and actions:
        raise ValueError("it has no actions")
    return ActionTuple(discrete=old.clip(-(2**30), 2**30)) if spec.discrete_size else ActionTuple(old)


def _stack(rows: Sequence[Sequence[float] | np.ndarray]) -> np.ndarray:
    table = np.zeros((len(rows) + 1, _common_width(rows, "actions")))
    for index, row in enumerate(rows):
        table[index, : len(row)] = row
    return table


def _common_width(rows: Sequence[Sized], what: str) -> int:
    """Returns the length that all rows have, apart from empty ones."""
    widths = set(map(len, rows)) - {0}
    width = max(widths, default=0)
    if len(widths) > 1 or len(rows) * width > _MOST_VALUES:
        raise ValueError(f"its {what} differ in size, or are too many")
    return width
