"""Every statistic in a CSV file, with a row for each step and name."""

import csv
import io
import logging
from collections.abc import Iterable, Mapping
from pathlib import Path

from sparring.files import rename, unused_name, write_atomically
from sparring.stats.tensorboard import read_curves
from sparring.stats.window import Summary

logger = logging.getLogger(__name__)

_HEADER = ("step", "statistic", "value")
Row = tuple[int, str, str]


class CsvWriter:
    """Appends one behavior's summaries to statistics.csv.

    While a spreadsheet program or a full disk holds the file up, rows wait for the next summary.
    """

    def __init__(self, folder: Path, last_step: int) -> None:
        self._path = folder / "statistics.csv"
        self._last_step = last_step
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
            self._unwritten = b""
            self._size = size
            self._last_step = step

    def _earlier_rows(self) -> list[Row]:
        """Returns the rows up to the last step, without those that a killed launch wrote after its checkpoint.

        A file that someone has edited is set aside, and the rows then come from the curves.
        """
        if self._path.exists():
            if (rows := _read_own(self._path.read_bytes())) is not None:
                return [row for row in rows if row[0] <= self._last_step]
            rename(self._path, kept := unused_name(self._path, "edited"))
            logger.warning("%s was changed by another program. It is kept as %s, and rebuilt.", self._path, kept.name)
        curves = read_curves(self._path.parent).items()
        points = sorted((step, tag, value) for tag, curve in curves for step, value in curve.items())
        return [_row(*point) for point in points if point[0] <= self._last_step]


def _read_own(data: bytes) -> list[Row] | None:
    """Returns the rows of a file that is exactly as the trainer writes it, but for a last line cut off by a kill."""
    data = data[: data.rfind(b"\n") + 1]
    try:
        _, *lines = csv.reader(io.StringIO(data.decode()))
        rows = [_row(int(step), tag, float(value)) for step, tag, value in lines]
    except (ValueError, csv.Error):
        return None
    return rows if _encode([_HEADER, *rows]) == data else None


def _row(step: int, tag: str, value: float) -> Row:
    # A game chooses its statistics' names, and a spreadsheet would run one that looks like a formula.
    return step, f"'{tag}" if tag.lstrip().startswith(("=", "+", "-", "@")) else tag, f"{value:.7g}"


def _encode(rows: Iterable[Iterable[object]]) -> bytes:
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(rows)
    return text.getvalue().encode()
