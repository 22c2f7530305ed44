"""`sparring`: the tools that go with training. Each group of them has a file."""

import argparse
from collections.abc import Sequence

from sparring.base.exits import reporting
from sparring.cli import improve, prepare, recordings, set_up, ship, watch
from sparring.cli.arguments import Parser
from sparring_envs import __version__

GROUPS = {
    "Before training": prepare.TOOLS,
    "Watch and judge a run": watch.TOOLS,
    "Find better settings": improve.TOOLS,
    "Learn from recorded play": recordings.TOOLS,
    "Ship and share a model": ship.TOOLS,
    "Set up": set_up.TOOLS,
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
    arguments, unknown = build_parser().parse_known_args(argv)
    if unknown:
        arguments.parser.error(f"unrecognized arguments: {' '.join(unknown)}")
    with reporting(arguments.debug, log_to="stderr"):
        arguments.tool.run(arguments)
