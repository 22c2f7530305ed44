"""Nested timers and gauges, one tree for each thread. Sparring's own code does not report to them."""

import functools
import math
import sys
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, ParamSpec, TypeVar
from weakref import WeakKeyDictionary

P = ParamSpec("P")
T = TypeVar("T")


class TimerNode:
    """Holds the total time and call count of one timed block, and the timers nested in it."""

    def __init__(self) -> None:
        self.children: dict[str, TimerNode] = {}
        self.total = 0.0
        self.count = 0
        self.is_parallel = False

    def get_child(self, name: str) -> "TimerNode":
        return self.children.setdefault(name, TimerNode())

    def add_time(self, elapsed: float) -> None:
        self.total += elapsed
        self.count += 1

    def merge(self, other: "TimerNode", root_name: str | None = None, is_parallel: bool = True) -> None:
        """Adds the times and counts of `other` to this node, or to its child `root_name`."""
        node = self.get_child(root_name) if root_name else self
        node.total += other.total
        node.count += other.count
        node.is_parallel |= is_parallel
        for name, child in other.children.items():
            node.get_child(name).merge(child, is_parallel=is_parallel)


class GaugeNode:
    """Holds a gauge's latest value, its minimum and maximum, and how often it was set."""

    def __init__(self, value: float) -> None:
        self.value = self.min_value = self.max_value = value
        self.count = 1
        self._updated = time.time()

    def update(self, new_value: float) -> None:
        self.value = new_value
        self._updated = time.time()
        self.min_value = min(self.min_value, new_value)
        self.max_value = max(self.max_value, new_value)
        self.count += 1

    def merge(self, other: "GaugeNode") -> None:
        if other._updated >= self._updated:
            self.value = other.value
            self._updated = other._updated
        self.min_value = min(self.min_value, other.min_value)
        self.max_value = max(self.max_value, other.max_value)
        self.count += other.count

    def as_dict(self) -> dict[str, float]:
        return {"value": self.value, "min": self.min_value, "max": self.max_value, "count": self.count}


class TimerStack:
    """Holds one thread's tree of timers, the stack of those that are running, and its gauges."""

    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self.root = TimerNode()
        self.stack = [self.root]
        self.start_time = time.perf_counter()
        self.gauges: dict[str, GaugeNode] = {}
        self.metadata = {
            "timer_format_version": "0.1.0",
            "start_time_seconds": str(int(time.time())),
            "python_version": sys.version,
            "command_line_arguments": " ".join(sys.argv),
        }

    def push(self, name: str) -> TimerNode:
        self.stack.append(self.stack[-1].get_child(name))
        return self.stack[-1]

    def pop(self) -> None:
        # A reset inside a timed block leaves only the root, which must stay.
        if len(self.stack) > 1:
            self.stack.pop()

    def get_root(self) -> TimerNode:
        """Returns the root timer, with its total set to the time since the last reset."""
        self.root.total = time.perf_counter() - self.start_time
        self.root.count = 1
        return self.root

    def get_timing_tree(self, node: TimerNode | None = None) -> dict[str, Any]:
        """Returns the timers under `node` as nested dicts. The whole tree also has the gauges and metadata."""
        tree: dict[str, Any] = {}
        if node is None:
            node = self.get_root()
            tree["name"] = "root"
            if self.gauges:
                tree["gauges"] = {name: gauge.as_dict() for name, gauge in self.gauges.items()}
            tree["metadata"] = self.metadata | {"end_time_seconds": str(int(time.time()))}
        tree |= {"total": node.total, "count": node.count}
        if node.is_parallel:
            tree["is_parallel"] = True
        tree["self"] = max(0.0, node.total - sum(child.total for child in node.children.values()))
        if node.children:
            tree["children"] = {name: self.get_timing_tree(child) for name, child in node.children.items()}
        return tree

    def set_gauge(self, name: str, value: float) -> None:
        if math.isnan(value):
            return
        if name in self.gauges:
            self.gauges[name].update(value)
        else:
            self.gauges[name] = GaugeNode(value)

    def add_metadata(self, key: str, value: str) -> None:
        self.metadata[key] = value


# The old API finds a thread's timers without being handed them.
_stacks: WeakKeyDictionary[threading.Thread, TimerStack] = WeakKeyDictionary()


def _given_or_own(timer_stack: TimerStack | None) -> TimerStack:
    """Returns `timer_stack`, or without one the calling thread's."""
    thread = threading.current_thread()
    return timer_stack or _stacks.get(thread) or _stacks.setdefault(thread, TimerStack())


def get_timer_stack_for_thread(t: threading.Thread) -> TimerStack | None:
    return _stacks.get(t)


@contextmanager
def hierarchical_timer(name: str, timer_stack: TimerStack | None = None) -> Iterator[TimerNode]:
    """Times a `with` block, as a child of the timer that is running."""
    stack = _given_or_own(timer_stack)
    node = stack.push(name)
    start = time.perf_counter()
    try:
        yield node
    finally:
        node.add_time(time.perf_counter() - start)
        stack.pop()


def timed(func: Callable[P, T]) -> Callable[P, T]:
    """Decorates a function, so that each call is timed under its qualified name."""

    @functools.wraps(func)
    def wrapper(*args: P.args, **kwargs: P.kwargs) -> T:
        with hierarchical_timer(func.__qualname__):
            return func(*args, **kwargs)

    return wrapper


def set_gauge(name: str, value: float, timer_stack: TimerStack | None = None) -> None:
    _given_or_own(timer_stack).set_gauge(name, value)


def add_metadata(key: str, value: str, timer_stack: TimerStack | None = None) -> None:
    _given_or_own(timer_stack).add_metadata(key, value)


def merge_gauges(gauges: Mapping[str, GaugeNode], timer_stack: TimerStack | None = None) -> None:
    ours = _given_or_own(timer_stack).gauges
    for name, gauge in gauges.items():
        if name in ours:
            ours[name].merge(gauge)
        else:
            ours[name] = gauge


def reset_timers(timer_stack: TimerStack | None = None) -> None:
    _given_or_own(timer_stack).reset()


def get_timer_tree(timer_stack: TimerStack | None = None) -> dict[str, Any]:
    return _given_or_own(timer_stack).get_timing_tree()


def get_timer_root(timer_stack: TimerStack | None = None) -> TimerNode:
    return _given_or_own(timer_stack).get_root()
