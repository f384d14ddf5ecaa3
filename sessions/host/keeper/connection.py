"""One connection to a keeper. A web process carries all its viewers of the session on one."""

import asyncio
from typing import TYPE_CHECKING, cast

from sessions.host.keeper.viewer import MAX_BEHIND, Viewer
from sessions.wire import link

if TYPE_CHECKING:
    from sessions.host.keeper.hub import Hub

# An echo usually follows within this time, and then one write carries it and the receipt.
RECEIPT_DELAY = 0.002


class Connection(asyncio.BufferedProtocol):
    _transport: asyncio.Transport
    _inbound = memoryview(bytearray(64 * 1024))  # Shared: each read is used up before the next.

    def __init__(self, hub: "Hub") -> None:
        self._hub = hub
        self._decoder = link.Decoder()
        self._viewers: dict[bytes, Viewer] = {}
        self._speaker = self._audience = link.FIRST_SEAT
        self._is_shared = False
        self._unsent: list[tuple[bytes, bytes]] = []
        self._receipt_timer: asyncio.TimerHandle | None = None

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)

    def connection_lost(self, exc: Exception | None) -> None:
        for viewer in self._viewers.values():
            viewer.leave()

    def get_buffer(self, sizehint: int) -> memoryview:
        return self._inbound

    def buffer_updated(self, nbytes: int) -> None:
        viewers = self._viewers
        for kind, payload in self._decoder.feed(self._inbound[:nbytes]):
            if kind == link.SEATS:
                self._speaker = payload
            elif kind == link.SHARE:
                self._is_shared = True
                self._transport.write(link.pack(link.SHARE))
            elif kind == link.LEAVE:
                if viewer := viewers.pop(self._speaker, None):
                    viewer.leave()
            else:
                if self._speaker not in viewers:
                    viewers[self._speaker] = Viewer(self._hub, self, self._speaker)
                viewers[self._speaker].hear(kind, payload)

    @property
    def is_clogged(self) -> bool:
        return self._transport.get_write_buffer_size() > MAX_BEHIND * len(self._viewers)

    def send(self, seats: bytes, message: bytes) -> None:
        self._unsent.insert(0, (seats, message))
        self.flush()

    def send_receipt(self, seat: bytes, receipt: bytes) -> None:
        self._unsent.append((seat, receipt))
        if self._receipt_timer is None:
            self._receipt_timer = asyncio.get_running_loop().call_later(RECEIPT_DELAY, self.flush)

    def flush(self) -> None:
        parts = []
        for seats, message in self._unsent:
            if seats != self._audience:
                self._audience = seats
                parts.append(link.pack(link.SEATS, seats))
            parts.append(message)
        if not self._transport.is_closing():
            self._transport.write(b"".join(parts))
        self._unsent.clear()
        if self._receipt_timer:
            self._receipt_timer.cancel()
            self._receipt_timer = None

    def hang_up(self) -> None:
        """A shared one is for web to close, since another viewer may be on its way."""
        if not self._is_shared:
            self._transport.close()
