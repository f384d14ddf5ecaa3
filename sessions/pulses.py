"""Sessions' signs of life, which a host sends together. They are most of what it has to say."""

from contextlib import nullcontext

from django.conf import settings
from django.db import connection, transaction
from django.db.models import QuerySet
from django.utils import timezone

from admin_policy import feed
from admin_policy.models import Policy, User
from sessions.models import LIVE, Backend, Grant, Session
from sessions.spending import over_daily_budget
from sessions.wire.reports import Pulse

CALM = ("working", "idle")


def take_pulses(pulses: dict[str, Pulse]) -> list[str]:
    """Returns the sessions for which a whole report is wanted instead."""
    by_pk = {Session.pk_for(key): pulse for key, pulse in pulses.items()}
    own = Session.objects.filter(backend=Backend.SANDBOX, machine=settings.MACHINE_ID)
    paused = _over_budget(own.filter(pk__in=by_pk))
    calm = own.filter(status__in=LIVE, activity__in=CALM).exclude(owner__in=paused)
    fields = list(Pulse.model_fields)
    rows = list(calm.filter(pk__in=by_pk).values("pk", "owner", "controller", *fields))
    changed = [
        (row, news)
        for row in rows
        if (news := {name: value for name, value in by_pk[row["pk"]] if value != row[name]})
    ]
    taken = {row["pk"] for row in rows}
    # SQLite would sync its file for each. On PostgreSQL, other machines would wait for the turn.
    with transaction.atomic() if connection.vendor == "sqlite" else nullcontext():
        calm.filter(pk__in=taken).update(heartbeat_at=timezone.now())
        for row, news in changed:
            calm.filter(pk=row["pk"]).update(**news)
        if changed:
            grants = Grant.objects.unexpired().filter(session__in=[row["pk"] for row, _ in changed])
            people = [row[role] for row, _ in changed for role in ("owner", "controller")]
            feed.announce_owned(feed.OUTPUT, *people, *grants.values_list("user", flat=True))
    return [Session.key_for(pk) for pk in by_pk if pk not in taken]


def _over_budget(sessions: QuerySet[Session]) -> list[User]:
    """An idle agent must show as paused even if it was another session that spent the budget."""
    if Policy.current().daily_budget is None:
        return []
    owners = User.objects.filter(pk__in=sessions.values("owner"))
    return [owner for owner in owners if over_daily_budget(owner)]
