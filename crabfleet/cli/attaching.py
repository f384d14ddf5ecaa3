"""Joining the user's terminal to a session's."""

import asyncio
import re
from contextlib import suppress

from crabfleet.cli.console import Console
from crabfleet.client.api import Client, full_id
from crabfleet.client.errors import Failure, Misuse, Unreachable
from crabfleet.client.terminal import Size, Terminal, open_terminal

MAX_RETRY_SECONDS = 5
MAX_TYPED_AHEAD = 1024 * 1024
# Undoes what a program may have switched on. Saving the cursor first keeps it where it is.
RESTORE = (
    b"\x18\x1b[?2026l"  # A half-sent sequence, and held-back drawing.
    b"\x1b[<99u\x1b7\x1b[?1049l\x1b[<99u\x1b[=0u\x1b[>4m"  # The other screen, and key encodings.
    b"\x1b7\x1b[r\x1b8"  # The scrolling region.
    b"\x1b[?1;1000;1002;1003;1004;1006;1015;1016;2004;2031;2048l\x1b>"  # Keypad, mouse, paste.
    b"\x1b[4l\x1b[?7;25h\x1b[0 q\x1b(B\x1b[0m"  # Wrapping, the cursor, characters, colours.
)


class DetachKey:
    def __init__(self, name: str) -> None:
        if not (parts := re.fullmatch(r"(?:ctrl[-+]|c-|\^)([a-z\\\]^_])", name.strip().lower())):
            raise Misuse("--detach-key must be a control key, such as ctrl-] or ctrl-q.")
        self.label, code = f"Ctrl-{parts[1].upper()}", ord(parts[1])
        # Agents switch terminals to kitty's or xterm's own way of sending control keys.
        self.pattern = re.compile(
            rb"\x%02x|\x1b\[%d(?::\d*)*;(?:5|69|133|197)(?::1)?u|\x1b\[27;5;%d~"
            % (code & 0x1F, code, code)
        )


class Attachment:
    def __init__(self, client: Client, console: Console, key: str, detach_key: DetachKey) -> None:
        self._client, self._console, self._detach_key = client, console, detach_key
        self._key = full_id(key, "IS")
        self._terminal: Terminal | None = None
        self._first_opened = asyncio.Event()
        self._resized = asyncio.Event()
        self._typed_ahead = b""
        self._has_drawn = False

    async def run(self) -> None:
        with self._console.raw(self._resized.set):
            watching, typing = asyncio.create_task(self._watch()), asyncio.create_task(self._type())
            tasks = [watching, typing, asyncio.create_task(self._size())]
            try:
                await asyncio.wait([watching, typing], return_when=asyncio.FIRST_COMPLETED)
                ending = (watching if watching.done() else typing).result()
            finally:
                for task in tasks:
                    task.cancel()
                self._restore()
                await asyncio.wait(tasks)
        self._console.warn(ending)

    async def _watch(self) -> str:
        delay = 0.0
        while True:
            try:
                async with open_terminal(self._client, self._key, self._wanted_size()) as terminal:
                    delay = 0
                    return await self._draw(terminal)
            except Unreachable as loss:
                if not self._first_opened.is_set():
                    raise
                if not delay:
                    self._restore()
                    self._notice(f"{loss}; reconnecting. Keys are dropped until then")
            finally:
                self._terminal = None
            await asyncio.sleep(delay := min(delay * 2 or 0.2, MAX_RETRY_SECONDS))

    async def _draw(self, terminal: Terminal) -> str:
        console = self._console
        self._notice(f"{'attached to' if terminal.can_input else 'watching'} {self._key}")
        if console.output_is_terminal:
            # The redraw expects a blank screen, so what is there goes up into the scrollback.
            console.write(b"\n" * console.size()[1] + b"\x1b[H")
        self._terminal, self._has_drawn = terminal, True
        self._first_opened.set()
        self._resized.set()  # It may have changed while the socket was opening.
        ahead, self._typed_ahead = self._typed_ahead, b""
        await terminal.type(ahead)
        async for output in terminal.output():
            console.write(output)
            if terminal.refusal:
                self._notice(f"input was not delivered: {terminal.refusal}")
                terminal.refusal = ""
            await console.drain()
        return f"{self._key} has ended: {terminal.ending}"

    async def _type(self) -> str:
        console = self._console
        while keys := await console.read():
            detaching = console.input_is_terminal and self._detach_key.pattern.search(keys)
            if keys := keys[: detaching.start()] if detaching else keys:
                if not console.input_is_terminal:
                    await self._first_opened.wait()
                if self._terminal:
                    await self._terminal.type(keys)
                elif not self._first_opened.is_set():
                    if b"\x03" in keys or len(self._typed_ahead) > MAX_TYPED_AHEAD:
                        raise Failure(
                            "Interrupted before the terminal opened. The session goes on."
                        )
                    self._typed_ahead += keys
            if detaching:
                break
        if not console.input_is_terminal:
            await asyncio.Event().wait()  # The end of a pipe is no reason to stop watching.
        if self._terminal:
            await self._terminal.leave()
        return f"Detached from {self._key}, which goes on. Return with `attach {self._key}`."

    async def _size(self) -> None:
        sent = None
        while await self._resized.wait():
            self._resized.clear()
            wanted = self._terminal, self._wanted_size()
            if self._terminal and wanted != sent and all(wanted[1]):
                await self._terminal.resize((sent := wanted)[1])

    def _wanted_size(self) -> Size:
        cols, rows = self._console.size()
        return (min(cols, 0xFFFF), min(rows, 0xFFFF)) if cols and rows else (0, 0)

    def _notice(self, text: str) -> None:
        console = self._console
        hint = f". {self._detach_key.label} detaches" * console.input_is_terminal
        console.warn(f"[{text}{hint}]")
        console.write(b"\r" * console.input_is_terminal, error=True)  # Raw mode adds none.

    def _restore(self) -> None:
        if self._has_drawn and self._console.output_is_terminal:
            with suppress(OSError):  # The terminal may have been closed.
                self._console.write(RESTORE + b"\r\n")
        self._has_drawn = False
