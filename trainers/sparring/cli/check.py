"""Find the mistakes in a YAML file, without training."""

import argparse
import json
from pathlib import Path

from sparring.base.terminal import say
from sparring.cli.arguments import add_set
from sparring.settings.load import load_settings, to_yaml
from sparring.settings.overrides import read_overrides
from sparring.settings.structure import to_plain
from sparring.training.start import check_demos


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("config", help="The YAML file.")
    add_set(parser)
    form = parser.add_mutually_exclusive_group()
    form.add_argument("--yaml", action="store_true", help="Print the resolved settings, with every key, as YAML.")
    form.add_argument("--json", action="store_true", help="Print them as JSON.")


def run(arguments: argparse.Namespace) -> None:
    settings = load_settings(Path(arguments.config).expanduser(), overrides=read_overrides(arguments.set))
    check_demos(settings)
    if arguments.json:
        say(json.dumps(to_plain(settings), indent=2))
    elif arguments.yaml:
        say(to_yaml(settings).rstrip())
    else:
        names = [repr(name) for name in settings.behaviors]
        if settings.default_settings:
            names.append("any other behavior")
        say(f"{arguments.config} is fine. It has settings for {', '.join(names) or 'no behavior'}.")
