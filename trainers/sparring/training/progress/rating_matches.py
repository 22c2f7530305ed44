"""Rating matches: under `self_play.all_seats`, a few matches are played against fixed opponents, and rate the policy.

One seat at a time gives some of its episodes to a frozen policy: random play, a snapshot or the leader.
"""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import torch

from sparring.base.state import Random, Stateful, Weights, copy_state, weights_under
from sparring.collect.collector import Frozen, Rollout
from sparring.stats.matches import ELO_UNIT, Meeting, Seat, match_results
from sparring.training.trainer import Trainer

RATED_SHARE = 0.09
"""The share of the matches that are for rating. Their frozen sides have at most half as many of the steps."""
_FIRST_MATCHES = 300
"""The number of a seat's first matches that show what it is worth."""
_OPPONENTS_REMEMBERED = 1000


class _Drawn(NamedTuple):
    """A frozen policy that has been given a seat."""

    kind: str
    """`random`, `snapshots` or `best`."""
    rating: float


def random_play(weights: Weights) -> Weights:
    """Returns an actor's weights with its head at zero, so that it ignores what it sees and has no preference."""
    return {name: torch.zeros_like(each) if name.startswith("head.") else each for name, each in weights.items()}


class RatingMatches(Stateful):
    """Draws the opponents of rating matches, and hands their results to the behaviors that played against them."""

    saved = ("_first_results",)

    def __init__(self, seed: int) -> None:
        self._random = Random(seed, 3).numpy
        self._trainers: dict[str, Trainer] = {}
        self._seats: list[Seat] = []
        self._drawn: dict[int, _Drawn] = {}
        self._played: Counter[tuple[str, str]] = Counter()
        """The matches of each behavior's frozen policies, by their kind."""
        self._steps = self._frozen_steps = self._drawn_at = 0
        self._first_results: dict[str, list[float]] = {}
        """By seat."""

    def register(self, trainer: Trainer, team: int) -> None:
        self._trainers[trainer.name] = trainer
        if (seat := Seat(trainer.name, team)) not in self._seats:
            self._seats.append(seat)

    def observe(self, rollouts: Mapping[str, Rollout], meetings: Sequence[Meeting]) -> dict[str, list[float]]:
        """Takes one step's rollouts and rivals' meetings. Returns each behavior's returns against random play.

        It changes the opponent once that has played, or after `swap_steps`.
        """
        against_random: dict[str, list[float]] = defaultdict(list)
        for rollout in (rollouts[name] for name in self._trainers if name in rollouts):
            self._steps += rollout.decisions + rollout.trial_steps
        has_results = False
        for meeting in meetings:
            if meeting.seat in self._seats and meeting.other_seat in self._seats:
                self._count(meeting)
                if meeting.other.played_by.any() and not rollouts[meeting.seat.behavior].stale:
                    against_random[meeting.seat.behavior] += self._rate(meeting)
                    has_results |= max(self._drawn, default=0) in meeting.other.played_by
        if len(self._seats) > 1 and not any(each.judge.play_off for each in self._trainers.values()):
            self._frozen_steps += sum(rollouts[name].trial_steps for name in self._trainers if name in rollouts)
            leagues = (each.settings.self_play for each in self._trainers.values())
            if has_results or self._steps - self._drawn_at > min(each.swap_steps for each in leagues if each):
                self._draw()
        return against_random

    def _draw(self) -> None:
        """Gives one seat a new frozen policy, unless rating matches have had their share."""
        self._drawn_at = self._steps
        for trainer in self._trainers.values():
            trainer.collector.set_trials(())
        if max(len({seat.team for seat in self._seats}), 2) * self._frozen_steps > RATED_SHARE * self._steps:
            return
        seat = self._seats[self._random.integers(len(self._seats))]
        trainer = self._trainers[seat.behavior]
        kept = trainer.judge.rated_opponents()
        # Random play gets twice the matches. It anchors the scale, where the others were kept partly for their luck.
        kind = min(["random", *kept], key=lambda each: self._played[seat.behavior, each] / (1 + (each == "random")))
        if kind in kept:
            checkpoint = kept[kind][self._random.integers(len(kept[kind]))]
            weights = weights_under(checkpoint.learned, "actor")
            rating = checkpoint.score_value
        else:
            weights = random_play(copy_state(trainer.collector.policy.weights))
            rating = trainer.scores.random_rating or 0
        opponent = Frozen.of(weights, seat.team, RATED_SHARE)
        self._drawn[opponent.number] = _Drawn(kind, rating)
        if len(self._drawn) > _OPPONENTS_REMEMBERED:
            del self._drawn[next(iter(self._drawn))]
        trainer.collector.set_trials([opponent])

    def _count(self, meeting: Meeting) -> None:
        first = self._first_results.setdefault(str(meeting.seat), [])
        if len(first) < _FIRST_MATCHES:
            first += match_results(meeting.own, meeting.opponents())[: _FIRST_MATCHES - len(first)].tolist()

    def _rate(self, meeting: Meeting) -> list[float]:
        """Credits the learning sides with their results. Returns what they have earned against random play."""
        own, other = meeting.own, meeting.opponents()
        results, counts = match_results(own, other), (own.played_by == 0) & own.scored & other.scored
        against_random: list[float] = []
        for number in np.unique(other.played_by[counts]).tolist():
            if drawn := self._drawn.get(number):
                rows = counts & (other.played_by == number)
                ratings = np.full(rows.sum(), drawn.rating - self._advantage(meeting.seat))
                self._trainers[meeting.seat.behavior].receive_matches(drawn.kind, ratings, results[rows])
                self._played[meeting.other_seat.behavior, drawn.kind] += len(ratings)
                against_random += own.side_return[rows].tolist() if drawn.kind == "random" else []
        return against_random

    def _advantage(self, seat: Seat) -> float:
        """Returns the Elo that a seat is worth: less on the harder side."""
        first = self._first_results[str(seat)]
        usual = (sum(first) + 1) / (len(first) + 2)
        return ELO_UNIT * float(np.log(usual / (1 - usual)))
