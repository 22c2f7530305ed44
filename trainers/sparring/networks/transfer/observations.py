"""The normalisers and encoders of a changed game's sensors."""

from itertools import accumulate

import numpy as np
import torch
from torch import Tensor

from sparring.base.state import Weights, weights_under
from sparring.networks.attention import ENTITY_WIDTH
from sparring.networks.body import ObservationEncoder
from sparring.networks.entities import IN_PLACE, POOLED_WIDTH, PoolingEncoder
from sparring.networks.normalizer import Normalizer
from sparring.networks.transfer.change import GameChange
from sparring.networks.transfer.layers import Inputs, kept_inputs, move_linear, put, remove, take
from sparring.networks.transfer.positions import NEW, Positions, all_new, gathered, nested, resized, unchanged
from sparring.settings.network import NetworkSettings
from sparring.settings.transfer import ListChange

_MOMENTS = ("count", "mean", "squares", "shift", "deviation", "distances", "examples")
Encoders = tuple[ObservationEncoder, ObservationEncoder]
"""Before the change, and after it."""


def move_normalizer(weights: Weights, fresh: Weights, prefix: str, change: GameChange) -> None:
    old = remove(weights, prefix)
    for index, (source, values) in enumerate(change.sensors):
        for name in _MOMENTS:
            blank, before = fresh.get(f"{prefix}.{index}.{name}"), old.get(f"{source}.{name}")
            if before is not None:
                fill = 0 if blank is None else blank
                value_axis = 1 if before.dim() > 1 else 0
                if values.colours == (3, 1):  # Gray is the mean of the colours.
                    means = before.double().unflatten(value_axis, (-1, 3)).mean(value_axis + 1)
                    before = means.repeat_interleave(3, value_axis).to(before.dtype)
                weights[f"{prefix}.{index}.{name}"] = take(before, values, value_axis, fill)
            elif blank is not None and source is None:
                weights[f"{prefix}.{index}.{name}"] = blank


def move_encoder(
    weights: Weights,
    fresh: Weights,
    body: str,
    change: GameChange,
    networks: tuple[NetworkSettings, NetworkSettings],
    means: list[Tensor],
) -> tuple[Inputs, Inputs]:
    """Moves each sensor's encoder to its new place. Returns all the encoded features, and the goal signals'."""
    prefix = f"{body}.encoder"
    before, now = ObservationEncoder(change.old, networks[0]), ObservationEncoder(change.new, networks[1])
    before.load_state_dict(weights_under(weights, prefix))
    normalizer = Normalizer(change.old, networks[0])
    sensors = change.old.observation_specs
    typical = [
        (mean.view(-1, 1, 1) if len(each.shape) == 3 else mean).expand(1, *each.shape)
        for mean, each in zip(means, sensors, strict=True)
    ]
    for index in normalizer.pooled_lists:  # As if they were empty.
        typical[index] = torch.zeros(1, sensors[index].shape[0], sensors[index].shape[1] + 1)
    mean_features, mean_goals = before.eval()(normalizer.shrink(typical))
    encoders = remove(weights, f"{prefix}.sensors")
    encoded = {}
    for index, width in now.widths.items():
        source, values = change.sensors[index]
        if source not in before.widths:
            put(weights, f"{prefix}.sensors.{index}", weights_under(fresh, f"{prefix}.sensors.{index}"))
            encoded[index] = all_new(width)
        elif str(source) in before.sensors and isinstance(before.sensors[str(source)], torch.nn.Flatten):
            encoded[index] = nested(values, unchanged(width // len(values.sources)))
        elif str(source) in before.sensors:
            encoder = weights_under(encoders, str(source))
            put(weights, f"{prefix}.sensors.{index}", _with_channels(encoder, Inputs(values, means[source])))
            encoded[index] = unchanged(before.widths[source])
        else:
            encoded[index] = values

    def side_by_side(old: list[int], new: list[int], mean: Tensor | None) -> Inputs:
        *starts, size = accumulate((before.widths[index] for index in old), initial=0)
        start_of: dict[int | None, int] = dict(zip(old, starts, strict=True))
        found = [(encoded[index], start_of.get(change.sensors[index].source)) for index in new]
        parts = [(all_new(len(each.sources)), 0) if start is None else (each, start) for each, start in found]
        return Inputs(gathered(parts, size), torch.zeros(0) if mean is None else mean[0, :size])

    features = side_by_side(list(before.widths), list(now.widths), mean_features)
    entities = _move_entities(weights, fresh, f"{prefix}.entities", change, (before, now), features)
    pooled = Inputs(entities, mean_features[0, features.positions.old_size :])
    goals, scales = side_by_side(before.goals, now.goals, mean_goals), remove(weights, f"{prefix}.scales")
    for name, layer in now.scales.items():
        if moved := weights_under(scales, str(change.sensors[int(name)].source)):
            put(weights, f"{prefix}.scales.{name}", moved)
            move_linear(weights, f"{prefix}.scales.{name}", goals)
            for key in (f"{prefix}.scales.{name}.weight", f"{prefix}.scales.{name}.bias"):
                weights[key] = take(weights[key], encoded[int(name)], 0)
        else:
            put(weights, f"{prefix}.scales.{name}", {key: 0 * each for key, each in layer.state_dict().items()})
    return features + pooled, goals


def _with_channels(encoder: Weights, channels: Inputs) -> Weights:
    """Rearranges the channels that an image encoder's first layers read: convolutions, or over all pixels."""
    first = ["colours", "pixels"] if "places" in encoder else [next(iter(encoder)).rpartition(".")[0]]
    for layer in () if channels.positions.unchanged else first:
        pixels = encoder[f"{layer}.weight"].shape[1] // channels.positions.old_size
        if colours := channels.positions.colours:
            encoder[f"{layer}.weight"] = _for_other_colours(encoder[f"{layer}.weight"], colours[0], pixels)
        inputs = Inputs(nested(channels.positions, unchanged(pixels)), channels.means.repeat_interleave(pixels))
        move_linear(encoder, layer, inputs)
    return encoder


def _for_other_colours(weight: Tensor, channels: int, pixels: int) -> Tensor:
    """Rescales the first layer of a camera that had `channels` in a frame, before `recoloured` rearranges it.

    Unity's gray is the mean of the three colours. So each colour gets a third of gray's weights. Gray gets the sum of
    all three, which is put in the place of green.
    """
    if channels == 1:
        return weight / 3
    by_colour = weight.unflatten(1, (-1, 3, pixels))
    in_green = torch.zeros_like(by_colour)
    in_green[:, :, 1] = by_colour.sum(2)
    return in_green.flatten(1, 3)


def _move_entities(
    weights: Weights, fresh: Weights, prefix: str, change: GameChange, encoders: Encoders, own: Inputs
) -> Positions:
    """Moves the encoder of entity lists, and returns the positions of its output."""
    old, moved = remove(weights, prefix), weights_under(fresh, prefix)
    before, now = encoders
    has_old_list = any(change.sensors[index].source in before.lists for index in now.lists)
    if has_old_list and type(before.entities) is type(now.entities):
        move = _move_pooling if isinstance(now.entities, PoolingEncoder) else _move_attention
        positions = move(old, moved, change, encoders, own)
    else:
        old_size, size = (each.entities.size if each.entities else 0 for each in encoders)
        positions = Positions(np.full(size, NEW), old_size)
    put(weights, prefix, moved)
    return positions


def _move_pooling(old: Weights, moved: Weights, change: GameChange, encoders: Encoders, own: Inputs) -> Positions:
    """Puts a `PoolingEncoder`'s `old` weights among the untrained ones in `moved`."""
    before, now = encoders
    put(moved, "shared", weights_under(old, "shared"))
    if "own.weight" in moved:
        put(
            moved,
            "own",
            weights_under(old, "own") or {key: 0 * each for key, each in weights_under(moved, "own").items()},
        )
    if "own.weight" in moved and "own.weight" in old:
        move_linear(moved, "own", own)
    shapes = [change.old.observation_specs[index].shape for index in before.lists]
    starts = list(accumulate((min(count, IN_PLACE) * (width + 1) for count, width in shapes), initial=POOLED_WIDTH))
    parts = [(unchanged(POOLED_WIDTH), 0)]
    for place, index in enumerate(now.lists):
        source, values = change.sensors[index]
        count = min(change.new.observation_specs[index].shape[0], IN_PLACE)
        if source not in before.lists:
            parts.append((all_new(count * (len(values.sources) + 1)), 0))
            continue
        was = before.lists.index(source)
        features = Inputs(values, torch.zeros(values.old_size)) + kept_inputs(1)
        put(moved, f"lists.{place}", weights_under(old, f"lists.{was}"))
        move_linear(moved, f"lists.{place}", features)
        if "own.weight" in old and "own.weight" not in moved:
            moved[f"lists.{place}.bias"] = (
                moved[f"lists.{place}.bias"] + old["own.weight"] @ own.means + old["own.bias"]
            )
        places = resized(min(shapes[was][0], IN_PLACE), count, ListChange(), "")
        parts.append((nested(places, features.positions), starts[was]))
    return gathered(parts, starts[-1])


def _move_attention(old: Weights, moved: Weights, change: GameChange, encoders: Encoders, own: Inputs) -> Positions:
    """Puts an `EntityEncoder`'s `old` weights among the untrained ones in `moved`."""
    before, now = (each.lists for each in encoders)
    moved |= {name: each for name, each in old.items() if name.startswith("attention.")}
    had_own, has_own = "own.weight" in old, "own.weight" in moved
    mean_own = torch.zeros(0)
    if had_own:
        mean_own = torch.nn.functional.silu(old["own.weight"] @ own.means + old["own.bias"])
    if had_own and has_own:
        put(moved, "own", weights_under(old, "own"))
        move_linear(moved, "own", own)
    own_width = ENTITY_WIDTH if has_own else 0
    beside = Inputs(resized(len(mean_own), own_width, ListChange(), ""), mean_own)
    for place, index in enumerate(now):
        source, values = change.sensors[index]
        if source in before:
            put(moved, f"lists.{place}", weights_under(old, f"lists.{before.index(source)}"))
            move_linear(moved, f"lists.{place}", beside + Inputs(values, torch.zeros(values.old_size)))
    return unchanged(ENTITY_WIDTH)
