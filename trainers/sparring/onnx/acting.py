"""The exporter's translation of a network, run by ONNX Runtime on weights that go on changing."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np
import torch

from sparring.base.state import Weights
from sparring.onnx.graph import Graph, Rule, Shape, Value
from sparring.onnx.runtime import memory_of, open_session
from sparring.onnx.unity.operators import RULES
from sparring.onnx.unity.tracer import Function, trace

Arrays = dict[str, np.ndarray]


class LiveModel:
    """Runs a function of batches and of a module's weights. The weights are inputs, so that they can change.

    `shapes` are those of one row of each input. It raises `Unsupported` if the exporter cannot translate the function.
    """

    def __init__(self, function: Function, module: torch.nn.Module, shapes: Mapping[str, Shape]) -> None:
        state = module.state_dict(prefix="module.", keep_vars=True)
        model = trace(
            lambda inputs: {f"output.{name}": each for name, each in function(inputs).items()},
            shapes,
            RULES | _more_rules(next(iter(shapes))),
            weights={name: each for name, each in state.items() if each.dtype == torch.float32},
        )
        self._session = open_session(model)
        self._outputs = [each.name for each in model.graph.output]

    def bound_to(self, weights: Weights) -> Callable[[Arrays], Arrays]:
        """Returns the function from arrays to arrays. It reads `weights` in place, each time as they are then."""
        binding = self._session.io_binding()
        for name, tensor in weights.items():
            if tensor.dtype == torch.float32:
                binding.bind_input(f"module.{name}", *memory_of(tensor))
        names = [name.removeprefix("output.") for name in self._outputs]

        def run(inputs: Arrays) -> Arrays:
            for name, array in inputs.items():
                binding.bind_cpu_input(name, array)
            # Bound anew, since their sizes follow the batch.
            for name in self._outputs:
                binding.bind_output(name)
            self._session.run_with_iobinding(binding)
            return dict(zip(names, binding.copy_outputs_to_cpu(), strict=True))

        return run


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
