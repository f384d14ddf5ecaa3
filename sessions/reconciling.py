"""Asking hosts again about sessions, in case a nudge or a report was lost."""

from datetime import timedelta

from django.conf import settings
from django.db.models import F, Q
from django.utils import timezone

from sessions.models import LIVE, Backend, Machine, Runtime, Session, SessionQuerySet, Status
from sessions.reports import take_report
from sessions.runtimes import desktop
from sessions.tasks import nudge
from sessions.wire.reports import Report

BATCH = 250
# One that is being heard, and that nobody has steered, is seldom asked about.
SILENCE, SETTLED_FOR = timedelta(seconds=30), timedelta(minutes=30)


def hosted() -> SessionQuerySet:
    """Those that should have a keeper. Another's terminal has one only while it is live."""
    no_backend = Q(runtime=Runtime.CRABBOX, status=Status.PENDING_ADAPTER)
    sandboxed = Q(backend=Backend.SANDBOX) & (~no_backend if desktop.obstacle() else Q())
    return Session.objects.unfinished().filter(sandboxed | Q(status__in=LIVE))


def offer_waiting_to_adapter() -> None:
    """They were waiting for a backend, and an owner may have set one up since."""
    waiting = Session.objects.filter(status=Status.PENDING_ADAPTER, runtime=Runtime.CRABBOX)
    for session in waiting[:BATCH] if settings.ADAPTER.is_set else ():
        take_report(Report(session_id=session.key, obstacle=session.problem))


def reconcile_batch() -> None:
    """Those that have waited longest, so that each gets its turn however many there are."""
    now = timezone.now()
    is_settled = Q(heartbeat_at__gt=now - SILENCE, reconciled_at__gt=now - SETTLED_FOR)
    is_settled &= Q(reconciled_at__gt=F("updated_at") + SILENCE, status__in=LIVE)
    doubtful = hosted().exclude(backend=Backend.ADAPTER).exclude(is_settled)
    oldest = doubtful.order_by(F("reconciled_at").asc(nulls_first=True))
    for machine in Machine.objects.filter(Q(is_lost=False) | Q(pk=settings.MACHINE_ID)):
        if pks := list(oldest.filter(machine=machine).values_list("pk", flat=True)[:BATCH]):
            Session.objects.filter(pk__in=pks).update(reconciled_at=now)
            nudge(machine, [Session.key_for(pk) for pk in pks])
