"""The base games. Each says what success and failure are, and leaves it to the rewrites to pay for them."""

import math
from collections.abc import Callable

import numpy as np
from numpy.random import Generator

from scripts.measure.generated.game import Axis, Rules

KINDS = ("discrete", "continuous", "both")
END = -1


def bandit(random: Generator, kind: str) -> Rules:
    """A cue says which move is right, for one round or a few. A number aims, and a miss costs its distance."""
    choice, aim = Axis(int(random.integers(2, 7)), False), Axis(int(random.integers(4, 11)), True)
    axes = {"discrete": (choice,), "continuous": (aim,), "both": (Axis(2, False), aim)}[kind]
    cues, moves = int(random.integers(2, 6)), _count(axes)
    right = random.integers(moves, size=(cues, 1))
    success = right == np.arange(moves)
    rules = _rules(axes, np.ones(cues), np.zeros((cues, moves), int), np.eye(cues), success, ~success, 0)
    leads = np.broadcast_to(np.append(rules.start, 0), rules.leads.shape)
    miss = np.abs(right % aim.size - np.arange(moves) % aim.size) / aim.size * (kind != "discrete")
    return rules._replace(leads=leads, reward=-miss, limit=int(random.choice([1, 1, 3, 5])))


def chain(random: Generator, kind: str) -> Rules:
    """Rooms in a row, with one right door each. A wrong one leads one room back or to the start, or is fatal."""
    axes = _axes(random, kind, int(random.choice([4, 6] if kind == "both" else [2, 3, 4])))
    rooms = int(random.integers(3, 10))
    room = np.arange(rooms)[:, None]
    right = random.integers(_count(axes), size=(rooms, 1)) == np.arange(_count(axes))
    wrong = (np.maximum(room - 1, 0), 0, END)[random.integers(3)]
    after = np.where(right, np.where(room == rooms - 1, END, room + 1), wrong)
    limit = int(rooms * random.uniform(1.5, 3))
    return _rules(axes, room[:, 0] == 0, after, np.eye(rooms), right & (after == END), ~right & (after == END), limit)


def maze(random: Generator, kind: str) -> Rules:
    """A grid with walls and up to two pits, and the goal in a corner. The agent sees its row and its column."""
    side = int(random.integers(3, 6))
    cell = np.arange(side * side)
    row, column = np.divmod(cell, side)
    down, right = random.permutation([(0, 1), (1, 0), (0, -1), (-1, 0)]).T
    after = np.clip(row[:, None] + down, 0, side - 1) * side + np.clip(column[:, None] + right, 0, side - 1)
    walls, pits, _ = np.split(random.permutation(cell[1:-1]), [side - 1, side - 1 + random.integers(3)])
    after = np.where(np.isin(after, walls), cell[:, None], after)
    success, failure = after == cell[-1], np.isin(after, pits)
    start = cell == 0 if random.integers(2) else ~np.isin(cell, [*walls, *pits, cell[-1]])
    as_numbers = np.column_stack([row, column]) / (side - 1)
    view = as_numbers if random.integers(2) else np.hstack([np.eye(side)[row], np.eye(side)[column]])
    after = np.where(success | failure, END, after)
    return _rules(_axes(random, kind, 4), start, after, view, success, failure, int(side * random.uniform(3, 5)))


def search(random: Generator, kind: str) -> Rules:
    """A gate opens for the move that its cue names, and any other is fatal. Then one of some like doors is the exit.

    The chance of having left by any step is concave in the chance of trying the exit, and leaving sooner never pays
    less. So the best policy that goes by the present observation alone tries the doors with equal chances.
    """
    moves = int(random.choice([4, 6]))
    doors = random.permutation(moves)[: random.integers(3, moves + 1)]
    opens = random.permutation(moves)[:2, None] == np.arange(moves)
    # The states are two gates and one room, for each door that can be the exit.
    exits, place = np.divmod(np.arange(3 * len(doors)), 3)
    inside = (place == 2)[:, None]
    success = inside & (doors[exits, None] == np.arange(moves))
    failure = ~inside & ~opens[place % 2]
    after = np.where(success | failure, END, 3 * exits[:, None] + 2)
    rules = _rules(_axes(random, kind, moves), place < 2, after, np.eye(3)[place], success, failure, 4 * len(doors))
    return rules._replace(guess=inside * np.isin(np.arange(moves), doors) / len(doors))


def memory(random: Generator, kind: str) -> Rules:
    """A cue shows at the first step, and is asked for some steps later. A move that is no answer waits."""
    moves = 4 if kind == "both" else int(random.integers(3, 5))
    cues, steps = int(random.integers(2, moves)), int(random.integers(3, 11))
    answers = random.permutation(moves)[:cues]
    state = np.arange(cues * steps)
    cue, step = np.divmod(state, steps)
    asked = (step == steps - 1)[:, None]
    success = asked & (answers[cue, None] == np.arange(moves))
    failure = asked & np.isin(np.arange(moves), answers) & ~success
    after = np.where(success | failure, END, state[:, None] + ~asked)
    lamps = np.eye(cues)[cue, random.integers(2) :]  # Without its lamp, the first cue is that nothing shows.
    view = np.hstack([lamps * (step == 0)[:, None], asked])
    return _rules(_axes(random, kind, moves), step == 0, after, view, success, failure, steps + steps // 2 + 1)


FAMILIES: dict[str, Callable[[Generator, str], Rules]] = {
    each.__name__: each for each in (bandit, chain, maze, search, memory)
}


def _axes(random: Generator, kind: str, moves: int) -> tuple[Axis, ...]:
    """Returns one axis or two, which have `moves` between them."""
    if kind == "both":
        return Axis(moves // 2, False), Axis(2, True)
    sizes = (moves // 2, 2) if moves > 3 and random.integers(2) else (moves,)
    return tuple(Axis(size, kind == "continuous") for size in sizes)


def _count(axes: tuple[Axis, ...]) -> int:
    return math.prod(axis.size for axis in axes)


def _rules(
    axes: tuple[Axis, ...],
    start: np.ndarray,
    after: np.ndarray,
    view: np.ndarray,
    success: np.ndarray,
    failure: np.ndarray,
    limit: int,
) -> Rules:
    """Returns rules without rewards or masks, in which a move leads to the one state that `after` names."""
    leads, zeros = np.eye(len(start) + 1)[after], np.zeros(after.shape)
    allowed = np.ones((len(start), axes[0].size), bool)
    return Rules(axes, start / start.sum(), leads, view, success, failure, zeros, zeros, allowed, zeros, limit)
