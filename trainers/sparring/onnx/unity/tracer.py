"""Runs torch code and writes each call that depends on the inputs into a graph.

Unlike `torch.fx`, this sees real shapes, so ordinary code such as `x.reshape(len(x), -1)` needs no care.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import onnx
import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves, tree_map_only

from sparring.base.state import Weights
from sparring.onnx.graph import Graph, Rule, Shape, Unsupported, Value

_READS_VALUES = ("item", "bool", "int", "float", "index", "tolist", "numpy", "array", "setitem")
Function = Callable[[dict[str, Tensor]], dict[str, Tensor]]


def trace(
    function: Function,
    shapes: Mapping[str, Shape],
    rules: Mapping[str, Rule],
    weights: Weights | None = None,
    constants: Mapping[str, Any] | None = None,
    for_barracuda: bool = False,
) -> onnx.ModelProto:
    """Translates a function of batches. `shapes` are those of one row of each input.

    `weights` become further inputs, and `constants` further outputs. It raises `Unsupported` if `rules` do not suffice.
    """

    def with_batch(size: int) -> onnx.ModelProto:
        graph = Graph(for_barracuda)
        tracer = _Tracer(graph, rules)
        inputs = {name: torch.ones(size, *shape) for name, shape in shapes.items()}
        for name, tensor in (inputs | (weights or {})).items():
            tracer.track(tensor, name)
            graph.input(name, tensor.shape, batched=name in inputs)
        with torch.no_grad(), torch.random.fork_rng(devices=[]), tracer:
            outputs = function(inputs)
        for name, value in (constants or {}).items():
            graph.constant_output(name, value)
        for name, tensor in outputs.items():
            value = tracer.symbolic(tensor)
            if not isinstance(value, Value):
                raise Unsupported("an output that does not depend on the observations")
            graph.output(name, value.name, tensor.shape, whole=not tensor.is_floating_point())
        return graph.model()

    # Whatever was worked out from the batch size is frozen into the graph, and so shows as a difference.
    model = with_batch(7)
    if model != with_batch(11):
        raise Unsupported("a tensor or a reshape that is made from the batch size")
    return model


class _Tracer(TorchFunctionMode):
    """Translates torch calls into ONNX nodes as they run."""

    def __init__(self, graph: Graph, rules: Mapping[str, Rule]) -> None:
        super().__init__()
        self._rules = rules
        self._graph = graph
        # The tensors are held, so that no other takes their ids.
        self._values: dict[int, tuple[Tensor, Value]] = {}

    def track(self, tensor: Tensor, name: str) -> None:
        """Marks `tensor` as the graph's value `name`, so that calls on it are traced."""
        self._values[id(tensor)] = tensor, Value(name, tuple(tensor.shape))

    def symbolic(self, tensor: Tensor) -> Value | Tensor:
        """Returns the graph's value for a tensor that is traced, and any other tensor as it is."""
        return self._values[id(tensor)][1] if id(tensor) in self._values else tensor

    def __torch_function__(self, func: Any, types: Any, args: Sequence[Any] = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        seen = any(id(each) in self._values for each in tree_leaves((args, kwargs)))
        symbolic_args, symbolic_kwargs = tree_map_only(Tensor, self.symbolic, (args, kwargs))
        result = func(*args, **kwargs)
        name = func.__name__.strip("_")
        tensors = [each for each in (result if isinstance(result, tuple | list) else [result]) if torch.is_tensor(each)]
        if not seen or not tensors:
            if seen and name in _READS_VALUES:
                raise Unsupported(f"{func.__name__}, which reads or writes single values")
            return result
        if result is args[0] and name == "float":
            return result
        if name in ("iadd", "isub", "imul", "idiv", "itruediv"):
            name = name[1:]
        if name not in self._rules:
            if name == "get":  # A property, such as `T`, whose descriptor has its name.
                descriptor = getattr(func, "__self__", None)
                name = getattr(descriptor, "__name__", name)
            raise Unsupported(name)
        try:
            names = self._rules[name](self._graph, tuple(tensors[0].shape), *symbolic_args, **symbolic_kwargs)
        except (TypeError, AttributeError):
            raise Unsupported(f"{name} with these arguments") from None
        for tensor, each in zip(tensors, [names] if isinstance(names, str) else names, strict=True):
            self.track(tensor, each)
        return result
