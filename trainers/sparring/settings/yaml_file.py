"""Reads a YAML file into blocks.

Every value stays text until its setting's type is known. So `5e5` is a number where one is wanted, and
a run named `007` or a behavior named `No` is not mangled. No tag is ever constructed, so none runs code.
"""

import json
import re
from contextlib import suppress
from pathlib import Path
from typing import Any

import webencodings
import yaml

from sparring.base.errors import SparringError
from sparring.settings.block import Block, Diagnostics, Location, plain_block

MAX_BYTES = 256 * 1024
MAX_OWN_BYTES = 4 * 2**20
MAX_DEPTH = 32
MAX_VALUES = 100_000
_LETTERS_PER_VALUE = 200
"""A long text, or a value under long keys, counts as several. An alias repeats those too."""
_LONGEST_NUMBER = 100
_OWN_START = b"default_settings:"
"""A run's configuration.yaml begins so. It spells out every key, and so may be larger."""

# Inside double quotes a backslash starts an escape, so "Demos\new.demo" would hold a line break.
_QUOTED_PATH = re.compile(r'(\b(?:demo_path|init_path|env_path|results_dir): +)"([^"\n]*)"')
_ESCAPE = re.compile(r"(?<=.)\\\\|\\x[0-9A-F]{2}|\\u[0-9A-F]{4}")
_SEPARATOR = re.compile(
    r"""(?<![^\s\[{,]) (?P<quoted> "(?:[^"\\]|\\.)*" | '(?:[^']|'')*' )  # Quoted text, which is kept.
    | (?: ^ | (?<=[:,\[{]) | (?<=^-) | (?<=\s-) ) [ \t\xa0]+            # Indentation, and space after punctuation.
    | (?<![ \t\xa0]) [ \t\xa0]+ (?=[#:,\]}])                            # Space before punctuation or a comment.
    """,
    re.VERBOSE,
)


def read_plain(path: Path) -> dict[str, Any]:
    """Reads a run's configuration within the same limits, as plain data in which numbers and truth values are such."""
    return plain_block(read_yaml(path, Diagnostics(), typed=True))


def read_yaml(path: Path, diagnostics: Diagnostics, typed: bool = False) -> Block:
    try:
        with path.open("rb") as file:
            data = file.read(MAX_OWN_BYTES + 1)
    except OSError as error:
        twins = [each for each in path.parent.glob("*") if each.stem in (path.name, path.stem) and each != path]
        hint = f"Did you mean {twins[0]}?" if twins else "Give the path of a YAML file."
        raise SparringError(f"Cannot read the configuration {path}: {error.strerror}. {hint}") from None
    most = MAX_OWN_BYTES if data.startswith(_OWN_START) else MAX_BYTES
    if len(data) > most:
        raise SparringError(f"{path} is over {most // 1024:,} KB. Is it really the trainer's configuration?")
    return parse_yaml(webencodings.decode(data, "utf-8")[0], str(path), diagnostics, typed)


def parse_yaml(text: str, source: str, diagnostics: Diagnostics, typed: bool = False) -> Block:
    lines = _tidy_lines(text, source, diagnostics)
    text = _QUOTED_PATH.sub(_keep_backslashes, "\n".join(lines))
    try:
        root = yaml.compose(text, _ShallowLoader)
    except yaml.MarkedYAMLError as error:
        mark = error.problem_mark or error.context_mark
        begun = f" ({error.context}, from line {error.context_mark.line + 1})" if error.context_mark else ""
        fix = "Check the indentation, the quotes, and that a space follows each colon."
        if "escape" in str(error.problem):
            fix = "Put text with backslashes in single quotes."
        elif "'`'" in str(error.problem):
            fix = "Remove the ``` lines that came with it."
        elif "not allowed here" in str(error.problem):
            fix = "On this line and the one before, check the indentation and that a space follows the colon."
        diagnostics.error(Location(source, mark.line + 1 if mark else 0), f"not YAML: {error.problem}{begun}. {fix}")
        diagnostics.report()
    except (yaml.YAMLError, ValueError, OverflowError):
        raise SparringError(f"{source} is not a text file. Save it as plain text, in UTF-8.") from None
    builder = _Builder(diagnostics, most_values=max(MAX_VALUES, len(text) // 2), typed=typed)
    data = builder.build(root, Location(source), 0) if root else None
    if data is not None and not isinstance(data, Block):
        raise SparringError(f"{source} has no settings. It should begin with `behaviors:`.")
    return data or Block(Location(source))


def _tidy_lines(text: str, source: str, diagnostics: Diagnostics) -> list[str]:
    """Turns tabs and pasted no-break spaces into spaces where they only separate, since YAML refuses them there."""
    lines = []
    for number, line in enumerate(re.split(r"\r\n|\r|\n", text), start=1):
        content = line.lstrip()
        if content.startswith("#"):
            line = ""
        elif content and "\t" in line[: -len(content)]:
            diagnostics.error(Location(source, number), "it is indented with a tab. YAML needs spaces.")
        lines.append(_SEPARATOR.sub(lambda match: match["quoted"] or " " * len(match[0]), line).rstrip())
    return lines


def _keep_backslashes(match: re.Match[str]) -> str:
    key, path = match.groups()
    if "\\" not in _ESCAPE.sub("", path) or path.startswith("\\" * 4):
        return match.group()
    return key + json.dumps(path, ensure_ascii=False)


class _ShallowLoader(yaml.SafeLoader):
    """A YAML loader that refuses nesting deeper than `MAX_DEPTH`."""

    depth = 0

    def compose_node(self, parent: Any, index: Any) -> Any:
        self.depth += 1
        if self.depth > MAX_DEPTH:
            raise yaml.MarkedYAMLError(problem=f"it nests over {MAX_DEPTH} deep", problem_mark=self.get_mark())
        node = super().compose_node(parent, index)
        self.depth -= 1
        return node


class _Builder:
    """Turns YAML nodes into blocks, lists and text, with a limit on how far aliases expand."""

    def __init__(self, diagnostics: Diagnostics, most_values: int, typed: bool) -> None:
        self._typed = typed
        self._diagnostics = diagnostics
        self._most_values = most_values
        self._values = 0

    def build(self, node: yaml.Node, location: Location, depth: int) -> Any:
        letters = len(location.key) + (len(node.value) if isinstance(node, yaml.ScalarNode) else 0)
        self._values += 1 + letters // _LETTERS_PER_VALUE
        if self._values > self._most_values or depth > MAX_DEPTH:
            limits = f"{self._most_values:,} values or {MAX_DEPTH} levels"
            raise SparringError(f"{location.source}: its aliases (*name) expand to over {limits}. Write it out.")
        if isinstance(node, yaml.MappingNode):
            block = self._mapping(node, location, depth)
            # Some ML-Agents releases wrote `behaviors` to configuration.yaml as a pickled dict.
            return block.get("dictitems") if node.tag.endswith("DefaultTrainerDict") else block
        if node.tag.endswith("DefaultTrainerDict"):
            return None
        if isinstance(node, yaml.SequenceNode):
            return [
                self.build(item, Location(location.source, item.start_mark.line + 1, f"{location.key}[{i}]"), depth + 1)
                for i, item in enumerate(node.value)
            ]
        if self._typed and node.tag.endswith((":int", ":float", ":bool")) and len(node.value) <= _LONGEST_NUMBER:
            with suppress(yaml.YAMLError, ValueError, LookupError):  # A tag was written on what is no such value.
                return yaml.constructor.SafeConstructor().construct_object(node)
        return None if node.tag.endswith(":null") else self._text(node, location)

    def _text(self, node: yaml.Node, location: Location) -> str:
        if re.search("[\ufffd\ud800-\udfff\0]", node.value):
            self._diagnostics.error(location, "it has a letter that cannot be read. Save the file as UTF-8.")
        return node.value

    def _mapping(self, node: yaml.MappingNode, location: Location, depth: int) -> Block:
        block = Block(location)
        merged = []
        for key_node, value_node in node.value:
            line = key_node.start_mark.line + 1
            if not isinstance(key_node, yaml.ScalarNode):
                self._diagnostics.error(location._replace(line=line), "a key must be a plain name.")
                continue
            if key_node.tag.endswith(":merge"):
                bases = self.build(value_node, location._replace(line=line), depth + 1)
                merged += bases if isinstance(bases, list) else [bases]
                continue
            here = location.inside(key_node.value, line)
            key = self._text(key_node, here)
            value = self.build(value_node, here, depth + 1)
            if key in block:
                report = self._diagnostics.warn if value == block[key] else self._diagnostics.error
                report(here, f"it is also on line {block.location_of(key).line}. Keep one of them.")
            block.put(key, value, here)
        for base in merged:
            if not isinstance(base, Block):
                self._diagnostics.error(location, "`<<` needs the alias of a block, such as `<<: *common`.")
                continue
            for key, value in base.without(*block).items():
                block.put(key, value, base.location_of(key))
        return block
