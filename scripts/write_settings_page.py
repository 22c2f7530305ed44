"""Writes docs/settings.md from the settings classes. A test fails if the two differ."""

from typing import Literal, get_args, get_origin

import attrs

from side_by_side import ROOT
from sparring.settings.flags import flag_of
from sparring.settings.run import FLAG_SECTIONS
from sparring.settings.structure import sections

PAGE = ROOT / "docs" / "settings.md"
INTRODUCTION = """# Settings

<!-- Written by scripts/write_settings_page.py. Edit the settings classes instead. -->

A flag beats the YAML file, and can be shortened while it stays unambiguous. `default_settings` takes a behavior's keys:
each listed behavior is laid over it, and it also serves those that are not listed.
A *step* is one decision of one agent.
`learn` also has `--deterministic`, which sets that key for every behavior, and `--debug`.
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
    return "\n".join(lines)


if __name__ == "__main__":
    PAGE.write_text(page(), "utf-8", newline="\n")
