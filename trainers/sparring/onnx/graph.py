"""An ONNX graph under construction."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import onnx
import torch
from onnx import helper, numpy_helper
from torch import Tensor

from sparring_envs import __version__

OPSET = 9
Shape = tuple[int, ...]
Rule = Callable[..., str | Sequence[str]]
"""Writes one of torch's operations into a graph, and returns the names of its results."""


class Value(NamedTuple):
    """Names a tensor that depends on the model's inputs."""

    name: str
    shape: Shape
    dtype: torch.dtype = torch.float32


class Unsupported(Exception):
    """Signals an operation that cannot be written as ONNX, or that Unity cannot run. The message says what it was."""


class NotForBarracuda(Unsupported):
    """Signals an operation that Sentis and Inference Engine can run, but Barracuda cannot."""


class Graph:
    """Gathers the nodes, constants, inputs and outputs of an ONNX model."""

    def __init__(self, for_barracuda: bool = False) -> None:
        self.for_barracuda = for_barracuda
        self._nodes: list[onnx.NodeProto] = []
        self._constants: list[onnx.TensorProto] = []
        self._inputs: list[onnx.ValueInfoProto] = []
        self._outputs: list[onnx.ValueInfoProto] = []

    def input(self, name: str, shape: Sequence[int], kind: int = onnx.TensorProto.FLOAT, batched: bool = True) -> None:
        """Declares an input. If it is `batched`, its first axis can have any size."""
        self._inputs.append(helper.make_tensor_value_info(name, kind, ["batch", *shape[1:]] if batched else shape))

    def output(self, name: str, source: str, shape: Sequence[int], whole: bool = False, batched: bool = True) -> None:
        """Declares `source` as an output: of integers if `whole`, and otherwise of floats."""
        kind = onnx.TensorProto.INT64 if whole else onnx.TensorProto.FLOAT
        self._nodes.append(helper.make_node("Identity", [source], [name], f"Identity_{name}"))
        self._outputs.append(helper.make_tensor_value_info(name, kind, ["batch", *shape[1:]] if batched else shape))

    def constant_output(self, name: str, value: Any) -> None:
        """Declares a constant output. Barracuda looks for the constant under the output's own name."""
        array = np.array(value, np.float32)
        if self.for_barracuda:
            self._constants.append(numpy_helper.from_array(array, name))
        else:
            self._nodes.append(helper.make_node("Identity", [self.constant(array)], [name], f"Identity_{name}"))
        self._outputs.append(helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, array.shape))

    def constant(self, value: Any, dtype: type = np.float32) -> str:
        array = value.detach().cpu().numpy() if isinstance(value, Tensor) else value
        self._constants.append(numpy_helper.from_array(np.asarray(array, dtype), f"weight_{len(self._constants)}"))
        return self._constants[-1].name

    def node(self, operator: str, *inputs: Any, **attributes: Any) -> str:
        """Adds a node with one output, and returns that output's name."""
        return self.nodes(operator, inputs, 1, attributes)[0]

    def nodes(self, operator: str, inputs: Sequence[Any], outputs: int, attributes: Mapping[str, Any]) -> list[str]:
        """Adds a node, and returns the names of its outputs.

        An input is a `Value`, the name of one, or else a constant.
        """
        names = [self._name_of(each) for each in inputs]
        name = f"{operator}_{len(self._nodes)}"
        results = [f"{name}_{index}" for index in range(outputs)]
        self._nodes.append(helper.make_node(operator, names, results, name, **attributes))
        return results

    def transposition(self, value: Value) -> list[int] | None:
        """Returns the order of the axes if a Transpose made this value."""
        made = (node for node in self._nodes if node.op_type == "Transpose" and value.name in node.output)
        return next((list(each.ints) for node in made for each in node.attribute), None)

    def refuse_for_barracuda(self, applies: bool, form: str) -> None:
        """Refuses a form that the later engines run, but that Barracuda fails on or gets wrong."""
        if applies and self.for_barracuda:
            raise NotForBarracuda(form)

    def model(self, opset: int = OPSET) -> onnx.ModelProto:
        """Builds the ONNX model, and leaves out whatever no output needs."""
        needed = {output.name for output in self._outputs}
        nodes = []
        for node in reversed(self._nodes):
            if needed.intersection(node.output):
                needed.update(node.input)
                nodes.append(node)
        constants = [constant for constant in self._constants if constant.name in needed]
        opsets = [helper.make_opsetid("", opset)]
        return helper.make_model(
            helper.make_graph(nodes[::-1], "policy", self._inputs, self._outputs, constants),
            ir_version=helper.find_min_ir_version_for(opsets),
            opset_imports=opsets,
            producer_name="sparring",
            producer_version=__version__,
        )

    def _name_of(self, operand: Any) -> str:
        if isinstance(operand, Value):
            return operand.name
        return operand if isinstance(operand, str) else self.constant(operand)
