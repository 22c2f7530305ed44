"""Reads and writes the `.demo` files of Unity's Demonstration Recorder."""

import os
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, suppress
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import numpy as np
from google.protobuf.message import DecodeError
from numpy.typing import ArrayLike

from sparring_envs.exceptions import UnityActionException, UnityException, UnityObservationException
from sparring_envs.records import Records
from sparring_envs.specs import ActionSpec, ActionTuple, BehaviorSpec
from sparring_envs.wire import schema
from sparring_envs.wire.decode import BehaviorDecoder, Proto, decode_action_spec
from sparring_envs.wire.encode import field, varint
from sparring_envs.wire.image_order import apparent_order
from sparring_envs.wire.package import ImageOrder, Package
from sparring_envs.wire.unity_side import RecordWriter, encode_brain

BRAIN_AT = 33
MAX_BYTES = 4 * 10**9
"""The limit of a file, and of a folder's files together. Reading takes about three times as much memory."""
_MOST_VALUES = 2**28
# Its images are channels-first both as declared and as stored, which is how ML-Agents 1.1.0 reads them.
_WRITTEN_AS = Package("4.0.1")
_OWN_NAME = "Sparring CHW"
"""The name in the files that `DemoWriter` writes. It settles their layout, since a demo does not name its package."""


class DemoException(UnityException):
    """Raised when a demonstration file is missing, empty or not a demonstration."""


class UnknownImageOrderException(DemoException):
    """Raised when nothing shows in which order a demonstration's uncompressed images are stored."""


class Demo(NamedTuple):
    """Holds a demonstration: one agent's recorded play, with a row for each record."""

    behavior: str
    spec: BehaviorSpec
    obs: list[np.ndarray]
    """For each sensor (rows, *shape): float32, or uint8 pixels."""
    actions: ActionTuple
    """What was done on seeing each row. It means nothing where `is_step` is false."""
    reward: np.ndarray
    """What came with each row, for the action before it."""
    done: np.ndarray
    interrupted: np.ndarray
    cut_short: bool
    """The recorder never closed the file, as after a crash."""
    forbidden: np.ndarray
    """(rows, sum of branch sizes), True where an action was masked. It has no columns if nothing ever was."""
    group_reward: np.ndarray
    """The group's reward, which came beside `reward`."""
    group_id: np.ndarray
    """The agent's group at each row, or 0 for none."""

    @property
    def is_step(self) -> np.ndarray:
        """Marks the rows that have an action and a successor."""
        return np.append(~self.done[:-1], False)

    @property
    def returns(self) -> np.ndarray:
        """Gives the return of each episode that finished, with the group's reward."""
        earned = np.append(0, (self.reward + self.group_reward)[1:] * self.is_step[:-1]).cumsum(dtype=np.float64)
        return np.diff(earned[self.done], prepend=0)


def demo_files(path: str | os.PathLike[str]) -> list[Path]:
    """Lists the demonstration files at `path`: that file, or the `.demo` files directly inside that folder."""
    found = Path(os.path.expanduser(path))
    if not os.path.exists(found):
        found = Path(str(found).replace("\\", "/"))
    if os.path.isdir(found):
        # macOS leaves "._" twins on other systems' drives.
        files = sorted(each for each in found.glob("*.[dD][eE][mM][oO]") if not each.name.startswith("._"))
        if not files:
            raise DemoException(f"The folder {path} has no .demo file. Record one, or name another folder.")
        _require_within_limit([each for each in files if each.is_file()])
        return files
    if not os.path.isfile(found):
        raise DemoException(f"There is no demo at {os.path.abspath(found)}. A relative path starts in {os.getcwd()}.")
    return [found]


def _require_within_limit(files: Sequence[Path]) -> None:
    sizes = {file: file.stat().st_size for file in files}
    if (total := sum(sizes.values())) > MAX_BYTES:
        largest = max(sizes, key=sizes.__getitem__)
        size = f"The demo {largest} has {sizes[largest] / 1e9:.1f} GB"
        if sizes[largest] <= MAX_BYTES:
            size = f"The demos in {largest.parent} have {total / 1e9:.1f} GB, and {largest.name} is the largest"
        raise DemoException(
            f"{size}. The limit is {MAX_BYTES / 1e9:g} GB. Use fewer steps, or record images with PNG compression."
        )


def read_demos(
    path: str | os.PathLike[str],
    raw_image_order: ImageOrder = "auto",
    limit: int | None = None,
    fallback_order: ImageOrder = "auto",
) -> tuple[dict[Path, Demo], list[str]]:
    """Reads a demonstration file or a folder of them. Returns those that can be used, and what is wrong with the rest.

    It raises if none can be used, if they are too large, or if one needs its image order to be given.
    """
    demos = {}
    problems = []
    for file in demo_files(path):
        try:
            demos[file] = read_demo(file, raw_image_order, limit, fallback_order)
        except UnknownImageOrderException:
            raise
        except DemoException as error:
            problems.append(str(error))
    if not demos:
        raise DemoException(problems[0])
    return demos, problems


def read_demo(
    path: str | os.PathLike[str],
    raw_image_order: ImageOrder = "auto",
    limit: int | None = None,
    fallback_order: ImageOrder = "auto",
) -> Demo:
    """Reads a demonstration file, up to `limit` records.

    Packages 3.0 to 4.0.0 store uncompressed images as "hwc", and later ones as "chw". Unless `raw_image_order` says
    which, the pixels must show it. Where they do not, `fallback_order` is taken, and without that it raises.
    """
    demo, ambiguous = _read_as_stored(Path(path), limit)
    order = raw_image_order
    if ambiguous and order == "auto":
        shown = {each for index in ambiguous if (each := apparent_order(demo.obs[index]))}
        order = shown.pop() if len(shown) == 1 else fallback_order
    if ambiguous and order == "auto":
        raise UnknownImageOrderException(
            f"The demo {path} has uncompressed images, and their order cannot be told from their pixels. Give "
            "--raw-image-order hwc if Unity package 3.0 to 4.0.0 recorded it, or --raw-image-order chw for a later "
            "one. In Python, that is raw_image_order."
        )
    if order == "hwc":
        for index in ambiguous:
            rows, channels, height, width = demo.obs[index].shape
            demo.obs[index] = demo.obs[index].reshape(rows, height, width, channels).transpose(0, 3, 1, 2)
    return demo


def _read_as_stored(path: Path, limit: int | None) -> tuple[Demo, list[int]]:
    """Returns a demonstration, and its sensors whose order the file does not settle. Those are left as stored."""
    try:
        _require_within_limit([path])
        return _parse(path.read_bytes(), limit)
    except DemoException:
        raise
    except OSError as error:
        raise DemoException(f"Cannot read the demo {path}: {error.strerror}.") from None
    except MemoryError:
        raise DemoException(f"The demo {path} does not fit in this machine's memory. Use a shorter one.") from None
    except (DecodeError, UnityException, ValueError) as error:
        problem = "it is not a demo, or is damaged" if isinstance(error, DecodeError) else str(error).rstrip(".")
        raise DemoException(f"Cannot use {path}: {problem}. Record one with Unity's Demonstration Recorder.") from None


def _parse(data: bytes, limit: int | None) -> tuple[Demo, list[int]]:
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
    is_own = meta.demonstration_name == _OWN_NAME
    package = _WRITTEN_AS if is_own else Package("")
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
    widths = set(map(len, masks)) - {0}
    width = max(widths, default=0)
    if len(widths) > 1 or len(masks) * width > _MOST_VALUES:
        raise ValueError("its action masks differ in size, or are too many")
    joined = b"".join(mask or bytes(width) for mask in masks)
    return np.frombuffer(joined, np.uint8).reshape(len(masks), width) != 0


def split_demo(data: bytes) -> tuple[Proto, bytes, Iterator[Proto]]:
    """Returns a file's metadata, the message with its behavior's parameters, and its records."""
    meta_bytes = next(_messages(data[: BRAIN_AT + 8], 0), b"\xff")
    meta = schema.packed.DemonstrationMeta.FromString(meta_bytes)
    if len(meta_bytes) >= BRAIN_AT:
        brain, messages = _after_overrun(data, 1 + len(meta_bytes))
    else:
        messages = _messages(data, BRAIN_AT)
        brain = next(messages, b"")
    count = meta.number_steps if meta.number_steps > 0 else None
    return meta, brain, _pairs(islice(messages, count))


def _after_overrun(data: bytes, meta_end: int) -> tuple[bytes, Iterator[bytes]]:
    """Finds the behavior's parameters when Unity's metadata has overwritten their length, and perhaps their start.

    That happens to a long recording with a long name. They end where the first record begins.
    """
    for end in range(meta_end, min(meta_end + 4096, len(data))):
        if next(_pairs(_messages(data, end)), None) is None:
            continue
        for start in range(meta_end, end):
            with suppress(DecodeError):
                brain = schema.packed.BrainParameters.FromString(data[start:end])
                if brain.brain_name and any(decode_action_spec(brain)):
                    return data[start:end], _messages(data, end)
    raise ValueError("Unity wrote its summary over its start, so give the next one a shorter Demonstration Name")


def _messages(data: bytes, at: int) -> Iterator[bytes]:
    """Yields length-prefixed messages, up to the first that is cut short."""
    while True:
        length = 0
        for count, byte in enumerate(data[at : at + 5]):
            length |= (byte & 0x7F) << 7 * count
            if byte < 0x80:
                break
        else:
            return
        at += count + 1 + length
        if at > len(data):
            return
        yield data[at - length : at]


def _pairs(messages: Iterator[bytes]) -> Iterator[Proto]:
    for message in messages:
        try:
            pair = schema.packed.AgentInfoActionPair.FromString(message)
        except DecodeError:
            return
        if not pair.agent_info.observations:
            return
        yield pair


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
    widths = set(map(len, rows)) - {0}
    width = max(widths, default=0)
    if len(widths) > 1 or len(rows) * width > _MOST_VALUES:
        raise ValueError("its actions differ in size, or are too many")
    table = np.zeros((len(rows) + 1, width))
    for index, row in enumerate(rows):
        table[index, : len(row)] = row
    return table


class DemoWriter(AbstractContextManager["DemoWriter"]):
    """Writes one agent's demonstration file as Unity does.

    It is a context manager, and a file that is not closed still reads.
    """

    def __init__(self, path: str | os.PathLike[str], behavior_name: str, spec: BehaviorSpec) -> None:
        self._spec = spec
        self._writer = RecordWriter(spec, _WRITTEN_AS)
        self._meta = schema.messages.DemonstrationMeta(api_version=1, demonstration_name=_OWN_NAME)
        self._episodes = 0
        self._reward = 0.0
        self._file = open(path, "wb")  # noqa: SIM115
        self._file.write(delimited(self._meta.SerializeToString()).ljust(BRAIN_AT, b"\0"))
        self._file.write(delimited(encode_brain(behavior_name, spec.action_spec, _WRITTEN_AS)))

    def add(
        self,
        obs: Sequence[ArrayLike],
        action: ActionTuple | None = None,
        reward: float = 0.0,
        done: bool = False,
        interrupted: bool = False,
        action_mask: Sequence[ArrayLike] | None = None,
        group_reward: float = 0.0,
        group_id: int = 0,
    ) -> None:
        """Writes one record: an observation for each sensor, with the action that led to it.

        The action is None at the start of an episode. `action_mask` is for the choice that follows this observation,
        as in a `DecisionStep`: an array for each branch, True where a choice is forbidden.
        """
        sensors = [np.asarray(sensor)[None] for sensor in obs]
        actions = self._spec.action_spec
        shapes = [each.shape[1:] for each in sensors]
        expected = [each.shape for each in self._spec.observation_specs]
        if shapes != expected:
            raise UnityObservationException(f"Expected observations of shapes {expected}, but got {shapes}.")
        action = action or actions.empty_action(1)
        one_row = (1, actions.continuous_size), (1, actions.discrete_size)
        if (action.continuous.shape, action.discrete.shape) != one_row:
            raise UnityActionException(f"Expected one row of actions ({actions}), but got {action}.")
        masks = [np.zeros(size) for size in actions.discrete_branches] if action_mask is None else action_mask
        if (sizes := [np.shape(each) for each in masks]) != [(size,) for size in actions.discrete_branches]:
            raise UnityActionException(f"Expected a mask for each branch ({actions}), but got the shapes {sizes}.")
        sensors = [each if each.ndim == 4 else each.astype(np.float32) for each in sensors]
        record = Records(
            obs=sensors,
            agent_id=np.zeros(1, np.int32),
            reward=np.array([reward]),
            done=np.array([done], bool),
            interrupted=np.array([interrupted], bool),
            forbidden=np.concatenate([[], *masks]).astype(bool)[None],
            group_id=np.array([group_id], np.int32),
            group_reward=np.array([group_reward]),
        )
        self.add_record(record, 0, action)

    def add_record(self, records: Records, row: int, action: ActionTuple | None) -> None:
        """Writes one of a game's records whole, with the action that led to it."""
        record = records.select(np.array([row]))._replace(agent_id=np.zeros(1, np.int32))
        action = action or self._spec.action_spec.empty_action(1)
        sent = schema.messages.AgentAction(continuous_actions=action.continuous[0], discrete_actions=action.discrete[0])
        self._file.write(delimited(field(1, self._writer.write(record)[0]) + field(2, sent.SerializeToString())))
        self._meta.number_steps += 1
        self._episodes += bool(record.done[0])
        self._reward += float(record.reward[0])

    def close(self) -> None:
        if not self._file.closed:
            # Unity counts an unfinished episode at the end, whether there is one or not.
            self._meta.number_episodes = self._episodes + 1
            self._meta.mean_reward = self._reward / (self._episodes + 1)
            self._file.seek(0)
            self._file.write(delimited(self._meta.SerializeToString()))
            self._file.close()

    def __exit__(self, *error: object) -> None:
        self.close()


def delimited(message: bytes) -> bytes:
    """Puts a message's length before it."""
    return varint(len(message)) + message
