"""The dials of a model that plays by itself: each is fixed, or else read from the game's Dials sensor."""

from collections.abc import Mapping

import torch
from torch import Tensor
from torch.nn import functional

from sparring.networks.weighing import SPAN, Weighing


def model_dials(weighing: Weighing, fixed: Mapping[str, float], obs: list[Tensor]) -> Tensor:
    """Returns the positions (rows, named parts) for raw observations."""
    positions = torch.from_numpy(weighing.positions(fixed))
    count, sensor = len(positions), weighing.live_sensor
    if not (sensor and (live := weighing.live(fixed))):
        return functional.linear(obs[weighing.sensor], torch.zeros(count, count), positions)
    to_share, start, spans = torch.zeros(count, len(sensor.names)), torch.zeros(count), torch.zeros(count)
    for name in live:
        (low, high), index = weighing.ranges[name], weighing.names.index(name)
        to_share[index, sensor.names.index(name)], start[index] = 1 / (high - low), -low / (high - low)
        positions[index], spans[index] = weighing.position(name, low), SPAN
    shares = functional.linear(obs[sensor.place], to_share, start).clamp(0, 1)
    return functional.linear(shares, spans.diag(), positions)
