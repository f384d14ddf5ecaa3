"""Recording that a session has ended, wherever it ran."""

from functools import partial

from django.db import transaction
from django.dispatch import Signal
from django.utils import timezone

from admin_policy.audit import record_audit
from admin_policy.models import User
from admin_policy.text import headline, shorten
from sessions import archive
from sessions.actions import MAX_SUMMARY, log_event, sync_on_commit
from sessions.models import (
    ChangedFile,
    SavedWork,
    Session,
    Status,
)
from sessions.wire import job
from sessions.wire.reports import Changes, Limit, Result

NOTHING_COLLECTED = (
    "This ran on the runtime adapter. Crabfleet cannot collect its changes, its summary or its "
    "cost from there, nor validate or deliver them: look for a branch that the agent pushed."
)

# Sent inside the transaction, with `session`, `outcome`, `work` and `limit`.
session_ended = Signal()


def end_session(session: Session, result: Result, limit: Limit | None) -> None:
    """For one that was in a sandbox. The caller holds a transaction."""
    outcome = result.outcome
    work = save_work(session, result.changes, outcome) if result.changes else None
    failed = outcome.ending == "failed"
    session.status = Status.FAILED if failed else Status.STOPPED
    if outcome.breached == "time":
        session.status = Status.EXPIRED
    session.problem = shorten(outcome.reason, 2000) if failed else ""
    session.summary = headline(outcome.summary, MAX_SUMMARY) or session.summary
    session.stopped_at, session.activity, session.quiet = timezone.now(), "idle", False
    if result.changes:  # It may have come and gone while web was away.
        session.started_at = session.started_at or session.stopped_at
    session.control_requested_by = session.control_requested_at = None
    session.ports, session.unreachable = [], False
    session.save()
    log_event(session, outcome.reason or f"session {outcome.ending}")
    record_audit("session.ended", actor=None, target=session, detail=outcome.ending)
    session_ended.send(Session, session=session, outcome=outcome, work=work, limit=limit)
    archive_on_commit(session)


def save_work(session: Session, changes: Changes, outcome: job.Outcome) -> SavedWork:
    findings = {
        name: getattr(outcome, name) for name in ("note", "validation", "validation_log", "review")
    }
    work = SavedWork.objects.create(
        session=session, **findings, **changes.model_dump(exclude={"files"})
    )
    ChangedFile.objects.bulk_create(
        ChangedFile(work=work, position=position, **file.model_dump())
        for position, file in enumerate(changes.files)
    )
    return work


def end_elsewhere(
    session: Session, status: Status, reason: str, *, actor: User | None = None
) -> None:
    """For a session that another system ran. The caller holds a transaction."""
    failed = status == Status.FAILED
    session.status, session.problem = status, reason if failed else ""
    session.stopped_at, session.quiet, session.unreachable = timezone.now(), False, False
    session.control_requested_by = session.control_requested_at = None
    changed = ["status", "problem", "stopped_at", "quiet", "unreachable"]
    session.save(update_fields=[*changed, "control_requested_by", "control_requested_at"])
    log_event(session, reason, actor=actor)
    record_audit("session.ended", actor=actor, target=session, detail=status)
    outcome = job.Outcome("failed" if failed else "finished", reason, summary=NOTHING_COLLECTED)
    session_ended.send(Session, session=session, outcome=outcome, work=None, limit=None)
    sync_on_commit(session)
    archive_on_commit(session)


def archive_on_commit(session: Session) -> None:
    transaction.on_commit(partial(archive.write_archive.delay, session.pk), robust=True)
