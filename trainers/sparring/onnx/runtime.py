"""ONNX Runtime sessions that compute straight from torch's memory."""

from typing import Any

import onnx
import onnxruntime
from torch import Tensor

from sparring.onnx.graph import Unsupported

# Older builds for Windows do not read the variable that `sparring/__init__.py` sets.
onnxruntime.disable_telemetry_events()


def open_session(model: onnx.ModelProto, threads: int = 1) -> Any:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = 4
    # A thread that spins while it waits would take a core from the game.
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    try:
        return onnxruntime.InferenceSession(model.SerializeToString(), options, providers=["CPUExecutionProvider"])
    except Exception as error:  # Its errors have no common class.
        raise Unsupported(f"a graph that ONNX Runtime refuses ({error})") from error


def memory_of(tensor: Tensor) -> tuple[Any, ...]:
    """Returns the arguments that bind a tensor, so that every run reads or writes it in place.

    It must be contiguous, and must outlive the binding.
    """
    return "cpu", 0, tensor.detach().numpy().dtype, tuple(tensor.shape), tensor.data_ptr()
