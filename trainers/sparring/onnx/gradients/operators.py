"""The operators that a gradient step can be recorded with.

A rule writes one of torch's operators as ONNX nodes. It is given the graph, the shape and type of the (first) result,
and torch's own arguments. A decomposition writes an operator in plain torch, in terms of those that have rules.
An argument that neither declares makes the operator unsupported, so its backward pass only ever sees the default.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from onnx import TensorProto
from torch import Tensor

from sparring.onnx.graph import Graph, Rule, Unsupported, Value

OPSET = 18
ELEMENT_TYPES = {torch.float32: TensorProto.FLOAT, torch.int64: TensorProto.INT64, torch.bool: TensorProto.BOOL}


def _cast(g: Graph, x: Value | float, dtype: torch.dtype) -> str:
    if not isinstance(x, Value):
        return g.constant(x, {torch.float32: np.float32, torch.int64: np.int64, torch.bool: np.bool_}[dtype])
    return x.name if x.dtype == dtype else g.node("Cast", x, to=ELEMENT_TYPES[dtype])


def _whole(g: Graph, numbers: Any) -> str:
    return g.constant(numbers, np.int64)


def _elementwise(operator: str) -> Rule:
    return lambda g, out, *inputs: g.node(operator, *(_cast(g, each, out.dtype) for each in inputs))


def _comparison(operator: str) -> Rule:
    return lambda g, out, x, y: g.node(operator, *(_cast(g, each, torch.float32) for each in (x, y)))


def _add(operator: str) -> Rule:
    def add(g: Graph, out: Value, x: Value, y: Value | float, alpha: float = 1) -> str:
        term = _cast(g, y, out.dtype)
        return g.node(operator, _cast(g, x, out.dtype), term if alpha == 1 else g.node("Mul", term, alpha))

    return add


def _reshape(g: Graph, out: Value, x: Value, *sizes: Any) -> str:
    return x.name if out.shape == x.shape else g.node("Reshape", x, _whole(g, out.shape), allowzero=1)


def _permute(g: Graph, out: Value, x: Value, dims: Sequence[int]) -> str:
    return g.node("Transpose", x, perm=[dim % len(dims) for dim in dims]) if len(dims) > 1 else x.name


def _matrix_product(g: Graph, out: Value, x: Value, y: Value) -> str:
    """ONNX Runtime 1.19 refuses a product over no rows, such as POCA's groupmates where there are none."""
    return g.node("Gemm", x, y) if x.shape[1] else g.constant(np.zeros(out.shape))


def _reduction(operator: str) -> Rule:
    def reduce(g: Graph, out: Value, x: Value, dim: Any = None, keepdim: bool = False, dtype: Any = None) -> str:
        axes = [_whole(g, dim)] if dim else []
        return g.node(operator, _cast(g, x, out.dtype), *axes, keepdims=int(keepdim)) if x.shape else x.name

    return reduce


def _slice(g: Graph, out: Value, x: Value, dim: int = 0, start: Any = None, end: Any = None, step: int = 1) -> str:
    bounds = slice(start, end, step).indices(x.shape[dim])
    if out.shape == x.shape:
        return x.name
    return g.node("Slice", x, *(_whole(g, [each]) for each in (*bounds[:2], dim, step)))


def _split(g: Graph, out: Value, x: Value, sizes: Sequence[int], dim: int = 0) -> list[str]:
    return g.nodes("Split", [x, _whole(g, sizes)], len(sizes), {"axis": dim})


def _pad(g: Graph, out: Value, x: Value, pad: Sequence[int], value: float = 0) -> str:
    axes = [-1 - index for index in range(len(pad) // 2)]
    return g.node("Pad", x, _whole(g, [*pad[::2], *pad[1::2]]), value, _whole(g, axes))


def _clamp(g: Graph, out: Value, x: Value, min: Any = None, max: Any = None) -> str:
    name = x.name if min is None else g.node("Max", x, _cast(g, min, out.dtype))
    return name if max is None else g.node("Min", name, _cast(g, max, out.dtype))


def _layer_norm(g: Graph, out: Value, x: Value, shape: Any, weight: Any, bias: Any, eps: float) -> list[str]:
    affine = [weight or np.ones(shape), *([bias] if bias else [])]
    return g.nodes("LayerNormalization", [x, *affine], 3, {"axis": -len(shape), "epsilon": eps})


RULES: dict[str, Rule] = {
    **{name.lower(): _elementwise(name) for name in ("Mul", "Div", "Pow", "Neg", "Abs", "Exp", "Log", "Sqrt")},
    **{name.lower(): _elementwise(name) for name in ("Sigmoid", "Tanh", "Relu", "Floor", "Reciprocal")},
    "add": _add("Add"),
    "sub": _add("Sub"),
    "sgn": _elementwise("Sign"),
    "minimum": _elementwise("Min"),
    "maximum": _elementwise("Max"),
    "logical_and": _elementwise("And"),
    "logical_or": _elementwise("Or"),
    "bmm": _elementwise("MatMul"),
    "lt": _comparison("Less"),
    "le": _comparison("LessOrEqual"),
    "gt": _comparison("Greater"),
    "ge": _comparison("GreaterOrEqual"),
    "eq": _comparison("Equal"),
    "where": lambda g, out, test, x, y: g.node("Where", test, _cast(g, x, out.dtype), _cast(g, y, out.dtype)),
    "masked_fill": lambda g, out, x, mask, value: g.node("Where", mask, _cast(g, value, out.dtype), x),
    "clamp": _clamp,
    "leaky_relu": lambda g, out, x, slope=0.01: g.node("LeakyRelu", x, alpha=float(slope)),
    "elu": lambda g, out, x, alpha=1.0: g.node("Elu", x, alpha=float(alpha)),
    "softplus": lambda g, out, x: g.node("Softplus", x),
    "softmax": lambda g, out, x, dim, to_float: g.node("Softmax", x, axis=dim),
    "log_softmax": lambda g, out, x, dim, to_float: g.node("LogSoftmax", x, axis=dim),
    "mm": _matrix_product,
    "addmm": lambda g, out, bias, x, y: g.node("Gemm", x, y, bias),
    "native_layer_norm": _layer_norm,
    "sum": _reduction("ReduceSum"),
    "mean": _reduction("ReduceMean"),
    "amax": _reduction("ReduceMax"),
    "linalg_vector_norm": lambda g, out, x: g.node("ReduceL2", x, keepdims=0),
    "argmax": lambda g, out, x, dim, keepdim=False: g.node("ArgMax", x, axis=dim, keepdims=int(keepdim)),
    **dict.fromkeys(("detach", "alias", "clone", "lift_fresh"), lambda g, out, x, **layout: x.name),
    **dict.fromkeys(("view", "unsafe_view", "reshape", "squeeze", "unsqueeze"), _reshape),
    "to_copy": lambda g, out, x, **kind: _cast(g, x, out.dtype),
    "expand": lambda g, out, x, *sizes, **options: g.node("Expand", x, _whole(g, out.shape)),
    "permute": _permute,
    "cat": lambda g, out, parts, dim=0: g.node("Concat", *(_cast(g, each, out.dtype) for each in parts), axis=dim),
    "slice": _slice,
    "select": lambda g, out, x, dim, index: g.node("Gather", x, _whole(g, index), axis=dim),
    "split_with_sizes": _split,
    "constant_pad_nd": _pad,
    "gather": lambda g, out, x, dim, index: g.node("GatherElements", x, index, axis=dim),
    "scatter_add": lambda g, out, x, dim, index, source: g.node(
        "ScatterElements", x, index, source, axis=dim, reduction="add"
    ),
}


def _transpose(x: Tensor, first: int = 0, second: int = -1) -> Tensor:
    dims = list(range(x.dim()))
    dims[first], dims[second] = dims[second], dims[first]
    return x.permute(dims)


def _equal_split(x: Tensor, size: int, dim: int = 0) -> Sequence[Tensor]:
    return x.split_with_sizes([min(size, x.shape[dim] - start) for start in range(0, x.shape[dim], size)], dim)


def _slice_backward(grad: Tensor, sizes: Sequence[int], dim: int, start: int, end: int, step: int) -> Tensor:
    start, end, _ = slice(start, end).indices(sizes[dim])
    if step != 1:
        raise Unsupported("a slice with a step")
    pad = [0, 0] * (len(sizes) - 1 - dim % len(sizes)) + [start, sizes[dim] - end]
    return torch.constant_pad_nd(grad, pad) if any(pad) else grad


def _select_backward(grad: Tensor, sizes: Sequence[int], dim: int, index: int) -> Tensor:
    return _slice_backward(grad.unsqueeze(dim), sizes, dim, index, index % sizes[dim] + 1, 1)


def _silu_backward(grad: Tensor, x: Tensor) -> Tensor:
    sigmoid = x.sigmoid()
    y = x * sigmoid
    return grad * (sigmoid + y - y * sigmoid)


def _gelu_gate(x: Tensor, approximate: str) -> Tensor:
    if approximate != "tanh":
        raise Unsupported("the exact gelu")
    return (math.sqrt(8 / math.pi) * (x + 0.044715 * x * x * x)).sigmoid()


def _gelu_backward(grad: Tensor, x: Tensor, approximate: str = "none") -> Tensor:
    gate = _gelu_gate(x, approximate)
    return grad * gate * (1 + x * (1 - gate) * math.sqrt(8 / math.pi) * (1 + 3 * 0.044715 * x * x))


def _layer_norm_backward(
    grad: Tensor, x: Tensor, shape: Any, mean: Tensor, inverse_std: Tensor, weight: Any, bias: Any, wanted: Any
) -> tuple[Tensor | None, ...]:
    inner, outer = list(range(-len(shape), 0)), list(range(x.dim() - len(shape)))
    normal = (x - mean) * inverse_std
    scaled = grad if weight is None else grad * weight
    for_x = (scaled - scaled.mean(inner, True) - normal * (scaled * normal).mean(inner, True)) * inverse_std
    for_weight = (grad * normal).sum(outer) if wanted[1] else None
    for_bias = grad.sum(outer) if wanted[2] else None
    return for_x, for_weight, for_bias


DECOMPOSITIONS: dict[str, Callable[..., Any]] = {
    "t": _transpose,
    "transpose": _transpose,
    "rsub": lambda x, y: -x + y,
    "addcmul": lambda x, y, z, value=1: x + y * z * value,
    "baddbmm": lambda bias, x, y: x.bmm(y) + bias,
    "clamp_min": lambda x, least: x.clamp(min=least),
    "clamp_max": lambda x, most: x.clamp(max=most),
    "stack": lambda parts, dim=0: torch.cat([each.unsqueeze(dim) for each in parts], dim),
    "unbind": lambda x, dim=0: [x.select(dim, index) for index in range(x.shape[dim])],
    "split": _equal_split,
    "foreach_norm": lambda tensors, order=2: [torch.linalg.vector_norm(each, order) for each in tensors],
    "silu": lambda x: x * x.sigmoid(),
    "gelu": lambda x, approximate="none": x * _gelu_gate(x, approximate),
    "silu_backward": _silu_backward,
    "gelu_backward": _gelu_backward,
    "sigmoid_backward": lambda grad, y: grad * (y - y * y),
    "tanh_backward": lambda grad, y: grad - grad * y * y,
    "threshold_backward": lambda grad, relu, threshold: grad * (relu > 0),
    "leaky_relu_backward": lambda grad, x, slope, is_result: torch.where(x > 0, grad, grad * slope),
    "elu_backward": lambda grad, alpha, scale, input_scale, is_result, x: torch.where(
        x > 0, grad, grad * (x + alpha) if is_result else grad * alpha * x.exp()
    ),
    "softplus_backward": lambda grad, x, beta, threshold: grad * (x * beta).sigmoid(),
    "softmax_backward_data": lambda grad, y, dim, dtype: y * (grad - (grad * y).sum(dim, True)),
    "log_softmax_backward_data": lambda grad, y, dim, dtype: grad - y.exp() * grad.sum(dim, True),
    "slice_backward": _slice_backward,
    "select_backward": _select_backward,
    "native_layer_norm_backward": _layer_norm_backward,
}


def unrolled_lstm(x: Tensor, state: Sequence[Tensor], weights: Sequence[Tensor], *options: Any) -> tuple[Tensor, ...]:
    """Computes one LSTM layer over (time, rows, inputs), and returns its outputs and its last two states."""
    from_input, from_hidden, *biases = weights
    hidden, cell = state[0][0], state[1][0]
    outputs = []
    for step in torch.nn.functional.linear(x, from_input, biases[0] + biases[1]).unbind():
        write, keep, new, show = (step + hidden @ from_hidden.T).chunk(4, 1)
        cell = keep.sigmoid() * cell + write.sigmoid() * new.tanh()
        hidden = show.sigmoid() * cell.tanh()
        outputs.append(hidden)
    return torch.stack(outputs), hidden[None], cell[None]
