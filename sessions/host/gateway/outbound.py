"""The gateway's connections to the outside, through the machine's proxy if it has one."""

import asyncio
import socket
from collections.abc import AsyncIterator, Sequence
from contextlib import aclosing, asynccontextmanager, suppress
from functools import cache
from http.cookiejar import CookieJar, DefaultCookiePolicy
from typing import Any

import httpcore
import httpx

from admin_policy.networks import may_reach
from admin_policy.origins import origin_of
from admin_policy.replies import MAX_REPLY
from admin_policy.text import one_line
from admin_policy.tls import machine_trust
from sessions.host.gateway.downstream import HttpRefusal

MAX_REDIRECTS = 10
UNLIMITED = httpx.Limits(max_connections=None)


class PrivateAddress(HttpRefusal):
    pass


async def resolve(host: str) -> list[str]:
    found = await asyncio.get_running_loop().getaddrinfo(host, None, type=socket.SOCK_STREAM)
    return list(dict.fromkeys(str(address[0]) for *_, address in found))


async def permitted_addresses(host: str, networks: Sequence[str]) -> list[str]:
    addresses = await resolve(host)
    if permitted := [address for address in addresses if may_reach(address, networks)]:
        return permitted
    raise PrivateAddress(
        403,
        f"Crabfleet refused {host}: it has a private or local address. "
        "An owner can allow that address under Admin > Repos.",
    )


class CheckedAddresses(httpcore.AnyIOBackend):
    """Connects to the very address that it checked, so a name cannot change in between."""

    def __init__(self, networks: Sequence[str]) -> None:
        self._networks = networks

    async def connect_tcp(self, host: str, port: int, *args: Any, **options: Any) -> Any:
        try:
            *first, last = await permitted_addresses(host, self._networks)
        except OSError as error:
            raise httpcore.ConnectError(error) from error
        for address in first:
            with suppress(httpcore.ConnectError):
                return await super().connect_tcp(address, port, *args, **options)
        return await super().connect_tcp(last, port, *args, **options)


@cache
def client_for(networks: tuple[str, ...] | None) -> httpx.AsyncClient:
    """With None it goes anywhere. Connections are reused, so each set of networks has its own."""
    transport = None
    if networks is not None:
        transport = httpx.AsyncHTTPTransport(verify=machine_trust(), limits=UNLIMITED)
        transport._pool._network_backend = CheckedAddresses(networks)
    client = httpx.AsyncClient(
        transport=transport,
        verify=machine_trust(),
        timeout=httpx.Timeout(30, read=900),
        limits=UNLIMITED,
        # It serves many sandboxes, so it must remember nothing between requests.
        cookies=CookieJar(DefaultCookiePolicy(allowed_domains=[])),
    )
    client.headers.clear()
    return client


@asynccontextmanager
async def fetch(
    method: str,
    url: str,
    headers: httpx.Headers,
    body: bytes,
    *,
    networks: Sequence[str] = (),
    own_networks: Sequence[str] = (),
    trusted: bool = False,
    follow: bool = False,
    secret: str = "",
) -> AsyncIterator[httpx.Response]:
    """A `trusted` address comes from the server's settings, and may be anywhere.

    Neither that nor `own_networks` holds for another address that it redirects to.
    """
    where = "it"
    try:
        request = client_for(None).build_request(method, url, headers=headers, content=body)
        where, home = request.url.host, origin_of(str(request.url))
        for _ in range(MAX_REDIRECTS):
            at_home = origin_of(str(request.url)) == home
            permitted = (*networks, *(own_networks if at_home else ()))
            response = await _send(request, None if trusted and at_home else permitted)
            async with aclosing(response):
                if not (follow and response.next_request):
                    yield response
                    return
            request = response.next_request
        raise httpx.TooManyRedirects("too many redirects")
    except (httpx.HTTPError, httpx.InvalidURL) as error:
        cause = one_line(redacted(str(error) or type(error).__name__, secret))
        raise HttpRefusal(502, f"Crabfleet could not reach {where}: {cause}") from error


async def read_whole(response: httpx.Response) -> bytes:
    """Measured as it is unpacked, since all of a machine's sessions share the host's memory."""
    content = bytearray()
    async for chunk in response.aiter_bytes():
        content += chunk
        if len(content) > MAX_REPLY:
            raise HttpRefusal(
                502, f"{response.url.host} sent more than the limit of {MAX_REPLY >> 20} MiB"
            )
    return bytes(content)


async def _send(request: httpx.Request, networks: tuple[str, ...] | None) -> httpx.Response:
    if networks is not None and _goes_by_proxy(request.url):
        # The proxy resolves the name for itself, and may know names that this machine does not.
        with suppress(OSError):
            await permitted_addresses(request.url.host, networks)
        networks = None
    return await client_for(networks).send(request, stream=True)


def _goes_by_proxy(url: httpx.URL) -> bool:
    client = client_for(None)
    return client._transport_for_url(url) is not client._transport


def redacted(text: str, secret: str) -> str:
    """Providers quote a key that they do not accept."""
    return text.replace(secret, "[key]") if secret else text
