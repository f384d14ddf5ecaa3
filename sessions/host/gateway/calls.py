"""One request from a sandbox, and the ways to answer it."""

import json
from collections.abc import AsyncIterator, Iterable
from dataclasses import dataclass
from typing import IO, TYPE_CHECKING, Protocol
from urllib.parse import unquote

import httpx

from sessions.host.gateway.downstream import Downstream, HttpRefusal
from sessions.host.ledger import Ledger
from sessions.wire.orders import Egress

if TYPE_CHECKING:
    from sessions.host.repositories import Repositories

HOP_HEADERS = {b"connection", b"keep-alive", b"te", b"trailer", b"transfer-encoding", b"upgrade"}
NOT_SENT_UP = HOP_HEADERS | {b"content-length", b"expect", b"host", b"proxy-authorization"}
NOT_SENT_UP |= {b"proxy-connection"}
CREDENTIALS = {b"authorization", b"cookie", b"x-api-key", b"x-goog-api-key"}
CREDENTIALS |= {b"openai-organization", b"openai-project"}
NOT_SENT_DOWN = HOP_HEADERS | {b"alt-svc"}

Headers = Iterable[tuple[bytes, bytes]]


class Caller(Protocol):
    """The session that a socket belongs to."""

    session_id: str
    ledger: Ledger
    web: httpx.AsyncClient

    @property
    def repositories(self) -> "Repositories": ...

    async def egress(self, *, fresh: bool = False) -> Egress: ...

    async def doubt(self) -> str: ...

    def note_refusal(self, reason: str) -> None: ...


@dataclass
class Call:
    client: Downstream
    caller: Caller
    method: str
    origin: str
    """Such as `https://pypi.org`. Empty if it is addressed to the gateway itself."""
    target: str
    headers: httpx.Headers
    upload: IO[bytes]

    def __post_init__(self) -> None:
        # An address upstream may have a path, which ".." would climb out of.
        if not self.target.startswith("/") or ".." in unquote(self.path).split("/"):
            raise HttpRefusal(400, "The request's path is not valid")

    @property
    def path(self) -> str:
        return self.target.partition("?")[0]

    @property
    def host(self) -> str:
        return self.origin.partition("://")[2]

    def body(self) -> bytes:
        self.upload.seek(0)
        return self.upload.read()

    def anonymous_headers(self) -> httpx.Headers:
        return httpx.Headers(without(self.headers.raw, NOT_SENT_UP | CREDENTIALS))

    async def answer(self, content_type: str, content: bytes, status: int = 200) -> None:
        await self.client.answer(status, content_type, content)

    async def answer_json(self, content: object, content_type: str = "application/json") -> None:
        await self.answer(content_type, json.dumps(content).encode())

    async def pass_on(
        self,
        response: httpx.Response,
        chunks: AsyncIterator[bytes] | None = None,
        private: frozenset[bytes] = frozenset([b"set-cookie"]),
    ) -> None:
        headers = without(response.headers.raw, NOT_SENT_DOWN | private)
        await self.client.begin(response.status_code, headers)
        async for chunk in chunks or response.aiter_raw():
            await self.client.write(chunk)
        await self.client.end()


def without(headers: Headers, unwanted: set[bytes]) -> list[tuple[bytes, bytes]]:
    return [(name, value) for name, value in headers if name.lower() not in unwanted]
