"""Making a Windows console behave as other terminals do."""

import asyncio
import ctypes
import msvcrt
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

assert sys.platform == "win32"

VIRTUAL_TERMINAL_INPUT, VIRTUAL_TERMINAL_OUTPUT, NO_AUTO_RETURN = 0x200, 0x4, 0x8
UTF_8 = 65001
SIZE_SECONDS = 0.2

kernel = ctypes.windll.kernel32


def _handle(descriptor: int) -> ctypes.c_void_p:
    return ctypes.c_void_p(msvcrt.get_osfhandle(descriptor))


def _mode(descriptor: int) -> int:
    mode = ctypes.c_ulong()
    kernel.GetConsoleMode(_handle(descriptor), ctypes.byref(mode))
    return mode.value


def enable_escape_sequences() -> None:
    kernel.SetConsoleMode(_handle(1), _mode(1) | VIRTUAL_TERMINAL_OUTPUT)


@contextmanager
def raw(resized: Callable[[], None]) -> Iterator[None]:
    async def watch_size() -> None:
        while True:  # There is no signal for it.
            await asyncio.sleep(SIZE_SECONDS)
            resized()

    input_mode, output_mode, code_page = _mode(0), _mode(1), kernel.GetConsoleCP()
    watcher = asyncio.create_task(watch_size())
    try:
        kernel.SetConsoleMode(_handle(0), VIRTUAL_TERMINAL_INPUT)
        kernel.SetConsoleMode(_handle(1), output_mode | NO_AUTO_RETURN)
        kernel.SetConsoleCP(UTF_8)
        yield
    finally:
        watcher.cancel()
        kernel.SetConsoleMode(_handle(0), input_mode)
        kernel.SetConsoleMode(_handle(1), output_mode)
        kernel.SetConsoleCP(code_page)
