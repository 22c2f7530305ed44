"""Loggers that print `[LEVEL] message`, with one level for all of them."""

import logging
import sys

_PLAIN = logging.Formatter("[%(levelname)s] %(message)s")
_DETAILED = logging.Formatter("%(asctime)s %(levelname)s [%(filename)s:%(lineno)d] %(message)s", "%Y-%m-%d %H:%M:%S")

# The old API has one level for the whole process. This logger only holds it.
_level = logging.getLogger(__name__)


class _Console(logging.StreamHandler):
    """Prints log records, with the time and source line when the level is DEBUG."""

    def format(self, record: logging.LogRecord) -> str:
        return (_DETAILED if _level.level == logging.DEBUG else _PLAIN).format(record)


def get_logger(name: str) -> logging.Logger:
    """Returns a logger that prints to standard output at the shared log level."""
    logger = logging.getLogger(name)
    if not _prints(logger):
        logger.addHandler(_Console(sys.stdout))
    logger.setLevel(_level.level)
    return logger


def set_log_level(log_level: int) -> None:
    """Sets the log level of every logger from `get_logger`, and of Sparring's environment layer."""
    _level.setLevel(log_level)
    get_logger("sparring_envs")
    for logger in list(logging.root.manager.loggerDict.values()):
        if isinstance(logger, logging.Logger) and _prints(logger):
            logger.setLevel(log_level)


def _prints(logger: logging.Logger) -> bool:
    return any(isinstance(handler, _Console) for handler in logger.handlers)
