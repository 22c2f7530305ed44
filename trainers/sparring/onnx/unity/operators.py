"""The one table from torch's functions to ONNX operators.

Each rule is given the graph, the shape of the result, and torch's own arguments. The rules use only operators
that every Unity engine imports, and prefer those that are found in Unity's own models.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import onnx
import torch
from torch import Tensor

from sparring.onnx.graph import Graph, Rule, Shape, Unsupported, Value


def _direct(operator: str) -> Rule:
    return lambda g, shape, *inputs, inplace=False: g.node(operator, *inputs)


def _elementwise(operator: str) -> Rule:
    return lambda g, shape, x, y: g.node(operator, _with_rank(x, shape), _with_rank(y, shape))


def _with_rank(operand: Any, shape: Shape) -> Any:
    """Gives a constant of several axes the result's rank. Barracuda would broadcast it wrongly."""
    if isinstance(operand, Tensor) and operand.dim() > 1:
        return operand.reshape((1,) * (len(shape) - operand.dim()) + operand.shape)
    return operand


def _tanh(g: Graph, shape: Shape, x: Value) -> str:
    return g.node("Sub", g.node("Mul", g.node("Sigmoid", g.node("Mul", x, 2)), 2), 1)


def _softplus(g: Graph, shape: Shape, x: Value, beta: float = 1.0, threshold: float = 20.0) -> str:
    # Barracuda's own overflows above 88.
    scaled = g.node("Mul", x, beta)
    small = g.node("Exp", g.node("Mul", g.node("LeakyRelu", scaled, alpha=-1.0), -1))
    return g.node("Div", g.node("Add", g.node("Relu", scaled), g.node("Log", g.node("Add", small, 1))), beta)


def _matmul(g: Graph, shape: Shape, x: Any, y: Any) -> str:
    last_two_swapped = [*range(len(shape) - 2), len(shape) - 1, len(shape) - 2]
    transposed = any(isinstance(each, Value) and g.transposition(each) == last_two_swapped for each in (x, y))
    g.refuse_for_barracuda(transposed, "a matrix product with a transposed tensor")
    return g.node("MatMul", x, y)


def _leaky_relu(g: Graph, shape: Shape, x: Value, negative_slope: float = 0.01, inplace: bool = False) -> str:
    return g.node("LeakyRelu", x, alpha=float(negative_slope))


def _elu(g: Graph, shape: Shape, x: Value, alpha: float = 1.0, inplace: bool = False) -> str:
    below = g.node("Sub", g.node("Exp", _clamp(g, shape, x, max=0)), 1)
    return g.node("Add", g.node("Relu", x), g.node("Mul", below, alpha))


def _gelu(g: Graph, shape: Shape, x: Value, approximate: str = "none") -> str:
    if approximate != "tanh":
        raise Unsupported('the exact gelu (use approximate="tanh")')
    inner = g.node("Mul", x, g.node("Add", g.node("Mul", g.node("Mul", x, x), 0.044715), 1))
    return g.node("Mul", x, g.node("Sigmoid", g.node("Mul", inner, 2 * math.sqrt(2 / math.pi))))


def _clamp(g: Graph, shape: Shape, x: Value, min: float | None = None, max: float | None = None) -> str:
    return g.node("Clip", x, min=-3e38 if min is None else float(min), max=3e38 if max is None else float(max))


def _linear(g: Graph, shape: Shape, x: Value, weight: Tensor | Value, bias: Tensor | None = None) -> str:
    if len(shape) == 2:
        bias = torch.zeros(weight.shape[0]) if bias is None else bias
        return g.node("Gemm", x, weight, bias, alpha=1.0, beta=1.0, transB=1)
    product = g.node("MatMul", x, g.node("Transpose", weight) if isinstance(weight, Value) else weight.T)
    return product if bias is None else g.node("Add", product, bias)


def _pair(value: int | Sequence[int]) -> list[int]:
    return [value] * 2 if isinstance(value, int) else list(value)


def _conv2d(
    g: Graph, shape: Shape, x: Value, weight: Tensor, bias: Tensor | None = None,
    stride: Any = 1, padding: Any = 0, dilation: Any = 1, groups: int = 1,
) -> str:  # fmt: skip
    kernel, strides, dilations = list(weight.shape[2:]), _pair(stride), _pair(dilation)
    g.refuse_for_barracuda(groups != 1 or dilations != [1, 1], "a convolution with groups or dilation")
    g.refuse_for_barracuda(len(set(strides)) > 1, "a convolution with unequal strides")
    reach = [(side - 1) * gap for side, gap in zip(kernel, dilations, strict=True)]
    named = {"valid": [0] * 4, "same": [each // 2 for each in reach] + [(each + 1) // 2 for each in reach]}
    pads = named[padding] if isinstance(padding, str) else _pair(padding) * 2
    bias = torch.zeros(weight.shape[0]) if bias is None else bias
    sizes = {"kernel_shape": kernel, "strides": strides, "pads": pads, "dilations": dilations, "group": groups}
    return g.node("Conv", x, weight, bias, **sizes)


def _pool(operator: str, plain: tuple[Any, ...]) -> Rule:
    def pool(
        g: Graph,
        shape: Shape,
        x: Value,
        kernel_size: Any,
        stride: Any = None,
        padding: Any = 0,
        *more: Any,
        **named: Any,
    ) -> str:
        if any(value != default for value, default in zip((*more, *named.values()), plain, strict=False)):
            raise Unsupported("pooling with settings beyond its kernel, stride and padding")
        kernel, strides, pads = _pair(kernel_size), _pair(stride or kernel_size), _pair(padding)
        g.refuse_for_barracuda(len(set(kernel)) + len(set(strides)) > 2, "pooling with unequal sides or strides")
        if operator == "AveragePool" and any(pads):
            # Every engine leaves the padding out of the count, and torch does not.
            means = torch.eye(shape[1])[:, :, None, None] * torch.ones(kernel) / math.prod(kernel)
            return _conv2d(g, shape, x, means, None, strides, pads)
        return g.node(operator, x, kernel_shape=kernel, strides=strides, pads=pads * 2)

    return pool


def _global_pool(g: Graph, shape: Shape, x: Value, output_size: Any) -> str:
    if shape[2:] != (1, 1):
        raise Unsupported("adaptive pooling to a size above 1")
    return g.node("GlobalAveragePool", x)


def _layer_norm(
    g: Graph, shape: Shape, x: Value, normalized_shape: Shape, weight: Any = None, bias: Any = None, eps: float = 1e-5
) -> str:
    axes = range(-len(normalized_shape), 0)
    centred = Value(g.node("Sub", x, _mean(g, shape, x, axes, True)), shape)
    variance = _mean(g, shape, Value(g.node("Mul", centred, centred), shape), axes, True)
    result = g.node("Div", centred, g.node("Sqrt", g.node("Add", variance, eps)))
    result = result if weight is None else g.node("Mul", result, _with_rank(weight, shape))
    return result if bias is None else g.node("Add", result, _with_rank(bias, shape))


def _group_norm(
    g: Graph, shape: Shape, x: Value, num_groups: int, weight: Any = None, bias: Any = None, eps: float = 1e-5
) -> str:
    g.refuse_for_barracuda(True, "GroupNorm")
    grouped = shape[0], num_groups, math.prod(shape[1:]) // num_groups
    normed = _layer_norm(g, grouped, Value(_reshape(g, grouped, x), grouped), grouped[2:], eps=eps)
    result = _reshape(g, shape, Value(normed, grouped))
    by_channel = g.constant((1, -1, *[1] * (len(shape) - 2)), np.int64)
    result = result if weight is None else g.node("Mul", result, g.node("Reshape", weight, by_channel))
    return result if bias is None else g.node("Add", result, g.node("Reshape", bias, by_channel))


def _batch_norm(
    g: Graph, shape: Shape, x: Value, running_mean: Tensor, running_var: Tensor, weight: Any = None, bias: Any = None,
    training: bool = False, momentum: float = 0.1, eps: float = 1e-5,
) -> str:  # fmt: skip
    if training:
        raise Unsupported("batch normalisation without running statistics")
    weight = np.ones(shape[1]) if weight is None else weight
    bias = np.zeros(shape[1]) if bias is None else bias
    return g.node("BatchNormalization", x, weight, bias, running_mean, running_var, epsilon=eps)


def _reduction(operator: str) -> Callable[..., str]:
    def reduce(g: Graph, shape: Shape, x: Value, dim: int | Sequence[int], keepdim: bool = False) -> str:
        # One axis at a time, which is all that Barracuda takes.
        axes = [axis % len(x.shape) for axis in ([dim] if isinstance(dim, int) else dim)]
        name = x.name
        if 0 in axes:
            raise Unsupported("a reduction over the batch")
        g.refuse_for_barracuda(len(x.shape) > 4, "a reduction of a tensor with five axes")
        for axis in sorted(axes, reverse=True):
            name = g.node(operator, name, axes=[axis], keepdims=int(keepdim))
        return name

    return reduce


_mean = _reduction("ReduceMean")


def _softmax(g: Graph, shape: Shape, x: Value, dim: int, **unused: Any) -> str:
    if dim % len(shape) != len(shape) - 1:
        raise Unsupported("a softmax over another axis than the last")
    return g.node("Softmax", x, axis=len(shape) - 1)


def _argmax(g: Graph, shape: Shape, x: Value, dim: int, keepdim: bool = False) -> str:
    return g.node("ArgMax", x, axis=dim % len(x.shape), keepdims=int(keepdim))


def _multinomial(g: Graph, shape: Shape, x: Value, num_samples: int) -> str:
    # The addend only keeps the logarithm finite. A larger one would let masked actions be drawn.
    logits = g.node("Log", g.node("Add", x, 1e-30))
    return g.node("Multinomial", logits, dtype=onnx.TensorProto.INT64, sample_size=num_samples)


def _reshape(g: Graph, shape: Shape, x: Value, *args: Any, **kwargs: Any) -> str:
    return x.name if shape == x.shape else g.node("Reshape", x, g.constant((-1, *shape[1:]), np.int64))


def _transpose(g: Graph, shape: Shape, x: Value, dim0: int, dim1: int) -> str:
    order = list(range(len(shape)))
    order[dim0], order[dim1] = order[dim1], order[dim0]
    return g.node("Transpose", x, perm=order)


def _cat(g: Graph, shape: Shape, tensors: Sequence[Value], dim: int = 0) -> str:
    return g.node("Concat", *tensors, axis=dim % len(shape))


def _slice(g: Graph, shape: Shape, x: Value, key: Any) -> str:
    keys = [each for each in (key if isinstance(key, tuple) else (key,)) if each is not None]
    if not all(each is ... or isinstance(each, int | slice) for each in keys):
        raise Unsupported("indexing by a list or a tensor")
    if ... in keys:
        at = keys.index(...)
        keys[at : at + 1] = [slice(None)] * (len(x.shape) - len(keys) + 1)
    name = x.name
    sizes = list(x.shape)
    for axis, each in enumerate(keys):
        span = each if isinstance(each, slice) else slice(each, each + 1 or None)
        start, stop, step = span.indices(sizes[axis])
        if step != 1:
            raise Unsupported("a slice with a step")
        if stop - start != sizes[axis]:
            name = g.node("Slice", name, axes=[axis], starts=[start], ends=[stop])
            sizes[axis] = stop - start
    return _reshape(g, shape, Value(name, tuple(sizes)))


def _lstm(
    g: Graph, shape: Shape, x: Value, state: Sequence[Any], weights: Sequence[Tensor], has_biases: bool,
    layers: int, dropout: float, train: bool, bidirectional: bool, batch_first: bool,
) -> list[str]:  # fmt: skip
    if not has_biases or layers != 1 or bidirectional or batch_first or not isinstance(state[0], Value):
        raise Unsupported("an LSTM of its own (use network_settings.memory)")
    w, r, *biases = (_in_onnx_order(g, each) for each in weights)
    bias = g.node("Concat", *biases, axis=1) if isinstance(weights[0], Value) else torch.cat(biases, 1)
    output, hidden, cell = g.nodes("LSTM", [x, w, r, bias, "", *state], 3, {"hidden_size": shape[2]})
    return [g.node("Squeeze", output, axes=[1]), hidden, cell]


def _in_onnx_order(g: Graph, weight: Tensor | Value) -> Any:
    """Reorders an LSTM's gates from torch's input, forget, cell, output to ONNX's input, output, forget, cell."""
    rows = np.arange(weight.shape[0]).reshape(4, -1)[[0, 3, 1, 2]].reshape(1, -1)
    return g.node("Gather", weight, g.constant(rows, np.int64)) if isinstance(weight, Value) else weight[rows]


RULES: dict[str, Rule] = {
    **{name.lower(): _direct(name) for name in ("Exp", "Log", "Sqrt", "Sigmoid", "Relu")},
    **{name.lower(): _elementwise(name) for name in ("Add", "Sub", "Mul", "Div", "Pow")},
    "radd": _elementwise("Add"),
    "rmul": _elementwise("Mul"),
    "truediv": _elementwise("Div"),
    **dict.fromkeys(("rdiv", "rtruediv"), lambda g, shape, x, y: RULES["div"](g, shape, y, x)),
    # Some engines are suspected of swapping Sub's operands when the first is a constant.
    "rsub": lambda g, shape, x, y: g.node("Add", g.node("Mul", x, -1), y),
    "lt": _elementwise("Less"),
    "gt": lambda g, shape, x, y: RULES["lt"](g, shape, y, x),
    "neg": lambda g, shape, x: g.node("Mul", x, -1),
    "square": lambda g, shape, x: g.node("Mul", x, x),
    "abs": lambda g, shape, x: g.node("LeakyRelu", x, alpha=-1.0),
    "float": lambda g, shape, x: g.node("Cast", x, to=onnx.TensorProto.FLOAT),
    **dict.fromkeys(("clamp", "clip"), _clamp),
    "silu": lambda g, shape, x, inplace=False: g.node("Mul", x, g.node("Sigmoid", x)),
    "leaky_relu": _leaky_relu,
    "tanh": _tanh,
    "softplus": _softplus,
    "elu": _elu,
    "gelu": _gelu,
    "softmax": _softmax,
    **dict.fromkeys(("matmul", "bmm"), _matmul),
    "linear": _linear,
    "conv2d": _conv2d,
    "lstm": _lstm,
    "max_pool2d": _pool("MaxPool", (1, False, False)),
    "avg_pool2d": _pool("AveragePool", (False, True, None)),
    "adaptive_avg_pool2d": _global_pool,
    "layer_norm": _layer_norm,
    "group_norm": _group_norm,
    "batch_norm": _batch_norm,
    "mean": _mean,
    "sum": _reduction("ReduceSum"),
    "amax": _reduction("ReduceMax"),
    "argmax": _argmax,
    "randn_like": _direct("RandomNormalLike"),
    "multinomial": _multinomial,
    **dict.fromkeys(("contiguous", "clone", "detach", "dropout", "dropout2d"), lambda g, shape, x, *_, **__: x.name),
    **dict.fromkeys(("reshape", "view", "flatten", "unflatten", "squeeze", "unsqueeze"), _reshape),
    "permute": lambda g, shape, x, *dims: g.node("Transpose", x, perm=(np.ravel(dims) % len(shape)).tolist()),
    "transpose": _transpose,
    **dict.fromkeys(("cat", "concat"), _cat),
    "getitem": _slice,
}
