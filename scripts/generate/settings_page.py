"""Writes docs/settings.md and config/schema.json from the code. A test fails if they differ from it."""

import argparse
from typing import Literal, get_args, get_origin

import attrs

from sparring.cli.arguments import Parser
from sparring.cli.tools import TOOLS, main
from sparring.settings.flags import FLAGS, flag_of
from sparring.settings.run import FLAG_SECTIONS
from sparring.settings.structure import sections
from support.samples import ROOT

PAGE, SCHEMA = ROOT / "docs" / "settings.md", ROOT / "config" / "schema.json"
INTRODUCTION = """# Settings

<!-- Written by scripts/generate/settings_page.py. Edit the settings classes instead. -->

A flag beats the YAML file, and can be shortened while it stays unambiguous. `default_settings` takes a behavior's keys:
each listed behavior is laid over it, and it also serves those that are not listed.
A *step* is one decision of one agent.
`learn` also has [`--auto`](auto.md), [`--set`, `--seeds`, `--jobs` and `--resume-if-exists`](experiments.md),
`--debug`, and `--deterministic`, which sets that key for every behavior.
"""


def default_of(field):
    if field.default is attrs.NOTHING:
        return "required"
    if isinstance(field.default, attrs.Factory) or field.default is None:
        return ""
    return f"`{str(field.default).lower().replace('(', '[').replace(',)', ']').replace(')', ']')}`"


def page():
    paths = {}
    for path, kind in sections():
        paths.setdefault(kind, []).append(
            path.removeprefix("behaviors.NAME.").removeprefix("environment_parameters.NAME.")
        )
    lines = [INTRODUCTION]
    for kind, places in paths.items():
        places = [each for each in places if "." not in each] or places
        lines += [f"## {', '.join(places) or 'The top level'}\n", "| Key | Default | Meaning |", "|---|---|---|"]
        for field in attrs.fields(kind):
            key = f"`{field.name}`" + (f", `{flag_of(field)}`" if kind in FLAG_SECTIONS.values() else "")
            choices = get_args(field.type) if get_origin(field.type) is Literal else ()
            meaning = field.metadata["help"] + (f" One of `{'`, `'.join(choices)}`." if choices else "")
            lines.append(f"| {key} | {default_of(field)} | {meaning} |")
        lines.append("")
    return "\n".join(lines + [line for name, tool in TOOLS.items() for line in tool_lines(name, tool)])


def tool_lines(name, tool):
    parser = Parser(add_help=False)
    tool.add_arguments(parser)
    shared = [each.dest for each in parser._actions if each.default is argparse.SUPPRESS]
    whole = [name for name, kind in FLAG_SECTIONS.items() if attrs.fields_dict(kind).keys() <= set(shared)]
    single = [flag_of(FLAGS[key][1]) for key in shared if FLAGS[key][0] not in whole]
    also = f" It also takes the flags of `{'`, `'.join(whole)}`" if whole else ""
    also += (f", and `{'`, `'.join(single)}`." if single else ".") if whole else ""
    yield from (
        f"## sparring {name}\n",
        f"{tool.run.__doc__}{also}\n",
        "| Argument | Default | Meaning |",
        "|---|---|---|",
    )
    for each in parser._actions:
        if each.default is not argparse.SUPPRESS:
            form = " ".join(filter(None, [*each.option_strings[:1], each.metavar])) or each.dest.upper()
            choices = f" One of `{'`, `'.join(each.choices)}`." if each.choices else ""
            default = f"`{each.default}`" if each.default else ""
            yield f"| `{form}` | {default} | {each.help.replace('%%', '%')}{choices} |"
    yield ""


if __name__ == "__main__":
    PAGE.write_text(page(), "utf-8", newline="\n")
    main(["schema", "--output", str(SCHEMA)])
