"""Upload a run to the Hugging Face Hub. Logs and local paths stay here."""

import argparse

from sparring.base.stored_run import find_run
from sparring.cli.arguments import add_results_dir
from sparring.tools import hub


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("run_id", metavar="RUN_ID", help="The run's name.")
    add("repo_id", metavar="USER/NAME", help="The repository. It is made if it does not exist.")
    add("--message", default=hub.COMMIT_MESSAGE, metavar="TEXT", help="The commit's message.")
    add("--private", action="store_true", help="Make a new repository private, and refuse a public one.")
    add_results_dir(parser)


def run(arguments: argparse.Namespace) -> None:
    folder = find_run(arguments.results_dir, arguments.run_id, "sparring push")
    hub.push(folder, arguments.repo_id, arguments.message, arguments.private)
