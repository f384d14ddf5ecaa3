"""The `logs` of cards and sessions in the API."""

from collections.abc import Sequence
from typing import Any

from django.db.models import OuterRef, Q, Subquery, TextField
from django.db.models.functions import Cast, Substr

from admin_policy.models import Event, Numbered


def recent_logs(rows: Sequence[Numbered]) -> dict[int, list[str]]:
    """Each one's newest events, oldest first. A page has thousands, so none becomes an object."""
    logs: dict[int, list[str]] = {row.pk: [] for row in rows}
    if not rows:
        return logs
    model: Any = type(rows[0])
    events, parent = model.events.field.model.objects, model.events.field.name
    newest = events.filter(**{parent: OuterRef("pk")}).order_by("-pk").values("pk")
    # Asked apart, since PostgreSQL would work it out again for every event.
    first = Subquery(newest[Event.IN_LOGS - 1 : Event.IN_LOGS])
    firsts = model.objects.filter(pk__in=list(logs)).values_list("pk", first)
    whole = Q(**{f"{parent}__in": [pk for pk, start in firsts if start is None]})
    tails = [Q(**{parent: pk}, pk__gte=start) for pk, start in firsts if start]
    shown = events.filter(Q(whole, *tails, _connector=Q.OR))
    clock = Substr(Cast("created_at", TextField()), len("2000-01-01 ") + 1, len("00:00:00"))
    for _, pk, time, message in sorted(shown.values_list("pk", parent, clock, "message")):
        logs[pk].append(f"{time} {message}")
    return logs
