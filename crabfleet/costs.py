"""Tokens and cost, by day, card, repo and person."""

from collections import defaultdict
from dataclasses import dataclass, fields
from datetime import date, timedelta
from typing import Any

from django.db.models import QuerySet, Sum

from admin_policy.models import Repo, User
from cards.models import Card
from sessions.models import DailyUsage
from sessions.spending import Total, start_of_today

DAYS = 30
MAX_ROWS = 50
SUMS = {f"all_{field.name}": Sum(field.name) for field in fields(Total)}


@dataclass(frozen=True)
class Costs:
    total: Total
    by_day: list[tuple[date, Total]]
    by_card: list[tuple[Card, Total]]
    by_repo: list[tuple[str, Total]]
    by_person: list[tuple[str, Total]]


def costs_for(user: User) -> Costs:
    """An owner sees everyone's sums, but like anyone else only the cards that they can open."""
    today = start_of_today().date()
    days = [today - timedelta(days=ago) for ago in reversed(range(DAYS))]
    usage = DailyUsage.objects.filter(day__gte=days[0])
    if not user.is_staff:
        usage = usage.filter(session__owner=user)
    daily, repos, people = (defaultdict[Any, Total](Total) for _ in range(3))
    for day, repo, person, *sums in usage.values_list("day", "repo", "session__owner").annotate(
        **SUMS
    ):
        for totals, key in ((daily, day), (repos, repo), (people, person)):
            totals[key] += Total(*sums)
    named_repos, named_people = Repo.objects.in_bulk(repos), User.objects.in_bulk(people)
    return Costs(
        total=sum(daily.values(), Total()),
        by_day=[(day, daily[day]) for day in days],
        by_card=_dearest_cards(usage, user),
        by_repo=[(named_repos[pk].name, total) for pk, total in _dearest_first(repos)],
        by_person=[(named_people[pk].actor, total) for pk, total in _dearest_first(people)],
    )


def _dearest_first(totals: dict[Any, Total]) -> list[tuple[Any, Total]]:
    return sorted(totals.items(), key=lambda each: (-each[1].known_cost, -each[1].input_tokens))


def _dearest_cards(usage: QuerySet[DailyUsage], user: User) -> list[tuple[Card, Total]]:
    on_cards: Any = usage.filter(session__run__card__in=Card.objects.visible_to(user))
    grouped = on_cards.values_list("session__run__card").annotate(**SUMS)
    rows = grouped.order_by("-all_known_cost", "-all_input_tokens")[:MAX_ROWS]
    cards = Card.objects.only("title").in_bulk([row[0] for row in rows])
    return [(cards[pk], Total(*sums)) for pk, *sums in rows]
