"""Calling GitHub. Its answer "no" is kept strictly apart from its failing to answer."""

import time
from collections.abc import Iterator
from contextlib import suppress
from http import HTTPStatus
from typing import Any

import httpx
from django.conf import settings
from django.core.cache import caches

from admin_policy.errors import Unauthorized, Unavailable
from admin_policy.origins import origin_of
from admin_policy.replies import BoundedClient
from admin_policy.text import one_line
from admin_policy.tls import machine_trust
from admin_policy.tokens import digest_of

UNREACHABLE = "GitHub is not answering; try again in a few minutes"
MAX_PAGES = 100
# For a limit that names no end. It doubles when the token is limited again soon after a pause.
FIRST_BACKOFF_SECONDS, LONGEST_BACKOFF_SECONDS, CALM_SECONDS = 60, 3600, 300
REFUSALS = (403, 404, 405, 409, 410, 422)


class TokenRevoked(Unauthorized):
    pass


class RateLimited(Unavailable):
    def __init__(self, until: float) -> None:
        super().__init__(
            f"GitHub is not answering until its rate limit resets, in {until - time.time():.0f} s"
        )
        self.until = until


class Denied(Exception):
    """GitHub says that the thing does not exist, or may not be seen or done."""

    def __init__(self, response: httpx.Response) -> None:
        message = response.text
        with suppress(ValueError, LookupError, TypeError, AttributeError):
            content = response.json()
            details = [each.get("message", "") for each in content.get("errors", [])]
            message = " ".join([content["message"], *details])
        super().__init__(one_line(message, 300))
        self.status = response.status_code


class GitHub(BoundedClient):
    def __init__(self, token: str) -> None:
        headers = {"Accept": "application/vnd.github+json", "X-GitHub-Api-Version": "2022-11-28"}
        if token:
            headers["Authorization"] = f"Bearer {token}"
        super().__init__(
            base_url=settings.GITHUB_API_URL, headers=headers, timeout=10, verify=machine_trust()
        )
        self._identity = digest_of(token)

    def one(self, path: str) -> Any:
        return self._read(path)[0]

    def every(self, path: str, inside: str = "", **query: str) -> Iterator[Any]:
        """The items of each page in turn. `inside` names the list, where a page is an object."""
        url = f"{path}?{httpx.QueryParams(per_page=100, **query)}"
        for _ in range(MAX_PAGES):
            page, url = self._read(url)
            yield from page[inside] if inside else page
            if not url:
                return
        raise Unavailable(f"GitHub has more than {MAX_PAGES} pages of {path}")

    def change(self, method: str, path: str, **body: object) -> Any:
        return self._json(self._call(method, path, json=body))

    def tail(self, path: str, size: int) -> str:
        """The end of a download, such as a log. httpx drops the token if it is on another host."""
        end = b""
        with suppress(httpx.HTTPError), self.stream("GET", path, follow_redirects=True) as response:
            for chunk in response.raise_for_status().iter_bytes():
                end = (end + chunk)[-size:]
        return end.decode(errors="replace")

    def _read(self, url: str) -> tuple[Any, str]:
        """The reply, and the address of its next page. An unchanged one uses up no quota."""
        key = digest_of(f"{self._identity} {self.base_url} {url}")
        etag, remembered = caches["memory"].get(key, ("", None))
        response = self._call(
            "GET", url, headers={"If-None-Match": etag} if etag else {}, follow_redirects=True
        )
        following = response.links.get("next", {}).get("url", "")
        if following and origin_of(following) != origin_of(settings.GITHUB_API_URL):
            raise Unavailable("GitHub's next page is on another host; check GITHUB_API_URL")
        if response.status_code == HTTPStatus.NOT_MODIFIED:
            return remembered, following
        content = self._json(response)
        # A full page can stay the same while another appears after it.
        if "etag" in response.headers and not following and not _is_full_page(content):
            caches["memory"].set(key, (response.headers["etag"], content), 3600)
        return content, following

    def _call(self, method: str, url: str, **options: Any) -> httpx.Response:
        pause_key = f"github-limit-{self._identity}"  # In the cache that every process shares.
        # Read before the call, so that calls which are refused together double it only once.
        until, backoff = caches["default"].get(pause_key, (0, 0))
        if until > time.time():
            raise RateLimited(until)
        try:
            response = self.request(method, url, **options)
        except httpx.HTTPError as error:
            raise Unavailable(UNREACHABLE) from error
        if _is_rate_limited(response):
            now = time.time()
            doubled = 2 * backoff if now < until + CALM_SECONDS else 0
            backoff = min(max(doubled, FIRST_BACKOFF_SECONDS), LONGEST_BACKOFF_SECONDS)
            until = _named_end(response.headers, now) or now + backoff
            caches["default"].set(pause_key, (until, backoff), until - now + CALM_SECONDS)
            raise RateLimited(until)
        if response.status_code == HTTPStatus.UNAUTHORIZED:
            raise TokenRevoked("GitHub no longer accepts this sign-in; sign in again")
        # A page that is not JSON comes from some proxy on the way, and settles nothing.
        if response.status_code in REFUSALS and "json" in response.headers.get("content-type", ""):
            raise Denied(response)
        return response

    @staticmethod
    def _json(response: httpx.Response) -> Any:
        try:
            return response.raise_for_status().json()
        except (httpx.HTTPError, ValueError, RecursionError) as error:
            raise Unavailable(UNREACHABLE) from error


def _is_full_page(content: Any) -> bool:
    lists = content.values() if isinstance(content, dict) else [content]
    return any(isinstance(each, list) and len(each) >= 100 for each in lists)


def _is_rate_limited(response: httpx.Response) -> bool:
    if response.status_code != HTTPStatus.FORBIDDEN:
        return response.status_code == HTTPStatus.TOO_MANY_REQUESTS
    return (
        response.headers.get("retry-after", "").isdecimal()
        or response.headers.get("x-ratelimit-remaining") == "0"
        or "rate limit" in response.text.lower()
    )


def _named_end(headers: httpx.Headers, now: float) -> float | None:
    if headers.get("retry-after", "").isdecimal():
        return now + int(headers["retry-after"]) + 1
    exhausted = headers.get("x-ratelimit-remaining") == "0"
    if exhausted and headers.get("x-ratelimit-reset", "").isdecimal():
        return min(max(int(headers["x-ratelimit-reset"]), now) + 1, now + 3600)
    return None
