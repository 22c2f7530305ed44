"""Trains one job in a process of its own: `python -m sparring.tools.experiments.worker FOLDER`."""

import json
import logging
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from sparring.base.exits import reporting
from sparring.settings.flags import resumed_if_it_exists
from sparring.settings.load import load_settings
from sparring.stats.live import Overview
from sparring.training.start import start

CUT_SHORT = 75
"""The exit status of a job that is saved, but was stopped before its end."""
# The files in the folder that a job shares with its parent.
SETTINGS = "settings.json"
PROGRESS = "progress.json"
RECORDS = "records.jsonl"
_SECONDS_BETWEEN_REPORTS = 0.2


class _JsonFormatter(logging.Formatter):
    """Formats a log record as one line of JSON, which `logging.makeLogRecord` takes."""

    def format(self, record: logging.LogRecord) -> str:
        return json.dumps({"name": record.name, "levelno": record.levelno, "msg": super().format(record)})


def main(shared: Path) -> None:
    plain = json.loads((shared / SETTINGS).read_bytes())
    reported_at = 0.0

    def report(overview: Callable[[], Overview]) -> None:
        nonlocal reported_at
        if time.monotonic() - reported_at > _SECONDS_BETWEEN_REPORTS:
            reported_at = time.monotonic()
            with suppress(OSError):  # The reader skips one that is not whole, and the next comes soon.
                (shared / PROGRESS).write_text(json.dumps(list(overview().behaviors)))

    handler = logging.FileHandler(shared / RECORDS)
    handler.setFormatter(_JsonFormatter())
    with reporting(plain["debug"], log_to=handler):
        results = start(resumed_if_it_exists(load_settings(plain)), watch=report)
    sys.exit(CUT_SHORT if results.ended_by in ("stop", "signal") else 0)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
