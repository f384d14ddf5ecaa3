"""This process's own standard streams."""

import os
import select
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from crabfleet.cli.console import Console

READ_SIZE = 64 * 1024


class LocalConsole(Console):
    is_local = True

    def __init__(self) -> None:
        self.input_is_terminal, self.output_is_terminal = os.isatty(0), os.isatty(1)
        self.plain = bool(os.environ.get("NO_COLOR")) or os.environ.get("TERM") == "dumb"
        if sys.platform == "win32":
            from crabfleet.cli import windows

            windows.enable_escape_sequences()

    def write(self, data: bytes, *, error: bool = False) -> None:
        stream = (sys.stderr if error else sys.stdout).buffer
        stream.write(data)
        stream.flush()

    async def drain(self) -> None:
        """`write` has already waited."""

    async def read(self) -> bytes:
        import asyncio

        loop = asyncio.get_running_loop()
        arrived: asyncio.Future[bytes] = loop.create_future()

        def deliver(data: bytes) -> None:
            if not arrived.done():
                arrived.set_result(data)

        def read_now() -> None:
            if not arrived.done():
                arrived.set_result(_read_input())

        if self.input_is_terminal and sys.platform == "linux":
            loop.add_reader(0, read_now)
            try:
                return await arrived
            finally:
                loop.remove_reader(0)

        def read_aside() -> None:
            data = _read_input()
            with suppress(RuntimeError):  # The command has finished meanwhile.
                loop.call_soon_threadsafe(deliver, data)

        # No event loop can watch every kind of input, and a pool's thread would hold up the exit.
        threading.Thread(target=read_aside, daemon=True).start()
        return await arrived

    def size(self) -> tuple[int, int]:
        cols, rows = os.get_terminal_size(1) if self.output_is_terminal else (0, 0)
        return cols, rows

    @contextmanager
    def raw(self, resized: Callable[[], None]) -> Iterator[None]:
        if not self.input_is_terminal:
            yield
        elif sys.platform == "win32":
            from crabfleet.cli import windows

            with windows.raw(resized):
                yield
        else:
            import asyncio
            import termios
            import tty

            loop, before = asyncio.get_running_loop(), termios.tcgetattr(0)
            loop.add_signal_handler(signal.SIGWINCH, resized)
            try:
                tty.setraw(0, termios.TCSADRAIN)
                yield
            finally:
                loop.remove_signal_handler(signal.SIGWINCH)
                with suppress(termios.error):  # The terminal may have been closed.
                    termios.tcsetattr(0, termios.TCSADRAIN, before)


def _read_input() -> bytes:
    while True:
        try:
            return os.read(0, READ_SIZE)
        except BlockingIOError:  # The program that started us has made it so.
            select.select([0], [], [])
        except OSError:
            return b""
