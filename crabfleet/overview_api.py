"""The inbox, and costs."""

from dataclasses import asdict

from admin_policy.json_api import Shape, Time, api_router
from admin_policy.signin.requests import SignedInRequest
from cards.schemas.runs import UsageOut
from crabfleet.costs import costs_for
from crabfleet.inbox import items_for

router = api_router("inbox and usage")


class ItemOut(Shape):
    cause: str
    kind: str
    key: str
    title: str
    reason: str
    url: str
    since: Time


class InboxOut(Shape):
    items: list[ItemOut]


class CostsOut(Shape):
    total: UsageOut
    by_day: dict[str, UsageOut]
    by_card: dict[str, UsageOut]
    by_repo: dict[str, UsageOut]
    by_person: dict[str, UsageOut]


@router.get("/inbox", response=InboxOut)
def get_inbox(request: SignedInRequest) -> InboxOut:
    return InboxOut(items=[ItemOut(**asdict(item)) for item in items_for(request.user)])


@router.get("/usage", response=CostsOut)
def get_usage(request: SignedInRequest) -> CostsOut:
    """The last 30 days."""
    costs = costs_for(request.user)
    groups = {
        name: {str(key): UsageOut.of(total) for key, total in getattr(costs, name)}
        for name in ("by_day", "by_card", "by_repo", "by_person")
    }
    return CostsOut(total=UsageOut.of(costs.total), **groups)
