"""The summary line, and the progress bars of a terminal."""

import sys
import time
from collections.abc import Iterable, Mapping

import numpy as np
from rich import progress
from rich.text import Text

from sparring.stats.window import Summary
from sparring.text import printable

REWARD, GROUP_REWARD, ELO = ("Environment/Cumulative Reward", "Environment/Group Cumulative Reward", "Self-play/ELO")
_REFRESH_SECONDS = 0.5


def summary_line(behavior: str, step: int, seconds: float, summaries: Mapping[str, Summary], training: bool) -> str:
    """Word for word as ML-Agents prints it, because scripts parse it."""
    parts = [printable(behavior), f"Step: {step}", f"Time Elapsed: {seconds:.3f} s"]
    if REWARD not in summaries:
        parts.append("No episode was completed since last summary")
    else:
        parts.append(f"Mean Reward: {summaries[REWARD].mean:.3f}")
        if GROUP_REWARD in summaries:
            parts.append(f"Mean Group Reward: {summaries[GROUP_REWARD].mean:.3f}")
        else:
            parts.append(f"Std of Reward: {np.std(summaries[REWARD].values):.3f}")
    parts.append("Training" if training else "Not Training")
    if ELO in summaries:
        parts.append(f"ELO: {summaries[ELO].mean:.3f}")
    return ". ".join(parts) + "."


class _Speed(progress.ProgressColumn):
    def render(self, task: progress.Task) -> Text:
        return Text(f"{task.finished_speed or task.speed or 0:,.0f} steps/s")


class ProgressBars:
    """A context manager. It draws nothing unless the output is a terminal."""

    def __init__(self, wanted: bool) -> None:
        self._bars = progress.Progress(
            progress.TextColumn("{task.description}", markup=False),
            progress.BarColumn(),
            progress.TextColumn("{task.completed:,}/{task.total:,}"),
            _Speed(),
            progress.TimeRemainingColumn(),
            "left",
            auto_refresh=False,
            transient=True,
            speed_estimate_period=120,
        )
        self._shown = wanted and sys.stdout is not None and sys.stdout.isatty()
        self._tasks: dict[str, progress.TaskID] = {}
        self._drawn_at = 0.0

    def __enter__(self) -> "ProgressBars":
        if self._shown:
            self._bars.start()
        return self

    def __exit__(self, *error: object) -> None:
        if self._shown:
            self._bars.stop()

    def show(self, behaviors: Iterable[tuple[str, int, int]]) -> None:
        """Each is a name, a step and `max_steps`."""
        if not self._shown or time.monotonic() - self._drawn_at < _REFRESH_SECONDS:
            return
        self._drawn_at = time.monotonic()
        for name, step, max_steps in behaviors:
            if name not in self._tasks:
                self._tasks[name] = self._bars.add_task(printable(name), total=max_steps, completed=step)
            self._bars.update(self._tasks[name], completed=step)
        self._bars.refresh()
