"""One turn of an agent with nobody at the keyboard, narrated on the terminal."""

import asyncio
import math
import os
import re
import time
from collections.abc import Callable
from contextlib import suppress

from admin_policy.text import one_line, printable, shorten
from sessions.agents.base import Agent, Turn
from sessions.host.keeper.hub import Hub
from sessions.host.keeper.sandboxed import Guest
from sessions.wire.job import Outcome
from sessions.wire.packets import memory_file

MAX_EVENT = 16 * 1024 * 1024
MAX_SUMMARY = 256 * 1024
# Processes that the agent left behind can hold its pipes open after it has gone.
LAST_WORDS_SECONDS = 0.5
STORING_SECONDS = 4
ABOUT_THREAD = re.compile(r"\bresum|no conversation found", re.IGNORECASE)


class UnattendedTurn:
    def __init__(self, agent: Agent, hub: Hub, note_thread: Callable[[str], None]) -> None:
        self._agent = agent
        self._hub = hub
        self._note_thread = note_thread
        self._turn = Turn()
        self._last_complaint = ""
        self._thread_began_at = math.inf
        self._readers: list[asyncio.Task[None]] = []

    @property
    def resumable(self) -> bool:
        """An agent cut off as it starts has not yet stored the prompt for its successor."""
        return self._turn.resumable or time.monotonic() > self._thread_began_at + STORING_SECONDS

    @property
    def could_not_resume(self) -> bool:
        return self._turn == Turn() and bool(ABOUT_THREAD.search(self._last_complaint))

    def start(self, guest: Guest, argv: list[str], prompt: str) -> asyncio.Task[int]:
        (events, stdout), (complaints, stderr) = os.pipe(), os.pipe()
        with memory_file(prompt.encode()) as stdin:
            command = guest.start(argv, [stdin.fileno(), stdout, stderr])
        os.close(stdout)
        os.close(stderr)
        self._readers = [
            asyncio.create_task(read_lines(events, self._take_event)),
            asyncio.create_task(read_lines(complaints, self._take_complaint)),
        ]
        return command

    async def finish_reading(self) -> None:
        await asyncio.wait(self._readers, timeout=LAST_WORDS_SECONDS)
        for reader in self._readers:
            reader.cancel()

    def summary(self) -> str:
        return shorten(printable(self._turn.summary).strip(), MAX_SUMMARY)

    def outcome(self, exit_status: int) -> Outcome:
        if self._turn.completed and not self._turn.error and exit_status == 0:
            return Outcome("finished", summary=self.summary())
        reason = self._turn.error
        if not reason:
            how = f"status {exit_status}" if exit_status >= 0 else f"signal {-exit_status}"
            reason = f"{self._agent.label} ended early with {how}. {self._last_complaint}"
        return Outcome("failed", one_line(reason, 2000), self.summary())

    def _take_event(self, line: bytes) -> None:
        self._hub.say(self._agent.read(line, self._turn))
        if self._turn.thread_id:
            self._thread_began_at = min(self._thread_began_at, time.monotonic())
            self._note_thread(self._turn.thread_id)

    def _take_complaint(self, line: bytes) -> None:
        self._last_complaint = one_line(line.decode(errors="replace")) or self._last_complaint


async def read_lines(pipe: int, take: Callable[[bytes], None]) -> None:
    reader = asyncio.StreamReader(limit=MAX_EVENT)
    transport, _ = await asyncio.get_running_loop().connect_read_pipe(
        lambda: asyncio.StreamReaderProtocol(reader), os.fdopen(pipe, "rb")
    )
    try:
        while not reader.at_eof():
            with suppress(ValueError):  # A line past the limit is dropped.
                take(await reader.readline())
    finally:
        transport.close()
