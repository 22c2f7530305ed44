"""Trains one job in a process of its own: `python -m sparring.tools.experiments.worker SETTINGS.json PROGRESS.json`."""

import json
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from sparring.base.exits import reporting
from sparring.settings.flags import resumed_if_it_exists
from sparring.settings.load import load_settings
from sparring.training.start import start

if TYPE_CHECKING:
    from sparring.stats.live import Overview

CUT_SHORT = 75
"""The exit status of a job that is saved, but was stopped before its end."""
_SECONDS_BETWEEN_REPORTS = 0.2


def main(settings_file: Path, progress_file: Path) -> None:
    plain = json.loads(settings_file.read_bytes())
    reported_at = 0.0

    def report(overview: Callable[[], "Overview"]) -> None:
        nonlocal reported_at
        if time.monotonic() - reported_at > _SECONDS_BETWEEN_REPORTS:
            reported_at = time.monotonic()
            with suppress(OSError):  # The reader skips one that is not whole, and the next comes soon.
                progress_file.write_text(json.dumps(list(overview().behaviors)))

    with reporting(plain["debug"]):
        results = start(resumed_if_it_exists(load_settings(plain)), watch=report)
    sys.exit(CUT_SHORT if results.ended_by in ("stop", "signal") else 0)


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
