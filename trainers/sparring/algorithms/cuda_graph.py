"""Replays a gradient step as a CUDA graph, which spares a small network the launch of each kernel.

It has never run on a real GPU, so only `--cuda-graphs` turns it on.
"""

import logging
from collections.abc import Callable, Iterable, Iterator

import torch
from torch import Tensor

from sparring.experience import DeviceTable, Rows

logger = logging.getLogger(__name__)

Losses = dict[str, Tensor]
_WARM_UP_STEPS = 3


class GraphedMap:
    """Applies a gradient step to one update's minibatches, like `map`, as a CUDA graph.

    A graph holds the learning rates and the table, so it lasts one update.
    """

    def __init__(self) -> None:
        self._usable = True

    def __call__(self, learn: Callable[[Rows], Losses], minibatches: Iterable[Rows]) -> Iterator[Losses]:
        replay = None
        for count, rows in enumerate(minibatches):
            if count == _WARM_UP_STEPS and self._usable and isinstance(rows.table, DeviceTable):
                try:
                    replay = _capture(learn, rows)
                except RuntimeError as error:
                    self._usable = False
                    logger.warning("The update cannot be a CUDA graph, so it runs as usual: %s", error)
            yield (replay or learn)(rows)


def _capture(learn: Callable[[Rows], Losses], example: Rows) -> Callable[[Rows], Losses]:
    """Captures a gradient step as a CUDA graph, and returns the function that replays it.

    Capturing computes nothing. The graph gathers its own rows, from an index that each replay overwrites.
    """
    fixed = Rows(example.table, example.index.copy(), example.device)
    graph = torch.cuda.CUDAGraph()
    index = fixed.device_index
    with torch.cuda.device(example.device), torch.cuda.graph(graph, capture_error_mode="thread_local"):
        metrics = learn(fixed)

    def replay(rows: Rows) -> Losses:
        index.copy_(torch.from_numpy(rows.index))
        graph.replay()
        return metrics

    return replay
