"""The review page, and its comments."""

from django.http import HttpResponse
from django.shortcuts import redirect, render
from django.urls import reverse
from django.views.decorators.http import require_POST

from admin_policy.errors import BadInput
from admin_policy.models import Role
from admin_policy.pages import done
from admin_policy.signin.requests import SignedInRequest
from cards import reviewing
from cards.access import access_card
from cards.forms import CommentForm
from sessions.review import Diff


def review_page(request: SignedInRequest, key: str) -> HttpResponse:
    card = access_card(request.user, key)
    if card.work is None:
        return redirect(card)
    context = {
        "card": card,
        "run": card.run,
        "diff": Diff(card.work, request.GET.get("since", "")),
        "last_reviewed": reviewing.last_reviewed(card, request.user),
        "comments": card.comments.filter(owner=request.user),
    }
    return render(request, "cards/review.html", context)


@require_POST
def add_comment(request: SignedInRequest, key: str) -> HttpResponse:
    card = access_card(request.user, key, need=Role.MAINTAINER)
    form = CommentForm(request.POST)
    if not form.is_valid():
        raise BadInput("a comment needs a file and a line")
    reviewing.add_comment(card, actor=request.user, **form.cleaned_data)
    return done(request, "", fallback_url=reverse("review", args=[card.key]))


@require_POST
def delete_comment(request: SignedInRequest, key: str, number: int) -> HttpResponse:
    card = access_card(request.user, key, need=Role.MAINTAINER)
    reviewing.delete_comment(card, number, actor=request.user)
    return done(request, "", fallback_url=reverse("review", args=[card.key]))
