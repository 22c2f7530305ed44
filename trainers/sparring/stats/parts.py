"""Figures of a reward's named parts."""

from collections.abc import Mapping, Sequence

import numpy as np

from sparring.base.experience import Table, step_rows

Figures = dict[str, dict[str, float]]
_FEWEST_ROWS, _ENOUGH_ROWS = 100, 2000
"""In which a part was not 0 a step before."""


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


class UnclearedParts:
    """Notices parts that the game never clears.

    Such a one holds its former value besides what is new, so `other` takes that value off again. A regression of
    `other` on the parts and their former values then gives that one a slope of -1.
    """

    def __init__(self) -> None:
        self._products: np.ndarray | float = 0.0
        self._rows: np.ndarray | int = 0

    def observe(self, table: Table) -> list[int]:
        """Takes trajectories. Returns the places of the parts that it has just found out."""
        if np.min(self._rows) >= _ENOUGH_ROWS:
            return []
        rows = step_rows(table)
        rows = rows[table["position"][rows] > 0]
        now, before = table["parts"][rows, 0].astype(float), table["parts"][rows - 1, 0, :-1]
        columns = np.column_stack((before, np.ones(len(rows)), now))
        products = self._products = self._products + columns.T @ columns
        counted = self._rows = self._rows + np.count_nonzero(before, axis=0)
        slopes = np.linalg.lstsq(products[:-1, :-1], products[:-1, -1], rcond=1e-10)[0]
        explains = slopes @ products[:-1, -1] > 0.9 * products[-1, -1]
        found = np.flatnonzero((np.abs(slopes[: len(counted)] + 1) < 0.2) & (counted >= _FEWEST_ROWS) & explains)
        if len(found):
            self._rows = _ENOUGH_ROWS
        return found.tolist()
