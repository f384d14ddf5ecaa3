"""The egress gateway: a sandbox's only way out. The socket that a request came on says whose."""

import asyncio
import socket
from collections.abc import Awaitable, Callable, Iterable
from contextlib import aclosing, suppress
from http.cookiejar import CookieJar, DefaultCookiePolicy

import h11
import httpx

from admin_policy.text import one_line
from sessions.host.gateway import routes
from sessions.host.gateway.certificates import Authority
from sessions.host.gateway.downstream import Downstream
from sessions.host.gateway.routes import Refusal, Route
from sessions.wire.orders import Egress

MAX_CONNECTIONS = 128
RATE_LIMIT_PAUSES = (1, 2, 5, 15, 40)  # Seconds. Codex waits five minutes for a reply.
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

    async def serve(
        self, listener: socket.socket, egress: Callable[[], Awaitable[Egress]]
    ) -> asyncio.Server:
        open_connections = 0

        async def accept(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
            nonlocal open_connections
            open_connections += 1
            try:
                with suppress(OSError, h11.ProtocolError, asyncio.CancelledError):
                    if open_connections <= MAX_CONNECTIONS:  # One sandbox cannot starve the rest.
                        await self._converse(Downstream(reader, writer), egress)
            finally:
                open_connections -= 1
                writer.close()

        return await asyncio.start_server(accept, sock=listener, backlog=1024)

    async def retire(self) -> None:
        """Finish the replies under way. New requests reconnect, and reach the next host."""
        self._retiring = True
        if self._replies:
            await asyncio.wait(self._replies)

    async def _converse(self, client: Downstream, egress: Callable[[], Awaitable[Egress]]) -> None:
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
                    route = routes.registry_route(tunnel_host, method, target, await egress())
                else:
                    route = routes.model_route(method, target, await egress())
                await self._relay_while_wanted(client, route, request, body)
            except Refusal as refusal:
                await client.refuse(refusal, request.method)

    async def _relay_while_wanted(
        self, client: Downstream, route: Route, request: h11.Request, body: bytes
    ) -> None:
        reply = asyncio.create_task(self._relay(client, route, request, body))
        self._replies.add(reply)
        reply.add_done_callback(self._replies.discard)
        hung_up = asyncio.create_task(client.hung_up())
        await asyncio.wait([reply, hung_up], return_when=asyncio.FIRST_COMPLETED)
        hung_up.cancel()
        reply.cancel()
        await asyncio.gather(hung_up, return_exceptions=True)
        await reply

    async def _relay(
        self, client: Downstream, route: Route, request: h11.Request, body: bytes
    ) -> None:
        headers = httpx.Headers(_without(request.headers, NOT_SENT_UP))
        if route.key:
            headers["authorization"] = f"Bearer {route.key}"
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
                    await _pass_on_model_error(client, response, route.key)
                    return
                await client.begin(
                    response.status_code, _without(response.headers.raw, NOT_SENT_DOWN)
                )
                async for chunk in response.aiter_raw():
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
            if response.status_code != 429 or b"quota" in await response.aread():
                return response
            asked = response.headers.get("retry-after", "")
            await asyncio.sleep(
                min(int(asked), max(RATE_LIMIT_PAUSES)) if asked.isdecimal() else pause
            )
        return await self._client.send(request, stream=True)


async def _pass_on_model_error(client: Downstream, response: httpx.Response, key: str) -> None:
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
    raise Refusal(400, f"The model provider refused the request ({status}): {explanation}")


def _redacted(text: str, key: str) -> str:
    """Providers quote a key that they do not accept."""
    return text.replace(key, "[key]") if key else text


def _without(headers: Headers, unwanted: set[bytes]) -> list[tuple[bytes, bytes]]:
    return [(name, value) for name, value in headers if name.lower() not in unwanted]
