"""When DAC takes its gradient steps: as many as the games leave time for, between a floor and a ceiling."""

from sparring.base.experience import Table, step_rows
from sparring.learning.algorithms.off_policy import ReplaySchedule
from sparring.learning.algorithms.replay import ReplayBuffer
from sparring.settings.algorithms import DACSettings

_USUAL, _WHILE_EXPLORING = (1 / 8, 1.0), (1 / 6, 1 / 4)
"""The bounds of the replay ratio. While finds are few, less would waste them, and with more they would be memorised."""
_LOWEST_RATIO = 1 / 128
_STEPS_PER_EXCHANGE, _STEPS_PER_FULL_RATIO = 5, 25_000
"""The floor requires at most so many gradient steps for a step of all agents, and for the run so far."""
_ENOUGH_ROWS = 100_000
SPARE_STEPS = 32
"""The most gradient steps that one update takes only to fill the time which the games leave."""
_MOST_CREDIT = 512
"""The spare steps that are kept, since all agents' trajectories may close together, and then none for a long while."""


def ratio_bounds(agents: int, steps: int, is_exploring: bool) -> tuple[float, float]:
    """Returns the floor and the ceiling of the replay ratio.

    Steps are cheap in a game that has given many, or gives many at once, so it need not wait for the learner.
    """
    floor, ceiling = _WHILE_EXPLORING if is_exploring else (min(_USUAL[0], _STEPS_PER_EXCHANGE / agents), _USUAL[1])
    return max(min(floor, _STEPS_PER_FULL_RATIO / steps), _LOWEST_RATIO), ceiling


class Pace(ReplaySchedule):
    """Keeps the replay ratio within `ratio_bounds`: at `steps_per_update` if given, and at the floor unless `threaded`.

    Credit is in gradient steps: those that are `_required` for the floor, and those that the ceiling has `_allowed`.
    Steps beyond the floor earn no later rest, and few of those below the ceiling can be made up for. So the bounds
    hold over any stretch of a run, whatever the game's speed was before.
    """

    saved = ("_required", "_allowed", "_peak_size", "_agents", "_recent_steps", "_recent_updates")
    _hyper: DACSettings

    def __init__(self, replay: ReplayBuffer, hyperparameters: DACSettings, threaded: bool) -> None:
        super().__init__(replay, hyperparameters)
        self._threaded = threaded
        self._is_exploring = False
        self._agents = 1
        self._required = self._allowed = self._recent_steps = self._recent_updates = 0.0

    @property
    def steps_ahead(self) -> int:
        """Returns how far the games may play during an update, which lets the ratio run down to its floor."""
        return int(SPARE_STEPS / self._bounds[0])

    @property
    def recent_ratio(self) -> float:
        """Returns the replay ratio over some bursts of trajectories, since one update may come between two."""
        return self._recent_updates / max(self._recent_steps, 1)

    @property
    def fullness(self) -> float:
        """Returns how much the replay has of what the weights were learned from. A few steps would be memorised."""
        return min(self._replay.size / max(min(self._peak_size, self._replay.capacity, _ENOUGH_ROWS), 1), 1)

    def due(self, waiting_rows: int) -> bool:
        return self._warm(waiting_rows) and self._allowed + waiting_rows * self._bounds[1] >= 1

    def add(self, table: Table, is_exploring: bool = False) -> None:
        super().add(table)
        self._is_exploring = is_exploring
        self._agents = max(self._agents, int(table["slot"].max()) + 1)
        self._required = max(self._required, 0.0)
        steps, (floor, ceiling) = len(step_rows(table)), self._bounds
        self._allowed = min(self._allowed, self._required + (_MOST_CREDIT if floor < ceiling else 1))
        if self._warm():
            self._required += steps * floor
            self._allowed += steps * ceiling
            kept = _MOST_CREDIT / (_MOST_CREDIT + steps * floor)
            self._recent_steps = kept * self._recent_steps + steps
            self._recent_updates *= kept

    def owed(self) -> int:
        """Returns the gradient steps that the floor requires, or a few more if the ceiling allows them."""
        return int(min(max(self._required, SPARE_STEPS), self._allowed)) if self._warm() else 0

    def spend(self) -> None:
        self._required -= 1
        self._allowed -= 1
        self._recent_updates += 1

    @property
    def _bounds(self) -> tuple[float, float]:
        if fixed := self._hyper.steps_per_update:
            return 1 / fixed, 1 / fixed
        floor, ceiling = ratio_bounds(self._agents, max(self._peak_size, 1), self._is_exploring)
        return floor, ceiling if self._threaded else floor

    def _warm(self, waiting_rows: int = 0) -> bool:
        needed = min(max(self._hyper.buffer_init_steps, self.refill_size, 1), self._replay.capacity)
        return self._replay.size + waiting_rows >= needed
