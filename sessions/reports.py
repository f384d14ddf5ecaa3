"""What a host's reports change."""

from contextlib import suppress
from datetime import UTC, datetime

from django.conf import settings
from django.db import transaction
from django.dispatch import Signal
from django.utils import timezone

from admin_policy import feed
from admin_policy.audit import record_audit
from admin_policy.errors import Unavailable
from sessions import archive, recordings, spending
from sessions.actions import announce, log_event, sync_on_commit
from sessions.endings import archive_on_commit, end_session, save_work
from sessions.models import (
    STARTING,
    Backend,
    Session,
    SessionQuerySet,
    Status,
)
from sessions.runtimes.base import runtime_of
from sessions.wire import job
from sessions.wire.reports import Limit, Report
from sessions.workflows import record_workflow

SHORT_OF_MEMORY = "It starts when the server has more memory free."
STORAGE_FAILS = "Storage is failing. Its files wait on its machine, and nothing is lost."
DISK_IS_FULL = "Its machine's disk is full. It goes on when there is room."
GAUGES = ("memory_mb", "processes", "disk_mb", "expiring", "ports")
SHOWN = ("activity", "phase", "last_line", "quiet", *GAUGES)

# Each is sent inside the report's transaction, with `session`.
session_started = Signal()
session_blocked = Signal()
sandbox_pushed = Signal()


def take_report(report: Report) -> bool:
    """Returns whether the session still has a use for its keeper."""
    if report.chapter or report.result:
        _store_files(report)
    return _note(report)


def _store_files(report: Report) -> None:
    """Outside the transaction, which every other would wait for if storage were slow."""
    sessions = Session.objects.filter(pk=Session.pk_for(report.session_id), history_removed=False)
    session = sessions.defer("prompt").first()
    if session is None or (session.is_sandboxed and session.is_finished and not session.abandoned):
        return
    if report.chapter:
        recordings.store(session, report.chapter)
    elif result := report.result:
        archive.store(session, "screen.txt", result.screen if result.screen.strip() else "")
        archive.store(session, "dialogue.md", result.dialogue)
        archive.store(session, "changes.patch", result.patch)


@transaction.atomic
def note_holdup(sessions: SessionQuerySet, why: str) -> None:
    """Their host is waiting something out, which is a sign of life: no run may stall for it."""
    rows = sessions.unfinished()
    rows.filter(backend=Backend.SANDBOX).exclude(heartbeat_at=None).update(
        heartbeat_at=timezone.now()
    )
    for session in rows.exclude(last_event=why).with_related():
        log_event(session, why)


@transaction.atomic
def _note(report: Report) -> bool:
    sessions = Session.objects.with_related().select_for_update(of=["self"])
    session = sessions.filter(pk=Session.pk_for(report.session_id), history_removed=False).first()
    if session and not session.is_sandboxed:
        _note_relayed(session, report)
        return session.is_live
    if session and session.abandoned:
        _note_abandoned(session, report)
    if session is None or session.is_finished:
        return False
    _note_workspace(session, report)
    _note_gateway(session, report)
    spending.record(session, report.spending)
    if report.workflow:
        record_workflow(session.workspace.repo, report.workflow)
    elif report.result:
        end_session(session, report.result, report.limit)
    elif report.obstacle:
        _block(session, report.obstacle)
    elif report.short_of_memory and session.problem != SHORT_OF_MEMORY:
        session.problem = SHORT_OF_MEMORY
        session.save(update_fields=["problem"])
        log_event(session, SHORT_OF_MEMORY)
    elif report.status:
        _note_status(session, report.status, report.limit)
    return True


def _note_relayed(session: Session, report: Report) -> None:
    """Its keeper only relays a terminal, so the session's state is not the keeper's to say."""
    rows = Session.objects.filter(pk=session.pk)
    if report.result:
        rows.update(phase="", activity="idle")
        if session.is_finished:
            archive_on_commit(session)
        elif session.is_live and report.result.outcome.ending != "failed":
            sync_on_commit(session)  # It was revived while this keeper was leaving.
    elif status := report.status:
        shown = {"phase": status.phase, "last_line": status.last_line, "activity": status.activity}
        if session.is_live and rows.exclude(**shown).update(**shown):
            announce(session, feed.OUTPUT)


def _note_abandoned(session: Session, report: Report) -> None:
    """Its machine is back. What it did meanwhile is kept to look at, and is never delivered."""
    spending.record(session, report.spending)
    if report.result and report.result.changes and not hasattr(session, "saved_work"):
        save_work(session, report.result.changes, report.result.outcome)
        log_event(session, "its machine came back, and its last work was saved")


def _note_workspace(session: Session, report: Report) -> None:
    workspace = session.workspace
    source = report.result.outcome if report.result else report.status
    branch = workspace.base_branch or report.base_branch
    is_lost = report.result and report.result.outcome.thread_is_lost
    thread_id = "" if is_lost else (source and source.thread_id) or workspace.thread_id
    if (branch, thread_id) != (workspace.base_branch, workspace.thread_id):
        workspace.base_branch, workspace.thread_id = branch, thread_id
        workspace.save(update_fields=["base_branch", "thread_id"])


def _note_gateway(session: Session, report: Report) -> None:
    workspace = session.workspace
    if report.pushed not in (None, workspace.pushed_commit):
        workspace.pushed_commit = report.pushed or ""
        workspace.save(update_fields=["pushed_commit"])
        session.has_pushed = True
        session.save(update_fields=["has_pushed"])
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
    has_changed = any(getattr(session, name) != value for name, value in shown.items())
    shown |= {"asked_at": now} if began_asking else {}
    Session.objects.unfinished().filter(pk=session.pk).update(heartbeat_at=now, **shown)
    if warnings_changed or (urgent and shown["activity"] != session.activity):
        announce(session, session.key)
    elif has_changed:
        announce(session, feed.OUTPUT)
    if session.status in STARTING and status.phase != "starting":
        session.status, session.started_at, session.problem = Status.READY, now, ""
        session.save(update_fields=["status", "started_at", "problem"])
        log_event(session, "sandbox ready")
        session_started.send(Session, session=session)


def _block(session: Session, obstacle: str) -> None:
    can_move = not (hasattr(session, "run") and session.run.needs_sandbox)
    if session.status in STARTING and settings.ADAPTER.is_set and can_move:
        with suppress(Unavailable), transaction.atomic():
            session.backend, session.status, session.problem = (
                Backend.ADAPTER,
                Status.PROVISIONING,
                "",
            )
            session.save(update_fields=["backend", "status", "problem"])
            runtime_of(session).start(session)
            log_event(session, "no sandbox can be made here, so the adapter is asked")
            return
        session.refresh_from_db()
    if session.status in STARTING and session.problem != obstacle:
        session.status, session.problem = Status.PENDING_ADAPTER, obstacle
        session.save(update_fields=["status", "problem"])
        log_event(session, obstacle)
        session_blocked.send(Session, session=session)
