"""Typed values from YAML or JSON. A bad one is noted with its line, and reading goes on."""

import json
import re
from collections.abc import Callable, Iterator
from typing import Self

from yaml import MappingNode, Node, ScalarNode, SequenceNode

from admin_policy.text import one_line
from sessions import front_matter
from sessions.front_matter import MERGE_TAG, Problem, line_of
from sessions.workflow_file import NULL_TAG, SWITCHES

MAX_KEYS = 100
MAX_TEXT = 500
MAX_TARGET = 1000
SURROGATE_PAIR = re.compile(r"(?i)\\\\|\\ud[89ab][0-9a-f]{2}\\ud[c-f][0-9a-f]{2}")

Note = Callable[[Problem], None]


class Fields:
    """One mapping, whose keys may be in any letter case. A bare value is read as its `name`."""

    def __init__(
        self, node: Node | None, note: Note, seen: "dict[Node, Fields] | None" = None
    ) -> None:
        self.note = note
        self.line = line_of(node) if node else 1
        self.is_bare = isinstance(node, ScalarNode)
        self._seen = {} if seen is None else seen  # So that an alias is read once.
        self._values: dict[str, Node] = {"name": node} if node and self.is_bare else {}
        for count, (key, value) in enumerate(front_matter.entries(node), 1):
            is_long_merge = key.tag == MERGE_TAG and len(value.value) > MAX_KEYS
            if count > MAX_KEYS or is_long_merge:  # Merges could multiply the work.
                note(Problem(self.line, f"a mapping may have at most {MAX_KEYS} keys"))
                break
            if isinstance(key, ScalarNode) and value.tag != NULL_TAG:
                self._values.setdefault(re.sub(r"[ -]", "_", key.value[:40].strip().lower()), value)

    @classmethod
    def from_yaml(cls, source: str, note: Note) -> Self:
        root = front_matter.compose(source)
        for problem in front_matter.repeated_keys(root) if root else ():
            note(problem)
        return cls(root, note)

    @classmethod
    def from_json(cls, source: str, note: Note) -> Self:
        try:
            if not isinstance(json.loads(source, parse_int=str), dict):
                raise Problem(1, "the file must hold a JSON object")
        except json.JSONDecodeError as error:
            raise Problem(error.lineno, f"not valid JSON ({error.msg})") from None
        except RecursionError:
            raise Problem(1, f"values are nested more than {front_matter.MAX_DEPTH} deep") from None
        # JSON is YAML, whose nodes know their lines, but for tabs and the escapes of emoji.
        source = SURROGATE_PAIR.sub(_unescaped, source.replace("\t", " "))
        return cls.from_yaml(source, note)

    def reject(self, key: str, cause: str) -> None:
        line = line_of(self._values[key]) if key in self._values else self.line
        self.note(Problem(line, f"{key} {cause}"))

    def text(self, *keys: str) -> str:
        """The first of these keys that is set, as one printable line."""
        texts = (one_line(self._scalar(key)[: 4 * MAX_TEXT], MAX_TEXT) for key in keys)
        return next(filter(None, texts), "")

    def target(self, key: str) -> str:
        """A path or a URL, which shortening or cleaning would turn into another."""
        text = self._scalar(key).strip()
        if len(text) <= MAX_TARGET and text.isprintable():
            return text
        self.reject(key, f"must be at most {MAX_TARGET} printable characters")
        return ""

    def number(self, key: str, most: int) -> int | None:
        if not (text := self.text(key)):
            return None
        whole = re.fullmatch(r"\+?([0-9]{1,10})(?:\.0+)?", text.replace("_", ""))
        if whole and 0 < int(whole[1]) <= most:
            return int(whole[1])
        self.reject(key, f"must be a whole number from 1 to {most}")
        return None

    def switch(self, key: str, default: bool) -> bool:
        word = self.text(key).lower()
        if word and word not in SWITCHES:
            self.reject(key, "must be true or false")
        return SWITCHES.get(word, default)

    def section(self, key: str) -> "Fields":
        node = self._values.get(key)
        if node and not isinstance(node, MappingNode):
            self.reject(key, "must hold `key: value` lines")
            node = None
        return self._child(node)

    def items(self, key: str, most: int) -> Iterator["Fields"]:
        """The entries of a list. A single entry needs no list around it."""
        if node := self._values.get(key):
            nodes = node.value if isinstance(node, SequenceNode) else [node]
            if len(nodes) > most:
                self.note(Problem(line_of(nodes[most]), f"{key} may have at most {most} entries"))
            yield from (self._child(each) for each in nodes[:most] if each.tag != NULL_TAG)

    def _child(self, node: Node | None) -> "Fields":
        if node is None:
            return Fields(None, self.note)
        if node not in self._seen:
            self._seen[node] = Fields(node, self.note, self._seen)
        return self._seen[node]

    def _scalar(self, key: str) -> str:
        node = self._values.get(key)
        if isinstance(node, ScalarNode):
            return str(node.value)
        if node:
            self.reject(key, "must be a single value")
        return ""


def _unescaped(escape: re.Match[str]) -> str:
    return escape[0] if escape[0] == "\\\\" else str(json.loads(f'"{escape[0]}"'))
