"""Whether the program on a terminal is working, idle, or waiting for a person.

An agent's hooks say so through a pipe. The bell, the title and silence cover what they miss.
Anything in the sandbox can write to that pipe, so this is status, never authority.
"""

import asyncio
import os
import time

from sessions.wire.job import Activity

IDLE_SECONDS = 3
# A bell just after a key is the shell's answer to that key.
BELL_ECHO_SECONDS = 2
ASKING_TITLE = "Action Required"


class ActivityWatch:
    def __init__(self) -> None:
        self.last_output_at = time.monotonic()
        self.last_input_at = 0.0
        self._asked = False

    def listen(self, pipe: int) -> None:
        asyncio.get_running_loop().add_reader(pipe, self._read_hooks, pipe)

    def note_input(self) -> None:
        self.last_input_at, self._asked = time.monotonic(), False

    def note_bell(self) -> None:
        self._asked |= time.monotonic() - self.last_input_at > BELL_ECHO_SECONDS

    def forget(self) -> None:
        self._asked = False

    def judge(self, title: str) -> Activity:
        if self._asked or ASKING_TITLE in title:
            return "needs_input"
        return "idle" if time.monotonic() - self.last_output_at > IDLE_SECONDS else "working"

    def _read_hooks(self, pipe: int) -> None:
        if words := os.read(pipe, 65536).split():
            self._asked = words[-1] == b"needs_input"
