"""`sparring`: the tools that go with training. Each group of them has a file."""

import argparse
from collections.abc import Callable, Sequence
from types import ModuleType
from typing import NamedTuple

from sparring.base.exits import reporting
from sparring.cli import evaluate, export, improve, prepare, recordings, set_up, ship, watch
from sparring.cli.arguments import Arguments, Parser
from sparring_envs import __version__


class Tool(NamedTuple):
    """A command of `sparring`. The docstring of `run` is its line in the help."""

    add_arguments: Callable[[Parser], None]
    run: Callable[[Arguments], None]


def _tools_in(group: ModuleType) -> dict[str, Tool]:
    """Returns a command for each pair of functions `add_NAME` and `run_NAME` in a group's file."""
    names = [name.removeprefix("add_") for name in vars(group) if name.startswith("add_")]
    return {name: Tool(getattr(group, f"add_{name}"), getattr(group, f"run_{name}")) for name in names}


GROUPS = {
    "Before training": _tools_in(prepare),
    "Watch and judge a run": _tools_in(watch) | _tools_in(evaluate),
    "Find better settings": _tools_in(improve),
    "Learn from recorded play": _tools_in(recordings),
    "Ship and share a model": _tools_in(export) | _tools_in(ship),
    "Set up": _tools_in(set_up),
}
TOOLS = {name: tool for group in GROUPS.values() for name, tool in group.items()}


def build_parser() -> argparse.ArgumentParser:
    lines = ["Tools that go with training. To train, use `learn`. `sparring COMMAND --help` says more."]
    for heading, group in GROUPS.items():
        lines += ["", f"{heading}:", *(f"  {name:12}{tool.run.__doc__}" for name, tool in group.items())]
    parser = Parser("sparring", description="\n".join(lines), formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--version", action="version", version=f"Sparring {__version__}")
    commands = parser.add_subparsers(required=True, metavar="COMMAND", help="One of those above.")
    for name, tool in TOOLS.items():
        command = commands.add_parser(name, description=tool.run.__doc__)
        tool.add_arguments(command)
        command.add_argument("--debug", action="store_true", help="Show tracebacks.")
        command.set_defaults(tool=tool, parser=command)
    return parser


def main(argv: Sequence[str] | None = None) -> None:
    arguments, unknown = build_parser().parse_known_args(argv, Arguments())
    if unknown:
        arguments.parser.error(f"unrecognized arguments: {' '.join(unknown)}")
    with reporting(arguments.debug, log_to="stderr"):
        arguments.tool.run(arguments)
