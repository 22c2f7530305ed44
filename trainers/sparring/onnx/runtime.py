"""ONNX Runtime sessions that compute straight from torch's memory."""

import logging
from functools import cache
from typing import Any

import onnx
from torch import Tensor

from sparring.onnx.graph import Unsupported

logger = logging.getLogger(__name__)


@cache
def load_runtime() -> Any:
    """Returns the module `onnxruntime`, or None if it cannot be loaded."""
    try:
        import onnxruntime
    except ImportError as error:
        fix = "Install it again. On Windows, update the Visual C++ Redistributable."
        logger.warning("ONNX Runtime cannot be loaded (%s), so training is slower. %s", error, fix)
        return None
    # Older builds for Windows do not read the variable that `sparring/__init__.py` sets.
    onnxruntime.disable_telemetry_events()
    return onnxruntime


def open_session(model: onnx.ModelProto, threads: int = 1) -> Any:
    if not (onnxruntime := load_runtime()):
        raise Unsupported("no ONNX Runtime")
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = 4
    # A thread that spins while it waits would take a core from the game.
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    # On Apple's M4 and later, it would cache a convolution's weights, which keep changing.
    options.add_session_config_entry("mlas.disable_kleidiai", "1")
    try:
        return onnxruntime.InferenceSession(model.SerializeToString(), options, providers=["CPUExecutionProvider"])
    except Exception as error:  # Its errors have no common class.
        raise Unsupported(f"a graph that ONNX Runtime refuses ({error})") from error


def memory_of(tensor: Tensor) -> tuple[Any, ...]:
    """Returns the arguments that bind a tensor, so that every run reads or writes it in place.

    It must be contiguous, and must outlive the binding.
    """
    return "cpu", 0, tensor.detach().numpy().dtype, tuple(tensor.shape), tensor.data_ptr()
