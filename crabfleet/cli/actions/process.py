"""The job's command, on a terminal of its own."""

import asyncio
import fcntl
import os
import signal
import subprocess
import termios
from collections.abc import AsyncIterator
from contextlib import suppress

ROWS, COLS = 34, 120
READ_SIZE = 64 * 1024
MAX_UNTYPED = 16 * 1024
LAST_WORDS = 1024 * 1024


def _take_terminal() -> None:
    fcntl.ioctl(0, termios.TIOCSCTTY, 0)
    # A shell's background jobs ignore these. Then no Ctrl-C, and no cancelling, would be heard.
    for number in (signal.SIGINT, signal.SIGQUIT):
        signal.signal(number, signal.SIG_DFL)


class Process:
    def __init__(self, command: list[str], environment: dict[str, str]) -> None:
        self._master, slave = os.openpty()
        try:
            termios.tcsetwinsize(slave, (ROWS, COLS))
            self._process = subprocess.Popen(
                command,
                env=environment,
                stdin=slave,
                stdout=slave,
                stderr=slave,
                start_new_session=True,
                preexec_fn=_take_terminal,
            )
        finally:
            os.close(slave)
        os.set_blocking(self._master, False)
        self._loop = asyncio.get_running_loop()
        self._untyped = bytearray()
        self._stirred = asyncio.Event()
        self._exited = self._loop.run_in_executor(None, self._process.wait)
        self._exited.add_done_callback(lambda _: self._stirred.set())

    async def output(self) -> AsyncIterator[bytes]:
        """Ends with the command, even if something that it started still holds the terminal."""
        allowance = LAST_WORDS
        while allowance > 0:
            has_exited = self._exited.done()
            try:
                data = os.read(self._master, READ_SIZE)
            except BlockingIOError:
                if has_exited:
                    return
                await self._until_stirred()
                continue
            except OSError:  # This is how Linux says that nothing holds the other end.
                return
            if not data:
                return
            allowance -= len(data) * has_exited
            yield data

    async def _until_stirred(self) -> None:
        self._stirred.clear()
        self._loop.add_reader(self._master, self._stirred.set)
        try:
            await self._stirred.wait()
        finally:
            self._loop.remove_reader(self._master)

    async def status(self) -> int:
        """As a shell would give it."""
        code = await self._exited
        return code if code >= 0 else 128 - code

    def type(self, keys: bytes) -> str:
        """Returns why not, if the keys are refused."""
        if self._exited.done():
            return "the command has ended"
        if len(self._untyped) > MAX_UNTYPED:
            return "the command is not reading its input"
        self._untyped += keys
        self._flush()
        return ""

    def _flush(self) -> None:
        try:
            del self._untyped[: os.write(self._master, self._untyped)]
        except BlockingIOError:
            pass
        except OSError:
            self._untyped.clear()
        if self._untyped:
            self._loop.add_writer(self._master, self._flush)
        else:
            self._loop.remove_writer(self._master)

    def signal(self, number: int) -> None:
        if not self._exited.done():
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(self._process.pid, number)
