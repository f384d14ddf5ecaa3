"""One UDP port for native viewers and browsers. Each opens one stream and speaks RFB on it."""

import asyncio
from functools import partial
from typing import Any

from aioquic.asyncio.protocol import QuicConnectionProtocol
from aioquic.asyncio.server import QuicServer
from aioquic.h3.connection import H3_ALPN, H3Connection
from aioquic.h3.events import H3Event, HeadersReceived, WebTransportStreamDataReceived
from aioquic.quic import events
from aioquic.quic.configuration import QuicConfiguration

from relays.connect.certificate import Identity
from relays.connect.channel import Channel, Serve

ALPN = "crabfleet-rfb-1"
MOST_UNSENT = 512 * 1024
MOST_UNREAD = 4 * 1024 * 1024
IDLE_SECONDS = 30
GOODBYE_SECONDS = 1


class QuicChannel(Channel):
    """aioquic buffers without limit in both directions, so the limits are here."""

    def __init__(self, connection: "Connection", transport: str, stream_id: int) -> None:
        super().__init__(transport, connection.peer)
        self.stream_id = stream_id
        self._connection = connection
        self._arrived = bytearray()
        self._ended = False
        self._progress = asyncio.Event()

    def arrive(self, data: bytes = b"", *, end: bool = False) -> None:
        if len(self._arrived) > MOST_UNREAD:
            end = True
        elif not self._ended:
            self._arrived += data
        self._ended |= end
        self._progress.set()

    async def send(self, message: bytes) -> None:
        quic = self._connection.quic_connection
        if self._ended:
            raise ConnectionResetError
        quic.send_stream_data(self.stream_id, message)
        self._connection.transmit()
        while not self._ended and len(quic._streams[self.stream_id].sender._buffer) > MOST_UNSENT:
            await self._wait()

    async def _receive(self) -> bytes:
        while not self._arrived and not self._ended:
            await self._wait()
        data, self._arrived = bytes(self._arrived), bytearray()
        return data

    async def _wait(self) -> None:
        self._progress.clear()
        await self._progress.wait()


class Connection(QuicConnectionProtocol):
    def __init__(self, *arguments: Any, serve: Serve, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self.peer = ""
        self._serve = serve
        self._http: H3Connection | None = None
        self._channel: QuicChannel | None = None

    def datagram_received(self, data: bytes | str, addr: Any) -> None:
        self.peer = self.peer or addr[0]  # The first answered our retry, so it is not forged.
        super().datagram_received(data, addr)
        if self._channel:
            self._channel.arrive()  # It may have acknowledged something.
        elif not self._http and 0 in self._quic._streams:
            # In RFB the host speaks first, and aioquic has no event for a stream without data.
            self._stream_data("QUIC", 0, b"", end=False)

    def quic_event_received(self, event: events.QuicEvent) -> None:
        match event:
            case events.ProtocolNegotiated() if event.alpn_protocol in H3_ALPN:
                self._http = H3Connection(self._quic, enable_webtransport=True)
            case events.StreamDataReceived() if not self._http:
                self._stream_data("QUIC", event.stream_id, event.data, event.end_stream)
            case events.ConnectionTerminated() if self._channel:
                self._channel.arrive(end=True)
            case events.StreamReset() | events.StopSendingReceived() if self._channel:
                self._channel.arrive(end=event.stream_id == self._channel.stream_id)
        if self._http:
            for each in self._http.handle_event(event):
                self._http_event(self._http, each)

    def _http_event(self, http: H3Connection, event: H3Event) -> None:
        if isinstance(event, HeadersReceived):
            wanted = (b":protocol", b"webtransport") in event.headers
            status = [(b":status", b"200" if wanted else b"404")]
            http.send_headers(event.stream_id, status, end_stream=not wanted)
        elif isinstance(event, WebTransportStreamDataReceived):
            self._stream_data("WebTransport", event.stream_id, event.data, event.stream_ended)

    def _stream_data(self, transport: str, stream_id: int, data: bytes, end: bool) -> None:
        is_bidirectional = not stream_id & 2
        if not self._channel and is_bidirectional:
            self._channel = QuicChannel(self, transport, stream_id)
            session = self._serve(self._channel)
            session.add_done_callback(lambda _: self._close_soon())
            self._keep_alive(session)
        if self._channel and stream_id == self._channel.stream_id:
            self._channel.arrive(data, end=end)

    def _keep_alive(self, session: asyncio.Task[None]) -> None:
        if not session.done():
            self._quic.send_ping(0)
            self._transmit_soon()
            self._loop.call_later(IDLE_SECONDS / 3, self._keep_alive, session)

    def _close_soon(self) -> None:
        # Closing at once would drop the last message, which may say why.
        self._loop.call_later(GOODBYE_SECONDS, self.close)


async def listen(
    address: str, port: int, identity: Identity, serve: Serve
) -> tuple[QuicServer, int]:
    configuration = QuicConfiguration(
        is_client=False,
        alpn_protocols=[ALPN, *H3_ALPN],
        certificate=identity.certificate,
        private_key=identity.key,
        idle_timeout=IDLE_SECONDS,
        max_datagram_frame_size=65536,  # WebTransport requires datagrams, though we send none.
    )
    connection = partial(Connection, serve=serve)
    transport, server = await asyncio.get_running_loop().create_datagram_endpoint(
        lambda: QuicServer(configuration=configuration, create_protocol=connection, retry=True),
        local_addr=(address, port),
    )
    return server, transport.get_extra_info("sockname")[1]
