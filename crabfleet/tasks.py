from datetime import datetime, timedelta
from typing import Any

from celery import shared_task
from celery.signals import worker_ready
from django.contrib.sessions.backends.db import SessionStore
from django.core.cache import cache
from django.utils import timezone

from admin_policy import feed
from admin_policy.models import Reconciliation
from admin_policy.signin import attempts
from admin_policy.tasks import check_memberships
from cards import recurrence, scheduler, stalls
from cards.delivery.flow import poll_deliveries
from cards.models import Card, Delivery, Lane, Run, RunStatus
from cards.modes import retention
from crabfleet import inbox
from relays.models import PreviewPass
from sessions import archive, cleanup, copies, machines, reconciling
from sessions.models import Session
from sessions.runtimes.actions.work import note_silent_runners
from sessions.runtimes.adapter.lifecycle import advance_those_due
from sessions.workflows import refresh_workflows

# A longer gap between two runs means that the machine slept, or that Crabfleet was not running.
LONGEST_GAP = timedelta(minutes=3)


@shared_task
def reconcile() -> None:
    """Each minute, make up for whatever message or report was lost."""
    stalls.settle_stalls(awake_since=note_reconciliation())
    recurrence.start_due_cards()
    scheduler.start_ready_dependants()
    refresh_workflows.delay()
    feed.prune()
    apply_retention.delay()
    copies.copy_earlier_work.delay()
    attempts.prune()
    check_memberships.delay()
    SessionStore.clear_expired()
    note_silent_runners()
    reconciling.offer_waiting_to_adapter()
    reconciling.reconcile_batch()


@shared_task
def apply_retention() -> None:
    open_cards = Card.objects.filter(archived_at=None).exclude(lane=Lane.DONE)
    needed = open_cards.exclude(run__workspace=None).values("run__workspace")
    cleanup.apply_retention(needed.union(retention.needed()), retention.spare())
    PreviewPass.objects.filter(expires_at__lt=timezone.now()).delete()


@shared_task
def tick() -> None:
    """Every few seconds, whatever has come due."""
    machines.note_lost_machines()
    poll_deliveries()
    advance_those_due()
    if Run.objects.filter(status=RunStatus.QUEUED, not_before__lte=timezone.now()).exists():
        scheduler.start_queued_runs()
    inbox.send_notifications()
    archive.refresh_archives()


@shared_task
def answer_doctor(question: str) -> None:
    cache.set(question, True, 60)


def note_reconciliation() -> datetime:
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
    Delivery.objects.filter(state=Delivery.State.UNDER_WAY).look_now()
    reconcile.delay()
