"""Finds out whether teams compete, and tells when the scores of a game between teams cannot show skill."""

import logging
from collections import defaultdict, deque
from collections.abc import Collection, Mapping

import numpy as np

from sparring.base.experience import Episodes
from sparring.collect.collector import Rollout

logger = logging.getLogger(__name__)

_FEWEST_PAIRS, _MOST_PAIRS = 20, 200
_OPPOSED, _SURELY = -0.3, -4
"""The correlation of rivals' returns, and its size in standard errors."""


class Rivalry:
    """Finds out whether teams compete: whether, of those that end together, one gains what the others lose."""

    def __init__(self) -> None:
        self.is_found = False
        self._pairs: deque[tuple[float, float]] = deque(maxlen=_MOST_PAIRS)
        """The mean returns of the lowest team and of the rest, whenever both have ended episodes."""

    @property
    def has_seen_enough(self) -> bool:
        return len(self._pairs) == _MOST_PAIRS

    def observe(self, teams: np.ndarray, returns: np.ndarray) -> None:
        if self.is_found:
            return
        lowest = teams == teams.min()
        if lowest.all():
            return
        self._pairs.append((returns[lowest].mean(), returns[~lowest].mean()))
        if len(self._pairs) >= _FEWEST_PAIRS:
            (variance, covariance), (_, others_variance) = np.cov(np.transpose(self._pairs))
            correlation = np.clip(covariance / (np.sqrt(variance * others_variance) or 1), -0.999, 0.999)
            is_opposed = correlation < min(_OPPOSED, np.tanh(_SURELY / np.sqrt(len(self._pairs) - 3)))
            # Where one side always wins, nothing varies.
            cancel_out = all(abs(one + other) < abs(one) / 10 for one, other in self._pairs)
            self.is_found = bool(is_opposed or cancel_out)


class RivalWatch:
    """Looks for the rivals of those behaviors for which `auto` may yet begin self-play, and says what it concludes."""

    def __init__(self) -> None:
        self.teams: dict[str, set[int]] = defaultdict(set)
        """By behavior, for all that the games have shown."""
        self._rivalries: dict[str, Rivalry] = {}
        self._said: set[tuple[str, str]] = set()

    def found(self, watched: Collection[str], rollouts: Mapping[str, Rollout]) -> list[str]:
        """Takes one step's rollouts. Returns the `watched` behaviors whose returns oppose those of other teams."""
        teams = sorted(set().union(*self.teams.values())) if watched else []
        if len(teams) < 2:
            return []
        ended = {
            name: each.episodes.select(each.episodes.group_ended) for name, each in rollouts.items() if each.episodes
        }
        found = []
        for name in watched:
            self._say(
                name, f"is in a game with the teams {teams}. If their rewards oppose each other, auto begins self-play"
            )
            rivalry = self._rivalries.setdefault(name, Rivalry())
            team = min(self.teams[name])
            if name in ended and team in ended[name].team:
                own = ended[name].returns[ended[name].team == team]
                returns = np.concatenate([own, *(each.returns[each.team != team] for each in ended.values())])
                is_other_team = np.arange(len(returns)) >= len(own)
                rivalry.observe(is_other_team, returns)
            if rivalry.is_found:
                self._say(name, "gains what other teams lose, so auto begins self-play")
                found.append(name)
            elif rivalry.has_seen_enough:
                self._say(name, "has not been seen to gain what other teams lose, so there is no self-play for now")
        return found

    def _say(self, name: str, text: str) -> None:
        if (name, text) not in self._said:
            self._said.add((name, text))
            logger.info("Behavior %r %s.", name, text)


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
            cause = "every match has ended by Max Step, with no side ahead"
        elif self._results == {0.5}:
            cause = "every match's last reward has been 0"
        else:
            cause = f"no match's last reward has been {'positive' if 0 in self._results else 'negative'}"
        return (
            f"{cause}, so its Elo cannot follow its skill. End a match with EndEpisode(), after SetReward(1) for the "
            "winner and SetReward(-1) for the loser"
        )
