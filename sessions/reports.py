"""What a host's reports change."""

from datetime import UTC, datetime
from functools import partial

from django.db import transaction
from django.dispatch import Signal
from django.utils import timezone

from admin_policy import feed
from admin_policy.audit import record_audit
from admin_policy.text import headline, shorten
from sessions import archive, recordings, spending
from sessions.actions import MAX_SUMMARY, announce, log_event
from sessions.models import STARTING, ChangedFile, SavedWork, Session, Status
from sessions.wire import job
from sessions.wire.orders import Changes, Limit, Report, Result
from sessions.workflows import record_workflow

SHORT_OF_MEMORY = "It starts when the server has more memory free."
GAUGES = ("memory_mb", "processes", "disk_mb", "expiring", "ports")
SHOWN = ("activity", "phase", "last_line", "quiet", *GAUGES)

# Each is sent inside the report's transaction, with `session`.
session_started = Signal()
session_blocked = Signal()
sandbox_pushed = Signal()
session_ended = Signal()  # Also with `outcome`, `work` and `limit`.


@transaction.atomic
def take_report(report: Report) -> None:
    unfinished = Session.objects.unfinished().with_related().select_for_update(of=["self"])
    session = unfinished.filter(pk=Session.pk_for(report.session_id)).first()
    if session is None:
        return
    _note_workspace(session, report)
    _note_gateway(session, report)
    spending.record(session, report.spending)
    if report.workflow:
        record_workflow(session.workspace.repo, report.workflow)
    elif report.chapter:
        recordings.store(session, report.chapter)
    elif report.result:
        _end(session, report.result, report.limit)
    elif report.obstacle:
        _block(session, report.obstacle)
    elif report.short_of_memory and session.problem != SHORT_OF_MEMORY:
        session.problem = SHORT_OF_MEMORY
        session.save(update_fields=["problem"])
        log_event(session, SHORT_OF_MEMORY)
    elif report.status:
        _note_status(session, report.status, report.limit)


def _note_workspace(session: Session, report: Report) -> None:
    workspace = session.workspace
    source = report.result.outcome if report.result else report.status
    branch = workspace.base_branch or report.base_branch
    thread_id = (source and source.thread_id) or workspace.thread_id
    if (branch, thread_id) != (workspace.base_branch, workspace.thread_id):
        workspace.base_branch, workspace.thread_id = branch, thread_id
        workspace.save(update_fields=["base_branch", "thread_id"])


def _note_gateway(session: Session, report: Report) -> None:
    workspace = session.workspace
    if report.pushed not in (None, workspace.pushed_commit):
        workspace.pushed_commit = report.pushed or ""
        workspace.save(update_fields=["pushed_commit"])
        what = (
            f"pushed {workspace.branch} at {report.pushed:.12}"
            if report.pushed
            else f"deleted {workspace.branch}"
        )
        log_event(session, f"the sandbox {what}")
        record_audit("branch.pushed", actor=None, target=session, detail=f"{workspace.repo} {what}")
        sandbox_pushed.send(Session, session=session)
    if new := [reason for reason in report.refusals if reason not in session.refusals]:
        session.refusals += new
        session.save(update_fields=["refusals"])
        for reason in new:
            log_event(session, reason)


def _note_status(session: Session, status: job.Status, limit: Limit | None) -> None:
    now = timezone.now()
    shown: dict[str, object] = {name: getattr(status, name) for name in SHOWN}
    if status.expires_at:
        shown["expires_at"] = datetime.fromtimestamp(status.expires_at, UTC)
    if status.phase == "interactive" and session.runs_agent:
        limited = limit.reason if limit and limit.resets_at > now.timestamp() else ""
        pause = spending.pause_reason(session) or limited
        shown |= {"problem": pause, **({"activity": "paused"} if pause else {})}
    began_asking = shown["activity"] == "needs_input" != session.activity
    # What the inbox shows is news at once. The rest can wait a moment.
    urgent = {session.activity, shown["activity"]} & {"needs_input", "paused"}
    warnings_changed = (status.quiet, status.expiring) != (session.quiet, session.expiring)
    if warnings_changed or (urgent and shown["activity"] != session.activity):
        announce(session, session.key)
    elif any(getattr(session, name) != value for name, value in shown.items()):
        announce(session, feed.OUTPUT)
    shown |= {"asked_at": now} if began_asking else {}
    Session.objects.filter(pk=session.pk).update(heartbeat_at=now, **shown)
    if session.status in STARTING and status.phase != "starting":
        session.status, session.started_at, session.problem = Status.READY, now, ""
        session.save(update_fields=["status", "started_at", "problem"])
        log_event(session, "sandbox ready")
        session_started.send(Session, session=session)


def _block(session: Session, obstacle: str) -> None:
    if session.status in STARTING and session.problem != obstacle:
        session.status, session.problem = Status.PENDING_ADAPTER, obstacle
        session.save(update_fields=["status", "problem"])
        log_event(session, obstacle)
        session_blocked.send(Session, session=session)


def _end(session: Session, result: Result, limit: Limit | None) -> None:
    outcome = result.outcome
    archive.store(session, "screen.txt", result.screen)
    archive.store(session, "dialogue.md", result.dialogue)
    archive.store(session, "changes.patch", result.patch)
    work = _save_work(session, result.changes, outcome) if result.changes else None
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
    session.ports = []
    session.save()
    log_event(session, outcome.reason or f"session {outcome.ending}")
    record_audit("session.ended", actor=None, target=session, detail=outcome.ending)
    session_ended.send(Session, session=session, outcome=outcome, work=work, limit=limit)
    transaction.on_commit(partial(archive.write_archive.delay, session.pk), robust=True)


def _save_work(session: Session, changes: Changes, outcome: job.Outcome) -> SavedWork:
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
