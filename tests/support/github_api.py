"""A stand-in for the parts of GitHub that sign-in uses, with paging and outages."""

import json
from dataclasses import dataclass, field
from urllib.parse import parse_qs, urlsplit

from tests.support.http import QuietHandler, StandIn


@dataclass
class Account:
    id: int
    login: str
    name: str = ""
    emails: dict = field(default_factory=dict)  # Each address, and whether it is verified.
    orgs: dict = field(default_factory=dict)  # Each organisation, and the membership's state.
    teams: list = field(default_factory=list)


class GitHubApi(StandIn):
    def __init__(self):
        super().__init__(Handler)
        self.accounts = {}  # By token, which is also the code that is exchanged for it.
        self.trouble = None  # (part of a path, status, content type, body, headers)


class Handler(QuietHandler):
    def do_POST(self):
        code = parse_qs(self.body().decode())["code"][0]
        self.reply(
            {"access_token": code}
            if code in self.server.accounts
            else {"error": "bad_verification_code"}
        )

    def do_GET(self):
        path = urlsplit(self.path).path
        account = self.server.accounts.get(self.headers["Authorization"].removeprefix("Bearer "))
        if (trouble := self.server.trouble) and trouble[0] in self.path:
            self.answer(*trouble[1:4], **trouble[4])
        elif account is None:
            self.reply({"message": "Bad credentials"}, 401)
        elif path == "/user":
            self.reply(
                {
                    "id": account.id,
                    "login": account.login,
                    "name": account.name,
                    "email": "public@example.test",
                }
            )
        elif path == "/user/emails":
            self.page(
                [
                    {"email": email, "verified": verified, "primary": False}
                    for email, verified in account.emails.items()
                ]
            )
        elif path == "/user/teams":
            teams = [team.split("/") for team in account.teams]
            self.page([{"organization": {"login": org}, "slug": slug} for org, slug in teams])
        elif state := account.orgs.get(path.split("/")[2].lower()):
            self.reply({"state": state})
        else:
            self.reply({"message": "Not Found"}, 404)

    def page(self, items):
        address = urlsplit(self.path)
        query = {name: int(values[0]) for name, values in parse_qs(address.query).items()}
        size, page = query.get("per_page", 30), query.get("page", 1)
        following = f'<{self.server.url}{address.path}?per_page={size}&page={page + 1}>; rel="next"'
        link = {"Link": following} if len(items) > page * size else {}
        self.reply(items[(page - 1) * size : page * size], **link)

    def reply(self, content, status=200, **headers):
        self.answer(status, "application/json", json.dumps(content).encode(), **headers)
