"""What the board shows, in a fixed number of queries however many cards there are."""

from dataclasses import dataclass

from django.db.models import Count, Q, prefetch_related_objects

from admin_policy.models import User
from cards.models import ACTIVE, Card, Lane, Run, first_files
from cards.reviewing import overlaps

FILTERS = ("all", "mine", "live", "archived")
TILES_PER_LANE = 30
FILES_PER_TILE = 3


@dataclass(frozen=True)
class Column:
    lane: Lane
    cards: list[Card]
    count: int


def columns(user: User, *, search: str, only: str, mode: str, limit: int) -> list[Column]:
    cards = Card.objects.visible_to(user).matching(search)
    cards = cards.filter(archived_at__isnull=only != "archived")
    cards = cards.filter(mode=mode) if mode else cards
    if only == "mine":
        cards = cards.filter(owner=user)
    elif only == "live":
        cards = cards.filter(
            Q(run__in=Run.objects.filter(status__in=ACTIVE)) | Q(lane=Lane.RUNNING)
        )
    counts = dict(cards.values_list("lane").annotate(Count("id")))
    newest = Q()
    for lane in counts:
        newest |= Q(pk__in=cards.filter(lane=lane).order_by("-updated_at").values("pk")[:limit])
    shown = list(
        Card.objects.filter(newest).with_related().order_by("-updated_at") if counts else []
    )
    prefetch_related_objects(shown, first_files(FILES_PER_TILE))
    clashes = overlaps(user, shown)
    for card in shown:
        card.overlaps = clashes.get(card.pk, {})  # type: ignore[attr-defined]
    return [
        Column(lane, [card for card in shown if card.lane == lane], counts.get(lane, 0))
        for lane in Lane
    ]
