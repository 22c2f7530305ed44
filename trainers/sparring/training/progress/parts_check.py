"""Says what is wrong with a game's Rewards and Dials sensors, beyond their names and sizes."""

import logging

import numpy as np

from sparring.base.errors import SparringError
from sparring.base.experience import Table, step_rows
from sparring.networks.weighing import Weighing

logger = logging.getLogger(__name__)

_FEWEST_ROWS, _ENOUGH_ROWS = 100, 2000
"""The rows whose part was not 0 a step before: the fewest for a verdict, and those after which it stops looking."""


class PartsCheck:
    """Names the live dials that do nothing, and the parts that the game never clears.

    An uncleared part holds its former value besides what is new, so `other` takes that value off again. A regression
    of `other` on the parts and their former values then gives that one a slope of -1.
    """

    def __init__(self, behavior: str, weighing: Weighing) -> None:
        self._behavior, self._weighing = behavior, weighing
        self._products: np.ndarray | float = 0.0
        self._rows: np.ndarray | int = 0
        for name in weighing.live_sensor.names if weighing.live_sensor else ():
            if name not in weighing.ranges:
                message = (
                    "The game's dial %r will not move the model of %r. That needs `rewards: {%s: {dial: [0, 4]}}`."
                )
                logger.info(message, name, behavior, name)

    def observe(self, table: Table) -> None:
        if np.min(self._rows) >= _ENOUGH_ROWS or not (names := self._uncleared(table)):
            return
        self._rows = _ENOUGH_ROWS
        problem = (
            f"Behavior {self._behavior!r}: the reward parts {names} are never cleared, and so only grow. Set each to 0 "
            "after you write it to the sensor, as `sparring docs rewards` shows."
        )
        if self._weighing.is_written:
            raise SparringError(problem)
        logger.warning("%s", problem)

    def _uncleared(self, table: Table) -> list[str]:
        rows = step_rows(table)
        rows = rows[table["position"][rows] > 0]
        now, before = table["parts"][rows, 0].astype(float), table["parts"][rows - 1, 0, :-1]
        columns = np.column_stack((before, np.ones(len(rows)), now))
        products = self._products = self._products + columns.T @ columns
        counted = self._rows = self._rows + np.count_nonzero(before, axis=0)
        slopes = np.linalg.lstsq(products[:-1, :-1], products[:-1, -1], rcond=1e-10)[0]
        explains = slopes @ products[:-1, -1] > 0.9 * products[-1, -1]
        found = (np.abs(slopes[: len(counted)] + 1) < 0.2) & (counted >= _FEWEST_ROWS) & explains
        return [self._weighing.names[place] for place in np.flatnonzero(found)]
