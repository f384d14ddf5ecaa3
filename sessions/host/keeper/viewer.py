"""One viewer of a keeper's terminal: what it asks for, and how far behind it is."""

import asyncio
import json
import re
from collections import deque
from typing import TYPE_CHECKING

from sessions.host.keeper.courier import CHANGED_HANDS
from sessions.host.keeper.source import NOT_TAKING_INPUT, Receipt, Undelivered
from sessions.host.keeper.window import Window
from sessions.wire import link
from sessions.wire.frames import COUNT, SIZE

if TYPE_CHECKING:
    from sessions.host.keeper.connection import Connection
    from sessions.host.keeper.hub import Hub

# A viewer this far behind skips the rest, and gets a snapshot once it has caught up.
MAX_BEHIND = 1024 * 1024
SNAPSHOT_PIECE = 256 * 1024
NOT_TYPING = (b"\x1b[I", b"\x1b[O", b"\x1b[<", b"\x1b[M")  # Focus and mouse reports.
MESSAGES = (link.MESSAGE, link.DRAFT)
INPUTS = (link.INPUT, link.SUBMIT, *MESSAGES)
SCRIPTED_LINE = re.compile(rb"[^\x00-\x20][^\x00-\x08\x0b-\x1f]*\n")
FULL_RESET = b"\x18\x1bc\x1b[3J"


class Viewer:
    def __init__(self, hub: "Hub", connection: "Connection", seat: bytes) -> None:
        self._hub, self.connection, self.seat = hub, connection, seat
        self._name = ""
        self.window = Window()
        self._allowance = MAX_BEHIND
        self._skipping = self._is_closed = False
        self._held: deque[tuple[int, bytes, str]] = deque()
        self.sets_pace = True

    def leave(self) -> None:
        self._is_closed = True
        self._hub.leave(self)
        self._hub.presence.leave(self.tell)

    def hear(self, kind: int, payload: bytes) -> None:
        if self._is_closed:
            return
        if kind in INPUTS:
            if self._held or kind in MESSAGES or self._is_message(payload):
                self._hold(kind, payload)
            else:
                self._type(kind, payload, self._give_receipt)
        elif kind == link.REACH:
            self._hold(kind, payload)
        elif kind == link.ACK:
            self._acknowledge(COUNT.unpack(payload)[0])
        elif kind == link.RESIZE:
            self._hub.resize(*SIZE.unpack(payload))
        elif kind == link.NAME:
            self._name = payload.decode()
            self._hub.presence.arrive(self.tell, self._name)
        elif kind == link.OPEN:
            self._open(payload[0], payload[1:])
        elif kind == link.READ:
            screen = self._hub.screen.flowing_text().decode(errors="replace")
            parts = {"screen": screen, "dialogue": self._hub.dialogue.text()}
            self._send(link.pack(link.TRANSCRIPT, json.dumps(parts).encode()))

    def _type(self, kind: int, payload: bytes, done: Receipt) -> None:
        keys = payload if kind == link.INPUT else self._hub.screen.keys_to_submit(payload)
        self._hub.type(keys, done)
        if keys.startswith(NOT_TYPING):
            self._hub.activity.expect_redraw()
        else:
            self._hub.presence.note_typing(self._name)
            self._hub.activity.note_input(keys)

    def _is_message(self, keys: bytes) -> bool:
        """Scripts send a line and its newline at once, which no keyboard does."""
        return self._hub.runs_agent and bool(SCRIPTED_LINE.fullmatch(keys))

    def _hold(self, kind: int, payload: bytes) -> None:
        """A message takes a while, and later input must neither overtake it nor its receipt."""
        self._held.append((kind, payload, self._hub.generation))
        if len(self._held) == 1:
            self._passing_on = asyncio.create_task(self._pass_on_held())

    async def _pass_on_held(self) -> None:
        while self._held:
            try:
                await self._pass_on(*self._held[0])
            except Undelivered as cause:
                self._give_receipt(False if cause.for_certain else None, str(cause))
            self._held.popleft()

    async def _pass_on(self, kind: int, payload: bytes, generation: str) -> None:
        hub = self._hub
        if kind != link.REACH and generation != hub.generation:
            raise Undelivered(CHANGED_HANDS)
        if kind not in (link.REACH, *MESSAGES) and not self._is_message(payload):
            self._type(kind, payload, self._give_receipt)
            return
        if hub.source:
            await hub.source.reach()
        if kind != link.REACH:
            text = payload.decode(errors="replace").rstrip()
            await hub.courier.deliver(text, enter=kind != link.DRAFT)
        self._give_receipt(True)

    def takes(self, length: int) -> bool:
        """Whether to send it this much output, which it then owes an acknowledgement."""
        if self.window.undrawn > self._allowance:
            self._skipping, self.sets_pace = True, False
        if self._skipping or self._is_closed:
            return False
        self.window.note_sent(length)
        return True

    def show_size(self) -> None:
        if not self._skipping:
            self._send(link.pack(link.SIZE, SIZE.pack(*self._hub.fixed_size)))

    def redraw(self, prefix: bytes = FULL_RESET) -> None:
        self._hub.flush()
        if self._skipping:
            return
        self.show_size()
        picture = prefix + self._hub.picture()
        self._allowance = MAX_BEHIND + len(picture)
        for start in range(0, len(picture), SNAPSHOT_PIECE):
            piece = picture[start : start + SNAPSHOT_PIECE]
            if self.takes(len(piece)):
                self._send(link.pack(link.OUTPUT, piece))

    def close(self, reason: str, code: int = 0) -> None:
        """With a code, it is the far end that closed."""
        if self._skipping:  # Its last chance to see how the output ended.
            self._skipping, self.window = False, Window()
            self.redraw()
        kind, head = (link.DROPPED, COUNT.pack(code)) if code else (link.CLOSED, b"")
        self.connection.flush()
        self._send(link.pack(kind, head + reason.encode()))
        self._is_closed, self.sets_pace = True, False
        self.connection.hang_up()

    def _open(self, version: int, size: bytes) -> None:
        if version != link.VERSION:
            self.close(f"this session speaks version {link.VERSION} of the keeper protocol")
            return
        if size:
            self._hub.resize(*SIZE.unpack(size))
        self.redraw(prefix=b"")
        self._hub.join(self)

    def _acknowledge(self, count: int) -> None:
        self.window.note_drawn(count)
        if self.window.undrawn < link.ACK_STEP:
            self._allowance, self.sets_pace = MAX_BEHIND, True
            if self._skipping:
                self._skipping = False
                self.redraw()
        self._hub.pace()

    def tell(self, news: bytes) -> None:
        if not self.connection.is_clogged:
            self._send(news)

    def _give_receipt(self, delivered: bool | None, why: str = NOT_TAKING_INPUT, /) -> None:
        failure = link.UNKNOWN if delivered is None else link.REJECTED
        receipt = link.pack(link.ACCEPTED) if delivered else link.pack(failure, why.encode())
        if not self._is_closed:
            self.connection.send_receipt(self.seat, receipt)

    def _send(self, message: bytes) -> None:
        if not self._is_closed:
            self.connection.send(self.seat, message)
