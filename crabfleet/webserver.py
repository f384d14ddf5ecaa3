"""Daphne, tuned for streams. `crabfleet up` runs this module as its web process.

Stock daphne buffers without limit for a client that stops reading, stores a request's body of any
size before Django sees it, and can refuse a WebSocket only with a bare 403.
"""

import argparse
import asyncio
import gc
import logging
import resource
import sys
import time
from collections.abc import Callable, Sized
from functools import partial
from http import HTTPStatus
from typing import Any

from daphne.server import Server  # isort: skip. It installs the reactor, so it comes first.
from daphne.ws_protocol import WebSocketProtocol
from django.core.exceptions import RequestAborted
from twisted.internet import asyncioreactor

from admin_policy.datadir import DataDir
from crabfleet import binary_frames
from crabfleet.bounded_http import BoundedChannel, BoundedRequest, last_reply
from sessions.host.paths import HostFiles
from sessions.wire.frames import MAX_FRAME
from sessions.wire.unix import short_address

SEND_BUFFER = 256 * 1024
MAX_UNREAD_MESSAGES = 64
MAX_UNREAD_BYTES = MAX_FRAME
# Above the protocol's own limit, so that a frame just past it earns the protocol's own error.
MAX_MESSAGE = 2 * MAX_FRAME
# After each system call, the loop waits this long for a thread that is drawing a page to yield.
SWITCH_SECONDS = 0.0002
# Small messages that follow each other this closely share one system call.
SMALL_MESSAGE, BURST_SECONDS = 32 * 1024, 10e-6
# At Python's 700, a long list's rows are walked again and again while it is being made.
OBJECTS_BETWEEN_COLLECTIONS = 20_000
MAX_OPEN_FILES = 65536
HANDSHAKE_SECONDS = 45  # Daphne allows 5. A runner waits longer for its keeper.


class Inbox(asyncio.Queue[dict[str, Any]]):
    """Messages that the application has yet to take. While it is full, the socket is not read."""

    _getters: Sized

    def __init__(self, transport: Any, shortcuts: dict[str, Callable[[bytes], bool]]) -> None:
        super().__init__()
        self._shortcuts = shortcuts
        self._transport = transport
        self._bytes = 0
        self._paused = False

    def put_nowait(self, item: dict[str, Any]) -> None:
        """An application that is waiting may take a message at once, and not be woken."""
        take = self._shortcuts.get("receive")
        if not (take and self._getters and "bytes" in item and take(item["bytes"])):
            super().put_nowait(item)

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
        self._frames: binary_frames.Reader | None = None
        self._burst_until = 0.0
        self._was_heard = False
        self.autoPingPending: bytes | None
        self._refusal: dict[str, Any] = {}

    def serverAccept(self, subprotocol: str | None = None) -> None:
        super().serverAccept(subprotocol)
        self.transport.unregisterProducer()
        self.transport.registerProducer(self, True)
        self.transport.bufferSize = self.transport.SEND_LIMIT = SEND_BUFFER

    def _sendAutoPing(self) -> None:
        """Daphne and autobahn both ping. A second would leave the first's timeout running."""
        if not self.autoPingPending:
            self._was_heard = False
            super()._sendAutoPing()

    def onAutoPingTimeout(self) -> None:
        """A client that is sending is alive, though it has yet to read as far as the ping."""
        if self._was_heard:
            self.autoPingPending = self.autoPingTimeoutCall = None
        else:
            super().onAutoPingTimeout()

    def pauseProducing(self) -> None:
        self.writable.clear()

    def resumeProducing(self) -> None:
        self.writable.set()

    stopProducing = resumeProducing

    def connectionLost(self, reason: Any) -> None:
        self.writable.set()  # Autobahn unregisters the producer of a connection that it drops.
        super().connectionLost(reason)

    def handle_reply(self, message: dict[str, Any]) -> None:
        if message["type"] == "websocket.http.response.start":
            self._refusal = message
        elif message["type"] == "websocket.http.response.body":
            self._refuse(
                HTTPStatus(self._refusal["status"]), self._refusal["headers"], message["body"]
            )
        elif message["type"] == "websocket.close" and self.state != self.STATE_CONNECTING:
            if self.state == self.STATE_OPEN:  # Daphne would drop the reason, and most codes.
                self.sendCloseFrame(message.get("code", 1000), message.get("reason", "").encode())
        elif message["type"] != "websocket.send" or self.state == self.STATE_OPEN:
            super().handle_reply(message)

    def dataReceived(self, data: bytes) -> None:
        """A stream's messages need none of autobahn's state machine."""
        self._was_heard = True
        if self._frames is None and self.state == self.STATE_OPEN and not self._is_in_frame():
            deliver = partial(self.onMessage, isBinary=True)
            self._frames = binary_frames.Reader(deliver, self._dataReceived, MAX_MESSAGE)
        if self._frames:
            self._frames.feed(data)
        else:
            super().dataReceived(data)

    def _is_in_frame(self) -> bool:
        return bool(self.data or self.current_frame)

    def send_now(self, content: bytes) -> bool:
        if can_send := self.state == self.STATE_OPEN and self.writable.is_set():
            self._burst_until = 0  # A keeper has gathered its output already.
            self.serverSend(content, binary=True)
        return bool(can_send)

    def serverSend(self, content: Any, binary: bool = False) -> None:
        """Write at once if nothing is queued. Twisted would first ask the kernel whether it may."""
        transport = self.transport
        if not binary:
            super().serverSend(content, binary)
            return
        parts = [binary_frames.header(len(content)), content]
        in_burst = len(content) < SMALL_MESSAGE and time.monotonic() < self._burst_until
        if in_burst or transport.dataBuffer or transport._tempDataLen:
            transport.writeSequence(parts)
            return
        try:
            written = transport.socket.sendmsg(parts)
        except OSError:  # Twisted finds out what is wrong when it tries.
            written = 0
        if written < len(parts[0]) + len(content):
            transport.write(b"".join(parts)[written:])
        self._burst_until = time.monotonic() + BURST_SECONDS

    def _refuse(self, status: HTTPStatus, headers: list[tuple[bytes, bytes]], body: bytes) -> None:
        self.transport.write(last_reply(status, headers, body))
        self.transport.unregisterProducer()
        self.dropConnection(abort=False)
        if self in self.server.connections:  # Its client may have left long since.
            self.server.protocol_disconnected(self)


class StreamServer(Server):
    def __init__(self, application: Any, endpoints: list[str]) -> None:
        super().__init__(
            application,
            endpoints,
            websocket_timeout=-1,  # By default a socket is closed after a day.
            websocket_handshake_timeout=HANDSHAKE_SECONDS,
            websocket_connect_timeout=HANDSHAKE_SECONDS,
            websocket_max_message_size=MAX_MESSAGE,
            websocket_max_frame_size=MAX_MESSAGE,
            ping_interval=10,  # So that no proxy takes a quiet socket for a dead one.
            request_buffer_size=256 * 1024,
            ready_callable=self._use_our_protocols,
        )

    def _use_our_protocols(self) -> None:
        self.ws_factory.protocol = StreamProtocol
        self.http_factory.protocol = BoundedChannel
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
        if message.get("more_body") and protocol.channel:
            await protocol.channel.writable.wait()

    def create_application(self, protocol: Any, scope: dict[str, Any]) -> Any:
        if scope["type"] != "websocket":
            return super().create_application(protocol, scope)
        shortcuts = {"send": protocol.send_now}  # The application may add a "receive".
        extensions = {"websocket.http.response": {}, "crabfleet.shortcuts": shortcuts}
        scope |= {"asgi": {"version": "3.0"}, "extensions": extensions}
        inbox = Inbox(protocol.transport, shortcuts)

        async def send(message: dict[str, Any]) -> None:
            protocol.handle_reply(message)
            if not protocol.writable.is_set():
                await protocol.writable.wait()

        instance = asyncio.ensure_future(self.application(scope, inbox.get, send))
        self.connections[protocol]["application_instance"] = instance
        return inbox


def _is_worth_logging(record: logging.LogRecord) -> bool:
    """Django leaves this uncollected when a client hangs up just as its reply ends."""
    return not (record.exc_info and isinstance(record.exc_info[1], RequestAborted))


def main() -> None:
    from crabfleet.asgi import application

    parser = argparse.ArgumentParser()
    parser.add_argument("--listener", help="the descriptor of the public port")
    parser.add_argument("--for-host", action="store_true", help="also serve this machine's host")
    options = parser.parse_args()
    # Twisted would build a context for its old log around every read, and nothing uses it.
    vars(asyncioreactor)["callWithLogger"] = lambda _, call, *arguments: call(*arguments)
    logging.getLogger("asyncio").addFilter(_is_worth_logging)
    sys.setswitchinterval(SWITCH_SECONDS)
    gc.freeze()  # Otherwise every full collection walks all of Django, and stalls each terminal.
    gc.set_threshold(OBJECTS_BETWEEN_COLLECTIONS)
    endpoints = [f"fd:fileno={options.listener}"] if options.listener else []
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)  # The usual 1,024 is too few.
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(most_files, MAX_OPEN_FILES), most_files))
    internal = HostFiles(DataDir.locate()).web_socket
    with short_address(internal) as address:
        if options.for_host:
            internal.unlink(missing_ok=True)
            endpoints.append(f"unix:{address}:lockfile=0")
        StreamServer(application, endpoints).run()


if __name__ == "__main__":
    main()
