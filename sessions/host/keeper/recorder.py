"""Recording a terminal's output as asciicast events, in chapters that each play on their own.

A chapter is gzipped JSON lines: `[time, columns, rows, picture]`, and then the events.
"""

import asyncio
import codecs
import gzip
import json
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from admin_policy.datadir import write_atomically
from sessions.host.disk import block_for_room
from sessions.host.keeper.screen import Screen

CHAPTER_SECONDS, CHAPTER_BYTES = 30, 128 * 1024
# Past this allowance, only a picture of the screen is kept for each tick. So a flood costs little.
BURST_BYTES, BYTES_PER_SECOND, TICK_SECONDS = 512 * 1024, 32 * 1024, 0.5
MAX_STORED_BYTES = 64 * 1024 * 1024
RESET = b"\x18\x1bc"
FULL = RESET + b"The recording ends here: it has reached its size limit."


class Recorder:
    def __init__(
        self, screen: Screen, flush: Callable[[], None], folder: Path, elapsed: float
    ) -> None:
        """After `flush`, all that the screen has been fed has been noted here."""
        self._screen, self._flush, self._folder = screen, flush, folder
        self._origin = self._refilled_at = time.monotonic() - elapsed
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")
        self._events: list[tuple[float, str, bytes]] = []
        self._opening = screen.size, b""
        self._allowance: float = BURST_BYTES
        self._chapter_bytes = self._stored_bytes = 0
        self._skipping = False
        self._tick: asyncio.TimerHandle | None = None
        self._writer = ThreadPoolExecutor(1)  # A busy disk must not hold up the terminal.

    def note_output(self, output: bytes) -> None:
        """The screen must have been fed it already."""
        self._skipping |= len(output) > self._allowance
        if self._skipping:
            self._tick_soon()
        else:
            self._allowance -= len(output)
            self._add("o", output)

    def note_size(self) -> None:
        self._add("r", b"%dx%d" % self._screen.size)

    def close(self) -> None:
        self._catch_up()
        self._end_chapter()
        self._writer.submit(lambda: None).result()

    def _add(self, kind: str, data: bytes) -> None:
        if self._stored_bytes < MAX_STORED_BYTES:
            self._events.append((time.monotonic() - self._origin, kind, data))
            self._chapter_bytes += len(data)
            self._tick_soon()

    def _tick_soon(self) -> None:
        if self._tick is None and self._stored_bytes < MAX_STORED_BYTES:
            self._tick = asyncio.get_running_loop().call_later(TICK_SECONDS, self._on_tick)

    def _on_tick(self) -> None:
        self._flush()
        now, self._tick = time.monotonic(), None
        earned = (now - self._refilled_at) * BYTES_PER_SECOND
        self._allowance, self._refilled_at = min(self._allowance + earned, BURST_BYTES), now
        self._catch_up()
        age = now - self._origin - self._events[0][0] if self._events else 0
        if age > CHAPTER_SECONDS or self._chapter_bytes > CHAPTER_BYTES:
            self._end_chapter()
        elif self._events:
            self._tick_soon()

    def _catch_up(self) -> None:
        if self._skipping:
            self._skipping = False
            self._add("o", RESET + self._screen.snapshot(history=False))

    def _end_chapter(self) -> None:
        if not self._events:
            return
        began, (size, picture) = round(self._events[0][0], 3), self._opening
        lines: list[object] = [(began, *size, picture.decode(errors="ignore"))]
        for moment, kind, data in self._events:
            text = self._decoder.decode(data) if kind == "o" else data.decode()
            lines.append((round(moment, 3), kind, text))
        content = _packed(lines)
        self._stored_bytes += len(content)
        if self._stored_bytes >= MAX_STORED_BYTES:
            content = _packed([*lines, (round(moment, 3), "o", FULL.decode())])
        self._writer.submit(_write, self._folder / f"{began:014.3f}.gz", content)
        self._events, self._chapter_bytes = [], 0
        self._opening = self._screen.size, self._screen.snapshot(history=False)


def _write(path: Path, content: bytes) -> None:
    block_for_room(path.parents[1])
    path.parent.mkdir(exist_ok=True)
    write_atomically(path, content)


def _packed(lines: list[object]) -> bytes:
    return gzip.compress("".join(f"{json.dumps(line)}\n" for line in lines).encode(), 3)
