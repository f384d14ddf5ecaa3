"""Daphne, tuned for streams. `crabfleet up` runs this module as its web process.

Stock daphne buffers without limit for a client that stops reading, stores a request's body of any
size before Django sees it, and can refuse a WebSocket only with a bare 403.
"""

import asyncio
import gc
import struct
import sys
from http import HTTPStatus
from typing import Any

from daphne.server import Server  # isort: skip. It installs the reactor, so it comes first.
from daphne.http_protocol import WebRequest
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
MAX_UPLOAD = 48 * 1024 * 1024  # A card's images. Django holds other bodies to less.
WHOLE_BINARY_MESSAGE, MASKED = 0x82, 0x80  # RFC 6455, section 5.2.


class BoundedRequest(WebRequest):
    def __init__(self, *arguments: Any) -> None:
        # Django reads forms. Twisted would parse each one first, and refuses one with no fields.
        super().__init__(*arguments, parsePOSTFormSubmission=False)

    def gotLength(self, length: int | None) -> None:
        super().gotLength(length)
        self._limit(length or 0)

    def handleContentChunk(self, data: bytes) -> None:
        super().handleContentChunk(data)
        self._limit(self.content.tell())

    def _limit(self, size: int) -> None:
        if size > MAX_UPLOAD and not self.transport.disconnecting:
            error = b'{"error": "the upload is larger than the limit of %d MiB"}' % (
                MAX_UPLOAD >> 20
            )
            headers = [(b"content-type", b"application/json")]
            self.transport.write(_last_reply(HTTPStatus.REQUEST_ENTITY_TOO_LARGE, headers, error))
            self.channel.loseConnection()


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
        elif message["type"] == "websocket.close" and self.state == self.STATE_OPEN:
            # Daphne would drop the reason, and refuses the codes between 1001 and 2999.
            reason = (message.get("reason") or "").encode()
            self.sendCloseFrame(message.get("code") or 1000, reason or None)
        elif message["type"] != "websocket.send" or self.state == self.STATE_OPEN:
            super().handle_reply(message)

    def dataReceived(self, data: bytes) -> None:
        """A keystroke comes as one short frame, which needs none of autobahn's state machine."""
        length = len(data) - 6
        if (
            0 < length < 126
            and data[0] == WHOLE_BINARY_MESSAGE
            and data[1] == MASKED | length
            and self.state == self.STATE_OPEN
            and not (self.data or self.current_frame or self.inside_message)
        ):
            mask = int.from_bytes((data[2:6] * 32)[:length])
            self.onMessage((int.from_bytes(data[6:]) ^ mask).to_bytes(length), True)
        else:
            super().dataReceived(data)

    def serverSend(self, content: Any, binary: bool = False) -> None:
        """Write at once if nothing is queued. Twisted would first ask the kernel whether it may."""
        transport = self.transport
        if not binary or transport.dataBuffer or transport._tempDataLen:
            super().serverSend(content, binary)
            return
        frame = _binary_header(len(content)) + content
        written = transport.writeSomeData(frame)
        if written != len(frame):  # It is an exception if the connection has been lost.
            transport.write(frame[written:] if isinstance(written, int) else frame)

    def _refuse(self, status: HTTPStatus, headers: list[tuple[bytes, bytes]], body: bytes) -> None:
        self.transport.write(_last_reply(status, headers, body))
        self.transport.unregisterProducer()
        self.dropConnection(abort=False)
        self.server.protocol_disconnected(self)


def _unsent(transport: Any) -> int:
    return int(len(transport.dataBuffer) - transport.offset + transport._tempDataLen)


def _last_reply(status: HTTPStatus, headers: list[tuple[bytes, bytes]], body: bytes) -> bytes:
    lines = [
        f"HTTP/1.1 {status.value} {status.phrase}".encode(),
        *(b"%s: %s" % header for header in headers),
        b"content-length: %d" % len(body),
        b"connection: close",
    ]
    return b"\r\n".join([*lines, b"", body])


def _binary_header(length: int) -> bytes:
    if length < 126:
        return bytes((WHOLE_BINARY_MESSAGE, length))
    return (
        struct.pack("!BBH", WHOLE_BINARY_MESSAGE, 126, length)
        if length < 65536
        else struct.pack("!BBQ", WHOLE_BINARY_MESSAGE, 127, length)
    )


class StreamServer(Server):
    def __init__(self, application: Any, endpoints: list[str]) -> None:
        super().__init__(
            application,
            endpoints,
            websocket_timeout=-1,  # By default a socket is closed after a day.
            websocket_max_message_size=MAX_MESSAGE,
            websocket_max_frame_size=MAX_MESSAGE,
            ping_interval=10,  # So that no proxy takes a quiet socket for a dead one.
            request_buffer_size=256 * 1024,
            ready_callable=self._use_our_protocols,
        )

    def _use_our_protocols(self) -> None:
        self.ws_factory.protocol = StreamProtocol
        build = self.http_factory.buildProtocol

        def build_bounded(address: Any) -> Any:
            protocol = build(address)
            protocol.requestFactory = BoundedRequest
            return protocol

        self.http_factory.buildProtocol = build_bounded

    async def handle_reply(self, protocol: Any, message: dict[str, Any]) -> None:
        """A streamed download goes no faster than its client reads."""
        if message["type"] == "http.response.abort":  # ASGI has no way to cut a reply short.
            if protocol.channel:
                protocol.transport.abortConnection()
            return
        await super().handle_reply(protocol, message)
        while (
            message.get("more_body")
            and protocol.channel
            and _unsent(protocol.transport) > SEND_BUFFER
        ):
            await asyncio.sleep(0.01)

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
