"""`sparring`: the tools that go with training. Each is a module with `add_arguments` and `run`."""

import argparse
from collections.abc import Sequence
from types import ModuleType

from sparring.cli import check, compat, demo, docs, doctor, evaluate, export, plot, pull, push, schema, stop
from sparring.cli.arguments import Parser
from sparring.cli.reporting import reporting
from sparring_envs import __version__

TOOLS: dict[str, ModuleType] = {
    "doctor": doctor,
    "check": check,
    "stop": stop,
    "eval": evaluate,
    "export": export,
    "plot": plot,
    "demo": demo,
    "push": push,
    "pull": pull,
    "compat": compat,
    "schema": schema,
    "docs": docs,
}


def build_parser() -> argparse.ArgumentParser:
    parser = Parser("sparring", description="Tools that go with training. To train, use `learn`.")
    parser.add_argument("--version", action="version", version=f"Sparring {__version__}")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for name, tool in TOOLS.items():
        command = commands.add_parser(name, help=tool.__doc__, description=tool.__doc__)
        tool.add_arguments(command)
        command.add_argument("--debug", action="store_true", help="Show tracebacks.")
        command.set_defaults(tool=tool, parser=command)
    return parser


def main(argv: Sequence[str] | None = None) -> None:
    arguments, unknown = build_parser().parse_known_args(argv)
    if unknown:
        arguments.parser.error(f"unrecognized arguments: {' '.join(unknown)}")
    with reporting(arguments.debug, log_to="stderr"):
        arguments.tool.run(arguments)
