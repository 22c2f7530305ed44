"""The exporter's translation of a network, run by ONNX Runtime on weights that go on changing."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from sparring.base.state import Weights
from sparring.onnx.graph import Graph, Unsupported, Value
from sparring.onnx.runtime import memory_of, open_session
from sparring.onnx.unity.operators import RULES, Rule, Shape
from sparring.onnx.unity.tracer import Tracer

Arrays = dict[str, np.ndarray]
Function = Callable[[dict[str, Tensor]], dict[str, Tensor]]


class LiveModel:
    """Runs a function of batches and of a module's weights. The weights are inputs, so that they can change.

    `shapes` are those of one row of each input. It raises `Unsupported` if the exporter cannot translate the function.
    """

    def __init__(self, function: Function, module: torch.nn.Module, shapes: Mapping[str, Shape]) -> None:
        model, twin = (_trace(function, module, shapes, batch) for batch in (7, 11))
        if model != twin:
            raise Unsupported("a tensor or a reshape that is made from the batch size")
        self._session = open_session(model)
        self._outputs = [each.name for each in model.graph.output]

    def bound_to(self, weights: Weights) -> Callable[[Arrays], Arrays]:
        """Returns the function from arrays to arrays. It reads `weights` in place, each time as they are then."""
        binding = self._session.io_binding()
        for name, tensor in weights.items():
            if tensor.dtype == torch.float32:
                binding.bind_input(f"module.{name}", *memory_of(tensor))

        def run(inputs: Arrays) -> Arrays:
            for name, array in inputs.items():
                binding.bind_cpu_input(name, array)
            # Bound anew, since their sizes follow the batch.
            for name in self._outputs:
                binding.bind_output(name)
            self._session.run_with_iobinding(binding)
            return dict(zip(names, binding.copy_outputs_to_cpu(), strict=True))

        names = [name.removeprefix("output.") for name in self._outputs]
        return run


def _trace(function: Function, module: torch.nn.Module, shapes: Mapping[str, Shape], batch: int) -> Any:
    graph = Graph()
    tracer = Tracer(graph, RULES | _more_rules(next(iter(shapes))))
    inputs = {name: tracer.track(torch.ones(batch, *shape), name) for name, shape in shapes.items()}
    for name, tensor in inputs.items():
        graph.input(name, tensor.shape)
    for name, tensor in module.state_dict(keep_vars=True).items():
        if tensor.dtype == torch.float32:
            graph.input(f"module.{name}", tracer.track(tensor, f"module.{name}").shape, batched=False)
    with torch.no_grad(), tracer:
        outputs = function(inputs)
    for name, tensor in outputs.items():
        graph.output(f"output.{name}", tracer.name_of(tensor), tensor.shape, whole=not tensor.is_floating_point())
    return graph.model()


def _more_rules(batched_input: str) -> dict[str, Rule]:
    """Returns the rules that probabilities need. They are kept apart from those that Unity can run."""

    def expand(g: Graph, shape: Shape, x: Value, rows: int) -> str:
        return g.node("Expand", x, g.node("Slice", g.node("Shape", batched_input), starts=[0], ends=[1]))

    def gather(g: Graph, shape: Shape, x: Value, dim: int, index: Value) -> str:
        chosen = g.node("Equal", index, g.constant(np.arange(x.shape[1]), np.int64))
        return g.node("ReduceSum", g.node("Where", chosen, x, 0), axes=[1])

    def addcmul(g: Graph, shape: Shape, *terms: Value, value: float = 1) -> str:
        return g.node("Add", terms[0], g.node("Mul", g.node("Mul", *terms[1:]), value))

    def log_softmax(g: Graph, shape: Sequence[int], x: Value, dim: int) -> str:
        return g.node("LogSoftmax", x, axis=dim)

    return {"expand": expand, "gather": gather, "addcmul": addcmul, "log_softmax": log_softmax}
