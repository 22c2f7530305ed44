"""Tic-tac-toe and Connect Four. A state has a 1 for each piece of seat 0, and a -1 for each of seat 1."""

from functools import cache
from typing import ClassVar

import numpy as np

from sparring_envs.practice.game import vector
from sparring_envs.practice.turns.scene import Rules
from sparring_envs.specs import ActionSpec, BehaviorSpec


def _lines(rows: int, columns: int, length: int) -> np.ndarray:
    """Returns the cells (lines, length) of every straight line on a board."""
    found = []
    for row, column in np.ndindex(rows, columns):
        for down, right in ((0, 1), (1, 0), (1, 1), (1, -1)):
            cells = [(row + step * down, column + step * right) for step in range(length)]
            if cells[-1][0] < rows and 0 <= cells[-1][1] < columns:
                found.append([y * columns + x for y, x in cells])
    return np.array(found)


class InARow(Rules):
    """Whoever first fills one of the `lines` wins 1. A side sees its own pieces, and then the other's."""

    lines: ClassVar[np.ndarray]

    def cells(self, states: np.ndarray, choices: np.ndarray) -> np.ndarray:
        """Returns where each choice puts its piece."""
        return choices

    def deal(self, tables: int, random: np.random.Generator) -> np.ndarray:
        return np.zeros((tables, self.lines.max() + 1), np.int8)

    def observe(self, states: np.ndarray, seats: np.ndarray) -> np.ndarray:
        own = states * (1 - 2 * seats[:, None])
        return np.hstack((own > 0, own < 0))

    def allowed(self, states: np.ndarray) -> np.ndarray:
        return states[:, -self.spec.action_spec.discrete_branches[0] :] == 0

    def move(self, states: np.ndarray, seats: np.ndarray, choices: np.ndarray) -> tuple[np.ndarray, ...]:
        """Places each piece. A masked move loses."""
        tables = np.arange(len(states))
        legal = self.allowed(states)[tables, choices]
        after = states.copy()
        piece = 1 - 2 * seats
        after[tables, self.cells(states, choices)] = piece
        line_sums = after[:, self.lines].sum(axis=2) * piece[:, None]
        won = (line_sums == self.lines.shape[1]).any(axis=1)
        return after, won | ~legal | after.all(axis=1), np.where(legal, won, -1.0)

    def preferences(self, opponent: str, states: np.ndarray, seats: np.ndarray) -> np.ndarray:
        """Wins if it can, or else blocks a win, or else moves at random."""
        wins, blocks = (self.all_moves(states, each)[2] > 0 for each in (seats, 1 - seats))
        urgent = np.where(wins.any(axis=1, keepdims=True), wins, blocks)
        return urgent | ~urgent.any(axis=1, keepdims=True)

    def all_moves(self, states: np.ndarray, seats: np.ndarray) -> list[np.ndarray]:
        """Returns what `move` does for every choice, each as (tables, choices, ...)."""
        (count,) = self.spec.action_spec.discrete_branches
        moved = self.move(states.repeat(count, axis=0), seats.repeat(count), np.tile(np.arange(count), len(states)))
        return [each.reshape(len(states), count, *each.shape[1:]) for each in moved]


class ConnectFour(InARow):
    """Drop pieces into seven columns of six, to get four in a row. The cells go row by row from the bottom."""

    spec = BehaviorSpec([vector(84)], ActionSpec.create_discrete((7,)))
    opponents = "random", "win-or-block"
    lines = _lines(6, 7, 4)

    def cells(self, states: np.ndarray, choices: np.ndarray) -> np.ndarray:
        heights = np.count_nonzero(states.reshape(-1, 6, 7)[np.arange(len(states)), :, choices], axis=1)
        return 7 * np.minimum(heights, 5) + choices


class TicTacToe(InARow):
    """Get three in a row. Perfect play draws."""

    spec = BehaviorSpec([vector(18)], ActionSpec.create_discrete((9,)))
    opponents = "random", "win-or-block", "perfect"
    lines = _lines(3, 3, 3)

    def preferences(self, opponent: str, states: np.ndarray, seats: np.ndarray) -> np.ndarray:
        if opponent != "perfect":
            return super().preferences(opponent, states, seats)
        values = self._move_values(states, seats, _minimax_values())
        return values == values.max(axis=1, keepdims=True)

    def _move_values(self, states: np.ndarray, seats: np.ndarray, values: np.ndarray) -> np.ndarray:
        """Returns each move's value to the mover, given every later state's value to whoever moves there."""
        after, ended, won = self.all_moves(states, seats)
        return np.where(self.allowed(states), np.where(ended, won, -values[_code(after)]), -2)


def _code(states: np.ndarray) -> np.ndarray:
    """Numbers states of tic-tac-toe, with each cell as a digit in base 3."""
    return (states + 1) @ 3 ** np.arange(9)


def _states_by_move() -> list[np.ndarray]:
    """Returns the states in which a game of tic-tac-toe can go on, by the number of moves that were made."""
    layers = [np.zeros((1, 9), np.int8)]
    for move in range(8):
        after, ended, _ = TicTacToe().all_moves(layers[-1], np.full(len(layers[-1]), move % 2))
        layers.append(np.unique(after[~ended], axis=0))
    return layers


@cache
def _minimax_values() -> np.ndarray:
    """Returns each state's value to its mover under perfect play, indexed by the state's code."""
    values = np.zeros(3**9)
    for move, states in reversed(list(enumerate(_states_by_move()))):
        seats = np.full(len(states), move % 2)
        values[_code(states)] = TicTacToe()._move_values(states, seats, values).max(axis=1)
    return values
