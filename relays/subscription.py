"""One socket's view of one session: a connection to its keeper, and the accounts kept on it."""

import asyncio
import json
from collections import deque
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import NamedTuple

from relays.sender_tags import LineTracker
from sessions.wire import frames, link
from sessions.wire.frames import COUNT, SIZE, Flag, Type

MAX_WAITING_INPUTS = 32
MAX_WAITING_BYTES = 16 * 1024 * 1024
# A burst of input gets this long to drain before any of it is called a backlog.
BURST_SECONDS = 0.25
READ_SIZE = 256 * 1024
MIN_CELLS, MAX_CELLS = 10, 300
NORMAL_CLOSE, ABNORMAL_CLOSE, SERVER_ERROR = 1000, 1006, 1011

Send = Callable[[bytes], Awaitable[None]]


class Ending(NamedTuple):
    code: int
    reason: str
    detaches: bool = False


class Rights(NamedTuple):
    can_input: bool
    is_guest: bool
    """They hold only a link, so they are told nobody's name."""
    sender: str
    can_resize: bool = True


def clamped_size(cols: int, rows: int) -> bytes:
    return SIZE.pack(*(min(max(count, MIN_CELLS), MAX_CELLS) for count in (cols, rows)))


class Subscription:
    _reader: asyncio.StreamReader
    _writer: asyncio.StreamWriter

    def __init__(self, key: str, flags: int, send: Send) -> None:
        self.key = key
        self.topic = key
        """The key as the change feed spells it."""
        self.is_open = False
        self.can_input = self.can_resize = False
        self.is_guest = True
        self.sender = ""
        """In multiplayer mode, the name that submitted lines are tagged with."""
        self._line = LineTracker()
        self._send = send
        self._client_acknowledges = bool(flags & Flag.ACKNOWLEDGES)
        self._wants_extras = bool(flags & Flag.EXTRA_EVENTS)
        self._unacknowledged = 0
        self._unreported = 0
        # The length of each input with the keeper, or a refusal that has to wait its turn.
        self._answers_due: deque[int | bytes] = deque()
        self._waiting_inputs = 0
        self._waiting_bytes = 0
        self._input_drained = asyncio.Event()
        self._backlogged = False
        self._accepted = self.event("input-accepted")

    def event(self, name: str, **fields: object) -> bytes:
        return frames.encode_json(Type.EVENT, self.key, type=name, **fields)

    def connect(
        self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter, size: bytes, name: str
    ) -> None:
        self._reader, self._writer = reader, writer
        writer.write(link.pack(link.OPEN, bytes([link.VERSION]) + size))
        writer.write(link.pack(link.NAME, name.encode()))
        self.is_open = True

    def set_rights(self, rights: Rights) -> None:
        if rights.sender != self.sender:
            self._line = LineTracker()
        self.can_input, self.is_guest, self.sender, can_resize = rights
        self.can_resize = self.can_input and can_resize

    def close(self) -> None:
        if self.is_open:
            self._writer.close()

    async def relay(self) -> Ending:
        """Pass the keeper's output on, until it closes or vanishes."""
        decoder = link.Decoder()
        with suppress(OSError):
            while data := await self._reader.read(READ_SIZE):
                for kind, payload in decoder.feed(data):
                    if kind == link.OUTPUT:
                        self._unacknowledged += len(payload)
                        await self._send(frames.encode(Type.OUTPUT, self.key, payload))
                        if not self._client_acknowledges:
                            self._report_drawn(len(payload))
                    elif kind == link.ACCEPTED:
                        await self._answer(self._accepted)
                    elif kind == link.REJECTED:
                        await self._answer(self.event("input-rejected", error=payload.decode()))
                    elif kind == link.SIZE and self._wants_extras:
                        cols, rows = SIZE.unpack(payload)
                        await self._send(self.event("size", cols=cols or None, rows=rows or None))
                    elif kind == link.PRESENCE and self._wants_extras and not self.is_guest:
                        await self._send(self.event("presence", **json.loads(payload)))
                    elif kind == link.EVENT:
                        await self._send(frames.encode(Type.EVENT, self.key, payload))
                    elif kind == link.UNKNOWN:
                        why = payload.decode()
                        await self._answer(self.event("input-delivery-unknown", error=why))
                        if why == link.ACK_TIMED_OUT:
                            return Ending(SERVER_ERROR, why)
                    elif kind == link.DROPPED:
                        (code,) = COUNT.unpack_from(payload)
                        return Ending(code, payload[COUNT.size :].decode(), detaches=True)
                    elif kind == link.CLOSED:
                        return Ending(NORMAL_CLOSE, payload.decode())
        return Ending(ABNORMAL_CLOSE, "keeper lost", detaches=True)

    async def abandon_inputs(self) -> None:
        """The keeper has gone, and every input is still owed its one answer."""
        while self._answers_due:
            await self._answer(self.event("input-delivery-unknown", error="the terminal closed"))

    def acknowledge(self, payload: bytes) -> None:
        if self._client_acknowledges and len(payload) == COUNT.size:
            (count,) = COUNT.unpack(payload)
            if count <= self._unacknowledged:
                self._report_drawn(count)

    async def type(self, data: bytes) -> None:
        if not self.can_input:
            await self._refuse("terminal control is not granted")
        elif not self._has_room(data) and not await self._room_appears(data):
            await self._refuse("terminal input backlog exceeded")
        else:
            tagged = self._line.take(data, self.sender) if self.sender else None
            kind, keys = (link.SUBMIT, b"".join(tagged)) if tagged else (link.INPUT, data)
            self._writer.write(link.pack(kind, keys))
            self._answers_due.append(len(data))
            self._waiting_inputs += 1
            self._waiting_bytes += len(data)

    async def resize(self, payload: bytes) -> None:
        if not self.can_resize:
            return
        cols, rows = SIZE.unpack(payload) if len(payload) == SIZE.size else (0, 0)
        if 0 < cols <= 0xFFFF and 0 < rows <= 0xFFFF:
            self._writer.write(link.pack(link.RESIZE, clamped_size(cols, rows)))
            await self._send(self.event("resize", cols=cols, rows=rows))
        else:
            await self._send(self.event("resize", cols=None, rows=None))

    def _report_drawn(self, count: int) -> None:
        self._unacknowledged -= count
        self._unreported += count
        if self._unreported >= link.ACK_STEP:
            self._writer.write(link.pack(link.ACK, COUNT.pack(self._unreported)))
            self._unreported = 0

    def _has_room(self, data: bytes) -> bool:
        return (
            self._waiting_inputs < MAX_WAITING_INPUTS
            and self._waiting_bytes + len(data) <= MAX_WAITING_BYTES
        )

    async def _room_appears(self, data: bytes) -> bool:
        if not self._backlogged:
            self._backlogged = True
            self._input_drained.clear()
            with suppress(TimeoutError):
                await asyncio.wait_for(self._input_drained.wait(), BURST_SECONDS)
        return self.can_input and self._has_room(data)

    async def _refuse(self, reason: str) -> None:
        refusal = self.event("input-rejected", error=reason)
        if self._answers_due:
            self._answers_due.append(refusal)
        else:
            await self._send(refusal)

    async def _answer(self, frame: bytes) -> None:
        """Answer the oldest input, then give the refusals that were queued behind it."""
        due = self._answers_due
        length = due[0]
        assert isinstance(length, int)
        self._waiting_inputs -= 1
        self._waiting_bytes -= length
        self._backlogged = False
        self._input_drained.set()
        due[0] = frame
        while due and isinstance(due[0], bytes):
            await self._send(due[0])
            due.popleft()
