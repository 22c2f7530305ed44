"""Records a function of tensors, backward pass included, as a graph that ONNX Runtime replays on the CPU.

The exporter sees torch's functions, and keeps to what Unity can run. This sees the operators beneath autograd, and
has fixed shapes. `make_fx` would do the same, but it takes seconds to import.
"""

import itertools
from collections.abc import Callable, Hashable, Sequence
from typing import Any

import onnx
import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only

from sparring.onnx.gradients.operators import DECOMPOSITIONS, ELEMENT_TYPES, OPSET, RULES, unrolled_lstm
from sparring.onnx.graph import Graph, Unsupported, Value
from sparring.onnx.runtime import memory_of, open_session

_FACTORIES = ("ones_like", "zeros_like", "full_like", "new_zeros", "new_ones", "new_full")
"""Operators whose result depends only on the shape of their input."""
_READS = (Tensor.numpy, Tensor.tolist, Tensor.__array__)
"""These take values out of torch unseen, so a replay would keep what the first minibatch made of them."""
_CHECK_INTERVAL = 1024


def record(function: Callable[[], Sequence[Tensor]], threads: int) -> Callable[[], Sequence[Tensor]]:
    """Returns a replay of `function`, checked against plain torch. It raises `Unsupported` if there can be none.

    A fault can hide at first, behind weights of zero or in an encoder's Python. So the replay checks itself again at
    its 1st, 2nd, 4th, 8th... call, and at every 1,024th, and raises `Unsupported` too if it differs.

    The replay reads the memory of the very tensors that `function` read, and overwrites its own outputs each time.
    """
    recorder = _Recorder()
    with _Recordable(), recorder:
        recorded = function()
    outputs = [torch.empty(each.shape) for each in recorded]
    session = open_session(recorder.model(recorded), threads)
    binding = session.io_binding()
    for name, tensor in recorder.inputs.items():
        binding.bind_input(name, *memory_of(tensor))
    for index, tensor in enumerate(outputs):
        binding.bind_output(f"output_{index}", *memory_of(tensor))

    calls = itertools.count()

    def replay(inputs: object = recorder.inputs) -> Sequence[Tensor]:  # The default keeps their memory alive.
        session.run_with_iobinding(binding)
        call = next(calls)
        if call.bit_count() == 1 or call % _CHECK_INTERVAL == 0:
            _require_agreement(outputs, function())
        return outputs

    replay()
    return replay


def _require_agreement(replayed: Sequence[Tensor], expected: Sequence[Tensor]) -> None:
    """Raises if a replay differs. Users' own encoders can call an operator in a way that no rule foresaw."""
    norms = torch.stack([each.detach().norm() for each in expected])
    errors = torch.stack([(ours - theirs.detach()).norm() for ours, theirs in zip(replayed, expected, strict=True)])
    # What is not finite in torch either is the data's fault, and the optimizer skips it.
    if norms.isfinite().all() and not (errors <= 0.01 * norms + 1e-5 * norms.max()).all():
        raise Unsupported("an operator that replays to another result")


class _Recordable(TorchFunctionMode):
    """Spells an LSTM out in plain operators, since ONNX has none for its backward pass, and refuses `_READS`."""

    def __torch_function__(self, func: Any, types: Any, args: Sequence[Any] = (), kwargs: Any = None) -> Any:
        if func in _READS:
            raise Unsupported(func.__name__)
        return (unrolled_lstm if func is torch.lstm else func)(*args, **kwargs or {})


class _Recorder(TorchDispatchMode):
    """Writes each operator into a graph. A tensor that none of them made, such as a weight, becomes an input."""

    def __init__(self) -> None:
        super().__init__()
        self._graph = Graph()
        self.inputs: dict[str, Tensor] = {}
        # The tensors are held, so that no other takes their memory.
        self._known: dict[int, dict[Hashable, tuple[Tensor, Value]]] = {}
        """By storage, then by the view of it. Autograd hands back new objects, so their ids would not do."""

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # Or torch would import its compiler.

    def __torch_dispatch__(self, func: Any, types: Any, args: Sequence[Any] = (), kwargs: Any = None) -> Any:
        name = func.overloadpacket.__name__
        try:
            return self._write(func, name.strip("_"), name.endswith("_"), args, kwargs or {})
        except (TypeError, KeyError):
            raise Unsupported(f"{name} with these arguments") from None

    def _write(self, func: Any, name: str, in_place: bool, args: Sequence[Any], kwargs: Any) -> Any:
        if name in DECOMPOSITIONS and not in_place:
            with self:
                return DECOMPOSITIONS[name](*args, **kwargs)
        if name in _FACTORIES or not any(isinstance(each, Tensor) for each in tree_leaves(args)):
            result = func(*args, **kwargs)
            if "rand" in name or "empty" in name:
                raise Unsupported(name)
            self._track(result, self._graph.constant(result.numpy().copy(), result.numpy().dtype.type))
            return result
        if name not in RULES:
            raise Unsupported(name)
        operands, named = tree_map_only(Tensor, self._operand, (args, kwargs))
        if in_place:
            if self._is_input(args[0]):
                raise Unsupported("a change to a weight or an input")
            # Its other views are now out of date.
            self._known[_storage(args[0])] = {None: self._known[_storage(args[0])].popitem()[1]}
        result = func(*args, **kwargs)
        tensors = tree_leaves(result)
        names = RULES[name](self._graph, Value("", tuple(tensors[0].shape), tensors[0].dtype), *operands, **named)
        for tensor, each in zip(tensors, [names] if isinstance(names, str) else names, strict=True):
            self._track(tensor, each)
        return result

    def model(self, outputs: Sequence[Tensor]) -> onnx.ModelProto:
        for index, tensor in enumerate(outputs):
            self._graph.output(f"output_{index}", self._operand(tensor).name, tensor.shape, batched=False)
        return self._graph.model(OPSET)

    def _is_input(self, tensor: Tensor) -> bool:
        return any(_storage(tensor) == _storage(each) for each in self.inputs.values())

    def _track(self, tensor: Tensor, name: str) -> None:
        views = self._known.setdefault(_storage(tensor), {})
        views.setdefault(_view(tensor), (tensor, Value(name, tuple(tensor.shape), tensor.dtype)))

    def _operand(self, argument: Tensor) -> Value:
        views = self._known.get(_storage(argument), {})
        if _view(argument) not in views:
            computed = views and not self._is_input(argument)
            if argument.numel() and (computed or not argument.is_contiguous()):
                raise Unsupported("a view of a tensor that was changed in place")
            if argument.dtype not in ELEMENT_TYPES:
                raise Unsupported(f"a tensor of {argument.dtype}")
            name = f"input_{len(self.inputs)}"
            self.inputs[name] = argument
            self._graph.input(name, argument.shape, ELEMENT_TYPES[argument.dtype], batched=False)
            self._track(argument, name)
        return self._known[_storage(argument)][_view(argument)][1]


def _storage(tensor: Tensor) -> int:
    return tensor.untyped_storage().data_ptr()


def _view(tensor: Tensor) -> Hashable:
    return tensor.storage_offset(), tensor.shape, tensor.stride(), tensor.dtype
