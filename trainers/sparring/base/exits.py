"""Errors as short messages, for every command."""

import logging
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from sparring.base.errors import SparringError
from sparring.base.terminal import showing_logs
from sparring_envs import UnityException

logger = logging.getLogger(__name__)

# As torch, ONNX Runtime and the system put it, on each system.
_OUT_OF_MEMORY = re.compile(
    "(can't|cannot|failed to) allocate memory|(out of|not enough) memory|bad.alloc|WinError (8|14|1455)]", re.IGNORECASE
)


@contextmanager
def reporting(debug: bool, log_to: str | logging.Handler = "stdout") -> Iterator[None]:
    """Shows log lines, and turns an error that a user can put right into a message and exit status 1."""
    with showing_logs(log_to, debug):
        try:
            yield
        except (SparringError, UnityException) as error:
            _fail(str(error))
        except Exception as error:
            if not isinstance(error, MemoryError) and not _OUT_OF_MEMORY.search(str(error)):
                raise
            keys = "buffer_size (under auto, replay_size), batch_size or hidden_units"
            _fail(f"Out of memory. Lower {keys}, or use smaller images.")
        except KeyboardInterrupt:
            sys.exit(130)


def _fail(message: str) -> None:
    logger.error("%s", message, exc_info=logger.isEnabledFor(logging.DEBUG))
    sys.exit(1)
