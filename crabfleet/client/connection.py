"""Requests and sockets to one server, with whatever goes wrong turned into a Failure."""

import json
import ssl
from contextlib import ExitStack
from functools import cache
from typing import TYPE_CHECKING, Any, Self

import httpx

from admin_policy.origins import is_loopback
from crabfleet.client import Json
from crabfleet.client.endpoints import PERSON, Endpoint
from crabfleet.client.errors import Failure, Missing, NotAllowed, Unreachable

if TYPE_CHECKING:
    from websockets.asyncio.client import ClientConnection


TIMEOUT = httpx.Timeout(120, connect=10)
MAX_MESSAGE = 17 * 1024 * 1024
FAILURES = {403: NotAllowed, 404: Missing, 502: Unreachable, 503: Unreachable, 504: Unreachable}

tls = cache(httpx.create_ssl_context)


class Connection:
    def __init__(self, endpoint: Endpoint) -> None:
        self.endpoint = endpoint
        self._held = ExitStack()
        self._socket = None
        self._base = endpoint.url
        if endpoint.socket:
            from sessions.wire.unix import short_address  # Only Linux can import it.

            self._socket = self._held.enter_context(short_address(endpoint.socket))
            self._base = "http://localhost"
        self._uses_proxy = not is_loopback(self._base)
        self._tls: ssl.SSLContext | None = tls() if self._base.startswith("https:") else None
        verify = self._tls or False  # Plain HTTP need not wait for certificates to load.
        self._http = httpx.AsyncClient(
            base_url=self._base,
            headers=endpoint.headers,
            timeout=TIMEOUT,
            verify=verify,
            trust_env=self._uses_proxy,
            transport=httpx.AsyncHTTPTransport(uds=self._socket, verify=verify)
            if self._socket
            else None,
        )

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        with self._held:
            await self._http.aclose()

    async def send(
        self, method: str, path: str, body: Json | None = None, query: Json | None = None
    ) -> httpx.Response:
        """Whatever the status. `path` starts at the site's root."""
        content = None if body is None else json.dumps(body)
        headers = {} if body is None else {"Content-Type": "application/json"}
        try:
            return await self._http.request(
                method, path, content=content, headers=headers, params=query
            )
        except (httpx.ConnectError, httpx.ConnectTimeout) as error:
            raise self._unreachable(error) from error
        except httpx.RequestError as error:
            doubt = "" if method == "GET" else " It may have been done: look before you try again."
            raise Unreachable(f"{self.endpoint.url} did not answer.{doubt}") from error

    async def call(
        self, method: str, path: str, body: Json | None = None, query: Json | None = None
    ) -> Json:
        return self.read(await self.send(method, path, body, query))

    def require_success(self, response: httpx.Response) -> httpx.Response:
        if not response.is_success:
            raise self._refusal(response.status_code, response.content)
        return response

    def read(self, response: httpx.Response) -> Json:
        try:
            return dict(self.require_success(response).json())
        except (ValueError, TypeError) as error:
            raise Failure(f"{self.endpoint.url} does not answer as Crabfleet does.") from error

    async def open_socket(self, path: str, subprotocol: str = "") -> "ClientConnection":
        from websockets import InvalidStatus, Subprotocol, WebSocketException
        from websockets.asyncio.client import connect

        route: dict[str, Any] = {"unix": True, "path": self._socket} if self._socket else {}
        try:
            return await connect(
                self._base.replace("http", "ws", 1) + path,
                additional_headers=self.endpoint.headers,
                subprotocols=[Subprotocol(subprotocol)] if subprotocol else None,
                compression=None,
                max_size=MAX_MESSAGE,
                close_timeout=2,
                proxy=True if self._uses_proxy else None,
                ssl=self._tls,
                **route,
            )
        except InvalidStatus as error:
            raise self._refusal(error.response.status_code, bytes(error.response.body)) from error
        except (OSError, WebSocketException) as error:
            raise self._unreachable(error) from error

    def _unreachable(self, error: Exception) -> Unreachable:
        if socket := self.endpoint.socket:
            return Unreachable(
                f"Crabfleet is not running on {socket.parents[1]}. Start it with `crabfleet up`."
            )
        return Unreachable(f"Cannot reach {self.endpoint.url}: {str(error) or 'no answer'}.")

    def _refusal(self, status: int, body: bytes) -> Failure:
        try:
            cause = str(json.loads(body)["error"])
        except (ValueError, TypeError, KeyError):
            cause = f"{self.endpoint.url} answered with HTTP status {status}"
        if status != httpx.codes.UNAUTHORIZED:
            return FAILURES.get(status, Failure)(cause)
        if self.endpoint.prefix == PERSON:
            return NotAllowed(f"{cause}. Run `crabfleet login {self.endpoint.url}`.")
        return NotAllowed(cause)
