"""What GitHub says about the person who holds a token."""

from dataclasses import dataclass

from django.conf import settings

from admin_policy.github.client import Denied, GitHub, TokenRevoked
from admin_policy.models import AllowEntry
from admin_policy.text import one_line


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
