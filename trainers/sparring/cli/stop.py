"""End a running trainer, and wait until it has saved."""

import argparse
import logging

from sparring.base.errors import SparringError
from sparring.base.stored_run import find_run, is_running, stop_run
from sparring.base.terminal import say
from sparring.cli.arguments import add_results_dir

logger = logging.getLogger(__name__)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("run_id", metavar="RUN_ID", help="The run's name.")
    add_results_dir(parser)


def run(arguments: argparse.Namespace) -> None:
    folder = find_run(arguments.results_dir, arguments.run_id, "sparring stop")
    try:
        if not is_running(folder):
            running = [each.name for each in sorted(folder.parent.iterdir()) if is_running(each)]
            raise SparringError(f"The run {arguments.run_id!r} is not running. Running now: {running or 'none'}.")
        logger.info("Waiting for the trainer to finish its update and save.")
        stop_run(folder)
    except OSError as error:
        raise SparringError(
            f"Cannot write {error.filename}: {error.strerror}. Use the trainer's own account."
        ) from None
    say(f"The run {arguments.run_id!r} has stopped.")
