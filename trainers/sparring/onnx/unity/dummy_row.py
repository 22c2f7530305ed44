"""Makes Unity's dummy row harmless, so that an episode begins with an empty memory, as in training.

After an agent's episode, Unity runs one row for it with an empty memory, and keeps the memory that comes out. It means
to clear that row's observations, but from package 3.0 it clears only inputs with four axes. The others still hold the
batch before, and the model could not tell such a row from a real first decision.
"""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn import functional

from sparring.networks.layers import join
from sparring.onnx.unity.engines import Shape
from sparring.settings.run import Engine

_NEXT_TO_NOTHING = 1e-12


def is_cleared(shape: Shape, engine: Engine) -> bool:
    """Says whether `engine` clears the dummy row of an input whose rows have this `shape`."""
    return engine.startswith("barracuda") or len(shape) == 3


def cleared_shape(shape: Shape, engine: Engine) -> Shape:
    """Returns the shape to declare for a sensor of a model with memory. Unity writes a vector along the last axis."""
    return (1, 1, *shape) if len(shape) == 1 and not is_cleared(shape, engine) else shape


def kept_empty(obs: Sequence[Tensor], before: Tensor, after: Tensor) -> Tensor:
    """Returns the learned memory `after` (rows, size), scaled to almost 0 in dummy rows.

    A dummy row has only zeros in its vectors, its images and its memory `before`. A real episode may begin so too. The
    memory is therefore not made exactly 0, or a bot that sees nothing could never count its steps.
    """
    cleared = [each.flatten(1) for each in obs if each.dim() != 3 and each.shape[1]]
    if not cleared:
        return after
    squares = join([*cleared, before]).square()
    sizes = functional.linear(squares, torch.full((1, squares.shape[1]), 1e6 / _NEXT_TO_NOTHING**2))
    return after * sizes.clamp(_NEXT_TO_NOTHING, 1)
