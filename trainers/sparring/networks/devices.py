"""Where to compute, and with how many threads."""

import logging
import math
import shutil
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, nullcontext
from itertools import pairwise
from typing import NamedTuple

import torch

from sparring.base.errors import SparringError
from sparring.networks.entities import POOLED_WIDTH
from sparring.networks.shrinking import Shrinker
from sparring.settings.behavior import BehaviorSettings
from sparring.settings.run import TorchSettings
from sparring_envs import BehaviorSpec
from sparring_envs.system import usable_cores

logger = logging.getLogger(__name__)

CPU = torch.device("cpu")
_GET_CUDA = "Install a CUDA build of torch, as https://pytorch.org/get-started/locally/ shows."
_MPS_TURN = threading.Lock()
"""Held by the behavior that is learning on MPS, which can crash if two threads use it."""
_MAX_THREADS = 8
_UPDATES_ON_ONE_THREAD = 10
# In multiplications for one minibatch's forward pass. Below each, setting it up takes longer than it saves.
_WORK_PER_THREAD = 10_000_000
_WORK_FOR_BFLOAT16 = 30_000_000
_WORK_FOR_GPU = 10_000_000
# Above this, the products take nearly all of a step's time, and torch computes those faster than ONNX Runtime.
_MOST_WORK_TO_CAPTURE = 25_000_000


class Placement(NamedTuple):
    """Says where and how one behavior computes."""

    device: torch.device = CPU
    acting_device: torch.device = CPU
    threads: int = 1
    bfloat16: bool = False
    capture: bool = False
    """Whether gradient steps are captured once and replayed."""
    repeatable: bool = True
    """Whether the run has a seed, so that nothing may follow the machine's load. Thread counts change the rounding."""

    @property
    def cuda_graphs(self) -> bool:
        return self.capture and self.device.type == "cuda"


ONE_CORE = Placement()


def choose_device(name: str | None) -> torch.device:
    """Returns the device that `--torch-device` names, or else the GPU if CUDA is available, or else the CPU."""
    has_cuda = torch.cuda.is_available()
    default = "cuda" if has_cuda else "cpu"
    wanted = (name or default).lower()
    device = torch.device(wanted)
    if device.type == "cuda" and not has_cuda:
        raise SparringError(f"--torch-device is {name}, but torch {torch.__version__} finds no CUDA. {_GET_CUDA}")
    if device.type == "cuda" and int(wanted.partition(":")[2] or 0) >= torch.cuda.device_count():
        raise SparringError(f"--torch-device is {name}, but the last GPU is cuda:{torch.cuda.device_count() - 1}.")
    if device.type == "mps" and not torch.backends.mps.is_available():
        raise SparringError("--torch-device is mps, which needs a Mac with Apple silicon. Use cpu.")
    if device.type == "mps" and torch.__version__ < "2.5":
        raise SparringError(f"--torch-device mps needs torch 2.5, not {torch.__version__}. Update it, or use cpu.")
    if name is None and not has_cuda and shutil.which("nvidia-smi"):
        message = "This machine has an NVIDIA driver, but torch %s cannot use it. %s"
        logger.warning(message, torch.__version__, _GET_CUDA)
    card = f" ({torch.cuda.get_device_name(device)})" if device.type == "cuda" else ""
    logger.info("Computing on %s%s.", device, card)
    return device


def place(device: torch.device, wanted: TorchSettings, spec: BehaviorSpec, settings: BehaviorSettings) -> Placement:
    """Chooses one behavior's devices, thread count and precision.

    It goes by the network's size rather than by a timing, so that a seeded run repeats.
    """
    network = settings.network_settings
    kind, widths = network.vis_encode_type, network.widths
    shapes = [sensor.shape for sensor in Shrinker(spec, network).spec.observation_specs]
    # The multiplications that an encoder spends on each value, by the sensor's axes.
    costs = {1: widths[0], 2: POOLED_WIDTH if network.entity_encode_type == "pooling" else 128}
    inputs = sum(math.prod(shape) * costs.get(len(shape), 128) for shape in shapes)
    work = (inputs + sum(a * b for a, b in pairwise(widths))) * settings.hyperparameters.batch_size
    has_images = any(len(shape) == 3 for shape in shapes)
    if wanted.device is None and work < _WORK_FOR_GPU:
        device = CPU
    if device != CPU:
        # A few vectors take less time on the CPU than the transfer to the GPU does.
        # And MPS can crash if one thread acts on it while another learns.
        acting = device if device.type != "mps" and has_images else CPU
        return Placement(device, acting, capture=wanted.cuda_graphs and device.type == "cuda")
    threads = max(min(work // _WORK_PER_THREAD, usable_cores(), _MAX_THREADS), 1)
    bfloat16 = wanted.precision == "auto" and work > _WORK_FOR_BFLOAT16 and _has_bfloat16()
    # Only DAC shrinks the images for `keypoints` before its gradient step.
    convolves = (
        has_images
        and kind not in ("fully_connected", "polar")
        and (kind, settings.trainer_type) != ("keypoints", "dac")
    )
    capture = work < _MOST_WORK_TO_CAPTURE and not convolves
    return Placement(threads=threads, bfloat16=bfloat16, capture=capture)


def _has_bfloat16() -> bool:
    """Returns whether the CPU has bfloat16 in hardware. Where torch has to imitate it, it is slower than float32."""
    is_supported = getattr(torch.cpu, "_is_avx512_bf16_supported", None)
    return is_supported is not None and bool(is_supported())


def fits_on_gpu(size: int, device: torch.device) -> bool:
    """Returns whether `size` bytes fit in the GPU's free memory.

    As much again must be spare, for the gradients and for the games' own graphics.
    """
    return device.type == "cuda" and 2 * size < torch.cuda.mem_get_info(device)[0]


@contextmanager
def torch_threads(count: int) -> Iterator[None]:
    """Sets torch's thread count inside a `with` block.

    Setting the count empties torch's cache of compiled kernels, even if it stays the same.
    """
    before = torch.get_num_threads()
    with ExitStack() as stack:
        if count != before:
            torch.set_num_threads(count)
            stack.callback(torch.set_num_threads, before)
        yield


class LearnerThreads:
    """Gives each update its torch threads, or only one while the machine is busy.

    Threads that get no more than one core between them wait for each other, and are slower than one would be.
    On MPS, behaviors take turns.
    """

    def __init__(self, placement: Placement) -> None:
        self._placement = placement
        self._updates_until_retry = 0

    @contextmanager
    def for_update(self) -> Iterator[None]:
        count = 1 if self._updates_until_retry > 0 else self._placement.threads
        self._updates_until_retry -= 1
        started, cpu_seconds = time.perf_counter(), time.process_time()
        with _MPS_TURN if self._placement.device.type == "mps" else nullcontext(), torch_threads(count):
            yield
        starved = time.process_time() - cpu_seconds < 1.1 * (time.perf_counter() - started)
        if count > 1 and starved and not self._placement.repeatable:
            self._updates_until_retry = _UPDATES_ON_ONE_THREAD
