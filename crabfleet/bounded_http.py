"""Refusing a request that is too large while it arrives, before any of it reaches a disk."""

import asyncio
import io
import json
import re
from http import HTTPStatus
from typing import Any

from daphne.http_protocol import WebRequest
from twisted.internet.address import UNIXAddress
from twisted.web.http import HTTPChannel

from relays.previews.addresses import Preview

KIB, MIB = 1024, 1024 * 1024
MAX_HEAD = 64 * KIB
MAX_BODY, MAX_UPLOAD = 8 * MIB, 48 * MIB
# By the end of the path, which a sub-path may come before.
OTHER_BODIES = {
    re.compile(rb"/(login|api/login/\w+|api/native/v1/auth/\w+)$"): 64 * KIB,  # Open to anyone.
    re.compile(rb"/app/cards/(new|[^/]+/edit)$"): MAX_UPLOAD,
    re.compile(rb"/interactive-sessions/[^/]+/clipboard$"): 10 * MIB,
}
MAX_FROM_HOST = 2048 * MIB  # A session's saved work, as large as a push may be.
LINGER_SECONDS = 5

Headers = list[tuple[bytes, bytes]]


def body_limit(host: str, target: bytes) -> int:
    if Preview.at(host):
        return MAX_UPLOAD
    path = target.partition(b"?")[0]
    return next((limit for route, limit in OTHER_BODIES.items() if route.search(path)), MAX_BODY)


def last_reply(status: HTTPStatus, headers: Headers, body: bytes) -> bytes:
    lines = [
        f"HTTP/1.1 {status.value} {status.phrase}".encode(),
        *(b"%s: %s" % header for header in headers),
        b"content-length: %d" % len(body),
        b"connection: close",
    ]
    return b"\r\n".join([*lines, b"", body])


class BoundedRequest(WebRequest):
    limit = MAX_BODY

    def __init__(self, *arguments: Any) -> None:
        # Django reads forms. Twisted would parse each one first, and refuses one with no fields.
        super().__init__(*arguments, parsePOSTFormSubmission=False)

    def gotLength(self, length: int | None) -> None:
        if length is None:  # It comes in chunks, and may yet prove too large.
            self.content = io.BytesIO()
        else:
            super().gotLength(length)

    def handleContentChunk(self, data: bytes) -> None:
        if self.content.tell() + len(data) > self.limit:
            self.content.close()
            raise BodyTooLarge
        super().handleContentChunk(data)


class BodyTooLarge(Exception):
    pass


class HeadTooLarge(Exception):
    pass


class BoundedChannel(HTTPChannel):
    MAX_LENGTH = totalHeadersSize = MAX_HEAD
    _has_refused = False

    def connectionMade(self) -> None:
        self.writable = asyncio.Event()
        """Clear while the client is behind in reading its reply."""
        self.writable.set()
        super().connectionMade()

    def pauseProducing(self) -> None:
        self.writable.clear()
        super().pauseProducing()

    def resumeProducing(self) -> None:
        self.writable.set()
        super().resumeProducing()

    def connectionLost(self, reason: Any) -> None:
        self.writable.set()
        super().connectionLost(reason)

    def dataReceived(self, data: bytes) -> None:
        if self._has_refused:
            return
        try:
            super().dataReceived(data)
        except HeadTooLarge:
            what = "the request's address with its headers"
            self._refuse(HTTPStatus.REQUEST_HEADER_FIELDS_TOO_LARGE, what, MAX_HEAD)
        except BodyTooLarge:
            limit = self.requests[-1].limit
            self._refuse(HTTPStatus.REQUEST_ENTITY_TOO_LARGE, "the request", limit)

    def lineReceived(self, line: bytes) -> None:
        if self._receivedHeaderSize + len(line) > MAX_HEAD:
            raise HeadTooLarge
        super().lineReceived(line)

    def lineLengthExceeded(self, line: bytes) -> None:
        raise HeadTooLarge

    def allHeadersReceived(self) -> None:
        request = self.requests[-1]
        if self._path.startswith(b"/internal/") and isinstance(request.host, UNIXAddress):
            request.limit = MAX_FROM_HOST
        else:
            host = request.getHeader(b"host") or b""
            request.limit = body_limit(host.decode("latin-1"), self._path)
        if (self.length or 0) > request.limit:
            raise BodyTooLarge
        super().allHeadersReceived()

    def _refuse(self, status: HTTPStatus, what: str, limit: int) -> None:
        size = f"{limit // MIB} MiB" if limit >= MIB else f"{limit // KIB} KiB"
        error = json.dumps({"error": f"{what} is larger than the limit of {size}"})
        headers = [(b"content-type", b"application/json; charset=utf-8")]
        self._has_refused = True
        self.transport.write(last_reply(status, headers, error.encode()))
        # Most clients send everything before they read. Hanging up on them would lose the reply.
        self.transport.loseWriteConnection()
        self.setTimeout(LINGER_SECONDS)
