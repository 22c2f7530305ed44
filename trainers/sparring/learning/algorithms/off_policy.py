"""When an off-policy algorithm takes its gradient steps: the warm-up, the refill after a resume, the replay ratio."""

from sparring.base.experience import Table, step_rows
from sparring.base.state import Stateful
from sparring.learning.algorithms.replay import ReplayBuffer
from sparring.settings.behavior import DACSettings, SACSettings

REFILL_BATCHES = 40
"""A resume without a replay first gathers this many minibatches, since a few would soon be memorised."""
STEPS_PER_UPDATE = 8, 4
"""The bounds of a floating replay ratio."""
_LOWEST_RATIO, _HIGHEST_RATIO = 1 / 128, 1
"""The bounds of a wide one."""
_WHILE_REWARDS_ARE_FEW = 1 / 6, 1 / 4
"""Its bounds while few rewards have been found. Less would waste those, and with more they would be memorised."""
_STEPS_PER_EXCHANGE, _STEPS_PER_FULL_RATIO = 5, 25_000
"""A wide ratio requires at most so many gradient steps for a step of all agents, and for the run so far."""
SPARE_STEPS = 32
"""The most gradient steps that are taken, or kept as credit, only to fill the time which the games leave."""
_WIDE_CREDIT = 512
"""A wide ratio keeps more, since all agents' trajectories may close together, and then none for a long while."""


def wide_bounds(agents: int, steps: int, rewards_are_few: bool) -> tuple[float, float]:
    """Returns the floor and the ceiling of a wide replay ratio.

    Steps are cheap in a game that has given many, or gives many at once, so it need not wait for the learner.
    """
    floor, ceiling = _WHILE_REWARDS_ARE_FEW if rewards_are_few else (1 / STEPS_PER_UPDATE[0], _HIGHEST_RATIO)
    return max(min(floor, _STEPS_PER_EXCHANGE / agents, _STEPS_PER_FULL_RATIO / steps), _LOWEST_RATIO), ceiling


class ReplaySchedule(Stateful):
    """Fills a replay buffer, and turns its new agent steps into credit for gradient steps.

    An algorithm asks for the steps that are `owed`, and calls `spend` after each, so an update may end at any step.
    """

    def __init__(self, replay: ReplayBuffer, hyperparameters: SACSettings | DACSettings) -> None:
        self._replay = replay
        self._hyper = hyperparameters
        self._peak_size = 0

    @property
    def refill_size(self) -> int:
        """Returns the rows that learning waits for. The replay has fewer only after a resume that lost it."""
        wanted = max(self._hyper.buffer_init_steps, REFILL_BATCHES * self._hyper.batch_size)
        return min(self._peak_size, self._replay.capacity, wanted)

    @property
    def refilling(self) -> bool:
        return self._replay.size < self.refill_size

    def start_afresh(self) -> None:
        """Empties the replay. Learning goes on after the warm-up, as at a run's start."""
        self._replay.clear()
        self._peak_size = 0

    def add(self, table: Table) -> None:
        self._replay.add(table)
        self._peak_size = max(self._peak_size, self._replay.size)


class FixedSchedule(ReplaySchedule):
    """Keeps one replay ratio, as ML-Agents' SAC does, and another for learned rewards.

    Credit is in agent steps, so that a resume can change the ratio with no pause or burst.
    """

    saved = {"credit": "_credit", "reward_credit": "_reward_credit", "steps_seen": "_seen", "rows_held": "_peak_size"}
    _hyper: SACSettings
    _credit = _reward_credit = 0.0
    _seen = 0

    def due(self, waiting_rows: int) -> bool:
        enough = self._replay.size + waiting_rows >= self._hyper.batch_size
        return enough and self._credit + self._past_warm_up(waiting_rows) > self._hyper.steps_per_update

    def add(self, table: Table, learned_rewards: bool = False) -> None:
        steps = len(step_rows(table))
        if not self.refilling:
            self._credit += self._past_warm_up(steps)
            if learned_rewards:
                self._reward_credit += self._past_warm_up(steps)
        self._seen += steps
        super().add(table)

    def owed(self) -> bool:
        return self._credit > self._hyper.steps_per_update

    def spend(self) -> None:
        self._credit -= self._hyper.steps_per_update

    def take_reward_steps(self) -> int:
        """Spends the learned rewards' credit, and returns their gradient steps."""
        owed, self._reward_credit = divmod(self._reward_credit, self._hyper.reward_signal_steps_per_update)
        return int(owed)

    def _past_warm_up(self, new_steps: int) -> int:
        return min(max(self._seen + new_steps - self._hyper.buffer_init_steps, 0), new_steps)


class FloatingSchedule(ReplaySchedule):
    """Keeps the replay ratio between two bounds, which are equal unless it floats.

    Credit is in gradient steps: those that are `_required` for the floor, and those that the ceiling has `_allowed`.
    Steps beyond the floor earn no later rest, and few of those below the ceiling can be made up for. So the bounds
    hold over any stretch of a run, whatever the game's speed was before.
    """

    saved = {
        "required": "_required",
        "allowed": "_allowed",
        "peak_replay_size": "_peak_size",
        "steps_since_report": "_steps_since_report",
    }
    _most_credit = SPARE_STEPS

    def __init__(self, replay: ReplayBuffer, hyperparameters: DACSettings, threaded: bool) -> None:
        super().__init__(replay, hyperparameters)
        fixed = hyperparameters.steps_per_update
        slowest, fastest = (fixed, fixed) if fixed else STEPS_PER_UPDATE
        self._floor = 1 / slowest
        self._ceiling = 1 / fastest if threaded else self._floor
        self.rewards_are_few = False
        self._required = self._allowed = 0.0
        self._steps_since_report = 0

    @property
    def steps_ahead(self) -> int:
        """Returns how far the games may play during an update."""
        return self._hyper.steps_ahead

    def due(self, waiting_rows: int) -> bool:
        return self._warm(waiting_rows) and self._allowed + waiting_rows * self._ceiling >= 1

    def add(self, table: Table) -> None:
        super().add(table)
        self._move_bounds(table)
        self._required = max(self._required, 0.0)
        self._allowed = min(self._allowed, self._required + self._most_credit)
        if self._warm():
            steps = len(step_rows(table))
            self._required += steps * self._floor
            self._allowed += steps * self._ceiling
            self._steps_since_report += steps

    def owed(self) -> int:
        """Returns the gradient steps that the floor requires, or a few more if the ceiling allows them."""
        return int(min(max(self._required, SPARE_STEPS), self._allowed)) if self._warm() else 0

    def spend(self) -> None:
        self._required -= 1
        self._allowed -= 1

    def take_ratio(self, gradient_steps: int) -> float:
        """Returns the replay ratio of the `gradient_steps` that were taken since the last call."""
        steps, self._steps_since_report = self._steps_since_report, 0
        return gradient_steps / max(steps, 1)

    def _move_bounds(self, table: Table) -> None:
        """Does nothing, since only a wide ratio's bounds follow the game."""

    def _warm(self, waiting_rows: int = 0) -> bool:
        needed = min(max(self._hyper.buffer_init_steps, self.refill_size, 1), self._replay.capacity)
        return self._replay.size + waiting_rows >= needed


class WideSchedule(FloatingSchedule):
    """Keeps the replay ratio within `wide_bounds`, which move with the agents, the steps and the rewards so far."""

    _most_credit = _WIDE_CREDIT
    _agents = 1

    @property
    def steps_ahead(self) -> int:
        """Returns how far the games may play during an update, which lets the ratio run down to its floor."""
        return int(SPARE_STEPS / self._floor)

    def _move_bounds(self, table: Table) -> None:
        self._agents = max(self._agents, int(table["slot"].max()) + 1)
        self._floor, self._ceiling = wide_bounds(self._agents, self._peak_size, self.rewards_are_few)


def dac_schedule(replay: ReplayBuffer, hyperparameters: DACSettings, threaded: bool) -> FloatingSchedule:
    """Returns DAC's schedule. `wide_ratio` applies only to a ratio that floats, which takes `threaded`."""
    if hyperparameters.wide_ratio and hyperparameters.floating and threaded:
        return WideSchedule(replay, hyperparameters, threaded)
    return FloatingSchedule(replay, hyperparameters, threaded)
