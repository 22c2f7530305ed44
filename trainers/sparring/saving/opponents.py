"""The snapshots of self-play's league, in a file beside the checkpoints, which then need only name them."""

import logging
import zlib
from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path

import numpy as np
import torch

from sparring.base.files import write_atomically
from sparring.base.state import Weights

logger = logging.getLogger(__name__)


def name_of(weights: Weights) -> str:
    """Returns a snapshot's name, which is its checksum, so that an older checkpoint never finds other weights by it."""
    checksum = 0
    for tensor in weights.values():
        checksum = zlib.crc32(tensor.numpy().tobytes(), checksum)
    return f"{checksum:08x}"


def write_opponents(path: Path, named: Mapping[str, Weights]) -> None:
    arrays = {f"{name}/{key}": tensor.numpy() for name, each in named.items() for key, tensor in each.items()}
    write_atomically(path, lambda file: np.savez(file, **arrays))  # type: ignore[arg-type]


def read_opponents(path: Path) -> dict[str, Weights]:
    """Returns the snapshots by name, or none if the file is missing or damaged."""
    found: dict[str, Weights] = defaultdict(dict)
    try:
        with np.load(path, allow_pickle=False) as file:
            for entry in file.files:
                name, _, key = entry.partition("/")
                found[name][key] = torch.from_numpy(file[entry])
    except Exception as error:
        logger.warning("%s cannot be read (%s), so self-play goes on with new snapshots.", path, error)
        return {}
    return found
