"""What is changed in a request on its way to a previewed app, and in the reply."""

import re
from collections.abc import Iterable

from relays.previews.addresses import Preview
from sessions.host.gateway.calls import HOP_HEADERS, NOT_SENT_DOWN, without

Headers = list[tuple[bytes, bytes]]

# A proxy in front may add its secret, and the name of whoever signed in, to every request.
NOT_FOR_APPS = re.compile(
    rb"host|cookie|expect|content-length|forwarded|x-forwarded-.*|x-crabfleet-.*|sec-websocket-.*"
)
OUR_COOKIE = re.compile(rb"\s*(__Host-)?(crabfleet_preview|crabbox_session|crabbox_csrf)\s*=")
DOMAIN = re.compile(rb";\s*domain\s*=[^;]*", re.IGNORECASE)


def to_app(headers: Headers, preview: Preview) -> Headers:
    outer, inner = preview.origin.encode(), preview.inner_origin.encode()
    passed = [
        (name, value.replace(outer, inner, 1) if name in (b"origin", b"referer") else value)
        for name, value in without(headers, HOP_HEADERS)
        if not NOT_FOR_APPS.fullmatch(name)
    ]
    cookies = [
        cookie.strip()
        for name, value in headers
        for cookie in (value.split(b";") if name == b"cookie" else [])
        if not OUR_COOKIE.match(cookie)
    ]
    return [*passed, *([(b"cookie", b"; ".join(cookies))] if cookies else [])]


def from_app(headers: Iterable[tuple[bytes, bytes]], preview: Preview) -> Headers:
    own_address = rb"^http://(localhost|127\.0\.0\.1):%d(?=[/?]|$)" % preview.port
    passed = []
    for name, value in without(headers, NOT_SENT_DOWN | {b"clear-site-data"}):
        if name == b"location":
            passed.append((name, re.sub(own_address, preview.origin.encode(), value)))
        elif name == b"cache-control":  # No shared cache may show it to someone with no pass.
            passed.append((name, b"private, " + value.replace(b"public", b"private")))
        elif name != b"set-cookie":
            passed.append((name, value))
        elif not OUR_COOKIE.match(value):
            passed.append((name, DOMAIN.sub(b"", value)))
    return passed
