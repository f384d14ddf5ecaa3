"""Reading a git patch into numbered lines, for the diff on a page."""

import re
from collections import defaultdict
from typing import NamedTuple

from admin_policy.text import UNPRINTABLE

HUNK = re.compile(r"@@ -(\d+)(?:,\d+)? \+(\d+)")
KINDS = {"+": "added", "-": "removed", " ": "context"}
WORTH_SAYING = ("old mode", "new mode", "new file mode 1007", "new file mode 12", "Subproject")
# Characters that reorder or hide text could make code look unlike what it is.
DECEPTIVE = re.compile(rf"{UNPRINTABLE.pattern}|[\u202a-\u202e\u2066-\u2069]")


class Line(NamedTuple):
    kind: str
    text: str
    old: int | None = None
    new: int | None = None


def split_by_path(patch: str) -> dict[str, str]:
    sections: dict[str, str] = defaultdict(str)
    for section in re.split(r"(?m)^(?=diff --git )", patch)[1:]:
        sections[_path_of(section)] += section  # A file that became a link has two.
    return dict(sections)


def numbered_lines(section: str) -> list[Line]:
    lines = []
    old = new = 0
    in_hunk = False
    for text in section.split("\n")[:-1]:
        if hunk := HUNK.match(text):
            old, new, in_hunk = int(hunk[1]), int(hunk[2]), True
            lines.append(Line("hunk", _visible(text)))
        elif in_hunk and (kind := KINDS.get(text[:1])):
            has_old, has_new = kind != "added", kind != "removed"
            numbers = (old if has_old else None, new if has_new else None)
            lines.append(Line(kind, _visible(text[1:].removesuffix("\r")), *numbers))
            old, new = old + has_old, new + has_new
        elif text.startswith("diff --git "):
            in_hunk = False
        elif text.startswith(("\\ ", *WORTH_SAYING)):
            lines.append(Line("note", text.removeprefix("\\ ")))
    return lines


def _visible(text: str) -> str:
    return DECEPTIVE.sub(lambda match: f"<U+{ord(match[0]):04X}>", text)


def _path_of(section: str) -> str:
    if renamed := re.search(r"(?m)^rename to (.*)$", section):
        return _unquoted(renamed[1])
    both = section.partition("\n")[0].removeprefix("diff --git ")
    return _unquoted(both[len(both) // 2 + 1 :]).removeprefix("b/")  # The same path, twice.


def _unquoted(path: str) -> str:
    if not path.startswith('"'):
        return path
    return path[1:-1].encode().decode("unicode_escape").encode("latin-1").decode(errors="replace")
