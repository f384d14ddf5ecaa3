"""Multiplayer mode: each submitted line says who sent it, so an agent can tell people apart."""

import codecs
import re
from html import escape
from typing import NamedTuple

from admin_policy.text import printable

MAX_LINE = 4000
MAX_NAME = 120
CLEAR_LINE = "\x15"
PASTE_START, PASTE_END = "\x1b[200~", "\x1b[201~"
# Shift+Enter sends ESC and CR, which adds a line and submits nothing.
ENDING = re.compile(rb"(?<!\x1b)(?:\r\n|\r|(?<!\r)\n)\Z")
KEY = re.compile(r"\x1b\[[0-?]*[ -/]*[@-~]|\x1bO.|\x1b[^\x1b]?|\r\n|[^\x00-\x1f\x7f]+|.", re.DOTALL)


class TaggedLine(NamedTuple):
    clear: bytes
    """Erases what has already been typed of it."""
    text: bytes
    ending: bytes


class LineTracker:
    """Follows the line that one person is typing."""

    def __init__(self) -> None:
        self._decoder = codecs.getincrementaldecoder("utf-8")(errors="replace")
        self._line = ""
        self._lost_its_start = False
        self._pasting = False

    def take(self, keys: bytes, sender: str) -> TaggedLine | None:
        """What to send in place of these keys, if they submit a line."""
        typed, untaggable = self._line, self._lost_its_start
        ending = ENDING.search(keys, max(0, len(keys) - 2))
        self._follow(self._decoder.decode(keys[: ending.start()] if ending else keys))
        if ending and self._pasting:
            self._follow("\n")
        if not ending or self._pasting:
            self._lost_its_start |= len(self._line) > MAX_LINE
            self._line = self._line[-MAX_LINE:]
            return None
        line, self._line, self._lost_its_start = self._line, "", False
        # Retyping only the end of a very long line would lose the rest, so it goes untagged.
        if untaggable or not line.strip():
            return None
        name = escape(printable(sender)[:MAX_NAME]).replace("&#x27;", "&apos;")
        text = f'<sender name="{name}"/> ' + line.replace("\n", "\\n")
        # In a draft of several lines, each takes one Ctrl-U, and so does each break.
        clear = CLEAR_LINE * (2 * typed.count("\n") + 1) if typed else ""
        return TaggedLine(clear.encode(), text.encode(), ending[0])

    def _follow(self, keys: str) -> None:
        line = list(self._line)
        for match in KEY.finditer(keys):
            key = match[0]
            if key in (PASTE_START, PASTE_END):
                self._pasting = key == PASTE_START
            elif key in ("\x7f", "\b"):
                del line[-1:]
            elif key in ("\x03", CLEAR_LINE):
                line, self._lost_its_start = [], False
            elif key in ("\r\n", "\r", "\n", "\x1b\r"):
                line.append("\n")
            elif key[0] >= " " or (key == "\t" and self._pasting):
                line += key
        self._line = "".join(line)
