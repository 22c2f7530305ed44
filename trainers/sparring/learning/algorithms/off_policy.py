"""When an off-policy algorithm takes its gradient steps: the warm-up, the refill after a resume, the replay ratio."""

from sparring.base.experience import Table, step_rows
from sparring.base.state import Stateful
from sparring.learning.algorithms.replay import ReplayBuffer
from sparring.settings.algorithms import DACSettings, SACSettings

REFILL_BATCHES = 40
"""A resume without a replay first gathers this many minibatches, since a few would soon be memorised."""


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

    def await_refill(self, rows: int) -> None:
        """Makes learning wait as if the replay had lost so many rows."""
        self._peak_size = rows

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
