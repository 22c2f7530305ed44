"""Forms that one of Unity's engines computes wrongly, written as others that it gets right.

Each function has the arguments of the rule in `operators.py` that it replaces.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from sparring.onnx.graph import Graph, Rule, Shape, Value
from sparring.onnx.unity.operators import RULES
from sparring.settings.run import Engine

_ELEMENTWISE = ("add", "sub", "mul", "div", "pow", "radd", "rmul", "truediv", "rdiv", "rtruediv", "lt", "gt")


def rules_for(engine: Engine) -> dict[str, Rule]:
    """Returns the table from torch's functions to the ONNX operators that `engine` computes correctly."""
    if not engine.startswith("barracuda"):
        return RULES | {name: _with_single_shift_unfused(RULES[name]) for name in ("sub", "add", "radd")}
    rules: dict[str, Rule] = RULES.copy()
    rules |= {"linear": _linear_by_rows, "matmul": _unbatched_matmul, "bmm": _unbatched_matmul}
    if engine == "barracuda1":
        rules |= {name: _with_flat_constants(RULES[name]) for name in _ELEMENTWISE}
        rules |= {"cat": _cat_as_channels, "concat": _cat_as_channels, "getitem": _slice_by_product}
    return rules


def _with_single_shift_unfused(rule: Rule) -> Rule:
    """Follows a shift by a stored single value with a Clip that changes nothing.

    The engines would fuse `(x - mean) / deviation` into `x * scale + bias`, which cancels where the mean is large.
    """

    def write(g: Graph, shape: Shape, *operands: Any) -> Any:
        shifted = rule(g, shape, *operands)
        is_single = any(isinstance(each, Tensor) and each.numel() == 1 for each in operands)
        return RULES["clamp"](g, shape, shifted) if is_single else shifted

    return write


def _with_flat_constants(rule: Rule) -> Rule:
    """Stores a constant of shape (1, n) as (n,). Barracuda 1.0 would give all n values its first."""

    def write(g: Graph, shape: Shape, *operands: Any) -> Any:
        return rule(g, shape, *(each[0] if _has_shape(each, (1, shape[-1])) else each for each in operands))

    return write


def _linear_by_rows(g: Graph, shape: Shape, x: Value, weight: Tensor | Value, bias: Tensor | None = None) -> Any:
    """Applies a layer to a tensor of three or four axes as to a matrix, for the reason of `_unbatched_matmul`."""
    if len(shape) == 2:
        return RULES["linear"](g, shape, x, weight, bias)
    rows = _reshaped(g, x, x.shape[-1])
    return _reshaped(g, RULES["linear"](g, (-1, shape[-1]), rows, weight, bias), *shape[1:])


def _unbatched_matmul(g: Graph, shape: Shape, x: Any, y: Any) -> Any:
    """Writes a batched matrix product as a sum of products.

    On the device CPU, Barracuda's own gives some agents wrong results once the number of agents has changed.
    """
    product = RULES["matmul"](g, shape, x, y)  # It refuses what Barracuda cannot run, and is dropped if it is unused.
    if len(shape) == 2:
        return product
    if isinstance(y, Tensor) and y.dim() == 2:
        return _linear_by_rows(g, shape, x, y.T)
    if not (isinstance(x, Value) and isinstance(y, Value) and x.shape[:-2] == y.shape[:-2]):
        return product  # Only a user's encoder broadcasts, and the default device gets that right.
    terms = g.node("Mul", _reshaped(g, x, *x.shape[-2:], 1), _reshaped(g, y, 1, *y.shape[-2:]))
    return _reshaped(g, g.node("ReduceSum", terms, axes=[2], keepdims=1), *shape[1:])


def _cat_as_channels(g: Graph, shape: Shape, tensors: Sequence[Value], dim: int = 0) -> Any:
    """Joins vectors as the channels of one pixel.

    Barracuda 1.0 takes joined vectors for as wide as the first, and then reorders the next layer's weights.
    """
    if len(shape) != 2 or dim % 2 == 0:
        return RULES["cat"](g, shape, tensors, dim)
    pixels = [_reshaped(g, each, each.shape[1], 1, 1) for each in tensors]
    return _reshaped(g, g.node("Concat", *pixels, axis=1), shape[1])


def _slice_by_product(g: Graph, shape: Shape, x: Value, key: Any) -> Any:
    """Picks a vector's values with a matrix of 0 and 1. Barracuda 1.0 takes a slice for as wide as the whole."""
    sliced = RULES["getitem"](g, shape, x, key)
    if len(shape) != 2 or len(x.shape) != 2 or shape == x.shape:
        return sliced
    return RULES["linear"](g, shape, x, torch.eye(x.shape[1])[key].T)


def _reshaped(g: Graph, x: Any, *row: int) -> str:
    return g.node("Reshape", x, g.constant((-1, *row), np.int64))


def _has_shape(operand: Any, shape: Shape) -> bool:
    return isinstance(operand, Tensor) and operand.shape == shape
