"""GitHub's issues and pull requests, as sources of cards."""

from typing import Any, Self

from ninja import Status

from admin_policy.errors import BadInput
from admin_policy.json_api import Shape, api_router
from admin_policy.models import Repo
from admin_policy.signin.requests import SignedInRequest
from admin_policy.text import shorten
from cards import sources

router = api_router("sources")


class MatchOut(Shape):
    repo: str
    number: int
    title: str
    source: str
    state: str
    url: str
    author: str
    updated_at: str
    body: str

    @classmethod
    def of(cls, repo: Repo, issue: Any) -> Self:
        merged = issue.get("pull_request", {}).get("merged_at")
        return cls(
            repo=repo.name,
            number=issue["number"],
            title=issue["title"],
            source="PR" if "pull_request" in issue else "Issue",
            state="merged" if merged else issue["state"].lower(),
            url=issue["html_url"],
            author=(issue["user"] or {}).get("login", ""),
            updated_at=issue["updated_at"],
            body=shorten(issue.get("body") or "", 4000),
        )


class MatchesOut(Shape):
    matches: list[MatchOut]


class ImportIn(Shape):
    repo: str | None = None
    label: str | None = None
    policy: str | None = None


class ImportOut(Shape):
    created: list[str]
    more: bool


@router.get("/refs", response=MatchesOut)
def find_references(request: SignedInRequest, number: int, repo: str = "") -> MatchesOut:
    if not 0 < number < 2**31:
        raise BadInput("number must be a whole number, 1 or more")
    found = sources.find_references(request.user, number, repo.strip().lower())
    return MatchesOut(matches=[MatchOut.of(*each) for each in found])


@router.post("/import", response={201: ImportOut})
def import_issues(request: SignedInRequest, body: ImportIn) -> Status[ImportOut]:
    """A card for each open issue with the label that has none, up to 100 at a time."""
    cards, more = sources.import_issues(
        body.label, actor=request.user, repo=body.repo, policy=body.policy
    )
    return Status(201, ImportOut(created=[card.key for card in cards], more=more))
