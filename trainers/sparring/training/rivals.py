"""Tells when the scores of a game between teams cannot show skill."""

from collections import deque

import numpy as np

from sparring.base.experience import Episodes

_FEWEST_PAIRS, _MOST_PAIRS = 20, 200
_OPPOSED = -0.7


class Rivalry:
    """Finds out whether teams compete: whether, of those that end together, one gains what the others lose."""

    def __init__(self) -> None:
        self.is_found = False
        self._pairs: deque[tuple[float, float]] = deque(maxlen=_MOST_PAIRS)
        """The mean returns of the lowest team and of the rest, whenever both have ended episodes."""

    def observe(self, teams: np.ndarray, returns: np.ndarray) -> None:
        if self.is_found or (lowest := teams == teams.min()).all():
            return
        self._pairs.append((returns[lowest].mean(), returns[~lowest].mean()))
        if len(self._pairs) >= _FEWEST_PAIRS:
            (own, shared), (_, rest) = np.cov(np.transpose(self._pairs))
            self.is_found = bool(shared < _OPPOSED * np.sqrt(own * rest))


class ScoreCheck:
    """Says why a behavior's score means nothing, if it does not."""

    def __init__(self, self_play: bool, has_rated: bool = False) -> None:
        """`has_rated` says that Elo has chosen a model before, and so that matches are both won and lost."""
        self._self_play = self_play
        self._rivalry = Rivalry()
        self._results: set[float] = {0, 1} if has_rated else set()
        self.episodes = 0

    def observe(self, episodes: Episodes) -> None:
        self.episodes += len(episodes.result)
        if self._self_play:
            self._results.update(episodes.result[~np.isnan(episodes.result)].tolist())
        else:
            self._rivalry.observe(episodes.team, episodes.returns)

    @property
    def problem(self) -> str | None:
        """Returns the cause and the fix."""
        if self._rivalry.is_found:
            return (
                "what one of its teams gains, another loses, so their mean return cannot rise. Add `self_play: {}` to "
                "its settings"
            )
        if not self._self_play or self._results >= {0, 1}:
            return None
        if not self._results:
            cause = "every match has ended by Max Step"
        elif self._results == {0.5}:
            cause = "every match's last reward has been 0"
        else:
            cause = f"no match's last reward has been {'positive' if 0 in self._results else 'negative'}"
        return (
            f"{cause}, so its Elo cannot follow its skill. End a match with EndEpisode(), after SetReward(1) for the "
            "winner and SetReward(-1) for the loser"
        )
