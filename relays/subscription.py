"""One socket's view of one session: a seat on the link to its keeper, and that seat's accounts."""

import asyncio
import json
import time
from collections import deque
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import NamedTuple

from websockets import CloseCode

from relays.sender_tags import LineTracker
from relays.shared_link import LOST, SharedLink
from sessions.wire import frames, link
from sessions.wire.frames import COUNT, SIZE, Flag, Type

MAX_WAITING_INPUTS = 32
MAX_WAITING_BYTES = 16 * 1024 * 1024
# A burst of input gets this long to drain before any of it is called a backlog.
BURST_SECONDS = 0.25
OWNERS_RECHECK_SECONDS = 60
# The keeper bounds the output that waits for a socket. Past this, its news is dropped too.
MAX_BACKLOG_BYTES, BYTES_PER_MESSAGE = 16 * 1024 * 1024, 200
NEWS = (link.SIZE, link.PRESENCE, link.EVENT)
MIN_CELLS, MAX_CELLS = 10, 300

Send = Callable[[bytes], Awaitable[None]]
SendNow = Callable[[bytes], bool]
"""Sends nothing, and says so, if the frame would have to wait."""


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
    can_expire: bool = True
    """An owner's cannot, so they change only with news of the session."""


def clamped_size(cols: int, rows: int) -> bytes:
    return SIZE.pack(*(min(max(count, MIN_CELLS), MAX_CELLS) for count in (cols, rows)))


class Subscription:
    _link: SharedLink
    _seat: bytes

    def __init__(self, key: str, flags: int, send: Send, send_now: SendNow) -> None:
        self.key = key
        self.topic = key
        """The key as the change feed spells it."""
        self.is_open = False
        self.can_input = self.can_resize = False
        self.is_guest = True
        self.trusted_until = 0.0
        self.sender = ""
        """In multiplayer mode, the name that submitted lines are tagged with."""
        self._typed = LineTracker()
        self._send, self._send_now = send, send_now
        # What the keeper said while the socket was busy. Output is there as its frame and length.
        self._backlog: asyncio.Queue[tuple[int, bytes, int]] = asyncio.Queue()
        self._backlog_bytes = 0
        self._is_caught_up = False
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

    def connect(self, shared: SharedLink, size: bytes, name: str) -> None:
        self._link, self._seat = shared, shared.seat(self)
        opening = link.pack(link.OPEN, bytes([link.VERSION]) + size)
        shared.send(self._seat, opening + link.pack(link.NAME, name.encode()))
        self.is_open = True

    def set_rights(self, rights: Rights) -> None:
        if rights.sender != self.sender:
            self._typed = LineTracker()
        self.can_input, self.is_guest, self.sender, can_resize, can_expire = rights
        self.can_resize = self.can_input and can_resize
        self.trusted_until = 0 if can_expire else time.monotonic() + OWNERS_RECHECK_SECONDS

    def close(self) -> None:
        if self.is_open:
            self._link.leave(self._seat)

    def show(self, frame: bytes, length: int) -> None:
        if self._is_caught_up and self._send_now(frame):
            self._note_sent(length)
        else:
            self._postpone(link.OUTPUT, frame, length)

    def hear(self, kind: int, payload: bytes) -> None:
        is_lone_receipt = kind == link.ACCEPTED and len(self._answers_due) == 1
        if is_lone_receipt and self._is_caught_up and self._send_now(self._accepted):
            self._note_answered(self._answers_due.pop())
        elif kind not in NEWS or self._backlog_bytes < MAX_BACKLOG_BYTES:
            self._postpone(kind, payload)

    async def relay(self) -> Ending:
        """Pass on what could not go at once, until the keeper closes or vanishes."""
        while True:
            self._is_caught_up = self._backlog.empty()
            kind, payload, length = await self._backlog.get()
            self._backlog_bytes -= len(payload) + BYTES_PER_MESSAGE
            if kind == link.OUTPUT:
                self._note_sent(length)
                await self._send(payload)
            elif ending := await self._pass_on(kind, payload):
                return ending

    def _postpone(self, kind: int, payload: bytes, length: int = 0) -> None:
        self._is_caught_up = False
        self._backlog_bytes += len(payload) + BYTES_PER_MESSAGE
        self._backlog.put_nowait((kind, payload, length))

    async def _pass_on(self, kind: int, payload: bytes) -> Ending | None:
        if kind == link.ACCEPTED:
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
                return Ending(CloseCode.INTERNAL_ERROR, why)
        elif kind == link.DROPPED:
            (code,) = COUNT.unpack_from(payload)
            return Ending(code, payload[COUNT.size :].decode(), detaches=True)
        elif kind == link.CLOSED:
            return Ending(CloseCode.NORMAL_CLOSURE, payload.decode())
        elif kind == LOST:
            return Ending(CloseCode.ABNORMAL_CLOSURE, "keeper lost", detaches=True)
        return None

    async def abandon_inputs(self) -> None:
        """The keeper has gone, and every input is still owed its one answer."""
        while self._answers_due:
            await self._answer(self.event("input-delivery-unknown", error="the terminal closed"))

    def acknowledge(self, payload: bytes) -> None:
        if self._client_acknowledges and len(payload) == COUNT.size:
            (count,) = COUNT.unpack(payload)
            if count <= self._unacknowledged:
                self._report_drawn(count)

    def type_now(self, data: bytes) -> bool:
        """Does nothing, and says so, if the input would have to wait or be refused."""
        if not (self.can_input and self._has_room(data)):
            return False
        tagged = self._typed.take(data, self.sender) if self.sender else None
        kind, keys = (link.SUBMIT, b"".join(tagged)) if tagged else (link.INPUT, data)
        self._link.send(self._seat, link.pack(kind, keys))
        self._answers_due.append(len(data))
        self._waiting_inputs += 1
        self._waiting_bytes += len(data)
        return True

    async def type(self, data: bytes) -> None:
        if not self.can_input:
            await self._refuse("terminal control is not granted")
        elif not self.type_now(data):
            await self._wait_for_room()
            if not self.type_now(data):
                await self._refuse("terminal input backlog exceeded")

    async def resize(self, payload: bytes) -> None:
        if not self.can_resize:
            return
        cols, rows = SIZE.unpack(payload) if len(payload) == SIZE.size else (0, 0)
        if 0 < cols <= 0xFFFF and 0 < rows <= 0xFFFF:
            self._link.send(self._seat, link.pack(link.RESIZE, clamped_size(cols, rows)))
            await self._send(self.event("resize", cols=cols, rows=rows))
        else:
            await self._send(self.event("resize", cols=None, rows=None))

    def _note_sent(self, length: int) -> None:
        self._unacknowledged += length
        if not self._client_acknowledges:
            self._report_drawn(length)

    def _report_drawn(self, count: int) -> None:
        self._unacknowledged -= count
        self._unreported += count
        if self._unreported >= link.ACK_STEP:
            self._link.send_soon(self._seat, link.pack(link.ACK, COUNT.pack(self._unreported)))
            self._unreported = 0

    def _has_room(self, data: bytes) -> bool:
        return (
            self._waiting_inputs < MAX_WAITING_INPUTS
            and self._waiting_bytes + len(data) <= MAX_WAITING_BYTES
        )

    async def _wait_for_room(self) -> None:
        if not self._backlogged:
            self._backlogged = True
            self._input_drained.clear()
            with suppress(TimeoutError):
                await asyncio.wait_for(self._input_drained.wait(), BURST_SECONDS)

    async def _refuse(self, reason: str) -> None:
        refusal = self.event("input-rejected", error=reason)
        if self._answers_due:
            self._answers_due.append(refusal)
        else:
            await self._send(refusal)

    async def _answer(self, frame: bytes) -> None:
        """Answer the oldest input, then give the refusals that were queued behind it."""
        due = self._answers_due
        self._note_answered(due[0])
        due[0] = frame
        while due and isinstance(due[0], bytes):
            await self._send(due[0])
            due.popleft()

    def _note_answered(self, length: int | bytes) -> None:
        assert isinstance(length, int)
        self._waiting_inputs -= 1
        self._waiting_bytes -= length
        self._backlogged = False
        self._input_drained.set()
