"""Who has played whom, who has won, and the Elo ratings that follow.

The side with the higher return has won. Unity does not say which sides share a match, so that is told from when their
episodes end.
"""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np

from sparring.base.experience import Episodes, join_episodes
from sparring.stats.intervals import Estimate

ELO_UNIT = 400 / math.log(10)
"""The difference in rating that multiplies the odds of winning by e."""
_PRIOR_DRAWS = 2
_ROUNDING = 1e-5
_MOST_WAITING, _MOST_REMEMBERED = 100, 100_000


class Seat(NamedTuple):
    """A behavior's place in one team."""

    behavior: str
    team: int


class Meeting(NamedTuple):
    """The sides of two seats that have ended together in one game. They may be of several matches."""

    seat: Seat
    other_seat: Seat
    own: Episodes
    other: Episodes
    before: np.ndarray
    other_before: np.ndarray
    """The exchange in which each side's previous episode ended."""

    def reversed(self) -> "Meeting":
        return Meeting(self.other_seat, self.seat, self.other, self.own, self.other_before, self.before)

    def opponents(self) -> Episodes:
        """Returns the side that each of its `own` has played.

        Sides that share a board ended together last time too. Among those, the larger rewards of one go with the
        smaller ones of the other.
        """
        have_history = np.array_equal(np.unique(self.before), np.unique(self.other_before))
        own = np.lexsort((self.own.cubes, self.before * have_history))
        other = np.lexsort((-self.other.cubes, self.other_before * have_history))
        return self.other.select(other[own.argsort() * len(other) // len(own)])


def match_results(own: Episodes, other: Episodes) -> np.ndarray:
    """Returns 1 where the `own` side has won, 0 where it has lost, and 0.5 for a draw.

    Equal pay for each step is a draw too, since in a game of turns one side has a step more.
    """
    ours, theirs = own.side_return, other.side_return
    pairs = (ours, theirs), (ours / own.length, theirs / other.length)
    is_draw = np.any([np.isclose(one, another, _ROUNDING, 0) for one, another in pairs], axis=0)
    return np.where(is_draw, 0.5, ours > theirs)


class Matchmaker:
    """Brings the sides of different seats together. One that ends alone waits for the other seat's next."""

    def __init__(self) -> None:
        self.seats: list[Seat] = []
        self._waiting: dict[tuple[int, Seat, Seat], list[tuple[Episodes, np.ndarray]]] = defaultdict(list)
        """By game, seat and other seat."""
        self._ended_at: dict[Seat, dict[int, int]] = defaultdict(dict)
        """By side."""

    def register(self, seat: Seat) -> None:
        if seat not in self.seats:
            self.seats.append(seat)

    def observe(self, ended: Mapping[str, Episodes]) -> list[Meeting]:
        """Takes the episodes that have ended, by behavior, in any number of exchanges."""
        if len(self.seats) < 2:
            return []
        arrivals: dict[tuple[int, int], dict[Seat, Episodes]] = defaultdict(dict)
        for behavior, episodes in ended.items():
            keys = np.array((episodes.ended_at, episodes.game, episodes.team)).T
            for exchange, game, team in set(map(tuple, keys.tolist())):
                if sides := episodes.where((keys == (exchange, game, team)).all(axis=1) & episodes.is_side):
                    arrivals[exchange, game][Seat(behavior, team)] = sides
        return [meeting for key in sorted(arrivals) for meeting in self._meet(*key, arrivals[key])]

    def _meet(self, exchange: int, game: int, arrivals: Mapping[Seat, Episodes]) -> Iterator[Meeting]:
        for seat, sides in arrivals.items():
            known, keys = self._ended_at[seat], sides.side.tolist()
            before = np.fromiter(map(known.get, keys, [0] * len(keys)), int)
            if len(known) > _MOST_REMEMBERED:
                known.clear()
            known |= dict.fromkeys(keys, exchange)
            for other in set(self.seats) - {seat}:
                waiting = self._waiting[game, seat, other]
                # Those that end together belong together, whoever has waited.
                waiting[:] = [] if other in arrivals else waiting[-_MOST_WAITING:]
                waiting.append((sides, before))
        for seat, other in combinations(self.seats, 2):
            if self._waiting[game, seat, other] and self._waiting[game, other, seat]:
                (own, before), (others, other_before) = self._take(game, seat, other), self._take(game, other, seat)
                yield Meeting(seat, other, own, others, before, other_before)

    def _take(self, *key: Any) -> tuple[Episodes, np.ndarray]:
        parts, befores = zip(*self._waiting.pop(key), strict=True)
        sides = join_episodes(parts)
        assert sides
        return sides, np.concatenate(befores)


def expected_result(rating: Any, opponent: Any) -> Any:
    """Returns the mean result that Elo's model expects of `rating` against `opponent`."""
    return (1 + np.tanh((rating - opponent) / ELO_UNIT / 2)) / 2


def performance_rating(opponents: np.ndarray, results: np.ndarray, prior: float) -> Estimate:
    """Returns the rating under which `results` (matches,) against `opponents` of known ratings are the most likely.

    Two draws against the rating `prior` are added, so that it stays finite if every match was won.
    """
    opponents = np.append(opponents, [prior] * _PRIOR_DRAWS)
    points = results.sum() + _PRIOR_DRAWS / 2
    rating = prior
    for _ in range(50):  # Newton's method.
        expected = expected_result(rating, opponents)
        information = (expected * (1 - expected)).sum()
        rating += ELO_UNIT * float(np.clip((points - expected.sum()) / information, -1, 1))
    size = max(len(results), 1)
    return Estimate(size, rating, float(ELO_UNIT**2 / information * max(size - 1, 1)))
