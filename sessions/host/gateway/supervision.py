"""The agent API, for a sandbox. The gateway adds the session's token, so none is ever inside."""

import asyncio
from contextlib import aclosing, suppress

import httpcore
import httpx

from sessions.host.gateway.calls import Call
from sessions.host.gateway.downstream import READ_SIZE, HttpRefusal

TERMINAL = "/api/terminal/ws"
PASSED = ("accept", "content-type")
HANDSHAKE = ("connection", "upgrade", "sec-websocket-key", "sec-websocket-version")


def is_addressed(call: Call) -> bool:
    return not call.origin and (call.path == "/healthz" or call.path.startswith("/api/agent/"))


def is_for_terminal(call: Call) -> bool:
    return not call.origin and call.path == TERMINAL


async def relay(call: Call) -> None:
    async with aclosing(await _send(call, PASSED)) as response:
        await call.pass_on(response)


async def relay_terminal(call: Call) -> None:
    """Bytes pass only after web's 101. Before it, they could be a second request."""
    async with aclosing(await _send(call, HANDSHAKE)) as response:
        if response.status_code != httpx.codes.SWITCHING_PROTOCOLS:
            await call.pass_on(response)
            return
        reader, writer = await call.client.switch_protocols(response.headers.raw)
        web = response.extensions["network_stream"]

        async def upwards() -> None:
            while data := await reader.read(READ_SIZE):
                await web.write(data)

        async def downwards() -> None:
            while data := await web.read(READ_SIZE):
                writer.write(data)
                await writer.drain()

        directions = [asyncio.create_task(upwards()), asyncio.create_task(downwards())]
        try:
            with suppress(httpcore.NetworkError):
                await next(asyncio.as_completed(directions))
        finally:
            for direction in directions:
                direction.cancel()


async def _send(call: Call, passed: tuple[str, ...]) -> httpx.Response:
    caller = call.caller
    if not (token := (await caller.egress()).agent_token):
        raise HttpRefusal(403, "This session can neither start nor steer others")
    headers = {name: call.headers[name] for name in passed if name in call.headers} | {
        "authorization": f"Bearer {token}",
        "x-crabfleet-session-id": caller.session_id,
    }
    request = caller.web.build_request(
        call.method, call.target, headers=headers, content=call.body()
    )
    try:
        return await caller.web.send(request, stream=True)
    except httpx.TransportError:
        raise HttpRefusal(503, "Crabfleet's server is not answering just now") from None
