"""The egress gateway: a sandbox's only way out. The socket that a request came on says whose."""

import asyncio
import io
import re
import socket
import tempfile
from collections.abc import Coroutine
from contextlib import suppress
from typing import IO

import h11
import httpx

from admin_policy.origins import origin_of
from sessions.agents.providers import PROVIDERS
from sessions.host.gateway import git_http, github_api, hosts, inference, supervision
from sessions.host.gateway.calls import Call, Caller
from sessions.host.gateway.certificates import Authority
from sessions.host.gateway.downstream import Downstream, HttpRefusal
from sessions.host.gateway.outbound import PrivateAddress

HOST = re.compile(r"([a-z0-9_.-]{1,253}|\[[0-9a-f:]+\])(:\d+)?")
MAX_CONNECTIONS = 128
MAX_BODY, MAX_PUSH = 64 * 1024 * 1024, 2 * 1024 * 1024 * 1024


class Gateway:
    def __init__(self, authority: Authority) -> None:
        self._authority = authority
        self._replies: set[asyncio.Task[None]] = set()
        self._retiring = False

    async def serve(self, listener: socket.socket, caller: Caller) -> asyncio.Server:
        open_connections = 0

        async def accept(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
            nonlocal open_connections
            open_connections += 1
            try:
                with suppress(OSError, h11.ProtocolError, httpx.InvalidURL, asyncio.CancelledError):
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
        tunnel = ""
        while (request := await client.next_request()) and not self._retiring:
            method, target = request.method.decode(), request.target.decode()
            try:
                with await _upload(client, method, target) as upload:
                    if method == "CONNECT" and not tunnel:
                        origin = await _allowed_origin(f"https://{target}", caller)
                        await client.start_tls(self._authority.context_for(httpx.URL(origin).host))
                        tunnel = origin
                        continue
                    origin = tunnel and await _allowed_origin(tunnel, caller)
                    if target.startswith("http://") and not tunnel:
                        origin = await _allowed_origin(target, caller)
                        target = f"/{target.removeprefix('http://').partition('/')[2]}"
                    headers = httpx.Headers(request.headers.raw_items())
                    call = Call(client, caller, method, origin, target, headers, upload)
                    if supervision.is_for_terminal(call):  # Not a reply to wait for on retiring.
                        await supervision.relay_terminal(call)
                        return
                    await self._while_wanted(client, _route_with_latest_rules(call))
            except HttpRefusal as refusal:
                if refusal.status == 403:
                    caller.note_refusal(str(refusal))
                await client.refuse(refusal, request)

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


async def _upload(client: Downstream, method: str, target: str) -> IO[bytes]:
    is_push = target.endswith("/git-receive-pack") or (method == "PUT" and "/info/lfs/" in target)
    file = tempfile.TemporaryFile(buffering=0) if is_push else io.BytesIO()  # noqa: SIM115
    await client.read_body(file, MAX_PUSH if is_push else MAX_BODY)
    return file


async def _allowed_origin(url: str, caller: Caller) -> str:
    origin = origin_of(url)
    if not HOST.fullmatch(origin.partition("://")[2]):
        raise HttpRefusal(400, "That is not a host name")
    try:
        hosts.require_allowed(origin, await caller.egress())
    except HttpRefusal:  # An owner may have added it just now.
        hosts.require_allowed(origin, await caller.egress(fresh=True))
    return origin


async def _route_with_latest_rules(call: Call) -> None:
    try:
        await _route(call)
    except PrivateAddress:  # An owner may have allowed it just now.
        await call.caller.egress(fresh=True)
        await _route(call)


async def _route(call: Call) -> None:
    egress, service = await call.caller.egress(), call.path.split("/")[1]
    if git_http.repo_address(call) in egress.repos or (not call.origin and service == "git"):
        await git_http.serve(call)
    elif not isinstance(call.upload, io.BytesIO):
        raise HttpRefusal(403, "Crabfleet sandboxes can push only to the session's own repo")
    elif egress.github and github_api.is_addressed(call, egress.github):
        await github_api.relay(call, egress.github)
    elif call.origin:
        await hosts.relay(call, egress)
    elif supervision.is_addressed(call):
        await supervision.relay(call)
    elif service in PROVIDERS:
        await inference.relay(call, PROVIDERS[service])
    elif service == "mcp":
        await hosts.relay_to_mcp_server(call, egress)
    else:
        raise HttpRefusal(403, "Crabfleet's gateway has nothing at that path")
