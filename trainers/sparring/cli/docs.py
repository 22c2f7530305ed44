"""Show a page of the manual, or list the pages."""

import argparse
from importlib import resources

from sparring.base.errors import SparringError, did_you_mean
from sparring.base.terminal import say


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("page", nargs="?", metavar="PAGE", help="The page's name, such as `guide`.")


def run(arguments: argparse.Namespace) -> None:
    files = sorted(resources.files("sparring_manual").iterdir(), key=lambda each: each.name)
    pages = {each.name.removesuffix(".md"): each.read_text("utf-8") for each in files if each.name.endswith(".md")}
    if arguments.page is None:
        say("\n".join(f"{name:<24}{text.splitlines()[0].lstrip('# ')}" for name, text in pages.items()))
    elif (name := arguments.page.lower().removesuffix(".md")) in pages:
        say(pages[name].rstrip())
    else:
        raise SparringError(f"The manual has no page {name!r}. It has {', '.join(pages)}.{did_you_mean(name, pages)}")
