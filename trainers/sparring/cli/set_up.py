"""The tools that set Sparring up."""

import json
from importlib import resources
from pathlib import Path

from sparring.base.errors import SparringError, did_you_mean
from sparring.base.files import write_for_user
from sparring.base.terminal import say
from sparring.cli.arguments import Arguments, Parser
from sparring.settings.schema import config_schema
from sparring.tools import compat_wheels


def add_docs(parser: Parser) -> None:
    parser.add_argument("page", nargs="?", metavar="PAGE", help="The page's name, such as `guide`.")


def run_docs(arguments: Arguments) -> None:
    """Show a page of the manual, or list the pages."""
    files = sorted(resources.files("sparring_manual").iterdir(), key=lambda each: each.name)
    pages = {each.name.removesuffix(".md"): each.read_text("utf-8") for each in files if each.name.endswith(".md")}
    if arguments.page is None:
        say("\n".join(f"{name:<24}{text.splitlines()[0].lstrip('# ')}" for name, text in pages.items()))
        return
    name = arguments.page.lower().removesuffix(".md")
    if name not in pages:
        raise SparringError(f"The manual has no page {name!r}. It has {', '.join(pages)}.{did_you_mean(name, pages)}")
    say(pages[name].rstrip())


def add_schema(parser: Parser) -> None:
    parser.add_argument("--output", default="sparring.schema.json", metavar="FILE", help="The file to write.")


def run_schema(arguments: Arguments) -> None:
    """Write the configuration's JSON Schema, with which editors complete and check YAML files."""
    path = Path(arguments.output).expanduser()
    write_for_user(path, (json.dumps(config_schema(), indent=1) + "\n").encode())
    say(f"Wrote {path}. Begin a YAML file with this line:\n# yaml-language-server: $schema={path.as_posix()}")


def add_compat(parser: Parser) -> None:
    parser.add_argument("action", choices=("install", "uninstall"), help="Which of the two.")


def run_compat(arguments: Arguments) -> None:
    """Make the imports and commands of ML-Agents lead to Sparring in this Python environment, or take that back."""
    say(compat_wheels.install() if arguments.action == "install" else compat_wheels.uninstall())
