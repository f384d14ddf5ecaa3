"""When one viewer gets a framebuffer update, and what goes into it."""

import asyncio
import math
import time
from contextlib import suppress
from typing import TYPE_CHECKING

from relays.connect.channel import Channel
from relays.connect.link import MOST_UPDATES_PER_SECOND, Link
from relays.connect.picture.painter import Painter
from relays.connect.picture.pixels import PixelFormat, cursor_rectangle
from relays.connect.picture.quality import Quality
from relays.connect.screens import Cursor, Frame
from relays.rfb import host_messages
from relays.rfb.host_messages import FENCE_ORDERING, FENCE_REQUEST, Rect, ResizeStatus
from relays.rfb.protocol import Encoding, Mode, ProtocolError

if TYPE_CHECKING:
    from relays.connect.display import Display

POINTER_POLL_SECONDS = 0.1


class Updates:
    def __init__(self, channel: Channel, display: "Display") -> None:
        self.offered: set[int] = set()
        self.pointer: tuple[int, int] | None = None  # Where the viewer believes it is.
        self._channel = channel
        self._display = display
        self._painter = Painter()
        self._painting = asyncio.Lock()  # Settings change between updates, never during one.
        self._wakeup = asyncio.Event()
        self._requested = self._continuous = False
        self._painted: Frame | None = None
        self._cursor: Cursor | None = None
        self._title = display.name
        self._owes_size = False
        self._resize_answer: ResizeStatus | None = None

    async def begin(self, round_trip: float) -> tuple[int, int]:
        self._link = Link(round_trip)
        height, width = (await self._display.frame()).shape
        self._size = (width, height)
        return self._size

    def wake(self) -> None:
        self._wakeup.set()

    async def set_pixel_format(self, pixel_format: PixelFormat) -> None:
        async with self._painting:
            self._painter.stills.pixel_format = pixel_format
            self._start_over()

    async def set_encodings(self, encodings: list[int]) -> None:
        async with self._painting:
            new, self.offered = set(encodings) - self.offered, set(encodings)
            self._painter.set_encodings(encodings)
            self._owes_size |= Encoding.EXTENDED_DESKTOP_SIZE in new
            if Encoding.FENCE in new:
                await self._send(b"")
                if Encoding.CONTINUOUS_UPDATES in new:
                    await self._channel.send(host_messages.END_OF_CONTINUOUS_UPDATES)

    async def set_continuous(self, enabled: bool) -> None:
        async with self._painting:
            self._continuous = enabled and Encoding.FENCE in self.offered
            if not self._continuous:
                await self._channel.send(host_messages.END_OF_CONTINUOUS_UPDATES)
        self.wake()

    async def set_mode(self, mode: Mode) -> None:
        async with self._painting:
            self._painter.quality = Quality(mode)
        self.wake()

    async def request(self, *, incremental: bool) -> None:
        if Encoding.FENCE not in self.offered:
            self._link.acknowledged(time.monotonic())
        if not incremental:
            async with self._painting:
                self._start_over()
        self._requested = True
        self.wake()

    async def fence(self, flags: int, payload: bytes) -> None:
        if flags & FENCE_REQUEST:
            await self._channel.send(host_messages.fence(flags & FENCE_ORDERING, payload))
        else:
            self._link.acknowledged(time.monotonic())
            self.wake()

    async def resize(self, width: int, height: int) -> None:
        async with self._painting:
            self._resize_answer = self._display.resize(width, height)
            self._owes_size = True
        self.wake()

    async def run(self) -> None:
        earliest = 0.0
        while True:
            with suppress(TimeoutError):
                async with asyncio.timeout(self._patience()):
                    await self._wakeup.wait()
            await asyncio.sleep(earliest - time.monotonic())
            self._wakeup.clear()
            async with self._painting:
                began = time.monotonic()
                if self._wanted() and (rectangles := await self._rectangles()):
                    self._requested = False
                    await self._send(host_messages.update(rectangles))
                    earliest = began + 1 / MOST_UPDATES_PER_SECOND

    def _wanted(self) -> bool:
        if self._requested and Encoding.FENCE not in self.offered:
            return True
        return (self._requested or self._continuous) and self._link.has_room

    def _patience(self) -> float | None:
        """How long to sleep if nothing wakes us."""
        seconds = self._painter.next_refinement - time.monotonic()
        if Encoding.POINTER_POSITION in self.offered:
            seconds = min(seconds, POINTER_POLL_SECONDS)
        return seconds if self._wanted() and seconds < math.inf else None

    def _start_over(self) -> None:
        self._painter.forget()
        self._painted = self._cursor = None

    async def _send(self, update: bytes) -> None:
        self._link.sent(len(update), time.monotonic())
        if Encoding.FENCE in self.offered:
            update += host_messages.fence(FENCE_REQUEST | 1)
        await self._channel.send(update)

    async def _rectangles(self) -> list[bytes]:
        frame = await self._display.frame()
        if size := self._size_rectangle(frame):
            self.wake()  # Viewers expect a new size in an update of its own.
            return [size]
        rectangles = self._pseudo_rectangles()
        now = time.monotonic()
        if frame is not self._painted or now >= self._painter.next_refinement:
            self._painted = frame
            throughput = self._link.throughput
            rectangles += await asyncio.to_thread(self._painter.paint, frame, throughput, now)
        return rectangles

    def _size_rectangle(self, frame: Frame) -> bytes | None:
        size = (frame.shape[1], frame.shape[0])
        resized, self._size = size != self._size, size
        owed, self._owes_size = self._owes_size, False
        answer, self._resize_answer = self._resize_answer, None
        if resized:
            self._start_over()
        if Encoding.EXTENDED_DESKTOP_SIZE in self.offered and (resized or owed):
            return host_messages.desktop_size(*size, answer)
        if resized and Encoding.DESKTOP_SIZE not in self.offered:
            raise ProtocolError("The display changed size, and this viewer cannot follow.")
        return Rect(0, 0, *size).encoded(Encoding.DESKTOP_SIZE) if resized else None

    def _pseudo_rectangles(self) -> list[bytes]:
        rectangles = []
        with_alpha = Encoding.CURSOR_WITH_ALPHA in self.offered
        draws_cursor = with_alpha or Encoding.CURSOR in self.offered
        if draws_cursor and (cursor := self._display.cursor()) is not self._cursor:
            self._cursor, pixel_format = cursor, self._painter.stills.pixel_format
            rectangles.append(cursor_rectangle(cursor, pixel_format, with_alpha=with_alpha))
        if Encoding.DESKTOP_NAME in self.offered and self._title != self._display.title:
            self._title = self._display.title
            title = host_messages.with_length(self._title.encode())
            rectangles.append(Rect(0, 0, 0, 0).encoded(Encoding.DESKTOP_NAME, title))
        follows = Encoding.POINTER_POSITION in self.offered
        if follows and (pointer := self._display.pointer()) != self.pointer:
            self.pointer = pointer
            rectangles.append(Rect(*pointer, 0, 0).encoded(Encoding.POINTER_POSITION))
        return rectangles
