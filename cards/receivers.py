"""How a run follows its session. `sessions` lies below `cards`, so it tells us by signal."""

from typing import Any

from django.dispatch import receiver

from admin_policy.models import User
from admin_policy.policy import policy_changed
from cards import scheduler
from cards.access import lock_card
from cards.history import log_event
from cards.models import AT_WORK, Card, Lane, Run, RunStatus
from sessions.actions import stop_requested
from sessions.models import SavedWork, Session
from sessions.reports import session_blocked, session_ended, session_started
from sessions.wire.job import Outcome


def _card_working_in(session: Session) -> Card | None:
    card_id = Run.objects.filter(session=session, status__in=AT_WORK).values_list("card").first()
    return lock_card(card_id[0]) if card_id else None


@receiver(session_started)
def mark_running(session: Session, **kwargs: Any) -> None:
    if (card := _card_working_in(session)) and card.run:
        card.run.status = RunStatus.RUNNING
        card.run.save()
        log_event(card, f"agent started in {session}")


@receiver(session_blocked)
def fail_without_sandbox(session: Session, **kwargs: Any) -> None:
    if card := _card_working_in(session):
        lane = Lane.REVIEW if card.work else Lane.TODO
        scheduler.end_run(card, RunStatus.FAILED, lane, error=session.problem)


@receiver(stop_requested)
def cancel_with_session(session: Session, actor: User | None, **kwargs: Any) -> None:
    if card := _card_working_in(session):
        scheduler.end_run(card, RunStatus.CANCELED, Lane.REVIEW, actor=actor)


@receiver(session_ended)
def conclude_run(session: Session, outcome: Outcome, work: SavedWork | None, **kwargs: Any) -> None:
    run = Run.objects.filter(session=session).only("card").first()
    if run is None:
        return
    run.summary = outcome.summary
    run.save(update_fields=["summary"])
    card = lock_card(run.card_id)
    assert card.run
    before = card.work
    # After a retry, what the abandoned attempt saved is kept, but is not up for review.
    if work and card.run.workspace_id == session.workspace_id:
        card.work = work
        card.save(update_fields=["work"])

    if card.run != run or not card.run.is_active:
        if session.problem or (work and work.file_count):
            log_event(card, session.problem or f"saved the work of attempt {run.attempt}")
        scheduler.start_queued_runs()
    elif outcome.ending == "finished":
        _send_to_review(card, changed=bool(work and _adds_to(work, before)))
    elif outcome.ending == "failed":
        scheduler.end_run(card, RunStatus.FAILED, Lane.REVIEW, error=session.problem)
    else:
        scheduler.end_run(card, RunStatus.CANCELED, Lane.REVIEW, error="Crabfleet was shut down.")


def _adds_to(work: SavedWork, before: SavedWork | None) -> bool:
    if before and before.file_count:
        return work.head_commit != before.head_commit
    return work.file_count > 0


def _send_to_review(card: Card, *, changed: bool) -> None:
    assert card.run
    card.run.outcome = Run.Outcome.CHANGED if changed else Run.Outcome.NO_CHANGE
    log_event(card, "agent finished" if changed else "agent finished without changing any file")
    if card.pending_message and card.repo.enabled:
        scheduler.close_run(card, RunStatus.REVIEW)
        scheduler.queue_run(card, actor=None, continues=True)
    else:
        scheduler.end_run(card, RunStatus.REVIEW, Lane.REVIEW)


@receiver(policy_changed)
def fill_new_slots(**kwargs: Any) -> None:
    scheduler.start_queued_runs()
