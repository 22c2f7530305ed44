"""Running standardisation of observations."""

import math
from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch import Tensor, nn

from sparring.base.experience import Table, observations, step_rows
from sparring.base.reward_sensors import unseen_sensors
from sparring.base.state import Stateful
from sparring.networks.custom import encoders_by_index
from sparring.networks.entities import with_presence
from sparring.networks.layers import join
from sparring.networks.shrinking import Shrinker
from sparring.settings.network import NetworkSettings
from sparring_envs import BehaviorSpec
from sparring_envs.records import as_float

_CHUNK = 4096
_MOST_DEVIATIONS = 5
_DIMMED = 1 / 3
"""The value of a full cell in `dimmed_images`. Cells are clipped to it, since stored ones may be dimmed already."""
_ENOUGH_EXAMPLES = 100
"""An unchanging feature of entities counts for half once so many have appeared with it."""
_ROWS_SAMPLED = 32
_ROWS_REMEMBERED = 2000


class RunningMoments(nn.Module):
    """Standardises each value of a vector, or each channel of an image, by its running mean and variance.

    With `prior` it starts as ML-Agents' does, as if it had seen one value of mean 0 and variance 1. That hides values
    which are much smaller than 1, or far from 0.

    A value that is rarely set has a tiny deviation, which magnifies it. With `sparse` the divisor is at least
    0.8 * variance / mean distance: that is the deviation of a normal value, and 0.4 for any that is 0 or 1.
    """

    count: Tensor
    mean: Tensor
    squares: Tensor
    shift: Tensor
    deviation: Tensor
    distances: Tensor | None

    def __init__(self, shape: tuple[int, ...], prior: bool = True, sparse: bool = False) -> None:
        super().__init__()
        self._prior = prior
        size = shape[0]
        # Barracuda needs a constant to have the rank of the images that it is applied to.
        applied = (size,) if len(shape) == 1 else (1, size, 1, 1)
        # In float32, the moments would stop moving after some millions of steps.
        self.register_buffer("count", torch.full((size,), int(prior)))  # A value that a game gains starts its own.
        self.register_buffer("mean", torch.zeros(size, dtype=torch.float64))
        self.register_buffer("squares", torch.full((size,), float(prior), dtype=torch.float64))
        self.register_buffer("shift", torch.zeros(applied))
        self.register_buffer("deviation", torch.ones(applied))
        self.register_buffer("distances", self.squares.clone() if sparse else None)

    @property
    def untouched(self) -> bool:
        first_total = len(self.count) if self._prior else 0
        return int(self.count.sum()) == first_total

    def forward(self, x: Tensor) -> Tensor:
        return ((x - self.shift) / self.deviation).clamp(-_MOST_DEVIATIONS, _MOST_DEVIATIONS)

    def update(self, values: np.ndarray) -> None:
        centred = torch.from_numpy(as_float(values)).movedim(1, -1).flatten(0, -2) - self.mean
        self.count += len(centred)
        move = centred.sum(0) / self.count
        self.mean += move
        self.squares += (centred * (centred - move)).sum(0)
        deviation = (self.squares / self.count).sqrt()
        if self.distances is not None:
            self.distances += (centred - move).abs().sum(0)
            deviation = deviation.maximum(0.8 * self.squares / (self.distances + 1e-30))
        if not self._prior:
            # A value that has not varied must not magnify its own rounding.
            deviation = deviation.maximum(1e-5 * self.mean.abs() + 1e-15)
        self.shift.copy_(self.mean.float().view_as(self.shift))
        self.deviation.copy_(deviation.float().view_as(self.shift))

    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> "RunningMoments":
        # The moments stay on the CPU, since Apple's GPUs have no float64.
        self.shift, self.deviation = fn(self.shift), fn(self.deviation)
        return self


class EntityMoments(RunningMoments):
    """Standardises each feature of a list's entities, and plays down one that never changes within an episode.

    Such a one, as the number on a tile, tells which episode this is, so the few rewarded ones would be memorised. It
    counts in full once many entities have had it.
    """

    examples: Tensor
    """For each feature, the entities that have appeared with it set. It is huge once that has changed."""

    def __init__(self, size: int, prior: bool, sparse: bool) -> None:
        super().__init__((size,), prior, sparse)
        self.register_buffer("examples", torch.zeros(size, dtype=torch.float64))

    def observe(self, lists: np.ndarray, before: np.ndarray) -> None:
        """Takes lists (rows, entities, features), and those a step `before`, which are zeros at an episode's start."""
        if (present := lists.any(2)).any():
            was_present = before.any(2)
            self.examples += torch.from_numpy((lists[present & ~was_present] != 0).sum(0))
            self.examples[torch.from_numpy((lists != before)[present & was_present].any(0))] = 1e30
            self.update(lists[present])
            self.deviation *= (1 + (_ENOUGH_EXAMPLES / self.examples.clamp(min=1)) ** 2).to(self.deviation)


class Normalizer(nn.Module):
    """Prepares observations for the networks: with `normalize`, it standardises the vectors, and perhaps the rest.

    First it shrinks the images that their encoder reads so, unless they come shrunk from a replay. It blanks the
    sensors that are for the trainer, and puts the dials in the place of the reward's parts.
    """

    def __init__(self, spec: BehaviorSpec, settings: NetworkSettings) -> None:
        super().__init__()
        images = [index for index, sensor in enumerate(spec.observation_specs) if len(sensor.shape) == 3]
        self._scrambled = [index for index in images if index in settings.scrambled_images]
        self._dimmed = [index for index in images if index in settings.dimmed_images]
        self.shrink = Shrinker(spec, settings)
        self._unseen = unseen_sensors(spec)
        own = encoders_by_index(spec, settings.encoders)
        lists = [index for index, each in enumerate(spec.observation_specs) if len(each.shape) == 2 and all(each.shape)]
        self.pooled_lists = [index for index in lists if settings.entity_encode_type == "pooling" and index not in own]
        kind = not settings.normalize_all, bool(settings.normalize_sparse)
        ranks = (1, 3) if settings.normalize_all else (1,)
        self._moments = {
            index: RunningMoments(sensor.shape, *kind)
            for index, sensor in enumerate(spec.observation_specs)
            if settings.normalize and len(sensor.shape) in ranks
        }
        for index in self.pooled_lists if settings.normalize else ():
            self._moments[index] = EntityMoments(spec.observation_specs[index].shape[1], *kind)
        for index, moments in self._moments.items():
            self.add_module(str(index), moments)

    @property
    def untouched(self) -> bool:
        """Returns whether the normaliser is in use and has seen nothing yet. A list may stay empty for good."""
        others = [moments for index, moments in self._moments.items() if index not in self.pooled_lists]
        return any(moments.untouched for moments in others or self._moments.values())

    def forward(self, obs: Sequence[Tensor], dials: Tensor | None = None) -> list[Tensor]:
        obs = [x.clamp(max=_DIMMED) if index in self._dimmed else x for index, x in enumerate(self.shrink(obs))]
        prepared = [self._moments[index](x) if index in self._moments else x for index, x in enumerate(obs)]
        for index in self._unseen:
            prepared[index] = dials if dials is not None and index == self._unseen[0] else obs[index] * 0
        for index in self.pooled_lists:
            prepared[index] = with_presence(obs[index], prepared[index])
        for index in self._scrambled:
            # As ML-Agents read them: values with their channels last, taken for channels first.
            prepared[index] = prepared[index].permute(0, 2, 3, 1).reshape(-1, *obs[index].shape[1:])
        return prepared

    def joined(self, obs: Sequence[Tensor], dials: Tensor | None) -> Tensor:
        """Returns what `forward` gives side by side, in fewer operators. All sensors must be normalised vectors."""
        parts = []
        for index, moments in self._moments.items():
            if index in self._unseen:
                zeros = torch.zeros(len(moments.shift), device=moments.shift.device)
                is_dialled = dials is not None and index == self._unseen[0]
                parts.append((dials if is_dialled else obs[index] * 0, zeros, zeros + 1))
            elif obs[index].shape[1]:
                parts.append((obs[index], moments.shift, moments.deviation))
        values, shifts, deviations = zip(*parts, strict=True)
        return ((join(values) - torch.cat(shifts)) / torch.cat(deviations)).clamp(-_MOST_DEVIATIONS, _MOST_DEVIATIONS)

    def update(self, table: Table) -> None:
        rows = step_rows(table)
        columns = observations(self.shrink.table(table))
        for index, moments in self._moments.items():
            size = max(_CHUNK // math.prod(columns[index].shape[2:]), 1)
            for part in (rows[start : start + size] for start in range(0, len(rows), size)):
                values = as_float(columns[index][part])
                if isinstance(moments, EntityMoments):
                    # A trajectory's first row follows another's last, and so counts as unchanged within an episode.
                    before = columns[index][part - (table["position"][part] > 0)]
                    moments.observe(values, before * ~table.get("first", table["position"] == 0)[part, None, None])
                else:
                    moments.update(values.clip(max=_DIMMED) if index in self._dimmed else values)


class ObservationMeans(Stateful):
    """Tracks the recent mean of each vector value and image channel that the normaliser does not see.

    If the game later loses one of them, the networks go on as if it were at that mean.
    """

    saved = ("by_column", "rows")

    def __init__(self, spec: BehaviorSpec, normalizer: Normalizer) -> None:
        normalized = dict(normalizer.named_children())
        self._columns = [
            f"obs_{index}"
            for index, sensor in enumerate(spec.observation_specs)
            if len(sensor.shape) in (1, 3) and str(index) not in normalized
        ]
        self.by_column: dict[str, np.ndarray] = {}
        self.rows = 0

    def update(self, table: Table) -> None:
        stride = len(table["position"]) // _ROWS_SAMPLED + 1
        rows = len(table["position"][::stride])
        self.rows = min(self.rows + rows, _ROWS_REMEMBERED)
        for name in self._columns:
            sample = as_float(table[name][::stride])
            mean = sample.mean(axis=(0, *range(2, sample.ndim)))
            before = self.by_column.get(name, mean)
            self.by_column[name] = before + (mean - before) * np.float32(rows / self.rows)
