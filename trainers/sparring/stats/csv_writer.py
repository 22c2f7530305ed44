"""Every statistic in a CSV file, with a row for each step and name."""

import csv
import io
import logging
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path

from sparring.base.files import rename, unused_name, write_atomically
from sparring.stats.tensorboard import read_curves
from sparring.stats.window import Summary

logger = logging.getLogger(__name__)

_HEADER = ("step", "statistic", "value")
Row = tuple[int, str, str]


class CsvWriter:
    """Appends one behavior's summaries to statistics.csv.

    While a spreadsheet program or a full disk holds the file up, rows wait for the next summary or save.
    """

    def __init__(self, folder: Callable[[], Path], last_step: int) -> None:
        self._folder = folder
        self._last_step = self._newest_step = last_step
        self._unwritten = b""
        self._size: int | None = None
        """The file's size as last written. Another size means that someone else has saved it."""

    def add(self, summaries: Mapping[str, Summary], step: int) -> None:
        self._unwritten += _encode(_row(step, tag, summary.value) for tag, summary in sorted(summaries.items()))
        self._newest_step = step

    @property
    def _path(self) -> Path:
        return self._folder() / "statistics.csv"

    def flush(self) -> None:
        """Writes the rows that have been held back, and raises if the file or the disk refuses."""
        if not self._unwritten and (self._size is None or self._path.exists()):
            return
        try:
            if not self._path.exists() or self._path.stat().st_size != self._size:
                write_atomically(self._path, _encode([_HEADER, *self._earlier_rows()]))
            with self._path.open("ab") as file:
                file.write(self._unwritten)
                size = file.tell()
        except OSError as error:
            raise OSError(error.errno, error.strerror, str(self._path)) from error
        self._unwritten = b""
        self._size = size
        self._last_step = self._newest_step

    def flush_beside(self) -> None:
        """Writes every row under another name, for a run that ends while statistics.csv is still held."""
        path = self._path.with_stem(f"statistics-{self._newest_step}")
        write_atomically(path, _encode([_HEADER, *self._curve_rows()]) + self._unwritten)
        self._unwritten = b""
        logger.warning("%s cannot be written, so all its rows are in %s.", self._path, path.name)

    def _earlier_rows(self) -> list[Row]:
        """Returns the rows up to the last step, without those that a killed launch wrote after its checkpoint.

        A file that someone has edited is set aside, and the rows then come from the curves.
        """
        if self._path.exists():
            if (rows := _read_own(self._path.read_bytes())) is not None:
                kept = [row for row in rows if row[0] <= self._last_step]
                # An earlier launch may have ended before it could write its last rows.
                return kept + [row for row in self._curve_rows() if not kept or row[0] > kept[-1][0]]
            aside = unused_name(self._path, "edited")
            rename(self._path, aside)
            logger.warning("%s was changed by another program. It is kept as %s, and rebuilt.", self._path, aside.name)
        return self._curve_rows()

    def _curve_rows(self) -> list[Row]:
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
    if tag.lstrip().startswith(("=", "+", "-", "@")):
        tag = f"'{tag}"
    return step, tag, f"{value:.7g}"


def _encode(rows: Iterable[Iterable[object]]) -> bytes:
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(rows)
    return text.getvalue().encode()
