"""What DAC does differently when it plays every seat of a game between rivals, so that self-play converges.

Left alone, a policy chases its own best reply: it cycles, or narrows to one line of play and forgets the rest.

- An entropy bonus makes the best reply smooth. Its fixed point is close to an equilibrium, bluffs included.
- The replay favours recent steps, with no edge. So the critic values each action against a moving average of past
  opponents, as in fictitious play. A window with an edge would act as a delay, and bring the cycles back.
- The policy still circles the equilibrium, so the weights that are exported are averaged over much of the run.
"""

import numpy as np

from sparring.base.experience import Table, step_rows
from sparring.base.state import Stateful

RECENCY = 3
"""The newest share x of the replay gives the share 1 - (1 - x) ** RECENCY of the samples."""
_ENTROPY_PER_STEP, _ENTROPY_PER_MATCH = 0.05, 0.15
_STEPS_REMEMBERED = 20_000


def entropy_weight(match_length: float) -> float:
    """Returns what a unit of entropy is worth in each step, as a share of the largest return.

    In a long match each action matters little, so the bonus is bounded over the whole of it.
    """
    return min(_ENTROPY_PER_STEP, _ENTROPY_PER_MATCH / match_length)


def policy_kept(usual: float, weight: float) -> float:
    """Returns the share of its log-probabilities that a discrete policy keeps, with that `entropy_weight`.

    With a strong bonus it keeps less. Keeping more would take a temperature so high that a losing move, whose
    log-probability is held at a floor, would still be played about once in a hundred.
    """
    return max(usual - 25 * weight, 0.5)


class MatchLength(Stateful):
    """Follows the mean number of an agent's steps in an episode."""

    saved = ("_steps", "_endings")
    _steps = _endings = 0.0

    @property
    def mean(self) -> float:
        return self._steps / self._endings if self._endings else np.inf

    def observe(self, table: Table) -> None:
        steps = step_rows(table)
        kept = np.exp(-len(steps) / _STEPS_REMEMBERED).item()
        self._steps = kept * self._steps + len(steps)
        self._endings = kept * self._endings + int(np.count_nonzero(table["last"][steps + 1]))
