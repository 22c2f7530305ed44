"""Log lines on the screen."""

import logging
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress

from sparring.base.text import printable

LOGGERS = ("sparring", "sparring_envs")


def say(text: str, stream_name: str = "stdout") -> None:
    """Prints a line safely, whatever its characters.

    The stream is looked up each time, since the live view replaces it.
    """
    stream = getattr(sys, stream_name)
    # Redirected output on Windows is not UTF-8.
    encoding = getattr(stream, "encoding", None) or "utf-8"
    line = printable(text, keep="\n\t").encode(encoding, "backslashreplace").decode(encoding)
    # A closed terminal or pipe must not end a run.
    with suppress(OSError, ValueError):
        print(line, file=stream, flush=True)


def as_table(heading: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    """Returns rows as aligned columns of plain text, which suit a log file as well as a terminal."""
    cells = [[printable(str(cell)) for cell in row] for row in (heading, *rows)]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in cells)


class _Handler(logging.Handler):
    """A logging handler that prints with `say`. Errors go to stderr."""

    def __init__(self, stream_name: str) -> None:
        super().__init__()
        self._stream_name = stream_name

    def emit(self, record: logging.LogRecord) -> None:
        stream_name = "stderr" if record.levelno >= logging.ERROR else self._stream_name
        say(f"[{record.levelname}] {self.format(record)}", stream_name)


@contextmanager
def showing_logs(to: str | logging.Handler = "stdout", debug: bool = False) -> Iterator[None]:
    """Prints Sparring's log lines on the stream of this name, or gives them to a handler, within the context."""
    handler = _Handler(to) if isinstance(to, str) else to
    with ExitStack() as stack:
        for logger in map(logging.getLogger, LOGGERS):
            logger.addHandler(handler)
            stack.callback(logger.removeHandler, handler)
            stack.callback(logger.setLevel, logger.level)
        set_debug(debug)
        yield


@contextmanager
def silenced() -> Iterator[None]:
    """Shows no log line below an error for the length of the context."""
    logger = logging.getLogger(LOGGERS[0])
    level = logger.level
    logger.setLevel(logging.ERROR)
    try:
        yield
    finally:
        logger.setLevel(level)


def set_debug(debug: bool) -> None:
    for name in LOGGERS:
        logging.getLogger(name).setLevel(logging.DEBUG if debug else logging.INFO)


class SayOnce:
    """Logs a message of each kind only the first time."""

    def __init__(self, log: Callable[..., None]) -> None:
        self._log = log
        self._said: set[str] = set()

    def __call__(self, kind: str, message: str) -> None:
        if kind not in self._said:
            self._said.add(kind)
            self._log("%s", message)
