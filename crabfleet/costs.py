"""Tokens and cost, by day, card, repo and person."""

from dataclasses import dataclass
from datetime import date, timedelta

from django.db.models.functions import TruncDate

from admin_policy.models import User
from cards.models import Card
from sessions.models import Usage
from sessions.spending import Total, start_of_today, totals_by

DAYS = 30
MAX_ROWS = 50


@dataclass(frozen=True)
class Costs:
    total: Total
    by_day: list[tuple[date, Total]]
    by_card: list[tuple[Card, Total]]
    by_repo: list[tuple[str, Total]]
    by_person: list[tuple[str, Total]]


def costs_for(user: User) -> Costs:
    """An owner sees everyone's sums, but like anyone else only the cards that they can open."""
    today = start_of_today()
    days = [today - timedelta(days=ago) for ago in reversed(range(DAYS))]
    usage = Usage.objects.filter(time__gte=days[0])
    if not user.is_staff:
        usage = usage.filter(session__owner=user)
    daily = {
        row["day"]: total for row, total in totals_by(usage.annotate(day=TruncDate("time")), "day")
    }
    on_cards = usage.filter(session__run__card__in=Card.objects.visible_to(user))
    by_card = totals_by(on_cards, "session__run__card")[:MAX_ROWS]
    cards = Card.objects.only("title").in_bulk([row["session__run__card"] for row, _ in by_card])
    by_person = totals_by(usage, "session__owner")
    people = User.objects.in_bulk([row["session__owner"] for row, _ in by_person])
    return Costs(
        total=Total.of(usage),
        by_day=[(day.date(), daily.get(day.date(), Total())) for day in days],
        by_card=[(cards[row["session__run__card"]], total) for row, total in by_card],
        by_repo=[
            (row["session__workspace__repo__name"], total)
            for row, total in totals_by(usage, "session__workspace__repo__name")
        ],
        by_person=[(people[row["session__owner"]].actor, total) for row, total in by_person],
    )
