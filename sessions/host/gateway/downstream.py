"""HTTP/1.1 towards a sandbox."""

import asyncio
import json
import ssl
from collections.abc import Iterable
from typing import IO

import h11

READ_SIZE = 256 * 1024


class HttpRefusal(Exception):
    """Its text goes to the sandbox. A 403 is also listed on the session."""

    def __init__(self, status: int, reason: str) -> None:
        super().__init__(reason)
        self.status = status


class Downstream:
    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._reader = reader
        self._writer = writer
        self._http = h11.Connection(h11.SERVER)
        self._method = b""

    async def next_request(self) -> h11.Request | None:
        if self._http.states == {h11.CLIENT: h11.DONE, h11.SERVER: h11.DONE}:
            self._http.start_next_cycle()
        if self._http.our_state is not h11.IDLE:
            return None
        event = await self._next_event()
        if not isinstance(event, h11.Request):
            return None
        self._method = event.method
        return event

    async def read_body(self, file: IO[bytes], limit: int) -> None:
        if self._http.they_are_waiting_for_100_continue:
            await self._send(h11.InformationalResponse(status_code=100, headers=[]))
        while isinstance(event := await self._next_event(), h11.Data):
            file.write(event.data)
            if file.tell() > limit:
                raise HttpRefusal(413, f"A request may hold at most {limit >> 20} MiB")
        file.seek(0)

    async def hung_up(self) -> None:
        """Return when the client leaves, so that nobody pays for a reply that it will not read."""
        if early := await self._reader.read(READ_SIZE):
            self._http.receive_data(early)
            await asyncio.Future()

    async def start_tls(self, context: ssl.SSLContext) -> None:
        await self.begin(200, [])
        await self._writer.start_tls(context)
        self._http = h11.Connection(h11.SERVER)

    async def switch_protocols(
        self, headers: Iterable[tuple[bytes, bytes]]
    ) -> tuple[asyncio.StreamReader, asyncio.StreamWriter]:
        await self._send(h11.InformationalResponse(status_code=101, headers=list(headers)))
        return self._reader, self._writer

    async def begin(
        self, status: int, headers: Iterable[tuple[bytes, bytes]], why: str = ""
    ) -> None:
        reason = why.encode("ascii", errors="replace")
        await self._send(h11.Response(status_code=status, headers=list(headers), reason=reason))

    async def write(self, chunk: bytes) -> None:
        await self._send(h11.Data(data=chunk))

    async def end(self) -> None:
        await self._send(h11.EndOfMessage())

    async def answer(self, status: int, content_type: str, content: bytes, why: str = "") -> None:
        length = b"%d" % len(content)
        headers = [(b"content-type", content_type.encode()), (b"content-length", length)]
        await self.begin(status, headers, why)
        await self.write(b"" if self._method == b"HEAD" else content)
        await self.end()

    async def refuse(self, refusal: HttpRefusal, request: h11.Request) -> None:
        """In whichever form the tool will show. pip shows only the status line."""
        if self._http.our_state is not h11.SEND_RESPONSE:
            return  # Too late for words: closing the connection cuts the reply short.
        reason = str(refusal)
        if dict(request.headers).get(b"user-agent", b"").startswith(b"git/"):
            await self.answer(refusal.status, "text/plain", f"{reason}\n".encode(), reason)
        else:
            error = {"code": refusal.status, "message": reason}
            body = json.dumps({"message": reason, "error": error}).encode()
            await self.answer(refusal.status, "application/json", body, reason)

    async def _next_event(self) -> object:
        while (event := self._http.next_event()) is h11.NEED_DATA:
            self._http.receive_data(await self._reader.read(READ_SIZE))
        return event

    async def _send(self, event: h11.Event) -> None:
        self._writer.write(self._http.send(event) or b"")
        await self._writer.drain()
