"""Whether the program on a terminal is working, idle, or waiting for a person.

An agent's hooks say so through a pipe. The bell, the title and silence cover what they miss.
Anything in the sandbox can write to that pipe, so this is status, never authority.
"""

import asyncio
import os
import re
import time
from collections.abc import Callable

from sessions.wire.job import Activity

IDLE_SECONDS = 3
REDRAW_SECONDS = 1
# A bell just after a key is the shell's answer to that key.
BELL_ECHO_SECONDS = 2
ASKING_TITLE = "Action Required"
MAX_HOOK_LINE = 4 * 1024 * 1024
# Arrow keys and Tab leave a dialog open. Enter, Escape, Ctrl-C and an option's number close it.
CLOSING_KEY = re.compile(rb"[\r\x03\x1b1-9]|\x1b\[(?:13|27)u")


class ActivityWatch:
    def __init__(self) -> None:
        self.last_output_at = time.monotonic()
        self.last_input_at = self._redrawn_by = 0.0
        self._asked = self._in_dialog = False
        self._unread = b""

    def listen(self, pipe: int, note_speech: Callable[[bytes, bytes], None]) -> None:
        asyncio.get_running_loop().add_reader(pipe, self._read_hooks, pipe, note_speech)

    def note_input(self, keys: bytes) -> None:
        self.last_input_at, self._asked, self._redrawn_by = time.monotonic(), False, 0.0
        self._in_dialog = self._in_dialog and not CLOSING_KEY.fullmatch(keys)

    def expect_redraw(self) -> None:
        """What an idle program prints for a new size, the focus or the mouse is no work."""
        if self._is_idle():
            self._redrawn_by = time.monotonic() + REDRAW_SECONDS

    def note_bell(self) -> None:
        self._asked |= time.monotonic() - self.last_input_at > BELL_ECHO_SECONDS

    def forget(self) -> None:
        self._asked = self._in_dialog = False

    def is_in_dialog(self, title: str) -> bool:
        return self._in_dialog or ASKING_TITLE in title

    def judge(self, title: str) -> Activity:
        if self._asked or self.is_in_dialog(title):
            return "needs_input"
        return "idle" if self._is_idle() else "working"

    def _is_idle(self) -> bool:
        return self.last_output_at < max(self._redrawn_by, time.monotonic() - IDLE_SECONDS)

    def _read_hooks(self, pipe: int, note_speech: Callable[[bytes, bytes], None]) -> None:
        *lines, unread = (self._unread + os.read(pipe, 65536)).split(b"\n")
        self._unread = unread[:MAX_HOOK_LINE]
        for line in lines:
            word, _, facts = line.partition(b" ")
            self._asked, self._in_dialog = word in (b"answered", b"needs_input"), word == b"dialog"
            if facts:
                note_speech(word, facts)
