"""Rating matches: under `self_play.all_seats`, a few matches are played against fixed opponents, and rate the policy.

Unity does not say which agents share a match. So one team at a time gives some of its episodes to a frozen policy,
whose own results show how the other teams did against it.
"""

import logging
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import torch

from sparring.base.experience import Episodes
from sparring.base.state import Random, Stateful, Weights, copy_state, weights_under
from sparring.collect.collector import Opponent, Rollout
from sparring.stats.matches import ELO_UNIT, by_stakes
from sparring.training.trainer import Trainer

logger = logging.getLogger(__name__)

SHARE = 0.09
"""The share of the steps that rating matches get. It leaves room below a tenth for the matches under way."""
_FIRST_MATCHES = 300
"""The number of a team's first matches that show what its seat is worth."""
_STEPS_FOR_RIVALS = 20_000
_OPPONENTS_REMEMBERED = 1000


class _Seat(NamedTuple):
    behavior: str
    team: int


class _Drawn(NamedTuple):
    """A frozen policy that has been given a seat."""

    seat: _Seat
    kind: str
    """`random`, `snapshots` or `best`."""
    rating: float


def random_play(weights: Weights) -> Weights:
    """Returns an actor's weights with its head at zero, so that it ignores what it sees and has no preference."""
    return {name: torch.zeros_like(each) if name.startswith("head.") else each for name, each in weights.items()}


class RatingMatches(Stateful):
    """Draws the opponents of rating matches, and hands their results to the behaviors that played against them."""

    saved = ("_first_results", "_stakes")

    def __init__(self, seed: int) -> None:
        self._random = Random(seed, 3).numpy
        self._trainers: dict[str, Trainer] = {}
        self._seats: list[_Seat] = []
        self._drawn: dict[int, _Drawn] = {}
        self._steps = self._frozen_steps = self._drawn_at = 0
        self._first_results: dict[int, list[float]] = {}
        """By team."""
        self._stakes = 0.0
        """The largest size that a match's last reward has had."""

    def register(self, trainer: Trainer, team: int) -> None:
        self._trainers[trainer.name] = trainer
        if (seat := _Seat(trainer.name, team)) not in self._seats:
            self._seats.append(seat)

    def observe(self, rollouts: Mapping[str, Rollout]) -> None:
        """Takes one step's rollouts, and changes the opponent once it has played, or after `swap_steps`."""
        before = self._steps
        has_results = False
        for rollout in (rollouts[name] for name in self._trainers if name in rollouts):
            self._steps += rollout.decisions + rollout.opponent_steps
            self._frozen_steps += rollout.opponent_steps
            for episodes in (rollout.episodes, rollout.rated):
                if episodes:
                    self._count(episodes.select(episodes.ends_match))
            if (rated := rollout.rated) and not rollout.stale:
                self._rate(rated.select(rated.ends_match & rated.scored))
                has_results |= max(self._drawn, default=0) in rated.played_by
        if self._teams == 1 and before < _STEPS_FOR_RIVALS <= self._steps:
            logger.warning(
                "Only one team has self_play, so no match can be rated, and the newest model counts as the best. Give "
                "the other side its own Team Id and self_play. Against the game's own opponent, remove self_play."
            )
        swap_steps = (each.settings.self_play.swap_steps for each in self._trainers.values() if each.settings.self_play)
        if self._teams > 1 and (has_results or self._steps - self._drawn_at > min(swap_steps)):
            self._draw()

    @property
    def _teams(self) -> int:
        return len({seat.team for seat in self._seats})

    def _draw(self) -> None:
        """Gives one seat a new frozen policy, unless rating matches have had their share."""
        self._drawn_at = self._steps
        for trainer in self._trainers.values():
            trainer.collector.set_opponents({})
        if self._teams * self._frozen_steps > SHARE * self._steps:
            return
        seat = self._seats[self._random.integers(len(self._seats))]
        trainer = self._trainers[seat.behavior]
        kept = trainer.selection.rated_opponents()
        kind = str(self._random.choice(["random", *kept]))
        if kind in kept:
            checkpoint = kept[kind][self._random.integers(len(kept[kind]))]
            weights = weights_under(checkpoint.learned, "actor")
            rating = checkpoint.score_value
        else:
            weights = random_play(copy_state(trainer.collector.policy.weights))
            rating = trainer.scores.random_rating or 0
        number = next(reversed(self._drawn), 0) + 1
        self._drawn[number] = _Drawn(seat, kind, rating)
        self._drawn.pop(number - _OPPONENTS_REMEMBERED, None)
        trainer.collector.set_opponents({seat.team: Opponent(number, weights, SHARE)})

    def _count(self, matches: Episodes) -> None:
        self._stakes = float(np.abs(matches.last_reward).max(initial=self._stakes))
        results = by_stakes(matches.result, matches.last_reward, self._stakes)
        for team in np.unique(matches.team).tolist():
            first = self._first_results.setdefault(team, [])
            first += results[matches.team == team][: _FIRST_MATCHES - len(first)].tolist()

    def _rate(self, matches: Episodes) -> None:
        """Credits the frozen policies' results, reversed, to the behaviors of the other teams."""
        for number in np.unique(matches.played_by).tolist():
            if drawn := self._drawn.get(number):
                own = matches.select(matches.played_by == number)
                results = 1 - by_stakes(own.result, own.last_reward, self._stakes)
                ratings = np.full(len(results), drawn.rating + self._advantage(drawn.seat.team))
                rivals = {seat.behavior for seat in self._seats if seat.team != drawn.seat.team}
                if drawn.seat.behavior in rivals:  # A behavior that plays both sides is the only one credited.
                    rivals = {drawn.seat.behavior}
                for name in rivals:
                    self._trainers[name].receive_matches(drawn.kind, ratings, results)

    def _advantage(self, team: int) -> float:
        """Returns the Elo that a team's seat is worth: less on the harder side, or where only one of several wins."""
        first = self._first_results[team]
        usual = (sum(first) + 1) / (len(first) + 2)
        return ELO_UNIT * float(np.log(usual / (1 - usual)))
