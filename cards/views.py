from django.db import transaction
from django.http import HttpResponse
from django.shortcuts import render
from django.views.decorators.http import require_POST

from admin_policy.models import Credential, Repo, Role
from admin_policy.pages import done, go_to, refusals_shown_on, render_form
from admin_policy.signin.requests import SignedInRequest
from cards import actions, board, editing
from cards.access import access_card
from cards.forms import CardForm
from cards.models import Card, Lane
from sessions.access import Access, access_session

MAX_TILES_PER_LANE = 1000
EVENTS_SHOWN = 200
CONFIRMATIONS = {
    "approve": "Approved.",
    "follow_up": "Follow-up sent.",
    "hand_back": "Handed back to the agent.",
    "stop": "Stopped. The work so far is kept.",
}


def board_page(request: SignedInRequest) -> HttpResponse:
    asked = request.GET.get("limit", "")[:4]
    limit = min(int(asked), MAX_TILES_PER_LANE) if asked.isdecimal() else board.TILES_PER_LANE
    search, only = request.GET.get("q", ""), request.GET.get("filter", "all")
    context = {
        "columns": board.columns(request.user, search=search, only=only, limit=limit),
        "search": search,
        "only": only,
        "filters": board.FILTERS,
        "next_limit": min(limit * 4, MAX_TILES_PER_LANE) if limit < MAX_TILES_PER_LANE else None,
        "has_repo": Repo.objects.offered().exists(),
        "has_key": Credential.is_set(Credential.Kind.OPENAI, request.user),
        "has_card": Card.objects.visible_to(request.user).exists(),
    }
    return render(request, "cards/board.html", context)


def card_page(request: SignedInRequest, key: str) -> HttpResponse:
    card = access_card(request.user, key)
    session = card.run.session if card.run else None
    earlier = card.runs.exclude(pk=card.run_id or 0).select_related("session").order_by("-attempt")
    context = {
        "card": card,
        "run": card.run,
        "session": session and access_session(request.user, session.key, need=Access.VIEW),
        "earlier_runs": earlier.defer("session__prompt"),
        "events": card.events.filter(routine=False).order_by("-id")[:EVENTS_SHOWN],
        "lanes": Lane.values,
    }
    return render(request, "cards/card.html", context)


def new_card(request: SignedInRequest) -> HttpResponse:
    request.user.require_role(Role.MAINTAINER)
    last = (
        Card.objects.filter(owner=request.user).order_by("-id").values_list("repo__name", flat=True)
    )
    form = CardForm(request.POST or None, initial={"repo": last.first()})
    if form.is_valid():
        with refusals_shown_on(form), transaction.atomic():
            card = editing.create_card(actor=request.user, **form.cleaned_data)
            if "start" in request.POST:
                actions.perform("start", card.key, actions.Ask(request.user))
                return go_to(request, card.get_absolute_url())
            return done(request, f"{card} is in Todo.", fallback_url=card.get_absolute_url())
    return render_form(request, "cards/form.html", {"form": form})


def edit_card(request: SignedInRequest, key: str) -> HttpResponse:
    card = access_card(request.user, key, need=Role.MAINTAINER)
    initial = {name: str(getattr(card, name)) for name in CardForm.base_fields}
    form = CardForm(request.POST or None, initial=initial)
    if form.is_valid():
        with refusals_shown_on(form):
            editing.edit_card(card, actor=request.user, **form.cleaned_data)
            return done(request, "Saved.", fallback_url=card.get_absolute_url())
    return render_form(request, "cards/form.html", {"form": form, "card": card})


@require_POST
def act_on_card(request: SignedInRequest, key: str) -> HttpResponse:
    sent = request.POST
    name = sent.get("action", "")
    ask = actions.Ask(request.user, sent.get("message"), sent.get("lane"), sent.get("commit"))
    card = actions.perform(name, key, ask)
    return done(request, CONFIRMATIONS.get(name, ""), fallback_url=card.get_absolute_url())
