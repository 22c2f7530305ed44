"""Figures of a reward's named parts."""

from collections.abc import Mapping, Sequence

import numpy as np

Figures = dict[str, dict[str, float]]
"""Each part's figures, by its name."""


def part_figures(names: Sequence[str], parts: np.ndarray) -> Figures:
    """Returns each part's `mean` in an episode, its `share` of all parts' sizes, and its `count` of decisions.

    `parts` are (episodes, 2, names).
    """
    (means, counts), sizes = parts.mean(axis=0), np.abs(parts[:, 0]).mean(axis=0)
    columns = zip(names, means.tolist(), (sizes / (sizes.sum() or 1)).tolist(), counts.tolist(), strict=True)
    return {name: {"mean": mean, "share": share, "count": count} for name, mean, share, count in columns}


def describe_parts(figures: Mapping[str, Mapping[str, float]]) -> list[str]:
    return [
        f"{name} {each['mean']:+.3g} ({each['share']:.0%}, {each['count']:.3g} times)" for name, each in figures.items()
    ]
