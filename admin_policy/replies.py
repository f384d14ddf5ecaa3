"""Reading other services' replies, up to a limit. Imports no Django."""

from contextlib import closing
from typing import Any

import httpx

from admin_policy.errors import Unavailable

MAX_REPLY = 32 * 1024 * 1024


class BoundedClient(httpx.Client):
    """A reply is measured as it is unpacked. One that the caller streams is theirs to bound."""

    def send(self, request: httpx.Request, *, stream: bool = False, **more: Any) -> httpx.Response:
        response = super().send(request, stream=True, **more)
        if stream:
            return response
        content = bytearray()
        with closing(response):
            for chunk in response.iter_bytes():
                content += chunk
                if len(content) > MAX_REPLY:
                    raise Unavailable(
                        f"{request.url.host} sent more than the limit of {MAX_REPLY >> 20} MiB"
                    )
        response.headers.pop("content-encoding", None)
        return httpx.Response(
            response.status_code,
            headers=response.headers,
            content=bytes(content),
            request=response.request,
        )
