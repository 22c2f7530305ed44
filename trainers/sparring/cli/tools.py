"""`sparring`: the tools that go with training. Each is a module with `add_arguments` and `run`."""

import argparse
from collections.abc import Sequence
from types import ModuleType

from sparring.base.exits import reporting
from sparring.cli import (
    check,
    compare,
    compat,
    demo,
    distill,
    docs,
    doctor,
    evaluate,
    explain,
    export,
    imitate,
    plot,
    pull,
    push,
    record,
    runs,
    schema,
    skills,
    stop,
    tournament,
    tune,
)
from sparring.cli.arguments import Parser
from sparring_envs import __version__

GROUPS: dict[str, dict[str, ModuleType]] = {
    "Before training": {"doctor": doctor, "check": check},
    "Watch and judge a run": {"runs": runs, "plot": plot, "stop": stop, "eval": evaluate, "explain": explain},
    "Find better settings": {"compare": compare, "tournament": tournament, "tune": tune},
    "Learn from recorded play": {"record": record, "demo": demo, "imitate": imitate},
    "Ship and share a model": {"export": export, "skills": skills, "distill": distill, "push": push, "pull": pull},
    "Set up": {"docs": docs, "schema": schema, "compat": compat},
}
TOOLS = {name: tool for group in GROUPS.values() for name, tool in group.items()}


def build_parser() -> argparse.ArgumentParser:
    lines = ["Tools that go with training. To train, use `learn`. `sparring COMMAND --help` says more."]
    for heading, group in GROUPS.items():
        lines += ["", f"{heading}:", *(f"  {name:12}{tool.__doc__}" for name, tool in group.items())]
    parser = Parser("sparring", description="\n".join(lines), formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--version", action="version", version=f"Sparring {__version__}")
    commands = parser.add_subparsers(required=True, metavar="COMMAND", help="One of those above.")
    for name, tool in TOOLS.items():
        command = commands.add_parser(name, description=tool.__doc__)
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
