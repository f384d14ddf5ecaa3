"""The keeper's end of the sandbox's terminal."""

import asyncio
import fcntl
import os
import struct
import termios
from collections import deque
from collections.abc import Callable

from sessions.host.keeper.source import Receipt, Source

# The first output after input or quiet goes out at once; more is gathered up to these limits.
GATHER_SECONDS = 0.002
GATHER_BYTES = 64 * 1024
MAX_WAITING_REPLIES = 64


class Pty(Source):
    answers_queries = True

    def __init__(
        self, master: int, parse: Callable[[bytes], bytes], pass_on: Callable[[bytes], None]
    ) -> None:
        """Each read is parsed at once, while the program refills the kernel's small buffer."""
        os.set_blocking(master, False)
        self._master = master
        self._parse, self._pass_on = parse, pass_on
        self._loop = asyncio.get_running_loop()
        self._gathered = bytearray()
        self._timer: asyncio.TimerHandle | None = None
        self._gather_until = 0.0
        self._reading = False
        self._unwritten: deque[tuple[memoryview, Receipt | None]] = deque()
        self.set_reading(True)

    def set_reading(self, reading: bool) -> None:
        """While it is not read, the kernel's small buffer fills and the program waits."""
        if reading and not self._reading:
            self._loop.add_reader(self._master, self._read)
        elif self._reading and not reading:
            self._loop.remove_reader(self._master)
        self._reading = reading

    def resize(self, cols: int, rows: int) -> None:
        fcntl.ioctl(self._master, termios.TIOCSWINSZ, struct.pack("HHHH", rows, cols, 0, 0))

    def write(self, data: bytes, done: Receipt | None = None) -> None:
        """Queue input. `done` learns whether all of it reached the terminal."""
        if done is None and len(self._unwritten) >= MAX_WAITING_REPLIES:
            return  # A program that asks questions and never reads gets no more answers.
        self._gather_until = 0.0
        self._unwritten.append((memoryview(data), done))
        if len(self._unwritten) == 1 and not self._write_waiting():
            self._loop.add_writer(self._master, self._writable)

    def drain(self) -> None:
        """Publish what a command wrote before it left, and refuse input that it never read."""
        self._gather(most=1024 * 1024, exhaust=True)
        self.flush()
        self._loop.remove_writer(self._master)
        while self._unwritten:
            self._finish_write(delivered=False)

    def close(self) -> None:
        self.drain()
        self.set_reading(False)
        os.close(self._master)

    def _read(self) -> None:
        self._gather(GATHER_BYTES - len(self._gathered))
        if len(self._gathered) >= GATHER_BYTES or self._loop.time() >= self._gather_until:
            self.flush()
        elif self._timer is None:
            self._timer = self._loop.call_at(self._gather_until, self.flush)

    def _gather(self, most: int, exhaust: bool = False) -> None:
        try:
            while most > 0:
                chunk = os.read(self._master, GATHER_BYTES)
                self._gathered += self._parse(chunk)
                most -= len(chunk)
                # After a short read the next would find nothing, and would delay an echo.
                if not chunk or (len(chunk) < 1024 and not exhaust):
                    return
        except BlockingIOError:
            pass
        except OSError:  # The sandbox has gone.
            self.set_reading(False)

    def flush(self) -> None:
        if self._timer:
            self._timer.cancel()
            self._timer = None
        if self._gathered:
            output = bytes(self._gathered)
            self._gathered.clear()
            self._gather_until = self._loop.time() + GATHER_SECONDS
            self._pass_on(output)

    def _writable(self) -> None:
        if self._write_waiting():
            self._loop.remove_writer(self._master)

    def _write_waiting(self) -> bool:
        while self._unwritten:
            data, done = self._unwritten[0]
            try:
                written = os.write(self._master, data)
            except BlockingIOError:
                return False
            except OSError:
                self._finish_write(delivered=False)
                continue
            if written < len(data):
                self._unwritten[0] = (data[written:], done)
                return False
            self._finish_write(delivered=True)
        return True

    def _finish_write(self, *, delivered: bool) -> None:
        _, done = self._unwritten.popleft()
        if done:
            done(delivered)
