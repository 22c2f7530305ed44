"""Write the configuration's JSON Schema, with which editors complete and check YAML files."""

import argparse
import json
from pathlib import Path

from sparring.base.files import write_for_user
from sparring.base.terminal import say
from sparring.settings.schema import config_schema


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--output", default="sparring.schema.json", metavar="FILE", help="The file to write.")


def run(arguments: argparse.Namespace) -> None:
    path = Path(arguments.output).expanduser()
    write_for_user(path, (json.dumps(config_schema(), indent=1) + "\n").encode())
    say(f"Wrote {path}. Begin a YAML file with this line:\n# yaml-language-server: $schema={path.as_posix()}")
