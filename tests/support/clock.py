"""Simulated time, in which a test decides how fast the game and the learner are."""

from concurrent.futures import Executor, Future


class SimulatedLearnerThread(Executor):
    """Runs each update at once, but shows it as done only after `step_cost` for each of its gradient steps.

    The test moves `now` on for the game's own work. Waiting for an update moves it on too.
    """

    def __init__(self, step_cost):
        self.now = self.waited = 0.0
        self.step_cost = step_cost

    def submit(self, update, *arguments):
        algorithm = update.__self__.algorithm
        before = algorithm.updates
        result = update(*arguments)
        future = _TimedFuture(self, self.now + self.step_cost * (algorithm.updates - before))
        future.set_result(result)
        return future


class _TimedFuture(Future):
    def __init__(self, clock, done_at):
        super().__init__()
        self.clock, self.done_at = clock, done_at

    def done(self):
        return self.clock.now >= self.done_at

    def exception(self, timeout=None):
        self.clock.waited += max(self.done_at - self.clock.now, 0)
        self.clock.now = max(self.clock.now, self.done_at)
