"""One SSH channel, as the console of one command."""

import asyncio
from collections.abc import Awaitable, Callable, Iterator, Mapping
from contextlib import contextmanager, suppress

import asyncssh

from crabfleet.cli.console import Console

CTRL_C = b"\x03"
INTERRUPTED = 130
MAX_UNREAD = 64 * 1024


class Channel(Console, asyncssh.SSHServerSession[bytes]):
    is_local = False
    input_is_terminal = output_is_terminal = False
    _channel: asyncssh.SSHServerChannel[bytes]

    def __init__(
        self, serve: Callable[["Channel"], Awaitable[int]], closed: Callable[["Channel"], None]
    ) -> None:
        self._serve, self._closed = serve, closed
        self.command_line = ""
        self.task: asyncio.Task[None] | None = None
        self._unread = bytearray()
        self._has_input, self._has_room = asyncio.Event(), asyncio.Event()
        self._has_room.set()
        self._input_ended = False
        self._resized: Callable[[], None] | None = None

    # What AsyncSSH tells us

    def connection_made(self, chan: asyncssh.SSHServerChannel[bytes]) -> None:
        self._channel = chan

    def pty_requested(
        self, term_type: str, term_size: tuple[int, int, int, int], term_modes: Mapping[int, int]
    ) -> bool:
        self.input_is_terminal = self.output_is_terminal = True
        self.newline, self.plain = "\r\n", term_type == "dumb"
        return True

    def shell_requested(self) -> bool:
        return True

    def exec_requested(self, command: str) -> bool:
        self.command_line = command
        return True

    def session_started(self) -> None:
        self.task = self.task or asyncio.create_task(self._run())

    def data_received(self, data: bytes, datatype: asyncssh.DataType) -> None:
        is_raw = self._resized is not None
        if self.task and self.input_is_terminal and not is_raw and CTRL_C in data:
            self.task.cancel()
            return
        self._unread += data
        self._has_input.set()
        if len(self._unread) > MAX_UNREAD:
            self._channel.pause_reading()

    def eof_received(self) -> bool:
        self._input_ended = True
        self._has_input.set()
        return True

    def terminal_size_changed(self, width: int, height: int, pixwidth: int, pixheight: int) -> None:
        if self._resized:
            self._resized()

    def pause_writing(self) -> None:
        self._has_room.clear()

    def resume_writing(self) -> None:
        self._has_room.set()

    def connection_lost(self, exc: Exception | None) -> None:
        if self.task:
            self.task.cancel()
        self._closed(self)

    async def _run(self) -> None:
        status = INTERRUPTED
        try:
            status = await self._serve(self)
        finally:
            self._channel.exit(status)

    # What a command asks of us

    def write(self, data: bytes, *, error: bool = False) -> None:
        # A terminal has one stream, which keeps notices in their place among the output.
        apart = error and not self.output_is_terminal
        with suppress(BrokenPipeError):  # The client has gone, and the command will be cancelled.
            self._channel.write(data, asyncssh.EXTENDED_DATA_STDERR if apart else None)

    async def drain(self) -> None:
        await self._has_room.wait()

    async def read(self) -> bytes:
        while not (self._unread or self._input_ended):
            self._has_input.clear()
            await self._has_input.wait()
        data = bytes(self._unread)
        self._unread.clear()
        self._channel.resume_reading()
        return data

    def size(self) -> tuple[int, int]:
        return self._channel.get_terminal_size()[:2]

    @contextmanager
    def raw(self, resized: Callable[[], None]) -> Iterator[None]:
        self._resized = resized
        try:
            yield
        finally:
            self._resized = None
