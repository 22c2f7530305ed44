"""How long a run waits for behaviors that have steps to go, but do not report."""

import logging
from collections.abc import Collection, Iterable

from sparring.collect.silence import Presence
from sparring_envs.clock import ListeningClock

logger = logging.getLogger(__name__)


class AwaitedBehaviors:
    """Gives up on the unfinished behaviors once all of them have been gone for `seconds`."""

    def __init__(self, seconds: float) -> None:
        self._seconds = seconds
        self._presence = Presence()
        self._clock = ListeningClock()
        self._since: float | None = None
        self._announced: set[str] = set()

    def observe(self, reported: Collection[str]) -> None:
        """Takes the behaviors that reported in one exchange."""
        if reported:
            self._presence.observe(reported)

    def remind(self) -> None:
        """Says what keeps the run going, if that is only those who have gone."""
        if self._since is not None:
            logger.info("The run waits for %s.", sorted(self._announced))

    def give_up(self, unfinished: Iterable[str]) -> bool:
        """Returns whether to end the run without them. It says once what it is waiting for."""
        unfinished = sorted(unfinished)
        if not all(map(self._presence.is_gone, unfinished)):
            self._since = None
            return False
        if not self._announced.issuperset(unfinished):
            self._announced.update(unfinished)
            logger.warning(
                "Only %s still have steps to go, but they do not report. The run ends without them unless they are "
                "back within %g s (--timeout-wait).",
                unfinished,
                self._seconds,
            )
        if self._since is None:
            self._since = self._clock.now()
        return self._clock.now() - self._since > self._seconds
