"""The live view, which stays below the log lines in a terminal."""

import os
import sys
import time
from collections import Counter, deque
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple

import numpy as np
from rich.console import Console
from rich.live import Live
from rich.text import Text

from sparring.base.text import printable

_REFRESH_SECONDS = 0.5
_SPEED_SAMPLES = 120
_MOST_POINTS = 512
_MOST_GAMES_NAMED = 8
# The levels of the curve, then the bar's full and empty parts.
_BLOCKS, _ASCII = "▁▂▃▄▅▆▇█━─", "_.-~=+*#=."


class BehaviorStatus(NamedTuple):
    """One behavior's progress, as the live view shows it."""

    name: str
    step: int
    max_steps: int
    reward: float | None
    elo: float | None
    ended_by: str | None
    lesson: int = 0
    """The lessons that have been passed, over all parameters."""
    endings: Sequence[str] = ()
    outlook: str | None = None
    """The stop rules that may end it at any time."""
    seconds_left: float | None = None
    """Until `stop.minutes`."""
    is_open_ended: bool = False
    """Its `max_steps` is only a cap, which it is not expected to reach."""
    wins: Mapping[str, float] = {}
    """The share of recent rating matches that it has won, by the kind of opponent."""


class Overview(NamedTuple):
    """All that the live view shows: the behaviors, the lessons and each game's state."""

    behaviors: Iterable[BehaviorStatus]
    lessons: Iterable[str]
    games: Mapping[int, str]


Watch = Callable[[Callable[[], Overview]], None]
"""Is called on every step of the loop, with the function that gives the overview."""


class LiveView:
    """A context manager that draws the run's progress below the log lines.

    It draws nothing unless the output is a terminal, and no colour under `NO_COLOR`.
    """

    def __init__(self) -> None:
        # An empty NO_COLOR counts as unset, which older versions of rich overlook.
        console = Console(no_color=bool(os.environ.get("NO_COLOR")))
        shown = sys.stdout is not None and sys.stdout.isatty() and not console.is_dumb_terminal
        self._live = Live(console=console, auto_refresh=False, transient=True) if shown else None
        self._signs = _BLOCKS if console.encoding.startswith("utf") and not console.legacy_windows else _ASCII
        self._times: dict[str, deque[tuple[float, int]]] = {}
        self._curves: dict[str, list[tuple[int, float]]] = {}
        self._drawn_at = 0.0

    def __enter__(self) -> "LiveView":
        if self._live:
            self._live.start()
        return self

    def __exit__(self, *error: object) -> None:
        if self._live:
            with suppress(OSError):
                self._live.stop()

    def show(self, status: Callable[[], Overview]) -> None:
        """Redraws the view if that is due. `status` is called only when it is time to draw."""
        if not self._live or time.monotonic() - self._drawn_at < _REFRESH_SECONDS:
            return
        self._drawn_at = time.monotonic()
        overview = status()
        width = self._live.console.width
        lines = [line for behavior in overview.behaviors for line in self._behavior(behavior, width)]
        lines += [Text(printable(lesson)) for lesson in overview.lessons]
        if overview.games:
            lines.append(_games(overview.games))
        for line in lines:
            line.truncate(width, overflow="crop")
        with suppress(OSError):  # A closed terminal must not end a run.
            self._live.update(Text("\n").join(lines), refresh=True)

    def _behavior(self, status: BehaviorStatus, width: int) -> list[Text]:
        share = min(status.step / max(status.max_steps, 1), 1)
        size = int(np.clip(width // 5, 6, 30))
        name = Text(printable(status.name), "bold")
        name.truncate(max(width // 4, 8), overflow="crop")
        done = round(share * size)
        bar = Text.assemble((self._signs[-2] * done, "green"), (self._signs[-1] * (size - done), "dim"))
        reward = "no episode yet" if status.reward is None else f"reward {status.reward:.3f}"
        if status.is_open_ended:
            parts = [name, Text(f"{status.step:,} steps")]
        else:
            parts = [Text.assemble(name, " ", bar, f" {share:.0%}"), Text(f"{status.step:,}/{status.max_steps:,}")]
        if status.ended_by:
            parts.append(Text(f"ended by {status.ended_by}"))
        else:
            parts += [Text(each) for each in self._speed_and_end(status)]
        parts.append(Text.assemble(f"{reward} ", (self._curve(status, size), "cyan")))
        if status.elo is not None:
            parts.append(Text(f"Elo {status.elo:.0f}"))
        parts += [Text(f"wins {won:.0%} against {kind}") for kind, won in status.wins.items()]
        parts += [Text(each, "dim") for each in status.endings]
        # A narrow terminal gets more lines, and loses nothing.
        lines = parts[:1]
        for part in parts[1:]:
            if lines[-1].cell_len + 2 + part.cell_len > width:
                lines.append(Text())
            lines[-1] += Text("  ") + part
        return lines

    def _speed_and_end(self, status: BehaviorStatus) -> list[str]:
        """Returns the speed, what will end the run, and the time left if that can be known."""
        times = self._times.setdefault(status.name, deque(maxlen=_SPEED_SAMPLES))
        times.append((self._drawn_at, status.step))
        first_time, first_step = times[0]
        speed = (status.step - first_step) / (self._drawn_at - first_time or 1)
        parts = [f"{speed:,.0f} steps/s"]
        if status.outlook:
            parts.append(status.outlook)
        limits = [] if status.seconds_left is None else [status.seconds_left]
        if speed and not status.is_open_ended:
            limits.append(max(status.max_steps - status.step, 0) / speed)
        if limits:
            minutes, seconds = divmod(round(min(limits)), 60)
            left = f"{minutes // 60}:{minutes % 60:02}:{seconds:02} left"
            parts.append(f"at most {left}" if status.outlook else left)
        return parts

    def _curve(self, status: BehaviorStatus, size: int) -> str:
        points = self._curves.setdefault(status.name, [])
        if status.reward is not None and (not points or status.step > points[-1][0]):
            points.append((status.step, status.reward))
        if len(points) < 2:
            return ""
        steps, rewards = np.array(points).T
        if len(points) > _MOST_POINTS:
            even = np.linspace(steps[0], steps[-1], _MOST_POINTS // 2)
            points[:] = zip(even.tolist(), np.interp(even, steps, rewards).tolist(), strict=True)
        values = np.interp(np.linspace(steps[0], steps[-1], min(size, len(points))), steps, rewards)
        levels = np.nan_to_num((values - values.min()) / (np.ptp(values) or 1) * 7).round().astype(int)
        return "".join(self._signs[level] for level in levels)


def _games(states: Mapping[int, str]) -> Text:
    """Returns the line on the games' states. Games in the same state are named together."""
    parts = []
    for state, count in Counter(states.values()).most_common():
        numbers = ",".join(str(game) for game, each in sorted(states.items()) if each == state)
        parts.append(f"{count} games {state}" if count > _MOST_GAMES_NAMED else f"game {numbers} {state}")
    return Text(printable("; ".join(reversed(parts))), "dim" if len(parts) == 1 else "yellow")
