"""YAML front matter as nodes, which keep their line and the text as typed. Imports no Django.

No value is ever constructed, so tags run nothing and aliases are never expanded.
"""

import re
from collections.abc import Iterator

import yaml
from yaml import MappingNode, Node, ScalarNode

FENCE = re.compile(r"(?m)^---(?:[ \t]+(?:#.*)?)?$")
MAX_DEPTH = 32
MERGE_TAG = "tag:yaml.org,2002:merge"


class Problem(ValueError):
    def __init__(self, line: int, cause: str) -> None:
        super().__init__(f"line {line}: {cause}")
        self.line = line
        self.cause = cause


def decoded(content: bytes) -> str:
    try:
        text = content.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise Problem(line, "the file must be saved as UTF-8") from None
    text = re.sub(r"\r\n?", "\n", text)
    if "\0" in text:
        raise Problem(text.count("\n", 0, text.index("\0")) + 1, "the file has a NUL character")
    return text


def line_of(node: Node) -> int:
    return int(node.start_mark.line) + 1


def split_front_matter(text: str) -> tuple[str, str]:
    """The YAML and the body. The opening fence leaves a blank line, so lines keep their numbers."""
    blank_lines = re.match(r"(?:[ \t]*\n)*", text)
    opening = FENCE.match(text, blank_lines.end() if blank_lines else 0)
    if opening is None:
        return "", text
    line = text.count("\n", 0, opening.start()) + 1
    closing = FENCE.search(text, opening.end())
    if closing is None:
        raise Problem(line, "the front matter is never closed; end it with a --- line")
    return "\n" * (line - 1) + text[opening.end() : closing.start()], text[closing.end() :]


def compose(source: str) -> MappingNode | None:
    try:
        _check_depth(source)
        root = yaml.compose(source, yaml.CSafeLoader)
    except yaml.MarkedYAMLError as error:
        raise _syntax_problem(error, source) from None
    except yaml.reader.ReaderError as error:
        line = source.encode().count(b"\n", 0, error.position) + 1
        raise Problem(line, f"not valid YAML ({error.reason})") from None
    if root is None or isinstance(root, MappingNode):
        return root
    raise Problem(line_of(root), "the front matter must be `key: value` lines")


def repeated_keys(root: Node) -> Iterator[Problem]:
    pending, visited = [root], set()
    while pending:
        node = pending.pop()
        if node in visited or isinstance(node, ScalarNode):
            continue
        visited.add(node)
        if isinstance(node, MappingNode):
            names = set()
            for key, value in node.value:
                pending.append(value)
                if isinstance(key, ScalarNode):
                    if key.value in names:
                        yield Problem(line_of(key), f"{key.value[:40]} is set twice")
                    names.add(key.value)
        else:
            pending.extend(node.value)


def find(root: MappingNode, name: str) -> Node | None:
    """The value of `name`, where `section.key` may be written nested or dotted."""
    dotted = _entry(root, name)
    section, _, key = name.partition(".")
    nested = _entry(_entry(root, section), key) if key else None
    if dotted and nested:
        raise Problem(max(line_of(dotted), line_of(nested)), f"{name} is set twice")
    return dotted or nested


def entries(mapping: Node | None) -> Iterator[tuple[Node, Node]]:
    """A mapping's keys and values, then those that it merges in with `<<`."""
    pending, visited = [mapping], set()
    while pending:
        node = pending.pop()
        if node in visited or not isinstance(node, MappingNode):
            continue
        visited.add(node)
        for key, value in node.value:
            yield key, value
            if key.tag == MERGE_TAG:
                merged = value.value if isinstance(value, yaml.SequenceNode) else [value]
                pending.extend(reversed(merged))


def _entry(mapping: Node | None, name: str) -> Node | None:
    return next((value for key, value in entries(mapping) if key.value == name), None)


def _check_depth(source: str) -> None:
    # Composing recurses in C, where deep nesting would end the process. Parsing does not.
    depth = 0
    for event in yaml.parse(source, yaml.CSafeLoader):
        depth += isinstance(event, yaml.CollectionStartEvent)
        depth -= isinstance(event, yaml.CollectionEndEvent)
        if depth > MAX_DEPTH and event.start_mark:
            line = event.start_mark.line + 1
            raise Problem(line, f"values are nested more than {MAX_DEPTH} deep")


def _syntax_problem(error: yaml.MarkedYAMLError, source: str) -> Problem:
    mark = error.problem_mark
    # An unclosed quote or a missing colon is noticed later than where it was typed.
    ran_out = mark is None or mark.line >= source.count("\n")
    if error.context_mark and (ran_out or "scanning" in (error.context or "")):
        mark = error.context_mark
    cause = " ".join(filter(None, [error.problem, error.context]))
    return Problem(mark.line + 1 if mark else 1, f"not valid YAML ({cause})")
