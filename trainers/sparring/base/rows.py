"""The views of a table that learning reads: some of its rows as tensors, and all that one gradient step takes."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property

import attrs
import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from sparring.base.experience import Table, observations
from sparring_envs.records import as_float

_CHUNK_BYTES = 4 * 2**20


def to_tensor(array: np.ndarray, device: torch.device) -> Tensor:
    """Converts a column to a tensor of floats, with pixels in [0, 1]. Whole numbers stay whole."""
    if str(device) == "cpu":  # NumPy converts bytes twenty times as fast as torch.
        return torch.from_numpy(array.astype(np.float32) if array.dtype == bool else as_float(array))
    return _as_numbers(torch.from_numpy(array).to(device))


def _as_numbers(tensor: Tensor) -> Tensor:
    if tensor.dtype == torch.uint8:
        return tensor.float().div_(255)
    return tensor.float() if tensor.dtype == torch.bool else tensor


class DeviceTable(dict[str, np.ndarray]):
    """Keeps a copy of a table on a device, so that minibatches are gathered there."""

    def __init__(self, table: Table, device: torch.device) -> None:
        super().__init__(table)
        self._device = device
        self.tensors = {name: torch.from_numpy(column).to(device, copy=True) for name, column in table.items()}

    def refresh(self, rows: np.ndarray) -> None:
        """Copies `rows` to the device. A column that is new, or has another width or type, is copied whole."""
        for name, column in self.items():
            changed = torch.from_numpy(column[rows]).to(self._device)
            tensor = self.tensors.get(name)
            if tensor is not None and changed.dtype == tensor.dtype and changed.shape[1:] == tensor.shape[1:]:
                tensor[torch.from_numpy(rows)] = changed
            else:
                self.tensors[name] = torch.from_numpy(column).to(self._device, copy=True)


@attrs.define(eq=False, repr=False, slots=False)
class Rows:
    """Presents some rows of a table, such as a minibatch, as tensors that are gathered when first asked for.

    They form sequences of `length`, one after the other. `real` lists those that are not padding.
    """

    table: Table
    index: np.ndarray
    device: torch.device
    length: int = 1
    _real: np.ndarray | None = None
    _columns: dict[str, Tensor] = attrs.field(init=False, factory=dict)

    @classmethod
    def sequences(cls, table: Table, starts: np.ndarray, length: int, device: torch.device) -> Rows:
        """Selects the sequences that begin at `starts`.

        A sequence that its trajectory cannot fill repeats its last step.
        """
        if length == 1:
            return cls(table, starts, device)
        time = np.arange(length)
        remaining = table["remaining"][starts, None]
        index = (starts[:, None] + np.minimum(time, remaining - 1)) % len(table["remaining"])
        return cls(table, index.ravel(), device, length, np.flatnonzero(time < remaining))

    def extended(self, steps: int) -> Rows:
        """Returns these sequences with `steps` more rows each, which count as padding.

        They go on up to the observation that the trajectory ended on, and then repeat it.
        """
        starts = self.index[:: self.length, None]
        time = np.arange(self.length + steps)
        remaining = self.table["remaining"][starts]
        index = (starts + np.minimum(time, remaining)) % len(self.table["remaining"])
        real = np.flatnonzero(time < np.minimum(remaining, self.length))
        return Rows(self.table, index.ravel(), self.device, len(time), real)

    @classmethod
    def chunks(cls, table: Table, index: np.ndarray, device: torch.device) -> Iterator[Rows]:
        """Splits `index` into pieces that are small enough to run a network on."""
        row_bytes = sum(obs[0].nbytes for obs in observations(table))
        size = np.clip(_CHUNK_BYTES // max(row_bytes, 1), 1, 2048)
        return (cls(table, index[start : start + size], device) for start in range(0, len(index), size))

    def split(self, parts: int) -> list[Rows]:
        """Splits the rows into equal parts. They must not be sequences."""
        return [self] if parts == 1 else [Rows(self.table, each, self.device) for each in np.split(self.index, parts)]

    def __getitem__(self, name: str) -> Tensor:
        if name not in self._columns:
            if isinstance(self.table, DeviceTable):
                self._columns[name] = _as_numbers(self.table.tensors[name][self.device_index])
            else:
                self._columns[name] = to_tensor(self.table[name].take(self.index, axis=0), self.device)
        return self._columns[name]

    @cached_property
    def device_index(self) -> Tensor:
        return torch.from_numpy(self.index).to(self.device)

    def get(self, name: str) -> Tensor | None:
        return self[name] if name in self.table else None

    def memory(self, name: str = "memory") -> Tensor | None:
        """Returns the memory at the start of each sequence, or None for a network that has none."""
        if name not in self.table:
            return None
        return to_tensor(self.table[name][self.index[:: self.length]], self.device)

    @cached_property
    def obs(self) -> list[Tensor]:
        return [self[name] for name in self.table if name.startswith("obs_")]

    def minibatch(self, *columns: str) -> Minibatch:
        """Gathers the observations, the action mask, the memories, and those of `columns` that the table has."""
        names = [name for name in self.table if name.startswith("obs_") or name == "allowed" or name in columns]
        batch = Minibatch({name: self[name] for name in names}, self.length)
        for name in ("memory", "critic_memory"):
            if (memory := self.memory(name)) is not None:
                batch[name] = memory
        if self._real is not None:
            weight = np.zeros((len(self.index), 1), np.float32)
            weight[self._real] = len(weight) / len(self._real)
            batch["weight"] = to_tensor(weight, self.device)
        return batch

    @cached_property
    def next(self) -> Rows:
        """Returns the successor of each row, which holds the next observation."""
        # In a replay buffer, the last row's successor is the first.
        index = (self.index + 1) % len(self.table["remaining"])
        return Rows(self.table, index, self.device, self.length, self._real)

    def group(self) -> tuple[Rows, np.ndarray]:
        """Returns each row followed by its groupmates' rows, and which of those (rows, members) are absent.

        A member is absent if it is padding, or the last row of an agent whose group plays on. No critic trains on it.
        """
        offsets = np.pad(self.table["mates"][self.index], ((0, 0), (1, 0)))
        members = (self.index[:, None] + offsets) % len(self.table["remaining"])
        padding = offsets == 0
        padding[:, 0] = False
        return Rows(self.table, members.ravel(), self.device), padding | self.table["removed"][members]

    @property
    def unpadded(self) -> Rows:
        return self if self._real is None else Rows(self.table, self.index[self._real], self.device)

    def without_padding(self, values: Tensor) -> Tensor:
        return values if self._real is None else values[torch.from_numpy(self._real)]

    def mean(self, values: Tensor) -> Tensor:
        """Averages `values` over the rows that are not padding."""
        return self.without_padding(values).mean()

    def mean_squared_error(self, estimates: Tensor, targets: Tensor) -> Tensor:
        return functional.mse_loss(self.without_padding(estimates), self.without_padding(targets))


class Minibatch(dict[str, Tensor]):
    """Holds all the tensors that one gradient step reads. Their shapes are fixed, so that the step can be captured.

    Rows form sequences of `length`. Padding stays in them, and has a `weight` of 0.
    """

    def __init__(self, tensors: Mapping[str, Tensor], length: int = 1) -> None:
        super().__init__(tensors)
        self.length = length

    def obs(self, prefix: str = "") -> list[Tensor]:
        """Returns each sensor's observations: the rows' own, or those that were added with `prefix`."""
        return [each for name, each in self.items() if name.startswith(f"{prefix}obs_")]

    def add_obs(self, prefix: str, obs: Sequence[Tensor]) -> None:
        self.update({f"{prefix}obs_{index}": each for index, each in enumerate(obs)})

    def mean(self, values: Tensor) -> Tensor:
        """Averages `values` (rows, ...) over the rows that are not padding."""
        if "weight" not in self:
            return values.mean()
        return (values.reshape(len(values), -1) * self["weight"]).mean()

    def mean_squared_error(self, estimates: Tensor, targets: Tensor) -> Tensor:
        return self.mean((estimates - targets).square())

    def split(self, parts: int) -> list[Minibatch]:
        """Splits the rows into equal minibatches. They must not be sequences."""
        pieces = zip(*(each.chunk(parts) for each in self.values()), strict=True)
        return [Minibatch(dict(zip(self, each, strict=True)), self.length) for each in pieces]

    def clone(self) -> Minibatch:
        tensors = {name: each.clone(memory_format=torch.contiguous_format) for name, each in self.items()}
        return Minibatch(tensors, self.length)
