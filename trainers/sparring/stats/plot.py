"""Curves as an image. Several seeds make one line, with a band from the lowest to the highest."""

import io
from collections.abc import Mapping, Sequence
from itertools import accumulate
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter

from sparring.base.text import printable

Curve = Mapping[Any, float]
"""Values by step, or by seconds."""


def smoothed(curve: Curve, weight: float) -> Curve:
    """Returns the exponential moving average of a curve, corrected at its start, as TensorBoard's slider gives it."""
    totals = accumulate(curve.values(), lambda total, value: weight * total + value)
    counts = accumulate([1.0] * len(curve), lambda count, one: weight * count + one)
    return {at: total / count for at, total, count in zip(curve, totals, counts, strict=True)}


def band(curves: Sequence[Curve]) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Returns steps, and the mean, lowest and highest value at each, over the stretch that all the curves cover."""
    first = max(min(curve) for curve in curves)
    last = min(max(curve) for curve in curves)
    steps = np.array(sorted({step for curve in curves for step in curve if first <= step <= last}), float)
    values = np.array([np.interp(steps, list(curve), list(curve.values())) for curve in curves])
    return steps, values.mean(axis=0), values.min(axis=0), values.max(axis=0)


def draw(panels: Mapping[str, Mapping[str, Sequence[Curve]]], file_format: str, axis: str = "Steps") -> bytes:
    """Draws the curves and returns the image's bytes. `panels` goes by tag, then by the line's label."""
    figure = Figure(figsize=(7, 0.6 + 3.2 * len(panels)), dpi=110, layout="constrained")
    labels = list(dict.fromkeys(label for lines in panels.values() for label in lines))
    for axes, (tag, lines) in zip(figure.subplots(len(panels), squeeze=False)[:, 0], panels.items(), strict=True):
        for label, curves in lines.items():
            steps, mean, low, high = band(curves)
            colour = f"C{labels.index(label)}"
            axes.plot(steps, mean, color=colour, marker="." if len(steps) < 3 else "")
            if len(curves) > 1:
                axes.fill_between(steps, low, high, color=colour, alpha=0.2, linewidth=0)
        names = [f"{label} ({len(curves)} seeds)" if len(curves) > 1 else label for label, curves in lines.items()]
        axes.legend(axes.get_lines(), [literal(name) for name in names], frameon=False)
        axes.set(title=literal(tag), xlabel=axis)
        if axis == "Steps":
            axes.xaxis.set_major_formatter(EngFormatter(sep=""))
        axes.spines[["top", "right"]].set_visible(False)
        axes.grid(alpha=0.25)
    return as_image(figure, file_format)


def as_image(figure: Figure, file_format: str) -> bytes:
    image = io.BytesIO()
    figure.savefig(image, format=file_format)
    return image.getvalue()


def literal(text: str) -> str:
    """Escapes text so that it is drawn as it is.

    Matplotlib reads what is between dollars as a formula, and older ones hide a label that begins with `_`.
    """
    return (" " if text.startswith("_") else "") + printable(text).replace("$", r"\$")
