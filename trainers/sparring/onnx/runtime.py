"""ONNX Runtime sessions that compute straight from torch's memory."""

from typing import Any

import onnx
import onnxruntime
from torch import Tensor

from sparring.onnx.graph import Unsupported

Session = Any
Binding = Any

# Older builds for Windows do not read the variable that `sparring/__init__.py` sets.
onnxruntime.disable_telemetry_events()


def open_session(model: onnx.ModelProto, threads: int = 1) -> Session:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = 4
    # A thread that spins while it waits would take a core from the game.
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    try:
        return onnxruntime.InferenceSession(model.SerializeToString(), options, providers=["CPUExecutionProvider"])
    except Exception as error:  # Its errors have no common class.
        raise Unsupported(f"a graph that ONNX Runtime refuses ({error})") from error


def bind_input(binding: Binding, name: str, tensor: Tensor) -> None:
    """Lets every run read `tensor` as it is then. It must be contiguous, and must outlive the binding."""
    binding.bind_input(name, "cpu", 0, tensor.detach().numpy().dtype, tuple(tensor.shape), tensor.data_ptr())


def bind_output(binding: Binding, name: str, tensor: Tensor) -> None:
    """Lets every run write into `tensor`."""
    binding.bind_output(name, "cpu", 0, tensor.numpy().dtype, tuple(tensor.shape), tensor.data_ptr())
