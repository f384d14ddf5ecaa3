"""A web process's connection to a keeper, which all its viewers of that session share.

So each piece of output is read and framed once, however many watch. A keeper that is too old to
share never says that it can, and then each viewer has a link of its own.
"""

import asyncio
from collections.abc import Awaitable, Callable
from itertools import count
from typing import Protocol, cast

from sessions.wire import frames, link
from sessions.wire.frames import Type
from sessions.wire.lines import Streams

LOST = 0  # No message has this type.


class Listener(Protocol):
    def show(self, frame: bytes, length: int) -> None:
        """An Output frame that holds `length` terminal bytes."""

    def hear(self, kind: int, payload: bytes) -> None:
        """Any other message of the link, or LOST."""


class SharedLink(asyncio.BufferedProtocol):
    _inbound = memoryview(bytearray(256 * 1024))  # Shared: each read is used up before the next.

    def __init__(self, key: str, streams: Streams) -> None:
        self._key = key
        reader, self._writer = streams  # Kept, since a writer that is dropped closes.
        self._transport = cast(asyncio.Transport, self._writer.transport)
        self._transport.set_protocol(self)
        self._decoder = link.Decoder()
        self._numbers = count()
        self._listeners: dict[bytes, Listener] = {}
        self._speaker, self._audience = link.FIRST_SEAT, [link.FIRST_SEAT]
        self._unsent = [link.pack(link.SHARE)]
        if reader.at_eof() or self._transport.is_closing():
            asyncio.get_running_loop().call_soon(self.connection_lost, None)

    def seat(self, listener: Listener) -> bytes:
        seat = link.SEAT.pack(next(self._numbers))
        self._listeners[seat] = listener
        return seat

    def leave(self, seat: bytes) -> None:
        self.send(seat, link.pack(link.LEAVE))
        self._listeners.pop(seat, None)
        if not self._listeners:
            self._retire()

    def send(self, seat: bytes, message: bytes) -> None:
        self._add(seat, message)
        self._flush()

    def send_soon(self, seat: bytes, message: bytes) -> None:
        """In one write with whatever else this turn of the loop brings."""
        if not self._unsent:
            asyncio.get_running_loop().call_soon(self._flush)
        self._add(seat, message)

    def get_buffer(self, sizehint: int) -> memoryview:
        return self._inbound

    def buffer_updated(self, nbytes: int) -> None:
        listeners = self._listeners
        for kind, payload in self._decoder.feed(self._inbound[:nbytes]):
            if kind == link.OUTPUT:
                frame = frames.encode(Type.OUTPUT, self._key, payload)
                for seat in self._audience:
                    if listener := listeners.get(seat):
                        listener.show(frame, len(payload))
            elif kind == link.SEATS:
                self._audience = link.seats_in(payload)
            elif kind == link.SHARE:
                _shared[self._key] = self
            else:
                for seat in self._audience:
                    if listener := listeners.get(seat):
                        listener.hear(kind, payload)

    def connection_lost(self, exc: Exception | None) -> None:
        self._retire()
        while self._listeners:
            self._listeners.popitem()[1].hear(LOST, b"")

    def _add(self, seat: bytes, message: bytes) -> None:
        if seat not in self._listeners:  # Input that was waiting when its sender was put out.
            return
        if seat != self._speaker:
            self._speaker = seat
            self._unsent.append(link.pack(link.SEATS, seat))
        self._unsent.append(message)

    def _flush(self) -> None:
        if self._unsent and not self._transport.is_closing():
            self._transport.write(b"".join(self._unsent))
        self._unsent.clear()

    def _retire(self) -> None:
        if _shared.get(self._key) is self:
            del _shared[self._key]
        self._transport.close()


_shared: dict[str, SharedLink] = {}


async def link_to(key: str, dial: Callable[[], Awaitable[Streams]]) -> SharedLink:
    """Take a seat on it before awaiting anything else: it closes when its last viewer leaves."""
    return _shared.get(key) or SharedLink(key, await dial())
