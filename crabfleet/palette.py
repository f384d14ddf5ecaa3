"""What the command palette finds beyond the page that it is opened on."""

from typing import NamedTuple

from django.db.models import Q

from admin_policy.models import User
from cards.models import Card
from crabfleet import manual
from sessions.listing import newest_visible
from sessions.models import Session

MOST_OF_A_KIND = 6
MAX_QUERY, MAX_WORDS = 200, 10


class Found(NamedTuple):
    key: str
    title: str
    note: str
    url: str


def search(user: User, query: str) -> dict[str, list[Found]]:
    """With no words, it gives the latest cards and sessions."""
    words = query[:MAX_QUERY].replace("\0", "").lower().split()[:MAX_WORDS]
    groups = {
        "Cards": _cards(user, words),
        "Sessions": _sessions(user, words),
        "Docs": _docs(words),
    }
    return {name: found for name, found in groups.items() if found}


def _cards(user: User, words: list[str]) -> list[Found]:
    cards = Card.objects.visible_to(user).matching(" ".join(words))
    if not words:
        cards = cards.filter(archived_at=None)
    return [
        Found(card.key, card.title, card.lane, card.get_absolute_url())
        for card in cards.only("title", "lane").order_by("-updated_at")[:MOST_OF_A_KIND]
    ]


def _sessions(user: User, words: list[str]) -> list[Found]:
    wanted = Q()
    for word in words:
        in_text = Q(purpose__icontains=word) | Q(workspace__repo__name__icontains=word)
        wanted &= in_text | Q(pk=Session.pk_meant_by(word))
    sessions = newest_visible(user, wanted, by="updated_at", limit=MOST_OF_A_KIND)
    return [
        Found(each.key, each.purpose, "Ended" if each.is_finished else "", each.get_absolute_url())
        for each in sessions.only("purpose", "status")
    ]


def _docs(words: list[str]) -> list[Found]:
    found = [
        Found(
            "",
            heading.text,
            page.title if heading.level > 1 else "",
            f"{page.get_absolute_url()}#{heading.anchor}",
        )
        for page in (manual.pages().values() if words else [])
        for heading in page.headings
        if all(word in heading.text.lower() for word in words)
    ]
    return sorted(found, key=lambda each: bool(each.note))[:MOST_OF_A_KIND]
