"""A play-off: the newest model and earlier ones play the same game at the same time, and their returns are compared.

Each episode that begins goes to one of them by lot. So they meet the same lesson, difficulty and company, and nothing
has to guess whether any of those has changed.
"""

import math
from collections.abc import Mapping, Sequence

import numpy as np

from sparring.base.state import weights_under
from sparring.collect.collector import Frozen, Rollout
from sparring.networks.manner import PLAIN, Manner
from sparring.saving.checkpoint import Checkpoint
from sparring.stats.intervals import Estimate

SURELY, LIKELY = 3, 2
"""In standard errors: the lead that ends a play-off at once, and the one that wins it when its steps are spent."""
FEWEST_EPISODES, ENOUGH_EPISODES = 20, 500


def lead(one: Estimate, other: Estimate) -> float:
    """Returns by how many standard errors `one` is ahead.

    The spread is that of all their episodes together, so a few that happen to agree prove little.
    """
    spread = one.pooled(other).variance * (1 / one.size + 1 / other.size)
    return (one.mean - other.mean) / (math.sqrt(spread) + 1e-5 * abs(one.mean) + 1e-30)


class Entrant:
    """One model in a play-off, and what it has earned."""

    def __init__(
        self, model: Checkpoint, share: float, horizon: int, manner: Manner = PLAIN, dials: Mapping[str, float] = {}
    ) -> None:
        self.model = model
        self.frozen = Frozen.of(weights_under(model.learned, "actor"), None, share, horizon, manner, dials)
        self.returns: list[float] = []
        self.was_cut = False
        """Some of those are of episodes that had not ended."""

    @property
    def estimate(self) -> Estimate:
        return Estimate.of(self.returns)

    def observe(self, rollout: Rollout) -> bool:
        """Takes its episodes. Returns whether there were any."""
        if episodes := rollout.played_by(self.frozen.number):
            self.returns += episodes.side_return[episodes.is_side].tolist()
            self.was_cut |= bool(episodes.is_piece.any())
        return bool(episodes)


class PlayOff:
    """Gives the models a `share` of the episodes, for up to `budget` steps."""

    def __init__(
        self, newest: Checkpoint, earlier: Sequence[Checkpoint], share: float, budget: float, horizon: int = 0
    ) -> None:
        self.entrants = [Entrant(each, share / (1 + len(earlier)), horizon) for each in (newest, *earlier)]
        self.newest = self.entrants[0]
        self.trials: Sequence[Frozen] = [each.frozen for each in self.entrants]
        self.budget = budget
        self.steps = 0
        self._steps_when_asked = -1

    @property
    def episodes(self) -> int:
        """Returns those of the entrant that has played fewest."""
        return min(len(each.returns) for each in self.entrants)

    @property
    def challenger(self) -> Entrant | None:
        """Returns the earlier model that is doing best, once all have played."""
        return max(self.entrants[1:], key=lambda each: np.mean(each.returns), default=None) if self.episodes else None

    @property
    def lead(self) -> float:
        """Returns the challenger's lead over the newest model, in standard errors."""
        return lead(self.challenger.estimate, self.newest.estimate) if self.challenger else 0

    def observe(self, rollout: Rollout) -> bool:
        """Takes the entrants' episodes. Returns whether there were any."""
        self.steps += rollout.trial_steps
        return sum(each.observe(rollout) for each in self.entrants) > 0

    def has_stalled(self) -> bool:
        """Returns whether no entrant has played since the last call, as where no episode begins any more."""
        before, self._steps_when_asked = self._steps_when_asked, self.steps
        return before == self.steps

    def is_settled(self, tolerance: float) -> bool:
        """Returns whether the best is known: it is surely ahead of each other, or likely to lack only `tolerance`."""
        if not self.challenger:
            return len(self.entrants) == 1
        best = self.challenger if self.lead >= SURELY else self.newest
        return all(self._holds(best.estimate, each.estimate, tolerance) for each in self.entrants if each is not best)

    def _holds(self, one: Estimate, other: Estimate, tolerance: float) -> bool:
        most_lacking = other.mean - one.mean + LIKELY * math.hypot(one.error, other.error)
        return lead(one, other) >= SURELY or (self.episodes >= FEWEST_EPISODES and most_lacking <= tolerance)
