"""Where to compute, and with how many threads."""

import logging
import shutil
from collections.abc import Iterator
from contextlib import contextmanager

import torch

from sparring.errors import SparringError
from sparring_envs import BehaviorSpec
from sparring_envs.system import usable_cores

logger = logging.getLogger(__name__)

CPU = torch.device("cpu")
_GET_CUDA = "Install a CUDA build of torch, as https://pytorch.org/get-started/locally/ shows."
_WORK_PER_THREAD = 10_000_000
"""Multiplications in a minibatch's forward pass. With fewer, waking a thread costs more than it saves."""
_MAX_THREADS = 8


def choose_device(name: str | None) -> torch.device:
    has_cuda = torch.cuda.is_available()
    device = torch.device(name.lower() if name else "cuda" if has_cuda else "cpu")
    if device.type == "cuda" and not has_cuda:
        raise SparringError(f"--torch-device is {name}, but torch {torch.__version__} finds no CUDA. {_GET_CUDA}")
    if device.type == "cuda" and int(name.partition(":")[2] or 0 if name else 0) >= torch.cuda.device_count():
        raise SparringError(f"--torch-device is {name}, but the last card is cuda:{torch.cuda.device_count() - 1}.")
    if device.type == "mps" and not torch.backends.mps.is_available():
        raise SparringError("--torch-device is mps, which needs a Mac with Apple silicon. Use cpu.")
    if name is None and not has_cuda and shutil.which("nvidia-smi"):
        logger.warning(
            "This machine has an NVIDIA driver, but torch %s cannot use it. %s", torch.__version__, _GET_CUDA
        )
    logger.info(
        "Computing on %s.",
        f"{device} ({torch.cuda.get_device_name(device)})" if device.type == "cuda" else device,
    )
    return device


def acting_device(device: torch.device, spec: BehaviorSpec) -> torch.device:
    """A few vectors take less time on the CPU than the trip to a GPU does."""
    return device if any(len(sensor.shape) == 3 for sensor in spec.observation_specs) else CPU


def threads_for(work: int) -> int:
    return max(min(work // _WORK_PER_THREAD, usable_cores(), _MAX_THREADS), 1)


@contextmanager
def torch_threads(count: int) -> Iterator[None]:
    before = torch.get_num_threads()
    torch.set_num_threads(count)
    try:
        yield
    finally:
        torch.set_num_threads(before)
