"""Ending the runs whose sandboxes have gone silent."""

from datetime import datetime, timedelta

from django.db import transaction
from django.dispatch import Signal
from django.utils import timezone

from cards.access import lock_card
from cards.history import log_event
from cards.models import Card, Lane, Run, RunStatus
from cards.scheduler import end_run
from sessions.models import Machine, Workflow

STALL_AFTER = timedelta(minutes=5)
SOONEST_STALL = timedelta(minutes=1)  # Heartbeats come every ten seconds.

turn_stalled = Signal()  # For cards/modes/. Sent inside the transaction, with `card` and `run`.


def settle_stalls(awake_since: datetime) -> None:
    """Time before `awake_since`, or while a machine is silent, does not count."""
    now = timezone.now()
    silent = Run.objects.filter(
        status=RunStatus.RUNNING, operator="", session__heartbeat_at__lt=now - SOONEST_STALL
    ).exclude(session__machine__in=Machine.objects.silent())
    for run_id, card_id in list(silent.values_list("id", "card")):
        with transaction.atomic():
            card = lock_card(card_id)
            run = silent.filter(pk=run_id).first()
            if not run or now - _silent_since(run, awake_since) <= _patience_with(card):
                continue
            if run.step:
                turn_stalled.send(Card, card=card, run=run)
            else:
                log_event(card, "stalled; heartbeat timeout")
                end_run(card, RunStatus.STALLED, Lane.REVIEW, error="heartbeat timeout")


def _silent_since(run: Run, awake_since: datetime) -> datetime:
    machine = run.session and run.session.machine
    return max(run.heartbeat_at, awake_since, (machine and machine.heard_since) or awake_since)


def _patience_with(card: Card) -> timedelta:
    stall_ms = Workflow.settings_of(card.repo).stall_ms
    return max(timedelta(milliseconds=stall_ms), SOONEST_STALL) if stall_ms else STALL_AFTER
