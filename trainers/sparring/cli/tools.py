"""`sparring`: the tools that go with training."""

import argparse
import json
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from sparring import __version__
from sparring.cli.terminal import reporting, say
from sparring.settings.load import load_settings, to_yaml
from sparring.settings.structure import to_plain
from sparring.training.checks import check_demos
from sparring_envs import Demo, read_demo
from sparring_envs.demos import demo_files
from sparring_envs.specs import describe_sensor


def check(arguments: argparse.Namespace) -> None:
    settings = load_settings(Path(arguments.config).expanduser())
    check_demos(settings)
    if arguments.json:
        say(json.dumps(to_plain(settings), indent=2))
    elif arguments.yaml:
        say(to_yaml(settings).rstrip())
    else:
        names = [repr(name) for name in settings.behaviors] + ["any other behavior"] * bool(settings.default_settings)
        say(f"{arguments.config} is fine. It has settings for {', '.join(names) or 'no behavior'}.")


def demo(arguments: argparse.Namespace) -> None:
    say("\n\n".join(f"{file}\n{_describe(read_demo(file))}" for file in demo_files(arguments.file)))


def _describe(demo: Demo) -> str:
    actions, returns = demo.spec.action_spec, demo.returns
    lines = [f"Behavior: {demo.behavior!r}"]
    lines += [
        f"Shape of {describe_sensor(i, each)}: {each.shape}" for i, each in enumerate(demo.spec.observation_specs)
    ]
    lines.append(f"Actions: {actions.continuous_size} continuous, discrete branches {list(actions.discrete_branches)}")
    lines.append(f"Steps: {np.count_nonzero(demo.is_step)}")
    lines.append(f"Episodes: {len(returns)} finished" + (", and one unfinished" if not demo.done[-1] else ""))
    if len(returns):
        lines.append(f"Returns: mean {returns.mean():.3f}, lowest {returns.min():.3f}, highest {returns.max():.3f}")
    if demo.cut_short:
        lines.append("The recording was cut short. What is whole of it can be used.")
    return "\n".join(f"  {line}" for line in lines)


def build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("sparring", description="Tools that go with training. To train, use `learn`.")
    parser.add_argument("--version", action="version", version=f"Sparring {__version__}")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    def command(name: str, text: str) -> argparse.ArgumentParser:
        found = commands.add_parser(name, help=text, description=text)
        found.add_argument("--debug", action="store_true", help="Show tracebacks.")
        return found

    checking = command("check", "Find the mistakes in a YAML file, without training.")
    checking.add_argument("config", help="The YAML file.")
    form = checking.add_mutually_exclusive_group()
    form.add_argument("--yaml", action="store_true", help="Print the resolved settings, with every key, as YAML.")
    form.add_argument("--json", action="store_true", help="Print them as JSON.")
    checking.set_defaults(run=check)
    showing = command("demo", "Show a recording's shapes, episodes and returns.")
    showing.add_argument("file", help="A .demo file, or a folder of them.")
    showing.set_defaults(run=demo)
    return parser


def main(argv: Sequence[str] | None = None) -> None:
    arguments = build_parser().parse_args(argv)
    with reporting(arguments.debug, log_to="stderr"):
        arguments.run(arguments)
