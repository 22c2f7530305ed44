"""What both commands share: log lines, and errors as short messages."""

import logging
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from sparring.errors import SparringError
from sparring.text import printable
from sparring_envs import UnityException

_LOGGERS = ("sparring", "sparring_envs")


def say(text: str, stream_name: str = "stdout") -> None:
    """Prints safely. The stream is looked up each time, since the progress bar replaces it."""
    stream = getattr(sys, stream_name)
    # Redirected output on Windows is not UTF-8.
    encoding = getattr(stream, "encoding", None) or "utf-8"
    line = printable(text, keep="\n\t").encode(encoding, "backslashreplace").decode(encoding)
    # A closed terminal or pipe must not end a run.
    with suppress(OSError, ValueError):
        print(line, file=stream, flush=True)


class _Handler(logging.Handler):
    def __init__(self, stream_name: str) -> None:
        super().__init__()
        self._stream_name = stream_name

    def emit(self, record: logging.LogRecord) -> None:
        stream_name = "stderr" if record.levelno >= logging.ERROR else self._stream_name
        say(f"[{record.levelname}] {self.format(record)}", stream_name)


@contextmanager
def reporting(debug: bool, log_to: str = "stdout") -> Iterator[None]:
    """Shows log lines. What a user can put right ends the program with a message, and exit status 1."""
    handler = _Handler(log_to)
    for name in _LOGGERS:
        logging.getLogger(name).addHandler(handler)
    set_debug(debug)
    logger = logging.getLogger(_LOGGERS[0])
    try:
        yield
    except (SparringError, UnityException, MemoryError, RuntimeError) as error:
        message = str(error)
        if isinstance(error, MemoryError | RuntimeError):
            if (
                isinstance(error, RuntimeError)
                and "can't allocate memory" not in message
                and "out of memory" not in message
            ):
                raise
            message = "Out of memory. Lower buffer_size, batch_size or hidden_units, or use smaller images."
        logger.error("%s", message, exc_info=logger.isEnabledFor(logging.DEBUG))
        sys.exit(1)
    except KeyboardInterrupt:
        sys.exit(130)
    finally:
        for name in _LOGGERS:
            logging.getLogger(name).removeHandler(handler)


def set_debug(debug: bool) -> None:
    for name in _LOGGERS:
        logging.getLogger(name).setLevel(logging.DEBUG if debug else logging.INFO)
