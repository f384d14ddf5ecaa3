"""Making cards from GitHub's issues and pull requests."""

from django.http import HttpResponse
from django.shortcuts import render
from django.template.defaultfilters import pluralize
from django.urls import reverse
from django.views.decorators.http import require_POST

from admin_policy.errors import Refusal
from admin_policy.models import Role
from admin_policy.pages import done, go_to, refusals_shown_on, render_form
from admin_policy.signin.requests import SignedInRequest
from cards import actions, sources
from cards.forms import ImportForm
from cards.models import Card
from cards.source_api import MatchOut


def previews(request: SignedInRequest) -> HttpResponse:
    """What the board's search box refers to on GitHub, if it does."""
    reference = sources.parse_reference(request.GET.get("q", "")[:500])
    if reference is None or not request.user.is_maintainer:
        return HttpResponse()
    repo_name, number = reference
    try:
        matches = [
            MatchOut.of(*each) for each in sources.find_references(request.user, number, repo_name)
        ]
    except Refusal as refusal:
        return render(request, "cards/previews.html", {"refusal": str(refusal)})
    cards = Card.objects.visible_to(request.user).filter(source_number=number).with_related()
    existing = {card.repo.name: card for card in cards}
    context = {
        "number": number,
        "matches": [(match, existing.get(match.repo)) for match in matches],
    }
    return render(request, "cards/previews.html", context)


@require_POST
def card_from_source(request: SignedInRequest, number: int) -> HttpResponse:
    card = sources.card_from_number(number, actor=request.user, repo=request.POST.get("repo"))
    if "start" in request.POST:
        actions.perform("start", card.key, actions.Ask(request.user))
    return go_to(request, card.get_absolute_url())


def import_issues(request: SignedInRequest) -> HttpResponse:
    request.user.require_role(Role.MAINTAINER)
    form = ImportForm(request.POST or None)
    if form.is_valid():
        with refusals_shown_on(form):
            cards, more = sources.import_issues(actor=request.user, **form.cleaned_data)
            news = f"Imported {len(cards)} issue{pluralize(len(cards))}."
            if not cards:
                news = "No open issue with that label is without a card."
            return done(
                request,
                f"{news} Import again for more." if more else news,
                fallback_url=reverse("board"),
            )
    return render_form(request, "cards/import.html", {"form": form})
