"""Pages that span cards and sessions."""

from decimal import Decimal

from django.contrib.auth.decorators import login_not_required
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_safe

from admin_policy import policy, repos
from admin_policy.errors import BadInput, NotFound
from admin_policy.models import Policy, Role
from admin_policy.pages import catching_refusal
from admin_policy.signin.requests import SignedInRequest
from crabfleet import manual, palette
from crabfleet.costs import costs_for
from crabfleet.first_run import kind_of_key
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


@never_cache
def first_run_page(request: SignedInRequest) -> HttpResponse:
    request.user.require_role(Role.MAINTAINER)
    with catching_refusal() as refusal:
        if request.method == "POST":
            _take_first_step(request)
            return redirect("first_run")
    context = {"key_kinds": policy.MODEL_KEYS, "refusal": refusal.message}
    return render(request, "first_run.html", context, status=refusal.status)


def _take_first_step(request: SignedInRequest) -> None:
    """The last step, the card, goes to the usual form."""
    user, sent = request.user, request.POST
    if sent.get("step") == "key":
        key = policy.clean_secret(sent.get("key", ""))
        kind = policy.clean_model_key_kind(sent.get("kind") or kind_of_key(key))
        policy.set_credential(kind, key, actor=user, personal=not user.is_staff)
    elif sent.get("step") == "repo":
        repos.enable_repo(sent.get("address", ""), actor=user, token=sent.get("token", ""))
    else:
        raise BadInput("unknown step")


def palette_results(request: SignedInRequest) -> HttpResponse:
    groups = palette.search(request.user, request.GET.get("q", ""))
    return render(request, "parts/palette_results.html", {"groups": groups})


@login_not_required
@require_safe
def docs_page(request: HttpRequest, name: str = manual.INDEX) -> HttpResponse:
    if name not in manual.pages():
        raise NotFound("the docs have no such page")
    context = {"page": manual.pages()[name], "contents": manual.contents()}
    return render(request, "docs.html", context)
