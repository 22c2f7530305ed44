"""Every statistic in a CSV file, with a row for each step and name."""

import csv
import io
import json
import logging
from collections.abc import Iterable, Mapping
from pathlib import Path

from sparring.files import write_atomically
from sparring.stats.tensorboard import read_curves
from sparring.stats.window import Summary

logger = logging.getLogger(__name__)

_HEADER = ("step", "statistic", "value")


class CsvWriter:
    """While a spreadsheet program or a full disk holds the file up, rows wait for the next summary."""

    def __init__(self, folder: Path, last_step: int) -> None:
        self._path, self._last_step = folder / "statistics.csv", last_step
        self._unwritten = b""
        self._size: int | None = None
        """The file's, as last written. Another size means that someone else has saved it."""

    def write(self, summaries: Mapping[str, Summary], step: int) -> None:
        self._unwritten += _encode(_row(step, tag, summary.value) for tag, summary in sorted(summaries.items()))
        try:
            if not self._path.exists() or self._path.stat().st_size != self._size:
                write_atomically(self._path, _encode([_HEADER, *self._earlier_rows()]))
            with self._path.open("ab") as file:
                file.write(self._unwritten)
                size = file.tell()
        except OSError as error:
            logger.warning("Cannot write %s: %s. Trying again with the next summary.", self._path, error.strerror)
        else:
            self._unwritten, self._size, self._last_step = b"", size, step

    def _earlier_rows(self) -> list[tuple[object, ...]]:
        """Without what a killed launch wrote after its last checkpoint. A run with no file yet has its curves."""
        if not self._path.exists():
            curves = read_curves(self._path.parent).items()
            points = sorted((step, tag, value) for tag, curve in curves for step, value in curve.items())
            return [_row(*point) for point in points if point[0] <= self._last_step]
        data = self._path.read_bytes()
        text = data.decode(json.detect_encoding(data), errors="replace").replace("\0", "")
        # Where the comma is the decimal mark, spreadsheets save with semicolons.
        delimiter = next((each for each in ";\t" if each in text.partition("\n")[0]), ",")
        rows = [row for row in csv.reader(text.splitlines(), delimiter=delimiter) if len(row) >= len(_HEADER)]
        return [
            (step, tag, value.replace(",", "."))
            for step, tag, value, *_ in rows
            if step.isdecimal() and int(step) <= self._last_step
        ]


def _row(step: int, tag: str, value: float) -> tuple[object, ...]:
    # A game chooses its statistics' names, and a spreadsheet would run one that looks like a formula.
    return step, f"'{tag}" if tag.lstrip().startswith(("=", "+", "-", "@")) else tag, f"{value:.7g}"


def _encode(rows: Iterable[Iterable[object]]) -> bytes:
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(rows)
    return text.getvalue().encode()
