"""Asking hosts again about sessions, in case a nudge or a report was lost."""

from datetime import timedelta

from django.db.models import F, Q
from django.utils import timezone

from sessions.actions import sync_on_commit
from sessions.models import Runtime, Session, SessionQuerySet, Status
from sessions.tasks import sync_sessions

BATCH = 250
# A keeper's heartbeat comes every ten seconds.
DOUBTFUL_AFTER = timedelta(seconds=15)


def _hosted() -> SessionQuerySet:
    return Session.objects.unfinished().filter(
        Q(runtime=Runtime.CONTAINER) | Q(status=Status.STOPPING)
    )


def reconcile_batch() -> None:
    """Those that have waited longest, so that each gets its turn however many there are."""
    oldest = _hosted().order_by(F("reconciled_at").asc(nulls_first=True))
    if pks := list(oldest.values_list("pk", flat=True)[:BATCH]):
        Session.objects.filter(pk__in=pks).update(reconciled_at=timezone.now())
        sync_sessions([Session.key_for(pk) for pk in pks])


def look_at(session: Session) -> None:
    """Someone has opened it, so it need not wait for its turn."""
    now = timezone.now()
    heard_at = max(filter(None, [session.created_at, session.heartbeat_at, session.reconciled_at]))
    if session.is_finished or now - heard_at < DOUBTFUL_AFTER:
        return
    if (
        _hosted()
        .filter(pk=session.pk, reconciled_at=session.reconciled_at)
        .update(reconciled_at=now)
    ):
        sync_on_commit(session)
