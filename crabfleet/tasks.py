from datetime import datetime, timedelta
from typing import Any

from celery import shared_task
from celery.signals import worker_ready
from django.contrib.sessions.backends.db import SessionStore
from django.db.models import Q
from django.utils import timezone

from admin_policy import feed
from admin_policy.models import Reconciliation
from admin_policy.signin import attempts
from admin_policy.tasks import check_memberships
from cards import scheduler
from sessions.models import Runtime, Session, Status
from sessions.tasks import sync_sessions

# A longer gap between two runs means that the machine slept, or that Crabfleet was not running.
LONGEST_GAP = timedelta(minutes=3)


@shared_task
def reconcile() -> None:
    """Each minute, make up for whatever message or report was lost."""
    scheduler.settle_stalls(awake_since=_note_run())
    scheduler.start_queued_runs()
    feed.prune()
    attempts.prune()
    check_memberships.delay()
    SessionStore.clear_expired()
    hosted = Q(runtime=Runtime.CONTAINER) | Q(status=Status.STOPPING)
    if pks := Session.objects.unfinished().filter(hosted).values_list("pk", flat=True):
        sync_sessions([Session.key_for(pk) for pk in pks])


def _note_run() -> datetime:
    record, _ = Reconciliation.objects.get_or_create(pk=1)
    now = timezone.now()
    if now - record.last_run_at > LONGEST_GAP:
        record.awake_since = now
    record.last_run_at = now
    record.unfinished_sessions = Session.objects.unfinished().count()
    record.save()
    return record.awake_since


@worker_ready.connect
def reconcile_at_start(**kwargs: Any) -> None:
    """A worker that was killed may have taken messages with it."""
    reconcile.delay()
