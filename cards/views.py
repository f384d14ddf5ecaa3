from contextlib import AbstractContextManager

from django.contrib import messages
from django.core.files.storage import default_storage
from django.db import transaction
from django.http import HttpResponse
from django.shortcuts import render
from django.urls import reverse
from django.views.decorators.http import require_http_methods, require_POST

from admin_policy.inputs import whole_number
from admin_policy.models import Role
from admin_policy.pages import done, go_to, refusals_shown_on, render_form
from admin_policy.signin.requests import SignedInRequest
from cards import actions, board, editing, images, reviewing
from cards.access import access_card
from cards.account import account_of
from cards.forms import CardForm
from cards.models import Card, Lane
from cards.modes.display import chart_of, earlier_work, state_of
from cards.workflows.library import templates_for
from cards.workflows.splitting import proposal_of
from sessions import catalogue
from sessions.access import Access, access_session
from sessions.models import LIVE, Session, Workflow
from sessions.spending import Total, totals_by

MAX_TILES_PER_LANE = 1000
EVENTS_SHOWN = 200
CONFIRMATIONS = {
    "approve": "Approved.",
    "follow_up": "Follow-up sent.",
    "hand_back": "Handed back to the agent.",
    "message": "Message sent.",
    "pause": "It pauses when this iteration ends.",
    "stop": "Stopped. The work so far is kept.",
}


def board_page(request: SignedInRequest) -> HttpResponse:
    limit = min(whole_number(request.GET.get("limit"), board.TILES_PER_LANE), MAX_TILES_PER_LANE)
    search, only = request.GET.get("q", ""), request.GET.get("filter", "all")
    mode = request.GET.get("mode", "")
    mode = mode if mode in Card.Mode.values else ""
    context = {
        "columns": board.columns(request.user, search=search, only=only, mode=mode, limit=limit),
        "mode": mode,
        "modes": Card.Mode.choices,
        "search": search,
        "only": only,
        "filters": board.FILTERS,
        "next_limit": min(limit * 4, MAX_TILES_PER_LANE) if limit < MAX_TILES_PER_LANE else None,
    }
    return render(request, "cards/board.html", context)


def card_page(request: SignedInRequest, key: str) -> HttpResponse:
    card = access_card(request.user, key)
    session = card.run.session if card.run else None
    earlier = card.runs.filter(step=0).exclude(pk=card.run_id or 0).select_related("session")
    context = {
        "card": card,
        "run": card.run,
        "session": session and access_session(request.user, session.key, need=Access.VIEW),
        "earlier_runs": earlier.order_by("-attempt").defer("session__prompt"),
        "earlier_work": earlier_work(card),
        "events": card.events.filter(routine=False).order_by("-id")[:EVENTS_SHOWN],
        "lanes": Lane.values,
        "delivery": card.delivery,
        "prerequisites": card.depends_on.visible_to(request.user).with_related(),
        "overlaps": reviewing.overlaps(request.user, [card]).get(card.pk, {}),
        "workflow": Workflow.objects.filter(repo=card.repo).first(),
        "account": account_of(card),
        "proposal": proposal_of(card),
        "templates": sorted(templates_for(card.repo).items()),
        **_mode_context(request, card),
        "cost": Total.of(card.usage),
        "run_costs": {row["session"]: total for row, total in totals_by(card.usage, "session")},
    }
    return render(request, "cards/card.html", context)


def _mode_context(request: SignedInRequest, card: Card) -> dict[str, object]:
    if not (state := state_of(card)):
        return {}
    at_work = Session.objects.watchable_by(request.user).filter(run__card=card, run__step__gt=0)
    return {
        "state": state,
        "chart": chart_of(state),
        "turn_sessions": at_work.filter(status__in=LIVE).with_related().order_by("id"),
    }


def new_card(request: SignedInRequest) -> HttpResponse:
    request.user.require_role(Role.MAINTAINER)
    last = (
        Card.objects.filter(owner=request.user).order_by("-id").values_list("repo__name", flat=True)
    )
    form = CardForm(
        request.POST or None,
        initial={"repo": last.first(), "agent": catalogue.usual_agent(request.user)},
    )
    if form.is_valid():
        with refusals_shown_on(form), _stored_uploads(request) as names, transaction.atomic():
            card = editing.create_card(actor=request.user, **form.card_fields())
            for name in names:
                images.add(card, name, actor=request.user)
            if "start" in request.POST:
                actions.perform("start", card.key, actions.Ask(request.user))
                return go_to(request, card.get_absolute_url())
            return done(request, f"{card} is in Todo.", fallback_url=card.get_absolute_url())
    return render_form(request, "cards/form.html", {"form": form})


def edit_card(request: SignedInRequest, key: str) -> HttpResponse:
    card = access_card(request.user, key, need=Role.MAINTAINER)
    form = CardForm(request.POST or None, initial=CardForm.initial_for(card))
    if form.is_valid():
        with refusals_shown_on(form), _stored_uploads(request) as names, transaction.atomic():
            editing.edit_card(card, actor=request.user, **form.card_fields())
            for name in names:
                images.add(card, name, actor=request.user)
            return done(request, "Saved.", fallback_url=card.get_absolute_url())
    return render_form(request, "cards/form.html", {"form": form, "card": card})


@require_POST
def act_on_card(request: SignedInRequest, key: str) -> HttpResponse:
    sent = request.POST
    name = sent.get("action", "")
    texts = {field: sent.get(field) for field in ("message", "lane", "commit", "workflow")}
    ask = actions.Ask(request.user, choice=whole_number(sent.get("choice")) or None, **texts)
    card = actions.perform(name, key, ask)
    return done(request, CONFIRMATIONS.get(name, ""), fallback_url=card.get_absolute_url())


@require_POST
def delete_card(request: SignedInRequest, key: str) -> HttpResponse:
    editing.delete_card(access_card(request.user, key, need=Role.MAINTAINER), actor=request.user)
    messages.success(request, f"{key} is deleted.")
    return go_to(request, reverse("board"))


@require_http_methods(["GET", "POST"])
def image(request: SignedInRequest, key: str, number: int) -> HttpResponse:
    """Shows it, or with a POST removes it."""
    if request.method == "POST":
        card = access_card(request.user, key, need=Role.MAINTAINER)
        images.remove(card, number, actor=request.user)
        return done(request, "", fallback_url=card.get_absolute_url())
    found = images.find(access_card(request.user, key), number)
    with default_storage.open(found.stored_as) as file:
        return HttpResponse(
            file.read(), found.content_type, headers={"Cache-Control": "private, max-age=3600"}
        )


def _stored_uploads(request: SignedInRequest) -> AbstractContextManager[list[str]]:
    uploads = request.FILES.getlist("images")
    return images.stored(upload.read(images.MAX_BYTES + 1) for upload in uploads)
