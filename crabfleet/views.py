"""Pages that span cards and sessions."""

from decimal import Decimal

from django.http import HttpResponse
from django.shortcuts import render

from admin_policy.models import Policy
from admin_policy.signin.requests import SignedInRequest
from crabfleet.costs import costs_for
from crabfleet.inbox import items_for
from sessions.spending import dollars


def inbox_page(request: SignedInRequest) -> HttpResponse:
    return render(request, "inbox.html", {"items": items_for(request.user)})


def costs_page(request: SignedInRequest) -> HttpResponse:
    costs = costs_for(request.user)
    highest = max(total.known_cost for _, total in costs.by_day) or Decimal(1)
    daily_budget = Policy.current().daily_budget
    context = {
        "costs": costs,
        "bars": [
            (day, total, round(100 * total.known_cost / highest)) for day, total in costs.by_day
        ],
        "highest": dollars(highest),
        "daily_budget": None if daily_budget is None else dollars(daily_budget),
        "tables": {"Card": costs.by_card, "Repo": costs.by_repo, "Person": costs.by_person},
    }
    return render(request, "costs.html", context)
