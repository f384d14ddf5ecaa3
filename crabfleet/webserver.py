"""Daphne, tuned for streams. `crabfleet up` runs this module as its web process.

Stock daphne buffers without limit for a client that stops reading, and can refuse a WebSocket
only with a bare 403.
"""

import asyncio
import gc
import sys
from http import HTTPStatus
from typing import Any

from daphne.server import Server  # It installs Twisted's reactor, so it comes first.
from daphne.ws_protocol import WebSocketProtocol

from admin_policy.datadir import DataDir
from sessions.host.paths import HostFiles
from sessions.wire.frames import MAX_FRAME
from sessions.wire.unix import short_address

SEND_BUFFER = 256 * 1024
MAX_UNREAD_MESSAGES = 64
MAX_UNREAD_BYTES = MAX_FRAME
# Above the protocol's own limit, so that a frame just past it earns the protocol's own error.
MAX_MESSAGE = 2 * MAX_FRAME


class Inbox(asyncio.Queue[dict[str, Any]]):
    """Messages that the application has yet to take. While it is full, the socket is not read."""

    def __init__(self, transport: Any) -> None:
        super().__init__()
        self._transport = transport
        self._bytes = 0
        self._paused = False

    def _put(self, item: dict[str, Any]) -> None:
        super()._put(item)
        self._bytes += len(item.get("bytes") or item.get("text") or "")
        if self.qsize() > MAX_UNREAD_MESSAGES or self._bytes > MAX_UNREAD_BYTES:
            self._paused = True
            self._transport.pauseProducing()

    def _get(self) -> dict[str, Any]:
        item = super()._get()
        if self.empty():
            self._bytes = 0
            if self._paused:
                self._paused = False
                self._transport.resumeProducing()
        return item


class StreamProtocol(WebSocketProtocol):
    """A WebSocket that knows when its client has stopped reading, as Twisted's push producer."""

    def __init__(self) -> None:
        super().__init__()
        self.writable = asyncio.Event()
        self.writable.set()
        self._refusal: dict[str, Any] = {}

    def serverAccept(self, subprotocol: str | None = None) -> None:
        super().serverAccept(subprotocol)
        self.transport.unregisterProducer()
        self.transport.registerProducer(self, True)
        self.transport.bufferSize = self.transport.SEND_LIMIT = SEND_BUFFER

    def pauseProducing(self) -> None:
        self.writable.clear()

    def resumeProducing(self) -> None:
        self.writable.set()

    stopProducing = resumeProducing

    def handle_reply(self, message: dict[str, Any]) -> None:
        if message["type"] == "websocket.http.response.start":
            self._refusal = message
        elif message["type"] == "websocket.http.response.body":
            self._refuse(
                HTTPStatus(self._refusal["status"]), self._refusal["headers"], message["body"]
            )
        elif message["type"] != "websocket.send" or self.state == self.STATE_OPEN:
            super().handle_reply(message)

    def _refuse(self, status: HTTPStatus, headers: list[tuple[bytes, bytes]], body: bytes) -> None:
        lines = [
            f"HTTP/1.1 {status.value} {status.phrase}".encode(),
            *(b"%s: %s" % header for header in headers),
            b"content-length: %d" % len(body),
            b"connection: close",
        ]
        self.transport.write(b"\r\n".join([*lines, b"", body]))
        self.transport.unregisterProducer()
        self.dropConnection(abort=False)
        self.server.protocol_disconnected(self)


class StreamServer(Server):
    def __init__(self, application: Any, endpoints: list[str]) -> None:
        super().__init__(
            application,
            endpoints,
            websocket_timeout=-1,  # By default a socket is closed after a day.
            websocket_max_message_size=MAX_MESSAGE,
            websocket_max_frame_size=MAX_MESSAGE,
            request_buffer_size=256 * 1024,
            ready_callable=self._use_stream_protocol,
        )

    def _use_stream_protocol(self) -> None:
        self.ws_factory.protocol = StreamProtocol

    def create_application(self, protocol: Any, scope: dict[str, Any]) -> Any:
        if scope["type"] != "websocket":
            return super().create_application(protocol, scope)
        scope |= {"asgi": {"version": "3.0"}, "extensions": {"websocket.http.response": {}}}
        inbox = Inbox(protocol.transport)

        async def send(message: dict[str, Any]) -> None:
            protocol.handle_reply(message)
            if not protocol.writable.is_set():
                await protocol.writable.wait()

        instance = asyncio.ensure_future(self.application(scope, inbox.get, send))
        self.connections[protocol]["application_instance"] = instance
        return inbox


def main(listener: str) -> None:
    from crabfleet.asgi import application

    gc.freeze()  # Otherwise every full collection walks all of Django, and stalls each terminal.
    internal = HostFiles(DataDir.locate()).web_socket
    internal.unlink(missing_ok=True)
    with short_address(internal) as address:
        StreamServer(application, [f"fd:fileno={listener}", f"unix:{address}:lockfile=0"]).run()


if __name__ == "__main__":
    main(sys.argv[1])
