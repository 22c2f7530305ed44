"""Kuhn's poker. A state is the two seats' cards, and the situation."""

from collections.abc import Callable
from itertools import permutations, product

import numpy as np

from sparring_envs.practice.game import vector
from sparring_envs.practice.turns.scene import Rules
from sparring_envs.specs import ActionSpec, BehaviorSpec

Probabilities = Callable[[np.ndarray, np.ndarray], np.ndarray]
"""A policy: from observations (rows, size) and the allowed choices (rows, choices), the chance of each choice."""

OPENING, CHECKED_TO, FACING_BET, FACING_LATE_BET = range(4)
_NEXT = np.array([[CHECKED_TO, FACING_BET], [-1, FACING_LATE_BET], [-1, -1], [-1, -1]])
"""By situation, after a pass and after a bet. -1 ends the hand."""
_EQUILIBRIUM = np.array([[1 / 6, 1 / 3, 0, 0], [0, 0, 1 / 3, 1 / 2], [1 / 2, 1, 1, 1]])
"""The chance of betting, by card and situation."""


class Poker(Rules):
    """Each side puts in 1 and gets one of three cards. It may pass, or bet 1 more, and good play must bluff.

    A side sees its card, and then which of the four situations it is in.
    """

    spec = BehaviorSpec([vector(7)], ActionSpec.create_discrete((2,)))
    opponents = "random", "perfect"

    def deal(self, tables: int, random: np.random.Generator) -> np.ndarray:
        cards = random.random((tables, 3)).argsort(axis=1)[:, :2]
        return np.column_stack((cards, np.full(tables, OPENING)))

    def observe(self, states: np.ndarray, seats: np.ndarray) -> np.ndarray:
        return np.hstack((np.eye(3)[states[np.arange(len(states)), seats]], np.eye(4)[states[:, 2]]))

    def allowed(self, states: np.ndarray) -> np.ndarray:
        return np.ones((len(states), 2), bool)

    def move(self, states: np.ndarray, seats: np.ndarray, choices: np.ndarray) -> tuple[np.ndarray, ...]:
        situation = states[:, 2]
        following = _NEXT[situation, choices]
        ended = following < 0
        showdown = np.sign(states[:, 0] - states[:, 1]) * (1 - 2 * seats) * (1 + choices)
        won = np.where((situation >= FACING_BET) & (choices == 0), -1, showdown)
        return np.column_stack((states[:, :2], np.where(ended, situation, following))), ended, won * ended

    def preferences(self, opponent: str, states: np.ndarray, seats: np.ndarray) -> np.ndarray:
        bet = _EQUILIBRIUM[states[np.arange(len(states)), seats], states[:, 2]]
        return np.column_stack((1 - bet, bet))

    def exploitability(self, policy: Probabilities) -> float:
        """Returns what the best reply to `policy` wins in a hand, on average over both seats. 0 is unbeatable."""
        seen = np.array([[*np.eye(3)[card], *np.eye(4)[situation]] for card, situation in np.ndindex(3, 4)], np.float32)
        bets = policy(seen, np.ones((12, 2), bool))[:, 1].reshape(3, 4)
        replies = [np.reshape(each, (3, 2))[:, [0, 0, 1, 1]] for each in product((0, 1), repeat=6)]
        as_first = max(_first_seats_winnings(reply, bets) for reply in replies)
        as_second = max(-_first_seats_winnings(bets, reply) for reply in replies)
        return (as_first + as_second) / 2


def _first_seats_winnings(first: np.ndarray, second: np.ndarray) -> float:
    """Returns what seat 0 wins in a hand, from each seat's chances of betting (cards, situations)."""
    own, other = np.transpose(list(permutations(range(3), 2)))
    showdown = np.sign(own - other)
    opens, calls_late = first[own, OPENING], first[own, FACING_LATE_BET]
    calls, bets_late = second[other, FACING_BET], second[other, CHECKED_TO]
    after_bet = calls * 2 * showdown + (1 - calls)
    after_pass = bets_late * (calls_late * 2 * showdown - (1 - calls_late)) + (1 - bets_late) * showdown
    return float(np.mean(opens * after_bet + (1 - opens) * after_pass))
