"""When a behavior's updates run, and when their weights reach the games."""

from concurrent.futures import Executor, Future, TimeoutError
from contextlib import suppress

from sparring.learning.learner import Learner, Update
from sparring.settings.algorithms import Hyperparameters


class UpdateRunner:
    """Runs a learner's updates in the background, one at a time, for `threaded`.

    An update's weights are handed over after half as many further steps as it was given, however soon it is done. So a
    seeded run repeats, and the games wait only for an update that takes longer than that. With a floating replay ratio
    they are handed over as soon as it is done, and the games may play somewhat further ahead.

    All that it knows of time is whether a future of `executor` is done, so a test can give it a clock of its own.
    """

    def __init__(self, learner: Learner, hyperparameters: Hyperparameters, executor: Executor) -> None:
        self._learner = learner
        self._hyper = hyperparameters
        self._executor = executor
        self._future: Future[Update] | None = None
        self._steps_left = 0

    @property
    def in_flight(self) -> bool:
        """Whether an update has been submitted and not handed over. Only the learner's `pending` may be touched."""
        return self._future is not None

    @property
    def busy(self) -> bool:
        return self._future is not None and not self._future.done()

    def submit(self, step: int) -> None:
        """Starts an update on the learner's pending trajectories."""
        pending = self._learner.pending
        if self._hyper.floating:
            # Less than it was given, or a slow learner's updates, and the policy's lag, would keep growing.
            ahead = getattr(self._learner.algorithm, "steps_ahead", self._hyper.steps_ahead)
            self._steps_left = max(3 * pending.rows // 4, ahead)
        else:
            self._steps_left = max(pending.rows, self._hyper.steps_ahead) // 2
        self._future = self._executor.submit(self._learner.update, pending.take(), step)

    def poll(self, decisions: int) -> Update | None:
        """Counts the games' decisions, and returns the update if it is time to hand it over."""
        self._steps_left -= decisions
        return self.take() if self._steps_left <= 0 or (self._hyper.floating and not self.busy) else None

    def wait(self) -> None:
        """Waits until the learner is idle. The update is not handed over, or a save would change a seeded run."""
        while self._future:
            # A wait without a time-out would not notice Ctrl-C on Windows, nor a signal that another thread received.
            with suppress(TimeoutError):
                self._future.exception(timeout=0.2)
                return

    def take(self) -> Update | None:
        """Waits for the update in flight, if there is one, and returns it or raises what it raised."""
        self.wait()  # First, so that a Ctrl-C meanwhile does not lose track of it.
        future, self._future = self._future, None
        return future.result() if future else None

    def close(self) -> Update | None:
        self._executor.shutdown()
        return self.take()
