"""HTTP/1.1 towards a sandbox."""

import asyncio
import json
import ssl
from collections.abc import Iterable

import h11

from sessions.host.gateway.routes import Refusal

READ_SIZE = 256 * 1024
MAX_BODY = 64 * 1024 * 1024


class Downstream:
    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._reader = reader
        self._writer = writer
        self._http = h11.Connection(h11.SERVER)

    async def next_request(self) -> h11.Request | None:
        if self._http.states == {h11.CLIENT: h11.DONE, h11.SERVER: h11.DONE}:
            self._http.start_next_cycle()
        if self._http.our_state is not h11.IDLE:
            return None
        event = await self._next_event()
        return event if isinstance(event, h11.Request) else None

    async def body(self) -> bytes:
        if self._http.they_are_waiting_for_100_continue:
            await self._send(h11.InformationalResponse(status_code=100, headers=[]))
        body = bytearray()
        while isinstance(event := await self._next_event(), h11.Data):
            body += event.data
            if len(body) > MAX_BODY:
                raise Refusal(413, f"A request may hold at most {MAX_BODY >> 20} MiB")
        return bytes(body)

    async def hung_up(self) -> None:
        """Return when the client leaves, so that nobody pays for a reply that it will not read."""
        if early := await self._reader.read(READ_SIZE):
            self._http.receive_data(early)
            await asyncio.Future()

    async def start_tls(self, context: ssl.SSLContext) -> None:
        await self.begin(200, [])
        await self._writer.start_tls(context)
        self._http = h11.Connection(h11.SERVER)

    async def begin(
        self, status: int, headers: Iterable[tuple[bytes, bytes]], why: str = ""
    ) -> None:
        reason = why.encode("ascii", errors="replace")
        await self._send(h11.Response(status_code=status, headers=list(headers), reason=reason))

    async def write(self, chunk: bytes) -> None:
        await self._send(h11.Data(data=chunk))

    async def end(self) -> None:
        await self._send(h11.EndOfMessage())

    async def refuse(self, refusal: Refusal, method: bytes) -> None:
        if self._http.our_state is not h11.SEND_RESPONSE:
            return  # Too late for words: closing the connection cuts the reply short.
        body = json.dumps({"error": {"message": str(refusal)}}).encode()
        headers = [(b"content-type", b"application/json"), (b"content-length", b"%d" % len(body))]
        # pip and git show only the status line of a proxy's refusal, so it says why too.
        await self.begin(refusal.status, headers, str(refusal))
        await self.write(b"" if method == b"HEAD" else body)
        await self.end()

    async def _next_event(self) -> object:
        while (event := self._http.next_event()) is h11.NEED_DATA:
            self._http.receive_data(await self._reader.read(READ_SIZE))
        return event

    async def _send(self, event: h11.Event) -> None:
        self._writer.write(self._http.send(event) or b"")
        await self._writer.drain()
