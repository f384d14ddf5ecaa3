"""The egress gateway: a sandbox's only way out. The socket that a request came on says whose."""

import asyncio
import socket
import time
from collections.abc import AsyncIterator, Coroutine, Iterable
from contextlib import aclosing, suppress
from http.cookiejar import CookieJar, DefaultCookiePolicy
from typing import Protocol

import h11
import httpx

from admin_policy.text import one_line
from sessions.agents.limits import limit_in_reply
from sessions.host.gateway import routes
from sessions.host.gateway.certificates import Authority
from sessions.host.gateway.downstream import Downstream
from sessions.host.gateway.meter import UsageReader, model_asked_for
from sessions.host.gateway.routes import Refusal, Route
from sessions.host.ledger import Ledger
from sessions.wire.orders import Egress, Limit, Spending

MAX_CONNECTIONS = 128
# In seconds. Codex waits five minutes for a reply; a longer limit pauses the run instead.
RATE_LIMIT_PAUSES, LONGEST_WAIT = (1, 2, 5, 15), 60
HOP_HEADERS = {b"connection", b"keep-alive", b"te", b"trailer", b"transfer-encoding", b"upgrade"}
NOT_SENT_UP = HOP_HEADERS | {
    b"authorization",
    b"content-length",
    b"cookie",
    b"expect",
    b"host",
    b"openai-organization",
    b"openai-project",
    b"proxy-authorization",
    b"proxy-connection",
}
NOT_SENT_DOWN = HOP_HEADERS | {b"set-cookie", b"alt-svc"}

Headers = Iterable[tuple[bytes, bytes]]


class Caller(Protocol):
    """The session that a socket belongs to."""

    ledger: Ledger

    async def egress(self) -> Egress: ...


class Gateway:
    def __init__(self, authority: Authority) -> None:
        self._authority = authority
        self._replies: set[asyncio.Task[None]] = set()
        self._retiring = False
        self._client = httpx.AsyncClient(
            timeout=httpx.Timeout(30, read=900),
            limits=httpx.Limits(max_connections=None),
            # One client serves every sandbox, so it must remember nothing between requests.
            cookies=CookieJar(DefaultCookiePolicy(allowed_domains=[])),
        )
        self._client.headers.clear()

    async def serve(self, listener: socket.socket, caller: Caller) -> asyncio.Server:
        open_connections = 0

        async def accept(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
            nonlocal open_connections
            open_connections += 1
            try:
                with suppress(OSError, h11.ProtocolError, asyncio.CancelledError):
                    if open_connections <= MAX_CONNECTIONS:  # One sandbox cannot starve the rest.
                        await self._converse(Downstream(reader, writer), caller)
            finally:
                open_connections -= 1
                writer.close()

        return await asyncio.start_server(accept, sock=listener, backlog=1024)

    async def retire(self) -> None:
        """Finish the replies under way. New requests reconnect, and reach the next host."""
        self._retiring = True
        if self._replies:
            await asyncio.wait(self._replies)

    async def _converse(self, client: Downstream, caller: Caller) -> None:
        tunnel_host = ""
        while (request := await client.next_request()) and not self._retiring:
            method, target = request.method.decode(), request.target.decode()
            try:
                body = await client.body()
                if method == "CONNECT" and not tunnel_host:
                    host, _, port = target.lower().rpartition(":")
                    routes.check_host(host, port)
                    await client.start_tls(self._authority.context_for(host))
                    tunnel_host = host
                    continue
                if tunnel_host:
                    route = routes.registry_route(
                        tunnel_host, method, target, await caller.egress()
                    )
                else:
                    route = routes.model_route(method, target, await caller.egress())
                await self._while_wanted(
                    client, self._relay(client, route, request, body, caller.ledger)
                )
            except Refusal as refusal:
                await client.refuse(refusal, request.method)

    async def _while_wanted(self, client: Downstream, relay: Coroutine[None, None, None]) -> None:
        reply = asyncio.create_task(relay)
        self._replies.add(reply)
        reply.add_done_callback(self._replies.discard)
        hung_up = asyncio.create_task(client.hung_up())
        await asyncio.wait([reply, hung_up], return_when=asyncio.FIRST_COMPLETED)
        hung_up.cancel()
        reply.cancel()
        await asyncio.gather(hung_up, return_exceptions=True)
        await reply

    async def _relay(
        self, client: Downstream, route: Route, request: h11.Request, body: bytes, ledger: Ledger
    ) -> None:
        headers = httpx.Headers(_without(request.headers, NOT_SENT_UP))
        if route.key:
            headers["authorization"] = f"Bearer {route.key}"
            headers["accept-encoding"] = "identity"  # So that the reply can be metered.
        try:
            method = request.method.decode()
            outgoing = self._client.build_request(method, route.url, headers=headers, content=body)
            if route.key:
                response = await self._send_to_model(outgoing)
            else:  # A registry may redirect to its storage, which a sandbox could not follow.
                response = await self._client.send(outgoing, stream=True, follow_redirects=True)
            async with aclosing(response):
                if route.key and response.status_code >= 300:
                    await response.aread()
                    await _pass_on_model_error(client, response, route.key, ledger)
                    return
                await client.begin(
                    response.status_code, _without(response.headers.raw, NOT_SENT_DOWN)
                )
                chunks = _metered(response, body, ledger) if route.key else response.aiter_raw()
                async for chunk in chunks:
                    await client.write(chunk)
                await client.end()
        except (httpx.HTTPError, httpx.InvalidURL) as error:
            where = "the model provider" if route.key else "the registry"
            cause = _redacted(str(error) or type(error).__name__, route.key)
            raise Refusal(502, f"Crabfleet could not reach {where}: {one_line(cause)}") from error

    async def _send_to_model(self, request: httpx.Request) -> httpx.Response:
        """Waits out a passing rate limit, on which Codex would give up at once."""
        for pause in RATE_LIMIT_PAUSES:
            response = await self._client.send(request, stream=True)
            if response.status_code != 429:
                return response
            await response.aread()
            now = time.time()
            resets_at = limit_in_reply(429, response.headers, response.text, now)
            if resets_at is None or resets_at > now + LONGEST_WAIT:
                return response
            await asyncio.sleep(max(pause, resets_at - now))
        return await self._client.send(request, stream=True)


async def _metered(
    response: httpx.Response, request: bytes, ledger: Ledger
) -> AsyncIterator[bytes]:
    def note(found: list[Spending]) -> None:
        for spending in found:
            spending.model = spending.model or model_asked_for(request)
            ledger.note_spending(spending)

    reader = UsageReader(response.headers.get("content-type", ""))
    async for chunk in response.aiter_raw():
        note(reader.feed(chunk))  # Before the agent can see the end, and leave.
        yield chunk
    note(reader.finish())


async def _pass_on_model_error(
    client: Downstream, response: httpx.Response, key: str, ledger: Ledger
) -> None:
    status = response.status_code
    if status == 400 or status >= 500:  # The agent acts on these: it compacts, or it retries.
        await client.begin(status, [(b"content-type", b"application/json")])
        await client.write(_redacted(response.text, key).encode())
        await client.end()
        return
    # Codex hides the text of other refusals, or retries them in vain. It shows a 400 at once.
    explanation = response.text
    with suppress(ValueError, LookupError, TypeError):
        explanation = str(response.json()["error"]["message"])
    explanation = one_line(_redacted(explanation, key))
    if resets_at := limit_in_reply(status, response.headers, response.text, time.time()):
        ledger.note_limit(Limit(reason=explanation, resets_at=resets_at))
    raise Refusal(400, f"The model provider refused the request ({status}): {explanation}")


def _redacted(text: str, key: str) -> str:
    """Providers quote a key that they do not accept."""
    return text.replace(key, "[key]") if key else text


def _without(headers: Headers, unwanted: set[bytes]) -> list[tuple[bytes, bytes]]:
    return [(name, value) for name, value in headers if name.lower() not in unwanted]
