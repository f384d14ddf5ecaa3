"""GitHub's REST API. Its answer "no" is kept strictly apart from its failing to answer."""

from collections.abc import Iterator
from dataclasses import dataclass
from http import HTTPStatus
from typing import Any

import httpx
from django.conf import settings

from admin_policy.errors import Unauthorized, Unavailable
from admin_policy.models import AllowEntry
from admin_policy.origins import origin_of
from admin_policy.text import one_line

UNREACHABLE = "GitHub is not answering; try again in a few minutes"
MAX_PAGES = 100


class TokenRevoked(Unauthorized):
    pass


class Denied(Exception):
    """GitHub says that the thing does not exist, or is not for this token to see."""


class GitHub(httpx.Client):
    def __init__(self, token: str) -> None:
        headers = {
            "Accept": "application/vnd.github+json",
            "Authorization": f"Bearer {token}",
            "X-GitHub-Api-Version": "2022-11-28",
        }
        super().__init__(base_url=settings.GITHUB_API_URL, headers=headers, timeout=10)

    def one(self, path: str) -> Any:
        return self._read(path)[0]

    def every(self, path: str) -> Iterator[Any]:
        url = f"{path}?per_page=100"
        for _ in range(MAX_PAGES):
            items, url = self._read(url)
            yield from items
            if not url:
                return

    def _read(self, url: str) -> tuple[Any, str]:
        """The reply, and the address of its next page."""
        try:
            response = self.get(url)
            if response.status_code == HTTPStatus.UNAUTHORIZED:
                raise TokenRevoked("GitHub no longer accepts this sign-in; sign in again")
            if _is_denial(response):
                raise Denied
            content = response.raise_for_status().json()
        except (httpx.HTTPError, ValueError) as error:
            raise Unavailable(UNREACHABLE) from error
        following = response.links.get("next", {}).get("url", "")
        if following and origin_of(following) != origin_of(settings.GITHUB_API_URL):
            raise Unavailable("GitHub's next page is on another host; check GITHUB_API_URL")
        return content, following


def _is_denial(response: httpx.Response) -> bool:
    # A rate limit is a 403 too, and so is the page of a proxy that cannot reach GitHub.
    rate_limited = (
        "retry-after" in response.headers
        or response.headers.get("x-ratelimit-remaining") == "0"
        or "rate limit" in response.text.lower()
    )
    from_github = "json" in response.headers.get("content-type", "")
    refused = response.status_code in (HTTPStatus.FORBIDDEN, HTTPStatus.NOT_FOUND)
    return refused and from_github and not rate_limited


@dataclass(frozen=True)
class Account:
    id: int
    login: str
    name: str
    verified_emails: list[str]
    """The primary one first."""
    in_org: str
    teams: list[str]


def account_of(token: str) -> Account:
    """Raises TokenRevoked, or Unavailable if any part of the answer is missing."""
    with GitHub(token) as github:
        try:
            profile = github.one("/user")
        except Denied:
            raise TokenRevoked("GitHub refuses this account") from None
        login, org = profile["login"], settings.GITHUB_ORG
        is_member = org and _is_active_in(github, f"/orgs/{org}/memberships/{login}")
        return Account(
            id=int(profile["id"]),
            login=login,
            name=one_line(profile.get("name") or "", 200),
            verified_emails=_verified_emails(github),
            in_org=org.lower() if is_member else "",
            teams=_teams(github, login),
        )


def _is_active_in(github: GitHub, path: str) -> bool:
    """An invitation that has not been accepted is a membership too, in the state `pending`."""
    try:
        return bool(github.one(path)["state"] == "active")
    except Denied:
        return False


def _verified_emails(github: GitHub) -> list[str]:
    try:
        emails = sorted(github.every("/user/emails"), key=lambda email: not email["primary"])
    except Denied:
        return []
    return [email["email"].lower() for email in emails if email["verified"] is True]


def _teams(github: GitHub, login: str) -> list[str]:
    try:
        teams = github.every("/user/teams")
        return [f"@{team['organization']['login']}/{team['slug']}".lower() for team in teams]
    except Denied:  # Without the list, ask about each team that matters.
        entries = AllowEntry.objects.filter(value__startswith="@", value__contains="/")
        return [
            entry
            for entry in entries.values_list("value", flat=True)
            if _is_active_in(
                github, f"/orgs/{entry[1:].replace('/', '/teams/')}/memberships/{login}"
            )
        ]
