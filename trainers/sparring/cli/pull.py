"""Download a run from the Hugging Face Hub. Nothing that it names is started or imported."""

import argparse
from pathlib import Path

from sparring.cli.arguments import add_results_dir
from sparring.tools import hub


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("repo_id", metavar="USER/NAME", help="The repository.")
    parser.add_argument("--run-id", metavar="NAME", help="The run's name here. Default: the repository's.")
    add_results_dir(parser)


def run(arguments: argparse.Namespace) -> None:
    name = arguments.run_id or arguments.repo_id.rpartition("/")[2]
    hub.pull(arguments.repo_id, Path(arguments.results_dir, name).expanduser())
