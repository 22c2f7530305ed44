"""One gradient step of any algorithm, captured once for each shape of minibatch and then replayed."""

import logging
import threading
from collections.abc import Callable, Hashable, Mapping, Sequence
from functools import partial

import torch
from torch import Tensor

from sparring.base.rows import Minibatch
from sparring.networks.adam import Adam
from sparring.networks.devices import Placement
from sparring.onnx.gradients.recorder import record
from sparring.onnx.graph import Unsupported

logger = logging.getLogger(__name__)

Objective = Callable[[Minibatch], tuple[Sequence[Tensor], Mapping[str, Tensor]]]
"""A pure function from a minibatch to one loss for each optimizer, and to single numbers to report, by tag."""
Replay = Callable[[], Sequence[Tensor]]

_MOST_SHAPES = 8
_WARM_UP_STEPS = 3
_CAPTURING = threading.Lock()
"""A process can capture only one CUDA graph at a time."""


class GradientStep:
    """Computes an objective's gradients, and lets the optimizers apply them.

    On a small network, calling an operator costs more than computing it. So the gradients are replayed as a CUDA
    graph on a GPU, and by ONNX Runtime on a CPU. Where that is not wanted or not possible, torch computes them.
    """

    def __init__(self, objective: Objective, optimizers: Sequence[Adam], placement: Placement) -> None:
        self._objective = objective
        self._optimizers = optimizers
        self._placement = placement
        self._may_capture = placement.capture
        self._captured: dict[Hashable, tuple[Minibatch, Replay]] = {}
        self._tags: list[str] = []
        self._totals: Tensor | int = 0
        self._count = 0

    def __call__(self, minibatch: Minibatch, learning_rate: float) -> None:
        metrics, *gradients = self.gradients(minibatch)
        for optimizer in self._optimizers:
            count = optimizer.gradient_count
            optimizer.apply_gradients(gradients[:count], learning_rate)
            del gradients[:count]
        self._totals = self._totals + metrics
        self._count += 1

    def gradients(self, minibatch: Minibatch) -> Sequence[Tensor]:
        """Returns the metrics as one vector, then each optimizer's gradients. The next call may overwrite them."""
        shapes = tuple((name, tensor.shape) for name, tensor in minibatch.items())
        if shapes not in self._captured and self._may_capture and len(self._captured) < _MOST_SHAPES:
            self._capture(shapes, minibatch.clone())
        if shapes not in self._captured:
            return self._compute(minibatch)
        inputs, replay = self._captured[shapes]
        for name, tensor in inputs.items():
            tensor.copy_(minibatch[name])
        try:
            return replay()
        except Unsupported as error:
            self._captured.clear()
            self._stop_capturing(error)
            return self._compute(minibatch)

    def take_means(self) -> dict[str, float]:
        """Returns each metric's mean over the steps since the last call."""
        means = (self._totals / self._count).tolist() if isinstance(self._totals, Tensor) else []
        self._totals = self._count = 0
        return dict(zip(self._tags, means, strict=False))

    def _compute(self, minibatch: Minibatch) -> list[Tensor]:
        losses, metrics = self._objective(minibatch)
        self._tags = list(metrics)
        outputs = [torch.stack([each.detach() for each in metrics.values()])]
        for optimizer, loss in zip(self._optimizers, losses, strict=True):
            outputs += optimizer.gradients(loss, retain_graph=optimizer is not self._optimizers[-1])
        return outputs

    def _capture(self, shapes: Hashable, inputs: Minibatch) -> None:
        device = self._placement.device
        compute = partial(self._compute, inputs)
        try:
            replay = _cuda_graph(compute, device) if device.type == "cuda" else record(compute, self._placement.threads)
        except (Unsupported, RuntimeError) as error:
            self._stop_capturing(error)
        else:
            self._captured[shapes] = inputs, replay

    def _stop_capturing(self, cause: Exception) -> None:
        self._may_capture = False
        level = logging.WARNING if self._placement.device.type == "cuda" else logging.INFO
        logger.log(level, "The gradient step cannot be captured, so torch computes it, more slowly: %s", cause)


def _cuda_graph(function: Replay, device: torch.device) -> Replay:
    """Captures `function` as a CUDA graph. This has never run on a GPU, so only `--cuda-graphs` turns it on."""
    graph = torch.cuda.CUDAGraph()
    # A capture that fails would leave its own stream the current one.
    with _CAPTURING, torch.cuda.device(device), torch.cuda.stream(torch.cuda.current_stream(device)):
        # Libraries set themselves up on their first calls, which must not be captured.
        stream = torch.cuda.Stream()
        stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(stream):
            for _ in range(_WARM_UP_STEPS):
                function()
        torch.cuda.current_stream().wait_stream(stream)
        with torch.cuda.graph(graph, capture_error_mode="thread_local"):
            outputs = function()

    def replay() -> Sequence[Tensor]:
        graph.replay()
        return outputs

    return replay
