"""The ASGI application for previews' hosts. No request to one ever reaches Django's views."""

import asyncio
import socket
from collections.abc import Awaitable, Callable, Coroutine
from contextlib import suppress
from typing import Any

import h11
import websockets
from channels.db import database_sync_to_async
from django.core.cache import caches
from django.http import parse_cookie

from admin_policy.errors import Forbidden, Refusal, Unavailable
from admin_policy.rates import Seats
from admin_policy.sockets import RECHECK_SECONDS, Message
from admin_policy.tokens import digest_of
from relays import keepers
from relays.previews import headers, passes
from relays.previews.addresses import Preview
from sessions import lines
from sessions.access import Access
from sessions.wire.frames import MAX_FRAME
from sessions.wire.lines import Target

READ_SIZE = 256 * 1024
# A page loads hundreds of modules at once, and they share one look at the database.
VERDICT_SECONDS = 1
OPEN_VISITS = Seats("requests and sockets open to this session's previews", limit=2000)


class Visit:
    """One HTTP request, or one WebSocket."""

    def __init__(
        self,
        preview: Preview,
        scope: Message,
        receive: Callable[[], Awaitable[Message]],
        send: Callable[[Message], Awaitable[None]],
    ) -> None:
        self._preview, self._scope, self._receive, self._send = preview, scope, receive, send
        self._headers = {
            name.decode("latin-1"): value.decode("latin-1") for name, value in scope["headers"]
        }
        self._is_socket = scope["type"] == "websocket"
        self._only_reads = scope.get("method") in ("GET", "HEAD")
        self._target: bytes = scope["raw_path"] + (b"?" + scope["query_string"]).rstrip(b"?")
        self._answered = False

    async def serve(self) -> None:
        try:
            if self._scope["path"] == passes.ENTRANCE and not self._is_socket:
                await self._enter()
                return
            self._refuse_other_sites()
            await self._require_access()
            with OPEN_VISITS.taken_by(self._preview.key), await self._dial() as app:
                relay = self._relay_socket if self._is_socket else self._relay_request
                await _first_of(relay(app), self._keep_checking())
        except Refusal as refusal:
            await self._give_up(refusal.status, str(refusal))
        except (OSError, h11.ProtocolError, websockets.WebSocketException, ValueError):
            await self._give_up(502, f"The app on port {self._preview.port} gave no proper answer.")

    async def _enter(self) -> None:
        preview, ticket = self._preview, self._scope["query_string"].decode("latin-1")
        secret = await database_sync_to_async(passes.redeem)(preview, ticket)
        cookie = f"{preview.cookie_name}={secret}; Path=/; HttpOnly; SameSite=Lax"
        cookie += "; Secure" if preview.is_secure else ""
        await self._answer(303, [(b"location", b"/"), (b"set-cookie", cookie.encode())], b"")

    def _refuse_other_sites(self) -> None:
        """Previews can share a site, and so would send each other's cookies."""
        foreign = self._headers.get("origin", self._preview.origin) != self._preview.origin
        foreign |= self._headers.get("sec-fetch-site") in ("same-site", "cross-site")
        if foreign and not (self._only_reads and self._headers.get("sec-fetch-dest") == "document"):
            raise Forbidden("Requests from other sites are not allowed.")

    async def _require_access(self) -> None:
        secret = parse_cookie(self._headers.get("cookie", "")).get(self._preview.cookie_name, "")
        key = digest_of(f"{self._preview} {secret}")
        if (level := caches["memory"].get(key)) is None:
            level = await database_sync_to_async(passes.access_with)(self._preview, secret)
            caches["memory"].set(key, level, VERDICT_SECONDS)
        # An app such as a notebook runs code for anyone who can post to it, or open its socket.
        if level < Access.CONTROL and not self._only_reads:
            raise Forbidden("You can look at this preview. To use it, ask for control.")

    async def _keep_checking(self) -> None:
        while True:
            await asyncio.sleep(RECHECK_SECONDS - VERDICT_SECONDS)
            await self._require_access()

    async def _dial(self) -> socket.socket:
        key, port = self._preview.key, self._preview.port
        if (machine := caches["memory"].get(f"machine of {key}")) is None:
            machine = await keepers.machine_of(key)
            caches["memory"].set(f"machine of {key}", machine, VERDICT_SECONDS)
        try:
            return await lines.open_socket(machine, Target(kind="port", name=key, port=port))
        except OSError as error:
            raise Unavailable(f"Nothing listens on port {port} in {key}.") from error

    async def _relay_request(self, app: socket.socket) -> None:
        app.setblocking(False)
        body = bytearray()
        while (part := await self._receive())["type"] == "http.request":
            body += part.get("body", b"")
            if not part.get("more_body"):
                await _first_of(self._exchange(app, bytes(body)), self._browser_left())
                return

    async def _browser_left(self) -> None:
        await self._receive()

    async def _exchange(self, app: socket.socket, body: bytes) -> None:
        loop, http = asyncio.get_running_loop(), h11.Connection(h11.CLIENT)
        own = [(b"host", b"localhost:%d" % self._preview.port), (b"connection", b"close")]
        own += [] if self._only_reads and not body else [(b"content-length", b"%d" % len(body))]
        sent = own + headers.to_app(self._scope["headers"], self._preview)
        request = h11.Request(method=self._scope["method"], target=self._target, headers=sent)
        with suppress(ConnectionError):  # It may answer before it has read everything.
            await loop.sock_sendall(app, (http.send(request) or b"") + body)
        while not isinstance(event := http.next_event(), h11.EndOfMessage):
            if event is h11.NEED_DATA:
                http.receive_data(await loop.sock_recv(app, READ_SIZE))
            elif isinstance(event, h11.Response):
                await self._begin(event.status_code, headers.from_app(event.headers, self._preview))
            elif isinstance(event, h11.Data):
                chunk = {"body": bytes(event.data), "more_body": True}
                await self._send({"type": "http.response.body", **chunk})
            elif not isinstance(event, h11.InformationalResponse):
                raise ConnectionError
        await self._send({"type": "http.response.body"})

    async def _relay_socket(self, app: socket.socket) -> None:
        await self._receive()
        sent = headers.to_app(self._scope["headers"], self._preview)
        async with websockets.connect(
            f"ws://localhost:{self._preview.port}{self._target.decode('latin-1')}",
            sock=app,
            additional_headers=[
                (name.decode("latin-1"), value.decode("latin-1")) for name, value in sent
            ],
            subprotocols=self._scope["subprotocols"] or None,
            user_agent_header=None,
            compression=None,
            ping_interval=None,
            close_timeout=1,
            max_size=MAX_FRAME,
            max_queue=4,
        ) as inner:
            self._answered = True
            await self._send({"type": "websocket.accept", "subprotocol": inner.subprotocol})
            await _first_of(self._pass_in(inner), self._pass_out(inner))
        # Servers may send only some of the codes that they can be told.
        code = inner.close_code or 0
        await self._send({"type": "websocket.close", "code": code if code >= 3000 else 1000})

    async def _pass_in(self, inner: websockets.ClientConnection) -> None:
        while (message := await self._receive())["type"] == "websocket.receive":
            await inner.send(
                message.get("bytes", b"") if message.get("text") is None else message["text"]
            )

    async def _pass_out(self, inner: websockets.ClientConnection) -> None:
        async for message in inner:
            kind = "text" if isinstance(message, str) else "bytes"
            await self._send({"type": "websocket.send", kind: message})

    async def _begin(self, status: int, fields: headers.Headers) -> None:
        self._answered = True
        await self._send({"type": "http.response.start", "status": status, "headers": fields})

    async def _answer(self, status: int, fields: headers.Headers, body: bytes) -> None:
        await self._begin(status, [*fields, (b"cache-control", b"no-store")])
        await self._send({"type": "http.response.body", "body": body})

    async def _give_up(self, status: int, reason: str) -> None:
        if self._is_socket:
            await self._send({"type": "websocket.close"})
        elif self._answered:
            await self._send({"type": "http.response.abort"})
        else:
            await self._answer(
                status, [(b"content-type", b"text/plain; charset=utf-8")], reason.encode()
            )


async def _first_of(*jobs: Coroutine[Any, Any, None]) -> None:
    tasks = [asyncio.create_task(job) for job in jobs]
    try:
        await next(asyncio.as_completed(tasks))
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
